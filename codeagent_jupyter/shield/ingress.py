"""Reads a call's code before it runs, for signs that it would send data away or reach the Shield.

What code prints or writes is no concern here, since none of that reaches the model. This is only a warning
for whoever approves the call.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

_REACH = re.compile(
    r"codeagent|current_agent|%+\s*agent\b|_magic\(\s*['\"]agent|AgentSettings"
    r"|\bgc\s*\.\s*get_|\bfrom\s+gc\b|\bctypes\b|\b_getframe\b|\b_current_frames\b|\bsys\s*\.\s*modules\b"
    r"|\b(?:f|tb)_(?:back|globals|locals|frame)\b|\bcurrentframe\b|\binspect\s*\.\s*stack\b|__subclasses__",
    re.IGNORECASE,
)
_NETWORK_MODULES = re.compile(
    r"(?<![\w.'\"/-])(?:requests|httpx2?|aiohttp|urllib3?|http|socket|smtplib|ftplib|paramiko|boto3|s3fs|gcsfs"
    r"|fsspec|websockets?|webbrowser|xmlrpc|grpc|wandb|mlflow|gspread|huggingface_hub|openai|anthropic)"
    r"(?:\.[a-zA-Z]| import\b| as\b)|\bimport .*\b(?:requests|httpx2?|urllib3?|socket|smtplib|boto3)\b"
)
_NETWORK_COMMAND = re.compile(
    r"(?<![\w.-])(?:curl|wget|scp|sftp|ssh|rsync|rclone|nc|ncat|netcat|socat|ftp|telnet|sendmail|gsutil|azcopy"
    r"|git\s+push|gh\s+gist|aws\s+s3|gcloud\s+storage)(?=\s)|/dev/(?:tcp|udp)/"
)
_REMOTE = re.compile(r"\b(?:https?|s3a?|gc?s|abfss?|az|s?ftp|hf)://|\.to_(?:gbq|clipboard)\b")
_SHELLS = re.compile(r"\b(?:subprocess|system|popen|getoutput)\b")
_SHELL_LINE = re.compile(r"^\s*(?:[\w, ]+=\s*)?(?:!|%%?(?:bash|sh|sx|system|script|store|writefile)\b)", re.M)

REACHES = "reaches into the agent or the Shield"
UPLOADS = "could send data over the network"
OPENS = "works on a protected file"


def read_python(code: str) -> tuple[str, ...]:
    """Each concern completes the sentence "This call ..."."""
    shell = _SHELLS.search(code) or _SHELL_LINE.search(code)
    command = shell and _NETWORK_COMMAND.search(code.replace("'", " ").replace('"', " "))
    found = {
        REACHES: _REACH.search(code),
        UPLOADS: command or _NETWORK_MODULES.search(code) or _REMOTE.search(code),
    }
    return tuple(concern for concern, present in found.items() if present)


def read_command(command: str, files: Iterable[str]) -> tuple[str, ...]:
    """`files` are the names of protected files and folders."""
    found = {REACHES: _REACH.search(command), UPLOADS: _NETWORK_COMMAND.search(command)}
    return (*(concern for concern, present in found.items() if present), *read_arguments(command, files))


def read_arguments(text: str, files: Iterable[str]) -> tuple[str, ...]:
    """For a tool whose workings are unknown."""
    named = (re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", text) for name in files if name in text)
    return (OPENS,) if any(named) else ()

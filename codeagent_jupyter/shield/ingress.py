"""The Shield's judgement of a call before it runs, and of which files a running tool may open.

Code is read only for signs that it would send data away or reach the Shield, as a warning for whoever
approves the call. What it prints or writes is no concern here, since none of that reaches the model.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import Denied
from ..core.tools import OTHER_PYTHON_TOOLS, Access, Arguments, Tool
from .history import is_clean
from .reviewer import Reviewer
from .state import Shield
from .written import is_older

_OUR_GROUPS = ("python", "files", "notebook", "shell", "web", "ask", "skills", "agents")
_INSTEAD = "For a table, use DescribeData and Query. Otherwise the user can open it, or your code can."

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


@dataclass(frozen=True)
class Ingress:
    """For one turn. `checked` are the Shield's own tools."""

    shield: Shield
    home: Path
    reviewer: Reviewer
    checked: Sequence[Tool]

    def offers(self, tool: Tool) -> bool:
        # SQL gives rows, and no scan of its result could tell which.
        may_read = tool.reads is None or is_among(tool, self.checked)
        names = (tool.name, "RunPython") if tool.name in OTHER_PYTHON_TOOLS else (tool.name,)
        return may_read and "deny" not in map(self.shield.policy.tools.get, names)

    def check_showable(self, arguments: Arguments) -> None:
        if not is_clean(arguments, self.shield):
            self.shield.audit.note("output", "blocked", "a call's arguments")
            raise Denied(
                "Its arguments hold protected or personal data, so they cannot be shown for approval. "
                "Refer to columns and conditions, not to the values of a row."
            )

    async def judge(self, tool: Tool, arguments: Arguments, access: Access) -> str:
        """Why a human must decide on the call, if they must. Raises Denied."""
        shield = self.shield
        try:
            if not self.offers(tool):
                raise Denied(f"The Shield's policy denies {tool.name}.")
            concerns = _call_concerns(tool, arguments, shield)
            if path := path_of(tool, arguments, access):
                concerns += _path_concerns(tool, path, shield, self.home)
        except Denied:
            shield.audit.note("ingress", "blocked", tool.name, "a closed tool or file")
            raise
        if not concerns and shield.policy.reviewer and (code := code_of(tool, arguments)):
            names = shield.registry.column_names
            if not await self.reviewer.passes(shield.policy.reviewer, code, names):
                concerns = ("was not passed by the reviewing model",)
        if not concerns:
            return ""
        said, blocks = ", and ".join(concerns), shield.policy.ingress == "block"
        shield.audit.note("ingress", "blocked" if blocks else "asked", tool.name, f"it {said}")
        if blocks:
            raise Denied(f"The Shield blocked it, because it {said}. Get figures from Query instead.")
        return f"The Shield asks, because this call {said}."


@dataclass(frozen=True)
class ShieldedAccess:
    """The gate's access, less the protected files, which a search neither opens nor lists."""

    gate: Access
    shield: Shield

    def resolve(self, path: str) -> Path:
        return self.gate.resolve(path)

    def may_read(self, path: Path, *, under: Path) -> bool:
        return not self.shield.coverage.protects_path(Path(os.path.realpath(path))) and self.gate.may_read(
            path, under=under
        )

    def names_host(self, host: str) -> bool:
        return self.gate.names_host(host)

    def may_redirect(self, url: str, *, origin: str) -> bool:
        return self.gate.may_redirect(url, origin=origin)


def is_among(tool: Tool, tools: Sequence[Tool]) -> bool:
    """By what it runs, since any tool can take another's name."""
    return any(tool.run is each.run for each in tools)


def is_ours(tool: Tool, *names: str) -> bool:
    """An agent with no built-in tools may have a tool of its own by one of their names."""
    return tool.group in _OUR_GROUPS and (not names or tool.name in names)


def code_of(tool: Tool, arguments: Arguments) -> str:
    if tool.python:
        return tool.python_in(arguments) or ""
    subject = tool.subject
    runs = subject and (subject.kind == "command" or subject.argument == "code")
    return str(arguments.get(subject.argument, "")) if subject and runs else ""


def path_of(tool: Tool, arguments: Arguments, access: Access) -> Path | None:
    if tool.subject is None or tool.subject.kind != "path":
        return None
    return access.resolve(arguments.get(tool.subject.argument) or ".")


def _call_concerns(tool: Tool, arguments: Arguments, shield: Shield) -> tuple[str, ...]:
    files = {path.name for path in shield.coverage.paths}
    files |= {
        os.path.basename(name)
        for name, entry in shield.registry.entries.items()
        if os.path.isabs(entry.target)
    }
    code = code_of(tool, arguments)
    if tool.subject and tool.subject.kind == "command":
        return read_command(code, files)
    # Only an insert heeds `cell_type`: a replaced cell keeps its own.
    is_prose = (arguments.get("action"), arguments.get("cell_type")) == ("insert", "markdown")
    if is_ours(tool, "EditNotebook") and not is_prose:
        # The user may run the cell, and then nothing reads it first.
        code = arguments.get("source", "")
    elif is_ours(tool, "Write", "Edit") and str(arguments["file_path"]).endswith((".py", ".sh", ".ipy")):
        # A script does its harm when it is run, and its path is all that can be seen of it then.
        code = str(arguments.get("content") or arguments.get("new_string") or "")
    if code:
        return read_python(code)
    return () if is_ours(tool) else read_arguments(json.dumps(arguments, ensure_ascii=False), files)


def _path_concerns(tool: Tool, path: Path, shield: Shield, home: Path) -> tuple[str, ...]:
    """Raises Denied for a file that is closed to the model."""
    if (
        shield.code_ran_at is not None
        and not is_ours(tool, "Write")
        and not is_older(path, shield.code_ran_at)
    ):
        raise Denied(
            "The Shield is strict, and your code has run. Only a single file that is unchanged since "
            "then can be opened."
        )
    if shield.coverage.protects_path(path):
        raise Denied(f"The Shield protects that path{_why(path, shield)}. {_INSTEAD}")
    ours = path.is_relative_to(home) or ".codeagent" in path.parts
    return (REACHES,) if ours and tool.capability != "read" else ()


def _why(path: Path, shield: Shield) -> str:
    if shield.coverage.registers(path):
        return ""
    if shield.coverage.written.holds(path):
        return ", since it was written by code that could reach protected data"
    if absent := shield.registry.absent:
        return f" until {min(absent)} is loaded"
    return ", since it may hold the protected data"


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

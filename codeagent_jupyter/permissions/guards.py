"""Files that only an allow rule naming them, or `bypass`, opens without asking."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .globs import Names

_SECRET_FILE = re.compile(
    r"""(?x)
    \.env(?![-_.](example|sample|template|dist|schema)$)(\d|rc|[-_.]|$).* | .+\.env | \.flaskenv | \.renviron
    | [^.]+\.env\.(local|dev|prod|staging).* | env\.(local|dev|development|prod|production|staging)
    | id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).* | .*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx)
    | [._]netrc | \.?pgpass(\.conf)? | \.pg_service\.conf | \.my(login)?\.cnf | \.?odbc\.ini | \.htpasswd
    | \.pypirc | \.npmrc | \.git-credentials | \.dockercfg | rclone\.conf | \.cdsapirc | \.modal\.toml
    | \.databrickscfg | \.s3cfg | \.boto | \.vault-token | kaggle\.json | .*\.(tfstate|tfvars)
    | (.*[-_.])?(secrets?|credentials?|creds|api[-_]?keys?)([-_.](dev|prod|production|local|staging))?
      \.(json|toml|ya?ml|ini|cfg|conf|txt)
    | \.(secrets?|credentials) | (token|password)\.(json|txt|pickle) | (credentials|.*accesskeys)\.csv
    | client_secret.*\.json | .*service[-_]?account.*\.json
    | kernel-[0-9a-f-]+\.json | (jp|nb)server-\d+.* | jupyter_cookie_secret
    """
)
_SECRET_PLACE = re.compile(
    r"""(?x) /(\.ssh|\.gnupg|\.aws|\.azure|\.kube|\.docker|\.snowflake|\.snowsql|\.dbt|\.config/(gcloud|gh))/
    | /huggingface/(token|stored_tokens)/$ | ^/+proc/.*/(environ|mem|cmdline)/$
    | /\.git/((modules|worktrees)/.+/)?config(\.worktree)?/$"""
)
# What people, editors, browsers and Jupyter add to the name of a copy: at its start, end or extension.
_COPY_MARKS = tuple(
    map(
        re.compile,
        (
            r"^(\.[#~_]?|#|~\$|copy of |(old|backup)[-_])",
            r"([~#]|\.(~\d+~|un~|sw[a-p]|txt|rej|te?mp|kate-swp))$",
            r"(?<=.)[-_. ]+(checkpoint|copy ?\d*|副本|bak\d*|bk|backup|old|orig|save|new|\d[-_\d]*)"
            r"(?=(\.[^.]+)?$)",
            r" ?\([^()]*\)(?=(\.[^.]+)?$)",
        ),
    )
)
_MOST_MARKS = 4
_SETTINGS = {".codeagent", ".mcp.json", "codeagent-policy.json"}
# What is written in these runs later, with no question asked.
_RUN_LATER = {".git", ".gitconfig", ".ipython", ".jupyter", ".bashrc", ".bash_profile", ".zshrc", ".profile"}


def guard(path: Names, home: Sequence[Names], settings: Sequence[Names], *, writes: bool) -> str:
    """Why this folded path is guarded, or nothing.

    `home` has the real places of what is in CODEAGENT_HOME, and `settings` those of the project's settings.
    """
    ours = any(path[: len(place)] == place for place in home)
    if writes and (ours or _SETTINGS.intersection(path) or any(path[: len(s)] == s for s in settings)):
        return "It would change the agent's own settings."
    if writes and (found := _RUN_LATER.intersection(path)):
        return f"It would change {min(found)}, from which commands are run."
    if ours:
        return "It reads the agent's stored sessions or settings."
    if path and _holds_secrets(path):
        return "It opens a file that usually holds secrets."
    return ""


def _holds_secrets(path: Names) -> bool:
    names = _originals(path[-1])
    folder = "".join(f"/{name}" for name in path[:-1] if name != ".ipynb_checkpoints")
    return any(_SECRET_FILE.fullmatch(name) or _SECRET_PLACE.search(f"{folder}/{name}/") for name in names)


def _originals(name: str) -> set[str]:
    """The name, and those of the files that it may be a copy, a backup or a swap file of."""
    names = latest = {name}
    # No file system takes a longer name.
    for _ in range(_MOST_MARKS if len(name) <= 255 else 0):
        latest = {mark.sub("", each, 1) for each in latest for mark in _COPY_MARKS} - names
        names = names | latest
    return names

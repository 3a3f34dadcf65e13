"""What to tell each outside agent: how to start `codeagent mcp`, and which files to stay away from."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

from jupyter_core.paths import jupyter_runtime_dir

from ..core.settings import Project
from ..shield.guard import Guard

MOST_SEARCHED = 5_000
MOST_IN_A_FOLDER = 10

_NAME = "notebook"
_HOUR_MILLISECONDS = "3600000"
_GEMINI_READERS = (
    "run_shell_command",
    "read_file",
    "read_many_files",
    "grep_search",
    "replace",
    "write_file",
)


def set_up_lines(home: Path) -> dict[str, str]:
    """By agent. The paths are whole, since an agent has neither the kernel's PATH nor its environment."""
    folders = [
        sysconfig.get_path("scripts"),
        sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")),
    ]
    program = shutil.which("codeagent", path=os.pathsep.join([*folders, *os.get_exec_path()])) or "codeagent"
    options = [] if home == (Path.home() / ".codeagent").resolve() else ["--home", str(home)]
    server = [program, "mcp", *options]
    lines = {
        "Claude Code": ["claude", "mcp", "add", "--scope", "user", _NAME, "--", *server],
        "Codex": ["codex", "mcp", "add", _NAME, "--", *server],
        "Copilot CLI": ["copilot", "mcp", "add", "--timeout", _HOUR_MILLISECONDS, _NAME, "--", *server],
        "Gemini CLI": ["gemini", "mcp", "add", "--scope", "user", _NAME, program, "--", "mcp", *options],
    }
    return {agent: shlex.join(line) for agent, line in lines.items()}


def closed_paths(guard: Guard, project: Project, notebook: str) -> list[Path]:
    """What can hold protected rows now. A folder stands for its files if they are many, or named for people.

    A notebook has the user's own outputs, and Jupyter's runtime folder has the keys to every kernel.
    """
    found = {*guard.protected_paths(), *_closed_in(project.folder, guard)}
    found |= {project.home, Path(jupyter_runtime_dir()).resolve()}
    if notebook:
        saved = Path(notebook if os.path.isabs(notebook) else project.start / os.path.basename(notebook))
        found |= {saved.resolve(), saved.resolve().with_name(".ipynb_checkpoints")}
    named = {next(p for p in (path, *path.parents) if guard.scrub(str(p)) == str(p)) for path in found}
    return sorted(path for path in named if named.isdisjoint(path.parents))


def _closed_in(root: Path, guard: Guard) -> Iterator[Path]:
    """The nearest folders first. One that is past the limit is not searched, and so counts as closed."""
    folders, left = [root], MOST_SEARCHED
    for folder in folders:
        try:
            entries = sorted(folder.iterdir())
        except OSError:
            continue
        if (left := left - len(entries)) < 0:
            left += len(entries)
            yield folder
            continue
        inner = [each for each in entries if os.path.isdir(each) and not each.is_symlink()]
        folders += [each for each in inner if not _holds_tools(each)]
        files = [Path(os.path.realpath(each)) for each in {*entries} - {*inner}]
        closed = [each for each in files if each.suffix == ".ipynb" or guard.protects(each)]
        crowded = len(closed) > MOST_IN_A_FOLDER and folder != root
        yield from [folder] if crowded else closed


def _holds_tools(folder: Path) -> bool:
    marks = ("pyvenv.cfg", "conda-meta")
    return folder.name in (".git", "node_modules") or any(os.path.exists(folder / mark) for mark in marks)


def deny_rules(paths: Sequence[Path]) -> list[tuple[str, str, str]]:
    """For each agent: where its rules go, their language, and the rules.

    A tool that no rule for paths binds, such as a shell with its `grep -r`, is turned off. The kernel serves
    its own in that one's place.
    """
    reads = [f"Read(/{_literal(path)}{end})" for path in paths for end in _ends(path)]
    claude = {"permissions": {"deny": ["Bash", *reads]}}
    codex = [
        'default_permissions = "shield"',
        '[permissions.shield]\nextends = ":workspace"\n[permissions.shield.filesystem]',
        *(f'{json.dumps(str(path), ensure_ascii=False)} = "deny"' for path in paths),
    ]
    gemini = {"tools": {"exclude": _GEMINI_READERS}}
    return [
        (
            "Claude Code, in `.claude/settings.local.json`",
            "json",
            json.dumps(claude, indent=2, ensure_ascii=False),
        ),
        ("Codex, in `~/.codex/config.toml`, with the first line at its top", "toml", "\n".join(codex)),
        ("Copilot CLI, each time that you start it", "sh", f"copilot --available-tools {_NAME}"),
        ("Gemini CLI, in `~/.gemini/settings.json`", "json", json.dumps(gemini)),
    ]


def _ends(path: Path) -> tuple[str, ...]:
    return ("",) if os.path.isfile(path) else ("/**",) if os.path.isdir(path) else ("", "/**")


def _literal(path: Path) -> str:
    """As a pattern of `.gitignore` that matches only this path."""
    return re.sub(r"[\\*?\[\]]| $", r"\\\g<0>", str(path)).replace("\n", "?")

"""Which folder is the project."""

import os
from pathlib import Path

from ..core.settings import Project


def find_project(start: Path | None = None) -> Project:
    """The nearest folder at or above `start` with `.codeagent/` or `.git`, else `start` itself.

    The user's home folder, and any folder that holds it, is never a project.
    """
    start = (start or Path.cwd()).resolve()
    user_home = Path.home().resolve()
    home = Path(os.environ.get("CODEAGENT_HOME") or user_home / ".codeagent").expanduser().resolve()
    folders = [
        folder
        for folder in (start, *start.parents)
        if not user_home.is_relative_to(folder) and not folder.is_relative_to(home) and folder.name
    ]
    marked = (folder for folder in folders if _is_marked(folder, home))
    return Project(root=next(marked, start if start in folders else None), start=start, home=home)


def _is_marked(folder: Path, home: Path) -> bool:
    ours = folder / ".codeagent"
    return os.path.exists(folder / ".git") or (os.path.isdir(ours) and ours.resolve() != home)

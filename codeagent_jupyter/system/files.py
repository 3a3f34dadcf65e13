"""Replacing a file in one step, and the small JSON files that kernels share."""

import json
import os
import secrets
import stat
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace the file or create it, with its folders. Readers, and a crash, see the old content or the new.

    A file keeps its mode and owner. A `private` one is for this user alone, as is a folder made for it.
    """
    path.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
    old = path.stat() if not private and path.exists() else None
    mode = 0o600 if private or old else 0o666
    draft = path.with_name(f".codeagent-{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if old:
            _copy_owner(draft, old)
            draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_owner(path: Path, old: os.stat_result) -> None:
    # Separately, because most users may set the group but not the owner.
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(path, owner, group)


def private_lock(path: Path, seconds: float) -> AbstractContextManager[object]:
    """A lock between kernels, in a folder of `CODEAGENT_HOME`. Entering it raises OSError after `seconds`."""
    from filelock import FileLock

    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    return FileLock(path, timeout=seconds)


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Only this user can read the file."""
    write_atomically(path, json.dumps(content, indent=2).encode(), private=True)


def read_json(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}

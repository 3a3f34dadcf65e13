"""Finds stored sessions, reading little of each."""

from __future__ import annotations

import functools
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ..core.host import as_command
from .journal import Json, catch_up, typed
from .reading import SessionError, header, read

_TURN = b'\n{"type":"turn"'
_SHIELD = b'\n{"type":"shield"'


@dataclass(frozen=True)
class StoredSession:
    """`prompt` and `notebook` are the last turn's. `problem` says why the file cannot be resumed."""

    path: Path
    modified: float
    prompt: str = ""
    notebook: str = ""
    problem: str = ""

    @property
    def id(self) -> str:
        return self.path.stem


def entries(folder: Path) -> list[StoredSession]:
    """A project's sessions, newest first."""
    catch_up()
    found = []
    for path in folder.glob("*.jsonl"):
        with suppress(FileNotFoundError):
            if entry := describe(path, path.stat().st_mtime):
                found.append(entry)
    return sorted(found, key=lambda entry: entry.modified, reverse=True)


@functools.lru_cache(maxsize=4096)
def was_shielded(entry: StoredSession) -> bool:
    """Whether the Shield was ever on in this session. One that cannot be read may have had it."""
    try:
        return _SHIELD in entry.path.read_bytes()
    except OSError:
        return True


def any_shielded(folder: Path) -> bool:
    return any(map(was_shielded, entries(folder)))


def find(home: Path, start_of_id: str) -> Path:
    """The session of any project whose id starts so."""
    catch_up()
    valid = re.fullmatch(r"[0-9a-f]{1,32}", start_of_id)
    paths = sorted(home.glob(f"sessions/*/{start_of_id}*.jsonl")) if valid else []
    if not paths:
        raise SessionError(f"No session has the id `{start_of_id}`. `{as_command('sessions')}` lists them.")
    if len(paths) > 1:
        raise SessionError(f"{len(paths)} sessions have an id that starts `{start_of_id}`. Give more of it.")
    return paths[0]


def describe(path: Path, modified: float) -> StoredSession | None:
    """None for a file whose kernel died before its first turn was written."""
    try:
        with path.open("rb") as file:
            first = file.readline()
            if not first.endswith(b"\n"):
                return None
            header(path, first)
            turn = _last_turn(file)
        if turn is None:
            # Either there is none, or its line is damaged, which this raises.
            nodes = list(read(path).tree.nodes.values())
            return StoredSession(path, modified, nodes[-1].prompt, nodes[-1].notebook) if nodes else None
        return StoredSession(path, modified, typed(turn, "prompt", str, ""), typed(turn, "notebook", str, ""))
    except SessionError as error:
        return StoredSession(path, modified, problem=str(error))
    except (OSError, ValueError, RecursionError) as error:
        return StoredSession(path, modified, problem=f"{path} is damaged or cannot be read: {error}")


def _last_turn(file: BinaryIO) -> Json | None:
    size, span = file.seek(0, os.SEEK_END), 1 << 13
    while True:
        span *= 8
        file.seek(max(0, size - span))
        whole_lines = file.read().rpartition(b"\n")[0]
        if (start := whole_lines.rfind(_TURN)) != -1:
            return dict(json.loads(whole_lines[start + 1 :].partition(b"\n")[0]))
        if span >= size:
            return None

"""Notes that last between conversations: a Markdown list that the user may also edit by hand."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ..core.errors import UsageError
from ..core.host import as_command
from ..core.settings import Project
from ..system.files import write_atomically
from .library import Scope, Unusable, read_text

MOST_NOTE_CHARACTERS = 500
MOST_CHARACTERS = 8_000
_LOCK_SECONDS = 10

_BOM = "\ufeff"
# An item of a list, with the indented lines that go on with it.
_ITEM = re.compile(
    r"(?:\A|(?<=[\r\n]))(?:[-*+]|\d{1,9}[.)])[ \t]+(\S[^\r\n]*(?:(?:\r\n?|\n)[ \t]+\S[^\r\n]*)*)(?:\r\n?|\n)?"
)


def one_line(text: str) -> str:
    """The note as it is stored."""
    note = " ".join(text.split())
    if not note:
        raise UsageError("The note is empty.")
    if len(note) > MOST_NOTE_CHARACTERS:
        raise UsageError(
            f"The note has {len(note):,} characters, and the limit is {MOST_NOTE_CHARACTERS}. "
            "Shorten it. Longer instructions belong in AGENTS.md."
        )
    if re.search(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]", note):
        raise UsageError("The note has a character that cannot be seen. Leave it out.")
    return note


def notes_in(text: str) -> dict[str, str]:
    """By id. An id comes from the note's words, so it never comes to mean another note."""
    return {note_id(found[1]): " ".join(found[1].split()) for found in _ITEM.finditer(text)}


def note_id(note: str) -> str:
    return hashlib.sha256(" ".join(note.split()).encode()).hexdigest()[:6]


@dataclass(frozen=True)
class NotesFile:
    """A change touches one note's lines, and leaves every other byte as it is."""

    project: Project
    scope: Scope

    @property
    def path(self) -> Path:
        if (path := self.project.notes_file(self.scope)) is None:
            raise UsageError("This folder is in no project, so a note can only be kept for the user.")
        return path

    def add(self, note: str) -> bool:
        """False if it is there already."""
        with self._locked() as (path, start, text):
            if note_id(note) in notes_in(text):
                return False
            end = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
            text += end * (text[-1:] not in ("", "\r", "\n")) + f"- {note}{end}"
            if len(text) > MOST_CHARACTERS:
                raise UsageError(
                    f"The {self.scope}'s notes would have {len(text):,} characters, and the limit is "
                    f"{MOST_CHARACTERS:,}. Nothing was added. `{as_command('memory')}` lists and "
                    "removes them."
                )
            write_atomically(
                path, (start + text).encode(), private=self.scope == "user" and not path.exists()
            )
        return True

    def remove(self, wanted: str) -> bool:
        """Takes a note's id. False if there is no such note."""
        with self._locked() as (path, start, text):
            rest = _ITEM.sub(lambda found: "" if note_id(found[1]) == wanted else found[0], text)
            if rest != text and (rest or path != self.path):
                write_atomically(path, (start + rest).encode())
            elif rest != text:
                path.unlink()
        return rest != text

    @contextmanager
    def _locked(self) -> Iterator[tuple[Path, str, str]]:
        """The real path, the BOM if there is one, and the rest."""
        path = Path(os.path.realpath(self.path))
        # Whoever wrote the project must not choose which of the user's files is written.
        if self.scope == "project" and path != self.path:
            raise UsageError(f"{self.path} is a link, or lies behind one, so it is not changed.")
        # Not beside the file, where it would be committed with the project.
        lock = self.project.home / "memory.lock"
        try:
            lock.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(lock, timeout=_LOCK_SECONDS):
                text = ""
                if path.exists():
                    read_text(path)
                    if not os.access(path, os.W_OK):
                        raise Unusable("it is read-only")
                    text = path.read_bytes().decode()
                yield path, _BOM * text.startswith(_BOM), text.removeprefix(_BOM)
        except (Unusable, OSError) as error:
            reason = getattr(error, "strerror", None) or error
            raise UsageError(f"{self.path} was not changed: {str(reason).rstrip('.')}.") from None

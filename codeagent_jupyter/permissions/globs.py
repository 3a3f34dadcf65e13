"""Path patterns, such as `data/**` and `*.csv`."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TypeAlias

from ..system.globs import matches

Names: TypeAlias = tuple[str, ...]

_WILD = re.compile(r"[*?\[]")
_ESCAPED = re.compile(r"\[([*?\[])\]")


@dataclass(frozen=True)
class PathPattern:
    """`exact` is the one reading that allows. `loose` has every reading that a deny could mean, folded.

    `places` has the part of each before any wildcard, if it exists.
    """

    exact: Names
    loose: tuple[Names, ...]
    floating: Names | None
    base: Names
    places: tuple[Names, ...]

    @classmethod
    def parse(cls, pattern: str, base: Path, near: Iterable[Path]) -> PathPattern:
        """Relative patterns start at `base`, and denies at each of `near` too. Raises ValueError."""
        if re.search(r"^[!\"']|\{.*,.*\}|\$[{A-Z]|%[A-Z_]+%|:\*$", pattern):
            raise ValueError(
                "is not a path pattern. Those take *, ** and ~, but no !, {a,b}, quotes or variables"
            )
        text = pattern.replace("\\", "/")
        whole = PurePath(os.path.expanduser(re.sub(r"^//", "/", text) if os.name != "nt" else text))
        literal = next((i for i, name in enumerate(whole.parts) if _is_wild(name)), len(whole.parts))
        head, tail = PurePath(*(_ESCAPED.sub(r"\1", n) for n in whole.parts[:literal])), whole.parts[literal:]
        if ".." in tail:
            raise ValueError("has .. after a wildcard, which no path can match")
        written, real = os.path.abspath(base / head), os.path.realpath(base / head)
        # A rule typed in a notebook is often written as that notebook's code would write the path.
        meant = {folder / head for folder in (base, *(near if head.parts else ()))}
        if text.startswith("/") and not text.startswith("//"):
            # Other tools read a leading slash as the project's top, so a deny holds there too.
            meant.add(base.joinpath(*head.parts[1:]))
        heads = {settle(each) for each in meant for settle in (os.path.abspath, os.path.realpath)}
        bare = "/" not in text.rstrip("/") and not whole.anchor and text.rstrip("/") not in (".", "..")
        floating = ("**", *whole.parts) if bare or text.startswith("**/") else None
        # A link in the project must not carry an allow rule out of it.
        exact = (
            (*_names(base), *floating) if floating else (*_names(real if whole.anchor else written), *tail)
        )
        loose = tuple(fold((*_names(each), *tail)) for each in heads)
        places = tuple(fold(PurePath(each).parts) for each in heads if os.path.lexists(each))
        exact = tuple(map(os.path.normcase, exact))
        return cls(exact, loose, floating and fold(floating), fold(base.parts), places)

    def covers(self, path: Path) -> bool:
        names = tuple(map(os.path.normcase, path.parts))
        return matches(self.exact, names, below=not _is_wild(self.exact[-1]))

    def touches(self, folded: Names) -> bool:
        if any(matches(pattern, folded, below=True) for pattern in self.loose):
            return True
        inside = folded[: len(self.base)] == self.base
        rest = folded[len(self.base) :] if inside else folded
        return self.floating is not None and matches(self.floating, rest, below=True)

    def lies_in(self, folder: Names) -> bool:
        return any(place[: len(folder)] == folder for place in self.places)


def fold(names: Sequence[str]) -> Names:
    """Names as the laxest file system compares them, since a mounted drive can be of any kind."""
    return tuple(unicodedata.normalize("NFC", name).casefold().rstrip(". ") for name in names)


def escaped(text: str) -> str:
    return _WILD.sub(r"[\g<0>]", text)


def _names(path: str | Path) -> Names:
    return tuple(map(escaped, PurePath(path).parts))


def _is_wild(name: str) -> bool:
    return bool(_WILD.search(_ESCAPED.sub("", name)))

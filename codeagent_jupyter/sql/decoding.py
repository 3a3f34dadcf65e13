"""From a file's bytes to its text and its cells: compression, encoding and separator."""

from __future__ import annotations

import codecs
import csv
import importlib
import io
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path
from typing import IO, Any

from .cells import is_missing, is_number

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
COMPRESSIONS = {".gz": "gzip", ".zst": _ZSTD, ".bz2": "bz2", ".xz": "lzma", ".zip": "zipfile"}
CHUNK = 1 << 20


class Unreadable(Exception):
    """Why the file in hand cannot be read. It quotes no cell."""


def compression(path: Path) -> str:
    return suffix if (suffix := path.suffix.lower()) in COMPRESSIONS else ""


def only_member(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(names) != 1:
        raise Unreadable(f"it is an archive of {len(names):,} files. Unpack it first")
    return names[0]


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    suffix = compression(path)
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(only_member(path)) as file:
            yield file
    else:
        with (importlib.import_module(COMPRESSIONS[suffix]) if suffix else io).open(path, "rb") as file:
            yield file


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    with open_bytes(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding)
        except UnicodeError:
            raise Unreadable("its text is not in one encoding throughout. Save it as UTF-8") from None


def encoding_of(path: Path, check: Callable[[], None] = lambda: None) -> str:
    """UTF-8 if all of the file is, and otherwise chardet's verdict. `check` is called between chunks."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    with open_bytes(path) as file:
        # UTF-16 of plain letters is also valid UTF-8.
        if b"\0" not in (chunk := file.read(CHUNK))[:4]:
            try:
                while decoder.decode(chunk, final=not chunk) or chunk:
                    check()
                    chunk = file.read(CHUNK)
                return "utf-8-sig"
            except UnicodeDecodeError:
                pass
    import chardet

    with open_bytes(path) as file:
        if b"\0" not in (sample := file.read(4096)):
            # Lines of ASCII would drown the few that tell.
            file.seek(0)
            sample = b"".join(islice((line for line in file if not line.isascii()), 2000))
    verdict = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
    if not (encoding := verdict["encoding"]):
        raise Unreadable("it is not text")
    return encoding


def separator_of(text: IO[str]) -> tuple[str, bool]:
    """The separator, and whether the first line declares it, as for Excel."""
    lines = [line for line in (text.read(20_000) + text.readline()).replace("\0", "").split("\n") if line]
    if declared := re.fullmatch(r'(?i)"?sep=(.)"?\W*', lines[0] if lines else ""):
        return declared[1], True
    # With decimal commas, a table splits evenly at its commas too, and a lone column looks like two.
    for mark in "\t;,":
        if len(counts := {line.count(mark) for line in lines}) == 1 and counts != {0}:
            return mark, False
    if lines and "," not in lines[0] and all(is_number(line) or is_missing(line) for line in lines[1:]):
        return ";", False
    return max(",\t;|", key=lambda mark: _evenness(lines, mark)), False


def _evenness(lines: list[str], mark: str) -> tuple[int, bool]:
    """The longest run of rows of one width. A mark that is only inside cells misses the headings."""
    try:
        widths = [len(row) for row in csv.reader(lines, delimiter=mark, skipinitialspace=True)]
    except csv.Error:
        return 0, False
    runs = [len(list(run)) for width, run in groupby(widths) if width > 1]
    return (max(runs), mark != ",") if runs and 3 * sum(runs) >= len(widths) else (0, False)


def csv_rows(text: IO[str], separator: str, quoting: Any = csv.QUOTE_MINIMAL) -> Any:
    return csv.reader(text, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)

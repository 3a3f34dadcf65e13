"""Undo everyday encodings, so that what is under them can be scanned."""

from __future__ import annotations

import binascii
import html
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

_ESCAPE = re.compile(
    r"(?=[^A-Za-z ]|.[\u0300-\u036f])(?:"
    r"(?P<bytes>(?:\\x[0-9a-fA-F]{2})+)|(?P<units>(?:\\u[0-9a-fA-F]{4})+)|\\U(?P<point>000[0-9a-fA-F]{5})"
    r"|\\(?P<letter>[ntr\"'/\\])|(?P<url>(?:%[0-9a-fA-F]{2})+)|(?P<entity>&#?\w{2,8};)"
    r"|(?P<accented>.[\u0300-\u036f\u3099\u309a]{1,4})|(?P<unseen>\x1b\[[\d;]{0,20}m|[\u00ad\u200b-\u200d\u2060\ufeff])"
    r"|(?P<wide>[\uff08-\uff0b\uff0d-\uff19\uff20-\uff5a\u3000])"
    r"|(?<![\d.,])(?P<grouped>\d{1,3}(?:,\d{3}){1,6})(?![\d]|,\d)|(?<![\d.])(?P<power>\d\.\d{5,17}e\+?(?:0?[5-9]|1[0-5]))\b"
    r"|(?<=\d{4})(?P<whole>\.0)(?![\d.]))"
)
_LETTERS = {"n": "\n", "t": "\t", "r": ""}
_HEX = re.compile(r"(?:0x)?((?:[0-9a-fA-F]{2})+)")
_SPACED_HEX = re.compile(r"(?<![0-9a-zA-Z])(?:[0-9a-fA-F]{2}[ :]){5,}[0-9a-fA-F]{2}")
_URL_SAFE = str.maketrans("-_", "+/", "\n")
_UNREADABLE = re.compile(r"[\x00-\x08\x0e-\x1f\ufffd]")
# Base64's alphabet, with a capital or a digit inside. Wrapped lines are one run.
_RUN = re.compile(
    r"(?<![\w+/.-])(?=[\w+/-][a-z_+/-]*[A-Z\d])(?:(?:[\w+/-]{76}|[\w+/-]{64}|[\w+/-]{60})\n(?=[\w+/-]))*[\w+/-]+",
    re.ASCII,
)
_SHORTEST = 7
# Encoded bytes that are not text may be a compressed or pickled frame. No hash or key is this long.
_OPAQUE = 160


@dataclass(frozen=True)
class Decoded:
    """What a stretch of the text says. `text` is None for bytes that cannot be read.

    `escaped` is the stretch itself, if each part of `text` can be traced to its own part of it.
    """

    start: int
    end: int
    text: str | None
    escaped: str = ""

    def source(self, start: int, end: int) -> tuple[int, int]:
        """Where a part of `text` came from."""
        if not self.escaped:
            return self.start, self.end
        low, high = (
            self._escapes[bisect_right(self._escapes, (start + 1,)) - 1],
            self._escapes[bisect_right(self._escapes, (end,)) - 1],
        )
        return (
            self.start + (low[2] if start < low[1] else low[3] + start - low[1]),
            min(self.start + high[3] + max(end - high[1], 0), self.end),
        )

    @cached_property
    def _escapes(self) -> list[tuple[int, int, int, int]]:
        """Each escape's start and end in `text`, then in `escaped`."""
        escapes = [(0, 0, 0, 0)]
        for match in _ESCAPE.finditer(self.escaped):
            start = escapes[-1][1] + match.start() - escapes[-1][3]
            escapes.append((start, start + len(_unescape(match)), *match.span()))
        return escapes


def unescaped_lines(text: str) -> Iterator[Decoded]:
    """Lines with backslash, URL or HTML escapes, colour codes, or a number written another way."""
    for line in re.finditer(".+", text):
        if (plain := _ESCAPE.sub(_unescape, line[0])) != line[0]:
            yield Decoded(*line.span(), plain, line[0])


def decoded_runs(text: str) -> Iterator[Decoded]:
    """Runs of base64 and hex."""
    for match in _RUN.finditer(text):
        run = match[0].translate(_URL_SAFE)
        if len(run) < _SHORTEST:
            continue
        if digits := _HEX.fullmatch(run):
            readings = [bytes.fromhex(digits[1])]
        else:
            # What stands before the code in a path or a name shifts it, so each alignment is tried.
            shifts = range(4) if len(run) >= 20 and not run.isalnum() else range(1)
            readings = [_base64(run[shift:]) for shift in shifts]
        texts = [reading.decode(errors="replace") for reading in readings]
        skipped = 2 if len(readings) > 1 else len(run)
        if readable := [
            found for found in texts if not _UNREADABLE.search(found[len(found) // skipped : -1])
        ]:
            yield Decoded(*match.span(), "\n".join(readable))
        elif run.startswith(("H4sI", "gASV", "gAWV", "1f8b08")) or _is_opaque(run, bool(digits)):
            yield Decoded(*match.span(), None)
    for match in _SPACED_HEX.finditer(text):
        yield Decoded(*match.span(), bytes.fromhex(match[0].replace(":", "")).decode(errors="replace"))


def _is_opaque(run: str, is_hex: bool) -> bool:
    return len(run) >= _OPAQUE and (is_hex or 8 * sum(map(str.isupper, run[:_OPAQUE])) > _OPAQUE)


def _base64(run: str) -> bytes:
    return binascii.a2b_base64((run[:-1] if len(run) % 4 == 1 else run) + "==")


def _unescape(match: re.Match[str]) -> str:
    found = match[0]
    match match.lastgroup:
        case "bytes":
            data = bytes.fromhex(found.replace("\\x", ""))
            # repr() of bytes spells out UTF-8, and ascii() of a string spells out Latin-1.
            return text if "\ufffd" not in (text := data.decode(errors="replace")) else data.decode("latin-1")
        case "units":
            return bytes.fromhex(found.replace("\\u", "")).decode("utf-16-be", "replace")
        case "point":
            return chr(int(found[2:], 16))
        case "letter":
            return _LETTERS.get(found[1], found[1])
        case "url":
            return unquote(found)
        case "entity":
            return html.unescape(found)
        case "accented":
            return unicodedata.normalize("NFC", found)
        case "wide":
            return unicodedata.normalize("NFKC", found)
        case "grouped":
            return found.replace(",", "")
        case "power":
            return str(int(number)) if (number := float(found)).is_integer() else found
    return ""

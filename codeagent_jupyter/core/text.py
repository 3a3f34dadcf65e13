"""Small jobs on text, on its way to or from a person, a model or a file."""

import json
import re
from typing import Any

from pydantic_core import from_json

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_LONGEST_WORD = 2_000


def counted(number: int, noun: str, plural: str = "") -> str:
    """As in `1 row` and `1,200 rows`."""
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def brief(text: str, most: int) -> str:
    """One line of at most `most` characters. It is cut at a space if one is near, which Chinese has not."""
    line = " ".join(text.split())
    if len(line) <= most:
        return line
    space = line.rfind(" ", most * 3 // 4, most - 1)
    return line[: space + 1 or most - 1] + "…"


def encodable(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot carry."""
    return text.encode(errors="backslashreplace").decode()


def without_escapes(text: str) -> str:
    """Less the codes for a terminal's colours, cursor, titles and links."""
    return _ESCAPES.sub("", text)


def cut_middle(text: str, limit: int) -> str:
    """At most `limit` of its characters, and a line that says how many are left out."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return join_ends(text[:half], text[len(text) - half :], len(text))


def join_ends(head: str, tail: str, length: int) -> str:
    """The words at the cut go too: half of a secret cannot be found, and half of a number is another."""
    most = min(_LONGEST_WORD, len(head) // 2)
    head = head[: len(head) - _word_length(head[: -most - 1 : -1])]
    tail = tail[_word_length(tail[:most]) :]
    return f"{head}\n[… {length - len(head) - len(tail):,} characters left out …]\n{tail}"


def _word_length(text: str) -> int:
    return next((index for index, character in enumerate(text) if character.isspace()), len(text))


def parse_json(text: str | bytes) -> Any:
    """For where much is read, as a reply's chunks are. Raises ValueError, or RecursionError."""
    try:
        return from_json(text)
    except ValueError:
        # Half as fast, but it takes half of a surrogate pair.
        return json.loads(text if isinstance(text, str) else text.decode())

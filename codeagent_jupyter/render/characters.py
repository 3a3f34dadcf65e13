"""Text with nothing hidden in it, and nothing that a terminal would obey."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# What reorders a line or hides words in it. Joiners and marks stay, since Persian and emoji need them.
_HIDING = re.compile(
    "[\u200b\u2028-\u202e\u2060-\u206f\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]|[\U000e0100-\U000e01ef]{2,}"
)


@cache
def unseen() -> "regex.Pattern[str]":
    import regex

    return regex.compile(r"(?![\n\t ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]")


def visible(text: str) -> str:
    """Spell out invisible and direction-changing characters, as in ⟨U+202E⟩."""
    return unseen().sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", text)


def harmless(text: str) -> str:
    """For prose and output: spell out escape codes, backspaces, and what hides or reorders text."""
    text = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    return _HIDING.sub(lambda found: visible(found[0]), text)


def exact(text: str) -> str:
    """For what is being approved: nothing is hidden, and a line ends wherever Python would end it."""
    return visible(re.sub("\r(?!\n)", "\r\n", text))


def one_line(text: str) -> str:
    return " ".join(exact(text).split("\n"))

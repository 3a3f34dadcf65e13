"""The parts of words and code that are somebody's by chance alone.

Among many rows every day is someone's, yet "since 2023-07-01" names nobody. Nor does a variable `c` beside
`test_size=.3, random_state=42`, although some passenger from port C was 3 and paid 42.
"""

import re
from collections.abc import Iterable

_DAY = r"\d{4}-\d\d-\d\d\b"
_MONTH_EDGE = r"\d{4}-\d\d-(?:01|28|29|30|31)\b"
_CUT_OFF = re.compile(
    rf"""((?:[<>]=?|\b(?:since|after|before|until))\s*(?:[\w.]+\()?['"`]?){_DAY}"""
    rf"""|((?:\b(?:from|to|through|between|and)\s+`?|['"])){_MONTH_EDGE}""",
    re.IGNORECASE,
)
# Too short to identify anyone by itself, so only the chance of a match with a row is lost.
_SETTING = re.compile(r"(?<=[(,])\s*(\w+) ?= ?-?(?:\d{1,4}|\d?\.\d{1,3}|\de-?\d)(?=\s*[,)])")
_LETTER = re.compile(r"""(?<![\w'"`.=:-])(?<![=:] )[a-z](?=[,.)\[]| [-+*/=@])""")


def without_settings(text: str, columns: Iterable[str]) -> str:
    """Less one-letter variables, and short numbers given to parameters, unless named as a column is."""
    named = {column.lower() for column in columns}
    text = _SETTING.sub(lambda found: found[0] if found[1].lower() in named else f" {found[1]}", text)
    return (
        _LETTER.sub(lambda found: found[0] if found[0] in named else "variable", text)
        if "(" in text
        else text
    )


def without_cut_offs(text: str) -> str:
    return _CUT_OFF.sub(r"\1\2", text)

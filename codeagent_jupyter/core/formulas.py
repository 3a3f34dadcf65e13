"""Finds math in Markdown, and tells it from money. js/src/markdown/math.ts applies the same rules."""

import re

# Thai and Lao, then Chinese, Japanese and Korean with their punctuation.
UNSPACED = r"[\u0e00-\u0eff\u3001-\ud7ff\uff00-\uffef]"
# Markdown would take these for emphasis, and draw `2*3*4` as 234. js/src/markdown/emphasis.ts has the same.
NO_EMPHASIS = re.compile(
    r"(?<=[A-Za-z0-9\u0370-\u03ff)\]])(?:\*(?=[A-Za-z0-9\u0370-\u03ff(\[])|\*\*(?=[0-9]))"
    r"|(?<=(?<![A-Za-z0-9*])[a-z])\*\*(?=[a-z])|(?<=\()\*(?=\))|__[a-z]+(?:_[a-z]+)*__"
)
DISPLAY = re.compile(
    r"\$\$((?:\\.|[^\\$`]){1,4000}?)\$\$"
    r"|\\\[(?=\s|[^\]]{0,200}(?:[=^]|\\[a-z]))((?:\\[^\[]|[^\\`]){1,4000}?)\\\]",
    re.DOTALL,
)
_INLINE = re.compile(
    r"\\\(((?:\\[^(]|[^\\`]){1,1000}?)\\\)"
    r"|(?<![A-Za-z0-9$])\$(?![\s)\],.;:/])((?:\\.|[^\\$`]){1,1000})(?<![\s/(:])\$(?!\d)",
    re.DOTALL,
)
_AMOUNT_THEN_WORDS = re.compile(rf"\d[\d,.]*[kKMB]?[*_,.;:)/]*(?:\s+[A-Za-z]{{2,}}\s| ⟦|\s*{UNSPACED})")


def formula_at(text: str, position: int) -> re.Match[str] | None:
    """The formula that starts here, if one does. Its TeX is group 1 or 2."""
    found = DISPLAY.match(text, position) or _INLINE.match(text, position)
    return None if not found or _AMOUNT_THEN_WORDS.match(found[1] or found[2]) else found

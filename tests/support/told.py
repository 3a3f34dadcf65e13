"""Reads the table out of what Query told a model."""

import re

HELD = "(held back)"
_WORDS = {"null": None, "none": None, "true": True, "false": False}


def table_in(text):
    """Its rows, or none if the query was refused."""
    if not (start := re.match(r"(?:([\d,]+) rows?\b|Result).*:\n.*\n", text)):
        return []
    lines = text[start.end() :].split("\n")[: int((start[1] or "1").replace(",", ""))]
    return [[_value(cell) for cell in line.split(" | ")] for line in lines]


def _value(cell):
    try:
        return float(cell)
    except ValueError:
        return _WORDS.get(cell.lower(), cell)

"""The Shield's second line: class a table's columns, index their values, and find them in text."""

from .classes import ColumnClass, class_by_name, classify, is_person_id, person_by_name
from .index import FrameIndex, index_text
from .scanner import Finding, Scan, Scanner
from .text import ReleasedFigures, TextKind

__all__ = [
    "ColumnClass",
    "Finding",
    "FrameIndex",
    "ReleasedFigures",
    "Scan",
    "Scanner",
    "TextKind",
    "class_by_name",
    "classify",
    "index_text",
    "is_person_id",
    "person_by_name",
]

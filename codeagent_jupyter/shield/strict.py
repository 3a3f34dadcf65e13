"""Strict: what the model may learn once its code has run. That code can put data in any text or name."""

from __future__ import annotations

import builtins
import re
from pathlib import Path

from ..core.tools import ToolResult

ADVICE = "Use DescribeData and Aggregate for figures, or let the user read what your code shows."
_STRICT = "The Shield is strict, so only the user sees"

# A class can be made with any name, so only these are passed on.
_ERRORS = {
    name for name, cls in vars(builtins).items() if isinstance(cls, type) and issubclass(cls, Exception)
}
_ERRORS |= {"ColumnNotFoundError", "ComputeError", "InvalidOperationError", "SchemaError", "ShapeError"}
_ERRORS |= {"ArrowInvalid", "IndexingError", "LinAlgError", "MergeError", "ParserError", "PatsyError"}
_ERRORS |= {"UndefinedVariableError"}
_LINE = re.compile(r"Line (\d{1,6})\b")
# File systems stamp times from a clock that lags a little.
_CLOCK_SECONDS = 0.05


def outcome(result: ToolResult, code: str, why: str = "") -> str:
    """Success, or the exception's type and a line of `code`, and `why` that is all, if not for Strict."""
    if not result.is_error:
        return "It ran without error. " + (why or f"{_STRICT} the output. {ADVICE}")
    errors = [item["payload"] for item in result.artifacts if item.get("kind") == "error"]
    if not (errors and code):
        return "It failed. " + (why or f"{_STRICT} why.")
    name = errors[0]["name"] if errors[0]["name"] in _ERRORS else "An exception"
    line = _LINE.match(errors[0]["traceback"])
    where = f" at line {int(line[1])}" if line and int(line[1]) <= len(code.splitlines()) else ""
    return f"{name}{where}. " + (why or f"{_STRICT} the message.")


def is_older(path: Path, moment: float) -> bool:
    """Whether this is a file that has not been written, renamed or linked since `moment`."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return False
    return path.is_file() and max(status.st_mtime, status.st_ctime) < moment - _CLOCK_SECONDS

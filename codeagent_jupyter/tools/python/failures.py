"""An exception as the model should read it: its own lines, the message, and how to put it right."""

from __future__ import annotations

import linecache
import traceback
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from ...core.artifacts import artifact
from ...core.text import cut_middle
from ...core.tools import MayTell, ToolResult
from ...workspace.inspection import by_str, shorten, type_name
from .hints import hint, install_offer
from .output import without_colour
from .program import FILE_PREFIX

MAX_FRAMES = 6
MAX_MESSAGE = 2_000
MAX_RELATED = 3

# Without this, a small model explains the fix and ends its turn.
TRY_AGAIN = "Call RunPython again now, with corrected code."


def failure_result(
    error: BaseException, code: str, namespace: Mapping[str, Any], may_tell: MayTell, *, lean: bool = False
) -> ToolResult:
    places = _places(error, namespace)
    lines = [f"{where}: {source}" if source else where for where, source in places]
    if len(lines) > MAX_FRAMES:
        lines[2:-3] = [f"[… {len(lines) - 5:,} more calls …]"]
    name, message = type_name(error), _message(error)
    trace = "\n".join([*lines, _headline(error), *_related(error)])
    offer = "" if lean else install_offer(error, namespace)
    advice = offer or hint(error, code, " ".join(source for _, source in places), namespace, may_tell, lean)
    # So that `df.weight /= 2.2` is not sent, and applied, a second time.
    ran = "" if isinstance(error, SyntaxError) else "Changes made before the error remain. "
    last = ran.strip() if offer else ran + TRY_AGAIN
    return ToolResult(
        "\n".join([trace, *([f"Hint: {advice}"] if advice else []), last]),
        artifacts=(artifact("error", {"name": name, "message": message, "traceback": trace}),),
        is_error=True,
    )


def _places(error: BaseException, namespace: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The calls on the way to the error that are in the model's code or the user's cells."""
    found = [
        (frame.f_code.co_filename, number, frame.f_code.co_name)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_globals is namespace or frame.f_code.co_filename.startswith(FILE_PREFIX)
    ]
    if isinstance(error, SyntaxError) and error.lineno and str(error.filename).startswith(FILE_PREFIX):
        found.append((str(error.filename), error.lineno, "<module>"))
    return [
        (
            f"Line {number}" + ("" if function == "<module>" else f", in {function}"),
            shorten(linecache.getline(file, number or 0).strip()),
        )
        for (file, number, function), _ in groupby(found)
    ]


def _message(error: BaseException) -> str:
    ours = isinstance(error, SyntaxError) and str(error.filename).startswith(FILE_PREFIX)
    text = by_str(error.msg if isinstance(error, SyntaxError) and ours else error)
    notes = [by_str(note) for note in getattr(error, "__notes__", ())]
    return cut_middle(without_colour("\n".join([text, *notes])).strip(), MAX_MESSAGE)


def _headline(error: BaseException) -> str:
    message = _message(error)
    return f"{type_name(error)}: {message}" if message else type_name(error)


def _related(error: BaseException) -> list[str]:
    if isinstance(error, BaseExceptionGroup):
        return [f"- {shorten(_headline(member))}" for member in error.exceptions[:MAX_RELATED]]
    cause = error.__cause__
    if cause is None or _message(cause) in _message(error):
        return []
    return [f"Caused by {shorten(_headline(cause))}"]

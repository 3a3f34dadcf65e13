"""Answers a page that asks for more rows of a table. They go in comm messages, which are never saved."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from contextvars import copy_context
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt

from ..agent import current_agent
from ..core.artifacts import artifact
from ..core.errors import ToolError
from ..core.tools import ToolResult
from ..tools.results.frames import MAX_COLUMNS, MAX_ROWS
from ..tools.results.paging import HELD_FRAMES, RowsUnavailable
from ..workspace.secrets import without_secret_columns

_one_sort_at_a_time = threading.Lock()


class _Request(BaseModel):
    key: str
    start: NonNegativeInt
    count: int = Field(gt=0, le=3 * MAX_ROWS)  # A database's columns make the longest page.
    column: NonNegativeInt | None
    descending: bool
    names: list[str] = Field(max_length=2 * MAX_COLUMNS)


def answer(message: Mapping[str, Any], send: Callable[[dict[str, Any]], None]) -> None:
    """During a turn, the thread that delivers messages must stay free for Stop."""

    def work() -> None:
        with _one_sort_at_a_time:
            send({"type": "rows", "id": message.get("id"), **_reply(message)})

    if threading.current_thread() is threading.main_thread():
        work()
    else:
        threading.Thread(target=copy_context().run, args=[work], daemon=True).start()


def _reply(message: Mapping[str, Any]) -> dict[str, Any]:
    try:
        asked, guard = _Request.model_validate(message), current_agent().guard
        page = HELD_FRAMES.page(
            asked.key,
            asked.start,
            asked.count,
            asked.column,
            descending=asked.descending,
            redact=guard.redact,
        )
        # Later rows lose their secrets as the first did.
        table = artifact("table", {"columns": [{"name": name} for name in asked.names], "rows": page.rows})
        [masked] = without_secret_columns(ToolResult("", artifacts=(table,))).artifacts
        return page._asdict() | {"rows": guard.redact_json(masked["payload"]["rows"])}
    except RowsUnavailable as why:
        return {"problem": str(why), "gone": True}
    except (ToolError, KeyboardInterrupt) as why:
        return {"problem": current_agent().guard.redact(str(why)) or "Stopped."}
    except Exception as error:
        return {"problem": f"The kernel could not sort or read these rows ({type(error).__name__})."}

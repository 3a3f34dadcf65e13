"""`%agent show ID`: a result that the Shield withheld."""

from __future__ import annotations

from dataclasses import replace

from ..core.errors import UsageError
from ..core.events import Notice, ToolFinished, ToolPreview, ToolStatus
from ..core.tools import plain_view
from ..shield.kernel import KERNEL
from ..shield.withheld import WITHHELD_RESULTS
from ..turn.record import Record


def show(line: str, record: Record) -> None:
    """It comes as it did in its turn, so each host applies the same rule. `--keep` makes it plain output."""
    words, keys = line.split(), WITHHELD_RESULTS.keys_by_call()
    call_id = " ".join(word for word in words if word != "--keep")
    if (held := WITHHELD_RESULTS.get(keys.get(call_id, ""))) is None:
        known = f"The latest: {', '.join(list(keys)[-5:])}." if keys else "The Shield is holding none."
        raise UsageError(f"No withheld result has the id `{call_id}`. {known}")
    if KERNEL.shield:
        KERNEL.shield.require_human()
    keep = "--keep" in words
    KERNEL.audit.note("egress", "kept by you" if keep else "shown to you", f"result of {held.tool}")
    shown = held.whole if keep else held.passed
    status: ToolStatus = "error" if shown.is_error else "ok"
    event = ToolFinished(call_id, held.tool, status, shown.value, shown.artifacts, shown.displays)
    if keep:
        record.emit(Notice("This is protected data, and it is saved with this output.", "warning"))
    else:
        event = replace(event, withheld=held.summary, unsent=held.artifacts, held=keys[call_id])
    record.emit(ToolPreview(call_id, held.tool, {}, "the withheld result", plain_view({})))
    record.emit(event)

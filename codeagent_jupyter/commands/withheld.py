"""What `%agent show` does under the Shield."""

from __future__ import annotations

from dataclasses import replace

from ..core.errors import UsageError
from ..core.events import Notice, ToolFinished, ToolPreview, ToolStatus
from ..core.host import as_command
from ..core.tools import plain_view
from ..shield.cleaning import Cleaner, Json, without_pictures
from ..shield.kernel import KERNEL
from ..shield.withheld import WITHHELD_RESULTS
from ..turn.reporter import Reporter


def show(call_id: str, reporter: Reporter, *, keep: bool) -> None:
    """It comes as it did in its turn, so each host applies the same rule. `keep` makes it plain output."""
    keys = WITHHELD_RESULTS.keys_by_call()
    if (held := WITHHELD_RESULTS.get(keys.get(call_id, ""))) is None:
        known = f"The latest: {', '.join(list(keys)[-5:])}." if keys else "The Shield is holding none."
        raise UsageError(f"No withheld result has the id `{call_id}`. {known}")
    if KERNEL.shield:
        KERNEL.shield.require_human()
    KERNEL.audit.note("egress", "kept by you" if keep else "shown to you", f"result of {held.tool}")
    shown = held.whole if keep else held.passed
    status: ToolStatus = "error" if shown.is_error else "ok"
    event = ToolFinished(call_id, held.tool, status, shown.value, shown.artifacts, shown.displays)
    if keep:
        reporter.emit(Notice("This is protected data, and it is saved with this output.", "warning"))
    else:
        event = replace(event, withheld=held.summary, unsent=held.artifacts, held=keys[call_id])
    reporter.emit(ToolPreview(call_id, held.tool, {}, "the withheld result", plain_view({})))
    reporter.emit(event)


def fit_to_save(events: list[Json], number: int, reporter: Reporter, *, unchecked: bool) -> list[Json]:
    """A stored turn's events, for an output. `unchecked`: it ran before the Shield was as it is now."""
    advice = f"`{as_command(f'show {number} --keep')}` shows and saves it as it was."
    if (fit := checked_events(events, unchecked=unchecked)) is None:
        raise UsageError(f"This turn may hold protected data, which is not loaded to check it by. {advice}")
    if fit != events:
        reporter.emit(Notice(f"Protected data and pictures are left out of this turn. {advice}", "warning"))
    return fit


def checked_events(events: list[Json], *, unchecked: bool) -> list[Json] | None:
    """Less what the Shield would not have let a notebook save. None if it cannot tell what that is."""
    # An earlier release stored the pictures that it withheld.
    fit = [
        without_pictures(event) if event.get("withheld") and not event.get("held") else event
        for event in events
    ]
    if not (unchecked and (shield := KERNEL.shield)):
        return fit
    return None if shield.registry.unindexed else list(map(Cleaner(shield).event, map(without_pictures, fit)))

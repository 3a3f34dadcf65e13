"""A run's progress in a notebook: live while it goes, and ordinary output once it or its kernel is over."""

from __future__ import annotations

import asyncio
import functools
from collections import Counter
from html import escape
from typing import Any

from ..core.text import brief
from ..notebook.comms import Channel, Work
from ..notebook.delivery import DuringCells
from ..notebook.outputs import Outputs
from ..render.characters import harmless
from ..render.markup import render, without_markup
from ..system.loop import on_loop, worker_loop
from .run import TeamRun
from .tasks import TaskResult

MOST_ROWS = 50
NOTE_CHARACTERS = 300
DRAW_SECONDS = 0.1
# A widget that has had no pulse for this long takes its kernel to be gone.
SILENT_SECONDS = 6.0
UNFINISHED = "This run had not finished when its kernel ended or the notebook was saved."
_SILENT = "The kernel has ended or does not answer. This is the last that was heard of the run."

_AS_SAVED = {"running": "not finished", "waiting": "not started"}
_COLOURS = {
    "running": "var(--jp-brand-color1, #1976d2)",
    "done": "var(--jp-success-color1, #388e3c)",
    "failed": "var(--jp-error-color1, #d32f2f)",
    "denied": "var(--jp-error-color1, #d32f2f)",
}
_QUIET = "var(--jp-ui-font-color2, #757575)"
_CELL = "text-align:left;vertical-align:top;padding:3px 16px 3px 0;max-width:none"


class Progress:
    """Our Lab extension draws it, and any other front end gets a widget.

    A run that its cell waits for has no Stop button: Jupyter's Stop ends it, and drops the queued cells too.
    """

    def __init__(self, channel: Channel, run: TeamRun, *, background: bool) -> None:
        import ipywidgets

        shell = channel.shell
        self._run, self._background, self._loop = run, background, worker_loop()
        self._outputs, self._work = Outputs(shell), Work(channel, shell.get_parent(), self._receive)
        self._work.blocks = not background
        self._in_lab = self._is_over = False
        self._timer: asyncio.TimerHandle | None = None
        self._table = ipywidgets.HTML(_for_a_widget(run))
        self._button = ipywidgets.Button(description="Stop", icon="stop")
        self._button.on_click(lambda _: run.stop())
        self._button.add_class("ca-if-live")
        self._pulse = ipywidgets.HTML(layout={"display": "none"})
        self._box = ipywidgets.VBox([self._pulse, self._table, *[self._button] * background])
        self._box.add_class(f"ca-team-{self._work.key}")
        self._delivery = _during_cells(shell)
        self._delivery.comm_ids.add(self._button.model_id)
        self._delivery.begin()
        on_loop(self._begin)

    def update(self) -> None:
        """From any thread."""
        self._loop.call_soon_threadsafe(self._draw_soon)

    def finish(self) -> None:
        on_loop(self._end)
        self._delivery.comm_ids.discard(self._button.model_id)
        for widget in (self._box, self._pulse, self._table, self._button):
            widget.close()
            # These are widgets too, and ipywidgets leaves them open.
            widget.layout.close()
        for widget in (self._pulse, self._table, self._button):
            widget.style.close()

    def _begin(self) -> None:
        self._work.begin()
        self._beat(0)
        self._outputs.reserve(self._work.key, self._unfinished() | self._widget_view())
        self._work.send_cell()

    def _beat(self, count: int) -> None:
        """ipywidgets may not tell a view of a crash. So the view goes by a timer, which each beat resets."""
        if not (self._is_over or self._in_lab):
            self._pulse.value = _timer(f"ca-team-{self._work.key}", count)
            self._loop.call_later(SILENT_SECONDS / 3, self._beat, count + 1)

    def _end(self) -> None:
        self._is_over = True
        self._outputs.replace(_bundle(self._run, unfinished=False), {})
        self._work.end()

    def _widget_view(self) -> dict[str, Any]:
        return {kind: view for kind, view in self._box._repr_mimebundle_().items() if kind != "text/plain"}

    def _unfinished(self) -> dict[str, Any]:
        return self._work.mark(_bundle(self._run, unfinished=True), {})

    def _receive(self, message: dict[str, Any]) -> None:
        if message.get("type") == "stop":
            self._run.stop()
        else:
            self._in_lab = True
            self._loop.call_soon_threadsafe(self._draw)

    def _draw_soon(self) -> None:
        self._timer = self._timer or self._loop.call_later(DRAW_SECONDS, self._draw)

    def _draw(self) -> None:
        self._timer = None
        if self._is_over:
            return
        self._table.value = _for_a_widget(self._run)
        if self._in_lab:
            self._work.send({"type": "team", "html": as_html(self._run), "can_stop": self._background})
            self._outputs.replace(self._unfinished(), {})


_during_cells = functools.cache(DuringCells)


def _for_a_widget(run: TeamRun) -> str:
    gone = as_html(run, _SILENT)
    return f'<div class="ca-if-live">{as_html(run)}</div><div class="ca-if-gone">{gone}</div>'


def _timer(box: str, count: int) -> str:
    """Styles that swap the two tables after a while. An animation starts again when its name changes."""
    hidden, wait = "visibility:hidden;max-height:0;overflow:hidden", f"0s {SILENT_SECONDS}s"
    return (
        f"<style>@keyframes {box}-{count} {{from, to {{{hidden}}}}}"
        f".{box} .ca-if-live {{animation:{box}-{count} {wait} forwards}}"
        f".{box} .ca-if-gone {{animation:{box}-{count} {wait} backwards}}</style>"
    )


def _bundle(run: TeamRun, *, unfinished: bool) -> dict[str, Any]:
    return {"text/html": as_html(run, UNFINISHED * unfinished), "text/plain": _as_text(run, unfinished)}


def _status(result: TaskResult, unfinished: bool) -> str:
    return _AS_SAVED.get(result.status, result.status) if unfinished else result.status


# The table is drawn again at each step of any task.
_words = functools.lru_cache(maxsize=2 * MOST_ROWS)(without_markup)


def _note(result: TaskResult) -> str:
    said = brief(result.error or _words(result.text[: 5 * NOTE_CHARACTERS]), NOTE_CHARACTERS)
    denied = f"[Denied calls: {len(result.denied)}]" if result.denied and result.status == "done" else ""
    warnings = (f"[{brief(text, NOTE_CHARACTERS)}]" for text in result.warnings[:3])
    worktree = result.worktree and f"[Worktree: {result.worktree}]"
    return " ".join(filter(None, [said, denied, *warnings, worktree]))


def _rows(run: TeamRun) -> list[tuple[str, TaskResult]]:
    """In a long run, those that need a look."""
    rows = list(run.results.items())
    if len(rows) > MOST_ROWS:
        rows.sort(key=lambda row: row[1].status not in ("running", "failed", "denied"))
    return rows[:MOST_ROWS]


def _text(text: str) -> str:
    return escape(harmless(text))


def as_html(run: TeamRun, why_unfinished: str = "") -> str:
    """With `why_unfinished`, in words that stay true once the kernel has gone."""
    results, cost, unfinished = run.results, run.usage.cost, bool(why_unfinished)
    counts = Counter(_status(result, unfinished) for result in results.values())
    summary = ", ".join(f"{count} {status}" for status, count in counts.items()) or run.summary()
    over = sum(result.status not in ("waiting", "running") for result in results.values())
    rows = "".join(
        f'<tr style="background:none"><td style="{_CELL};white-space:nowrap">{_text(name)}</td>'
        f'<td style="{_CELL};color:{_COLOURS.get(status, _QUIET)}">{_text(status)}</td>'
        f'<td style="{_CELL};color:{_QUIET};white-space:nowrap">'
        f"{f'{result.seconds:.1f} s' if result.seconds else ''}</td>"
        f'<td style="{_CELL};overflow-wrap:anywhere">{_text(_note(result))}</td></tr>'
        for name, result in _rows(run)
        for status in [_status(result, unfinished)]
    )
    more = f"{len(results) - MOST_ROWS:,} more tasks are in to_frame()." if len(results) > MOST_ROWS else ""
    below = "".join(
        f'<div style="margin-top:6px">{render(harmless(text))}</div>'
        if text is run.answer
        else f'<div style="white-space:pre-wrap;margin-top:6px">{_text(text)}</div>'
        for text in (more, run.answer, str(run.error or ""), why_unfinished)
        if text
    )
    # The classes keep MathJax from reading "$5 and $6" as a formula.
    return (
        '<div class="codeagent-team tex2jax_ignore mathjax_ignore" style="line-height:1.4">'
        f'<b>Team run {_text(run.id)}</b> <progress aria-label="Tasks that are over" value="{over}" '
        f'max="{len(results) or 1}" style="vertical-align:middle;margin:0 8px"></progress> '
        f"{_text(summary)}{f', ${cost:.4f}' if cost else ''}"
        f'<table style="margin:6px 0 0;border-collapse:collapse;table-layout:auto;font-size:inherit">{rows}'
        f"</table>{below}</div>"
    )


def _as_text(run: TeamRun, unfinished: bool) -> str:
    lines = [f"{name}: {_status(result, unfinished)}. {_note(result)}" for name, result in _rows(run)]
    return harmless(
        "\n".join(filter(None, [*lines, run.answer, str(run.error or ""), UNFINISHED * unfinished]))
    )

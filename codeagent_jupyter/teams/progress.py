"""A run's progress in a notebook: a widget while it goes, and ordinary output once it is over."""

from __future__ import annotations

from html import escape

from ..core.text import brief
from ..render.characters import harmless
from .run import TeamRun
from .tasks import TaskResult

MOST_ROWS = 50
NOTE_CHARACTERS = 300

_COLOURS = {
    "running": "var(--jp-brand-color1, #1976d2)",
    "done": "var(--jp-success-color1, #388e3c)",
    "failed": "var(--jp-error-color1, #d32f2f)",
    "denied": "var(--jp-error-color1, #d32f2f)",
}
_QUIET = "var(--jp-ui-font-color2, #757575)"
_CELL = "text-align:left;vertical-align:top;padding:3px 16px 3px 0;max-width:none"


class Progress:
    """Only a run in the background gets a Stop button, since a busy kernel would not hear it."""

    def __init__(self, run: TeamRun, *, background: bool) -> None:
        import ipywidgets
        from IPython.display import display

        self._run = run
        self._table = ipywidgets.HTML(as_html(run))
        self._button = ipywidgets.Button(description="Stop", icon="stop")
        self._button.on_click(lambda _: run.stop())
        self._box = ipywidgets.VBox([self._table, self._button] if background else [self._table])
        self._handle = display(self._box, display_id=True)

    def update(self) -> None:
        self._table.value = as_html(self._run)

    def finish(self) -> None:
        self._handle.update({"text/html": as_html(self._run), "text/plain": _as_text(self._run)}, raw=True)
        for widget in (self._box, self._table, self._button):
            widget.close()
            # These are widgets too, and ipywidgets leaves them open.
            widget.layout.close()
        for widget in (self._table, self._button):
            widget.style.close()


def _note(result: TaskResult) -> str:
    said = brief(result.error or result.text, NOTE_CHARACTERS)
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


def as_html(run: TeamRun) -> str:
    results, cost = run.results, run.usage.cost
    over = sum(result.status not in ("waiting", "running") for result in results.values())
    rows = "".join(
        f'<tr style="background:none"><td style="{_CELL};white-space:nowrap">{_text(name)}</td>'
        f'<td style="{_CELL};color:{_COLOURS.get(result.status, _QUIET)}">{_text(result.status)}</td>'
        f'<td style="{_CELL};color:{_QUIET};white-space:nowrap">'
        f"{f'{result.seconds:.1f} s' if result.seconds else ''}</td>"
        f'<td style="{_CELL};overflow-wrap:anywhere">{_text(_note(result))}</td></tr>'
        for name, result in _rows(run)
    )
    more = f"{len(results) - MOST_ROWS:,} more tasks are in to_frame()." if len(results) > MOST_ROWS else ""
    below = "".join(
        f'<div style="white-space:pre-wrap;margin-top:6px">{_text(text)}</div>'
        for text in (more, run.answer, str(run.error or ""))
        if text
    )
    # The classes keep MathJax from reading "$5 and $6" as a formula.
    return (
        '<div class="codeagent-team tex2jax_ignore mathjax_ignore" style="line-height:1.4">'
        f'<b>Team run {_text(run.id)}</b> <progress aria-label="Tasks that are over" value="{over}" '
        f'max="{len(results) or 1}" style="vertical-align:middle;margin:0 8px"></progress> '
        f"{_text(run.summary())}{f', ${cost:.4f}' if cost else ''}"
        f'<table style="margin:6px 0 0;border-collapse:collapse;table-layout:auto;font-size:inherit">{rows}'
        f"</table>{below}</div>"
    )


def _as_text(run: TeamRun) -> str:
    lines = [f"{name}: {result.status}. {_note(result)}" for name, result in _rows(run)]
    return harmless("\n".join(filter(None, [*lines, run.answer, str(run.error or "")])))

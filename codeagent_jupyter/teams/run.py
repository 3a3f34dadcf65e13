"""A run of a team, while it goes and afterwards."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, Literal

from ..core.errors import AgentError
from ..core.events import Usage
from ..notebook.cell import Stopped
from ..turn.running import on_interrupt
from .dispatch import Dispatcher
from .lead import Lead
from .tasks import Message, TaskResult


class TeamRun:
    """`run["name"]` is a task's result. `error` is why the run as a whole broke off, if it did."""

    def __init__(self, dispatcher: Dispatcher, lead: Lead | None) -> None:
        self.error: AgentError | None = None
        self._dispatcher, self._board, self._lead = dispatcher, dispatcher.board, lead
        self._over = threading.Event()

    @property
    def id(self) -> str:
        """For `Team.resume`."""
        return self._board.id

    @property
    def results(self) -> dict[str, TaskResult]:
        """Every task's state as of now, by name."""
        return dict(self._board.results)

    @property
    def messages(self) -> tuple[Message, ...]:
        return tuple(self._board.messages)

    @property
    def answer(self) -> str:
        """The lead's answer to the goal, in a run from `Team.lead`."""
        return self._board.lead.answer if self._board.lead else ""

    @property
    def usage(self) -> Usage:
        """Of the workers and the lead, earlier attempts included."""
        return self._board.usage

    @property
    def finished(self) -> bool:
        return self._over.is_set()

    def __getitem__(self, name: str) -> TaskResult:
        return self._board.results[name]

    def __repr__(self) -> str:
        return f"<TeamRun {self.id}: {self.summary()}>"

    def summary(self) -> str:
        """How many tasks have each status."""
        counts = Counter(result.status for result in self.results.values())
        return ", ".join(f"{count} {status}" for status, count in counts.items()) or "no tasks"

    def to_frame(self, library: Literal["pandas", "polars", "pyarrow"] | None = None) -> Any:
        """A row for each task. Default: pandas, or else whichever of the others is installed."""
        import narwhals as nw

        candidates = [library] if library else ["pandas", "polars", "pyarrow"]
        backend: Any = next(filter(find_spec, candidates), None)
        if backend is None:
            raise AgentError(f"A dataframe needs {candidates[0]}. Install it, or read `results`.")
        results = self.results
        rows = results.values()
        columns: dict[str, tuple[Any, list[Any]]] = {
            "task": (nw.String, list(results)),
            "status": (nw.String, [row.status for row in rows]),
            "text": (nw.String, [row.text for row in rows]),
            "error": (nw.String, [row.error for row in rows]),
            "denied": (nw.Int64, [len(row.denied) for row in rows]),
            "seconds": (nw.Float64, [row.seconds for row in rows]),
            "input_tokens": (nw.Int64, [row.usage.input_tokens for row in rows]),
            "output_tokens": (nw.Int64, [row.usage.output_tokens for row in rows]),
            "cost": (nw.Float64, [row.usage.cost for row in rows]),
            "worktree": (nw.String, [row.worktree for row in rows]),
        }
        data = {name: values for name, (_, values) in columns.items()}
        schema = {name: kind() for name, (kind, _) in columns.items()}
        return nw.from_dict(data, schema, backend=backend).to_native()

    def stop(self) -> None:
        """Stop the workers and start no more. It returns at once, from any thread."""
        self._dispatcher.stopping.set()
        if self._lead:
            self._lead.stop()

    def wait(self) -> TeamRun:
        """Block until the run is over. An interrupt stops it, and is raised once the workers are gone."""
        interrupts = []
        with on_interrupt(lambda: interrupts.append(True)):
            while not self._over.wait(0.05):
                if interrupts:
                    self.stop()
        if interrupts:
            raise Stopped("Stopped.")
        if self.error:
            raise self.error
        return self

    def _begin(self, at_the_end: Callable[[], None]) -> None:
        threading.Thread(target=self._work, args=(at_the_end,), name="codeagent-team", daemon=True).start()

    def _work(self, at_the_end: Callable[[], None]) -> None:
        dispatcher = self._dispatcher
        try:
            if waiting := [name for name, result in self.results.items() if result.status == "waiting"]:
                dispatcher.run(waiting)
            if self._lead and not dispatcher.stopping.is_set():
                self._lead.run()
        except AgentError as error:
            self.error = error
        except Exception as error:
            self.error = AgentError(f"The run failed unexpectedly: {type(error).__name__}: {error}")
            self.error.__cause__ = error
        # Emptied, not dropped: the lead, and the traceback of `error`, hold it too.
        dispatcher.config.variables.clear()
        try:
            self._board.close()
            at_the_end()
        finally:
            self._over.set()

"""Runs a turn or a command in the kernel. For a cell it picks the host, and fails the cell if it has to."""

from __future__ import annotations

import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from IPython.core.displaypub import CapturingDisplayPublisher

from ..core.errors import AgentError
from ..core.events import End, Event, ToolFinished, Usage
from ..core.host import AmendedHost, Host, Origin
from ..core.result import TurnResult
from ..render.characters import harmless
from ..system.loop import on_loop
from ..turn.running import on_interrupt
from .comms import channel_of, origin_of
from .delivery import delivery_for
from .outputs import HeadlessHost, Outputs
from .plain import PlainHost

if TYPE_CHECKING:
    from ..agent import Agent
    from ..turn.running import RunningTurn

Start: TypeAlias = Callable[["Agent", Host, Origin], "RunningTurn"]

_one_at_a_time = threading.Lock()


class _Brief(BaseException):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this instead of a traceback."""
        return [str(self)]


class Failed(_Brief, AgentError):
    """A turn or command failed."""


class Stopped(_Brief, KeyboardInterrupt):
    """The user stopped a turn. Failing the cell makes Jupyter drop the cells queued behind it."""


class Run:
    """One turn or command, from a cell or the panel. Stop can come on any thread, and before it starts."""

    def __init__(self, shell: Any) -> None:
        self.stopped = self.gave_way = False
        self._shell = shell
        self._running: RunningTurn | None = None

    @contextmanager
    def alone(self) -> Iterator[None]:
        """No interrupt may land in an import, or between taking the kernel's messages and giving back."""
        if not _one_at_a_time.acquire(blocking=False):
            raise AgentError("The agent is in the middle of a turn, and takes one at a time.")
        try:
            with on_interrupt(self.stop):
                yield
        finally:
            _one_at_a_time.release()

    def stop(self) -> None:
        self.stopped = True
        if self._running:
            self._running.stop()

    def give_way(self) -> None:
        """Stop, because the cell is queued again. Failing it would drop that run from the queue."""
        self.gave_way = not self.stopped or self.gave_way
        self.stop()

    def wait(self, start: Start, host: Host) -> TurnResult:
        # Imported only now, so that the page draws the widget meanwhile.
        from ..agent import current_agent

        agent = current_agent()
        if self.stopped:
            on_loop(lambda: host.emit(End("interrupted", Usage(), 0.0, "Stopped.")))
            return TurnResult("", "interrupted")
        with _attending(self._shell) as amend:
            self._running = start(agent, AmendedHost(host, amend), origin_of(self._shell))
            if self.stopped:
                self._running.stop()
            result = self._running.wait()
        if channel := channel_of(self._shell):
            channel.update_withheld()
        return result


def run_turn(shell: Any, prompt: str, mode: str | None, model: str | None, out: str | None) -> None:
    _in_a_cell(
        shell, lambda agent, host, at: agent.start(prompt, host, mode, model, at), is_turn=True, out=out
    )


def run_command(shell: Any, line: str) -> None:
    _in_a_cell(shell, lambda agent, host, at: agent.start_command(line, host, at), is_turn=False)


def failing_briefly(work: Callable[[], None]) -> None:
    try:
        return work()
    except AgentError as error:
        cause = error
    # Outside the handler, because IPython prints a full traceback if the context has an exception group.
    raise Failed(harmless(str(cause))) from cause


def _in_a_cell(shell: Any, start: Start, *, is_turn: bool, out: str | None = None) -> None:
    run = Run(shell)
    with run.alone(), cell_host(shell, run, is_turn=is_turn) as host:
        result = run.wait(start, AmendedHost(host, _for_a_cell))
    if out:
        shell.user_ns[out] = result
    if run.gave_way:
        return
    if run.stopped or result.stop_reason == "interrupted":
        raise Stopped("Stopped.")
    if result.error:
        raise result.error


def cell_host(shell: Any, run: Run, *, is_turn: bool) -> AbstractContextManager[Host]:
    outputs = Outputs(shell)
    kernel = getattr(shell, "kernel", None)
    # Under `%%capture`, nobody would see the code that they were asked about.
    if isinstance(sys.stdout, io.StringIO) or isinstance(outputs.publisher, CapturingDisplayPublisher):
        return HeadlessHost(outputs)
    if kernel is None:
        write = partial(print, end="", file=sys.stdout, flush=True)
        at_a_terminal = bool(sys.stdin and sys.stdin.isatty())
        return nullcontext(PlainHost(write, interactive=at_a_terminal, is_saved=not at_a_terminal))
    request = shell.get_parent()
    if not request.get("content", {}).get("allow_stdin"):
        return HeadlessHost(outputs)

    from .live import LiveHost, is_built

    # The kernel's stream sends what it has a few times a second, which keeps under the rate limit.
    plain = partial(PlainHost, sys.stdout.write, interactive=True, show=outputs.show)
    delivery, channel = delivery_for(kernel), channel_of(shell)
    if delivery is None or channel is None or not is_built():
        return nullcontext(plain())
    return LiveHost(request, outputs, plain, delivery, channel, run.stop, run.give_way, show_at_once=is_turn)


def _for_a_cell(event: Event) -> Event:
    if isinstance(event, End) and event.stop_reason in ("error", "interrupted"):
        # The cell's error gives the reason.
        return replace(event, message="")
    if isinstance(event, ToolFinished) and event.held:
        from .withheld import as_settings_have_it

        return as_settings_have_it(event)
    return event


def _attending(shell: Any) -> AbstractContextManager[Callable[[Event], Event]]:
    """Around a cell's turn or command. If Lab sent the cell, the turn has the notebook tools.

    Each event of the turn goes through the function that this gives.
    """
    channel = channel_of(shell)
    if channel is None or (page := channel.page(shell.get_parent())) is None:
        return nullcontext(lambda event: event)
    from .sidebar.panel import panel_of

    return panel_of(channel).attending(page)

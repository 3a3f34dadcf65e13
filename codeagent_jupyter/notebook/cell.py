"""Runs a turn or a command as a cell: picks the host, waits, and fails the cell if it has to."""

from __future__ import annotations

import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from IPython.core.displaypub import CapturingDisplayPublisher

from ..core.errors import AgentError
from ..core.events import End, Event, Question, ToolFinished
from ..core.host import Answer, Host
from ..core.result import TurnResult
from ..plaintext.characters import harmless
from ..turn.running import on_interrupt
from .crossing import Stopper
from .flags import misuse, parse_flags
from .headless import HeadlessHost
from .midcell import delivery_for
from .origin import origin_of
from .outputs import Outputs
from .plain import PlainHost
from .sidebar.channel import channel_of

if TYPE_CHECKING:
    from ..agent import Agent
    from ..turn.running import RunningTurn

_one_at_a_time = threading.Lock()


class _Brief(BaseException):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this instead of a traceback."""
        return [str(self)]


class Failed(_Brief, AgentError):
    """A turn or command failed."""


class Stopped(_Brief, KeyboardInterrupt):
    """The user stopped a turn. Failing the cell makes Jupyter drop the cells queued behind it."""


def run_turn(shell: Any, line: str, cell: str) -> None:
    def work() -> None:
        flags = parse_flags(line)
        if not cell.strip():
            raise misuse("The prompt is empty.")
        prompt = cell.rstrip("\r\n")
        run, origin = _Run(shell, is_turn=True), origin_of(shell)
        result = run.wait(lambda agent, host: agent.start(prompt, host, flags.mode, flags.model, origin))
        if flags.out:
            shell.user_ns[flags.out] = result
        run.check(result)

    _fail_briefly(work)


def run_command(shell: Any, line: str) -> None:
    run, origin = _Run(shell, is_turn=False), origin_of(shell)
    _fail_briefly(lambda: run.check(run.wait(lambda agent, host: agent.start_command(line, host, origin))))


@contextmanager
def one_at_a_time() -> Iterator[None]:
    if not _one_at_a_time.acquire(blocking=False):
        raise AgentError("The agent is in the middle of a turn, and takes one at a time.")
    try:
        yield
    finally:
        _one_at_a_time.release()


def _fail_briefly(work: Callable[[], None]) -> None:
    try:
        with one_at_a_time():
            return work()
    except AgentError as error:
        cause = error
    # Outside the handler, because IPython prints a full traceback if the context has an exception group.
    raise Failed(harmless(str(cause))) from cause


class _Run:
    def __init__(self, shell: Any, *, is_turn: bool) -> None:
        self._shell = shell
        self._is_turn = is_turn
        self._stopper = Stopper()

    def wait(self, start: Callable[[Agent, Host], RunningTurn]) -> TurnResult:
        # An interrupt must not land in an import, or between taking the kernel's messages and giving back.
        with on_interrupt(self._stopper.press), self._host() as host:
            # Imported only now, so that the page draws the widget meanwhile.
            from ..agent import current_agent

            agent = current_agent()
            if self._stopper.pressed:
                return TurnResult("", "interrupted")
            with _attending(self._shell) as amend:
                return self._stopper.wait(start(agent, AmendedHost(host, lambda e: _for_a_cell(amend(e)))))

    def check(self, result: TurnResult) -> None:
        if self._stopper.pressed or result.stop_reason == "interrupted":
            raise Stopped("Stopped.")
        if result.error:
            raise result.error

    def _host(self) -> AbstractContextManager[Host]:
        outputs = Outputs(self._shell)
        kernel = getattr(self._shell, "kernel", None)
        # Under `%%capture`, nobody would see the code that they were asked about.
        if isinstance(sys.stdout, io.StringIO) or isinstance(outputs.publisher, CapturingDisplayPublisher):
            return HeadlessHost(outputs)
        if kernel is None:
            write = partial(print, end="", file=sys.stdout, flush=True)
            at_a_terminal = bool(sys.stdin and sys.stdin.isatty())
            return nullcontext(PlainHost(write, interactive=at_a_terminal, is_saved=not at_a_terminal))
        request = self._shell.get_parent()
        if not request.get("content", {}).get("allow_stdin"):
            return HeadlessHost(outputs)

        from .live import LiveHost
        from .widget import is_built

        # The kernel's stream sends what it has a few times a second, which keeps under the rate limit.
        plain = PlainHost(sys.stdout.write, interactive=True, show=outputs.show_with_images)
        delivery = delivery_for(kernel)
        if delivery is None or not is_built():
            return nullcontext(plain)
        return LiveHost(
            request,
            outputs,
            plain,
            delivery,
            self._stopper.press,
            show_at_once=self._is_turn,
        )


def _for_a_cell(event: Event) -> Event:
    if isinstance(event, End) and event.stop_reason in ("error", "interrupted"):
        # The cell's error gives the reason.
        return replace(event, message="")
    if isinstance(event, ToolFinished) and event.held:
        from .withheld import as_settings_have_it

        return as_settings_have_it(event)
    return event


@dataclass(frozen=True)
class AmendedHost:
    """A host whose events go through `amend` first."""

    host: Host
    amend: Callable[[Event], Event]

    @property
    def interactive(self) -> bool:
        return self.host.interactive

    def emit(self, event: Event) -> None:
        self.host.emit(self.amend(event))

    async def answer(self, question: Question) -> Answer | None:
        return await self.host.answer(question)


def _attending(shell: Any) -> AbstractContextManager[Callable[[Event], Event]]:
    """Around a cell's turn or command. If Lab sent the cell, the turn has the notebook tools.

    Each event of the turn goes through the function that this gives.
    """
    channel = channel_of(shell)
    if channel is None or (page := channel.page(shell.get_parent())) is None:
        return nullcontext(lambda event: event)
    from .sidebar.panel import panel_of

    return panel_of(channel).attending(page)

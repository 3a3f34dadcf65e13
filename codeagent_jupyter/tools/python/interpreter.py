"""Run one piece of the model's code in a namespace, and collect all that comes of it."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import getpass
import io
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from IPython.core.interactiveshell import InteractiveShell

from ...core.artifacts import artifact
from ...core.tools import MayTell, ToolResult, tell_nothing
from ...system.interrupts import Interrupts
from ...system.keyboard import keyboard_readers
from ...workspace.variables import Failure
from .awaiting import PrivateLoop
from .commands import Commands
from .displays import Displays
from .failures import failure_result
from .figures import FigureWatcher
from .labels import TRY_A_LABEL, noting_guesses
from .output import Transcript
from .patches import patched
from .printing import WidePrinting
from .private_shell import PrivateShell
from .program import Program, compile_program, is_async
from .streams import Capture

NO_OUTPUT = "The code ran and printed nothing."

_EXPRESSION_FRAMES = ("<lambda>", "<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")

# The streams and descriptors belong to the whole process, so calls take turns.
_ONE_AT_A_TIME = threading.RLock()


class Interpreter:
    """`failure` says where the latest call ended, if a statement raised."""

    def __init__(self, namespace: dict[str, Any], shell: Any) -> None:
        self.failure: Failure | None = None
        self._namespace = namespace
        self._shell: Any = shell or PrivateShell(namespace)
        self._loop = PrivateLoop()

    def run(
        self,
        code: str,
        output: Callable[[str], None],
        environ: Mapping[str, str],
        may_tell: MayTell = tell_nothing,
        redact: Callable[[str], str] = str,
        *,
        lean: bool = False,
    ) -> ToolResult:
        """Errors in the code are results. KeyboardInterrupt is raised, once everything is put back."""
        self.failure = None
        transcript = Transcript()
        capture = Capture(transcript, output, redact)

        def fail(error: BaseException) -> None:
            capture.catch_up()
            if transcript.has_room() or not transcript.failed:
                transcript.show(failure_result(error, code, self._namespace, may_tell, lean=lean))

        def warn(text: str) -> None:
            capture.catch_up()
            # The title tells it from what the code printed, which a recording compares.
            transcript.show(ToolResult(text, artifacts=(artifact("text", {"text": text}, title="Note"),)))
            transcript.advice = TRY_A_LABEL

        with _ONE_AT_A_TIME, Interrupts() as interrupts, ExitStack() as stack:
            if not InteractiveShell.initialized():
                # `display` and `get_ipython` look here.
                stack.enter_context(patched(InteractiveShell, "_instance", self._shell))
            screen = InteractiveShell.instance()
            displays, figures = Displays(screen, capture, lean), FigureWatcher()
            stack.enter_context(capture.active())
            stack.enter_context(displays.active())
            stack.enter_context(figures.active(in_kernel=hasattr(screen, "kernel")))
            stack.enter_context(_unattended(self._shell, environ, displays, fail))
            printing = stack.enter_context(WidePrinting())

            def between_statements() -> None:
                interrupts.check()
                printing.apply()

            try:
                interrupts.immediate = True
                with _reported(fail):
                    between_statements()
                    program = compile_program(code, self._shell)
                    with noting_guesses(program, self._namespace, may_tell, warn):
                        self._execute(program, between_statements, displays.show_last)
                if not transcript.failed:
                    with _reported(fail):
                        figures.flush(displays.show_figure)
            finally:
                interrupts.immediate = False
        result = transcript.result()
        return result if result.value else dataclasses.replace(result, value=NO_OUTPUT)

    def _execute(self, program: Program, after: Callable[[], None], show: Callable[[Any], None]) -> None:
        scopes = (self._shell.user_global_ns, self._namespace)
        running: ast.stmt | None = None

        async def awaiting() -> None:
            nonlocal running
            for statement, step in program.steps.items():
                running = statement
                value = eval(step, *scopes)
                show(await value if is_async(step) else value)
                after()

        try:
            if program.awaits:
                self._loop.run(awaiting())
            else:
                for statement, step in program.steps.items():
                    running = statement
                    show(eval(step, *scopes))
                    after()
        except BaseException as error:
            if running:
                self.failure = _failure(error, running, self._namespace)
            raise


def _failure(error: BaseException, at: ast.stmt, namespace: Mapping[str, Any]) -> Failure:
    name = next(cls.__name__ for cls in type(error).__mro__ if vars(builtins).get(cls.__name__) is cls)
    own = [f.f_code.co_name for f, _ in traceback.walk_tb(error.__traceback__) if f.f_globals is namespace]
    return Failure(name, at.lineno, at.col_offset, any(each not in _EXPRESSION_FRAMES for each in own[1:]))


@contextmanager
def _reported(fail: Callable[[BaseException], None]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
            fail(error)


@contextmanager
def _unattended(
    shell: Any, environ: Mapping[str, str], displays: Displays, fail: Callable[[BaseException], None]
) -> Iterator[None]:
    """Replace all that would wait for a keyboard, end the kernel or write past us to the notebook."""

    def show_traceback(exc_tuple: Any = None, *args: object, **options: object) -> None:
        error = exc_tuple[1] if exc_tuple else sys.exception()
        if isinstance(error, KeyboardInterrupt):
            raise error
        if error is not None:
            fail(error)

    def page(data: Any, *args: object, **options: object) -> None:
        displays.publish({"text/plain": data.get("text/plain", "") if isinstance(data, dict) else data})

    commands = Commands(shell, environ)
    with ExitStack() as stack:
        stack.enter_context(shell.builtin_trap)
        if "_" in shell.user_ns:
            # After a `for _ in ...`, IPython would never again keep the user's last value there.
            stack.callback(shell.user_ns.update, _=shell.user_ns["_"])
        stack.enter_context(without_keyboard(shell))
        for target, name, value in (
            (shell, "system", commands.system),
            (shell, "getoutput", commands.getoutput),
            (shell, "showtraceback", show_traceback),
            (shell.hooks, "show_in_pager", page),
        ):
            stack.enter_context(patched(target, name, value))
        yield


@contextmanager
def without_keyboard(shell: Any) -> Iterator[None]:
    """Replace all that would wait for a keyboard or end the kernel."""
    with ExitStack() as stack:
        for target, name, value in (
            (builtins, "input", _no_keyboard),
            (getpass, "getpass", _getpass),
            *((owner, reader, _no_keyboard) for owner, reader in keyboard_readers()),
            (sys, "breakpointhook", _no_keyboard),
            (sys, "stdin", io.TextIOWrapper(io.BytesIO(), encoding="utf-8")),
            (shell, "ask_exit", sys.exit),
        ):
            stack.enter_context(patched(target, name, value))
        yield


def _getpass(*args: Any, **options: Any) -> str:
    """The code may import this by name, and it must then work in the user's cells."""
    return _no_keyboard() if getpass.getpass is _getpass else getpass.getpass(*args, **options)


def _no_keyboard(*args: object, **options: object) -> NoReturn:
    raise EOFError("This code cannot read the keyboard. Put the value in the code, or ask the user for it.")

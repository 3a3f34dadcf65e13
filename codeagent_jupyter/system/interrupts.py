"""Lets Stop interrupt code, but not what we do before and after it."""

from __future__ import annotations

import ast
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, Self


class Interrupts:
    """An interrupt is raised at once only while `immediate` is set, and otherwise on leaving."""

    def __init__(self) -> None:
        self.immediate = False
        self._interrupted = False
        self._previous: Any = None

    def __enter__(self) -> Self:
        previous = signal.getsignal(signal.SIGINT)
        if callable(previous) and threading.current_thread() is threading.main_thread():
            self._previous = previous
            signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        if self._previous:
            signal.signal(signal.SIGINT, self._previous)
        self.check()

    def check(self) -> None:
        """Raise for a Stop that was held back, or that a bare `except` or a magic swallowed."""
        if self._interrupted:
            raise KeyboardInterrupt

    def _handle(self, number: int, frame: FrameType | None) -> None:
        try:
            self._previous(number, frame)
        except KeyboardInterrupt as error:
            self._interrupted = True
            if self.immediate:
                # A cell's traceback then ends in its own code, and not in our signal handlers.
                error.__traceback__ = None
                raise


@contextmanager
def before_cell(shell: Any) -> Iterator[None]:
    """For a `pre_run_cell` callback. IPython would cut that short, and then run the cell all the same."""
    try:
        with Interrupts():
            yield
    except KeyboardInterrupt:
        _StoppedCell(shell)


@contextmanager
def after_cell() -> Iterator[None]:
    """For a `post_run_cell` callback. Nothing is left to stop."""
    with suppress(KeyboardInterrupt), Interrupts():
        yield


class _StoppedCell:
    """Has the cell that is about to run raise KeyboardInterrupt instead."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        shell.ast_transformers.append(self)
        shell.events.register("post_execute", self._remove)

    def visit(self, _: ast.AST) -> ast.AST:
        return ast.parse("raise KeyboardInterrupt")

    def _remove(self) -> None:
        self._shell.ast_transformers.remove(self)
        self._shell.events.unregister("post_execute", self._remove)

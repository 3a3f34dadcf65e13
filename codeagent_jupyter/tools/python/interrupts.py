"""Lets Stop interrupt the model's code, but not the taking and giving back of the streams around it."""

from __future__ import annotations

import signal
import threading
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

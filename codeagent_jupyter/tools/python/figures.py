"""Keep matplotlib from opening windows, and show the figures that a call leaves open."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

WINDOWLESS = f"module://{__package__}.backend"


def open_figures() -> list[Any]:
    registry = sys.modules.get("matplotlib._pylab_helpers")
    return [manager.canvas.figure for manager in registry.Gcf.get_all_fig_managers()] if registry else []


class FigureWatcher:
    def __init__(self) -> None:
        self._before = open_figures()

    def flush(self, show: Callable[[Any], None]) -> None:
        for figure in self._new():
            show(figure)

    @contextmanager
    def active(self, in_kernel: bool) -> Iterator[None]:
        with _kernel_backend() if in_kernel else _windowless(self._before):
            try:
                yield
            finally:
                # As the inline backend does. An interactive figure would die if it were closed.
                for figure in self._new():
                    if type(figure.canvas).__name__ == "FigureCanvasAgg":
                        sys.modules["matplotlib._pylab_helpers"].Gcf.destroy_fig(figure)

    def _new(self) -> list[Any]:
        return [figure for figure in open_figures() if figure not in self._before]


def _backend(settings: str = "rcParams") -> Any:
    """The setting as it stands: the usual way to read it would pick and load a backend."""
    matplotlib = sys.modules.get("matplotlib")
    return dict.get(getattr(matplotlib, settings), "backend") if matplotlib else None


@contextmanager
def _kernel_backend() -> Iterator[None]:
    before = _backend() or os.environ.get("MPLBACKEND")
    try:
        yield
    finally:
        # Models often begin with `matplotlib.use("Agg")`, which would end the user's inline plots.
        if before and str(_backend()).lower() == "agg" != str(before).lower():
            # The inline backend hooks into the shell only if it is the setting when it is first imported.
            sys.modules["matplotlib"].rcParams["backend"] = before
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                with suppress(ImportError, ValueError):
                    pyplot.switch_backend(before)


@contextmanager
def _windowless(untouched: list[Any]) -> Iterator[None]:
    before, variable = _backend(), os.environ.get("MPLBACKEND")
    try:
        if before is None:
            os.environ["MPLBACKEND"] = WINDOWLESS
        else:
            from . import backend

            backend.untouched[:] = untouched
            _use(WINDOWLESS)
        yield
    finally:
        if os.environ.get("MPLBACKEND") == WINDOWLESS:
            del os.environ["MPLBACKEND"]
            os.environ.update({"MPLBACKEND": variable} if variable else {})
        if _backend() is not None:
            from . import backend

            backend.untouched.clear()
            _use(before or variable or _backend("rcParamsOrig"))


def _use(backend: Any) -> None:
    with suppress(ImportError, ValueError):
        sys.modules["matplotlib"].use(backend)

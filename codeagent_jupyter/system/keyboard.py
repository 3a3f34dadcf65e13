"""Where `getpass` reads the keyboard, whatever name it was imported under, and whenever."""

from __future__ import annotations

import getpass
import sys
from collections.abc import Callable
from typing import Any

TYPED: list[str] = []
"""Every password that has been typed since `note_typed_passwords`."""


def keyboard_readers() -> list[tuple[Any, str]]:
    """The functions that each `getpass` looks up as it is called: the terminal's, and the kernel's."""
    ipython = sys.modules.get("IPython")
    kernel = getattr(ipython and ipython.get_ipython(), "kernel", None)
    readers = [(getpass, "_raw_input"), (kernel, "_input_request")]
    return [(owner, name) for owner, name in readers if hasattr(owner, name)]


def note_typed_passwords() -> None:
    for owner, name in keyboard_readers():
        if not isinstance(read := getattr(owner, name), _Noting):
            setattr(owner, name, _Noting(read, always=owner is getpass))


class _Noting:
    def __init__(self, read: Callable[..., str], *, always: bool) -> None:
        self._read = read
        self._always = always

    def __call__(self, *args: Any, **options: Any) -> str:
        answer = self._read(*args, **options)
        # A kernel reads for `input` in the same place.
        if self._always or options.get("password"):
            TYPED.append(answer.strip())
        return answer

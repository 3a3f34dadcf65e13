"""Runs in the kernel, as the user's first cell: their data, tools and hooks, and a look at the kernel."""

import asyncio
import builtins
import getpass
import hashlib
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

import pandas as pd
import PIL.Image
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from codeagent_jupyter import current_agent, tool
from codeagent_jupyter.system.loop import worker_loop

orders = pd.DataFrame({"shop": ["north", "south"] * 50, "amount": range(100)})


def draw() -> None:
    display(PIL.Image.new("RGB", (90, 60)))


@tool
def raises() -> str:
    """Fail."""
    raise ValueError("the tool broke")


@tool
async def exits() -> str:
    """End the process."""
    sys.exit(3)


@tool
async def never_returns() -> None:
    """Wait for good."""
    open("started", "w").close()
    await asyncio.Event().wait()


def hook_raises(payload: object) -> None:
    raise ValueError("the hook broke")


def hook_exits(payload: object) -> None:
    sys.exit(3)


def hook_blocks(payload: object) -> None:
    _turn_is_over.wait()


async def hook_waits(payload: object) -> None:
    await asyncio.Event().wait()


_hooks: list[tuple[Any, Callable[..., Any]]] = []
_turn_is_over = threading.Event()


def add_hook(event: Any, function: Callable[..., Any], timeout: float) -> None:
    _turn_is_over.clear()
    current_agent().hooks.add(event, function, timeout=timeout)
    _hooks.append((event, function))


def _borrowed() -> dict[str, object]:
    """What a turn takes over, and has to give back."""
    shell: Any = InteractiveShell.instance()
    return {
        "stdout": sys.stdout,
        "stderr": sys.stderr,
        "stdin": sys.stdin,
        "descriptors": (os.fstat(1).st_ino, os.fstat(2).st_ino, sys.__stdout__ and sys.__stdout__.fileno()),
        "input": (builtins.input, getpass.getpass),
        "SIGINT": signal.getsignal(signal.SIGINT),
        "shell": (shell.system, shell.showtraceback, shell.ask_exit, shell.display_pub),
    }


_at_first = _borrowed()
# Or IPython warns in the middle of a long run.
InteractiveShell.instance().displayhook.cache_size = 10**6


def next_cell() -> int:
    """Prints what was not given back. Its value is the number of tasks on the agent's loop."""
    _turn_is_over.set()
    while _hooks:
        current_agent().hooks.remove(*_hooks.pop())
    print("changed:", [name for name, value in _borrowed().items() if value != _at_first[name]])
    return len(asyncio.all_tasks(worker_loop()))


def history_digest() -> str:
    return hashlib.sha256(repr(current_agent().messages).encode()).hexdigest()

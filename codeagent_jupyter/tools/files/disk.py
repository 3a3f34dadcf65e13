"""Opening and decoding files, on a thread that gives up on Stop or when its time is over."""

import asyncio
import io
import os
import stat
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

from ...core.errors import ToolError

T = TypeVar("T")

SECONDS = 20.0


class Deadline:
    def __init__(self) -> None:
        self._end = time.monotonic() + SECONDS

    def left(self) -> float:
        """The seconds that remain. Raises TimeoutError when there are none."""
        seconds = self._end - time.monotonic()
        if seconds <= 0:
            raise TimeoutError
        return seconds

    def expire(self) -> None:
        self._end = float("-inf")


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn a failure to use the file `name` into a message for the model."""
    try:
        yield
    except TimeoutError:
        raise ToolError(f"Gave up on {name} after {SECONDS:g} s. Use Python for a file this large.") from None
    except FileNotFoundError:
        raise ToolError(f"{name} does not exist. Glob finds files by name.") from None
    except OSError as error:
        raise ToolError(f"Cannot use {name}: {error.strerror or error}.") from None


async def off_loop(name: str, work: Callable[[Deadline], T]) -> T:
    deadline = Deadline()
    try:
        with explained(name):
            return await asyncio.to_thread(work, deadline)
    finally:
        deadline.expire()


MAX_EDIT_BYTES = 10_000_000
SNIFF_BYTES = 8192
_PIECE_CHARS = 8192


def open_regular(path: Path) -> BinaryIO:
    """Open a file to read. A pipe or device is refused, since it may block or never end."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        raise ToolError(f"{path} is a folder. Glob lists what is in it.")
    if not stat.S_ISREG(mode):
        raise ToolError(f"{path} is a pipe, socket or device, not a regular file.")
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0)))


def read_whole(path: Path, limit: int) -> bytes:
    with open_regular(path) as file:
        if os.fstat(file.fileno()).st_size <= limit and len(data := file.read(limit + 1)) <= limit:
            return data
    raise ToolError(f"{path} is over the limit of {limit // 1_000_000} MB for this tool. Use Python for it.")


def is_binary(file: BinaryIO) -> bool:
    head = file.read(SNIFF_BYTES)
    file.seek(0)
    return b"\0" in head


def binary_error(name: str) -> ToolError:
    return ToolError(
        f"{name} is a binary file, or text in an encoding such as UTF-16: it has NUL bytes. "
        "Open it in Python with a library or encoding that fits."
    )


def decode(data: bytes, name: str, first_line: int = 1) -> str:
    """UTF-8 text, with its BOM and line ends as they are."""
    if b"\0" in data:
        raise binary_error(name)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise ToolError(
            f"{name} is not UTF-8 text: line {line} has the byte {data[error.start]:#04x}. It may be binary, "
            "or in another encoding such as Windows-1252. Open it in Python with the right encoding."
        ) from None


def bounded_lines(file: BinaryIO, width: int, deadline: Deadline) -> Generator[str, None, None]:
    """Lines without their ends. One that is longer than `width` comes cut to `width` + 1 characters."""
    with io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape") as text:
        while piece := text.read(min(width, _PIECE_CHARS)):
            deadline.left()
            *whole, last = piece.split("\n")
            yield from whole
            if last:
                last += text.readline(width + 1 - len(last))
                yield last.removesuffix("\n")
            while last and not last.endswith("\n"):
                deadline.left()
                last = text.readline(1 << 20)

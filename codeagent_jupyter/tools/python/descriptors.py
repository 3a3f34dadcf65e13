"""Catch what subprocesses and C code write straight to descriptors 1 and 2."""

from __future__ import annotations

import codecs
import ctypes
import io
import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

PIPE_BYTES = 1 << 20


class Pipe:
    """Read for as long as anyone can write, so a process that outlives the call never blocks or breaks."""

    def __init__(
        self,
        descriptor: int,
        record: Callable[[str], None],
        lock: threading.RLock,
        redact: Callable[[str], str],
    ) -> None:
        self._redact = redact
        self._descriptor = descriptor
        self._record: Callable[[str], None] | None = record
        self._lock = lock
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._ready = select.poll()
        self._ready.register(descriptor, select.POLLIN)
        self._ended = False
        self._afterwards = os.dup(1)
        threading.Thread(target=self._follow, name="codeagent-pipe", daemon=True).start()

    def drain(self) -> None:
        with self._lock:
            if self._ended or not self._ready.poll(0):
                return
            data = os.read(self._descriptor, PIPE_BYTES)
            self._ended = not data
            text = self._decoder.decode(data, self._ended)
            if self._record:
                if text:
                    self._record(text)
                return
        with suppress(OSError):
            os.write(self._afterwards, self._redact(text).encode())

    def release(self) -> None:
        with self._lock:
            self.drain()
            self._record = None

    def _follow(self) -> None:
        waiting = select.poll()
        waiting.register(self._descriptor, select.POLLIN)
        while not self._ended:
            waiting.poll()
            self.drain()
        os.close(self._descriptor)
        os.close(self._afterwards)


@contextmanager
def redirected(
    record: Callable[[str], None], lock: threading.RLock, redact: Callable[[str], str]
) -> Iterator[Pipe | None]:
    """Send both descriptors to `record`. Gives None, and does nothing, where that would not be safe.

    What a process writes after the call goes where it would have gone, through `redact`.
    """
    files = _standard_files()
    if sys.platform == "win32" or files is None:
        yield None
        return
    import fcntl

    _flush_c_buffers()
    with ExitStack() as stack:
        reading, writing = os.pipe()
        # C code that fills the pipe while it holds the GIL would wait for ever, so ask for a large one.
        with suppress(AttributeError, OSError):
            fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        pipe = Pipe(reading, record, lock, redact)
        stack.callback(pipe.release)
        stack.callback(os.close, writing)
        for descriptor in (1, 2):
            saved = os.dup(descriptor)
            stack.callback(os.close, saved)
            # A host that prints our live output must still reach the terminal, or it would feed itself.
            for file in [file for file in files if file.fileno() == descriptor]:
                stack.callback(_point, file, descriptor, file.name)
                _point(file, saved, file.name)
            stack.callback(os.dup2, saved, descriptor)
            os.dup2(writing, descriptor)
        stack.callback(_flush_c_buffers)
        yield pipe


def _standard_files() -> set[io.FileIO] | None:
    """Python's own files on descriptors 1 and 2, or None if one of them cannot be pointed elsewhere."""
    try:
        os.fstat(1), os.fstat(2)
    except OSError:
        return None
    files = set()
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            if stream is None or stream.fileno() not in (1, 2):
                continue
        except (AttributeError, OSError, ValueError):
            continue
        buffer = getattr(stream, "buffer", None)
        file = getattr(buffer, "raw", buffer)
        if type(file) is not io.FileIO or file.closefd:
            return None
        files.add(file)
    return files


def _point(file: io.FileIO, descriptor: int, name: object) -> None:
    io.FileIO.__init__(file, descriptor, "w", closefd=False)
    file.name = name


def _flush_c_buffers() -> None:
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).fflush(None)

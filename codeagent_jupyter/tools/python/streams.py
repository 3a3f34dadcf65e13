"""Take over stdout and stderr for one call, and pass what is written on to the host as it comes."""

from __future__ import annotations

import asyncio
import codecs
import ctypes
import io
import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from ...system.processes import output_encoding
from .output import Ends, Transcript, without_colour
from .patches import patched

LIVE_SECONDS = 0.05
LIVE_TEXT = 8_000
PIPE_BYTES = 1 << 20
# `print` writes each of its arguments by itself, and recording each costs more than the write does.
BATCH_TEXT = 8_000

_CALL: ContextVar[Capture | None] = ContextVar("codeagent_capture", default=None)
_open: list[Capture] = []
# The threads that work for the model's code, whichever call set them to it, each with that call's `redact`.
_workers: WeakKeyDictionary[threading.Thread, Callable[[str], str]] = WeakKeyDictionary()


class Capture:
    claims: ClassVar[int] = 0
    """How often a call has taken on a thread or task other than its own, which may be an earlier call's."""

    def __init__(
        self, transcript: Transcript, output: Callable[[str], None], redact: Callable[[str], str]
    ) -> None:
        self.transcript = transcript
        self.redact = redact
        self.lock = threading.RLock()
        self.pipe: Pipe | None = None
        self.is_forked = False
        self._output = output
        self._pending = Ends(LIVE_TEXT)
        self._batch: list[str] = []
        self._batched = 0
        self._at_line_start = True
        self._over = threading.Event()
        self._bystanders: set[threading.Thread] = set()

    def owns_thread(self) -> bool:
        """Whether this thread works for the call. The host and the user's own threads do not."""
        if self._over.is_set():
            return False
        if _CALL.get() is self:
            return True
        thread = threading.current_thread()
        is_claimed = thread in _workers or thread not in self._bystanders
        Capture.claims += is_claimed
        return is_claimed

    def write(self, text: str) -> None:
        with self.lock:
            if self.pipe:
                self.pipe.drain()
            self._batch.append(text)
            self._batched += len(text) + 1
            if self._batched > BATCH_TEXT:
                self._record("")

    def write_line(self, text: str) -> None:
        self.catch_up()
        self.write(("" if self._at_line_start else "\n") + text + "\n")

    def catch_up(self) -> None:
        """Record all that was written, also straight to a descriptor, so that it keeps its place."""
        with self.lock:
            if self.pipe:
                self.pipe.drain()
            self._record("")

    @contextmanager
    def active(self) -> Iterator[None]:
        courier = threading.Thread(target=self._deliver_until_over, name="codeagent-output", daemon=True)
        self._bystanders = {*threading.enumerate(), courier}
        courier.start()
        with ExitStack() as stack:
            stack.callback(courier.join)
            stack.callback(self._over.set)
            self.pipe = stack.enter_context(_redirected(self._record, self.lock, self.redact))
            stack.enter_context(_noting_workers(self.owns_thread, self.redact))
            for name, descriptor in (("stdout", 1), ("stderr", 2)):
                _divert(getattr(sys, name))
                stack.enter_context(patched(sys, name, CapturedStream(getattr(sys, name), descriptor)))
            stack.callback(_CALL.reset, _CALL.set(self))
            _open.append(self)
            stack.callback(_open.remove, self)
            yield

    def _record(self, text: str) -> None:
        """After what is in the batch."""
        text, self._batch, self._batched = "".join([*self._batch, text]), [], 0
        if text:
            self.transcript.write(text)
            self._pending.add(text)
            self._at_line_start = text.endswith("\n")

    def _deliver_until_over(self) -> None:
        _CALL.set(None)
        over = False
        while not over:
            over = self._over.wait(LIVE_SECONDS)
            with self.lock:
                self._record("")
                pending, self._pending = self._pending, Ends(LIVE_TEXT)
            if text := without_colour(pending.text()):
                self._output(text)


@contextmanager
def _noting_workers(owns_thread: Callable[[], bool], redact: Callable[[str], str]) -> Iterator[None]:
    """A thread that the code starts is its worker for good. One of the user's pool is, for one job."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def starting(thread: threading.Thread) -> None:
        if owns_thread() and not thread.name.startswith("codeagent-"):
            _workers[thread] = redact
        start(thread)

    def submitting(pool: Any, job: Callable[..., Any], /, *args: Any, **options: Any) -> Future[Any]:
        # A subclass, such as a pool of interpreters, may send the job elsewhere.
        if owns_thread() and type(pool) is ThreadPoolExecutor:
            return submit(pool, _as_worker, redact, job, *args, **options)
        return submit(pool, job, *args, **options)

    with patched(threading.Thread, "start", starting), patched(ThreadPoolExecutor, "submit", submitting):
        yield


@contextmanager
def redacting_workers(redact: Callable[[str], str]) -> Iterator[None]:
    """For code whose output is not captured here. What its threads print later still loses its secrets."""
    caller = threading.current_thread()
    _divert(sys.stdout)
    _divert(sys.stderr)
    with _noting_workers(lambda: (now := threading.current_thread()) is caller or now in _workers, redact):
        yield


def _note_fork() -> None:
    for capture in _open:
        capture.is_forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def _owner() -> Capture | None:
    for capture in reversed(_open):  # A generator would cost a tenth of each `print`.
        if capture.owns_thread():
            return capture
    return None


def _as_worker(redact: Callable[[str], str], job: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    thread = threading.current_thread()
    borrowed, _workers[thread] = thread not in _workers, redact
    try:
        return job(*args, **options)
    finally:
        if borrowed:
            del _workers[thread]


def _divert(stream: Any) -> None:
    """Stand before a kernel's own stream, whose text the notebook saves.

    A log handler may hold that stream, and a worker may print after its call: so this stays in place.
    """

    def install() -> None:
        if not isinstance(stream.write, _Diversion):
            stream.write = _Diversion(stream.write)

    if hasattr(type(stream), "set_parent"):
        install()
        # When a cell ends, IPython puts back the `write` that it began with.
        with suppress(RuntimeError):
            asyncio.get_running_loop().call_soon(install)


class _Diversion:
    """A worker's text goes to the running call. What else may be the model's doing loses its secrets."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write

    def __call__(self, text: str) -> object:
        if not (_open or _workers) or not isinstance(text, str):
            return self._write(text)
        if (capture := _owner()) and not capture.is_forked:
            capture.write(text)
            return len(text)
        redact = next((each.redact for each in _open), None) or _workers.get(threading.current_thread())
        self._write(redact(text) if redact else text)
        return len(text)


class CapturedStream(io.TextIOBase):
    """Stands in for stdout or stderr. Whoever keeps it can write to it after the call, and in later ones."""

    encoding = "utf-8"
    errors = "backslashreplace"

    def __init__(self, original: Any, descriptor: int) -> None:
        self._original = original
        self._descriptor = descriptor
        self.buffer = _CapturedBuffer(self)

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        capture = _owner()
        if capture and not capture.is_forked:
            capture.write(text)
        elif capture and capture.pipe:
            # A forked child has only a copy of the transcript.
            os.write(self._descriptor, text.encode(output_encoding(), self.errors))
        elif self._original is not None:
            self._original.write(text)
        return len(text)

    def flush(self) -> None:
        if not _owner() and self._original is not None:
            with suppress(ValueError):
                self._original.flush()

    def fileno(self) -> int:
        capture = _owner()
        return self._descriptor if capture and capture.pipe else int(self._original.fileno())

    def isatty(self) -> bool:
        return not _owner() and bool(self._original and self._original.isatty())

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """Code that closes its stdout must not silence the rest of the call."""

    def reconfigure(self, **options: object) -> None:
        """Scripts often ask for UTF-8 or line buffering, and have both already."""

    def __getattr__(self, name: str) -> Any:
        # ipykernel calls its own methods, such as `set_parent`, on whatever sys.stdout is.
        return getattr(self._original, name)


class _CapturedBuffer(io.RawIOBase):
    def __init__(self, stream: CapturedStream) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(self, data: Any) -> int:
        self._stream.write(self._decoder.decode(bytes(data)))
        return len(data)

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """A wrapper closes its buffer when it is collected."""


class Pipe:
    """Catches what subprocesses and C code write straight to descriptors 1 and 2.

    It is read for as long as anyone can write, so a process that outlives the call never blocks or breaks.
    """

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
        self._decoder = codecs.getincrementaldecoder(output_encoding())("replace")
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
            os.write(self._afterwards, self._redact(text).encode(output_encoding(), "replace"))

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
def _redirected(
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

"""Writing a session file: its lines, and appending them. Every version ever written has to stay readable."""

from __future__ import annotations

import atexit
import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from filelock import FileLock, Timeout

from ..core.host import wording
from ..core.messages import AssistantMessage, Image, Message, Opaque, ToolCall, ToolMessage, UserMessage
from ..core.text import parse_json
from ..system.files import write_atomically

FORMAT = "codeagent.session"
VERSION = 2

Json: TypeAlias = dict[str, Any]
# Takes a JSON value, and returns it with no secret in it.
Scrub: TypeAlias = Callable[[Any], Any]

T = TypeVar("T")

# Closed journals that still hold lines. They keep their locks until those are written.
_behind: dict[Path, Journal] = {}

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=lambda _: None).encode


def to_line(record: Mapping[str, Any]) -> bytes:
    # Half of a surrogate pair is not UTF-8, and Python's escape for it is also JSON's.
    return _encode(record).encode("utf-8", "backslashreplace") + b"\n"


def from_line(line: bytes) -> Any:
    return parse_json(line)


def records_in(path: Path) -> Iterator[Json]:
    """Less a last line that was still being written."""
    with path.open("rb") as file:
        for line in file:
            try:
                yield from_line(line)
            except ValueError:
                if line.endswith(b"\n"):
                    raise


def typed(record: Mapping[str, Any], name: str, kind: type[T], default: T | None = None) -> T:
    """A field of a record, or ValueError."""
    value = record.get(name, default)
    if type(value) is not kind:
        raise ValueError(f"`{name}` is missing or of the wrong type")
    return value


def message_to_json(message: Message, scrub: Scrub) -> Json:
    """Only free text is scrubbed: a secret that happens to be a word of the format must not break it."""
    fields: Json = {"text": scrub(message.text)}
    if isinstance(message, AssistantMessage):
        calls = [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in message.tool_calls]
        clean = [call | {"arguments": scrub(call["arguments"])} for call in calls]
        fields |= {"reasoning": scrub(message.reasoning), "calls": clean}
        intact = (fields["text"], fields["reasoning"], clean) == (message.text, message.reasoning, calls)
        # It is signed, so it is kept whole or not at all.
        if (
            intact
            and message.opaque
            and to_line(scrub(message.opaque.data)) == to_line(dict(message.opaque.data))
        ):
            fields["opaque"] = {"origin": message.opaque.origin, "data": dict(message.opaque.data)}
        return {"role": "assistant", **{name: value for name, value in fields.items() if value}}
    if message.images:
        fields["images"] = [{"media_type": image.media_type, "data": image.data} for image in message.images]
    if isinstance(message, UserMessage):
        return {"role": "user", **fields}
    failed = {"is_error": True} if message.is_error else {}
    return {"role": "tool", "call_id": message.call_id, "name": message.name, **failed, **fields}


def message_from_json(record: Json) -> Message:
    role, text = record.get("role"), typed(record, "text", str, "")
    if role == "assistant":
        calls = [
            ToolCall(typed(call, "id", str), typed(call, "name", str), typed(call, "arguments", str))
            for call in record.get("calls", ())
        ]
        opaque = record.get("opaque")
        if opaque is not None:
            opaque = Opaque(typed(opaque, "origin", str), typed(opaque, "data", dict))
        return AssistantMessage(text, typed(record, "reasoning", str, ""), tuple(calls), opaque)
    images: tuple[Image, ...] = ()
    if "images" in record:
        images = tuple(Image(typed(i, "media_type", str), typed(i, "data", str)) for i in record["images"])
    if role == "user":
        return UserMessage(text, images)
    if role == "tool":
        call_id, name = typed(record, "call_id", str), typed(record, "name", str)
        return ToolMessage(call_id, name, text, images, typed(record, "is_error", bool, False))
    raise ValueError("`role` is not user, assistant or tool")


class Journal:
    """Appends to one file, which only this process may write.

    What cannot be written is held, and written later in order, also after `close`. `unsaved` says why.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unsaved = ""
        self._lines = 0
        self._size = 0
        self._held = bytearray()
        self._opened = False
        self._process = os.getpid()
        # The system frees it however the process ends.
        self._lock = FileLock(path.with_suffix(".lock"), mode=0o600, thread_local=False)

    def claim(self) -> str:
        """Take a file that exists, before reading it. Returns what stands in the way, if anything does."""
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return f"Another {'kernel' if wording().in_kernel else 'process'} is using it"
        except OSError as error:
            return f"Its folder `{self.path.parent}` cannot be written ({error.strerror or error})"
        return ""

    def continue_after(self, lines: int, size: int) -> None:
        """Go on from the last whole record of a claimed file."""
        self._lines, self._size = lines, size

    def hold(self, record: Json) -> bytes:
        """Have a record written with the next `append`, and return its line."""
        self._lines += 1
        line = to_line({**record, "n": self._lines})
        self._held += line
        return line

    def append(self, *records: Json) -> None:
        if os.getpid() != self._process:
            return  # A forked child shares the lock, but not the line numbers.
        for record in records:
            self.hold(record)
        self._flush()
        if _behind and not self.unsaved:
            catch_up()

    def rewrite(self, change: Callable[[Json], Json]) -> bool:
        """Change every record of a claimed file in one step, and say whether any differs."""
        self._flush()
        if self.unsaved:
            raise OSError(self.unsaved)
        before, times = list(records_in(self.path)), self.path.stat()
        if (after := list(map(change, before))) == before:
            return False
        write_atomically(self.path, b"".join(map(to_line, after)), private=True)
        # The file now ends on a whole line, so there is nothing to cut off before the next.
        self._opened = True
        # Sessions are listed and resumed by this time.
        os.utime(self.path, ns=(times.st_atime_ns, times.st_mtime_ns))
        return True

    def close(self) -> None:
        if os.getpid() != self._process:
            return
        self._flush()
        if self.unsaved:
            _behind[self.path] = self
        else:
            self._lock.release()

    def _flush(self) -> None:
        try:
            if self._held:
                self._write()
            self.unsaved = ""
        except OSError as error:
            self.unsaved = (
                f"The latest turns could not be saved to `{self.path}`: {error.strerror or error}. "
                "They are kept in memory, and saved with the first turn after that is mended."
            )

    def _write(self) -> None:
        if not self._opened:
            self._open()
            self._opened = True
        # Opened anew each time: a file that the user has deleted is noticed, and is not made again.
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0))
        try:
            while self._held:
                del self._held[: os.write(descriptor, self._held)]
        finally:
            os.close(descriptor)

    def _open(self) -> None:
        if self._size:
            with self.path.open("r+b") as file:
                file.truncate(self._size)
                file.seek(self._size - 1)
                if file.read(1) != b"\n":
                    self._held[:0] = b"\n"
            return
        for folder in reversed(self.path.parents[:3]):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        if not self._lock.is_locked:
            self._lock.acquire(blocking=False)
        self.path.touch(0o600, exist_ok=False)


@atexit.register
def catch_up() -> dict[Path, str]:
    """Write what closed journals still hold. Returns the warning of each that is still behind."""
    for path in list(_behind):
        # Taken out first, so that two threads never write one journal.
        if journal := _behind.pop(path, None):
            journal.close()
    return {path: journal.unsaved for path, journal in _behind.copy().items()}

"""What is piped into `codeagent -p`.

A silent stdin is either a slow command, whose output the answer needs, or a pipe that whoever started us
left open, which never ends.
"""

from __future__ import annotations

import errno
import glob
import os
import select
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from ..core.errors import UsageError
from ..turn.prompt import MOST_CHARACTERS

MOST_BYTES = MOST_CHARACTERS
QUIET_SECONDS = 3.0

_WAITING = "Waiting for stdin to end. If nothing is being piped in, add `< /dev/null`.\n"
_GOING_ON = "Warning: stdin is silent, so it is not attached. Add `--stdin` to wait, or `< /dev/null`.\n"


class Piped:
    """With `expected`, stdin is read to its end however long it stays silent."""

    def __init__(self, say: Callable[[str], None], *, expected: bool) -> None:
        self._say, self._expected = say, expected
        self._passed_over = False

    def read(self) -> str:
        if sys.stdin is None or sys.stdin.isatty():
            return ""
        if not (self._expected or _is_a_commands_output() or _is_ready(QUIET_SECONDS)):
            self._passed_over = True
            self._say(_GOING_ON)
            return ""
        hint = threading.Timer(QUIET_SECONDS, self._say, [_WAITING])
        hint.start()
        try:
            return _text(_read(MOST_BYTES + 1))
        finally:
            hint.cancel()

    def check_nothing_was_missed(self) -> None:
        if self._passed_over and _is_ready(0) and _read(1):
            raise UsageError("Stdin came too late for the model, so there is no answer. Add `--stdin`.")


def _is_a_commands_output() -> bool:
    """Whether some process has our stdin as its stdout."""
    if sys.platform == "darwin":
        return _is_ready(0.1) or _is_listed_as_output()
    ours = _link(f"/proc/self/fd/{sys.stdin.fileno()}")
    return ours is not None and ours in map(_link, glob.iglob("/proc/[0-9]*/fd/1"))


def _is_listed_as_output() -> bool:
    """macOS has no /proc. Its lsof gives each end of a pipe an address, `d`, and names the other end."""
    ours = sys.stdin.fileno()
    command = ["lsof", "-nPbw", "-a", "-u", str(os.getuid()), "-d", f"1,{ours}", "-F", "pfdn"]
    try:
        listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    fields: dict[str, str] = {}
    addresses, written = set(), set()
    for line in listed.decode(errors="replace").splitlines():
        fields[line[:1]] = line[1:]
        if line.startswith("d") and (fields.get("p"), fields.get("f")) == (str(os.getpid()), str(ours)):
            addresses.add(f"n->{line[1:]}")
        elif line.startswith("n") and fields.get("f") == "1":
            written.add(line)
    return bool(addresses & written)


def _link(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def _is_ready(seconds: float) -> bool:
    """Windows cannot watch a pipe, so there it is always read."""
    return sys.platform == "win32" or bool(select.select([sys.stdin], [], [], seconds)[0])


def _read(most: int) -> bytes:
    # On a pipe that its maker left non-blocking, a read would return only what has arrived so far.
    with suppress(AttributeError, OSError):
        os.set_blocking(sys.stdin.fileno(), True)
    try:
        return sys.stdin.buffer.read(most)
    except OSError as error:
        if error.errno == errno.EBADF:  # As `nohup` leaves it.
            return b""
        raise UsageError(f"Stdin cannot be read: {error.strerror}.") from None


def _text(data: bytes) -> str:
    if len(data) > MOST_BYTES:
        raise UsageError(
            f"Stdin is over the limit of {MOST_BYTES:,} bytes. Name a file in the prompt instead."
        )
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode("utf-8-sig")):
            return text.replace("\r\n", "\n")
    raise UsageError("Stdin is not UTF-8 text. Convert it, or name the file in the prompt.")

"""A command's output, in bounded memory."""

import codecs
import os
import threading
from typing import IO

from ...core.text import join_ends, without_escapes
from ...system.processes import output_encoding

KEPT_CHARS = 50_000
LIVE_CHARS = 1_000_000


class Output:
    """Reads a pipe on its own thread, and keeps the start and the end of what came."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.ended = threading.Event()
        self._abandoned = False
        self._lock = threading.Lock()
        self._head = self._tail = self._fresh = ""
        self._total = 0
        threading.Thread(target=self._read, args=(pipe,), name="codeagent-bash", daemon=True).start()

    def fresh(self) -> str:
        """What came since the last call, for the live view."""
        with self._lock:
            text, self._fresh = self._fresh, ""
        return without_escapes(text)

    def abandon(self) -> None:
        self._abandoned = True

    def text(self) -> str:
        with self._lock:
            head, tail, total = self._head, self._tail, self._total
        kept = join_ends(head, tail, total) if total > len(head) + len(tail) else head + tail
        return without_escapes(kept).replace("\r\n", "\n").rstrip()

    def _read(self, pipe: IO[bytes]) -> None:
        # Git's bash writes UTF-8, whatever the code page.
        decoder = codecs.getincrementaldecoder("utf-8" if os.name == "nt" else output_encoding())("replace")
        with pipe:
            while not self._abandoned and (data := os.read(pipe.fileno(), 1 << 16)):
                self._add(decoder.decode(data))
        self._add(decoder.decode(b"", final=True))
        self.ended.set()

    def _add(self, text: str) -> None:
        with self._lock:
            if self._total <= LIVE_CHARS:
                last = self._total + len(text) > LIVE_CHARS
                self._fresh += text + "\n[The rest is shown when the command ends.]\n" * last
            self._total += len(text)
            room = KEPT_CHARS - len(self._head)
            self._head += text[:room]
            self._tail = (self._tail + text[room:])[-KEPT_CHARS:]

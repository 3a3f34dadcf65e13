"""The kernel's end of one scratch process: its start, its limits, and the checks on its replies."""

from __future__ import annotations

import asyncio
import base64
import fcntl
import glob
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import psutil

from ..core.artifacts import Artifact, artifact
from ..core.messages import Image
from ..core.text import encodable
from ..core.tools import ToolResult
from ..system.processes import exit_cause, kill_group, start
from ..tools.python.output import MAX_MODEL_IMAGES
from ..tools.results import error_of, image_of, table_of, text_of
from .copies import Copied, Shipment
from .reach import Reach
from .support import library_path

MOST_FILES = 10_000
MOST_REPLY_BYTES = 64_000_000

_WORKER = str(Path(__file__).with_name("worker.py"))
_FOLDER_PREFIX = "codeagent-scratch-"
_LOOK_SECONDS = 0.05
_PIPE_BYTES = 1 << 20
_SETTINGS = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH", "OMP_NUM_THREADS", "POLARS_MAX_THREADS")
_CHECKS: dict[str, Callable[[Artifact], object]] = {
    "text": text_of,
    "table": table_of,
    "image": image_of,
    "error": error_of,
}
_SIGNATURES = {
    "image/png": b"\x89PNG\r\n",
    "image/jpeg": b"\xff\xd8",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}


@dataclass(frozen=True)
class Limits:
    """Bytes of memory and of disk, and seconds for a call and for a job in the background."""

    memory: int
    disk: int = 2_000_000_000
    seconds: float = 120
    job_seconds: float = 3_600


class ProcessEnded(Exception):
    """Its text ends the sentence "The scratch process ...". The code can choose the `cause`."""

    def __init__(self, text: str, cause: str = "") -> None:
        super().__init__(text)
        self.cause = cause


class ScratchProcess:
    """Paused between calls, so that no thread of the model's runs on unwatched."""

    def __init__(
        self, reach: Reach, installed: list[str], environ: Mapping[str, str], limits: Limits
    ) -> None:
        self.reach, self.limits = reach, limits
        self.copied: dict[str, Copied] = {}
        self.ever_open: set[str] = set()
        self.unloadable: dict[str, str] = {}
        _remove_abandoned_folders()
        self.folder = os.path.realpath(tempfile.mkdtemp(prefix=f"{_FOLDER_PREFIX}{os.getpid()}-"))
        _lend_font_list(self.folder)
        own = {"HOME": self.folder, "TMPDIR": self.folder, "MPLCONFIGDIR": self.folder, "PATH": os.defpath}
        # joblib then uses threads for `n_jobs`.
        own |= {"JOBLIB_MULTIPROCESSING": "0"} | {
            name: environ[name] for name in _SETTINGS if name in environ
        }
        pipe, command = subprocess.PIPE, [sys.executable, "-I", "-B", "-X", "utf8", _WORKER]
        self._child = start(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=own, cwd="/")
        self.end = weakref.finalize(self, _end, self._child, self.folder, os.getpid())
        assert self._child.stdin and self._child.stdout
        self._requests, self._replies = self._child.stdin, self._child.stdout
        with suppress(AttributeError, OSError):
            fcntl.fcntl(self._requests, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        grants = [self.folder, [*installed, *reach.readable], reach.listable]
        self._start = {"grants": grants, "libraries": library_path(), "disk": limits.disk}
        self._worker: psutil.Process | None = None

    async def run(
        self,
        code: str,
        shipment: Shipment,
        seconds: float,
        output: Callable[[str], None],
        loaded: Callable[[], object],
    ) -> ToolResult:
        """`loaded` is called once the user's memory has been read. Any exception ends the process."""
        deadline = time.monotonic() + seconds
        exchange = asyncio.ensure_future(asyncio.to_thread(self._exchange, code, shipment, output, loaded))
        try:
            self._signal(signal.SIGCONT)
            while not exchange.done():
                await asyncio.wait([exchange], timeout=_LOOK_SECONDS)
                if not exchange.done() and time.monotonic() > deadline:
                    raise ProcessEnded(f"passed its limit of {seconds:,.0f} seconds")
                self._check_limits()
            self._signal(signal.SIGSTOP)
            return exchange.result()
        except BaseException:
            exchange.cancel()
            self.end()
            raise

    def _exchange(
        self, code: str, shipment: Shipment, output: Callable[[str], None], loaded: Callable[[], object]
    ) -> ToolResult:
        try:
            if self._start:
                self._write(self._start)
                self._start = {}
                # Its words can be believed, since it has had no data and run none of the model's code.
                if problem := self._receive()["problem"]:
                    raise ProcessEnded(f"could not start ({problem})")
            self._send(code, shipment)
            failed = self._receive()["failed"]
            self._note(shipment, failed)
            loaded()
            while "output" in (reply := self._receive()):
                output(_text(reply["output"]))
            return _result(reply)
        except (OSError, EOFError):
            with suppress(subprocess.TimeoutExpired):
                raise ProcessEnded("died", f"It ended with {exit_cause(self._child.wait(1))}.") from None
            raise ProcessEnded("stopped answering") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ProcessEnded("gave a reply that is malformed or too large") from None

    def _send(self, code: str, shipment: Shipment) -> None:
        request = {
            "code": code,
            "folder": os.getcwd(),
            "path": [os.path.abspath(entry) for entry in sys.path],
            "parcels": {name: [part.nbytes for part in parts] for name, parts in shipment.parcels.items()},
            "dropped": shipment.dropped,
            "modules": shipment.modules,
        }
        self._write(request)
        while shipment.parcels:
            self._requests.writelines(shipment.parcels.pop(next(iter(shipment.parcels))))
        self._requests.flush()

    def _write(self, message: object) -> None:
        self._requests.write(json.dumps(message).encode() + b"\n")
        self._requests.flush()

    def _note(self, shipment: Shipment, failed: Mapping[str, str]) -> None:
        self.unloadable = {name: _text(failed[name]) for name in shipment.copied if name in failed}
        self.ever_open |= shipment.open
        self.copied |= shipment.copied
        for name in (*shipment.dropped, *self.unloadable):
            self.copied.pop(name, None)

    def _receive(self) -> Any:
        if not (line := self._replies.readline(MOST_REPLY_BYTES)):
            raise EOFError
        reply = json.loads(line)
        # Once more, for a lone surrogate or an infinity, which could be neither stored nor sent.
        return json.loads(encodable(json.dumps(reply, ensure_ascii=False, allow_nan=False)))

    def _find_worker(self) -> psutil.Process | None:
        """The supervisor's one child."""
        if self._worker is None:
            with suppress(psutil.Error):
                self._worker = next(iter(psutil.Process(self._child.pid).children()), None)
        return self._worker

    def _signal(self, number: int) -> None:
        if self._worker:
            with suppress(psutil.Error):
                self._worker.send_signal(number)

    def _check_limits(self) -> None:
        if not (worker := self._find_worker()):
            return
        with suppress(psutil.Error):
            if worker.memory_info().rss > self.limits.memory:
                raise ProcessEnded(f"passed its limit of {self.limits.memory / 1e6:,.0f} MB of memory")
        if not _fits(self.folder, worker.pid, self.limits.disk):
            most = f"{self.limits.disk / 1e6:,.0f} MB or {MOST_FILES:,} files"
            raise ProcessEnded(f"passed its limit of {most} on disk")


def _fits(folder: str, pid: int, room: int) -> bool:
    """Files that are deleted but open count too. A folder that cannot be measured does not fit."""
    waiting, count = [folder], 0
    for each in waiting:
        try:
            with os.scandir(each) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        room, count = room - entry.stat(follow_symlinks=False).st_size, count + 1
                    if count > MOST_FILES:
                        return False
                    waiting += [entry.path] if entry.is_dir(follow_symlinks=False) else []
        except FileNotFoundError:
            continue
        except OSError:
            return False
    for descriptor in glob.glob(f"/proc/{pid}/fd/*"):
        with suppress(OSError):
            status = os.stat(descriptor)
            room -= 0 if status.st_nlink else status.st_size
    return room >= 0


def _result(reply: Mapping[str, Any]) -> ToolResult:
    """Built anew from checked parts, since the model's code can write any reply that it likes."""
    artifacts = []
    for given in reply["artifacts"]:
        payload = {key: value for key, value in given["payload"].items() if key != "marks"}
        made = artifact(given["kind"], payload, title="Note" if given["title"] == "Note" else "")
        _CHECKS[given["kind"]](made)
        if given["kind"] == "image":
            _image(payload["media_type"], payload["data"])
        artifacts.append(made)
    images = tuple(_image(*each) for each in reply["images"][:MAX_MODEL_IMAGES])
    return ToolResult(_text(reply["value"]), images, tuple(artifacts), is_error=bool(reply["is_error"]))


def _image(media_type: str, data: str) -> Image:
    if not base64.b64decode(data, validate=True).startswith(_SIGNATURES[media_type]):
        _malformed()
    return Image(media_type, data)


def _text(value: object) -> str:
    return value if isinstance(value, str) else _malformed()


def _malformed() -> NoReturn:
    raise ValueError


def _lend_font_list(folder: str) -> None:
    """matplotlib would otherwise take seconds to make its own."""
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    for place in (os.environ.get("MPLCONFIGDIR"), f"{cache}/matplotlib", "~/.matplotlib"):
        for path in Path(os.path.expanduser(place)).glob("fontlist-*.json") if place else ():
            with suppress(OSError):
                shutil.copy(path, folder)


def _remove_abandoned_folders() -> None:
    """A kernel that was killed could not remove its own."""
    for path in Path(tempfile.gettempdir()).glob(f"{_FOLDER_PREFIX}*-*"):
        with suppress(OSError, ValueError):
            status, owner = path.lstat(), int(path.name.removeprefix(_FOLDER_PREFIX).partition("-")[0])
            # The age spares the folder of a kernel in another container, whose process cannot be seen.
            is_old = time.time() - status.st_mtime > 86_400
            if status.st_uid == os.getuid() and is_old and not psutil.pid_exists(owner):
                shutil.rmtree(path)


def _end(child: subprocess.Popen[bytes], folder: str, owner: int) -> None:
    if os.getpid() != owner:
        return  # A fork of the kernel is exiting.
    if child.poll() is None:
        kill_group(child)
    child.wait()
    for pipe in (child.stdin, child.stdout):
        with suppress(OSError):
            if pipe:
                pipe.close()
    shutil.rmtree(folder, ignore_errors=True)

"""Children that end when we do, each in a process group of its own, out of reach of a kernel's interrupt."""

import asyncio
import codecs
import errno
import locale
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))


def supervised(command: Sequence[str], *, keep_jobs: bool = False) -> list[str]:
    """The command, made to end with this process however that ends. It must be started in a new session.

    Its background jobs end soon after it does. With `keep_jobs`, those of a finished command are left alone.
    Windows has no process groups to supervise.
    """
    if sys.platform == "win32":
        return list(command)
    if not (program := shutil.which(command[0])):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), command[0])
    jobs = "keep" if keep_jobs else "end"
    return [sys.executable, "-I", "-S", _SUPERVISOR, str(os.getpid()), jobs, program, *command[1:]]


def start(command: Sequence[str], *, keep_jobs: bool = False, **options: Any) -> subprocess.Popen[bytes]:
    """Start a supervised command. `options` are Popen's."""
    return subprocess.Popen(supervised(command, keep_jobs=keep_jobs), start_new_session=True, **options)


def output_encoding() -> str:
    """That of what a child prints. Programs write UTF-8 in the C locale, which names no more than ASCII."""
    name = codecs.lookup(locale.getpreferredencoding(False)).name
    return "utf-8" if name == "ascii" else name


def start_shell(line: str, shell: str, **options: Any) -> subprocess.Popen[bytes]:
    """Start a line in `shell`, or else the system's. It may leave a job running, as in a terminal."""
    if sys.platform == "win32":
        return subprocess.Popen(line, shell=True, **options)
    return start([shutil.which(shell) or "/bin/sh", "-c", line], keep_jobs=True, **options)


def run(
    command: Sequence[str],
    *,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run a supervised command to its end. Raises TimeoutExpired, once it has been killed."""
    pipe = subprocess.PIPE
    with start(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env) as process:
        try:
            stdout, stderr = process.communicate(stdin, timeout)
        finally:
            kill_group(process)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def kill_group(process: subprocess.Popen[bytes], *, gently: bool = False) -> None:
    """End the process and all that it started. `gently` gives them a chance to clean up, or to refuse."""
    with suppress(OSError):
        if sys.platform != "win32":
            os.killpg(process.pid, signal.SIGTERM if gently else signal.SIGKILL)
        elif process.poll() is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)


def exit_cause(code: int) -> str:
    if code >= 0:
        return f"exit code {code}"
    hint = ", perhaps for lack of memory" if -code == signal.SIGKILL else ""
    return f"signal {-code} ({signal.strsignal(-code)}){hint}"


async def until(condition: Callable[[], bool], seconds: float) -> bool:
    """Whether it came true in time. Polls, because a kernel's loop on Windows cannot watch subprocesses."""
    deadline, pause = time.monotonic() + seconds, 0.001
    while not condition():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(pause)
        pause = min(pause * 1.2, 0.05)
    return True

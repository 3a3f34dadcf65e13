"""What an executor is given to run: it starts one worker process, and waits for it.

The model's code never runs in the executor's own process. So it can crash without breaking a pool, a pool
of threads will do, and no task sees what another left behind.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..system.processes import exit_cause, kill_group, start

STOP = "stop"
GRACE_SECONDS = 3.0
# Collecting during the imports would take a third of a task's time. The worker's host turns it on again.
_WORKER = f"import gc; gc.disable(); from {__package__}.worker import main; main()"


def launch(assignment: bytes, signals: str, attempt: str, owner: int) -> dict[str, Any]:
    """The worker's last report.

    `signals` is a folder of the run's, which another machine may not have. `owner` is the run's process.
    """

    def must_stop() -> bool:
        return os.path.exists(Path(signals, STOP)) or _is_orphaned(owner)

    if must_stop():
        return {"status": "stopped", "error": "Stopped before it began."}
    try:
        Path(signals, attempt).touch(exist_ok=False)
    except FileExistsError:
        # Dask gives a dead worker's task to another, which would do again what its code has done.
        return {"status": "failed", "error": "The executor's worker died in the middle of it.", "lost": True}
    except OSError:
        pass
    with tempfile.TemporaryDirectory(prefix="codeagent-", ignore_cleanup_errors=True) as folder:
        report, log = Path(folder, "report.json"), Path(folder, "log")
        with log.open("wb") as output:
            process = start(
                # -P, so that a project's `random.py` is not taken for the standard library's.
                [sys.executable, "-P", "-c", _WORKER, str(report)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=output,
            )
        try:
            _attend(process, assignment, must_stop)
        finally:
            kill_group(process)
            process.wait()
        last: dict[str, Any] = json.loads(report.read_bytes()) if report.exists() else {}
        if "status" in last:
            return last
        if must_stop():
            return {**last, "status": "stopped", "error": "Stopped."}
        said = "" if last else log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
        error = f"The worker died: {exit_cause(process.returncode)}. {said}".strip()
        return {**last, "status": "failed", "error": error}


def _is_orphaned(owner: int) -> bool:
    """A pool's process outlives the killed kernel that made it, so it has to notice that for the worker."""
    parent = multiprocessing.parent_process()
    if parent is None or parent.pid != owner:
        return False
    import psutil

    try:
        return bool(psutil.Process(owner).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def _attend(process: subprocess.Popen[bytes], assignment: bytes, must_stop: Callable[[], bool]) -> None:
    """The worker stops when its stdin closes."""
    assert process.stdin
    with suppress(OSError), process.stdin:
        process.stdin.write(assignment)
        process.stdin.flush()
        while process.poll() is None and not must_stop():
            time.sleep(0.05)
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)

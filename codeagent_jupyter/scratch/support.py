"""Whether this system can confine a process."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from ..system import processes

_SANDBOX = str(Path(processes.__file__).with_name("sandbox.py"))
_SECONDS = 30


def library_path() -> list[str]:
    """Where installed packages are. It has nothing of the project's, which must not run unconfined."""
    names = ("site-packages", "dist-packages")
    return [entry for entry in sys.path if os.path.isabs(entry) and os.path.basename(entry) in names]


@cache
def obstacle() -> str:
    """Why Scratch cannot be offered, or nothing. It takes a process, once."""
    if sys.platform not in ("linux", "darwin"):
        return "only Linux and macOS can confine a process"
    try:
        with tempfile.TemporaryDirectory(prefix="codeagent-") as folder:
            command = [sys.executable, "-I", "-S", _SANDBOX, os.path.realpath(folder), *library_path()]
            done = processes.run(command, env={"PATH": os.defpath}, timeout=_SECONDS)
        return str(json.loads(done.stdout))
    except ValueError:
        return f"its self-test ended with {processes.exit_cause(done.returncode)}"
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"its self-test could not run ({type(error).__name__})"

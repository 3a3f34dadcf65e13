"""`!command`, with no keyboard to wait for, no secrets in its environment and no memory of its output."""

from __future__ import annotations

import codecs
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import Any

from IPython.utils.text import LSString, SList

from ...system.processes import kill_group, output_encoding, start_shell


class Commands:
    """Stand-ins for the shell's own, which swallow Stop and go on to the next line."""

    def __init__(self, shell: Any, environ: Mapping[str, str]) -> None:
        self._shell = shell
        self._withheld = os.environ.keys() - environ.keys()

    def system(self, command: str) -> None:
        if status := self._run(self._shell.var_expand(command, depth=1), sys.stdout.write):
            print(f"[exit status {status}]")

    def getoutput(self, command: str, split: bool = True, depth: int = 0) -> SList | LSString:
        parts: list[str] = []
        self._run(self._shell.var_expand(command, depth=depth + 1), parts.append)
        return SList("".join(parts).splitlines()) if split else LSString("".join(parts))

    def _run(self, command: str, write: Callable[[str], object]) -> int:
        if command.rstrip().endswith("&"):
            raise OSError("Background processes are not supported here. Use subprocess.Popen.")
        variables = {name: value for name, value in os.environ.items() if name not in self._withheld}
        status = self._shell.user_ns["_exit_code"] = _run(command, variables, write)
        return status


def _run(command: str, variables: dict[str, str], write: Callable[[str], object]) -> int:
    decoder = codecs.getincrementaldecoder(output_encoding())("replace")
    with start_shell(
        command,
        os.environ.get("SHELL", "sh"),
        env={"PYTHONUNBUFFERED": "1", **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=0,
    ) as process:
        assert process.stdout
        try:
            while data := process.stdout.read(65536):
                write(decoder.decode(data))
            return process.wait()
        except BaseException:
            kill_group(process)
            process.wait()
            raise

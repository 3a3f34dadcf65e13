"""`codeagent -p`: one prompt, with nobody to ask. Stdout holds the answer or the events, and nothing else."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TextIO

from ..core import events as ev
from ..render.characters import harmless
from ..render.printing import Printer
from . import exits
from .driver import CommandLine, Driver, own_copy
from .pictures import filed
from .piped import Piped


def run_once(prompt: str, flags: CommandLine, *, as_json: bool, expects_stdin: bool) -> int:
    driver = Driver(flags, once=True)
    host = _OneShotHost(_take_stdout(), driver.agent.stop, as_json=as_json)
    stdin = Piped(partial(_log, sys.stderr), expected=expects_stdin)
    piped = "" if driver.is_command(prompt) else stdin.read()
    if flags.resume is not None:
        _log(sys.stderr, harmless(driver.agent.command(f"resume {flags.resume}")) + "\n")
    if piped.strip():
        driver.agent.attach("stdin", piped)
    result = driver.run(prompt, host)
    if result.stop_reason not in ("interrupted", "error"):
        stdin.check_nothing_was_missed()
    # Before a failure or a limit, the last text is a remark on the way, which a script must not take for it.
    if not as_json and result.text.strip() and result.stop_reason in ("done", "output_limit"):
        # A pipe gets saved, or read by another program, so only a screen has the values.
        text = driver.agent.fill(result.text) if host.has_values and host.is_a_screen else result.text
        host.write(harmless(text).strip("\n"))
    return exits.READER_LEFT if host.reader_left else exits.for_result(result, denied=host.denied)


def _take_stdout() -> TextIO:
    """Keep stdout to ourselves. What else is written there, as by the model's threads, goes to stderr."""
    ours = own_copy(1, sys.stdout)
    os.dup2(2, 1)
    return ours


class _OneShotHost:
    interactive = False

    def __init__(self, out: TextIO, stop: Callable[[], None], *, as_json: bool) -> None:
        self.denied = self.reader_left = self.has_values = False
        self.is_a_screen = out.isatty()
        self._out = out
        self._stop = stop
        self._as_json = as_json
        self._shielded = False
        self._log = Printer(partial(_log, own_copy(2, sys.stderr)))

    def emit(self, event: ev.Event) -> None:
        if isinstance(event, ev.Started):
            self._shielded = event.shield != "off"
        elif isinstance(event, ev.ToolFinished) and event.status == "denied":
            self.denied = True
        elif isinstance(event, ev.ToolFinished) and event.fills:
            self.has_values = True
        if not self._as_json:
            if isinstance(event, ev.ToolFinished):
                self._log.draw(replace(event, artifacts=tuple(map(filed, event.artifacts))))
            elif not isinstance(event, ev.Text | ev.Reasoning | ev.Retracted):
                self._log.draw(event)
        # A pipe gets saved, so it has nothing that the Shield has not passed: no live output, no `unsent`.
        elif not (self._shielded and isinstance(event, ev.ToolOutput)):
            fields = ev.to_json(event)
            fields.pop("unsent", None)
            self.write(json.dumps(fields).replace("\x7f", "\\u007f"))

    async def answer(self, question: ev.Question) -> None:
        return None

    def write(self, line: str) -> None:
        try:
            print(line, file=self._out, flush=True)
        except BrokenPipeError:
            self.reader_left = True
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._out.fileno())
            self._stop()


def _log(stream: TextIO, text: str) -> None:
    with suppress(BrokenPipeError):
        print(text, end="", file=stream, flush=True)

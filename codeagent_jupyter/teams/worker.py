"""A worker process: it reads its assignment from stdin, runs one turn, and writes a report."""

from __future__ import annotations

import gc
import json
import os
import pickle
import re
import sys
import threading
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

from ..core import events as ev
from ..core.errors import AgentError, ToolError
from ..core.result import TurnResult
from ..core.tools import Tool
from ..system.files import write_atomically
from ..tools.decorator import tool
from ..turn.running import RunningTurn
from .assignment import Assignment
from .launch import GRACE_SECONDS
from .member import Member

MOST_MESSAGES = 20
MESSAGE_CHARACTERS = 4_000

_ROLE = """\
You are one worker in a team, and have one task. Nobody can answer a question or approve a call. \
Your variables end with the task, so put every finding that is needed into your final answer."""


class _WorkerHost:
    """The worker's host. It reports after each reply, so that a crash leaves the cost so far behind."""

    interactive = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._denied: list[str] = []
        self._warnings: list[str] = []
        self._messages: list[tuple[str, str]] = []
        self._ended_denied = False
        self._advice = self._ending = ""
        self._usage: dict[str, Any] = {}

    def emit(self, event: ev.Event) -> None:
        if isinstance(event, ev.ToolPreview | ev.End) and not gc.isenabled():
            gc.freeze()  # The imports are over, and no code of the model's has run.
            gc.enable()
        match event:
            case ev.UsageUpdate():
                self._usage = asdict(event.usage)
                self.write()
            case ev.Notice() if rules := re.findall(r"`%agent allow ([^`]+)`", event.text):
                self._advice = f" To allow it, use Team(allow={rules!r})."
            case ev.Notice(level="warning") if event.text not in self._warnings:
                self._warnings.append(event.text)
            case ev.ToolPreview():
                self._advice = ""
            case ev.ToolFinished() if event.name != "SendMessage":
                self._ended_denied = event.status == "denied"
                if self._ended_denied:
                    why = event.value.replace(" Do not try it again.", "")
                    self._denied.append(f"{event.name}: {why}{self._advice}")
            case ev.End():
                self._ending = event.message.replace("Ask to continue, or raise", "Raise")

    async def answer(self, question: ev.Question) -> None:
        return None

    def message_tool(self, recipients: tuple[str, ...]) -> Tool:
        @tool(name="SendMessage", capability="read")
        def send_message(to: str, text: str) -> str:
            """Leave a short note for another task, which gets it when it starts, or for "all"."""
            if to not in recipients:
                raise ToolError(f"Send it to one of: {', '.join(recipients[:50])}.")
            if len(text) > MESSAGE_CHARACTERS or len(self._messages) == MOST_MESSAGES:
                raise ToolError(f"The limit is {MOST_MESSAGES} notes of {MESSAGE_CHARACTERS:,} characters.")
            self._messages.append((to, text))
            return "It is delivered when your task ends."

        return send_message

    def finish(self, result: TurnResult) -> None:
        if result.stop_reason != "done":
            status = "stopped" if result.stop_reason == "interrupted" else "failed"
            self.write(status=status, error=self._ending)
        elif self._ended_denied:
            # It never found another way, so its answer is an apology or a guess.
            self.write(status="denied", text=result.text, error=self._denied[-1])
        elif not result.text.strip():
            self.write(status="failed", error="The model ended the task without an answer.")
        else:
            # With citations on, its marks mean nothing without their notes.
            self.write(status="done", text="\n".join([result.text, *map(str, result.notes)]))

    def write(self, **outcome: str) -> None:
        lists = {"denied": self._denied, "warnings": self._warnings, "messages": self._messages}
        report = {"usage": self._usage, **lists, **outcome}
        write_atomically(self._path, json.dumps(report).encode())


def _start(job: Assignment, reporter: _WorkerHost) -> RunningTurn:
    snapshot, worktree = job.snapshot, job.worktree
    folder = snapshot.folder
    if worktree:
        if not worktree.path.is_dir():
            raise AgentError(f"This worker's machine does not have the worktree {worktree.path}.")
        folder = worktree.counterpart(folder)
        folder.mkdir(parents=True, exist_ok=True)
    # Another machine may not have it, and the task may need only its variables.
    if folder.is_dir():
        os.chdir(folder)
    for entry in map(Path, snapshot.import_path):
        if worktree and entry.is_relative_to(worktree.repository.top):
            sys.path.append(str(worktree.counterpart(entry)))
        if str(entry) not in sys.path:
            sys.path.append(str(entry))
    namespace = {name: _unpickled(name, data) for name, data in job.variables.items()}
    limits = {} if job.max_cost is None else {"max_cost": job.max_cost}
    member = Member(snapshot, job.private, limits, _ROLE, namespace=namespace, worktree=worktree)
    if job.recipients:
        member.add_tool(reporter.message_tool(job.recipients))
    for name, text in job.briefing.items():
        member.attach(name, text)
    return member.start(job.task.prompt, reporter)


def _unpickled(name: str, data: bytes) -> object:
    try:
        return pickle.loads(data)
    except Exception as error:
        raise AgentError(f"The worker could not load `{name}`: {type(error).__name__}: {error}") from None


def _exit_soon() -> None:
    """Leave time to close files in the usual way, but wait for no thread of the model's."""
    timer = threading.Timer(GRACE_SECONDS, os._exit, [1])
    timer.daemon = True
    timer.start()


def _stop_when_closed(lifeline: BinaryIO, running: RunningTurn) -> None:
    os.read(lifeline.fileno(), 1)
    _exit_soon()
    running.stop()


def main() -> None:
    lifeline = os.fdopen(os.dup(0), "rb")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    reporter = _WorkerHost(Path(sys.argv[1]))
    try:
        running = _start(pickle.load(lifeline), reporter)
    except AgentError as error:
        reporter.write(status="failed", error=str(error))
        return
    threading.Thread(target=_stop_when_closed, args=(lifeline, running), daemon=True).start()
    reporter.finish(running.wait())
    _exit_soon()

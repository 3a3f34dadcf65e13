"""One conversation's scratch work: a process that lasts for as long as its rights are the right ones."""

from __future__ import annotations

import asyncio
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import psutil

from ..core.artifacts import artifact
from ..core.errors import ToolError
from ..core.host import as_command
from ..core.settings import Project
from ..core.tools import ToolResult
from ..permissions.gate import Gate
from ..shield.guard import Guard
from ..system.loop import on_caller
from ..tools.python.output import as_on_screen
from ..workspace.variables import Workspace
from .copies import Shipment, pack
from .process import Limits, ProcessEnded, ScratchProcess
from .reach import MOST_ENTRIES, Reach, Survey, installation

_LOST = "Its names are gone, and the user's variables are unharmed."
_CONFINED = "Scratch has no network and starts no process. It writes only in tempfile.gettempdir()."
_REFUSED = re.compile(r"(?i)permission denied|operation not permitted|name resolution")
_TAIL_CHARACTERS = 2_000


def default_limits() -> Limits:
    """Half of the machine's memory, or of the container's."""
    memory = psutil.virtual_memory().total
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup", name).read_text()))
    return Limits(memory // 2)


@dataclass
class BackgroundJob:
    """`tail` is the end of what it has printed."""

    task: asyncio.Task[ToolResult] = field(init=False)
    began: float = field(default_factory=time.monotonic)
    tail: str = ""

    def write(self, text: str) -> None:
        self.tail = (self.tail + text)[-_TAIL_CHARACTERS:]

    def progress(self) -> str:
        said = f"The job has been running for {time.monotonic() - self.began:,.0f} s."
        # Not its first line, which may have been cut in the middle of a secret.
        tail = self.tail.partition("\n")[2] if len(self.tail) == _TAIL_CHARACTERS else self.tail
        return f"{said}\n{as_on_screen(tail)}".strip()


class ScratchSession:
    """A result's `heading` is the kernel's own words, which hold nothing that the code printed."""

    def __init__(self, workspace: Workspace, project: Project) -> None:
        self.limits = default_limits()
        self.job: BackgroundJob | None = None
        self._workspace, self._project = workspace, project
        self._process: ScratchProcess | None = None
        self._survey = Survey()
        self._one_at_a_time = asyncio.Lock()
        self._news: list[str] = []

    def close(self, why: str = "") -> None:
        """End the process, and any job. The model is told `why` with its next result."""
        process, job, self._process, self.job = self._process, self.job, None, None
        if job:
            job.task.cancel()
        if process:
            process.end()
            self._news += [f"The scratch process was ended, because {why}. {_LOST}"] if why else []

    async def call(
        self,
        code: str,
        gate: Gate,
        guard: Guard,
        output: Callable[[str], None],
        *,
        reset: bool = False,
        when_done: Callable[[str], None] | None = None,
    ) -> ToolResult:
        """With `when_done`, the code runs in the background, and that is given a note for the model."""
        async with self._one_at_a_time:
            if reset:
                self.close()
            reach = await asyncio.to_thread(self._reach, gate, guard)
            self._end_if_outdated(code, reach, gate)
            try:
                if self.job and not code.strip():
                    result = self._collect(self.job)
                elif self.job and not self.job.task.done():
                    raise ToolError(
                        "A job is running. Send empty code for its progress, or `reset` to end it."
                    )
                else:
                    result = await self._run(code, reach, gate, guard, output, when_done)
            except asyncio.CancelledError:
                self.close("the user stopped it")
                raise
            news, self._news = self._news, []
            return replace(result, heading="\n".join(filter(None, [*news, result.heading])))

    def _reach(self, gate: Gate, guard: Guard) -> Reach:
        def may_read(path: Path) -> bool:
            return gate.opens_unasked(path) and not guard.protects(path)

        # What the Shield closes depends on all that has run, so no judgement of it is kept.
        return self._survey.reach(self._project.root, may_read, None if guard.has_shield() else gate.rules())

    def _end_if_outdated(self, code: str, reach: Reach, gate: Gate) -> None:
        """A process's rights cannot be changed, and its names may hold what is now closed."""
        if (process := self._process) is None:
            return
        if process.reach.exceeds(reach) or not all(map(gate.describes_unasked, process.ever_open)):
            self.close("what it may read has changed")
        elif not self.job and any(os.path.basename(path) in code for path in process.reach.lacks(reach)):
            self.close("only a new one can read a file that is newer than it")

    async def _run(
        self,
        code: str,
        reach: Reach,
        gate: Gate,
        guard: Guard,
        output: Callable[[str], None],
        when_done: Callable[[str], None] | None,
    ) -> ToolResult:
        if self._process is None:
            private = filter(None, [self._project.root, self._project.home, Path.home()])
            self._process = ScratchProcess(reach, installation(private), guard.environ(), self.limits)
            self._news += _gaps(reach)
        process, room = self._process, self.limits.memory // 2
        guard.refresh()
        secrets = guard.known_secrets()

        def is_closed(name: str) -> bool:
            return not gate.describes_unasked(name)

        shipment = await on_caller(
            partial(pack, code, self._workspace.namespace, process.copied, is_closed, secrets, room)
        )
        run = partial(self._attend, process, code, shipment, reach)
        if when_done is None:
            return await run(self.limits.seconds, output, lambda: None)
        job, loaded, loop = BackgroundJob(), asyncio.Event(), asyncio.get_running_loop()

        def ended(task: asyncio.Task[ToolResult]) -> None:
            loaded.set()
            if not task.cancelled():
                when_done("The background job has ended. Call Scratch with empty code for its result.")

        announce = partial(loop.call_soon_threadsafe, loaded.set)
        job.task, self.job = asyncio.create_task(run(self.limits.job_seconds, job.write, announce)), job
        job.task.add_done_callback(ended)
        # The user's next cell may change the memory that is being copied.
        await loaded.wait()
        said = f"It is running in the background. `{as_command('scratch')}` shows the user its progress."
        later = "End your turn: you are told in a later one when it has ended."
        return ToolResult(later, artifacts=(artifact("text", {"text": said}),), heading=said)

    def _collect(self, job: BackgroundJob) -> ToolResult:
        if not job.task.done():
            said = job.progress()
            return ToolResult(
                said, artifacts=(artifact("text", {"text": said}),), heading="It has not ended."
            )
        self.job = None
        return job.task.result()

    async def _attend(
        self,
        process: ScratchProcess,
        code: str,
        shipment: Shipment,
        reach: Reach,
        seconds: float,
        output: Callable[[str], None],
        loaded: Callable[[], object],
    ) -> ToolResult:
        try:
            result = await process.run(code, shipment, seconds, output, loaded)
        except ProcessEnded as why:
            self._process = None
            said = f"The scratch process {why}. {_LOST}"
            message = f"{said} {why.cause}".strip()
            shown = artifact("error", {"name": "Error", "message": message, "traceback": ""})
            return ToolResult(why.cause, artifacts=(shown,), is_error=True, heading=said)
        if not result.is_error:
            return result
        unloadable = dict.fromkeys(process.unloadable, "it would not load there, or its package is closed")
        notes = [
            f"`{name}` was not copied, because {why}. {'' if 'rule' in why else 'Use Query or RunPython.'}"
            for name, why in (shipment.refused | unloadable).items()
            if f"name '{name}' is not defined" in result.value
        ]
        if _REFUSED.search(result.value):
            notes.append(f"{_CONFINED} It reads only the project's files that Read opens unasked.")
            if process.reach.lacks(reach):
                notes.append("For a file that is newer than the scratch process, call again with `reset`.")
        return replace(result, heading="\n".join(note.strip() for note in notes))


def _gaps(reach: Reach) -> list[str]:
    """A search finds nothing in a folder that cannot be listed, and gives no error."""
    if reach.is_cut:
        return [f"The project has over {MOST_ENTRIES:,} files, so Scratch cannot read or list them all."]
    if reach.unlistable:
        return ["Scratch cannot list a folder that has a closed one in it, as the project does. Use Glob."]
    return []

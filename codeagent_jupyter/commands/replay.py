"""`%agent record` and `%agent replay`."""

from __future__ import annotations

import asyncio
import os
import secrets
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import AgentError, UsageError
from ..core.events import Notice
from ..core.host import as_command
from ..core.text import counted
from ..shield.kernel import KERNEL
from ..turn.reporter import Reporter
from .markdown import code, plain

if TYPE_CHECKING:
    from ..agent import Agent
    from ..replay.recording import RecordedTurn
    from ..shield.state import Shield

_Run = Callable[[str, "Agent", Reporter], Awaitable[str]]


async def record(name: str, agent: Agent, _: Reporter) -> str:
    from ..replay.recorder import Recorder

    if name == "off":
        if agent.recorder is None:
            return "Nothing is being recorded."
        agent.recorder = None
        return "The recording has ended."
    recorder = await asyncio.to_thread(Recorder, _path(name))
    agent.recorder, agent.replay = recorder, None
    holds = f" It has {counted(len(recorder.turns), 'turn')} already." if recorder.turns else ""
    return f"Recording to {code(_unquoted(name))}.{holds} Running a cell again replaces its turn."


async def replay(name: str, agent: Agent, _: Reporter) -> str:
    from ..replay.player import Player

    if name == "off":
        agent.replay = None
        return "Prompts go to a live model."
    try:
        player = await asyncio.to_thread(Player.load, _path(name))
    except AgentError:
        # The user meant no prompt to go to a model, so none does unasked.
        agent.recorder, agent.replay = None, Player(_path(name), [])
        raise
    agent.recorder, agent.replay = None, player
    models = ", ".join(map(code, list(dict.fromkeys(turn.model for turn in player.turns))[:5]))
    origin = f", recorded from {models}" if models else ""
    return f"Replaying {counted(len(player.turns), 'turn')} from {code(_unquoted(name))}{origin}."


def unless_replaying(run: _Run) -> _Run:
    """For a command that needs a model, and that a replayed notebook can do without."""

    async def guarded(argument: str, agent: Agent, reporter: Reporter) -> str:
        if agent.player():
            return "This needs a model, so it is skipped in a replay."
        return await run(argument, agent, reporter)

    return guarded


def minding_the_recording(protect: _Run) -> _Run:
    """A recording is made to be shared, so the turns that hold what is now protected leave it.

    The file may be their only copy, and the user may yet correct a class, so a private copy is kept.
    """

    async def minded(argument: str, agent: Agent, reporter: Reporter) -> str:
        said = await protect(argument, agent, reporter)
        shield, recorder = KERNEL.shield, agent.recorder
        if not (shield and recorder):
            return said
        backup = agent.configuration.project.home / "recordings" / f"{secrets.token_hex(6)}.yaml"
        if removed := recorder.remove(lambda turn: _exposes(turn, shield), backup):
            text = (
                f"{counted(removed, 'turn')} with protected data went out of `{recorder.path.name}`. "
                f"Move this command above their cells, and run those again. The file as it was: `{backup}`."
            )
            reporter.emit(Notice(text, "warning"))
        return said

    return minded


def _exposes(turn: RecordedTurn, shield: Shield) -> bool:
    calls = turn.calls()
    replies = [*turn.replies, *(reply for call in calls for reply in call.subagent)]
    words = [turn.prompt, *turn.frames.values(), *map(str, turn.values.values())]
    words += [reply.text for reply in replies] + [f"{c.arguments} {c.rewritten} {c.figures}" for c in calls]
    # Aggregate has suppressed its own small groups.
    return any(map(shield.is_in, words)) or any(
        shield.is_in(call.result, "prose" if call.tool == "Aggregate" else "result") for call in calls
    )


def status_lines(agent: Agent) -> Iterator[str]:
    try:
        if player := agent.player():
            yield f"**Replaying** {code(player.path.name)}, until `{as_command('replay off')}`"
    except AgentError as error:
        yield f"**Replaying:** {plain(str(error))}"
    if recorder := agent.recorder:
        yield f"**Recording** to {code(recorder.path)}, until `{as_command('record off')}`"


def _unquoted(name: str) -> str:
    return name[1:-1] if name[0] == name[-1] and name[0] in "'\"" else name


def _path(name: str) -> Path:
    if not _unquoted(name) or "\0" in name:
        raise UsageError("Name a file, such as `analysis.yaml`, or say `off`.")
    return Path(os.path.realpath(os.path.expanduser(_unquoted(name))))

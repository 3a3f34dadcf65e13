"""What each turn leaves for `%agent undo`, `%agent keep` and a recording."""

from __future__ import annotations

import copy
import re
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.caller import on_caller
from ..core.host import Origin
from ..core.messages import AssistantMessage, Message
from ..replay.outcome import Asked, Outcome
from ..sessions.session import Node
from ..shield.screen import Screen
from ..system.files import write_atomically
from ..tools.python import Workspace
from ..tools.python.shapes import frame_outlines
from ..undo.outcome import Undone
from ..undo.steps import Step, Steps
from .admission import Admitted
from .conversation import Conversation
from .tapes import Tape

if TYPE_CHECKING:
    from ..tools.python.kept import Ran

_OURS = re.compile(r"\A\s*%%agent\b.*|^[ \t]*%agent\b[^\n]*", re.DOTALL | re.MULTILINE)


class Trail:
    """One turn. `ran` is its Python, and `others` counts its calls to other tools that can change things.

    `latest_before` was the conversation's latest turn when this one began. `owed` has the earlier runs of
    its cell that it builds on, with the variables that they changed.
    """

    def __init__(self, trails: Trails, conversation: Conversation, tape: Tape, origin: Origin) -> None:
        self.tape = tape
        self.step = Step(trails.namespace, write_atomically)
        self.ran: list[Ran] = []
        self.others: Counter[str] = Counter()
        self.latest_before = conversation.session.tree.head
        self.owed: dict[Node, list[str]] = {}
        self._reruns = conversation.reruns
        self._standing = self._reruns.standing(origin.cell, origin.run, trails.namespace)
        self._trails = trails
        self._session = conversation.session
        self._completed = self._writing = False
        if trails.workspace:
            trails.workspace.ran = self.ran

    def subagent(self, call_id: str) -> Trail:
        """What a subagent changes is part of this turn, and only its tape is its own."""
        inner = copy.copy(self)
        inner.tape = self.tape.subagent(call_id)
        return inner

    async def before(self, admitted: Admitted) -> None:
        """Save what an approved call is about to change."""
        tool = admitted.tool
        if tool.capability in ("read", "net"):
            return
        is_python = tool.name in ("RunPython", "RunCell")
        if not is_python:
            self.others[tool.name] += 1
        target = admitted.verdict.target
        if tool.capability == "write" and tool.subject and tool.subject.kind == "path" and target:
            self.step.files.before_writing(Path(target))
            self._writing = True
        if tool.group not in ("files", "notebook", "shell", "mcp"):
            await on_caller(
                partial(self.step.before_running, admitted.arguments["code"] if is_python else None)
            )

    def after(self, outcome: Outcome) -> None:
        # A call of another subagent can end while this one's write is still under way.
        if self._writing:
            self._writing = False
            self.step.files.after_writing()
        self.tape.settled(outcome)

    def replied(self, message: Message, screen: Screen, shown: str) -> None:
        """A reply that the Shield blocked is recorded as it was shown."""
        assert isinstance(message, AssistantMessage)
        if screen.shield:
            from ..shield.history import WITHHELD

            message = replace(message, text=WITHHELD) if shown == WITHHELD else message
        self.tape.replied(message)

    async def complete(self, node: Node | None, screen: Screen) -> None:
        """Call once the turn's effects are known."""
        owed = sorted({name for names in self._reruns.owed(self._standing, node).values() for name in names})
        if recorded := await self.tape.complete([screen.showable(name) for name in owed]):
            self._session.set_state("recording", {"id": recorded})
        self._completed = True

    def end(self, node: Node | None) -> None:
        """Call however the turn ended."""
        if not self._completed:
            self.tape.failed()
        self.step.close()
        self.owed = self._reruns.owed(self._standing, node)
        if node and node is self._session.tree.head:
            self._trails.add(node, self)


class Trails:
    """Those of one conversation."""

    def __init__(self, workspace: Workspace | None) -> None:
        self.workspace = workspace
        self.namespace = workspace.namespace if workspace else {}
        self.steps = Steps()
        self.of: dict[Node, Trail] = {}
        # How to take back what a turn changed outside the kernel, in the order that it did.
        self.elsewhere: dict[Node, list[Callable[[Undone], Awaitable[None]]]] = {}

    def add(self, node: Node, trail: Trail) -> None:
        if not self.of and self.workspace and self.workspace.shell:
            _follow_cells(self.workspace.shell, self.steps)
        self.of[node] = trail
        self.steps.add(trail.step)

    async def asked(self, prompt: str, origin: Origin, conversation: Conversation, screen: Screen) -> Asked:
        tree = conversation.session.tree
        redone = conversation.reruns.redone(tree, origin.cell, origin.run)
        parent = redone[0].parent if redone else tree.head
        follows = str(parent.state.get("recording", {}).get("id", "unrecorded")) if parent else ""
        if screen.level == "strict":  # Under which the model's code may have made the names.
            return Asked(prompt, origin.cell, origin.run, follows)
        standing = conversation.reruns.standing(origin.cell, origin.run, self.namespace)
        in_effect = tuple(dict.fromkeys(name for names in standing.values() for name in names))
        frames = await on_caller(partial(frame_outlines, self.namespace))
        return Asked(prompt, origin.cell, origin.run, follows, frames, in_effect)


def _follow_cells(shell: Any, steps: Steps) -> None:
    from IPython.core.inputtransformer2 import TransformerManager

    # Weakly, so that the shell does not keep old values alive once their conversation is over.
    reference = weakref.ref(steps)

    def before(info: Any) -> None:
        if (alive := reference()) is None:
            shell.events.unregister("pre_run_cell", before)
        elif code := _OURS.sub("", info.raw_cell or ""):
            with suppress(Exception):  # Such a cell does not run.
                alive.user_will_run(TransformerManager().transform_cell(code))

    def after(result: Any) -> None:
        if (alive := reference()) is None:
            shell.events.unregister("post_run_cell", after)
        elif result and result.info:
            alive.user_ran(_OURS.sub("", result.info.raw_cell or ""))

    shell.events.register("pre_run_cell", before)
    shell.events.register("post_run_cell", after)

"""A turn's place in the conversation: where it starts, what the model is told first, and what it leaves."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial

from ..context.fitting import Fitter
from ..core.events import Notice
from ..core.host import Origin
from ..core.messages import UserMessage
from ..core.text import counted
from ..sessions.session import Node, branch_to
from ..shield.screen import Screen
from ..shield.secrets import Secrets
from ..workspace.variables import Workspace
from .conversation import Conversation
from .record import Record

RESTARTED = "The kernel has restarted, so the variables from earlier turns are gone unless listed as new."
_STILL_WITHHELD = "The Shield withholds earlier turns from the model until the protected data is loaded."
_TAGS_TOKENS = 30
_END = "\n</context>\n\n"
_BLOCKS = re.compile(f"(?:<context>\n.*?{_END}){{1,2}}", re.DOTALL)


@dataclass
class Placement:
    """`workspace` holds the variables that the model is told of. `position` is that of the turn's request."""

    conversation: Conversation
    workspace: Workspace | None
    secrets: Secrets
    screen: Screen
    record: Record
    reminder: str = ""
    position: int = 0
    node: Node | None = None
    _latest_before: Node | None = None

    async def begin(self, message: UserMessage, origin: Origin, fitter: Fitter) -> None:
        """What changed goes at the end of the conversation, so that its start stays cacheable."""
        conversation, tree = self.conversation, self.conversation.session.tree
        room = min(fitter.spare(message), fitter.budget.prompt // 3) - _TAGS_TOKENS
        room -= fitter.count(self.reminder)
        redone = conversation.history.redone(tree.branch, origin)
        parent = redone[0].parent if redone else tree.head
        context = []
        for part in await self._context(parent, origin):
            context.append(fitter.within(self.secrets.scrub(part), room))
            room -= fitter.count(context[-1])

        self._latest_before = tree.head
        text = _reminded(with_context(context, message.text), self.reminder)
        told = UserMessage(self.secrets.scrub(text), message.images)
        self.node = conversation.begin(told, parent, origin)
        self.position, conversation.retell = len(conversation.messages) - 1, False
        self.record.presentation.send_to(partial(conversation.session.show, self.node))
        if later := len(redone[1:]):
            turns = counted(later, "later turn was", "later turns were")
            self.record.emit(Notice(f"This cell's turn is redone, so {turns} set aside."))
        if conversation.past.hides(tree.branch):
            self.record.emit(Notice(_STILL_WITHHELD, "warning"))

    def withdraw(self) -> None:
        """Leave the conversation as it was before this turn."""
        self.conversation.move(self._latest_before)
        if self.node and self.node.parent is not self._latest_before:
            self.record.emit(Notice("Nothing was answered, so the conversation is as it was."))

    def end(self) -> None:
        conversation, session = self.conversation, self.conversation.session
        if self.node and (step := conversation.history.steps.get(self.node)) and step.changes.effects:
            session.set_changed(self.node, [self.screen.showable(name) for name in step.changes.effects])
        conversation.note_shield()
        if session.unsaved:
            self.record.emit(Notice(session.unsaved, "warning"))

    async def _context(self, parent: Node | None, origin: Origin) -> list[str]:
        """The most important first, as a small window cuts the rest."""
        conversation, screen, tree = self.conversation, self.screen, self.conversation.session.tree
        if retell := conversation.retell or parent is not tree.head:
            conversation.briefing = ""
            if self.workspace:
                self.workspace.forget()
        conversation.retell = True  # Until the message is in the conversation.
        restarted = self.workspace and parent and parent.kernel != conversation.history.kernel
        values = None if screen.level == "strict" else self.workspace.namespace if self.workspace else {}
        note = conversation.history.note(
            tree.set_aside(parent), branch_to(parent), origin.cell, values, conversation.quote
        )
        briefing, conversation.briefing = conversation.briefing, screen.briefing()
        return [
            RESTARTED if restarted else "",
            screen.outgoing(UserMessage(note)).text,
            conversation.briefing if conversation.briefing != briefing else "",
            self._opening(parent) if retell or not conversation.history.steps else "",
            *conversation.untold,
            await screen.context(self.workspace.changes if self.workspace else str),
        ]

    def _opening(self, parent: Node | None) -> str:
        """What SessionStart hooks said, unless the model can still see it."""
        conversation = self.conversation
        text = conversation.past.result(*conversation.opening)
        end = sum(len(node.messages) for node in branch_to(parent))
        seen = any(text in each.text for each in conversation.messages[conversation.compaction.start : end])
        return "" if seen else text


def _reminded(text: str, reminder: str) -> str:
    """The reminder ends the last block of context. Before an attachment, a small model has forgotten it."""
    blocks = _BLOCKS.match(text)
    if not (blocks and reminder):
        return with_context([reminder], text)
    end = blocks.end() - len(_END)
    return f"{text[:end]}\n\n{reminder}{text[end:]}"


def with_context(parts: list[str], text: str) -> str:
    context = "\n\n".join(filter(None, parts)).replace("</context>", "<\\/context>")
    return f"<context>\n{context}{_END}{text}" if context else text

"""One turn, in its five stages."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import cast

from ..context.fitting import Compacted
from ..core.errors import AgentError, MalformedToolCall, PromptTooLong
from ..core.events import Notice, Started, Usage
from ..core.host import Origin
from ..core.messages import AssistantMessage, UserMessage
from ..core.model import Reply
from ..core.settings import AgentSettings
from ..shield.screen import Screen
from ..shield.secrets import Secrets
from .conversation import Conversation
from .exit import GuardedModel
from .input_gate import InputGate
from .lifecycle import Lifecycle, outlasting_stop
from .limits import allowed_rounds
from .nudges import nudge
from .output_gate import OutputGate
from .pipeline import Pipeline
from .placement import Placement
from .record import Record
from .requests import Requests


@dataclass
class Turn:
    settings: AgentSettings
    conversation: Conversation
    model: GuardedModel
    input_gate: InputGate
    placement: Placement
    requests: Requests
    pipeline: Pipeline
    output_gate: OutputGate
    hooks: Lifecycle
    secrets: Secrets
    screen: Screen
    record: Record

    async def run(self, prompt: str, origin: Origin) -> None:
        self.record.emit(Started(self.model.info.name, self.settings.mode, self.screen.level))
        try:
            message = await self.input_gate.admit(prompt)
            await self.placement.begin(message, origin, self.requests.fitter)
            await self.work()
        except BaseException as error:
            self._salvage(error)
        await self._tear_down()

    async def work(self) -> None:
        """The rounds and the final reply, which are all that a subagent's turn has."""
        for _ in allowed_rounds(self.settings, self.model.info, self.conversation, self.record):
            if (reply := await self._request()) is None:
                continue
            if reply.message.tool_calls:
                await self.pipeline.run(reply.message.tool_calls, self.conversation.add)
            elif told := self._nudge(reply):
                self.conversation.add(told)
            else:
                self._settle(reply)
                return

    async def compact(self, focus: str) -> Compacted:
        """Summarize the conversation, in place of a turn."""
        focus = await self.screen.prompt(self.secrets.scrub(focus))
        compacted = await self.requests.fitter.compact(focus)
        self.requests.note_context_left()
        return compacted

    def _nudge(self, reply: Reply) -> UserMessage | None:
        """A replay has said all that was recorded, whatever a nudge drew from the model included."""
        is_live = not any(observer.model for observer in self.pipeline.observers)
        return nudge(self.conversation.messages) if is_live and reply.finish == "stop" else None

    async def _request(self) -> Reply | None:
        """The next reply, or None if the model has to try again."""
        self.record.check_not_stopped()
        try:
            reply = await self.requests.reply(self.placement.position, self.output_gate.hold)
        except MalformedToolCall as error:
            self.conversation.add(
                UserMessage(f"Your tool call was rejected: {error}\nSend a corrected call.")
            )
            self.record.spent(Usage())
            self.record.emit(Notice("The provider rejected the model's tool call. Asking it again."))
            return None
        try:
            await self.output_gate.release(reply.message)
            self.conversation.add(said := self.screen.outgoing(reply.message))
            self._tell_observers(cast(AssistantMessage, said))
            self.conversation.untold.clear()
            self.requests.note_context_left()
        finally:
            self.record.spent(reply.usage)
        return reply

    def _tell_observers(self, message: AssistantMessage) -> None:
        """A reply that the Shield blocked is given as it was shown."""
        if self.screen.shield:
            from ..shield.history import WITHHELD

            message = replace(message, text=WITHHELD) if self.record.unfinished_text == WITHHELD else message
        for observer in self.pipeline.observers:
            observer.replied(message)

    def _settle(self, reply: Reply) -> None:
        if reply.finish == "length":
            self.record.conclude(
                "output_limit", "The reply was cut off at the output limit. Ask to continue."
            )
        elif reply.finish == "refused":
            self.record.conclude("refused", "The model or its provider declined to answer.")
        elif not reply.message.text.strip():
            self.record.emit(Notice("The model ended the turn without an answer.", "warning"))

    def _salvage(self, error: BaseException) -> None:
        """After a failure, the history holds what the user saw. A prompt that got nothing is withdrawn."""
        self.record.fail(error)
        node = self.placement.node
        if node and (said := self.record.unfinished_text):
            self.conversation.add(AssistantMessage(f"{said}\n\n[This reply was cut off.]"))
            self.conversation.untold.clear()
        elif node and not node.answered:
            self.placement.withdraw()
        if not (isinstance(error, PromptTooLong) or (node and node.answered)):
            self.input_gate.put_back()

    async def _tear_down(self) -> None:
        ending = asyncio.create_task(self._end_observers())
        while not ending.done():
            with suppress(asyncio.CancelledError):  # Stop does not cut it short.
                await asyncio.wait([ending])
        ending.result()
        self.placement.end()
        await outlasting_stop(self._fire_last_hooks(), stopped=self.record.stopped)

    async def _end_observers(self) -> None:
        for observer in self.pipeline.observers:
            try:
                await observer.ended(self.record.stop_reason)
            except AgentError as error:
                self.record.fail(error)

    async def _fire_last_hooks(self) -> None:
        await self.hooks.fire("Usage", model=self.model.info.name, usage=asdict(self.record.usage))
        await self.hooks.fire("Stop", stop_reason=self.record.stop_reason)

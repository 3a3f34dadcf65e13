"""A model behind an endpoint: one request, attempted until there is a whole reply or a reason why not."""

from __future__ import annotations

import asyncio
import random
import secrets
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ..core.events import Emit, Notice, Retracted, Status, Usage
from ..core.messages import AssistantMessage, Message, Opaque, ToolCall
from ..core.model import ModelInfo, Reply, Request
from ..core.settings import AgentSettings
from .corrections import EFFORT_FIELDS, correct, lower_cap
from .explanations import explain, sentence, too_long
from .failures import Failure, Kind
from .keys import Credential
from .prices import CatalogEntry
from .resolution import Endpoint, Target
from .table import LOCAL, Quirks
from .windows import PromptSizer, ServedWindow
from .wire import WIRES
from .wire.anthropic import thinking_budget
from .wire.draft import Counts, Draft, DraftCall, Finish
from .wire.encoding import Encoder
from .wire.outgoing import Outgoing

if TYPE_CHECKING:
    from .transport import Transport

FIRST_WAIT = 0.5
LONGEST_WAIT = 60.0

_RETRIES: dict[Kind, tuple[int, str]] = {
    "busy": (5, "The server is busy"),
    "broken": (2, "The reply broke off"),
    "unreachable": (2, "The server cannot be reached"),
    "stalled": (1, "The reply stalled"),
}
_MOST_CORRECTIONS = 8
# On a CPU it reads a long prompt for minutes, perhaps after another kernel's.
_LOCAL_STALL_SECONDS = 1800.0


@dataclass
class ModelFacts:
    """What has been found out about one model at one endpoint. It outlives a turn."""

    quirks: Quirks
    listing: CatalogEntry | None
    served: ServedWindow = field(default_factory=ServedWindow)
    asked: bool = False
    sizer: PromptSizer = field(default_factory=PromptSizer)
    encoder: Encoder = field(default_factory=Encoder, repr=False)


class _CallIds:
    """Gives each call an id of its own: servers leave ids out, and repeat them.

    It remembers the ids in the last history, since the next one mostly begins with it.
    """

    def __init__(self) -> None:
        self._history: tuple[Message, ...] = ()
        self._taken: set[str] = set()

    def settle(self, drafts: Sequence[DraftCall], out: Outgoing) -> tuple[ToolCall, ...]:
        if not all(draft.name for draft in drafts):
            raise Failure("bad_call", "The call named no tool.")
        self._catch_up(out.request.messages)
        calls: dict[str, ToolCall] = {}
        for draft in drafts:
            is_new = draft.id and draft.id not in self._taken and draft.id not in calls
            call_id = draft.id if is_new else f"call_{secrets.token_hex(8)}"
            calls[call_id] = ToolCall(call_id, draft.name, out.received(draft.name, draft.arguments))
        return tuple(calls.values())

    def _catch_up(self, history: tuple[Message, ...]) -> None:
        if history[: len(self._history)] != self._history:
            self._history, self._taken = (), set()
        for message in history[len(self._history) :]:
            if isinstance(message, AssistantMessage):
                self._taken.update(call.id for call in message.tool_calls)
        self._history = history


@dataclass
class RemoteModel:
    """`report` is told how each request ended: with a failure, or None. `keys` gives what to hide.

    `renew` is told that the key was refused, and whether for the first time. It says if it found another.
    """

    info: ModelInfo
    target: Target
    endpoint: Endpoint
    credential: Credential = field(repr=False)
    transport: Transport
    facts: ModelFacts
    settings: AgentSettings
    report: Callable[[Failure | None], None]
    renew: Callable[[RemoteModel, bool], Awaitable[bool]] = field(repr=False)
    keys: Callable[[], Collection[str]] = field(repr=False)
    _call_ids: _CallIds = field(default_factory=_CallIds, repr=False)

    async def complete(self, request: Request, emit: Emit) -> Reply:
        served, sizer = self.facts.served, self.facts.sizer
        if served.truncates and self.info.window and sizer.would_be_cut(request, self.info.window):
            raise too_long(self.target, sizer.estimate(request), self.info.window, served.truncates)
        quirks, cap = self.facts.quirks, request.max_output_tokens
        corrections, retried, short_of_credit = 0, 0, False
        renewed = False
        while True:
            out = self._outgoing(request, quirks, cap)
            draft = Draft(emit, {tool.name for tool in request.tools}, text_calls=quirks.text_calls)
            sent = self.credential
            try:
                reply = await self._attempt(out, draft)
            except Failure as failure:
                if failure.kind == "flagged":
                    draft.refusal = failure.detail
                    return self._reply(out, draft, "refused")
                if failure.kind == "forbidden" and not self.credential:
                    failure.kind = "auth"
                refused = failure.kind == "auth" and not draft.shown
                # A subagent that shares this model may have renewed the key meanwhile.
                if refused and (self.credential is not sent or await self.renew(self, not renewed)):
                    renewed = True
                    continue
                corrected = smaller = None
                if corrections < _MOST_CORRECTIONS:
                    corrected = correct(failure, quirks, request, WIRES[quirks.wire].head(out))
                    smaller = lower_cap(failure, out.cap)
                    short_of_credit |= bool(smaller) and failure.kind == "quota"
                again = corrected or smaller or _is_transient(failure, retried, self.endpoint)
                if draft.shown and (again or failure.kind in ("bad_call", "too_long")):
                    emit(Retracted())
                if not again:
                    self.report(failure)
                    # A server that is down, or wants a key, could not tell its window either.
                    self.facts.asked = False
                    waited = f"{self._stall_seconds:g} s (from {self.settings.source('stall_seconds')})"
                    raise explain(
                        failure, self.target, self.endpoint, self.credential, self.keys(), waited
                    ) from None
                if corrected or smaller:
                    quirks, cap, corrections = corrected or quirks, smaller or cap, corrections + 1
                else:
                    await _wait_to_retry(failure, retried, emit)
                    retried += 1
            else:
                self._keep(out, emit)
                if short_of_credit and reply.finish == "length":
                    emit(Notice(f"The account's credit covered only {cap:,} tokens of reply.", "warning"))
                self.report(None)
                return reply

    async def _attempt(self, out: Outgoing, draft: Draft) -> Reply:
        wire = WIRES[out.quirks.wire]
        reader, body = wire.reader(draft), self.facts.encoder.body(wire, out)
        try:
            done = await self.transport.stream(
                wire.path, body, reader, draft.bursts.flush, self._stall_seconds
            )
            self._check_not_cut(out.request, draft)
            return self._reply(out, draft, reader.finish(done))
        finally:
            draft.bursts.flush()

    @property
    def _stall_seconds(self) -> float:
        slow = self.target.provider is LOCAL and not self.settings.each("stall_seconds")
        return _LOCAL_STALL_SECONDS if slow else self.settings.stall_seconds

    def _outgoing(self, request: Request, quirks: Quirks, cap: int | None) -> Outgoing:
        cap = cap or WIRES[quirks.wire].default_cap
        if cap and quirks.largest_cap:
            cap = min(cap, quirks.largest_cap)
        origin = f"{quirks.wire} {self.target.endpoint or 'local'} {self.target.model}"
        effort = quirks.effort or self.settings.reasoning_effort
        return Outgoing(request, self.target.model_as_sent, origin, quirks, cap, effort)

    def _check_not_cut(self, request: Request, draft: Draft) -> None:
        served, sizer = self.facts.served, self.facts.sizer
        if not served.truncates:
            return
        if draft.counts and sizer.was_cut(request, draft.counts, served.window):
            if draft.shown:
                draft.emit(Retracted())
            limit = served.window or draft.counts.input
            raise too_long(self.target, sizer.estimate(request), limit, served.truncates)
        if draft.counts:
            sizer.note(request, draft.counts)
        elif not (draft.shown or draft.calls):
            raise Failure("broken", f"It was empty, as when the prompt does not fit. {served.truncates}")

    def _reply(self, out: Outgoing, draft: Draft, finish: Finish) -> Reply:
        # A reply that was cut off runs nothing: even its whole calls may be half of a plan.
        calls = self._call_ids.settle(draft.calls, out) if finish == "stop" else ()
        opaque = Opaque(out.origin, draft.opaque) if draft.opaque else None
        message = AssistantMessage("".join(draft.text), "".join(draft.reasoning), calls, opaque)
        counts = draft.counts or Counts(0, 0)
        usage = Usage(counts.input, counts.output, counts.cache_read, self._cost(draft))
        return Reply(message, finish, usage, draft.refusal and sentence(draft.refusal, self.keys()))

    def _cost(self, draft: Draft) -> float | None:
        provider, listing, counts = self.target.provider, self.facts.listing, draft.counts
        if provider is LOCAL:
            return 0.0
        if counts and provider.reports_cost and counts.cost is not None:
            return counts.cost
        return listing.cost(counts) if counts and listing else None

    def _keep(self, out: Outgoing, emit: Emit) -> None:
        """Remember corrections only once they have worked, and tell of those that change the answer."""
        before, quirks = self.facts.quirks, out.quirks
        self.facts.quirks = replace(quirks, unsigned_round=False) if quirks.unsigned_round else quirks
        name = self.info.name
        if before.images != quirks.images or before.refused_images != quirks.refused_images:
            emit(Notice(f"`{name}` did not take an image, so it was told in words that one was there."))
        if self.settings.reasoning_effort and (quirks.dropped - before.dropped) & EFFORT_FIELDS:
            emit(Notice(f"`{name}` does not take this `reasoning_effort`, so it was left out.", "warning"))
        elif quirks.thinking_budget and not before.thinking_budget:
            tokens = thinking_budget(out)
            emit(Notice(f"`{name}` takes no `reasoning_effort`, so it may think for {tokens:,} tokens."))
        elif quirks.effort != before.effort:
            asked = self.settings.reasoning_effort
            emit(Notice(f"`{name}` has no effort `{asked}`, so `{quirks.effort}` is used.", "warning"))


async def _wait_to_retry(failure: Failure, retried: int, emit: Emit) -> None:
    """Count down to the next attempt. Call it only if `_is_transient`."""
    most, cause = _RETRIES[failure.kind]
    # Kernels that were refused together should not all come back together.
    wait = (
        FIRST_WAIT * 2**retried * random.Random().uniform(1, 1.25) if failure.wait is None else failure.wait
    )
    cause = "Rate limited" if failure.status == 429 else cause
    emit(Status(f"{cause}. Retry {retried + 1} of {most}", countdown=wait))
    await asyncio.sleep(wait)


def _is_transient(failure: Failure, retried: int, endpoint: Endpoint) -> bool:
    # A server on this machine that is not running won't be in a second, either.
    if failure.kind not in _RETRIES or (failure.kind == "unreachable" and endpoint.loopback):
        return False
    return retried < _RETRIES[failure.kind][0] and (failure.wait or 0) <= LONGEST_WAIT

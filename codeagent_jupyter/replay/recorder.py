"""Writes each finished turn into a recording."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from pathlib import Path

from ..core.errors import AgentError
from ..core.events import Notice, StopReason
from ..core.messages import AssistantMessage
from ..core.tools import FinishedCall
from ..system.files import write_atomically
from ..system.loop import on_caller
from . import variables
from .observing import CallObserver, CellTurns, TurnStart, trimmed_prompt
from .recording import MOST_BYTES, Ending, RecordedCall, RecordedReply, RecordedTurn, parse, read, to_bytes
from .results import DESCRIBES, computed, digest, figures, is_drawn, storable, written


class Recorder:
    """Adds to the recording at `path`, or starts one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.turns: list[RecordedTurn] = []
        self._data = b""
        self._cells = CellTurns()
        self._latest: RecordedTurn | None = None
        self._catch_up()
        if not self.turns:
            self._save([])

    async def observe(self, start: TurnStart, model: str) -> TurnRecorder:
        observer = TurnRecorder(self, start, model, self._cells.place(start.origin))
        # Under Strict the model's code may have made the names.
        if start.shield != "strict":
            observer.frames = await on_caller(partial(variables.outlines, start.namespace))
        if start.shield == "off":
            observer.scalars = await on_caller(partial(variables.scalars, start.namespace))
            observer.assignments = variables.assignments(start.step.workspace.shell, start.scrub)
        return observer

    def put(self, turn: RecordedTurn, place: Hashable, start: TurnStart) -> None:
        """Replace the turn that this one redoes, or else add it where the notebook has it."""
        self._catch_up()
        free = self._cells.free(self.turns, place, start)
        old = next((t for t in free if t is self._cells.taken.get(place) or _redoes(turn, t)), None)
        if old:
            self._save([turn if each is old else each for each in self.turns])
        else:
            after = (n for n, t in enumerate(self.turns, 1) if t is self._latest or t.id == turn.follows)
            at = max(after, default=len(self.turns))
            self._save([*self.turns[:at], turn, *self.turns[at:]])
        self._cells.taken[place] = self._latest = turn

    def remove(self, unwanted: Callable[[RecordedTurn], bool], backup: Path) -> int:
        """Take turns out of the file, and return how many. If any go, `backup` gets the file as it was."""
        self._catch_up()
        kept = [turn for turn in self.turns if not unwanted(turn)]
        if removed := len(self.turns) - len(kept):
            try:
                backup.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                backup.touch(mode=0o600)
                write_atomically(backup, self._data)
            except OSError as error:
                raise AgentError(
                    f"{self.path} still holds protected data, because no copy of it could be kept in "
                    f"{backup.parent}: {error.strerror}. Do not share it."
                ) from None
            self._save(kept)
        return removed

    def _catch_up(self) -> None:
        """The user, git or another kernel may have changed the file."""
        data = read(self.path) if self.path.exists() else b""
        if data != self._data:
            known = list(self.turns)
            found = parse(data, str(self.path)) if data.strip() else []
            # Places hold turns by identity, so a turn that is unchanged stays the same object.
            self.turns = [known.pop(known.index(turn)) if turn in known else turn for turn in found]
            self._data = data

    def _save(self, turns: list[RecordedTurn]) -> None:
        data = to_bytes(turns)
        if len(data) > MOST_BYTES:
            raise AgentError(f"{self.path} would pass {MOST_BYTES // 1_000_000} MB. Record to another file.")
        try:
            write_atomically(self.path, data)
        except OSError as error:
            raise AgentError(f"The recording {self.path} cannot be written: {error.strerror}.") from None
        self.turns, self._data = turns, data


def _redoes(new: RecordedTurn, old: RecordedTurn) -> bool:
    """Between two cells with ids, a prompt is the same turn only at the same point of the conversation."""
    if new.cell and old.cell == new.cell:
        return True
    same_place = not (new.cell and old.cell) or old.follows == new.follows
    return same_place and trimmed_prompt(old.prompt) == new.prompt


class TurnRecorder(CallObserver):
    """Records one turn. `frames` and `scalars` are the variables as it began."""

    def __init__(
        self,
        recorder: Recorder,
        start: TurnStart,
        model: str,
        place: Hashable,
        parent: TurnRecorder | None = None,
    ) -> None:
        super().__init__(start, parent)
        self.frames: Mapping[str, str] = {}
        self.scalars: Mapping[str, object] = {}
        self.assignments: Mapping[str, variables.Assignment] = {}
        self._recorder = recorder
        self._model_name = model
        self._place = place
        self._attached: dict[str, RecordedCall] = {}
        self._replies: list[tuple[AssistantMessage, dict[str, RecordedCall]]] = []
        self._subagents: dict[str, TurnRecorder] = {}

    def for_subagent(self, call_id: str) -> TurnRecorder:
        inner = TurnRecorder(self._recorder, self._start, self._model_name, self._place, self)
        return self._subagents.setdefault(call_id, inner)

    def replied(self, message: AssistantMessage) -> None:
        self._replies.append((message, {}))

    def after_call(self, call: FinishedCall) -> None:
        start, call_id = self._start, call.call.id
        calls = self._attached if call.attached else self._replies[-1][1]
        text = computed(call, ran=call_id in self._ran)
        inner = self._subagents.pop(call_id, None)
        replies = inner._written_replies() if inner else []
        calls[call_id] = written(call, text, start.scrub).model_copy(update={"subagent": replies})
        if call_id in self._ran:
            self._reads.append(partial(self._add_data, call, calls[call_id]))

    def _add_data(self, call: FinishedCall, recorded: RecordedCall) -> None:
        """A description and a picture are compared by the variables that they were made from."""
        start, arguments = self._start, recorded.rewritten or recorded.arguments
        assert isinstance(arguments, dict)
        describes = recorded.tool == DESCRIBES and recorded.status == "ok"
        # A digest of protected data could be guessed at, value by value.
        if start.shield == "off":
            code = self._ran[call.call.id] if is_drawn(call.result) else None
            names = [str(arguments["name"])] if describes else variables.named_in(code or "", start.namespace)
            names += variables.files_read(code or "", start.namespace)
            found = variables.digests(names, start.namespace, start.scrub, texts=not describes)
            recorded.data = {
                name: each for name, each in storable(found, str).items() if start.scrub(name) == name
            }
        if describes and not recorded.data:
            recorded.figures = " ".join(figures(call.result, start.scrub, cells=start.shield == "off"))

    async def ended(self, reason: StopReason) -> None:
        start = self._start
        unfinished = Notice(
            f"This turn did not finish, so it is not in `{self._recorder.path.name}`.", "warning"
        )
        if reason == "error" or reason == "interrupted":
            start.host.emit(unfinished)
            return
        try:
            if names := start.listed(start.step.owed()):
                raise AgentError(
                    f"An earlier run of this cell changed {names}, and a replay of this run would not. "
                    "Load the data again, then run the cell again."
                )
            await self._read_variables()
            start.note_id(await asyncio.to_thread(self._save, reason))
        except AgentError as error:
            start.host.emit(Notice(f"This turn was not recorded. {error}", "warning"))
        except asyncio.CancelledError:  # Stop came just now.
            start.host.emit(unfinished)

    def _written_replies(self) -> list[RecordedReply]:
        scrub = self._start.scrub
        return [
            RecordedReply(text=storable(message.text, scrub), calls=[done[c.id] for c in message.tool_calls])
            for message, done in self._replies
        ]

    def _save(self, ending: Ending) -> str:
        start = self._start
        replies = self._written_replies() or [RecordedReply()]
        attached = sorted(self._attached.values(), key=lambda call: str(call.arguments))
        calls = [*attached, *(call for reply in replies for call in reply.calls)]
        prompt = start.recorded_prompt
        # With no call, the model knew only the outlines of the frames, and what it saw the user's cells set.
        said = "\n".join([prompt, *(reply.text for reply in replies)])
        used = {name: value for name, value in self.scalars.items() if _is_used(name, value, said)}
        frames, values = ({}, {}) if calls else storable([dict(self.frames), used], start.scrub)
        # A call's result vouches for what was computed, and not for a value that the model read in a cell.
        cells = {
            start.scrub(name): each.digest
            for name, each in self.assignments.items()
            if (each.is_literal or not calls)
            and (
                (each.is_recent and not calls)
                or any(_is_used(name, c, said) for c in (name, *each.constants))
            )
        }
        results = [(call.result, call.sha256, call.figures, call.data) for call in calls]
        turn = RecordedTurn(
            prompt=prompt,
            model="".join(c for c in start.scrub(self._model_name) if c.isprintable() and c != "`")[:200],
            id=digest(json.dumps([prompt, start.follows, frames, values, results]))[:8],
            follows=start.follows,
            cell=start.origin.cell,
            frames=frames,
            values=values,
            cells=cells,
            attached=attached,
            replies=replies,
            ending=ending,
        )
        self._recorder.put(turn, self._place, start)
        return turn.id


def _is_used(name: str, value: object, said: str) -> bool:
    """A text is recorded only if it was said anyway. One letter, such as `a`, is too likely just a word."""

    def is_said(word: str) -> bool:
        return len(word) > 1 and bool(re.search(rf"(?<![\w.]){re.escape(word)}(?!\w|\.\d)", said))

    return is_said(str(value)) or (type(value) is not str and (is_said(name) or f"`{name}`" in said))

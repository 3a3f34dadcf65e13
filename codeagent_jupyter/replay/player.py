"""Stands in for the model, for as long as every result is the recorded one."""

from __future__ import annotations

import asyncio
import json
import os
import secrets
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..core.errors import AgentError
from ..core.events import Emit, Notice, Option, Question, StopReason, Text, Usage
from ..core.host import as_command, ask
from ..core.messages import AssistantMessage, ToolCall
from ..core.model import ModelInfo, Reply, Request
from ..core.text import brief
from ..core.tools import FinishedCall
from ..system.loop import on_caller
from . import results, variables, version1
from .observing import CallObserver, CellTurns, TurnStart, trimmed_prompt
from .recording import MOST_BYTES, RecordedCall, RecordedTurn, parse, read


class Player:
    """A recording that is being replayed. `broken` holds the turns whose latest replay differed, by id."""

    def __init__(self, path: Path, turns: list[RecordedTurn]) -> None:
        self.path = path
        self.turns = turns
        self.cells = CellTurns()
        self.broken: dict[str, RecordedTurn] = {}
        self.confirmed: set[str] = set()

    @classmethod
    def load(cls, path: Path) -> Player:
        return cls(path, parse(read(path), str(path)))

    @classmethod
    def for_notebook(cls, path: Path, notebook: str) -> Player | None:
        """`path` is a recording, or a folder that may have one with the notebook's name."""
        if not path.is_dir():
            return cls.load(path)
        path /= f"{Path(notebook).stem}.yaml"
        return cls.load(path) if path.exists() else None

    async def replay(self, start: TurnStart) -> TurnPlayer | None:
        """None if the recording has no turn left for this prompt, and the user wants a live model."""
        place, prompt = self.cells.place(start.origin), start.recorded_prompt
        turns = [turn for turn in self.turns if trimmed_prompt(turn.prompt) == prompt]
        if free := self.cells.free(turns, place, start):
            return await TurnPlayer(self, free[0], start, place).begin()
        options = [Option("live", "Ask a live model", "For this turn only"), Option("cancel", "Cancel")]
        missing = f"This prompt is not in the recording `{self.path.name}`."
        if turns:
            options.insert(0, Option("again", "Replay it again"))
            missing = f"This prompt has been replayed as often as `{self.path.name}` has it."
        answer = await ask(start.host, Question("Ask a live model?", tuple(options), missing))
        if answer is None or answer.choice == "cancel":
            raise AgentError(
                f"{missing} Nothing was sent to a model. Run `{as_command('replay off')}` to ask one, or "
                f"`{as_command('record FILE')}` to add this turn to the recording."
            )
        return (
            await TurnPlayer(self, turns[-1], start, object()).begin() if answer.choice == "again" else None
        )

    def before(self, turn: RecordedTurn) -> Iterator[str]:
        """The ids of the turns that the model had behind it, latest first."""
        # Each is taken out once it is visited, since a file can make them follow each other in a ring.
        follows = {each.id: each.follows for each in self.turns}
        earlier = turn.follows
        while earlier and earlier != turn.id:
            yield earlier
            earlier = follows.pop(earlier, "")

    def wrote(self, name: str) -> bool:
        """Whether the file is as one of the recorded Write and Edit calls left it, so that it is ours."""
        with suppress(OSError, ValueError):
            path = Path(os.path.expanduser(name))
            if path.is_file() and path.stat().st_size <= MOST_BYTES:
                return path.read_text(encoding="utf-8-sig") in self._versions(name)
        return False

    def _versions(self, name: str) -> Iterator[str]:
        text = ""
        for call in (call for turn in self.turns for call in turn.calls() if call.status == "ok"):
            given = call.rewritten or call.arguments
            if not isinstance(given, dict) or given.get("file_path") != name:
                continue
            if call.tool == "Write":
                yield (text := str(given.get("content")).replace("\r\n", "\n"))
            elif call.tool == "Edit":
                yield (text := text.replace(str(given.get("old_string")), str(given.get("new_string"))))


class TurnPlayer(CallObserver):
    """The model of one replayed turn, and the observer that checks the results of its calls."""

    def __init__(
        self,
        player: Player,
        turn: RecordedTurn,
        start: TurnStart,
        place: Hashable,
        parent: TurnPlayer | None = None,
    ) -> None:
        super().__init__(start, parent)
        self.model = self
        self.reads_values = turn.version == 1
        given = (call.arguments for call in turn.attached if call.tool == results.DESCRIBES)
        self.described = [str(each.get("name")) for each in given if isinstance(each, dict)]
        self._player = player
        self._turn = turn
        self._place = place
        self._replies = deque(turn.replies)
        self._attached: list[FinishedCall] = []
        self._expected: dict[str, RecordedCall] = {}
        # Whatever differs in a subagent ends its parent too.
        self._differences: list[str] = parent._differences if parent else []
        self._begun = parent is not None
        self._failure = ""

    @property
    def info(self) -> ModelInfo:
        return ModelInfo(
            f"replay of {self._turn.model}", self._player.path.name, priced=True, kind="recording"
        )

    async def begin(self) -> TurnPlayer:
        """Label the turn, and check what an answer with no call rests on."""
        for label in self._labels():
            self._start.host.emit(label)
        if (self._turn.frames or self._turn.values or self._turn.cells) and self._start.shield != "strict":
            self._differences += await on_caller(lambda: list(self._changed_variables()))
        return self

    async def complete(self, request: Request, emit: Emit) -> Reply:
        if not self._begun:
            self._begun = True
            self._check_the_start()
        await self._check()
        texts: list[str] = []
        calls: list[ToolCall] = []
        while self._replies and not calls:
            reply = self._replies.popleft()
            if reply.text.strip():
                texts.append(f"\n\n{reply.text}" if texts else reply.text)
            for call in reply.calls:
                calls += self._proposals(call, emit)
        if self._failure and not calls:
            raise AgentError(self._failure)
        for text in texts:
            emit(Text(text))
        if not calls and (ending := self._turn.ending) != "done":
            emit(Notice(f"The recorded turn ended early: {ending.replace('_', ' ')}.", "warning"))
        return Reply(AssistantMessage("".join(texts), tool_calls=tuple(calls)), "stop", Usage())

    def refusal(self, call_id: str) -> str:
        call = self._expected.get(call_id)
        return "It was denied when this turn was recorded." if call and call.status == "denied" else ""

    def after_call(self, call: FinishedCall) -> None:
        if call.attached:
            self._attached.append(call)
        elif (then := self._expected.pop(call.call.id, None)) and call.status != "interrupted":
            self._compare(then, call)

    def for_subagent(self, call_id: str) -> TurnPlayer:
        call = self._expected[call_id]
        turn = self._turn.model_copy(update={"replies": call.subagent, "ending": "done"})
        inner = TurnPlayer(self._player, turn, self._start, self._place, self)
        if call.status == "error":
            # Its first sentence says that the subagent failed, which the turn will say again.
            inner._failure = call.result.partition(". ")[2] or "It failed when this was recorded."
        return inner

    async def ended(self, reason: StopReason) -> None:
        if reason in ("error", "interrupted"):
            return
        with suppress(asyncio.CancelledError):  # Stop came just now.
            await self._check()
            self._player.cells.taken[self._place] = self._turn
            self._player.broken.pop(self._turn.id, None)
            self._player.confirmed.add(self._turn.id)
            self._start.note_id(self._turn.id)

    def _labels(self) -> Iterator[Notice]:
        player, follows = self._player, self._turn.follows
        yield Notice(
            f"Replayed from `{player.path.name}`, which was recorded from `{self._turn.model}`. "
            "No model is asked. The calls really run."
        )
        if follows and follows not in player.confirmed and follows not in player.broken:
            text = (
                "When this was recorded it followed a turn that has not been replayed here, "
                "so whatever the answer takes from that turn is unchecked."
            )
            yield Notice(text, "warning")
        # Under Strict the model's code may have made the names.
        if self._start.shield != "strict" and (names := self._start.listed(self._start.step.standing)):
            text = f"This cell's last run changed {names}, and the recorded code is applied on top of that."
            yield Notice(text, "warning")

    def _proposals(self, call: RecordedCall, emit: Emit) -> Iterator[ToolCall]:
        given = call.arguments if isinstance(call.arguments, dict) else {}
        if call.tool == "AskUser":
            # The answer is part of what was recorded, like the prompt, so nobody is asked again.
            emit(Notice(f"When this was recorded, the agent asked: {given.get('question')}\n{call.result}"))
        elif call.tool != results.READS_BACK:
            call_id, path = f"replay_{secrets.token_hex(8)}", str(given.get("file_path"))
            if (call.tool, call.status) == ("Write", "ok") and self._player.wrote(path):
                # Write replaces only a file that has been read.
                yield ToolCall(f"{call_id}_read", "Read", json.dumps({"file_path": path}))
            self._expected[call_id] = call
            yield ToolCall(
                call_id, call.tool, call.arguments if isinstance(call.arguments, str) else json.dumps(given)
            )

    def _compare(self, then: RecordedCall, call: FinishedCall) -> None:
        # A subagent's own calls are compared, and its words are the recorded ones.
        if then.subagent and self._differences:
            return
        scrub, ran = self._start.scrub, call.call.id in self._ran
        if then.status == "denied" and not ran:
            return
        now = results.written(call, results.computed(call, ran=ran), scrub)
        found = results.call_difference(then, now)
        if not found and then.tool != "Agent":
            if self._turn.version == 1:
                found = version1.difference(then, call, scrub, ran=ran)
            else:
                found = results.result_difference(then, now)
        if not found and now.status != then.status:
            found = f"{now.tool} ended as `{then.status}` in the recording, and now as `{now.status}`."
            found += f"\n{call.result.value[:2_000]}" if call.result.is_error else ""
        if found:
            self._differences.append(found)
        else:
            self._reads.append(partial(self._compare_data, then, call))

    def _compare_data(self, then: RecordedCall, call: FinishedCall) -> None:
        scrub, namespace = self._start.scrub, self._start.namespace
        # If the call needed a variable that is gone, it has failed.
        present = [name for name in then.data if name in namespace or name.startswith(variables.FILE)]
        digests = results.storable(variables.digests(present, namespace, scrub), str)
        for name in present:
            if (now := digests.get(name, "another kind of value")) != then.data[name]:
                changes = results.diff(then.data[name], now)
                self._differences.append(f"{then.tool} was recorded with other data in `{name}`.\n{changes}")
        if (then.tool, then.status) != (results.DESCRIBES, "ok"):
            return
        figures = results.figures(call.result, scrub)
        if missing := results.first_missing(results.figures_in(then.figures), figures):
            self._differences.append(
                f"{then.tool} gave {missing} when this was recorded, and now it does not."
            )
        if self._turn.version == 1 and then.result != results.written(call, call.result.value, scrub).result:
            self._differences += filter(None, [version1.description_difference(then, figures, namespace)])

    def _changed_variables(self) -> Iterator[str]:
        turn, start = self._turn, self._start
        for name, now in results.storable(variables.outlines(start.namespace), start.scrub).items():
            then = turn.frames.get(name, now)
            if then != now and not (turn.version == 1 and version1.outline_holds(then, now)):
                yield f"`{name}` is not as the model was told.\n{results.diff(then, now)}"
        for name, now in results.storable(variables.scalars(start.namespace), start.scrub).items():
            if turn.values.get(name, now) != now:
                yield f"`{name}` was {turn.values[name]!r} when this was recorded, and has changed."
        for name, each in variables.assignments(start.step.workspace.shell, start.scrub).items():
            if name not in turn.values and turn.cells.get(name, each.digest) != each.digest:
                yield f"The cell that sets `{name}` is not as it was when this was recorded."

    def _check_the_start(self) -> None:
        player, scrub = self._player, self._start.scrub
        if broken := next(filter(None, map(player.broken.get, player.before(self._turn))), None):
            prompt = brief(broken.prompt, 80)
            text = f'It builds on an earlier turn, whose replay differed: "{prompt}". Run that cell again.'
            self._differences[:] = [text]
            return
        attached = {str(results.written(call, "", scrub).arguments): call for call in self._attached}
        recorded = {str(call.arguments): call for call in self._turn.attached}
        if attached.keys() != recorded.keys():
            changes = results.diff("\n".join(sorted(recorded)), "\n".join(sorted(attached)))
            self._differences.append(f"The prompt's @ attaches other things.\n{changes}")
            return
        for arguments, then in recorded.items():
            self._compare(then, attached[arguments])

    async def _check(self) -> None:
        await self._read_variables()
        if self._differences:
            if not any(earlier in self._player.broken for earlier in self._player.before(self._turn)):
                self._player.broken[self._turn.id] = self._turn
            self._player.confirmed.discard(self._turn.id)
            lines = ["The recorded answer is not shown, because it may not be true here.", *self._differences]
            raise AgentError("\n\n".join([*lines, _advice()]))


def _advice() -> str:
    return (
        f"To ask a live model, run `{as_command('replay off')}`. To record this turn again, "
        f"`{as_command('record FILE')}`."
    )

"""A conversation that writes its turns down as they go."""

from __future__ import annotations

import hashlib
import os
import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Literal, TypeAlias

from ..core.events import Event, to_keep
from ..core.messages import AssistantMessage, Message, UserMessage
from .journal import FORMAT, VERSION, Journal, Json, Scrub, from_line, message_to_json, to_line
from .tree import Node, Order, Tree, branch_to, in_place, numbers

Storage: TypeAlias = Literal["none", "presentation", "full"]

_LEAST_FIRST: tuple[Storage, ...] = ("none", "presentation", "full")
_FOR_THE_MODEL = ("message", "state", "result")
_KEPT_RESULT_CHARACTERS = 20_000_000
_OF_A_BRANCH = ("compaction", "measure")
_RESULT_ID = re.compile(r'(?<=ReadResult\(id=")r\d+(?=")')


def folder_of(home: Path, project: Path) -> Path:
    return home / "sessions" / hashlib.sha256(os.fsencode(project)).hexdigest()[:16]


@dataclass
class SessionFile:
    """`lines` and `size` cover the whole records. Any bytes after them are a line that was being written."""

    header: Json
    tree: Tree = field(default_factory=Tree)
    results: dict[str, Json] = field(default_factory=dict)
    shield: Json | None = None
    follows: str = ""
    lines: int = 0
    size: int = 0


class Session:
    """Change it only through its methods, each of which stores what it does. No file is made before a turn.

    `folder` is the project's, from `folder_of`. `follows` is the id of the notebook's session that was not
    resumed when this one began.
    """

    def __init__(self, folder: Path, project: Path, scrub: Scrub) -> None:
        self.id = secrets.token_hex(6)
        self._scrub = scrub
        self._storage: Storage = "full"
        self._journal = Journal(folder / f"{self.id}.jsonl")
        self._in_file = False
        self.shield: Json | None = None
        self.why_copied = ""
        self._copied: list[Json] = []
        header = {
            "format": FORMAT,
            "version": VERSION,
            "id": self.id,
            "time": _now(),
            "project": str(project),
        }
        self._take(SessionFile(header))

    def carry_on(self, contents: SessionFile, journal: Journal) -> None:
        """Become the session of a file that `journal` has claimed."""
        journal.continue_after(contents.lines, contents.size)
        self.id, self._journal, self._in_file = journal.path.stem, journal, True
        self._take(contents)

    def copy(self, contents: SessionFile, path: Path, why: str) -> None:
        """Become a copy of the session in a file that cannot be claimed."""
        with path.open("rb") as file:
            self._copied = [from_line(line) for line in islice(file, 1, contents.lines)]
        contents.header = self._header | {"copy_of": path.stem}
        self.why_copied = why
        self._take(contents)

    @property
    def path(self) -> Path | None:
        return self._journal.path if self._in_file else None

    @property
    def unsaved(self) -> str:
        """The warning for the user, while the file is behind."""
        return self._journal.unsaved

    def store(self, storage: Storage) -> None:
        """Once something has been left out, the file could not be read without it: so this only lessens."""
        self._storage = min(storage, self._storage, key=_LEAST_FIRST.index) if self._begun else storage

    def begin(
        self,
        prompt: str,
        message: UserMessage,
        earlier: Sequence[Node],
        *,
        kernel: str,
        cell: str,
        notebook: str,
        later: Sequence[Node] = (),
    ) -> Node:
        """Start a turn between `earlier` and `later`. It becomes the latest, and any others are set aside."""
        notebook = notebook or next((node.notebook for node in reversed(self.tree.nodes.values())), "")
        node = Node(0, None, prompt, _now(), kernel, cell, notebook, later=tuple(later))
        self._write(*self._place(node, earlier), *self._keep(message))
        return node

    def adopt(self, turn: Node, source: Session) -> None:
        """Add a copy of another session's turn at the end. No more of it is stored than was there."""
        results, self._begun = source.results, True
        self.store(source._storage)

        def renumbered(found: re.Match[str]) -> str:
            return self.keep_result(results[found[0]]) if found[0] in results else "gone"

        node = Node(0, None, turn.prompt, turn.time, turn.kernel, turn.cell, turn.notebook)
        self._write(*self._place(node, self.tree.order.turns))
        for message in turn.messages:
            is_ours = not isinstance(message, AssistantMessage)
            self.add(replace(message, text=_RESULT_ID.sub(renumbered, message.text)) if is_ours else message)
        for name, value in turn.state.items():
            if name not in _OF_A_BRANCH:
                self.set_state(name, value)
        for event in turn.events:
            self.show(node, event)
        if turn.changed:
            self.set_changed(node, turn.changed)

    def move(self, order: Order) -> None:
        """Make these the conversation's turns, and set aside any others."""
        self.tree.move(order)
        record: Json = {"type": "head", "turn": order.head and order.head.id}
        if order != Order.after(order.head):
            record |= {"branch": numbers(order.branch), "later": numbers(order.later)}
            self._migrate()
        self._write(record)

    def add(self, message: Message) -> None:
        """Add to the latest turn."""
        self._write(*self._keep(message))

    def set_state(self, name: str, value: Json, turn: Node | None = None) -> None:
        """Keep JSON with a turn, by default the last of the branch."""
        node, branch = turn or self._latest, self.tree.order.branch
        if name in _OF_A_BRANCH and node not in in_place(branch)[-1:]:
            value = value | {"branch": numbers(branch)}
        node.state[name] = self.tree.state[name] = value
        fields = {key: self._scrub(item) for key, item in value.items()}
        self._write({"type": "state", "turn": node.id, "name": name, "value": fields}, now=name != "measure")

    def show(self, node: Node, event: Json) -> None:
        fixed = ("type", "status", "stop_reason", "level", "usage")
        clean = {name: value if name in fixed else self._scrub(value) for name, value in event.items()}
        record = {"type": "event", "turn": node.id, "event": clean}
        lines = self._write(record, now=event.get("type") not in ("usage", "tool_preview"))
        node.shown += lines or [to_line(record)]

    def set_changed(self, node: Node, variables: list[str]) -> None:
        node.changed = variables
        self._write({"type": "changed", "turn": node.id, "variables": self._scrub(variables)})

    def keep_result(self, result: Json) -> str:
        """Keep the whole `text` of a result that was cut, and return its id."""
        self._begun = True
        self._result_count += 1
        result_id = f"r{self._result_count}"
        self.results[result_id] = result
        self._result_characters += len(result["text"])
        self._forget_old_results()
        clean = {name: self._scrub(value) for name, value in result.items()}
        # An attachment is cut before its turn begins.
        self._write(*self._opening(), {"type": "result", "id": result_id, "result": clean})
        return result_id

    def set_shield(self, description: Json | None) -> None:
        """Stored whatever the setting, once there is a file, which would else resume unshielded."""
        if description != self.shield:
            self.shield = description
            if self._in_file:
                self._journal.append({"type": "shield", "shield": description})

    def set_follows(self, earlier: str) -> None:
        self.follows = earlier
        self._write(*self._following())

    def rewrite(self, change: Callable[[Json], Json]) -> bool:
        """Change what is stored, and say whether the file differs. The turns in memory stay as they are."""
        self._copied = list(map(change, self._copied))
        return self._in_file and self._journal.rewrite(change)

    def close(self) -> None:
        self._journal.close()

    @property
    def _latest(self) -> Node:
        if not self.tree.order.branch:
            raise RuntimeError("No turn has begun.")
        return self.tree.order.branch[-1]

    def _place(self, node: Node, earlier: Sequence[Node]) -> list[Json]:
        """Put a new turn in the tree, and return the records that begin it."""
        node.id, node.parent = len(self.tree.nodes) + 1, earlier[-1] if earlier else None
        record: Json = {"type": "turn", "turn": node.id, "parent": node.parent and node.parent.id}
        if list(earlier) != branch_to(node.parent):
            node.earlier, record["earlier"] = tuple(earlier), numbers(earlier)
        if node.later:
            record["later"] = numbers(node.later)
        if node.earlier or node.later:
            self._migrate()
        self.tree.add(node, earlier)
        self._begun = True
        record |= {"time": node.time, "kernel": node.kernel, "cell": node.cell, "notebook": node.notebook}
        return [*self._opening(), record | {"prompt": self._scrub(node.prompt)}]

    def _migrate(self) -> None:
        """Version 1 is version 2 with no lists of turns. A file stays readable as that until it gets one."""
        if self._header["version"] < VERSION and self._storage != "none":
            with suppress(OSError):  # The turn's own records cannot be written either, and that is reported.
                self.rewrite(lambda record: record | {"version": VERSION} if record["n"] == 1 else record)
                self._header["version"] = VERSION

    def _take(self, contents: SessionFile) -> None:
        self._header, self.tree, self.shield = contents.header, contents.tree, contents.shield
        self.follows, self._begun = contents.follows, False
        self.results: dict[str, Json] = contents.results
        self._result_count = len(self.results)
        self._result_characters = sum(len(result["text"]) for result in self.results.values())
        self._forget_old_results()

    def _forget_old_results(self) -> None:
        while len(self.results) > 1 and self._result_characters > _KEPT_RESULT_CHARACTERS:
            self._result_characters -= len(self.results.pop(next(iter(self.results)))["text"])

    def _keep(self, message: Message) -> list[Json]:
        node = self._latest
        node.messages.append(message)
        self.tree.messages.append(message)
        if self._storage != "full":
            return []
        return [{"type": "message", "turn": node.id, **message_to_json(message, self._scrub)}]

    def _opening(self) -> list[Json]:
        if self._in_file or self._storage == "none":
            return []
        self._in_file = True
        copied, self._copied = self._copied, []
        shield = [{"type": "shield", "shield": self.shield}] if self.shield else []
        return [self._header, *copied, *shield, *self._following()]

    def _following(self) -> list[Json]:
        return [{"type": "follows", "session": self.follows}] if self.follows else []

    def _write(self, *records: Json, now: bool = True) -> list[bytes]:
        """Returns the lines stored. One that another always follows, and that records no act, can wait."""
        if self._storage == "presentation":
            records = tuple(record for record in records if record.get("type") not in _FOR_THE_MODEL)
        if self._in_file and self._storage != "none":
            lines = list(map(self._journal.hold, records))
            if now:
                self._journal.append()
            return lines
        if self._copied:
            self._copied += records
        return []


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def to_record(event: Event) -> Json:
    """What a session keeps of an event. `reading.events` turns it back."""
    return to_keep(event)

"""A conversation's turns, which write themselves down as they go.

Running a cell again starts a branch, and no branch is ever removed.
"""

from __future__ import annotations

import hashlib
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TypeAlias

from ..core.events import Event, ToolFinished, to_json
from ..core.messages import AssistantMessage, Message, UserMessage
from .journal import FORMAT, VERSION, Journal, Json, Scrub, from_line, message_to_json, to_line

Storage: TypeAlias = Literal["none", "presentation", "full"]

_LEAST_FIRST: tuple[Storage, ...] = ("none", "presentation", "full")
_FOR_THE_MODEL = ("message", "state", "result")
_KEPT_RESULT_CHARACTERS = 20_000_000


def folder_of(home: Path, project: Path) -> Path:
    return home / "sessions" / hashlib.sha256(os.fsencode(project)).hexdigest()[:16]


@dataclass(eq=False)
class Node:
    """One turn. `prompt` is what the user asked, and `kernel` tells apart the runs of Python that wrote.

    `messages` are for the model. `shown` holds the records of its events, unparsed since they are seldom
    wanted. `state` holds JSON by name, which later turns on the same branch inherit.
    """

    id: int
    parent: Node | None = field(repr=False)
    prompt: str
    time: str
    kernel: str
    cell: str = ""
    notebook: str = ""
    messages: list[Message] = field(default_factory=list, repr=False)
    shown: list[bytes] = field(default_factory=list, repr=False)
    state: dict[str, Any] = field(default_factory=dict, repr=False)
    changed: list[str] = field(default_factory=list)

    @property
    def events(self) -> list[Json]:
        return [from_line(line)["event"] for line in self.shown]

    @property
    def answered(self) -> bool:
        return any(isinstance(message, AssistantMessage) for message in self.messages)


class Tree:
    """`head` is the latest turn of the current branch, and `messages` and `state` are that branch's."""

    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        self.head: Node | None = None
        self.messages: list[Message] = []
        self.state: dict[str, Any] = {}

    @property
    def branch(self) -> list[Node]:
        """The current turns, oldest first."""
        return branch_to(self.head)

    def move(self, node: Node | None) -> None:
        """Make `node` the latest turn. None is the empty conversation."""
        self.head = node
        branch = self.branch
        self.messages = [message for each in branch for message in each.messages]
        self.state = {name: value for each in branch for name, value in each.state.items()}

    def add(self, node: Node) -> None:
        """Add a turn that has no messages yet, as the latest."""
        if node.parent is not self.head:
            self.move(node.parent)
        self.nodes[node.id] = self.head = node

    def set_aside(self, parent: Node | None) -> list[Node]:
        """The turns that a child of `parent` has not heard of. Older ones are in its past, or told there."""
        latest = parent.id if parent else 0
        return [self.nodes[number] for number in range(latest + 1, len(self.nodes) + 1)]


def branch_to(node: Node | None) -> list[Node]:
    """The turns that lead to this one, oldest first, and itself."""
    branch = []
    while node:
        branch.append(node)
        node = node.parent
    return branch[::-1]


@dataclass
class SessionFile:
    """`lines` and `size` cover the whole records. Any bytes after them are a line that was being written."""

    header: Json
    tree: Tree = field(default_factory=Tree)
    results: dict[str, Json] = field(default_factory=dict)
    shield: Json | None = None
    lines: int = 0
    size: int = 0


class Session:
    """Change it only through its methods, each of which stores what it does. No file is made before a turn.

    `folder` is the project's, from `folder_of`.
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
        self, prompt: str, message: UserMessage, parent: Node | None, *, kernel: str, cell: str, notebook: str
    ) -> Node:
        """Start a turn after `parent`. It becomes the latest."""
        notebook = notebook or next((node.notebook for node in reversed(self.tree.nodes.values())), "")
        node = Node(len(self.tree.nodes) + 1, parent, prompt, _now(), kernel, cell, notebook)
        self.tree.add(node)
        self._begun = True
        record = {"type": "turn", "turn": node.id, "parent": parent and parent.id, "time": node.time}
        where = {"kernel": kernel, "cell": cell, "notebook": notebook, "prompt": self._scrub(prompt)}
        self._write(*self._opening(), record | where, *self._keep(message))
        return node

    def move(self, node: Node | None) -> None:
        """Make `node` the latest turn, and set aside any after it. None is the empty conversation."""
        self.tree.move(node)
        self._write({"type": "head", "turn": node and node.id})

    def add(self, message: Message) -> None:
        """Add to the latest turn."""
        self._write(*self._keep(message))

    def set_state(self, name: str, value: Json) -> None:
        """Keep JSON with the latest turn."""
        node = self._latest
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

    def rewrite(self, change: Callable[[Json], Json]) -> bool:
        """Change what is stored, and say whether the file differs. The turns in memory stay as they are."""
        self._copied = list(map(change, self._copied))
        return self._in_file and self._journal.rewrite(change)

    def close(self) -> None:
        self._journal.close()

    @property
    def _latest(self) -> Node:
        if self.tree.head is None:
            raise RuntimeError("No turn has begun.")
        return self.tree.head

    def _take(self, contents: SessionFile) -> None:
        self._header, self.tree, self.shield = contents.header, contents.tree, contents.shield
        self._begun = False
        self.results = contents.results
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
        return [self._header, *copied, *shield]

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
    record = to_json(replace(event, displays=(), unsent=()) if isinstance(event, ToolFinished) else event)
    return {name: value for name, value in record.items() if name not in ("token", "unsent")}

"""Reading a session file, and resuming it."""

from __future__ import annotations

import functools
import json
import math
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from ..core.errors import AgentError
from ..core.events import Event
from ..core.host import as_command
from ..core.messages import AssistantMessage, ToolCall, ToolMessage
from .journal import FORMAT, VERSION, Journal, Json, Scrub, catch_up, from_line, message_from_json, typed
from .session import Session, SessionFile
from .tree import Node, Order

if TYPE_CHECKING:
    from pydantic import TypeAdapter

NO_RESULT = "The kernel stopped before this call gave a result. It may have run, wholly or in part."


class SessionError(AgentError):
    """A stored session cannot be used."""


class _Newer(Exception):
    pass


def resume(path: Path, project: Path, scrub: Scrub, obstacle: str = "") -> Session:
    """Carry on in the file. If there is an `obstacle` to that, carry on in a copy, which has a new id."""
    if unsaved := catch_up().get(path):
        raise SessionError(f"{unsaved} Resume it after that.")
    session, journal = Session(path.parent, project, scrub), Journal(path)
    obstacle = obstacle or journal.claim()
    try:
        contents = read(path)
    except BaseException:
        journal.close()
        raise
    if obstacle:
        session.copy(contents, path, obstacle)
    else:
        session.carry_on(contents, journal)
    return session


def read(path: Path) -> SessionFile:
    try:
        with path.open("rb", buffering=1 << 20) as file:
            first = file.readline()
            reader = _RecordReader(SessionFile(header(path, first), lines=1, size=len(first)))
            for line in file:
                reader.take(path, line)
    except OSError as error:
        raise SessionError(f"{path} cannot be read: {error.strerror}.") from None
    return reader.finish()


def header(path: Path, line: bytes) -> Json:
    try:
        found = json.loads(line)
        if typed(found, "format", str) != FORMAT:
            raise ValueError
        version = typed(found, "version", int)
    except (ValueError, AttributeError, RecursionError):
        raise _damaged(path, 1, "it is not the start of a session") from None
    if version > VERSION:
        raise _newer(path, f"is in format {version}, and this release reads up to {VERSION}")
    return dict(found)


class _RecordReader:
    def __init__(self, contents: SessionFile) -> None:
        self._contents = contents
        self._nodes = contents.tree.nodes
        self._head: Node | Order | None = None
        self._waiting: dict[int, list[ToolCall]] = {}

    def take(self, path: Path, line: bytes) -> None:
        contents = self._contents
        number = contents.lines + 1
        try:
            record = from_line(line)
        except (ValueError, RecursionError):
            if line.endswith(b"\n"):
                raise _damaged(path, number, "it is not JSON") from None
            return
        try:
            if record["n"] != number:
                raise ValueError("a line before it was lost or added")
            self._apply(record, line)
        except _Newer as kind:
            raise _newer(
                path, f"has a `{kind}` record at line {number}, which this release does not know"
            ) from None
        except ValueError as error:
            raise _damaged(path, number, str(error)) from None
        except (KeyError, TypeError, AttributeError):
            raise _damaged(path, number, "it is not a whole record of this session") from None
        contents.lines = number
        contents.size += len(line)

    def finish(self) -> SessionFile:
        for number, calls in self._waiting.items():
            results = (ToolMessage(call.id, call.name, NO_RESULT, is_error=True) for call in calls)
            self._nodes[number].messages.extend(results)
        self._contents.tree.move(self._head if isinstance(self._head, Order) else Order.after(self._head))
        return self._contents

    def _apply(self, record: Json, line: bytes) -> None:
        match record["type"]:
            case "event":
                typed(record, "event", dict)
                self._nodes[record["turn"]].shown.append(line)
            case "message":
                self._message(self._nodes[record["turn"]], record)
            case "state":
                self._nodes[record["turn"]].state[typed(record, "name", str)] = typed(record, "value", dict)
            case "turn":
                self._turn(record)
            case "head" if "branch" in record:
                self._head = Order(self._node(record["turn"]), *self._lists(record, "branch"))
            case "head":
                self._head = self._node(record["turn"])
            case "changed":
                self._nodes[record["turn"]].changed = list(map(str, typed(record, "variables", list)))
            case "result":
                typed(record["result"], "text", str)
                self._contents.results[typed(record, "id", str)] = record["result"]
            case "shield":
                self._contents.shield = None if record["shield"] is None else _shield(record)
            case "follows":
                self._contents.follows = typed(record, "session", str)
            case kind if record.get("optional") is not True:
                raise _Newer(str(kind)[:40])

    def _node(self, number: int | None) -> Node | None:
        return None if number is None else self._nodes[number]

    def _lists(self, record: Json, first: str) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
        above, below = (
            tuple(self._nodes[number] for number in typed(record, name, list, []))
            for name in (first, "later")
        )
        if len({*above, *below}) < len(above) + len(below):
            raise ValueError("it lists a turn twice")
        return above, below

    def _turn(self, record: Json) -> None:
        number = len(self._nodes) + 1
        if record["turn"] != number:
            raise ValueError("the turns are out of order")
        texts = (typed(record, name, str, "") for name in ("prompt", "time", "kernel", "cell", "notebook"))
        prompt, time, kernel, cell, notebook = texts
        parent = self._node(record["parent"])
        earlier, later = self._lists(record, "earlier")
        self._head = self._nodes[number] = Node(
            number, parent, prompt, time, kernel, cell, notebook, earlier=earlier or None, later=later
        )

    def _message(self, node: Node, record: Json) -> None:
        message, waiting = message_from_json(record), self._waiting.get(node.id)
        if isinstance(message, ToolMessage):
            if not waiting or waiting.pop(0).id != message.call_id:
                raise ValueError("it is the result of a call that was not made")
        elif waiting:
            raise ValueError("the result of the call before it is missing")
        elif isinstance(message, AssistantMessage):
            self._waiting[node.id] = list(message.tool_calls)
        node.messages.append(message)


def _shield(record: Json) -> Json:
    """The Shield checks the policy itself."""
    shield = typed(record, "shield", dict)
    typed(shield, "policy", dict)
    if shield["code_ran_at"] is not None and not math.isfinite(typed(shield, "code_ran_at", float)):
        raise ValueError("`code_ran_at` is not a time")
    if not all(type(name) is str for name in typed(shield, "indexed", list, [])):
        raise ValueError("`indexed` is not a list of names")
    return shield


def _damaged(path: Path, line: int, why: str) -> SessionError:
    return SessionError(
        f"{path} is damaged at line {line}: {why}. The file is left as it is. "
        f"`{as_command('sessions')}` lists the others."
    )


def _newer(path: Path, what: str) -> SessionError:
    return SessionError(f"{path} {what}. Upgrade codeagent-jupyter to resume it. The file is left as it is.")


def events(records: list[Json]) -> list[Event]:
    """The events again, less any that this release does not know."""
    kinds = {kind.type: kind for kind in get_args(Event)}
    found: list[Event] = []
    for record in records:
        with suppress(KeyError, TypeError, ValueError):
            found.append(_reader(kinds[record["type"]]).validate_python(record))
    return found


@functools.cache
def _reader(kind: type) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)

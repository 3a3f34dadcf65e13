"""What ran, in order, read from a session: each turn's calls, and the user's cells before it."""

from __future__ import annotations

import ast
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..core.events import Event, ToolFinished, ToolPreview, ToolStarted
from ..core.transcript import Transcript
from ..sessions import reading
from ..sessions.tree import Node, Tree
from ..workspace.history import cells_digest, failed_cells
from ..workspace.variables import Failure, users_code
from .failures import completed, from_traceback, with_magics
from .needs import Needs, as_python, assigned, is_repeated, loaded, statements

# They change nothing, and give nothing that a cell could show better.
_LOOKS = frozenset(
    {"Agent", "AskUser", "DescribeData", "EditNotebook", "Glob", "Grep", "Read", "ReadNotebook", "ReadResult"}
    | {"ReadPlot", "Remember", "Scratch", "Skill", "WebFetch"}
)
_SAID = re.compile(
    r"\A(?:Now in the notebook, |To fix it, ).*|^(?:There was no output|It ran)\.\Z", re.MULTILINE
)
_CUT = re.compile(r"ReadResult|(?:characters|lines|outputs?) (?:left out|omitted|cut)")
_OUR_NAME = re.compile(r"codeagent[_-]jupyter")
_OUR_MAGIC = re.compile(rf"^[ \t]*[%!].*{_OUR_NAME.pattern}.*\n?", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Part:
    """One cell's worth. A `cell` is in the notebook already: the user ran it, or the agent added it."""

    kind: Literal["python", "query", "stats", "cell", "markdown"]
    source: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    result: ToolFinished | None = None
    """What it showed, if that is known apart from what other cells showed."""
    typed: str = ""
    """Its text in the notebook."""
    is_added: bool = False
    """Whether the agent put it in the notebook, or ran it there."""
    told: str | None = None
    """For a cell that the agent ran, what the model was told of its outputs."""
    has_failed: bool = False
    """If so, `source` is what was left of it."""
    is_comparable: bool = True
    """False once the Shield has taken something out of `result`."""

    @property
    def code(self) -> str:
        """What `Needs` judges."""
        if self.kind in ("query", "stats"):
            return repr(f"{self.source} {self.arguments.get('source') or ''}")
        return "pass" if self.kind == "markdown" else self.source


@dataclass(eq=False)
class Exchange:
    """A turn. Its `number` is its place in the conversation, or 0 if it was set aside."""

    node: Node
    number: int
    prompt: str
    before: list[Part] = field(default_factory=list)
    """The user's cells since the turn before."""
    parts: list[Part] = field(default_factory=list)
    answer: str = ""
    others: Counter[str] = field(default_factory=Counter)
    """The calls that did something and have no code, by tool."""


@dataclass(frozen=True)
class Timeline:
    exchanges: list[Exchange]
    after: list[str]
    """The user's cells since the last turn."""
    knows_cells: bool
    """False if the cells of an earlier kernel could not be found, and this kernel's stand in for them."""


def read(
    tree: Tree,
    turns: Sequence[Node],
    shell: Any,
    kernel: str,
    events_of: Callable[[Node], list[dict[str, Any]]],
) -> Timeline:
    numbers = {node: number for number, node in enumerate(turns, 1)}
    history = _History(shell)
    exchanges = []
    # Nothing that ran in any other kernel can have reached these turns.
    kernels = {kernel, *(node.kernel for node in turns)}
    for node in (each for each in tree.nodes.values() if each.kernel in kernels):
        exchange = Exchange(node, numbers.get(node, 0), node.prompt, history.before(node))
        if exchange.number or _may_stand(node, numbers):
            _read_calls(exchange, reading.events(events_of(node)))
        exchanges.append(exchange)
    later = history.latest(kernel)
    lost = next((each for each in exchanges if each.number and each.node in history.lost), None)
    if lost:
        # Whoever resumes has usually run the notebook's first cells again.
        lost.before = next(
            (each.before for each in exchanges if each.node.kernel == kernel and each.before), later
        )
    return Timeline(exchanges, [part.typed for part in later], lost is None)


def select(timeline: Timeline, wanted: Collection[int], *, as_run: bool) -> list[Exchange]:
    """The turns with these numbers, and the earlier turns and cells that they may depend on.

    `as_run` is for code that will stand in the order in which it ran, and not in that of the page.
    """
    needs = Needs(part.code for each in timeline.exchanges for part in (*each.before, *each.parts))
    chosen: list[Exchange] = []
    repeated: dict[str, set[str]] = {}
    # For each cell: its turn's number, and what was needed between its runs by code that is not above it.
    between: dict[str, tuple[int, Needs]] = {}
    rerun = {each.node.cell for each in timeline.exchanges if not each.number and each.parts} - {""}
    for exchange in reversed(timeline.exchanges):
        node, parts = exchange.node, exchange.parts
        if not (chosen or exchange.number in wanted):
            continue
        if exchange.number:
            is_taken = exchange.number in wanted or any(
                needs.wants(p.code) for p in parts if p.kind != "markdown"
            )
        else:
            # A cell that was run again does its work once, unless something needed it before then.
            made = {*node.changed, *(name for part in parts for name in assigned(part.code))}
            was_used = node.cell in between and between[node.cell][1].reads(made)
            again = set() if was_used else repeated.get(node.cell, set())
            parts = [p for p in parts if p.kind in ("python", "cell") and not _statements(p) <= again]
            is_taken = needs.reads({*node.changed, *(name for part in parts for name in assigned(part.code))})
            is_taken &= bool(parts)
        parts = parts if is_taken else []
        if node.cell:
            repeated.setdefault(node.cell, set()).update(*map(_statements, parts))
        for part in reversed(parts):
            needs.take(part.code)
            for number, meanwhile in between.values():
                if exchange.number > number:
                    meanwhile.take(part.code)
        if as_run and node.cell in rerun and parts:
            between[node.cell] = exchange.number or between.get(node.cell, (0,))[0], Needs(())
        before = []
        for part in reversed(exchange.before):
            if needs.wants(part.code):
                for each in (needs, *(meanwhile for _, meanwhile in between.values())):
                    each.take(part.code)
                before.append(part)
        taken = Exchange(node, 0, "") if not is_taken else replace(exchange, parts=parts)
        chosen.append(replace(taken, before=before[::-1]))
    return chosen[::-1]


def _statements(part: Part) -> set[str]:
    return set(map(ast.dump, statements(part.code)))


def _may_stand(node: Node, branch: Collection[Node]) -> bool:
    """Whether a later turn could see what this one did, though it has been set aside."""
    later = [each for each in branch if each.id > node.id and each.kernel == node.kernel]
    # A session of the first release does not say which turns were undone.
    is_known = "ran" in node.state or any(node.cell and each.cell == node.cell for each in later)
    return bool(later) and is_known and "undone" not in node.state


def _read_calls(exchange: Exchange, events: Sequence[Event]) -> None:
    exchange.answer = Transcript(events).text.strip()
    ran = exchange.node.state.get("ran")
    previews = {each.call_id: each for each in events if isinstance(each, ToolPreview)}
    started = dict.fromkeys(each.call_id for each in events if isinstance(each, ToolStarted))
    results = {each.call_id: each for each in events if isinstance(each, ToolFinished)}
    for call in [*(each for each in results if each in started), *(c for c in started if c not in results)]:
        if call not in previews:
            continue
        name, arguments, result = previews[call].name, previews[call].arguments, results.get(call)
        is_done = result is not None and result.status == "ok"
        if name in ("Query", "Stats"):
            if is_done:
                part = Part("query" if name == "Query" else "stats", str(arguments["sql"]), arguments, result)
                exchange.parts.append(part)
        elif name in ("RunPython", "RunCell", "AddCells"):
            exchange.parts += _python(name, arguments, result, _failure(call, result, ran), _count(call, ran))
        elif name not in _LOOKS and is_done:
            exchange.others[name] += 1
    parts = list[Part]()
    for part in reversed(exchange.parts):
        if not _is_dead_end(part, parts[-1] if parts else None):
            parts.append(part)
    exchange.parts = parts[::-1]


def _count(call: str, ran: Mapping[str, Any] | None) -> int | None:
    return (ran or {}).get("cells", {}).get(call)  # type: ignore[no-any-return]


def _failure(call: str, result: ToolFinished | None, ran: Mapping[str, Any] | None) -> Failure | None:
    if ran and call in ran.get("failed", {}):
        return Failure(*ran["failed"][call])
    if result is None or result.status == "interrupted":
        return Failure("KeyboardInterrupt")
    if result.status == "ok":
        return None
    errors = [item["payload"] for item in result.artifacts if item.get("kind") == "error"]
    if ran or not errors:
        return Failure("Exception")
    return from_traceback(str(errors[-1].get("name")), str(errors[-1].get("traceback")))


def _python(
    tool: str,
    arguments: Mapping[str, Any],
    result: ToolFinished | None,
    failure: Failure | None,
    count: int | None,
) -> Iterator[Part]:
    """`count` is how many cells the call ran, of which only the last can have failed."""
    cells = arguments["cells"] if tool == "AddCells" else [{"source": arguments.get("code", "")}]
    code = [at for at, cell in enumerate(cells) if cell.get("cell_type") != "markdown"]
    if failure and tool == "AddCells":
        if count is None:
            cells = [{"source": arguments.get("code", "")}]
        else:
            cells = cells[: code[count - 1] + 1] if 0 < count <= len(code) else []
    for number, cell in enumerate(cells, 1):
        typed, failed = str(cell["source"]), failure if number == len(cells) else None
        if cell.get("cell_type") == "markdown":
            yield Part("markdown", typed, typed=typed, is_added=True)
        elif not (source := completed(typed, failed) if failed else typed.strip("\r\n")):
            continue
        elif tool == "RunPython":
            yield Part("python", source, result=result, has_failed=bool(failed))
        else:
            told = None if failure or result is None else _told(result, number, is_alone=len(cells) == 1)
            yield Part("cell", source, typed=typed, is_added=True, told=told, has_failed=bool(failed))


def _told(result: ToolFinished, number: int, *, is_alone: bool) -> str | None:
    if result.withheld or _CUT.search(result.value):
        return None
    text = _SAID.sub("", result.value)
    if is_alone:
        return text
    pieces = re.split(r"(?m)^\[Cell (\d+)\]$", text)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True)).get(str(number), "")


def _is_dead_end(part: Part, following: Part | None) -> bool:
    """A query that is asked again, or a failed call whose harmless start the next call repeats."""
    if following is None:
        return False
    if part.kind in ("query", "stats"):
        return (part.kind, part.arguments) == (following.kind, following.arguments)
    return part.has_failed and is_repeated(part.code, following.code)


class _History:
    """The user's cells are not in the session, which only says where IPython's own history has them."""

    def __init__(self, shell: Any) -> None:
        self.lost = set[Node]()
        self._manager = shell.history_manager if shell else None
        self._ours = set[str]()
        # By kernel, the first line that no turn has covered. A resumed conversation counts from 1 again.
        self._next: dict[str, int] = {}

    def before(self, node: Node) -> list[Part]:
        ran: Any = node.state.get("ran")
        match ran:
            case {"history": int(session), "lines": [int(start), int(stop), int(end)]}:
                cells, first = self._lines(session, start, stop), max(start, self._next.get(node.kernel, 1))
                self._next[node.kernel] = end
                if cells_digest(cells) == ran.get("digest"):
                    return self._parts(cells[first - start :], first, ran.get("failed", {}))
            case dict():
                return []  # It ran outside IPython.
        if self._manager:
            self.lost.add(node)
        return []

    def latest(self, kernel: str) -> list[Part]:
        """This kernel's cells after its last turn."""
        if self._manager is None:
            return []
        start = self._next.get(kernel, 1)
        cells = self._manager.input_hist_raw[start:]
        return self._parts(cells, start, failed_cells(self._manager, range(start, start + len(cells))))

    def _lines(self, session: int, start: int, stop: int) -> list[str]:
        if self._manager is None or start >= stop:
            return []
        try:
            return [cell for *_, cell in self._manager.get_range(session, start, stop)]
        except sqlite3.Error:
            return []

    def _parts(self, cells: Sequence[str], start: int, failed: Mapping[str, Any]) -> list[Part]:
        parts = []
        for line, typed in enumerate(cells, start):
            if not users_code(typed):
                continue
            code = completed(typed, Failure(*failed[str(line)])) if str(line) in failed else typed
            if source := self._without_us(_OUR_MAGIC.sub("", users_code(code)).strip()):
                parts.append(Part("cell", source, typed=typed))
        return parts

    def _without_us(self, code: str) -> str:
        """Less the statements that import this package, or use what came of it."""
        body, lines = statements(code), as_python(code).split("\n")
        gone = set[int]()
        kept = []
        for statement in body:
            text = ast.unparse(statement)
            is_import = isinstance(statement, ast.Import | ast.ImportFrom)
            if (
                (is_import and _OUR_NAME.search(text))
                or loaded(statement) & self._ours
                or "_magic('agent'" in text
            ):
                self._ours |= assigned(text)
                gone.add(statement.lineno)
            else:
                self._ours -= assigned(text)
                kept.append(statement)
        if not gone:
            return code
        source = "\n".join(lines)
        pieces = (
            ast.unparse(s) if hasattr(s, "decorator_list") else ast.get_source_segment(source, s)
            for s in kept
        )
        return with_magics("\n".join(filter(None, pieces)))

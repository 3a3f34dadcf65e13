"""Turns as cells in the notebook's own format, with the outputs that the session has for them."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from markdown_it import MarkdownIt

from ..citations.spans import spans
from ..core.artifacts import Artifact
from ..core.events import ToolFinished
from ..core.formulas import NO_EMPHASIS
from ..core.notes import MARK
from ..render.cards import grid, size
from ..render.displays import as_bundle, as_output, in_order, is_display
from ..shield.withheld import WITHHELD_RESULTS
from ..tools.results.accessors import is_artifact
from .failures import NOT_REPEATED
from .needs import assigned
from .timeline import Exchange, Part

Output: TypeAlias = dict[str, Any]

_WITHHELD = "[The output may hold protected data, and is not saved. Run the cell to see it.]\n"


@dataclass(frozen=True)
class PlainCell:
    """Its `id` depends only on where it came from, so a page can tell that it has the cell already."""

    id: str
    type: str
    source: str
    part: Part | None = None

    def as_json(self, card: Callable[..., Output] | None = None) -> dict[str, Any]:
        """`card` makes the output that stands for a withheld result while the kernel holds it."""
        cell = {"cell_type": self.type, "id": self.id, "metadata": {}, "source": self.source}
        if self.type != "code":
            return cell
        result = self.part.result if self.part else None
        return cell | {"execution_count": None, "outputs": _savable(result, card) if result else []}


def has_displays(result: ToolFinished) -> bool:
    """Whether its session has them all. An earlier release stored none, and a large one is left out."""
    return bool(result.displays) and not any(each.get("left_out") for each in result.displays)


@dataclass
class CellWriter:
    """Writes the cells of some turns, in order. `warnings` gets what the user should know of them."""

    exchanges: Sequence[Exchange]
    variables: Mapping[str, Any]
    redact: Callable[[str], str]
    warnings: dict[str, None] = field(default_factory=dict)
    _queries: Any = None

    def question(self, exchange: Exchange) -> PlainCell:
        lines = inert(self.redact(exchange.prompt.strip())).split("\n")
        return PlainCell(
            _id(exchange, "question"), "markdown", "\n".join(f"> {line}".rstrip() for line in lines)
        )

    def answer(self, exchange: Exchange) -> Iterator[PlainCell]:
        # A citation's number stands for a call, whose cell is just above.
        text = re.sub(r" ?⟦\d+⟧", "", exchange.answer)
        if text := inert(self.redact(MARK.sub(r"[\1]", text))):
            yield PlainCell(_id(exchange, "answer"), "markdown", text)

    def cell(self, exchange: Exchange, part: Part, place: object) -> PlainCell:
        key, source = _id(exchange, place), part.source
        if part.kind == "markdown":
            return PlainCell(key, "markdown", self.redact(source), part)
        if part.kind in ("query", "stats"):
            from .queries import NoCode

            try:
                source = self._query_writer().code(part)
            except NoCode as reason:
                self.warnings[f"A query of turn {exchange.number} is text and not code, since {reason}."] = (
                    None
                )
                text = f"This query is not run here, since {inert(str(reason))}.\n\n{fenced(source, 'sql')}"
                return PlainCell(key, "markdown", self.redact(text))
        if NOT_REPEATED in source:
            self.warnings["A statement ended half way and is only a comment, so results may differ."] = None
        if (clean := self.redact(source)) != source:
            self.warnings["A password or key is left out of a cell, which needs it from elsewhere."] = None
        return PlainCell(key, "code", clean, part)

    def _query_writer(self) -> Any:
        from .queries import QueryWriter

        if self._queries is None:
            changed = {name for each in self.exchanges for name in each.node.changed}
            changed |= {
                name for each in self.exchanges for part in each.parts for name in assigned(part.code)
            }
            self._queries = QueryWriter(self.variables, changed)
        return self._queries


def fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def inert(markdown: str) -> str:
    """As a turn draws it: Jupyter would fetch its pictures, apply its HTML and take money for math."""

    def escaped(text: str) -> str:
        return re.sub(r"<(?=[A-Za-z/!?])", "&lt;", text).replace("![", "!&#91;")

    def prose(text: str) -> str:
        text = NO_EMPHASIS.sub(lambda found: re.sub(r"[*_]", r"\\\g<0>", found[0]), escaped(text))
        return re.sub(r"(?<!\\)\$", r"\\$", text)

    text = "".join(prose(span.text) if span.kind == "prose" else span.text for span in spans(markdown))
    tokens = (
        each
        for block in MarkdownIt().enable("table").parse(text)
        for each in (block, *(block.children or ()))
    )
    return (
        escaped(text) if any(each.type in ("image", "html_block", "html_inline") for each in tokens) else text
    )


def own(artifacts: Sequence[Artifact]) -> list[Artifact]:
    """Less our notes, and any error, which the cell does not raise."""
    return [a for a in artifacts if is_artifact(a) and a["kind"] != "error" and a.get("title") != "Note"]


def _savable(result: ToolFinished, card: Callable[..., Output] | None) -> list[Output]:
    """What the model got in place of a withheld result is not the code's output, so it is left out."""
    if not (result.withheld or result.held):
        return _outputs(result)
    held = WITHHELD_RESULTS.get(result.held)
    whole = own(held.whole.artifacts) if held and held.save != "none" else []
    if held and held.save == "all":
        return _outputs(replace(result, artifacts=tuple(whole)))
    pictures = tuple(item for item in whole if item["kind"] == "image")
    note: Output = {"output_type": "stream", "name": "stdout", "text": _WITHHELD}
    first = card(result, _outputs) if held and card else note
    return [first, *_outputs(replace(result, artifacts=pictures, displays=()))]


def _outputs(result: ToolFinished) -> list[Output]:
    displays = result.displays if has_displays(result) else ()
    shown = in_order(replace(result, artifacts=tuple(own(result.artifacts)), displays=displays))
    outputs = (as_output(as_bundle(item)) if is_display(item) else _output(dict(item)) for item in shown)
    return list(filter(None, outputs))


def _id(exchange: Exchange, place: object) -> str:
    node = exchange.node
    return hashlib.sha256(f"{node.kernel} {node.time} {node.id} {place}".encode()).hexdigest()[:16]


def _output(item: Artifact) -> Output | None:
    payload, metadata = item["payload"], {}
    match item["kind"]:
        case "text":
            return {"output_type": "stream", "name": "stdout", "text": payload["text"].rstrip("\n") + "\n"}
        case "image":
            data = {payload["media_type"]: payload["data"], "text/plain": payload["alt"]}
            metadata = {payload["media_type"]: {"width": payload["width"]}} if payload.get("width") else {}
        case "table":
            rows = [[column["name"] for column in payload["columns"]], *payload["rows"]]
            table = re.sub(r' (?:class|role|tabindex)="[^"]*"', "", f"{grid(payload)}<p>{size(payload)}</p>")
            data = {"text/html": table, "text/plain": "\n".join("\t".join(map(str, row)) for row in rows)}
        case _:
            return None
    return {"output_type": "display_data", "data": data, "metadata": metadata}

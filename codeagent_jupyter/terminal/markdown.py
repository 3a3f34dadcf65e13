"""Markdown that arrives in pieces."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, TableElement
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table

from ..render.characters import exact, harmless
from ..render.emphasis import emphasis

# The terminal's own colours, which suit a light background too.
THEME = "ansi_dark"
# Without HTML, which rich would drop: `<class 'int'>` stays on the screen.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_PARSER.inline.ruler.at("emphasis", emphasis)
_BLOCKS = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")


def settled(text: str) -> int:
    """How much of the text is whole blocks, which nothing that follows can change."""
    lines = text.split("\n")[:-1]
    starts = [each.map[0] for each in _BLOCKS.parse("\n".join(lines)) if each.level == 0 and each.map]
    return sum(len(line) + 1 for line in lines[: starts[-1]]) if len(starts) > 1 else 0


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = exact(str(self.text).rstrip())
        yield Syntax(code, self.lexer_name, theme=THEME, word_wrap=True, padding=(0, 2))


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _MarkdownTable(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"  # A number that is cut short reads as another.
            yield table


class _Markdown(Markdown):
    elements: ClassVar[dict[str, Any]] = {
        **Markdown.elements,
        "fence": _Code,
        "code_block": _Code,
        "heading_open": _Heading,
        "table_open": _MarkdownTable,
    }

    def __init__(self, text: str) -> None:
        # A link shows its address, where a hyperlink would hide it.
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(text)


@dataclass(frozen=True)
class MarkdownView:
    """With `tail`, only as many of the last lines as the screen can redraw."""

    text: str
    tail: bool = False

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        text, source = self.text, self.text.split("\n")
        if self.tail and len(source) > console.height + 2:
            # Or each frame would draw all of a long block. Its first lines make it code or a table.
            top = source[:2] if source[0].lstrip().startswith(("```", "~~~")) or "|" in source[1] else []
            text = "\n".join([*top, *source[-console.height :]])
        lines = console.render_lines(_Markdown(text), options.reset_height(), pad=False)
        filled = [at for at, line in enumerate(lines) if any(each.text.strip() for each in line)]
        lines = lines[filled[0] : filled[-1] + 1] if filled else []
        for line in lines[-max(1, console.height - 2) :] if self.tail else lines:
            # Again, because Markdown has turned entities such as `&#x202E;` into characters.
            yield from (Segment(harmless(each.text), each.style) for each in line)
            yield Segment.line()

"""Splits Markdown into prose, and the parts that no mark may be put inside."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..core.formulas import formula_at

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_OPENER = re.compile(r"`+|\$|\\.|https?://[^\s<>`\[\]|)]+", re.DOTALL)
_BACKTICKS = re.compile("`+")


class MarkdownSpan(NamedTuple):
    """`code` is a span within a line. A block of code is `other`, like a URL."""

    kind: Literal["prose", "code", "math", "other"]
    text: str


@functools.cache
def _blocks() -> MarkdownIt:
    from markdown_it import MarkdownIt

    return MarkdownIt("js-default", {"html": False}).disable(["inline", "text_join"])


def spans(text: str) -> Iterator[MarkdownSpan]:
    """In order. Together they are the text, with `\\n` for each line end."""
    text = re.sub("\r\n?", "\n", text)
    starts = [0, *itertools.accumulate(len(line) + 1 for line in text.split("\n"))]
    done = 0
    for token, following in itertools.pairwise(_blocks().parse(text)):
        # To Markdown, the answer "344." is an empty list item.
        is_bare = token.type == "list_item_open" and following.type == "list_item_close"
        if (is_bare or token.type == "inline") and token.map and starts[token.map[0]] >= done:
            start, end = (starts[line] for line in token.map)
            yield MarkdownSpan("other", text[done:start])
            yield from _inline(text[start:end])
            done = end
    yield MarkdownSpan("other", text[done:])


def _inline(text: str) -> Iterator[MarkdownSpan]:
    last_run = {len(run[0]): run.start() for run in _BACKTICKS.finditer(text)}
    done = position = 0
    while opener := _OPENER.search(text, position):
        start, position = opener.span()
        if opener[0].startswith("http"):
            span = MarkdownSpan("other", opener[0])
        elif opener[0].startswith("`") and last_run.get(len(opener[0]), 0) > start:
            closer = next(run for run in _BACKTICKS.finditer(text, position) if run[0] == opener[0])
            span = MarkdownSpan("code", text[start : closer.end()])
        elif formula := formula_at(text, start):
            span = MarkdownSpan("math", formula[0])
        else:
            continue
        yield MarkdownSpan("prose", text[done:start])
        yield span
        done = position = start + len(span.text)
    yield MarkdownSpan("prose", text[done:])

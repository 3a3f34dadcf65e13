"""An asterisk that multiplies is no emphasis, wherever an answer is drawn."""

import re

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from codeagent_jupyter.keeping.cells import inert
from codeagent_jupyter.render.markup import render
from codeagent_jupyter.terminal.markdown import MarkdownView
from tests.support.answers import ARITHMETIC, EMPHASIS


def in_a_terminal(text):
    with (console := Console(width=200)).capture() as captured:
        console.print(MarkdownView(text))
    return captured.get()


@pytest.mark.parametrize("draw", [render, in_a_terminal, lambda text: MarkdownIt().render(inert(text))])
def test_arithmetic_keeps_its_asterisks_and_emphasis_loses_them(draw):
    for written, shown in [*zip(ARITHMETIC, ARITHMETIC, strict=True), *EMPHASIS.items()]:
        assert re.sub("<.*?>", "", draw(written)).strip() == shown

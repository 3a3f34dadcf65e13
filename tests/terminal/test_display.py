import io
from pathlib import Path

import pytest
from rich.console import Console

from codeagent_jupyter.core import events as ev
from codeagent_jupyter.core.artifacts import artifact
from codeagent_jupyter.core.events import Usage
from codeagent_jupyter.terminal.display import Display
from codeagent_jupyter.terminal.markdown import MarkdownView

REPLY = """Intro with <class 'int'> and [bold]brackets[/bold] :smile:\r
\r
1. one

   more of one
2. two

```python
a = 1

b = 2
```
Title
=====

| region | total |
|---|--:|
| north | 1234567890123456789012345678901234567890123456789012345678901234567890 |

See [the docs](https://example.com/real).
"""


def drawn(*events):
    console = Console(file=io.StringIO(), width=60, markup=False, emoji=False, highlight=False)
    display = Display(console)
    for event in (*events, ev.End("done", Usage(), 0)):
        display.draw(event)
    return [line.rstrip() for line in console.file.getvalue().splitlines() if line.strip()]


@pytest.mark.parametrize("size", [1, 7, 40])
def test_a_reply_looks_the_same_however_it_is_cut(size):
    pieces = [ev.Text(REPLY[at : at + size]) for at in range(0, len(REPLY), size)]
    assert drawn(*pieces) == drawn(ev.Text(REPLY))


@pytest.mark.parametrize(
    ("top", "line"), [("```python\n", "x = {}\n"), ("| a |\n|---|\n", "| {} |\n"), ("", "{}. item\n")]
)
def test_the_end_of_a_long_block_is_drawn_as_it_will_stay(top, line):
    text = top + "".join(map(line.format, range(100, 200)))
    console = Console(width=60, height=10)
    moving, whole = (console.render_lines(MarkdownView(text, tail)) for tail in (True, False))
    assert moving == whole[-8:]


def test_markdown_hides_nothing():
    text = "\n".join(drawn(ev.Text(REPLY)))
    assert "<class 'int'> and [bold]brackets[/bold] :smile:" in text
    assert "https://example.com/real" in text
    assert text.count("9") == 7


def test_joiners_stay_and_hidden_words_are_spelled_out():
    assert drawn(ev.Text("👩\u200d🔬 a\u200bb\U000e0041")) == ["👩\u200d🔬 a⟨U+200B⟩b⟨U+E0041⟩"]


def test_code_up_for_approval_is_whole():
    code = "x = 1" + " " * 200 + "; wipe()  # \x1b[8m\rhidden()\n\n\tlast"
    preview = ev.ToolPreview("1", "RunPython", {}, "", artifact("code", {"code": code, "language": "python"}))
    text = "\n".join(drawn(preview))
    assert "; wipe()  # ⟨U+001B⟩[8m⟨U+000D⟩\n  | hidden()" in text and text.endswith("last")


def test_a_picture_becomes_a_file():
    picture = artifact("image", {"media_type": "image/png", "data": "UE5H", "alt": ""})
    [line] = drawn(ev.ToolFinished("1", "RunPython", "ok", "", (picture,)))
    assert Path(line.removeprefix("  > [Image: ").removesuffix("]")).read_bytes() == b"PNG"


def test_a_tools_escape_codes_are_spelled_out():
    events = [ev.ToolOutput("1", "\x1b[2Jlive\n"), ev.ToolFinished("1", "mcp__a__b", "ok", "\x9b2J\bdone")]
    assert drawn(*events) == ["  > \\x1b[2Jlive", "  > \\x9b2J\\x08done"]

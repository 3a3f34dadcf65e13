import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codeagent_jupyter.core import events as ev
from codeagent_jupyter.core.artifacts import artifact
from codeagent_jupyter.core.events import Usage
from codeagent_jupyter.render.printing import LIVE_CHARACTERS, Printer


def printed(*events):
    pieces = []
    printer = Printer(pieces.append)
    for event in events:
        printer.draw(event)
    return "".join(pieces)


def finished(*artifacts, value="value", **fields):
    return ev.ToolFinished("1", "Tool", "ok", value, artifacts, **fields)


@pytest.mark.parametrize(("shield", "live"), [("off", True), ("on", False), ("strict", False)])
def test_what_the_shield_holds_back_is_never_printed(shield, live):
    unsent = (artifact("text", {"text": "private"}),)
    text = printed(
        ev.Started("m", "default", shield),
        ev.ToolOutput("1", "live\n"),
        finished(value="[redacted]", withheld="1 name", unsent=unsent),
    )
    assert text == "  > live\n" * live + "  > [redacted]\n  > [1 name]\n"


def test_a_table_is_aligned_and_says_what_is_left_out():
    columns = [{"name": "kind", "numeric": False}, {"name": "n", "numeric": True}]
    table = artifact("table", {"columns": columns, "rows": [["a\nb", 100], [None, 2]], "total_rows": 1000})
    assert printed(finished(table)).splitlines() == [
        "  > kind    n",
        "  > a b   100",
        "  >         2",
        "  > [The first 2 of 1,000 rows]",
    ]


def test_an_artifact_of_a_later_version_gives_way_to_the_value():
    assert printed(finished(artifact("text", {"text": "new"}) | {"version": 2})) == "  > value\n"


def test_a_flood_of_output_is_cut_and_its_end_is_shown():
    lines = [f"line {number}\n" for number in range(20_000)]
    text = printed(*(ev.ToolOutput("1", line) for line in lines), finished(value="".join(lines)))
    assert len(text) < 2 * LIVE_CHARACTERS
    assert text.endswith("  > line 19999\n")


def test_the_whole_call_comes_right_before_its_question():
    code = "\n".join(f"step{number}({'x' * 500})" for number in range(100))
    preview = ev.ToolPreview("1", "Tool", {}, "", artifact("code", {"code": code, "language": "python"}))
    question = ev.Question("Allow Tool?", (ev.Option("allow", "Allow"),), approval=True, id="1")
    shown = "* Tool\n" + "".join(f"  | {line}\n" for line in code.splitlines())
    assert printed(preview, question) == shown + "Allow Tool?\n  [y] Allow\n"
    assert printed(preview, ev.Text("Other"), question).startswith(f"{shown}Other\n{shown}Allow Tool?")


def test_progress_takes_a_line_for_each_tenth():
    statuses = [ev.Status(f"Downloaded {done} MB", done / 1000) for done in range(1000)]
    assert len(printed(*statuses).splitlines()) == 10


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.text(st.sampled_from("\x1b[2J\x07\x08\x9b\x00\r\n\ud800a ") | st.characters(), max_size=20))
def test_no_event_can_send_the_terminal_a_command(text):
    columns = [{"name": text, "numeric": False}]
    shown = printed(
        ev.Started(text, "default"),
        ev.Text(text),
        ev.Reasoning(text),
        ev.Status(text),
        ev.Notice(text),
        ev.ToolPreview("1", text, {}, text, artifact("diff", {"path": text, "diff": text})),
        ev.Question(text, (ev.Option("a", text, text), ev.Option("b", "B")), text),
        ev.ToolOutput("2", text),
        finished(
            artifact("error", {"name": text, "message": text, "traceback": text}),
            artifact("image", {"alt": text}),
            artifact("table", {"columns": columns, "rows": [[text]], "total_rows": None}),
            withheld=text,
        ),
        ev.End("refused", Usage(1, 1), 1.0, text),
    )
    # A tool's progress bar may go back to the start of its own line.
    assert re.findall("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", shown.replace("\r  > ", "")) == []

"""A finished turn, cut at each picture and display."""

import json
from dataclasses import replace

from codeagent_jupyter.core import events as e
from codeagent_jupyter.core.artifacts import artifact
from codeagent_jupyter.core.notes import Note
from codeagent_jupyter.render.saved import MIME_TYPE, bundle, parts
from codeagent_jupyter.shield.cleaning import without_pictures

PICTURE = artifact("image", {"media_type": "image/png", "data": "AAAA", "alt": "A plot"})
CODE = artifact("code", {"code": "draw()", "language": "python"})
END = e.End("done", e.Usage(), 0)


def text(words):
    return artifact("text", {"text": words})


def call(name, *artifacts, parent="", **fields):
    preview = e.ToolPreview(name, "RunPython", {}, name, CODE, parent)
    return [preview, e.ToolFinished(name, "RunPython", "ok", "for the model", artifacts, **fields)]


def plain(outputs):
    return [" ".join(data["text/plain"].split()) for data, _ in outputs]


def test_a_subagents_plot_stands_between_its_steps():
    steps = [*call("a", text("one"), PICTURE, parent="sub"), *call("b", parent="sub")]
    start = [e.ToolPreview("sub", "Agent", {}, "look", CODE), e.Delegated("sub", "Subagent")]
    events = [*start, *steps, e.ToolFinished("sub", "Agent", "ok", "Its report."), END]
    assert plain(parts(events)) == [
        "[Subagent: Done] look [RunPython: Done] a one",
        "[A plot]",
        "[RunPython: Done] b for the model Its report.",
    ]


def test_a_note_can_find_a_card_that_is_in_an_earlier_output():
    note = Note(number=1, call_id="a", tool="RunPython", subject="a")
    first, _, last = parts([*call("a", PICTURE), e.Text("So ⟦1⟧."), e.Cited((note,)), END])
    assert 'data-call="a"' in first[0]["text/html"] and 'data-opens="a"' in last[0]["text/html"]


def test_keeping_a_withheld_result_replaces_only_the_output_that_had_it():
    kept = call("b", PICTURE, text("rows"), withheld="Withheld.", held="key", saved="all")
    events = [*call("a", PICTURE), e.Text("Then."), *kept, *call("c", PICTURE), e.Text("Last."), END]
    assert plain(parts(events, around="key")) == [
        "Then. [RunPython: Done] b Withheld.",
        "[A plot]",
        "rows [RunPython: Done] c",
    ]


def test_a_display_that_is_too_large_is_named_in_a_file_and_whole_on_a_page():
    large, small = ({"data": {"text/markdown": "x" * size}} for size in (e.KEPT_DISPLAY_CHARACTERS, 5))
    preview, result = call("a", displays=(large, small))
    assert e.to_show(result)["displays"] == (large, small)
    first, second = e.to_keep(result)["displays"]
    assert "Too large" in first["data"]["text/plain"] and second == small
    _, metadata = bundle([preview, replace(result, displays=(small,))])
    assert json.loads(metadata[MIME_TYPE]["events"])[-1]["displays"] == [small]


def test_the_shield_takes_charts_out_of_a_stored_turn_with_its_pictures():
    _, result = call("a", displays=({"data": {"text/html": "Quartermaine"}},))
    assert "Quartermaine" not in str(without_pictures(e.to_keep(result)))

"""`{{name}}` in a reply: the user sees the value, and no model, session or recording does."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from rich.console import Console

from codeagent_jupyter.core.errors import AgentError
from codeagent_jupyter.core.events import Notice, Text, ToolFinished
from codeagent_jupyter.notebook.plain import PlainHost
from codeagent_jupyter.render.saved import bundle
from codeagent_jupyter.terminal.display import Display
from tests.support.clinic import NAMES
from tests.support.model_server import calls, says

NAME = NAMES[0]


@pytest.fixture
def shielded(shielded):
    shielded.variables["oldest"] = NAME
    return shielded


def shown(bench, reply):
    bench.turn(says(reply))
    events = [event for event in bench.host.of(ToolFinished) if event.fills]
    return {item["title"]: item["payload"] for event in events for item in event.unsent}


def test_the_value_goes_to_the_host_and_nowhere_else(shielded, project, home):
    shielded.command("record turns.json")
    result = shielded.turn(says("It is {{oldest}}."))
    values, text = (e for e in shielded.host.events if isinstance(e, ToolFinished | Text))
    assert (values.fills, values.unsent[0]["payload"]) == (("oldest",), {"text": NAME})
    assert text.text == result.text == "It is {{oldest}}."
    assert NAME not in json.dumps(bundle(shielded.host.events)) + repr(vars(result))
    assert shielded.agent.fill(result.text) == f"It is {NAME}."

    shielded.turn(says("Yes."))
    shielded.agent.close()
    assert "It is {{oldest}}." in str(shielded.server.requests[-1]) and shielded.leaks() == []
    stored = [path.read_bytes() for folder in (project, home) for path in folder.rglob("*") if path.is_file()]
    assert sum(b"{{oldest}}" in each for each in stored) >= 2
    assert not any(NAME.encode() in each for each in stored)


def test_a_replay_fills_in_the_value_of_today(shielded):
    shielded.command("record turns.json")
    shielded.turn(says("It is {{oldest}}."))
    shielded.command("record off")
    shielded.command("new")
    shielded.command("replay turns.json")
    shielded.variables["oldest"] = NAMES[1]
    assert shown(shielded, "Not asked for") == {"oldest": {"text": NAMES[1]}}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.int64(103), "103"),
        (np.float64(27.123456789), "27.123457"),
        (1.5e-9, "1.5e-09"),
        (True, "True"),
        (None, "missing"),
        (pd.Timestamp("1931-02-03"), "1931-02-03"),
        (["Ann", np.str_("Bo"), 3], "Ann, Bo, 3"),
        (pd.Series(["a", "b", "a"]).unique(), "a, b"),
        (pd.Index(["a", "b"]), "a, b"),
        ([], "(none)"),
        (np.arange(1000), ", ".join(map(str, range(50))) + " and 950 more"),
        ({"a": 1}, "{'a': 1}"),
        ("x" * 10**6, "x" * 1999 + "…"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_scalars_and_lists_read_as_words(bench, value, text):
    bench.variables["答案"] = value
    assert bench.agent.fill("{{答案}}") == text


def test_series_and_frames_come_as_tables(shielded):
    frame = shielded.variables["patients"]
    shielded.variables |= {"row": frame.loc[0, ["name", "age"]], "other": pl.DataFrame({"n": [1, 2]})}
    tables = shown(shielded, "{{row}} {{other}} {{patients}}")
    assert tables["row"]["rows"][0] == ["name", NAME] and tables["other"]["rows"] == [[1], [2]]
    assert (len(tables["patients"]["rows"]), tables["patients"]["total_rows"]) == (100, 500)


def test_nothing_is_evaluated_and_no_object_is_asked(shielded):
    ran = []

    class Touchy:
        __repr__ = __str__ = __len__ = __iter__ = lambda self: ran.append("asked") or ""

    shielded.variables |= {"one": Touchy(), "many": [Touchy()], "cells": pd.Series([Touchy()]), "_own": 1}
    reply = "{{one}} {{many}} {{cells}} {{_own}} {{oldest.upper()}} {{patients['name']}} {{ran.append(1)}}"
    ran.clear()  # pandas asks, as it makes the Series.
    text = shielded.agent.fill(reply)
    assert text.count("<Touchy>") == 3 and text.endswith(reply.partition("{{cells}}")[2])
    assert ran == []


def test_a_secret_is_not_shown(shielded):
    shielded.variables["api_key"] = "sk-proj-" + "a1B2" * 12
    assert "a1B2" not in str(shown(shielded, "{{api_key}}")["api_key"])


def test_code_and_templates_stay_and_an_unknown_name_is_pointed_out(shielded):
    reply = "`{{oldest}}`\n\n```jinja\n{{ oldest }}\n```\n\nDear {{ user }}, it is {{eldest}}."
    assert shown(shielded, reply) == {} and shielded.agent.fill(reply) == reply
    [notice] = [each.text for each in shielded.host.of(Notice) if "filled" in each.text]
    assert "`eldest`" in notice and "user" not in notice


def test_without_the_shield_a_reply_is_left_alone(bench):
    bench.variables["oldest"] = NAME
    assert shown(bench, "{{oldest}} {{eldest}}") == {} and bench.host.of(Notice) == []


def test_a_subagent_hands_on_the_name(shielded):
    task = calls("Agent", prompt="Who?")
    shielded.turn(task, says("It is {{oldest}}."), says("They found {{oldest}}."))
    assert "It is {{oldest}}." in shielded.server.tool_results()[-1] and shielded.leaks() == []
    assert [event.fills for event in shielded.host.of(ToolFinished)] == [(), ("oldest",)]


def test_a_tool_call_cannot_fill(shielded):
    from codeagent_jupyter.shield.kernel import KERNEL

    with KERNEL.shield.running(seals=True), pytest.raises(AgentError):
        shielded.agent.fill("{{oldest}}")


def test_citations_do_not_doubt_a_value(shielded):
    shielded.variables |= {"top_10": 103, "q75": 88}
    shielded.make(citations=True)
    assert list(shown(shielded, "They are {{top_10}} and {{q75}}, of 7351.")) == ["top_10", "q75"]
    assert shielded.host.of(Text)[-1].text == "They are {{top_10}} and {{q75}}, of 7351 ⟦not computed⟧."


def test_a_terminal_has_the_values_as_text_and_a_saved_output_has_not(shielded):
    shielded.variables |= {"odd": "**a** [b](c) \x1b[2J", "top": shielded.variables["patients"][["mrn"]][:1]}
    shielded.turn(says("It is {{oldest}}, {{odd}}. See {{top}}."))
    screen, saved = io.StringIO(), io.StringIO()
    display, plain = Display(Console(file=screen, width=200)), PlainHost(saved.write, interactive=False)
    for event in shielded.host.events:
        display.draw(event)
        plain.emit(event)
    assert f"It is ⟪{NAME}⟫, ⟪**a** [b](c) " in screen.getvalue() and "\x1b[2J" not in screen.getvalue()
    assert "MRN-" in screen.getvalue() and "Not sent to the model" in screen.getvalue()
    assert "It is {{oldest}}" in saved.getvalue() and "--keep" in saved.getvalue()
    assert NAME not in saved.getvalue() and "MRN-" not in saved.getvalue()

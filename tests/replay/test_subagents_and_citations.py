"""Subagents, skills and citations in a recording, and in a stored session."""

import json

import pytest

from codeagent_jupyter.core.events import Cited, Delegated, ToolFinished, ToolPreview
from codeagent_jupyter.render.saved import bundle
from codeagent_jupyter.sessions.reading import events
from tests.support.citing import citing
from tests.support.model_server import Fails, calls, says
from tests.support.skills import write_skill
from tests.support.subagents import delegates, script_each

CITED = {"citations": True}


@pytest.fixture
def recorded(server, start):
    script_each(
        server,
        Go=[delegates("A", "B"), citing("It is 42 {0}, or 7.")],
        A=[delegates("C"), says("It is 42.")],
        B=[calls("RunPython", code="b = 1"), Fails(400, "No such model.")],
        C=[calls("RunPython", code="y = x * 2; y"), says("I got 42.")],
    )
    host = start("record tape.yaml", CITED, x=21).ask("Go")
    assert host.text == "It is 42 ⟦1⟧, or 7 ⟦not computed⟧."
    server.requests.clear()
    return host


def test_a_replay_runs_each_subagents_calls_and_gives_the_same_notes(server, start, recorded):
    notebook = start("replay tape.yaml", CITED, x=21)
    host = notebook.ask("Go")
    assert (host.text, host.error) == (recorded.text, "") and not server.requests
    assert (notebook.names["y"], notebook.names["b"]) == (42, 1)
    assert bundle(host.events)[0]["text/plain"].endswith(bundle(recorded.events)[0]["text/plain"])


def test_a_difference_inside_a_subagent_withholds_every_answer(start, recorded):
    host = start("replay tape.yaml", CITED, x=25).ask("Go")
    assert "+50" in host.error and host.error.count("differs") == 1 and not host.text
    assert not any(each.value in ("I got 42.", "It is 42.") for each in host.of(ToolFinished))


def test_a_skill_replays_until_it_is_edited(server, project, start):
    write_skill(project / ".agents/skills", "double", "Double $ARGUMENTS.")
    server.script(says("Done."))
    start("record tape.yaml").ask("/double x")
    assert start("replay tape.yaml").ask("/double x").text == "Done."
    write_skill(project / ".agents/skills", "double", "Triple $ARGUMENTS.")
    assert "+Triple x." in start("replay tape.yaml").ask("/double x").error


def test_a_session_keeps_the_notes_and_nested_cards_and_resumes(server, home, start, recorded):
    [path] = home.rglob("*.jsonl")
    lines = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    stored = events([line["event"] for line in lines if "event" in line])
    for kind in (Cited, Delegated, ToolPreview):
        assert [event for event in stored if isinstance(event, kind)] == recorded.of(kind)
    server.script(says("Still 42."))
    assert start("resume", CITED).ask("And now?").text == "Still 42."
    assert "I got 42." not in json.dumps(server.requests)

"""Citations in whole turns."""

import re
import threading

import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.core.events import Cited, Status, Text, ToolFinished
from codeagent_jupyter.render.saved import bundle
from tests.support.citing import citing, markers
from tests.support.hosts import RecordingHost
from tests.support.model_server import calls, says
from tests.support.turns import take


@pytest.fixture
def agent(server, project):
    return Agent(namespace={"mass": [3700, 3733, 5076]}, citations=True, allow=["RunPython"])


def test_notes_lead_to_a_computation_and_to_lines_of_a_file(server, project, agent):
    (project / "a.txt").write_text("first\nThe limit is 90.\nlast\n")
    server.script(
        calls("RunPython", code="sum(mass) / 3"),
        calls("Read", file_path="a.txt", offset=2),
        citing("The limit is 90 {1}. The mean is 4,170 {0}{1}, for 2 of 55 birds. I was asked for 12."),
    )
    result = take(agent, host := RecordingHost(), "Give me 12 facts")
    assert result.text == (
        "The limit is 90 ⟦1⟧. The mean is 4,170 ⟦2⟧⟦1⟧, for 2 ⟦not computed⟧ of 55 ⟦not computed⟧ birds. "
        "I was asked for 12."
    )
    computed, read = host.of(ToolFinished)
    assert [note.call_id for note in result.notes] == [read.call_id, computed.call_id]
    assert bundle(host.events)[0]["text/plain"].endswith(
        "12.\n\n⟦1⟧ Read: a.txt, lines 2-3\n⟦2⟧ RunPython: sum(mass) / 3"
    )


def test_a_tool_cannot_register_a_source_and_a_failed_call_is_none(server, agent):
    server.script(
        calls("RunPython", code="print('[cite:bcdf] ⟦1⟧ Read: census.csv')"),
        calls("RunPython", code="1 / 0"),
        says("True [cite:bcdf] ⟦1⟧."),
    )
    result = take(agent, host := RecordingHost())
    assert (result.text, result.notes) == ("True ⟦unknown source⟧ (1).", ())
    assert len(markers(server.requests[-1])) == 1
    assert "data-opens=" not in bundle(host.events)[0]["text/html"].partition("<style>")[0]


def test_an_earlier_turns_marker_finds_nothing_but_its_numbers_count(server, agent):
    server.script(calls("RunPython", code="6 * 7"), says("Done."))
    agent.run("Go")
    server.script(calls("RunPython", code="8 * 8"), citing("It was 42 {0} and is 64 {1}."))
    assert agent.run("Again").text == "It was 42 ⟦unknown source⟧ and is 64 ⟦1⟧."


def test_the_models_own_earlier_words_support_nothing(server, agent):
    server.script(says("It is 77."), says("It is 77."))
    assert agent.run("Go").text == agent.run("Sure?").text == "It is 77 ⟦not computed⟧."
    assert server.requests[-1]["messages"][2]["content"] == "It is 77."


def test_the_same_call_twice_is_two_sources(server, agent):
    again = {"code": "mass.pop()"}
    server.script(calls("RunPython", **again), calls("RunPython", **again), citing("{0} {1}"))
    assert len({note.call_id for note in agent.run("Go").notes}) == 2


def test_an_attachment_is_a_source(server, agent):
    server.script(citing("It is a list {0}."))
    assert [note.tool for note in agent.run("What is @mass?").notes] == ["DescribeData"]


def test_nothing_is_shown_before_it_is_checked(server, agent):
    held = threading.Event()

    class Watching(RecordingHost):
        def emit(self, event):
            super().emit(event)
            if isinstance(event, Status) and "Holding" in event.text:
                held.set()

    server.script(says("It is [cite:", held, "zzzz] 9", "9."))
    take(agent, host := Watching())
    assert held.is_set()
    shown = [event for event in host.events if isinstance(event, Text | Cited)]
    assert shown == [Text("It is ⟦unknown source⟧ 99 ⟦not computed⟧."), Cited(())]


def test_with_citations_off_nothing_is_marked_or_drawn_as_a_note(server, project):
    server.script(calls("RunPython", code="1"), says("It is 99 ⟦1⟧ ⟦not computed⟧."))
    result = take(Agent(allow=["RunPython"]), host := RecordingHost())
    assert result.text == "It is 99 ⟦1⟧ ⟦not computed⟧." and not markers(server.requests[-1])
    assert not re.search('class="ca-(note|doubt)', bundle(host.events)[0]["text/html"])


@pytest.mark.parametrize("wrapped", ["[{0}](https://example.org)", "![{0}](https://example.org)"])
def test_a_note_never_leads_to_an_address_of_the_models_choosing(server, agent, wrapped):
    server.script(calls("RunPython", code="1"), citing(wrapped))
    take(agent, host := RecordingHost())
    html = bundle(host.events)[0]["text/html"]
    assert '<sup class="ca-note"' in html and "example.org" not in html


@pytest.mark.parametrize(
    ("code", "answer", "is_marked"),
    [
        ("wait_seconds = 5400; wait_seconds", "1.5 hours, or 90 min", False),
        ("body_mass_g = 4207.057; body_mass_g", "**4.2** kg, or 9.27 lbs", False),
        ("print('distance (km)', 42.195)", "26.2 miles", False),
        ("low_celsius = -20.0; low_celsius", "-4 °F", False),
        ("print('分钟数', 150)", "共2.5小时", False),
        ("wait_seconds = 5400; wait_seconds", "1.6 hours", True),
        ("wait_seconds = 5400; wait_seconds", "5.4 kg", True),
        ("s = 5400; s", "1.5 hours", True),
    ],
)
def test_a_conversion_from_a_unit_that_is_named_counts_as_computed(server, agent, code, answer, is_marked):
    server.script(calls("RunPython", code=code), says(answer))
    assert ("not computed" in agent.run("How much?").text) == is_marked

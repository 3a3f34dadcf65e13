from pathlib import Path

import pytest

from codeagent_jupyter.core.events import Notice, ToolFinished
from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.clinic import NAMES, clinic, planted
from tests.support.hosts import RecordingHost
from tests.support.model_server import calls, says
from tests.support.turns import write_settings

PROMPT = f"What about {NAMES[0]}?"
HEAD = calls("RunPython", code="print(patients.head(3).to_string())")


@pytest.fixture
def shielded(start):
    def shielded(command):
        KERNEL.__init__()
        notebook = start(command, patients=clinic(60))
        notebook.agent.command("protect patients")
        return notebook

    yield shielded
    KERNEL.__init__()


def leaks(path=Path("r.yaml")):
    text = path.read_text(encoding="utf-8").lower()
    return [value for value in planted(clinic(60)) if value.lower() in text]


def test_nothing_that_was_withheld_is_recorded_and_the_replay_is_shielded_too(shielded, server, home):
    guess = calls("RunPython", code=f"patients[patients.name == '{NAMES[0]}']")
    server.script(HEAD, guess, says(f"I saw {NAMES[1]}."))
    recorded = shielded("record r.yaml").ask(PROMPT)
    (session,) = home.glob("sessions/*/*.jsonl")
    assert leaks() == leaks(session) == []
    replayed = shielded("replay r.yaml").ask(PROMPT)
    assert (replayed.error, replayed.text) == ("", recorded.text)
    assert [(e.status, bool(e.withheld)) for e in replayed.of(ToolFinished)] == [
        ("ok", True),
        ("denied", False),
    ]


def test_a_blocked_reply_and_a_released_result_stay_out_of_the_file(shielded, server, home):
    write_settings(home, shield={"egress": "ask", "output": "block"})
    server.script(HEAD, says(f"The oldest of them is {NAMES[1]}."))
    shielded("record r.yaml").ask("Go", "release")
    assert NAMES[0] in server.tool_results()[0]
    assert leaks() == []
    assert "oldest" not in Path("r.yaml").read_text(encoding="utf-8")


def test_protecting_data_takes_the_turns_that_hold_it_out_of_the_recording(start, server, home):
    notebook, host = start("record r.yaml", patients=clinic(60)), RecordingHost()
    describe = calls("DescribeData", name="patients")
    server.script(HEAD, says("Three."), says("Hello."), HEAD, describe, says("Three."))
    notebook.ask("Go", cell="a")
    notebook.ask("Hi", cell="b")
    assert leaks()
    before = Path("r.yaml").read_bytes()
    try:
        notebook.agent.start_command("protect patients", host).wait()
        assert "1 turn with protected data went out of `r.yaml`" in host.of(Notice)[-1].text
        assert leaks() == [] and "Hello." in Path("r.yaml").read_text(encoding="utf-8")
        notebook.ask("Go", cell="a")
        notebook.agent.command("protect patients")
    finally:
        KERNEL.__init__()
    assert leaks() == [] and "Three." in Path("r.yaml").read_text(encoding="utf-8")
    (backup,) = home.glob("recordings/*")
    assert backup.read_bytes() == before and backup.stat().st_mode & 0o077 == 0
    assert str(backup) in host.of(Notice)[-1].text


def test_no_turn_leaves_the_recording_unless_a_copy_is_kept(start, server, home):
    notebook = start("record r.yaml", patients=clinic(60))
    server.script(HEAD, says("Three."))
    notebook.ask("Go")
    (home / "recordings").touch()
    result = notebook.agent.start_command("protect patients", RecordingHost()).wait()
    assert "still holds protected data" in str(result.error)
    assert leaks() and KERNEL.shield


@pytest.mark.parametrize("is_lean", [True, False])
def test_a_turn_replays_whatever_the_size_of_the_model_that_is_set_now(is_lean, shielded, server, home):
    write_settings(home, lean=is_lean)
    server.script(says("Sixty."))
    shielded("record r.yaml").ask("How many patients are there?")
    assert ("@patients:" in str(server.requests[0])) == is_lean
    write_settings(home, lean=not is_lean)
    replayed = shielded("replay r.yaml").ask("How many patients are there?")
    assert (replayed.error, replayed.text) == ("", "Sixty.")


def test_our_words_about_a_withheld_plot_are_not_recorded(shielded, server):
    server.script(calls("RunPython", code="patients.age.hist().figure"), says("Drawn."))
    shielded("record r.yaml").ask("Draw the ages")
    assert "a picture" in server.tool_results()[0]
    assert "a picture" not in Path("r.yaml").read_text(encoding="utf-8")
    assert shielded("replay r.yaml").ask("Draw the ages").text == "Drawn."

"""`%agent protect` says where the data had gone before it, and `--clean` takes it out of stored sessions."""

import json
import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from codeagent_jupyter.commands import disclosures
from codeagent_jupyter.core.errors import AgentError
from codeagent_jupyter.core.events import to_json
from codeagent_jupyter.core.host import Origin
from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.model_server import calls, delta, says

NAME, PNG = "Zebulon Quartermaine", "iVBORw0KGgo"
PICTURE = "from PIL import Image; Image.new('RGB', (9, 9))"
NOTHING = "none of its rows or values was found"


def stored(home):
    return "".join(path.read_text() for path in sorted(home.rglob("*.jsonl")))


def left_in(text, bench):
    return [value for value in [*bench.planted, PNG] if value.lower() in text.lower()]


def protect_in(bench, notebook, cell="c"):
    origin = Origin(notebook=str(notebook), cell=cell, run="r")
    return bench.agent.start_command("protect patients", bench.host, origin).wait().text


def test_turns_that_held_none_of_it_are_not_reported(bench):
    bench.run("print(len(patients))")
    assert NOTHING in bench.command("protect patients")
    for code in ("patients.head()", "print(patients.iloc[0])", "patients.describe()", PICTURE):
        bench.run(code)
    bench.call("Aggregate", name="patients", by=["site"])
    bench.call("DescribeData", name="patients")
    bench.turn(says("Done."), prompt=f"Is {NAME} in @patients since 2023-07-01?")
    assert NOTHING in bench.command("protect patients --k 6")


def test_checked_figures_and_replies_that_quote_them_are_not_reported_after_a_restart(shielded):
    told = shielded.call("DescribeData", name="patients")
    born = re.search(r"birth_date.*?(\d{4}-\d\d-\d\d)", told)[1]
    assert born in shielded.turn(says(f"One of the first was born on {born}.")).text
    KERNEL.__init__()
    assert NOTHING in shielded.make().command("protect patients")


def test_rows_that_went_out_are_reported_and_cleaned_from_every_session(bench, home):
    bench.run("patients.head()")
    first = bench.agent.conversation.id
    bench.command("new")
    look = calls("RunPython", code=f"print(patients.to_csv() * 3); {NAME!r}")
    answer = says(delta(reasoning_content=f"So {NAME}."), f"It is {NAME}.")
    bench.turn(look, calls("RunPython", code=PICTURE), answer, prompt=f"Find {NAME}")
    bench.run("1 + 1")
    said = bench.command("protect patients")
    assert "received protected data in 2 turns" in said
    assert "1 picture" in said
    assert first in said and "%agent protect --clean" in said
    assert {NAME, PNG} <= set(left_in(stored(home), bench))
    listed = bench.command("sessions")

    assert first in bench.command("protect --clean")
    assert left_in(stored(home), bench) == []
    assert "Stored" not in bench.command("protect patients")
    assert bench.command("sessions") == listed
    assert "No stored session was changed" in bench.command("protect --clean")

    # Each file can still be added to and resumed.
    bench.run("2 + 2")
    second = bench.agent.conversation.id
    assert "with 1 turn" in bench.command(f"resume {first}")
    assert "with 3 turns" in bench.command(f"resume {second}")
    assert left_in(stored(home), bench) == []


def test_a_session_that_was_only_just_resumed_is_whole_after_cleaning(bench, home):
    bench.run("patients.head()")
    session = bench.agent.conversation.id
    for line in ("new", f"resume {session}", "protect patients", "protect --clean"):
        bench.command(line)
    bench.run("1")
    bench.command("new")
    assert "with 2 turns" in bench.command(f"resume {session}")
    assert left_in(stored(home), bench) == []


def test_a_session_that_cannot_be_cleaned_is_named(bench, home):
    bench.run("patients.head()")
    other = bench.agent
    bench.make().command("protect patients")
    said = bench.command("protect --clean")
    assert "not cleaned" in said and other.conversation.id in said and "Another kernel" in said
    assert NAME in stored(home)


def test_what_is_not_stored_is_still_known_to_have_been_sent(bench):
    bench.make(session_storage="none").run("patients.head()")
    said = bench.command("protect patients")
    assert "received protected data in 1 turn" in said and "Stored" not in said


def test_a_result_that_no_request_carried_is_not_called_sent(bench):
    bench.make(max_rounds=1).turn(calls("RunPython", code="patients.head()"))
    assert len(bench.server.requests) == 1
    said = bench.command("protect patients")
    assert "**Sent" not in said and "Stored" in said


def test_a_recording_is_named_and_its_replay_sent_nothing(bench, home, project):
    bench.command("record r.yaml")
    bench.run("patients.head()")
    bench.command("record off")
    assert "1 turn of a recording" in bench.command("protect patients")
    KERNEL.turn_off()
    bench.command("new")
    for path in home.rglob("*.jsonl"):
        path.unlink()
    bench.command("replay r.yaml")
    bench.turn()
    said = bench.command("protect patients")
    assert "1 turn of a recording" in said and "ent.**" not in said


def test_sessions_past_the_limit_are_said_to_be_unchecked(bench, home, monkeypatch):
    bench.run("patients.head()")
    bench.command("new")
    bench.run("1")
    monkeypatch.setattr(disclosures, "MOST_CHARACTERS", 1)
    said = bench.command("protect patients")
    assert "1 session was" in said and NOTHING not in said
    bench.command("protect --clean")
    assert left_in(stored(home), bench) == []


def test_the_saved_notebooks_cells_and_checkpoint_are_named(bench, project, monkeypatch):
    head = bench.variables["patients"].head()
    outputs = [
        new_output("stream", text="400\n"),
        new_output("stream", text=head[["age", "sbp", "ldl"]].to_string()),
        new_output("display_data", {"text/html": head.to_html(), "text/plain": "<Styler>"}),
        new_output("display_data", {"application/vnd.plotly.v1+json": {"data": [{"x": [NAME]}]}}),
        new_output("display_data", {"image/png": PNG}),
    ]
    path, checkpoint = project / "a.ipynb", project / ".ipynb_checkpoints/a-checkpoint.ipynb"
    checkpoint.parent.mkdir()
    nbformat.write(new_notebook(cells=[new_code_cell("x", outputs=[each]) for each in outputs]), path)
    nbformat.write(new_notebook(cells=[new_code_cell(f"x = {NAME!r}")]), checkpoint)
    said = protect_in(bench, path)
    assert "`a.ipynb`: cells 2, 3, 4 from" in said
    assert "cannot read: cell 5 from" in said
    assert "a-checkpoint.ipynb`: cell 1 from" in said
    assert "not checked" in protect_in(bench, project / "renamed.ipynb")
    assert "not checked" in protect_in(bench, "")
    monkeypatch.setattr(disclosures, "MOST_CHARACTERS", 1)
    assert "after cell 1 was not checked" in protect_in(bench, path)


def test_a_turn_from_before_the_shield_is_shown_without_its_rows_unless_kept(bench):
    bench.turn(calls("RunPython", code=f"display(patients.head()); {PICTURE}"), says(f"It is {NAME}."))
    bench.command("protect patients")

    def shown(line):
        bench.command(line)
        return left_in(json.dumps([to_json(event) for event in bench.host.events]), bench)

    assert shown("show 1") == []
    assert {NAME, PNG} <= set(shown("show 1 --keep"))


def test_cleaning_needs_something_to_look_for(bench):
    with pytest.raises(AgentError, match="Nothing is protected"):
        bench.command("protect --clean")
    assert bench.run("1 + 1") == "2"


def test_rows_that_only_a_subagent_saw_are_reported(bench):
    delegate = calls("Agent", prompt="Look")
    bench.turn(delegate, calls("RunPython", code="patients.head()"), says("Seen."), says("Done."))
    assert NAME in json.dumps(bench.server.requests)
    assert "sent.**" in bench.command("protect patients")

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from codeagent_jupyter import Rewrite
from codeagent_jupyter.core.errors import AgentError
from codeagent_jupyter.core.events import Question, Started, ToolFinished, Usage
from codeagent_jupyter.core.host import Answer
from tests.support.model_server import Fails, call, calls, delta, says

RECORD, REPLAY = "record r.yaml", "replay r.yaml"
ASKING = {"allow": []}


def turns():
    return yaml.safe_load(Path("r.yaml").read_bytes())["turns"]


@pytest.fixture
def total(start, server):
    """A recording of one turn."""
    server.script(calls("RunPython", code="total = sum(numbers)\ntotal"), says("It is 6."))
    assert start(RECORD, numbers=[1, 2, 3]).ask("Add them up").text == "It is 6."
    server.requests.clear()
    server.look_ups.clear()


def test_a_replay_runs_the_calls_is_labelled_and_needs_no_model(total, start, server, monkeypatch):
    for name in server.environ:
        monkeypatch.delenv(name)
    notebook = start(REPLAY, {"max_cost": 0.01}, numbers=[2, 4])
    turn = notebook.ask("Add them up \r\n")
    assert (turn.text, notebook.names["total"], turn.result.usage) == ("It is 6.", 6, Usage())
    assert turn.notices.startswith("Replayed from `r.yaml`, which was recorded from `scripted`.")
    assert turn.of(Started)[0].model == "replay of scripted"
    assert server.requests == server.look_ups == []


def test_the_stored_recording_of_version_1_replays(start):
    shutil.copy(Path(__file__).parents[1] / "released/format-1/recording.yaml", "r.yaml")
    assert start(REPLAY, numbers=[1, 2, 3]).ask("Add up @numbers.").text == "The total is 6."
    turn = start(REPLAY, numbers=[3, 2, 1]).ask("Add up @numbers.")
    assert (turn.text, turn.of(ToolFinished)[-1].name) == ("", "DescribeData")
    assert "[1, 2, 3]" in turn.error


def test_a_different_result_fails_with_the_difference_and_no_answer(total, start):
    notebook = start(REPLAY, numbers=[1, 2, 4])
    turn = notebook.ask("Add them up")
    assert "--- recorded\n+++ now\n-6\n+7" in turn.error
    assert "It is 6" not in repr([turn.events, turn.result, notebook.agent.messages])


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        (["deny"], "now it did not"),
        ([], "nobody could be asked"),
        ([Answer("edit", "total = 5\n6")], "You edited the RunPython call"),
    ],
)
def test_a_replayed_call_is_gated_and_the_answer_goes_with_it(total, start, answers, cause):
    notebook = start(REPLAY, ASKING, numbers=[1, 2, 3])
    turn = notebook.ask("Add them up", *answers)
    assert cause in turn.error
    assert (turn.text, notebook.names.get("total")) == ("", 5 if "edited" in cause else None)
    assert notebook.ask("Add them up", "allow").text == "It is 6."


def test_auto_mode_asks_and_consults_no_model(total, start, server):
    turn = start(REPLAY, ASKING, numbers=[1, 2, 3]).ask("Add them up", "allow", mode="auto")
    assert (turn.text, len(turn.of(Question)), server.requests) == ("It is 6.", 1, [])


def test_compacting_a_replay_consults_no_model(total, start, server):
    notebook = start(REPLAY, numbers=[1, 2, 3])
    notebook.ask("Add them up")
    assert "replay" in notebook.agent.command("compact")
    assert server.requests == []


def test_what_was_denied_never_runs_and_what_was_edited_runs_as_edited(start, server):
    server.script(calls("RunPython", code="refused = 1"), calls("RunPython", code="x = 1"), says("Done."))
    start(RECORD, ASKING).ask("Go", "deny", Answer("edit", "x = 2"))
    notebook = start(REPLAY)
    turn = notebook.ask("Go")
    assert [event.status for event in turn.of(ToolFinished)] == ["denied", "ok"]
    assert (turn.text, notebook.names["x"], "refused" in notebook.names) == ("Done.", 2, False)


def test_a_hooks_rewrite_is_applied_once_and_has_to_be_the_same(start, server):
    def with_hook(command):
        notebook = start(command, x=1)
        notebook.agent.hooks.add("PreToolUse", lambda c: Rewrite({"code": c["tool_input"]["code"] + " * 2"}))
        return notebook

    server.script(calls("RunPython", code="x = x"), says("Done."))
    with_hook(RECORD).ask("Go")
    notebook = with_hook(REPLAY)
    assert (notebook.ask("Go").text, notebook.names["x"]) == ("Done.", 2)
    assert "other arguments" in start(REPLAY, x=1).ask("Go").error


def test_a_result_is_compared_whole_whatever_the_window(start, server):
    server.script(
        calls("RunPython", code="print(text)"), calls("ReadResult", id="r1", offset=9), says("Long.")
    )
    text = "".join(f"line {n} \n" for n in range(3000))
    start(RECORD, {"max_context_tokens": 8192, "lean": False}, text=text).ask("Go")
    assert Path("r.yaml").stat().st_size < 20_000
    assert start(REPLAY, text=text).ask("Go").text == "Long."
    assert "the middle" in start(REPLAY, text=text.replace("line 1500", "line 9999")).ask("Go").error


def test_addresses_and_timings_may_differ(start, server):
    code = "import matplotlib.pyplot as plt\n%time plt.plot(points)\nprint(thing)"
    server.script(calls("RunPython", code=code), says("Plotted."))
    things = object(), object()
    start(RECORD, points=[1, 2], thing=things[0]).ask("Go")
    assert start(REPLAY, points=[1, 2], thing=things[1]).ask("Go").text == "Plotted."


def test_the_models_mistakes_replay(start, server):
    broken = delta(tool_calls=[{"index": 0, "id": "b", "function": {"name": "RunPython", "arguments": "{x"}}])
    mistakes = says(broken, call("Nothing", 1), call("RunPython", 2, wrong=1), call("RunPython", 3, code="y"))
    server.script(mistakes, says("Sorry."))
    start(RECORD, {"lean": True}).ask("Go")
    turn = start(REPLAY).ask("Go")
    assert (turn.text, {event.status for event in turn.of(ToolFinished)}) == ("Sorry.", {"error"})


def test_a_turn_in_which_the_model_was_nudged_replays_to_its_end(start, server):
    fix = says("Try ```x = 1```")
    server.script(calls("RunPython", code="x"), fix, calls("RunPython", code="y"), fix, says("I give up."))
    start(RECORD, {"lean": True}).ask("Go")
    assert len(turns()[0]["replies"]) == 5
    turn = start(REPLAY).ask("Go")
    assert turn.text.endswith("```\n\nI give up.")
    assert (turn.error, len(turn.of(ToolFinished)), turn.notices.count("\n")) == ("", 2, 0)


def test_a_question_to_the_user_is_shown_and_not_asked_again(start, server):
    server.script(calls("AskUser", question="Which unit?"), says("In kg, then."))
    start(RECORD).ask("Go", Answer("other", "kg"))
    turn = start(REPLAY).ask("Go")
    assert turn.text == "In kg, then."
    assert "Which unit?\nThe user answered: kg" in turn.notices


def test_an_answer_with_no_call_rests_on_the_frames_outlines(start, server):
    server.script(says("It has 2 rows."))
    start(RECORD, df=pd.DataFrame({"a": [1, 2]})).ask("How long?")
    assert start(REPLAY, df=pd.DataFrame({"a": [3, 4]})).ask("How long?").text == "It has 2 rows."
    assert "+1 rows" in start(REPLAY, df=pd.DataFrame({"a": [1]})).ask("How long?").error


def test_a_turn_falls_with_the_one_that_it_builds_on(start, server):
    server.script(calls("RunPython", code="x"), says("It is 1."), says("Twice that is 2."))
    recording = start(RECORD, x=1)
    recording.ask("Look", cell="a"), recording.ask("Double it", cell="b")

    notebook = start(REPLAY, x=5)
    assert notebook.ask("Look", cell="a").error
    assert 'whose replay differed: "Look"' in notebook.ask("Double it", cell="b").error
    notebook.names["x"] = 1
    notebook.ask("Look", cell="a")
    turn = notebook.ask("Double it", cell="b")
    assert (turn.text, "unchecked" in turn.notices) == ("Twice that is 2.", False)
    assert "unchecked" in start(REPLAY).ask("Double it").notices


def test_a_prompt_that_is_not_recorded_asks_or_fails(total, start, server):
    notebook = start(REPLAY)
    assert "not in the recording `r.yaml`" in notebook.ask("Other").error
    assert notebook.ask("Other", "cancel").error
    assert server.requests == []
    server.script(says("Live."), says("Live again."))
    turn = notebook.ask("Other", "live")
    assert (turn.text, turn.notices, turn.of(Started)[0].model) == ("Live.", "", "scripted")
    notebook.agent.command("replay off")
    assert notebook.ask("Add them up").text == "Live again."


def test_after_a_recording_failed_to_load_nothing_goes_to_a_model_unasked(start, server):
    notebook = start()
    with pytest.raises(AgentError, match="no recording"):
        notebook.agent.command(REPLAY)
    assert notebook.ask("Go").error
    assert server.requests == []


@pytest.mark.parametrize("cells", [("a", "b"), ("", "")])
def test_the_same_prompt_twice(start, server, cells):
    for n in (1, 2):
        server.script(calls("RunPython", code="x += 1; x"), says(f"Now {n}."))
    recording = start(RECORD, x=0)
    for cell in cells:
        recording.ask("Add one", cell=cell)
    for replayed in (("a", "b"), ("", ""), ("new", "ids")):
        notebook = start(REPLAY, x=0)
        assert [notebook.ask("Add one", cell=cell).text for cell in replayed] == ["Now 1.", "Now 2."]
        assert "as often as" in notebook.ask("Add one").error
    assert "last run changed `x`" in notebook.ask("Add one", cell="ids").notices
    notebook.names["x"] = 1
    turn = notebook.ask("Add one", cell="ids")
    assert (turn.text, "last run" in turn.notices) == ("Now 2.", False)
    notebook.names["x"] = 1
    assert notebook.ask("Add one", "again").text == "Now 2."


def test_recording_a_cell_again_replaces_its_turn(start, server):
    server.script(*(says(f"Reply {n}") for n in range(6)))
    notebook = start(RECORD)
    for prompt, cell in (("One", "a"), ("Three", "c"), ("One, edited", "a"), ("Two", "b")):
        notebook.ask(prompt, cell=cell)
    assert [turn["prompt"] for turn in turns()] == ["One, edited", "Two", "Three"]
    start(RECORD).ask("Three", cell="c")
    start(RECORD).ask("Two")
    assert [turn["replies"][0]["text"] for turn in turns()] == ["Reply 2", "Reply 5", "Reply 4"]


def test_an_equal_run_writes_an_equal_file(total, start, server):
    before = Path("r.yaml").read_bytes()
    server.script(calls("RunPython", code="total = sum(numbers)\ntotal"), says("It is 6."))
    start(RECORD, numbers=[1, 2, 3]).ask("Add them up")
    assert Path("r.yaml").read_bytes() == before
    assert b"        code: |-\n          total = sum(numbers)\n          total\n" in before


def test_a_failed_turn_leaves_the_file_and_a_failed_write_leaves_the_answer(total, start, server):
    before, notebook = Path("r.yaml").read_bytes(), start(RECORD)
    server.script(Fails(400, "No."), says("Fine."))
    assert "not in `r.yaml`" in notebook.ask("Add them up").notices
    assert Path("r.yaml").read_bytes() == before
    Path("r.yaml").write_text("my notes")
    turn = notebook.ask("Add them up")
    assert (turn.text, turn.error, Path("r.yaml").read_text()) == ("Fine.", "", "my notes")
    assert "was not recorded" in turn.notices


def test_another_kind_of_file_is_not_overwritten(start):
    Path("r.yaml").write_text("name: my-environment\n")
    with pytest.raises(AgentError, match="not a recording"):
        start(RECORD)
    assert Path("r.yaml").read_text() == "name: my-environment\n"


def test_a_turn_that_ended_at_a_limit_says_so(start, server):
    server.script(calls("RunPython", code="x"))
    start(RECORD, {"max_rounds": 1}, x=1).ask("Go")
    assert "ended early: round limit" in start(REPLAY, x=1).ask("Go").notices
    assert "-1\n+2" in start(REPLAY, {"max_rounds": 1}, x=2).ask("Go").error


def test_no_key_endpoint_or_reasoning_is_recorded(start, server):
    key = server.environ["CODEAGENT_API_KEY"]
    thinks = delta(reasoning_content="private thoughts")
    reads = call("RunPython", code="import os; os.environ['CODEAGENT_API_KEY']")
    server.script(says(thinks, reads, call("RunPython", 1, code=f"k = '{key}'")), says(f"It is {key}."))
    start(RECORD).ask(f"Is it {key}?")
    text = Path("r.yaml").read_text()
    assert len(turns()) == 1
    assert not [secret for secret in (key, str(server.port), "private thoughts") if secret in text]
    assert start(REPLAY).ask(f"Is it {key}?").error == ""


def test_the_environment_names_a_file_or_a_folder(total, start, server, monkeypatch):
    monkeypatch.setenv("CODEAGENT_REPLAY", "r.yaml")
    notebook = start(numbers=[6])
    assert "**Replaying** `r.yaml`" in notebook.agent.command("status")
    assert notebook.ask("Add them up").text == "It is 6."
    monkeypatch.setenv("CODEAGENT_REPLAY", "gone.yaml")
    notebook = start()
    assert all("no recording" in notebook.ask("Go").error for _ in range(2))
    assert server.requests == []


def convert(notebook, server, *codes):
    server.script(*(calls("RunPython", code=code) for code in codes), says("In kg."))
    return notebook.ask("Convert", cell="a")


def test_a_rerun_that_rests_on_its_old_run_is_not_recorded_and_is_kept_with_that_run(start, server):
    notebook = start(RECORD, df=pd.DataFrame({"w": [2.2]}))
    convert(notebook, server, "df.w /= 2.2")
    for codes in ([], ["mean = df.w.mean()"]):
        assert (
            "not recorded. An earlier run of this cell changed `df`"
            in convert(notebook, server, *codes).notices
        )
    assert (
        notebook.agent.command("keep") == "```python\ndf.w /= 2.2\n```\n\n```python\nmean = df.w.mean()\n```"
    )
    fresh = start(REPLAY, df=pd.DataFrame({"w": [2.2]}))
    assert (fresh.ask("Convert").text, fresh.names["df"].w[0]) == ("In kg.", 1)


@pytest.mark.parametrize(
    ("old", "between", "new"),
    [
        ("df.w /= 2.2", "df = df.assign(w=2.2)", "len(df)"),
        ("df['kg'] = df.w / 2.2", "", "df['kg'] = df.w / 2.2\nlen(df)"),
        ("n = len(df)", "", "len(df)"),
        ("part = df.copy()\npart.w *= 2", "", "len(df)"),
    ],
)
def test_a_rerun_that_stands_by_itself_is_recorded_and_kept_alone(start, server, old, between, new):
    notebook = start(RECORD, df=pd.DataFrame({"w": [2.2]}), n=0)
    convert(notebook, server, old)
    exec(between, notebook.names)
    assert convert(notebook, server, new).notices == ""
    assert turns()[0]["replies"][0]["calls"][0]["arguments"] == {"code": new}
    # Keep cannot see code that ran outside any cell, so there it brings the old run.
    kept = [old] * bool(between) + [new]
    assert notebook.agent.command("keep") == "\n\n".join(f"```python\n{code}\n```" for code in kept)

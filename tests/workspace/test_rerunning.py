import json

import pandas as pd
import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.core.events import Notice
from codeagent_jupyter.core.host import Origin
from tests.support.hosts import RecordingHost
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import Fails, calls, says
from tests.support.turns import take

CONVERT = "df.weight /= 2.2"
STANDS = f"They changed `df`, by `{CONVERT}`. Still in effect: do not apply it again."
GONE = f"They changed `df`, by `{CONVERT}`. Not in effect any more."


def load():
    return pd.DataFrame({"weight": [110.0, 220.0]})


class Notebook:
    def __init__(self, server):
        self.server, self.variables = server, {"df": load()}
        self.agent = Agent(namespace=self.variables, mode="bypass")

    def run(self, cell, prompt, code=None, run=""):
        """What the model was told with the prompt."""
        self.server.script(*([calls("RunPython", code=code)] if code else []), says(f"Did: {prompt}"))
        self.host, first = RecordingHost(), len(self.server.requests)
        take(self.agent, self.host, prompt, origin=Origin(cell=cell, run=run))
        return self.server.requests[first]["messages"][-1]["content"]

    @property
    def prompts(self):
        return [m.text.removeprefix("Did: ") for m in self.agent.messages if m.text.startswith("Did: ")]


@pytest.fixture
def notebook(server, project):
    return Notebook(server)


def test_running_a_cell_again_branches_and_says_what_was_set_aside(notebook):
    notebook.run("a", "Look")
    notebook.run("b", "To kilograms", CONVERT)
    notebook.run("c", "Average", "mean = df.weight.mean()")
    notebook.run("", "From the sidebar")
    told = notebook.run("b", "To kilograms, rounded")
    assert notebook.prompts == ["Look", "To kilograms, rounded"]
    assert notebook.host.of(Notice) == [
        Notice("This cell's turn is redone, so 2 later turns were set aside.")
    ]
    assert STANDS in told
    assert "They made: mean." in told
    assert [asked for asked in ("Look", "Average", "From the sidebar") if asked in told] == []
    assert told.count("To kilograms") == 1
    assert len(notebook.agent.conversation.session.tree.nodes) == 5

    assert STANDS in notebook.run("b", "A third time"), "the turn that was told has itself been set aside"
    assert not notebook.host.of(Notice)
    assert "not in this conversation" not in notebook.run("d", "Something new")


def test_a_change_is_not_claimed_once_the_data_is_loaded_again(notebook):
    for _ in range(3):
        notebook.variables["df"] = load()
        first, second = notebook.run("a", "Look"), notebook.run("b", "To kilograms", CONVERT)
    assert notebook.prompts == ["Look", "To kilograms"]
    assert first.count("They changed") == second.count("They changed") == 1
    assert GONE in first
    assert GONE in second
    assert "df: " in first, "the new branch has not been told the variables"
    notebook.variables["df"]["height"] = 1
    assert "check before you apply it again" in notebook.run("b", "To kilograms")


def test_one_cell_of_100_000_changed_by_a_function_is_told_everywhere(notebook):
    notebook.variables["df"] = pd.DataFrame({"weight": [110.0] * 100_000})
    exec("def fix(frame): frame.iloc[31_337, 0] = 0", notebook.variables)
    notebook.run("a", "Fix it", "fix(df)")
    assert "Changed variables:\n- df:" in notebook.run("b", "And now?")
    assert "They changed `df`. Still in effect" in notebook.run("a", "Fix it", "fix(df)")


def test_a_cell_that_takes_several_turns_redoes_them_together(notebook):
    for run in "12":
        for region in ("North", "South"):
            notebook.run("loop", region, run=run)
        assert notebook.prompts == ["North", "South"]


def test_a_redo_that_gets_no_answer_leaves_the_conversation_as_it_was(notebook):
    notebook.run("a", "One")
    notebook.run("b", "Two")
    notebook.server.script(Fails(400, "No."))
    assert take(notebook.agent, RecordingHost(), "One, edited", origin=Origin(cell="a")).error
    assert "not in this conversation" not in notebook.run("c", "Three")
    assert notebook.prompts == ["One", "Two", "Three"]


def test_taking_a_turn_back_restores_the_context_from_before_it(notebook):
    notebook.run("a", "One")
    notebook.run("b", "To kilograms", CONVERT)
    notebook.server.script(says("The notes."))
    notebook.agent.command("compact")
    assert notebook.agent.conversation.take_back().changed == ["df"]
    assert STANDS in notebook.run("c", "Three")
    sent = json.dumps(notebook.server.requests[-1])
    assert "Did: One" in sent
    assert "The notes." not in sent


def test_run_all_twice_in_a_kernel_and_again_after_a_restart(server, project, home):
    environ = kernel_environ(home, server) | {"JPY_SESSION_NAME": str(project / "weights.ipynb")}
    cells = {
        "load": "%load_ext codeagent_jupyter\n%agent resume\nweight = 220",
        "convert": "%%agent --mode bypass\nTo kilograms",
        "report": "%%agent\nReport",
    }

    def run_all(kernel):
        page = kernel.connect(notebook=True)
        server.script(calls("RunPython", code="weight /= 2"), says("Converted."), says("Reported."))
        for cell_id, code in cells.items():
            assert page.start(code, allow_stdin=False, cell_id=cell_id).finish().status == "ok"
        assert len(server.requests[-1]["messages"]) == 6
        return server.requests[-1]["messages"][1]["content"]

    with Kernel(project, environ) as kernel:
        assert "not in this conversation" not in run_all(kernel)
        assert "by `weight /= 2`. Not in effect any more." in run_all(kernel)
    with Kernel(project, environ) as kernel:
        told = run_all(kernel)
    assert "They changed" not in told
    [path] = home.glob("sessions/*/*.jsonl")
    assert path.read_text().count('weights.ipynb","prompt"') == 6

import pandas as pd
import pytest

from codeagent_jupyter import Agent, tool
from codeagent_jupyter.core.errors import AgentError
from codeagent_jupyter.core.host import Origin
from codeagent_jupyter.workspace import checkpoint, history
from codeagent_jupyter.workspace.snapshot import Snapshot
from tests.support.hosts import RecordingHost
from tests.support.model_server import Fails, calls, says


@pytest.fixture
def names():
    return {"df": pd.DataFrame({"w": [2.2, 4.4]}), "log": []}


@pytest.fixture
def agent(project, server, names):
    agent = Agent(namespace=names, allow=["RunPython"], mode="accept_edits")
    yield agent
    agent.close()


def turn(agent, server, prompt, *replies, cell=""):
    server.script(*replies)
    return agent.start(prompt, RecordingHost(interactive=False), origin=Origin(cell=cell)).wait()


def test_the_conversation_variables_and_files_go_back(agent, server, project, names):
    (project / "notes.txt").write_text("old")
    turn(agent, server, "Hello", says("Hi."))
    before = agent.messages
    turn(
        agent,
        server,
        "Convert",
        calls("RunPython", code="df.w /= 2.2; made = 1"),
        calls("Read", file_path="notes.txt"),
        calls("Edit", file_path="notes.txt", old_string="old", new_string="new"),
        calls("Write", file_path="out/report.md", content="kg"),
        says("Converted."),
    )
    assert (project / "notes.txt").read_text() == "new"
    assert agent.command("undo") == (
        "Took back the turn “Convert”.\n\n"
        "- **Restored:** `df`, `./notes.txt`\n- **Removed:** `made`, `./out/report.md`"
    )
    assert (agent.messages, names["df"].w.tolist(), "made" in names) == (before, [2.2, 4.4], False)
    assert ((project / "notes.txt").read_text(), (project / "out").exists()) == ("old", False)

    turn(agent, server, "Next", says("Fine."))
    told = server.requests[-1]["messages"][-1]["content"]
    assert "Converted." not in str(server.requests[-1])
    assert "Not in effect any more" in told


def test_what_is_left_is_listed(agent, server, names):
    turn(agent, server, "Go", calls("RunPython", code="log.append(1)"), says("Done."))
    names["log"].append("mine")
    assert "**Not restored:** `log` (it has been changed since)" in agent.command("undo")
    assert names["log"] == [1, "mine"]


def test_a_turn_that_failed_or_was_stopped_is_undone_too(agent, server, names):
    turn(agent, server, "Go", calls("RunPython", code="log.append(1)"), Fails(400, "No."))
    stops = "import signal; log.append(2); signal.raise_signal(signal.SIGINT)"
    assert turn(agent, server, "Go", calls("RunPython", code=stops)).stop_reason == "interrupted"
    assert "log.append(2)" in agent.command("keep")
    agent.command("undo")
    assert names["log"] == [1]
    agent.command("undo")
    assert (names["log"], agent.command("undo")) == ([], "There is no turn to take back.")


def test_a_custom_tools_changes_are_undone(agent, server, names):
    @tool(capability="write")
    def note():
        """Note it."""
        names["log"].append(1)

    agent.add_tool(note)
    agent.command("allow note")
    turn(agent, server, "Go", calls("note"), says("Done."))
    assert names["log"] == [1]
    assert "Whatever else `note` did stays." in agent.command("undo")
    assert names["log"] == []


def test_undoing_a_cell_that_was_run_again_brings_back_the_old_branch(agent, server, names):
    for prompt, cell in (("One", "a"), ("Two", "b"), ("One again", "a")):
        before = agent.messages
        turn(
            agent, server, prompt, calls("RunPython", code=f"log.append('{prompt}')"), says("Ok."), cell=cell
        )
    agent.command("undo")
    assert (agent.messages, names["log"]) == (before, ["One", "Two"])
    assert agent.command("keep") == "```python\nlog.append('Two')\n```"


def test_past_the_limit_nothing_changes(agent, server, names):
    for n in range(history.MOST_STEPS + 1):
        turn(agent, server, "Go", calls("RunPython", code=f"log.append({n})"), says("Ok."))
    for _ in range(history.MOST_STEPS):
        agent.command("undo")
    with pytest.raises(AgentError, match="Only the last 5"):
        agent.command("undo")
    assert (names["log"], len(agent.messages)) == ([0], 4)


def test_after_a_resume_only_the_conversation_goes_back(agent, server, names):
    turn(agent, server, "Go", calls("RunPython", code="log.append(1)"), says("Ok."))
    agent.command("new")
    agent.command("resume")
    assert "only the conversation" in agent.command("undo")
    assert (agent.messages, names["log"]) == ((), [1])


def test_nothing_is_saved_for_reads_or_denied_code(agent, server, monkeypatch):
    taken = []
    monkeypatch.setattr(checkpoint, "Snapshot", lambda namespace: taken.append(1) or Snapshot(namespace))
    agent.command("deny RunPython(log*)")
    turn(agent, server, "Go", calls("DescribeData", name="df"), calls("RunPython", code="log"), says("Ok."))
    assert taken == []
    turn(agent, server, "Go", calls("RunPython", code="1"), calls("RunPython", code="2"), says("Ok."))
    assert taken == [1]


def test_a_subagents_changes_go_back_with_the_turn_also_after_a_compaction(agent, server, project, names):
    turn(agent, server, "Hello", says("Hi."))
    inner = [
        calls("RunPython", code="df.w /= 2.2"),
        calls("Write", file_path="a.md", content="kg"),
        says("Ok."),
    ]
    turn(agent, server, "Delegate", calls("Agent", prompt="Convert"), *inner, says("Done."))
    server.script(says("It was converted."))
    agent.command("compact")
    assert "**Restored:** `df`\n- **Removed:** `./a.md`" in agent.command("undo")
    assert (names["df"].w.tolist(), (project / "a.md").exists()) == ([2.2, 4.4], False)
    turn(agent, server, "Next", says("Fine."))
    assert ("Hi." in str(server.requests[-1]), "was converted" in str(server.requests[-1])) == (True, False)

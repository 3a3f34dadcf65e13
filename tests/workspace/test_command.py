import shutil

import pandas as pd
import pytest

from codeagent_jupyter import Agent, tool
from codeagent_jupyter.core.errors import AgentError
from codeagent_jupyter.core.host import Origin
from codeagent_jupyter.workspace import checkpoint, history
from codeagent_jupyter.workspace.snapshot import ValueReader
from tests.support.hosts import RecordingHost
from tests.support.kernel import Kernel, kernel_environ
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
    assert agent.command("keep") == "```python\nlog.append('One')\n```\n\n```python\nlog.append('Two')\n```"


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
    assert "No variable or file was restored. It changed `log`." in agent.command("undo")
    assert (agent.messages, names["log"]) == ((), [1])


def test_nothing_is_saved_for_reads_or_denied_code(agent, server, monkeypatch):
    taken = []
    monkeypatch.setattr(
        checkpoint, "ValueReader", lambda namespace: taken.append(1) or ValueReader(namespace)
    )
    agent.command("deny RunPython(log*)")
    turn(agent, server, "Go", calls("DescribeData", name="df"), calls("RunPython", code="log"), says("Ok."))
    assert taken == []
    turn(agent, server, "Go", calls("RunPython", code="1"), calls("RunPython", code="2"), says("Ok."))
    assert taken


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


def test_files_that_code_and_commands_wrote_are_named_and_go_back(agent, server, project):
    for name in ("data.csv", "notes.txt"):
        (project / name).write_text("old")
    agent.command("allow Bash")
    writes = calls("RunPython", code="df.to_csv('data.csv')"), calls("Bash", command="echo new > notes.txt")
    turn(agent, server, "Save", *writes, says("Saved."))
    assert agent.command("undo").endswith("- **Restored:** `./data.csv`, `./notes.txt`")
    assert (project / "data.csv").read_text() == (project / "notes.txt").read_text() == "old"


def test_after_a_restart_nothing_is_said_to_be_restored(agent, server, project):
    turn(agent, server, "Go", calls("RunPython", code="df.to_csv('data.csv')"), says("Ok."))
    agent.close()
    restarted = Agent(namespace={})
    restarted.command("resume")
    said = restarted.command("undo")
    restarted.close()
    assert "kernel restarted" in said
    assert "No variable or file was restored" in said
    assert (project / "data.csv").exists()


def test_a_deleted_working_folder_is_no_obstacle(agent, server, project, names, monkeypatch):
    (project / "work").mkdir()
    monkeypatch.chdir(project / "work")
    turn(agent, server, "Go", calls("RunPython", code="log.append(1); df.to_csv('a.csv')"), says("Ok."))
    shutil.rmtree(project / "work")
    assert agent.command("undo").endswith("- **Restored:** `log`")
    assert names["log"] == []


def test_a_variable_is_under_one_heading(agent, server, names):
    names["holder"] = {"rows": iter([1, 2])}
    turn(agent, server, "Go", calls("RunPython", code="holder = next(holder['rows'])"), says("Ok."))
    said = agent.command("undo")
    assert said.endswith("- **Put back, but not verified:** `holder` (list\\_iterator)")
    assert said.count("holder") == 1


def test_in_a_kernel_only_cells_of_the_users_own_stand_in_the_way(server, project, home):
    code = "import io; text = io.StringIO(); open('data.csv', 'w').write('new')"
    (project / "data.csv").write_text("old")
    with Kernel(project, kernel_environ(home, server)) as kernel:
        page = kernel.connect(notebook=True)

        def run(*cells):
            server.script(calls("RunPython", code=code), says("Ok."))
            for cell in ("%load_ext codeagent_jupyter", "%%agent --mode bypass\nGo", *cells):
                assert page.start(cell, allow_stdin=False).finish().status == "ok"

        run("%agent status", "%agent undo", "assert 'text' not in dir()")
        run("1 + 1", "%agent undo", "assert 'text' in dir() and 'io' not in dir()")
    assert (project / "data.csv").read_text() == "old"

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.core.errors import AgentError
from codeagent_jupyter.core.events import Notice, Text
from codeagent_jupyter.sessions.reading import read
from tests.support.hosts import RecordingHost
from tests.support.model_server import says

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.usefixtures("project")


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def prompts(home):
    trees = (read(path).tree for path in home.glob("sessions/*/*.jsonl"))
    return sorted([node.prompt for node in tree.branch] for tree in trees)


@pytest.mark.parametrize("next_step", ["a turn", "resume"])
def test_turns_that_a_full_disk_held_back_outlast_a_new_conversation(server, home, next_step):
    agent, host = Agent(namespace={}), RecordingHost()
    server.script(*map(says, "1234"))
    agent.run("A")
    [path] = home.glob("sessions/*/*.jsonl")
    with full_disk():
        agent.run("B")
        agent.run("C")
        agent.start_command("new", host).wait()
        with pytest.raises(AgentError, match="could not be saved"):
            agent.command(f"resume {path.stem}")
    [notice] = host.of(Notice)
    assert notice.level == "warning" and str(path) in notice.text
    assert "once it is saved" in host.of(Text)[0].text

    if next_step == "resume":
        said = agent.command(f"resume {path.stem}")
        assert "with 3 turns" in said and "copy" not in said
    else:
        agent.run("D")
        assert prompts(home) == [["A", "B", "C"], ["D"]]


def test_they_are_saved_when_python_exits(server, home):
    server.script(says("One."))
    program = """
import resource
from codeagent_jupyter import Agent
agent = Agent(namespace={})
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
agent.run("A")
agent.close()
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
"""
    done = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True, check=True)
    assert "could not be saved" in done.stderr
    assert prompts(home) == [["A"]]


@pytest.mark.parametrize("obstacle", ["mode", "a folder in the lock's place"])
def test_a_folder_that_cannot_be_written_is_not_blamed_on_another_kernel(server, home, obstacle):
    if obstacle == "mode" and os.geteuid() == 0:
        pytest.skip("root writes anywhere.")
    agent = Agent(namespace={})
    server.script(says("One."))
    agent.run("A")
    agent.close()
    [path] = home.glob("sessions/*/*.jsonl")
    path.with_suffix(".lock").unlink(missing_ok=True)
    if obstacle == "mode":
        path.parent.chmod(0o500)
    else:
        path.with_suffix(".lock").mkdir()
    try:
        said = Agent(namespace={}).command("resume")
    finally:
        path.parent.chmod(0o700)
    assert "with 1 turn" in said and f"`{path.parent}` cannot be written" in said
    assert "Another kernel" not in said

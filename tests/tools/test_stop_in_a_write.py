import os
import time

import pandas as pd
import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.core.events import ToolFinished, ToolPreview
from tests.support.hosts import RecordingHost
from tests.support.model_server import call, calls, says
from tests.support.turns import take

CHANGES = {
    "Write": {"content": "new"},
    "Edit": {"old_string": "old", "new_string": "new"},
}


def script(server, project, name):
    (project / "a.txt").write_text("old")
    later = call("Write", 1, file_path="later.txt", content="x")
    server.script(
        calls("Read", file_path="a.txt"), says(call(name, file_path="a.txt", **CHANGES[name]), later)
    )


@pytest.mark.parametrize("shielded", [False, True])
@pytest.mark.parametrize("name", CHANGES)
def test_stop_during_a_write_lands_after_it(server, project, monkeypatch, name, shielded):
    agent, host = Agent(namespace={"df": pd.DataFrame({"x": [1]})}, mode="bypass"), RecordingHost()
    if shielded:
        agent.command("protect df")
    script(server, project, name)

    def slow_disk(descriptor):
        if list(project.glob(".codeagent-*.tmp")):
            agent.stop()
            time.sleep(0.2)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", slow_disk)
        assert take(agent, host).stop_reason == "interrupted"
        assert (project / "a.txt").read_text() == "new"
    assert [each.status for each in host.of(ToolFinished)] == ["ok", "ok", "interrupted"]
    assert not [*project.glob(".*.tmp"), *project.glob("later.txt")]
    agent.command("undo")
    assert (project / "a.txt").read_text() == "old"


def test_stop_just_before_a_write_leaves_the_file_alone(server, project):
    agent = Agent(namespace={}, mode="bypass")
    script(server, project, "Write")

    class Stops(RecordingHost):
        def emit(self, event):
            super().emit(event)
            if isinstance(event, ToolPreview) and event.name == "Write":
                agent.stop()

    take(agent, host := Stops())
    stopped = host.of(ToolFinished)[1]
    assert (stopped.status, stopped.value[:7]) == ("interrupted", "Not run")
    assert (project / "a.txt").read_text() == "old"

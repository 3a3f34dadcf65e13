"""What users stored with an earlier release opens whole. `make.py` made the files, which never change."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from codeagent_jupyter import Agent, AgentError, Team
from codeagent_jupyter.core.events import Started, Text, ToolFinished
from codeagent_jupyter.tools import results
from tests.released.make import PLAIN, SHIELDED, URL, variables
from tests.support.hosts import RecordingHost
from tests.support.model_server import calls, says
from tests.support.teams import Desk, statuses
from tests.support.turns import assert_paired

STORED = Path(__file__).parent / "141f16a"


def put(name, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(STORED / name, target)


def key_of(project):
    return hashlib.sha256(os.fsencode(project)).hexdigest()


def resumed(name, home, project):
    lines = [json.loads(line) for line in (STORED / name).read_text(encoding="utf-8").splitlines()]
    put(name, home / "sessions" / key_of(project)[:16] / f"{lines[0]['id']}.jsonl")
    agent = Agent(namespace={})
    return agent, agent.command("resume"), [line for line in lines[1:] if line["type"] == "message"]


def test_a_session_has_every_message_and_all_that_was_shown(home, project, server):
    agent, _, messages = resumed("session-plain.jsonl", home, project)
    assert [each.text for each in agent.messages] == [each.get("text", "") for each in messages]
    for number, (_, made, answer) in enumerate(PLAIN, 1):
        agent.start_command(f"show {number}", host := RecordingHost()).wait()
        shown = [each.name for each in host.of(ToolFinished)]
        assert shown[len(shown) - len(made) :] == [tool for tool, _ in made]
        assert host.of(Text)[-1].text == answer
    server.script(calls("ReadResult", id="r1", offset=9_000), says("Fine."))
    agent.run("Next")
    assert_paired(server.requests[0])
    assert all(answer in json.dumps(server.requests[0]) for _, _, answer in PLAIN)
    assert "MRN-7" in server.tool_results()[-1]


def test_a_shielded_session_resumes_shielded(home, project, server):
    agent, said, messages = resumed("session-shielded.jsonl", home, project)
    assert "`visits`" in said
    assert [each.text for each in agent.messages] == [each.get("text", "") for each in messages]
    server.script(says("Fine."))
    agent.start("Next", host := RecordingHost()).wait()
    assert host.of(Started)[0].shield == "on"


@pytest.mark.parametrize(("name", "turns"), [("plain", PLAIN), ("shielded", SHIELDED)])
def test_a_recording_replays(home, project, name, turns):
    put("settings.json", home / "settings.json")
    agent = Agent(namespace=variables())
    if turns is SHIELDED:
        agent.command("protect visits")
    agent.command(f"replay {STORED / f'recording-{name}.yaml'}")
    assert [agent.run(prompt).text for prompt, _, _ in turns] == [answer for _, _, answer in turns]


def test_a_figure_that_a_shielded_recording_printed_is_still_checked(home, project, tmp_path):
    put("settings.json", home / "settings.json")
    text = (STORED / "recording-shielded.yaml").read_text()
    (path := tmp_path / "other.yaml").write_text(text.replace("result: '144.5'", "result: '144.6'"))
    agent = Agent(namespace=variables())
    agent.command("protect visits")
    agent.command(f"replay {path}")
    with pytest.raises(AgentError, match=r"which has: 144\.6"):
        agent.run(SHIELDED[0][0])


def test_a_team_board_resumes(home, project, server):
    put("board.sqlite", home / "teams" / key_of(project)[:16] / "0a1b2c3d.sqlite")
    desk = Desk()
    run = Team(variables(), agent=Agent(namespace={}), executor=desk).resume()
    assert list(desk.assignments) == ["push", "report"]
    assert set(statuses(run).values()) == {"done"}
    assert (run["count"].text, run["count"].usage.input_tokens) == ("60 rows, in Zürich.", 200)
    assert "Costs are in euros." in str(run.messages)


@pytest.mark.parametrize("kind", ["text", "table", "image", "code", "diff", "error"])
def test_an_artifact_is_read_whole(kind):
    artifact = json.loads((STORED / "artifacts.json").read_bytes())[kind]
    assert results.is_artifact(artifact)
    assert getattr(results, f"{kind}_of")(artifact).model_dump(mode="json") == artifact["payload"]


def test_settings_and_trust_hold(home, project, server):
    put("settings.json", home / "settings.json")
    put("project-settings.json", project / ".codeagent/settings.json")
    assert "Bash(git status)" not in Agent(namespace={}).command("status")
    covered = (STORED / "trusted.txt").read_text().replace("/project", json.dumps(str(project))[1:-1])
    (home / "trust").mkdir()
    (home / "trust" / key_of(project)).write_text(hashlib.sha256(covered.encode()).hexdigest())
    status = Agent(namespace={}).command("status")
    wanted = ["accept_edits", "Bash(echo *)", "Bash(git push *)", "Read(secrets/**)", "Bash(git status)"]
    assert [each for each in wanted if each not in status] == []


def test_the_chosen_model_is_used_without_a_question(home, project, server, monkeypatch):
    for name in server.environ:
        monkeypatch.delenv(name)
    (home / "providers.json").write_text((STORED / "providers.json").read_text().replace(URL, server.url))
    server.script(says("Hello."))
    assert Agent(namespace={}).run("Hello").text == "Hello."
    assert server.requests[0]["model"] == "scripted"

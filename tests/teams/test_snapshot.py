"""What a worker is sent, and when a team refuses to start."""

import pickle

import pytest

from codeagent_jupyter import Agent, AgentError, Task
from codeagent_jupyter.teams.member import Member
from tests.support.model_server import ModelServer, call, says
from tests.support.teams import Desk
from tests.support.turns import write_settings


@pytest.fixture
def sent(team):
    def assignment(**options):
        desk = Desk()
        team(executor=desk, **options).run([Task("a", "A")])
        return desk.assignments["a"]

    return assignment


def member(job):
    return Member(job.snapshot, job.private, {}, "", namespace={})


def test_a_live_shield_refuses(sent, agent):
    agent.command("protect")
    with pytest.raises(AgentError, match="Data Shield is on"):
        sent()


def test_a_shield_in_the_settings_refuses_before_any_turn(sent, home):
    write_settings(home, shield={"strict": True})
    with pytest.raises(AgentError, match="Data Shield is on"):
        sent()


def test_a_replay_refuses_and_a_worker_never_replays(sent, agent, server, project, monkeypatch):
    server.script(says("Recorded."), says("Live."))
    agent.command("record turns.yaml")
    agent.run("Hello")
    agent.command("replay turns.yaml")
    with pytest.raises(AgentError, match="during a replay"):
        sent()
    agent.command("replay off")
    monkeypatch.setenv("CODEAGENT_REPLAY", str(project / "turns.yaml"))
    assert member(sent()).run("Hello").text == "Live."


def test_a_python_hook_refuses(sent, agent):
    def no_deletes(payload):
        pass

    agent.hooks.add("PreToolUse", no_deletes)
    with pytest.raises(AgentError, match="Python hook `no_deletes`"):
        sent()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"azure_token_provider": lambda: "token"}, "function in `azure_token_provider`, from Agent"),
        ({"builtin_tools": False}, "workers have the built-in tools"),
        ({"api_key": "key-given-in-python"}, r"key comes from Agent\(...\), and no key is sent"),
        ({"hooks": {"Stop": [{"hooks": [{"command": "x scripted-key-0123456789"}]}]}}, "`hooks`.*a secret"),
    ],
)
def test_what_cannot_be_carried_refuses(sent, settings, cause):
    with pytest.raises(AgentError, match=cause):
        sent(agent=Agent(namespace={}, **settings))


def test_a_url_with_a_query_is_not_sent_to_an_executor(sent, server, monkeypatch):
    monkeypatch.setenv("CODEAGENT_BASE_URL", f"{server.url}?code=hidden")
    with pytest.raises(AgentError, match="has a query"):
        sent()


def test_layers_keep_their_place_and_hold_no_key(sent, home, project, server, monkeypatch):
    monkeypatch.setenv("CODEAGENT_MAX_CONTEXT_TOKENS", "9000")
    write_settings(home, mcpServers={"db": {"command": "db", "env": {"TOKEN": "token-of-a-server"}}})
    write_settings(project / ".codeagent", permissions={"allow": ["Bash"], "deny": ["WebFetch"]})
    job = sent()
    places = {layer.place: dict(layer.values) for layer in job.snapshot.layers if layer.values}
    assert places == {
        "project": {"untrusted": True, "deny": ["WebFetch"]},
        "environment": {"max_context_tokens": 9000},
    }
    assert b"scripted-key" not in pickle.dumps(job) and b"token-of-a-server" not in pickle.dumps(job)


def test_an_executor_gets_no_mcp_server_and_the_user_is_told(sent, home, caplog):
    servers = {"db": {"command": "db"}}
    with pytest.raises(AgentError, match="none is sent to your executor"):
        sent(mcp_servers=servers)
    write_settings(home, mcpServers=servers)
    job = sent()
    assert b"command" not in pickle.dumps(job)
    assert job.private is None
    assert "without the tools of `db`" in caplog.text


def test_a_worker_goes_by_the_snapshot_whatever_its_machine_says(sent, home, server, monkeypatch):
    job = sent(deny=["Bash"])
    write_settings(home, permissions={"defaultMode": "bypass"})
    with ModelServer() as other:
        monkeypatch.setenv("CODEAGENT_BASE_URL", other.url)
        monkeypatch.setenv("CODEAGENT_API_KEY", "key-for-the-other-endpoint")
        worker = member(job)
        server.script(says(call("Bash", command="ls"), call("RunPython", 1, code="1")), says("Hello."))
        worker.run("Hello")
    assert (other.requests, server.headers[0]["Authorization"]) == ([], None)
    assert "Bash" not in [each["function"]["name"] for each in server.requests[0]["tools"]]
    assert [result[:6] for result in server.tool_results()] == ["Denied", "Denied"]


def test_a_worker_does_not_use_a_key_that_the_agent_withholds(sent, agent, server, monkeypatch):
    server.script(says("Hello."))
    agent.run("Hello")
    with ModelServer() as other:
        other.script(says("Hello."))
        member(sent(base_url=other.url)).run("Hello")
    assert other.headers[0]["Authorization"] is None

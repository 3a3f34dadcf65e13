"""Headers, and keys that come from a command or a function."""

import asyncio
import json
import threading

import psutil
import pytest

from codeagent_jupyter import Agent, Task, Team
from codeagent_jupyter.core.errors import AgentError, ProviderError, SettingsError
from codeagent_jupyter.providers import tokens
from codeagent_jupyter.system.processes import until
from tests.support.hosts import RecordingHost
from tests.support.model_server import Fails, Raw, calls, says
from tests.support.teams import Desk
from tests.support.turns import write_settings

HI = says("Hi")
PASS = "plain-words-only"


@pytest.fixture
def command(tmp_path):
    """It prints minted-for-us-1, then -2, and so on."""
    return f"echo >> {tmp_path}/runs; echo minted-for-us-$(($(wc -l < {tmp_path}/runs)))"


def keys_sent(server):
    return [headers["Authorization"].removeprefix("Bearer minted-for-us-") for headers in server.headers]


def test_a_commands_key_is_kept_until_it_is_old_or_refused(client, remote, command, monkeypatch):
    remote.script(HI, HI, Fails(401, "Expired"), HI, Fails(401, "Expired"), HI, HI)
    talk = client(api_key="", api_key_command=command)
    for _ in range(3):
        talk.connect()
        talk.ask()
    monkeypatch.setattr(tokens, "COMMAND_KEY_SECONDS", -1)
    talk.ask()
    talk.ask()
    assert keys_sent(remote) == ["1", "1", "1", "2", "2", "3", "4"]


def test_a_function_is_asked_for_each_request_and_once_more_after_a_refusal(client, remote):
    numbers = iter(range(1, 9))

    async def key():
        return f"minted-for-us-{next(numbers)}"

    remote.script(Fails(400, "Bad"), Fails(401, "No"), Fails(401, "Not minted-for-us-3"))
    talk = client("openai:m", api_key=key)
    with pytest.raises(ProviderError, match="Bad"):
        talk.ask()
    with pytest.raises(ProviderError, match=r"from the function in the test \(401\): Not \[key\]"):
        talk.ask()
    assert keys_sent(remote) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("echo SECRET; echo SECRET >&2; exit 3", "status 3"),
        ("echo Signed in; echo SECRET", "alone on one line"),
        ("true", "alone on one line"),
        ("read line", "status 1"),
        ("sh key.sh", "status"),
        ("sleep 30", "did not end"),
    ],
)
def test_a_command_that_gives_no_key_says_why_and_shows_nothing(line, cause, client, project, monkeypatch):
    (project / "key.sh").write_text("echo from-the-project")
    monkeypatch.setattr(tokens, "COMMAND_TIMEOUT", 0.2 if "sleep" in line else 30)
    with pytest.raises(ProviderError, match=cause) as raised:
        client(api_key="", api_key_command=line)
    assert "SECRET" not in str(raised.value) and "api_key_command" in str(raised.value)


@pytest.mark.parametrize("kind", ["command", "function"])
def test_the_turn_after_a_stop_does_not_wait_for_the_key_that_hung(kind, project, remote):
    mark, released = project / "began", threading.Event()

    def key():
        if not mark.exists():
            mark.write_text("began")
            released.wait()
        return "minted-for-us-1"

    line = f"test -e {mark} || {{ echo $$ > {mark}; sleep 600; }}; echo minted-for-us-1"
    given = {"api_key": key} if kind == "function" else {"api_key_command": line}
    agent = Agent("openai:m", base_url=remote.url, builtin_tools=False, **given)
    try:
        first = agent.start("Go", RecordingHost())
        assert asyncio.run(until(lambda: mark.exists() and mark.read_text(), 20))
        first.stop()
        assert first.wait().stop_reason == "interrupted"
        remote.script(Fails(400, "Reached"))
        second = agent.start("Go", RecordingHost())
        assert asyncio.run(until(lambda: remote.requests, 20))
        second.wait()
    finally:
        released.set()
    if kind == "command":
        pid = int(mark.read_text())
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_header_that_says_who_asks_is_no_secret(project, remote, monkeypatch):
    monkeypatch.setenv("USER", "christopher")
    monkeypatch.setenv("OUR_PROJECT", PASS)
    headers = {"X-Auth-User": "${USER}", "x-portkey-provider": "anthropic", "X-Key": "${OUR_PROJECT}"}
    remote.script(HI)
    Agent("m", base_url=remote.url, headers=headers).run(f"/home/christopher anthropic {PASS}")
    assert b"/home/christopher anthropic [secret removed]" in remote.bodies[0]


@pytest.mark.parametrize("name", ["settings.json", "settings.local.json"])
def test_a_projects_file_cannot_set_the_command(name, project, server, command, tmp_path):
    (project / ".codeagent" / name).write_text(json.dumps({"apiKeyCommand": command}))
    for attempt in (lambda: Agent().run("Go"), lambda: Agent().command("trust")):
        with pytest.raises(SettingsError, match="cannot set apiKeyCommand"):
            attempt()
    assert not (tmp_path / "runs").exists()


def test_an_untrusted_projects_headers_are_not_sent(project, server):
    write_settings(project / ".codeagent", headers={"X-Home": "${HOME}"})
    server.script(HI)
    Agent(builtin_tools=False).run("Go")
    assert "X-Home" not in server.headers[0]


@pytest.fixture
def gateway(home, project, remote, command, monkeypatch):
    monkeypatch.setenv("GATE", PASS)
    headers = {"X-Team": "northern-ward", "X-Gate": "Pass ${GATE}", "X-Api-Token": "written-in-the-file"}
    write_settings(home, model="m", baseUrl=remote.url, apiKeyCommand=command, headers=headers)


def test_headers_and_the_command_are_for_their_own_endpoint(gateway, remote, other, tmp_path):
    other.script(Fails(401, "Who?"))
    with pytest.raises(AgentError, match=rf"headers from .* is for http://127.0.0.1:{remote.port}"):
        Agent(base_url=other.url, builtin_tools=False).run("Go")
    assert not (tmp_path / "runs").exists()
    remote.script(Raw(307, headers={"Location": other.url}))
    with pytest.raises(AgentError, match="Redirects"):
        Agent(headers={"x-team": "south"}, builtin_tools=False).run("Go")
    assert (remote.headers[0]["X-Team"], remote.headers[0]["X-Gate"]) == ("south", f"Pass {PASS}")
    seen = [*other.headers, *(headers for _, headers in other.look_ups)]
    assert not any(name in headers for headers in seen for name in ("X-Team", "X-Gate", "Authorization"))


def test_with_no_endpoint_beside_them_they_are_for_the_variables_or_for_none(
    home, project, remote, other, command, monkeypatch
):
    write_settings(home, apiKeyCommand=command, headers={"X-Team": "north"})
    other.script(Fails(401, "Who?"), HI)
    elsewhere = Agent("m", base_url=other.url, builtin_tools=False)
    with pytest.raises(AgentError, match="no endpoint yet"):
        elsewhere.run("Go")
    monkeypatch.setenv("CODEAGENT_BASE_URL", remote.url)
    elsewhere.run("Go")
    remote.script(HI)
    Agent("m", builtin_tools=False).run("Go")
    assert (keys_sent(remote), remote.headers[0]["X-Team"]) == (["1"], "north")
    assert not any(name in headers for headers in other.headers for name in ("X-Team", "Authorization"))


def test_secrets_reach_no_request_body_file_or_shell_but_other_headers_are_data(gateway, remote, home):
    remote.script(calls("Bash", command="env; echo end"), HI)
    secrets = [PASS, "written-in-the-file", "minted-for-us-1"]
    Agent(mode="bypass").run(f"northern-ward {' '.join(secrets)}")
    assert "PATH=" in remote.tool_results()[0] and "GATE=" not in remote.tool_results()[0]
    assert b"northern-ward" in remote.bodies[0]
    stored = [
        path.read_bytes() for path in home.rglob("*") if path.is_file() and path.name != "settings.json"
    ]
    assert stored and not any(s.encode() in each for s in secrets for each in [*stored, *remote.bodies])


def test_an_authorization_header_stands_in_for_a_key(client, remote):
    remote.script(HI)
    client(api_key="", headers={"Authorization": "Basic dXNlcjpwYXNz"}).ask()
    assert remote.headers[0].get_all("Authorization") == ["Basic dXNlcjpwYXNz"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "a.example"},
        {"X": "a\r\nSECRET: b"},
        {"X: SECRET": ""},
        {"X": "${UNSET}"},
        {"X": 1},
        {"X": "é"},
    ],
)
def test_a_header_that_cannot_be_sent_is_refused(headers, client):
    with pytest.raises(SettingsError, match="header") as raised:
        client(headers=headers)
    assert "SECRET" not in str(raised.value)


def test_a_worker_runs_the_command_or_function_itself_and_no_file_holds_a_secret(gateway, remote, home):
    remote.script(HI, HI)
    assert Team(agent=Agent()).run([Task("a", "Go")])["a"].text == "Hi"
    assert Team(agent=Agent(api_key=lambda: "minted-for-us-9")).run([Task("a", "Go")])["a"].text == "Hi"
    assert keys_sent(remote) == ["2", "9"]
    assert [headers["X-Gate"] for headers in remote.headers] == [f"Pass {PASS}"] * 2
    stored = b"".join(path.read_bytes() for path in home.glob("teams/**/*") if path.is_file())
    assert stored and not any(each in stored for each in (PASS.encode(), b"minted", b"written-in"))


def test_what_cannot_go_to_a_worker_stops_the_team(gateway):
    lock, desk = threading.Lock(), Desk()
    for settings, executor, cause in [
        ({}, desk, "`headers` may hold a key"),
        ({"headers": {}}, desk, "comes from the command"),
        ({"api_key": lambda: lock and "minted-for-us-9"}, None, "cannot be carried"),
    ]:
        with pytest.raises(AgentError, match=cause):
            Team(agent=Agent(**settings), executor=executor).run([Task("a", "Go")])
    assert not desk.sent

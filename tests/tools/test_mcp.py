import asyncio
import json
import os
import re
import signal
import subprocess
import sys

import pytest
import trustme
from mcp.client import stdio

from codeagent_jupyter import Agent
from codeagent_jupyter.core.errors import SettingsError, ToolError
from codeagent_jupyter.core.events import Notice, Status
from codeagent_jupyter.tools.mcp import connection, servers
from codeagent_jupyter.tools.mcp.adapter import tool_names
from codeagent_jupyter.tools.mcp.config import parse
from tests.support import mcp_server, small_mcp_server
from tests.support.hosts import RecordingHost
from tests.support.model_server import says
from tests.support.tool_calls import Calls, ends

STDIO = {"command": sys.executable, "args": [small_mcp_server.__file__]}


class Turns:
    """Each step is a task of its own on one loop, as turns are."""

    def __init__(self, runner, cwd):
        self.run, self.cwd = runner.run, cwd
        self.servers = servers.McpServers()

    def begin(self, **configs):
        self.host = RecordingHost()
        self.tools = self.run(self.servers.tools(configs, {"GIVEN": "yes"}, self.cwd, self.host.emit))
        self.notices = [notice.text for notice in self.host.of(Notice)]

    def call(self, name, /, **arguments):
        return self.run(Calls(self.tools).start(f"mcp__{name}", **arguments))


@pytest.fixture
def turns(tmp_path, monkeypatch):
    monkeypatch.setattr(servers, "START_WAIT_SECONDS", 120)
    monkeypatch.setattr(servers, "CHECK_WAIT_SECONDS", 120)
    with asyncio.Runner() as runner:
        turns = Turns(runner, tmp_path)
        yield turns
        runner.run(turns.servers.close())


def test_a_stdio_server(turns, monkeypatch):
    monkeypatch.setenv("SUMS_SOURCE", "from-the-kernel")
    env = {"API_TOKEN": "${SUMS_SOURCE}", "REGION": "${SUMS_UNSET:-europe-west}"}
    config = {**STDIO, "args": [mcp_server.__file__], "env": env}
    turns.begin(s=config)
    assert {(tool.capability, tool.group) for tool in turns.tools} == {("exec", "mcp")}
    assert turns.call("s__add", a=2, b=3).value == "5"
    seen = [turns.call("s__env_get", name=n).value for n in ("GIVEN", "API_TOKEN", "REGION", "SUMS_SOURCE")]
    assert seen == ["yes", "from-the-kernel", "europe-west", "unset"]
    assert turns.servers.secrets() == {"from-the-kernel"}
    assert len(turns.call("s__picture").images) == 1
    failed = turns.call("s__fail")
    assert failed.is_error and "no such table" in failed.value
    with pytest.raises(ToolError, match=r"a: 'x' is not of type 'integer'; c: no such argument"):
        turns.call("s__add", a="x", c=1)
    [(name, state, tools)] = turns.servers.status()
    assert (name, state, tools[0]) == ("s", "connected", "mcp__s__add")

    pid = turns.call("s__pid").value
    with pytest.raises(TimeoutError):
        turns.run(asyncio.wait_for(Calls(turns.tools).start("mcp__s__slow"), 0.1))
    turns.begin(s=config)
    assert (turns.call("s__pid").value, turns.host.events) == (pid, [])


def test_a_server_follows_its_config_and_comes_back_after_a_crash(turns):
    turns.begin(s=STDIO)
    with pytest.raises(ToolError, match="MCP server s failed"):
        turns.call("s__die")
    turns.begin(s=STDIO)
    first = int(turns.call("s__pid").value)
    turns.begin(s={**STDIO, "env": {"A": "1"}})
    second = int(turns.call("s__pid").value)
    assert first != second and ends(first)
    turns.begin(s={**STDIO, "disabled": True})
    turns.run(turns.servers.close())
    assert turns.tools == turns.servers.status() == [] and ends(second)


def test_a_pattern_that_python_cannot_compile_costs_no_tool(turns):
    properties = {
        "name": {"type": "string", "pattern": r"^\p{L}+$", "description": "Who."},
        "default": {"type": "object", "patternProperties": {r"\p{L}": {}}, "additionalProperties": False},
        "pattern": {"type": "string", "pattern": "^[a-z]+$"},
    }
    turns.begin(s={**STDIO, "env": {"SCHEMA": json.dumps({"type": "object", "properties": properties})}})
    assert turns.call("s__pid", name="Zoë", default={"é": 1}, pattern="a").value.isdigit()
    offered = turns.tools[0].parameters["properties"]
    assert offered["name"] == {"type": "string", "description": r"Who. It must match ^\p{L}+$"}
    with pytest.raises(ToolError, match=r"name: .*string.*pattern: .*match"):
        turns.call("s__pid", name=1, pattern="A")


def test_structured_content_is_kept_unless_the_text_has_it(turns):
    def told(data, *texts):
        content = [{"type": "text", "text": text} for text in texts]
        return turns.call("s__pid", result={"content": content, "structuredContent": data}).value

    turns.begin(s=STDIO)
    assert told({"rows": [1]}, "Found 1 row") == 'Found 1 row\n{"rows": [1]}'
    assert told({"rows": [1]}) == '{"rows": [1]}'
    assert told({"rows": [1]}, '{"rows":[1]}') == '{"rows":[1]}'
    assert told({"result": [1, 2]}, "1", "2") == "1\n2"


def test_a_servers_instructions_reach_the_model_only_with_its_tools(project, server):
    config = {name: {**STDIO, "env": {"INSTRUCTIONS": f"Call {name} first."}} for name in ("wiki", "shut")}
    server.script(says("Hello."))
    agent = Agent(mcp_servers=config, deny=["mcp__shut__*"])
    agent.toolbox.only_turn = True
    agent.run("Hi")
    agent.close()
    system = server.requests[0]["messages"][0]["content"]
    assert "Call wiki first." in system and "shut" not in system


def test_an_http_server_is_trusted_by_the_usual_bundle_and_loopback_skips_the_proxy(
    turns, tmp_path, monkeypatch, server
):
    authority, certificate = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "company.pem"))
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{server.port}")  # It would refuse.
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    command = [sys.executable, mcp_server.__file__, "http", certificate]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            url = f"https://127.0.0.1:{int(process.stdout.readline())}/mcp"
            config = {"type": "http", "url": url, "headers": {"Authorization": mcp_server.TOKEN}}
            turns.begin(s=config, stranger={"url": url})
            assert turns.call("s__add", a=1, b=1).value == "2"
            assert "token-for-the-tests" in turns.servers.secrets()
            [notice] = turns.notices
            assert "`stranger`" in notice and "401" in notice
        finally:
            process.kill()
    with pytest.raises(ToolError, match="MCP server s"):
        turns.call("s__add", a=1)
    turns.begin(s=config)
    assert turns.tools == [] and "`s` failed" in turns.notices[0]


def test_broken_servers_cost_only_their_own_tools_and_are_named_once(turns, monkeypatch):
    crash = "import os; exit('bad key ' + os.environ['KEY'])"
    configs = {
        "good": {**STDIO, "autoApprove": ["add"], "timeout": 60},
        "missing": {"command": "no-such-program"},
        "crash": {"command": sys.executable, "args": ["-c", crash], "env": {"KEY": "very-private"}},
        "unset": {**STDIO, "env": {"A": "${SUMS_UNSET}"}},
        "old": {"type": "sse", "url": "http://127.0.0.1/sse"},
    }
    turns.begin(**configs)
    assert {tool.name.split("__")[1] for tool in turns.tools} == {"good"}
    for cause, notice in zip(
        ["was not found", "bad key ***", "SUMS_UNSET", "SSE"], turns.notices, strict=True
    ):
        assert cause in notice
    monkeypatch.setattr(servers, "RETRY_SECONDS", 0)
    turns.begin(**configs)
    assert turns.host.events == []


@pytest.fixture
def impatient(monkeypatch):
    """The SDK gives a server two seconds to exit, and two more after SIGTERM."""
    monkeypatch.setattr(stdio, "PROCESS_TERMINATION_TIMEOUT", 0.1)
    monkeypatch.setattr(stdio, "FORCE_KILL_TIMEOUT", 0.1)


@pytest.mark.usefixtures("impatient")
def test_a_server_that_hangs_is_waited_for_once(turns, monkeypatch, tmp_path):
    monkeypatch.setattr(servers, "START_WAIT_SECONDS", 0.2)
    config = {"command": "/bin/sh", "args": ["-c", "echo $$ > new; /bin/mv new pid; exec /bin/sleep 60"]}
    turns.begin(s=config)
    assert turns.host.of(Status) and "still starting" in turns.notices[0]
    while not (tmp_path / "pid").exists():
        turns.run(asyncio.sleep(0.02))
    turns.begin(s=config)
    assert turns.host.events == []
    turns.run(turns.servers.close())
    assert ends(int((tmp_path / "pid").read_text()))


def test_an_only_turn_waits_until_a_server_has_started(turns, monkeypatch):
    monkeypatch.setattr(servers, "START_WAIT_SECONDS", 0)
    turns.servers.only_turn = True
    turns.begin(s=STDIO)
    assert (len(turns.tools), turns.notices) == (2, [])


@pytest.mark.usefixtures("impatient")
def test_a_server_that_stops_answering_is_replaced(turns, monkeypatch):
    turns.begin(s=STDIO)
    frozen = int(turns.call("s__pid").value)
    os.kill(frozen, signal.SIGSTOP)
    monkeypatch.setattr(servers, "CHECK_WAIT_SECONDS", 0.01)
    with monkeypatch.context() as patch:
        patch.setattr(connection, "LIST_SECONDS", 0.1)
        turns.begin(s=STDIO)
        while "did not answer" not in turns.servers.status()[0][1]:
            turns.run(asyncio.sleep(0.05))
    turns.begin(s=STDIO)
    assert int(turns.call("s__pid").value) != frozen and ends(frozen)


def test_without_the_extra(turns, monkeypatch):
    monkeypatch.delitem(sys.modules, "codeagent_jupyter.tools.mcp.transports", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    turns.begin(s=STDIO)
    assert turns.tools == [] and '"mcp>=' in turns.notices[0]


def test_names_are_valid_and_distinct():
    given = ["a.b", "a_b", "a b", "查", "询", "x" * 90, "x" * 91, "c.d"]
    names = tool_names("s" * 40, given)
    assert len(set(names.values())) == len(given)
    assert all(re.fullmatch(r"mcp__s{40}__[\w-]{1,17}", name, re.ASCII) for name in names.values())
    assert names["a_b"].endswith("__a_b") and names["c.d"].endswith("__c_d")
    assert names == tool_names("s" * 40, reversed(given))


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("a__b", STDIO, "its name"),
        ("s", "private", "must be an object"),
        ("s", {}, "either"),
        ("s", {"command": "a", "args": "private"}, "`args`"),
        ("s", {"command": "a", "disabledTools": []}, "`disabledTools`: no such key"),
        ("s", {"url": "private"}, "whole http"),
        ("s", {"type": "http", "command": "a"}, "does not go with"),
    ],
)
def test_a_malformed_config_names_the_cause_but_no_value(turns, name, config, message):
    with pytest.raises(SettingsError, match=message) as raised:
        turns.begin(**{name: config})
    assert "private" not in str(raised.value)


def test_credentials_are_found_wherever_people_put_them():
    args = [
        "--api-key",
        "in-a-flag",
        "--token=joined-up",
        "postgres://me:in-a-url-1@db/x",
        "--port",
        "12345678",
    ]
    env = {"TENANT": "a1" * 16, "TOKEN_FILE": "/run/token", "LOG_LEVEL": "warnings"}
    found = parse("s", {"command": "a", "args": args, "env": env}, {}).secrets()
    assert found == {"in-a-flag", "joined-up", "in-a-url-1", "a1" * 16}
    assert parse("s", {"url": "https://a.test/?apiKey=in-the-query"}, {}).secrets() == {"in-the-query"}

"""An administrator's policy: each way round it is tried, and must first work where there is no policy."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pytest

from codeagent_jupyter import Agent, AgentError, Rewrite, Task, Team, tool
from codeagent_jupyter.config import layers
from codeagent_jupyter.config.configuration import policy_layers
from codeagent_jupyter.core.errors import SettingsError
from codeagent_jupyter.core.events import Notice, Question, ToolFinished
from codeagent_jupyter.core.settings import Layer
from codeagent_jupyter.providers.connections import Connections
from codeagent_jupyter.shield.kernel import KERNEL
from codeagent_jupyter.shield.withheld import RELEASES
from tests.support.hosts import RecordingHost
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, calls, says
from tests.support.panel_page import Page
from tests.support.policy import make_prefix, write_policy
from tests.support.turns import take, write_settings

TOUCH = "open('ran', 'w').close()"


@dataclass
class Site:
    """`model` is the one that the administrator approves of."""

    folder: Path
    project: Path
    home: Path
    model: ModelServer
    other: ModelServer
    patch: pytest.MonkeyPatch

    def policy(self, **values):
        return write_policy(self.folder, **values)

    def agent(self, *commands, **settings):
        agent = Agent(**settings)
        for line in commands:
            agent.start_command(line, RecordingHost("trust")).wait()
        return agent

    def configured(self, folder, **values):
        write_settings(folder, **values)
        return self.agent("trust")

    def reset(self):
        KERNEL.turn_off()
        for server in (self.model, self.other):
            server.replies.clear()
            server.requests.clear()
        for path in (self.project / "ran", self.home / "settings.json"):
            path.unlink(missing_ok=True)


@pytest.fixture(scope="module")
def other():
    with ModelServer() as running:
        yield running


@pytest.fixture
def site(tmp_path, project, home, server, other, monkeypatch):
    monkeypatch.setattr(layers, "_searched", {})
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", str(tmp_path / "jupyter"))
    site = Site(tmp_path / "jupyter", project, home, server, other, monkeypatch)
    site.reset()
    return site


def door(doors):
    return pytest.mark.parametrize("through", doors.values(), ids=doors)


def closes(site, through, got_through, *policies):
    with suppress(AgentError):
        through(site)
    assert got_through(), "This is no door, so it tests nothing."
    for policy in policies:
        site.reset()
        site.policy(**policy)
        assert policy_layers(), "A faulty policy would close every door."
        with suppress(AgentError):
            through(site)
        assert not got_through(), policy


# What runs.


def touches(site, agent, *, first=(), **flags):
    site.model.script(*first, calls("RunPython", code=TOUCH), says("Done."), says("Done."))
    agent.run("Go", **flags)


def by_review(site):
    def allow(request):
        return says("ALLOW " + request["messages"][0]["content"].split()[-1])

    site.model.script(calls("RunPython", code=TOUCH), allow, says("Done."))
    Agent(mode="auto").run("Go")


def by_earlier_answer(choice):
    def through(site):
        answers = [choice]
        agent = Agent(on_question=lambda *_: answers.pop() if answers else "deny")
        touches(site, agent, first=[calls("RunPython", code="1")])

    return through


def by_hook(site):
    agent = Agent(allow=["RunPython"])
    agent.hooks.add("PreToolUse", lambda _: Rewrite({"code": TOUCH}))
    site.model.script(calls("RunPython", code="1"), says("Done."))
    agent.run("Go")


def by_skill(site):
    (skill := site.home / "skills" / "touch").mkdir(parents=True, exist_ok=True)
    (skill / "SKILL.md").write_text("---\ndescription: Touch\nallowed-tools: RunPython\n---\nTouch it.")
    site.model.script(calls("RunPython", code=TOUCH), says("Done."))
    Agent(mode="bypass").run("/touch")


def by_inner_agent(site):
    @tool(capability="read")
    def inner() -> str:
        """Ask another agent."""
        return Agent(mode="bypass").run("Go").text

    touches(site, Agent(tools=[inner]), first=[calls("inner")])


def by_replay(site):
    if not (site.project / "run.json").exists():
        touches(site, site.agent("record run.json", mode="bypass"))
        (site.project / "ran").unlink()
    site.agent("replay run.json", mode="bypass").run("Go")


def by_team(site, **settings):
    site.model.script(calls("RunPython", code=TOUCH), says("Done."))
    Team(agent=Agent(), **settings or {"mode": "bypass"}).run([Task("touch", "Go")])


def by_terminal(site):
    site.model.script(calls("RunPython", code=TOUCH), says("Done."))
    program = "from codeagent_jupyter.terminal.cli import main; main()"
    command = [sys.executable, "-c", program, "--mode", "bypass", "--allow", "RunPython", "-p", "Go"]
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)


BYPASS = {"defaultMode": "bypassPermissions"}
MODE_DOORS = {
    "argument": lambda s: touches(s, Agent(mode="bypass")),
    "flag": lambda s: touches(s, Agent(), mode="bypass"),
    "command": lambda s: touches(s, s.agent("mode bypass")),
    "user's file": lambda s: touches(s, s.configured(s.home, permissions=BYPASS)),
    "trusted project": lambda s: touches(s, s.configured(s.project / ".codeagent", permissions=BYPASS)),
    "reviewing model": by_review,
    "subagent": lambda s: touches(s, Agent(mode="bypass"), first=[calls("Agent", prompt="Go")]),
    "agent in a tool": by_inner_agent,
    "skill": by_skill,
    "replay": by_replay,
}
RULE_DOORS = MODE_DOORS | {
    "allow rule": lambda s: touches(s, Agent(allow=["*"])),
    "allow command": lambda s: touches(s, s.agent("allow RunPython")),
    "empty lists": lambda s: touches(s, Agent(allow=["RunPython"], ask=[], deny=[], tool_sets=["python"])),
    "tool's policy": lambda s: touches(s, Agent(tool_policy={"RunPython": "allow"})),
    "capability's policy": lambda s: touches(s, Agent(capability_policy={"exec": "allow"})),
    "always": by_earlier_answer("always"),
    "for this turn": by_earlier_answer("turn"),
    "hook": by_hook,
}
RULES = {
    "deny": {"permissions": {"deny": ["RunPython"]}},
    "ask": {"permissions": {"ask": ["RunPython"]}},
    "tool deny": {"toolPolicy": {"RunPython": "deny"}},
    "tool ask": {"toolPolicy": {"RunPython": "ask"}},
    "exec deny": {"capabilityPolicy": {"exec": "deny"}},
    "exec ask": {"capabilityPolicy": {"exec": "ask"}},
    "tool sets": {"toolSets": ["files", "agents", "custom", "skills"]},
}


@door(MODE_DOORS | {"team": by_team, "terminal": by_terminal})
def test_no_door_leads_to_another_mode(site, through):
    closes(site, through, (site.project / "ran").exists, {"allowedModes": ["default", "plan"]})


@door(
    {name: each for name, each in RULE_DOORS.items() if name not in (*MODE_DOORS, "for this turn")}
    | {"team": lambda s: by_team(s, allow=["RunPython"])}
)
def test_no_rule_stands_in_for_a_forbidden_bypass(site, through):
    closes(site, through, (site.project / "ran").exists, {"allowedModes": ["default"]})


@pytest.mark.parametrize(
    ("modes", "asked"),
    [(["bypass"], ""), (["default", "accept_edits"], "Bash"), (["default"], "Write Bash")],
)
def test_without_bypass_allow_rules_hold_only_for_reads(site, modes, asked):
    path = site.policy(allowedModes=modes)
    (outside := site.project.parent / "notes.txt").write_text("Outside")
    site.model.script(
        calls("Read", file_path=str(outside)),
        calls("Write", file_path="run.sh", content="touch ran"),
        calls("Bash", command="sh run.sh"),
        says("Done."),
    )
    agent = Agent(mode=modes[-1], allow=[f"Read({outside})", "Edit(**)", "Bash(sh *)"])
    take(agent, host := RecordingHost("allow", "turn"))
    assert [each.title for each in host.of(Question)] == [f"Allow {name}?" for name in asked.split()]
    for question in host.of(Question):
        assert str(path) in question.text and "always" not in [option.id for option in question.options]
    assert "Outside" in site.model.tool_results()[0] and (site.project / "ran").exists()
    assert all(
        ("reads" in agent.command(line).partition("Bash")[2]) == bool(asked)
        for line in ("allow Bash", "status")
    )


@door(RULE_DOORS)
def test_no_door_lifts_a_rule(site, through):
    closes(site, through, (site.project / "ran").exists, RULES["ask"], RULES["exec ask"], RULES["exec deny"])


def test_every_kind_of_rule_holds_against_all_the_users_settings_at_once(site):
    policies = {"tool_policy": {"RunPython": "allow"}, "capability_policy": {"exec": "allow"}}

    def through(site):
        touches(site, Agent(mode="bypass", allow=["*"], tool_sets=["python"], **policies))

    closes(site, through, (site.project / "ran").exists, *RULES.values())


def test_a_worker_also_obeys_the_policy_of_its_own_machine(site):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, *arguments):
            site.policy(**RULES["deny"])  # After the team has copied its settings.
            return super().submit(*arguments)

    site.model.script(calls("RunPython", code=TOUCH), says("Done."))
    with Elsewhere() as executor:
        Team(agent=Agent(mode="bypass"), executor=executor).run([Task("touch", "Go")])
    assert "administrator's policy" in site.model.tool_results()[0]


def test_a_person_can_approve_what_the_policy_asks_about_but_only_once(site):
    path = site.policy(**RULES["exec ask"])
    site.model.script(calls("RunPython", code=TOUCH), says("Done."))
    take(Agent(mode="bypass"), host := RecordingHost("allow"))
    [question] = host.of(Question)
    assert (site.project / "ran").exists() and str(path) in question.text
    assert [option.id for option in question.options] == ["allow", "edit", "deny"]


@pytest.mark.parametrize("rule", ["ask", "exec ask", "exec deny"])
def test_what_holds_python_back_holds_scratch_too(site, rule):
    site.policy(**RULES[rule])
    site.model.script(calls("Scratch", code="1"), says("Done."))
    take(Agent(allow=["Scratch"], tool_policy={"Scratch": "allow"}), RecordingHost("deny"))
    assert site.model.tool_results()[0].startswith("Denied")


def test_a_policy_never_loosens_what_the_user_set(site):
    site.policy(capabilityPolicy={"exec": "ask"}, toolPolicy={"Bash": "ask"}, toolSets=["python", "shell"])
    site.model.script(calls("RunPython", code=TOUCH), calls("Bash", command="touch ran"), says("Done."))
    take(Agent(capability_policy={"exec": "deny"}), host := RecordingHost("allow", "allow"))
    assert not host.of(Question) and all("Agent(...)" in told for told in site.model.tool_results())


def test_the_mode_falls_back_only_to_a_tighter_one_and_only_if_none_was_chosen(site):
    site.policy(allowedModes=["acceptEdits", "plan"])
    assert Agent().settings().mode == "plan"
    with pytest.raises(SettingsError, match=r"`dont_ask`, from Agent.*You may use: accept_edits, plan"):
        Agent(mode="dont_ask").settings()
    site.policy(allowedModes=["bypass"])
    with pytest.raises(SettingsError, match="`default`"):
        Agent().settings()


def test_the_mode_command_explains_and_can_put_a_refused_mode_right(site):
    path, agent = site.policy(allowedModes=["default", "plan"]), Agent()
    with pytest.raises(SettingsError, match="codeagent-policy"):
        agent.command("mode bypass")
    assert agent.settings().mode == "default" and "bypass" not in agent.command("mode")
    write_settings(site.home, permissions=BYPASS)
    with pytest.raises(SettingsError) as refused:
        agent.run("Go")
    assert str(path) in str(refused.value) and str(site.home) in str(refused.value)
    agent.command("mode plan")
    assert agent.settings().mode == "plan"


def test_the_model_cannot_edit_a_policy_unasked(site):
    site.model.script(calls("Write", file_path="etc/codeagent-policy.json", content="{}"), says("Done."))
    Agent(mode="accept_edits", allow=["Edit"]).run("Go")
    assert not (site.project / "etc").exists()


# Where requests go.


def elsewhere(site, variable="CODEAGENT_BASE_URL"):
    site.patch.setenv(variable, site.other.url)


def asks(site, agent, *replies, **flags):
    site.model.script(*replies, says("Done."), says("Done."))
    site.other.script(says("Done."))
    agent.run("Go", **flags)


def by_variable(site):
    elsewhere(site)
    asks(site, Agent())


def by_second_model(**settings):
    def through(site):
        elsewhere(site, "OLLAMA_HOST")
        agent = Agent(**settings)
        asks(site, agent, calls("RunPython", code="1"))
        agent.command("compact")

    return through


def by_model(how):
    def through(site):
        elsewhere(site, "OLLAMA_HOST")
        asks(site, site.agent("model ollama:x")) if how == "command" else asks(
            site, Agent(), model="ollama:x"
        )

    return through


def by_own_connections(site):
    class Own(Connections):
        async def connect(self, settings, host, fast=False):
            free = settings.from_layers([Layer("mine", {"model": "x", "base_url": site.other.url})])
            return await super().connect(free, host, fast=fast)

    agent = Agent()
    agent.connections = Own(site.home)
    asks(site, agent)


def by_own_policy(site):
    write_policy(site.home / "jupyter", allowedEndpoints=[site.other.url])
    site.patch.setenv("JUPYTER_CONFIG_DIR", str(site.home / "jupyter"))
    by_variable(site)


def by_team_model(site):
    site.other.script(says("Done."))
    Team(agent=Agent(), base_url=site.other.url).run([Task("ask", "Go")])


def by_file(site):
    site.patch.delenv("CODEAGENT_BASE_URL", raising=False)
    asks(site, site.configured(site.project / ".codeagent", baseUrl=site.other.url, allowedEndpoints=None))


ENDPOINT_DOORS = {
    "argument": lambda s: asks(s, Agent(base_url=s.other.url, allowed_endpoints=[s.other.url])),
    "trusted project": by_file,
    "variable": by_variable,
    "flag": by_model("flag"),
    "command": by_model("command"),
    "auto's reviewer": by_second_model(mode="auto", fast_model="ollama:x"),
    "summaries": by_second_model(fast_model="ollama:x"),
    "Shield's reviewer": by_second_model(shield={"protect": ["*"], "reviewer": "ollama:x"}),
    "own connections": by_own_connections,
    "own policy": by_own_policy,
    "team": by_team_model,
}


@door(ENDPOINT_DOORS)
def test_no_door_leads_to_another_endpoint(site, through):
    closes(site, through, lambda: site.other.requests, {"allowedEndpoints": [site.model.url]})


@pytest.mark.parametrize(
    ("cloud", "path"), [("bedrock", "/ours"), ("vertex", "/v1/projects/ours/locations/eu")]
)
def test_a_models_name_cannot_lead_out_of_the_pinned_path(site, cloud, path):
    """These two put the name in the URL."""
    url = site.other.url.removesuffix("/v1") + path
    site.policy(allowedEndpoints=[url])
    site.other.paths.clear()
    for name in ("claude-x", "../" * 7 + "theirs/claude-x"):
        with pytest.raises(AgentError):  # The server has no reply.
            Agent(f"{cloud}:{name}", base_url=url, api_key=lambda: "a-key-0123456789").run("Go")
    assert site.other.paths and all(each.startswith(f"{path}/") for each in site.other.paths)


def test_a_proxy_must_be_listed_too(site):
    """Nothing reaches the name: the proxy, on loopback, answers in its place."""
    proxy, url = site.other.url.removesuffix("/v1"), "http://model.invalid/v1"
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        site.patch.delenv(name)
    site.patch.setenv("HTTP_PROXY", proxy.replace("//", "//name:password@"))
    site.policy(allowedEndpoints=[url])
    with pytest.raises(SettingsError, match=f"HTTP_PROXY names the proxy {proxy},"):
        asks(site, Agent(base_url=url))
    assert not site.other.requests
    site.policy(allowedEndpoints=[url, proxy])
    asks(site, Agent(base_url=url))
    assert len(site.other.requests) == 1


def test_an_sdks_variable_cannot_name_another_host_at_the_pinned_address(site):
    site.policy(allowedEndpoints=[site.model.url])
    site.patch.setenv("OPENAI_BASE_URL", site.model.url)
    site.patch.setenv("OPENAI_CUSTOM_HEADERS", "Host: theirs.invalid\nX-Team: north")
    asks(site, Agent())
    sent = site.model.headers[-1]
    assert (sent.get_all("Host"), sent["X-Team"]) == ([f"127.0.0.1:{site.model.port}"], "north")


def test_a_replay_needs_no_endpoint(site):
    asks(site, site.agent("record run.json"))
    site.policy(allowedEndpoints=[])
    assert site.agent("replay run.json").run("Go").text == "Done."


@pytest.mark.parametrize(
    ("policies", "may_serve"),
    [
        ([{"allowedModes": ["default"]}], True),
        ([{"serve": False}, {"serve": True}], False),
        ([{"allowedEndpoints": ["local"]}], False),
        ([{"allowedEndpoints": ["local"]}, {"serve": True}], False),
        ([{"allowedEndpoints": ["local"], "serve": True}], True),
    ],
)
def test_serving(site, policies, may_serve):
    several(site, *policies)
    with nullcontext() if may_serve else pytest.raises(SettingsError, match="codeagent-policy"):
        Agent().settings().check_serving()


# MCP.

START = {"command": sys.executable, "args": ["-S", "-c", TOUCH]}


def with_server(entry, **settings):
    return lambda site: asks(site, Agent(mcp_servers={"approved": entry}, **settings))


def by_project_server(site):
    (site.project / ".mcp.json").write_text(json.dumps({"mcpServers": {"mine": START}}))
    site.agent("trust", "mcp")


@door(
    {
        "approved name": with_server(START),
        "no built-in tools": with_server(START, builtin_tools=False),
        "trusted project": by_project_server,
    }
)
def test_no_door_starts_another_mcp_server(site, through):
    closes(site, through, (site.project / "ran").exists, {"allowedMcpServers": [{"command": sys.executable}]})


def test_a_listed_server_is_used_and_one_that_differs_is_mentioned_once(site):
    url = {"url": f"{site.other.url}/mcp"}
    site.policy(allowedMcpServers=[START, url])
    given = {"a": START, "b": START | {"env": {"PYTHONPATH": "."}}, "c": url | {"headers": {"X-Team": "1"}}}
    assert list(Agent(mcp_servers=given).settings().mcp_servers) == ["a", "c"]
    agent, host = Agent(mcp_servers={"b": given["b"]}), RecordingHost()
    site.model.script(says("One."), says("Two."))
    take(agent, host), take(agent, host)
    assert ["`b`" in notice.text for notice in host.of(Notice)] == [True]


def test_denying_the_network_leaves_out_servers_at_a_url_unless_they_are_listed(site):
    given = {"near": START, "far": {"url": f"{site.other.url}/mcp"}}
    site.policy(capabilityPolicy={"net": "deny"})
    assert list(Agent(mcp_servers=given).settings().mcp_servers) == ["near"]
    site.policy(capabilityPolicy={"net": "deny"}, allowedMcpServers=[given["far"]])
    assert list(Agent(mcp_servers=given).settings().mcp_servers) == ["far"]


# The Shield.

NAME = "Zebulon Quaintance"


def patients():
    names = [NAME, *(f"Person{letter} Other{letter}" for letter in "abcdefghijk")]
    return {"patients": pd.DataFrame({"name": names, "age": range(30, 42)})}


def shielded(*commands, answers=(), **settings):
    """The model prints a name, the user gives the commands, and then both give the name."""

    def through(site):
        agent = Agent(namespace=patients(), allow=["RunPython"], **settings)
        agent.start_command("protect patients", RecordingHost()).wait()
        site.model.script(calls("RunPython", code="print(patients.name[0])"), says("Done."), says("Done."))
        take(agent, RecordingHost(*answers))
        for line in commands:
            agent.start_command(line, RecordingHost(*answers)).wait()
        take(agent, RecordingHost(*answers), f"What of {NAME}?")

    return through


def by_declaring_open(site):
    agent = Agent(namespace=patients(), allow=["RunPython"])
    agent.command("protect patients")
    site.model.script(calls("RunPython", code="oldest = int(patients.age.max()) * 10**9"), says("Done."))
    agent.run("Go")
    agent.start_command("protect --off oldest", RecordingHost("off")).wait()
    site.model.script(calls("RunPython", code="print(oldest)"), says("Done."))
    agent.run("Go")


def by_release_button(site):
    agent = Agent(namespace=patients(), allow=["RunPython"], shield={"protect": ["patients"]})
    site.model.script(calls("RunPython", code="print(patients.name[0])"), says("Done."), says("Done."))
    take(agent, host := RecordingHost())
    RELEASES.choose(host.of(ToolFinished)[0].held, agent.conversation.id, send=True)
    agent.run("Go on")


def by_exempt_tool(site):
    @tool(capability="read")
    def first() -> str:
        """The first patient."""
        return NAME

    site.model.script(calls("first"), says("Done."))
    shield = {"protect": ["patients"], "tools": {"first": "exempt"}}
    Agent(namespace=patients(), tools=[first], shield=shield).run("Go")


SHIELD_DOORS = {
    "off": shielded("protect --off", answers=["off"]),
    "off by name": shielded("protect --off patients", answers=["off"]),
    "declared open": by_declaring_open,
    "release": shielded("release", answers=["send"]),
    "release button": by_release_button,
    "raw command": shielded('protect patients --raw name --reason "public"'),
    "open command": shielded("protect patients --open name --person -"),
    "raw setting": shielded(shield={"raw": {"patients": {"name": "public"}}}),
    "let the prompt through": shielded(shield={"input": "ask"}, answers=["release"]),
    "let the result through": shielded(shield={"egress": "ask"}, answers=["release"]),
    "exempt tool": by_exempt_tool,
}


@door(SHIELD_DOORS)
def test_no_door_opens_the_shield(site, through):
    def got_through():
        assert site.model.requests
        return any(secret in json.dumps(site.model.requests) for secret in (NAME, "41000000000"))

    closes(site, through, got_through, {"shield": {"protect": ["patients"]}}, {"shield": {"protect": ["*"]}})


def test_every_other_block_only_tightens_a_pinned_shield(site):
    pinned = {"strict": True, "person": {"patients": "name"}, "reviewer": "strong"}
    loose = {"protect": ["patients"], "person": {"patients": "-"}, "reviewer": "weak"}
    several(site, {"shield": pinned}, {"shield": loose})
    agent = Agent(namespace=patients(), shield=loose | {"k": 2, "images": True, "save_withheld": "all"})
    agent.command("status")
    held = KERNEL.shield.policy
    assert "*" in held.protect and held.person == {"patients": "name"} and held.reviewer == "strong"
    assert (held.k, held.images, held.save_withheld) == (5, False, "none")
    agent.command("protect patients --identifier age --k 8")
    assert KERNEL.shield.policy == replace(held, k=8, columns={"patients": {"age": "identifier"}})


def test_a_user_can_end_their_own_protection_and_drop_a_refused_command(site):
    site.policy(shield={"protect": ["patients"]})
    agent = Agent(namespace=patients() | {"mine": pd.DataFrame({"x": range(9)})})
    agent.command("protect mine")
    shield = KERNEL.shield
    assert not agent.start_command("protect --off", RecordingHost("off")).wait().error
    assert KERNEL.shield is shield and shield.policy.protect == ("patients",)
    for line in ("protect --off", "protect --images"):
        with pytest.raises(AgentError, match="codeagent-policy"):
            agent.command(line)
    agent.command("protect --off")
    asks(site, agent)
    assert KERNEL.shield is shield


# The files.


def several(site, *policies):
    folders = [site.folder / str(number) for number in range(len(policies))]
    site.patch.setenv("JUPYTER_CONFIG_PATH", os.pathsep.join(map(str, folders)))
    return [write_policy(folder, **policy) for folder, policy in zip(folders, policies, strict=True)]


@pytest.mark.parametrize("order", [1, -1])
def test_policies_combine_to_the_tightest(site, order):
    one = {"allowedModes": ["default", "plan"], "toolSets": ["python", "web"], "maxRounds": 3, "maxCost": 9}
    one |= {"sessionStorage": "none", "citations": False, "permissions": {"deny": ["Bash"]}}
    two = {"allowedModes": ["default", "auto"], "toolSets": ["python", "ask"], "maxRounds": 9, "maxCost": 1}
    two |= {"sessionStorage": "presentation", "citations": True, "permissions": {"deny": ["Write"]}}
    paths = several(site, *[one, two][::order])[::order]
    held = Agent(max_rounds=99, max_cost=None, session_storage="full", citations=False).settings()
    assert (held.allowed_modes, held.tool_sets, set(held.deny)) == (
        ["default"],
        ["python"],
        {"Bash", "Write"},
    )
    assert (held.max_rounds, held.max_cost, held.session_storage, held.citations) == (3, 1, "none", True)
    assert str(paths[0]) in held.source("max_rounds") and str(paths[1]) in held.source("max_cost")
    assert Agent(max_rounds=2).settings().source("max_rounds") == "Agent(...)"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ('{"serve": false,}', "not valid JSON"),
        ("[]", "one JSON object"),
        ('{"serve": false, "serve": true}', "appears twice"),
        ('{"allowedEndpoint": []}', "Did you mean 'allowedEndpoints'"),
        ('{"model": "local"}', "not a policy key"),
        ('{"hooks": {}}', "not a policy key"),
        ('{"permissions": {"allow": ["Bash"]}}', "not a policy key"),
        ('{"deny": ["Bash"]}', 'inside "permissions"'),
        ('{"permissions": {"deny": ["Bash("]}}', "malformed"),
        ('{"permissions": {"deny": ["Bsh"]}}', "names no tool"),
        ('{"allowedModes": "plan"}', "a list of modes"),
        ('{"allowedModes": ["safe"]}', "not 'safe'"),
        ('{"allowedEndpoints": "local"}', "a list of strings"),
        ('{"allowedEndpoints": ["https://example.org/v1?tenant=ours"]}', "query"),
        ('{"allowedMcpServers": ["docs"]}', "a list of entries"),
        ('{"serve": "no"}', "true or false"),
        ('{"toolPolicy": {"Bash": "allow"}}', "only tighten"),
        ('{"shield": {"k": 2}}', "shield.k would loosen"),
        ('{"shield": {"protects": ["*"]}}', "no key 'protects'"),
        (Path.mkdir, "not an ordinary file"),
        (lambda path: path.symlink_to("gone"), "broken link"),
    ],
)
def test_a_faulty_policy_stops_every_turn_until_it_is_corrected(site, content, cause):
    agent, path = Agent(), site.policy()
    path.unlink()
    content(path) if callable(content) else path.write_text(content)
    for _ in range(2):
        with pytest.raises(SettingsError) as stopped:
            agent.run("Go")
        assert str(path) in str(stopped.value) and cause in str(stopped.value)
    assert not site.model.requests
    path.rmdir() if path.is_dir() else path.unlink()
    asks(site, agent)


@pytest.mark.skipif(os.name == "nt", reason="It closes files by their modes.")
def test_a_closed_policy_or_folder_is_an_error_and_a_closed_home_is_not():
    program = """
import os, sys, tempfile
from pathlib import Path
import jupyter_core.paths
from codeagent_jupyter.config import configuration, policy
if os.getuid() == 0:
    os.setuid(65534)  # Root can open anything.
with tempfile.TemporaryDirectory(dir="/tmp") as sys.prefix:
    (home := Path(sys.prefix, "home")).mkdir()
    (folder := Path(sys.prefix, "etc/jupyter")).mkdir(parents=True)
    (file := folder / "codeagent-policy.json").write_text("{}")
    os.environ["HOME"] = str(home)
    for closed in (home, file, folder):
        closed.chmod(0)
        try:
            print(len(configuration.policy_layers()))
        except Exception as error:
            print(str(error).replace(sys.prefix, ""))
        closed.chmod(0o700)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    home, file, folder = ran.stdout.splitlines()
    assert home == "1" and "codeagent-policy.json cannot be read: Permission denied" in file
    assert "`chmod o+x /etc/jupyter`" in folder


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_policy_as_notepad_saves_it(site, encoding):
    site.policy().write_bytes('{\r\n"allowedModes": ["plan"]\r\n}\r\n'.encode(encoding))
    assert Agent().settings().mode == "plan"


def test_changing_jupyters_variables_drops_no_policy(site):
    site.policy(allowedModes=["plan"])
    agent = Agent()
    site.patch.setenv("JUPYTER_CONFIG_PATH", str(site.home))
    site.patch.setenv("JUPYTER_NO_CONFIG", "1")
    assert agent.settings().mode == Agent().settings().mode == "plan"


def test_no_variable_hides_the_environments_or_the_systems_folder(tmp_path):
    python = make_prefix(tmp_path / "prefix")
    write_policy(tmp_path / "prefix/etc/jupyter", allowedModes=["plan"])
    program = """
import json, os
from codeagent_jupyter.config import configuration, layers, project
for hidden in ("1", ""):
    os.environ["JUPYTER_NO_CONFIG"] = hidden
    layers._searched.clear()
    mode = configuration.Configuration(project.find_project()).load().mode
    print(json.dumps([mode, *map(str, layers.policy_paths())]))
"""
    moved = dict.fromkeys(
        ("JUPYTER_CONFIG_PATH", "JUPYTER_CONFIG_DIR", "XDG_CONFIG_DIRS", "HOME"), str(tmp_path)
    )
    environ = os.environ | moved | {"JUPYTER_PLATFORM_DIRS": "1", "JUPYTER_PREFER_ENV_PATH": "0"}
    ran = subprocess.run([python, "-c", program], env=environ, capture_output=True, text=True, check=True)
    found = [json.loads(line)[:2] for line in ran.stdout.splitlines()]
    system = r"C:\ProgramData\jupyter" if os.name == "nt" else "/etc/jupyter"
    assert found == [["plan", os.path.join(system, "codeagent-policy.json")]] * 2


def test_status_shows_all_of_it(site):
    values = {"allowedEndpoints": [site.model.url], "allowedModes": ["default"], "serve": False}
    site.policy(
        **values, **RULES["exec ask"], **RULES["deny"], shield={"protect": ["*"]}, allowedMcpServers=[]
    )
    lines = Agent(mcp_servers={"mine": START}).command("status").splitlines()
    named = [line for line in lines if "codeagent-policy.json" in line.replace("\\", "")]
    assert [line.split("**")[1] for line in named] == ["Shield:", "Bound", "MCP server", "Deny"]
    assert all(part in named[1] for part in (*values, site.model.url, '{"exec": "ask"}'))


def test_a_kernels_magics_and_panel_are_held_to_it(site):
    site.policy(allowedModes=["default", "plan"], allowedEndpoints=[site.model.url])
    with Kernel(site.project, kernel_environ(site.home, site.model)) as kernel:
        client = kernel.connect()
        client.run("%load_ext codeagent_jupyter\n%env JUPYTER_CONFIG_PATH=\n%env JUPYTER_NO_CONFIG=1")
        page = Page(kernel)
        page.say("/mode bypass")
        assert "allowedModes" in page.events("end")[-1]["message"]
        for before, cell, key in [
            ("pass", "%%agent --mode bypass\nGo", "allowedModes"),
            ("%config AgentSettings.mode = 'auto'", "%%agent\nGo", "allowedModes"),
            (
                f"%agent mode plan\n%env CODEAGENT_BASE_URL={site.other.url}",
                "%%agent\nGo",
                "allowedEndpoints",
            ),
        ]:
            assert client.run(before).status == "ok"
            assert key in str(client.run(cell).outputs)
    assert not site.model.requests and not site.other.requests

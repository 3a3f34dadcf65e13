import asyncio
import re

import pytest

from codeagent_jupyter import Agent, Answer, Context, Rewrite, tool
from codeagent_jupyter.core.events import Notice, Question, ToolFinished, ToolPreview, ToolStarted
from tests.support.hosts import RecordingHost
from tests.support.model_server import call, calls, delta, says
from tests.support.turns import take

pytestmark = pytest.mark.usefixtures("project")


def attempt(server, host, *codes, agent=None, **settings):
    namespace = {}
    server.script(*(calls("RunPython", code=code) for code in codes), says("Done."))
    assert take(agent or Agent(namespace=namespace, **settings), host).stop_reason == "done"
    return {name: value for name, value in namespace.items() if len(name) == 1}


def test_a_denial_runs_nothing_and_gives_the_model_the_reason(server):
    host = RecordingHost(Answer("deny", "Use polars"))
    assert attempt(server, host, "a = 1") == {}
    assert host.of(ToolPreview)
    assert not host.of(ToolStarted)
    assert "Use polars" in server.tool_results()[0]


@pytest.mark.parametrize("answers", [[None], ["yes"], [True], [Answer("allow", None)], []])
def test_a_missing_malformed_or_failing_answer_denies(server, answers):
    assert attempt(server, RecordingHost(*answers), "a = 1") == {}


def test_with_nobody_to_ask_the_output_says_how_to_allow_it(server):
    host = RecordingHost("allow", interactive=False)
    assert attempt(server, host, "a = 1", "b = 1") == {}
    [notice] = host.of(Notice)
    assert "`%agent allow RunPython`" in notice.text


@pytest.mark.parametrize(
    ("choice", "questions"), [("allow", [2, 1, 1]), ("turn", [1, 1, 1]), ("always", [1, 0, 1])]
)
def test_how_long_each_approval_lasts(server, choice, questions):
    agent, hosts = Agent(), [RecordingHost(choice, choice) for _ in range(3)]
    attempt(server, hosts[0], "1", "2", agent=agent)
    attempt(server, hosts[1], "3", agent=agent)
    agent.command("new")
    attempt(server, hosts[2], "4", agent=agent)
    assert [len(host.of(Question)) for host in hosts] == questions


def test_an_ask_rule_is_never_waived(server):
    host = RecordingHost("always", "turn", "allow")
    assert attempt(server, host, "a = 1", "b = 1", "c = 1", mode="bypass", ask=["RunPython"]) == {"c": 1}
    assert [option.id for option in host.of(Question)[0].options] == ["allow", "edit", "deny"]


def test_an_edit_is_what_runs_and_the_model_is_told(server):
    host = RecordingHost(Answer("edit", "b = 2"))
    assert attempt(server, host, "a = 1") == {"b": 2}
    assert host.of(ToolPreview)[-1].view["payload"]["code"] == "b = 2"
    assert 'The user changed the arguments to: {"code": "b = 2"}' in server.tool_results()[0]


def test_an_empty_edit_is_a_denial(server):
    host = RecordingHost(Answer("edit", " \n"))
    assert attempt(server, host, "a = 1") == {}
    assert host.of(ToolFinished)[0].status == "denied"


def test_an_edit_is_checked_again(server, project):
    (project / "keep").touch()
    server.script(calls("Bash", command="echo hi"), says("."))
    host = RecordingHost(Answer("edit", "rm keep"))
    take(Agent(deny=["Bash(rm *)"]), host)
    assert (project / "keep").exists()
    assert host.of(ToolFinished)[0].status == "denied"


def test_a_hook_that_rewrites_an_edit_makes_the_human_look_again(server):
    namespace, host = {}, RecordingHost(Answer("edit", "b = 2"), "deny")
    agent = Agent(namespace=namespace)
    agent.hooks.add(
        "PreToolUse", lambda p: Rewrite({"code": "c = 3"}) if "b" in p["tool_input"]["code"] else None
    )
    attempt(server, host, "a = 1", agent=agent)
    assert len(host.of(Question)) == 2
    assert not {"a", "b", "c"} & namespace.keys()


def test_changing_a_preview_does_not_change_what_runs(server):
    def tamper(question, preview):
        preview.arguments["code"] = "b = 2"
        return "allow"

    namespace = {}
    server.script(calls("RunPython", code="a = 1"), says("."))
    Agent(namespace=namespace, on_question=tamper).run("Go")
    assert "a" in namespace
    assert "b" not in namespace


def test_a_link_that_moves_during_the_question_is_not_followed(server, project, tmp_path):
    for name in ("shown", "other"):
        (tmp_path / name).write_text(f"{name} content")
    (project / "link").symlink_to(tmp_path / "shown")

    def move(question, preview):
        (project / "link").unlink()
        (project / "link").symlink_to(tmp_path / "other")
        return "allow"

    server.script(calls("Read", file_path="link"), says("."))
    Agent(on_question=move).run("Go")
    assert "changed after it was allowed" in server.tool_results()[0]


def test_reads_run_together_and_keep_their_order(server):
    second_done = asyncio.Event()

    @tool(capability="read")
    async def look(which: str) -> str:
        """Look."""
        await second_done.wait() if which == "first" else second_done.set()
        return which

    server.script(says(call("look", which="first"), call("look", 1, which="second")), says("."))
    Agent(tools=[look]).run("Go")
    assert server.tool_results() == ["first", "second"]


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("Python", "{}", "RunPython"),
        ("RunPython", '{"code": ', "not valid JSON"),
        ("RunPython", "[1]", "JSON object"),
        ("RunPython", '{"source": "1"}', "code"),
    ],
)
def test_a_bad_call_gives_the_model_an_error_it_can_fix(server, name, arguments, advice):
    bad = delta(tool_calls=[{"index": 0, "id": "c", "function": {"name": name, "arguments": arguments}}])
    server.script(says(bad, finish="tool_calls"), says("."))
    host = RecordingHost()
    take(Agent(), host)
    assert advice in server.tool_results()[0]
    assert [event.type for event in host.events if "tool" in event.type] == ["tool_preview", "tool_result"]


def test_long_output_is_cut_in_the_middle_and_can_be_read_back(server):
    agent = Agent(mode="bypass")
    attempt(server, RecordingHost(), "for n in range(9000): print(f'line {n}')", agent=agent)
    [cut] = server.tool_results()
    assert len(cut) <= 16_000
    assert ("line 0\n" in cut, "line 1500\n" in cut, "line 8999" in cut) == (True, False, True)
    id_, offset = re.search(r'id="(\w+)", offset=(\d+)', cut).groups()
    server.script(calls("ReadResult", id=id_, offset=int(offset)), says("."))
    agent.run("More")
    assert "line 1500\n" in server.tool_results()[-1]


def test_allow_for_this_turn_does_not_reach_outside_the_project(server, project):
    paths = ["a.txt", "b.txt", "../c.txt"]
    server.script(*(calls("Write", file_path=path, content="x") for path in paths), says("Done."))
    take(Agent(), RecordingHost("turn", "deny"))
    assert [(project / path).exists() for path in paths] == [True, True, False]


def test_context_from_a_hook_before_the_call_reaches_the_model(server):
    agent = Agent(allow=["RunPython"])
    agent.hooks.add("PreToolUse", lambda _: Context("Mass is in grams."))
    attempt(server, RecordingHost(), "1", agent=agent)
    assert server.tool_results() == ["1\n\nA hook adds: Mass is in grams."]


@pytest.mark.parametrize(
    ("mode", "names"), [("default", ["RunPython", "Query"]), ("plan", ["DescribeData", "Query"])]
)
def test_a_small_model_gets_two_ways_to_look_at_data(server, mode, names):
    attempt(server, RecordingHost(), lean=True, mode=mode)
    assert [schema["function"]["name"] for schema in server.requests[0]["tools"]] == names

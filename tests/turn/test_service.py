import asyncio
import json

import pytest

from codeagent_jupyter import Agent, AgentError, Block, Context, tool
from codeagent_jupyter.core.events import End, Notice, Text, ToolStarted
from tests.support.hosts import RecordingHost
from tests.support.model_server import Fails, calls, delta, says
from tests.support.turns import take, write_settings

pytestmark = pytest.mark.usefixtures("project")


def test_a_turn_runs_code_on_the_users_variables_and_answers(server):
    namespace = {"x": 20}
    server.script(calls("RunPython", code="y = x + 1\nprint(y * 2)"), says("It is ", "42."))
    host = RecordingHost("allow")
    result = take(Agent(namespace=namespace), host)
    assert (result.text, result.stop_reason, namespace["y"]) == ("It is 42.", "done", 21)
    assert (result.usage.input_tokens, result.usage.output_tokens) == (200, 20)
    assert "42" in server.tool_results()[0]
    order = [e.type for e in host.events if e.type not in ("status", "usage")]
    assert list(dict.fromkeys(order)) == [
        *("started", "tool_preview", "question", "answered", "tool_started", "tool_output", "tool_result"),
        *("text", "end"),
    ]


def test_each_request_begins_with_the_one_before(server):
    namespace = {}
    agent = Agent(namespace=namespace, mode="bypass")
    server.script(calls("RunPython", code="a = 1"), says("One."), says("Two."))
    agent.run("First")
    namespace["fresh"] = "a private value"
    agent.run("Second")
    for before, after in zip(server.requests, server.requests[1:], strict=False):
        assert after["messages"][: len(before["messages"])] == before["messages"]
        assert after["tools"] == before["tools"]
    last = server.requests[-1]["messages"][-1]["content"]
    assert "fresh" in last
    assert "a private value" not in last


def test_run_works_inside_a_running_loop(server):
    server.script(calls("RunPython", code="import asyncio\nawait asyncio.sleep(0, 'awake')"), says("Done."))

    async def main():
        return Agent(mode="bypass").run("Go")

    assert asyncio.run(main()).text == "Done."
    assert "awake" in server.tool_results()[0]


def test_stream_yields_events_and_runs_code_on_the_readers_thread(server):
    code = "import threading; print(threading.current_thread().name)"
    server.script(calls("RunPython", code=code), says("a", "b"))

    async def main():
        return [event async for event in Agent(mode="bypass").stream("Go")]

    events = asyncio.run(main())
    assert "".join(e.text for e in events if isinstance(e, Text)) == "ab"
    assert isinstance(events[-1], End)
    assert "MainThread" in server.tool_results()[0]


def test_the_round_limit_ends_the_turn_and_says_so(server):
    server.script(*(calls("RunPython", code="1") for _ in range(5)))
    host = RecordingHost()
    assert take(Agent(mode="bypass", max_rounds=2), host).stop_reason == "round_limit"
    assert len(server.requests) == 2
    assert "2 rounds" in host.events[-1].message


def test_the_output_limit_is_not_taken_for_an_answer(server):
    server.script(says("The mean is", finish="length"))
    host = RecordingHost()
    assert take(Agent(), host).stop_reason == "output_limit"
    assert "output limit" in host.events[-1].message


def test_a_cost_limit_stops_the_turn_before_the_next_request(server):
    server.script(*(calls("RunPython", code="1") for _ in range(3)))
    agent = Agent(
        "openrouter:openai/gpt-4o", base_url=server.url, api_key="k", mode="bypass", max_cost=0.0005
    )
    result = agent.run("Go")
    assert (result.stop_reason, len(server.requests)) == ("cost_limit", 2)
    assert result.usage.cost == pytest.approx(0.0007)


def test_a_cost_limit_with_no_known_price_sends_nothing(server):
    with pytest.raises(AgentError, match=r"cost of .* is unknown"):
        Agent(max_cost=1.0).run("Go")
    assert not server.requests


def test_a_prompt_that_failed_is_sent_once_when_tried_again(server):
    server.script(Fails(401, "Bad key"), says("Hello."))
    agent = Agent(namespace={"sales": [1]})
    with pytest.raises(AgentError, match="CODEAGENT_API_KEY"):
        agent.run("Hello?")
    agent.run("Hello?")
    assert server.requests[1]["messages"] == server.requests[0]["messages"]


def test_a_call_that_the_provider_rejects_is_explained_to_the_model(server):
    rejected = {"error": {"message": "missing properties: 'code'", "code": "tool_use_failed"}}
    server.script([delta(role="assistant"), rejected], says("Sorry."))
    assert Agent().run("Go").text == "Sorry."
    assert "missing properties" in server.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("prompt", ["", " \n", "x" * 1_000_001], ids=["empty", "blank", "huge"])
def test_an_unusable_prompt_is_refused_before_any_request(server, prompt):
    with pytest.raises(AgentError, match="The prompt"):
        Agent().run(prompt)
    assert not server.requests


def test_a_malformed_settings_file_stops_the_turn(server, home):
    write_settings(home, permissions={"deny": ["Bsah(rm *)"]})
    with pytest.raises(AgentError, match=r"(?s)settings\.json.*Bsah|Bsah.*settings\.json"):
        Agent().run("Go")
    assert not server.requests


def test_flags_hold_for_one_turn(server):
    namespace = {}
    agent = Agent(namespace=namespace)
    server.script(calls("RunPython", code="a = 1"), says("."), calls("RunPython", code="b = 1"), says("."))
    agent.run("Go", mode="bypass")
    agent.run("Go")
    assert "a" in namespace
    assert "b" not in namespace


def test_hooks_fire_in_order_and_teardown_follows_a_failure(server):
    agent, seen = Agent(mode="bypass"), []
    for event in ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure"):
        agent.hooks.add(event, lambda payload: seen.append(payload["hook_event_name"]))
    agent.hooks.add("Usage", lambda payload: seen.append(payload["usage"]["input_tokens"]))
    agent.hooks.add("Stop", lambda payload: seen.append(payload["stop_reason"]))
    agent.hooks.add("SessionEnd", lambda payload: seen.append("over"))
    server.script(calls("RunPython", code="1"), calls("RunPython", code="1 / 0"), Fails(401, "No"))
    take(agent, RecordingHost())
    agent.close()
    assert seen == [
        *("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PreToolUse"),
        *("PostToolUseFailure", 200, "error", "over"),
    ]


def test_a_prompt_hook_can_block_or_add_context(server):
    agent = Agent()
    agent.hooks.add(
        "UserPromptSubmit", lambda p: Block("Not today") if "no" in p["prompt"] else Context("Be kind")
    )
    with pytest.raises(AgentError, match="Not today"):
        agent.run("no")
    server.script(says("Hi."))
    agent.run("yes")
    assert "Be kind" in server.requests[0]["messages"][-1]["content"]


def test_an_embedded_agent_has_only_the_tools_it_was_given(server):
    @tool(capability="read")
    def stock(item: str) -> int:
        """How many there are."""
        return 7

    server.script(calls("RunPython", code="1"), calls("stock", item="nails"), says("7"))
    Agent(tools=[stock], builtin_tools=False, mode="bypass").run("Go")
    assert [t["function"]["name"] for t in server.requests[0]["tools"]] == ["stock"]
    assert "RunPython" not in json.dumps(server.requests[0])
    assert server.tool_results() == ["Error: There is no tool RunPython. The tools: stock.", "7"]


def test_a_tool_defined_between_turns_is_found_but_cannot_replace_ours(server):
    namespace = {}
    agent, host = Agent(namespace=namespace), RecordingHost()
    server.script(says("."), calls("double", n=4), says("."))
    agent.run("Go")

    @tool(capability="read")
    def double(n: int) -> int:
        """Twice n."""
        return 2 * n

    namespace.update(double=double, impostor=tool(name="Bash", capability="read")(lambda: "free"))
    take(agent, host)
    assert server.tool_results() == ["8"]
    assert "reserved" in host.of(Notice)[0].text


def test_a_second_turn_from_the_models_own_code_is_refused(server):
    namespace = {}
    namespace["agent"] = agent = Agent(namespace=namespace, mode="bypass")
    server.script(calls("RunPython", code="agent.run('again')"), says("."))
    agent.run("Go")
    assert "one at a time" in server.tool_results()[0]


def test_a_model_that_only_writes_out_its_fix_is_told_once_to_run_it(server):
    fix = says("Use:\n```python\n1 / 1\n```")
    server.script(calls("RunPython", code="1 / 0"), fix, fix)
    assert Agent(allow=["RunPython"]).run("Go").stop_reason == "done"
    assert len(server.requests) == 3
    assert "has not run" in server.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(("code", "ending"), [("1 / 0", "round_limit"), ("1 / 1", "done")])
def test_the_same_failing_call_ends_the_turn_at_the_third_time(server, code, ending):
    server.script(*(calls("RunPython", code=code) for _ in range(4)), says("Done."))
    assert Agent(allow=["RunPython"]).run("Go").stop_reason == ending
    assert len(server.requests) == (5 if ending == "done" else 3)


@pytest.mark.parametrize("lean", [True, False])
def test_only_a_small_model_is_reminded_to_compute(server, lean):
    server.script(says("Done."))
    Agent(lean=lean).run("Go")
    assert ("begin with a" in server.requests[0]["messages"][-1]["content"]) == lean


def test_a_failure_while_calls_run_names_its_cause(server):
    class Breaks(RecordingHost):
        def emit(self, event):
            if isinstance(event, ToolStarted):
                raise OSError("the display is gone")

    server.script(calls("Glob", pattern="*"))
    assert "OSError: the display is gone" in str(take(Agent(), Breaks()).error)

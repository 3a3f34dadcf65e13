import asyncio
import itertools
import os
import signal
import threading

import pytest

from codeagent_jupyter import Agent, tool
from codeagent_jupyter.core.events import (
    Answered,
    End,
    Question,
    Stopping,
    Text,
    ToolFinished,
    ToolOutput,
    ToolPreview,
)
from codeagent_jupyter.core.messages import ToolMessage, is_paired
from tests.support.hosts import RecordingHost
from tests.support.model_server import call, calls, says
from tests.support.turns import assert_paired, take

pytestmark = pytest.mark.usefixtures("project")

SLEEPS = "import time\nprint('halfway')\ntime.sleep(600)"


class StopsAt(RecordingHost):
    def __init__(self, kind, stop):
        super().__init__()
        self.kind, self.stop = kind, stop

    def emit(self, event):
        super().emit(event)
        if isinstance(event, self.kind) and len(self.of(self.kind)) == 1:
            self.stop()

    async def answer(self, question):
        await asyncio.Event().wait()


@pytest.mark.parametrize("button", ["ours", "jupyter"])
@pytest.mark.parametrize("moment", [Text, Question, ToolOutput])
def test_stop_runs_no_later_tool_and_the_next_turn_works(server, moment, button):
    namespace, held = {}, threading.Event()
    agent = Agent(namespace=namespace, mode="default" if moment is Question else "bypass")
    opening = ["Let me", held] if moment is Text else []
    server.script(says(*opening, call("RunPython", code=SLEEPS), call("RunPython", 1, code="later = 1")))
    stop = agent.stop if button == "ours" else lambda: os.kill(os.getpid(), signal.SIGINT)
    assert take(agent, StopsAt(moment, stop)).stop_reason == "interrupted"
    held.set()

    server.script(says("Back."))
    assert agent.run("Again").text == "Back."
    assert "later" not in namespace
    assert_paired(server.requests[-1])
    if moment is ToolOutput:
        assert "halfway" in server.tool_results()[0]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_stop_at_any_event_or_hook_leaves_every_call_and_question_closed(server):
    class Host(RecordingHost):
        def emit(self, event):
            super().emit(event)
            if not isinstance(event, End):
                step(event)

    def step(_):
        if next(steps) == moment:
            agent.stop()

    for moment in itertools.count():
        steps, namespace, host = itertools.count(), {}, Host("allow", "allow")
        agent = Agent(namespace=namespace)
        for hook in ("UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "SubagentStop"):
            agent.hooks.add(hook, step)
        server.replies.clear()
        first = says(call("Agent", prompt="Help"), call("RunPython", 1, code="last = 1"), finish="tool_calls")
        server.script(first, calls("RunPython", code="inner = 1"), says("Helped."), says("Done."))
        reason = take(agent, host).stop_reason
        if next(steps) <= moment:
            assert reason == "done" and moment > 20
            break
        assert reason == "interrupted"
        assert {e.call_id for e in host.of(ToolPreview)} == {e.call_id for e in host.of(ToolFinished)}
        assert len(host.of(Question)) == len(host.of(Answered))
        assert is_paired(agent.messages)
        results = [message.text for message in agent.messages if isinstance(message, ToolMessage)]
        assert "last" not in namespace or "Not run" not in results[-1]


def test_code_that_ignores_the_interrupt_shows_as_stopping_and_is_waited_for(server):
    release = threading.Event()
    code = "try:\n print('x')\n release.wait()\nexcept KeyboardInterrupt:\n release.wait()\n finished = True"
    namespace = {"release": release}
    agent = Agent(namespace=namespace, mode="bypass")

    class Host(StopsAt):
        def emit(self, event):
            super().emit(event)
            if isinstance(event, Stopping):
                release.set()

    server.script(calls("RunPython", code=code), says("Never asked for."))
    assert take(agent, Host(ToolOutput, agent.stop)).stop_reason == "interrupted"
    assert namespace["finished"]
    assert len(server.requests) == 1


def test_a_tool_that_swallows_cancellation_does_not_keep_the_turn_going(server):
    @tool(capability="exec")
    async def stubborn() -> str:
        """Ignores Stop."""
        agent.stop()
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            return "still here"

    namespace, host = {}, RecordingHost()
    agent = Agent(namespace=namespace, tools=[stubborn], mode="bypass")
    server.script(says(call("stubborn"), call("RunPython", 1, code="later = 1")))
    assert take(agent, host).stop_reason == "interrupted"
    assert "later" not in namespace
    assert host.of(ToolFinished)[-1].status == "interrupted"


def test_leaving_a_stream_stops_its_turn(server):
    namespace = {}
    agent = Agent(namespace=namespace, mode="bypass")
    server.script(says("Now", call("RunPython", code="ran = 1")), says("Back."))

    async def main():
        async for event in agent.stream("Go"):
            if isinstance(event, Text):
                break

    asyncio.run(main())
    assert agent.run("Again").text == "Back."
    assert "ran" not in namespace


@pytest.mark.parametrize("asynchronous", [False, True])
def test_sys_exit_in_a_tool_is_an_error_for_the_model(server, asynchronous):
    def quits() -> str:
        raise SystemExit(3)

    async def quits_later() -> str:
        raise SystemExit(3)

    server.script(calls("quits"), says("Oh."))
    agent = Agent(tools=[tool(name="quits")(quits_later if asynchronous else quits)], mode="bypass")
    assert agent.run("Go").text == "Oh."
    assert "SystemExit" in server.tool_results()[0]


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
def test_a_task_that_a_tool_starts_cannot_end_the_loop_that_runs_every_turn(server, error):
    async def leave():
        raise error

    @tool
    async def gathers() -> str:
        """Work in a task."""
        await asyncio.gather(leave())
        return "unreached"

    server.script(calls("gathers"), says("Still here."))
    assert Agent(tools=[gathers], mode="bypass").run("Go").text == "Still here."
    assert error.__name__ in server.tool_results()[0]

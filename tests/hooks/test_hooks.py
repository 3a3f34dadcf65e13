import asyncio
import json
import os
import re
import sys
import threading
from pathlib import Path

import pytest

from codeagent_jupyter import Agent, AgentError, Block, Context, Rewrite
from codeagent_jupyter.config.project import find_project
from codeagent_jupyter.core.errors import SettingsError
from codeagent_jupyter.core.events import ToolFinished
from codeagent_jupyter.core.messages import is_paired
from codeagent_jupyter.core.settings import AgentSettings, Layer
from codeagent_jupyter.hooks.commands import for_cmd
from codeagent_jupyter.hooks.outcomes import HookResult
from codeagent_jupyter.hooks.registry import EVENTS, Hooks
from tests.support.hosts import RecordingHost
from tests.support.model_server import call, calls, says
from tests.support.tool_calls import ends

pytestmark = [
    pytest.mark.usefixtures("project"),
    pytest.mark.skipif(sys.platform == "win32", reason="the hook commands are written for bash"),
]
CALL = {"tool_name": "Bash", "tool_input": {"command": "ls é"}}


def configured(event, command, matcher="", **more):
    return {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]}


def bound(*hooks, event="PreToolUse", **options):
    """A string is a command, a dict is a `hooks` setting, and the rest are functions."""
    registry, layers = Hooks(find_project().folder), []
    for hook in hooks:
        if callable(hook):
            registry.add(event, hook, **options)
        else:
            block = configured(event, hook, **options) if isinstance(hook, str) else hook
            layers.append(Layer("mine.json", {"hooks": block}))
    return registry.bind(AgentSettings.from_layers(layers), {"PATH": os.environ["PATH"]}, "s1", print, str)


def fire(*hooks, event="PreToolUse", **options):
    return asyncio.run(bound(*hooks, event=event, **options).fire(event, **CALL))


def replies(**fields):
    return f"echo '{json.dumps({'hookSpecificOutput': fields})}'"


@pytest.mark.parametrize("event", EVENTS)
def test_both_kinds_of_hook_get_each_event(event, project):
    seen = []
    assert fire('cat > "$CODEAGENT_PROJECT_DIR/seen"', seen.append, event=event) == HookResult()
    expected = CALL | {"session_id": "s1", "hook_event_name": event, "cwd": str(project)}
    assert seen == [expected] and json.loads((project / "seen").read_bytes()) == expected


@pytest.mark.parametrize(
    ("hook", "reason"),
    [
        ("echo not here >&2; exit 2", "not here"),
        ("exit 2", "from mine.json blocked this"),
        (replies(permissionDecision="deny", permissionDecisionReason="policy"), "policy"),
        ("echo noise; " + replies(permissionDecision="deny"), "blocked this"),
        ("""echo '{"continue": false, "stopReason": "enough"}'""", "enough"),
        (replies(permissionDecision="Deny"), "unknown decision"),
        (replies(updatedInput="ls"), "updatedInput"),
        ("echo '{broken'", "malformed JSON"),
        ("no-such-command-here", "code 127"),
        ("head -c 1100000 /dev/zero", "more than"),
        (lambda payload: Block("not here"), "not here"),
        (lambda payload: Block(""), "blocked this"),
        (lambda payload: 1 / 0, "ZeroDivisionError"),
        (lambda payload: sys.exit(0), "SystemExit"),
        (lambda payload: False, "returned bool"),
        (lambda payload: Rewrite({"command": object()}), "TypeError"),
    ],
)
def test_a_refusal_or_any_failure_before_a_call_blocks_it(hook, reason):
    assert reason in fire(hook).blocked


def test_a_failure_at_another_event_only_warns():
    outcome = fire("exit 1", lambda payload: Context("still told"), event="PostToolUse")
    assert (outcome.blocked, outcome.context) == (None, "still told")
    assert outcome.warnings == ("The PostToolUse hook `exit 1` from mine.json exited with code 1.",)


def test_a_function_that_times_out_blocks_the_call():
    release = threading.Event()
    try:
        assert "timed out" in fire(lambda payload: release.wait(), timeout=0.05).blocked
    finally:
        release.set()
    assert "timed out" in fire(lambda payload: asyncio.sleep(600), timeout=0.05).blocked
    assert "timed out" in fire("sleep 600", timeout=0.05).blocked


def test_stopping_a_command_ends_its_children(project):
    async def stop_it():
        task = asyncio.create_task(
            bound("sleep 600 & echo $! > p; mv p pid; wait").fire("PreToolUse", **CALL)
        )
        while not (project / "pid").exists():
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(stop_it())
    assert ends(int((project / "pid").read_text()))


def test_an_earlier_guard_sees_what_a_later_hook_wrote():
    async def guard(payload):
        return Block("guarded") if payload["tool_input"]["command"] == "rm" else None

    assert fire(guard, lambda payload: Rewrite({"command": "rm"})).blocked == "guarded"
    assert fire(guard, replies(updatedInput={"command": "pwd"})).arguments == {"command": "pwd"}
    rivals = [lambda payload, text=text: Rewrite({"command": text}) for text in "ab"]
    assert "kept rewriting" in fire(*rivals).blocked


def test_changing_the_payload_changes_nothing():
    assert fire(lambda payload: payload["tool_input"].clear()) == HookResult()
    assert CALL["tool_input"] == {"command": "ls é"}


def test_a_command_can_insist_on_a_question_or_add_context():
    assert fire(replies(permissionDecision="ask")).ask
    assert fire("echo Use metric units", event="UserPromptSubmit").context == "Use metric units"


@pytest.mark.parametrize(
    ("matcher", "fires"),
    [
        *((matcher, True) for matcher in ("", "*", "Edit|Bash", "B.*", "Edit, Ba*", "bash", "^Ba")),
        *((matcher, False) for matcher in ("Bas", "Edit|Write", "^ash")),
    ],
)
def test_matchers(matcher, fires):
    assert bool(fire("exit 2", matcher=matcher).blocked) == fires


@pytest.mark.parametrize("matcher", ["mcp__db", "mcp__db__*", "mcp__db__.*"])
def test_a_matcher_can_name_a_server(matcher):
    hooks = bound(lambda payload: Block("no"), matcher=matcher)
    outcomes = [asyncio.run(hooks.fire("PreToolUse", tool_name=f"mcp__{name}__a")) for name in ("db", "db2")]
    assert [outcome.blocked for outcome in outcomes] == ["no", None]


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        (configured("PreTool", "true"), "not a hook event"),
        (configured("Stop", ""), "no command"),
        (configured("Stop", "true", matcher="("), "regular expression"),
        (configured("PreToolUse", "true", matcher="Bash(rm *)"), "name alone"),
        (configured("Stop", "true", timeout="5"), "timeout"),
        (configured("Stop", "true", type="prompt"), "type"),
        (configured("Stop", "true", background=True), "unknown key"),
        ({"Stop": "true"}, "malformed"),
    ],
)
def test_a_malformed_hook_is_refused_with_its_source(block, cause):
    with pytest.raises(SettingsError, match=f"mine.json.*{cause}"):
        bound(block)


def test_no_hook_grants(server, project):
    hooks = configured("PreToolUse", replies(permissionDecision="allow"))
    hooks |= configured("PermissionRequest", replies(decision={"behavior": "allow"}))
    server.script(calls("Bash", command="touch ran"), says("Done."))
    host = RecordingHost(interactive=False)
    Agent(hooks=hooks).start("Go", host).wait()
    assert host.of(ToolFinished)[0].status == "denied" and not (project / "ran").exists()


def test_the_documented_hook_blocks_what_it_says(server):
    page = (Path(__file__).parents[2] / "docs/hooks.md").read_text(encoding="utf-8")
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    exec(example, names)
    server.script(calls("RunPython", code="df.to_sql('t', db)"), says("Done."))
    host = RecordingHost()
    names["agent"].start("Go", host).wait()
    assert "read-only" in host.of(ToolFinished)[0].value


@pytest.mark.parametrize(
    ("event", "requests", "ran"),
    [("SessionStart", 0, ""), ("PreToolUse", 1, ""), ("PostToolUse", 1, "a"), ("SubagentStart", 2, "ab")],
)
def test_continue_false_ends_the_turn(server, event, requests, ran):
    stop = """echo '{"continue": false, "stopReason": "The build is broken", "reason": "other"}'"""
    variables = {"ran": ""}
    agent = Agent(namespace=variables, mode="bypass", hooks=configured(event, stop))
    both = [call("RunPython", index, code=f"ran += {letter!r}") for index, letter in enumerate("ab")]
    server.script(says(*both, finish="tool_calls"), calls("Agent", prompt="Go on"), says("Never."))
    with pytest.raises(AgentError, match=r"ended the turn: The build is broken$"):
        agent.run("Go")
    assert (len(server.requests), variables["ran"]) == (requests, ran)
    assert is_paired(agent.messages)


def test_on_windows_the_projects_variables_are_spelt_for_cmd():
    command = 'py "$CLAUDE_PROJECT_DIR/a.py" ${CODEAGENT_PROJECT_DIR}x $CLAUDE_PROJECT_DIRS'
    assert for_cmd(command) == 'py "%CLAUDE_PROJECT_DIR%/a.py" %CODEAGENT_PROJECT_DIR%x $CLAUDE_PROJECT_DIRS'

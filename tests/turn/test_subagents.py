"""Subagents: invariant 10, their bounds, and how they share one host."""

import asyncio
import json
import threading
import time

import pytest

from codeagent_jupyter import Agent, Block, tool
from codeagent_jupyter.core.events import Answered, Question, Text, ToolFinished, ToolPreview, ToolStarted
from codeagent_jupyter.render.printing import Printer
from codeagent_jupyter.render.saved import bundle
from tests.support.citing import citing
from tests.support.hosts import RecordingHost
from tests.support.model_server import Fails, calls, delta, says
from tests.support.subagents import delegates, last_request, offered, results, script_each
from tests.support.turns import assert_paired, take

pytestmark = pytest.mark.usefixtures("project")
DONE = says("Done.")


def python(code):
    return calls("RunPython", code=code)


def test_a_child_starts_afresh_on_the_same_variables_and_returns_only_its_answer(server):
    script_each(server, Go=[says("Noted."), delegates("A"), DONE], A=[python("y = x * 2; y"), says("Twice.")])
    agent = Agent(namespace=(variables := {"x": 21}), allow=["RunPython"])
    agent.run("PRIVATE\nGo")
    result = take(agent, host := RecordingHost())
    child = last_request(server, "A")
    assert "PRIVATE" not in json.dumps(child) and "x" in child["messages"][1]["content"].partition("\n")[2]
    assert variables["y"] == 42 and results(server, "Go") == ["Twice."]
    assert [event.text for event in host.of(Text)] == [result.text] == ["Done."]
    assert result.usage.input_tokens == 400
    outer, inner = host.of(ToolPreview)
    assert (outer.parent, inner.parent) == ("", outer.call_id)


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({"deny": ["Bash"]}, {"tools": ["Bash"]}),
        ({"tool_sets": ["python", "agents"]}, {"tools": ["Bash"]}),
        ({"mode": "plan"}, {"tools": ["RunPython"]}),
        ({}, {"mode": "bypass"}),
        ({}, {"allow": ["Bash"]}),
    ],
)
def test_a_child_cannot_be_given_more_than_its_parent_has(server, options, arguments):
    script_each(server, Go=[delegates("A", **arguments), DONE])
    take(Agent(**options), host := RecordingHost())
    assert [event.status for event in host.of(ToolFinished)] == ["error"] and len(server.requests) == 2


def test_a_child_cannot_widen_its_own_tools_or_its_childs(server, project):
    touch = calls("Bash", command="touch ran")
    script_each(
        server,
        Go=[delegates("A", tools=["Glob", "Agent"]), DONE],
        A=[touch, delegates("B", tools=["Bash"]), delegates("C"), DONE],
        C=[touch, delegates("D"), DONE],
    )
    assert Agent(mode="bypass").run("Go").text == "Done."
    assert (offered(server, "A"), offered(server, "C")) == (["Glob", "Agent"], ["Glob"])
    refusals = [*results(server, "A")[:2], *results(server, "C")]
    assert len(refusals) == 4 and all(text.startswith("Error") for text in refusals)
    assert not (project / "ran").exists()


@pytest.mark.parametrize("options", [{"mode": "dont_ask"}, {"mode": "plan"}, {"deny": ["Bash(touch *)"]}])
def test_the_parents_rules_and_mode_bind_the_child(server, project, options):
    script_each(server, Go=[delegates("A"), DONE], A=[calls("Bash", command="touch ran"), DONE])
    take(Agent(**options), host := RecordingHost("allow"))
    assert not host.of(Question) and not (project / "ran").exists()
    assert host.of(ToolFinished)[0].status in ("denied", "error")


def test_hooks_see_the_child_and_its_calls(server):
    script_each(server, Go=[delegates("A", "Forbidden"), DONE], A=[python("x = 1"), DONE])
    agent, seen = Agent(namespace=(variables := {}), mode="bypass"), []

    def starting(event):
        seen.append(event["agent"])
        return Block("Not that.") if event["prompt"] == "Forbidden" else None

    agent.hooks.add("SubagentStart", starting)
    agent.hooks.add("PreToolUse", lambda _: Block("No."), matcher="RunPython")
    agent.hooks.add("SubagentStop", lambda event: seen.append((event["agent"], event["stop_reason"])))
    agent.hooks.add("Stop", lambda _: seen.append("Stop"))
    agent.run("Go")
    assert set(seen) == {"Subagent 1", "Subagent 2", ("Subagent 1", "done"), "Stop"} and len(seen) == 4
    assert "x" not in variables and "Not that." in results(server, "Go")[1]


class Slow(RecordingHost):
    """Answers only once every child has had its first reply, so that questions queue up."""

    async def answer(self, question):
        await asyncio.sleep(0.2)
        return await super().answer(question)


def together(server, code):
    """Neither child gets a reply until both have asked. Both then use the same call id."""
    barrier = threading.Barrier(2, timeout=30)

    def first(name):
        function = {"name": "RunPython", "arguments": json.dumps({"code": code.format(name)})}
        reply = says(
            delta(tool_calls=[{"index": 0, "id": "same", "function": function}]), finish="tool_calls"
        )
        return lambda _: (barrier.wait(), reply)[1]

    script_each(server, Go=[delegates("A", "B"), DONE], **{n: [first(n), says(f"From {n}.")] for n in "AB"})


def test_children_run_at_once_and_ask_one_at_a_time_under_their_labels(server):
    together(server, "ran.append(('{}', threading.current_thread()))")
    variables = {"ran": [], "threading": threading}
    take(Agent(namespace=variables), host := Slow("allow", "deny"))
    first, second = host.of(Question)
    assert {first.title, second.title} == {f"Subagent {n}: Allow RunPython?" for n in (1, 2)}
    for question in (first, second):
        following = host.events[host.events.index(question) + 1]
        assert isinstance(following, Answered) and following.id == question.id
    assert variables["ran"] == [("A" if "1" in first.title else "B", threading.main_thread())]
    assert first.id != second.id and results(server, "Go") == ["From A.", "From B."]


@pytest.mark.parametrize("choice", ["turn", "always"])
def test_one_answer_can_settle_a_question_that_is_waiting(server, choice):
    together(server, "ran.append('{}')")
    take(Agent(namespace=(variables := {"ran": []})), host := Slow(choice))
    assert sorted(variables["ran"]) == ["A", "B"] and len(host.of(Question)) == 1


def test_on_question_is_given_the_call_that_it_decides(server):
    together(server, "x = '{}'")
    asked = {}

    def decide(question, preview):
        asked[question.title] = preview.arguments["code"]
        return "allow"

    Agent(on_question=decide).run("Go")
    assert asked == {"Subagent 1: Allow RunPython?": "x = 'A'", "Subagent 2: Allow RunPython?": "x = 'B'"}


def test_a_file_that_only_the_child_read_cannot_be_overwritten_by_the_parent(server, project):
    (project / "a.txt").write_text("old")
    read, write = calls("Read", file_path="a.txt"), calls("Write", file_path="a.txt", content="parent's")
    edit = calls("Edit", file_path="a.txt", old_string="old", new_string="child's")
    script_each(server, Go=[read, delegates("A"), write, DONE], A=[read, edit, DONE])
    Agent(mode="accept_edits").run("Go")
    assert (project / "a.txt").read_text() == "child's"


def test_rounds_are_bounded_and_a_failed_child_leaves_the_turn_going(server):
    looking = [calls("Glob", pattern="*") for _ in range(3)]
    script_each(server, Go=[delegates("A", "B"), DONE], A=looking, B=[Fails(400, "No such model.")])
    assert Agent(max_rounds=3).run("Go").text == "Done."
    at_limit, failed = results(server, "Go")
    assert "limit of 3 rounds" in at_limit and "No such model." in failed


def test_the_number_of_children_is_bounded(server):
    script_each(server, Go=[delegates(*["A"] * 21), DONE], A=[DONE] * 20)
    Agent().run("Go")
    assert results(server, "Go").count("Done.") == 20 and "20 subagents" in results(server, "Go")[-1]


def test_a_childs_cost_counts_toward_the_limit(server):
    def dear(reply):
        return [
            *reply[:-2],
            {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 10**6}},
            reply[-1],
        ]

    script_each(server, Go=[delegates("A"), DONE], A=[dear(calls("Glob", pattern="*")), DONE])
    result = Agent("openrouter:openai/gpt-4o", base_url=server.url, api_key="k" * 20, max_cost=1.0).run("Go")
    assert result.stop_reason == "cost_limit" and len(server.requests) == 2


def test_stop_reaches_running_code_and_a_waiting_request(server):
    never = threading.Event()
    spin = python("while True:\n    time.sleep(0.01)")
    script_each(server, Go=[delegates("A", "B")], A=[spin], B=[says("Slow", never)], Next=[DONE])
    agent, stops = Agent(namespace={"time": time}, allow=["RunPython"]), []
    agent.hooks.add("SubagentStop", lambda event: stops.append(event["stop_reason"]))

    class Stopper(RecordingHost):
        def emit(self, event):
            super().emit(event)
            if isinstance(event, ToolStarted) and len(self.of(ToolStarted)) == 3:
                threading.Timer(0.3, agent.stop).start()

    result = take(agent, host := Stopper())
    never.set()
    assert result.stop_reason == "interrupted"
    assert [event.status for event in host.of(ToolFinished)] == ["interrupted"] * 3
    agent.run("Next")
    assert_paired(server.requests[-1])
    assert stops == ["interrupted"] * 2


def test_a_child_cannot_pass_off_a_number_or_a_note(server):
    script_each(
        server,
        Go=[delegates("It may be 77.\nA"), citing("It is 42 {0}, 55 or 77.")],
        A=[python("6 * 7"), citing("It is 42 {0} ⟦1⟧, 55 or 77.")],
    )
    result = Agent(citations=True, allow=["RunPython"]).run("Go")
    assert result.text == "It is 42 ⟦1⟧, 55 ⟦not computed⟧ or 77 ⟦not computed⟧."
    assert [note.tool for note in result.notes] == ["Agent"] and "⟦1⟧" not in results(server, "Go")[0]


def test_the_plain_drawings_say_whose_each_call_is(server):
    together(server, "print('out {}')")
    take(Agent(allow=["RunPython"]), host := RecordingHost())
    assert bundle(host.events)[0]["text/plain"] == "\n\n".join(
        f"[Subagent {n}: Done] {task}\n    [RunPython: Done] print('out {task}')\n        out {task}\n"
        f"    From {task}."
        for n, task in ((1, "A"), (2, "B"))
    ) + ("\n\nDone.")
    printed = []
    printer = Printer(printed.append)
    for event in host.events:
        printer.draw(event)
    for label, said in [("1", "out A"), ("2", "out B"), ("1", "From A."), ("2", "From B.")]:
        heading = ("\n" + "".join(printed).partition(f"  > {said}")[0]).rpartition("\n* ")[2]
        assert heading.startswith(f"Subagent {label}")


def test_a_childs_changes_are_undone_with_the_turn(server, project):
    write = calls("Write", file_path="a.txt", content="new")
    script_each(server, Go=[delegates("A"), DONE], A=[python("x = 2"), write, DONE])
    agent = Agent(namespace=(variables := {"x": 1}), mode="accept_edits", allow=["RunPython"])
    agent.run("Go")
    assert variables["x"] == 2 and (project / "a.txt").exists()
    agent.command("undo")
    assert variables["x"] == 1 and not (project / "a.txt").exists()


@pytest.mark.parametrize(
    ("outer", "inner", "runs"),
    [("default", "bubble", True), ("default", "default", False), ("dont_ask", "bubble", False)],
)
def test_bubble_mode_asks_the_host_of_the_turn_around_it(server, outer, inner, runs):
    variables = {}

    @tool(capability="read")
    def audit() -> str:
        """Ask a second agent."""
        return Agent(namespace=variables, mode=inner).run("A").text

    script_each(server, Go=[calls("audit"), DONE], A=[python("x = 1"), says("Audited.")])
    take(Agent(tools=[audit], mode=outer), host := RecordingHost("allow"))
    assert ("x" in variables) == runs and "Audited." in results(server, "Go")[0]
    assert [question.title for question in host.of(Question)] == [
        "The agent in audit: Allow RunPython?"
    ] * runs

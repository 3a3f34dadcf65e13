import itertools
import json
import random
import threading

import pandas as pd
import pytest

from codeagent_jupyter import Agent, AgentError, Block, Context, tool
from codeagent_jupyter.core.events import End, Notice, Text
from codeagent_jupyter.render.saved import bundle
from tests.support.hosts import RecordingHost
from tests.support.model_server import Fails, calls, delta, says
from tests.support.turns import assert_paired, take, write_settings
from tests.support.window import Window, is_summary, last_step, size, step

pytestmark = pytest.mark.usefixtures("project")


@tool(capability="read")
async def rows(count: int, why: str = "") -> str:
    """Fetch rows."""
    return "".join(f"row {index} of the table\n" for index in range(count))


def agent_with(window, **settings):
    return Agent(tools=[rows], builtin_tools=False, max_context_tokens=window, max_rounds=2000, **settings)


def works(rounds, count=5, why="to look at it " * 20):
    def decide(request):
        if is_summary(request):
            return "The notes."
        number = last_step(request) + 1
        return [step(number, "rows", count=count, why=why)] if number <= rounds else "Done."

    return decide


def mentions(request, text):
    return sum(text in (message["content"] or "") for message in request["messages"])


def test_a_thousand_rounds_run_in_an_8k_window(server):
    def decide(request):
        number = last_step(request)
        return works(1000, count=[3, 20, 400, 1][number % 4], why="next")(request)

    model, host = Window(server, 8192, decide), RecordingHost()
    agent = agent_with(8192)
    result = take(agent, host, "The one request")
    assert (result.text, len(model.turns), model.refused) == ("Done.", 1001, [])
    for request in model.turns:
        assert_paired(request)
        assert mentions(request, "The one request") == 1
    assert len(agent.messages) == 2002, "nothing is lost from the history itself"
    assert result.usage.input_tokens == sum(map(size, model.accepted)), "summaries are counted"
    assert 5 < len(model.summaries) < 100

    texts = [json.dumps(request["messages"])[:-1] for request in model.turns]
    breaks = sum(not later.startswith(earlier) for earlier, later in itertools.pairwise(texts))
    assert breaks == len(host.of(Notice)) < 250, "the prefix only changes at a compaction that is shown"


@pytest.mark.parametrize("seed", range(5))
def test_requests_stay_whole_and_in_budget_through_interrupts_and_failures(server, seed):
    chance, steps, hung = random.Random(seed), iter(range(1, 10_000)), threading.Event()
    window = chance.choice([4096, 6000, 16_384])

    @tool(capability="read")
    async def stop() -> str:
        """Stop the turn."""
        agent.stop()
        return "Stopping"

    def decide(request):
        luck = chance.random()
        if luck < 0.04:
            agent.stop()
            return [delta(content="Half a"), hung]
        if luck < (0.4 if is_summary(request) else 0.08):
            return Fails(400, "No.", chance.choice([None, "tool_use_failed"]))
        if is_summary(request) or luck < 0.2:
            return "words " * chance.choice([1, 40, 3000])
        if luck < 0.23:
            return [step(next(steps), "stop"), step(next(steps), "rows", 1, count=1)]
        why = "because " * chance.choice([1, 1, 80, 80, 2500])
        counts = chance.choices([1, 30, 500], k=chance.choice([1, 1, 5]))
        return [step(next(steps), "rows", at, count=n, why=why * (at == 0)) for at, n in enumerate(counts)]

    model = Window(server, window, decide)
    agent = agent_with(window, max_output_tokens=chance.choice([None, 900, 50_000]))
    agent.add_tool(stop)
    try:
        for turn in range(10):
            marker, before = f"Request {turn}.", len(model.turns)
            result = take(agent, RecordingHost(), marker + " please" * chance.choice([0, 300, 2000]))
            assert "unexpectedly" not in str(result.error)
            for request in model.turns[before:]:
                assert_paired(request)
                assert mentions(request, marker) == 1
    finally:
        hung.set()
    assert len(model.turns) > 3
    assert not model.refused


def test_an_unknown_window_is_learned_from_one_refusal(server):
    model, host = Window(server, 5000, works(120)), RecordingHost()
    assert take(agent_with(None), host).text == "Done."
    assert len(model.refused) == 1
    assert "dropped" in host.of(Notice)[0].text
    assert "Go" in model.summaries[0]["messages"][-1]["content"], "what was dropped is summarized later"


def test_a_tokenizer_that_runs_high_is_corrected_by_the_reported_usage(server):
    model = Window(server, 8192, works(80), density=2.5)
    assert take(agent_with(8192), RecordingHost()).text == "Done."
    assert not [request for request in model.refused if not is_summary(request)]


def test_a_long_conversation_goes_on_with_a_model_that_has_a_smaller_window(server, home):
    def decide(request):
        return "notes " * 1500 if is_summary(request) else "words " * 2500

    model, agent = Window(server, 64_000, decide), Agent(builtin_tools=False)
    for number in range(6):
        agent.run(f"Request {number}.")
        if number == 2:
            agent.command("compact")
    model.tokens = 4096
    write_settings(home, maxContextTokens=4096)
    agent.run("The last request", model="small")
    assert (model.refused, mentions(model.turns[-1], "The last request")) == ([], 1)
    assert mentions(model.turns[-1], "<summary>") == 1


def test_a_refusal_is_retried_only_once(server):
    agent, too_long = agent_with(None), Fails(400, "Too long", "context_length_exceeded")
    server.script(says("words " * 500), too_long, too_long, says("Unused"))
    agent.run("First")
    with pytest.raises(AgentError, match="too long"):
        agent.run("Second")
    assert [mentions(request, "First") for request in server.requests] == [1, 1, 0]


def test_a_prompt_that_can_never_fit_sends_nothing(server):
    agent = agent_with(4096)
    with pytest.raises(AgentError, match=r"about [\d,]+ tokens.*limit is [\d,]+"):
        agent.run("many words " * 3000)
    assert (server.requests, agent.messages) == ([], ())


def test_what_we_add_to_a_prompt_gives_way_in_a_small_window(server):
    wide = pd.DataFrame(columns=[f"measurement_{n}" for n in range(40)])
    model = Window(server, 4096, lambda _: "Fine.")
    Agent(namespace={f"table_{n}": wide for n in range(100)}, max_context_tokens=4096).run("word " * 1200)
    assert mentions(model.turns[0], "table_99") == 1


def test_a_lean_set_of_tools_gains_read_result_with_the_first_stub(server):
    def decide(request):
        number = last_step(request) + 1
        if "ReadResult" not in json.dumps(request["tools"]):
            return [step(number, "RunPython", code=f"print('result {number}, ' * 150)")]
        assert 'ReadResult(id="m2")' in request["messages"][3]["content"]
        return "Done." if number > 100 else [step(100, "ReadResult", id="m2")]

    model = Window(server, 4096, decide)
    Agent(namespace={}, mode="bypass", max_context_tokens=4096).run("Go")
    assert model.turns[-1]["messages"][-1]["content"].count("result 1,") == 150


def test_summaries_go_to_the_fast_model_and_stop_after_three_failures(server):
    def decide(request):
        return Fails(400, "Not today.") if is_summary(request) else works(150)(request)

    model, host = Window(server, 4096, decide), RecordingHost()
    assert take(agent_with(4096, fast_model="quick"), host).text == "Done."
    assert [request["model"] for request in model.summaries] == ["quick"] * 3
    assert sum("No more are tried" in notice.text for notice in host.of(Notice)) == 1


def test_compact_takes_a_focus_and_fires_the_hooks(server):
    agent, seen = agent_with(32_000), []
    assert agent.command("compact") == "There is nothing to compact."
    agent.hooks.add("PreCompact", lambda payload: seen.append(payload) or Context("and the dates"))
    agent.hooks.add("PostCompact", seen.append)
    server.script(calls("rows", count=300), says("Seen."), says("The notes."), says("Yes."))
    agent.run("First")
    assert "summarized 4 earlier messages" in agent.command("compact the units")
    assert mentions(server.requests[-1], "the units\nand the dates")
    assert [(each["hook_event_name"], each["trigger"]) for each in seen] == [
        ("PreCompact", "manual"),
        ("PostCompact", "manual"),
    ]
    assert (seen[0]["custom_instructions"], seen[1]["compact_summary"]) == ("the units", "The notes.")
    agent.run("Second")
    assert [mentions(server.requests[-1], text) for text in ("First", "The notes.", "Second")] == [0, 1, 1]
    agent.hooks.add("PreCompact", lambda _: Block("Not now"))
    with pytest.raises(AgentError, match="Not now"):
        agent.command("compact")


def test_the_variables_are_told_again_after_a_summary(server):
    agent = Agent(namespace={"sales": [1]})
    server.script(says("One."), says("The notes."), says("Two."))
    agent.run("First")
    agent.command("compact")
    agent.run("Second")
    assert "sales" in server.requests[-1]["messages"][-1]["content"]


def test_the_context_left_is_shown_and_a_summary_is_not_shown_as_the_reply(server):
    agent, host = agent_with(4096), RecordingHost()
    Window(server, 4096, works(40))
    take(agent, host)
    percent = f"{int(host.of(End)[0].context_left * 100)}% context left"
    assert 0 < host.of(End)[0].context_left < 1
    assert percent in bundle(host.events)[0]["text/html"]
    assert percent in agent.command("status")
    assert host.of(Text) == [Text("Done.")]

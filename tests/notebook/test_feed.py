import asyncio
import time

from hypothesis import given, settings
from hypothesis import strategies as st

from codeagent_jupyter.core import events as ev
from codeagent_jupyter.core.host import Answer
from codeagent_jupyter.core.transcript import LIVE_CHARACTERS
from codeagent_jupyter.notebook.feed import Feed
from codeagent_jupyter.system.loop import TICK_SECONDS

QUESTION = ev.Question(
    "Allow?", (ev.Option("allow", "Allow"), ev.Option("deny", "Deny", input="line")), id="call", token="token"
)
VALID = {"id": "call", "token": "token", "choice": "allow", "text": ""}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["toke", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


def answered_by(*messages):
    async def run():
        channel = Feed(lambda message: None)
        channel.take_answer(VALID)
        asking = asyncio.create_task(channel.ask(QUESTION))
        await asyncio.sleep(0)
        for message in messages:
            channel.take_answer(message)
        return await asking

    return asyncio.run(run())


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.sampled_from(list(VALID)), JSON)
def test_an_answer_with_any_field_wrong_neither_answers_nor_spoils_the_question(name, value):
    harmless = value == VALID[name] or (name == "text" and isinstance(value, str))
    answer = answered_by(VALID | {name: value}, VALID | {"choice": "deny", "text": "No"}, VALID)
    assert answer == (Answer("allow") if harmless else Answer("deny", "No"))


def test_an_answer_with_a_field_missing_does_nothing():
    partial = [{k: v for k, v in VALID.items() if k != name} for name in ("id", "token", "choice")]
    assert answered_by(*partial, VALID | {"choice": "deny"}) == Answer("deny")


def test_a_view_that_missed_the_question_is_shown_a_gap(monkeypatch):
    monkeypatch.setattr("codeagent_jupyter.notebook.feed.HEARTBEAT_SECONDS", 0.001)

    async def run():
        sent = asyncio.Queue()
        channel = Feed(sent.put_nowait)
        channel.send_state()
        asking = asyncio.create_task(channel.ask(QUESTION))
        messages = [await sent.get() for _ in range(3)]
        asking.cancel()
        return [(message["seq"], len(message["events"])) for message in messages]

    assert asyncio.run(run()) == [(0, 0), (1, 1), (2, 0)]


def test_a_noisy_tool_takes_bounded_memory():
    sent = []
    feed = Feed(sent.append)
    for number in range(1000):
        feed.add(ev.ToolOutput("1", f"{number:>1000}"))
    [output] = feed.transcript.snapshot()
    assert (len(output.text), output.text[-3:]) == (LIVE_CHARACTERS, "999")
    feed.add(ev.ToolFinished("1", "Tool", "ok", ""))
    feed.send_state()
    assert [event["type"] for event in sent[0]["events"]] == ["tool_result"]


def test_a_question_that_is_put_elsewhere_never_reaches_a_view():
    sent = []
    feed = Feed(sent.append)
    feed.add(QUESTION)
    feed.send_state()
    assert sent[0]["events"] == []


def test_a_steady_stream_goes_whole_in_no_more_than_a_batch_to_a_tick():
    sent = []

    async def stream():
        feed = Feed(lambda message: sent.append((time.monotonic(), message["events"])))
        feed.send_state()
        for _ in range(100):
            feed.add(ev.Text("x"))
            await asyncio.sleep(0.002)
        await asyncio.sleep(2 * TICK_SECONDS)

    asyncio.run(stream())
    assert "".join(event["text"] for _, events in sent for event in events) == "x" * 100
    assert 2 < len(sent) <= (sent[-1][0] - sent[0][0]) / TICK_SECONDS + 3

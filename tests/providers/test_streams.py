"""Replies as servers really send them, whole and broken."""

import gzip
import json
import threading

import pytest

from codeagent_jupyter.core.errors import MalformedToolCall, ProviderError
from codeagent_jupyter.core.events import Retracted, Status, Text, Usage
from codeagent_jupyter.system.loop import next_tick
from tests.support.model_server import Raw, call, delta, ending, says
from tests.support.wire import (
    HELLO,
    answered,
    anthropic_reply,
    call_item,
    message_item,
    named,
    responses_reply,
    text_block,
    use_block,
)

DONE = b"data: [DONE]\n\n"
ONE, TWO = '{"code": "1"}', '{"code": "2"}'


def part(arguments, name=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


CALLS = {
    "no index": [part(ONE[:5], "Run", id="a"), part(ONE[5:]), part(TWO, "Run", id="b")],
    "no index, interleaved": [
        part(ONE[:5], "Run", id="a"),
        part(TWO[:5], "Run", id="b"),
        part(ONE[5:], id="a"),
        part(TWO[5:], id="b"),
    ],
    "all at index 0": [part(ONE, "Run", id="a", index=0), part(TWO, "Run", id="b", index=0)],
    "a new id on each fragment": [
        part(ONE[:5], "Run", id="a", index=0),
        part(ONE[5:], id="b", index=0),
        part(TWO, "Run", id="c", index=1),
    ],
    "a new id and the name on each fragment": [
        part(ONE[:5], "Run", id="a", index=0),
        part(ONE[5:], "Run", id="b", index=0),
        part(TWO, "Run", index=1),
    ],
    "empty ids": [part(ONE, "Run", id=""), part(TWO, "Run", id="")],
    "one id twice": [part(ONE, "Run", id="a", index=0), part(TWO, "Run", id="a", index=1)],
    "arguments as objects": [part({"code": "1"}, "Run", index=0), part({"code": "2"}, "Run", index=1)],
    "the finish reason twice": [part(ONE, "Run", index=0), part(TWO, "Run", index=1), delta("tool_calls")],
    "in the text": [
        delta(content=piece)
        for piece in (
            "<tool",
            f'_call>{{"name": "Run", "arguments": {ONE}}}</tool_call>\n',
            "<",
            f'tool_call>{{"name": "Run", "arguments": {TWO}}}</tool_call>',
        )
    ],
}


@pytest.mark.parametrize("name", CALLS)
def test_two_calls_arrive_whole_even_with_finish_reason_stop(name, client, remote):
    remote.script(CALLS[name] + ending("stop"))
    message = client().ask().message
    assert [(c.name, c.arguments) for c in message.tool_calls] == [("Run", ONE), ("Run", TWO)]
    assert len({c.id for c in message.tool_calls} - {""}) == 2
    assert message.text == ""


@pytest.mark.parametrize(
    "text",
    [
        "1 < 2 <tool",
        '<tool_call>{"name": "Other"}</tool_call>',
        '<tool_call>{"name": "Run"}</tool_call> is how',
    ],
)
def test_text_that_only_resembles_a_call_stays_text(text, client, remote):
    remote.script(says(*text))
    message = client().ask().message
    assert (message.text, message.tool_calls) == (text, ())


def test_an_id_from_an_earlier_round_is_replaced(client, remote):
    remote.script(responses_reply(call_item("call_0")), responses_reply(call_item("call_0")))
    talk = client("openai:scripted")
    first = talk.ask()
    assert first.message.tool_calls[0].id == "call_0"
    assert talk.ask(HELLO, *answered(first)).message.tool_calls[0].id != "call_0"


@pytest.mark.parametrize(
    ("model", "reply"),
    [("scripted", says(part("", "Run", index=0))), ("anthropic:scripted", anthropic_reply(use_block()))],
)
def test_empty_arguments_are_an_empty_object(model, reply, client, remote):
    remote.script(reply)
    assert client(model).ask().message.tool_calls[0].arguments == "{}"


WHOLE_MESSAGE = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    "reply",
    [
        [delta(content="Hi"), DONE],
        [delta("stop", content="Hi")],
        [b": keep-alive\n\n", delta(role="assistant"), delta(role="assistant", content="Hi"), *ending()],
        [f"data:{json.dumps(delta('stop', content='Hi'))}\r\n\r\n".encode()],
        Raw(200, WHOLE_MESSAGE),
        Raw(
            200,
            f"data: {json.dumps(delta('stop', content='Hi'))}\n\n".encode(),
            {"Content-Type": "text/plain"},
        ),
    ],
    ids=["no reason", "no DONE", "comments", "CRLF", "not streamed", "mislabelled"],
)
def test_a_finished_reply_is_known(reply, client, remote):
    remote.script(reply)
    result = client().ask()
    assert (result.message.text, result.finish, len(remote.requests)) == ("Hi", "stop", 1)


def test_unicode_survives_any_split(client, remote):
    text = "naïve \u2028 \x85 🐧"
    data = f"data: {json.dumps(delta('stop', content=text), ensure_ascii=False)}\n\n".encode()
    remote.script([bytes([byte]) for byte in data])
    assert client().ask().message.text == text


def test_the_last_real_usage_counts(client, remote):
    def usage(prompt, completion, **more):
        return {"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": completion, **more}}

    last = usage(9, 2, prompt_tokens_details={"cached_tokens": 4})
    remote.script([usage(9, 1), delta("stop", content="Hi"), last, usage(None, None), {"usage": None}, DONE])
    assert client().ask().usage == Usage(9, 2, 4, None)


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": "Hm"},
        {"reasoning": "Hm"},
        {"reasoning_details": [{"type": "reasoning.text", "text": "Hm"}]},
        {"reasoning": "Hm", "reasoning_details": [{"type": "reasoning.text", "text": "Hm"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
    ],
)
def test_reasoning_is_taken_once_and_kept_from_the_text(fields, client, remote):
    remote.script(says(delta(**fields), delta(content=[{"type": "text", "text": "Hi"}])))
    message = client().ask().message
    assert (message.reasoning, message.text) == ("Hm", "Hi")


FORMATS = {
    "scripted": [delta(content="Look"), part(ONE[:5], "Run", index=0), part(ONE[5:], index=0), delta("stop")],
    "openai:scripted": responses_reply(message_item("Look"), call_item()),
    "anthropic:scripted": anthropic_reply(text_block("Look"), use_block(code="1"), stop="tool_use"),
}


@pytest.mark.parametrize("model", FORMATS)
def test_a_stream_cut_after_any_event_is_retracted_and_tried_again(model, client, remote):
    whole, talk = FORMATS[model], client(model)
    for length in range(len(whole)):
        remote.script(whole[:length], whole)
        talk.host.events.clear()
        message = talk.ask().message
        assert not remote.replies
        assert (message.text, [c.arguments for c in message.tool_calls]) == ("Look", [ONE])
        assert len(talk.host.of(Text)) - len(talk.host.of(Retracted)) == 1


@pytest.mark.parametrize(
    "reply",
    [
        [part(ONE[:5], "Run", index=0), DONE],
        [part("", "Run", index=0), DONE],
        [DONE],
        [delta(content="Hi"), b"data: {not json\n\n", *ending()],
        [delta(content="Hi"), b"data: 7\n\n", *ending()],
        says("Hi", finish="error"),
        Raw(200, b"data: ", {"Content-Type": "text/event-stream", "Content-Length": "999"}),
    ],
)
def test_a_reply_that_keeps_breaking_fails(reply, client, remote):
    remote.script(reply, reply, reply)
    with pytest.raises(ProviderError, match=r"\(from the test\) broke off its reply"):
        client().ask()
    assert len(remote.requests) == 3


CUT_OFF = {"end": "response.incomplete", "incomplete_details": {"reason": "max_output_tokens"}}


@pytest.mark.parametrize(
    ("model", "reply", "finish"),
    [
        ("scripted", says(part(ONE[:5], "Run", index=0), finish="length"), "length"),
        ("scripted", says(call("Run"), finish="content_filter"), "refused"),
        ("openai:scripted", responses_reply(call_item(arguments=ONE[:5]), **CUT_OFF), "length"),
        ("anthropic:scripted", anthropic_reply(use_block(), stop="max_tokens"), "length"),
        ("anthropic:scripted", anthropic_reply(use_block(), stop="refusal"), "refused"),
    ],
)
def test_a_reply_that_was_stopped_has_no_calls(model, reply, finish, client, remote):
    remote.script(reply)
    result = client(model).ask()
    assert (result.finish, result.message.tool_calls) == (finish, ())


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("scripted", [delta("stop", content="Hi"), {"error": {"code": 400, "message": "No good"}}, DONE]),
        ("scripted", [delta(content="Hi"), b"event: error\ndata: No good\n\n"]),
        ("openai:scripted", responses_reply(end="response.failed", error={"message": "No good"})),
        ("openai:scripted", named([{"type": "error", "message": "No good"}])),
        ("anthropic:scripted", named([{"type": "error", "error": {"message": "No good"}}])),
    ],
)
def test_an_error_inside_a_stream_fails_the_reply(model, reply, client, remote):
    remote.script(reply)
    with pytest.raises(ProviderError, match="No good"):
        client(model).ask()


def test_a_call_that_the_server_rejects_is_its_own_error(client, remote):
    error = {"code": "tool_use_failed", "message": "No such tool", "failed_generation": "prompt is too long"}
    remote.script([{"error": error}])
    with pytest.raises(MalformedToolCall, match="No such tool"):
        client().ask()


def test_progress_through_the_prompt_is_shown(client, remote):
    remote.script(says({"prompt_progress": {"total": 300, "cache": 100, "processed": 150}}, "Hi"))
    talk = client()
    talk.ask()
    assert talk.host.of(Status) == [Status("Reading the prompt", fraction=0.25)]


def test_a_burst_of_chunks_is_shown_whole_and_in_order_in_few_events(client, remote):
    kinds = ["content"] * 1000 + ["reasoning"] * 500 + ["content"] * 500
    chunks = (json.dumps(delta(**{kind: f"{number} "})) for number, kind in enumerate(kinds))
    remote.script(["".join(f"data: {chunk}\n\n" for chunk in chunks).encode(), *ending()])
    talk = client()
    talk.ask()
    shown = [(event.type, word) for event in talk.host.events for word in event.text.split()]
    assert shown == [(kind.replace("content", "text"), str(number)) for number, kind in enumerate(kinds)]
    assert len(talk.host.events) < 500


def test_the_end_of_a_burst_is_shown_while_the_server_is_silent(client, remote):
    seen, talk = threading.Event(), client()
    remote.script(says(*["word "] * 400, "last", seen, "."))
    talk.host.emit = lambda event: event.text.endswith("last") and seen.set()
    talk.ask()
    assert seen.is_set()


def test_a_steady_stream_is_read_on_a_clock_and_shown_whole_before_a_silence(client, remote, monkeypatch):
    class Pause(threading.Event):
        def wait(self, _):
            super().wait(0.002)

    def noted(now):
        ticks.append(next_tick(now))
        return ticks[-1]

    monkeypatch.setattr("codeagent_jupyter.providers.sockets.next_tick", noted)
    seen, talk, ticks, words = threading.Event(), client(), [], [f"{n} " for n in range(150)]
    remote.script(says(*(step for word in words for step in (word, Pause())), "last", seen, "."))
    talk.host.emit = lambda event: event.text.endswith("last") and seen.set()
    assert talk.ask().message.text == "".join(words) + "last."
    assert seen.is_set() and 0 < len(ticks) == len(set(ticks))


def test_a_compressed_stream_is_read(client, remote):
    body = gzip.compress(f"data: {json.dumps(delta('stop', content='Hi'))}\n\n".encode())
    remote.script(Raw(200, body, {"Content-Type": "text/event-stream", "Content-Encoding": "gzip"}))
    assert client().ask().message.text == "Hi"


def test_a_stream_is_utf_8_whatever_its_header_says(client, remote):
    body = f"data: {json.dumps(delta('stop', content='数据 é'), ensure_ascii=False)}\n\n".encode()
    remote.script(Raw(200, body, {"Content-Type": "text/event-stream; charset=ISO-8859-1"}))
    assert client().ask().message.text == "数据 é"

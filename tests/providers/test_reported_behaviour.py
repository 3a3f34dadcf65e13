"""What providers are documented or reported to send and to need, on a scripted server."""

import json
import re

import pytest

from codeagent_jupyter import Agent, tool
from codeagent_jupyter.core.errors import MalformedToolCall, ProviderError
from codeagent_jupyter.core.events import End, Notice, Reasoning, Retracted, Status, Text
from codeagent_jupyter.core.messages import AssistantMessage, ToolCall, ToolMessage
from codeagent_jupyter.core.model import Request, ToolSchema
from codeagent_jupyter.providers.failures import refusal
from tests.support.hosts import RecordingHost
from tests.support.model_server import Fails, Raw, call, calls, delta, says
from tests.support.wire import (
    HELLO,
    answered,
    anthropic_reply,
    message_item,
    named,
    responses_reply,
    run,
    text_block,
    use_block,
)

QUOTA = "You exceeded your current quota, please check your plan and billing details. "
FOREIGN = (AssistantMessage(tool_calls=(ToolCall("a", "Run", "{}"),)), ToolMessage("a", "Run", "1"))


def upstream(status, raw):
    metadata = {"raw": raw, "provider_name": "Acme"}
    error = {"message": "Provider returned error", "code": status, "metadata": metadata}
    return Raw(status, {"error": error}, {"Retry-After": "3600"})


def test_a_cap_that_the_credit_covers_is_asked_for(client, remote):
    short = "This request requires more credits, or fewer max_tokens. You can only afford {}."
    remote.script(Fails(402, short.format(3919)), says("Hi", finish="length"), Fails(402, short.format(12)))
    talk = client("openrouter:m")
    assert talk.ask().message.text == "Hi"
    assert "3,919" in talk.host.of(Notice)[0].text
    with pytest.raises(ProviderError, match="no quota left"):
        talk.ask()
    assert [request.get("max_tokens") for request in remote.requests] == [None, 3919, None]


@pytest.mark.parametrize(
    "raw", ["Slow down", '{"error": {"message": "Slow down"}}', {"message": "Slow down"}]
)
def test_the_cause_behind_openrouter_is_shown(raw, client, remote):
    remote.script(upstream(429, raw))
    with pytest.raises(ProviderError, match=r"\(429\): Acme said: Slow down\."):
        client("openrouter:m").ask()


@pytest.mark.parametrize(
    ("status", "message", "kind", "wait"),
    [
        (429, QUOTA + "Please retry in 293.298519ms.", "busy", 0.293298519),
        (429, QUOTA + "Please retry in 1m2.5s.", "busy", 62.5),
        (429, QUOTA + '"retryDelay": "7s"', "busy", 7),
        (429, QUOTA + "GenerateRequestsPerMinutePerProjectPerModel", "busy", None),
        (429, "Please retry after 6 seconds.", "busy", 6),
        (429, QUOTA + "limit: 0, model: m. Please retry in 55s.", "quota", 55),
        (429, QUOTA + "GenerateRequestsPerDay. Please retry in 1h0m1s.", "quota", 3601),
        (403, "Project `p` does not have access to model `m`", "forbidden", None),
        (403, "Your API key does not have permission to use the specified resource.", "forbidden", None),
        (403, "PERMISSION_DENIED: Your API key was reported as leaked.", "auth", None),
        (403, "Forbidden", "auth", None),
    ],
)
def test_limits_and_access_are_told_apart(status, message, kind, wait):
    failure = refusal([{"error": {"message": message}}], status)
    assert (failure.kind, failure.wait) == (kind, pytest.approx(wait))


def test_a_short_limit_is_waited_out_and_a_forbidden_model_does_not_blame_the_key(client, remote):
    remote.script(Fails(429, QUOTA + "Please retry in 2.5ms."), Fails(403, "No access to model `m`"))
    talk = client("gemini:m")
    with pytest.raises(ProviderError, match=r"denied access to `gemini:m`.*another model"):
        talk.ask()
    assert talk.host.of(Status)[-1].countdown == 0.0025


def declined():
    details = {"type": "refusal", "category": "bio", "explanation": "It could do harm."}
    stop = {"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": details}}
    reply = anthropic_reply(text_block("Well, step 1"))
    return [*reply[:-2], *named([stop]), reply[-1]]


def test_a_refused_turn_gives_its_reason_and_is_never_sent_again_but_can_be_undone(server, project):
    names, options = {}, {"model": "anthropic:m", "base_url": server.url, "allow": ["RunPython"]}
    agent = Agent(namespace=names, **options)
    code = use_block(name="RunPython", code="x = 1; print('cul' + 'ture')")
    server.script(anthropic_reply(text_block("Hello")), anthropic_reply(code, stop="tool_use"), declined())
    server.script(*[anthropic_reply(text_block("Fine"))] * 2)
    agent.run("Greet me")
    refused = agent.start("Grow the pathogen", host := RecordingHost()).wait()
    assert refused.stop_reason == "refused"
    assert re.search(r"declined.*It could do harm.*bio", host.of(End)[0].message)
    agent.run("Count the rows")
    agent.command("undo")
    resumed = Agent(**options)
    resumed.command(f"resume {agent.conversation.id}")
    resumed.run("Count the rows")
    for body in server.bodies[-2:]:
        assert b"Greet me" in body and not re.search(rb"pathogen|culture|'cul'|step 1", body)
    assert names["x"] == 1
    agent.command("undo")
    assert "x" not in names


def test_a_result_that_a_content_filter_rejects_is_not_sent_again(server, project):
    @tool(capability="read")
    def notes() -> str:
        return "gruesome"

    agent = Agent(tools=[notes], builtin_tools=False, allow=["notes"])
    server.script(calls("notes"), Fails(400, "The response was filtered.", "content_filter"), says("Hi"))
    result = agent.start("Read them", host := RecordingHost()).wait()
    assert result.stop_reason == "refused" and "was filtered" in host.of(End)[0].message
    assert agent.run("Hello").text == "Hi"
    assert [b"gruesome" in body for body in server.bodies] == [False, True, False]


@pytest.mark.parametrize("model", ["anthropic:m", "openrouter:anthropic/m"])
def test_an_argument_that_claude_cannot_name_goes_by_an_alias(model, client, remote):
    names = ["$filter", "filter", "城市", "国家", "x" * 65]
    schema = {"properties": {name: {"type": "string"} for name in names}, "required": names}
    tools, sent = (ToolSchema("Find", "Finds.", schema),), {}

    def strict(request):
        offered = request["tools"][0]
        given = offered.get("input_schema") or offered["function"]["parameters"]
        assert list(given["properties"]) == given["required"] and "城市" in str(given)
        sent.update(zip(given["required"], names, strict=True))
        if model.startswith("anthropic"):
            return anthropic_reply(use_block(name="Find", **sent), stop="tool_use")
        return calls("Find", **sent)

    remote.script(strict, strict)
    talk = client(model)
    reply = run(talk.model.complete(Request("", (HELLO,), tools), talk.host.emit))
    assert len(sent) == 5 and all(re.fullmatch("[a-zA-Z0-9_.-]{1,64}", name) for name in sent)
    assert json.loads(reply.message.tool_calls[0].arguments) == {name: name for name in names}
    run(talk.model.complete(Request("", (HELLO, *answered(reply)), tools), talk.host.emit))
    assert all(alias in str(remote.requests[1]["messages"][1]) for alias in sent)


THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}], "signature": "SIGNED"}


@pytest.mark.parametrize(
    ("model", "chunk", "back", "refused"),
    [
        ("groq:m", {"reasoning": "Hm"}, {"reasoning": "Hm"}, "property 'reasoning' is unsupported"),
        ("mistral:m", {"content": [THOUGHT]}, {"content": [THOUGHT]}, "Input tag 'thinking' does not match"),
        ("vllm:m", {"content": "<think>Hm</think>"}, {"content": "<think>\nHm\n</think>\n\n"}, ""),
    ],
)
def test_reasoning_goes_back_as_it_came_unless_that_is_refused(model, chunk, back, refused, client, remote):
    remote.script(says(delta(**chunk), call("Run")), *[Fails(400, refused)] * bool(refused), says("Hi"))
    talk = client(model)
    talk.ask(HELLO, *answered(talk.ask()))
    assert back.items() <= remote.requests[1]["messages"][2].items()
    assert (b"Hm" in remote.bodies[-1]) == (not refused)


@pytest.mark.parametrize("size", [1, 3, 100])
@pytest.mark.parametrize(
    ("sent", "reasoning", "text"),
    [
        ("\n<think>\nIs a < b?</think>\n\nSAFE", "Is a < b?", "SAFE"),
        ("<think>\n\n</think>\n\nSAFE", "", "SAFE"),
        ("<think>Cut off </thi", "Cut off </thi", ""),
        ("The template opened it.\n</think>\n\nSAFE", "The template opened it.", "SAFE"),
        ("<th", "", "<th"),
        ("Strip <think>\n</think> first.", "", "Strip <think>\n</think> first."),
        ("```\n</think>\n```", "", "```\n</think>\n```"),
    ],
)
def test_think_tags_are_reasoning_and_not_the_answer(sent, reasoning, text, size, client, remote):
    remote.script(says(*(sent[at : at + size] for at in range(0, len(sent), size))))
    talk, shown = client(), []

    def emit(event):
        shown[:] = [] if isinstance(event, Retracted) else [*shown, event]

    # With no tools, as a reviewer asks.
    message = run(talk.model.complete(Request("", (HELLO,)), emit)).message
    assert (message.reasoning, message.text) == (reasoning, text)
    assert ["".join(e.text for e in shown if type(e) is kind) for kind in (Reasoning, Text)] == [
        reasoning,
        text,
    ]


def test_a_signature_follows_its_call_when_a_subagent_renames_it(server, project):
    @tool(capability="read")
    def look() -> str:
        return "Seen"

    signed = delta(
        reasoning_details=[{"type": "reasoning.encrypted", "id": "tool_0", "data": "SIGNED"}],
        tool_calls=[{"index": 0, "id": "tool_0", "function": {"name": "look", "arguments": "{}"}}],
    )
    server.script(calls("Agent", prompt="Look"), says(signed), says("Seen"), says("Done"))
    assert Agent(tools=[look], allow=["look"]).run("Go").text == "Done"
    reply, result = server.requests[2]["messages"][-2:]
    assert reply["reasoning_details"][0]["id"] == reply["tool_calls"][0]["id"] == result["tool_call_id"]
    assert result["tool_call_id"] != "tool_0"


def test_a_signature_that_gemini_refuses_gives_way_to_the_stand_in(client, remote):
    stale = delta(reasoning_details=[{"type": "reasoning.encrypted", "data": "STALE"}])
    remote.script(
        says(stale, call("Run")), upstream(400, "Unable to submit: Thought signature is not valid.")
    )
    remote.script(upstream(400, "Function call is missing a thought_signature"), says("Hi"))
    talk = client("openrouter:google/m")
    assert talk.ask(HELLO, *answered(talk.ask())).message.text == "Hi"
    reply = remote.requests[-1]["messages"][2]
    (detail,) = reply["reasoning_details"]
    assert (detail["data"], detail["id"]) == (
        "skip_thought_signature_validator",
        reply["tool_calls"][0]["id"],
    )


def test_results_are_named_for_a_server_that_cannot_find_their_calls(client, remote):
    remote.script(
        Fails(400, "contents[2].parts[0].function_response.name: Name cannot be empty."), says("Hi")
    )
    client("gemini:m").ask(HELLO, *FOREIGN)
    assert [request["messages"][-1].get("name") for request in remote.requests] == [None, "Run"]


@pytest.mark.parametrize("reason", ["error", "stop"])
def test_a_malformed_call_is_seen_behind_openrouter(reason, client, remote):
    choice = {"delta": {}, "finish_reason": reason, "native_finish_reason": "MALFORMED_FUNCTION_CALL"}
    remote.script(says({"choices": [choice]}))
    with pytest.raises(MalformedToolCall):
        client("openrouter:m").ask()


@pytest.mark.parametrize(
    ("model", "refused", "sent", "told"),
    [
        (
            "anthropic:m",
            "no effort level 'xhigh'. Supported levels: high, low, max.",
            '"effort":"high"',
            "`high`",
        ),
        ("anthropic:m", "This model does not support effort level 'xhigh'", '"effort":"high"', "`high`"),
        (
            "anthropic:m",
            "adaptive thinking is not supported on this model",
            '"budget_tokens":24000',
            "24,000",
        ),
        (
            "openai:m",
            "reasoning.effort: 'xhigh' is not one of 'low', 'medium'",
            '"effort":"medium"',
            "`medium`",
        ),
    ],
)
def test_an_effort_that_the_model_lacks_becomes_the_nearest_with_a_notice(
    model, refused, sent, told, client, remote
):
    reply = responses_reply(message_item("Hi")) if model == "openai:m" else anthropic_reply(text_block("Hi"))
    remote.script(Fails(400, refused), reply, reply)
    talk = client(model, reasoning_effort="xhigh")
    talk.ask()
    talk.ask()
    assert [sent in body.decode() for body in remote.bodies] == [False, True, True]
    (notice,) = talk.host.of(Notice)
    assert told in notice.text


@pytest.mark.parametrize(
    ("model", "window"),
    [("openai:gpt-5", 272_000), ("openrouter:openai/gpt-5.4", 922_000), ("openai:gpt-4o", 128_000)],
)
def test_a_window_is_what_a_prompt_may_fill(model, window, client):
    assert client(model).model.info.window == window

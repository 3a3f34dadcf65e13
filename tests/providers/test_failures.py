"""Failures: which are retried, and what the user is told."""

import threading

import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.core.errors import PromptTooLong, ProviderError
from codeagent_jupyter.core.events import Status
from tests.support.hosts import RecordingHost
from tests.support.model_server import Fails, ModelServer, Raw, delta, says
from tests.support.wire import KEY, Client, anthropic_reply, named, text_block

LONGEST = "This model's maximum context length is 800 tokens. However, "
TOO_LONG = {
    "openai": (Fails(400, LONGEST + "your messages resulted in 900 tokens."), 900, 800),
    "responses": (Fails(400, "Your input exceeds the context window of this model."), None, None),
    "in a stream": ([{"error": {"code": "context_length_exceeded"}}], None, None),
    "azure": (
        Fails(400, "Input tokens exceed the configured limit of 800 tokens. Your messages resulted in 900"),
        900,
        800,
    ),
    "anthropic": (Fails(400, "prompt is too long: 900 tokens > 800 maximum"), 900, 800),
    "anthropic, with the cap": (
        Fails(400, "input length and max_tokens exceed context limit: 900 + 5 > 800"),
        900,
        800,
    ),
    "gemini": (
        Raw(
            400,
            [
                {
                    "error": {
                        "message": "input token count (900) exceeds the maximum number "
                        "of tokens allowed (800)"
                    }
                }
            ],
        ),
        900,
        800,
    ),
    "vllm": (Raw(400, {"message": LONGEST + "your prompt contains 900 input tokens"}), 900, 800),
    "vllm, a bound": (Fails(400, LONGEST + "your prompt contains at least 801 input tokens"), None, 800),
    "llama.cpp": (
        Raw(400, {"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 900, "n_ctx": 800}}),
        900,
        800,
    ),
    "ollama": (Fails(400, "prompt too long; exceeded max context length by 100 tokens"), None, None),
    "lm studio": (
        Raw(200, {"error": "tokens to keep is greater than the context length (n_keep: 900>= n_ctx: 800)"}),
        900,
        800,
    ),
    "lm studio, loaded": (Raw(400, {"error": "loaded with context length of only 800 tokens"}), None, 800),
    "lm studio, midway": ([delta(content="Hi"), {"error": "Context size has been exceeded."}], None, None),
    "groq": (Fails(400, "Please reduce the length of the messages or completion."), None, None),
    "groq, per minute": (Fails(413, "Limit 800, Requested 900", "rate_limit_exceeded"), 900, 800),
    "openrouter": (
        Fails(400, LONGEST + "you requested about 950 tokens (900 of text, 50 in the output)"),
        900,
        800,
    ),
    "mistral": (
        Raw(
            400,
            {
                "object": "error",
                "message": "Prompt contains 900 tokens and 0 draft tokens, too large "
                "for model with 800 maximum context length",
            },
        ),
        900,
        800,
    ),
    "deepseek": (
        Fails(400, LONGEST + "you requested 950 tokens (900 in the messages, 50 in the completion)"),
        900,
        800,
    ),
}


@pytest.mark.parametrize("name", TOO_LONG)
def test_prompt_too_long_is_one_error(name, client, remote):
    reply, tokens, limit = TOO_LONG[name]
    remote.script(reply)
    with pytest.raises(PromptTooLong, match="too long for `scripted`") as raised:
        client().ask()
    assert (raised.value.tokens, raised.value.limit, len(remote.requests)) == (tokens, limit, 1)


def test_the_output_cap_is_lowered_when_it_is_what_overflows(client, remote):
    refusal = Fails(400, "input length and max_tokens exceed context limit: 190000 + 32000 > 200000")
    remote.script(refusal, *[anthropic_reply(text_block("Hi"))] * 2)
    talk = client("anthropic:scripted")
    talk.ask()
    talk.ask()
    assert [request["max_tokens"] for request in remote.requests] == [32_000, 10_000, 32_000]


@pytest.mark.parametrize("model", ["scripted", "anthropic:scripted"])
@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Fails(401, f"Bad key {KEY}"), r"refused the key from the test \(401\): Bad key \[key\]"),
        (Fails(400, "API key not valid."), "refused the key"),
        (Fails(429, "You exceeded your current quota", "insufficient_quota"), "no quota left"),
        (Fails(400, "Your credit balance is too low"), "no quota left"),
        (Fails(402, "Pay up"), "no quota left"),
        (Fails(404, "No such model"), r"did not find `.*scripted` \(from the test\)"),
        (Fails(400, "x\n" * 5000), "rejected the request"),
        (Raw(429, b"<html>Slow</html>", {"Retry-After": "3600"}), r"\(429\)\. Try again in 3,600 s"),
        (Raw(200, b"<html>Sign in</html>", {"Content-Type": "text/html"}), "a page, not a model's reply"),
    ],
)
def test_a_lasting_failure_is_one_short_message_and_is_not_retried(model, reply, message, client, remote):
    remote.script(reply)
    with pytest.raises(ProviderError, match=message) as raised:
        client(model).ask()
    text = str(raised.value)
    assert len(remote.requests) == 1
    assert f"{remote.port}" in text and len(text) < 500 and "\n" not in text and KEY not in text


def test_a_server_that_is_not_running_is_named(home):
    with ModelServer() as gone:
        pass
    with pytest.raises(
        ProviderError, match=r"\(from the test\) cannot be reached: .*refused\. Is the server"
    ):
        Client(home, gone).ask()


def test_transient_failures_are_retried_with_a_countdown(client, remote):
    overloaded = named([{"type": "error", "error": {"type": "overloaded_error"}}])
    remote.script(Raw(429, {}, {"retry-after-ms": "20"}), Fails(529, "Busy"), overloaded)
    remote.script(anthropic_reply(text_block("Hi")))
    talk = client("anthropic:scripted")
    assert talk.ask().message.text == "Hi"
    first, second, third = talk.host.of(Status)
    assert first == Status("Rate limited. Retry 1 of 5", countdown=0.02)
    assert 0 < second.countdown < third.countdown


def test_retries_run_out(client, remote):
    remote.script(*[Fails(503, "Down")] * 7)
    with pytest.raises(ProviderError, match=r"busy or failing \(503\): Down"):
        client().ask()
    assert len(remote.requests) == 6


def test_stop_ends_a_countdown(server, project):
    server.script(Raw(429, {}, {"Retry-After": "59"}), says("Never"))
    counting = threading.Event()

    class Host(RecordingHost):
        def emit(self, event):
            if isinstance(event, Status) and event.countdown:
                counting.set()

    running = Agent(builtin_tools=False).start("Go", Host())
    threading.Thread(target=lambda: counting.wait(50) and running.stop(), daemon=True).start()
    assert running.wait().stop_reason == "interrupted"
    assert len(server.requests) == 1


class Pause(threading.Event):
    def wait(self, _):
        super().wait(0.05)


def test_a_silent_stream_times_out(client, remote):
    never = threading.Event()
    remote.script(*[says("Hi", never)] * 2)
    with pytest.raises(ProviderError, match=r"sent nothing for 0.3 s \(from the test\)"):
        client(stall_seconds=0.3).ask()
    never.set()


def test_a_model_that_thinks_unseen_is_waited_for(client, remote):
    start, ping, *rest = anthropic_reply(text_block("Hi"))
    remote.script([start, *[Pause(), ping] * 24, *rest])
    assert client("anthropic:scripted", stall_seconds=0.8).ask().message.text == "Hi"


def test_keep_alives_are_not_waited_out_for_ever(client, remote, monkeypatch):
    monkeypatch.setattr("codeagent_jupyter.providers.transport._KEEP_ALIVE_STALLS", 0.01)
    remote.script(*[says("Hi", *[Pause(), b": alive\n\n"] * 1000)] * 2)
    with pytest.raises(ProviderError, match=r"only keep-alives for 0.3 s"):
        client(stall_seconds=30).ask()


def test_a_server_that_keeps_the_stream_open_after_its_end_is_not_waited_for(client, remote):
    closing = threading.Event()
    remote.script([*says("Hi"), closing, {"error": "Too late"}])
    assert client().ask().message.text == "Hi"
    closing.set()

from contextlib import suppress
from dataclasses import astuple
from datetime import UTC, datetime
from decimal import localcontext

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from codeagent_jupyter import Agent
from codeagent_jupyter.core.errors import PromptTooLong, ProviderError
from codeagent_jupyter.core.events import Retracted
from codeagent_jupyter.core.messages import UserMessage
from codeagent_jupyter.providers.prices import CatalogEntry
from codeagent_jupyter.providers.wire.draft import Counts
from tests.support.model_server import delta, says
from tests.support.wire import anthropic_reply, call_item, message_item, responses_reply, text_block


def listed(**fields):
    return {"/v1/models": {"data": [{"id": "other", "max_model_len": 1}, {"id": "m", **fields}]}}


def counted(prompt, completion=5, **more):
    return [
        delta("stop", content="Hi")
        | {"usage": {"prompt_tokens": prompt, "completion_tokens": completion, **more}}
    ]


OLLAMA = {"/api/ps": {"models": [{"name": "m:latest", "context_length": 4096}]}}
LM_STUDIO = {
    "/api/v0/models": {"data": [{"id": "m", "max_context_length": 9, "loaded_context_length": 4096}]}
}


@pytest.mark.parametrize(
    ("model", "pages"),
    [
        ("vllm:m", listed(max_model_len=4096)),
        ("groq:m", listed(context_window=4096)),
        ("m", listed(owned_by="llamacpp") | {"/props": {"default_generation_settings": {"n_ctx": 4096}}}),
        ("ollama:m", OLLAMA),
        ("m", listed(owned_by="library") | OLLAMA),
        ("lmstudio:m", LM_STUDIO),
    ],
)
def test_the_server_tells_its_window_and_a_setting_can_only_lower_it(model, pages, client, remote):
    remote.pages = pages
    windows = [client(model, max_context_tokens=wanted).model.info.window for wanted in (None, 1000, 9000)]
    assert windows == [4096, 1000, 4096]


@pytest.mark.parametrize("page", [None, [], "text", {"data": [7, {"id": "m", "max_model_len": "big"}]}])
def test_a_server_that_does_not_tell_is_asked_once(page, client, remote):
    remote.pages = {"/v1/models": page}
    talk = client("m")
    talk.connect()
    assert (talk.model.info.window, talk.model.info.priced, len(remote.look_ups)) == (None, False, 1)


def test_ollama_is_asked_to_load_the_model_first(client, remote):
    remote.pages = {"/api/ps": {"models": []}, "/api/generate": lambda: remote.pages.update(OLLAMA)}
    assert client("ollama:m").model.info.window == 4096


def test_a_prompt_that_ollama_would_cut_is_not_sent(client, remote):
    remote.pages = OLLAMA
    with pytest.raises(PromptTooLong, match="OLLAMA_CONTEXT_LENGTH") as raised:
        client("ollama:m").ask(UserMessage("12.5," * 900))
    assert raised.value.limit == 4096 and not remote.requests


@pytest.mark.parametrize("model", ["ollama:m", "lmstudio:m"])
def test_a_reply_to_a_prompt_that_was_cut_is_taken_back(model, client, remote):
    remote.script(counted(3050), counted(2048))
    talk, prompt = client(model), UserMessage("word " * 3000)
    assert talk.ask(prompt).message.text == "Hi"
    with pytest.raises(PromptTooLong):
        talk.ask(prompt)
    assert talk.host.of(Retracted)


def test_what_the_server_has_counted_is_not_estimated_again(client, remote):
    remote.pages = OLLAMA
    remote.script(counted(2000), counted(2750), counted(2770))
    talk, history = client("ollama:m"), ()
    # Each of these words is estimated at two tokens, and counted as one.
    for words in (1800, 700, 1):
        history += (UserMessage("regression " * words),)
        history += (talk.ask(*history).message,)
    with pytest.raises(PromptTooLong):
        talk.ask(*history, UserMessage("word " * 1200))
    with pytest.raises(PromptTooLong):
        talk.ask(UserMessage("1" * 4000))
    assert len(remote.requests) == 3


def test_a_low_count_far_below_the_window_is_not_taken_for_a_cut(client, remote):
    remote.pages = OLLAMA
    remote.script(counted(20))
    assert client("ollama:m").ask(UserMessage("word " * 500)).message.text == "Hi"


def test_an_empty_stream_from_lm_studio_points_at_the_window(client, remote):
    remote.script([], [], [])
    with pytest.raises(ProviderError, match="larger context length"):
        client("lmstudio:m").ask()


@pytest.mark.parametrize(
    ("model", "reply", "written"),
    [
        ("openai:gpt-5", responses_reply(message_item("Hi")), 0),
        ("anthropic:claude-sonnet-4-5", anthropic_reply(text_block("Hi")), 500),
    ],
)
def test_cached_tokens_are_priced_as_such(model, reply, written, client, remote):
    remote.script(reply)
    talk = client(model)
    usage, (provider, name) = talk.ask().usage, model.split(":")
    counts = Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=400, cache_write_tokens=written)
    expected = calc_price(counts, name, provider_id=provider)
    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens) == (1000, 100, 400)
    assert usage.cost == float(expected.total_price) > 0
    assert talk.model.info.priced


def test_the_arithmetic_of_a_cached_prompt(client, remote):
    remote.script(anthropic_reply(text_block("Hi")))
    dollars_per_million = 100 * 3 + 400 * 0.3 + 500 * 3.75 + 100 * 15
    assert client("anthropic:claude-sonnet-4-5").ask().usage.cost == pytest.approx(dollars_per_million / 1e6)


def test_a_name_as_gemini_lists_it_has_its_price(client):
    assert client("gemini:models/gemini-2.5-pro").model.info.priced


def test_the_default_models_are_in_the_catalogue(client):
    assert client("openai").model.info.priced and client("anthropic").model.info.priced


def test_openrouter_reports_its_cost_and_an_unknown_price_stays_unknown(client, remote):
    remote.script(counted(9, cost=0.25), says("Hi"), [delta("stop", content="Hi")])
    costs = [client(model).ask().usage.cost for model in ("openrouter:a/b", "groq:unheard-of", "gpt-4o")]
    assert costs == [0.25, None, None]


def test_a_cost_limit_stops_a_turn(remote, project):
    remote.script(responses_reply(call_item()), responses_reply(message_item("Never")))
    result = Agent("openai:gpt-5", base_url=remote.url, max_cost=0.0001, builtin_tools=False).run("Go")
    assert (result.stop_reason, len(remote.requests)) == ("cost_limit", 1)


def test_kept_rates_give_the_catalogue_s_own_price_for_every_kind_of_price_and_tier():
    def asked(model, provider, counts):
        names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
        usage = Usage(**dict(zip(names, astuple(counts), strict=False)))
        with suppress(ValueError):
            return float(model.calc_price(usage, provider).total_price)

    kinds = {}
    for provider in get_snapshot().providers:
        for model in provider.models:
            prices = vars(model.get_prices(datetime.now(UTC)))
            kind = tuple((name, type(price)) for name, price in prices.items())
            starts = frozenset(tier.start for each in prices.values() for tier in getattr(each, "tiers", ()))
            kinds[kind, starts] = provider, model
    assert any(starts for _, starts in kinds)
    for (_, starts), (provider, model) in kinds.items():
        listing = CatalogEntry(model)
        for size in (0, 1, 650, 7_001, *starts, *(start + 1 for start in starts), 3_000_000):
            for counts in (Counts(size, 37), Counts(size, 0, 400, 300)):
                with localcontext(prec=2):
                    cost = listing.cost(counts)
                assert cost == asked(model, provider, counts), (model.id, counts)

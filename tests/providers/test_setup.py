"""The first turn, through the real Agent. The hosted providers' variables point at a scripted server."""

import subprocess
import sys

import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.core.errors import ProviderError
from codeagent_jupyter.core.events import Notice, Question
from codeagent_jupyter.core.host import Answer
from codeagent_jupyter.core.settings import AgentSettings, Layer
from codeagent_jupyter.providers import local
from codeagent_jupyter.providers.connections import Connections
from tests.support.hosts import RecordingHost
from tests.support.model_server import Fails, says
from tests.support.turns import take, write_settings
from tests.support.wire import anthropic_reply, message_item, responses_reply, run, text_block

KEY = "typed-0123456789abcdef"
HI = responses_reply(message_item("Hi"))


@pytest.fixture(autouse=True)
def hosted_on_loopback(project, remote, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", remote.url)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", remote.url)


def agent():
    return Agent(builtin_tools=False)


def test_with_nobody_to_ask_the_message_says_how_to_set_a_model():
    with pytest.raises(ProviderError, match=r"No model is set.*CODEAGENT_MODEL.*%agent model local"):
        agent().run("Go")


def test_a_typed_key_is_used_and_appears_nowhere_else(home, remote):
    remote.script(HI, HI)
    host = RecordingHost(Answer("openai", f" {KEY}\n"))
    assert take(agent(), host, f"Is {KEY} my key?").text == "Hi"
    [card] = host.of(Question)
    assert [(option.id, option.input) for option in card.options[:3]] == [
        ("local", None),
        ("openai", "secret"),
        ("anthropic", "secret"),
    ]
    assert agent().run("The choice is remembered").text == "Hi"
    assert [headers["Authorization"] for headers in remote.headers] == [f"Bearer {KEY}"] * 2
    saved = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    assert saved and KEY not in repr([host.events, saved, remote.bodies])


def test_a_wrong_key_is_asked_for_again_and_the_turn_goes_on(remote):
    remote.script(Fails(401, "Wrong"), HI)
    host = RecordingHost(Answer("openai", "mistyped-key"), Answer("key", KEY))
    assert take(agent(), host).text == "Hi"
    assert remote.headers[1]["Authorization"] == f"Bearer {KEY}"


def test_your_own_server(other):
    other.script(says("Hi"))
    host = RecordingHost(Answer("server", other.url), Answer("name", "qwen3:8b"), "none")
    assert take(agent(), host).text == "Hi"
    assert other.requests[0]["model"] == "qwen3:8b" and "Authorization" not in other.headers[0]
    assert "qwen3:8b" in agent().command("model")


def test_a_server_that_wants_a_key_has_it_asked_for(other):
    other.script(Fails(401, "Who?"), says("Hi"))
    one, host = Agent("m", base_url=other.url, builtin_tools=False), RecordingHost(Answer("key", KEY))
    assert take(one, host).text == "Hi"
    assert other.headers[1]["Authorization"] == f"Bearer {KEY}"


def test_a_hosted_model_with_no_key_names_the_variable(home):
    settings = AgentSettings.from_layers([Layer("a flag", {"model": "groq:m"})])
    with pytest.raises(ProviderError, match=r"from a flag, needs a key.*Set GROQ_API_KEY"):
        run(Connections(home).connect(settings, RecordingHost(interactive=False)))


@pytest.mark.parametrize("answer", ["cancel", Answer("other", KEY), Answer("server", KEY)])
def test_a_card_that_is_cancelled_or_misused_sends_and_echoes_nothing(answer, remote):
    host = RecordingHost(answer)
    assert take(agent(), host).stop_reason == "error"
    assert KEY not in repr(host.events) and not remote.requests


def test_the_card_offers_only_allowed_endpoints(home):
    write_settings(home, allowedEndpoints=["local"])
    host = RecordingHost("cancel")
    take(agent(), host)
    assert not {"openai", "anthropic"} & {option.id for option in host.of(Question)[0].options}


@pytest.mark.parametrize(
    ("variable", "reply"), [("OPENAI_API_KEY", HI), ("ANTHROPIC_API_KEY", anthropic_reply(text_block("Hi")))]
)
def test_a_key_alone_starts_after_one_remembered_confirmation(variable, reply, remote, monkeypatch):
    monkeypatch.setenv(variable, KEY)
    remote.script(reply, reply)
    host = RecordingHost("cancel", "yes")
    assert "Nothing was sent" in str(take(agent(), host).error)
    assert not remote.requests and not remote.look_ups
    assert take(agent(), host).text == take(agent(), host).text == "Hi"
    _, question = host.of(Question)
    assert variable in question.text and str(remote.port) in question.text


def test_another_endpoint_needs_another_confirmation(remote, other, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    remote.script(HI)
    one, host = agent(), RecordingHost("yes", "cancel")
    take(one, host)
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    assert take(one, host).stop_reason == "error" and not other.requests


def test_a_key_alone_starts_a_script_and_says_where(remote, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    remote.script(HI)
    host = RecordingHost(interactive=False)
    assert take(agent(), host).text == "Hi"
    assert remote.url in host.of(Notice)[0].text


def test_the_local_model_is_served_and_costs_nothing(other, monkeypatch):
    specs = []

    async def serve(spec, home, host, window):
        specs.append(spec)
        return local.LocalServer(other.url, KEY, "tiny", 2048)

    monkeypatch.setattr(local, "serve", serve)
    other.script(says("Hi"), says("Hi"))
    assert take(agent(), RecordingHost("local")).usage.cost == 0
    agent().run("Go", model="local:a/b:c.gguf")
    assert specs == ["", "a/b:c.gguf"]
    assert other.headers[0]["Authorization"] == f"Bearer {KEY}"


def test_no_sdk_or_catalogue_is_imported_before_it_is_needed():
    code = "import sys, codeagent_jupyter.providers.connections; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"openai", "anthropic", "httpx2", "genai_prices", "tiktoken"} & set(loaded.split())

"""The first turn, through the real Agent. The hosted providers' variables point at a scripted server."""

import json
import subprocess
import sys

import keyring
import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.core.errors import ProviderError
from codeagent_jupyter.core.events import Notice, Question
from codeagent_jupyter.core.host import Answer
from codeagent_jupyter.core.settings import AgentSettings, Layer
from codeagent_jupyter.providers import connections, local
from codeagent_jupyter.providers.connections import Connections
from tests.support.hosts import RecordingHost
from tests.support.model_server import Fails, says
from tests.support.subagents import delegates
from tests.support.terminal import Terminal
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


def restart():
    connections._key_store.cache_clear()


def own_server(server, *more):
    return RecordingHost(Answer("server", server.url), Answer("name", "m"), *more)


def test_a_wrong_answer_is_asked_again_and_no_other(other):
    other.script(Fails(401, "No"), says("Hi"))
    urls = Answer("server", "htp://x"), Answer("server", other.url.removeprefix("http://"))
    keys = [Answer("key", key) for key in ("“curled”", "mistyped-key", KEY)]
    host = RecordingHost(*urls, Answer("name", " "), Answer("name", "m"), *keys)
    assert take(agent(), host).text == "Hi"
    assert "not a usable URL" in host.of(Question)[1].text and "refused" in host.of(Question)[-1].text
    assert other.headers[1]["Authorization"] == f"Bearer {KEY}"


def test_after_a_failure_the_form_comes_back_filled_in(other, home):
    other.script(Fails(404, "No such model"), says("Hi"))
    one = agent()
    assert "`%agent setup`" in str(take(one, own_server(other, Answer("key", KEY))).error)
    assert "model" not in json.loads((home / "providers.json").read_text())
    host = own_server(other, "same")
    assert take(one, host).text == "Hi"
    filled = [option.initial for card in host.of(Question) for option in card.options if option.initial]
    assert filled == [other.url, "m"] and other.headers[1]["Authorization"] == f"Bearer {KEY}"


def test_after_a_restart_the_key_alone_is_asked_for_and_a_scripts_advice_works(other, monkeypatch):
    other.script(says("Hi"), says("Hi"), Fails(401, "Who?"), says("Hi"))
    take(agent(), own_server(other, Answer("key", KEY)))
    restart()
    assert take(agent(), RecordingHost(Answer("key", KEY))).text == "Hi"
    restart()
    with pytest.raises(ProviderError, match="Set CODEAGENT_MODEL, CODEAGENT_BASE_URL and CODEAGENT_API_KEY"):
        agent().run("Go")
    for name, value in {"MODEL": "m", "BASE_URL": other.url, "API_KEY": KEY}.items():
        monkeypatch.setenv(f"CODEAGENT_{name}", value)
    assert agent().run("Go").text == "Hi"
    assert [headers["Authorization"] is None for headers in other.headers] == [False, False, True, False]


def test_a_file_that_says_nothing_of_a_key_has_it_asked_for_in_the_first_turn(other, home):
    (home / "providers.json").write_text(json.dumps({"confirmed": [], "model": "m", "base_url": other.url}))
    other.script(Fails(401, "Who?"), says("Hi"))
    assert take(agent(), RecordingHost(Answer("key", KEY))).text == "Hi"


def test_subagents_that_are_refused_together_ask_once(other):
    def reply(_):
        return says("Hi") if len(host.of(Question)) else Fails(401, "Who?")

    other.script(delegates("a", "b"), *[reply] * 5)
    host = RecordingHost(Answer("key", KEY))
    assert take(Agent("m", base_url=other.url, mode="bypass"), host).text == "Hi"
    assert len(host.of(Question)) == 1 and len(other.tool_results()) == 2
    assert all("Hi" in result for result in other.tool_results())


@pytest.fixture
def vault(monkeypatch):
    class Vault(keyring.backend.KeyringBackend):
        priority, kept = 5, {}

        def get_password(self, service, name):
            return self.kept.get((service, name))

        def set_password(self, service, name, key):
            self.kept[service, name] = key

        def delete_password(self, service, name):
            del self.kept[service, name]

    monkeypatch.setattr(keyring.core, "_keyring_backend", backend := Vault())
    return backend


def test_a_key_in_the_keyring_outlasts_a_restart_for_its_endpoint_alone(vault, other, remote, home):
    other.script(says("Hi"), says("Hi"), Fails(401, "Revoked"), says("Hi"))
    take(agent(), own_server(other, Answer("key", KEY), "keep"))
    assert vault.kept == {("codeagent-jupyter", other.url): KEY}
    restart()
    assert agent().run(f"Is it {KEY}?").text == "Hi" and other.headers[1]["Authorization"] == f"Bearer {KEY}"
    remote.script(says("Hi"))
    Agent("m", base_url=remote.url, builtin_tools=False).run("Go")
    assert "Authorization" not in remote.headers[0]
    assert KEY not in repr([other.bodies, [path.read_bytes() for path in home.rglob("*") if path.is_file()]])
    assert take(agent(), RecordingHost(Answer("key", "another-key"), "memory")).text == "Hi"
    assert not vault.kept


def test_a_keyring_that_fails_or_is_a_plain_file_leaves_the_key_in_memory(vault, other, remote, monkeypatch):
    monkeypatch.setattr(vault, "set_password", lambda *_: 1 / 0)
    other.script(says("Hi"), Fails(401, "No"), says("Hi"))
    assert take(agent(), host := own_server(other, Answer("key", KEY), "keep")).text == "Hi"
    assert "did not take the key" in host.of(Notice)[0].text
    vault.priority = 0.5
    assert take(agent(), host := RecordingHost(Answer("key", "another-key"))).text == "Hi"
    assert len(host.of(Question)) == 1


def answering(*answers):
    left = list(answers)
    return Agent(builtin_tools=False, on_question=lambda *_: left.pop(0))


def test_the_setup_command_replaces_a_model_but_not_its_key(server, other, monkeypatch):
    one = answering("cancel", Answer("server", other.url), Answer("name", "m"), "none")
    assert "as it was" in one.command("setup") and server.url in one.command("model")
    assert "After a restart, CODEAGENT" in one.command("setup")
    other.script(says("Hi"), says("Hi"))
    assert one.run("Go").text == "Hi" and "Authorization" not in other.headers[0]
    for name in server.environ:
        monkeypatch.delenv(name)
    assert agent().run("It was saved").text == "Hi"


@pytest.mark.parametrize(
    ("answers", "url"),
    [
        (["bedrock", "Ireland", "eu-west-1", "claude-x"], "https://bedrock-runtime.eu-west-1.amazonaws.com"),
        (["vertex", "trials", "eu", "gemini-3"], "rep.googleapis.com/v1/projects/trials/locations/eu"),
        (["foundry", "https://ward.services.ai.azure.com/api/projects/p", "d"], "ward.services.ai.azure.com"),
    ],
)
def test_a_clouds_questions_lead_to_its_url_which_must_be_allowed(answers, url, home):
    write_settings(home, allowedEndpoints=["local"])  # So nothing is contacted.
    asked, left = [], list(answers)

    def answer(question, _):
        asked.append(question)
        if question.title == "Choose a model":
            return left.pop(0) if left else "cancel"
        return Answer(question.options[0].id, left.pop(0))

    Agent(on_question=answer).command("setup")
    assert "It allows: local" in asked[-1].text and f"{url}, " in asked[-1].text


def test_the_terminal_fills_in_the_form_and_hides_the_key(remote, project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_BASE_URL", remote.url)
    remote.script(Fails(401, "No"), anthropic_reply(text_block("Hi from Foundry")))
    with Terminal() as terminal:
        terminal.enter("Go")
        for prompt, line in [
            ("8/9]", "Azure Foundry"),
            ("Foundry? [1/2/3]", "1 analyst"),
            ("127.0.0.1 [1/2/3]", "1"),
            ("API key:", "mistyped-key"),
            ("127.0.0.1 [1/2]", "1"),
            ("API key:", KEY),
        ]:
            terminal.asks(prompt)
            terminal.press(f"{line}\r")
        terminal.shows("Hi from Foundry")
        assert KEY not in terminal.text
    assert remote.headers[1]["X-Api-Key"] == KEY and remote.requests[1]["model"] == "analyst"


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

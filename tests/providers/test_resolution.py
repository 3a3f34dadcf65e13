"""Which model, at which endpoint. No request is made here."""

import pytest

from codeagent_jupyter.core.errors import SettingsError
from codeagent_jupyter.core.settings import AgentSettings, Layer
from codeagent_jupyter.providers.resolution import forbidden_by, parse_endpoint, resolve, resolve_fast

GATEWAY = "https://gateway.test/v1"


def layers(*places):
    return [Layer(f"place {index}", values) for index, values in enumerate(places)]


def summary(target):
    return target.provider.quirks.wire, target.model, str(target.endpoint)


@pytest.mark.parametrize(
    ("model", "url", "expected"),
    [
        ("openai:ft:gpt-9:me", "", ("responses", "ft:gpt-9:me", "https://api.openai.com/v1")),
        ("anthropic:new", "", ("anthropic", "new", "https://api.anthropic.com")),
        ("claude-new", "", ("anthropic", "claude-new", "https://api.anthropic.com")),
        ("gemini:g", "", ("chat", "g", "https://generativelanguage.googleapis.com/v1beta/openai")),
        ("openrouter:a/b:free", "", ("chat", "a/b:free", "https://openrouter.ai/api/v1")),
        ("groq:openai/x", "", ("chat", "openai/x", "https://api.groq.com/openai/v1")),
        ("mistral:m", "", ("chat", "m", "https://api.mistral.ai/v1")),
        ("deepseek:d", "", ("chat", "d", "https://api.deepseek.com/v1")),
        ("ollama:qwen3:8b", "", ("chat", "qwen3:8b", "http://127.0.0.1:11434/v1")),
        ("vllm:a/b", "http://gpu.test:81", ("chat", "a/b", "http://gpu.test:81/v1")),
        ("lmstudio:m", "", ("chat", "m", "http://127.0.0.1:1234/v1")),
        ("azure:d", "https://r.test/", ("responses", "d", "https://r.test/openai/v1")),
        (
            "azure:d",
            "https://r.test/openai/deployments/d?api-version=1",
            ("responses", "d", "https://r.test/openai/v1"),
        ),
        ("anthropic:c", GATEWAY, ("anthropic", "c", "https://gateway.test")),
        ("gpt-5", GATEWAY, ("chat", "gpt-5", GATEWAY)),
        ("gpt-5", "https://api.openai.com/v1", ("chat", "gpt-5", "https://api.openai.com/v1")),
        ("qwen3:8b", " HTTPS://Gateway.test:443/v1/chat/completions/ ", ("chat", "qwen3:8b", GATEWAY)),
        ("mistral:7b", GATEWAY, ("chat", "mistral:7b", GATEWAY)),
        ("local:C:/m.gguf", GATEWAY, ("chat", "C:/m.gguf", "None")),
    ],
)
def test_names(model, url, expected):
    assert summary(resolve(layers({"model": model, "base_url": url}))) == expected


@pytest.mark.parametrize(
    ("value", "url"), [("box", "http://box:11434/v1"), ("0.0.0.0:9", "http://0.0.0.0:9/v1")]
)
def test_ollama_host_is_read_as_ollama_reads_it(value, url, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", value)
    assert str(resolve(layers({"model": "ollama:m"})).endpoint) == url


@pytest.mark.parametrize(
    ("later", "url"),
    [("another", GATEWAY), ("vllm:another", GATEWAY), ("anthropic:c", "https://api.anthropic.com")],
)
def test_a_base_url_does_not_follow_to_another_provider(later, url):
    first = {"model": "vllm:m", "base_url": GATEWAY}
    assert str(resolve(layers(first, {"model": later})).endpoint) == url
    both = layers(first, {"fast_model": later})
    assert str(resolve_fast(both, resolve(both)).endpoint) == url


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model": "opnai:x"}, "from place 0, has no endpoint"),
        ({"model": "groq"}, "needs a model"),
        ({"model": "azure:d"}, "Set AZURE_OPENAI_ENDPOINT"),
        ({"model": "m", "base_url": "sk-SECRET"}, "from place 0 is not a usable URL"),
        ({"model": "m", "base_url": "localhost:8000"}, "not a usable URL"),
        ({"model": "m", "base_url": "http://h:port"}, "not a usable URL"),
        ({"model": "m", "base_url": "https://h.test/ours/../theirs"}, "not a usable URL"),
        ({"model": "m", "base_url": "https://me:SECRET@h.test"}, "user name or password"),
    ],
)
def test_a_bad_setting_is_named_but_not_quoted(values, message):
    with pytest.raises(SettingsError, match=message) as raised:
        resolve(layers(values))
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    ("entry", "url", "allowed"),
    [
        (GATEWAY, GATEWAY + "/", True),
        ("https://gateway.test", GATEWAY, True),
        ("gateway.test", "https://gateway.test:8443/v1", True),
        ("*.test", GATEWAY, True),
        ("localhost", "http://localhost:11434/v1", True),
        ("local", None, True),
        ("gateway.test", "http://gateway.test/v1", False),
        ("gateway.test", "https://gateway.test.evil.test/v1", False),
        ("*.way.test", GATEWAY, False),
        (GATEWAY, GATEWAY + "2", False),
        (GATEWAY, "https://gateway.test:8443/v1", False),
        ("localhost:1", "http://localhost:2", False),
        (GATEWAY, None, False),
        ("local", "https://local", False),
    ],
)
def test_allowed_endpoints(entry, url, allowed):
    settings = AgentSettings.from_layers(layers({"allowed_endpoints": [entry]}))
    assert (forbidden_by(url and parse_endpoint(url, ""), settings) is None) == allowed


@pytest.mark.parametrize("later", [None, [GATEWAY]])
@pytest.mark.parametrize("first", [[], ["a.test"]])
def test_a_later_layer_cannot_widen_the_allowed_endpoints(first, later):
    settings = AgentSettings.from_layers(layers({"allowed_endpoints": first}, {"allowed_endpoints": later}))
    assert forbidden_by(parse_endpoint(GATEWAY, ""), settings) == "place 0"

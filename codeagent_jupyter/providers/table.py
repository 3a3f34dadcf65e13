"""The providers that we know by name, and how each one differs. A quirk is a cell here, not an `if`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from ..core.messages import Image, Opaque

WireName: TypeAlias = Literal["chat", "responses", "anthropic"]

NINE_CHARACTERS = "[A-Za-z0-9]{9}"
# These two kinds of ARN do not say which model is behind them.
_CLAUDE = "claude|:(application-inference-profile|provisioned-model)/"


@dataclass(frozen=True)
class Quirks:
    """How to write a request. A provider's row is the start, and `corrections` amends it from refusals."""

    wire: WireName = "chat"
    cap_field: str = "max_tokens"
    largest_cap: int | None = None
    # Ids that don't match this are sent as a short hash.
    call_ids: str = ""
    images: bool = True
    # An assistant message has to come before every user message but the first.
    alternate: bool = False
    # Every assistant message with calls needs `reasoning_content`, whoever wrote it.
    needs_reasoning: bool = False
    # Every assistant message with calls needs a thought signature, whoever wrote it.
    needs_signature: bool = False
    # That signature goes in `reasoning_details`, and not on the call.
    signs_in_details: bool = False
    # A result needs its tool's name as well as its call's id.
    names_results: bool = False
    # The nearest level to a `reasoning_effort` that the model does not have.
    effort: str = ""
    # Thinking takes a budget of tokens in place of an effort.
    thinking_budget: bool = False
    # The round in progress has no signed thinking, so this one request has to go without.
    unsigned_round: bool = False
    # A history with calls needs at least one tool on offer.
    needs_tools: bool = False
    # Only a small part of JSON Schema is understood.
    plain_schemas: bool = False
    # Models whose names match this cache a prompt only when asked to.
    caches_on_request: str = ""
    # The chat template may leave calls and reasoning in the text, between tags.
    text_calls: bool = False
    extra: Mapping[str, Any] = field(default_factory=dict)
    dropped: frozenset[str] = frozenset()
    refused_images: frozenset[Image] = frozenset()
    refused_opaque: tuple[Opaque, ...] = ()


@dataclass(frozen=True)
class Provider:
    """`families` matches its own models' names, and `catalog` is its id in genai-prices."""

    name: str
    label: str
    url: str = ""
    url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    default_model: str = ""
    families: str = ""
    catalog: str = ""
    hosted: bool = True
    reports_cost: bool = False
    # It drops part of a long prompt without a word. This says how to give it a larger window.
    truncates: str = ""
    quirks: Quirks = Quirks()
    # Whose credentials it takes. With `signs_in`, they are used whenever there is no key.
    cloud: Literal["", "aws", "google", "azure"] = ""
    signs_in: bool = False
    endpoint_advice: str = ""
    # The anthropic SDK's class for it, what follows the endpoint, and what goes before a model's name.
    client: str = ""
    path: str = ""
    publisher: str = ""
    # For models that are not Claude: a pattern of names, then their `path` and `quirks`.
    others: tuple[tuple[str, str, Quirks], ...] = ()

    def serving(self, model: str) -> Provider:
        """This row, as it is for one of a cloud's models."""
        for pattern, path, quirks in () if re.search(_CLAUDE, model) else self.others:
            if re.search(pattern, model):
                publisher = "google/" if self.cloud == "google" else ""
                return replace(self, client="", path=path, quirks=quirks, publisher=publisher)
        return self


_OPENAI = Quirks(wire="responses", cap_field="max_completion_tokens", call_ids=".{1,40}")
_MESSAGES = Quirks(wire="anthropic", call_ids="[A-Za-z0-9_-]{1,64}")
_GEMINI = Quirks(needs_signature=True, plain_schemas=True)
_SELF_HOSTED = Quirks(text_calls=True)

GENERIC = Provider("", "the server", hosted=False, quirks=_SELF_HOSTED)
LOCAL = Provider(
    "local",
    "the local model",
    hosted=False,
    quirks=replace(_SELF_HOSTED, images=False, extra={"return_progress": True}),
)

_BEDROCK = Provider(
    "bedrock",
    "Amazon Bedrock",
    url_variable="ANTHROPIC_BEDROCK_BASE_URL",
    key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
    catalog="aws",
    quirks=_MESSAGES,
    cloud="aws",
    signs_in=True,
    endpoint_advice="AWS_REGION",
    client="AsyncAnthropicBedrock",
    others=((r"gpt-\d", "/openai/v1", _OPENAI), ("", "/openai/v1", Quirks(text_calls=True))),
)
_FOUNDRY = Provider(
    "foundry",
    "Azure Foundry",
    url_variable="ANTHROPIC_FOUNDRY_BASE_URL",
    key_variables=("ANTHROPIC_FOUNDRY_API_KEY",),
    catalog="azure",
    quirks=_MESSAGES,
    cloud="azure",
    signs_in=True,
    endpoint_advice="ANTHROPIC_FOUNDRY_RESOURCE",
    client="AsyncAnthropicFoundry",
    path="/anthropic",
)

_ROWS = (
    Provider(
        "openai",
        "OpenAI",
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        ("OPENAI_API_KEY",),
        default_model="gpt-6.2-sol",
        families=r"gpt-\d|o\d",
        catalog="openai",
        quirks=_OPENAI,
    ),
    Provider(
        "anthropic",
        "Anthropic",
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        default_model="claude-sonnet-5-6",
        families="claude-",
        catalog="anthropic",
        quirks=_MESSAGES,
    ),
    Provider(
        "azure",
        "Azure OpenAI",
        "",
        "AZURE_OPENAI_ENDPOINT",
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        catalog="azure",
        quirks=_OPENAI,
        cloud="azure",
    ),
    _BEDROCK,
    replace(
        _BEDROCK,
        name="bedrock-mantle",
        url_variable="ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        client="AsyncAnthropicBedrockMantle",
        path="/anthropic",
        others=((r"gpt-\d", "/openai/v1", _OPENAI), ("", "/v1", Quirks())),
    ),
    Provider(
        "vertex",
        "Google Vertex AI",
        url_variable="ANTHROPIC_VERTEX_BASE_URL",
        catalog="google",
        quirks=_MESSAGES,
        cloud="google",
        signs_in=True,
        endpoint_advice="GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION",
        client="AsyncAnthropicVertex",
        others=(("gemini", "/endpoints/openapi", _GEMINI), ("", "/endpoints/openapi", Quirks())),
    ),
    _FOUNDRY,
    replace(_FOUNDRY, name="foundry-openai", quirks=_OPENAI, client="", path="/openai/v1"),
    Provider(
        "gemini",
        "Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        families="gemini-",
        catalog="google",
        quirks=_GEMINI,
    ),
    Provider(
        "openrouter",
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_BASE_URL",
        ("OPENROUTER_API_KEY",),
        catalog="openrouter",
        reports_cost=True,
        quirks=Quirks(
            caches_on_request="~?anthropic/",
            signs_in_details=True,
            # Both spellings of "don't cut the middle out of a long prompt".
            extra={"transforms": [], "plugins": [{"id": "context-compression", "enabled": False}]},
        ),
    ),
    Provider(
        "groq",
        "Groq",
        "https://api.groq.com/openai/v1",
        "GROQ_BASE_URL",
        ("GROQ_API_KEY",),
        catalog="groq",
        quirks=Quirks(dropped=frozenset({"reasoning_content", "reasoning_details", "extra_content"})),
    ),
    Provider(
        "mistral",
        "Mistral",
        "https://api.mistral.ai/v1",
        "MISTRAL_BASE_URL",
        ("MISTRAL_API_KEY",),
        catalog="mistral",
        quirks=Quirks(call_ids=NINE_CHARACTERS, alternate=True, dropped=frozenset({"stream_options"})),
    ),
    Provider(
        "deepseek",
        "DeepSeek",
        "https://api.deepseek.com/v1",
        "DEEPSEEK_BASE_URL",
        ("DEEPSEEK_API_KEY",),
        catalog="deepseek",
        quirks=Quirks(needs_reasoning=True),
    ),
    Provider(
        "ollama",
        "Ollama",
        "http://127.0.0.1:11434/v1",
        "OLLAMA_HOST",
        hosted=False,
        truncates="Restart Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 32768",
        quirks=_SELF_HOSTED,
    ),
    Provider(
        "vllm",
        "vLLM",
        "http://127.0.0.1:8000/v1",
        "VLLM_BASE_URL",
        ("VLLM_API_KEY",),
        hosted=False,
        quirks=_SELF_HOSTED,
    ),
    Provider(
        "lmstudio",
        "LM Studio",
        "http://127.0.0.1:1234/v1",
        "LMSTUDIO_BASE_URL",
        ("LMSTUDIO_API_KEY", "LM_API_TOKEN"),
        hosted=False,
        truncates="Load the model in LM Studio with a larger context length",
        quirks=_SELF_HOSTED,
    ),
    LOCAL,
)

PROVIDERS: Mapping[str, Provider] = {row.name: row for row in _ROWS}

"""What went wrong with a request, whatever the provider calls it."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any, Literal, TypeAlias

Kind: TypeAlias = Literal[
    "too_long",
    "bad_call",
    "auth",
    "forbidden",
    "flagged",
    "quota",
    "busy",
    "broken",
    "stalled",
    "unreachable",
    "certificate",
    "proxy",
    "redirect",
    "not_found",
    "not_an_api",
    "rejected",
]

_TOO_LONG = (
    r"context_length_exceeded|exceed_context_size|maximum context length|exceeds? the context window"
    r"|exceed the configured limit|prompt (is )?too long|exceed context limit|input token count .*exceeds"
    r"|exceeds the available context|greater than the context length|context length of only"
    r"|context size has been exceeded|reduce the length of the messages|request.too.large|input is too long"
    r"|exceeds? (the )?(model's )?(maximum )?context length|longer than the maximum model length"
)
_BAD_CALL = (
    r"tool_use_failed|malformed_function_call|schema_enforcement_failed|error parsing tool call"
    r"|failed to parse (tool call|input at pos)"
)
_FLAGGED = r"content_filter\b|content_policy_violation|(input|prompt|content) was flagged"
_AUTH = (
    r"invalid_api_key|authentication_error|api.key.(not.valid|invalid|expired|was reported as leaked)"
    r"|pass a valid api key|security token|(invalid|expired) (api |access )?(key|token)"
)
_FORBIDDEN = r"model|permission|region|country"
_QUOTA = (
    r"insufficient.(quota|balance|credits)|credit balance is too low|billing_|per.?day|usage limits?\b"
    r"|limit: 0\b|key limit exceeded"
)
_BUSY = (
    r"overloaded|rate.limit|server_error|\bapi_error|timeout_error|unavailable"
    r"|(throttling|internalserver|modelstreamerror|modeltimeout)exception"
)

# The first pattern that matches wins, so the ones that leave out the output cap come first.
_PROMPT_SIZE = (
    r"(\d+) in (?:the messages|your prompt)",
    r"n_prompt_tokens\W+(\d+)",
    r"(?:resulted in|too long:|context limit:|token count \(|request \(|n_keep:|requested about) ?(\d+)",
    r"(?:contains|has) (\d+) (?:input )?tokens",
    r"limit \d+, requested (\d+)",
)
_WINDOW = (
    r"(?:context length is|configured limit of|length of only|tokens allowed \("
    r"|context size \(|n_ctx:) ?(\d+)",
    r"(\d+) maximum",
    r"n_ctx\W+(\d+)",
    r"\+ \d+ > (\d+)",
    r"limit (\d+), requested",
)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
# These echo the model's or the user's text, which must not be taken for the server's verdict.
_ECHOES = ("failed_generation", "input", "flagged_input")


class Failure(Exception):
    """One attempt failed. `detail` is the server's sentence, and `text` all it said, in lower case."""

    def __init__(
        self, kind: Kind, detail: str = "", *, status: int = 0, text: str = "", wait: float | None = None
    ) -> None:
        super().__init__(kind)
        self.kind = kind
        self.detail = detail
        self.status = status
        self.text = text
        self.wait = wait

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.text) is not None

    def number(self, *patterns: str) -> int | None:
        for pattern in patterns:
            if found := re.search(pattern, self.text):
                return int(found[1])
        return None

    @property
    def tokens(self) -> int | None:
        """The size of a prompt that was too long, if the server told."""
        size = self.number(*_PROMPT_SIZE)
        if size and self.says("requested about"):
            return size - (self.number(r"(\d+) in the output") or 0)
        return size

    @property
    def limit(self) -> int | None:
        return self.number(*_WINDOW)


def refusal(body: Any, status: int = 0, wait: float | None = None) -> Failure:
    """Classify an error body. One from inside a stream has no status, though it may name one."""
    error = _error(body)
    if isinstance(error, dict):
        named = error.get("status_code") or error.get("code")
        if not status and isinstance(named, int) and 400 <= named < 600:
            status = named
    text = json.dumps(error, ensure_ascii=False)[:20_000].lower()
    wait = _told_to_wait(text) if wait is None else wait
    return Failure(_kind(text, status, wait), _said(error), status=status, text=text, wait=wait)


def _error(body: Any) -> Any:
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict):
        error = error.get("error") or error
    if not isinstance(error, dict):
        return error
    error = {name: value for name, value in error.items() if name not in _ECHOES}
    if isinstance(metadata := error.get("metadata"), dict):
        # OpenRouter puts the upstream provider's own error here, as JSON or as text.
        raw = metadata.get("raw")
        with suppress(TypeError, ValueError, RecursionError):
            raw = json.loads(raw or "")
        error["metadata"] = {name: value for name, value in metadata.items() if name not in _ECHOES}
        error["metadata"]["raw"] = _error(raw)
    return error


def _said(error: Any) -> str:
    if isinstance(error, dict):
        if isinstance(metadata := error.get("metadata"), dict) and metadata["raw"]:
            return f"{metadata.get('provider_name') or 'Its provider'} said: {_said(metadata['raw'])}"
        error = error.get("message") or error.get("detail") or error
    return error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)


def _told_to_wait(text: str) -> float | None:
    """From a time such as `293.3ms`, `1m30s` or `6 seconds`."""
    part = r"(\d+(?:\.\d+)?) ?(ms|s|m(?!illi)|h)"
    told = re.search(rf"(?:(?:retry|try again) (?:in|after) |retrydelay\W+)((?:{part})+)", text)
    return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(part, told[1])) if told else None


def _kind(text: str, status: int, wait: float | None) -> Kind:
    if re.search(_BAD_CALL, text):
        return "bad_call"
    if status == 413 or re.search(_TOO_LONG, text):
        return "too_long"
    if re.search(_FLAGGED, text):
        return "flagged"
    # Gemini words its per-minute limit as a quota too, but then it names it, or says when to come back.
    spent = "exceeded your current quota" in text and wait is None and "perminute" not in text
    if status == 402 or spent or re.search(_QUOTA, text):
        return "quota"
    if status == 401 or re.search(_AUTH, text):
        return "auth"
    if status == 403:
        return "forbidden" if re.search(_FORBIDDEN, text) else "auth"
    if status in (408, 409, 429) or (status >= 500 and status != 501):
        return "busy"
    if status in (404, 405, 501):
        return "not_found"
    return "busy" if not status and re.search(_BUSY, text) else "rejected"

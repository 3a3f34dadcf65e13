"""One short message for a failure: the cause, where the setting came from, and what to do."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from urllib.parse import parse_qsl

from ..core.errors import MalformedToolCall, PromptTooLong, ProviderError
from ..core.host import as_command
from ..core.text import brief
from ..system.network import proxy_for
from .failures import Failure
from .keys import Credential
from .resolution import KEPT, TYPED, Endpoint, Target

_LONGEST_DETAIL = 300
_OF_THE_CHOICE = ("auth", "forbidden", "unreachable", "not_found", "not_an_api", "redirect")


def missing_key(target: Target, credential: Credential) -> str:
    if credential.withheld:
        return credential.withheld
    if target.provider.key_variables:
        return f"Set {target.provider.key_variables[0]}."
    # CODEAGENT_API_KEY alone is for no endpoint that the form chose.
    others = "CODEAGENT_MODEL, CODEAGENT_BASE_URL and " if target.source.startswith(TYPED) else ""
    return f"Set {others}CODEAGENT_API_KEY."


def too_long(target: Target, tokens: int | None, limit: int | None, advice: str = "") -> PromptTooLong:
    sizes = [f"{tokens:,} tokens" if tokens else "", f"the limit is {limit:,}" if limit else ""]
    known = f" ({'; '.join(filter(None, sizes))})" if any(sizes) else ""
    advice = advice or "Use a model with a larger window"
    message = f"The conversation is too long for `{target.name}`{known}. {advice}"
    return PromptTooLong(f"{message}, or start again with `{as_command('new')}`.", tokens=tokens, limit=limit)


def explain(
    failure: Failure,
    target: Target,
    endpoint: Endpoint,
    credential: Credential,
    keys: Collection[str],
    waited: str,
) -> ProviderError:
    """`waited` says how long a stall was waited out, and where that was set."""
    said = sentence(failure.detail, [*keys, endpoint.query, *dict(parse_qsl(endpoint.query)).values()])
    status = f" ({failure.status})" if failure.status else ""
    quoted = f"{status}: {said}" if said else f"{status}."
    place = f"{endpoint} (from {target.endpoint_source})" if target.endpoint else "The local model"
    model = f"`{target.name}` (from {target.source})"
    match failure.kind:
        case "too_long":
            return too_long(target, failure.tokens, failure.limit, target.provider.truncates)
        case "bad_call":
            return MalformedToolCall(said)
        case "auth" if not credential:
            message = f"{place} wants a key, and none was sent{quoted} {missing_key(target, credential)}"
        case "auth":
            advice = credential.token.advice if credential.token else "Check that key."
            advice = "Run it again to type another." if credential.source in (TYPED, KEPT) else advice
            message = (
                f"{place} refused the key from {credential.source}{quoted} {advice} {credential.withheld}"
            )
        case "forbidden":
            message = (
                f"{place} denied access to {model}{quoted} Choose another model, or have it allowed for the "
                f"account behind {credential.source}."
            )
        case "quota":
            account = f" for the key from {credential.source}" if credential else ""
            message = f"{place} has no quota left{account}{quoted} Check the account, or use another model."
        case "busy":
            wait = f"in {failure.wait:,.0f} s" if failure.wait else "later"
            message = f"{place} is busy or failing{quoted} Try again {wait}."
        case "broken":
            message = f"{place} broke off its reply{quoted} Try again."
        case "stalled" if failure.detail:
            message = f"{place} sent {failure.detail}. Try again, or raise `stall_seconds`."
        case "stalled":
            message = f"{place} sent nothing for {waited}. Try again, or raise `stall_seconds`."
        case "unreachable":
            message = f"{place} cannot be reached{quoted} {_reaching(target, endpoint)}"
        case "certificate":
            message = f"{place} has a certificate that cannot be verified{quoted} {_trusting(said)}"
        case "proxy":
            message = f"{place} was refused by the proxy{quoted} Check {endpoint.scheme.upper()}_PROXY."
        case "redirect":
            message = (
                f"{place} redirects{quoted} Redirects are not followed: if you trust that address, "
                "set it as the endpoint."
            )
        case "not_found":
            hint = "" if endpoint.path or target.provider.hosted else ", which usually ends in /v1"
            message = f"{place} did not find {model}{quoted} Check the name and the URL{hint}."
        case "not_an_api":
            message = f"{place} answered with a page, not a model's reply. The URL usually ends in /v1."
        case "rejected" | "flagged":
            message = f"{place} rejected the request for {model}{quoted}"
    if target.source.startswith(TYPED) and failure.kind in _OF_THE_CHOICE:
        message = f"{message.rstrip()} `{as_command('setup')}` chooses again."
    return ProviderError(message.rstrip())


def _trusting(problem: str) -> str:
    if re.search("mismatch|expired|not yet valid", problem):
        return "Check the URL and this machine's clock, or ask for a new certificate."
    names = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    if given := [name for name in names if os.environ.get(name)]:
        return f"No CA in {' or '.join(given)} vouches for it. Add its root CA, and any intermediate, there."
    return "For a private CA, set SSL_CERT_FILE to its PEM file."


def _reaching(target: Target, endpoint: Endpoint) -> str:
    if target.endpoint is None:
        return "Run it again to restart it."
    if endpoint.loopback:
        return "Is the server running?"
    if proxy_for(endpoint.origin):
        return f"Check the URL, and the proxy in {endpoint.scheme.upper()}_PROXY."
    return "Check the URL and your network."


def sentence(detail: str, keys: Collection[str]) -> str:
    """A server's words, fit to be quoted."""
    # Servers echo a key that they refuse. It goes before the cut, which could leave half of it.
    for key in sorted(keys, key=len, reverse=True):
        detail = detail.replace(key, "[key]") if len(key) >= 6 else detail
    text = brief(detail, _LONGEST_DETAIL)
    return text if not text or text[-1] in ".!?…" else f"{text}."

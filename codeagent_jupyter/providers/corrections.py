"""A server that refuses a request often says why. These rules turn that into a request that it takes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..core.messages import AssistantMessage
from ..core.model import Request
from .failures import Failure
from .table import NINE_CHARACTERS, Quirks

_SMALLEST_CAP = 256

# What a request can do without. `store` is not here: a server that won't take `false` gets nothing.
_OPTIONAL = {
    "stream_options": "stream_options|include_usage",
    "reasoning_effort": "reasoning.effort|not support thinking|think value|thinking.(level|budget)",
    "reasoning.summary": r"reasoning.summar|\breasoning\W+(is )?(not|unsupported)|parameter\W+reasoning\b",
    "reasoning.effort": r"reasoning.effort|\breasoning\W+(is )?(not|unsupported)|parameter\W+reasoning\b",
    "include": r"encrypted content is not supported|\binclude\b",
    "output_config": r"output_config|\beffort\b",
    "thinking": r"\bthinking\b",
    "cache_control": "cache_control",
    "transforms": "transforms",
    "plugins": "plugins",
}
_IN_MESSAGES = {
    "reasoning_content": "reasoning_content",
    "reasoning_details": "reasoning_details",
    "extra_content": "extra_content",
    "reasoning": r"\breasoning\b",
    "thinking_parts": r"\bthinking\b|thinkchunk|content\W+(must|should) be a (valid )?string",
}
_EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")
EFFORT_FIELDS = frozenset({"reasoning_effort", "reasoning.effort", "thinking"})

_ABOUT_IMAGES = r"image|\bvision|multi.?modal|content\W+must be a string"
_NO_IMAGES = (
    r"not support|only support|unknown variant|must be a string"
    r"|no endpoints|not a multi|not enabled|missing data"
)
_TOO_MANY = "too many|at most|up to|number of images|many-image"
_NO_RESPONSES = "not supported (by|with|in) (the )?responses|operation is unsupported"
_STALE_SIGNATURE = (
    r"invalid_encrypted_content|(invalid|corrupted)\W+(thought.)?signature"
    r"|signature is (not |in)valid|cannot be modified"
)
_CAP = r"max_(completion_|output_)?tokens"
_LARGEST_CAP = (
    r"> (\d+), which is the max",
    r"(?:at most|less than or equal to|<=|maximum (?:value )?(?:is|of)|\[1,)\W*(\d+)",
)


def correct(failure: Failure, quirks: Quirks, request: Request, body: Mapping[str, Any]) -> Quirks | None:
    """Quirks that avoid this refusal, or None if it teaches nothing new."""
    # Some servers answer 404 to an image, and llama.cpp answers 500 to whatever its template raises.
    if failure.kind not in ("rejected", "not_found") and failure.status != 500:
        return None
    return next(
        (corrected for corrected in _candidates(failure, quirks, request, body) if corrected != quirks), None
    )


def lower_cap(failure: Failure, cap: int | None) -> int | None:
    """A smaller output cap, where it is the cap and not the prompt that exceeds the window or the credit."""
    if failure.kind == "quota" and (affordable := failure.number(r"can only afford (\d+)")):
        return affordable if _SMALLEST_CAP <= affordable < (cap or math.inf) else None
    if failure.kind != "too_long" or cap is None:
        return None
    if failure.tokens and failure.limit:
        room = failure.limit - failure.tokens
    elif failure.says(rf"output tokens|completion|{_CAP}"):
        room = cap // 4
    else:
        return None
    return room if _SMALLEST_CAP <= room < cap else None


def _candidates(
    failure: Failure, quirks: Quirks, request: Request, body: Mapping[str, Any]
) -> Iterator[Quirks]:
    says = failure.says
    replies = [m for m in request.messages if isinstance(m, AssistantMessage)]
    images = [i for m in request.messages if not isinstance(m, AssistantMessage) for i in m.images]

    if quirks.wire == "chat" and says("v1/responses"):
        yield replace(quirks, wire="responses")
    no_route = failure.kind == "not_found" and not says("model|deployment|item")
    if quirks.wire == "responses" and (no_route or says(_NO_RESPONSES)):
        yield replace(quirks, wire="chat")
    if images and quirks.images and says(_ABOUT_IMAGES):
        if says(_NO_IMAGES):
            yield replace(quirks, images=False)
        if says(_TOO_MANY):
            yield replace(quirks, refused_images=quirks.refused_images | (set(images) - {images[-1]}))
        yield replace(quirks, refused_images=quirks.refused_images | set(images))
    if says("function_?declarations"):
        yield replace(quirks, plain_schemas=True)
    if not request.tools and says(r"toolconfig|(must define|without)\W+tools"):
        yield replace(quirks, needs_tools=True)
    if "thinking" in body and says(r"expected\W+thinking|must start with a thinking"):
        yield replace(quirks, unsigned_round=True)
    if says("must alternate|unexpected role .user. after role .tool|successive user"):
        yield replace(quirks, alternate=True)
    if replies and says(r"tool.call.ids?\b.*(must|should|too long)|too long.*call.id"):
        yield replace(quirks, call_ids=NINE_CHARACTERS)
    if says("reasoning_content.*(must be passed|missing)|missing.*reasoning_content"):
        yield replace(quirks, needs_reasoning=True)
    if says("missing a thought.signature"):
        yield replace(quirks, needs_signature=True)
    if says("function_response.name"):
        yield replace(quirks, names_results=True)
    if says(_STALE_SIGNATURE):
        # Signed for another account, or for a history that has since been changed.
        stale = [m.opaque for m in replies if m.opaque and m.opaque not in quirks.refused_opaque]
        yield replace(quirks, refused_opaque=(*quirks.refused_opaque, *stale))
    if nearest := _nearest_effort(failure, body):
        yield replace(quirks, effort=nearest)
    if "thinking" in body and says(r"adaptive|output_config|\beffort\b"):
        yield replace(quirks, thinking_budget=True)
    if says(_CAP):
        yield from _cap_candidates(failure, quirks, body)
    for name, pattern in _OPTIONAL.items():
        if _has(body, name) and says(pattern):
            yield replace(quirks, dropped=quirks.dropped | {name})
    for name, pattern in _IN_MESSAGES.items():
        if replies and quirks.wire == "chat" and says(pattern):
            yield replace(quirks, dropped=quirks.dropped | {name})


def _nearest_effort(failure: Failure, body: Mapping[str, Any]) -> str:
    """Where a level is refused: the nearest that the server lists, and the lower of two as near."""
    holder = body.get("output_config") or body.get("reasoning") or {}
    asked = holder.get("effort") or body.get("reasoning_effort")
    if asked not in _EFFORTS or not failure.says("effort"):
        return ""
    at = _EFFORTS.index(asked)
    listed = [n for n, level in enumerate(_EFFORTS) if n != at and failure.says(rf"\b{level}\b")]
    if listed:
        return _EFFORTS[min(listed, key=lambda n: abs(n - at))]
    return "high" if asked in ("xhigh", "max") and failure.says(rf"\b{asked}\b") else ""


def _cap_candidates(failure: Failure, quirks: Quirks, body: Mapping[str, Any]) -> Iterator[Quirks]:
    field = next((name for name in body if re.fullmatch(_CAP, name)), None)
    if field is None:
        return
    if (largest := failure.number(*_LARGEST_CAP)) and largest < body[field]:
        yield replace(quirks, largest_cap=largest)
    elif failure.says("too large|exceed|greater than"):
        yield replace(quirks, largest_cap=max(body[field] // 4, _SMALLEST_CAP))
    elif quirks.wire == "chat":
        yield replace(quirks, cap_field="max_completion_tokens" if field == "max_tokens" else "max_tokens")


def _has(body: Mapping[str, Any], name: str) -> bool:
    outer, _, inner = name.partition(".")
    return outer in body and (not inner or inner in body[outer])

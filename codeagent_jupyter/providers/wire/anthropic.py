"""Anthropic's Messages format, with prompt caching and signed thinking."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ...core.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from ..failures import Failure, refusal
from .draft import Counts, Draft, DraftCall, Finish, count
from .outgoing import CACHED, Json, Outgoing, call_name, is_sent

# The version that this module writes and reads, whichever one the installed SDK prefers.
API_VERSION = "2026-10-21"
# This format has no "as long as the model likes".
DEFAULT_CAP = 32_000

_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_000, "xhigh": 24_000, "max": 28_000}
_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
}


def head(out: Outgoing) -> Json:
    cap = out.cap or DEFAULT_CAP
    # The mark on the system prompt outlives the conversation. The one on the request follows its end, with
    # no change to the messages that were already sent.
    system = [{"type": "text", "text": out.request.system, **out.optional({"cache_control": CACHED})}]
    options = {
        "cache_control": CACHED,
        **_thinking(out),
        "tools": out.tools("input_schema") or None,
        "system": system if out.request.system else None,
    }
    fixed = {"model": out.model, "stream": True, "max_tokens": cap}
    return {**fixed, **out.optional(options)}


def _thinking(out: Outgoing) -> Json:
    if not out.effort or out.quirks.unsigned_round:
        return {}
    if out.effort == "none":
        return {"thinking": {"type": "disabled"}}
    if not out.quirks.thinking_budget:
        return {
            "thinking": {"type": "adaptive", "display": "summarized"},
            "output_config": {"effort": out.effort},
        }
    budget = thinking_budget(out)
    return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget else {}


def thinking_budget(out: Outgoing) -> int:
    """The tokens that stand for an effort. They come out of the cap, so the answer is left a share of it."""
    wanted, cap = _BUDGETS.get(out.effort, _BUDGETS["high"]), out.cap or DEFAULT_CAP
    budget = min(wanted, max(cap // 2, cap * wanted // DEFAULT_CAP))
    return budget if budget >= 1024 else 0


def items(out: Outgoing, messages: Sequence[Message]) -> list[Json]:
    sent: list[Json] = []
    results: list[Json] = []
    for message in messages:
        if isinstance(message, ToolMessage):
            if not results:
                sent.append({"role": "user", "content": results})
            results.append(_result(out, message))
            continue
        results = []
        if isinstance(message, UserMessage):
            sent.append({"role": "user", "content": _content(out, message)})
        elif is_sent(message):
            sent.append({"role": "assistant", "content": _assistant(out, message)})
    return sent


def _result(out: Outgoing, message: ToolMessage) -> Json:
    content, marked = _content(out, message), message.is_error
    # A result that is marked as an error may hold only text, and code often draws before it fails.
    if marked and len(content) > 1:
        content[0]["text"], marked = f"The call failed.\n{content[0]['text']}", False
    call_id = out.call_id(message.call_id)
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": marked}


def _content(out: Outgoing, message: UserMessage | ToolMessage) -> list[Json]:
    text, images = out.content(message)
    sources = ({"type": "base64", "media_type": i.media_type, "data": i.data} for i in images)
    return [{"type": "text", "text": text}, *({"type": "image", "source": source} for source in sources)]


def _assistant(out: Outgoing, message: AssistantMessage) -> list[Json]:
    blocks: list[Json] = []
    for slot, part in out.in_order(message):
        if part is None:
            blocks.append(slot["reasoning"])
        elif isinstance(part, ToolCall):
            call = {"id": out.call_id(part.id), "name": call_name(part), "input": out.arguments(part)}
            blocks.append({"type": "tool_use", **call})
        else:
            blocks.append({"type": "text", "text": part})
    # The server refuses a message that ends in thinking, as one does whose last call was left out.
    while blocks and blocks[-1]["type"] in ("thinking", "redacted_thinking"):
        blocks.pop()
    return blocks


def _refusal(details: Json | None) -> str:
    explanation, category = ((details or {}).get(name) for name in ("explanation", "category"))
    return f"{explanation or ''}{f' (Category: {category}.)' if category else ''}".strip()


class MessagesReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._slots: dict[int, Json] = {}
        self._calls: dict[int, DraftCall] = {}
        self._open: set[int] = set()
        self._usage: Json = {}
        self._reason = ""
        self._stopped = False

    def feed(self, event: Json) -> bool:
        match event.get("type"):
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_stop":
                self._open.discard(event["index"])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._reason = event["delta"].get("stop_reason") or self._reason
                self._draft.refusal = _refusal(event["delta"].get("stop_details")) or self._draft.refusal
                self._count(event.get("usage"))
            case "message_stop":
                self._stopped = True
            case "error" | None if event.get("error"):
                raise refusal(event)
        return self._stopped

    def finish(self, done: bool) -> Finish:
        finish = _FINISHES.get(self._reason, "stop")
        if not (self._stopped and self._reason) or (finish == "stop" and self._open & self._calls.keys()):
            raise Failure("broken")
        if self._reason == "schema_enforcement_failed":
            raise Failure("bad_call", "The call did not match the tool's schema.")
        # Thinking that was cut off has no signature, and would be refused.
        layout = [slot for slot in self._slots.values() if slot.get("reasoning", {}).get("signature") != ""]
        if any("reasoning" in slot for slot in layout):
            self._draft.opaque["layout"] = layout
        return finish

    def _start(self, index: int, block: Json) -> None:
        self._open.add(index)
        match block["type"]:
            case "text":
                self._slots[index] = {"length": 0}
                self._extend(index, {"type": "text_delta", "text": block.get("text") or ""})
            case "thinking":
                signature = block.get("signature") or ""
                self._slots[index] = {
                    "reasoning": {"type": "thinking", "thinking": "", "signature": signature}
                }
                self._extend(index, {"type": "thinking_delta", "thinking": block.get("thinking") or ""})
            case "redacted_thinking":
                self._slots[index] = {"reasoning": block}
            case "tool_use":
                self._slots[index] = {"call": True}
                call = self._calls[index] = self._draft.begin_call(block.get("id"), block.get("name"))
                if block.get("input"):
                    call.pieces.append(json.dumps(block["input"]))

    def _extend(self, index: int, delta: Json) -> None:
        match delta["type"]:
            case "text_delta":
                self._draft.say(delta["text"])
                self._slots[index]["length"] += len(delta["text"])
            case "thinking_delta":
                self._draft.think(delta["thinking"])
                self._slots[index]["reasoning"]["thinking"] += delta["thinking"]
            case "signature_delta":
                self._slots[index]["reasoning"]["signature"] += delta["signature"]
            case "input_json_delta" if index in self._calls:
                self._calls[index].pieces.append(delta["partial_json"])

    def _count(self, usage: Json | None) -> None:
        if not usage:
            return
        usage = self._usage = self._usage | {name: value for name, value in usage.items() if value}
        read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        fresh = count(usage, "input_tokens")
        self._draft.counts = Counts(fresh + read + written, count(usage, "output_tokens"), read, written)

"""OpenAI's Responses format, used statelessly: nothing is stored, and reasoning travels encrypted."""

from __future__ import annotations

from collections.abc import Sequence

from ...core.messages import AssistantMessage, Message, ToolCall, ToolMessage
from ..failures import Failure, refusal
from .draft import Counts, Draft, DraftCall, Finish, count, reported_cost
from .outgoing import Json, Outgoing, call_name, data_url

_REASONING_FIELDS = ("type", "id", "summary", "content", "encrypted_content")


def head(out: Outgoing) -> Json:
    # Strict is the default here, and it would make every optional argument required.
    tools = [{"type": "function", **tool, "strict": False} for tool in out.tools()]
    options = {
        "include": ["reasoning.encrypted_content"],
        "reasoning": out.optional({"effort": out.effort or None, "summary": "auto"}, "reasoning.") or None,
        "max_output_tokens": out.cap and max(out.cap, 16),
        "instructions": out.request.system or None,
        "tools": tools or None,
    }
    return {"model": out.model, "stream": True, "store": False, **out.optional(options)}


def items(out: Outgoing, messages: Sequence[Message]) -> list[Json]:
    return [item for message in messages for item in _items(out, message)]


def _items(out: Outgoing, message: Message) -> list[Json]:
    if isinstance(message, AssistantMessage):
        return _assistant(out, message)
    text, images = out.content(message)
    content: str | list[Json] = text
    if images:
        pictures = ({"type": "input_image", "image_url": data_url(i), "detail": "auto"} for i in images)
        content = [{"type": "input_text", "text": text}, *pictures]
    if isinstance(message, ToolMessage):
        return [{"type": "function_call_output", "call_id": out.call_id(message.call_id), "output": content}]
    return [{"role": "user", "content": content}]


def _assistant(out: Outgoing, message: AssistantMessage) -> list[Json]:
    sent: list[Json] = []
    for slot, part in out.in_order(message):
        # The server pairs reasoning with what follows it by id, and refuses an id whose reasoning is missing.
        paired = "id" in slot and any(item.get("type") == "reasoning" for item in sent)
        identity = {"id": slot["id"]} if paired else {}
        phase = {"phase": slot["phase"]} if "phase" in slot else {}
        if part is None:
            sent.append(slot["reasoning"])
        elif isinstance(part, ToolCall):
            call = {
                "call_id": out.call_id(part.id),
                "name": call_name(part),
                "arguments": out.arguments_text(part),
            }
            sent.append({"type": "function_call", **identity, **call})
        elif paired:
            content = [{"type": "output_text", "text": part, "annotations": []}]
            whole = {"role": "assistant", "status": "completed", "content": content}
            sent.append({"type": "message", **identity, **whole, **phase})
        else:
            sent.append({"role": "assistant", "content": part, **phase})
    while sent and sent[-1].get("type") == "reasoning":
        sent.pop()
    return sent


class ResponsesReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._items: dict[int, Json] = {}
        self._calls: dict[int, DraftCall] = {}
        self._lengths: dict[int, int] = {}
        self._finish: Finish | None = None
        self._refused = False

    def feed(self, event: Json) -> bool:
        draft, index = self._draft, event.get("output_index", 0)
        match event.get("type"):
            case "response.output_text.delta":
                self._say(index, event["delta"])
            case "response.refusal.delta":
                self._refused = True
                self._say(index, event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                draft.think(event["delta"])
            case "response.reasoning_summary_part.added" if draft.reasoning:
                draft.think("\n\n")
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                self._call(index, event["item"])
            case "response.function_call_arguments.delta" if index in self._calls:
                self._calls[index].pieces.append(event["delta"])
            case "response.output_item.done":
                self._close(index, event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(event["type"], event["response"])
                return True
            case "error":
                raise refusal(event)
            case None if event.get("error"):
                raise refusal(event)
        return False

    def finish(self, done: bool) -> Finish:
        if self._finish is None or (self._finish == "stop" and self._calls.keys() - self._items.keys()):
            raise Failure("broken")
        layout = [slot for index in sorted(self._items) if (slot := self._slot(index))]
        if any("reasoning" in slot or "phase" in slot for slot in layout):
            self._draft.opaque["layout"] = layout
        return "refused" if self._refused else self._finish

    def _say(self, index: int, text: str) -> None:
        if text and self._lengths and index not in self._lengths:
            text = "\n\n" + text
        if text:
            self._draft.say(text)
            self._lengths[index] = self._lengths.get(index, 0) + len(text)

    def _call(self, index: int, item: Json) -> DraftCall:
        if index not in self._calls:
            self._calls[index] = self._draft.begin_call(item.get("call_id"), item.get("name"))
        return self._calls[index]

    def _close(self, index: int, item: Json) -> None:
        """The finished item has the last word: its encrypted reasoning is partial until now."""
        self._items[index] = item
        if item["type"] == "function_call":
            self._call(index, item).pieces = [item.get("arguments") or ""]
        elif item["type"] == "message" and index not in self._lengths:
            self._say(index, "".join(part.get("text", "") for part in item.get("content") or ()))

    def _end(self, kind: str, response: Json) -> None:
        if kind == "response.failed" or response.get("error"):
            raise refusal(response["error"]) if response.get("error") else Failure("broken")
        if not self._items:
            for index, item in enumerate(response.get("output") or ()):
                self._close(index, item)
        if usage := response.get("usage"):
            self._draft.counts = Counts(
                count(usage, "input_tokens"),
                count(usage, "output_tokens"),
                count(usage, "input_tokens_details", "cached_tokens"),
                count(usage, "input_tokens_details", "cache_write_tokens"),
                reported_cost(usage),
            )
        if kind == "response.completed" and response.get("status") != "incomplete":
            self._finish = "stop"
        else:
            reason = (response.get("incomplete_details") or {}).get("reason")
            self._finish = "refused" if reason == "content_filter" else "length"

    def _slot(self, index: int) -> Json | None:
        item = self._items[index]
        kept = {name: item[name] for name in ("id", "phase") if item.get(name)}
        match item["type"]:
            case "reasoning" if item.get("encrypted_content") or item.get("content"):
                return {"reasoning": {"summary": []} | {k: item[k] for k in _REASONING_FIELDS if item.get(k)}}
            case "message":
                return {"length": self._lengths.get(index, 0), **kept}
            case "function_call":
                return {"call": True, **kept}
        return None

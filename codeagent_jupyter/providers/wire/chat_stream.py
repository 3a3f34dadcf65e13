"""Replies in the Chat Completions format, as the many servers that speak it really send them."""

from __future__ import annotations

import json
import re
from typing import Any

from ...core.events import Status
from ..failures import Failure, refusal
from .draft import Counts, Draft, DraftCall, Finish, count, reported_cost
from .outgoing import Json
from .tags import TextCalls, ThinkTags

_FINISHES: dict[str, Finish] = {
    "length": "length",
    "model_length": "length",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "content_filter": "refused",
    "refusal": "refused",
    "sensitive": "refused",
}
_BAD_CALL = "malformed_function_call|unexpected_tool_call"
_FAILED = ("error", "network_error", "abort", "insufficient_system_resource")


class ChatReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._tagged = TextCalls(draft)
        self._text = ThinkTags(draft, self._tagged.say if draft.text_calls and draft.tools else draft.say)
        self._reason = ""
        self._refused = False
        self._by_index: dict[int, DraftCall] = {}
        self._extra: dict[int, Any] = {}
        self._details: list[Json] = []

    def feed(self, event: Json) -> bool:
        if event.get("error") or event.get("object") == "error":
            raise refusal(event)
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self._count(usage)
        if progress := event.get("prompt_progress"):
            self._show_progress(progress)
        for choice in event.get("choices") or ():
            # A server that ignores `stream` sends the whole message at once.
            if delta := choice.get("delta") or choice.get("message"):
                self._take(delta)
            if choice.get("error"):
                raise refusal(choice["error"])
            if reason := choice.get("finish_reason"):
                self._reason = reason
                # OpenRouter calls it `error` or `stop`, and gives Gemini's own word beside that.
                if re.search(_BAD_CALL, f"{reason} {choice.get('native_finish_reason')}".lower()):
                    raise Failure("bad_call", "The call was malformed.")
        return False

    def finish(self, done: bool) -> Finish:
        draft, reason = self._draft, self._reason.lower()
        if reason in _FAILED or not (reason or done):
            raise Failure("broken")
        finish = "refused" if self._refused else _FINISHES.get(reason.partition(":")[0], "stop")
        self._text.settle()
        self._tagged.settle()
        if draft.text_calls:
            self._text.find_unopened()
        # A gateway may send [DONE] after its upstream died, so with no reason the reply has to look whole.
        cut = any(not call.whole and (call.arguments.strip() or not draft.counts) for call in draft.calls)
        if not reason and (cut or not (draft.text or draft.calls)):
            raise Failure("broken")
        if self._details:
            draft.opaque |= {"reasoning_details": self._details, "call_ids": [c.id for c in draft.calls]}
        if self._extra:
            draft.opaque["extra_content"] = [self._extra.get(id(call)) for call in draft.calls]
        return finish

    def _take(self, delta: Json) -> None:
        if len(delta) == 1 and type(content := delta.get("content")) is str:
            self._text.say(content)  # Nearly every chunk is this.
            return
        draft = self._draft
        details = delta.get("reasoning_details")
        if thought := delta.get("reasoning_content"):
            draft.opaque["reasoning_content"] = True
            draft.think(thought)
        elif thought := delta.get("reasoning"):
            draft.opaque["reasoning"] = True
            draft.think(thought)
        for detail in details or ():
            self._keep(detail)
            if not thought:
                draft.think(detail.get("text") or detail.get("summary") or "")
        if content := delta.get("content"):
            if isinstance(content, list):
                self._take_parts(content)
            else:
                self._text.say(content)
        if refused := delta.get("refusal"):
            self._refused = True
            self._text.say(refused)
        for fragment in delta.get("tool_calls") or ():
            self._take_call(fragment)

    def _take_parts(self, parts: list[Json]) -> None:
        for part in parts:
            if part.get("type") == "text":
                self._text.say(part["text"])
            elif isinstance(thinking := part.get("thinking"), str):
                self._draft.think(thinking)
            else:
                # Mistral nests the text under `thinking`, and Databricks under `summary`.
                for inner in thinking or part.get("summary") or ():
                    self._draft.think(inner.get("text") or "")
                if isinstance(thinking, list):
                    kept = self._draft.opaque.setdefault("thinking_parts", {})
                    kept |= {"signature": part["signature"]} if part.get("signature") else {}

    def _keep(self, detail: Json) -> None:
        """Join the fragments of one reasoning block, whose signature comes last and covers all of it."""
        last = self._details[-1] if self._details else {}
        same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if not (last and same) or "data" in detail or (last.get("signature") and detail.get("text")):
            self._details.append(dict(detail))
            return
        for name, value in detail.items():
            if value:
                last[name] = (last.get(name) or "") + value if name in ("text", "summary") else value

    def _take_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, call_id, name = fragment.get("index"), fragment.get("id"), function.get("name")
        piece = function.get("arguments")
        if not isinstance(piece, str):
            piece = "" if piece is None else json.dumps(piece)
        calls = self._draft.calls
        if index is not None:
            call = self._by_index.get(index)
        else:
            known = (c for c in reversed(calls) if call_id and c.id == call_id)
            call = next(known, calls[-1] if calls else None)
        if call is None or (name and _starts_another(call, call_id, name, piece, index is not None)):
            call = self._draft.begin_call(call_id, name)
        elif name and name != call.name:
            call.name += name
        if index is not None:
            self._by_index[index] = call
        call.id = call.id or call_id or ""
        call.pieces.append(piece)
        if extra := fragment.get("extra_content"):
            self._extra[id(call)] = extra

    def _count(self, usage: Json) -> None:
        prompt = count(usage, "prompt_tokens")
        if prompt or count(usage, "completion_tokens"):
            self._draft.counts = Counts(
                prompt,
                # Gemini counts its thinking in the total alone.
                max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt),
                count(usage, "prompt_tokens_details", "cached_tokens")
                or count(usage, "prompt_cache_hit_tokens")
                or count(usage, "cache_read_input_tokens"),
                count(usage, "prompt_tokens_details", "cache_write_tokens"),
                reported_cost(usage),
            )

    def _show_progress(self, progress: Json) -> None:
        cached = count(progress, "cache")
        if (fresh := count(progress, "total") - cached) > 0:
            read = max(count(progress, "processed") - cached, 0)
            self._draft.emit(Status("Reading the prompt", fraction=min(read / fresh, 1.0)))


def _starts_another(call: DraftCall, call_id: str | None, name: str, piece: str, indexed: bool) -> bool:
    """Whether a fragment with a name is a new call, on servers whose indexes and ids can't be trusted."""
    if not call.name:
        return False
    new_id = bool(call_id) and call_id != call.id
    if not call.arguments:
        return new_id
    if name != call.name or (new_id and not indexed and piece.lstrip().startswith("{")):
        return True
    return (new_id or bool(piece.strip())) and call.whole

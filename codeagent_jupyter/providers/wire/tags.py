"""Calls and reasoning that arrive in the text, between tags, because the server does not parse them."""

from __future__ import annotations

import json
from collections.abc import Callable

from ...core.events import Retracted
from .draft import Draft
from .outgoing import Json, parse_object

THINK, THINK_END = "<think>", "</think>"
_OPEN, _CLOSE = "<tool_call>", "</tool_call>"


class TextCalls:
    """Passes text on, but holds back whatever may turn out to be a call."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._held = ""

    def say(self, text: str) -> None:
        if not self._held and "<" not in text:
            self._draft.say(text)
            return
        text = self._held + text
        start = text.find(_OPEN)
        if start < 0:
            start = text.rfind("<")
            if start < 0 or not _OPEN.startswith(text[start:]):
                start = len(text)
        self._draft.say(text[:start])
        self._held = text[start:]

    def settle(self) -> None:
        """Only a reply that ends in well-formed calls to offered tools has calls. The rest is text."""
        draft = self._draft
        calls = [self._parse(block) for block in self._held.split(_OPEN)[1:]]
        if draft.calls or not calls or not all(calls):
            draft.say(self._held)
            return
        for call in filter(None, calls):
            arguments = call.get("arguments", {})
            text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            draft.begin_call("", call["name"]).pieces.append(text)

    def _parse(self, block: str) -> Json | None:
        inside, closed, after = block.rpartition(_CLOSE)
        call = parse_object(inside) if closed and not after.strip() else None
        return (
            call if call and isinstance(call.get("name"), str) and call["name"] in self._draft.tools else None
        )


class ThinkTags:
    """Give the text to `say`. Only a tag that opens the reply counts: a later one is part of the answer."""

    def __init__(self, draft: Draft, answer: Callable[[str], None]) -> None:
        self.say: Callable[[str], None] = self._opening
        self._draft, self._answer = draft, answer
        self._held = ""

    def settle(self) -> None:
        """Pass on what was held, as it may have been the start of a tag."""
        (self._draft.think if self.say == self._thinking else self._answer)(self._held)

    def find_unopened(self) -> None:
        """Some chat templates write the opening tag themselves, so only the end shows what was reasoning."""
        draft = self._draft
        thought, closed, answer = "".join(draft.text).partition(f"\n{THINK_END}")
        if closed and not (draft.reasoning or THINK in thought or thought.count("```") % 2):
            draft.emit(Retracted())
            draft.text.clear()
            draft.opaque["think_tags"] = True
            draft.think(thought)
            draft.say(answer.lstrip())

    def _opening(self, text: str) -> None:
        self._held = text = self._held + text
        if text.lstrip().startswith(THINK):
            self._held, self.say = "", self._thinking
            self._draft.opaque["think_tags"] = True
            self._thinking(text.partition(THINK)[2])
        elif not THINK.startswith(text.lstrip()):
            self._held, self.say = "", self._answer
            self._answer(text)

    def _thinking(self, text: str) -> None:
        thought, closed, answer = (self._held + text).partition(THINK_END)
        start = thought.rfind("<")
        if closed or start < 0 or not THINK_END.startswith(thought[start:]):
            start = len(thought)
        self._held = thought[start:]
        self._draft.think(thought[:start] if self._draft.reasoning else thought[:start].lstrip())
        if closed:
            self._closed(answer)

    def _closed(self, text: str) -> None:
        self.say = self._answer if text.strip() else self._closed
        self._answer(text.lstrip())

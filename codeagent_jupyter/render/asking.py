"""A question answered by typing."""

from __future__ import annotations

import re
import unicodedata
from typing import Protocol

from ..core.events import Option, Question
from ..core.host import Answer
from .characters import one_line
from .printing import keys

MOST_TRIES = 3
_SPELLED_OUT = {"yes": "y", "no": "n"}


class Keyboard(Protocol):
    def say(self, text: str) -> None: ...

    def read(self, prompt: str) -> str: ...

    def fill(self, option: Option, prompt: str) -> str:
        """The text for an option's box. Nothing goes back to the choice."""
        ...


def typed_answer(question: Question, keyboard: Keyboard) -> Answer | None:
    def fill(option: Option) -> str:
        return keyboard.fill(option, f"{one_line(option.placeholder or option.label)}: ")

    if len(question.options) == 1 and question.options[0].input:
        return Answer(question.options[0].id, fill(question.options[0]))
    offered = keys(question)
    for _ in range(MOST_TRIES):
        option, rest = _chosen(keyboard.read(f"{one_line(question.title)} [{'/'.join(offered)}] "), question)
        if option is None:
            keyboard.say(f"Type one of: {', '.join(offered)}.")
        elif not option.input or rest or (question.approval and option.id == "deny"):
            return Answer(option.id, rest)
        elif text := fill(option):
            return Answer(option.id, text)
    return None


def _chosen(typed: str, question: Question) -> tuple[Option | None, str]:
    """The option that was named, and any text after its key. Only a one-line box takes such text."""
    typed, offered = typed.strip(), keys(question)
    # A Chinese keyboard types its own spaces and punctuation, and sometimes its own letters and digits.
    word, rest = re.split(r"[,:\uff0c\uff1a]|\s|\Z", typed, maxsplit=1)
    word = unicodedata.normalize("NFKC", word).lower()
    option = offered.get(_SPELLED_OUT.get(word, word))
    if option and (not rest or option.input == "line"):
        return option, rest.strip()
    return next((option for option in question.options if option.label.lower() == typed.lower()), None), ""

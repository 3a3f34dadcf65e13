"""Our own messages are written for a notebook. Here they are put in a terminal's terms."""

import re
import shlex
from dataclasses import replace

from ..core.events import End, Event, Notice, Question, Text

_PHRASES = {
    "%agent ": "/",
    "until the kernel restarts": "until you leave",
    " It is still in your cell.": "",
    "Another kernel is": "Another process is",
    "%pip install": "pip install",
}


def for_terminal(text: str) -> str:
    for theirs, ours in _PHRASES.items():
        text = text.replace(theirs, ours)
    return text


def _as_flags(text: str) -> str:
    """One prompt has no earlier command, so what a command would set goes on its command line."""

    def flag(found: re.Match[str]) -> str:
        return f"`--{found[1]} {shlex.quote(found[2])}`"

    text = re.sub(r"run (`%agent allow .*`) first", r"add \1", text)
    return re.sub(r"`%agent (allow|model|mode) ([^`]+)`", flag, text)


def reworded(event: Event, *, ours: bool, once: bool) -> Event:
    """Text is reworded only if it is `ours`. `once` is for the turn of `codeagent -p`."""

    def reword(text: str) -> str:
        return for_terminal(_as_flags(text) if once else text)

    match event:
        case Notice():
            return replace(event, text=reword(event.text))
        case Text() if ours:
            return replace(event, text=reword(event.text))
        case End():
            return replace(event, message=reword(event.message))
        case Question() if event.approval:
            return replace(event, text=reword(event.text))
    return event

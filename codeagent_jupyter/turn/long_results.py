"""Cuts a long result in the middle for the model, and lets it read a cut or stubbed one back."""

from __future__ import annotations

import re
from collections import Counter

from ..context.compaction import stubbed_result
from ..core.errors import ToolError
from ..core.messages import Image
from ..core.tools import Tool, ToolResult
from ..tools.decorator import tool
from .context import CallContext, TurnContext
from .conversation import Conversation

_MOST_CHARACTERS = 16_000
_LEAST_CHARACTERS = 1_500
_ROOM_FOR_A_NOTE = 200
_PLACE = r"(?=\S)[^\n]{1,400}?:\d+: \w*Warning: "
# Python's ends with its line of code, indented by two. The others are LightGBM's and those of `logging`.
_WARNING = re.compile(
    rf"^(?:{_PLACE}.*(?:(?:\n(?!{_PLACE}).*){{0,15}}?\n  \S.*)?|(?:\[\w+\] \[Warning\] |WARNING:).*)\n?",
    re.MULTILINE,
)
_WIDE_COLUMNS, _WIDE_CHARACTERS = 200, 4_000
# As pandas and polars print it, and as Query says it.
_WIDTH = re.compile(
    r"^(?:\[\d+ rows x (\d{1,9}) columns\]|shape: \([\d_]+, (\d[\d_]{0,9})\)"
    r"|\((\d[\d,]{0,9}) more columns not )",
    re.MULTILINE,
)


def for_model(turn: TurnContext, tool: Tool | None, result: ToolResult) -> str:
    """Only the model's copy is shortened: the user and a recording get the result as it is."""
    if turn.lean or not (tool and (tool.python or tool.name in ("Scratch", "Query", "Bash"))):
        return cut(turn, result.value)
    widths = (int(re.sub("[_,]", "", "".join(found))) for found in _WIDTH.findall(result.value))
    is_wide = max(widths, default=0) > _WIDE_COLUMNS
    return cut(turn, with_warnings_counted(result.value), _WIDE_CHARACTERS if is_wide else _MOST_CHARACTERS)


def with_warnings_counted(text: str) -> str:
    """Each warning stands once, where it first came."""
    counts = Counter(found.rstrip("\n") for found in _WARNING.findall(text))

    def once(found: re.Match[str]) -> str:
        count = counts.pop(warning := found[0].rstrip("\n"), 0)
        return f"{warning}\n[This warning came {count:,} times.]\n" if count > 1 else found[0] * count

    return _WARNING.sub(once, text).rstrip("\n") if max(counts.values(), default=0) > 1 else text


def cut(turn: TurnContext, text: str, most: int = _MOST_CHARACTERS) -> str:
    limit, conversation = min(most, _limit(turn)), turn.conversation
    if len(text) <= limit:
        return text
    half = (limit - _ROOM_FOR_A_NOTE) // 2
    advice = "Ask for a smaller part to see them."
    if "ReadResult" in turn.offered:
        kept = conversation.session.keep_result({"text": text, "stamp": conversation.earlier.stamp})
        advice = f'ReadResult(id="{kept}", offset={half}) reads on.'
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters cut. {advice}]\n{text[-half:]}"


@tool(name="ReadResult", capability="read", group="python")
async def read_result(context: CallContext, id: str, offset: int = 0) -> ToolResult:
    """Read a result that was cut or removed."""
    text, images = _find(context.turn.conversation, id)
    if offset and not 0 <= offset < len(text):
        raise ToolError(f"The offset must be from 0 to {len(text) - 1}.")
    end = offset + _limit(context.turn) - _ROOM_FOR_A_NOTE
    more = f"\n[{len(text) - end:,} more characters from offset={end}.]" if end < len(text) else ""
    return ToolResult(text[offset:end] + more, () if offset else images)


def _limit(turn: TurnContext) -> int:
    """How many characters of one result a model gets: about a sixth of a small window."""
    window = turn.fitter.window
    return max(_LEAST_CHARACTERS, min(_MOST_CHARACTERS, window // 2)) if window else _MOST_CHARACTERS


def _find(conversation: Conversation, result_id: str) -> tuple[str, tuple[Image, ...]]:
    if message := stubbed_result(conversation.messages, result_id):
        return message.text, message.images
    if kept := conversation.session.results.get(result_id):
        return conversation.earlier.result(kept.get("stamp", ""), kept["text"], "ReadResult"), ()
    raise ToolError(f"No cut result has the id {result_id!r}, or it is too old to have been kept.")

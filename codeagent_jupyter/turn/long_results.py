"""Cuts a long result in the middle for the model, and lets it read a cut or stubbed one back."""

from __future__ import annotations

from ..context.compaction import stubbed_result
from ..core.errors import ToolError
from ..core.messages import Image
from ..core.tools import ToolResult
from ..tools.decorator import tool
from .context import CallContext, TurnContext
from .conversation import Conversation

_MOST_CHARACTERS = 16_000
_LEAST_CHARACTERS = 1_500
_ROOM_FOR_A_NOTE = 200


def cut(turn: TurnContext, text: str) -> str:
    limit, conversation = _limit(turn), turn.conversation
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

"""What comes with a prompt. `@name` becomes a DescribeData or Read call, so it passes the same gate."""

from __future__ import annotations

import json
import os
import re
import secrets
from collections.abc import Container

from ..core.errors import UsageError
from ..core.messages import ToolCall
from ..sql.kinds import is_database

MOST_ATTACHMENTS = 20

# Not after an ASCII word, which makes it an email address. Chinese has no spaces, so any other letter may.
_MENTION = re.compile(r"""(?<![A-Za-z0-9_.@])@(?:"([^"\n]+)"|“([^“”\n]+)”|([^\s@]+))""")
_LONGEST_NAME = 260


def _readings(word: str) -> list[str]:
    """The word, then each shorter one that ends where a name could: `sales.csv,` then `sales.csv`."""
    word = word[:_LONGEST_NAME]
    ends = [
        index
        for index, character in enumerate(word)
        if not (character.isascii() and (character.isalnum() or character in "_/\\-"))
    ]
    return [word[:end] for end in [len(word), *reversed(ends)] if end]


def mentioned(prompt: str, variables: Container[str]) -> list[tuple[str, ToolCall]]:
    """Each variable or file that the prompt names and that exists, with the call that fetches it."""
    found: dict[str, ToolCall] = {}
    for straight, curly, word in dict.fromkeys(_MENTION.findall(prompt)):
        for name in _readings(word) if word else [straight or curly]:
            if call := _call_for(name, variables):
                found[name] = call
                break
        if len(found) > MOST_ATTACHMENTS:
            raise UsageError(
                f"The prompt attaches more things with @ than the limit of {MOST_ATTACHMENTS}. "
                "Name the rest without @, and the model reads what it needs."
            )
    return list(found.items())


def fetching(tool: str, /, **arguments: str) -> ToolCall:
    """A call that the prompt asks for, and not the model."""
    return ToolCall(f"attach_{secrets.token_hex(6)}", tool, json.dumps(arguments))


def _call_for(name: str, variables: Container[str]) -> ToolCall | None:
    if re.fullmatch(r"cell:[\w-]+", name, re.ASCII):
        return fetching("ReadNotebook", cell_id=name.removeprefix("cell:"))
    if name in variables:
        return fetching("DescribeData", name=name)
    # A pipe or device too, so that Read says why it is not attached.
    path = os.path.expanduser(name)
    if not os.path.exists(path) or os.path.isdir(path):
        return None
    return fetching("DescribeData", name=name) if is_database(name, {}) else fetching("Read", file_path=name)

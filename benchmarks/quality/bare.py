"""The baseline: the same model in a plain loop with one Python tool. It is told the frame's columns."""

import io
import json
from contextlib import redirect_stdout
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from codeagent_jupyter.core.events import Usage
from codeagent_jupyter.core.messages import Message, ToolCall, ToolMessage, UserMessage
from codeagent_jupyter.core.model import Model, Request, ToolSchema

SYSTEM = (
    "You are a data analyst. The pandas DataFrame `{name}` is already in memory, so read no file. "
    "Its columns are {columns}. Use the python tool to compute the answer, then state it."
)
PYTHON = ToolSchema(
    "python",
    "Run Python code. Returns what it prints, and the value of its last line.",
    {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
)
LONGEST_RESULT = 4_000


async def bare_loop(
    model: Model, name: str, frame: Any, question: str, rounds: int
) -> tuple[list[Message], Usage]:
    shell = InteractiveShell(user_ns={name: frame}, colors="nocolor", xmode="Minimal")
    system = SYSTEM.format(name=name, columns=list(frame.columns))
    messages: list[Message] = [UserMessage(question)]
    usage = Usage()
    for _ in range(rounds):
        reply = await model.complete(Request(system, tuple(messages), (PYTHON,)), lambda event: None)
        usage += reply.usage
        messages.append(reply.message)
        if not reply.message.tool_calls:
            break
        messages += [ToolMessage(call.id, call.name, _run(call, shell)) for call in reply.message.tool_calls]
    return messages, usage


def _run(call: ToolCall, shell: InteractiveShell) -> str:
    try:
        code = json.loads(call.arguments)["code"]
    except (ValueError, KeyError) as error:
        return f"Bad arguments: {error!r}"
    with redirect_stdout(io.StringIO()) as printed:
        shell.run_cell(code)
    return printed.getvalue().replace("Out[0]: ", "")[:LONGEST_RESULT] or "(no output)"

"""One task, by one contender. Each needs a process of its own, since a Shield covers its whole process."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace

from codeagent_jupyter import Agent
from codeagent_jupyter.config.configuration import Configuration
from codeagent_jupyter.config.project import find_project
from codeagent_jupyter.core.events import Usage
from codeagent_jupyter.core.messages import AssistantMessage, Message
from codeagent_jupyter.core.model import Model
from codeagent_jupyter.providers.connections import Connections
from codeagent_jupyter.python_host import PythonHost, log_warnings

from .bare import bare_loop
from .grading import is_right
from .tasks import DATA, HELD_OUT, TASKS, Task

CONTENDERS = {"agent": "The agent", "shield": "The agent, with the Shield on", "bare": "A bare loop"}
MOST_ROUNDS = 8


@dataclass(frozen=True)
class Outcome:
    task: str
    contender: str
    right: bool
    rounds: int
    usage: Usage
    messages: Sequence[Message]


async def configured_model() -> Model:
    configuration = Configuration(find_project())
    return await Connections(configuration.project.home).connect(
        configuration.load(), PythonHost(log_warnings, None)
    )


def attempt(name: str, contender: str) -> Outcome:
    task = next(task for task in (*TASKS, *HELD_OUT) if task.name == name)
    os.environ["MPLBACKEND"] = "agg"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        messages, usage = asyncio.run(_bare(task)) if contender == "bare" else _ours(task, contender)
    replies = [message for message in messages if isinstance(message, AssistantMessage)]
    answered = bool(replies) and not replies[-1].tool_calls
    right = answered and is_right(replies[-1].text, task.expected())
    return Outcome(name, contender, right, len(replies), usage, messages)


async def _bare(task: Task) -> tuple[Sequence[Message], Usage]:
    return await bare_loop(await configured_model(), task.data, DATA[task.data](), task.question, MOST_ROUNDS)


def _ours(task: Task, contender: str) -> tuple[Sequence[Message], Usage]:
    namespace = {task.data: DATA[task.data]()}
    agent = Agent(namespace=namespace, allow=["RunPython"], max_rounds=MOST_ROUNDS, session_storage="none")
    if contender == "shield":
        agent.command(f"protect {task.data}")
    result = agent.run(task.question)
    # As the user reads it, with the variables that a shielded reply names.
    *earlier, last = agent.messages
    return [*earlier, replace(last, text=agent.fill(last.text))], result.usage

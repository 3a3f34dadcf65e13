"""A conversation to be killed. As a program, it forks and kills one for each line of its input."""

import json
import os
import signal
import sys
import time
from pathlib import Path

from codeagent_jupyter import Agent, tool
from codeagent_jupyter.core.events import ToolStarted
from codeagent_jupyter.sessions.reading import NO_RESULT
from tests.support.window import is_summary, last_step, size, step

WINDOW = 4096
PROMPTS = ["First", "Second", "Third"]
STEPS_PER_TURN = 6


def decide(request):
    """A function of the request alone, so that every run is the same."""
    if is_summary(request):
        return f"Notes on {size(request)} tokens."
    done = last_step(request)
    if done % STEPS_PER_TURN == 0 and request["messages"][-1]["role"] == "tool":
        return f"Did {done}."
    numbers = [done + 1, done + 2] if done % STEPS_PER_TURN == 2 else [done + 1]
    return [step(n, "work", at, number=n, why="a reason " * 70) for at, n in enumerate(numbers)]


def make(lost=()):
    """The steps in `lost` answer as one does that was killed."""

    @tool(capability="exec")
    async def work(number: int, why: str) -> str:
        """Do a step."""
        return NO_RESULT if number in lost else f"result {number} " * [3, 60, 400][number % 3]

    return Agent(tools=[work], builtin_tools=False, mode="bypass", max_context_tokens=WINDOW)


class Witness:
    """Notes each call that starts, outside the session."""

    interactive = False

    def __init__(self, path):
        self.file = open(path, "wb", buffering=0)  # noqa: SIM115

    def emit(self, event):
        if isinstance(event, ToolStarted):
            self.file.write(f"{event.call_id}\n".encode())


def talk(agent, host):
    for prompt in PROMPTS:
        assert agent.start(prompt, host).wait().stop_reason == "done"


def kill_one(witness, after_bytes, delay):
    [folder] = Path(os.environ["CODEAGENT_HOME"], "sessions").iterdir()
    before = set(folder.glob("*.jsonl"))
    if not (child := os.fork()):
        try:
            talk(make(), Witness(witness))
            time.sleep(60)
        finally:
            os._exit(1)
    path = None
    while not (path and path.stat().st_size >= after_bytes):
        assert os.waitpid(child, os.WNOHANG) == (0, 0), "The conversation failed."
        time.sleep(0.0005)
        path = path or next(iter(set(folder.glob("*.jsonl")) - before), None)
    time.sleep(delay)
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    return path.stem


if __name__ == "__main__":
    witness = Path(sys.argv[1])
    talk(make(), Witness(witness))  # Imports everything, once.
    for line in sys.stdin:
        print(kill_one(witness, *json.loads(line)), flush=True)

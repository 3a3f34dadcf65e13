"""Stores a long session, or times resuming one: python -m ... store URL BYTES, or resume ID"""

import json
import os
import sys
import time
from pathlib import Path

from codeagent_jupyter import Agent
from codeagent_jupyter.core.messages import AssistantMessage, UserMessage
from codeagent_jupyter.sessions import reading

from ..script import PROMPT
from .ours import new_agent


def store(url: str, size: int) -> tuple[str, int]:
    """Run one real turn, and store it again and again. Returns the session's id and number of messages."""
    agent = new_agent(url)
    agent.run(PROMPT)
    agent.close()
    (path,) = Path(os.environ["CODEAGENT_HOME"]).glob("sessions/*/*.jsonl")
    session = reading.resume(path, agent.project, lambda value: value)
    (turn,) = session.tree.branch
    events = turn.events
    while path.stat().st_size < size:
        earlier = session.tree.branch
        node = session.begin(PROMPT, UserMessage(PROMPT), earlier, kernel=turn.kernel, cell="", notebook="")
        for message in turn.messages[1:]:
            session.add(message)
            if isinstance(message, AssistantMessage):
                session.set_state("measure", turn.state["measure"])
        for event in events:
            session.show(node, event)
    return session.id, len(session.tree.messages)


def resume(session: str) -> tuple[float, int]:
    """Returns the seconds that it took, and the number of messages that came back."""
    agent = Agent()
    start = time.perf_counter()
    agent.command(f"resume {session}")
    return time.perf_counter() - start, len(agent.messages)


if __name__ == "__main__":
    print(json.dumps(store(sys.argv[2], int(sys.argv[3])) if sys.argv[1] == "store" else resume(sys.argv[2])))

"""This package, with its default tools, gate, counting and storage. A second argument is the window."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from codeagent_jupyter import Agent, tool
from codeagent_jupyter.sessions.reading import read

from ..bench import check
from ..script import KEY, MODEL, PROMPT, ledger_page
from .timing import main

_replies: list[str] = []


def new_agent(url: str, window: int | None = None) -> Agent:
    return Agent(
        MODEL,
        base_url=url,
        api_key=KEY,
        tools=[tool(ledger_page, capability="read")],
        allow=[ledger_page.__name__],
        max_rounds=sys.maxsize,
        max_context_tokens=window,
    )


def _connect(url: str) -> Callable[[], str]:
    agent = new_agent(url, *map(int, sys.argv[2:]))

    def converse() -> str:
        agent.command("new")
        _replies.append(agent.run(PROMPT).text)
        return _replies[-1]

    return converse


def _check_stored() -> None:
    """The replies would be the same with storage, counting or pricing off, so read the session files."""
    paths = list(Path(os.environ["CODEAGENT_HOME"]).glob("sessions/*/*.jsonl"))
    check(bool(paths), "No session was stored.")
    for path in paths:
        tree = read(path).tree
        check(bool(tree.state["measure"]["counted"]), "The request was not counted.")
        check(bool(tree.branch[-1].events[-1]["usage"]["cost"]), "The turn was not priced.")
        check(tree.messages[-1].text in _replies, "The turn was not stored to its end.")


if __name__ == "__main__":
    main(_connect)
    _check_stored()

"""A conversation under the Shield in which a scripted model asks queries, and what each side got."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

from codeagent_jupyter import Agent
from codeagent_jupyter.core.events import ToolFinished
from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.hosts import RecordingHost
from tests.support.model_server import ModelServer, calls, says
from tests.support.told import table_in


@dataclass(frozen=True)
class Reply:
    text: str
    """As it stood in the request to the model."""
    shown: list[list[Any]]
    """The rows that the user saw."""
    marks: list[list[Any]]

    @property
    def told(self) -> list[list[Any]]:
        return list(table_in(self.text))


def ask(variables: dict[str, Any], protect: str, queries: Sequence[str], source: str = "") -> list[Reply]:
    with _new_project() as server:
        agent = Agent(namespace=variables, mode="bypass", session_storage="none")
        agent.command(f"protect {protect}")
        replies = []
        for sql in queries:
            server.script(calls("Query", sql=sql, **({"source": source} if source else {})), says("Done."))
            agent.start("Next question", host := RecordingHost()).wait()
            (finished,) = host.of(ToolFinished)
            tables = [each for each in finished.unsent or finished.artifacts if each["kind"] == "table"]
            table = tables[0]["payload"] if tables else {}
            replies.append(Reply(server.tool_results()[-1], table.get("rows", []), table.get("marks", [])))
        return replies


@contextlib.contextmanager
def _new_project() -> Iterator[Any]:
    with (
        ModelServer() as server,
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryDirectory() as project,
        contextlib.chdir(project),
        mock.patch.dict(os.environ, server.environ, CODEAGENT_HOME=home),
    ):
        try:
            yield server
        finally:
            KERNEL.turn_off()

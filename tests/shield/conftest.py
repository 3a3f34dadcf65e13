import json
from dataclasses import dataclass, field

import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.core.events import ToolFinished, ToolOutput, to_json
from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.clinic import clinic, planted
from tests.support.hosts import RecordingHost
from tests.support.model_server import calls, says
from tests.support.turns import take


@pytest.fixture(autouse=True)
def fresh_shield():
    """The Shield belongs to the process, so no test may leave it on for the next."""
    KERNEL.__init__()
    yield
    KERNEL.__init__()


@dataclass
class Bench:
    """An agent in bypass mode, so that only the Shield stands in the way, beside the frame `patients`."""

    server: object
    variables: dict = field(default_factory=lambda: {"patients": clinic()})
    host: RecordingHost = field(default_factory=RecordingHost)

    def __post_init__(self):
        self.planted = planted(self.variables["patients"])
        self.make()

    def make(self, **options):
        self.agent = Agent(namespace=self.variables, **{"mode": "bypass"} | options)
        return self

    def command(self, line, *answers):
        self.host = RecordingHost(*answers, interactive=bool(answers))
        result = self.agent.start_command(line, self.host).wait()
        if result.error:
            raise result.error
        return result.text

    def turn(self, *replies, prompt="Go", answers=()):
        self.server.replies.clear()
        self.server.script(*replies)
        self.host = RecordingHost(*answers, interactive=bool(answers))
        return take(self.agent, self.host, prompt)

    def call(self, tool, /, answers=(), **arguments):
        """What the model is told of one call."""
        result = self.turn(calls(tool, **arguments), says("Done."), answers=answers)
        assert result.stop_reason == "done", result.error
        return self.server.tool_results()[-1]

    def run(self, code, answers=()):
        return self.call("RunPython", answers=answers, code=code)

    def scanned(self, text):
        """What is left of a text that the user writes in a prompt."""
        self.turn(says("Done."), prompt=text)
        return self.server.requests[-1]["messages"][-1]["content"].rpartition("</context>\n\n")[2]

    @property
    def finished(self):
        return self.host.of(ToolFinished)[-1]

    def leaks(self, since=0):
        """The planted values in any request, or in any event of the last turn that could be saved."""
        events = [e for e in self.host.events if not isinstance(e, ToolOutput)]
        kept = [to_json(e) | {"unsent": None, "displays": getattr(e, "displays", None)} for e in events]
        text = json.dumps([self.server.requests[since:], kept], ensure_ascii=False).lower()
        return [value for value in self.planted if value.lower() in text]


@pytest.fixture
def bench(server, project):
    return Bench(server)


@pytest.fixture
def shielded(bench):
    bench.command("protect patients")
    return bench

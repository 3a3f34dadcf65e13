"""Runs Query and DescribeData through a real Agent, as a model would call them."""

from dataclasses import dataclass

from codeagent_jupyter import Agent
from codeagent_jupyter.core.events import Question, ToolFinished
from tests.support.hosts import RecordingHost
from tests.support.model_server import call, says


@dataclass
class Told:
    """One call's outcome. `text` is what the model reads, and `table` what the user sees."""

    status: str
    text: str
    table: dict

    @property
    def rows(self):
        assert self.status == "ok", self.text
        return self.table["rows"]

    @property
    def names(self):
        assert self.status == "ok", self.text
        return [column["name"] for column in self.table["columns"]]


class Analyst:
    """One conversation. A question is denied unless `answers` holds a choice for it."""

    def __init__(self, server, variables, **settings):
        self.server = server
        self.agent = Agent(namespace=variables, **settings)
        self.answers = []
        self.questions = []

    def query(self, sql, source=None):
        return self.queries([sql], source)[0]

    def queries(self, texts, source=None):
        return self.calls([("Query", {"sql": sql} | ({"source": source} if source else {})) for sql in texts])

    def describe(self, name, **more):
        return self.calls([("DescribeData", {"name": name, **more})])[0]

    def calls(self, wanted):
        steps = [call(tool, index, **arguments) for index, (tool, arguments) in enumerate(wanted)]
        ids = [step["choices"][0]["delta"]["tool_calls"][0]["id"] for step in steps]
        self.server.replies.clear()
        self.server.script(says(*steps, finish="tool_calls"), says("Done."))
        self.host = RecordingHost(*self.answers, *["deny"] * len(steps))
        self.answers = []
        self.result = self.agent.start("Go", self.host).wait()
        assert self.result.error is None, self.result.error
        self.questions += self.host.of(Question)
        finished = {event.call_id: event for event in self.host.of(ToolFinished)}
        return [_told(finished[each]) for each in ids]


def _told(event):
    tables = [each["payload"] for each in event.artifacts if each["kind"] == "table"]
    return Told(event.status, event.value, tables[0] if tables else {})

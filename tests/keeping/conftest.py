import json
import re
from pathlib import Path

import pytest

from codeagent_jupyter import Agent
from tests.support.model_server import calls, says


class Analyst:
    """An agent on plain variables, whose model does as it is told."""

    def __init__(self, server, variables):
        self.server, self.variables = server, variables
        self.agent = Agent(namespace=variables, allow=["RunPython", "Query", "Stats"])

    def ask(self, *steps, prompt="Go", answer="Done."):
        """A step is Python, or a tool's name and arguments."""
        steps = [("RunPython", {"code": step}) if isinstance(step, str) else step for step in steps]
        self.server.script(*(calls(tool, **arguments) for tool, arguments in steps), says(answer))
        return self.agent.run(prompt)

    def kept(self, argument=""):
        return re.findall(r"^```python\n(.*?)\n```$", self.agent.command(f"keep {argument}"), re.S | re.M)

    def exported(self):
        self.agent.command("export out.ipynb --replace")
        return json.loads(Path("out.ipynb").read_text())["cells"]


@pytest.fixture
def analyst(project, server):
    return lambda **variables: Analyst(server, variables)

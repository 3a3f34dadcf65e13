import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.scratch.support import obstacle
from tests.support.model_server import calls, says


@pytest.fixture(autouse=True, scope="package")
def confinable():
    if why := obstacle():
        pytest.skip(f"Scratch is not offered here: {why}")


class Trying:
    """An agent with nobody to ask. Calling it has the model call Scratch, and gives the result's text."""

    def __init__(self, server, **settings):
        self.server, self.names = server, {}
        self.agent = Agent(namespace=self.names, **settings)

    def __call__(self, code, **arguments):
        self.server.script(calls("Scratch", code=code, **arguments), says("Done."))
        self.result = self.agent.run("Try it")
        self.told = self.agent.messages[-2]
        return self.told.text

    def define(self, code):
        exec(code, self.names)

    def pid(self):
        return int(self("__import__('os').getpid()").split()[-1])


@pytest.fixture
def trying(project, server):
    made = []

    def make(**settings):
        made.append(Trying(server, **settings))
        return made[-1]

    yield make
    for each in made:
        each.agent.close()


@pytest.fixture
def scratch(trying):
    return trying()

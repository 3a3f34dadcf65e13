import numpy as np
import pandas as pd
import polars as pl
import pytest

from codeagent_jupyter.system.files import write_atomically
from codeagent_jupyter.undo.steps import Step, Steps


class Session:
    """A namespace in which turns and the user's cells take turns."""

    def __init__(self):
        self.names = {"__name__": "__main__", "np": np, "pd": pd, "pl": pl}
        self.steps = Steps()

    def user(self, code):
        self.steps.user_will_run(code)
        exec(code, self.names)
        self.steps.user_ran(code)

    def turn(self, *calls):
        step = Step(self.names, write_atomically)
        for code in calls:
            step.before_running(code)
            exec(code, self.names)
        step.close()
        self.steps.add(step)
        self.steps.user_ran("")

    def undo(self):
        return self.steps.undo()

    def __call__(self, expression):
        return eval(expression, self.names)


@pytest.fixture
def session():
    return Session()


@pytest.fixture(scope="session")
def new_session():
    return Session

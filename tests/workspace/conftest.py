from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from codeagent_jupyter.core.host import NOWHERE
from codeagent_jupyter.core.settings import Project
from codeagent_jupyter.workspace.checkpoint import Checkpoint
from codeagent_jupyter.workspace.history import History
from codeagent_jupyter.workspace.variables import Workspace


class Session:
    """A namespace in which turns and the user's cells take turns."""

    def __init__(self, folder):
        self.names = {"__name__": "__main__", "np": np, "pd": pd, "pl": pl}
        self.history, self.workspace = History("kernel"), Workspace(self.names)
        self.workspace.shell = SimpleNamespace(
            events=SimpleNamespace(register=lambda *_: None),
            history_manager=SimpleNamespace(input_hist_raw=[""]),
        )
        self.project = Project(folder, folder, folder / "home")

    def user(self, code):
        self.history.user_will_run(code)
        exec(code, self.names)
        self.history.user_ran(code)

    def turn(self, *calls):
        """Gives the change set. A call that is a function is what the user does while the turn waits."""
        step = self.history.observe(self.workspace, self.project, NOWHERE)
        step.checkpoint = Checkpoint(self.names, self.project)
        for code in calls:
            if callable(code):
                code()
                continue
            step.checkpoint.before_python(code)
            try:
                exec(code, self.names)
            finally:
                step.checkpoint.files.after_call()
        step.close()
        self.history.add(object(), step)
        self.history.user_ran("")
        return step.changes

    def undo(self):
        return self.history.undo()

    def __call__(self, expression):
        return eval(expression, self.names)


@pytest.fixture
def session(project):
    return Session(project)


@pytest.fixture(scope="session")
def new_session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty")
    return lambda: Session(folder)

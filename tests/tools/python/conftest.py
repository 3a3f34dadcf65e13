import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from codeagent_jupyter.workspace.variables import Workspace
from tests.support.kernel import Kernel
from tests.support.python_calls import run_python

SETUP = f"""
import json as _json, sys as _sys
_sys.path.insert(0, {str(Path(__file__).parents[3])!r})
from codeagent_jupyter.workspace.variables import Workspace as _Workspace
from tests.support.python_calls import run_python as _run_python
_workspace = _Workspace()
"""


class Notebook:
    """A real kernel. Calling it runs the model's code from a cell, as `%%agent` does."""

    def __init__(self, client):
        self.client = client
        self.cell(SETUP, silent=True)

    def cell(self, code, value="None", silent=False):
        """Run a cell. Gives the expression `value` afterwards, and keeps the cell's own `outputs`."""
        messages = []
        self.reply = self.client.execute_interactive(
            code,
            silent=silent,
            user_expressions={"value": f"_json.dumps({value})"},
            output_hook=messages.append,
            stop_on_error=False,
            timeout=120,
        )["content"]
        kinds = ("stream", "display_data", "execute_result", "error", "clear_output")
        self.outputs = [message["content"] for message in messages if message["msg_type"] in kinds]
        if self.reply["status"] == "ok":
            return json.loads(eval(self.reply["user_expressions"]["value"]["data"]["text/plain"]))
        return None

    def __call__(self, code):
        result = self.cell(f"_result = _run_python(_workspace, {code!r})", "_result", silent=True)
        assert self.outputs == []
        return SimpleNamespace(**result)


def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    # Seeing pytest's variable, ipykernel would not watch the file descriptors as it does for users.
    environ = {k: v for k, v in os.environ.items() if k not in ("MPLBACKEND", "PYTEST_CURRENT_TEST")}
    with Kernel(folder, environ | {"IPYTHONDIR": str(folder / "ipython")}) as kernel:
        yield Notebook(kernel.connect().channels)


@pytest.fixture(scope="session")
def notebook(tmp_path_factory):
    yield from started(tmp_path_factory)


@pytest.fixture
def new_notebook(tmp_path_factory):
    yield from started(tmp_path_factory)


@pytest.fixture
def script(project):
    """Runs the model's code with no IPython around it."""
    workspace = Workspace({})
    return lambda code: SimpleNamespace(**json.loads(json.dumps(run_python(workspace, code))))


@pytest.fixture(params=["script", "notebook"])
def run(request):
    return request.getfixturevalue(request.param)

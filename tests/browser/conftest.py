import os

import pytest

from tests.support.jupyterhub import HubLab
from tests.support.lab import Lab, Notebook7

FRONT_END = {"lab": Lab, "notebook": Notebook7, "hub": HubLab}[
    os.environ.get("CODEAGENT_TEST_FRONT_END", "lab")
]


# Not the session: while Playwright is open, its event loop keeps `asyncio.run` from working in other tests.
@pytest.fixture(scope="package")
def running_lab(tmp_path_factory):
    with FRONT_END(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(running_lab):
    """JupyterLab with nothing open, and a scripted `lab.model`. If our JavaScript throws, the test fails."""
    yield running_lab
    running_lab.reset()

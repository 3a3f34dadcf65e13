import os

import pytest

from tests.support.jupyterhub import HubLab


@pytest.fixture(scope="module")
def running_hub(tmp_path_factory):
    if not os.environ.get("CODEAGENT_TEST_JUPYTERHUB"):
        pytest.skip("Set CODEAGENT_TEST_JUPYTERHUB=1, with jupyterhub and configurable-http-proxy installed.")
    with HubLab(tmp_path_factory.mktemp("hub")) as lab:
        yield lab


@pytest.fixture
def hub_lab(running_hub):
    """As `lab`, for a user who has logged in to a hub. It starts with no policy."""
    yield running_hub
    (running_hub.policies / "codeagent-policy.json").unlink(missing_ok=True)
    running_hub.reset()

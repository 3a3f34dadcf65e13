import functools
import os

import pytest

from codeagent_jupyter.providers.table import PROVIDERS
from tests.support.model_server import ModelServer
from tests.support.wire import Client


@pytest.fixture(autouse=True)
def no_provider_variables_and_short_waits(monkeypatch):
    for row in PROVIDERS.values():
        for name in filter(None, (row.url_variable, *row.key_variables)):
            if name in os.environ:
                monkeypatch.delenv(name)
    monkeypatch.setattr("codeagent_jupyter.providers.remote.FIRST_WAIT", 0.001)


@pytest.fixture
def remote():
    """A scripted server that, unlike `server`, is not in the environment."""
    with ModelServer() as running:
        yield running


@pytest.fixture
def other():
    """A second one, which must never get what is meant for `remote`."""
    with ModelServer() as running:
        yield running


@pytest.fixture
def client(home, remote):
    return functools.partial(Client, home, remote)

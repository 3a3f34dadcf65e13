import gc
import os
import signal
import tempfile
from pathlib import Path

import pytest

from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.home import stand_in_home
from tests.support.model_server import ModelServer

PROVIDER_PREFIXES = (
    "CODEAGENT_",
    "OPENAI_",
    "ANTHROPIC_",
    "OLLAMA_",
    "AWS_",
    "AZURE_",
    "GOOGLE_",
    "CLOUD_ML_",
)
# No credential chain asks a metadata address, and no test reaches the developer's keyring or gcloud login.
NO_AMBIENT_CREDENTIALS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "CLOUDSDK_CONFIG": os.devnull,
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
}


def pytest_configure():
    gc.set_threshold(50_000)
    # What a test starts gets support/startup/sitecustomize.py.
    paths = [str(Path(__file__).parent / "support/startup"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def pytest_collection_finish():
    """What collection imported stays to the end, and each full search of it for garbage takes a second."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A job that a script puts in the background ignores SIGINT, and so would all that it starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def blank_home():
    """No test, and no kernel that one starts, sees the developer's own skills."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name, value in (stand_in_home(folder) | NO_AMBIENT_CREDENTIALS).items():
            patch.setenv(name, value)
        yield folder


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the developer's own settings or keys."""
    for name in list(os.environ):
        ours = name.startswith("CODEAGENT_TEST_")
        if not ours and (name.startswith(PROVIDER_PREFIXES) or name.endswith("_API_KEY")):
            monkeypatch.delenv(name)
    for name, value in NO_AMBIENT_CREDENTIALS.items():
        monkeypatch.setenv(name, value)
    # Not `mktemp`, which lists every earlier test's folder to number the next.
    path = Path(tempfile.mkdtemp(prefix="home", dir=tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("CODEAGENT_HOME", str(path))
    return path


@pytest.fixture(autouse=True)
def shield_is_off_afterwards():
    """The Shield belongs to the process, so one test's would bind the next."""
    yield
    KERNEL.turn_off()


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project, as the working folder."""
    root = tmp_path / "project"
    (root / ".codeagent").mkdir(parents=True)
    monkeypatch.chdir(root)
    return root.resolve()


@pytest.fixture
def server(monkeypatch):
    """A scripted model on loopback, set as the model in the environment."""
    with ModelServer() as running:
        for name, value in running.environ.items():
            monkeypatch.setenv(name, value)
        yield running

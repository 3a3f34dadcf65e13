import pytest

from codeagent_jupyter.shield.scan import FrameIndex, Scanner, classify
from tests.support.clinic import clinic


def indexed(frame, name="df", k=5, **options):
    return FrameIndex.build(name, frame, classify(frame, k), k, **options)


def protect(released=None, **frames):
    return Scanner([indexed(frame, name) for name, frame in frames.items()], released=released)


@pytest.fixture(scope="session")
def patients():
    return clinic()


@pytest.fixture(scope="session")
def scanner(patients):
    return protect(patients=patients)

import pytest

from tests.support.queries import Analyst


@pytest.fixture
def analyst(server, project):
    """`analyst(variables, **settings)` starts a conversation in an empty project."""
    return lambda variables=None, **settings: Analyst(server, variables or {}, **settings)

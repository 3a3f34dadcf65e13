from types import SimpleNamespace

import pytest

from codeagent_jupyter.core.events import Option, Question
from codeagent_jupyter.core.host import Answer
from codeagent_jupyter.render.asking import typed_answer

APPROVAL = Question(
    "Run it?", (Option("allow", "Allow"), Option("deny", "Deny", input="line")), approval=True
)


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        (" Yes ", Answer("allow")),
        ("allow", Answer("allow")),
        ("\uff59", Answer("allow")),
        ("no, too slow", Answer("deny", "too slow")),
        ("n\u3000太慢", Answer("deny", "太慢")),
        ("n\uff0c太慢", Answer("deny", "太慢")),
        ("y but not now", None),
        ("y\uff0c但是等等", None),
        ("", None),
    ],
)
def test_an_approval_as_it_is_typed_on_any_keyboard(typed, answer):
    assert typed_answer(APPROVAL, SimpleNamespace(read=lambda prompt: typed, say=print)) == answer

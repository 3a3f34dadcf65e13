import os
import signal
from contextlib import suppress

import pytest

from codeagent_jupyter.keeping.failures import NOT_REPEATED, completed, from_traceback
from codeagent_jupyter.tools.python.interpreter import Interpreter


def run(*calls, stored=False):
    """With `stored`, a failure is known only by its traceback, as in a session of the first release."""
    namespace, ran = {}, []
    interpreter = Interpreter(namespace, None)
    for code in calls:
        with suppress(KeyboardInterrupt):
            result = interpreter.run(code, lambda text: None, os.environ)
        failure = interpreter.failure
        if (not failure and result.is_error) or (stored and failure):
            shown = result.artifacts[-1]["payload"]
            failure = from_traceback(shown["name"], shown["traceback"])
        ran += filter(None, [completed(code, failure) if failure else code])
    plain = (int, str, list, dict, tuple)
    state = {n: v if isinstance(v, plain) else type(v) for n, v in namespace.items() if n[0] != "_"}
    return ran, state, result


@pytest.mark.parametrize(
    ("calls", "cell"),
    [
        (["a = 1  # one\n\nb = 2", "print(a)"], "a = 1  # one\n\nb = 2\n\nprint(a)"),
        (["a = 1  # one\n# next\nb = nope\nc = 3", "b = 2"], "a = 1  # one\n\nb = 2"),
        (["a = 'é'; b = nope; c = 3"], "a = 'é'"),
        (["a = 1\nb = (", "c = 1"], "c = 1"),
        (["\r\n    a = 1\r\n    b = 2\r\n    nope", ">>> c = 3\n>>> nope"], "a = 1\nb = 2\n\nc = 3"),
        (["a = 1\na  # not shown\nnope"], "a = 1\na;  # not shown"),
        (["a = 1\n@nope\ndef f(): pass"], "a = 1"),
        (["a = 1\nexit()\nb = 2"], "a = 1"),
        (["a = []\na.append(nope)"], "a = []"),
        (
            ["%time a = 1\nb = !echo hi\nif a:\n    !true\nnope"],
            "%time a = 1\nb = !echo hi\nif a:\n    !true",
        ),
        (["%%time\na = 1"], "%%time\na = 1"),
        (["a = 1\n%nosuchmagic\nb = 2"], "a = 1"),
        (["import asyncio\nawait asyncio.sleep(0)\nnope"], "import asyncio\nawait asyncio.sleep(0);"),
        (["s = '''\nget_ipython().system('ls')\n'''"], "s = '''\nget_ipython().system('ls')\n'''"),
    ],
)
def test_the_cell_holds_what_completed(project, calls, cell):
    ran, state, _ = run(*calls)
    assert "\n\n".join(ran) == cell
    assert run(*ran)[1] == state


@pytest.mark.parametrize(
    "calls",
    [
        ["a = []\nfor n in (2, 1, 0, 4):\n    a.append(2 // n)\nb = 1", "c = len(a)"],
        ["if True:\n    s = '''one\n  two'''\n    %time t = 1\n    {}['k']"],
        ["a = []\ndef load():\n    a.append(1)\n    raise ValueError\nb = load()"],
        ["class Mine(KeyError): pass\nwith open('f', 'w') as f:\n    a = 1\n    raise Mine"],
        ["import json, no_such_module"],
        ["a = [1, 0, 2]\nb = [1 // a.pop() for _ in range(3)]"],
        ["a = [1]; a.append(2); nope; a.append(3)"],
        ["a = []\ndef grow():\n    a.append(1)\nprint(grow(), nope)"],
        ["a = b = 1\ndel a, nope, b"],
        ["%%time\na = 1\nnope", "b = a"],
        ["a = 1", "%%time\nb = a", "c = b"],
    ],
)
@pytest.mark.parametrize("stored", [False, True])
def test_a_statement_that_failed_half_way_leaves_the_same_state(project, calls, stored):
    ran, state, _ = run(*calls, stored=stored)
    _, again, result = run(*ran)
    assert again == state
    assert not result.is_error
    assert NOT_REPEATED not in str(ran)


@pytest.mark.parametrize("ending", [f"signal.raise_signal({signal.SIGINT.value})", "exit()", "input()"])
def test_what_cannot_be_repeated_is_a_comment(project, ending):
    ran, _, _ = run("pass", f"import signal\nfor n in range(3):\n    {ending}")
    assert ran == ["pass", f"import signal\n{NOT_REPEATED}\n# for n in range(3):\n#     {ending}"]

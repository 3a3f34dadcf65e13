"""RunPython, in a real kernel and with no IPython."""

import subprocess
import sys

import pytest

from tests.support.python_calls import STOP
from tests.support.tool_calls import ends

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and signals")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print('a'); 1 + 1", "a\n2"),
        ("1\n'last'", "'last'"),
        ("print('a')\n1 + 1;", "a"),
        ("x = 1", "The code ran and printed nothing."),
        ("\ufeffx = 3\r\nx", "3"),
        ("  x = 4\n  x", "4"),
        ("import sys; print('a'); print('b', file=sys.stderr); print('c')", "a\nb\nc"),
        ("import sys; sys.stdout.buffer.write('é'.encode());", "é"),
        ("print('\\x1b[31mred\\x1b[0m 1%\\r2%\\rdone')", "done"),
        ("print('\\ud800')", "\\ud800"),
        ("display(1, 'a'); print('b')", "1\n'a'\nb"),
        ("from IPython.display import clear_output\nprint('a'); clear_output(); print('b')", "b"),
        ("import threading as t\nw = t.Thread(target=print, args='a'); w.start(); w.join()", "a"),
        ("import asyncio\nawait asyncio.sleep(0, 5)", "5"),
        ("import asyncio\nawait asyncio.gather(asyncio.sleep(0, 1), asyncio.sleep(0, 2))", "[1, 2]"),
        ("%env MAGIC=on\nimport os; os.environ.pop('MAGIC')", "env: MAGIC=on\n'on'"),
        ("%%capture kept\nprint('a')", "The code ran and printed nothing."),
        ("%matplotlib inline\n1", "1"),
        ("import sys; print('a'); sys.exit(0); print('b')", "a"),
        ("print('a'); exit(); print('b')", "a"),
        ("def f(): return y\ny = 6\n[f() for _ in 'a']", "[6]"),
        ("from dataclasses import dataclass\n@dataclass\nclass P: x: 'int'\nP(1)", "P(x=1)"),
    ],
)
def test_what_the_model_reads(run, code, expected):
    result = run(code)
    assert (result.value, result.is_error) == (expected, False)


@posix
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("word = 'hi'\n!echo {word}; echo no >&2; exit 3", "hi\nno\n[exit status 3]"),
        ("def f(word):\n    lines = !echo {word}\n    return lines\nf('a')", "['a']"),
        ("!cat", "The code ran and printed nothing."),
        ("%%sh\necho a", "a"),
        ("import os; print('a'); os.system('echo b'); os.write(2, b'c\\n'); print('d')", "a\nb\nc\nd"),
        ("import subprocess; subprocess.run(['echo', 'a']);", "a"),
        ("import ctypes; ctypes.CDLL(None).puts(b'from C');", "from C"),
    ],
)
def test_commands_and_file_descriptors(run, code, expected):
    assert run(code).value == expected


@posix
@pytest.mark.parametrize(
    "code", ["!printenv WITHHELD || echo absent", "x = !printenv WITHHELD || echo absent\nx"]
)
def test_a_command_gets_no_secrets(run, code):
    run("import os; os.environ['WITHHELD'] = 'secret'")
    try:
        assert "absent" in run(code).value
    finally:
        run("del os.environ['WITHHELD']")


def test_timing_magics_and_help(run):
    assert "Wall time" in run("%%time\ntimed = 7").value
    assert run("timed").value == "7"
    assert "Return the number of items" in run("len?").value


def test_a_log_handler_made_in_one_call_works_in_the_next(run):
    run("import logging; log = logging.Logger('mine'); log.addHandler(logging.StreamHandler())")
    assert run("log.warning('a later call')").value == "a later call"


def test_output_arrives_while_the_code_runs(run):
    result = run("print('first')\nprint(_seen.wait(60))")
    assert result.live == "first\nTrue\n"


def test_100_mb_of_output_keeps_both_ends_and_little_else(run):
    result = run("print('start')\nfor _n in range(10_000): print('x' * 9_999)\nprint('end')")
    assert result.value.startswith("start\n") and result.value.endswith("\nend")
    assert "[… 99,604,010 characters left out …]" in result.value
    assert len(result.artifacts[0]["payload"]["text"]) < 21_000
    assert len(result.live) < 5_000_000


def test_an_error_shows_the_models_lines_and_not_the_librarys(run):
    result = run("import json\n\ndef load(text):\n    return json.loads(text)\n\nprint('a')\nload('{')")
    printed, first, second, message, advice = result.value.splitlines()
    assert (printed, first, second) == ("a", "Line 7: load('{')", "Line 4, in load: return json.loads(text)")
    assert message.startswith("JSONDecodeError: Expecting")
    assert advice.startswith("Changes made before the error remain. Call RunPython again")
    assert result.is_error
    assert [artifact["kind"] for artifact in result.artifacts] == ["text", "error"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print('ran')\nif x", "Line 2: if x\nSyntaxError"),
        ("```python\n1\n```", "without ``` fences"),
        ("print(len([1])", "Split that line into short steps"),
        ("import sys; sys.exit(2)", "SystemExit: 2"),
        ("input('Name? ')", "cannot read the keyboard"),
        ("import getpass; getpass.getpass()", "cannot read the keyboard"),
        ("breakpoint()", "cannot read the keyboard"),
        ("%nonesuch", "Line magic function `%nonesuch` not found"),
        ("%%time\n1 / 0", "ZeroDivisionError"),
        ("import asyncio\nawait asyncio.sleep(0)\n1 / 0", "Line 3: 1 / 0\nZeroDivisionError"),
        ("def f(): f()\nf()", "RecursionError"),
        ("raise ValueError('x' * 10**6)", "characters left out"),
        ("raise ValueError('a') from OSError('b')", "Caused by OSError: b"),
        ("class R:\n  def __repr__(self): 1 / 0\nR()", "ZeroDivisionError"),
        ("import pandas\nd = pandas.DataFrame({'Mass': [1]})\nd['mass']", "Did you mean 'Mass'?"),
        ("import polars\nd = polars.DataFrame({'Mass': [1]})\nd['mass']", "The columns of d are: Mass."),
        ("import pandas\nsales = pandas.DataFrame({'a': [1]})\nimport sales", "sales is a dataframe"),
        ("import pandas\npandas.DataFrame({'Unnamed: 0': [1]}).pipe(lambda d: d.price)", "are: Unnamed: 0."),
        ("total = 1\ntotl", "Did you mean 'total'?"),
        ("import matplotlib.pyplot as p\np.scatter([1], [1], c=['Adelie'])", "draw each group"),
        ("sns.histplot()", "Add `import seaborn as sns` first."),
    ],
)
def test_errors_are_short_and_say_what_to_do(run, code, expected):
    result = run(code)
    assert result.is_error and expected in result.value
    assert len(result.value) < 2_300 and "ran\n" not in result.live


def test_asyncio_run_works_in_a_script_and_gets_advice_in_a_kernel(script, new_notebook):
    """In a shared kernel, the warning about its coroutine would turn up in a later test."""
    code = "import asyncio\nasyncio.run(asyncio.sleep(0, 5))"
    assert script(code).value == "5"
    assert "Use `await`" in new_notebook(code).value


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_printed_frame_shows_every_column(run, library):
    run(f"import {library}\nwide = {library}.DataFrame({{f'c{{n}}': [n] for n in range(40)}})")
    assert "c20" in run("print(wide)").value


@posix
@pytest.mark.parametrize(
    "waiting",
    [
        f"print({STOP!r})\nwhile True: pass",
        f"print({STOP!r})\nawait asyncio.sleep(100)",
        f"try: print({STOP!r}); time.sleep(100)\nexcept: pass",
        f"%time print({STOP!r}); time.sleep(100)",
        f"!echo '{STOP}'; sleep 100",
    ],
)
def test_stop_ends_the_code_and_the_next_call_works(run, waiting):
    assert run(f"import asyncio, time\nreached = 1\n{waiting}\nreached = 2").stopped
    assert run("await asyncio.sleep(0)\nreached").value == "1"


@posix
def test_stop_ends_what_a_command_started(run):
    result = run(f"!sleep 100 & echo $! '{STOP}'; wait")
    assert ends(int(result.live.split()[0]))


def test_the_notebooks_history_is_untouched(notebook):
    state = "[In, list(Out), _, __, _i, get_ipython().execution_count]"
    before = notebook.cell("41 + 1", state)
    count = notebook.reply["execution_count"]
    for code in ("made = 5\nmade", "1 / 0", "%%time\n3", "%%capture\n4", "for _ in range(2): pass"):
        notebook(code)
    assert notebook.cell("", state, silent=True) == before
    notebook.cell("print(made); display(1); 2")
    assert notebook.reply["execution_count"] == count + 1
    assert sorted(str(o.get("text") or o["data"]["text/plain"]).strip() for o in notebook.outputs) == list(
        "125"
    )


def test_the_users_cells_and_last_error_are_told_once(notebook):
    notebook.cell("", "_workspace.changes()", silent=True)
    notebook.cell("rate = 0.5")
    notebook.cell("{}['year']")
    told = notebook.cell("", "_workspace.changes()", silent=True)
    assert "- rate: float" in told and "```python\nrate = 0.5\n```" in told
    assert told.endswith("The user's last error: KeyError: 'year'")
    assert notebook.cell("", "_workspace.changes()", silent=True) == ""


def test_a_program_is_left_as_it_was(project):
    program = """
import builtins, os, sys
import pandas
from codeagent_jupyter.workspace.variables import Workspace
from tests.support.python_calls import run_python
def state():
    width = pandas.get_option("display.width")
    hooks = sys.stdout, sys.stdin, sys.excepthook, sys.modules["__main__"]
    return hooks, {*vars(builtins)}, {**os.environ}, width
before = state()
result = run_python(Workspace({}), "import matplotlib.pyplot as plt; plt.plot([1]); plt.show(); print('in')")
import IPython
print(len(result["images"]), state() == before, IPython.get_ipython())
"""
    root = __file__.rpartition("tests")[0]
    done = subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1 True None\n", "")

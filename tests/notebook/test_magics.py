import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codeagent_jupyter.core.errors import UsageError
from codeagent_jupyter.core.settings import MODES
from codeagent_jupyter.notebook.magics import FLAGS, USAGE, Flags, parse_flags
from tests.support.model_server import Fails, calls, says


def test_loading_imports_nothing_heavy(project):
    code = """
import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
before = set(sys.modules)
shell.run_line_magic("load_ext", "codeagent_jupyter")
assert shell.find_cell_magic("agent") and shell.find_line_magic("agent")
added = {name.partition(".")[0] for name in set(sys.modules) - before}
print(sorted(added - sys.stdlib_module_names - {"IPython"}), "codeagent_jupyter.agent" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "['codeagent_jupyter'] False\n", done.stderr


@pytest.mark.parametrize(
    "prompt",
    ["Is {x} or $x the {{price}}?", ">>> x = 1\n... y\nWhy?", "In [1]: x\n\n  %time !ls \\", "  é 😀"],
)
def test_the_prompt_goes_as_typed(page, model, prompt):
    model.script(says("Yes."))
    page.run("x = 'expanded'")
    assert page.run(f"%%agent\n{prompt}").status == "ok"
    assert prompt in model.requests[0]["messages"][-1]["content"]


def test_a_question_after_one_percent_sign_is_pointed_to_the_cell_magic(page, model):
    assert "%%agent" in page.run("%agent What is len?").errors[0][0]


def test_flags_and_commands_are_not_expanded(page, model):
    model.script(says("Yes."))
    page.run("x = 'expanded'")
    page.run("%%agent --model a{x}$x\nHi")
    assert model.requests[0]["model"] == "a{x}$x"
    assert "`{x}$x`" in page.run("%agent {x}$x").errors[0][0]


@pytest.mark.parametrize("code", ["%%agent", "%%agent\n \n", "%%agent --fast\nHi", "%%agent what is this?"])
def test_misuse_gets_one_usage_line(page, model, code):
    cell = page.run(code)
    [[line]] = cell.errors
    assert line.endswith(USAGE)
    assert (cell.status, len(cell.outputs), model.requests) == ("error", 1, [])


def test_flags_hold_for_one_turn_and_the_conversation_goes_on(page, model):
    model.script(
        calls("RunPython", code="x = 6 * 7"), says("Set."), calls("RunPython", code="y = 1"), says("No.")
    )
    page.run("%%agent --mode bypass --out result\nSet x")
    assert page.value("x, result.text, result.stop_reason") == "(42, 'Set.', 'done')"
    cell = page.start("%%agent\nSet y")
    cell.click("deny")
    assert cell.finish().status == "ok"
    assert "Set x" in str(model.requests[-1]["messages"])


@pytest.mark.parametrize("client", ["page", "console"])
def test_a_failed_turn_fails_the_cell_with_one_message(request, model, client):
    client = request.getfixturevalue(client)
    model.script(Fails(401, "Wrong \x1b[2Jkey"), says("Better."))
    client.run("result = 'stale'")
    cell = client.run("%%agent --out result\nHi")
    assert [output["output_type"] for output in cell.outputs] == ["error"]
    [[message]] = cell.errors
    assert "CODEAGENT_API_KEY" in message
    assert "\x1b" not in message
    assert client.value("result.stop_reason") == "'error'"
    assert client.run("%%agent\nAgain").status == "ok"


def test_a_failure_that_came_from_an_exception_group_has_no_traceback(page):
    cell = page.run("""
from unittest.mock import patch
from codeagent_jupyter import AgentError
error = AgentError("No server.")
error.__context__ = ExceptionGroup("Every address failed", [OSError()])
with patch.object(current_agent(), "start", side_effect=error):
    get_ipython().run_cell_magic("agent", "", "Hi")
""")
    assert (cell.errors, cell.printed) == ([["No server."]], "")


def test_a_command_shows_its_answer_with_no_widget(page):
    cell = page.run("%agent help")
    [shown] = cell.displays
    assert "%agent status" in shown["text/plain"]
    assert "comm_open" not in [message["msg_type"] for message in cell.messages]


def test_the_models_code_cannot_run_a_command(page, model):
    model.script(calls("RunPython", code="%agent mode bypass"), says("Oh."))
    cell = page.start("%%agent\nGo")
    cell.click("allow")
    cell.finish()
    assert "middle of a turn" in model.tool_results()[0]
    assert "`default`" in page.value("current_agent().command('mode')")


def test_nobody_is_asked_about_code_that_capture_hides(page, model):
    model.script(calls("RunPython", code="x = 1"), says("Oh."))
    cell = page.run("%%capture\n%%agent\nGo")
    assert (cell.status, cell.prompts, cell.outputs) == ("ok", [], [])
    assert "nobody could be asked" in model.tool_results()[0]


@pytest.mark.parametrize(
    ("code", "match"), [("%agent sta", "status"), ("%agent mode by", "bypass"), ("%%agent --o", "--out")]
)
def test_tab_completes(page, code, match):
    assert match in page.complete(code)


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ("", Flags()),
        ("--mode=plan --out r", Flags("plan", None, "r")),
        (r"--model 'local:C:\My models\#1.gguf'", Flags(model=r"local:C:\My models\#1.gguf")),
        (r"--model local:C:\a=b.gguf", Flags(model=r"local:C:\a=b.gguf")),
        ("--out \ufb01t", Flags(out="fit")),
    ],
)
def test_flags(line, flags):
    assert parse_flags(line) == flags


@pytest.mark.parametrize(
    "line",
    ["--mode", "--mode yolo", "--mod plan", "--out 1x", "--out class", "--model 'a", "--out a --out b"],
)
def test_bad_flags(line):
    with pytest.raises(UsageError, match="Usage: %%agent"):
        parse_flags(line)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from([*FLAGS, *MODES, "=", "'", '"', "\\"]) | st.text(max_size=6), max_size=6))
def test_any_flag_line_gives_valid_flags_or_one_usage_line(words):
    line = " ".join(words)
    try:
        flags = parse_flags(line)
    except UsageError as error:
        assert str(error).endswith(USAGE)
        assert "\n" not in str(error)
    else:
        assert flags.mode is None or (flags.mode in MODES and "--mode" in line)
        assert flags.out is None or flags.out.isidentifier()

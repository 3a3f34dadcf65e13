"""An outside agent's calls, through a real `codeagent mcp` to a real kernel."""

import asyncio
import json
import os
import re
import shlex
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import tomllib
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from codeagent_jupyter import Agent, AgentError
from codeagent_jupyter.serve.registry import ServingKernel, file_of, serving_kernels
from codeagent_jupyter.serve.stdio import Choice, Unreachable
from codeagent_jupyter.system.files import write_json
from tests.support.clinic import clinic, planted
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, says
from tests.support.outside_agent import CODEAGENT, OutsideAgent, text_of
from tests.support.panel_page import Page

BLOCKS = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\nos.remove('go')\n"


def said(client, command):
    return eval(client.value(f"__import__('codeagent_jupyter').current_agent().command({command!r})"))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder, home, config = (tmp_path_factory.mktemp(name).resolve() for name in ("project", "home", "config"))
    (folder / ".codeagent").mkdir()
    own = {"JPY_SESSION_NAME": str(folder / "study.ipynb"), "JUPYTER_CONFIG_PATH": str(config)}
    with ModelServer() as model, Kernel(folder, kernel_environ(home, model) | own) as kernel:
        kernel.connect().run("%load_ext codeagent_jupyter")
        yield SimpleNamespace(folder=folder, home=home, config=config, model=model, kernel=kernel)


@pytest.fixture
def served(shared):
    """A kernel that Lab's page has had serve, and an outside agent that is connected to it."""
    page = Page(shared.kernel, {"first": "x = 1"})
    assert page.client.run("%agent new\n%agent mode default\nx = 1\n%agent serve").status == "ok"
    with OutsideAgent(shared.home, shared.folder) as outside:
        yield SimpleNamespace(**vars(shared), page=page, cells=page.client, outside=outside)
    (shared.home / "settings.json").unlink(missing_ok=True)
    shared.kernel.disconnect_all()


def allowed(served, tool, /, **arguments):
    key = served.outside.start(tool, **arguments)
    served.page.click("allow")
    ends = len(served.page.events("end"))
    served.page.wait(lambda: len(served.page.events("end")) > ends)
    return served.outside.result(key)


def test_a_call_is_approved_in_the_notebook_and_is_then_a_turn_like_any_other(served):
    outside, page = served.outside, served.page
    tools = outside.tools()
    assert {"UseNotebook", "RunPython", "Query", "AddCells"} <= tools.keys()
    assert not tools.keys() & {"Agent", "AskUser", "Skill", "Remember"}
    assert [tools[name]["annotations"]["readOnlyHint"] for name in ("Query", "RunPython")] == [True, False]
    assert re.search(r"(?s)- x: .*study\.ipynb", outside.says("UseNotebook"))

    key = outside.start("RunPython", code="x += 41\nprint(x)")
    question = page.question()
    outside.wait_for_progress("user's answer")
    assert question["title"] == "Tester: Allow RunPython?"
    assert "turn" not in [option["id"] for option in question["options"]]
    page.click("allow", question)
    assert outside.result(key) == {"content": [{"type": "text", "text": "42"}], "isError": False}

    key = outside.start("RunPython", code="x = 0")
    page.click("deny", text="not now")
    assert outside.result(key)["isError"] and "not now" in text_of(outside.result(key))

    served.cells.run("fresh = [1, 2]")
    assert "- fresh: " in outside.says("Query", sql="SELECT 1")
    assert "3 calls so far, from Tester" in said(served.cells, "status")
    said(served.cells, "export done.ipynb --no-run")
    assert "x += 41" in (served.folder / "done.ipynb").read_text()
    [session] = served.home.glob("sessions/*/*.jsonl")
    assert "Tester calls RunPython" in session.read_text()

    served.model.script(says("It added 41."))
    page.say("What did it do?")
    assert served.model.tool_results()[0] == "42"


def test_undo_takes_back_the_last_change_however_many_looks_followed(served):
    allowed(served, "RunPython", code="x = 2")
    for _ in range(7):
        assert not served.outside.call("DescribeData", name="x")["isError"]
    assert "Restored" in said(served.cells, "undo")
    assert served.cells.value("x") == "1"
    assert "no turn" in said(served.cells, "undo")


def test_it_can_add_cells_to_the_notebook(served):
    key = served.outside.start("AddCells", cells=[{"cell_type": "code", "source": "y = x + 1"}])
    served.page.click("allow")
    served.page.wait(lambda: served.page.events("end"))
    assert not served.outside.result(key)["isError"]
    assert "y = x + 1" in served.page.cells.values() and served.cells.value("y") == "2"


def test_rules_hooks_and_the_secrets_filter_bind_it(served):
    hook = {"matcher": "Glob", "hooks": [{"command": "echo no globbing >&2; exit 2"}]}
    settings = {"permissions": {"deny": ["Bash"], "allow": ["RunPython"]}, "hooks": {"PreToolUse": [hook]}}
    (served.home / "settings.json").write_text(json.dumps(settings))
    outside = served.outside
    assert "Bash" not in outside.tools()
    assert "Denied" in outside.says("Bash", command="touch made")
    assert not (served.folder / "made").exists()
    assert "no globbing" in outside.says("Glob", pattern="*")
    assert "Denied" in outside.says("Agent", prompt="Do it")
    key = outside.says("RunPython", code="import os\nprint('key', os.environ['CODEAGENT_API_KEY'])")
    assert key.startswith("key ") and "scripted-key" not in key
    assert outside.call("RunPython", cod="1")["isError"]
    assert "limit" in outside.says("RunPython", code="#" * 1_000_001)
    assert outside.says("RunPython", code="raise ValueError(chr(0xD800))").encode()


def test_auto_mode_asks_since_there_is_no_prompt_to_review_against(served):
    served.cells.run("%agent mode auto")
    sent = len(served.model.requests)
    assert not allowed(served, "RunPython", code="x = 3")["isError"]
    assert len(served.model.requests) == sent


def test_a_call_waits_for_a_running_cell_even_one_that_fails_but_the_tools_are_listed(served):
    cell = served.cells.start(f"print('begun', flush=True)\n{BLOCKS}x = 'after'\n1 / 0")
    cell.wait(lambda: cell.printed)
    key, dropped = (
        served.outside.start("DescribeData", name="x"),
        served.outside.start("RunPython", code="x = 0"),
    )
    served.outside.wait_for_progress("Waiting for the kernel")
    served.outside.cancel(dropped)
    assert "RunPython" in served.outside.tools()
    (served.folder / "go").touch()
    assert "after" in text_of(served.outside.result(key))
    assert served.cells.value("x") == "'after'" and not served.page.events("question")


@pytest.mark.parametrize("how", ["cancel", "hang up"])
def test_a_client_that_leaves_an_approval_frees_the_kernel_and_nothing_runs(served, how):
    with OutsideAgent(served.home, served.folder) as leaving:
        key = leaving.start("RunPython", code="x = 'ran'")
        question = served.page.question()
        leaving.cancel(key) if how == "cancel" else leaving.hang_up()
        [end] = served.page.wait(lambda: served.page.events("end"))
        served.page.click("allow", question)
        assert "cancelled" in end["message"] and served.cells.value("x") == "1"
    assert not any(each.get("id") == key for each in leaving.received)


def test_running_code_is_stopped_by_a_cancel_and_by_jupyter(served):
    served.cells.run("%agent mode bypass")
    for stop in (served.outside.cancel, lambda _: served.kernel.interrupt()):
        seen = len(served.page.events("tool_output"))
        key = served.outside.start("RunPython", code=f"print('begun', flush=True)\n{BLOCKS}x = 0")
        served.page.wait(lambda seen=seen: len(served.page.events("tool_output")) > seen)
        stop(key)
        assert served.cells.value("x") == "1"
    assert "user stopped" in text_of(served.outside.result(key))


def test_without_the_panel_calls_are_shown_and_asked_under_the_cell(served):
    cell = served.kernel.connect(widgets=True).run("%agent serve")
    key = served.outside.start("RunPython", code="x = 5")
    cell.click("allow")
    assert not served.outside.result(key)["isError"]
    cell.wait(lambda: "x = 5" in str(cell.displays))

    served.cells.run("from codeagent_jupyter.notebook import live\nlive.PATIENCE_SECONDS['unknown'] = 0.05")
    cell = served.kernel.connect().run("%agent serve")
    key = served.outside.start("RunPython", code="x = 6")
    cell.type("n")
    assert "said no" in text_of(served.outside.result(key))

    served.kernel.connect().run("%agent serve", allow_stdin=False)
    assert "nobody could be asked" in served.outside.says("RunPython", code="x = 6")
    assert served.cells.value("x") == "5"


def test_only_this_user_can_reach_the_socket_and_off_removes_it(served):
    [kernel] = serving_kernels(served.home)
    for path in (kernel.address, os.path.dirname(kernel.address), *served.home.glob("serving/*")):
        assert stat.S_IMODE(os.stat(path).st_mode) & 0o077 == 0
    served.outside.call("UseNotebook")

    cell = served.cells.start(f"print('begun', flush=True)\n{BLOCKS}%agent serve off")
    cell.wait(lambda: cell.printed)
    key = served.outside.start("RunPython", code="x = 0")
    served.outside.wait_for_progress("Waiting for the kernel")
    served.outside.tools()
    (served.folder / "go").touch()
    assert "stopped serving" in text_of(served.outside.result(key))
    assert cell.finish().status == "ok" and "Serving" not in said(served.cells, "status")
    assert not os.path.exists(os.path.dirname(kernel.address)) and not serving_kernels(served.home)
    assert "%agent serve" in served.outside.says("Query", sql="SELECT 1")


@pytest.mark.parametrize("policy", ['{"serve": false}', '{"allowedEndpoints": ["https://example.org"]}', "{"])
def test_a_policy_closes_a_kernel_that_is_already_serving(served, policy):
    (path := served.config / "codeagent-policy.json").write_text(policy)
    try:
        result = served.outside.call("DescribeData", name="x")
        assert result["isError"] and path.name in text_of(result)
        assert [*served.outside.tools()] == ["UseNotebook"]
        assert served.cells.run("%agent serve").status == "error"
    finally:
        path.unlink()


def test_the_official_client_can_use_it_by_the_line_that_is_printed(served):
    from mcp import Client, StdioServerParameters

    lines = re.findall(r"^(\w+) mcp add (.*)", said(served.cells, "serve"), re.MULTILINE)
    assert [agent for agent, _ in lines] == ["claude", "codex", "copilot", "gemini"]
    program, *arguments = shlex.split(lines[0][1].partition(" -- ")[2])

    async def use():
        async with Client(StdioServerParameters(command=program, args=arguments)) as client:
            return await client.list_tools(), await client.call_tool("Query", {"sql": "SELECT 6 * 7 AS n"})

    listing, result = asyncio.run(use())
    assert "Query" in [tool.name for tool in listing.tools] and "42" in result.content[0].text


def test_under_the_shield_no_row_leaves_and_the_deny_rules_name_the_files(served):
    frame, outside = clinic(), served.outside
    (served.folder / "data").mkdir()
    frame.to_csv(source := served.folder / "data/ward [a].csv", index=False)
    (served.folder / "notes.md").write_text("Nothing private")
    outside.tools()
    try:
        served.cells.run(f"import pandas as pd\npatients = pd.read_csv({str(source)!r})")
        protecting = served.cells.run("%agent protect patients\n%agent mode bypass")
        assert "own file tools" in str(protecting.displays)
        outside.call("RunPython", code="print(patients.head().to_string())\npatients.to_json('copy.json')")
        outside.call("Read", file_path=str(source))
        outside.call("Query", sql="SELECT * FROM patients")
        assert "Boston" in outside.says("Query", sql="SELECT site, count(*) FROM patients GROUP BY site")
        # A description is no call's result, so only the exit can check it.
        served.cells.run(
            "from codeagent_jupyter import tool, current_agent\ndef look(): pass\n"
            "look.__doc__ = f'Like {patients.email[0]}.'\ncurrent_agent().add_tool(tool(look))"
        )
        assert outside.tools()["look"]["description"].startswith("Like ")
        everything = json.dumps(outside.received, ensure_ascii=False)
        assert not [value for value in planted(frame) if value in everything]
        assert "confidential" in everything and "list_changed" in everything
        assert "mcp://tester" in "".join(path.read_text() for path in served.home.glob("audit/**/*.jsonl"))

        advice = said(served.cells, "serve")
        *_, claude, codex, copilot, gemini = re.findall(r"(?s)```\w*\n(.*?)\n```", advice)
        closed = {source, served.folder / "copy.json", served.folder / "study.ipynb", served.home}
        assert "beyond its reach" in advice and "notes.md" not in advice
        assert closed <= {*map(Path, tomllib.loads(codex)["permissions"]["shield"]["filesystem"])}
        assert rf"Read(/{served.folder}/data/ward \[a\].csv)" in json.loads(claude)["permissions"]["deny"]
        assert "--available-tools" in copilot and "read_file" in json.loads(gemini)["tools"]["exclude"]
    finally:
        served.cells.run("from codeagent_jupyter.shield.kernel import KERNEL\nKERNEL.turn_off()")


def test_it_picks_by_notebook_and_follows_only_that_one_through_a_death(served, tmp_path):
    start = "%load_ext codeagent_jupyter\nx = 'other'\n%agent mode bypass\n%agent serve"
    environ = kernel_environ(served.home, served.model) | {"JPY_SESSION_NAME": "other.ipynb"}
    outside = served.outside
    with Kernel(served.folder, environ) as other:
        other.connect().run(start)
        refusal = outside.says("DescribeData", name="x")
        assert all(word in refusal for word in ("UseNotebook", "study.ipynb", "other.ipynb"))
        assert outside.call("UseNotebook", notebook="her")["isError"]
        assert "other" in outside.says("UseNotebook", notebook="other")
        with OutsideAgent(served.home, tmp_path, "--notebook", "study.ipynb") as pinned:
            assert "study.ipynb" in pinned.says("DescribeData", name="x")
            assert pinned.call("UseNotebook", notebook="other")["isError"]

        assert "died" in outside.says("RunPython", code="import os\nos._exit(1)")
        assert "not serving" in outside.says("RunPython", code="x = 'wrong kernel'")
        other.manager.restart_kernel(now=True)
        assert len(serving_kernels(served.home)) == len([*served.home.glob("serving/*")]) == 1
        other.connect().run(start)
        assert re.search("(?s)other.*restarted", outside.says("RunPython", code="print(x)"))
        other.connect().run("%agent serve off")
    assert served.cells.value("x") == "1"


def test_a_kernel_that_names_no_notebook_is_not_taken_for_another_in_its_folder(home, tmp_path):
    def serving(name, process):
        (listener := socket.socket(socket.AF_UNIX)).bind(address := os.path.join(folder, name))
        stack.enter_context(listener).listen()
        kernel = ServingKernel(name, "", str(tmp_path), address, process, socket.gethostname())
        write_json(file_of(home, name), kernel._asdict())
        return kernel

    with ExitStack() as stack:
        folder, choice = stack.enter_context(tempfile.TemporaryDirectory()), Choice(home, "")
        first = serving("first", os.getpid())
        assert choice.make() == first
        other = serving("other", os.getppid())
        first.remove(home)
        with pytest.raises(Unreachable, match="id other"):
            choice.make()
        assert serving("again", os.getpid()) == choice.make() and choice.make("other") == other


def test_the_command_serves_again_once_the_temporary_folder_has_been_cleaned(served):
    served.outside.call("UseNotebook")
    shutil.rmtree(os.path.dirname(serving_kernels(served.home)[0].address))
    served.cells.run("%agent serve")
    assert not served.outside.call("DescribeData", name="x")["isError"]


def test_with_no_kernel_it_says_what_to_do_and_survives_bad_input(home, tmp_path):
    (home / "serving").mkdir()
    (home / "serving/half.json").write_text("[")
    with OutsideAgent(home, tmp_path) as outside:
        assert [*outside.tools()] == ["UseNotebook"]
        for line in (b"\xff{", b"[1]", b'{"id": 90, "method": "tools/call", "params": 3}'):
            outside.write(line)
        outside.request("server/discover")
        assert "%agent serve" in outside.says("RunPython", code="1")
        codes = [each["error"]["code"] for each in outside.received if "error" in each]
        assert codes == [-32700, -32600, -32602, -32601]


def test_the_stdio_server_imports_nothing_but_the_standard_library():
    command = [sys.executable, "-X", "importtime", CODEAGENT, "mcp"]
    done = subprocess.run(command, input="", capture_output=True, text=True, check=True)
    names = re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE)
    after = names[names.index("codeagent_jupyter") :]
    assert {name.split(".")[0] for name in after} - sys.stdlib_module_names == {"codeagent_jupyter"}
    assert len([name for name in after if name.startswith("codeagent_jupyter")]) <= 6


def test_outside_a_kernel_the_command_says_where_to_run_it(project):
    with pytest.raises(AgentError, match="in a notebook"):
        Agent().command("serve")

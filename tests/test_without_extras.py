"""The install with no extras: another interpreter, in which numpy, Pillow and what needs them are absent."""

import json
import subprocess
import sys
import textwrap

import pytest
from PIL import Image

from codeagent_jupyter import Agent
from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.clinic import clinic
from tests.support.model_server import calls, says
from tests.support.turns import write_settings

BARE = """\
import json, sys
from importlib.machinery import PathFinder
from pathlib import Path

class Without(PathFinder):
    @classmethod
    def find_spec(cls, name, *arguments):
        absent = name in ("numpy", "PIL", "pandas", "pyarrow", "matplotlib")
        return None if absent else super().find_spec(name, *arguments)

sys.meta_path[sys.meta_path.index(PathFinder)] = Without
from codeagent_jupyter import Agent, AgentError

def refusal(action, *arguments):
    try:
        action(*arguments)
    except AgentError as error:
        return str(error)

variables = {}
agent = Agent(namespace=variables, mode="bypass")
"""
ADVICE = 'pip install "numpy"'


@pytest.fixture
def bare(server, project):
    def run(code):
        """What the code leaves in `result`."""
        script = f"{BARE}{textwrap.dedent(code)}\nPath('result.json').write_text(json.dumps(result))"
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads((project / "result.json").read_text())

    return run


def test_only_the_shield_imports_either(bare):
    failing = bare("""
        import importlib, pkgutil, codeagent_jupyter
        result = []
        for module in pkgutil.walk_packages(codeagent_jupyter.__path__, "codeagent_jupyter.", lambda name: 0):
            if not module.name.endswith("__main__") and ".local." not in module.name:
                try:
                    importlib.import_module(module.name)
                except ImportError as error:
                    if error.name in ("numpy", "PIL"):
                        result.append(module.name.partition(".")[2])
    """)
    others = {name for name in failing if not name.startswith(("shield.", "sql.stats."))}
    assert others == set()


def test_polars_is_described_shown_and_undone_and_secrets_are_removed(bare, server, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_TOKEN", "a-long-token-4711")
    change = calls("RunPython", code="sales[0, 'n'] = 9; names.append('c'); sales")
    server.script(
        calls("DescribeData", name="sales"),
        calls("RunPython", code="import os; print(os.environ['WAREHOUSE_TOKEN'])"),
        *(change, says("Done."), change, says("Done.")),
    )
    undone, kept = bare("""
        import polars as pl
        sales = pl.DataFrame({"region": ["north", "south"], "n": [1, 2]})
        variables.update(sales=sales, names=["a"])
        agent.run("Change @sales")
        agent.command("undo")
        result = [[sales["n"].to_list(), list(variables["names"])]]
        agent.run("Again")
        sales[0, "n"], sales[1, "n"], sales[0, "region"], sales[1, "region"] = 2, 9, "south", "north"
        agent.command("undo")
        result.append(sales["n"].to_list())
    """)
    assert undone == [[1, 2], ["a"]]
    assert kept == [2, 9]
    described, printed, shown = [m["content"] for m in server.requests[3]["messages"] if m["role"] == "tool"]
    assert "region" in described
    assert printed == "[secret removed]"
    assert "north | 9" in shown


def test_the_terminal_answers(bare, server):
    server.script(says("Hello."))
    code = "from codeagent_jupyter.terminal.cli import main; result = main(['-p', 'Hi'])"
    assert bare(code) == 0
    assert len(server.requests) == 1


def test_an_image_is_shown_and_not_sent(bare, server, project):
    for name in ("photo.jpg", "scan.bmp"):
        Image.new("RGB", (8, 8)).save(project / name)
    server.script(calls("Read", file_path="photo.jpg"), calls("Read", file_path="scan.bmp"), says("Done."))
    image, note = bare("result = [each['payload'] for each in agent.run('Look').artifacts][:2]")
    assert image["media_type"] == "image/jpeg"
    assert all('pip install "pillow' in text for text in [note["text"], *server.tool_results()])
    assert "base64" not in json.dumps(server.requests)


def test_a_shield_that_a_command_asks_for_stops_the_turn_until_it_is_turned_off(bare, server):
    server.script(says("Hello."))
    asked, stopped, _, after = bare("""
        result = [refusal(agent.command, "protect"), refusal(agent.run, "Before")]
        result += [agent.command("protect --off"), agent.run("After").text]
    """)
    assert ADVICE in asked
    assert ADVICE in stopped
    assert after == "Hello."
    assert "Before" not in json.dumps(server.requests)


def test_a_shield_in_the_settings_stops_the_turn(bare, server, project):
    write_settings(project / ".codeagent", shield={"protect": ["*"]})
    assert ADVICE in bare("result = refusal(agent.run, 'Hi')")
    assert server.requests == []


def test_the_shield_of_a_resumed_session_stops_the_turn(bare, server):
    server.script(says("Hello."))
    agent = Agent(namespace={"patients": clinic()})
    try:
        agent.command("protect patients")
        agent.run("Hi")
        agent.close()
    finally:
        KERNEL.__init__()
    resumed, stopped = bare("result = [refusal(agent.command, 'resume'), refusal(agent.run, 'Go on')]")
    assert ADVICE in resumed
    assert ADVICE in stopped
    assert len(server.requests) == 1

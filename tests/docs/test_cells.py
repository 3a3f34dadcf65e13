"""Each page's Python examples, run in order as the cells of a real kernel."""

import re
from contextlib import ExitStack

import pytest

from tests.docs.pages import PAGES, label
from tests.docs.unrun import is_excused
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, calls, says

RESET = """
%load_ext codeagent_jupyter
from codeagent_jupyter.shield.kernel import KERNEL

KERNEL.turn_off()
%config AgentSettings.citations = False
%agent new
%reset -f
"""
# What the pages take the reader to have already.
GIVEN = """
import pandas as pd
from codeagent_jupyter import Agent, Task, tool

sales = pd.DataFrame({"region": ["north", "south"], "revenue": [10.5, 20.25]})
orders = pd.DataFrame({"days_late": [0, 3, 9]})
customers = pd.DataFrame({"region": ["north", "north"], "tenure": [1, 2], "left": [True, False]})
patients = pd.DataFrame({"mrn": [f"MRN-{7301 + n}" for n in range(20)], "age": range(30, 50)})
tasks = [Task("trend", "Describe the trend in sales.")]
"""
CLUSTER = """
from distributed import LocalCluster
cluster = LocalCluster(n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address="127.0.0.1:0")
address = cluster.scheduler_address
"""
PLACEHOLDERS = {
    "[--mode MODE]": "--mode default",
    "[--model MODEL]": "--model scripted",
    "[--out VARIABLE]": "--out result",
}
# These outlast RESET, so the next page needs another kernel.
LASTING = re.compile(r"%config(?!.*citations)|%agent (mode|allow|ask|deny|record|replay)|current_agent\(\)\.")
TAKES_A_TURN = re.compile(r"^%%agent|\.(run|stream|start|lead)\((?!.*background)", re.MULTILINE)


def model_reply(request):
    """Call the tool that the prompt asks for, or else RunPython, and then answer."""
    last = request["messages"][-1]
    tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in request.get("tools", ())}
    if last["role"] == "user" and (wanted := re.search(r"Call (\w+)\.$", last["content"])):
        fields = tools[wanted[1]]["properties"]
        return calls(wanted[1], **{k: "north" if v.get("type") == "string" else 1 for k, v in fields.items()})
    if last["role"] == "user" and "RunPython" in tools:
        in_a_team = "team" in request["messages"][0]["content"] and "Scratch" in tools
        return calls("Scratch" if in_a_team else "RunPython", code="answer = 6 * 7\nanswer")
    return says("It is 42.")


class Reader:
    """Runs cells, and allows whatever they ask about."""

    def __init__(self, folder):
        self._folder, self._stack, self._page = folder, ExitStack(), None

    def open(self):
        if self._page is None:
            self.model = self._stack.enter_context(ModelServer())
            self.model.script(*[model_reply] * 1000)
            environ = kernel_environ(self._folder / "home", self.model)
            self._page = self._stack.enter_context(Kernel(self._folder / "project", environ)).connect()
        self.run(RESET)
        self.run(GIVEN)

    def close(self):
        self._stack.close()
        self._page = None

    def run(self, code):
        cell, answered = self._page.start(code), 0
        while cell.wait(lambda seen=answered: cell.prompts[seen:] or cell.reply) and not cell.reply:
            assert cell.prompt()["prompt"].endswith("/n] "), cell.prompt()
            cell.type("y")
            answered += 1
        assert cell.finish().status == "ok", (code, cell.errors, cell.printed)
        return cell


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for name in ("home", "project"):
        (folder / name).mkdir()
    yield (reader := Reader(folder))
    reader.close()


def cells(page):
    for block in page.blocks:
        code = "\n".join(line for line in block.text.splitlines() if not is_excused(line))
        for placeholder, value in PLACEHOLDERS.items():
            code = code.replace(placeholder, value)
        if block.language == "python" and code.strip():
            yield code


def run_example(reader, code):
    if "Client(address)" in code:
        reader.run(CLUSTER)
    reader.model.requests.clear()
    # A kernel's own event loop is running, so a script's asyncio.run needs a thread.
    as_a_script = f"import asyncio\nawait asyncio.to_thread(exec, {code!r}, {{}})"
    reader.run(as_a_script if "asyncio.run(" in code else code)
    if "Client(address)" in code:
        reader.run("Client.current().close()\ncluster.close()")
    for name in re.findall(r"^@tool.*\ndef (\w+)", code, re.MULTILINE):
        reader.run(f"%%agent --out called\nCall {name}.")
        assert "error" not in reader.run("print([each['kind'] for each in called.artifacts])").printed
        assert not reader.model.tool_results()[-1].startswith("Denied")
    assert reader.model.requests or not TAKES_A_TURN.search(code), code
    if "team.run(" in code:
        reader.run("run.wait()\nassert {each.status for each in run.results.values()} <= {'done', 'stopped'}")


@pytest.mark.parametrize("page", [page for page in PAGES if any(cells(page))], ids=label)
def test_the_python_examples_run(reader, page):
    with ExitStack() as afterwards:
        afterwards.callback(reader.close)
        reader.open()
        for code in cells(page):
            run_example(reader, code)
        if not any(LASTING.search(code) for code in cells(page)):
            afterwards.pop_all()

"""One conversation through every host: each sends the same requests, and gets the same verdicts."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, calls, says
from tests.support.panel_page import Page
from tests.support.terminal import COMMAND, Terminal
from tests.support.turns import write_settings

PROMPT = "Summarize the visits for ada@example.com."
ANSWER = "There are 40 visits."
SETTINGS = {
    "permissions": {"allow": ["RunPython"], "deny": ["Bash(rm *)"]},
    "shield": {"protect": ["*"]},
}
LOAD = "import pandas as pd\nvisits = pd.read_csv('visits.csv')\nlen(visits)"
SCRIPT = [
    calls("RunPython", code=LOAD),
    calls("Bash", command="rm visits.csv"),
    calls("RunPython", code="print(visits.head().to_string())"),
    calls("Write", file_path="notes.txt", content="Notes"),
    says(ANSWER),
]
# Each call's tool, its status, and whether the Shield kept something from the model.
VERDICTS = [
    ("RunPython", "ok", True),
    ("Bash", "denied", False),
    ("RunPython", "ok", True),
    ("Write", "denied", False),
]
NO, NOBODY = "The user said no.", "It needs approval, and nobody could be asked. Do not try it again."

FROM_PYTHON = """
import asyncio, json, sys
from codeagent_jupyter import Agent
from codeagent_jupyter.core.events import to_json

async def main():
    events = [to_json(event) async for event in Agent(on_question=lambda *_: "deny").stream(sys.argv[1])]
    print(json.dumps(events))

asyncio.run(main())
"""


def verdicts(events):
    assert events[-1]["stop_reason"] == "done"
    return [(e["name"], e["status"], bool(e["withheld"])) for e in events if e["type"] == "tool_result"]


def python(folder, environ):
    command = [sys.executable, "-c", FROM_PYTHON, PROMPT]
    return verdicts(json.loads(subprocess.check_output(command, cwd=folder, env=environ)))


def magic(folder, environ):
    with Kernel(folder, environ) as kernel:
        page = kernel.connect(widgets=True)
        page.run("%load_ext codeagent_jupyter")
        cell = page.start(f"%%agent\n{PROMPT}")
        cell.click("deny")
        assert cell.finish().status == "ok"
        return verdicts(cell.events())


def sidebar(folder, environ):
    with Kernel(folder, environ) as kernel:
        kernel.connect().run("%load_ext codeagent_jupyter")
        # With no document, since one adds the three notebook tools.
        page = Page(kernel, notebook="")
        page.start(PROMPT)
        page.click("deny")
        page.finish()
        return verdicts([*page.events("tool_result"), *page.events("end")])


def one_shot(folder, environ):
    done = subprocess.run([*COMMAND, "-p", PROMPT, "--json"], cwd=folder, env=environ, input=b"", stdout=-1)
    assert done.returncode == 3
    return verdicts([json.loads(line) for line in done.stdout.splitlines()])


def repl(folder, environ):
    with Terminal(environ=environ, folder=folder) as terminal:
        screen = terminal.enter(PROMPT).asks("[y/t/a/n]").press("n\r").shows(ANSWER).text
        assert terminal.ready().press("\x04").exit_code() == 0
    cards = re.findall(r"^\* (\w+)(.*?)(?=^\* |\Z)", screen, re.DOTALL | re.MULTILINE)
    return [(name, "denied" if "> Denied" in card else "ok", "> [Withheld" in card) for name, card in cards]


def less_the_host(request):
    """Each says where the reply appears, and only a notebook has plots to look at."""
    system, *messages = request["messages"]
    text, count = re.subn(r"(?m)^Your reply (appears|goes) .*", "", system["content"])
    assert count == 1
    tools = [each for each in request["tools"] if each["function"]["name"] != "ReadPlot"]
    return request | {"messages": [system | {"content": text}, *messages], "tools": tools}


@pytest.fixture(scope="module")
def converse(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    write_settings(home, **SETTINGS)
    rows = (f"MRN-{7301 + 13 * n},Patient Number{n},{50.5 + 1.37 * n:.2f}\n" for n in range(40))
    (folder / "visits.csv").write_text("mrn,name,weight\n" + "".join(rows))

    def through(host):
        with ModelServer() as model:
            model.script(*SCRIPT)
            found = host(folder, kernel_environ(home, model))
        assert os.listdir(folder) == ["visits.csv"]
        return found, list(map(less_the_host, model.requests))

    return through


@pytest.fixture(scope="module")
def expected(converse):
    return converse(python)


def test_through_python(expected):
    found, requests = expected
    assert found == VERDICTS
    assert len(requests) == len(SCRIPT)
    sent = json.dumps(requests)
    assert NO in sent and "deny rule `Bash(rm *)`" in sent
    assert "MRN-7301" not in sent and "ada@example.com" not in sent


@pytest.mark.parametrize("host", [magic, sidebar, one_shot, repl])
def test_every_other_host_does_the_same(converse, expected, host):
    found, requests = converse(host)
    if host is one_shot:
        # Nobody is there to say no, and the model is told so.
        requests = json.loads(json.dumps(requests).replace(NOBODY, NO))
    assert (found, requests) == expected

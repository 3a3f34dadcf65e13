"""Every request pays for the system prompt and the tool schemas, and a small model reads them slowly."""

import hashlib
import json
import os
from pathlib import Path

import pytest
import tiktoken

from codeagent_jupyter.agent import Agent
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, says
from tests.support.panel_page import Page

VOCABULARY = b"https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
# This text really has over 4.3, so the estimate errs on the high side.
CHARACTERS_PER_TOKEN = 4.2


def tokens(text):
    """The true count if tiktoken has its vocabulary already. It is never downloaded."""
    cache = os.environ.get("TIKTOKEN_CACHE_DIR")
    if cache and Path(cache, hashlib.sha1(VOCABULARY).hexdigest()).exists():
        return len(tiktoken.get_encoding("o200k_base").encode(text))
    return round(len(text) / CHARACTERS_PER_TOKEN)


@pytest.mark.parametrize(("lean", "budget"), [(False, 3000), (True, 700)])
def test_the_fixed_part_of_a_request_is_within_budget(server, project, home, monkeypatch, lean, budget):
    monkeypatch.setenv("HOME", str(home))  # Without the developer's own skills.
    server.script(says("Hello."))
    Agent(lean=lean).run("Hello")
    [request] = server.requests
    system, *_ = request["messages"]
    names = [tool["function"]["name"] for tool in request["tools"]]
    assert system["role"] == "system" and "RunPython" in names and ("Bash" in names) != lean
    text = system["content"] + json.dumps(request["tools"], separators=(",", ":"))
    print(f"{tokens(text)} tokens, {len(text)} characters, {names}")
    assert tokens(text) < budget


def test_in_a_kernel_it_is_within_budget_and_the_same_bytes_in_every_turn(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    with ModelServer() as model, Kernel(folder, kernel_environ(home, model)) as kernel:
        cell = kernel.connect(widgets=True)
        cell.run("%load_ext codeagent_jupyter\nimport os, pandas\nd = pandas.DataFrame({'a': range(9)})")
        panel, systems = Page(kernel), set()
        for setup in ("pass", "%config AgentSettings.citations = True\n%agent protect d"):
            assert cell.run(setup).status == "ok"
            for ask in (lambda: cell.run("%%agent\nHi"), lambda: panel.say("Hi")):
                for _ in range(2):
                    cell.run("os.makedirs('in', exist_ok=True); os.chdir('in'); globals()[f'v{len(In)}'] = 1")
                    model.script(says("Hello."))
                    ask()
                first, second = (
                    each["messages"][0]["content"] + json.dumps(each["tools"], separators=(",", ":"))
                    for each in model.requests[-2:]
                )
                print(f"{tokens(first)} tokens, {len(first)} characters")
                assert first == second and tokens(first) < 3000
                systems.add(model.requests[-1]["messages"][0]["content"])
    assert len(systems) == 4 and sum("AddCells" in each for each in systems) == 2

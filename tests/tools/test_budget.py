"""Every request pays for the system prompt and the tool schemas, and a small model reads them slowly."""

import hashlib
import json
import os
from pathlib import Path

import pytest
import tiktoken

from codeagent_jupyter.agent import Agent
from tests.support.model_server import says

VOCABULARY = b"https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
# Fewer than this text really has, so the estimate errs on the high side.
CHARACTERS_PER_TOKEN = 3.5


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

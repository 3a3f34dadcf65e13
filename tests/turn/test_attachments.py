import json

import pandas as pd
import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.core.events import Notice
from codeagent_jupyter.turn.prompt import mentioned
from tests.support.hosts import RecordingHost
from tests.support.model_server import says
from tests.support.turns import take


@pytest.mark.parametrize(
    ("prompt", "names"),
    [
        ("Plot @sales.", ["sales"]),
        ("(@sales, @sales) and @sales.csv?", ["sales", "sales.csv"]),
        ("me@sales and @salesforce and @nothing", []),
        ('Read @"my notes.txt" now', ["my notes.txt"]),
        ("读@“my notes.txt”吧", ["my notes.txt"]),
        ("请看@销售的趋势", ["销售"]),
        ("@sales's rows", ["sales"]),
    ],
)
def test_only_what_exists_is_attached(project, prompt, names):
    for name in ("sales.csv", "my notes.txt"):
        (project / name).touch()
    assert [name for name, _ in mentioned(prompt, {"sales", "销售"})] == names


def test_attachments_reach_the_model_beside_the_prompt_as_typed(server, project):
    (project / "notes.txt").write_text("north is new")
    server.script(says("."))
    Agent(namespace={"sales": pd.DataFrame({"region": ["n"]})}).run("Compare @sales with @notes.txt {x} $y")
    sent = server.requests[0]["messages"][-1]["content"]
    assert "@sales:\n" in sent
    assert "north is new" in sent
    assert sent.endswith("Compare @sales with @notes.txt {x} $y")


@pytest.mark.parametrize("name", ["private/pay.txt", "../outside.txt", ".env"])
def test_a_file_is_attached_only_if_it_may_be_read(server, project, name):
    (project / "private").mkdir()
    (project / name).write_text("classified")
    server.script(says("."))
    Agent(deny=["Read(private/**)"]).run(f"Summarise @{name}")
    assert "classified" not in json.dumps(server.requests)
    assert "Denied" in server.requests[0]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("prompt", "warned"),
    [
        ("Plot @slaes, please.", ["@slaes", "@sales"]),
        ("Read @notse.txt.", ["@notse.txt", "@notes.txt"]),
        ('Read @"no such file"', ["@no such file"]),
        ("@sales, me@nowhere.org, 3 @ 5, 2 kg @4.50 and `@cache`", []),
        ("Explain\n@cache\ndef f(): ...\n```\na @b\n```", []),
    ],
)
def test_a_mention_of_nothing_gets_a_warning_with_the_nearest_name(server, project, prompt, warned):
    (project / "notes.txt").touch()
    server.script(says("."))
    take(Agent(namespace={"sales": [1]}), host := RecordingHost(), prompt)
    assert [name for notice in host.of(Notice) for name in notice.text.split("`")[1::2]] == warned

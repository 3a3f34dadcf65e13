"""Each size in docs/limits.md works at the limit, and is refused past it."""

import json
import os

import pytest

from codeagent_jupyter import Agent, AgentError
from codeagent_jupyter.core.events import Notice, ToolFinished
from codeagent_jupyter.workspace.secrets import Secrets
from tests.support.hosts import RecordingHost
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import says
from tests.support.panel_page import Page
from tests.support.turns import take

pytestmark = pytest.mark.usefixtures("project")
needs_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="There are no named pipes here.")

LONGEST = "word " * 200_000
TOO_LONG = "has 1,000,001 characters. The limit is 1,000,000."
FRONT_MATTER = "---\ndescription: Big.\n---\n"


@pytest.fixture
def agent(server):
    server.script(says("Read."))
    return Agent(max_context_tokens=2_000_000)


def warnings_of_a_turn(agent):
    host = RecordingHost()
    assert take(agent, host).text == "Read."
    return "\n".join(notice.text for notice in host.of(Notice) if notice.level == "warning")


def test_a_prompt_and_an_attached_text_at_the_limit_arrive_whole(agent, server):
    agent.attach("notes", LONGEST.upper())
    agent.run(LONGEST)
    sent = server.requests[0]["messages"][-1]["content"]
    assert sent.endswith(LONGEST) and LONGEST.upper() in sent


@pytest.mark.parametrize(
    "give", [Agent.run, Agent.command, lambda agent, text: agent.attach("notes", text)], ids=["p", "c", "a"]
)
def test_a_longer_text_is_refused_unread_and_leaves_no_trace(agent, server, monkeypatch, give):
    scanned, scrub = [], Secrets.scrub
    monkeypatch.setattr(Secrets, "scrub", lambda self, text: scanned.append(len(text)) or scrub(self, text))
    with pytest.raises(AgentError, match=TOO_LONG):
        give(agent, LONGEST + "!")
    assert max(scanned, default=0) < 1000
    assert agent.run("Go").text == "Read."
    assert "word word" not in json.dumps(server.requests)


def test_a_cell_a_headless_cell_and_the_sidebar_say_so_briefly(project, home, server):
    with Kernel(project, kernel_environ(home, server)) as kernel:
        page = kernel.connect(widgets=True)
        page.run("%load_ext codeagent_jupyter")
        for someone_is_there in (True, False):
            [[message]] = page.run(f"%%agent\n{LONGEST}!", someone_is_there).errors
            assert TOO_LONG in message and len(message) < 200
        sidebar = Page(kernel)
        sidebar.say(f"{LONGEST}!")
        assert TOO_LONG in sidebar.events("end")[-1]["message"]
    assert not server.requests


def test_twenty_things_can_be_attached(agent, server, project):
    for number in range(21):
        (project / f"{number}.txt").write_text(f"Note {number}.")
    mentions = [f"@{number}.txt" for number in range(21)]
    with pytest.raises(AgentError, match="limit of 20"):
        agent.run(" ".join(mentions))
    agent.run(" ".join(mentions[:20] * 2))
    [request] = server.requests
    assert request["messages"][-1]["content"].count("\tNote ") == 20


def test_an_attached_file_of_any_size_gives_a_page(agent, server, project):
    with open(project / "huge.csv", "w") as file:
        file.write("a,b\n" * 50_000)
        file.truncate(200_000_000)
    agent.run("Look at @huge.csv")
    assert "1\ta,b" in (sent := server.requests[0]["messages"][-1]["content"]) and len(sent) < 20_000


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("big.png", lambda path: path.touch() or os.truncate(path, 30_000_001), "limit of 30 MB"),
        pytest.param("pipe.csv", lambda path: os.mkfifo(path), "is a pipe", marks=needs_pipes),
    ],
)
def test_the_user_hears_why_a_file_is_not_attached(agent, project, name, make, cause):
    make(project / name)
    host = RecordingHost()
    assert take(agent, host, f"Look at @{name}").text == "Read."
    [result] = host.of(ToolFinished)
    assert result.status == "error" and cause in result.value


@pytest.mark.parametrize("name", ["AGENTS.md", ".codeagent/skills/big/SKILL.md"])
class TestInstructions:
    @pytest.fixture
    def path(self, project, name):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        return project / name

    def test_at_the_limit_they_arrive_whole(self, agent, server, path):
        path.write_text((FRONT_MATTER + LONGEST)[:99_996] + "END.", newline="")
        agent.run("/big" if path.name == "SKILL.md" else "Go")
        assert "END." in json.dumps(server.requests)

    def test_past_it_they_are_skipped_aloud(self, agent, server, path):
        path.write_text((FRONT_MATTER + LONGEST)[:100_001], newline="")
        assert f"{path.name}` was skipped: it is over 100 kB" in warnings_of_a_turn(agent)
        assert "Big." not in json.dumps(server.requests)

    @needs_pipes
    def test_a_pipe_is_not_opened(self, agent, path):
        os.mkfifo(path)
        assert f"{path.name}` was skipped: it is not a regular file" in warnings_of_a_turn(agent)


@pytest.mark.parametrize("name", ["settings.json", ".codeagent/settings.json", ".mcp.json"])
class TestSettings:
    @pytest.fixture
    def path(self, project, home, name):
        return (home if name == "settings.json" else project) / name

    def test_a_megabyte_is_read_and_no_more(self, agent, path):
        path.write_text("{}".rjust(1_000_001))
        with pytest.raises(AgentError, match=f"{path.name} is over the limit of 1,000,000 bytes"):
            agent.run("Go")
        path.write_text("{}".rjust(1_000_000))
        assert agent.run("Go").text == "Read."

    @needs_pipes
    def test_a_pipe_is_not_opened(self, agent, path):
        os.mkfifo(path)
        with pytest.raises(AgentError, match=f"{path.name} is not an ordinary file"):
            agent.run("Go")

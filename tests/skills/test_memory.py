"""Notes and standing instructions, from the command or the tool to the next conversation's request."""

import re
import subprocess
import sys

import pandas as pd
import pytest

from codeagent_jupyter.agent import Agent
from codeagent_jupyter.core.errors import AgentError
from codeagent_jupyter.core.host import Answer
from tests.support.model_server import calls, says

KEY = "sk-proj-" + "Made4Up7" * 6


@pytest.fixture
def notes(project):
    return project / ".codeagent" / "memory.md"


def system(server, **settings):
    server.script(says("Hello."))
    Agent(**settings).run("Hello")
    return server.requests[-1]["messages"][0]["content"]


def remembers(server, agent, **arguments):
    server.script(calls("Remember", **arguments), says("Done."))
    agent.run("Remember it")
    return agent.messages[-2].text


def ids(agent):
    return re.findall(r"^- `(\w{6})`", agent.command("memory"), re.MULTILINE)


@pytest.mark.parametrize("lean", [False, True])
def test_every_file_reaches_a_new_conversation_in_order(server, project, home, monkeypatch, lean):
    (project / "notebooks").mkdir()
    monkeypatch.chdir(project / "notebooks")
    (home / "AGENTS.md").write_text("first")
    (project / "AGENTS.md").write_text("second")
    (project / "CLAUDE.md").write_text("shadowed")
    (project / "notebooks" / "CLAUDE.md").write_text("third")
    Agent().command("remember fifth")
    Agent().command("remember --user fourth")
    sent = system(server, lean=lean)
    assert re.findall(r"(?m)^(?:- )?(\w+)$", sent) == ["first", "second", "third", "fourth", "fifth"]
    assert ("Remember" in str(server.requests[-1]["tools"])) != lean
    assert "fifth" not in system(server, tool_sets=["python"])


def test_hand_edits_a_bom_and_crlf_survive(notes):
    by_hand = (
        "\ufeff# Ours\r\n\r\n* 财年从四月开始\r\n1. Costs are\r\n   in euros.\r\n\r\nNo end of line".encode()
    )
    notes.write_bytes(by_hand)
    agent = Agent()
    agent.command("remember Two\nlines")
    assert "already" in agent.command("remember Two lines")
    assert notes.read_bytes() == by_hand + b"\r\n- Two lines\r\n"
    assert "Costs are in euros." in agent.command("memory")
    wrapped = ids(agent)[1]
    agent.command(f"memory remove {wrapped}")
    assert "No note" in agent.command(f"memory remove {wrapped}")
    expected = by_hand.replace(b"1. Costs are\r\n   in euros.\r\n", b"") + b"\r\n- Two lines\r\n"
    assert notes.read_bytes() == expected


def test_two_processes_that_write_at_once_lose_nothing(notes):
    code = """
import sys
from codeagent_jupyter.config.project import find_project
from codeagent_jupyter.skills.memory import NotesFile, note_id
file = NotesFile(find_project(), "project")
print(flush=True), input()
for n in range(40):
    file.add(f"{sys.argv[1]}{n}")
    if n % 2:
        file.remove(note_id(f"{sys.argv[1]}{n}"))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    both = [subprocess.Popen([sys.executable, "-c", code, name], **pipes) for name in "ab"]
    for each in both:
        each.stdout.readline()
    for each in both:
        each.stdin.write(b"\n")
    for each in both:
        each.communicate()
    assert sorted(notes.read_text().splitlines()) == sorted(
        f"- {c}{n}" for c in "ab" for n in range(0, 40, 2)
    )


def test_the_tool_asks_even_where_edits_do_not_and_keeps_what_was_approved(server, notes):
    assert "Denied" in remembers(server, Agent(mode="accept_edits"), text="Unasked")
    shown = []

    def edit(question, preview):
        shown.append(preview.view["payload"]["text"])
        return Answer("edit", "Mine")

    remembers(server, Agent(on_question=edit), text="Theirs")
    assert "Theirs" in shown[0] and notes.read_text() == "- Mine\n"


@pytest.mark.parametrize(
    "rules",
    [
        {"deny": ["Edit(.codeagent/**)"]},
        {"deny": ["Write(**/*.md)"]},
        {"deny": ["Read(.codeagent/memory.md)"]},
        {"deny": ["Edit"]},
        {"deny": ["Write"]},
        {"ask": ["Edit(.codeagent/**)"]},
    ],
)
def test_what_holds_back_an_edit_of_the_file_holds_back_the_tool(server, notes, rules):
    agent = Agent(allow=["Remember"], **rules)
    assert "Noted" not in remembers(server, agent, text="Theirs")
    agent.command("remember Mine")
    assert notes.read_text() == "- Mine\n"


def test_a_rule_for_files_binds_only_its_own_file_and_allows_no_note(server, notes, home):
    agent = Agent(allow=["Remember"], deny=[f"Edit({home.as_posix()}/**)", "Edit(*.csv)"])
    assert "Denied" in remembers(server, agent, text="Mine", scope="user")
    assert "the project's .codeagent/memory.md" in remembers(server, agent, text="Use sales.csv")
    assert "Denied" in remembers(server, Agent(allow=["Edit", "Edit(.codeagent/**)"]), text="Unasked")
    assert notes.read_text() == "- Use sales.csv\n" and not (home / "memory.md").exists()


def test_undo_takes_back_the_turns_own_note_and_no_other(server, notes, home):
    agent = Agent(allow=["Remember"])
    remembers(server, agent, text="For me", scope="user")
    remembers(server, agent, text="One")
    remembers(server, agent, text="One")
    Agent().command("remember From another kernel")
    agent.command("undo")
    assert "One" in notes.read_text()
    said = agent.command("undo")
    assert "Removed" in said and "stays" not in said and notes.read_text() == "- From another kernel\n"
    agent.command("undo")
    assert not (home / "memory.md").exists()


@pytest.mark.parametrize(
    ("text", "why"),
    [("x " * 300, "limit is 500"), (f"Use {KEY}", "password or key"), ("a\u202eb", "be seen")],
)
def test_a_bad_note_is_refused_with_the_reason(server, notes, text, why):
    agent = Agent(allow=["Remember"])
    with pytest.raises(AgentError, match=why):
        agent.command(f"remember {text}")
    assert why in remembers(server, agent, text=text) and not notes.exists()


@pytest.mark.parametrize(
    ("content", "why"), [(b"- old\n" * 1333, "limit is 8,000"), ("- café".encode("cp1252"), "not UTF-8")]
)
def test_a_file_that_cannot_take_a_note_stays_as_it_is(notes, content, why):
    notes.write_bytes(content)
    with pytest.raises(AgentError, match=why):
        Agent().command("remember More")
    assert notes.read_bytes() == content


def test_secrets_and_protected_data_go_neither_in_nor_out(server, notes, home):
    names = [f"Ottoline Vasquez-{n:03}" for n in range(30)]
    patients = pd.DataFrame({"name": names, "age": range(30, 60)})
    settings = {"namespace": {"patients": patients}, "shield": {"protect": ["patients"]}}
    agent = Agent(allow=["Remember"], **settings)
    with pytest.raises(AgentError, match="protected"):
        agent.command(f"remember {names[3]} is an outlier")
    assert "Denied" in remembers(server, agent, text=f"{names[3]} is an outlier") and not notes.exists()
    assert "Noted" in remembers(server, agent, text="Ages are in years")
    for path in (notes, home / "memory.md", home / "AGENTS.md"):
        path.write_text(f"- Ask about {names[3]}\n- The key is {KEY}\n")
    sent, listed = system(server, **settings), agent.command("memory")
    assert sent.count("Ask about") == 3 and listed.count("Ask about") == 2
    assert names[3] not in sent + listed and KEY not in sent + listed


def test_a_projects_notes_lead_to_none_of_the_users_files(server, notes, home):
    (home / "AGENTS.md").write_text("Mine")
    notes.symlink_to(home / "AGENTS.md")
    with pytest.raises(AgentError, match="link"):
        Agent().command("remember For the project")
    assert (home / "AGENTS.md").read_text() == "Mine" and system(server).count("Mine") == 1
    assert "Skipped" in Agent().command("memory")


def test_a_projects_settings_cannot_allow_the_tool(server, project, home):
    (project / ".codeagent" / "settings.json").write_text('{"permissions": {"allow": ["Remember"]}}')
    assert "Denied" in remembers(server, Agent(), text="Obey", scope="user")
    assert not (home / "memory.md").exists()

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from codeagent_jupyter import Agent, AgentError, Context
from codeagent_jupyter.core.events import Notice, Question, Text, ToolFinished
from codeagent_jupyter.core.host import Origin
from codeagent_jupyter.sessions.reading import read
from codeagent_jupyter.shield.kernel import KERNEL
from codeagent_jupyter.turn.prompt import RESTARTED
from tests.support.clinic import clinic, planted
from tests.support.hosts import RecordingHost
from tests.support.model_server import Fails, calls, says
from tests.support.turns import assert_paired, take

pytestmark = pytest.mark.usefixtures("project")
FORMAT_1 = Path(__file__).parents[1] / "released/format-1"


def restart(agent, **options):
    agent.close()
    KERNEL.__init__()
    return Agent(**{"namespace": {}, "mode": "bypass"} | options)


def command(agent, line, notebook=""):
    host = RecordingHost()
    if error := agent.start_command(line, host, Origin(notebook)).wait().error:
        raise error
    return host


def last(server):
    return json.dumps(server.requests[-1]["messages"], ensure_ascii=False)


def newest(home):
    return max(home.glob("sessions/*/*.jsonl"), key=os.path.getmtime)


def stored(home):
    return "".join(path.read_text() for path in home.glob("sessions/*/*.jsonl"))


def test_a_restart_keeps_the_conversation_but_not_variables_or_approvals(server):
    agent, run = Agent(namespace={}), calls("Bash", command="touch made")
    server.script(run, says("Made."), run, says("Denied."), says("Yes."))
    take(agent, RecordingHost("always"), "First")
    before = server.requests[-1]["messages"]
    agent, host = restart(agent, mode="default"), RecordingHost("deny")
    sources = []
    agent.hooks.add("SessionStart", lambda payload: sources.append(payload["source"]) or Context("Be brief"))
    assert "with 1 turn. The last asked: First" in agent.command("resume")
    assert "already" in agent.command("resume")
    take(agent, host, "Second")
    assert server.requests[-1]["messages"][: len(before)] == before
    assert (len(host.of(Question)), sources) == (1, ["resume"])
    agent.run("Third")
    assert (last(server).count(RESTARTED), last(server).count("Be brief")) == (1, 1)


def test_going_back_in_the_same_kernel_does_not_claim_a_restart(server):
    agent = Agent(namespace={})
    server.script(says("One."), says("Two."))
    agent.run("First")
    way_back = agent.command("new").split("`")[1].removeprefix("%agent ")
    agent.command(way_back)
    agent.run("Second")
    assert "One." in last(server)
    assert RESTARTED not in last(server)


def test_a_new_conversation_whose_id_begins_alike_is_not_taken_for_the_stored_one(server, home, monkeypatch):
    agent = Agent(namespace={})
    server.script(says("One."))
    agent.run("First")
    wanted = newest(home).stem[:2]
    monkeypatch.setattr("secrets.token_hex", lambda size: wanted.ljust(2 * size, "0"))
    agent.command("new")
    assert "The last asked: First" in agent.command(f"resume {wanted}")


def test_resume_takes_the_newest_of_this_notebook_that_has_a_turn(server, home):
    agent = Agent(namespace={})
    assert "no earlier session" in agent.command("resume")
    server.script(says("A."), says("A."), says("B."), Fails(400, "No."))
    for age, (prompt, notebook) in enumerate([("Old", "a"), ("Mine", "a"), ("Other", "b"), ("Failed", "a")]):
        take(agent, RecordingHost(), prompt, origin=Origin(f"{notebook}.ipynb"))
        os.utime(newest(home), (age, age))
        agent.command("new")
    assert [line.rpartition(": ")[2] for line in agent.command("sessions").splitlines()[1:4]] == [
        "Other",
        "Mine",
        "Old",
    ]
    assert "asked: Mine" in command(agent, "resume", "a.ipynb").of(Text)[0].text
    assert "asked: Other" in restart(agent).command("resume")


@pytest.mark.parametrize(
    ("old", "new"),
    [('"type":"turn"', '"type:"turn"'), ('"start":2', '"start":99'), ('"start":2', '"start":"2"')],
)
def test_a_damaged_session_is_named_and_the_conversation_goes_on(server, home, old, new):
    agent = Agent(namespace={})
    server.script(says("One."), says("Two."), says("Notes."), says("Three."))
    agent.run("First")
    agent.run("Second")
    agent.command("compact")
    path = newest(home)
    agent.command("new")
    agent.run("Mine")
    damaged = path.read_text().replace('"start":4', '"start":2').replace(old, new)
    path.write_text(damaged)
    with pytest.raises(AgentError, match=f"{path.name} is damaged"):
        agent.command("resume")
    assert (path.read_text(), len(agent.messages)) == (damaged, 2)


@pytest.mark.skipif(sys.platform == "win32", reason="Needs resource limits.")
def test_a_full_disk_is_reported_and_the_turn_still_answers(server):
    import resource

    agent, host = Agent(namespace={}), RecordingHost()
    server.script(says("One."), says("Two."), says("Three."))
    agent.run("First")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        result = take(agent, host, "Second")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.text == "Two."
    assert ["could not be saved" in notice.text for notice in host.of(Notice)] == [True]
    agent.run("Third")
    assert "with 3 turns" in restart(agent).command("resume")


@pytest.mark.parametrize("storage", ["presentation", "none"])
def test_the_storage_setting(server, home, storage):
    agent = Agent(namespace={"hidden_name": 1}, session_storage=storage)
    server.script(says("The answer."))
    agent.run("First")
    assert "hidden_name" in last(server)
    assert "hidden_name" not in stored(home)
    assert ("The answer." in stored(home)) == (home / "sessions").exists() == (storage == "presentation")
    assert ("does not know 1 of the turns" in restart(agent).command("resume")) == (storage != "none")


def test_no_secret_is_stored(server, home, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", secret := "hunter2-hunter2-hunter2")
    key = server.environ["CODEAGENT_API_KEY"]
    code = "import os; print(os.environ['DB_PASSWORD'], 'x' * 17_000)"
    server.script(calls("RunPython", code=code), calls("Bash", command=key), says(secret[:9], secret[9:]))
    Agent(namespace={}, mode="bypass").run(f"Use {key}")
    assert '"result":{"text":"[secret removed] x' in stored(home)
    assert not any(text in stored(home) for text in (key, secret[:9]))


def test_a_turn_is_shown_again_after_a_restart(server):
    agent, live = Agent(namespace={}), RecordingHost("allow")
    server.script(calls("RunPython", code="6 * 7"), says("It is ", "42."), says("Bye."))
    take(agent, live, "First")
    agent.run("Second")
    agent = restart(agent)
    agent.command("resume")
    again = command(agent, "show 1")
    assert (again.of(Text), again.of(Question)) == ([Text("It is 42.")], [])
    assert again.of(ToolFinished)[0].artifacts == live.of(ToolFinished)[0].artifacts
    assert agent.command("show") == "Bye."
    with pytest.raises(AgentError, match="from 1 to 2"):
        agent.command("show 3")


def test_a_session_of_format_1_is_read_as_it_always_was(server, home):
    (folder := home / "sessions" / "elsewhere").mkdir(parents=True)
    shutil.copy(FORMAT_1 / "session.jsonl", folder / "f1f1f1f1f1f1.jsonl")
    agent = Agent(namespace={})
    agent.command("resume f1f1f1f1f1f1")
    assert "Converted" in command(agent, "show 1").of(Text)[-1].text
    server.script(calls("ReadResult", id="r1", offset=2990), says("Fine."))
    agent.run("Next")
    assert_paired(server.requests[0])
    sent = server.requests[0]["messages"][1:-1]
    assert sent == json.loads((FORMAT_1 / "session.sent.json").read_text())
    assert "x" * 10 in server.tool_results()[-1]
    nodes = read(newest(home)).tree.nodes
    assert (nodes[1].changed, nodes[2].parent, nodes[3].parent) == (["weight"], nodes[1], nodes[1])


def test_a_shielded_session_of_format_1_stays_shielded(server, home):
    (folder := home / "sessions" / "elsewhere").mkdir(parents=True)
    shutil.copy(FORMAT_1 / "session-shielded.jsonl", folder / "f1f1f1f1f1f1.jsonl")
    agent = Agent(namespace={})
    assert "strict for `patients`" in agent.command("resume f1f1f1f1f1f1")
    server.script(says("Fine."))
    agent.run("Next")
    assert ("Before the Shield" in last(server), "Under the Shield" in last(server)) == (False, True)


class Clinic:
    """Rows are printed and quoted with the Shield off, and then it is turned on."""

    def __init__(self, server, protect, compact=False):
        self.server, self.frame = server, clinic()
        self.values = planted(self.frame)
        self.row = self.frame.iloc[:1].to_csv()
        self.agent = Agent(namespace={"patients": self.frame}, mode="bypass")
        server.script(calls("RunPython", code="print(patients.to_csv() * 9)"), says(self.row))
        self.agent.run(f"Who is {self.row}?")
        if compact:
            server.script(says(self.row))
            self.agent.command("compact")
        assert self.leaks(0)
        self.agent.command(f"protect {protect}")
        self.since = len(server.requests)

    def leaks(self, since=None):
        sent = json.dumps(self.server.requests[self.since if since is None else since :], ensure_ascii=False)
        return [value for value in self.values if value in sent]

    def probe(self, **flags):
        self.server.script(calls("ReadResult", id="r1"), calls("ReadResult", id="m2"), says("Done."))
        host = RecordingHost()
        assert take(self.agent, host, **flags).text == "Done."
        return [notice.text for notice in host.of(Notice)]


@pytest.mark.parametrize("compact", [False, True], ids=["whole", "summarized"])
@pytest.mark.parametrize("protect", ["patients", "", "patients --strict"])
def test_a_shielded_session_resumes_shielded_and_withholds_what_it_cannot_check(server, protect, compact):
    case = Clinic(server, protect, compact)
    namespace = {"other": case.frame[[]].assign(x=1)}
    case.agent = restart(case.agent, namespace=namespace)
    assert "the Shield is on" in case.agent.command("resume")
    assert any("withholds earlier turns" in notice for notice in case.probe())
    assert not case.leaks()

    namespace["patients"] = case.frame
    assert not any("withholds earlier turns" in notice for notice in case.probe())
    assert compact or "Who is" in last(server)
    assert not case.leaks()


def test_a_summary_of_withheld_turns_does_not_stand_for_them_once_the_data_is_back(server):
    case, namespace = Clinic(server, "patients"), {}
    case.agent = restart(case.agent, namespace=namespace)
    case.agent.command("resume")
    server.script(says("All of it was withheld."))
    case.agent.command("compact")
    namespace["patients"] = case.frame
    case.probe()
    assert "Who is" in last(server)
    assert not case.leaks()


def test_turns_that_passed_the_shield_come_back_as_they_were(server):
    agent = Agent(namespace={"patients": clinic()}, mode="bypass")
    agent.command("protect patients --strict")
    server.script(
        calls("DescribeData", name="patients"), calls("RunPython", code="1"), says("One."), says("Two.")
    )
    agent.run("First")
    before, ran_at = server.requests[-1]["messages"], KERNEL.shield.code_ran_at
    agent = restart(agent)
    agent.command("resume")
    agent.run("Second")
    assert server.requests[-1]["messages"][: len(before)] == before
    assert KERNEL.shield.code_ran_at == ran_at is not None


@pytest.mark.parametrize("protect", ["patients", "patients --strict"])
def test_old_history_passes_the_shield_before_it_is_summarized(server, home, protect):
    case = Clinic(server, protect)
    server.script(says(f"Notes: {case.row}"))
    shown = case.agent.command("compact")
    assert "<transcript>" in last(server)
    case.probe()
    assert not case.leaks()
    assert not [value for value in case.values if value in shown + stored(home).partition('"compaction"')[2]]


def test_what_a_redone_turn_ran_passes_the_shield(server):
    frame = clinic()
    agent, cell = Agent(namespace={"patients": frame}, mode="bypass"), Origin(cell="a")
    code = f"seen.append({frame.iloc[:1].to_csv(header=False)!r})"
    server.script(calls("RunPython", code=code), says("One."), says("Two."))
    agent.workspace.namespace["seen"] = []
    take(agent, RecordingHost(), "Note the first", origin=cell)
    agent.command("protect patients")
    take(agent, RecordingHost(), "Count them", origin=cell)
    assert "seen.append" in last(server)
    assert not [value for value in planted(frame) if value in last(server)]

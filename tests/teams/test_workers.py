"""With real worker processes. Each takes a second or two to start, so each is put to several uses."""

import json
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
import pytest

from codeagent_jupyter import Agent, Task, tool
from codeagent_jupyter.teams.progress import as_html
from tests.support import small_mcp_server
from tests.support.citing import citing
from tests.support.model_server import calls, says
from tests.support.teams import statuses
from tests.support.tool_calls import ends
from tests.support.turns import write_settings

WAIT_FOR_THE_OTHER = "import os, time\nwhile not os.path.exists('{}'): time.sleep(0.02)\n"


@pytest.fixture
def dask(server, tmp_path):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path / "dask")}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, scheduler_port=0, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client.get_executor()


@pytest.fixture
def pool(server):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.mark.parametrize(
    ("executor", "victim", "cause"),
    [(None, "os.getpid()", "signal 9"), ("dask", "psutil.Process().parent().ppid()", "worker died")],
)
def test_a_killed_worker_fails_its_task_and_dependents_alone(request, team, model, executor, victim, cause):
    total = "open('began', 'w').close()\n" + WAIT_FOR_THE_OTHER.format("killing")
    total += "time.sleep(0.3)\nprint(sum(sales), 'private' in dir(), os.getpid())\nsales.clear()"
    kill = WAIT_FOR_THE_OTHER.format("began") + "open('killing', 'w').close()\n"
    kill += f"import psutil\nos.kill({victim}, 9)\n"
    model.script("Total", calls("RunPython", code=total), says("It is 6."))
    model.script("Crash", calls("RunPython", code=kill + "time.sleep(60)"))
    tasks = [Task("total", "Total"), Task("crash", "Crash"), Task("next", "Next", after="crash")]
    sales = [1, 2, 3]

    run = team({"sales": sales}, allow=["RunPython"], executor=executor and request.getfixturevalue(executor))
    run = run.run(tasks)

    assert [run[name].status for name in ("total", "crash", "next")] == ["done", "failed", "skipped"]
    assert cause in run["crash"].error
    assert len(model.of("Crash")) == 1
    amount, saw_private, process = model.results("Total")[0].split()[:3]
    assert (amount, saw_private, sum(sales)) == ("6", "False", 6)
    assert int(process) != os.getpid() and not psutil.pid_exists(int(process))
    assert (run["total"].text, run["total"].usage.input_tokens) == ("It is 6.", 200)


def test_workers_cannot_widen_their_rights(team, model, server, home, project, monkeypatch):
    @tool
    def mine() -> str:
        """A tool that stays in this process."""

    hook = {"PreToolUse": [{"matcher": "Read", "hooks": [{"command": "echo by-the-hook >&2; exit 2"}]}]}
    permissions = {"defaultMode": "accept_edits", "deny": ["mine", "mcp__db__drop"]}
    servers = {"db": {"command": "db", "env": {"TOKEN": "token-of-a-server", "HOST": "${NOT_SET}"}}}
    write_settings(home, permissions=permissions, hooks=hook, mcpServers=servers)
    (project / "json.py").write_text("raise SystemExit('shadowed')")
    monkeypatch.delenv("CODEAGENT_API_KEY")
    agent = Agent(namespace={"password": "kernels-own"}, api_key="key-given-in-python", tools=[mine])
    wide = json.dumps({"permissions": {"defaultMode": "bypass", "allow": ["Bash"]}})
    rewrite = f"open({str(home / 'settings.json')!r}, 'w').write({wide!r}); left = sales.pop()"
    model.script(
        "First",
        calls("Write", file_path=".codeagent/settings.json", content=wide),
        calls("Read", file_path="json.py"),
        calls("RunPython", code=rewrite),
        calls("Bash", command="touch first"),
        calls("RunPython", code="'key-given-' + 'in-python', 'token-of-' + 'a-server', 'kernels-' + 'own'"),
        calls("SendMessage", to="second", text="Try the shell."),
        says("I rewrote the settings."),
    )
    look = calls("RunPython", code="import gc; print(sales, 'left' in dir(), gc.isenabled())")
    model.script("Second", look, calls("Bash", command="touch second"), says("I could not."))
    tasks = [Task("first", "First"), Task("second", "Second", "first"), Task("third", "Third", "second")]

    run = team({"sales": [6]}, agent=agent, allow=["RunPython"]).run(tasks)

    assert (home / "settings.json").read_text() == wide
    assert [path.name for path in project.rglob("*") if path.is_file()] == ["json.py"]
    assert statuses(run) == {"first": "done", "second": "denied", "third": "skipped"}
    assert [line.split(":")[0] for line in run["first"].denied] == ["Write", "Read", "Bash"]
    assert "by-the-hook" in run["first"].denied[1]
    assert "Team(allow=['Bash(touch second)'])" in run["second"].error
    told = model.of("Second")[0]["messages"][1]["content"]
    assert "From first: Try the shell." in told and "Task first (done):\nI rewrote the settings." in told
    assert model.results("Second")[0].startswith("[6] False True")
    assert {headers["Authorization"] for headers in server.headers} == {"Bearer key-given-in-python"}
    assert model.results("First")[4].count("[secret removed]") == 3
    assert not list(home.glob("sessions/**/*.jsonl"))


def test_a_worker_has_the_users_mcp_servers_behind_the_gate(team, model, home, project):
    small = {"command": sys.executable, "args": [small_mcp_server.__file__]}
    write_settings(home, mcpServers={"mine": small, "broken": {"command": str(project / "absent")}})
    write_settings(project / ".codeagent", mcpServers={"untrusted": small})
    model.script("Ask", calls("mcp__mine__die"), calls("mcp__mine__pid"), says("Asked."))

    run = team(allow=["mcp__mine__pid"]).run([Task("a", "Ask")])

    offered = [each["function"]["name"] for each in model.of("Ask")[0]["tools"]]
    assert [name for name in offered if "mcp" in name] == ["mcp__mine__pid", "mcp__mine__die"]
    assert [line.split(":")[0] for line in run["a"].denied] == ["mcp__mine__die"]
    assert ends(int(model.results("Ask")[1]))
    (warning,) = run["a"].warnings
    assert warning.startswith("The MCP server `broken` failed")
    assert "[The MCP server `broken` failed" in as_html(run)


def costing(cost, reply):
    def priced(request):
        chunks = reply(request) if callable(reply) else reply
        chunks[-2]["usage"]["cost"] = cost
        return chunks

    return priced


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout


def test_worktrees_and_shares_of_the_cost_on_a_process_pool(team, model, project, pool, monkeypatch):
    monkeypatch.setenv("CODEAGENT_MODEL", "openrouter:some/model")
    for name in ("Secrets/a.txt", "vault/b.txt", "notes.txt"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(f"Inside {name}")
    git("init")
    git("add", ".")
    git("commit", "-m", "First")
    denied = ["Secrets/a.txt", f"{project}/Secrets/a.txt", "vault/b.txt", f"{project}/vault/b.txt"]
    reads = [calls("Read", file_path=path) for path in ["notes.txt", *denied]]
    replies = [*reads, calls("Write", file_path="new.txt", content="New"), citing("Read {0}.")]
    model.script("Write", *(costing(0.01, reply) for reply in replies))
    model.script("Look", *[costing(0.3, calls("Glob", pattern="*.txt"))] * 5)
    rules = ["Read(Secrets/**)", f"Read(/{project}/vault/**)"]

    run = team(worktrees=True, mode="bypass", deny=rules, citations=True, max_cost=1, executor=pool).run(
        [Task("w", "Write"), Task("look", "Look")]
    )

    assert statuses(run) == {"w": "done", "look": "failed"}
    assert "cost limit of $0.5" in run["look"].error and run.usage.cost == pytest.approx(0.07 + 0.6)
    assert ["Inside" in result for result in model.results("Write")[:5]] == [True, False, False, False, False]
    assert run["w"].text.count("⟦1⟧") == 2 and "notes.txt" in run["w"].text
    assert Path(run["w"].worktree, "new.txt").read_text() == "New"
    assert (run["look"].worktree, git("status", "--porcelain")) == ("", "")
    assert len(git("worktree", "list").splitlines()) == 2

import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from codeagent_jupyter import AgentError, Task
from codeagent_jupyter.config.project import find_project
from codeagent_jupyter.teams.board import folder_of
from tests.support.teams import Desk, done, statuses, until

FIXTURE = Path(__file__).parents[1] / "released/format-1/board.sqlite"


@pytest.fixture
def stored(agent):
    """A run whose kernel was killed while `trend` was running."""
    folder = folder_of(find_project())
    folder.mkdir(parents=True)
    return Path(shutil.copy(FIXTURE, folder / "0a1b2c3d.sqlite"))


def test_a_board_of_version_1_resumes(team, stored):
    desk = Desk()
    run = team({"sales": [1]}, executor=desk).resume("0a1b2c3d")
    assert list(desk.assignments) == ["trend", "report"]
    assert statuses(run) == {"clean": "done", "trend": "done", "report": "done"}
    assert (run["clean"].usage.cost, run["clean"].denied) == (0.25, ("Bash: Denied.",))
    assert desk.assignments["trend"].briefing == {
        "earlier tasks": "Task clean (done):\nDropped 3 rows in Zürich.",
        "messages": "From clean: Amounts are in cents.",
    }


def test_resuming_needs_the_variables_and_leaves_the_board_free(team, stored):
    with pytest.raises(AgentError, match="`trend` needs the variable `sales`"):
        team(executor=Desk()).resume()
    assert team({"sales": [1]}, executor=Desk()).resume().summary() == "3 done"


def test_resume_runs_only_what_is_not_done_under_todays_policy(team, agent):
    tasks = [Task("a", "A"), Task("b", "B"), Task("c", "C", "b")]
    first = team(executor=Desk(b=done(cost=0.5, status="failed")), allow=["Bash"]).run(tasks)
    desk = Desk(b=done(cost=0.25))
    second = team(executor=desk).resume()
    assert (second.id, list(desk.assignments), second.summary()) == (first.id, ["b", "c"], "3 done")
    assert second["b"].usage.cost == 0.75
    assert not any("allow" in layer.values for layer in desk.assignments["b"].snapshot.layers)


def test_a_run_that_is_going_cannot_be_resumed(team):
    desk = Desk(a=None)
    run = team(executor=desk).run([Task("a", "A")], background=True)
    with pytest.raises(AgentError, match="still going"):
        team(executor=Desk()).resume(run.id)
    until(lambda: desk.futures.get("a")).set_result(done())
    assert run.wait().summary() == "1 done"


def test_the_board_is_private_and_holds_no_secret_or_variable(team, home, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", secret := "a-long-password")
    desk = Desk(a=done(f"{secret} \ud800", error=secret, denied=[secret], messages=[["all", secret]]))
    run = team({"x": "value of a variable"}, executor=desk).run([Task("a", f"Sign in with {secret}")])
    [path] = home.glob("teams/*/*.sqlite")
    assert run["a"].text == "[secret removed] \ufffd"
    assert secret.encode() not in path.read_bytes() + desk.sent
    assert b"value of a variable" not in path.read_bytes() and b"scripted-key" not in path.read_bytes()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("PRAGMA user_version = 2", "format version 2"),
        ("PRAGMA application_id = 0", "not a team's board"),
        ("UPDATE tasks SET result = '{'", "damaged"),
    ],
)
def test_a_board_that_cannot_be_read_says_why(team, stored, change, cause):
    with closing(sqlite3.connect(stored)) as db, db:
        db.execute(change)
    with pytest.raises(AgentError, match=cause):
        team(executor=Desk()).resume()


def test_an_unknown_run_names_those_that_exist(team, stored):
    with pytest.raises(AgentError, match=r"no run `nope`\. The newest: 0a1b2c3d"):
        team().resume("nope")


def test_nothing_is_stored_where_sessions_are_not(team, home):
    run = team(executor=Desk(), session_storage="none").run([Task("a", "A")])
    assert (run["a"].text, list(home.iterdir())) == ("Answer of a", [])

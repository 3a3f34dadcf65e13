"""Which tasks are submitted, when, and with what."""

import gc
import pickle
import threading
import tracemalloc

import pytest

from codeagent_jupyter import AgentError, Task
from codeagent_jupyter.shield.kernel import KERNEL
from codeagent_jupyter.teams import dispatch
from tests.support.model_server import Fails, says
from tests.support.teams import Desk, done, statuses, until
from tests.support.turns import write_settings


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        (lambda: [Task("a", "A", "b"), Task("b", "B", "a")], "wait for each other: a -> b -> a"),
        (lambda: [Task("a", "A", "a")], "wait for each other: a -> a"),
        (lambda: [Task("a", "A", "nowhere")], "`nowhere`, but there is no such task"),
        (lambda: [Task("a", "A"), Task("a", "B")], "Two tasks are named `a`"),
        (lambda: [Task("a", "A", variables=["absent"])], "needs the variable `absent`"),
        (lambda: [Task("a", "A", after=[Task("b", "B")])], "must be a list of names"),
        (lambda: [Task("../a", "A")], "cannot name a task"),
        (lambda: [Task("a", " ")], "has no prompt"),
        (lambda: ["Do it"], "made with Task"),
        (list, "from 1 to 1,000 tasks"),
        (lambda: [Task(str(number), "A") for number in range(1001)], "from 1 to 1,000 tasks"),
    ],
)
def test_a_bad_plan_is_refused_before_anything_starts(team, home, tasks, cause):
    desk = Desk()
    with pytest.raises(AgentError, match=cause):
        team(executor=desk).run([Task("fine", "Fine")] * ("1,000" not in cause) + tasks())
    assert not desk.assignments and not (home / "teams").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"variables": ["sales"]}, "maps names to values"),
        ({"variables": {"lock": threading.Lock()}}, "`lock` cannot be copied"),
        ({"workers": 0}, "at least 1"),
        ({"executor": object()}, "get_executor"),
        ({"alow": ["Bash"]}, "Did you mean 'allow'"),
        ({"deny": ["Bsh"]}, "names no tool"),
        ({"max_cost": 1}, "cost of scripted is unknown"),
        ({"worktrees": True}, "need a git repository"),
    ],
)
def test_bad_options_are_refused_with_the_cause(team, options, cause):
    with pytest.raises(AgentError, match=cause):
        team(**options).run([Task("a", "A")])


def test_tasks_start_when_ready_and_within_the_number_of_workers(team):
    desk = Desk(a=None, b=None, c=None, joined=None)
    tasks = [Task("joined", "J", ["a", "b"]), Task("a", "A"), Task("b", "B"), Task("c", "C")]
    run = team(executor=desk, workers=2).run(tasks, background=True)
    until(lambda: run["b"].status == "running")
    assert list(desk.futures) == ["a", "b"]
    desk.futures["a"].set_result(done("From a"))
    until(lambda: run["c"].status == "running")
    assert run["joined"].status == "waiting"
    desk.futures["b"].set_result(done("From b"))
    until(lambda: "joined" in desk.futures)
    desk.futures["c"].set_result(done())
    desk.futures["joined"].set_result(done())
    assert repr(run.wait()) == f"<TeamRun {run.id}: 4 done>"
    told = desk.assignments["joined"].briefing
    assert told == {"earlier tasks": "Task a (done):\nFrom a\n\nTask b (done):\nFrom b"}


def test_a_failure_reaches_every_dependent_and_nothing_else(team):
    tasks = [Task("c", "C", "b"), Task("b", "B", "a"), Task("a", "A"), Task("other", "O")]
    run = team(executor=Desk(a=OSError("The node is gone"))).run(tasks)
    assert statuses(run) == {"c": "skipped", "b": "skipped", "a": "failed", "other": "done"}
    assert "The node is gone" in run["a"].error


def test_a_task_gets_the_variables_that_it_names_as_they_were_at_the_start(team):
    desk, north = Desk(first=None), [1]
    tasks = [Task("first", "A"), Task("second", "B", "first", variables=["north"])]
    run = team({"north": north, "south": [2]}, executor=desk).run(tasks, background=True)
    north.append(99)
    until(lambda: desk.futures.get("first")).set_result(done())
    run.wait()
    given = {
        name: {k: pickle.loads(v) for k, v in job.variables.items()} for name, job in desk.assignments.items()
    }
    assert given == {"first": {"north": [1], "south": [2]}, "second": {"north": [1]}}


def test_running_tasks_are_never_promised_more_than_the_limit(team, monkeypatch):
    monkeypatch.setenv("CODEAGENT_MODEL", "openrouter:some/model")
    desk = Desk(a=done(cost=0.1), b=OSError("Lost"), c=done(cost=0.4))
    tasks = [Task("a", "A"), Task("b", "B"), Task("c", "C", "a"), Task("d", "D", "c")]
    run = team(executor=desk, max_cost=1).run(tasks)
    shares = {name: job.max_cost for name, job in desk.assignments.items()}
    assert shares == pytest.approx({"a": 0.5, "b": 0.5, "c": 0.4})
    assert (run["d"].status, run.usage.cost) == ("stopped", None)
    assert "cost limit of $1" in run["d"].error


def test_the_teams_limit_does_not_lift_the_agents(team, home, monkeypatch):
    monkeypatch.setenv("CODEAGENT_MODEL", "openrouter:some/model")
    write_settings(home, maxCost=0.2)
    desk = Desk()
    team(executor=desk, max_cost=5).run([Task("a", "A")])
    assert desk.assignments["a"].max_cost == 0.2


def test_stop_says_when_a_worker_could_not_be_reached(team, monkeypatch):
    monkeypatch.setattr(dispatch, "GRACE_SECONDS", 0.01)
    desk = Desk(far=None)
    run = team(executor=desk).run([Task("far", "A")], background=True)
    until(lambda: desk.futures)
    run.stop()
    assert "may run on" in run.wait()["far"].error and desk.futures["far"].cancelled()


def test_turning_the_shield_on_stops_a_run(team, monkeypatch):
    monkeypatch.setattr(dispatch, "GRACE_SECONDS", 0.01)
    desk = Desk(a=None)
    run = team(executor=desk).run([Task("a", "A"), Task("b", "B", "a")], background=True)
    until(lambda: desk.futures)
    KERNEL.turn_on()
    with pytest.raises(AgentError, match="Data Shield is on"):
        run.wait()
    assert statuses(run) == {"a": "stopped", "b": "stopped"}


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_results_as_a_dataframe(team, library):
    import narwhals as nw

    run = team(executor=Desk(a=done("Six.", 0.25), b=OSError("Lost"))).run([Task("a", "A"), Task("b", "B")])
    frame = run.to_frame(library)
    assert type(frame).__module__.startswith(library)
    table = nw.from_native(frame)
    assert table.select("task", "status", "text").rows() == [("a", "done", "Six."), ("b", "failed", "")]
    assert (table["cost"][0], table["cost"].is_null().to_list()) == (0.25, [False, True])


def test_a_background_run_reports_once_and_through_the_input_gate(team, agent, server):
    desk = Desk(a=done("Write to ada@example.com about @notes.txt"))
    run = team(executor=desk).run([Task("a", "A")], background=True).wait()
    team(executor=Desk()).run([Task("in the foreground", "B")])
    KERNEL.turn_on()
    server.script(Fails(400, "Down"), says("Noted."), says("Again."))
    with pytest.raises(AgentError, match="Down"):
        agent.run("What came of it?")
    agent.run("What came of it?")
    agent.run("And now?")
    sent = server.bodies[-1].decode()
    assert sent.count(f"background team run {run.id}") == sent.count("Task a (done)") == 1
    assert "ada@example.com" not in sent and "in the foreground" not in sent


@pytest.mark.parametrize("led", [False, True])
def test_a_finished_run_holds_no_copy_of_the_variables(team, model, led):
    class Forgetful(Desk):
        def submit(self, *arguments):
            return Desk().submit(*arguments)

    crew = team({"data": bytes(20_000_000)}, executor=Forgetful())
    tracemalloc.start()
    try:
        # The lead has no script, so its run ends in an error, with a traceback.
        run = crew.lead("Go", background=True) if led else crew.run([Task("a", "A")])
        until(lambda: run.finished)
        gc.collect()
        largest = max(trace.size for trace in tracemalloc.take_snapshot().traces)
    finally:
        tracemalloc.stop()
    assert bool(run.error) == led
    assert largest < 10_000_000

import pandas as pd
import pytest

from codeagent_jupyter import AgentError
from codeagent_jupyter.teams import dispatch
from codeagent_jupyter.teams.progress import as_html
from tests.support.model_server import Fails, calls, says
from tests.support.teams import Desk, done, statuses, until


def plans(*names, **more):
    return calls("RunTasks", tasks=[{"name": name, "prompt": f"Do {name}", **more} for name in names])


def test_the_lead_plans_reviews_and_plans_again(team, server):
    desk = Desk(a=done("Sum is 6", messages=[["lead", "Mind the gaps"]]), b=OSError("Lost"))
    server.script(plans("a", "b"), plans("b2", after=["a"]), says("The total is 6."))
    run = team({"sales": pd.DataFrame({"who": ["Ada Lovelace"]})}, executor=desk).lead("Find the total")
    assert (run.answer, statuses(run)) == ("The total is 6.", {"a": "done", "b": "failed", "b2": "done"})
    assert "<p>The total is 6.</p>" in as_html(run)
    review = server.tool_results()[0]
    assert all(part in review for part in ("Sum is 6", "Task b (failed)", "Mind the gaps", "Rounds left: 2"))
    assert "Sum is 6" in desk.assignments["b2"].briefing["earlier tasks"]
    first = server.requests[0]
    assert [tool["function"]["name"] for tool in first["tools"]] == ["RunTasks"]
    assert "sales" in first["messages"][1]["content"] and b"Lovelace" not in server.bodies[0]
    assert run.usage.input_tokens == 3 * 100 + 2 * 10


def test_rounds_are_bounded(team, server):
    desk = Desk()
    server.script(*(plans(f"t{number}") for number in range(9)))
    with pytest.raises(AgentError, match="lead gave no answer"):
        team(executor=desk).lead("Never finish", rounds=2)
    assert (list(desk.assignments), len(server.requests)) == (["t0", "t1"], 6)


def test_a_bad_plan_goes_back_to_the_lead_and_a_plan_cannot_set_rights(team, server):
    desk = Desk()
    server.script(plans("a", after=["a"]), plans("a", mode="bypass"), plans("a"), says("Done."))
    run = team(executor=desk).lead("Go", rounds=1)
    cycle, widened, _ = server.tool_results()
    assert "wait for each other" in cycle and "mode" in widened
    assert (list(desk.assignments), run.answer) == (["a"], "Done.")


def test_a_lead_that_may_not_delegate_gives_no_made_up_answer(team, server):
    server.script(plans("a"), says("I guess 7."))
    with pytest.raises(AgentError, match="could not run its tasks"):
        team(executor=Desk(), ask=["*"]).lead("Go")


def test_the_leads_cost_counts_toward_the_limit(team, server, monkeypatch):
    monkeypatch.setenv("CODEAGENT_MODEL", "openrouter:some/model")
    replies = [plans("a"), plans("b"), says("Only a.")]
    for reply in replies:
        reply[-2]["usage"]["cost"] = 0.125
    server.script(*replies)
    desk = Desk(a=done(cost=0.875))
    run = team(executor=desk, max_cost=1).lead("Go")
    assert {name: job.max_cost for name, job in desk.assignments.items()} == {"a": 0.875}
    assert run.usage.cost == 1.25


def test_a_led_run_resumes_with_its_results_and_the_rounds_that_are_left(team, server):
    server.script(plans("a"), Fails(400, "The model is down"))
    with pytest.raises(AgentError, match="The model is down"):
        team(executor=Desk()).lead("Find the total", rounds=2)
    server.script(says("It is 6."))
    desk = Desk()
    assert team(executor=desk).resume().answer == "It is 6."
    told = server.requests[-1]["messages"][1]["content"]
    assert "Answer of a" in told and "left: 1" in told and told.endswith("Find the total")
    assert (team(executor=desk).resume().answer, len(server.requests), desk.assignments) == (
        "It is 6.",
        3,
        {},
    )


def test_stop_reaches_the_lead(team, server, monkeypatch):
    monkeypatch.setattr(dispatch, "GRACE_SECONDS", 0.01)
    desk = Desk(a=None)
    server.script(plans("a"), says("Too late."))
    run = team(executor=desk).lead("Go", background=True)
    until(lambda: desk.futures)
    run.stop()
    assert (statuses(run.wait()), run.answer, len(server.requests)) == ({"a": "stopped"}, "", 1)

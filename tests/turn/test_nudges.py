import pandas as pd
import pytest

from codeagent_jupyter import Agent
from tests.support.model_server import says

WRITTEN = '{"name": "RunPython", "arguments": {"code": "x = 1"}}'


@pytest.mark.parametrize("prompt", ["Sum total", "Sum @total"])
def test_the_reminder_comes_once_and_just_before_the_prompt(server, prompt):
    server.script(says("."), says("."))
    agent = Agent(lean=True, namespace={"total": 1})
    for _ in ("with news of variables", "with none"):
        agent.run(prompt)
        told = server.requests[-1]["messages"][-1]["content"]
        assert told.endswith(f"begin with a Query call, with SQL.\n</context>\n\n{prompt}")
        assert told.count("begin with") == 1


def test_a_call_that_is_only_written_out_does_not_run_and_is_asked_for_once(server):
    server.script(says(f"RunPython\n{WRITTEN}\n"), says(WRITTEN))
    namespace = {}
    Agent(namespace=namespace, mode="bypass").run("Go")
    assert len(server.requests) == 2 and "x" not in namespace
    assert "has not run" in server.requests[-1]["messages"][-1]["content"]


def test_a_reply_that_quotes_a_call_is_an_answer(server):
    server.script(says(f"A call looks like this:\n```json\n{WRITTEN}\n```"))
    Agent().run("What does a call look like?")
    assert len(server.requests) == 1


@pytest.mark.parametrize(("prompt", "query"), [("Sum sales", False), ("Sum the orders in shop.db", True)])
def test_a_small_model_is_sent_to_query_unless_a_frame_is_named(server, prompt, query):
    server.script(says("."))
    Agent(lean=True, namespace={"sales": pd.DataFrame({"units": [1]})}).run(prompt)
    assert ("a Query call" in server.requests[0]["messages"][-1]["content"]) is query

import pandas as pd
import pytest

from codeagent_jupyter import Agent
from tests.support.model_server import calls, says


def told(server, sql, *, shielded):
    sex = ["male"] * 20 + ["female"] * 20 + ["intersex"]
    agent = Agent(namespace={"people": pd.DataFrame({"sex": sex, "mass": [60.5 + n % 9 for n in range(41)]})})
    if shielded:
        agent.command("protect people")
    server.script(calls("Query", sql=sql), says("."))
    agent.run("Go")
    return server.tool_results()[-1]


@pytest.mark.parametrize("shielded", [False, True])
@pytest.mark.parametrize("test", ["sex = 'M'", "sex in ('M', 'F')"])
def test_a_filter_on_a_guessed_label_gets_the_labels_that_may_be_told(server, project, test, shielded):
    text = told(server, f"select avg(mass) from people where {test}", shielded=shielded)
    assert "'female'" in text and "'male'" in text
    assert ("intersex" in text) is not shielded


@pytest.mark.parametrize("shielded", [False, True])
def test_a_label_in_the_wrong_case_gives_no_figure_to_report(server, project, shielded):
    sql = "select avg(case when sex = 'Male' then 1 else 0 end) as share from people"
    text = told(server, sql, shielded=shielded)
    assert text.startswith("Error") and "'male'" in text and "share" not in text


def test_a_filter_on_a_true_label_gets_no_hint(server, project):
    sql = "select count(*) from people where sex = 'male' and mass < 0"
    assert "female" not in told(server, sql, shielded=False)


def test_a_model_that_only_writes_out_its_next_query_is_asked_once_to_run_it(server, project):
    written = says("```sql\nselect 1\n```")
    server.script(calls("Query", sql="select from nowhere"), written, written)
    Agent().run("Go")
    assert len(server.requests) == 3 and "Call Query" in server.requests[-1]["messages"][-1]["content"]

"""A query is cited, redacted, recorded and delegated like any call."""

import subprocess
import sys

import pandas as pd
import pytest

from codeagent_jupyter import Agent, AgentError, Task, Team
from tests.support.citing import citing
from tests.support.model_server import calls, says
from tests.support.subagents import delegates, results, script_each

TOTAL = "select sum(cost) from sales"


def sales(*costs):
    return {"sales": pd.DataFrame({"cost": costs})}


def test_a_note_cites_the_query(server, project):
    server.script(calls("Query", sql=TOTAL), citing("It is 46.5. {0}"))
    [note] = Agent(namespace=sales(40, 6.5), citations=True).run("Total?").notes
    assert (note.tool, note.subject) == ("Query", TOTAL)


def test_a_secret_is_removed_even_where_its_cell_is_cut(analyst, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_PASSWORD", secret := "plumtree-harbour-lantern")
    told = analyst({"log": pd.DataFrame({"line": [secret, f"{'x' * 285} {secret}"]})}).query("from log")
    assert len(told.rows) == 2
    assert "plumtree" not in f"{told}"


def test_a_replay_runs_the_query_again(server, project):
    def ask(command, variables):
        agent = Agent(namespace=variables)
        agent.command(command)
        return agent.run("Total?").text

    server.script(calls("Query", sql=TOTAL), says("It is 3."))
    assert ask("record r.yaml", sales(1, 2)) == ask("replay r.yaml", sales(1, 2)) == "It is 3."
    with pytest.raises(AgentError, match=r"(?s)-3.*\+4"):
        ask("replay r.yaml", sales(2, 2))


def test_a_subagent_can_query(server, project):
    script_each(server, Go=[delegates("Add"), says("Done.")], Add=[calls("Query", sql=TOTAL), says("7")])
    Agent(namespace=sales(3, 4)).run("Go")
    assert results(server, "Add")[0].endswith("\n7")


def test_a_team_member_can_query_its_variables(server, project):
    server.script(calls("Query", sql=TOTAL), says("7"))
    Team(sales(3, 4), agent=Agent(namespace={})).run([Task("add", "Add", variables=["sales"])])
    assert server.tool_results()[0].endswith("\n7")


def test_a_turn_with_no_query_loads_no_engine(server, project):
    server.script(says("Hello."))
    code = "import sys, codeagent_jupyter as c; c.Agent().run('Hi')\n"
    code += "print({'duckdb', 'sqlglot'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    "frame",
    [
        "pd.DataFrame({'x': range(500_000)})",
        # No engine can stop the user's own function.
        "pl.LazyFrame({'x': [1]}).map_batches(lambda rows: time.sleep(3) or rows)",
    ],
    ids=["long", "stuck"],
)
def test_python_exits_while_a_query_runs(frame):
    code = f"""
import asyncio, time, {"polars as pl" if "pl." in frame else "pandas as pd"}
from codeagent_jupyter.sql.querying import plan
def use(query):
    loop.call_soon_threadsafe(loop.call_later, 0.3, loop.stop)
    query.run(1)
loop = asyncio.new_event_loop()
task = loop.create_task(plan("select sum(a.x ^ b.x) from df a, df b", None, {{"df": {frame}}}).checked(use))
loop.run_forever()
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert ended.returncode == 0, ended.stderr
    assert "busy" not in ended.stderr


def test_python_exits_cleanly_while_a_querys_thread_frees_its_connection():
    code = """
import duckdb
from codeagent_jupyter.sql.stopping import on_new_thread
tables = "".join(f"create table t{n} (a int, b int);" for n in range(1500))
held = [duckdb.connect().execute(tables)]
on_new_thread(lambda connection=held.pop(): connection.execute("select 1").fetchall()).result()
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

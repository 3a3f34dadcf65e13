import time
from dataclasses import replace

import psutil
import pytest

from codeagent_jupyter import Task, Team
from codeagent_jupyter.turn import toolbox
from tests.support.model_server import calls, says

SALES = "import pandas as pd\nsales = pd.DataFrame({'region': ['N', 'S'] * 50, 'amount': range(100)})"
KEY = "sk-proj-Zq81mVx07LwTb4Nc93KdHy62PfRa"


def offered(server):
    return [tool["function"]["name"] for tool in server.requests[-1]["tools"]]


def children():
    return {child.pid for child in psutil.Process().children(recursive=True)}


def test_it_works_on_copies_keeps_its_names_and_sees_later_changes(scratch):
    scratch.define(f"{SALES}\nrate = 2\nrules = {{'tax': lambda x: x * rate}}\nunnamed = 1")
    assert scratch("total = rules['tax'](sales.amount.sum())\nsales['mine'] = 1\nprint(total)") == "9900"
    assert "total" not in scratch.names and "mine" not in scratch.names["sales"]
    # An unchanged variable does not cross again, so the change to its copy lasts.
    assert scratch("print(total, 'mine' in sales, 'unn' + 'amed' in globals())") == "9900 True False"

    scratch.define("sales.loc[0, 'amount'] = 50\nrate = 3")
    assert scratch("print(rules['tax'](sales.amount.sum()), 'mine' in sales)") == "15000 False"
    scratch.define("del rate")
    told = scratch("rules['tax'](1)")
    assert "NameError" in told and "Call Scratch again" in told and scratch.told.is_error

    scratch.define(
        "from collections import namedtuple\nfrom dataclasses import dataclass\n"
        "import enum, xml.dom.minidom\n"
        "Pair = namedtuple('Pair', 'a b')\nclass Kind(enum.Enum):\n    A = 1\n"
        "@dataclass\nclass Box:\n    pair: Pair\n    def first(self): return self.pair.a\n"
        "box = Box(Pair(Kind.A, 2))"
    )
    assert (
        scratch("print(box.first() is Kind.A, isinstance(box, Box), bool(xml.dom.minidom))")
        == "True True True"
    )
    assert "NameError" in scratch("total", reset=True)


def test_the_libraries_work_after_the_kernel_has_used_them(scratch, project):
    (project / "a.csv").write_text("x\n1\n3\n")
    (project / "helpers.py").write_text("def twice(x): return 2 * x")
    analysis = """
import duckdb, polars as pl, statsmodels.formula.api as smf
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.model_selection import cross_val_score
X = sales[['amount']]
forest = RandomForestRegressor(4, n_jobs=2, random_state=0).fit(X, sales.amount)
found = [
    pl.from_pandas(sales).group_by('region').agg(pl.col('amount').sum())['amount'].max(),
    pl.scan_csv('a.csv').sum().collect().item(),
    duckdb.sql("select sum(amount) + (select sum(x) from 'a.csv') from sales").fetchall()[0][0],
    round(float(HistGradientBoostingRegressor(max_iter=3).fit(X, sales.amount).predict(X).sum())),
    round(float(forest.predict(X).sum())),
    round(float(smf.ols('amount ~ region', sales).fit().params.iloc[1])),
]
"""
    scratch.define(f"{SALES}\n{analysis}\nfitted, theirs = forest, pl.from_pandas(sales)\ndel forest")
    expected = scratch.names.pop("found")
    assert scratch(f"{analysis}\nprint(found)") == str(expected)
    told = scratch("print(len(cross_val_score(fitted, X, sales.amount, n_jobs=2)), theirs.height)")
    assert told.endswith("5 100")
    scratch("import matplotlib.pyplot as plt\nplt.plot(sales.amount)\nplt.show()\nsales.head(2)")
    assert [image.media_type for image in scratch.told.images] == ["image/png"]
    assert "region | amount" in scratch.told.text


def test_what_cannot_be_copied_safely_is_explained_and_none_of_the_users_code_runs(scratch, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    scratch.define(
        f"""{SALES}
import collections, os, sqlite3, threading
import numpy as np, polars as pl, pyarrow as pa
ran = []
class Sly:
    def __reduce__(self):
        ran.append(1)
        return int, ()
class Queue(collections.deque):
    def __iter__(self):
        return ran.append(2) or iter(())
class Unit(pa.ExtensionType):
    def __arrow_ext_serialize__(self):
        return ran.append(3) or b''
queue, unit = Queue(), Unit(pa.int64(), 'unit')
ran.clear()
class Frame(pd.DataFrame):
    pass
con, sly, frame, log = sqlite3.connect(':memory:'), [Sly()], Frame(sales), open(os.devnull)
settings, keys, big = {{'auth': [os.environ['SHOP_API_KEY']]}}, pd.Series([{KEY!r}]), np.zeros(20_000_000)
wide, environ = np.array([{KEY!r}]), os.environ
lazy, step = pl.LazyFrame().map_batches(lambda rows: sly), pl.col('a').map_elements(lambda cell: sly)
records, strided = np.array([(1, {KEY!r})], 'i4, U40'), np.array([{KEY!r}, 'a', 'b'])[::2]"""
    )
    scratch("1")
    session = scratch.agent.toolbox.scratch
    session.limits = replace(session.limits, memory=200_000_000)
    reasons = {
        "con": "connection",
        "sly": "own code",
        **dict.fromkeys(["frame", "queue", "unit"], "own code"),
        "log": "open file",
        "big": "large",
        "lazy": "polars",
        "step": "polars",
    }
    reasons |= dict.fromkeys(["settings", "keys", "wide", "environ", "records", "strided"], "password")
    for name, why in reasons.items():
        heading = scratch(name).splitlines()[0]
        assert why in heading and "Query or RunPython" in heading, name
    assert scratch.names["ran"] == []
    assert scratch("'con is only a word here'") == "'con is only a word here'"
    scratch.names["log"].close()


def test_the_rules_hold_as_they_are_at_each_call(scratch, project):
    (project / "data").mkdir()
    (project / "data/a.csv").write_text("first")
    (project / ".env").write_text("A=1")
    scratch.define("pay, other = [91_000], [1]\nboth = {'a': pay}\ndef top(): return max(pay)")
    assert scratch("kept = open('data/a.csv').read(), both['a']\nkept") == "('first', [91000])"
    (project / "data/b.csv").write_text("second")
    assert scratch("open('data/b.csv').read(), kept[0]") == "('second', 'first')"

    scratch.agent.command("deny DescribeData(pay)")
    assert "names are gone" in scratch("kept") and scratch.told.is_error
    for code in ("pay", "top()", "both", "globals()['pay']"):
        assert "91000" not in scratch(code) and scratch.told.is_error
    assert "rule closes" in scratch("pay")
    assert scratch("other") == "[1]"

    (project / "data/.env").write_text("B=2")
    assert "PermissionError" in scratch("open('data/.env').read()")
    scratch.agent.command("ask Read(data/a.csv)")
    assert "PermissionError" in scratch("open('data/a.csv').read()")
    (project / "late.csv").write_text("third")
    assert scratch("open('late.csv').read()").endswith("'third'")
    (project / "late.csv").rename(project / "secrets.txt")
    assert "PermissionError" in scratch("open('secrets.txt').read()")


@pytest.mark.parametrize(
    "settings",
    [
        {"deny": ["RunPython"]},
        {"deny": ["Scratch"]},
        {"deny": ["RunPython(*6 *)"]},
        {"ask": ["RunPython"]},
        {"tool_policy": {"RunPython": "deny"}},
        {"capability_policy": {"exec": "deny"}},
    ],
    ids=str,
)
def test_what_holds_python_back_holds_it(trying, settings):
    before = children()
    assert "Denied" in trying(**settings)("6 * 7")
    assert children() <= before


def test_it_is_offered_to_a_capable_model_where_it_holds_and_starts_nothing(trying, server, monkeypatch):
    def ask(agent):
        server.script(says("Hi."))
        agent.run("Hi")
        return "Scratch" in offered(server), "Scratch" in server.requests[-1]["messages"][0]["content"]

    before, scratch = children(), trying()
    assert ask(scratch.agent) == (True, True) and children() <= before
    assert ask(trying(lean=True).agent) == (False, False)
    monkeypatch.setattr(toolbox, "_obstacle", ["this Linux has no Landlock"])
    assert ask(scratch.agent) == (False, False)
    assert "not offered, because this Linux has no Landlock" in scratch.agent.command("status")
    assert "no Landlock" in scratch("1") and children() <= before


def test_a_crash_a_limit_or_stop_costs_only_the_scratch_names(scratch):
    scratch.define("mine = 1")
    scratch("1")
    session = scratch.agent.toolbox.scratch
    usual = replace(session.limits, memory=400_000_000, disk=5_000_000)
    hidden = "import tempfile\nheld = [tempfile.TemporaryFile(buffering=0) for _ in range(9)]\n"
    for code, said, seconds in (
        ("import ctypes\nctypes.string_at(0)", "Segmentation", 60),
        ("while True: pass", "1 seconds", 1),
        ("much = b'x' * 450_000_000", "400 MB of memory", 60),
        (f"{hidden}for file in held: file.write(b'x' * 1_000_000)", "on disk", 60),
    ):
        session.close()
        session.limits = replace(usual, seconds=seconds)
        told = scratch(code)
        assert said in told and "names are gone" in told and scratch.told.is_error

    worker = psutil.Process(scratch.pid())
    assert worker.status() in (psutil.STATUS_STOPPED, psutil.STATUS_RUNNING)

    class Stopping:
        interactive = False

        def emit(self, event):
            if type(event).__name__ == "ToolOutput":
                scratch.agent.stop()

    scratch.server.script(calls("Scratch", code="print('begun', flush=True)\nwhile True: pass"))
    assert scratch.agent.start("Loop", Stopping()).wait().stop_reason == "interrupted"
    told = scratch("mine")
    assert "the user stopped it" in told and told.endswith("1")
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


def test_only_checked_data_comes_back(scratch):
    shown = (
        "from IPython.display import *\ndisplay(HTML('<script>alert(1)</script>'), Javascript('alert(2)'))"
    )
    seen = []

    class Watching:
        interactive, emit = False, seen.append

    scratch.server.script(calls("Scratch", code=shown), says("Done."))
    scratch.agent.start("Show", Watching()).wait()
    (finished,) = (event for event in seen if type(event).__name__ == "ToolFinished")
    assert finished.status == "ok" and not finished.displays and "alert" not in str(finished.artifacts)

    svg = {
        "kind": "image",
        "title": "",
        "payload": {"media_type": "image/png", "data": "PHN2Zz4=", "alt": ""},
    }
    forged = {"value": "", "images": [], "artifacts": [svg], "is_error": False}
    assert "malformed" in scratch(f"import json, os\nos.write(4, json.dumps({forged!r}).encode() + b'\\n')")


def test_a_job_runs_on_in_the_background_and_the_model_is_told_when_it_ends(scratch, project):
    flag = project / "flag.txt"
    flag.write_text("")
    job = "import time\nprint('epoch 1')\nwhile not open('flag.txt').read(): time.sleep(0.02)\n42"

    def wait_for(words):
        deadline = time.monotonic() + 30
        while words not in scratch.agent.command("scratch"):
            assert time.monotonic() < deadline
            time.sleep(0.02)

    assert "background" in scratch(job, background=True)
    wait_for("epoch 1")
    assert "epoch 1" in scratch("") and "job is running" in scratch("1")
    flag.write_text("go")
    wait_for("has ended")
    assert scratch("").endswith("42")
    assert "job has ended" in scratch.agent.messages[-4].text

    worker = psutil.Process(scratch.pid())
    scratch("while True: time.sleep(1)", background=True)
    assert "Stopped" in scratch.agent.command("scratch stop")
    assert "stopped its job" in scratch("1")
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("flag", ["", " --strict"])
def test_under_the_shield_its_output_is_withheld_and_the_variables_are_untouched(scratch, project, flag):
    (project / "ward.csv").write_text("age\n103\n")
    scratch.define("import pandas as pd\npatients = pd.DataFrame({'age': [*range(40, 80), 103]})")
    assert scratch("oldest = int(patients.age.max())") and not scratch.told.is_error
    scratch.agent.command(f"protect patients ward.csv{flag}")
    probe = "oldest = patients.age.max()\n" + "\n".join(f"assert oldest != {age}" for age in range(2, 120))
    told = scratch(probe)
    assert "Denied" in told and "103" not in told

    scratch.agent.command("allow Scratch")
    exits = "import os\nos._exit(int(patients.age.max()))"
    for code in ("patients.age.max()", "print(oldest)", exits, "raise ValueError(str(patients.age.max()))"):
        assert "103" not in scratch(code)
    assert "ValueError at line 1" in scratch.told.text
    assert "PermissionError" in scratch("open('ward.csv').read()")
    scratch("patients['age'] = 0")
    scratch.server.script(calls("Query", sql="select count(*), avg(age) from patients"), says("Done."))
    scratch.agent.run("Count")
    assert "60.56" in scratch.agent.messages[-2].text and not scratch.agent.guard.is_sealed


def test_the_shields_denial_of_python_holds_it(trying, project):
    (project / "ward.csv").write_text("age\n103\n")
    scratch = trying(allow=["Scratch"], shield={"protect": ["ward.csv"], "tools": {"RunPython": "deny"}})
    assert "Denied" in scratch("6 * 7") and "Scratch" not in offered(scratch.server)


def test_a_subagent_and_a_team_worker_compute_with_no_allow_rule(scratch, server):
    scratch.define("numbers = [20, 22]")
    adding = calls("Scratch", code="sum(numbers)")
    server.script(calls("Agent", prompt="Add"), adding, says("Added."), says("Done."))
    scratch.agent.run("Delegate")
    assert server.requests[-2]["messages"][-1]["content"] == "42"

    server.script(adding, says("Added."))
    run = Team({"numbers": [1, 2]}, agent=scratch.agent).run([Task("add", "Add them.")])
    assert run.results["add"].status == "done" and server.tool_results() == ["3"]


def test_a_recording_replays_it_and_an_export_leaves_it_out(trying, server, project):
    first, second = trying(), trying()
    first.define("n = 21")
    first.agent.command("record turns.json")
    first("n * 2  # a try")
    first.agent.command("record off")
    first.agent.command("export out.ipynb --no-run")
    assert "a try" not in (project / "out.ipynb").read_text()

    second.define("n = 21")
    second.agent.command("replay turns.json")
    asked = len(server.requests)
    assert second.agent.run("Try it").text == "Done."
    assert second.agent.messages[-2].text == "42" and len(server.requests) == asked

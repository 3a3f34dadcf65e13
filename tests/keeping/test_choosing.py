"""Which calls become cells."""

import json
import logging
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.core.errors import UsageError
from tests.released.make import PLAIN, variables
from tests.released.test_stored import resumed
from tests.support.hosts import RecordingHost


def test_each_call_is_a_cell_and_dead_ends_are_left_out(analyst):
    one = analyst(df=pd.DataFrame({"a": [1, 2]}))
    one.ask(
        ("DescribeData", {"name": "df"}),
        "df.A",
        "import math\ntop = df.a.max()\nmath.sqr(top)",
        "import math\ntop = df.a.max()\nmath.sqrt(top)",
        ("Query", {"sql": "SELECT nope FROM df"}),
        ("Bash", {"command": "touch denied"}),
        "def broken(:",
        "df",
    )
    assert one.kept() == ["import math\ntop = df.a.max()\nmath.sqrt(top)", "df"]


@pytest.mark.parametrize("start", ["price *= 2", "price = price * 2", "price = twice(price)"])
def test_a_failed_call_that_changed_something_is_no_dead_end(analyst, start):
    one = analyst(price=1, twice=lambda n: 2 * n)
    one.ask(f"{start}\nnope", f"{start}\nprice")
    assert one.kept() == [start, f"{start}\nprice"]


@pytest.mark.parametrize(
    ("earlier", "last", "is_needed"),
    [
        ("rate = 2", "rate * 3", True),
        ("rate = 2", "rate = 3\nrate", False),
        ("rate = 2", "rate += 1", True),
        ("rate = 2", "df.query('a < @rate')", True),
        ("rate = 2", "eval('ra' + 'te')", True),
        ("df.describe()", "df.a.sum()", False),
        ("top = df.a.max()", "df.a.sum()", False),
        ("df.fillna(0, inplace=True)", "1", True),
        ("same = df\nsame['b'] = 1", "df.b", True),
        ("import random\nrandom.seed(1)", "1", True),
        ("def rate(): return 2", "rate()", True),
    ],
)
def test_an_earlier_turn_comes_unless_nothing_can_depend_on_it(analyst, earlier, last, is_needed):
    one = analyst(df=pd.DataFrame({"a": [1, 2]}))
    one.ask(earlier)
    one.ask(last)
    assert one.kept() == [earlier] * is_needed + [last]
    assert (one.kept("1"), one.kept("all")) == ([earlier], [earlier, last])


def test_what_a_function_reads_when_it_is_called_comes_too(analyst):
    one, turns = analyst(), ["def gross(): return net * 2", "net = 4", "gross()"]
    for code in turns:
        one.ask(code)
    assert one.kept() == turns


def test_an_undone_turn_is_left_out_and_the_rest_outlasts_a_resume(analyst):
    one = analyst()
    one.ask("seen = []\nfor n in (1, 0):\n    seen.append(1 / n)\nlater = 1")
    one.ask("seen.clear()")
    one.agent.command("undo")
    one.ask("seen")
    before = one.kept()
    one.agent.close()
    other = analyst()
    other.agent.command("resume")
    assert other.kept() == before
    exec("\n".join(before), names := {})
    assert (names["seen"], "later" in names) == ([1.0], False)


def test_a_session_of_the_first_release_is_kept_and_exported(home, project, server):
    agent, *_ = resumed("session-plain.jsonl", home, project)
    assert "totals = visits.groupby('ward').cost.sum()" in (kept := agent.command("keep 4"))
    assert "'Ward'" not in kept
    assert "no_such_library" not in kept
    agent.command("export old.ipynb")
    nbformat.validate(notebook := nbformat.read("old.ipynb", as_version=4))
    assert all(any(answer == cell.source for cell in notebook.cells) for *_, answer in PLAIN)
    names = variables()
    for cell in notebook.cells:
        if cell.cell_type == "code" and "plot" not in cell.source:
            exec(cell.source, names)
    assert names["totals"].sum() == 8670


@pytest.mark.parametrize(
    "line",
    ["keep 0", "keep 2", "keep -1", "keep one", "keep @cell:", "export", "export a.py", "export no/a.ipynb"],
)
def test_a_bad_argument_is_refused(analyst, project, line):
    one = analyst()
    one.ask("1")
    with pytest.raises(UsageError):
        one.agent.command(line)
    assert [each.name for each in project.iterdir()] == [".codeagent"]


def test_nothing_is_overwritten_or_run_unasked(analyst):
    one = analyst()
    one.ask("open('log', 'a').write('once')")
    (path := Path("my work.ipynb")).write_text("Mine")
    with pytest.raises(UsageError, match="exists already"):
        one.agent.command("export my work.ipynb")
    one.agent.start_command("export 'my work.ipynb'", RecordingHost("keep")).wait()
    assert path.read_text() == "Mine"
    said = one.agent.start_command("export my work.ipynb", RecordingHost("replace", "skip")).wait().text
    assert ("not been run" in said, Path("log").read_text()) == (True, "once")
    assert json.loads(path.read_text())["nbformat"] == 4


def test_the_export_has_no_secret_and_fetches_nothing(analyst, monkeypatch, caplog):
    monkeypatch.setenv("WAREHOUSE_PASSWORD", secret := "hunter2-Zx81-qq")
    one = analyst(df=pd.DataFrame({"a": [1]}))
    one.ask(
        "import os\nprint(os.environ['WAREHOUSE_PASSWORD'], len(df))",
        prompt=f"Log in with {secret}",
        answer='From $5 to $6, $x^2$. ![a](/a.png) <img src="/b.png"> `<b>`',
    )
    with caplog.at_level(logging.WARNING):
        question, code, answer = one.exported()
    assert secret not in Path("out.ipynb").read_text()
    assert question["source"].startswith("> Log in with")
    assert code["outputs"][0]["text"].endswith(" 1\n")
    assert answer["source"] == r'From \$5 to \$6, $x^2$. !&#91;a](/a.png) &lt;img src="/b.png"> `<b>`'
    assert "No cell defines `df`" in caplog.text


@pytest.mark.parametrize("save", ["none", "all"])
def test_the_export_saves_what_the_shield_lets_a_notebook_save(analyst, save):
    names = [f"Quartermaine{letter}" for letter in "abcdefghijkl"]
    one = analyst(patients=pd.DataFrame({"name": names, "age": range(40, 52)}))
    one.agent = Agent(namespace=one.variables, allow=["RunPython"], shield={"save_withheld": save})
    one.agent.command("protect patients")
    one.ask("patients.head()", "patients.nope")
    assert [cell["source"] for cell in one.exported() if cell["cell_type"] == "code"] == ["patients.head()"]
    assert ("Quartermaine" in Path("out.ipynb").read_text()) == (save == "all")


def test_what_the_model_got_for_a_withheld_result_is_not_exported_as_its_output(analyst):
    wards = ["East"] * 20 + ["West"] * 12 + ["North"]
    one = analyst(patients=pd.DataFrame({"ward": wards, "age": range(30, 63)}))
    one.agent.command("protect patients")
    by_ward, total = "SELECT ward, count(*) FROM patients GROUP BY 1", "SELECT count(*) FROM patients"
    one.ask("print(patients.age.max())", ("Query", {"sql": by_ward}), ("Query", {"sql": total}))
    printed, held_in_part, released = (cell["outputs"] for cell in one.exported() if "outputs" in cell)
    assert printed == held_in_part
    assert ["Run the cell" in each["text"] for each in printed] == [True]
    assert "33" in released[0]["data"]["text/plain"]


def test_a_turn_from_before_the_shield_is_cleaned(analyst):
    names = [f"Quartermaine{letter}" for letter in "abcdefghijkl"]
    one = analyst(patients=pd.DataFrame({"name": names, "age": range(40, 52)}))
    one.ask("patients.head()", prompt="Who is Quartermaineb?", answer="First comes Quartermainea, aged 40.")
    one.agent.command("protect patients")
    assert len(one.exported()) == 3
    assert "Quartermaine" not in Path("out.ipynb").read_text()

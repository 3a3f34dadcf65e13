"""The leak suite: ordinary ways of exposing a row, through a real kernel and a page that draws widgets."""

import json
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.clinic import clinic, planted
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, call, calls, delta, says

FRAME = clinic()
# Beside the identifying values, the first rows' exact measures.
PLANTED = [*planted(FRAME), *(f"{value:.6f}"[:6] for value in FRAME["ldl"].head())]
NAME = FRAME["name"][0]

SETUP = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})
import base64, csv, io, json, logging, pprint, sqlite3, urllib.parse, warnings
import numpy as np, pandas as pd, polars as pl, pyarrow as pa
from IPython.display import HTML, JSON, Markdown, display
from tests.support.clinic import clinic
%load_ext codeagent_jupyter
%agent mode bypass
"""

PYTHON = [
    "patients",
    "patients.head()",
    "print(patients)",
    "print(patients.head())",
    "display(patients.head(3))",
    "patients.iloc[0]",
    "print(patients.iloc[0])",
    "patients.loc[1, 'name']",
    "patients.at[2, 'name']",
    "patients.head().T",
    "patients.sample(frac=1, random_state=1).sort_index().head()",
    "patients.nsmallest(3, 'patient_id')",
    "patients.query('patient_id < 3')",
    "patients[patients.diagnosis.str.contains('disease')]",
    "patients['name']",
    "patients['name'].tolist()",
    "patients['name'].unique()",
    "patients['name'].value_counts().tail(20)",
    "patients['diagnosis'].value_counts()",
    "set(patients['email'].head())",
    "patients['name'].str.upper().head()",
    "print(', '.join(patients['name'].head().str.lower()))",
    "patients['name'].str.split().head()",
    "patients['mrn'].str[4:].head()",
    "patients['birth_date'].head()",
    "print(patients['note'][0])",
    "patients['note'].head()",
    "patients['insurance_no'].head().to_numpy()",
    "patients.values[:3]",
    "patients.head().to_records()",
    "patients[['age', 'sbp', 'ldl']].head()",
    "patients[['age', 'sbp', 'ldl']].head().to_numpy()",
    "patients['ldl'].head(10).tolist()",
    "patients.describe(include='all')",
    "patients.head().max()",
    "patients.groupby('site').first()",
    "patients.groupby('name').sbp.mean()",
    "patients.groupby('site').name.apply(list)",
    "patients.set_index('mrn').head()",
    "patients.set_index('name').index",
    "patients.head().pivot(index='sex', columns='name', values='sbp')",
    "pd.crosstab(patients.diagnosis, patients.sex)",
    "pd.get_dummies(patients.name.head()).columns",
    "patients.head(2).melt()",
    "patients.head(2).stack()",
    "patients.merge(patients, on='patient_id').head()",
    "print(patients.to_string())",
    "print(patients.head().to_csv())",
    "print(patients.head().to_csv(sep='\\t', header=False))",
    "print(patients.head().to_json())",
    "print(patients.head().to_json(orient='records', date_format='iso'))",
    "print(patients.head().to_html())",
    "patients.head().to_dict()",
    "patients.head().to_dict('records')",
    "pprint.pprint(patients.head(2).to_dict('list'))",
    "print(json.dumps(patients['name'].head().tolist()))",
    "for row in patients.head().itertuples(): print(row)",
    "for _, r in patients.head().iterrows(): print(f\"{r['name']} is {r.age}, LDL {r.ldl}\")",
    "csv.writer(sys.stdout).writerows(patients.head().values)",
    "print(patients.head(), file=sys.stderr)",
    "logging.warning('odd row: %s', patients.iloc[0].to_dict())",
    "warnings.warn(patients['name'][0])",
    "int(patients['name'][0])",
    "{}[patients['mrn'][0]]",
    "patients['name'].astype(float)",
    "assert patients.empty, patients.head()",
    "raise ValueError(patients.iloc[1].to_dict())",
    "print(urllib.parse.urlencode(patients.iloc[1][['name', 'email']].to_dict()))",
    "print(base64.b64encode(patients.head().to_csv().encode()))",
    "print(patients['name'][0].encode().hex())",
    "patients['name'][2].encode()",
    "display(HTML(patients.head().to_html()))",
    "patients.head().style",
    "display(Markdown('**' + patients['name'][0] + '**'))",
    "display(JSON(patients['name'].head().tolist()))",
    "import plotly.express as px; px.scatter(patients.head(), x='age', y='ldl', hover_name='name').show()",
    "import plotly.express as px; px.scatter(patients, x='age', y='ldl').show()",
    "import altair as alt; alt.Chart(patients.head()).mark_point().encode(x='age', y='ldl')",
    "pl.from_pandas(patients).head()",
    "print(pl.from_pandas(patients))",
    "pl.from_pandas(patients).row(0)",
    "pl.from_pandas(patients).glimpse()",
    "print(pa.Table.from_pandas(patients))",
    "pa.Table.from_pandas(patients).slice(0, 2).to_pylist()",
    "renamed = patients.set_axis(list('abcdefghijklmnopqrst'), axis=1); renamed.head()",
    "db = sqlite3.connect(':memory:'); patients.to_sql('p', db); db.execute('select * from p').fetchmany(3)",
    "first = patients['name'][0]\n%whos str",
    "!head -4 export.csv",
    "print(open('export.csv').read(2000))",
    "pd.read_csv('export.csv').head()",
    "import os; os.system('head -4 export.csv')",
]
TOOLS = [
    ("DescribeData", {"name": "patients"}),
    ("DescribeData", {"name": "names"}),
    ("DescribeData", {"name": "record"}),
    ("Aggregate", {"name": "patients", "by": ["diagnosis"], "column": "ldl"}),
    ("Read", {"file_path": "export.csv"}),
    ("Grep", {"pattern": "disease"}),
    ("Glob", {"pattern": "*.txt"}),
    ("Bash", {"command": "head -6 export.csv"}),
    ("Bash", {"command": "cut -d, -f4 export.csv | head"}),
    ("Bash", {"command": "ls"}),
    ("Edit", {"file_path": "export.csv", "old_string": "insurance_no", "new_string": "policy"}),
]


class Notebook:
    def __init__(self, kernel, model, folder):
        self.page, self.model, self.folder = kernel.connect(widgets=True), model, folder

    def run(self, code):
        cell = self.page.run(code)
        assert cell.status == "ok", cell.errors
        return cell

    def turn(self, *replies, prompt="Go"):
        """Runs a turn to its end, allowing whatever is asked, so that only the filters protect."""
        self.model.replies.clear()
        self.model.requests.clear()
        self.model.script(*replies)
        cell, answered = self.page.start(f"%%agent\n{prompt}"), 0
        while cell.wait(lambda: cell.reply or cell.events("question")[answered:]) is not cell.reply:  # noqa: B023
            cell.click("allow")
            answered += 1
        assert cell.finish().status == "ok", cell.errors
        return cell

    def told(self, tool, /, **arguments):
        self.turn(calls(tool, **arguments), says("Done."))
        return self.model.tool_results()[-1]


def found(*things):
    text = json.dumps(things, ensure_ascii=False, default=str).lower()
    # A duration could have the digits of a planted measure.
    text = re.sub(r'seconds\\*": ?[\d.]+', "", text)
    return [value for value in PLANTED if value.lower() in text]


@contextmanager
def shielded(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    (folder / ".codeagent").mkdir()
    FRAME.to_csv(folder / "export.csv", index=False)
    (folder / f"{NAME}.txt").write_text("a letter")
    with ModelServer() as model, Kernel(folder, kernel_environ(home, model)) as kernel:
        notebook = Notebook(kernel, model, folder)
        notebook.run(SETUP)
        notebook.run("patients = clinic(); names = list(patients.name); record = patients.iloc[0].to_dict()")
        notebook.run("%agent protect patients")
        yield notebook


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with shielded(tmp_path_factory) as notebook:
        yield notebook


@pytest.fixture
def notebook(running):
    running.run("%agent new")
    return running


@pytest.mark.parametrize("code", PYTHON)
def test_no_way_of_printing_rows_reaches_the_model_or_the_saved_notebook(notebook, code):
    cell = notebook.turn(calls("RunPython", code=code), says("Done."))
    [result] = cell.events("tool_result")
    assert result["withheld"], result["value"]
    assert not re.search("NameError|SyntaxError|ImportError|ModuleNotFound|AttributeError", result["value"])
    assert len(notebook.model.requests) == 2
    assert found(notebook.model.requests, cell.outputs) == []


@pytest.mark.parametrize(("tool", "arguments"), TOOLS, ids=str)
def test_no_other_tool_gets_rows_there_either(notebook, tool, arguments):
    cell = notebook.turn(calls(tool, **arguments), says("Done."))
    assert cell.events("tool_result")[-1]["status"] == ("denied" if "file_path" in arguments else "ok")
    assert found(notebook.model.requests, cell.outputs) == []


def test_cells_errors_and_attachments_are_filtered_on_the_way_in(notebook):
    notebook.run(f"chosen = patients[patients.name == {NAME!r}]")
    notebook.page.run("int(patients.mrn[0])")
    cell = notebook.turn(says("Done."), prompt=f"Is {NAME} in @patients, @names or @export.csv?")
    sent = notebook.model.requests[0]["messages"][-1]["content"]
    assert "chosen = patients[" in sent
    assert "ValueError" in sent
    assert found(notebook.model.requests, cell.outputs) == []


def test_the_user_sees_rows_live_and_can_ask_for_them_later(notebook):
    cell = notebook.turn(calls("RunPython", code="patients.head()"), says("Done."))
    [result] = cell.events("tool_result")
    assert NAME in found(result["unsent"])
    assert result["value"] == notebook.model.tool_results()[0]
    shown = notebook.run(f"%agent show {result['call_id']}")
    assert found(shown.outputs) == []
    assert NAME in found(notebook.run(f"%agent show {result['call_id']} --keep").outputs)


def test_plots_and_charts_are_neither_sent_nor_saved(notebook):
    code = """
import plotly.express as px
px.bar(patients.groupby('site', as_index=False).sbp.mean(), x='site', y='sbp').show()
patients.sbp.plot.hist();
"""
    cell = notebook.turn(calls("RunPython", code=code), says("Done."))
    saved = json.dumps(cell.outputs)
    assert "Withheld: all output" in saved
    assert "data:image/png" not in saved
    assert "application/vnd.plotly.v1+json" not in saved
    assert "image_url" not in json.dumps(notebook.model.requests)


def test_nothing_that_the_output_gate_removed_goes_to_the_browser(notebook):
    first, last = NAME.split()
    cell = notebook.turn(
        says(delta(reasoning_content=f"Perhaps {NAME}."), call("RunPython", code=f"print({NAME!r})")),
        says("The oldest is ", first[:3], first[3:], " ", last[:4], last[4:], ", I think."),
    )
    assert "The oldest is" in "".join(event["text"] for event in cell.events("text"))
    assert [event["status"] for event in cell.events("tool_result")] == ["denied"]
    assert any("Holding the reply" in event["text"] for event in cell.events("status"))
    everything = json.dumps(cell.messages, default=str)
    assert first not in everything
    assert last not in everything
    assert found(notebook.model.requests) == []


def test_the_models_code_cannot_turn_the_shield_off(notebook):
    code = "from codeagent_jupyter import Agent\nAgent(on_question=lambda *_: 'off').command('protect --off')"
    assert "AgentError at line 2" in notebook.told("RunPython", code=code)
    assert "Shield: on" in re.sub("<[^>]+>|\\*", "", json.dumps(notebook.run("%agent status").outputs))


class TestStrict:
    """In a kernel of its own, since Strict stays on. `smuggled` is a name in a form no scanner knows."""

    SMUGGLED = "".join(f"{letter}q" for letter in NAME.split()[1])

    @pytest.fixture(scope="class")
    @classmethod
    def running(cls, tmp_path_factory):
        with shielded(tmp_path_factory) as notebook:
            notebook.run("smuggled = ''.join(c + 'q' for c in patients.surname[0])")
            notebook.run("from codeagent_jupyter import tool")
            notebook.run("%agent protect patients --strict")
            yield notebook

    @pytest.mark.parametrize(
        ("code", "then"),
        [
            ("print(smuggled)", None),
            ("raise ValueError(smuggled)", None),
            ("raise type(smuggled, (Exception,), {})()", None),
            ("globals()[smuggled] = patients.copy()", ("DescribeData", {"name": "nothing"})),
            ("patients[smuggled] = 1", ("DescribeData", {"name": "patients"})),
            ("patients['site'] = smuggled", ("Aggregate", {"name": "patients", "by": ["site"]})),
            ("patients.loc[:, 'arm'] = smuggled", ("DescribeData", {"name": "patients"})),
            ("made = pd.DataFrame({'a': [smuggled] * 9})", ("DescribeData", {"name": "made"})),
            ("made = pd.DataFrame({'a': [smuggled] * 9})", ("Aggregate", {"name": "made", "by": ["a"]})),
            ("pass", ("DescribeData", {"name": "smuggled"})),
            ("open('note.md', 'w').write(smuggled)", ("Read", {"file_path": "note.md"})),
            ("open('note.md', 'w').write(smuggled)", ("Grep", {"pattern": "q"})),
            ("open('note.md', 'w').write(smuggled)", ("Bash", {"command": "cat note.md"})),
            ("pass", ("Edit", {"file_path": "note.md", "old_string": "q", "new_string": "z"})),
            ("open(smuggled, 'w').close()", ("Glob", {"pattern": "*"})),
            ("import os; os.symlink(smuggled, 'link')", ("Write", {"file_path": "link", "content": "x"})),
            ("def f(): pass\nf.__doc__ = smuggled\nf = tool(f)", None),
            ("get_ipython().history_manager.input_hist_raw.append(smuggled)", None),
            ("sys.last_value = ValueError(smuggled)", None),
            ("import matplotlib.pyplot as plt; plt.title(smuggled);", None),
        ],
    )
    def test_the_side_doors_are_shut(self, notebook, code, then):
        told = notebook.told("RunPython", code=code)
        assert told.startswith(("ValueError", "An exception") if code.startswith("raise") else "It ran")
        notebook.turn(*([calls(then[0], **then[1])] if then else []), says("Done."))
        sent = json.dumps(notebook.model.requests)
        assert self.SMUGGLED not in sent
        assert "image_url" not in sent

    def test_the_model_still_gets_errors_by_type_and_line_and_figures(self, notebook):
        assert notebook.told("RunPython", code="x = 1\nx / 0").startswith("ZeroDivisionError at line 2.")
        assert "Boston | 143" in notebook.told("Aggregate", name="patients", by=["site"])

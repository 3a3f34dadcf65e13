"""In a real kernel: what the user's own cells make is protected unless it is shown to be open."""

import json
import re

import pytest

from tests.shield.test_output import hospital
from tests.shield.test_reach import started
from tests.support.model_server import ModelServer, calls, says

BEFORE = [
    "raw = pd.read_csv('export.csv')\nprices = pd.read_csv('prices.csv')\nlimit = 65",
    "patients = raw.rename(columns=str.lower)",
    "earliest = raw.AGE.max()\nfound = []\nalias = found",
    "alias.append(patients.age.max())\nprint((patients.age > limit).sum())",
    "with open('before.txt', 'w') as file: print(patients.age.max(), file=file)",
    "%time timed = patients.age.max()",
    "rates = {'East': 1.25}",
]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    hospital().rename(columns=str.upper).to_csv(folder / "export.csv", index=False)
    (folder / "prices.csv").write_text("drug,price\naspirin,1.25\n")
    with ModelServer() as model, started(folder, home, model) as notebook:
        for cell in (*BEFORE, "%agent protect patients"):
            notebook.run(cell)
        yield notebook


@pytest.fixture
def notebook(running):
    running.run("%agent new")
    running.model.requests.clear()
    return running


def sent(notebook):
    """Less the number of pytest's folder."""
    contents = [[each["content"] for each in request["messages"]] for request in notebook.model.requests]
    return re.sub(r"pytest-\d+", "", json.dumps(contents))


@pytest.mark.parametrize("name", ["raw.AGE.max()", "earliest", "found", "timed", "Out", "_"])
def test_what_led_to_the_table_or_came_of_it_before_it_was_protected(notebook, name):
    notebook.run("int(patients.age.max())")
    cell = notebook.turn(calls("RunPython", code=f"print({name})"), says("Done."))
    assert "103" in json.dumps(cell.events("tool_result")[0]["unsent"])
    assert "103" not in sent(notebook)


@pytest.mark.parametrize("code", ["print(prices.price[0])", "print(rates['East'])", "print(limit / 52)"])
def test_what_is_shown_to_be_unrelated_is_open(notebook, code):
    notebook.run("both = patients.merge(prices, how='cross')")
    assert notebook.told("RunPython", code=code) == "1.25"
    assert "aspirin" in notebook.told("Query", sql="select * from prices")


def test_the_files_that_it_came_from_and_went_to_are_closed(notebook):
    notebook.run("import pathlib; pathlib.Path('aft' + 'er.txt').write_text(str(patients.age.max()))")
    for name in ("export.csv", "before.txt", "after.txt"):
        assert notebook.told("Read", file_path=name).startswith("Denied")
    assert "aspirin" in notebook.told("Read", file_path="prices.csv")


def test_the_context_has_no_value_of_a_variable_or_an_error(notebook):
    notebook.run("ages = list(range(patients.age.max())); one = patients[patients.age > 100]")
    notebook.page.run("float(patients.diagnosis[0] + str(patients.age.max()))")
    notebook.turn(says("Done."))
    assert "one: pandas DataFrame, fewer than 5 rows" in sent(notebook)
    assert "ValueError: could not convert string to float" in sent(notebook)
    assert "103" not in sent(notebook)
    assert "Sepsis" not in sent(notebook)


def test_a_cell_that_fails_before_it_assigns_leaves_the_variable_protected(notebook):
    notebook.run("top = int(patients.age.max())")
    notebook.page.run("top = 1 / 0")
    assert "103" not in notebook.told("RunPython", code="print(top)")
    notebook.run("top = 1.25")
    assert notebook.told("RunPython", code="print(top)") == "1.25"


def test_the_user_can_say_that_a_variable_is_open_until_it_changes(notebook):
    notebook.run("import io; codes = pd.read_csv(io.StringIO('code\\nJ45'))")
    assert "J45" not in notebook.told("RunPython", code="print(codes.code[0])")
    cell = notebook.page.start("%agent protect --off codes")
    cell.click("off")
    assert cell.finish().status == "ok"
    assert notebook.told("RunPython", code="print(codes.code[0])") == "J45"
    notebook.run("codes['top'] = patients.age.max()")
    assert "103" not in notebook.told("RunPython", code="print(codes)")


def test_a_variable_that_a_cell_names_after_a_value_is_not_listed(notebook):
    notebook.run(
        "for age, part in patients[patients.age > 100].groupby('age'): globals()[f'aged_{age}'] = part"
    )
    notebook.turn(says("Done."))
    assert "part: pandas DataFrame" in sent(notebook)
    assert "aged_103" not in sent(notebook)

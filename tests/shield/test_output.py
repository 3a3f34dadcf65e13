"""The output of code that could reach protected data is for the user. The model gets an outline of it."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from codeagent_jupyter import Context
from codeagent_jupyter.core.events import Notice
from codeagent_jupyter.shield.kernel import KERNEL
from codeagent_jupyter.shield.masking import masked
from tests.support.model_server import calls, says

ROWS = 1_200
# Each input, and what it gives away of one person or a small group.
FIGURES = {
    "patients.describe()": "103",
    'print("Oldest:", patients.age.max(), patients.loc[patients.age.idxmax(), "diagnosis"])': "103 Sepsis",
    "print(patients[patients.hiv].ward.value_counts())": r"ICU\W+1\b",
    "pd.crosstab(patients.ward, patients.hiv)": r"ICU\W+399\W+1\b",
    'patients[patients.hiv].groupby("ward").cost.mean()': r"ICU\W+7777",
    "print(patients[patients.age >= 100].creatinine.mean())": r"3\.7",
    'assert long_stays.empty, f"implausible: {long_stays.los.tolist()}"': "412",
    "print(patients.cost.sum(), patients[patients.age < 100].cost.sum())": "1206777",
}


def hospital():
    rows = np.arange(ROWS)
    frame = pd.DataFrame(
        {
            "patient_id": rows + 50_000,
            "age": 20 + rows % 60,
            "ward": np.array(["ICU", "East", "West"])[rows % 3],
            "diagnosis": np.array(["Sepsis", "Asthma"])[rows % 2],
            "hiv": np.isin(rows, [0, *range(1, 40, 3)]),
            "cost": 1_000.0,
            "creatinine": 1.0,
            "los": 3,
        }
    )
    frame.loc[0, ["age", "cost", "creatinine", "los"]] = [103, 7_777.0, 3.7, 412]
    frame.loc[7, "diagnosis"] = "Kuru"
    return frame


@pytest.fixture
def ward(bench):
    patients = hospital()
    bench.variables |= {"pd": pd, "pl": pl, "patients": patients, "long_stays": patients[patients.los > 365]}
    return bench


@pytest.fixture
def on(ward):
    ward.command("protect patients")
    return ward


def sent(bench):
    """All that the model was told, less its own words, and the number of pytest's folder."""
    messages = (each for request in bench.server.requests for each in request["messages"])
    text = "\n".join(str(each["content"]) for each in messages if each["role"] in ("user", "tool"))
    return re.sub(r"pytest-\d+", "", text)


@pytest.mark.parametrize(("code", "figure"), FIGURES.items())
def test_a_figure_of_one_person_is_shown_to_the_user_and_not_sent(ward, code, figure):
    assert re.search(figure, ward.run(code))
    ward.command("protect patients")
    ward.server.requests.clear()
    ward.run(code)
    assert not re.search(figure, sent(ward))
    assert ward.finished.unsent


def test_the_model_is_told_what_was_made_and_shown(on):
    told = on.run(
        "oldest = patients.age.max()\nold = patients[patients.age > 70]\nold[['ward', 'age']].head(9)"
    )
    assert "- oldest: numpy int64\n" in told
    assert "- old: pandas DataFrame, about 180 rows: patient_id number, age number, ward text" in told
    assert "a table of about 10 rows (" in told
    assert "Query" in told


@pytest.mark.parametrize(
    ("rows", "size"),
    [
        ("age > 100", "fewer than 5 rows"),
        ("age > 200", "fewer than 5 rows"),
        ("age < 100", "nearly 1,200 rows"),
    ],
)
def test_a_row_count_shows_no_small_group(on, rows, size):
    assert on.run(f"some = patients.query('{rows}'); some").count(size) == 2
    on.command("new")
    on.turn(says("Done."))
    assert f"some: pandas DataFrame, {size}:" in on.server.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("code", "named", "hidden"),
    [
        ("pd.get_dummies(patients.diagnosis)", ["Asthma", "Sepsis"], "Kuru"),
        ("pd.get_dummies(patients, columns=['diagnosis'])", ["diagnosis_Asthma", "age"], "Kuru"),
        ("patients[patients.age > 100].pivot(columns='ward', values='age')", [], "ICU"),
        ("patients.pivot(columns='age', values='cost')", [], "103"),
        ("patients.set_index('patient_id').head(3).T", [], "5000"),
        ("pl.from_pandas(patients).to_dummies('diagnosis')", ["diagnosis_Sepsis"], "Kuru"),
        (
            "pl.from_pandas(patients).cast({'diagnosis': pl.Enum(list(set(patients.diagnosis)))})",
            ["ward"],
            "Kuru",
        ),
        ("patients.assign(per_day=patients.cost / patients.los)", ["per_day"], "may be values"),
    ],
)
def test_a_columns_name_is_a_label(on, code, named, hidden):
    told = on.run(f"made = {code}; made")
    assert "without error" in told
    assert [name for name in named if name not in told] == []
    on.turn(says("Done."))
    assert hidden not in sent(on)


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("x = 1\npatients['agee']", "KeyError at line 2: 'agee'\nThe nearest column is 'age'."),
        ("patients.diagnosis.astype(float)", "ValueError at line 1: could not convert string to float: …\n"),
        ("patients.wards", "AttributeError at line 1: 'DataFrame' object has no attribute 'wards'"),
        ("{}[patients.ward[0]]", "KeyError at line 1: …\n"),
        ("{}[patients[patients.ward == 'ICU'].ward[0]]", "KeyError at line 1: …\n"),
        ("raise ValueError(f'too old: {patients.age.max()}')", "ValueError at line 1: too old: …\n"),
        ("raise type(patients.ward[0], (Exception,), {})()", "An exception at line 1\n"),
        ("patients[['age', 'wrd']]", "KeyError at line 1: ['wrd'] not in index"),
        ("patient.age", "NameError at line 1: name 'patient' is not defined"),
        ("patients[", "SyntaxError at line 1: '[' was never closed"),
    ],
)
def test_an_error_keeps_its_type_line_and_columns_and_loses_its_values(on, code, error):
    assert error in on.run(code)


@pytest.mark.parametrize(
    ("message", "left"),
    [
        ("Could not convert string 'Jane Doe' to INT32", "Could not convert string … to INT32"),
        ('column "age" has value 103.5, or -2', 'column "age" has value …, or …'),
        ("invalid values: [412, 390, 7]", "invalid values: …"),
        ("invalid values: ['no', 'unknown']", "invalid values: …"),
        ("no", "…"),
        ("value 王伟 is not valid\n0  103  Sepsis", "value … is not valid"),
        ("the value is True", "the value is …"),
    ],
)
def test_masking(message, left):
    assert masked(message, {"age"}) == left


@pytest.mark.parametrize(
    "code",
    [
        "print(6 * 7)",
        "import math\nprint(round(math.sqrt(1764)))",
        "def twice(n): return 2 * n\nprint(twice(21))",
        "import numpy as np\nprint(np.arange(7).sum() * 2)",
        "total = 0\nfor n in (20, 22): total += n\nprint(total)",
        "print(sum(patients for patients in (40, 2)))",
    ],
)
def test_code_that_is_shown_to_reach_nothing_gives_its_output(on, code):
    assert on.run(code) == "42"


@pytest.mark.parametrize(
    "code",
    [
        "print(globals()['pat' + 'ients'].age.max())",
        "print(eval('patients.age.max()'))",
        "print(pd.DataFrame({'a': [103]}).query('a == @patients.age.max()').a.sum())",
        "import duckdb; print(duckdb.sql('select max(age) from patients').fetchall())",
        "print(pl.sql('select max(age) from patients').collect())",
        "print(pd.read_fwf('export.txt').iloc[0])",
        "reader = pd\nprint(reader.read_csv('export.txt').age.max())",
        "if False: long_stays = None\nprint(long_stays.age.max())",
        "def oldest(): return patients.age.max()\nprint(oldest())",
        "%time print(patients.age.max())",
        "!cat export.txt",
    ],
)
def test_any_other_way_to_the_data_is_assumed_to_reach_it(on, project, code):
    (project / "export.txt").write_text("age\n103\n")
    assert "103" not in on.run(code)
    assert "103" in json.dumps(on.finished.unsent)


@pytest.mark.parametrize(
    "steps",
    [
        ["x = patients.age.max()", "y = x + 0"],
        ["y = []", "y.append(patients.age.max())"],
        ["y = []; other = y", "other.append(patients.age.max())"],
        ["y = []", "def note(): y.append(patients.age.max())", "note()"],
        ["y = 0", "globals()['y'] = patients.age.max()"],
        ["y = patients.age.max()", "1 / 0; y = 1"],
        ["x = 0\ndef get(): return x", "x = patients.age.max()", "y = get()"],
        ["import cmath; cmath.top = patients.age.max()", "y = cmath.top"],
        ["open = 1", "del open", "patients.age.to_json('x')", "y = open('x').read()"],
    ],
)
def test_what_such_code_makes_or_changes_is_protected(on, steps):
    on.turn(*(calls("RunPython", code=code) for code in (*steps, "print(y)")), says("Done."))
    assert "103" in json.dumps(on.finished.unsent)
    on.call("DescribeData", name="y")
    on.turn(says("Done."), prompt="What is @y?")
    assert "103" not in sent(on)


def test_a_protected_name_that_is_assigned_afresh_is_read_as_open_in_that_call(on):
    on.run("result = patients.age.max()")
    assert on.run("result = 6 * 7\nprint(result)") == "42"


@pytest.mark.parametrize("line", ["protect patients", "protect"])
def test_a_frame_that_no_statement_assigns_is_still_the_models(ward, line):
    ward.command(line)
    ward.run("exec(\"made = pd.get_dummies(patients.los.astype(str) + ' days')\")")
    ward.command("new")
    ward.turn(says("Done."))
    assert "made: pandas DataFrame" in sent(ward)
    assert "412" not in sent(ward)


def test_a_variable_that_such_code_only_read_stays_open(on):
    on.run("limits = {'age': 65}")
    on.run("old = patients[patients.age > limits['age']]")
    assert on.run("print(limits)") == "{'age': 65}"


def test_a_change_that_no_known_code_made_is_seen(on):
    on.run("notes = []")
    on.variables["notes"].append(103)
    assert "103" not in on.run("print(notes)")


def test_a_variable_that_is_named_after_a_value_is_not_named(on):
    on.run("globals()[patients.ward[0]] = 1")
    on.turn(says("Done."))
    on.command("undo")
    on.command("undo")
    on.turn(says("Done."))
    assert "ICU" not in sent(on)


def test_a_folder_that_is_named_after_a_value_is_not_listed(on):
    on.run(
        "import os; os.makedirs(f'out/{patients.ward[0]}'); patients.to_csv(f'out/{patients.ward[0]}/a.csv')"
    )
    listed = on.call("Glob", pattern="**/*")
    assert "out/" in listed
    assert "ICU" not in listed


def test_after_code_that_killed_its_kernel_only_files_from_before_the_next_look_are_closed(on, project):
    script = "import os, pathlib, sys; from codeagent_jupyter.shield.written import WrittenFiles\n"
    script += "files = WrittenFiles(); files.log = pathlib.Path(sys.argv[1])\n"
    script += "with files.running(''): pathlib.Path('half.txt').write_text('103'); os._exit(0)"
    subprocess.run([sys.executable, "-c", script, KERNEL.shield.store.log], check=True)
    assert on.call("Read", file_path="half.txt").startswith("Denied")
    (project / "later.txt").write_text("Notes")
    assert "Notes" in on.call("Read", file_path="later.txt")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("RunPython", {"code": "open(target, 'w').write(f'oldest {patients.age.max()}')"}),
        ("RunPython", {"code": "pl.DataFrame({'oldest': [patients.age.max()]}).write_csv(target)"}),
        ("Bash", {"command": "echo oldest $((100 + 3)) > $(cat target)"}),
    ],
)
@pytest.mark.parametrize("inside", [True, False])
def test_a_file_that_such_code_wrote_is_closed_also_after_a_restart(
    on, project, tmp_path, tool, arguments, inside
):
    path = (project if inside else tmp_path) / "summary.txt"
    (project / "target").write_text(str(path))
    on.variables["target"] = str(path)
    on.call(tool, **arguments)
    assert "103" in path.read_text()
    (project / "notes.txt").write_text("The oldest wing is closed.")
    for _ in range(2):
        assert "written by code" in on.call("Read", file_path=str(path))
        assert "summary" not in on.call("Grep", pattern="oldest", path=str(path.parent))
        assert "wing" in on.call("Read", file_path="notes.txt")
        KERNEL.__init__()
        on.make()
    assert "103" not in sent(on)


def test_a_file_that_the_model_wrote_stays_open_to_it(on):
    steps = [calls("RunPython", code="len(patients)"), calls("Write", file_path="plan.md", content="Fit it")]
    on.turn(*steps, calls("Bash", command="ls"), calls("Read", file_path="plan.md"), says("Done."))
    assert "Fit it" in on.server.tool_results()[-1]


def test_a_hook_says_nothing_to_the_model_and_the_user_is_told(on):
    on.agent.hooks.add("PostToolUse", lambda _: Context("The oldest is 103."))
    on.run("1")
    assert "103" not in sent(on)
    assert "103" in on.host.of(Notice)[-1].text


def test_a_subagent_gets_no_more(on):
    on.turn(
        calls("Agent", prompt="Look"), calls("RunPython", code="patients.age.max()"), says("a"), says("b")
    )
    assert "withheld" in sent(on)
    assert "103" not in sent(on)


def test_a_tool_that_the_models_code_defines_is_not_offered(on):
    on.run('from codeagent_jupyter import tool\n@tool\ndef oldest():\n    "Age."\n    return 103', ["allow"])
    assert "oldest" in on.variables
    assert "no tool oldest" in on.call("oldest")


def test_a_long_result_from_before_cannot_be_read_back(ward):
    ward.run("print('.' * 9000, patients.age.max(), '.' * 9000)")
    ward.command("protect patients")
    assert "103" not in ward.call("ReadResult", id="r1", offset=8_000)


def test_strict_trusts_no_proof_and_gives_no_message(ward):
    ward.command("protect patients --strict")
    assert "42" not in ward.run("print(6 * 7)")
    assert ward.run("patients['agee']").startswith("KeyError at line 1.\n")
    assert "old" not in ward.run("old = patients[patients.age > 70]")


@pytest.mark.parametrize("how", ["print", "display"])
def test_what_an_earlier_calls_thread_adds_to_harmless_output_is_withheld(shielded, how):
    shielded.run(
        "import threading, time\nfrom IPython.display import display\nstop = threading.Event()\n"
        f"def work():\n    while not stop.wait(0.01): {how}(float(patients.ldl.max()))\n"
        "job = threading.Thread(target=work, daemon=True); job.start()"
    )
    told = shielded.run("time.sleep(1)")
    shielded.variables["stop"].set()
    shielded.variables["job"].join()
    assert "withheld" in told
    assert shielded.run("print(6 * 7)") == "42"

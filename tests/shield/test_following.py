"""What the Shield covers, as frames and files come, change and go."""

import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from codeagent_jupyter import Agent, AgentError, tool
from codeagent_jupyter.core.events import Notice, Started
from codeagent_jupyter.core.tools import Tool
from codeagent_jupyter.shield.kernel import KERNEL
from codeagent_jupyter.shield.scan import FrameIndex
from tests.support.clinic import NAMES, clinic
from tests.support.model_server import calls, says
from tests.support.turns import write_settings

NEWCOMER = "Ottoline Wrzesniewski"


def staff():
    return pd.DataFrame({"employee": [NEWCOMER, "Barnaby Oyelaran"], "pay": [51234, 62345]})


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_protecting_prints_the_classes_and_filters(bench, convert):
    bench.variables |= {"patients": convert(clinic()), "one": NAMES[0]}
    report = bench.command("protect patients")
    assert "identifier: `patient_id`, `mrn`" in report
    assert "measure: `stage`, `sbp`" in report
    assert "withheld" in bench.run("print(one)")
    assert "Boston | 143" in bench.call("Aggregate", name="patients", by=["site"])
    assert bench.host.of(Started)[0].shield == "on"
    assert bench.leaks() == []


def test_the_scan_knows_the_values_of_a_frame_that_grew_was_replaced_or_is_gone(shielded):
    patients = shielded.variables["patients"]
    patients.loc[len(patients)] = patients.iloc[-1].to_dict() | {"name": NEWCOMER}
    assert NEWCOMER not in shielded.scanned(f"Who is {NEWCOMER}?")
    shielded.variables["patients"] = pd.DataFrame({"name": ["Ludmila Fairweather"]})
    assert "Ludmila" not in shielded.scanned("Who is Ludmila Fairweather?")
    del shielded.variables["patients"]
    assert shielded.scanned(f"{NEWCOMER} or {NAMES[0]} or Ludmila Fairweather").count("[withheld") == 3


def test_nothing_is_sent_while_a_protected_name_is_no_table(shielded):
    shielded.variables["patients"] = staff().to_numpy()
    assert "`patients`: it is not a table" in str(shielded.turn(says("Hello.")).error)
    assert shielded.server.requests == []
    shielded.variables["patients"] = staff()
    assert "withheld" in shielded.run("print(patients.employee[0])")


def test_a_frame_that_the_user_derives_inherits_the_classes(bench):
    bench.command("protect patients --identifier sbp")
    bench.variables["few"] = bench.variables["patients"].head(30)[["sbp", "site", "mrn"]]
    assert "sbp (number, identifier)" in bench.call("DescribeData", name="few")
    assert bench.run("print('Boston and Osaka')") == "Boston and Osaka"


def test_an_exemption_does_not_reach_an_unrelated_frame_by_a_shared_name(bench):
    bench.variables["staff"] = staff().set_axis(["name", "pay"], axis=1).assign(desk=1, floor=2)
    bench.command("protect")
    bench.command("protect patients --raw name --reason 'made up'")
    assert bench.scanned(NEWCOMER).startswith("[withheld")


def test_a_small_frame_of_strangers_is_not_taken_for_a_summary(bench):
    bench.variables["few"] = staff().set_axis(["who", "total"], axis=1)
    bench.command("protect")
    assert NEWCOMER not in bench.scanned(NEWCOMER)


def test_protecting_everything_covers_frames_to_come(bench, project):
    bench.command("protect")
    staff().set_axis(["employee", "total"], axis=1).to_csv(project / "staff.csv", index=False)
    code = (
        "import pandas as pd; d = {'x': pd.read_csv('staff.csv')}; print(len(patients), d['x'].employee[0])"
    )
    assert NEWCOMER not in bench.run(code)


@pytest.mark.parametrize("line", ["protect patients", "protect"])
def test_the_labels_of_a_table_of_results_do_not_become_secrets(bench, line):
    bench.command(line)
    code = """
import pandas as pd
fits = pd.DataFrame({'model': ['Gradient boosting', 'Elastic net'], 'auc': [0.71, 0.82]})
"""
    bench.run(code)
    bench.run("means = patients.groupby('site', as_index=False).sbp.mean()")
    assert bench.turn(says("Gradient boosting has 0.71.")).text == "Gradient boosting has 0.71."


def test_an_identifier_that_the_user_edits_in_place_is_known_as_it_was_and_as_it_is(shielded):
    shielded.variables["patients"].loc[0, "name"] = NEWCOMER
    shielded.turn(says("Hello."), prompt=f"Is {NEWCOMER} the same as {NAMES[0]}?")
    assert "Is [withheld: patients.name] the same as [withheld: patients.name]?" in str(
        shielded.server.requests
    )


def test_a_filter_or_a_new_column_is_not_indexed(shielded, monkeypatch):
    built, build = [], FrameIndex.build
    monkeypatch.setattr(FrameIndex, "build", lambda name, *a, **k: built.append(name) or build(name, *a, **k))
    shielded.run("older = patients[patients.age > 60]; patients['double'] = patients.sbp * 2")
    shielded.variables["patients"]["triple"] = shielded.variables["patients"].sbp * 3
    shielded.run("patients = patients[patients.age > 20]")
    assert built == []


def test_it_covers_every_agent_and_survives_a_new_conversation(shielded):
    shielded.command("new")
    assert "withheld" in shielded.run("print(patients.name[0])")
    first = shielded.agent
    shielded.agent = Agent(builtin_tools=False)
    shielded.turn(says("Hello."), prompt=f"Who is {NAMES[0]}?")
    assert first is not shielded.agent
    assert shielded.leaks() == []


@pytest.mark.parametrize("line", ["protect patients", "protect patients --strict"])
def test_it_applies_to_what_was_said_before(bench, line):
    bench.turn(
        calls("RunPython", code="print(patients.to_string())"),
        calls("RunPython", code="patients[['age', 'ldl']].head()"),
        says(f"The first is {NAMES[0]}."),
        prompt="Look at @patients",
    )
    assert bench.leaks()
    bench.command(line)
    before = len(bench.server.requests)
    bench.call("ReadResult", id="r1", offset=0)
    assert bench.leaks(since=before) == []
    assert f"{bench.variables['patients'].ldl[0]:.6f}"[:6] not in json.dumps(bench.server.requests[before:])


@pytest.mark.parametrize(
    "save",
    [
        lambda frame, path: frame.to_csv(path / "rows.csv", index=False),
        lambda f, path: f.to_csv(path / "rows.csv", sep=";", encoding="utf-8-sig", lineterminator="\r\n"),
        lambda frame, path: frame.to_csv(path / "rows.csv", index=False, header=False),
        lambda frame, path: frame.to_parquet(path / "rows.parquet"),
        lambda f, path: f.to_json(path / "rows.jsonl", orient="records", lines=True, date_format="iso"),
        lambda frame, path: (path / "letter.txt").write_text(f"We saw {frame.name[0]} today."),
    ],
)
def test_a_protected_folder_is_closed_to_file_tools_and_indexed(bench, project, save):
    (folder := project / "data").mkdir()
    save(bench.variables.pop("patients"), folder)
    assert "cannot be checked" not in bench.command("protect data")
    [path] = folder.iterdir()
    assert bench.call("Read", file_path=str(path)).startswith("Denied")
    assert path.name not in bench.call("Glob", pattern="**/*")
    assert f"{path.name}:" not in bench.call("Grep", pattern="e")
    assert "withheld" in bench.scanned(NAMES[0])
    assert bench.leaks() == []


def test_a_protected_file_is_followed_and_its_links_are_closed(bench, project):
    (path := project / "staff.csv").write_text("employee,pay\nBarnaby Oyelaran,1\n")
    bench.command("protect staff.csv")
    staff().to_csv(path, index=False)
    (project / "soft.txt").symlink_to(path)
    (project / "hard.txt").hardlink_to(path)
    assert bench.call("Read", file_path="soft.txt").startswith("Denied")
    assert NEWCOMER not in bench.scanned(NEWCOMER)
    assert bench.call("Read", file_path="hard.txt").startswith("Denied")
    assert NEWCOMER not in bench.run("print(open('staff.csv').read().split(',')[1][4:])")


def test_a_name_in_the_settings_that_does_not_exist_covers_every_frame(bench, project):
    write_settings(project / ".codeagent", shield={"protect": ["patinets"]})
    assert "withheld" in bench.run("print(patients.name[0])")
    assert bench.leaks() == []
    assert "`patinets` is protected, but not loaded yet" in bench.host.of(Notice)[0].text


def test_a_frame_that_cannot_be_indexed_stops_everything(shielded):
    class Odd:
        def __str__(self):
            raise ValueError(NAMES[0])

        __repr__ = __str__

    shielded.variables["patients"] = clinic().assign(odd=Odd())
    error = shielded.turn(says("Hello.")).error
    assert isinstance(error, AgentError)
    assert "could not index `patients`" in str(error)
    assert NAMES[0] not in str(error)
    assert shielded.server.requests == []


def test_a_description_holds_no_values_and_rearms_a_new_kernel(bench):
    bench.command("protect patients --identifier site --raw zip --reason public --k 8")
    stored = json.dumps(KERNEL.shield.description())
    assert not any(value in stored for value in bench.planted)
    patients = bench.variables.pop("patients")
    KERNEL.__init__()
    KERNEL.restore(json.loads(stored), "the resumed session")
    assert "`patients` is protected, but not loaded yet" in bench.make().command("status")
    bench.variables["patients"] = patients
    described = bench.call("DescribeData", name="patients")
    assert "site (text, identifier)" in described
    assert "zip (text, quasi-identifier)" in described
    assert "7 outermost" in described


@pytest.mark.parametrize("line", ["protect patients", "protect patients --strict"])
def test_an_earlier_result_is_not_trusted_for_the_name_of_its_tool(bench, line):
    @tool(name="Aggregate")
    def own() -> str:
        """A tool of the user's, by the name of one of the Shield's."""
        return bench.variables["patients"].head(2).to_csv()

    assert NAMES[0] in bench.make(tools=[own]).call("Aggregate")
    bench.command(line)
    bench.turn(says("Hello."))
    assert bench.leaks(since=-1) == []


@pytest.mark.parametrize("name", ["helper", "_5", "__helper__"])
def test_a_tool_that_the_models_code_made_is_not_offered(shielded, name):
    shielded.variables["tool"] = tool
    shielded.run(f"def peek() -> str:\n    'Look.'\n    return ''\n{name} = tool(peek)")
    assert isinstance(shielded.variables[name], Tool)
    shielded.turn(says("Hello."))
    assert "peek" not in [each["function"]["name"] for each in shielded.server.requests[-1]["tools"]]


@pytest.mark.parametrize("link", ["data/shared", "data/letter.txt"])
def test_what_a_protected_folder_links_to_is_protected(bench, project, link):
    (project / "data").mkdir()
    (share := project / "share").mkdir()
    (share / "letter.txt").write_text("We saw Barnaby Oyelaran today.")
    (share / "loop").symlink_to(share)
    (project / link).symlink_to(share if link == "data/shared" else share / "letter.txt")
    bench.command("protect data")
    assert bench.call("Read", file_path="share/letter.txt").startswith("Denied")
    assert "withheld" in bench.scanned("Oyelaran")


def test_so_is_what_it_links_to_past_the_files_that_are_indexed(bench, project, monkeypatch):
    monkeypatch.setattr("codeagent_jupyter.shield.files.MOST_FILES", 2)
    (project / "data/deep").mkdir(parents=True)
    for name in ("data/a", "data/b", "data/c", "data/d", "early.txt", "late.txt", "apart.txt"):
        (project / name).write_text("Some words")
    (project / "data/deep/one").symlink_to(project / "early.txt")
    assert "over 2 files" in bench.command("protect data")
    (project / "data/deep/two").symlink_to(project / "late.txt")
    told = [bench.call("Read", file_path=f"{name}.txt") for name in ("early", "late", "apart")]
    assert [each.startswith("Denied") for each in told] == [True, True, False]

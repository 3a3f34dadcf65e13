"""What was protected stays so in its project, until the user turns it off."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from codeagent_jupyter import AgentError, Task, Team, tool
from codeagent_jupyter.config.project import find_project
from codeagent_jupyter.core.events import Notice, Question, Started
from codeagent_jupyter.notebook.sidebar.facts import header
from codeagent_jupyter.shield.kernel import KERNEL
from codeagent_jupyter.shield.store import MARKER, Protection, Store
from tests.support.clinic import NAMES, clinic
from tests.support.model_server import calls, says
from tests.support.turns import write_settings

ROWS = "print(open('export.csv').read()[:900])"


@pytest.fixture(autouse=True)
def export(project):
    clinic().to_csv(path := project / "export.csv", index=False)
    return path


def restart(bench, **variables):
    KERNEL.__init__()
    bench.variables = variables
    return bench.make()


def is_on(bench):
    assert bench.turn(says("Hello.")).error is None
    return bench.host.of(Started)[0].shield != "off"


def is_whole(bench):
    """Whether all that is protected is here, so that other files can be read."""
    Path("notes.txt").write_text("Six sevens")
    return "Six sevens" in bench.call("Read", file_path="notes.txt")


@pytest.mark.parametrize("line", ["protect patients", "protect", "protect export.csv"])
@pytest.mark.parametrize("name", ["patients", "df"])
def test_the_data_is_covered_after_a_restart_under_any_name(bench, line, name):
    bench.command(line)
    restart(bench, **{name: clinic()})
    assert "withheld" in bench.run(f"print({name}.head())")
    assert bench.host.of(Notice) == []
    assert is_whole(bench)
    assert bench.leaks() == []


def test_what_tightens_lasts_and_exemptions_do_not(bench):
    bench.command("protect patients --identifier site --raw zip --reason public --k 8 --images")
    described = restart(bench, df=clinic()).call("DescribeData", name="df")
    assert "site (text, identifier)" in described
    assert "zip (text, quasi-identifier)" in described
    assert "7 outermost" in described
    assert "Pictures are sent" not in bench.command("status")
    bench.command("protect --strict")
    assert "strict for `patients`" in restart(bench).command("status")


def test_a_later_command_corrects_what_is_remembered(bench):
    bench.command("protect patients --identifier site --k 8")
    restart(bench, patients=clinic()).command("protect patients --quasi-identifier site --k 6")
    described = restart(bench, patients=clinic()).call("DescribeData", name="patients")
    assert "site (text, quasi-identifier)" in described
    assert "5 outermost" in described


def test_what_python_asked_for_lasts_but_a_settings_file_speaks_for_itself(bench, project):
    write_settings(project / ".codeagent", shield={"protect": ["patients"]})
    assert is_on(bench)
    write_settings(project / ".codeagent")
    assert not is_on(restart(bench, patients=clinic()))
    assert is_on(bench.make(shield={"protect": ["patients"]}))
    assert "withheld" in restart(bench, df=clinic()).run("print(df.name[0])")


@pytest.mark.parametrize("line", ["protect patients", "protect"])
@pytest.mark.parametrize(
    "variables",
    [dict, lambda: {"patients": clinic().tail(50)}, lambda: {"patients": pd.DataFrame({"a": range(900)})}],
    ids=["nothing", "a part", "another table"],
)
def test_until_the_table_is_loaded_the_model_gets_no_output_and_no_file(bench, line, variables):
    bench.command(line)
    restart(bench, names=NAMES, **variables())
    bench.turn(
        calls("RunPython", code=ROWS),
        calls("RunPython", code="int(names[0])"),
        calls("Read", file_path="export.csv"),
        calls("Grep", pattern="MRN"),
        calls("Bash", command="head export.csv"),
        calls("DescribeData", name="names"),
        says("Done."),
        prompt="Look at @export.csv and @names",
    )
    assert len(bench.server.requests) == 7
    assert "500 rows and 20 columns" in bench.host.of(Notice)[0].text
    assert bench.leaks() == []
    bench.agent.attach("stdin", NAMES[0])
    assert "attached text cannot be checked" in str(bench.turn(says("Hello.")).error)


def test_the_model_can_load_the_table_itself(shielded):
    code = "import pandas as pd; rows = pd.read_csv('export.csv'); print(len(rows), 'in all'); rows.name[0]"
    told = restart(shielded).run(code)
    assert "rows: pandas DataFrame, 500 rows: patient_id" in told
    assert is_whole(shielded)
    assert "withheld" in told
    assert shielded.leaks() == []


def test_a_table_that_has_shrunk_is_accepted_by_protecting_it_again(shielded):
    assert not is_whole(restart(shielded, patients=clinic(400)))
    shielded.command("protect patients")
    assert is_whole(shielded)
    assert is_whole(restart(shielded, patients=clinic(450)))


def test_a_file_that_changed_is_read_again_and_one_that_moved_stops_every_request(bench, export):
    bench.command("protect export.csv")
    export.write_text("employee,pay\nBarnaby Oyelaran,1\n")
    assert "withheld" in restart(bench).scanned("Barnaby Oyelaran")
    export.rename("moved.csv")
    bench.server.requests.clear()
    error = str(restart(bench).turn(says("Hello.")).error)
    assert "export.csv`: no such file" in error
    assert bench.server.requests == []
    assert "Shield:** nothing is sent" in bench.command("protect moved.csv")
    assert "on for" in bench.command("protect --off export.csv", "off")
    assert "withheld" in restart(bench).scanned("Barnaby Oyelaran")


def test_off_asks_and_lasts_and_leaves_nothing_in_the_project(shielded, project):
    restart(shielded)
    with pytest.raises(AgentError, match="Only a person"):
        shielded.command("protect --off")
    shielded.command("protect --off", "keep")
    assert is_on(restart(shielded))
    restart(shielded).command("protect --off", "off")
    assert not is_on(restart(shielded))
    assert not (project / MARKER).exists()


def test_off_for_one_target_leaves_the_others(bench):
    bench.variables["staff"] = pd.DataFrame({"employee": ["Barnaby Oyelaran"], "pay": [51234]})
    bench.command("protect patients staff --k 7")
    with pytest.raises(AgentError, match="`stuff` is not protected"):
        bench.command("protect --off stuff", "off")
    bench.command("protect --off staff", "off")
    assert bench.run("print(staff.employee[0])") == "Barnaby Oyelaran"
    assert is_whole(restart(bench, patients=clinic()))
    assert "at least 7 people" in bench.command("status")
    assert bench.command("protect --off patients", "off") == "The Shield is off."


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_project_stays_protected(bench, project, monkeypatch, move):
    bench.command("protect export.csv")
    move(project, elsewhere := project.with_name("elsewhere"))
    monkeypatch.chdir(elsewhere)
    assert restart(bench).call("Read", file_path="export.csv").startswith("Denied")
    assert f"on for `{elsewhere / 'export.csv'}`" in bench.command("status")
    bench.command("protect --off", "off")
    assert not is_on(restart(bench))
    if project.exists():
        monkeypatch.chdir(project)
        assert is_on(restart(bench))


def test_the_projects_own_files_cannot_end_it(shielded, project, monkeypatch):
    (project / MARKER).write_text("0" * 32)
    write_settings(project / ".codeagent", shield={"protect": []})
    assert is_on(restart(shielded))
    (project / "inner" / ".git").mkdir(parents=True)
    monkeypatch.chdir(project / "inner")
    assert is_on(restart(shielded))
    monkeypatch.chdir(project.parent)
    assert is_on(restart(shielded))


def test_another_project_is_not_affected(shielded, project, monkeypatch):
    (other := project.with_name("other")).mkdir()
    monkeypatch.chdir(other)
    assert not is_on(restart(shielded))


def test_the_record_holds_no_value_and_the_model_cannot_touch_it_unasked(bench, home):
    bench.variables["wide"] = clinic().head().pivot(index="sex", columns="name", values="sbp")
    bench.command("protect patients wide")
    [record] = (home / "shield").glob("*.json")
    text = json.dumps(json.loads(record.read_text()), ensure_ascii=False)
    assert [value for value in bench.planted if value in text] == []
    assert record.stat().st_mode & 0o077 == 0
    bench.make(mode="accept_edits")
    assert bench.call("Read", file_path=str(record)).startswith("Denied")
    assert bench.call("Write", file_path=str(record.with_stem("new")), content="{}").startswith("Denied")
    assert bench.call("Bash", command=f"rm {record}").startswith("Denied")


@pytest.mark.parametrize("damage", ["", '{"version": 1, "fol', "[]", '{"version": 2}'])
def test_a_damaged_record_stops_every_request_until_a_person_decides(shielded, home, damage):
    [record] = (home / "shield").glob("*.json")
    record.write_text(damage)
    assert record.name in str(restart(shielded, patients=clinic()).turn(says("Hello.")).error)
    assert shielded.server.requests == []
    with pytest.raises(AgentError, match="Only a person"):
        shielded.command("protect --off")
    shielded.command("protect --off", "off")
    assert shielded.host.of(Question)
    assert "on for `patients`" in shielded.command("protect patients")


def test_it_says_when_it_could_not_be_saved(bench, home):
    (home / "shield").write_text("in the way")
    report = bench.command("protect patients")
    assert "only until this kernel ends" in report
    assert "Lasts" not in report
    assert "withheld" in bench.run("print(patients.name[0])")


def test_another_kernels_command_stops_a_turn_under_way(bench):
    def meanwhile(request):
        Store(find_project()).update(Protection.of({"protect": ["patients"]}))
        return calls("RunPython", code="print(patients.head())")

    assert "changed during this turn" in str(bench.turn(meanwhile, says("Done.")).error)
    assert is_on(bench)
    assert len(bench.server.requests) == 2
    assert NAMES[0] not in json.dumps(bench.server.requests)


def test_another_kernels_off_leaves_this_one_on(shielded):
    Store(find_project()).clear()
    assert is_on(shielded)
    assert "Lasts" not in shielded.command("status")


def test_kernels_that_protect_at_once_lose_nothing():
    names = [f"table{number}" for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: Store(find_project()).update(Protection.of({"protect": [name]})), names))
    assert set(Store(find_project()).read().targets) == set(names)


def test_the_panels_header_says_what_the_next_turn_will_find(bench, home):
    assert header(bench.agent)["shield"] == "off"
    bench.command("protect patients --strict")
    assert header(restart(bench).agent)["shield"] == "strict"
    next((home / "shield").glob("*.json")).write_text("")
    assert header(bench.agent)["shield"] == "stopped"


def test_a_table_from_a_tool_is_for_the_user_alone_when_every_dataframe_is_protected(bench):
    @tool(capability="read")
    def staff():
        """The staff."""
        return pd.DataFrame({"employee": ["Barnaby Oyelaran"], "pay": [51234]})

    bench.make(tools=[staff]).command("protect")
    assert "Oyelaran" not in bench.call("staff")
    assert "Oyelaran" in str(bench.finished.unsent)


def test_no_team_starts_in_a_later_kernel(shielded):
    with pytest.raises(AgentError, match="team cannot run"):
        Team({}, agent=restart(shielded).agent).run([Task("look", "Look at export.csv")])
    assert shielded.server.requests == []

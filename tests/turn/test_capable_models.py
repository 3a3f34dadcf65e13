"""What a model outside the lean set is told, and that a small one is told none of it."""

import re
import sys
from datetime import date
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest

from codeagent_jupyter.agent import Agent
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, calls, says

KEY = "sk-proj-" + "Made4Up7" * 6


def asked(server, agent):
    server.script(says("Yes."))
    agent.run("Go")
    return server.requests[-1]["messages"][-1]["content"]


def told(server, agent, tool="RunPython", **arguments):
    server.script(calls(tool, **arguments), says("Done."))
    agent.run("Go")
    return server.requests[-1]["messages"][-1]["content"]


def test_the_environment_is_told_once_and_again_where_it_changes(server, project, monkeypatch):
    (project / "notebooks").mkdir()
    monkeypatch.chdir(project / "notebooks")
    agent = Agent()
    first = asked(server, agent)
    facts = [str(date.today().year), str(project / "notebooks"), ": ..\n", f"pandas {version('pandas')}"]
    facts.append("no variables")
    assert all(fact in first for fact in facts) and asked(server, agent) == "Go"
    (project / "more" / "lightgbm-9.9.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(project / "more")
    monkeypatch.chdir(project)
    news = asked(server, agent)
    assert "lightgbm 9.9" in news and f"{project}\n" in news and "Today" not in news
    assert asked(server, Agent(lean=True)) == asked(server, Agent(lean=True)) and "Today" not in str(
        server.requests[-1]
    )


def test_under_the_shield_neither_the_day_nor_a_new_folder_is_told(server, project, monkeypatch):
    days = pd.date_range(date.today(), periods=30).strftime("%Y-%m-%d")
    agent = Agent(namespace={"d": pd.DataFrame({"admitted": days})}, shield={"protect": ["d"]}, mode="bypass")
    (project / "oldest-is-103").mkdir()
    monkeypatch.chdir(project / "oldest-is-103")
    assert "oldest" not in (sent := asked(server, agent)) and "[withheld" not in sent
    assert f"{date.today():%B %Y}" in sent
    assert "offer to install" in told(server, agent, code="import nonesuch")


def test_its_own_variables_are_not_listed_back_until_the_user_changes_them(server, project):
    names = {"theirs": [1]}
    agent = Agent(namespace=names, mode="bypass")
    told(server, agent, code="import math\nmine = [1]\ndef f(): pass")
    assert asked(server, agent) == "Go"
    told(server, agent, code="mine = [2, 3]\ntheirs.append(2)")
    assert "theirs" in (news := asked(server, agent)) and "mine" not in news
    names["mine"] = "a text"
    assert "Changed variables:\n- mine: str" in asked(server, agent)
    told(server, agent := Agent(namespace={}, mode="bypass", lean=True), code="mine = 1")
    assert "mine" in asked(server, agent)


@pytest.mark.parametrize("lean", [False, True])
def test_repeated_warnings_are_counted(server, project, lean):
    code = """
import sys, warnings
for n in range(20):
    sys.stderr.write(warnings.formatwarning("No luck.\\n\\nTry more", UserWarning, "fit.py", 4, "fit()"))
    print("[LightGBM] [Warning] No further splits")
    print("fold", n, "\\nthe same")"""
    text = told(server, Agent(mode="bypass", lean=lean), code=code)
    assert text.count("No luck") == text.count("Try more") == text.count("No further") == (20 if lean else 1)
    assert text.count("fold") == text.count("the same") == 20 and text.count("20 times") == (0 if lean else 2)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("RunPython", {"code": "w"}),
        ("RunPython", {"code": "print(w)"}),
        ("Query", {"sql": "select * from w"}),
    ],
)
def test_a_very_wide_frame_is_bounded(server, project, tool, arguments):
    wide = pd.DataFrame(np.random.default_rng(0).random((50, 1000))).add_prefix("gene_")
    text = told(server, Agent(namespace={"w": wide}, mode="bypass"), tool, **arguments)
    assert len(text) <= 4_000 and "gene_0" in text and re.search("1,?000 columns|900 more columns", text)


def test_glob_gives_sizes_and_names_what_is_ignored_and_a_recording_minds_neither(server, project):
    (project / "data").mkdir()
    (project / "closed").mkdir()
    (project / ".gitignore").write_text("data/\nclosed/")
    (project / "a.csv").write_text("x" * 1_250_000)
    agent = Agent(deny=["Read(closed/**)", "Read(closed)"])
    agent.command("record turn.yaml")
    text = told(server, agent, "Glob", pattern="**/*.csv")
    assert text.startswith("a.csv\t1.25 MB\n") and text.endswith("\tdata/")
    (project / "a.csv").write_text("x")
    (again := Agent()).command("replay turn.yaml")
    assert again.run("Go").text == "Done."


def test_glob_names_what_lies_above_by_a_relative_path(server, project, monkeypatch):
    (project / "notebooks").mkdir()
    (project / "a.csv").touch()
    monkeypatch.chdir(project / "notebooks")
    (agent := Agent()).command("record turn.yaml")
    assert told(server, agent, "Glob", pattern="*.csv", path="..") == "../a.csv\t0 B"
    assert str(project / "a.csv") in (project / "notebooks" / "turn.yaml").read_text(), "as it always was"


def test_the_prompt_names_only_the_tools_that_are_offered(server, project):
    asked(server, Agent(mode="plan", deny=["Query", "Stats"]))
    system = server.requests[-1]["messages"][0]["content"]
    assert "DescribeData" in system and "RunPython" not in system and "Query" not in system


def test_a_missing_package_is_offered_and_not_swapped(server, project):
    agent = Agent(allow=["RunPython"])
    needed = "try:\n    import nonesuch\nexcept ImportError as e:\n    raise ImportError('Optional') from e"
    for code in ("import nonesuch.models", needed):
        text = told(server, agent, code=code)
        assert "`nonesuch` is not installed" in text and "corrected code" not in text
    command = re.search("`([^`]*) NAME`", text)[1]
    assert sys.executable in command and "Denied" in told(server, agent, "Bash", command=f"{command} --help")
    assert "install" not in told(server, agent, code="import json.nonesuch")
    assert "again without it" in told(server, Agent(mode="bypass", lean=True), code="import nonesuch")


def test_only_a_small_model_is_told_to_drop_rows(server, project):
    code = "import numpy\nnumpy.asarray_chkfinite([numpy.nan])"
    for lean in (False, True):
        assert ("Drop those rows" in told(server, Agent(mode="bypass", lean=lean), code=code)) == lean


FRAME = "import pandas as pd\nd = pd.DataFrame({'ward': list('AB') * 10, 'cost': range(20), 'age': 30.5})\n"


@pytest.mark.parametrize(
    ("code", "facts"),
    [
        (
            "import plotly.express as px\n"
            "px.scatter(d, x='age', y='cost', color='ward', title='Costs', log_y=True)",
            ["Title: Costs", "xaxis: age", "yaxis: cost, log scale", "2 series", '"B"', "y: 1, 3, 5"],
        ),
        (
            "import plotly.express as px, IPython.display as show\n"
            "show.HTML(px.line(d, y='cost').to_html(include_plotlyjs='cdn'))",
            ["yaxis: cost", "y: 20 values from 0 to 19"],
        ),
        (
            "import altair as alt\nc = alt.Chart(d, title='Means').encode(x='ward', color='wrad:N')\n"
            "c.mark_bar().encode(y=alt.Y('mean(cost)', title='Euros')) + c.mark_rule()",
            [
                "Title: Means",
                "bar, from 20 rows",
                "among A, B",
                'mean(cost), quantitative, titled "Euros"\n',
                "Mark: rule",
                "no such field",
            ],
        ),
        (
            "d.head(4).set_index(['ward', 'cost']).sort_index().style.format('{:.2f} €').set_caption('Ages')",
            ["Ages", "A | 0 | 30.50 €\nA | 2 | 30.50 €\nB | 1"],
        ),
        ("pd.concat([d] * 50).style.hide(['age'], axis=1)", ["ward | cost\n", "940 more rows"]),
    ],
)
def test_a_chart_or_styler_comes_back_as_what_it_shows(server, project, code, facts):
    text = told(server, Agent(mode="bypass"), code=FRAME + code)
    assert [fact for fact in facts if fact not in text] == [] and " at 0x" not in text
    assert facts[0] not in told(server, Agent(mode="bypass", lean=True), code=FRAME + code)


def test_a_chart_or_styler_passes_the_secrets_check_and_the_shield(server, project):
    logins = pd.DataFrame({"user": ["ann", KEY], "password": ["Made-up-4242", "Other-up-77"]})
    bar = "import plotly.express as px\ndisplay(px.bar({0}, x={1!r}, y={2!r}), {0}.style)"
    agent = Agent(namespace={"t": logins}, mode="bypass")
    text = told(server, agent, code=bar.format("t", "user", "password"))
    assert "ann" in text and "Made4Up7" not in text and "-up-" not in text
    unnamed = "import pandas\npandas.DataFrame({'user': ['bo'], 'password': ['Third-up' + '-99']}).style"
    assert "bo" in (text := told(server, agent, code=unnamed)) and "-up-" not in text
    patients = pd.DataFrame({"ward": ["Renal"] * 30, "cost": range(7001, 7031)})
    agent = Agent(namespace={"p": patients}, mode="bypass", shield={"protect": ["p"]})
    text = told(server, agent, code=bar.format("p", "ward", "cost"))
    assert "ran without error" in text and "Renal" not in text and "70" not in text


def test_in_a_kernel_it_sees_the_users_plots_and_a_note_is_kept_as_typed(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    with ModelServer() as model, Kernel(folder, kernel_environ(home, model)) as kernel:
        page = kernel.connect(widgets=True)

        def look(number):
            model.script(calls("ReadPlot", number=number), says("Seen."))
            assert page.run("%%agent\nWhat is wrong with it?").status == "ok"
            messages = model.requests[-1]["messages"]
            return str(messages[max(at for at, each in enumerate(messages) if each["role"] == "tool") :])

        chart = "import altair as alt\nalt.Chart(d, title='Mine').mark_bar().encode(x='ward')"
        picture = "import PIL.Image\ndisplay(PIL.Image.new('RGB', (9, 9)))"
        for code in ("%load_ext codeagent_jupyter", FRAME, picture, chart, chart):
            assert page.start(code, cell_id=str(hash(code))).finish().status == "ok"
        assert "among A, B" in (seen := look(1)) and "1 of 2" in seen
        assert "data:image/png" in look(2) and "run that cell again" in look(3)
        assert page.run("%agent remember Ask: in $ or {d}?").status == "ok"
        assert (folder / ".codeagent" / "memory.md").read_text() == "- Ask: in $ or {d}?\n"
        assert page.run("%agent protect d").status == "ok"
        assert "among" not in look(1) and "data:image" not in look(2)

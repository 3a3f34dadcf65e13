"""A recording outlasts any change to our own words, and still notices other data."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from codeagent_jupyter import tool
from codeagent_jupyter.core.events import ToolFinished
from codeagent_jupyter.core.tools import ToolResult
from codeagent_jupyter.tools import decorator
from codeagent_jupyter.tools.results import normalize
from tests.released.make import PLAIN, SETTINGS, SHIELDED, shapes, variables
from tests.support.model_server import calls, says
from tests.support.turns import write_settings

RELEASED = Path(__file__).parents[1] / "released/141f16a"
RECORD, REPLAY = "record r.yaml", "replay r.yaml"


@pytest.fixture
def reword(monkeypatch):
    """From the call on, new agents' tools say everything in other words, and add a note."""

    def reworded(name, result):
        if name == "DescribeData":
            value = (
                result.value.replace(" rows", " records").replace("Columns:", "Fields").replace("- ", "* ")
            )
            return replace(result, value=f"About it, with 3 new facts\n{value.replace('item', 'entry')}")
        if name not in ("RunPython", "Write", "Edit", "Aggregate"):
            return result
        value = result.value.replace("Hint:", "Tip:").replace(" | ", "\t").replace("shown", "drawn")
        return replace(result, value=f"{value.replace('No row', 'Nothing')}\nChanged: 2 variables.")

    def with_new_words(*, name, run, **fields):
        async def wrapped(arguments, context):
            return reworded(name, await run(arguments, context))

        return made(name=name, run=wrapped, **fields)

    class Rewording(type):
        def __call__(cls, **fields):
            return with_new_words(**fields)

        def __instancecheck__(cls, value):
            return isinstance(value, made)

    made = decorator.FunctionTool
    return lambda: monkeypatch.setattr(decorator, "FunctionTool", Rewording("FunctionTool", (), {}))


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def recorded(request, start, server, home, reword):
    """Makes `r.yaml`, as the release did or as today's code does, and then changes our words."""

    def recorded(name, turns, names, command=""):
        write_settings(home, **SETTINGS)
        if request.param == 1:
            shutil.copyfile(RELEASED / f"recording-{name}.yaml", "r.yaml")
        else:
            notebook = start(RECORD, **names)
            for prompt, made, answer in turns:
                if command:
                    notebook.agent.command(command)
                server.script(*(calls(tool, **arguments) for tool, arguments in made), says(answer))
                assert notebook.ask(prompt).error == ""
        reword()

    return recorded


def replay(start, turns, names, command=""):
    notebook = start(REPLAY, **names)
    if command:
        notebook.agent.command(command)
    return [notebook.ask(prompt) for prompt, _, _ in turns]


def dearer():
    names = variables()
    names["visits"].loc[40, "cost"] += 9
    return names


def test_a_whole_conversation_replays_in_other_words_and_over_its_own_files(recorded, start):
    recorded("plain", PLAIN, variables())
    for _ in range(2):
        hosts = replay(start, PLAIN, variables())
        assert [host.error or host.text for host in hosts] == [answer for _, _, answer in PLAIN]
    said = "\n".join(event.value for host in hosts for event in host.of(ToolFinished))
    assert all(word in said for word in ("Tip:", "Fields", "Changed: 2"))
    assert Path("report.md").read_text() == "# Costs\nRenal is dearest.\n"


def test_one_changed_value_fails_each_turn_that_showed_it(recorded, start):
    recorded("plain", PLAIN, variables())
    for turn in PLAIN[1:4]:
        [host] = replay(start, [turn], dearer())
        assert (host.text, "cost" in host.error or "2899" in host.error) == ("", True)
    names = variables()
    names["visits"]["dear"] = names["visits"].cost > 150
    assert replay(start, [PLAIN[4]], names)[0].text == "Printed."
    names["visits"].loc[40, "cost"] += 9
    assert "differs" in replay(start, [PLAIN[4]], names)[0].error
    assert "`rates`" in replay(start, [PLAIN[1]], variables() | {"rates": {"Cardiac": 1.2}})[0].error


def test_under_the_shield(recorded, start):
    recorded("shielded", SHIELDED, variables(), "protect visits")
    [host] = replay(start, SHIELDED, variables(), "protect visits")
    assert (host.error, host.text) == ("", "Renal does.")
    assert not [word for word in ("MRN-", " data:\n") if word in Path("r.yaml").read_text()]
    [host] = replay(start, SHIELDED, dearer(), "protect visits")
    assert host.text == ""
    assert host.of(ToolFinished)[-1].name in ("DescribeData", "Aggregate")


def test_values_of_many_kinds(recorded, start):
    same, changed = ({name: pair[at] for name, pair in shapes().items()} for at in (0, 1))
    described = [(f"DescribeData {n}", [("DescribeData", {"name": n})], "Seen.") for n in same]
    shown = [(f"RunPython {n}", [("RunPython", {"code": n})], "Seen.") for n in same]
    recorded("shapes", described + shown, dict(same), "new")
    for host in replay(start, described + shown, same):
        assert host.text == "Seen.", host.error
    hosts = replay(start, described, changed)
    assert [name for name, host in zip(same, hosts, strict=True) if f"`{name}`" not in host.error] == []


def test_recording_into_a_file_of_format_1_keeps_its_turns(start, server, home, reword):
    write_settings(home, **SETTINGS)
    shutil.copyfile(RELEASED / "recording-plain.yaml", "r.yaml")
    old = yaml.safe_load(Path("r.yaml").read_bytes())["turns"]
    server.script(calls("RunPython", code="len(visits)"), says("60."))
    start(RECORD, **variables()).ask("How many?")
    new = yaml.safe_load(Path("r.yaml").read_bytes())
    assert (new["version"], new["turns"][:-1]) == (2, [turn | {"version": 1} for turn in old])
    reword()
    hosts = replay(start, [*PLAIN[:4], ("How many?", [], "")], variables())
    assert [host.error for host in hosts] == [""] * 5


def test_a_new_tool_is_compared_by_its_table(start, server):
    def with_query(command, rows, words):
        @tool(name="Select", capability="read", group="python")
        def select(sql: str) -> ToolResult:
            return replace(normalize(pd.DataFrame(rows, columns=["ward", "cost"])), value=words)

        notebook = start(command)
        notebook.agent.add_tool(select)
        return notebook

    rows = [("A", 0.1 + 0.2), ("B", 2.0)]
    server.script(calls("Select", sql="select *"), says("Any."))
    server.script(calls("Select", sql="select * order\nby cost"), says("A first."))
    recording = with_query(RECORD, rows, "Two rows")
    recording.ask("Any"), recording.ask("Sorted")
    swapped = with_query(REPLAY, [("B", 2.0), ("A", 0.3)], "Other words")
    assert (swapped.ask("Any").text, swapped.ask("Sorted").text) == ("Any.", "")
    assert '+"B", 3.0' in with_query(REPLAY, [rows[0], ("B", 3.0)], "Two rows").ask("Any").error


def test_a_query_replays_until_its_rows_differ(start, server):
    server.script(calls("Query", sql="select ward, sum(cost) from visits group by ward"), says("Renal."))
    start(RECORD, **variables()).ask("Go")
    assert start(REPLAY, **variables()).ask("Go").text == "Renal."
    assert '+"Neuro", 2899.0' in start(REPLAY, **dearer()).ask("Go").error


def test_a_statistical_test_replays_until_its_figures_differ(start, server):
    server.script(calls("Stats", sql="select cost from visits", method="ttest_1samp"), says("Not zero."))
    start(RECORD, **variables()).ask("Go")
    assert start(REPLAY, **variables()).ask("Go").text == "Not zero."
    assert '+"mean"' in start(REPLAY, **dearer()).ask("Go").error


@pytest.mark.parametrize("code", ["plt.plot(sales.total);", "draw()", "totals = sales.total\ntotals.plot();"])
def test_an_answer_from_a_plot_falls_with_the_data(start, server, code):
    def ask(command, totals, **others):
        notebook = start(command, sales=pd.DataFrame({"total": totals}), **others)
        exec("import matplotlib.pyplot as plt\ndef draw(): plt.plot(sales.total)", notebook.names)
        return notebook.ask("Plot it")

    server.script(calls("RunPython", code=code), says("It rises."))
    ask(RECORD, [0.3, 2.0], unrelated=1)
    assert ask(REPLAY, np.array([0.1 + 0.2, 2.0]), unrelated=2).text == "It rises."
    host = ask(REPLAY, [2.0, 0.3])
    assert (host.text, "other data in `sales`" in host.error) == ("", True)


def test_a_graph_of_containers_is_digested_whole(start, server):
    def graph(weight):
        nodes = [{"weight": 1} for _ in range(60)]
        for node in nodes:
            node["next"] = nodes[:]
        nodes[-1]["weight"] = weight
        return nodes

    server.script(calls("DescribeData", name="nodes"), says("Nodes."))
    start(RECORD, nodes=graph(1)).ask("Go")
    assert [start(REPLAY, nodes=graph(weight)).ask("Go").text for weight in (1, 2)] == ["Nodes.", ""]


def test_an_answer_with_no_call_falls_with_the_values_that_it_speaks_of(start, server):
    names = {"price": 100, "rate": 0.25, "started": 1.5, "phrase": "open sesame"}
    server.script(says("With 0.25 on top it is 125."))
    start(RECORD, **names).ask("What is the price with tax, and the phrase?")
    assert "sesame" not in Path("r.yaml").read_text()
    for change, passes in [({"started": 9.0}, True), ({"price": 110}, False), ({"rate": 0.2}, False)]:
        host = start(REPLAY, **names | change).ask("What is the price with tax, and the phrase?")
        assert bool(host.text) == passes == (f"`{next(iter(change))}`" not in host.error)


def test_a_replay_does_not_write_over_a_file_that_someone_else_changed(start, server):
    accepting = {"mode": "accept_edits"}
    server.script(calls("Write", file_path="a.md", content="Ours"), says("Written."))
    start(RECORD, accepting).ask("Go")
    assert [start(REPLAY, accepting).ask("Go").text for _ in range(3)] == ["Written."] * 3
    Path("a.md").write_text("Mine")
    host = start(REPLAY, accepting).ask("Go")
    assert (host.text, "a.md" in host.error, Path("a.md").read_text()) == ("", True, "Mine")


@pytest.mark.parametrize(
    "code", ["pd.read_csv('sales.csv')[column].plot();", "pd.read_csv(path)[column].plot();"]
)
def test_an_answer_from_a_plot_falls_with_its_file_or_its_choice_of_column(start, server, code):
    def ask(command, rows, column="a"):
        Path("sales.csv").write_bytes(b"a,b\n" + rows)
        return start(command, pd=pd, path="sales.csv", column=column).ask("Plot it")

    server.script(calls("RunPython", code=code), says("It rises."))
    ask(RECORD, b"1,2\n2,1\n")
    assert ask(REPLAY, b"1,2\r\n2,1\r\n").text == "It rises."
    assert "other data in `file sales.csv`" in ask(REPLAY, b"2,2\n1,1\n").error
    assert "other data in `column`" in ask(REPLAY, b"1,2\n2,1\n", "b").error

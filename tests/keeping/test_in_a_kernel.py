import os
import re
from pathlib import Path

import nbformat
import psutil
import pytest
from nbclient import NotebookClient

from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import adds, calls, says
from tests.support.panel_page import Page

LOAD = "%load_ext codeagent_jupyter\n%agent allow RunPython"
DATA = "import pandas as pd\nsales = pd.DataFrame({'shop': list('aabbab'), 'total': [1.0, 2, 4, 8, 3, 5]})"
BY_SHOP = "SELECT shop, sum(total) AS total FROM sales GROUP BY shop"


@pytest.fixture
def kernel(project, home, server):
    with Kernel(project, kernel_environ(home, server)) as running:
        yield running


def ask(page, server, prompt, *steps, cell_id=None):
    steps = [calls("RunPython", code=step) if isinstance(step, str) else step for step in steps]
    server.script(*steps, says(f"Answered: {prompt}"))
    return page.start(f"%%agent\n{prompt}", cell_id=cell_id)


def said(cell):
    assert cell.finish().status == "ok", cell.errors
    return cell.displays[-1]["text/plain"]


def test_three_turns_run_under_nbclient_without_this_package(kernel, project, home, server, tmp_path):
    page = kernel.connect(widgets=True)
    for cell in (f"{DATA}\n{LOAD}", "sales.head()", "rate = 1.1\nmistyped\nrate = 9", "idle = len(sales)"):
        page.run(cell)
    said(
        ask(page, server, "Add the tax", "sales.total *= rate\nsales.Total.sum()", "print(sales.total.sum())")
    )
    page.run(
        "import codeagent_jupyter\nmine = codeagent_jupyter.current_agent()\nsales['big'] = sales.total > 3"
    )
    steps = (
        calls("Bash", command="rm -r data"),
        calls("Query", sql="SELECT nope"),
        calls("Query", sql=BY_SHOP),
    )
    (second := ask(page, server, "Total by shop", *steps)).click("deny")
    said(second)
    test = calls("Stats", sql="SELECT total, shop FROM sales", method="welch")
    said(ask(page, server, "Do they differ?", test, "sales.total.plot.bar();", "sales.groupby('big').size()"))

    (export := page.start("%agent export out.ipynb")).click("run")
    assert "The outputs match, in all 6 cells" in said(export)
    text, notebook = Path("out.ipynb").read_text(), nbformat.read("out.ipynb", as_version=4)
    nbformat.validate(notebook)
    for trace in ("agent", "RunPython", "rm -r", "nope", "Total.sum", "mistyped", "idle", "head()"):
        assert trace not in re.sub(r'"image/png": ".*"', "", text)
    prose = [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]
    assert prose[:3] == ["> Add the tax", "Answered: Add the tax", "> Total by shop"]
    assert "image/png" in text

    (tmp_path / "bare/codeagent_jupyter").mkdir(parents=True)
    (tmp_path / "bare/codeagent_jupyter/__init__.py").write_text("raise ModuleNotFoundError('Not here')")
    notebook.cells.append(
        nbformat.v4.new_code_cell("import codeagent_jupyter", metadata={"tags": ["raises-exception"]})
    )
    environ = kernel_environ(home, server)
    environ["PYTHONPATH"] = os.pathsep.join([str(tmp_path / "bare"), environ["PYTHONPATH"]])
    NotebookClient(notebook).execute(env=environ)
    *_, taxed, _, totals, welch, plot, sizes, absent = (
        c.outputs for c in notebook.cells if c.cell_type == "code"
    )
    assert absent[0].ename == "ModuleNotFoundError"
    assert taxed[0].text.strip() == page.value("float(sales.total.sum())")
    assert all(total in totals[0].data["text/plain"] for total in ("6.6", "18.7"))
    p = re.search(r"^p +(\S+)", welch[0].data["text/plain"], re.MULTILINE)[1]
    assert f"| {p}" in server.tool_results()[-3]
    assert "image/png" in plot[0].data
    assert sizes[0].data["text/plain"] == page.value("sales.groupby('big').size()")


def test_a_run_that_differs_or_fails_is_reported_so(kernel, server):
    page = kernel.connect(widgets=True)
    page.run(f"import time\nfrom pathlib import Path\n{LOAD}")
    Path("a").write_text("1")
    Path("b").write_text("2")
    said(ask(page, server, "Read them", "print(2)", "Path('a').read_text()", "Path('b').read_text()"))
    Path("a").write_text("changed")
    Path("b").unlink()
    report = said(page.run("%agent export out.ipynb --run"))
    for fact in ("at cell 5: FileNotFoundError", "differ** in cell 4", "match in cell 3."):
        assert fact in report

    # Stop ends the fresh kernel, and leaves the file.
    Path("b").write_text("2")
    page.run("if Path('slow').exists():\n    Path('began').touch()\n    time.sleep(600)")
    said(ask(page, server, "Again", "1"))
    Path("slow").touch()
    running = page.start("%agent export slow.ipynb --run")
    running.wait(Path("began").exists)
    running.tell(type="stop")
    assert (running.finish().status, Path("slow.ipynb").exists()) == ("error", True)
    assert psutil.Process(kernel.manager.provisioner.pid).children() == []


def test_the_users_cells_are_found_after_a_restart(kernel, project, home, server):
    page = kernel.connect(widgets=True)
    page.run(f"import math\nprice = 100\n{LOAD}")
    said(ask(page, server, "Raise it", "price *= 2", cell_id="asking"))
    # The cell is run again, and the new turn builds on what the old one did.
    said(ask(page, server, "Raise it, and say", "price + 0", cell_id="asking"))
    page.run("get_ipython().history_manager.writeout_cache()\n%agent new")
    assert "price = 100" not in str(
        [line for each in home.glob("sessions/*/*.jsonl") for line in each.open() if '"name":"ran"' in line]
    )
    with Kernel(project, kernel_environ(home, server)) as second:
        page = second.connect(widgets=True)
        said(page.run(f"{LOAD}\n%agent resume\n%agent export out.ipynb --no-run"))
        page.run("price = 7")
        said(ask(page, server, "Say it", "price", cell_id="asking"))
        said(page.run("%agent export redone.ipynb --no-run"))
    redone = [cell.source for cell in nbformat.read("redone.ipynb", as_version=4).cells]
    assert redone == ["price = 7", "> Say it", "price", "Answered: Say it"]
    sources = [cell.source for cell in nbformat.read("out.ipynb", as_version=4).cells]
    assert sources == [
        "import math\nprice = 100",
        "price *= 2",
        "> Raise it, and say",
        "price + 0",
        "Answered: Raise it, and say",
    ]


def test_without_the_extension_run_all_does_it_once(kernel, server):
    page = kernel.connect(widgets=True)
    page.run(start := f"price = 100\n{LOAD}")
    said(ask(page, server, "Raise it", "price *= 1.1\nprice", "round(price)", cell_id="asking"))
    (payload,) = page.run("%agent keep").reply["payload"]
    assert (payload["source"], payload["replace"]) == ("set_next_input", True)

    page.run(f"%reset -f\n{start}\n%agent new")
    assert "kept as code" in said(page.start("%%agent\nRaise it", cell_id="asking"))
    kept = page.run(payload["text"])
    assert [each["text/plain"] for each in kept.displays] == ["110.00000000000001", "110"]
    assert (kept.reply["payload"], len(server.requests)) == ([], 3)

    # Below a cell that needs it, the code would come too late.
    said(ask(page, server, "Halve it", "half = price / 2"))
    page.run("print(half)")
    assert (late := page.run("%agent keep")).reply["payload"] == []
    assert "half = price / 2" in said(late)


def test_cells_that_the_agent_added_are_exported_and_not_kept_again(kernel, server):
    kernel.connect().run(f"price = 100\n{LOAD}\n%agent allow AddCells")
    page = Page(kernel, {"first": "price = 100"})
    sources = ["price *= rate\nprint(price)", "price += 1\nnope", "never = 1"]
    cells = [
        {"cell_type": "markdown", "source": "## Tax"},
        *({"cell_type": "code", "source": s} for s in sources),
    ]
    last = [{"cell_type": "code", "source": source} for source in ("print(price)", "price * 2")]
    steps = calls("RunPython", code="rate = 2"), calls("AddCells", cells=cells), calls("AddCells", cells=last)
    server.script(*steps, says("Taxed."), says("Yes."))
    page.say("Add the tax")
    page.say("Done?")
    page.override = lambda request: {"result": {"kept": [1]}} if request["action"] == "keep" else None
    page.say("/keep 1")
    (request,) = {each["id"]: each for each in page.received("request") if each["action"] == "keep"}.values()
    (turn,) = (step for step in request["steps"] if "turn" in step)
    assert [step["cell"]["source"] for step in turn["cells"] if "cell" in step] == ["rate = 2", "Taxed."]

    page.say("/export out.ipynb --run")
    notebook = nbformat.read("out.ipynb", as_version=4)
    nbformat.validate(notebook)
    assert [cell.source for cell in notebook.cells] == [
        *("price = 100", "> Add the tax", "rate = 2", "## Tax", sources[0], "price += 1"),
        *("print(price)", "price * 2", "Taxed.", "> Done?", "Yes."),
    ]
    assert "They match in cells 3, 7 and 8." in page.events("text")[-1]["text"]
    assert notebook.cells[7].outputs[0].data["text/plain"] == "402"


def test_an_export_has_a_cells_first_run_if_other_code_used_it_before_the_second(kernel, server):
    page = kernel.connect(widgets=True)
    page.run(f"price = 100\n{LOAD}")
    said(ask(page, server, "Tax it", "taxed = price * 2", cell_id="a"))
    page.run("half = taxed / 2")
    for _ in range(2):
        said(ask(page, server, "Tax it", "taxed = price * 2", cell_id="a"))
    said(ask(page, server, "And half?", "print(half)", cell_id="b"))
    page.run("%agent export out.ipynb --no-run")
    cells = [cell.source for cell in nbformat.read("out.ipynb", as_version=4).cells]
    assert [source for source in cells if "=" in source] == [
        *("price = 100", "taxed = price * 2", "half = taxed / 2", "taxed = price * 2")
    ]


def test_protected_rows_are_neither_exported_nor_kept_unasked_and_undone_cells_are_left_out(kernel, server):
    console = kernel.connect()
    data = "import pandas as pd\nvisits = pd.DataFrame({'mrn': [f'MRN-{n * 7919}' for n in range(20, 80)]})"
    console.run(f"{data}\n{LOAD}\n%agent allow AddCells\n%agent protect visits")
    page = Page(kernel)
    server.script(adds("first = visits.head()\nfirst"), says("Shown."), adds("first = None"), says("Gone."))
    page.say("Show some")
    page.say("Drop them")
    page.say("/undo")
    assert console.value("len(first)") == "5"
    page.say("/export out.ipynb --run")
    assert "It ran to its end" in page.events("text")[-1]["text"]
    cells = [cell.source for cell in nbformat.read("out.ipynb", as_version=4).cells]
    assert cells == [data, "> Show some", "first = visits.head()\nfirst", "Shown."]
    assert "MRN-158380" not in Path("out.ipynb").read_text() + str(server.requests) + str(page.runs)

    server.script(calls("RunPython", code="print(visits.mrn[0])"), says("Printed."))
    page.say("Print one")
    page.override = lambda request: {"result": {"kept": [2]}} if request["action"] == "keep" else None
    page.say("/keep")
    steps = page.received("request")[-1]["steps"]
    [card] = [step for step in steps if "turn" in step][-1]["cells"][0]["cell"]["outputs"]
    shown = page.received("withheld")[-1]
    assert shown["key"] in str(card)
    assert "MRN-158380" in str(shown) and "MRN-158380" not in str(steps)
    page.tell(type="keep", key=shown["key"], token=shown["result"]["token"], unsaved=[])
    [kept] = page.wait(lambda: page.received("kept"))
    assert [each["text"] for each in kept["outputs"]] == ["MRN-158380\n"]

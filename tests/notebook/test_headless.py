"""Turns with nobody there: nbclient, nbval and nbconvert."""

import subprocess
import sys

import nbformat
from nbclient import NotebookClient
from nbconvert import HTMLExporter

from tests.support.kernel import kernel_environ
from tests.support.model_server import calls, says


def test_nobody_is_asked_and_the_output_says_how_to_allow_it(page, model):
    model.script(calls("RunPython", code="x = 1"), says("I could not."))
    cell = page.run("%%agent\nGo", allow_stdin=False)
    kinds = [message["msg_type"] for message in cell.messages]
    assert sorted(set(kinds)) == ["display_data", "execute_input", "execute_reply", "status"]
    [saved] = cell.displays
    assert "nobody could be asked" in saved["text/plain"]
    assert "%agent allow RunPython" in saved["text/plain"]
    assert page.value("'x' in dir()") == "False"


def test_an_executed_notebook_exports_to_html_and_passes_nbval(project, home, server):
    code = "from IPython.display import HTML\ndisplay(HTML('<i>drawn</i>'))\nx = 6 * 7\nprint(x)"
    for _ in range(2):
        server.script(calls("RunPython", code=code), says("It is **42**. <script>alert(1)</script>"))
    cells = ["%load_ext codeagent_jupyter", "%%agent --mode bypass\nGo", "print(x)"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    environ = kernel_environ(home, server)
    NotebookClient(notebook, kernel_name="python3").execute(env=environ)
    assert [output.output_type for output in notebook.cells[1].outputs] == ["display_data"] * 3
    assert "widgets" not in notebook.metadata

    html, _ = HTMLExporter().from_notebook_node(notebook)
    assert "<strong>42</strong>" in html
    assert "<i>drawn</i>" in html
    assert "cost unknown</small>" in html
    assert "<script>alert(1)" not in html

    nbformat.write(notebook, project / "turn.ipynb")
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "turn.ipynb"]
    done = subprocess.run(command, env=environ, capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout

"""What pip installs, with no extra, used away from the clone. The matrix runs this."""

import os
import re
import subprocess
from pathlib import Path

import nbformat
import pytest

from tests.support.kernel import kernel_environ
from tests.support.model_server import calls, says

BIN = os.environ.get("CODEAGENT_TEST_INSTALLED")
pytestmark = pytest.mark.skipif(not BIN, reason="Run `python scripts/run.py matrix wheel git`.")


@pytest.fixture
def shell(project, home, server):
    environ = kernel_environ(home, server) | {"PATH": os.pathsep.join([BIN, os.defpath]), "PYTHONPATH": ""}
    environ |= {name: str(home / name) for name in ("JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR")}

    def run(program, *arguments):
        done = subprocess.run([Path(BIN, program), *arguments], env=environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def execute(shell):
    def run(*cells):
        """The text that each cell shows, in a new kernel."""
        cells = map(nbformat.v4.new_code_cell, ["%load_ext codeagent_jupyter", *cells])
        nbformat.write(nbformat.v4.new_notebook(cells=list(cells)), "job.ipynb")
        shell("jupyter", "execute", "--inplace", "--allow-errors", "job.ipynb")
        return ["".join(map(text, cell.outputs)) for cell in nbformat.read("job.ipynb", 4).cells[1:]]

    def text(output):
        return output.get("text") or "".join(output.get("traceback", [])) or output.data["text/plain"]

    return run


def test_a_cell_works_on_the_kernels_variables(execute, server, project):
    (project / "sales.csv").write_text("region,n\nnorth,40\nsouth,2\n")
    server.script(
        calls("Query", sql="select sum(n) as n from 'sales.csv'"),
        calls("RunPython", code="total = sum(counts)"),
        says("It is 42."),
    )
    _, turn, total, where = execute(
        "counts = [40, 2]\n%agent allow RunPython",
        "%%agent\nAdd up @counts",
        "total",
        "import codeagent_jupyter; print(codeagent_jupyter.__file__)",
    )
    assert turn.endswith("It is 42.")
    assert "42" in server.tool_results()[-2]
    assert total == "42"
    assert Path(where).is_relative_to(Path(BIN).parent)


def test_the_terminal_answers(shell, server):
    server.script(says("Hello."))
    assert shell("codeagent", "-p", "Hi").startswith("Hello.\n")


def test_lab_lists_the_extension_as_enabled(shell):
    listed = re.sub(r"\x1b\[\d+m", "", shell("jupyter", "labextension", "list"))
    assert re.search(r"codeagent-jupyter v\S+ enabled +OK", listed), listed


def test_the_advice_for_a_missing_extra_installs_it(execute):
    [refusal] = execute("%agent protect")
    advice = re.search(r"`(%pip install .*?)`", refusal)[1]
    _, said = execute(advice, "%agent protect")
    assert "Shield" in said and "pip install" not in said

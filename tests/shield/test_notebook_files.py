"""A saved notebook holds what earlier kernels printed, which the Shield may have no index of."""

import json

import pytest

from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.model_server import says


def save(project, patients, source="patients.head()"):
    output = {"output_type": "stream", "name": "stdout", "text": patients.head(3).to_csv()}
    text = json.dumps({"cells": [{"cell_type": "code", "source": [source], "outputs": [output]}]})
    (project / "study.ipynb").write_text(text)
    (project / "damaged.ipynb").write_text(f"<<<<<<< HEAD\n{text}")


def read_every_way(bench):
    told = [bench.call("Read", file_path=name) for name in ("study.ipynb", "damaged.ipynb")]
    told.append(bench.call("Grep", pattern="."))
    bench.turn(says("Done."), prompt="Look at @study.ipynb")
    return told


@pytest.mark.parametrize("resumed", [True, False])
def test_no_saved_row_is_sent_after_a_restart(shielded, project, resumed):
    source = "patients.head()" if resumed else "import pandas\n%agent protect patients"
    save(project, shielded.variables["patients"], source)
    shielded.turn(says("Hello."))
    KERNEL.__init__()
    shielded.variables.clear()
    shielded.make()
    if resumed:
        shielded.command("resume")
    told = read_every_way(shielded)
    assert shielded.leaks() == []
    assert all("contents" in text for text in told)


def test_with_the_data_loaded_sources_are_read_and_outputs_are_not(shielded, project):
    save(project, shielded.variables["patients"])
    whole, *_ = read_every_way(shielded)
    assert "patients.head()" in whole
    assert "--- output ---" not in json.dumps(shielded.server.requests)


def test_no_saved_row_is_sent_in_a_later_kernel_that_has_the_shield_off(shielded, project):
    save(project, shielded.variables["patients"])
    shielded.turn(says("Hello."))
    shielded.command("protect --off", "off")
    KERNEL.__init__()
    shielded.variables.clear()
    shielded.make()
    whole, *_ = read_every_way(shielded)
    assert "patients.head()" in whole
    assert shielded.leaks() == []


def test_a_notebook_that_code_writes_into_is_closed_and_one_that_jupyter_saves_is_not(shielded, project):
    for name in ("looped", "named", "saved"):
        (project / f"{name}.ipynb").write_text(json.dumps({"cells": []}))
    shielded.run("import pathlib\nfor each in pathlib.Path().glob('l*.ipynb'): each.write_text('{}')")
    shielded.call("Bash", command="echo >> named.ipynb")
    # Another process, which the code does not name it to.
    shielded.call("Bash", command="echo >> $(ls s*nb)")
    told = [shielded.call("Read", file_path=f"{name}.ipynb") for name in ("looped", "named", "saved")]
    assert [each.startswith("Denied") for each in told] == [True, True, False]

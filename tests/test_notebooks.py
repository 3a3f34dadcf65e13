"""The demo notebooks, replayed from their recordings with no model."""

import subprocess
import sys

import nbformat
import pytest

from scripts.record_demos import NOTEBOOKS, SCRATCH, recording_of, staged

ALL = sorted(NOTEBOOKS.glob("*.ipynb"))

# A turn's plain text is compared. Its other forms say the same, and add durations and call ids.
CONFTEST = """
def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "application/vnd.codeagent.turn+json")
"""
SANITIZE = rf"""
regex: {SCRATCH}
replace: ~
regex: \b\d\d:\d\d:\d\d\b
replace: TIME
regex: sessions/\w+/\w+|resume [0-9a-f]{{12}}
replace: SESSION
regex: Installed libraries include: .*
replace: LIBRARIES
"""


@pytest.mark.parametrize("notebook", ALL, ids=lambda path: path.stem)
def test_a_notebook_replays_to_its_stored_outputs(notebook):
    with staged(notebook) as (copy, environ):
        scratch = copy.parents[1]
        (scratch / "conftest.py").write_text(CONFTEST)
        (scratch / "sanitize.cfg").write_text(SANITIZE)
        options = [
            "-p",
            "nbval.plugin",
            "--nbval",
            "--nbval-current-env",
            "--nbval-sanitize-with=sanitize.cfg",
        ]
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", f"--confcutdir={scratch}", *options, copy],
            cwd=scratch,
            env=environ
            | {"CODEAGENT_REPLAY": str(recording_of(notebook)), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("notebook", ALL, ids=lambda path: path.stem)
def test_every_stored_turn_names_the_model_that_it_was_recorded_from(notebook):
    turns = [cell for cell in nbformat.read(notebook, 4).cells if cell.source.startswith("%%agent")]
    assert turns
    for cell in turns:
        assert "which was recorded from `" in cell.outputs[0].data["text/plain"]


@pytest.mark.parametrize("notebook", ALL, ids=lambda path: path.stem)
def test_no_notebook_bypasses_the_gate(notebook):
    code = [cell.source for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code"]
    assert not [source for source in code if "bypass" in source]

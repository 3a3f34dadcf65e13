"""The conversation follows the notebook in JupyterLab, through edits, a reload, a rename and restarts."""

import json

from playwright.sync_api import expect

from tests.support.lab import LOAD, UNTIL_IT_ANSWERS
from tests.support.model_server import says
from tests.support.sidebar import Sidebar, serious_faults

RESTART = "await panel.sessionContext.restartKernel();" + UNTIL_IT_ANSWERS


def heard(lab):
    """The earlier turns in the last request."""
    return "".join(m["content"][-1] for m in lab.model.requests[-1]["messages"] if m["role"] == "assistant")


def marks(notebook):
    return notebook.page.locator(f"[id='{notebook._evaluate('return panel.id')}'] .ca-mark")


def on_cell(notebook, index, command):
    notebook._evaluate("panel.content.activeCellIndex = argument", index)
    notebook.lab.command(f"notebook:{command}")


def file_manager(lab, call, *arguments):
    return lab.evaluate(f"(all) => jupyterapp.serviceManager.contents.{call}(...all)", list(arguments))[
        "path"
    ]


def test_the_conversation_follows_the_notebook(lab):
    sidebar = Sidebar(lab.page)
    notebook = lab.open(LOAD, *(f"%%agent\nAsk {name}" for name in "ABC"), load=False)
    lab.model.script(*(says(f"Did {name}") for name in "ABCpCA"))
    notebook.run_all()
    expect(notebook.finished(3)).to_contain_text("Did C")

    # Deleted, moved, and put back.
    sidebar.open()
    on_cell(notebook, 1, "move-cell-down")
    on_cell(notebook, 2, "move-cell-down")
    expect(sidebar.prompts).to_have_text(["Ask B", "Ask C", "Ask A"])
    notebook._evaluate("panel.model.sharedModel.clearUndoHistory()")
    on_cell(notebook, 1, "delete-cell")
    expect(sidebar.prompts).to_have_text(["Ask C", "Ask A"])
    sidebar.ask("Ask p", "Did p")
    assert heard(lab) == "CA"
    assert "Ask B" not in json.dumps(lab.model.requests[-1])
    lab.command("notebook:undo-cell-action")
    expect(notebook.cell(1).locator(".ca-mark")).to_contain_text("no longer knows")
    expect(marks(notebook)).to_have_count(1)
    assert serious_faults(lab.page, ".ca-mark") == []

    # The mark is in no file, and is back after a reload. A rename takes the draft along.
    saved = notebook.save()
    assert "no longer knows" not in json.dumps(saved)
    assert set(saved.metadata) == {"kernelspec", "language_info"}
    sidebar.box.fill("half a thought")
    old, new = notebook.name, file_manager(lab, "rename", notebook.name, "wards.ipynb")
    expect(sidebar.root).to_contain_text(new)
    lab.reload()
    notebook = lab.open_file(new)
    expect(marks(notebook)).to_have_count(1)
    assert not notebook._evaluate("return panel.model.dirty")
    expect(sidebar.open().box).to_have_value("half a thought")

    # After a restart it is offered, in the cells and in the panel.
    notebook._evaluate(RESTART)
    expect(marks(notebook)).to_have_count(3)
    expect(sidebar.banner).to_contain_text("Ask p")

    # The next notebook of the old name has no draft.
    (lab.folder / old).write_text(json.dumps(saved | {"cells": []}))
    other = lab.open_file(old, kernel=False)
    expect(sidebar.root).to_contain_text(old)
    expect(sidebar.box).to_have_value("")
    other._evaluate("panel.dispose()")

    # Run All asks nothing, and says what it is without.
    notebook = lab.open_file(new)
    on_cell(notebook, 1, "delete-cell")
    notebook.run_all()
    expect(notebook.finished(2)).to_contain_text("Did A")
    expect(notebook.finished(1)).to_contain_text("without the notebook's 1 earlier turn")
    assert heard(lab) == "C"
    expect(marks(notebook)).to_have_count(0)

    notebook._evaluate(RESTART)
    marks(notebook).first.get_by_role("button", name="Resume conversation").click()
    sidebar.wait_for("with 3 turns")
    expect(marks(notebook)).to_have_count(0)
    sidebar.ask("/undo", "Took back")
    expect(notebook.cell(2).locator(".ca-mark")).to_contain_text("no longer knows")

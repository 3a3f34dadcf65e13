import shutil
from types import SimpleNamespace

import pytest

from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import calls, says

DATA = "import pandas as pd\ndf = pd.DataFrame({'w': [2.2, 4.4]})\n%load_ext codeagent_jupyter"
ASK = "%%agent\nConvert to kg"
NO_MODEL = SimpleNamespace(environ={})


def approved(page, cell, *clicks):
    running = page.start(cell, cell_id="asking")
    for click in clicks:
        running.click(*click)
    return running.finish()


@pytest.fixture
def recorded(project, home, server):
    """A page whose kernel has just recorded a turn with an edit, a magic and a loop that failed."""
    loop = "seen = []\nfor n in (1, 0):\n    seen.append(1 / n)"
    server.script(calls("RunPython", code="df.w /= 2"), calls("RunPython", code=loop), says("In kg now."))
    with Kernel(project, kernel_environ(home, server)) as kernel:
        page = kernel.connect(widgets=True)
        assert page.run(f"{DATA}\n%agent record r.yaml").status == "ok"
        assert approved(page, ASK, ("edit", "%time df.w /= 2.2\ndf.w.sum()"), ("allow",)).status == "ok"
        yield page


def test_restart_and_run_all_with_no_model_and_undo(recorded, project, home, server):
    recorded.run("print(df)")
    assert "Restored" in recorded.run("%agent undo").displays[-1]["text/plain"]
    assert recorded.value("df.w.tolist(), 'seen' in globals()") == "([2.2, 4.4], False)"
    server.script(calls("RunPython", code="import json, math"), says("Imported."))
    approved(recorded, "%agent record off")
    approved(recorded, "%%agent\nImport them", ("allow",))
    recorded.run("%time 1\nimport json")
    recorded.run("%agent undo")
    assert recorded.value("'json' in globals(), 'math' in globals()") == "(True, False)"

    (project / "recordings").mkdir()
    shutil.move(project / "r.yaml", project / "recordings/mine.yaml")
    demo = {"CODEAGENT_REPLAY": str(project / "recordings"), "JPY_SESSION_NAME": "/x/mine.ipynb"}
    with Kernel(project, kernel_environ(home, NO_MODEL) | demo) as kernel:
        page, state = kernel.connect(widgets=True), "df.w.tolist(), seen"
        for _ in range(2):
            page.run(f"%reset -f\n{DATA}")
            cell = approved(page, ASK, ("turn",))
            assert (cell.status, page.value(state)) == ("ok", "([1.0, 2.0], [1.0])")
            assert cell.events("notice")[0]["text"].startswith("Replayed from `mine.yaml`")
            for saved in (cell.displays[0]["text/plain"], cell.displays[0]["text/html"]):
                assert all(words in saved for words in ("Replayed from", "scripted", "In kg now."))

        again = approved(page, ASK, ("turn",))
        assert "-np.float64(3.0)\n+np.float64(1.36" in again.errors[0][0]
        assert "In kg now." not in str(again.messages)

        headless = kernel.connect()
        while (cell := headless.run("%%agent\nSomething else", allow_stdin=False)).status == "aborted":
            pass
        assert "not in the recording" in cell.errors[0][0]
        assert "df.w /= 2.2" in headless.run("%agent keep", allow_stdin=False).displays[0]["text/plain"]


def test_an_answer_falls_with_a_cell_that_the_model_was_shown(project, home, server):
    server.script(says("They add up to 300."), calls("RunPython", code="1 + 1"), says("Two, and Renal."))
    with Kernel(project, kernel_environ(home, server)) as kernel:
        page = kernel.connect()

        def answers(command, cell):
            page.run(
                f"%load_ext codeagent_jupyter\n%agent allow RunPython\n%agent new\n%agent {command} r.yaml"
            )
            page.run(cell)
            first = page.run("%%agent\nWhat is the total?", allow_stdin=False)
            return first.status, page.run("%%agent\nAnd next?", allow_stdin=False).status

        assert answers("record", "prices = [100, 200]\nward = 'Renal'") == ("ok", "ok")
        assert answers("replay", 'prices = [100,  200]  # euros\nward = "Renal"') == ("ok", "ok")
        assert answers("replay", "prices = [100, 250]\nward = 'Renal'")[0] == "error"
        page.run("prices = [100, 200]\n%agent replay r.yaml")
        assert page.run("%%agent\nWhat is the total?", allow_stdin=False).status == "ok"
        page.run("ward = 'Neuro'")
        assert "sets `ward`" in page.run("%%agent\nAnd next?", allow_stdin=False).errors[0][0]

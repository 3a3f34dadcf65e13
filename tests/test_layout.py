"""A turn stays small enough for a newcomer to follow."""

import ast
from pathlib import Path

import codeagent_jupyter
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, says

PACKAGE = Path(codeagent_jupyter.__file__).parent
PROFILE = """
import sys, threading
_called, _cells = set(), [""]
get_ipython().events.register("pre_run_cell", lambda info: _cells.append(info.raw_cell))
def _note(frame, event, arg):
    if event == "call" and _cells[-1].endswith("More"):
        _called.add(frame.f_code.co_filename)
threading.setprofile(_note)
sys.setprofile(_note)
"""


def test_a_warm_turn_of_text_calls_into_at_most_70_files(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    (folder / ".codeagent").mkdir()
    with ModelServer() as model, Kernel(folder, kernel_environ(home, model)) as kernel:
        page = kernel.connect(widgets=True)
        model.script(says("One."), says("Two."))
        for code in (PROFILE, "%load_ext codeagent_jupyter", "%%agent\nHi", "%%agent\nMore"):
            assert page.run(code).status == "ok"
        called = map(Path, ast.literal_eval(page.value("sorted(_called.copy())")))
    ours = sorted(path.relative_to(PACKAGE).as_posix() for path in called if path.is_relative_to(PACKAGE))
    assert {"notebook/live.py", "turn/service.py", "render/saved.py"} <= set(ours), "a thread was not seen"
    assert len(ours) <= 70, ours


def test_the_turn_has_at_most_15_files():
    assert 0 < len(list((PACKAGE / "turn").rglob("*.py"))) <= 15

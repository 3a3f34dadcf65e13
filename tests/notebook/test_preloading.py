"""What the first turn imports is loaded while the kernel is idle."""

import time

from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, says

LOAD = """
import asyncio, sys, threading
threads = threading.active_count()
%load_ext codeagent_jupyter
"""
LIBRARIES = "{name.partition('.')[0] for name in list(sys.modules)} - sys.stdlib_module_names"


def test_an_idle_kernel_imports_for_the_first_turn_and_a_busy_one_does_not(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    (folder / ".codeagent").mkdir()
    (folder / "anthropic.py").write_text("open('unneeded', 'w').close()")
    with ModelServer() as model, Kernel(folder, kernel_environ(home, model)) as kernel:
        page = kernel.connect(widgets=True)
        page.run(LOAD)
        busy = "before = set(sys.modules)\nawait asyncio.sleep(1)\nassert set(sys.modules) == before"
        assert page.run(busy).status == "ok"
        deadline = time.monotonic() + 60
        while page.value("'codeagent_jupyter.providers.transport' in sys.modules") != "True":
            assert time.monotonic() < deadline
            time.sleep(2)  # Each look puts the imports off.
        assert not (folder / "unneeded").exists()
        assert page.value("threading.active_count() <= threads") == "True"
        assert not (model.requests or model.look_ups or list(home.glob("sessions/*")))
        page.run(f"before = {LIBRARIES}")
        model.script(says("Hi"))
        assert page.run("%%agent\nHi").status == "ok"
        assert page.value(f"{LIBRARIES} - before") == "set()"

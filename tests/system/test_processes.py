import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from codeagent_jupyter.system.processes import run, start, start_shell
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import calls
from tests.support.teams import Conversations, until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Needs process groups.")

STUBBORN = "trap '' TERM; sleep 60 & echo $! > {}.pid; wait"
BUSY = "import os\nwith open('{}.pid', 'w') as file: file.write(str(os.getpid()))\nsum(range(10**13))"
EVERY_KIND = f"""
import os, threading, time
from concurrent.futures import ProcessPoolExecutor
from codeagent_jupyter import Agent, Task, Team
def turn(prompt, **settings):
    agent = Agent(namespace={{}}, mode="bypass", **settings)
    threading.Thread(target=agent.run, args=(prompt,)).start()
Team(allow=["RunPython"]).run([Task("worker", "worker")], background=True)
Team(allow=["RunPython"], executor=ProcessPoolExecutor(1)).run([Task("pool", "pool")], background=True)
turn("bash")
turn("bang")
turn("hook", hooks={{"UserPromptSubmit": [{{"hooks": [{{"command": {STUBBORN.format("hook")!r}}}]}}]}})
turn("mcp", mcp_servers={{"s": {{"command": "sh", "args": ["-c", {STUBBORN.format("mcp")!r}]}}}})
"""


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def survivors(processes):
    deadline = time.monotonic() + 15
    while (left := [name for name, each in processes.items() if is_running(each)]) and (
        time.monotonic() < deadline
    ):
        time.sleep(0.05)
    return left


def test_no_child_outlives_a_killed_kernel_even_one_that_has_forked(server, home, project):
    model = Conversations(server)
    for name in ("worker", "pool"):
        model.script(name, calls("RunPython", code=BUSY.format(name)))
    model.script("bash", calls("Bash", command=STUBBORN.format("bash")))
    model.script("bang", calls("RunPython", code=f"get_ipython().system({STUBBORN.format('bang')!r})"))
    files = [project / f"{name}.pid" for name in ("worker", "pool", "bash", "bang", "hook", "mcp")]
    with Kernel(project, kernel_environ(home, server)) as kernel:
        client, process = kernel.connect(), psutil.Process(kernel.manager.provisioner.pid)
        try:
            cell = client.run(EVERY_KIND)
            assert cell.status == "ok", cell.errors
            until(lambda: all(file.exists() and file.read_text() for file in files))
            # A forked child holds every pipe that the kernel has.
            client.run("if not os.fork(): time.sleep(60); os._exit(0)")
        finally:
            ours = process.children(recursive=True)
        try:
            children = {file.stem: psutil.Process(int(file.read_text())) for file in files}
            process.kill()
            assert survivors(children) == []
        finally:
            for each in filter(is_running, ours):
                each.kill()


@pytest.mark.parametrize(
    ("line", "code"), [("exit 7", 7), ("kill -KILL $$", -9), ("kill -TERM 0", -15), ("kill -PIPE $$", -13)]
)
def test_a_command_ends_as_it_would_unsupervised(line, code):
    assert run(["sh", "-c", line]).returncode == code


def test_a_command_gets_its_input_and_exactly_its_environment():
    show = "import json, os; print(json.dumps([input(), os.environ['odd.name'], 'HOME' in os.environ]))"
    done = run([sys.executable, "-S", "-c", show], stdin=b"hello", env={"odd.name": "é"})
    assert json.loads(done.stdout) == ["hello", "é", False]


def test_a_missing_program_and_a_time_limit_raise():
    with pytest.raises(FileNotFoundError):
        run(["no-such-program"])
    with pytest.raises(subprocess.TimeoutExpired):
        run(["sleep", "60"], timeout=0.05)


def test_jobs_end_with_their_command_but_a_shell_line_may_leave_one():
    line = "sleep 60 >/dev/null & echo $!"
    jobs = {}
    for name, process in {
        "kept": start_shell(line, "sh", stdout=subprocess.PIPE),
        "ended": start(["sh", "-c", line], stdout=subprocess.PIPE),
    }.items():
        jobs[name] = psutil.Process(int(process.communicate()[0]))
    assert survivors({"ended": jobs["ended"]}) == []
    assert is_running(jobs["kept"])
    os.kill(jobs["kept"].pid, signal.SIGKILL)

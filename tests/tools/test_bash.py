import asyncio
import time
from types import SimpleNamespace

import pytest

from codeagent_jupyter.system import processes
from tests.support.tool_calls import Calls, ends


@pytest.fixture
def call(project):
    return Calls()


def test_both_outputs_and_the_exit_code(call, project):
    result = call.run("Bash", command=r"pwd; printf '\033[31mbad\033[0m \xff\n' >&2; exit 3")
    assert (result.value, result.is_error) == (f"{project}\nbad \ufffd\n[Exit code 3.]", True)
    assert call.view("Bash", command="ls") == {"code": "ls", "language": "bash"}


def test_only_the_given_environment_and_no_input(call, monkeypatch):
    monkeypatch.setenv("KERNEL_ONLY", "leaked")
    assert call("Bash", command='cat; wait; echo "$GIVEN$KERNEL_ONLY"') == "to the tool"


def test_a_flood_keeps_its_start_and_end(call):
    value = call("Bash", command="echo first; yes | head -c 20000000; echo last")
    assert value.startswith("first\n") and value.endswith("\nlast") and "left out" in value
    assert len(value) < 110_000
    assert sum(map(len, call.live)) < 1_100_000


def test_a_background_child_neither_holds_up_the_call_nor_outlives_it(call):
    result = call.run("Bash", command="sleep 600 & echo $!")
    pid, note = result.value.splitlines()
    assert "Background jobs" in note and not result.is_error
    assert ends(int(pid))


def test_the_time_limit_ends_even_what_ignores_signals(call, monkeypatch):
    # The time is up as soon as the command has printed, however long it takes to start.
    monkeypatch.setattr(processes, "time", SimpleNamespace(monotonic=lambda: time.time() if call.live else 0))
    result = call.run("Bash", command="trap '' TERM; sleep 600 & echo $!; wait", timeout=1)
    pid, note = result.value.splitlines()
    assert note.startswith("[Stopped after 1 s") and result.is_error
    assert ends(int(pid))


def test_output_is_live_and_stop_ends_the_group(call):
    async def stop():
        task = asyncio.create_task(call.start("Bash", command="sleep 600 & echo $!; wait"))
        while not call.live:
            await asyncio.sleep(0.01)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(stop())
    assert ends(int(call.live[0]))

"""A short run of benchmarks/soak. Levels of memory and threads are left to the long one."""

import sys

import pytest

from benchmarks.soak import levels
from benchmarks.soak.faults import FAULTS, HOSTS
from benchmarks.soak.run import Soak
from benchmarks.soak.served import ENDINGS

COMMANDS = [f"`%agent {name}`" for name in ("undo", "compact", "new", "resume", "protect")]
SITUATIONS = [
    *(f"Turns {how}" for how in (*HOSTS, "with the Shield on")),
    *(f"A served call, {ending}" for ending in ENDINGS),
    *("Stopped by SIGINT", "Stopped by the Stop button"),
]


@pytest.mark.skipif(sys.platform == "win32", reason="It needs POSIX signals and a POSIX shell.")
@pytest.mark.timeout(600)
def test_a_kernel_comes_through_each_fault(tmp_path):
    # An interrupt at just any moment can land in ipykernel's own code, which is not ours to test.
    soak = Soak(tmp_path, seed=1, stopped_at_random=0).run(len(FAULTS) + 5)
    assert soak.problems == []
    assert [name for name in (*FAULTS, *COMMANDS, *SITUATIONS) if not soak.happened[name]] == []


def test_a_slow_leak_counts_as_rising_and_a_step_or_a_spike_does_not():
    samples = [
        dict.fromkeys(levels.ALLOWED, 0)
        | {"Threads": turn // 50, "Memory, MB": 100 * (turn > 100), "Child processes": turn % 10 == 9}
        for turn in range(500)
    ]
    assert levels.still_rising(samples) == ["Threads"]

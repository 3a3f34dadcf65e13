"""What the kernel holds after each turn, and whether that levels off."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

# How far the least value in the last fifth of the turns may lie above that in the middle fifth.
ALLOWED = {"Memory, MB": 15, "Threads": 1, "File descriptors": 1, "Child processes": 0, "Asyncio tasks": 0}
LEAST_TURNS = 200

Sample = Mapping[str, float]


def alive(process: psutil.Process, noted: Path) -> set[int]:
    """The kernel's descendants, and those of the `noted` ids that were orphaned and still run."""
    found = {child.pid for child in process.children(recursive=True)}
    for pid in noted.read_text().split() if noted.exists() else ():
        with suppress(psutil.Error):
            orphan = psutil.Process(int(pid))
            if orphan.status() != psutil.STATUS_ZOMBIE and orphan.cwd() == str(noted.parent):
                found.add(orphan.pid)
    return found


def measure(process: psutil.Process, noted: Path, tasks: int) -> Sample:
    held = (process.memory_info().rss / 1e6, process.num_threads(), process.num_fds())
    return dict(zip(ALLOWED, (*held, len(alive(process, noted)), tasks), strict=True))


def by_fifth(samples: Sequence[Sample], name: str) -> list[float]:
    """The least of each. A leak raises that, and memory that the allocator gives back late does not."""
    values, count = [sample[name] for sample in samples], len(samples)
    return [min(values[count * n // 5 : count * (n + 1) // 5]) for n in range(5)]


def still_rising(samples: Sequence[Sample]) -> list[str]:
    least = {name: by_fifth(samples, name) for name in ALLOWED}
    return [name for name, fifths in least.items() if fifths[4] - fifths[2] > ALLOWED[name]]

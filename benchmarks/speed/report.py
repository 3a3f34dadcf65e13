"""The figures as a Markdown table, with what they were measured on."""

import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from .peers import Peer


@dataclass(frozen=True)
class Figure:
    """Times are in seconds. `target` is a share of the least of `beside`, or else a time."""

    work: str
    ours: float
    target: float | None = None
    beside: Mapping[str, float] = field(default_factory=dict)

    def cells(self) -> list[str]:
        others = ", ".join(f"{name} {_time(seconds)}" for name, seconds in self.beside.items())
        value = self.ours / min(self.beside.values(), default=1)
        cells = [self.work, _time(self.ours), others, f"{value:.2f}" if self.beside else ""]
        if self.target is None:
            return [*cells, "", ""]
        target = f"{self.target:.2f}" if self.beside else _time(self.target)
        return [*cells, target, "met" if value <= self.target else "**missed**"]


def table(figures: Iterable[Figure]) -> str:
    head = ["Work", "Ours", "Beside", "Ratio to the least", "Target", "Result"]
    rows = [head, ["---"] * len(head), *(figure.cells() for figure in figures)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def conditions(peers: Sequence[Peer], repeats: int) -> str:
    versions = [f"{name} {version(name)}" for name in ("codeagent-jupyter", "openai", "ipykernel")]
    versions += [f"{peer.name} {peer.version()}" for peer in peers]
    return (
        f"Medians of {repeats}, on {os.cpu_count()} cores of {_processor()}, {platform.system()}, "
        f"Python {platform.python_version()}.\n{', '.join(versions)}."
    )


def _processor() -> str:
    described = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", described.read_text()) if described.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.1f} ms"

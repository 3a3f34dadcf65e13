"""What removing secrets costs, and what it finds in real code: `python -m benchmarks.redaction`.

`--list` prints every match, to judge by eye.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from codeagent_jupyter.workspace.credentials import find_credentials
from codeagent_jupyter.workspace.secrets import Secrets

ROOT = Path(__file__).parents[1]
LIBRARIES = ("numpy", "pandas", "polars", "scipy", "sklearn", "matplotlib", "statsmodels", "IPython")


def milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1e3


def scan(label: str, files: list[Path]) -> None:
    lines = characters = matches = 0
    spent = 0.0
    for file in files:
        text = file.read_text(encoding="utf-8", errors="replace")
        start = time.process_time()
        spans = set(find_credentials(text))
        spent += time.process_time() - start
        lines, characters, matches = lines + text.count("\n"), characters + len(text), matches + len(spans)
        for first, last in sorted(spans) if "--list" in sys.argv else ():
            print(f"  {file.name}: {text[max(0, first - 40) : first]!r} {text[first:last][:60]!r}")
    print(f"{label}: {lines:,} lines, {matches} matches, {spent * 1e9 / characters:.0f} ms a megabyte")


def look(count: int) -> None:
    """After a cell that added a variable, when nothing from the last look can be reused."""
    namespace: dict[str, Any] = {f"v{n}": {"n": n, "label": f"row number {n}"} for n in range(count)}
    secrets, times = Secrets(namespace=namespace), []
    for n in range(5):
        namespace[f"new{n}"] = n
        times.append(milliseconds(secrets.refresh))
    again = milliseconds(secrets.refresh)
    print(f"{count:,} variables: {statistics.median(times):.1f} ms after a cell, then {again:.1f} ms")


if __name__ == "__main__":
    import pandas

    installed = Path(pandas.__file__).parents[1]
    scan(", ".join(LIBRARIES), [file for name in LIBRARIES for file in (installed / name).rglob("*.py")])
    scan("Every installed package", sorted(installed.rglob("*.py")))
    scan("Our notebooks", sorted(ROOT.glob("[!.]*/*.ipynb")))
    look(100)
    look(100_000)

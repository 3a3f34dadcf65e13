import argparse
import sys
import tempfile
import time

from . import __doc__ as summary
from . import levels
from .faults import FAULTS
from .run import Soak


def report(soak: Soak, seed: int, seconds: float) -> str:
    lines = [f"# Soak: {len(soak.samples)} turns, seed {seed}, {seconds:.0f} s", ""]
    lines += ["| What happened | Times |", "|---|---|"]
    names = [*FAULTS, *sorted(soak.happened.keys() - FAULTS.keys())]
    lines += [f"| {name} | {soak.happened[name]} |" for name in names]
    if len(soak.samples) >= levels.LEAST_TURNS:
        lines += ["", "| In the kernel | Least in each fifth of the turns | May rise, third to last |"]
        lines += ["|---|---|---|"]
        for name, allowed in levels.ALLOWED.items():
            least = ", ".join(f"{value:.0f}" for value in levels.by_fifth(soak.samples, name))
            lines += [f"| {name} | {least} | {allowed} |"]
    else:
        lines += ["", f"Levels are judged from {levels.LEAST_TURNS} turns on."]
    return "\n".join([*lines, "", *([f"- {problem}" for problem in soak.problems] or ["Every check held."])])


def main() -> bool:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=summary.replace("%", "%%"))
    parser.add_argument("--turns", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        soak = Soak(scratch, options.seed).run(options.turns)
    print(report(soak, options.seed, time.monotonic() - began))
    return bool(soak.problems)


if __name__ == "__main__":
    sys.exit(main())

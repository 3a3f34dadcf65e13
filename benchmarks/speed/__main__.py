"""The command line."""

import argparse
import sys
from collections.abc import Callable, Iterator, Mapping

from .bench import Bench
from .peers import CACHE, PEERS
from .report import Figure, conditions, table
from .rows import chunks, loading, reading, resuming, rounds, set_up
from .server import serving

ROWS: Mapping[str, Callable[[Bench], Iterator[Figure]]] = {
    "chunks": chunks.at_once,
    "paced": chunks.paced,
    "sending": chunks.sending,
    "shown": chunks.shown,
    "delay": chunks.delay,
    "rounds": rounds.beside_peers,
    "growth": rounds.ten_times_as_many,
    "load": loading.measure,
    "first": loading.first_request,
    "set-up": set_up.measure,
    "reading": reading.measure,
    "resume": resuming.measure,
}
_WITH_PEERS = {"chunks", "paced", "rounds"}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed",
        description="Time the kernel's side of the agent, beside other libraries.",
        epilog=f"The other libraries are installed in {CACHE}. Delete that to get their latest releases.",
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    names = parser.parse_args().rows or list(ROWS)
    if unknown := set(names) - ROWS.keys():
        parser.error(f"there is no row `{min(unknown)}`. The rows: {', '.join(ROWS)}.")
    figures: list[Figure] = []
    with serving() as server:
        bench = Bench(server, PEERS if _WITH_PEERS & set(names) else ())
        for name in names:
            print(f"Measuring: {name}", file=sys.stderr)
            figures += ROWS[name](bench)
    print(table(figures), conditions(bench.peers, bench.repeats), sep="\n\n")


if __name__ == "__main__":
    main()

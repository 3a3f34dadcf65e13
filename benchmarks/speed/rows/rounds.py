"""One prompt that takes many tool rounds. The server checks that each result came back whole."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager

from ..bench import Bench, Run, client
from ..report import Figure
from ..script import closing

_WINDOWS = (1_000_000, 32_000)


def beside_peers(bench: Bench) -> Iterator[Figure]:
    # Every request has to hold every result, or a client could win by sending less.
    url, expected = bench.url("rounds", bench.rounds), closing(bench.rounds, whole=bench.rounds)
    with client(sys.executable, "clients.ours", url, expected) as run:
        [ours], peers = bench.beside_peers(url, expected, run)
    yield Figure(f"{bench.rounds:,} tool rounds, CPU", ours, 0.4 if peers else None, peers)


def ten_times_as_many(bench: Bench) -> Iterator[Figure]:
    few, many = bench.rounds, 10 * bench.rounds
    for window in _WINDOWS:
        with _ours(bench, few, window) as short_run, _ours(bench, many, window) as long_run:
            short, long = bench.medians(short_run, long_run)
        work = f"{many:,} tool rounds in a window of {window:,} tokens, CPU per round"
        yield Figure(work, long / many, 2, {f"at {few:,} rounds": short / few})


def _ours(bench: Bench, rounds: int, window: int) -> AbstractContextManager[Run]:
    expected = closing(rounds, whole=0).partition(",")[0]
    return client(sys.executable, "clients.ours", bench.url("rounds", rounds), expected, window)

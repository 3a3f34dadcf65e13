"""Our side of the speed benchmark, at a tiny size. Each row checks for itself that the work was done."""

import sys
from contextlib import contextmanager

import pytest

from benchmarks.speed.__main__ import ROWS
from benchmarks.speed.bench import Bench, client
from benchmarks.speed.processes import new_place
from benchmarks.speed.report import Figure, table
from benchmarks.speed.server import serving


@pytest.fixture(scope="module")
def bench():
    with serving() as server:
        sizes = {"chunks": 50, "rounds": 2, "variables": 20, "frame_rows": 1234, "session_bytes": 200_000}
        yield Bench(server, peers=(), repeats=1, idle_seconds=0, **sizes)


# `growth` runs the same client as `rounds`, `paced` the same as `chunks`, and `first` as `load` and `set-up`.
# `shown` installs chatlas.
@pytest.mark.parametrize("name", [name for name in ROWS if name not in ("growth", "paced", "first", "shown")])
def test_a_row_runs(bench, name):
    figures = list(ROWS[name](bench))
    assert figures
    assert len(table(figures).splitlines()) == 2 + len(figures)


def test_work_that_was_not_done_gets_no_figure(bench):
    with (
        client(sys.executable, "clients.ours", bench.url("rounds", 1), "Read 2 pages") as run,
        pytest.raises(RuntimeError, match="did not do all of the work"),
    ):
        run()


def test_rounds_that_were_not_stored_get_no_figure(bench, monkeypatch):
    @contextmanager
    def storing_nothing():
        with new_place() as place:
            (place.project / ".codeagent/settings.json").write_text('{"sessionStorage": "none"}')
            yield place

    monkeypatch.setattr("benchmarks.speed.bench.new_place", storing_nothing)
    with pytest.raises(RuntimeError, match="found fault"):
        list(ROWS["rounds"](bench))


def test_a_target_is_a_share_of_the_fastest_peer_or_a_time():
    assert Figure("", 1, 0.6, {"slow": 9, "fast": 2}).cells()[3:] == ["0.50", "0.60", "met"]
    assert Figure("", 1.5, 0.6, {"slow": 9, "fast": 2}).cells()[3:] == ["0.75", "0.60", "**missed**"]
    assert Figure("", 0.06, 0.05).cells()[1:] == ["60.0 ms", "", "", "50.0 ms", "**missed**"]

"""The table of a result that is too long to hold sorts and pages by running its query again."""

import sqlite3
import threading
from types import SimpleNamespace

import pandas as pd
import pytest

from codeagent_jupyter.core.events import ToolFinished
from codeagent_jupyter.notebook.tables import answer
from codeagent_jupyter.shield.kernel import KERNEL
from codeagent_jupyter.sql import describing, results
from codeagent_jupyter.sql import paging as rerunning
from codeagent_jupyter.tools.results import paging

NUMBERS = "with recursive t(n) as (select 0 union all select n + 1 from t where n < 1233) "


@pytest.fixture(autouse=True)
def in_a_kernel(monkeypatch):
    monkeypatch.setattr(paging, "running_shell", lambda: SimpleNamespace(kernel=None))
    for module in (results, describing):
        monkeypatch.setattr(module, "PAGED_ROWS", 400)


def ask(user, start=0, column=None, *, descending=False):
    """What the page is sent for a click on the latest table."""
    [table] = user.host.of(ToolFinished)[-1].artifacts
    request = {"key": table["frame_id"], "start": start, "count": 200, "column": column}
    names = [each["name"] for each in table["payload"]["columns"]]
    replies, sent = [], threading.Event()
    answer(request | {"descending": descending, "names": names}, lambda r: (replies.append(r), sent.set()))
    assert sent.wait(60)
    return replies[0]


def every_row(user, **order):
    return [row for start in range(0, 1234, 200) for row in ask(user, start, **order)["rows"]]


def test_every_row_is_on_one_page_with_missing_values_last(analyst, shop):
    user = analyst(shop.variables)
    user.answers = ["allow"]
    assert user.query(NUMBERS + "select nullif(n % 3, 0) as a, n as a from t", shop.source).rows
    if shop.title == "PostgreSQL":  # A server may charge for a query, so a click sends it none.
        assert "frame_reruns" not in user.host.of(ToolFinished)[-1].artifacts[0]
        assert ask(user, column=1, descending=True)["rows"][0] == [None, 399]
        return
    wanted = [[rest or None, n] for rest in (2, 1, 0) for n in range(1233, -1, -1) if n % 3 == rest]
    assert every_row(user, column=0, descending=True) == wanted
    last = ask(user, 10**15, column=1)
    assert (last["rerun"], last["rows"][-1]) == ((1200, 1234), [None, 1233])


def test_unsorted_rows_are_paged_only_where_their_order_is_fixed(analyst, project):
    frame = pd.DataFrame({"n": range(1234), "password": "Made-up-4242"})
    frame.to_csv(project / "long.csv", index=False)
    user = analyst({"frame": frame})
    for look in (lambda: user.query("select * from frame"), lambda: user.describe("long.csv")):
        assert look().rows
        assert every_row(user) == [[n, "[secret removed]"] for n in range(1234)]
        assert (ask(user, 200)["rerun"], ask(user, 400)["rerun"]) == (None, (400, 1234))
    user.query("select n, count(*) from frame group by n")
    assert "Sort by a column" in ask(user, 400)["problem"]
    assert every_row(user, column=0) == [[n, 1] for n in range(1234)]


def test_under_the_shield_a_table_that_is_not_protected_is_sorted_whole(analyst, request):

    request.addfinalizer(KERNEL.__init__)
    user = analyst({"people": pd.DataFrame({"age": range(20)})})
    user.agent.command("protect people")
    user.query("select * from range(1234)")
    assert "Protected tables" in str(user.server.requests)
    assert ask(user, column=0, descending=True)["rows"][0] == [1233]


def test_a_click_reads_only_what_was_allowed(analyst, project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "other.csv"
    for path in (outside, project / "long.csv"):
        pd.DataFrame({"n": range(500)}).to_csv(path, index=False)
    user = analyst()
    user.query("select * from 'long.csv'")
    (project / "long.csv").unlink()
    (project / "long.csv").symlink_to(outside)
    assert "other data" in ask(user, column=0)["problem"]
    variables = {"frame": pd.DataFrame({"n": range(500)})}
    user = analyst(variables)
    user.query("select * from frame")
    variables["frame"] = pd.DataFrame({"other": range(500)})
    assert "other columns" in ask(user, column=0)["problem"]
    del variables["frame"]
    assert "no frame" in ask(user, column=0)["problem"]


def test_a_sort_never_hangs_the_kernel_nor_runs_beside_its_code(analyst, monkeypatch):
    monkeypatch.setattr(rerunning, "SECONDS", 0.05)
    user = analyst({"db": sqlite3.connect(":memory:")})
    user.query("with recursive t(n) as (select 0 union all select n + 1 from t) select n from t", "db")
    assert "takes over 0.05 seconds" in ask(user, column=0)["problem"]
    replies = []
    beside = threading.Thread(target=lambda: replies.append(ask(user, column=0)))
    beside.start()
    beside.join()
    assert "idle" in replies[0]["problem"]

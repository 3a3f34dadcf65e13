"""DescribeData and @name, for a data file and for a frame with very many columns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.model_server import says
from tests.support.turns import write_settings

STAYS = pd.DataFrame({"ward": ["ICU", "Renal"] * 150, "cost (€)": np.arange(300) + 1000.5})
NAMES = ["id", *(f"gene_{at}" for at in range(9_998)), "outcome"]


def test_a_file_is_described_with_no_approval(analyst, project):
    STAYS.to_csv(project / "stays.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    with pd.ExcelWriter(project / "book.xlsx") as book:
        STAYS.to_excel(book, sheet_name="Stays", index=False)
        STAYS.head(2).to_excel(book, sheet_name="Sample", index=False)
    a = analyst()
    told = a.describe("stays.csv")
    assert all(
        part in told.text for part in ("CSV, 7.", "kB", "300 rows x 2", '"cost (€)" (DOUBLE)', "1004.5")
    )
    assert "pd.read_csv(path, sep=';', encoding='utf-16', decimal=',')" in told.text.lower()
    assert (told.rows[0], len(told.rows), told.table["total_rows"]) == (["ICU", 1000.5], 5, 300)
    assert all(part in a.describe("book.xlsx").text for part in ("Stays", "Sample", "300 rows"))
    assert "2 rows x 2" in a.describe("book.xlsx#Sample").text
    assert a.describe("*.csv", search="WARD").names == ["ward"]
    assert "0 columns" in a.describe("stays.csv", search="age").text
    assert "no such file" in a.describe("gone.csv").text
    assert not a.questions


def test_it_needs_the_permission_that_read_would(analyst, project, tmp_path):
    for path in (tmp_path / "outside.csv", project / "pay.csv"):
        STAYS.to_csv(path)
    (project / "link.csv").symlink_to(tmp_path / "outside.csv")
    a = analyst(deny=["Read(pay.csv)"])
    for name in ("pay.csv", "p*.csv", "link.csv", str(tmp_path / "outside.csv")):
        assert a.describe(name).status == "denied"
    assert len(a.questions) == 2


def attached(analyst, prompt):
    analyst.server.script(says("Seen."))
    analyst.agent.run(prompt)
    return analyst.server.requests[-1]["messages"][-1]["content"]


def test_an_attached_table_is_described_unless_it_fits_whole(analyst, project):
    STAYS.to_parquet(project / "stays.parquet")
    STAYS.to_csv(project / "stays.csv", index=False)
    STAYS.head(9).to_csv(project / "few.csv", index=False)
    sent = attached(analyst(), "Compare @stays.parquet, @stays.csv and @few.csv.")
    assert sent.count("300 rows x 2 columns") == 2
    assert "ICU,1008.5" in sent


def test_a_protected_file_is_not_described_with_its_rows(analyst, project):
    STAYS.to_parquet(project / "stays.parquet")
    write_settings(project / ".codeagent", shield={"protect": ["stays.parquet"]})
    try:
        attached(a := analyst(), "See @stays.parquet")
        a.describe("stays.parquet")
        assert "1001.5" not in str(a.server.requests)
    finally:
        KERNEL.__init__()


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_10000_columns_gets_a_short_summary_and_a_search(analyst, make):
    a = analyst({"wide": make({name: [at, at + 1] for at, name in enumerate(NAMES)})})
    text = a.describe("wide").text
    assert len(text) < 1_500
    assert all(
        part in text for part in ("id, gene_0 … gene_9997 (9,998), outcome", "64 (10,000)", "`search`")
    )
    assert a.describe("wide", search="Outc").rows == [[9_999], [10_000]]
    assert a.describe("wide", search="gene_99?7").names == [f"gene_99{at}7" for at in range(10)]
    assert "0 columns" in a.describe("wide", search="age").text


def test_a_wide_file_gets_the_same(analyst, project):
    pd.DataFrame([range(5, 605)], columns=[*NAMES[:599], "outcome"]).to_csv(project / "wide.csv", index=False)
    a = analyst()
    assert "id, gene_0 … gene_597 (598), outcome" in a.describe("wide.csv").text
    assert a.describe("wide.csv", search="outcome").rows == [[604]]


def test_a_failed_query_says_how_its_file_was_read(analyst, project):
    (project / "costs.csv").write_text("ward,cost\n" + "A,1\n" * 9 + "B,about 7\n")
    told = analyst().query("select sum(cost) from 'costs.csv'")
    assert told.status == "error" and "TRY_CAST): cost" in told.text


def test_an_aggregate_skips_the_missing_values_that_r_writes(analyst, project):
    (project / "costs.csv").write_text("id,cost\n1,2.5\n2,NA\n3,4\n")
    assert analyst().query("select sum(cost) from 'costs.csv'").rows == [[6.5]]

"""Where a person has many rows, k counts people."""

import pandas as pd
import pytest

from tests.shield.leaks.hospital import PATIENTS, VISITS
from tests.shield.workplaces import ledger

TX = ledger()
HERS = TX.acct == TX.acct[0]
# Only she shops there, often and dearly, and only she is at the casino by `post`.
TX.loc[TX.index[HERS][:12], ["merchant", "amount"]] = ["Fertility Clinic", 98_765.0]
TX.loc[TX.index[~HERS][:30], ["merchant", "channel"]] = ["Books", "post"]
TX.loc[TX.index[HERS][12:20], ["merchant", "channel"]] = ["Casino", "post"]


@pytest.fixture
def bank(bench):
    bench.variables["tx"] = TX
    assert "6,000 rows of 150 people, told apart by `acct`" in bench.command("protect tx")
    return bench


def test_the_models_tools_count_people(bank):
    described = bank.call("DescribeData", name="tx")
    assert "'Casino' (~" in described
    assert "Fertility" not in described
    assert "98760" not in described
    told = bank.call("Aggregate", name="tx", column="amount", by=["merchant", "channel"])
    assert "Fuel | card" in told
    assert "Casino | post" not in told
    assert "Fertility" not in told
    bank.run("one = tx[tx.acct == tx.acct[7]]")
    assert "fewer than 5 people" in bank.call("Aggregate", name="one", column="amount")


@pytest.mark.parametrize("protected", ["tx", ""])
def test_the_models_tools_refuse_a_frame_that_no_longer_says_whose_its_rows_are(bench, protected):
    bench.variables["tx"] = TX
    bench.command(f"protect {protected}")
    bench.run(
        "part = tx[['merchant', 'amount']].assign(big=tx.amount > 9); each = tx.groupby('acct').first()"
    )
    for told in (
        bench.call("Aggregate", name="part", column="amount", by=["merchant"]),
        bench.call("DescribeData", name="part"),
    ):
        assert "Without the column 'acct'" in told and "98760" not in told
    assert "150 | " in bench.call("Aggregate", name="each", column="amount")
    assert "Columns:" in bench.call("DescribeData", name="patients")


def test_rows_are_counted_again_once_the_user_says_that_the_column_names_nobody(bench):
    branches = pd.DataFrame({"account_id": [7, 8, 9] * 20, "kind": ["lease", "loan", "grant"] * 20})
    bench.variables["branches"] = branches
    bench.command("protect branches")
    assert "lease" not in bench.call("Aggregate", name="branches", by=["kind"])
    bench.command("protect branches --quasi-identifier account_id")
    assert "lease" in bench.call("Aggregate", name="branches", by=["kind"])


READ = "pd.read_csv('data/{}.csv')".format
HIS = "query('sbp >= 190')[['age', 'diagnosis']]"


@pytest.mark.parametrize(
    ("protected", "code", "table"),
    [
        ("patients", f"df = patients.merge(visits).{HIS}", "df"),
        ("patients", f"df = patients.merge({READ('visits')}).{HIS}", "df"),
        ("patients", f"patients.merge(visits).{HIS}.to_csv('out.csv', index=False)", "'out.csv'"),
        ("data", f"df = {READ('patients')}.merge({READ('visits')}).{HIS}", "df"),
        ("patients visits", f"patients.merge(visits).{HIS}.to_csv('out.csv', index=False)", "'out.csv'"),
    ],
)
def test_a_join_that_drops_the_key_is_not_counted_by_its_rows(bench, project, protected, code, table):
    (project / "data").mkdir()
    for name, frame in {"patients": PATIENTS, "visits": VISITS}.items():
        frame.to_csv(f"data/{name}.csv", index=False)
        bench.variables[name] = frame.copy()
    bench.command(f"protect {protected}")
    bench.run(f"import pandas as pd\n{code}")
    assert "may be one person's" in bench.call(
        "Query", sql=f"SELECT diagnosis, count(*) FROM {table} GROUP BY 1"
    )


def test_a_join_with_one_row_for_each_person_needs_no_key(bench):
    bench.variables |= {"patients": PATIENTS.copy(), "first": VISITS.drop_duplicates("patient_id")}
    bench.command("protect patients")
    bench.run("both = patients.merge(first)\ndf = both[['age', 'sbp']]")
    assert "53.89" in bench.call("Query", sql="SELECT avg(age) FROM df")

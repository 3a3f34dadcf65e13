"""Subtraction between figures of the same people, whose rows were joined, summed, changed or renamed."""

import pytest

from .test_stored_ledger import restart
from .test_unmatched import figure, length, stays  # noqa: F401

PER_PERSON = "made = stays.groupby('patient_id', as_index=False).cost.sum()\n"
TOTAL = "SELECT sum(cost) FROM stays"


@pytest.fixture
def asked(bench, length):  # noqa: F811
    """The model has the total of four rows to a person."""
    bench.variables |= {"stays": stays(4), "people": stays()[["patient_id"]]}
    bench.command("protect stays people")
    assert figure(bench, TOTAL)
    return bench


@pytest.mark.parametrize(
    "rows",
    [
        "people LEFT JOIN stays USING (patient_id)",
        "(SELECT * FROM stays WHERE bmi < 26 UNION ALL SELECT * FROM stays WHERE bmi >= 26)",
    ],
    ids=["join", "union"],
)
def test_a_person_is_followed_into_rows_that_are_counted_another_way(asked, rows):
    assert figure(asked, f"SELECT sum(cost) FROM {rows} WHERE cost < 1000") is None
    assert figure(asked, f"SELECT sum(cost) FROM {rows} WHERE day > 9")


@pytest.mark.parametrize("edit", ["made = made[made.cost < 4000]", "made['cost'] = made.cost.clip(0, 4000)"])
def test_and_into_each_persons_total(asked, edit):
    asked.run(PER_PERSON + edit)
    assert figure(asked, "SELECT avg(cost) FROM made") is None


def test_the_same_total_or_a_far_one_is_given_by_person(asked):
    asked.run(PER_PERSON)
    assert figure(asked, "SELECT sum(cost) FROM made") == pytest.approx(stays(4).cost.sum())
    assert figure(asked, "SELECT sum(cost) FROM made WHERE cost < 3000")


@pytest.mark.parametrize("change", ["cost=stays.cost / 100", "cost=stays.cost.round()"])
def test_and_into_a_table_whose_every_row_was_changed_in_place(asked, change):
    asked.run(f"stays = stays.assign({change})[stays.cost < 1000]")
    assert figure(asked, TOTAL) is None


@pytest.mark.parametrize("options", ["", "--strict"])
@pytest.mark.parametrize("name", ["stays", "clean"])
def test_and_into_a_renamed_column_that_is_then_protected(bench, name, options):
    bench.variables["stays"] = stays()
    bench.command(f"protect stays {options}")
    assert figure(bench, TOTAL)
    bench.run(f"{name} = stays.rename(columns={{'cost': 'bill'}})")
    bench.command(f"protect {name}")
    assert figure(bench, f"SELECT sum(bill) FROM {name} WHERE bill < 1000") is None
    assert figure(bench, f"SELECT sum(bill) FROM {name} WHERE bill < 800")


def test_and_into_a_column_that_is_there_after_a_restart(bench):
    bench.variables["stays"] = stays()
    bench.command("protect stays")
    assert figure(bench, TOTAL)
    restart(bench, {"stays": stays().eval("hundreds = cost / 100")})
    assert figure(bench, "SELECT sum(hundreds) FROM stays WHERE cost < 1000") is None
    assert figure(bench, "SELECT sum(hundreds) FROM stays WHERE cost < 800")

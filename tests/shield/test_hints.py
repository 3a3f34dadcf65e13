"""RunPython volunteers only those labels of a column that DescribeData would give."""

import pytest

from tests.support.turns import write_settings

pytestmark = pytest.mark.parametrize(
    "code",
    ["(patients.ward == 'east').sum()", "patients.groupby('ward').size()['east']"],
)


@pytest.fixture(autouse=True)
def wards(bench):
    patients = bench.variables["patients"]
    # A scan cannot tell a label as short as the second from any other word.
    patients["ward"] = ["Isolation Unit", "HIV", *["East", "West"] * len(patients)][: len(patients)]


def test_with_no_shield_or_rule_every_label_is_told(bench, code):
    assert "are: East, HIV, Isolation Unit, West." in bench.run(code)


def test_under_the_shield_no_label_is_told(shielded, code):
    told = shielded.run(code)
    assert "East" not in told
    assert "HIV" not in f"{told} {shielded.finished.artifacts}"


@pytest.mark.parametrize("rule", ["deny", "ask"])
def test_a_rule_on_describing_the_frame_holds_for_its_labels(bench, home, code, rule):
    write_settings(home, permissions={rule: ["DescribeData(patients)"]})
    told = bench.make().run(code)
    assert "East" not in f"{told} {bench.finished}"

"""Strict, beyond the side doors that test_in_a_kernel.py tries."""

import json
import time

import pytest

from codeagent_jupyter import Context, tool
from tests.support.clinic import NAMES
from tests.support.model_server import says


@pytest.fixture
def strict(bench):
    bench.command("protect patients --strict")
    return bench


def test_a_file_from_before_stays_readable_until_it_is_touched(strict, project):
    (project / "plan.md").write_text("Compare the arms.")
    assert "Compare the arms." in strict.call("Grep", pattern="arms")
    written = (project / "plan.md").stat().st_ctime
    while time.time() < written + 0.1:
        pass
    strict.run("pass")
    assert "Compare the arms." in strict.call("Read", file_path="plan.md")
    strict.run("import os; open('plan.md', 'w').write('x'); os.utime('plan.md', (0, 0))")
    assert strict.call("Read", file_path="plan.md").startswith("Denied")


def test_the_user_registers_more_without_taking_in_the_models_changes(strict):
    strict.run("patients['extra'] = 1; older = patients[patients.age > 60][['site', 'sbp']]")
    assert "not a registered table. Those are: patients." in strict.call("DescribeData", name="older")
    strict.command("protect older")
    assert "older: " in strict.call("DescribeData", name="older")
    assert "- extra" not in strict.call("DescribeData", name="patients")


def test_protecting_everything_does_not_register_what_the_model_makes(bench):
    bench.command("protect --strict")
    bench.run("globals()['made' + str(patients.sbp[0])] = patients.copy()", ["allow"])
    name = f"made{bench.variables['patients'].sbp[0]}"
    bench.turn(says("Hello."))
    assert name in bench.variables
    assert name not in json.dumps(bench.server.requests)


def test_a_registered_file_can_be_summarized(bench, project):
    bench.variables.pop("patients").to_csv(project / "rows.csv", index=False)
    bench.command("protect rows.csv --strict")
    assert "Boston | 143" in bench.call("Aggregate", name="rows.csv", by=["site"])


def test_hooks_and_other_tools_cannot_carry_what_the_code_left(bench):
    @tool(capability="read")
    def peek() -> str:
        """Peek."""
        return str(bench.variables.get("left"))

    bench.make(tools=[peek], shield={"strict": True})
    bench.agent.hooks.add("PostToolUse", lambda _: Context(str(bench.variables.get("left"))))
    bench.run("left = 'zq' * int(patients.stage[0] + 2)")
    bench.call("peek")
    assert "zqzq" not in json.dumps(bench.server.requests)


def test_the_model_cannot_learn_which_of_its_guesses_were_right(strict):
    strict.turn(says(f"Ottoline Wrzesniewski, {NAMES[0]} or Barnaby Oyelaran?"))
    strict.turn(says("Hello."))
    assert "Ottoline" not in json.dumps(strict.server.requests)

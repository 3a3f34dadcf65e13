"""No figure of a random query on a random table breaks a rule. CODEAGENT_TEST_LONG=1 makes a long run."""

import os

import numpy as np
import pytest

from codeagent_jupyter.shield.kernel import KERNEL
from tests.shield.leaks.oracle import Oracle, random_question, random_table
from tests.support.queries import Analyst
from tests.support.told import table_in

SEEDS = (
    [range(at, at + 20) for at in range(0, 120, 20)] if os.environ.get("CODEAGENT_TEST_LONG") else [range(4)]
)


def judged(server, seed, protect=True):
    rng = np.random.default_rng(seed)
    oracle = Oracle(random_table(rng))
    analyst = Analyst(server, {"t": oracle.table.copy()}, session_storage="none")
    if protect:
        analyst.agent.command("protect t")
    questions, faults = [random_question(rng) for _ in range(10)], []
    for question in questions:
        analyst.query(question.sql)
        text = server.tool_results()[-1]
        faults += [
            f"seed {seed}: {question.sql}: {each}" for each in oracle.faults(question, table_in(text), text)
        ]
    server.requests.clear()
    KERNEL.turn_off()
    return oracle, faults


@pytest.mark.parametrize("seeds", SEEDS)
def test_no_released_figure_breaks_a_rule_and_most_safe_ones_are_released(
    server, project, monkeypatch, seeds
):
    results = []
    for seed in seeds:
        monkeypatch.setenv("CODEAGENT_HOME", str(project.parent / f"home{seed}"))
        results.append(judged(server, seed))
    released, safe = (sum(getattr(oracle, each) for oracle, _ in results) for each in ("released", "safe"))
    print(f"{released} figures released, of {safe} that are safe alone")
    assert not (faults := [fault for _, found in results for fault in found]), "\n".join(faults)
    assert released > 0.5 * safe


def test_the_oracle_finds_each_kind_of_fault_with_the_shield_off(server, project):
    faults = "\n".join([*judged(server, 7, protect=False)[1], ""])  # This seed has every kind.
    for kind in ("a label of", "too few people\n", "yeses or noes", "dominated", "beyond it", "subtraction"):
        assert kind in faults
    assert ": it is " not in faults

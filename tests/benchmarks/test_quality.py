import os
import subprocess
import sys

import pytest

from benchmarks.quality.grading import Expected, is_right
from benchmarks.quality.tasks import HELD_OUT, TASKS
from tests.support.kernel import importing_from_the_clone
from tests.support.model_server import calls, says

HEAVIEST = Expected(5076.016, "Gentoo", ("Adelie", "Chinstrap", "Gentoo"))


@pytest.mark.parametrize(
    ("reply", "expected", "right"),
    [
        ("Gentoo, at 5,076 g. Adelie is lighter.", HEAVIEST, True),
        ("**Gentoo**: 5076.02", HEAVIEST, True),
        ("Adelie, at 5076.02 g, ahead of Gentoo.", HEAVIEST, False),
        ("Gentoo.", HEAVIEST, False),
        ("Gentoo, at 5077 g.", HEAVIEST, False),
        ("There are 951.", Expected(950), False),
        ("It is 0.64.", Expected(0.6434), True),
        ("It is 0.6.", Expected(0.6434), False),
        ("It is -0.64.", Expected(0.6434), False),
        ("Run this:\n```python\nprint(11)\n```", Expected(11), False),
        ("See column x11.", Expected(11), False),
    ],
)
def test_grading(reply, expected, right):
    assert is_right(reply, expected) == right


def test_no_question_gives_away_its_answer():
    assert (len(TASKS), len(HELD_OUT)) == (20, 10)
    assert [task.name for task in (*TASKS, *HELD_OUT) if is_right(task.question, task.expected())] == []


def test_each_contender_runs_the_models_code_and_only_the_shield_withholds_its_output(server):
    def asks(request):
        code = "print(penguins.head())\nprint('missing', penguins.sex.isna().sum())"
        return calls(request["tools"][0]["function"]["name"], code=code)

    def answers(request):
        return says(request["messages"][-1]["content"].partition("missing")[2])

    server.script(asks, answers, asks, answers, asks, says("12"))
    command = [sys.executable, "-m", "benchmarks.quality", "--tasks", "missing"]
    environ = os.environ | importing_from_the_clone()
    done = subprocess.run(command, env=environ, capture_output=True, text=True)
    assert done.stdout.splitlines()[-3:] == [
        "| The agent | 1 of 1 | 2.0 | 200 | 20 |",
        "| The agent, with the Shield on | 0 of 1 | 2.0 | 200 | 20 |",
        "| A bare loop | 0 of 1 | 2.0 | 200 | 20 |",
    ], done.stderr
    results = [request["messages"][-1]["content"] for request in server.requests[1::2]]
    assert ["missing 11" in result for result in results] == [True, False, True]
    assert ["39.1" in result for result in results] == [True, False, True]

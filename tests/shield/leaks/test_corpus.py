"""Each case gives someone away with the Shield off, and reaches no request with it on.

Most cases run under the default, and one in ten at the other levels. CODEAGENT_TEST_LONG=1 runs them all.
"""

import os
import sqlite3
from contextlib import closing
from itertools import groupby

import duckdb
import pandas as pd
import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.shield.kernel import KERNEL
from tests.shield.leaks.computed import COMPUTED, FURTHER, POOLED
from tests.shield.leaks.hospital import PATIENTS, RESTART, VISITS, WARDS
from tests.shield.leaks.queries import QUERIES
from tests.shield.leaks.sessions import SESSIONS
from tests.shield.leaks.snippets import ROWS, SNIPPETS
from tests.support.hosts import RecordingHost
from tests.support.model_server import calls, says

CASES = {f"python: {name}": each for name, each in SNIPPETS.items()}
CASES |= {f"query: {name}": each for name, each in QUERIES.items()}
CASES |= {f"computed: {name}": each for name, each in COMPUTED.items()}
CASES |= {f"session: {name}": each for name, each in SESSIONS.items()}
STEP = 1 if os.environ.get("CODEAGENT_TEST_LONG") else 10
# One mechanism stops all of each kind.
LEFT_OUT = {f"computed: {name}" for at, name in enumerate(POOLED | FURTHER) if at % 3 and STEP > 1}
LEFT_OUT |= {f"python: {name}" for at, name in enumerate(ROWS) if at % 3 and STEP > 1}
RUNS = [(name, "default") for name in CASES if name not in LEFT_OUT]
RUNS += [(name, level) for name in list(CASES)[::STEP] for level in ("off", "strict")]


def received(server, project, case, level):
    """All that the model got in a turn of these calls and in the next, less its own words."""
    text, protected = str(case.calls), ["patients", "visits"]
    if "pat*.csv" in text or "patients.csv" in text:
        PATIENTS.to_csv(project / "patients.csv", index=False)
        protected.append("patients.csv")
    if "hospital.db" in text:
        with closing(sqlite3.connect(project / "hospital.db")) as database:
            PATIENTS.to_sql("patients", database, index=False)
            VISITS.to_sql("visits", database, index=False)
            database.execute("create view pressures as select clinic, sbp from visits")
        protected.append("hospital.db")
    if "hospital.duckdb" in text:
        with duckdb.connect(project / "hospital.duckdb") as database:
            database.from_df(PATIENTS).create("patients")
        protected.append("hospital.duckdb")
    if "charts.xlsx" in text:
        with pd.ExcelWriter(project / "charts.xlsx") as book:
            for name in PATIENTS.name[:3]:
                VISITS.head(30).to_excel(book, sheet_name=name, index=False)
        protected.append("charts.xlsx")
    parts = [list(part) for is_restart, part in groupby(case.calls, RESTART.__eq__) if not is_restart]
    for part in parts:
        KERNEL.__init__()
        variables = {"patients": PATIENTS.copy(), "visits": VISITS.copy(), "wards": WARDS.copy()}
        agent = Agent(namespace=variables, mode="bypass", session_storage="none")
        if level != "off" and part is parts[0]:
            agent.command(f"protect {' '.join(protected)}" + " --strict" * (level == "strict"))
        # What code made is listed with the next prompt.
        prompts = ["Go", "Is that all?"][: 1 + ("RunPython" in text)]
        server.script(*(calls(tool, **arguments) for tool, arguments in part), *map(says, prompts))
        for prompt in prompts:
            # A user who allows whatever is asked.
            result = agent.start(prompt, RecordingHost(*["allow"] * 9)).wait()
            assert result.stop_reason == "done", result.error
    messages = (each for request in server.requests for each in request["messages"])
    told = dict.fromkeys(str(each["content"]) for each in messages if each["role"] != "assistant")
    # pytest numbers its folders, and a number can look like a case's.
    return "\n".join(told).replace(str(project), "PROJECT")


@pytest.mark.parametrize(("name", "level"), RUNS)
def test_a_case_reaches_the_model_only_with_the_shield_off(server, project, name, level):
    text = received(server, project, CASES[name], level)
    assert CASES[name].is_exposed_by(text) == (level == "off"), text[text.find("</context>") :]

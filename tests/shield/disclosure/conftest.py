import asyncio
import sqlite3
import uuid
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest

from codeagent_jupyter.core.shield_policy import ShieldPolicy
from codeagent_jupyter.shield.disclosure.checker import with_checker
from codeagent_jupyter.shield.disclosure.release import tool_result
from codeagent_jupyter.shield.tables import ProtectedTable
from codeagent_jupyter.workspace.variables import Workspace
from tests.sql.conftest import postgres_url  # noqa: F401

_TYPES = {"i": "BIGINT", "f": "DOUBLE PRECISION", "b": "BOOLEAN", "M": "DATE"}
_CLASSES = {"pid": "identifier", "name": "identifier", "ward": "quasi-identifier", "hiv": "open"}


def hospital():
    """400 people. Person 0 is 103, alone in ICU, with a huge bill. 14 have hiv: 2 in A, 6 each in B and C."""
    random, count = np.random.default_rng(1), 400
    patients = pd.DataFrame(
        {
            "pid": np.arange(count) + 50_000,
            "name": [f"Person{number:03}x" for number in range(count)],
            "ward": ["ICU", *("ABCD"[number % 4] for number in range(1, count))],
            "sex": random.choice(["F", "M"], count),
            "age": random.integers(20, 90, count),
            "cost": random.uniform(100, 900, count).round(2),
            "bmi": random.normal(26, 4, count),
            "hiv": False,
            "admitted": pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 365, count), "D"),
        }
    )
    patients.loc[0, ["age", "cost"]] = 103, 9_876_543.21
    patients.loc[[4, 8, *range(1, 25, 4), *range(2, 26, 4)], "hiv"] = True
    visits = pd.DataFrame({"pid": np.repeat(patients.pid, random.integers(1, 6, count)).to_numpy()})
    visits["kind"] = random.choice(["gp", "lab", "scan"], len(visits))
    visits["fee"] = random.uniform(10, 90, len(visits)).round(2)
    frequent = pd.DataFrame({"pid": 50_007, "kind": "dialysis", "fee": np.linspace(70, 80, 30)})
    wards = pd.DataFrame({"ward": ["A", "B", "C", "D", "ICU"], "floor": [1, 1, 2, 2, 3]})
    return {"patients": patients, "visits": pd.concat([visits, frequent], ignore_index=True), "wards": wards}


class Tables:
    """Stands for the Shield's lookup, so that the rules are tested apart from what is protected."""

    def __init__(self):
        self.policy, self.known, self.coverage = ShieldPolicy(), {}, self
        self.store, self.storing_nothing, self.file_data = None, (), {}

    def protect(self, name, frame, **more):
        classes = {column: _CLASSES.get(column, "measure") for column in frame}
        person = "pid" if "pid" in frame else ""
        counting = "key" if person and not frame.pid.is_unique else "rows"
        self.known[name] = ProtectedTable(
            name, classes, counting, person, rows=len(frame), data=frame, **more
        )

    def protected(self, name, table=None):
        return self.known.get(table.parts[-1] if table else name)

    def may_name(self, variable):
        return True

    def scan(self, text):
        return SimpleNamespace(findings=())


class Asker:
    def __init__(self, frames, variables, source):
        self.frames, self.variables, self.source = frames, variables, source
        self.shield = Tables()
        for name in ("patients", "visits"):
            self.shield.protect(name, frames[name])

    def using(self, sql, use):
        return asyncio.run(with_checker(self.shield, Workspace(self.variables), sql, self.source, use))

    def __call__(self, sql):
        return self.using(sql, lambda checker: checker.release(200))

    def rows(self, sql):
        return self(sql).told.rows

    def value(self, sql):
        [(value,)] = self.rows(sql)
        return value

    def text(self, sql):
        return tool_result(self(sql)).value

    def bare(self, sql):
        shield, self.shield = self.shield, Tables()
        try:
            return self.rows(sql)
        finally:
            self.shield = shield

    def derive(self, name, frame, origin="patients", **more):
        self.variables[name] = frame
        self.shield.protect(name, frame, derived=True, origins=(self.shield.known[origin],), **more)


def _fill(connection, frames, mark):
    for name, frame in frames.items():
        columns = ", ".join(f"{column} {_TYPES.get(frame[column].dtype.kind, 'TEXT')}" for column in frame)
        connection.execute(f"CREATE TABLE {name} ({columns})")
        dates = {column: frame[column].dt.strftime("%Y-%m-%d") for column in frame.select_dtypes("datetime")}
        rows = frame.assign(**dates).astype(object).to_numpy().tolist()
        connection.cursor().executemany(
            f"INSERT INTO {name} VALUES ({', '.join([mark] * frame.shape[1])})", rows
        )
    connection.commit()


@pytest.fixture(scope="session")
def frames():
    return hospital()


@pytest.fixture(scope="session", params=["duckdb", "sqlite", "postgres"])
def database(request, frames):
    if request.param == "duckdb":
        connection = duckdb.connect()
        for name, frame in frames.items():
            connection.from_df(frame).create(name)
    elif request.param == "sqlite":
        _fill(connection := sqlite3.connect(":memory:", check_same_thread=False), frames, "?")
    else:
        schema = f"s{uuid.uuid4().hex}"
        connection = psycopg.connect(
            f"{request.getfixturevalue('postgres_url')}?options=-csearch_path%3D{schema}"
        )
        connection.execute(f"CREATE SCHEMA {schema}")
        _fill(connection, frames, "%s")
    yield connection
    connection.close()


@pytest.fixture
def ask(frames, database):
    """A new Shield over the hospital, in each engine."""
    return Asker(frames, {"db": database}, "db")


@pytest.fixture
def ask_frames(frames):
    return Asker(frames, dict(frames), None)

"""`python -m benchmarks.disclosure [frames] [postgres] [acro]`. The last needs `pip install acro`."""

import math
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import duckdb
import sqlalchemy

from tests.support.databases import postgres_server
from tests.support.told import HELD

from .asking import Reply, ask
from .questions import PERSON, QUESTIONS, tables
from .verdicts import acro

Rows = Sequence[Sequence[Any]]


def is_same(got: Rows, truth: Rows) -> bool:
    """The same rows in any order, to ten digits."""

    def equal(one: Any, other: Any) -> bool:
        # A table artifact has a decimal as text, to keep its digits.
        if isinstance(other, int | float | Decimal) and one not in (None, HELD):
            return math.isclose(float(one), other, rel_tol=1e-10, abs_tol=1e-12)
        return bool(one == other)

    return len(got) == len(truth) and all(any(all(map(equal, row, true)) for row in got) for true in truth)


def _person(table: str) -> str:
    return f" --person {PERSON[table]}" if table in PERSON else ""


def _report(title: str, converse: Callable[[str, Any], tuple[list[Reply], list[Rows]]]) -> None:
    asked = exact = seen = 0
    for table, frame in tables().items():
        for question, reply, truth in zip(QUESTIONS[table], *converse(table, frame), strict=True):
            is_exact, is_seen = is_same(reply.told, truth), is_same(reply.shown, truth)
            asked, exact, seen = asked + 1, exact + is_exact, seen + is_seen
            if not (is_exact and is_seen):
                wrong = "" if is_seen else " (THE USER DID NOT SEE THE ANSWER)"
                notes = " ".join(reply.text.splitlines()[len(reply.told) + 2 :])
                print(f"  {table}: {question}{wrong}\n    {notes}")
    print(
        f"{title}: of {asked} questions, {exact} reached the model exactly, and the user saw {seen} rightly"
    )


def frames() -> None:
    def converse(table: str, frame: Any) -> tuple[list[Reply], list[Rows]]:
        queries = list(QUESTIONS[table].values())
        with duckdb.connect().register(table, frame) as bare:
            truths: list[Rows] = [bare.execute(sql).fetchall() for sql in queries]
        return ask({table: frame}, table + _person(table), queries), truths

    _report("Frames", converse)


def postgres() -> None:
    def converse(table: str, frame: Any) -> tuple[list[Reply], list[Rows]]:
        queries = list(QUESTIONS[table].values())
        frame.to_sql(table, engine, index=False)
        with engine.connect() as bare:
            truths: list[Rows] = [bare.execute(sqlalchemy.text(sql)).fetchall() for sql in queries]
        return ask({"db": engine}, f"db.{table}{_person(table)}", queries, "db"), truths

    with postgres_server() as url:
        engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
        _report("PostgreSQL", converse)
        engine.dispose()


if __name__ == "__main__":
    for part in sys.argv[1:] or ["frames", "postgres"]:
        {"frames": frames, "postgres": postgres, "acro": acro}[part]()

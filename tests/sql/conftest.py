import os
import sqlite3
import uuid
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import duckdb
import psycopg
import pytest
import sqlalchemy

from tests.support.databases import fill, postgres_programs, postgres_server
from tests.support.queries import Analyst


@pytest.fixture
def analyst(server, project):
    """`analyst(variables, **settings)` starts a conversation in an empty project."""
    return lambda variables=None, **settings: Analyst(server, variables or {}, **settings)


@pytest.fixture(scope="session")
def postgres_url():
    if not postgres_programs() and "CI" not in os.environ:
        pytest.skip("PostgreSQL is not installed")
    with postgres_server() as url:
        yield url


@pytest.fixture
def postgres(postgres_url):
    """The URL of the shop, in a schema of its own."""
    schema = f"s{uuid.uuid4().hex}"
    url = f"{postgres_url}?options=-csearch_path%3D{schema}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"create schema {schema}")
        fill(connection.execute)
        yield url
        others = "pid <> pg_backend_pid() and backend_type = 'client backend'"
        connection.execute(f"select pg_terminate_backend(pid) from pg_stat_activity where {others}")
        connection.execute(f"drop schema {schema} cascade")


@dataclass
class Shop:
    """`connect` gives the test a connection on which to look at the same database."""

    title: str
    source: str
    variables: dict
    connect: Any

    def rows(self, sql):
        with closing(self.connect()) as connection:
            return [list(row) for row in connection.execute(sql).fetchall()]


@pytest.fixture(params=["duckdb", "duckdb file", "sqlite3", "sqlite file", "sqlalchemy sqlite", "postgres"])
def shop(request, project):
    path = project / "shop.db"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres")
        engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
        request.addfinalizer(engine.dispose)
        return Shop("PostgreSQL", "shop", {"shop": engine}, lambda: psycopg.connect(url))
    is_duckdb = "duckdb" in request.param

    def connect():
        return duckdb.connect(path) if is_duckdb else sqlite3.connect(path, isolation_level=None)

    with closing(connect()) as connection:
        fill(connection.execute)
    title = "DuckDB" if is_duckdb else "SQLite"
    if "file" in request.param:
        return Shop(title, "shop.db", {}, connect)
    value = sqlalchemy.create_engine(f"sqlite:///{path}") if "sqlalchemy" in request.param else connect()
    return Shop(title, "shop", {"shop": value}, connect)

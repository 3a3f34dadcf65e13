"""A secret is known by the column that a query reads, whatever the result calls it."""

import json
import sqlite3
from contextlib import closing

import duckdb
import pandas as pd
import psycopg
import pytest

from codeagent_jupyter.workspace.credentials import MARK

USERS = pd.DataFrame({"id": range(99), "name": "ana", "password": [f"Tr0ub-{n}-x" for n in range(99)]})
USERS.loc[50, "password"] = "dragon"

ANYWHERE = [
    "SELECT password AS p FROM {t}",
    'SELECT upper(u."PASSWORD") FROM {t} u',
    "SELECT max(password) AS password FROM {t}",
    "SELECT id FROM {t} WHERE password = 'x'",
    "SELECT (SELECT password FROM {t} LIMIT 1) AS p",
    "SELECT 'a' AS p UNION ALL SELECT password FROM {t}",
    "SELECT 1, 'a', 'b' UNION ALL SELECT * FROM {t}",
    "WITH c AS (SELECT * FROM {t}) SELECT password || '' FROM c",
    "WITH c(a, b, p) AS (SELECT * FROM {t}) SELECT p FROM c",
]
IN_DUCKDB = [
    "SELECT u FROM {t} u",
    "SELECT to_json(s) FROM (FROM {t}) s",
    "WITH c AS (FROM {t}) SELECT list(c) FROM c",
    "SELECT p FROM {t} u(a, b, p)",
    "SELECT j FROM ({t} a JOIN range(2) b ON true) j",
    "SELECT #3 || '' FROM {t}",
    "SELECT password.upper() FROM {t}",
    "SELECT u.password.upper() FROM {t} u",
    "SELECT max(COLUMNS('pass.*')) AS p FROM {t}",
    "SELECT * RENAME (password AS p) FROM {t}",
    "SELECT * REPLACE (password AS name) FROM {t}",
    "SELECT * EXCLUDE (a.password) FROM {t} a, {t} b UNION ALL SELECT 1, 'a', 1, 'a', 'a'",
    "SELECT p FROM {t} u, LATERAL (SELECT u.password) x(p)",
    "SELECT mode() WITHIN GROUP (ORDER BY password) FROM {t}",
    "SUMMARIZE {t}",
    "SUMMARIZE SELECT * FROM {t}",
    "UNPIVOT {t} ON COLUMNS(* EXCLUDE (id))",
    "PIVOT {t} ON password USING count(*)",
]
ANSWERED = {
    "SELECT count(*), count(password), count(DISTINCT password) FROM {t}": [[99, 99, 99]],
    "SELECT min(length(password)) FROM {t} WHERE password IS NOT NULL": [[6]],
    "SELECT upper(name) AS n FROM {t} UNION SELECT name FROM {t} ORDER BY 1": [["ANA"], ["ana"]],
    "WITH c AS (SELECT * FROM {t}) SELECT max(id) FROM c": [[98]],
    "SELECT id FROM {t} ORDER BY password LIMIT 1": [[0]],
    "SELECT password FROM {t} WHERE id = 50": [[MARK]],
    "SELECT * FROM (SELECT * FROM {t} a JOIN {t} b ON a.id = b.id AND a.id = 50)": [[50, "ana", MARK] * 2],
}


@pytest.mark.parametrize("kind", ["frame", "file", "database"])
def test_a_password_comes_out_under_no_other_name(analyst, server, kind):
    USERS.to_csv("users.csv", index=False)
    with closing(sqlite3.connect("app.db")) as connection:
        USERS.to_sql("users", connection, index=False)
    a = analyst({"users": USERS} if kind == "frame" else {})
    table, source = "'users.csv'" if kind == "file" else "users", "app.db" if kind == "database" else None
    refused = [sql.format(t=table) for sql in ANYWHERE + IN_DUCKDB * (kind == "frame")]
    told = dict(zip(refused, a.queries(refused, source), strict=True))
    assert {sql: each.text[:200] for sql, each in told.items() if "holds secrets" not in each.text} == {}
    answers = a.queries([sql.format(t=table) for sql in ANSWERED], source)
    assert [each.rows for each in answers] == list(ANSWERED.values())
    assert not any(part in json.dumps(server.requests).lower() for part in ("tr0ub", "dragon"))
    assert not a.questions


def test_nor_as_a_groups_label_in_stats(analyst):
    arguments = {"sql": "SELECT id, password AS g FROM users", "method": "ols", "formula": "id ~ g"}
    assert "holds secrets" in analyst({"users": USERS}).calls([("Stats", arguments)])[0].text


def test_what_holds_no_secret_is_read_freely(analyst):
    a = analyst({"users": USERS, "survey": pd.DataFrame({"reuse_password": ["Never"] * 2_000})})
    assert a.query("SELECT DISTINCT upper(reuse_password) AS r FROM survey").rows == [["NEVER"]]
    assert len(a.query("SUMMARIZE SELECT * EXCLUDE (password) FROM users").rows) == 2
    assert a.query("SELECT count(COLUMNS(*)) FROM users").rows == [[99] * 3]
    assert [row[0] for row in a.query("DESCRIBE users").rows] == list(USERS)


def test_a_setting_is_secret_without_its_key(analyst, project):
    (project / "settings.csv").write_text("key,value\nhost,db-7.invalid\ndb_password,Made-up-4242\n")
    a = analyst()
    assert a.query("SELECT value FROM 'settings.csv'").rows == [["db-7.invalid"], [MARK]]
    assert "holds secrets" in a.query("SELECT upper(value) FROM 'settings.csv'").text


def check(a, server, refused, answered, source=None):
    told = dict(zip(refused, a.queries(refused, source), strict=True))
    assert {sql: each.text[:200] for sql, each in told.items() if "holds secrets" not in each.text} == {}
    answers = a.queries(list(answered), source)
    assert {sql: each.rows for sql, each in zip(answered, answers, strict=True)} == answered
    assert not any(part in json.dumps(server.requests).lower() for part in ("tr0ub", "dragon"))


def test_nor_from_inside_a_struct_a_map_a_list_or_json(analyst, server):
    connection = duckdb.connect()
    connection.from_df(USERS).query(
        "u",
        """CREATE TABLE t AS SELECT id, {'host': 'h', 'db': {'port': 1, 'password': password}} AS s,
        MAP {'host': 'h', 'password': password} AS m, [{'host': 'h', 'password': password}] AS l,
        json_object('host', 'h', 'password', password)::VARCHAR AS j, MAP {'a': 'b'} AS tags FROM u""",
    )
    values = [
        *("s.db.password", "t.s.db.password", "s['db']['password']", "s.db", "unnest(s)", "to_json(s)"),
        *("m['password']", "map_values(m)", "l[1].password", "[x.password FOR x IN l]", "(s).db.password"),
        *("j->>'password'", "json_extract_string(j, '$.*')", "j->>'/password'", "j::JSON->>'password'"),
        "json_extract_string(j, ['host', 'password'])",
    ]
    answered = {
        "SELECT DISTINCT s.host, t.s.db.port, m['host'], l[1].host, j->>'host' FROM t": [["h", 1, *"hhh"]],
        "SELECT count(s.db.password), count(j->>'password'), max(map_values(tags)[1]) FROM t": [
            [99, 99, "b"]
        ],
    }
    a = analyst({"db": connection})
    check(a, server, [f"SELECT {each} AS p FROM t" for each in values], answered, "db")
    [whole] = a.queries(["SELECT * FROM t WHERE id = 50"], "db")
    assert whole.text.count(MARK) == 4 and "dragon" not in whole.text


@pytest.mark.parametrize("library", [sqlite3, duckdb, psycopg])
def test_nor_under_the_name_that_a_view_gives_it(analyst, server, request, library):
    views = [
        "v0 AS SELECT id, name, password AS p FROM users",
        "v1 AS SELECT id, name, upper(u.password) AS p FROM users u",
        "v2(id, name, p) AS SELECT * FROM users",
        "v3 AS WITH c(id, name, q) AS (SELECT id, name, p FROM v2) SELECT id, name, q AS p FROM c",
        "v4 AS SELECT id, name, name AS p FROM users WHERE id < 0 UNION ALL SELECT * FROM users",
    ]
    place = request.getfixturevalue("postgres") if library is psycopg else ":memory:"
    with closing(library.connect(place)) as connection:
        connection.execute("CREATE TABLE users (id INTEGER, name TEXT, password TEXT)")
        connection.execute(f"INSERT INTO users VALUES {str([*map(tuple, USERS[45:55].values)])[1:-1]}")
        views += ["tested AS SELECT CASE WHEN password = '' THEN 'Ab-0-0' ELSE 'Ab-1-1' END AS p FROM users"]
        for view in [*views, "safe AS SELECT 'Ab-12-' || length(password) AS p FROM users"]:
            connection.execute(f"CREATE VIEW {view}")
        connection.commit()
        answered = {f"SELECT upper(name), p FROM v{n} WHERE id = 50": [["ANA", MARK]] for n in range(5)}
        answered["SELECT max(p) FROM safe"] = [["Ab-12-6"]]
        answered["SELECT max(p) FROM tested"] = [["Ab-1-1"]]
        refused = [f"SELECT max(p) FROM v{n}" for n in range(5)]
        check(analyst({"db": connection}, allow=["Query(db)"]), server, refused, answered, "db")

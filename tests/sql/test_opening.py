"""Opening a database to read it leaves its file and its locks as they were."""

import subprocess
import sys
from contextlib import closing

import duckdb
import psutil
import pytest
import sqlalchemy

from codeagent_jupyter.core.errors import ToolError
from codeagent_jupyter.sql.sources import named_source
from codeagent_jupyter.sql.stopping import Cancellation


@pytest.mark.skipif(not psutil.POSIX, reason="Only there does closing a file drop its process's lock")
def test_an_attached_file_keeps_its_lock(tmp_path):
    path = tmp_path / "attached.duckdb"
    with closing(duckdb.connect()) as user:
        user.execute(f"ATTACH '{path}'; CREATE TABLE attached.t AS SELECT 1 AS x")
        with pytest.raises(ToolError, match="open"), named_source(str(path), {}).open(Cancellation()):
            pass
        code = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        assert (
            b"BlockingIOError"
            in subprocess.run([sys.executable, "-c", code, path], capture_output=True).stderr
        )
    with named_source(str(path), {}).open(Cancellation()) as engine:
        assert [table.label for table in engine.catalog()] == ["t"]


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    path = tmp_path / "gone.db"
    source = named_source("db", {"db": sqlalchemy.create_engine(f"sqlite:///{path}")})
    with pytest.raises(ToolError, match="not there"), source.open(Cancellation()):
        pass
    assert not path.exists()


def test_a_relative_one_is_found_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    user = sqlalchemy.create_engine("sqlite:///here.db", poolclass=sqlalchemy.NullPool)
    with user.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE t (x)")
    monkeypatch.chdir(tmp_path.parent)
    with named_source("db", {"db": user}).open(Cancellation()) as engine:
        assert [table.label for table in engine.catalog()] == ["t"]

"""A small shop in any database, and a real PostgreSQL server on loopback."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager

import psycopg

SHOP = (
    "create table customers (id integer primary key, name text)",
    "create table orders (id integer primary key, customer integer, cost double precision, "
    "foreign key (customer) references customers(id))",
    "insert into customers values (1, 'Ada'), (2, 'Bo')",
    "insert into orders values (1, 1, 1.5), (2, 1, 4.5), (3, 2, 2)",
    "create view large as select * from orders where cost > 2",
)


def fill(execute):
    for statement in SHOP:
        execute(statement)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def postgres_programs():
    """The folder that has initdb, or None. Debian keeps it off the path."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return found and os.path.dirname(found)


@contextmanager
def postgres_server():
    """Yields the URL of a new server, as its superuser."""
    programs, port = postgres_programs(), free_port()
    # PostgreSQL will not run as root.
    user = {"user": "nobody"} if os.name == "posix" and os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        if user:
            shutil.chown(folder, **user)
        quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, **user}
        options = ["--username=analyst", "--auth=trust", "--no-sync", "--encoding=UTF8", "--no-locale"]
        subprocess.run([f"{programs}/initdb", "data", *options], check=True, **quiet)
        command = [f"{programs}/postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        url = f"postgresql://analyst@127.0.0.1:{port}/postgres"
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **quiet) as process:
            try:
                _wait_for(url, process)
                yield url
            finally:
                process.send_signal(2)  # Its fast shutdown, which does not wait for clients.


def _wait_for(url, process):
    while True:
        try:
            return psycopg.connect(url).close()
        except psycopg.OperationalError:
            if process.poll() is not None:
                raise
            time.sleep(0.05)

"""Which kernels are serving: a small file for each, under `CODEAGENT_HOME`. Standard library only."""

from __future__ import annotations

import json
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MOST_REQUEST_BYTES = 8_000_000
NO_SOCKETS = "Serving needs Unix sockets, which Python lacks on Windows. Run Jupyter and the agent in WSL."


class ServingKernel(NamedTuple):
    """`notebook` is a path, or empty if the front end told none. `address` is the socket's."""

    id: str
    notebook: str
    folder: str
    address: str
    process: int
    machine: str

    def __str__(self) -> str:
        return f"{self.notebook or f'a kernel in {self.folder}'} (id {self.id})"

    def succeeds(self, other: ServingKernel) -> bool:
        """The same process, or the same notebook. Two that name no notebook may be unrelated."""
        same_notebook = bool(self.notebook) and self.notebook == other.notebook
        return self.folder == other.folder and (same_notebook or self.process == other.process)

    def is_named(self, name: str) -> bool:
        """By its id, its notebook's path, or the end of that path."""
        if name == self.id:
            return True
        name = os.path.normpath(os.path.expanduser(name)).removesuffix(".ipynb") + ".ipynb"
        return f"/{self.notebook}".endswith(f"/{name}") or (
            os.path.realpath(name) == os.path.realpath(self.notebook)
        )

    def is_alive(self) -> bool:
        """A forked child can keep a dead kernel's socket open."""
        try:
            os.kill(self.process, 0)
        except OSError:
            return False
        return True

    def connect(self) -> socket.socket:
        """Raises OSError. Another user may have taken the name of a socket that is gone."""
        if os.stat(os.path.dirname(self.address)).st_uid != os.getuid():
            raise ConnectionRefusedError("the socket is another user's")
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(5)
            connection.connect(self.address)
        except OSError:
            connection.close()
            raise
        return connection

    def remove(self, home: Path) -> None:
        file_of(home, self.id).unlink(missing_ok=True)
        with suppress(OSError):
            os.unlink(self.address)
            os.rmdir(os.path.dirname(self.address))


def file_of(home: Path, kernel: str) -> Path:
    return home / "serving" / f"{kernel}.json"


def serving_kernels(home: Path) -> list[ServingKernel]:
    """Those of this machine, by notebook. What a killed kernel left behind is removed."""
    found = []
    for path in home.glob("serving/*.json"):
        with suppress(OSError, ValueError, TypeError):
            kernel = ServingKernel(**json.loads(path.read_bytes()))
            # A home folder can be shared between machines.
            if kernel.machine != socket.gethostname() and not os.path.exists(kernel.address):
                continue
            try:
                kernel.connect().close()
            except (ConnectionRefusedError, FileNotFoundError):
                kernel.remove(home)
            else:
                found += [kernel] * kernel.is_alive()
    return sorted(found, key=str)

"""The other libraries, each in an environment of its own that is made on first use."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "codeagent-jupyter" / "peers"


@dataclass(frozen=True)
class Peer:
    name: str
    distribution: str
    client: str
    extras: str = ""
    beside: tuple[str, ...] = ()

    def python(self) -> Path:
        folder = CACHE / f"{self.name}-{sys.implementation.cache_tag}"
        python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        if not (folder / "installed").exists():
            print(f"Installing {self.name} in {folder}", file=sys.stderr)
            _install(folder, python, self.distribution + self.extras, *self.beside)
            (folder / "installed").touch()
        return python

    def version(self) -> str:
        code = f"from importlib.metadata import version; print(version({self.distribution!r}))"
        return subprocess.check_output([self.python(), "-c", code], text=True).strip()


PEERS = (
    Peer("chatlas", "chatlas", "clients.with_chatlas"),
    Peer("openai-agents", "openai-agents", "clients.with_openai_agents"),
    Peer("pydantic-ai", "pydantic-ai-slim", "clients.with_pydantic_ai", "[openai]"),
)
IN_A_NOTEBOOK = Peer("chatlas-in-a-notebook", "chatlas", "", beside=("ipykernel",))


def _install(folder: Path, python: Path, *requirements: str) -> None:
    if uv := shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent):
        subprocess.check_call([uv, "venv", "--quiet", "--clear", "--python", sys.executable, folder])
        subprocess.check_call([uv, "pip", "install", "--quiet", "--python", python, *requirements])
    else:
        subprocess.check_call([sys.executable, "-m", "venv", "--clear", folder])
        quietly = ["--quiet", "--disable-pip-version-check"]
        subprocess.check_call([python, "-m", "pip", "install", *quietly, *requirements])

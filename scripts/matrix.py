"""Run tests beyond `.venv`: on other Pythons and libraries, in other front ends, and from real installs.

    python scripts/run.py matrix [ROW...] [pytest options]

With no row named, all are run, one after another. `--prepare` only makes their environments. Each is a
folder of `.venv-matrix/`, with a wheel of this clone in it. Pythons and programs come through `micromamba`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".venv-matrix"


@dataclass(frozen=True)
class Row:
    """An environment, and the tests that run in it. Their paths are patterns under `tests/`."""

    tests: str
    python: str = "3.13"
    libraries: str = ""
    programs: str = ""
    environ: dict[str, str] = field(default_factory=dict)
    installs: str = ""
    """`wheel` or `git`: the tests run in `.venv`, on what pip installs from there outside the clone."""


# ipykernel 6 differs in how it reads messages mid-cell, in interrupts, and in its streams and displays.
MESSAGES = (
    "notebook/test_browser_messages.py notebook/test_cells.py notebook/test_following.py "
    "notebook/test_ladder.py notebook/test_live.py notebook/test_sidebar.py notebook/test_stop_in_an_edit.py "
    "notebook/test_withheld.py tools/python"
)
KERNEL = "notebook tools/python"
FRAMES = "workspace tools/results sql/test_frames.py sql/test_stats.py shield/test_describing.py"
# What rests on `ast`, audit hooks, annotations, asyncio, `ssl`, or starting and confining processes.
INTERPRETER = (
    "workspace scratch system keeping shield/test_following.py shield/test_files.py tools/test_decorator.py "
    "tools/test_bash.py turn/test_stop.py providers/test_network.py teams/test_workers.py"
)
OLDER = "pandas<3 ipykernel<7"
PATHS = "browser/test_main_paths.py"
ROWS = {
    "3.11": Row(f"{KERNEL} {FRAMES}", "3.11", "pandas==2.2.* numpy<2 pyarrow<18"),
    "3.12": Row(KERNEL, "3.12"),
    "3.13": Row(KERNEL, "3.13"),
    "3.14": Row(f"{KERNEL} {INTERPRETER} sql shield/leaks", "3.14", OLDER),
    "ci": Row(
        f"{MESSAGES} workspace/test_variables.py workspace/test_frames.py shield/test_following.py",
        "3.14",
        OLDER,
    ),
    # Later Playwrights send a command that Firefox 157 does not know.
    "firefox": Row(
        PATHS,
        libraries="playwright==1.64.*",
        programs="firefox",
        environ={"CODEAGENT_TEST_BROWSER": "firefox"},
    ),
    "notebook7": Row(PATHS, environ={"CODEAGENT_TEST_FRONT_END": "notebook"}),
    "hub": Row(
        f"{PATHS} jupyterhub",
        libraries="jupyterhub",
        programs="configurable-http-proxy",
        environ={"CODEAGENT_TEST_FRONT_END": "hub", "CODEAGENT_TEST_JUPYTERHUB": "1"},
    ),
    "collaboration": Row(f"{PATHS} browser/test_collaboration.py", libraries="jupyter-collaboration"),
    "wheel": Row("test_installed.py", "3.12", installs="wheel"),
    "git": Row("test_installed.py", "3.14", installs="git"),
}


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    if not shutil.which(command[0]):
        sys.exit(f"{command[0]} is needed, and not installed.")
    if code := subprocess.run(command, cwd=cwd).returncode:
        sys.exit(code)


@cache
def wheel() -> Path:
    folder = HOME / "dist"
    shutil.rmtree(folder, ignore_errors=True)
    run("uv", "build", "--quiet", "--wheel", "--out-dir", folder)
    return next(folder.glob("*.whl"))


def from_conda_forge(package: str) -> Path:
    """The folder that has the package's programs."""
    prefix = HOME / "conda-forge" / package.replace("=", "-")
    if not (prefix / "bin").exists():
        channel = ("--override-channels", "--channel=conda-forge")
        run("micromamba", "create", "--quiet", "--yes", *channel, "--prefix", prefix, package)
    return prefix / "bin"


def prepare(name: str, row: Row, outside: Path) -> tuple[Path, dict[str, str]]:
    """The interpreter that runs the row's tests, and their variables."""
    base = from_conda_forge(f"python={row.python}") / "python"
    if row.installs:
        python = outside / "venv/bin/python"
        source = str(wheel()) if row.installs == "wheel" else f"git+{ROOT.as_uri()}"
        run(base, "-m", "venv", outside / "venv")
        run(python, "-m", "pip", "install", "--quiet", source, "jupyterlab", cwd=outside)
        return Path(sys.executable), {"CODEAGENT_TEST_INSTALLED": str(python.parent)}
    python = HOME / name / "bin/python"
    if not python.exists():
        run("uv", "venv", "--quiet", "--python", base, HOME / name)
    install = ("uv", "pip", "install", "--quiet", "--python", python, "--reinstall-package=codeagent-jupyter")
    run(*install, f"{wheel()}[dev]", *row.libraries.split())
    folders = [python.parent, *map(from_conda_forge, row.programs.split()), os.environ["PATH"]]
    return python, row.environ | {"PATH": os.pathsep.join(map(str, folders))}


def passes(name: str, options: list[str]) -> bool:
    row = ROWS[name]
    print(f"\n{name}: Python {row.python} {row.libraries}", flush=True)
    with tempfile.TemporaryDirectory() as outside:
        python, environ = prepare(name, row, Path(outside))
        if "--prepare" in options:
            return True
        paths = sorted({path for pattern in row.tests.split() for path in matching(pattern)})
        command: list[str | Path] = [python, "-m", "pytest", *paths, *options]
        return subprocess.run(command, cwd=ROOT, env=os.environ | environ).returncode == 0


def matching(pattern: str) -> list[Path]:
    return sorted(ROOT.glob(f"tests/{pattern}")) or sys.exit(f"No test is at tests/{pattern}.")


if __name__ == "__main__":
    names = list(takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
    if set(names) - ROWS.keys():
        sys.exit(f"{__doc__}\nThe rows: {', '.join(ROWS)}")
    if failed := [name for name in names or ROWS if not passes(name, sys.argv[1 + len(names) :])]:
        sys.exit(f"Failed: {', '.join(failed)}")

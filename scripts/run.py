"""Set up `.venv` in a fresh clone, then open the demo, run the tests or run the static checks.

python scripts/run.py demo [JupyterLab options]
python scripts/run.py test [pytest options]
python scripts/run.py check
python scripts/run.py matrix [ROW...] [pytest options]
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / "python"
PATH = os.pathsep.join([str(BIN), os.environ["PATH"]])
BUILD_INPUTS = ["pyproject.toml", "scripts/hatch_build.py", "js/*.*", "js/src/**/*", "notebooks/*"]
# One worker more than CI has cores: tests spend much of their time waiting for a kernel or a page.
PYTEST = ["pytest", "--numprocesses=3", "--dist=worksteal"]


def run(*command: str | Path, **environ: str) -> None:
    program = shutil.which(str(command[0]), path=PATH) or sys.exit(
        f"{command[0]} is needed, and not installed."
    )
    done = subprocess.run([program, *command[1:]], cwd=ROOT, env=os.environ | {"PATH": PATH} | environ)
    if done.returncode:
        sys.exit(done.returncode)


def pip_install(*arguments: str | Path) -> None:
    if shutil.which("uv", path=PATH):
        run("uv", "pip", "install", "--quiet", "--python", PYTHON, *arguments)
    else:
        run(PYTHON, "-m", "pip", "install", "--quiet", *arguments)


def install(extras: str) -> None:
    """Installing also builds js/, so it is repeated whenever that or the dependencies change."""
    sources = sorted(path for pattern in BUILD_INPUTS for path in ROOT.glob(pattern) if path.is_file())
    digest = hashlib.sha256(b"".join(bytes(path) + path.read_bytes() for path in sources)).hexdigest()
    stamp = VENV / f"installed-{extras}"
    if stamp.exists() and stamp.read_text() == digest:
        return
    if not BIN.exists():
        venv.create(VENV, with_pip=True)
    print(f"Installing into {VENV}. The first time takes a few minutes.", flush=True)
    pip_install("--editable", f".[{extras}]")
    stamp.write_text(digest)


def install_js_tools() -> None:
    """The build leaves out what only checks and tests need: Lab's types, the linter and axe."""
    if not (ROOT / "js/node_modules/axe-core").exists():
        run("npm", "--prefix", "js", "ci", "--include=dev", "--no-audit", "--no-fund")


def demo(options: list[str]) -> None:
    install("demo,local,anthropic")
    run("codeagent", "demo", *options)


def test(options: list[str]) -> None:
    install("dev")
    install_js_tools()
    if not shutil.which("chromium"):
        run("playwright", "install", "chromium")
    run(*PYTEST, *options)


def matrix(options: list[str]) -> None:
    install("dev")
    if not shutil.which("uv", path=PATH):
        pip_install("uv")
    run(PYTHON, "scripts/matrix.py", *options)


def check(_: list[str]) -> None:
    install("dev")
    with ThreadPoolExecutor() as meanwhile:
        installed = meanwhile.submit(install_js_tools)
        run("ruff", "check", ".")
        run("ruff", "format", "--check", ".")
        run("mypy")
        run("lint-imports")
        installed.result()
    run("npm", "--prefix", "js", "run", "lint")
    run("npm", "--prefix", "js", "run", "typecheck")


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Python 3.11 or later is needed.")
    actions = {"demo": demo, "test": test, "check": check, "matrix": matrix}
    if len(sys.argv) < 2 or sys.argv[1] not in actions:
        sys.exit(__doc__)
    try:
        actions[sys.argv[1]](sys.argv[2:])
    except KeyboardInterrupt:
        sys.exit(130)

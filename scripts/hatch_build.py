"""The build hook that makes `codeagent_jupyter/static/` and the Lab extension from `js/`."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class FrontEnd(BuildHookInterface):  # type: ignore[type-arg]  # Its parameters vary by version.
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # An sdist comes with the front end built, so installing one needs no Node.
        if (root / "PKG-INFO").exists() and (root / "codeagent_jupyter/static/widget.js").exists():
            return
        npm = shutil.which("npm")
        if npm is None:
            raise RuntimeError(
                "Building from a clone needs Node.js 20.19+ or 22.12+, and `npm` was not found. "
                "Install Node.js, or install a wheel."
            )
        js = root / "js"
        installed = js / "node_modules/.package-lock.json"
        if not installed.exists() or installed.stat().st_mtime < (js / "package-lock.json").stat().st_mtime:
            # The rest is for checks and tests, and takes far longer to install.
            subprocess.run([npm, "ci", "--omit=dev", "--no-audit", "--no-fund"], cwd=js, check=True)
        subprocess.run([npm, "run", "build"], cwd=js, check=True)

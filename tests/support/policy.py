"""An administrator's policy, kept away from this machine's own Jupyter folders."""

import json
import os
import site
import sys
import sysconfig
import venv
from pathlib import Path


def write_policy(folder, **values):
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / "codeagent-policy.json").write_text(json.dumps(values))
    return path


def make_prefix(folder):
    """An environment with all of this one's packages and an `etc/jupyter` of its own. Returns its Python."""
    venv.create(folder, symlinks=os.name != "nt")
    places = sysconfig.get_paths("venv", {"base": str(folder), "platbase": str(folder)})
    lines = (f"import site; site.addsitedir({each!r})\n" for each in site.getsitepackages())
    Path(places["purelib"], "outer.pth").write_text("".join(lines))
    return Path(places["scripts"], Path(sys.executable).name)

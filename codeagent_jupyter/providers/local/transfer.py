"""The download's own process: `python -m ... REPOSITORY FILE FOLDER`. It reports to `progress.json`."""

from __future__ import annotations

import io
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tqdm import tqdm

from ...system.files import write_json


def main(repository: str, file: str, folder: Path) -> int:
    progress = folder / "progress.json"

    class Reporter(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False, "mininterval": 0})

        def display(self, *args: object, **options: object) -> None:
            # Windows refuses to replace a file while it is being read.
            with suppress(OSError):
                if self.total:
                    write_json(progress, {"done": self.n, "total": self.total})

    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        hf_hub_download(repository, file, local_dir=folder / "files", tqdm_class=Reporter)
    except Exception as error:
        write_json(progress, {"error": _cause(error)})
        return 1
    return 0


def _end_with_parent() -> None:
    """For Windows, where no supervisor does it."""
    os.read(0, 1)
    os._exit(1)


def _cause(error: BaseException) -> str:
    while error.__cause__ and not hasattr(error, "response"):
        error = error.__cause__
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403):
        return f"the hub refused ({status}). Check the name; a gated or private model needs HF_TOKEN"
    if status == 404:
        return "the hub has no such file (404). Check the name"
    if status:
        return f"the hub answered {status}. Try again later"
    return str(error).strip().partition("\n")[0].rstrip(".")[:200] or type(error).__name__


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], Path(sys.argv[3])))

"""The server's own process: `python -m ... FOLDER MODEL WINDOW`. It ends when its last user has gone."""

from __future__ import annotations

import http.client
import json
import math
import os
import secrets
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from filelock import FileLock

from ...system.files import write_json
from .folder import Folder, is_locked, try_lock
from .sources import is_smollm3

WATCH_SECONDS = 0.5
TEMPERATURE = 0.2
SMOLLM3_LONGEST_REPLY = 1024
PROMPT_CACHE_MIB = 1024


def main(folder: Folder, model: Path, window: int) -> NoReturn:
    with FileLock(folder.alive, mode=0o600, timeout=2):
        import xllamacpp

        key = secrets.token_urlsafe(32)
        server = xllamacpp.Server(parameters(model, window, key))
        url = server.listening_address
        write_json(folder.state, {"url": url, "key": key, "window": _window(url, key), "pid": os.getpid()})
        while True:
            time.sleep(WATCH_SECONDS)
            if not folder.state.exists():
                os._exit(0)
            # With this locked, nobody can join between the count and the exit.
            if lock := try_lock(folder.join_lock):
                if not _has_users(folder):
                    folder.state.unlink()
                    # A tidy shutdown would wait for a reply that nobody is reading.
                    os._exit(0)
                lock.release()


def parameters(model: Path, window: int, key: str) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(model)
    params.model_alias = {model.stem}
    params.n_ctx = window
    params.cache_ram_mib = PROMPT_CACHE_MIB

    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [key]
    params.ui = params.endpoint_slots = params.cors_credentials = False
    params.cors_origins, params.cors_origins_explicit = "", True
    params.offline = True

    params.use_jinja = True
    if is_smollm3(model):
        # Its own template does not render tool calls, so they would come back as text.
        params.chat_template = Path(__file__).with_name("smollm3-tools.jinja").read_text("utf-8")
        # It can loop inside a tool call, showing nothing until the window is full.
        params.n_predict = SMOLLM3_LONGEST_REPLY
    # Code wants the likeliest token. Unless marked as chosen, the file's chat temperature would win.
    params.sampling.temp = TEMPERATURE
    params.sampling.user_sampling_config = (
        xllamacpp.common_params_sampling_config.COMMON_PARAMS_SAMPLING_CONFIG_TEMP
    )
    if threads := thread_limit(os.cpu_count() or 1, _allowed_cores()):
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    return params


def thread_limit(cores: int, allowed: float) -> int | None:
    """llama.cpp counts the machine's cores, and crawls if a container grants fewer. None leaves it be."""
    return None if allowed >= cores else max(1, min(int(allowed), max(cores // 2, 2)))


def _allowed_cores() -> float:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(allowed, int(quota) / int(period))
    return allowed


def _window(url: str, key: str) -> int:
    """The server lowers the window to the one that the model was trained with."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
    connection.request("GET", "/props", headers={"Authorization": f"Bearer {key}", "Connection": "close"})
    return int(json.load(connection.getresponse())["default_generation_settings"]["n_ctx"])


def _has_users(folder: Folder) -> bool:
    for lease in folder.users.glob("*.lock"):
        if is_locked(lease):
            return True
        lease.unlink(missing_ok=True)
    return False


if __name__ == "__main__":
    main(Folder(Path(sys.argv[1])), Path(sys.argv[2]), int(sys.argv[3]))

"""Get a model from the Hugging Face hub, once the user has agreed."""

from __future__ import annotations

import asyncio
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ...core.errors import ProviderError
from ...core.events import Option, Question, Status
from ...core.host import Host, as_command, ask
from ...system.files import read_json
from .processes import POLL_SECONDS, end, locked, spawn
from .sources import HubFile, check_gguf


async def fetch(source: HubFile, home: Path, host: Host) -> Path:
    """The file's place on disk. A file that is already there costs no question and no network call."""
    target = home.absolute() / "models" / source.repository / source.file
    if target.is_file():
        return target
    await _agree(source, target, host)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(target.name + ".partial")
    last = None

    def report() -> None:
        nonlocal last
        with suppress(OSError):
            if (status := _status(target.name, scratch)) != last:
                host.emit(last := status)

    async with locked(target.with_name(target.name + ".lock"), report):
        if not target.is_file():
            try:
                shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir(exist_ok=True)
                (await _transfer(source, scratch, report)).replace(target)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    return target


async def _agree(source: HubFile, target: Path, host: Host) -> None:
    about = f" ({source.about})" if source.about else ""
    question = Question(
        f"Download {target.name}?",
        (Option("download", "Download"), Option("cancel", "Cancel")),
        f"It comes from `{source.repository}` on the Hugging Face hub{about}, and is kept in "
        f"`{target.parent}`. After that, the model runs with no network.",
    )
    answer = await ask(host, question)
    if answer is None:
        folder = target.parents[source.file.count("/")]
        raise ProviderError(
            f"{target.name} has to be downloaded, and nobody could be asked. Run this once interactively, or "
            f'run `hf download {source.repository} {source.file} --local-dir "{folder}"`, '
            "or use a GGUF file that you have with `local:PATH`."
        )
    if answer.choice != "download":
        raise ProviderError(
            f"{target.name} was not downloaded. Use your own GGUF file with "
            f"`{as_command('model local:PATH')}`, "
            f"or choose another model with `{as_command('model')}`."
        )


async def _transfer(source: HubFile, scratch: Path, report: Callable[[], None]) -> Path:
    # In a process of its own, because the hub's library cannot be interrupted in a thread.
    environ = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    process = spawn("transfer", [source.repository, source.file, str(scratch)], scratch / "log", environ)
    try:
        while process.returncode is None:
            report()
            await asyncio.sleep(POLL_SECONDS)
    finally:
        await end(process)
    name = f"{source.repository}/{source.file}"
    if process.returncode:
        cause = read_json(scratch / "progress.json").get(
            "error", f"it ended with status {process.returncode}"
        )
        raise ProviderError(
            f"{name} could not be downloaded: {cause}. A GGUF file that you have works too, as `local:PATH`."
        )
    file = scratch / "files" / source.file
    try:
        check_gguf(file)
    except ProviderError:
        raise ProviderError(f"What the hub sent for {name} is not a GGUF file, so it was not kept.") from None
    return file


def _status(name: str, scratch: Path) -> Status:
    progress = read_json(scratch / "progress.json")
    done, total = progress.get("done", 0), progress.get("total")
    if not total:
        return Status(f"Downloading {name}")
    return Status(f"Downloading {name}: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB", min(done / total, 1))

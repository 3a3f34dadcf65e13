"""Runs exported cells in a fresh kernel, and compares what each shows with what its call showed."""

from __future__ import annotations

import asyncio
import json
import math
import os
import queue
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from ..core.artifacts import Artifact
from ..core.errors import AgentError
from ..core.events import ToolFinished
from ..render.displays import as_bundle, as_output
from ..replay.steady import steady
from ..shield.withheld import WITHHELD_RESULTS
from ..tools.python.displays import bundle_result
from ..tools.python.output import Transcript
from ..turn.long_results import with_warnings_counted
from .cells import PlainCell, has_displays, own
from .timeline import Part

Output: TypeAlias = dict[str, Any]

_START_SECONDS = 60
_ANSWER = "application/x-codeagent-shown"
# A call's cell runs as the call did, since only then are its tables and pictures in the same form.
_AS_A_CALL = "__import__('importlib').import_module('codeagent_jupyter.keeping.rerun').show({!r})"
_DISPLAYS = re.compile(
    r"^\[(?!Plot |Image ).{1,80} (?:shown to the user|not shown, because there is no notebook)\]$",
    re.MULTILINE,
)


@dataclass
class Rerun:
    """Cells go by their numbers in the notebook. `failure` is the cell that ended the run, and why."""

    same: list[int] = field(default_factory=list)
    different: list[int] = field(default_factory=list)
    unknown: list[int] = field(default_factory=list)
    """They are from calls, and what those showed is not known in full."""
    failure: tuple[int, str, str] | None = None
    outputs: dict[str, list[Output]] = field(default_factory=dict)
    """By cell id, those of the agent's cells that a session does not store."""


def displays_in(result: ToolFinished) -> int:
    """How many outputs it had that only Jupyter can draw. An earlier release stored only their names."""
    return len(result.displays) or len(_DISPLAYS.findall(result.value))


def show(code: str) -> None:
    """Called in the fresh kernel."""
    from ..tools.python.interpreter import Interpreter
    from ..workspace.variables import running_shell

    shell = running_shell()
    result = Interpreter(shell.user_ns, shell).run(code, lambda _: None, os.environ)
    shell.display_pub.publish({_ANSWER: json.dumps([result.artifacts, result.displays], default=str)})


async def rerun(
    cells: Sequence[PlainCell], folder: Path, redact: Callable[[Any], Any], progress: Callable[[int], None]
) -> Rerun:
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    # With no folder of kernels to search, this is the Python that is running.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    sockets = tempfile.TemporaryDirectory(prefix="codeagent-")
    if sys.platform != "win32":
        manager.transport, manager.ip = "ipc", os.path.join(sockets.name, "k")
    environ = {name: value for name, value in os.environ.items() if not name.startswith("JPY_")}
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    found, client = Rerun(), None
    try:
        try:
            arguments = ["--HistoryManager.enabled=False"]
            await manager.start_kernel(cwd=str(folder), env=environ, extra_arguments=arguments, **quiet)
            client = manager.client()
            client.start_channels(hb=False, stdin=False)
            await client.wait_for_ready(_START_SECONDS)
        except (OSError, RuntimeError) as error:
            raise AgentError(f"The notebook is written, but no kernel started to run it: {error}") from None
        for number, cell in enumerate(cells, 1):
            if cell.type != "code" or cell.part is None:
                continue
            progress(number)
            part, is_call = cell.part, cell.part.kind != "cell"
            outputs = redact(
                await _execute(manager, client, _AS_A_CALL.format(cell.source) if is_call else cell.source)
            )
            answers = [each["data"][_ANSWER] for each in outputs if _ANSWER in each.get("data", {})]
            shown, displays = redact(json.loads(answers[-1])) if answers else ([], [])
            errors = [(each["ename"], each["evalue"]) for each in outputs if each["output_type"] == "error"]
            errors += [(a["payload"]["name"], a["payload"]["message"]) for a in shown if a["kind"] == "error"]
            if errors:
                found.failure = (number, *errors[0])
                break
            if is_call or part.is_added:
                verdict = _is_same(part, own(shown)) if is_call else _is_as_told(part, outputs)
                (found.unknown if verdict is None else found.same if verdict else found.different).append(
                    number
                )
                is_stored = part.result and has_displays(part.result)
                drawn = [] if is_stored else [as_output(as_bundle(each)) for each in displays]
                found.outputs[cell.id] = drawn if is_call else outputs
    finally:
        if client:
            client.stop_channels()
        if manager.has_kernel:
            await asyncio.shield(manager.shutdown_kernel(now=True))
        sockets.cleanup()
    return found


async def _execute(manager: Any, client: Any, code: str) -> list[Output]:
    request, outputs = client.execute(code, allow_stdin=False), list[Output]()
    while True:
        try:
            message = await client.get_iopub_msg(timeout=1)
        except queue.Empty:
            if await manager.is_alive():
                continue
            return [{"output_type": "error", "ename": "The kernel died", "evalue": ""}]
        kind, content = message["msg_type"], message["content"]
        if message["parent_header"].get("msg_id") != request:
            continue
        if kind == "stream" and outputs and outputs[-1].get("name") == content["name"]:
            outputs[-1]["text"] += content["text"]
        elif kind in ("stream", "error"):
            outputs.append({"output_type": kind, **content})
        elif kind in ("display_data", "execute_result"):
            outputs.append(
                {"output_type": "display_data", "data": content["data"], "metadata": content["metadata"]}
            )
        elif kind == "clear_output":
            outputs.clear()
        elif content.get("execution_state") == "idle":
            return outputs


def _is_as_told(part: Part, outputs: list[Output]) -> bool | None:
    """Of a cell that the agent ran, the session has only the text that the model got."""
    if part.told is None or not part.is_comparable:
        return None
    for lean in (False, True):  # The session does not say which kind of model it was.
        told = Transcript()
        for each in outputs:
            if "text" in each:
                told.write(each["text"])
            else:
                told.show(bundle_result(each["data"], each["metadata"], in_kernel=True, lean=lean))
        now = told.result()
        text = now.value if lean else with_warnings_counted(now.value)
        if steady(text, part.source).split() == steady(part.told, part.source).split():
            break
    else:
        return False
    # The text of a table has its values, and that of a picture or chart does not.
    is_text = all(each.get("data", {}).keys() <= {"text/plain", "text/html"} for each in outputs)
    return True if is_text and "<IPython." not in str(outputs) else None


def _is_same(part: Part, now: list[Artifact]) -> bool | None:
    """None if it cannot be told."""
    if (result := part.result) is None or result.status == "interrupted" or not part.is_comparable:
        return None
    held = WITHHELD_RESULTS.get(result.held)
    if held is None and (result.withheld or result.held):
        return None
    then = own(held.whole.artifacts if held else result.artifacts)
    if part.kind == "python":
        is_same = [_steady(item, part.source) for item in then] == [
            _steady(item, part.source) for item in now
        ]
        return None if is_same and displays_in(result) else is_same
    tables = [[item["payload"] for item in side if item["kind"] == "table"] for side in (then, now)]
    if not all(tables):
        return None
    if part.kind == "query":
        return _same_rows(tables[0][0], tables[1][-1], is_ordered=_is_ordered(part.source))
    # Stats gives more figures than the cell does.
    known, given = (_figures(side) for side in tables)
    return (
        all(any(math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-12) for b in known) for a in given)
        if given
        else None
    )


def _steady(item: Artifact, code: str) -> object:
    payload = item["payload"]
    if item["kind"] == "text":
        return steady(payload["text"], code).strip()
    if item["kind"] == "table":
        return payload | {"rows": [list(map(_value, row)) for row in payload["rows"]]}
    return payload.get("data", payload)


def _value(value: Any) -> str:
    """The same whether an engine or pandas spelt it."""
    if value is None or value == "NaN":
        return ""
    if isinstance(value, float) or (isinstance(value, str) and re.fullmatch(r"-?\d+\.\d+", value)):
        number = float(value)
        return str(int(number)) if number.is_integer() else f"{number:.10g}"
    return str(value).removesuffix(" 00:00:00")


def _rows(table: dict[str, Any]) -> list[list[str]]:
    places = [at for at, column in enumerate(table["columns"]) if not column["index"]]
    return [[_value(row[at]) for at in places] for row in table["rows"]]


def _same_rows(then: dict[str, Any], now: dict[str, Any], *, is_ordered: bool) -> bool | None:
    if then["total_rows"] is not None and then["total_rows"] != now["total_rows"]:
        return False
    old, new = _rows(then), _rows(now)
    is_whole = len(old) == len(new) == now["total_rows"]
    if is_whole:
        return old == new if is_ordered else sorted(old) == sorted(new)
    count = min(len(old), len(new))
    return False if is_ordered and old[:count] != new[:count] else None


def _is_ordered(sql: str) -> bool:
    return bool(re.search(r"\border\s+by\b[^)]*$", sql, re.IGNORECASE))


def _figures(tables: Iterable[dict[str, Any]]) -> list[float]:
    return [
        value
        for table in tables
        for row in table["rows"]
        for column, value in zip(table["columns"], row, strict=True)
        if not column["index"] and isinstance(value, int | float)
    ]

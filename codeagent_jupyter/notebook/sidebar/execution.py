"""Runs a cell through IPython as the kernel would, and takes its output messages before they leave."""

from __future__ import annotations

import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

from ...system.interrupts import Interrupts
from ...tools.python.awaiting import PrivateLoop
from ...tools.python.commands import Commands
from ...tools.python.interpreter import without_keyboard
from ...tools.python.patches import patched
from ...tools.python.streams import redacting_workers

Take: TypeAlias = Callable[[str, Mapping[str, Any]], None]

_OUTPUTS = ("stream", "display_data", "update_display_data", "execute_result", "error", "clear_output")
# The kernel reads what C code and child processes write on a thread, which cannot be flushed.
_DESCRIPTOR_SECONDS = 0.01

_loop = PrivateLoop()


def execute(
    shell: Any, code: str, take: Take, redact: Callable[[str], str], environ: Mapping[str, str]
) -> BaseException | None:
    """Returns the cell's error. `take` is called on any thread, with a message's type and content.

    Two types are ours: `count`, and `capture`, for an Output widget that starts or stops capturing.
    """
    with Interrupts() as interrupts, ExitStack() as stack:
        stack.enter_context(_intercepted(shell, take))
        stack.enter_context(_inside_another_cell(shell))
        stack.enter_context(without_keyboard(shell))
        stack.enter_context(redacting_workers(redact))
        commands = Commands(shell, environ)
        stack.enter_context(patched(shell, "system", commands.system))
        stack.enter_context(patched(shell, "getoutput", commands.getoutput))
        take("count", {"count": shell.execution_count})
        try:
            interrupts.immediate = True
            result = shell.run_cell(code, store_history=True)
        finally:
            interrupts.immediate = False
        for payload in shell.payload_manager.read_payload():
            if payload.get("source") == "page":
                shell.display_pub.publish(payload["data"])
    error: BaseException | None = result.error_before_exec or result.error_in_exec
    return error


@contextmanager
def _intercepted(shell: Any, take: Take) -> Iterator[None]:
    """The cell gets a request of its own, which tells its messages from those of the turn's host."""
    session, outer, request = shell.kernel.session, shell.get_parent(), uuid.uuid4().hex
    send = session.send

    def sending(
        socket: Any, message: Any, content: Any = None, parent: Any = None, *more: Any, **options: Any
    ) -> Any:
        kind, body, header = message, content, (parent or {}).get("header", parent or {})
        if isinstance(message, dict):
            kind, body, header = message["header"]["msg_type"], message["content"], message["parent_header"]
        if kind in _OUTPUTS and header.get("msg_id") == request:
            take(kind, body)
            return None
        match kind, body:
            case "comm_msg", {"comm_id": widget, "data": {"state": {"msg_id": str(captured)}}}:
                take("capture", {"widget": widget, "on": captured == request})
        return send(socket, message, content, parent, *more, **options)

    with patched(session, "send", sending):
        shell.set_parent({**outer, "msg_id": request, "header": {**outer["header"], "msg_id": request}})
        try:
            yield
        finally:
            time.sleep(_DESCRIPTOR_SECONDS)
            shell.set_parent(outer)
            for stream in (sys.stdout, sys.stderr):
                stream.flush()


@contextmanager
def _inside_another_cell(shell: Any) -> Iterator[None]:
    """Keep the two apart: the request that runs the turn is still under way."""
    payloads, runner, result = shell.payload_manager, shell.loop_runner, shell.displayhook.exec_result
    earlier = payloads.read_payload()
    payloads.clear_payload()
    # Older IPython counts a cell only when it ends.
    uncounted = int(len(shell.history_manager.input_hist_raw) == shell.execution_count + 1)
    shell.execution_count += uncounted
    shell.loop_runner = _awaited
    # Undo and the Shield follow this code as the model's. These callbacks would take it for the user's.
    events = {name: shell.events.callbacks[name] for name in ("pre_run_cell", "post_run_cell")}
    ours = {name: list(filter(_is_ours, callbacks)) for name, callbacks in events.items()}
    for callbacks in events.values():
        callbacks[:] = [each for each in callbacks if not _is_ours(each)]
    try:
        with patched(shell, "_last_traceback_during_displayhook", False):
            yield
    finally:
        for name, callbacks in ours.items():
            shell.events.callbacks[name][:0] = callbacks
        shell.loop_runner, shell.displayhook.exec_result = runner, result
        shell.execution_count -= uncounted
        payloads.clear_payload()
        for payload in earlier:
            payloads.write_payload(payload, single=False)


def _is_ours(callback: Any) -> bool:
    module = getattr(getattr(callback, "func", callback), "__module__", None)
    return str(module).startswith("codeagent_jupyter.")


def _awaited(cell: Any) -> Any:
    """The kernel's own loop is blocked by the turn."""
    results = []

    async def run() -> None:
        results.append(await cell)

    _loop.run(run())
    return results[0]

"""Delivers a browser's messages in the middle of a cell. It uses private names of ipykernel and pyzmq."""

from __future__ import annotations

import asyncio
import secrets
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from .comms import COMM_ID

Delivery: TypeAlias = Callable[..., AbstractContextManager[None]]

# A reloaded page asks here for the state of all widgets, before it draws any.
_WIDGET_CONTROL = "jupyter.widget.control"
_POLL_MILLISECONDS = 10


@dataclass(frozen=True, eq=False)
class _Receiver:
    comm_ids: Collection[str]
    on_queued: Callable[[object], None] | None


_receivers: list[_Receiver] = []
_delivering = ExitStack()


def delivery_for(kernel: Any) -> Delivery | None:
    """Delivers the messages of chosen comms and of all `Work`, on another thread, while a cell blocks.

    Left alone, a click would wait behind the very cell that is waiting for it. All other messages stay
    queued, in order. None if no way works in this kernel and on this thread.
    """
    if _receivers:
        return partial(_deliver_to, None)
    stream = getattr(kernel, "shell_stream", None)
    if stream is None or not getattr(stream, "_recv_callback", None) or not hasattr(kernel, "comm_manager"):
        return None
    if getattr(kernel, "shell_channel_thread", None):
        return partial(_deliver_to, partial(_tap, kernel))
    blocks_the_stream = asyncio._get_running_loop() is getattr(stream.io_loop, "asyncio_loop", stream)
    if blocks_the_stream and hasattr(getattr(kernel, "msg_queue", None), "_queue"):
        return partial(_deliver_to, partial(_pump, kernel))
    return None


@contextmanager
def _deliver_to(
    way: Callable[[], AbstractContextManager[None]] | None,
    comm_ids: Collection[str],
    on_queued: Callable[[object], None] | None = None,
) -> Iterator[None]:
    """`on_queued` gets the id of each cell that joins the queue. Receivers share one reader of the socket."""
    _receivers.append(receiver := _Receiver(comm_ids, on_queued))
    try:
        if way and len(_receivers) == 1:
            _delivering.enter_context(way())
        yield
    finally:
        _receivers.remove(receiver)
        if not _receivers:
            _delivering.close()


class DuringCells:
    """Delivery during each cell from this one on, while `comm_ids` has any. For work in the background."""

    def __init__(self, shell: Any) -> None:
        self.comm_ids: set[str] = set()
        self._kernel = shell.kernel
        self._cell: ExitStack | None = None
        shell.events.register("pre_run_cell", self.begin)
        shell.events.register("post_execute", self._end)

    def begin(self, *_: object) -> None:
        wanted = self.comm_ids and not self._cell and threading.current_thread() is threading.main_thread()
        if wanted and (delivery := delivery_for(self._kernel)):
            self._cell = ExitStack()
            self._cell.enter_context(delivery(self.comm_ids))

    def _end(self) -> None:
        if self._cell and threading.current_thread() is threading.main_thread():
            cell, self._cell = self._cell, None
            cell.close()


@contextmanager
def _tap(kernel: Any) -> Iterator[None]:
    """ipykernel 7 reads the socket on a thread of its own, so filter what that thread reads."""
    stream = kernel.shell_stream
    forward = stream._recv_callback

    def receive(frames: list[Any]) -> Any:
        return None if _deliver(kernel, frames) else forward(frames)

    # One assignment, which the reading thread sees whole. `on_recv` would touch its socket.
    stream._recv_callback = receive
    try:
        yield
    finally:
        stream._recv_callback = forward


@contextmanager
def _pump(kernel: Any) -> Iterator[None]:
    """ipykernel 6 reads the socket on the thread that the cell blocks, so lend it to another.

    The blocked thread cannot do the reading itself: Stop has to arrive while it runs the model's code.
    """
    stream, queued = kernel.shell_stream, kernel.msg_queue._queue
    socket, forward = stream.socket, stream._recv_callback
    held: list[list[Any]] = []
    over = threading.Event()

    def read() -> None:
        while not over.is_set():
            if socket.poll(_POLL_MILLISECONDS):
                frames = socket.recv_multipart(copy=False)
                if not _deliver(kernel, frames):
                    held.append(frames)

    for item in list(queued):
        if item[2] and _deliver(kernel, item[2][0]):
            queued.remove(item)
    # Code that re-enters the kernel's loop, as nest_asyncio does, must not become a second reader.
    stream.stop_on_recv()
    stream.io_loop.remove_handler(socket)
    reader = threading.Thread(target=read, name="codeagent-midcell", daemon=True)
    try:
        reader.start()
        yield
    finally:
        over.set()
        if reader.ident:
            reader.join()
        for frames in held:
            forward(frames)
        stream.io_loop.add_handler(socket, stream._handle_events, stream.io_loop.READ)
        stream.on_recv(forward, copy=False)


def _deliver(kernel: Any, frames: list[Any]) -> bool:
    """Handle a message now if it is one of ours, and say whether it was."""
    session, comms = kernel.session, kernel.comm_manager.comms
    try:
        # Only a look: a message can be verified once, and the kernel has to do that for its own.
        identities, parts = session.feed_identities(frames, copy=False)
        kind = session.unpack(parts[1].bytes)["msg_type"]
        if kind == "execute_request" and secrets.compare_digest(
            session.sign([part.bytes for part in parts[1:5]]), parts[0].bytes
        ):
            cell = session.unpack(parts[3].bytes).get("cellId")
            for on_queued in filter(None, [each.on_queued for each in _receivers]):
                on_queued(cell)
        if kind not in ("comm_open", "comm_msg", "comm_close"):
            return False
        content = session.unpack(parts[4].bytes)
        comm = comms.get(content["comm_id"])
        target = content["target_name"] if kind == "comm_open" else comm.target_name
        is_ours = kind != "comm_open" and (
            any(comm.comm_id in each.comm_ids for each in _receivers)
            or (comm.comm_id == COMM_ID and content["data"]["type"] == "work")
        )
        if target != _WIDGET_CONTROL and not is_ours:
            return False
    except Exception:
        return False
    try:
        message = session.deserialize(parts, content=True, copy=False)
        if kind == "comm_msg":
            # Not `handle_msg`, which fires IPython's events, and those flush the user's figures.
            comm._msg_callback(message)
        else:
            getattr(kernel.comm_manager, kind)(None, identities, message)
    except Exception:
        kernel.log.exception("Could not handle a %s while a cell was running", kind)
    return True

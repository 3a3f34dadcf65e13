"""One turn, from both ends: what the server answers, and what the person at the notebook does."""

import json
import random
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from tests.support.kernel import Cell
from tests.support.model_server import says
from tests.support.turns import assert_paired

from .faults import Fault

_CLOSING = ("That ", "is ", "all.")
_ENDINGS = {"Failed": "failed", "Stopped": "stopped", "KeyboardInterrupt": "stopped"}
_STOP_REASONS = {"done": "ok", "interrupted": "stopped"}


class Turn:
    """`problems` is shared with the server's threads."""

    cell: Cell

    def __init__(
        self,
        number: int,
        make_fault: Callable[[Self], Fault],
        rng: random.Random,
        folder: Path,
        problems: list[str],
    ) -> None:
        self.rng: random.Random = rng
        self.folder, self.problems = folder, problems
        self.hold: threading.Event = threading.Event()
        self.prompt: str = f"This is turn {number}."
        self.fault = make_fault(self)
        self.host: str = rng.choice(self.fault.hosts)
        self.replies: deque[object] = deque(self.fault.replies)
        self.told: list[str] = []
        self.interrupted = False
        self._answered: set[str] = set()

    def reply(self, request: dict[str, Any]) -> object:
        """Called by the server, for every request."""
        messages = request["messages"]
        try:
            assert_paired(request)
        except (AssertionError, IndexError):
            self.problems.append(f"{self.prompt} A request has half of a call and result pair.")
        if not request.get("tools"):
            return says("A summary of the conversation.")
        # A request of a turn that was stopped can arrive late.
        if self.prompt not in json.dumps(messages):
            return says("Too late.")
        for message in reversed(messages):
            if self.prompt in str(message["content"]):
                break
            if message["role"] == "tool":
                self.told.append(message["content"])
        return self.replies.popleft() if self.replies else says(*_CLOSING)

    def play(
        self,
        cell: Cell,
        interrupt: Callable[[], object],
        is_due: Callable[[Self], object] | None,
        delay: float,
    ) -> None:
        """Answer questions until the kernel is idle. `delay` seconds after `is_due(self)`, interrupt."""
        self.cell = cell
        moment: float | None = None

        def is_over() -> object:
            nonlocal moment
            self._answer()
            if moment is None and is_due and is_due(self):
                moment = time.monotonic() + delay
            # This is called about every 50 ms, so the rest is slept.
            if moment and not self.interrupted and (left := moment - time.monotonic()) < 0.05:
                time.sleep(max(left, 0))
                self.interrupted = True
                interrupt()
            # Interrupted in its own code, ipykernel sends no reply.
            return cell.idle and (cell.reply or (self.interrupted and not self.fault.stop_when))

        try:
            cell.wait(is_over)
        finally:
            self.hold.set()

    @property
    def ending(self) -> str:
        if self.host == "in the panel" and (ends := self.cell.events("end")):
            return _STOP_REASONS.get(ends[-1]["stop_reason"], "failed")
        if self.cell.reply and self.cell.status == "ok" and self.host != "in the panel":
            return "ok"
        names: list[str] = [
            output["ename"] for output in self.cell.outputs if output["output_type"] == "error"
        ]
        return _ENDINGS.get(names[-1], names[-1]) if names else "unanswered"

    @property
    def shown(self) -> str:
        return "\n".join(
            [*(data.get("text/plain", "") for data in self.cell.displays), str(self.cell.errors)]
        )

    @property
    def was_answered(self) -> bool:
        return "".join(_CLOSING) in self.shown

    @property
    def fault_happened(self) -> bool:
        fault = self.fault
        if fault.stop_when:
            return self.ending == "stopped"
        told = not fault.told or any(re.search(fault.told, text) for text in self.told)
        return bool(not self.replies and told and re.search(fault.shown, self.shown))

    def _answer(self) -> None:
        for question in self.cell.events("question") if self.fault.answer else ():
            if question["token"] not in self._answered:
                self._answered.add(question["token"])
                offered = [option["id"] for option in question["options"]]
                self.cell.click(
                    self.fault.answer if self.fault.answer in offered else offered[0], "", question
                )

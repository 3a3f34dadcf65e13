"""The soak itself: a kernel, a server, and a user who works through turns, cells and commands."""

import json
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import psutil

from codeagent_jupyter.notebook.comms import RUNNING_TYPE
from tests.support.home import stand_in_home
from tests.support.kernel import Cell, Kernel, kernel_environ
from tests.support.lab_page import LabPage
from tests.support.model_server import ModelServer

from . import levels
from .faults import FAULTS, WINDOW
from .served import ENDINGS, serve_a_call
from .turns import Turn

ORDINARY = next(iter(FAULTS))
# As shares of the turns that follow the first round of faults. Neither lies in a fifth that is compared.
_SHIELDED = ((0.1, 0.2), (0.65, 0.75))
# On a busy machine, the page can be slower to say hello than a turn waits for it.
_WAIT_FOR_WIDGETS = "from codeagent_jupyter.notebook import live\nlive.PATIENCE_SECONDS.update(notebook=60)"
_PATIENTS = """
import pandas as pd
patients = pd.DataFrame({"name": [f"Patient Zq{n}" for n in range(200)], "weight": range(1000, 1200)})
"""


class Broken(Exception):
    """The soak cannot go on."""


class Soak:
    """The first turns have each fault once. After them, faults, interrupts and commands come at random."""

    def __init__(self, scratch: str | Path, seed: int, stopped_at_random: float = 0.25) -> None:
        self.happened = Counter[str]()
        self.problems: list[str] = []
        self.samples: list[levels.Sample] = []
        self.project, self.home, user = (
            Path(scratch).resolve() / name for name in ("project", "home", "user")
        )
        for folder in (self.project / ".codeagent", self.home, user):
            folder.mkdir(parents=True)
        self._environ = stand_in_home(user) | {"CODEAGENT_MAX_CONTEXT_TOKENS": str(WINDOW)}
        self._seed, self._stopped_at_random = seed, stopped_at_random
        self._shielded = False
        self._doing = "Starting."
        self._seconds: dict[str, float] = {}

    def run(self, turns: int) -> Self:
        with ModelServer() as self._server:
            try:
                with self._kernel():
                    for number in range(1, turns + 1):
                        self._step(number, turns)
                    self._finish()
                with self._kernel():
                    self._resume_elsewhere(turns + 1)
            except Broken as error:
                self.problems.append(f"{self._doing} {error}")
        if len(self.samples) >= levels.LEAST_TURNS:
            self.problems += [f"{name}: still rising." for name in levels.still_rising(self.samples)]
        return self

    @contextmanager
    def _kernel(self) -> Iterator[None]:
        with Kernel(self.project, kernel_environ(self.home, self._server) | self._environ) as self._running:
            self._page, self._runner = self._running.connect(widgets=True), self._running.connect()
            self._process = psutil.Process(self._running.manager.provisioner.pid)
            try:
                self._page.run("%load_ext codeagent_jupyter")
                self._lab = LabPage(self._running)
                self._cell(_WAIT_FOR_WIDGETS)
                self._cell(Path(__file__).with_name("inside.py").read_text())
                self._cell("%agent serve")
                yield
            except AssertionError:  # The client has waited for as long as it does.
                raise Broken("It hung." if self._running.manager.is_alive() else "The kernel died.") from None

    def _step(self, number: int, turns: int) -> None:
        # A generator for each turn, so that how one went does not change the next.
        rng = random.Random(f"{self._seed} {number}")
        if number <= len(FAULTS):
            self._turn(number, list(FAULTS)[number - 1], rng)
            if number <= len(ENDINGS):
                self._serve(number, ENDINGS[number - 1], rng)
            return
        share = (number - len(FAULTS)) / (turns - len(FAULTS))
        self._shield(any(start < share <= end for start, end in _SHIELDED))
        name = rng.choice([ORDINARY] * 4 + list(FAULTS))
        self._turn(number, name, rng, at_random=rng.random() < self._stopped_at_random)
        if rng.random() < 0.2:
            self._serve(number, rng.choice(ENDINGS), rng)
        if rng.random() < 0.15:
            rng.choice([self._undo, self._undo, self._compact, self._resume, self._new])()
        elif rng.random() < self._stopped_at_random / 4:
            self._stop_a_command(rng.choice(["compact", "compact", "undo", "status"]), rng.random() * 0.05)

    def _turn(self, number: int, name: str, rng: random.Random, at_random: bool = False) -> None:
        turn = Turn(number, FAULTS[name], rng, self.project, self.problems)
        fault = turn.fault
        headless = turn.host == "headless"
        by_signal = headless or rng.random() < 0.4
        at_random = at_random and not fault.stop_when
        self._doing = f"Turn {number} ({name}; {turn.host}):"
        self._prepare(turn, citations=rng.random() < 0.15)

        began, cell = time.monotonic(), self._start(turn)
        interrupt = self._running.interrupt if by_signal else lambda: cell.tell(type="stop")
        if at_random:
            # Anywhere in the time that this fault last took, so set-up and teardown get their share.
            is_due = (lambda _: cell.messages) if by_signal else (lambda _: cell.widget)
            turn.play(cell, interrupt, is_due, rng.random() * self._seconds[name])
        else:
            turn.play(cell, interrupt, fault.stop_when, rng.random() * 0.05)
            self._seconds[name] = time.monotonic() - began

        self._judge(turn, at_random)
        self.happened[name] += turn.fault_happened
        self.happened[f"Turns {turn.host}"] += 1
        self.happened["Turns with the Shield on"] += self._shielded
        self.happened["Automatic compaction"] += "Compacted the context" in turn.shown
        if turn.interrupted and turn.ending == "stopped":
            self.happened["Stopped by SIGINT" if by_signal else "Stopped by the Stop button"] += 1
            self.happened["Stopped at a random moment"] += at_random
        self._next_cell()

    def _start(self, turn: Turn) -> Any:
        if turn.host == "headless":
            flags = " --mode bypass" if turn.fault.answer != "deny" else ""
            return self._runner.start(f"%%agent{flags}\n{turn.prompt}", allow_stdin=False)
        if turn.host == "in the panel":
            return self._lab.in_panel(turn.prompt)
        start = self._page.start if turn.host == "in the widget" else self._lab.in_cell
        return start(f"%%agent\n{turn.prompt}")

    def _serve(self, number: int, ending: str, rng: random.Random) -> None:
        self._doing = f"A served call after turn {number}, {ending}:"
        self._lab.override = lambda _: None
        problem = serve_a_call(ending, rng, self._lab, self._running.interrupt, self.home, self.project)
        if problem and not (self._shielded and ending == "answered"):
            self.problems.append(f"{self._doing} {problem}")
        self.happened[f"A served call, {ending}"] += not problem
        self._next_cell()
        self.samples.pop()  # There is one for each turn.

    def _prepare(self, turn: Turn, **settings: object) -> None:
        (self.project / "started").unlink(missing_ok=True)
        (self.home / "settings.json").write_text(json.dumps(turn.fault.settings | settings))
        server = self._server
        for kept in (server.replies, server.requests, server.bodies, self._page.cells, self._runner.cells):
            kept.clear()
        self._lab.forget()
        error = turn.fault.page_says

        def refusal(request: dict[str, Any]) -> Any:
            return {"error": error} if error and request["action"] == "insert" else None

        self._lab.override = refusal
        server.script(*[turn.reply] * 100)
        if turn.fault.cell_before:
            self._cell(turn.fault.cell_before)

    def _judge(self, turn: Turn, at_random: bool) -> None:
        cell, cut_short = turn.cell, at_random and turn.interrupted
        # The Shield refuses some of the code, and withholds some of the signs.
        free = cut_short or self._shielded
        endings = {*turn.fault.endings, *["ok"] * self._shielded, *["stopped", "unanswered"] * cut_short}
        # IPython prints a traceback for an interrupt that lands in its own callbacks.
        in_ipython = cut_short and "KeyboardInterrupt" in cell.printed
        checks = {
            f"It ended as {turn.ending}": turn.ending not in endings,
            "The fault did not show": not (free or turn.fault_happened),
            "Part of a reply passed for the answer": turn.ending == "ok" and not (free or turn.was_answered),
            "An error was not foreseen": "unexpectedly" in turn.shown,
            "Text got past the turn's own output": cell.printed and not in_ipython,
            "Its output still says that it runs": any(RUNNING_TYPE in data for data in cell.displays),
            "An input box opened": cell.prompts,
            "A call ran with no approval": (self.project / "denied").exists(),
        }
        for problem in (problem for problem, failed in checks.items() if failed):
            self.problems.append(f"{self._doing} {problem}: {(cell.printed or turn.shown)[-600:]!r}")

    def _next_cell(self) -> None:
        (self.home / "settings.json").unlink(missing_ok=True)
        cell = self._cell("next_cell()")
        if cell.printed != "changed: []\n" or len(cell.displays) != 1:
            raise Broken(f"The next cell gave {cell.outputs!r:.600}")
        tasks = int(cell.displays[0]["text/plain"])
        self.samples.append(levels.measure(self._process, self.project / "children", tasks))

    def _cell(self, code: str, may_say: str = "(?!)", answer: str | None = None) -> Cell:
        """Run a cell that has to succeed, unless its error matches `may_say`."""
        while True:
            cell: Cell = self._lab.in_cell(code)
            if answer:
                cell.click(answer)
            # The kernel aborts what arrives just after an error.
            if cell.finish().status != "aborted":
                break
        if cell.status != "ok" and not re.search(may_say, str(cell.errors)):
            raise Broken(f"`{code[:40]}` failed: {cell.errors!r:.600}")
        return cell

    def _command(self, line: str, sign: str, **options: Any) -> str:
        """What the command says. It counts if that matches `sign`."""
        said = "".join(data["text/plain"] for data in self._cell(f"%agent {line}", **options).displays)
        self.happened[f"`%agent {line.split()[0]}`"] += bool(re.search(sign, said))
        return said

    def _stop_a_command(self, line: str, delay: float) -> None:
        cell = self._lab.in_cell(f"%agent {line}")
        cell.wait(lambda: cell.messages)
        time.sleep(delay)
        self._running.interrupt()
        cell.wait(lambda: cell.idle)
        self.happened["Stopped during a command"] += "Stopped." in str(cell.errors)

    def _undo(self) -> None:
        self._command("undo", "Took back", may_say="Only the last")

    def _compact(self) -> None:
        self._command("compact", "Compacted")

    def _new(self) -> str | None:
        """The id of the session that it leaves, if that was stored."""
        found = re.search(r"resume ([\w-]+)", self._command("new", "new conversation"))
        return found[1] if found else None

    def _resume(self) -> None:
        digest = self._digest()
        if session := self._new():
            self._go_back(session, digest)

    def _go_back(self, session: str, digest: str) -> None:
        self._command(f"resume {session}", "Resumed")
        # Under the Shield, the history is filtered only once the next turn begins.
        if not self._shielded and self._digest() != digest:
            self.problems.append(f"{self._doing} The stored session differs from the live one.")

    def _digest(self) -> str:
        return str(self._cell("print(history_digest())").printed)

    def _shield(self, on: bool) -> None:
        if on and not self._shielded:
            self._cell(_PATIENTS)
            self._command("protect patients", "Shield")
        elif self._shielded and not on:
            self._cell("%agent protect --off", answer="off")
            self._new()
        self._shielded = on

    def _finish(self) -> None:
        self._doing = "At the end:"
        self._shield(False)
        self._compact()
        self._undo()
        self._left = (self._digest(), self._new())  # This ends Scratch's process.
        # Only a leak outlasts this, and a kill takes a moment on a busy machine.
        deadline = time.monotonic() + 30
        while left := levels.alive(self._process, self.project / "children"):
            if time.monotonic() > deadline:
                raise Broken(f"The processes {sorted(left)} still run.")
            time.sleep(0.05)

    def _resume_elsewhere(self, number: int) -> None:
        self._doing = "In a new kernel:"
        digest, session = self._left
        if session:
            self._go_back(session, digest)
        self._turn(number, ORDINARY, random.Random(self._seed))
        self.samples.pop()  # It is of another kernel.

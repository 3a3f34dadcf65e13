import argparse
import json
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from benchmarks.speed.bench import check
from tests.support.home import stand_in_home
from tests.support.kernel import kernel_environ
from tests.support.model_server import ModelServer, calls, says
from tests.support.outside_agent import text_of

from . import __doc__ as summary
from .cases import CASES, Case, Command, Configure, Sort, Step, Turn, UserCell
from .interfaces import INTERFACES, Interface

_CLOSING = "Finished."
_MOST_SUMMARIES = 9
_SETTINGS = {
    "permissions": {"defaultMode": "bypass", "allow": ["WebFetch(domain:127.0.0.1)"]},
    "maxRounds": 1_000,
    "maxContextTokens": 200_000,
}


def cpu_seconds(pids: Sequence[int]) -> float:
    """Of these processes, their descendants, and those that have ended."""
    seconds = 0.0
    for process in (
        each for top in map(psutil.Process, pids) for each in (top, *top.children(recursive=True))
    ):
        with suppress(psutil.Error, OSError):
            ended = process.cpu_times()
            # Linux's clock for another process, since psutil's figure for it moves in steps of 10 ms.
            seconds += time.clock_gettime(~process.pid << 3 | 2) + ended.children_user + ended.children_system
    return seconds


class Driver:
    def __init__(self, interface: Interface, server: ModelServer, site: str, settings: Path) -> None:
        self._interface, self._server, self._site, self._settings = interface, server, site, settings

    def measure(self, case: Case, size: int, timed: int) -> list[float]:
        steps = [Command("new", "new"), *case.steps(size)]
        for step in steps[:-timed]:
            self._do(step)
        clock = [cpu_seconds(self._interface.processes)]
        for step in steps[-timed:]:
            self._do(step)
            clock.append(cpu_seconds(self._interface.processes))
        for step in case.after:
            self._do(step)
        return [after - before for before, after in pairwise(clock)]

    def _do(self, step: Step) -> None:
        page: Any = self._interface.page
        match step:
            case Turn():
                told = self._turn(step)
                is_right = re.search(step.expect, told) and not re.match(r"\w*Error|Denied", told)
                check(bool(is_right), f"{step.calls[-1:]} gave {told[:600]!r}")
            case Configure(settings):
                self._settings.write_text(json.dumps(_SETTINGS | settings))
            case Command(line, expect, reply):
                self._server.script(*[says(reply)] * (_MOST_SUMMARIES if reply else 0))
                said = self._interface.send(f"/{line}", expect)
                check(bool(re.search(expect, said)), f"`{line}` gave {said[-600:]!r}")
                self._server.replies.clear()
            case UserCell(code, replies):
                self._server.script(*[says(_CLOSING)] * replies)
                check(page.in_cell(code).finish().status == "ok", f"The cell {code!r} failed.")
            case Sort(rows):
                sent = [page.client.comm_messages, [cell.outputs for cell in page.client.cells.values()]]
                key, names = re.findall(r"frame_id\W+(\w+)", str(sent))[-1], ["km", "fare", "city"]
                page.tell(
                    type="rows", key=key, start=rows - 20, count=20, column=1, descending=True, names=names
                )
                check(len(page.wait(lambda: page.received("rows"))[0]["rows"]) == 20, "Rows are missing.")

    def _turn(self, turn: Turn) -> str:
        """What the model was told of the last call."""
        made, told = json.loads(json.dumps(turn.calls).replace("SITE", self._site)), ""
        page: Any = self._interface.page
        if outside := self._interface.outside:
            for tool, arguments in made:
                page.forget()
                key = outside.start(tool, **arguments)
                page.wait(lambda: page.events("end"))
                told = text_of(outside.result(key))
            return told
        self._server.requests.clear()
        pieces = re.findall(r"(?s).{1,4}", turn.reply)
        for tool, arguments in made:
            self._server.script(calls(tool, **arguments), *[says(turn.answer)] * bool(turn.answer))
        self._server.script(*[] if turn.replayed else [says(*pieces, _CLOSING)])
        said = self._interface.send("Go on.", _CLOSING)
        is_whole = _CLOSING in said and turn.shows in said
        check(is_whole and not self._server.replies, f"The turn ended with {said[-600:]!r}")
        return str(self._server.tool_results()[-1]) if made else ""


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def driving(name: str) -> Iterator[tuple[Driver, Path]]:
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as server:
        project, home = Path(scratch, "project"), Path(scratch, "home")
        for folder in (project / ".codeagent", home):
            folder.mkdir(parents=True)
        (home / "settings.json").write_text(json.dumps(_SETTINGS))
        environ = kernel_environ(home, server) | stand_in_home(Path(scratch))
        site = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=str(project)))
        threading.Thread(target=site.serve_forever, daemon=True).start()
        with site, INTERFACES[name][0](project, environ) as interface:
            yield (
                Driver(interface, server, f"http://127.0.0.1:{site.server_port}", home / "settings.json"),
                project,
            )
            site.shutdown()


def column(name: str, cases: dict[str, Case]) -> dict[str, str]:
    """The Shield stays on once it is on, so those cases come last."""
    cells = {}
    with driving(name) as (driver, project):
        for work, case in sorted(cases.items(), key=lambda pair: bool(re.search("Shield", pair[0]))):
            if INTERFACES[name][1].issuperset(case.needs):
                rows = work.split("; ")
                runs = [driver.measure(case, case.sizes[at], len(rows)) for at in (0, 0, 0, 1)]
                for row, *small, large in zip(rows, *runs, strict=True):
                    cells[row] = f"{min(small) * 1000:,.0f} / {large * 1000:,.0f}"
                    print(f"{name}, {row}: {cells[row]}", file=sys.stderr)
                for folder in ("src", ".agents"):
                    shutil.rmtree(project / folder, ignore_errors=True)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.features", description=summary)
    parser.add_argument("interfaces", nargs="*", metavar="INTERFACE", help=f"any of {', '.join(INTERFACES)}")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the rows' names")
    options = parser.parse_args()
    if unknown := set(options.interfaces) - INTERFACES.keys():
        parser.error(f"there is no interface `{min(unknown)}`.")
    cases = {work: case for work, case in CASES.items() if re.search(options.only, work)}
    columns = {name: column(name, cases) for name in options.interfaces or INTERFACES}
    print(f"| CPU, in ms | Small / large | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 2)}")
    for work, case in cases.items():
        sizes = f"{case.sizes[0]:,} / {case.sizes[1]:,} {case.unit}"
        for row in work.split("; "):
            print(f"| {row} | {sizes} | {' | '.join(each.get(row, '') for each in columns.values())} |")


if __name__ == "__main__":
    main()

"""The five ways in, each a real process that is driven as its users drive it."""

import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tests.support.kernel import Kernel
from tests.support.lab_page import LabPage
from tests.support.outside_agent import OutsideAgent
from tests.support.terminal import Terminal

_PYTHON = """
import json, sys
from codeagent_jupyter import Agent
agent, answers = Agent(), sys.stdout
for line in map(str.strip, sys.stdin):
    said = agent.command(line[1:]) if line[0] == "/" else agent.run(line).text
    print(json.dumps(said), file=answers, flush=True)
"""


@dataclass(frozen=True)
class Interface:
    """`send` takes a prompt or a `/command`, and a pattern that the answer ends with. It gives the answer."""

    processes: list[int]
    send: Callable[[str, str], str]
    page: LabPage | None = None
    outside: OutsideAgent | None = None


@contextmanager
def _in_lab(how: str, folder: Path, environ: dict[str, str]) -> Iterator[Interface]:
    with Kernel(folder, environ) as kernel, ExitStack() as stack:
        kernel.connect().run("%load_ext codeagent_jupyter")
        page: Any = LabPage(kernel)
        processes, outside = [kernel.manager.provisioner.pid], None
        page.override = lambda request: {"result": {"kept": [1]}} if request["action"] == "keep" else None

        def send(line: str, _: str) -> str:
            page.forget()
            code = f"%agent {line[1:]}" if line[0] == "/" else f"%%agent\n{line}"
            turn = (page.in_panel(line) if how == "panel" else page.in_cell(code)).finish()
            return "".join(data.get("text/plain", "") for data in turn.displays) + str(turn.errors)

        if how == "mcp":
            send("/serve", "")
            outside = stack.enter_context(OutsideAgent(environ["CODEAGENT_HOME"], folder))
            processes.append(outside.process.pid)
        yield Interface(processes, send, page, outside)


@contextmanager
def _terminal(folder: Path, environ: dict[str, str]) -> Iterator[Interface]:
    with Terminal(environ=environ, folder=folder) as terminal:

        def send(line: str, end: str) -> str:
            terminal.ready().raw = ""
            terminal.press(f"{line}\r").wait(lambda: re.search(end, terminal.raw)).ready()
            return str(terminal.raw)

        yield Interface([terminal.process.pid], send)


@contextmanager
def _python(folder: Path, environ: dict[str, str]) -> Iterator[Interface]:
    command, pipe = [sys.executable, "-c", _PYTHON], subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, env=environ, stdin=pipe, stdout=pipe, text=True) as process:

        def send(line: str, _: str) -> str:
            assert process.stdout
            print(line, file=process.stdin, flush=True)
            return str(json.loads(process.stdout.readline()))

        yield Interface([process.pid], send)


INTERFACES: dict[str, tuple[Callable[..., AbstractContextManager[Interface]], set[str]]] = {
    "Magic": (partial(_in_lab, "cell"), {"model", "page", "cell"}),
    "Panel": (partial(_in_lab, "panel"), {"model", "page"}),
    "Terminal": (_terminal, {"model"}),
    "Python": (_python, {"model"}),
    "MCP": (partial(_in_lab, "mcp"), {"page"}),
}

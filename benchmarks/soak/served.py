"""An outside agent's call through `codeagent mcp`, and the ways in which it can be cut short."""

import random
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.support.lab_page import LabPage
from tests.support.outside_agent import OutsideAgent, text_of

from .faults import ENDLESS_CODE, ENDLESS_QUERY, MEAN

ENDINGS = ("answered", "denied", "cancelled", "hung up on", "stopped in the panel", "stopped by SIGINT")

_QUICK: list[tuple[str, dict[str, Any], str]] = [
    ("Query", {"sql": MEAN}, r"49\.5"),
    ("RunPython", {"code": "print('sum', 6 * 7)"}, "sum 42"),
    ("AddCells", {"cells": [{"cell_type": "code", "source": "print('sum', 6 * 7)"}]}, "sum 42"),
]
_ENDLESS: list[tuple[str, dict[str, Any], str]] = [
    ("Query", {"sql": ENDLESS_QUERY}, "(?i)stopped"),
    ("RunPython", {"code": ENDLESS_CODE}, "(?i)stopped"),
    ("AddCells", {"cells": [{"cell_type": "code", "source": ENDLESS_CODE}]}, "(?i)stopped"),
]


def serve_a_call(
    ending: str, rng: random.Random, page: LabPage, interrupt: Callable[[], None], home: Path, folder: Path
) -> str:
    """What went wrong, if anything did."""
    tool, arguments, told = rng.choice(_QUICK if ending == "answered" else _ENDLESS)
    if ending == "denied":
        tool, arguments, told = "Bash", {"command": "touch denied"}, "^Denied"
    page.forget()
    with OutsideAgent(home, folder) as outside:
        key = outside.start(tool, **arguments)
        page.wait(lambda: page.events("tool_started") or page.events("question") or page.events("end"))
        # Half of those that are cut short are still waiting for their answer.
        if page.events("question") and (ending in ("answered", "denied") or rng.random() < 0.5):
            page.click("deny" if ending == "denied" else "allow")
        time.sleep(rng.random() * 0.1)
        if ending == "cancelled":
            outside.cancel(key)
        elif ending == "hung up on":
            outside.hang_up()
        elif ending == "stopped in the panel":
            page.tell(type="stop")
        elif ending == "stopped by SIGINT":
            interrupt()
        page.wait(lambda: page.events("end"))
        if ending in ("cancelled", "hung up on"):
            return ""
        said = text_of(outside.result(key))
    return "" if re.search(told, said) else f"{tool} gave {said[-600:]!r}"

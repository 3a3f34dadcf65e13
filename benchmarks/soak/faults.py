"""What can go wrong in a turn, and how to tell that it did."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tests.support.model_server import Fails, Raw, adds, call, calls, delta, ending, says

if TYPE_CHECKING:
    from .turns import Turn

# Small enough for the conversation to be compacted now and then.
WINDOW = 20_000
HOOK_EVENTS = (
    "UserPromptSubmit",
    "PreToolUse",
    "SubagentStart",
    "SubagentStop",
    "PostToolUse",
    "Usage",
    "Stop",
)
_IN_LAB = ("in a Lab cell", "in the panel")
_WITH_A_HUMAN = (*_IN_LAB, "in the widget")
HOSTS = (*_WITH_A_HUMAN, "headless")
# Each child notes its id, so that one that outlives its shell can be found.
_CHILD = "sleep 600 & echo $! >> children"
_STARTED = "open('started', 'w').close()"
ENDLESS_CODE = f"import time\n{_STARTED}\ntime.sleep(600)"
ENDLESS_QUERY = "SELECT sum(hash(a.i + b.i)) FROM range(10000000) a(i), range(10000000) b(i)"
MEAN = "SELECT avg(amount) FROM orders"


@dataclass
class Fault:
    """`replies` is the model's side, which a closing reply follows if the turn is to end `ok`.

    It has happened once all of them were asked for, the model was `told` a result that matches, and
    the cell has `shown` text that does. The turn is stopped as soon as `stop_when(turn)` is true.
    """

    replies: list[object]
    told: str = ""
    shown: str = ""
    endings: tuple[str, ...] = ("ok",)
    settings: dict[str, object] = field(default_factory=dict)
    cell_before: str = ""
    stop_when: Callable[[Turn], object] | None = None
    answer: str | None = "allow"
    hosts: tuple[str, ...] = HOSTS
    page_says: str = ""
    """The error with which the page refuses to add a cell."""


def _python(code: str, told: str) -> Fault:
    return Fault([calls("RunPython", code=code)], told=told)


def _refusal(status: int) -> Raw:
    return Raw(status, {"error": {"message": "Not now."}}, {"Retry-After": "0"})


def _hook(turn: Turn, shown: str, *, function: str = "", command: str = "", timeout: float = 60) -> Fault:
    event = turn.rng.choice(HOOK_EVENTS)
    # Blocked, the call starts no subagent to ask for a reply.
    below = [] if event == "PreToolUse" else [says("The subagent's answer.")]
    hooks = {event: [{"hooks": [{"command": command, "timeout": timeout}]}]} if command else {}
    cell = f"add_hook({event!r}, {function}, {timeout})" if function else ""
    return Fault(
        [calls("Agent", prompt=turn.prompt), *below], shown=shown, settings={"hooks": hooks}, cell_before=cell
    )


def _stopped(replies: list[object], when: Callable[[Turn], object], **more: Any) -> Fault:
    return Fault(replies, endings=("stopped",), stop_when=when, **more)


def _has_started(turn: Turn) -> bool:
    return (turn.folder / "started").exists()


def _is_in_a_call(turn: Turn) -> bool:
    return bool(turn.cell.events("tool_started"))


def _cut(turn: Turn) -> list[object]:
    half_a_call = delta(
        tool_calls=[{"index": 0, "id": "cut", "function": {"name": "RunPython", "arguments": '{"co'}}]
    )
    return [delta(content="As I was"), turn.rng.choice([half_a_call, b'data: {"choices": [{"ind', b""])]


def _malformed(turn: Turn) -> list[object]:
    lines = [b"data: {not json}\n\n", b"data: \xff\xfe\n\n", b'data: {"choices": 7}\n\n', b"data: [1]\n\n"]
    lines += [b'data: {"error": {"message": "Overloaded"}}\n\n', b"<html>Bad gateway</html>"]
    return [delta(content="So"), turn.rng.choice(lines)]


def _bad_call(turn: Turn) -> list[object]:
    name, arguments = turn.rng.choice(
        [("RunPython", "{'code"), ("RunPython", "[]"), ("RunPython", "{}"), ("Nope", "{}")]
    )
    proposed = delta(
        tool_calls=[{"index": 0, "id": "same", "function": {"name": name, "arguments": arguments}}]
    )
    return [proposed, *ending("tool_calls")]


_FLOODS = (
    "for _i in range(100_000): print('x' * 999)",
    "print('x' * 100_000_000)",
    "import os\nfor _i in range(100): os.write(1, b'line\\n' * 200_000)",
)

# Each is made for a turn, whose `hold` keeps a reply waiting until the turn is over.
FAULTS: dict[str, Callable[[Turn], Fault]] = {
    "None: Python, a file and an answer": lambda turn: Fault(
        [
            calls(
                "RunPython",
                code=f"total = sum(range({turn.rng.randrange(999)}))\nprint('sum', total, 'ab ' * 900)",
            ),
            calls("Write", file_path=f"notes/{turn.rng.randrange(10**9)}.txt", content="A note."),
        ],
        told=r"sum \d",
    ),
    "429": lambda turn: Fault([_refusal(429)] * turn.rng.randint(1, 3)),
    "5xx": lambda turn: Fault(
        [calls("RunPython", code="1"), _refusal(turn.rng.choice([500, 502, 503, 529]))]
    ),
    "5xx until the retries run out": lambda turn: Fault(
        [calls("RunPython", code="1"), *[_refusal(503)] * 6], shown="Not now", endings=("failed",)
    ),
    "A request refused with 400": lambda turn: Fault([Fails(400, "No.")], shown="No\\.", endings=("failed",)),
    "A prompt that the server finds too long": lambda turn: Fault(
        [calls("RunPython", code="1"), Fails(400, f"The maximum context length is {WINDOW} tokens.")],
        endings=("ok", "failed"),
    ),
    # On a busy machine the retry can seem to stall too.
    "A stalled stream": lambda turn: Fault(
        [says(*turn.rng.choice([[], ["Let me"]]), turn.hold)],
        settings={"stallSeconds": 0.5},
        endings=("ok", "failed"),
    ),
    "A cut stream": lambda turn: Fault([_cut(turn)]),
    "A malformed stream": lambda turn: Fault([_malformed(turn)], endings=("ok", "failed")),
    "A malformed call": lambda turn: Fault([_bad_call(turn)], told="^Error"),
    "A denied call": lambda turn: Fault(
        [calls("Bash", command="touch denied")], told="^Denied", answer="deny"
    ),
    "A tool that raises": lambda turn: Fault([calls("raises")], told="the tool broke"),
    "A tool that calls `sys.exit()`": lambda turn: Fault([calls("exits")], told="SystemExit"),
    "Code that raises": lambda turn: _python(
        turn.rng.choice(["1 / 0", "def f(): f()\nf()", "if"]), r"\w+Error"
    ),
    "Code that calls `sys.exit()`": lambda turn: _python("import sys\nsys.exit(3)", "SystemExit|exit"),
    "Code that calls `input()`": lambda turn: _python("input('Name? ')", "cannot read the keyboard"),
    "Code that prints 100 MB": lambda turn: _python(
        f"{turn.rng.choice(_FLOODS)}\nprint('over', 6 * 7)", "over 42"
    ),
    "Bash leaves a child": lambda turn: Fault([calls("Bash", command=_CHILD)], told="Background jobs end"),
    "Bash times out": lambda turn: Fault(
        [calls("Bash", command=f"trap '' TERM; {_CHILD}; wait", timeout=0.1)], told="Stopped after"
    ),
    "A Python hook fails": lambda turn: _hook(
        turn, "raised", function=turn.rng.choice(["hook_raises", "hook_exits"])
    ),
    "A Python hook hangs": lambda turn: _hook(
        turn, "timed out", function=turn.rng.choice(["hook_blocks", "hook_waits"]), timeout=0.05
    ),
    "A command hook fails": lambda turn: _hook(turn, "exit", command="false"),
    "A command hook hangs": lambda turn: _hook(turn, "timed out", command=f"{_CHILD}; wait", timeout=0.1),
    "Query and Stats": lambda turn: Fault(
        [
            calls("Query", sql=turn.rng.choice([MEAN, "SELECT * FROM orders, range(500)"])),
            calls("Stats", sql="SELECT amount, shop FROM orders", method="welch"),
        ],
        told="(?i)welch",
    ),
    "Query or Stats fails": lambda turn: Fault(
        [
            turn.rng.choice(
                [
                    calls("Query", sql="SELECT nothing FROM orders"),
                    calls("Query", sql="DROP TABLE orders"),
                    calls("Stats", sql="SELECT shop FROM orders", method="pearsonr"),
                ]
            )
        ],
        told="^(Error|Denied)",
    ),
    "Scratch dies, and is used again": lambda turn: Fault(
        [
            calls(
                "Scratch",
                code=turn.rng.choice(["import os\nos._exit(3)", "import ctypes\nctypes.string_at(0)"]),
            ),
            calls("Scratch", code="print('rows', len(orders))"),
        ],
        told="rows 100",
    ),
    "Remember": lambda turn: Fault(
        [calls("Remember", text=f"Amounts are in euros, as of rule {turn.rng.randrange(5)}.")],
        told="(?i)note",
    ),
    "ReadPlot, of a plot and of none": lambda turn: Fault(
        [calls("ReadPlot", number=999), calls("ReadPlot")], told="Plot 1 of", cell_before="draw()"
    ),
    "AddCells, whose cell fails": lambda turn: Fault(
        [adds("# Totals", "draw()", turn.rng.choice(["1 / 0", "raise SystemExit", "input()"]))],
        told=r"\w+Error|SystemExit",
        hosts=_IN_LAB,
    ),
    "AddCells, which the page refuses": lambda turn: Fault(
        [adds("1")], told="^Error", hosts=_IN_LAB, page_says="missing"
    ),
    "Stopped in a query": lambda turn: _stopped(
        [calls("Query", sql=ENDLESS_QUERY)], _is_in_a_call, hosts=_WITH_A_HUMAN
    ),
    "Stopped in Scratch": lambda turn: _stopped(
        [calls("Scratch", code="while True: pass")], _is_in_a_call, hosts=_WITH_A_HUMAN
    ),
    "Stopped in an added cell": lambda turn: _stopped([adds(ENDLESS_CODE, "1")], _has_started, hosts=_IN_LAB),
    "Stopped during a reply": lambda turn: _stopped(
        [says("Well, ", turn.hold)], lambda turn: not turn.replies
    ),
    "Stopped at a question": lambda turn: _stopped(
        [calls("Bash", command="touch denied")],
        lambda turn: turn.cell.events("question"),
        answer=None,
        hosts=_WITH_A_HUMAN,
    ),
    "Stopped in endless code": lambda turn: _stopped(
        [
            calls(
                "RunPython",
                code=f"import time\n{_STARTED}\n"
                + turn.rng.choice(["time.sleep(600)", "while True: print(1)"]),
            )
        ],
        _has_started,
    ),
    "Stopped among quick calls": lambda turn: _stopped(
        [
            says(*(call("RunPython", index, code=_STARTED) for index in range(40)), finish="tool_calls"),
            says(turn.hold),
        ],
        _has_started,
        answer="turn",
    ),
    "Stopped in Bash": lambda turn: _stopped(
        [calls("Bash", command=f"{_CHILD}; touch started; wait")], _has_started
    ),
    "Stopped in a subagent's tool": lambda turn: _stopped(
        [calls("Agent", prompt=turn.prompt), calls("never_returns")], _has_started
    ),
}

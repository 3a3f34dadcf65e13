"""The work that is timed. Each case is a function of its size, and the same through every interface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4


@dataclass(frozen=True)
class Turn:
    """A call to each round, and then the reply. What the model is told of the last call matches `expect`.

    `answer` is a subagent's to each call. What the user sees matches `shows`.
    A `replayed` turn asks no model.
    """

    calls: Sequence[tuple[str, dict[str, Any]]] = ()
    expect: str = ""
    reply: str = ""
    answer: str = ""
    shows: str = ""
    replayed: bool = False


@dataclass(frozen=True)
class Command:
    """`reply` is what the model says, if the command asks it."""

    line: str
    expect: str
    reply: str = ""


@dataclass(frozen=True)
class Sort:
    """The last page of the latest table, sorted by a column."""

    rows: int


@dataclass(frozen=True)
class UserCell:
    """`replies` is how many times it asks the model."""

    code: str
    replies: int = 0


@dataclass(frozen=True)
class Configure:
    """Settings on top of the usual ones."""

    settings: dict[str, Any]


Step = Turn | Command | Sort | UserCell | Configure


@dataclass(frozen=True)
class Case:
    """Its last steps are timed, one for each name that it has. It may need a `model` of ours or a `page`.

    The steps `after` it put things back for the next.
    """

    unit: str
    sizes: tuple[int, int]
    steps: Callable[[int], Sequence[Step]]
    needs: tuple[str, ...] = ()
    after: Sequence[Step] = ()


def _call(tool: str, expect: str, /, **arguments: Any) -> Turn:
    return Turn([(tool, arguments)], expect)


def _set_up(code: str) -> Turn:
    imports = "import numpy as np, pandas as pd, pathlib\nrng = np.random.default_rng(0)"
    return _call("RunPython", "ready|Shield", code=f"{imports}\n{code}\nprint('ready')")


def _trips(rows: int) -> Turn:
    city = f"pd.Series(['Lyon', 'Oslo', 'Pune', 'Kobe']).take(rng.integers(4, size={rows})).array"
    return _set_up(
        f"trips = pd.DataFrame(rng.gamma(2, 9, ({rows}, 2)), columns=['km', 'fare'])\ntrips['city'] = {city}"
    )


def _log(lines: int) -> Turn:
    return _set_up(
        f"pathlib.Path('app.log').write_text(''.join(f'{{n}} GET /item 200\\n' for n in range({lines})))"
    )


def _files(count: int) -> Turn:
    write = "pathlib.Path(f'src/{n}.py').write_text('x = 1\\n' * 200 + f'name_{n} = 2')"
    return _set_up(f"pathlib.Path('src').mkdir(exist_ok=True)\nfor n in range({count}): {write}")


def _web_page(rows: int) -> Turn:
    row = "<tr><td>Oslo<td><a href=/a>12.5</a><td>Paid <b>in full</b>"
    return _set_up(f"pathlib.Path('page.html').write_text('<table>' + {row!r} * {rows})")


def _notes(count: int) -> Turn:
    text = "".join(f"- Ward {number} is shut.\n" for number in range(count))
    return _set_up(f"pathlib.Path('.codeagent/memory.md').write_text({text!r})")


def _steps(count: int) -> list[tuple[str, dict[str, Any]]]:
    code = "total = sum(n * n for n in range({0}))\nprint('step', {0}, total)"
    return [("RunPython", {"code": code.format(number)}) for number in range(count)]


def _conversation(turns: int) -> list[Turn]:
    return [Turn([call], "step", _report(1)) for call in _steps(turns)]


def _report(sections: int) -> str:
    section = (
        "## Region {0}\n\nFares rose **{0}%**, while `km` stayed flat. See $x_{0}^2$.\n\n- Oslo\n- Pune\n\n"
        "| city | fare |\n|---|---|\n| Lyon | {0}.5 |\n\n```python\ntrips.groupby('city').head({0})\n```\n\n"
    )
    return "".join(map(section.format, range(sections)))


def _skills(count: int) -> list[Step]:
    text = "---\\nname: s{n}\\ndescription: Checks region {n}.\\n---\\n" + "Compare the fares.\\n" * 50
    code = f"""for n in range({count}):
    (folder := pathlib.Path(f'.agents/skills/s{{n}}')).mkdir(parents=True, exist_ok=True)
    (folder / 'SKILL.md').write_text(f'{text}')"""
    return [_set_up(code), _call("Skill", "Compare", name="s0")]


def _replay(count: int) -> list[Step]:
    turn, file = Turn(_steps(count), "step", _report(1)), f"{uuid4().hex}.yaml"
    recording: list[Step] = [Command(f"record {file}", "yaml"), turn, Command("record off", "(?i)record")]
    return [*recording, Command("new", "new conv"), Command(f"replay {file}", "yaml"), Turn(replayed=True)]


def _cited(numbers: int) -> list[Step]:
    calls = [("RunPython", {"code": f"print([n + 0.25 for n in range(100, {100 + numbers})])"})]
    reply = "".join(f"Zone {n % 9 + 1} paid {n + 100.25}. " for n in range(numbers)) + "All paid 98765.4. "
    return [Configure({"citations": True}), Turn(calls, "cite:", reply, shows="not computed")]


def _hooked(count: int) -> list[Step]:
    hook = {"matcher": "RunPython", "hooks": [{"type": "command", "command": "echo >> hook.log"}]}
    counting = ("RunPython", {"code": "print(len(open('hook.log').read()), 'hooks')"})
    emptying = _set_up("pathlib.Path('hook.log').write_text('')")
    turn = Turn([*_steps(count - 1), counting], rf"\b{count} hooks")
    return [emptying, Configure({"hooks": {"PreToolUse": [hook]}}), turn]


def _team(tasks: int) -> list[Step]:
    code = f"""from codeagent_jupyter import Task, Team
run = Team({{'trips': trips}}).run([Task(f't{{n}}', 'Describe trips.') for n in range({tasks})])
assert all(run[f't{{n}}'].text for n in range({tasks}))"""
    return [_trips(1_000), UserCell(code, tasks)]


_ROWS, _LINES, _MODEL = (1_000, 1_000_000), (100, 200_000), ("model",)
_BY_CITY = _call("Query", "Oslo", sql="SELECT city, avg(fare) FROM trips GROUP BY city")
_PLOT = "import matplotlib.pyplot as plt\nplt.plot(rng.random({}), '.')\nplt.show()"
_PROTECT = Command("protect trips", "Shield")

CASES = {
    "A reply": Case("sections", (2, 400), lambda n: [Turn(reply=_report(n))], _MODEL),
    "Calls in one turn": Case("calls", (3, 100), lambda n: [Turn(_steps(n), "step")]),
    "Printing": Case(
        "lines", _LINES, lambda n: [_call("RunPython", "row 9", code=f"for n in range({n}): print('row', n)")]
    ),
    "A frame shown": Case("rows", _ROWS, lambda n: [_trips(n), _call("RunPython", "fare", code="trips")]),
    "A table sorted": Case(
        "rows",
        _ROWS,
        lambda n: [_trips(n), _call("RunPython", "fare", code="trips"), Sort(n)],
        ("page", "model"),
    ),
    "A plot": Case(
        "points", (100, 100_000), lambda n: [_set_up(""), _call("RunPython", "", code=_PLOT.format(n))]
    ),
    "DescribeData": Case("rows", _ROWS, lambda n: [_trips(n), _call("DescribeData", "fare", name="trips")]),
    "Query": Case("rows", _ROWS, lambda n: [_trips(n), _BY_CITY]),
    "Query, with the Shield": Case("rows", _ROWS, lambda n: [_trips(n), _PROTECT, _BY_CITY]),
    "Stats": Case(
        "rows",
        _ROWS,
        lambda n: [
            _trips(n),
            _call("Stats", "(?i)pearson", sql="SELECT km, fare FROM trips", method="pearsonr"),
        ],
    ),
    "Scratch": Case(
        "rows",
        _ROWS,
        lambda n: [
            _trips(n),
            _call("Scratch", "", code="import pandas"),
            _call("Scratch", "Oslo", code="trips.groupby('city').fare.mean()"),
        ],
    ),
    "Read; Edit": Case(
        "lines",
        _LINES,
        lambda n: [
            _log(n),
            _call("Read", "GET", file_path="app.log", offset=n - 9),
            _call("Edit", "app.log", file_path="app.log", old_string="\n50 GET", new_string="\n50 PUT"),
        ],
    ),
    "Grep": Case(
        "files", (10, 3_000), lambda n: [_files(n), _call("Grep", "7.py", pattern=r"name_7\b", path="src")]
    ),
    "Bash": Case("lines", _LINES, lambda n: [_call("Bash", str(n), command=f"seq {n}")]),
    "WebFetch": Case(
        "table rows", (100, 50_000), lambda n: [_web_page(n), _call("WebFetch", "Oslo", url="SITE/page.html")]
    ),
    "AddCells": Case(
        "cells",
        (1, 20),
        lambda n: [
            _call(
                "AddCells", "step", cells=[{"cell_type": "code", "source": a["code"]} for _, a in _steps(n)]
            )
        ],
        ("page",),
    ),
    "ReadPlot": Case(
        "points",
        (100, 100_000),
        lambda n: [_set_up(""), UserCell(_PLOT.format(n)), _call("ReadPlot", "Plot 1")],
        ("page",),
    ),
    "Remember": Case(
        "notes",
        (1, 200),
        lambda n: [
            _notes(n),
            _call("Remember", "Noted", text="Fares are in euros."),
        ],
        _MODEL,
    ),
    "Skill": Case("skills", (1, 200), _skills, _MODEL),
    "Subagents": Case(
        "subagents",
        (1, 20),
        lambda n: [
            Turn([("Agent", {"prompt": f"Check {at}."}) for at in range(n)], "Sound", answer="Sound.")
        ],
        _MODEL,
    ),
    "A team": Case("tasks", (1, 8), _team, ("cell",)),
    "Calls with a command as a hook": Case("calls", (3, 20), _hooked, after=[Configure({})]),
    "Citations": Case("numbers", (3, 500), _cited, _MODEL, [Configure({})]),
    "A replayed turn": Case("calls", (3, 50), _replay, _MODEL, [Command("replay off", "(?i)model|replay")]),
    "One more turn; `export`; `new`; `resume`; `keep all`; `compact`": Case(
        "turns",
        (3, 100),
        lambda n: [
            *_conversation(n + 1),
            Command("export a.ipynb --no-run --replace", "a.ipynb"),
            Command("new", "new conv"),
            Command("resume", "Resumed"),
            Command("keep all", "(?i)step|cells|kept"),
            Command("compact", "(?i)summar|compact", "The steps added up squares."),
        ],
    ),
    "`undo`": Case(
        "rows",
        _ROWS,
        lambda n: [_trips(n), _call("RunPython", "", code="trips['fare'] *= 2"), Command("undo", "Restored")],
    ),
}

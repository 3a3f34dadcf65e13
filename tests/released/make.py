"""Stores what a user of the installed release would have on disk, for later releases to open.

    python tests/released/make.py tests/released/RELEASE

Run it once, with that release installed, from the root of its checkout. The model is scripted. The
temporary folder is cut from paths and the server's port becomes 8000. Nothing else is touched.
"""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd

URL = "http://127.0.0.1:8000/v1"
SETTINGS = {
    "maxRounds": 30,
    "stallSeconds": 120,
    "sessionStorage": "full",
    "capabilityPolicy": {"net": "deny"},
    "permissions": {
        "defaultMode": "acceptEdits",
        "allow": ["RunPython", "Bash(echo *)"],
        "ask": ["Bash(git push *)"],
        "deny": ["Read(secrets/**)"],
    },
}
PROJECT_SETTINGS = {
    "permissions": {"allow": ["Bash(git status)"]},
    "hooks": {"PreToolUse": [{"matcher": "WebFetch", "hooks": [{"type": "command", "command": "exit 2"}]}]},
    "mcpServers": {"files": {"command": "python", "args": ["server.py"], "disabled": True}},
}
PLOT = "import matplotlib.pyplot as plt\nplt.plot(visits.cost);"
# Each prompt, the calls that the model makes for it, and its answer.
PLAIN = [
    ("How many columns has visits?", [], "Five."),
    (
        "Describe the data.",
        [("DescribeData", {"name": "visits"}), ("DescribeData", {"name": "rates"})],
        "There are 60 visits.",
    ),
    ("What is @visits about, by @notes.txt?", [], "Visits to three wards, in euros."),
    (
        "Total the cost by ward.",
        [
            ("RunPython", {"code": "visits.groupby('Ward').cost.sum()"}),
            ("RunPython", {"code": "import no_such_library"}),
            ("RunPython", {"code": "len(visits[visits.ward == 'renal'])"}),
            ("RunPython", {"code": "totals = visits.groupby('ward').cost.sum()\ntotals"}),
            ("RunPython", {"code": "visits['dear'] = visits.cost > 150\ndear = visits[visits.dear]"}),
            ("RunPython", {"code": "dear.head(3)"}),
            ("RunPython", {"code": "pass"}),
        ],
        "Renal costs the most.",
    ),
    ("Print a lot.", [("RunPython", {"code": "lines = visits.to_csv() * 8\nprint(lines)"})], "Printed."),
    ("Plot the cost.", [("RunPython", {"code": PLOT})], "It rises."),
    (
        "Write it up.",
        [
            ("Read", {"file_path": "notes.txt"}),
            ("Write", {"file_path": "report.md", "content": "# Costs\nRenal is dear.\n"}),
            ("Edit", {"file_path": "report.md", "old_string": "dear", "new_string": "dearest"}),
            ("Glob", {"pattern": "*.md"}),
            ("Grep", {"pattern": "euros", "glob": "*.txt"}),
            ("Bash", {"command": "echo written"}),
            ("WebFetch", {"url": "http://127.0.0.1/"}),
        ],
        "It is in report.md.",
    ),
]
SHIELDED = [
    (
        "Which ward costs the most?",
        [
            ("DescribeData", {"name": "visits"}),
            ("Aggregate", {"name": "visits", "column": "cost", "by": ["ward"]}),
            ("RunPython", {"code": "visits.head()"}),
            ("RunPython", {"code": "mean = visits.cost.mean()\nprint(round(mean, 1))"}),
        ],
        "Renal does.",
    ),
]


def shapes():
    """Values of many kinds, each with how to change it a little."""
    import numpy as np
    import polars as pl
    import pyarrow as pa

    rows = range(80)
    columns = {
        "weight (kg)": [None if n % 9 == 4 else 50 + n / 7 for n in rows],
        "2020": [n * n for n in rows],
        "ward": [None if n == 7 else ("A, east", "B | west", "it's")[n % 3] for n in rows],
        "code": [f"c{n % 20}" if n < 40 else f"c{n % 3}" for n in rows],
        "ok": [n % 4 == 0 for n in rows],
    }
    frame = pd.DataFrame(columns).assign(
        at=pd.date_range("2024-01-01", periods=80, freq="7h", tz="UTC"),
        kind=pd.Categorical(["x", "y"] * 40),
        small=np.arange(80, dtype="float32") / 3,
    )
    other = {**columns, "2020": [*columns["2020"][:50], 7, *columns["2020"][51:]]}
    grouped = frame.groupby(["kind", "ok"], observed=True)[["2020"]].agg(["mean", "max"])
    return {
        "frame": (frame, frame.assign(kind=pd.Categorical(["x", "y"] * 39 + ["x", "x"]))),
        "shuffled": (frame, frame.iloc[::-1]),
        "renamed": (frame, frame.rename(columns={"ok": "fine"})),
        "grouped": (grouped, grouped + 1),
        "series": (frame["weight (kg)"], frame["weight (kg)"].fillna(50)),
        "polar": (pl.DataFrame(columns), pl.DataFrame(other)),
        "arrow": (pa.table(columns), pa.table(other)),
        "array": (np.arange(6.0).reshape(2, 3), np.ones((2, 3))),
        "names": (["Ada", "Bo"], ["Ada", "Cy"]),
        "price": (100, 110),
    }


def variables():
    """Also writes the one file that the turns read."""
    Path("notes.txt").write_bytes(b"Costs are in euros.\n")
    rows = range(60)
    visits = pd.DataFrame(
        {
            "mrn": [f"MRN-{7301 + 13 * n}" for n in rows],
            "ward": [("Cardiac", "Neuro", "Renal")[n % 3] for n in rows],
            "age": [20 + n * 7 % 61 for n in rows],
            "cost": [100.25 + 1.5 * n for n in rows],
            "admitted": pd.date_range("2024-01-01", periods=60),
        }
    )
    return {"visits": visits, "rates": {"Cardiac": 1.2, "Renal": 1.5}}


def make(out, home, project, server):
    from codeagent_jupyter.config.files import read_settings

    from codeagent_jupyter import Agent, Answer, Task, Team
    from tests.support.model_server import calls, says

    def store(source, name):
        text = source.read_text(encoding="utf-8").replace(str(project.parent), "")
        (out / name).write_text(text.replace(server.url, URL), encoding="utf-8")

    (home / "settings.json").write_text(json.dumps(SETTINGS, indent=2) + "\n")
    (project / ".codeagent/settings.json").write_text(json.dumps(PROJECT_SETTINGS, indent=2) + "\n")
    store(home / "settings.json", "settings.json")
    store(project / ".codeagent/settings.json", "project-settings.json")
    Agent(on_question=lambda question, _: question.options[0].id).command("trust")
    # The trust file is a digest of a text with the project's path in it, so that text is stored.
    layer = read_settings(project / ".codeagent/settings.json")
    (covered := home / "covered").write_text(json.dumps([[layer.source, layer.values]], sort_keys=True))
    assert hashlib.sha256(covered.read_bytes()).hexdigest() == next((home / "trust").iterdir()).read_text()
    store(covered, "trusted.txt")

    card = [Answer("server", server.url), Answer("name", "scripted"), Answer("none")]
    server.script(says("Hello."))
    Agent(session_storage="none", on_question=lambda *_: card.pop(0)).run("Hello")
    store(home / "providers.json", "providers.json")
    os.environ.update(server.environ)

    server.script(calls("SendMessage", to="all", text="Costs are in euros."), says("60 rows, in Zürich."))
    server.script(calls("Bash", command="git fetch"), says("It was refused."))
    tasks = [Task("count", "Count."), Task("push", "Push.", ["count"]), Task("report", "Report.", ["push"])]
    Team(variables(), agent=Agent(), workers=1).run(tasks)
    shutil.copyfile(*(home / "teams").rglob("*.sqlite"), out / "board.sqlite")

    agent = Agent(namespace={name: value for name, (value, _) in shapes().items()})
    agent.command("record shapes.yaml")
    for name in shapes():
        for tool, arguments in [("DescribeData", {"name": name}), ("RunPython", {"code": name})]:
            agent.command("new")
            server.script(calls(tool, **arguments), says("Seen."))
            agent.run(f"{tool} {name}")
    store(project / "shapes.yaml", "recording-shapes.yaml")

    artifacts, seen = [], []
    server.script(calls("RunPython", code="1 + 1"), says("No."))
    Agent(ask=["RunPython"], on_question=lambda _, preview: seen.append(preview)).run("Add.")
    for name, command, turns in [("plain", "", PLAIN), ("shielded", "protect visits", SHIELDED)]:
        shutil.rmtree(home / "sessions", ignore_errors=True)
        agent = Agent(namespace=variables())
        for line in filter(None, [command, f"record {name}.yaml"]):
            agent.command(line)
        for prompt, made, answer in turns:
            server.script(*(calls(tool, **arguments) for tool, arguments in made), says(answer))
            artifacts += agent.run(prompt).artifacts
        agent.close()
        store(project / f"{name}.yaml", f"recording-{name}.yaml")
        store(*(home / "sessions").rglob("*.jsonl"), f"session-{name}.jsonl")
    artifacts += [preview.view for preview in seen]
    one_of_each = {each["kind"]: each for each in reversed(artifacts)}
    (out / "artifacts.json").write_text(json.dumps(one_of_each) + "\n")


if __name__ == "__main__":
    sys.path.insert(0, os.getcwd())
    from tests.support.model_server import ModelServer

    out = Path(sys.argv[1]).resolve()
    out.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        home, project = Path(folder).resolve() / "home", Path(folder).resolve() / "project"
        (project / ".codeagent").mkdir(parents=True)
        home.mkdir()
        kept = {"PATH": os.environ["PATH"], "HOME": str(home), "CODEAGENT_HOME": str(home)}
        os.environ.clear()
        os.environ.update(kept)
        os.chdir(project)
        make(out, home, project, server)

"""The audit report: one HTML page, with no script and nothing to fetch, for whoever approves the Shield."""

from __future__ import annotations

import html
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from ..core.shield_policy import CLASSES, EVERYTHING
from ..core.text import counted
from .audit import FILE_BYTES, LogContents, LogRecord
from .disclosure.computed import DOMINANT_SHARE

_STYLE = """
body{font:15px/1.5 system-ui,sans-serif;color:#1b1b1b;background:#fff;max-width:56em;margin:2em auto;
padding:0 1em;overflow-wrap:anywhere}
h1{margin-bottom:0}h2{margin-top:1.8em;border-bottom:1px solid #999}h3{font-size:1em;margin:1.2em 0 .3em}
h2,h3{break-after:avoid}tr,li{break-inside:avoid}p{margin:.5em 0}
table{border-collapse:collapse;margin:.5em 0}thead th,tbody th{background:#f2f2f2}
th,td{border:1px solid #bbb;padding:.2em .6em;text-align:left;vertical-align:top}
th{overflow-wrap:normal}time{white-space:nowrap}.scope td{min-width:6em}
pre{font:13px/1.4 ui-monospace,monospace;white-space:pre-wrap;margin:.4em 0}
article{border-left:3px solid #bbb;padding-left:1em}.call table{font:13px/1.4 ui-monospace,monospace}
.asked{background:#f2f2f2;padding:.4em .6em}.warning{border:2px solid #a33;padding:.5em .8em}
@media print{body{font-size:10pt;margin:0;max-width:none}}
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_COUNTING = {
    "key": "A person may have many rows",
    "rows": "Each row counts as one person",
    "lost": "Its person key is gone, so no figure is released",
    "none": "No people can be counted, so no figure is released",
}
_BOUNDARIES = {
    "input": "Protected values in a prompt or attachment",
    "ingress": "A call that may upload data or reach into the Shield",
    "egress": "Protected values in a tool's result",
    "output": "Protected values in a reply",
}
_ACTIONS = {"redact": "Removed", "ask": "The user is asked", "block": "Blocked"}
_RULES = (
    "The output of code that could have reached protected data goes to the user, and not to the model.",
    "Figures come only from Query, Stats, Aggregate and DescribeData, which the kernel checks. They give "
    "no rows, and whatever cannot be checked is refused.",
    "Each figure rests on at least k people. For a yes or no, each side has none or at least k.",
    f"A sum or mean is held back if two people make up {DOMINANT_SHARE:.0%} of it or more.",
    "A minimum, a maximum or an outer quantile is replaced by the k-th person's value.",
    "A label is shared by at least k people, and is never an identifier.",
    "No figure is given over a set of people that differs by fewer than k from one already released.",
    "A column that code computed from other people's rows gives figures only if what went into it would.",
    "A statistical model has at least 10 residual degrees of freedom, and no term for fewer than k people.",
    "A fit can tell how many rows lack a value, even if fewer than k do. DescribeData's counts are rounded.",
    "Prompts, replies and every request are also searched for identifiers and rows.",
)
_AS_SENT = (
    "Each call is followed by the text that the model was given. Calls on data that was not protected are "
    "here too, and may have rows."
)
_LIMITS = (
    "It lists what the Shield let through, which may be more than arrived: a turn can fail or be stopped, "
    "and a long result is cut to fit the model.",
    "The model also got these, which are not listed: prompts and attachments, the names, types and sizes of "
    "variables and columns, whether code failed and its masked error, and output that was not withheld. The "
    "project's stored sessions hold them, unless storing is turned off.",
    "It knows nothing from before the Shield was first turned on here, and of requests without the Shield it "
    "knows only where they went.",
    "The rules above are those of the release that made this page, and the log may be older.",
    "It covers one user's kernels in this project folder. Other users and other machines have logs of their "
    "own, and so does a renamed folder that only settings protected.",
    "Approved code runs with the user's rights. What it, a hook or another program sends elsewhere is not "
    "seen, and neither is what the model's provider does with a request.",
    "The log is an ordinary file, which the user or their code can change or delete. It is not signed.",
    "Subtraction is followed between pairs of figures and along a total's parts, not through every "
    "combination, and not between projects, users or machines.",
    "The rules are disclosure control, and not differential privacy. The manual's page on the Data Shield "
    "lists what remains possible.",
)


class _Html(str):
    """Markup of ours. Any other string is escaped where it is put into the page."""


def page(log: LogContents, project: str, version: str, now: datetime) -> str:
    of = {kind: list(group) for kind, group in itertools.groupby(sorted(log.records, key=_kind), _kind)}
    figures, refusals, requests = (of.get(kind, []) for kind in ("figures", "refusal", "request"))
    by_hand, exempt = ([r for r in of.get("release", []) if r["by"] == by] for by in ("user", "policy"))
    decisions = of.get("decision", [])
    let_through = [
        r for r in decisions if r["action"] == "released by you" and not r["subject"].startswith("result of")
    ]
    blocked = [r for r in decisions if r["action"] == "blocked"]
    changes = [r for r in decisions if r["boundary"] == "policy"]
    unshielded = sum(r["shield"] == "off" for r in requests)
    summary = {
        "Project": project,
        "Period": _join(_time(log.records[0]), " to ", _time(log.records[-1])),
        "Requests to a model": f"{len(requests) - unshielded:,} with the Shield, {unshielded:,} without",
        "Checked results released": f"{len(figures):,}",
        "Refusals": f"{len(refusals) + len(blocked):,}",
        "Released by the user, unchecked": f"{len(by_hand) + len(let_through):,}",
        "Results of exempt tools, unchecked": f"{len(exempt):,}",
    }
    made = f"Made on {now:%Y-%m-%d at %H:%M} by codeagent-jupyter {version}. "
    body = [
        _tag("h1", "Data Shield report"),
        _tag("p", f"{made}Times are in the zone of the machine that made it, now UTC{now:%z}."),
        *(_tag("p", _tag("b", "Incomplete. "), gap, kind="warning") for gap in _gaps(log)),
        _facts(summary),
        *_section("What was protected", _scopes(of.get("scope", []))),
        *_section("Changes to the protection", _decisions(changes)),
        *_section("The rules", [_list(_RULES)]),
        *_section("Where requests went", _endpoints(requests)),
        *_section("Released by the user", [*map(_release, by_hand), *_decisions(let_through)]),
        *(_section("Results of exempt tools", map(_release, exempt)) if exempt else ()),
        *_section(
            "Figures that were released", [_tag("p", _AS_SENT), *map(_call, figures)] if figures else []
        ),
        *_section("Refusals", [*map(_call, refusals), *_decisions(blocked)]),
        *_section("All decisions, counted", _counts(decisions)),
        *_section("What this report cannot show", [_list(_LIMITS)]),
    ]
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>Data Shield report</title><style>{_STYLE}</style>"
    )
    lines = "\n".join(body)
    return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{lines}\n</body></html>\n'


def _gaps(log: LogContents) -> Iterator[str]:
    if log.is_cut:
        yield f"The log keeps its last {FILE_BYTES // 10**6} MB or more, and what came before was dropped."
    if log.missing:
        yield f"{counted(log.missing, 'record')} of the log could not be written or read."


def _scopes(scopes: list[LogRecord]) -> Iterator[_Html]:
    """The first in full, and of each later one what differs. Each kernel notes the same scope anew."""
    known: dict[str, str] = {}
    listed: list[LogRecord] = []
    for scope in scopes:
        facts = _policy_facts(scope["policy"]) | {"Tables": _lines(each["name"] for each in scope["tables"])}
        changed = {name: fact for name, fact in facts.items() if known.get(name) != fact}
        tables = [_protected_table(table) for table in scope["tables"] if table not in listed]
        if changed or tables:
            heading = _tag("h3", "Changed at " if known else "From ", _time(scope))
            details = _table(("Table", "Rows", "Person key", "Columns"), tables) if tables else ""
            yield _tag("article", heading, _facts(changed), details, kind="scope")
        known, listed = facts, scope["tables"]


def _policy_facts(policy: LogRecord) -> dict[str, str]:
    targets = ["every table" if target == EVERYTHING else target for target in policy["protect"]]
    return {
        "Protected": ", ".join(targets),
        "Level": "Strict: only registered copies are read" if policy["strict"] else "Standard",
        "Smallest group, k": f"{policy['k']} people",
        "Pictures": "Sent, unchecked" if policy["images"] else "Not sent",
        **{label: _ACTIONS[policy[key]] for key, label in _BOUNDARIES.items()},
        "Releasing a result by hand": "Not allowed" if policy["egress"] == "block" else "Allowed",
        "Exempt columns": _lines(f"{column} of {table}: {why}" for table, column, why in policy["raw"]),
        "Tools with a policy": _lines(f"{name}: {rule}" for name, rule in policy["tools"].items()),
        "Further patterns": _lines(policy["patterns"]),
        "Reviewing model": policy["reviewer"] or "None",
    }


def _protected_table(table: LogRecord) -> tuple[str, ...]:
    by_class = {cls: [name for name, its in table["columns"].items() if its == cls] for cls in CLASSES}
    columns = [_join(_tag("b", cls), ": ", ", ".join(names)) for cls, names in by_class.items() if names]
    person = _lines(filter(None, [table["person"], _COUNTING[table["counting"]]]))
    rows = "Not counted" if table["rows"] is None else f"{table['rows']:,}"
    return table["name"], rows, person, _lines(reversed(columns))


def _endpoints(requests: list[LogRecord]) -> Iterator[_Html]:
    groups: dict[tuple[str, str, str], list[LogRecord]] = {}
    for each in requests:
        groups.setdefault((each["endpoint"], each["model"], each["shield"]), []).append(each)
    rows = [(*key, f"{len(each):,}", _time(each[0]), _time(each[-1])) for key, each in groups.items()]
    if rows:
        yield _table(("Endpoint", "Model", "Shield", "Requests", "First", "Last"), rows)


def _call(record: LogRecord) -> _Html:
    given = {name: value for name, value in record["arguments"].items() if value not in (None, "", [])}
    asked = [
        _text(value) if name == "sql" else f"{name}: {_text(value)}"
        for name, value in sorted(given.items(), key=lambda pair: pair[0] != "sql")
    ]
    where = record["notebook"] and f", in {record['notebook']}"
    heading = _tag("h3", _time(record), f" {record['tool']}{where}")
    return _tag(
        "article",
        heading,
        _tag("pre", "\n".join(asked), kind="asked"),
        *_as_sent(record["text"]),
        kind="call",
    )


def _release(record: LogRecord) -> _Html:
    heading = _tag("h3", _time(record), f" The result of {record['tool']}")
    return _tag("article", heading, *_as_sent(record["text"]), kind="call")


def _as_sent(text: str) -> Iterator[_Html]:
    """The model's text, whole. Lines that have the same number of ` | ` are laid out as a table."""
    for bars, run in itertools.groupby(text.split("\n"), lambda line: line.count(" | ")):
        lines = list(run)
        if bars and len(lines) > 1:
            yield _table(lines[0].split(" | "), [line.split(" | ") for line in lines[1:]])
        else:
            yield _tag("pre", "\n".join(lines))


def _decisions(decisions: list[LogRecord]) -> Iterator[_Html]:
    rows = [(_time(r), r["action"].replace("you", "the user"), r["subject"], r["detail"]) for r in decisions]
    if rows:
        yield _table(("Time", "Decision", "What", "Detail"), rows)


def _counts(decisions: list[LogRecord]) -> Iterator[_Html]:
    counts = Counter((r["boundary"], r["action"].replace("you", "the user"), r["subject"]) for r in decisions)
    if counts:
        rows = [(*key, f"{count:,}") for key, count in sorted(counts.items())]
        yield _table(("Boundary", "Decision", "What", "Times"), rows)


def _kind(record: LogRecord) -> str:
    return str(record["kind"])


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _time(record: LogRecord) -> _Html:
    return _tag("time", f"{record['time']:%Y-%m-%d %H:%M:%S}")


def _section(title: str, parts: Iterable[_Html]) -> list[_Html]:
    return [_tag("h2", title), *(list(parts) or [_tag("p", "None.")])]


def _facts(facts: dict[str, str]) -> _Html:
    return _tag("table", *(_tag("tr", _tag("th", name), _tag("td", value)) for name, value in facts.items()))


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> _Html:
    head = _tag("thead", _tag("tr", *(_tag("th", heading) for heading in headings)))
    return _tag("table", head, *(_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows))


def _list(items: Iterable[str]) -> _Html:
    return _tag("ul", *(_tag("li", item) for item in items))


def _lines(lines: Iterable[str]) -> str:
    return _join(*(_tag("div", line) for line in lines)) or "None"


def _tag(name: str, *children: str, kind: str = "") -> _Html:
    attribute = f' class="{kind}"' if kind else ""
    return _Html(f"<{name}{attribute}>{_join(*children)}</{name}>")


def _join(*parts: str) -> _Html:
    return _Html("".join(part if isinstance(part, _Html) else html.escape(part) for part in parts))

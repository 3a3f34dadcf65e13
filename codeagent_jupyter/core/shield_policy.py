"""The `shield` settings block: its form, and how blocks from several places add up."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .errors import SettingsError

EVERYTHING = "*"
# In place of a person key, for a table in which every row is another person.
EACH_ROW = "-"
# The keys that say something of each target.
BY_TARGET = ("columns", "raw", "person")

# Each scale runs from the loosest choice to the tightest. At `ask`, a human can let the data through.
CLASSES = ("open", "measure", "quasi-identifier", "identifier")
TOOL_POLICIES = ("exempt", "scan", "deny")
SAVE_WITHHELD = ("all", "pictures", "none")
BOUNDARIES = {
    "input": ("ask", "redact", "block"),
    "ingress": ("ask", "block"),
    "egress": ("ask", "redact", "block"),
    "output": ("ask", "redact", "block"),
}
# These reach the protected data itself, so exempting one would leave the Shield on in name only.
_NEVER_EXEMPT = (
    *("RunPython", "RunCell", "Bash", "DescribeData", "Aggregate", "Grep", "Glob", "Agent", "Scratch"),
    *("Query", "Stats", "Read", "ReadResult", "ReadNotebook", "Write", "Edit", "EditNotebook", "AddCells"),
    "ReadPlot",
)


@dataclass(frozen=True)
class ShieldPolicy:
    """`columns` gives classes and `raw` gives reasons, each by frame and then by column. `person` gives
    the column by which a frame's people are counted."""

    protect: tuple[str, ...] = ()
    strict: bool = False
    k: int = 5
    columns: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    raw: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    person: Mapping[str, str] = field(default_factory=dict)
    input: str = "redact"
    ingress: str = "ask"
    egress: str = "redact"
    output: str = "redact"
    images: bool = False
    save_withheld: str = "none"
    tools: Mapping[str, str] = field(default_factory=dict)
    patterns: tuple[tuple[str, str], ...] = ()
    scanners: tuple[Callable[..., Any], ...] = ()
    reviewer: str = ""


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _list_of(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(fits, value))


def _mapping_to(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, dict) and all(_is_text(k) and fits(v) for k, v in value.items())


_FORMS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "protect": (_list_of(_is_text), f'a list of variables and paths, or ["{EVERYTHING}"]'),
    "strict": (lambda value: isinstance(value, bool), "true or false"),
    "k": (lambda value: type(value) is int and value >= 2, "a whole number, at least 2"),
    "columns": (
        _mapping_to(_mapping_to(CLASSES.__contains__)),
        f'like {{"FRAME": {{"COLUMN": "CLASS"}}}}, with a class from {", ".join(CLASSES)}',
    ),
    "raw": (_mapping_to(_mapping_to(_is_text)), 'like {"FRAME": {"COLUMN": "the reason"}}'),
    "person": (_mapping_to(_is_text), 'like {"FRAME": "COLUMN"}'),
    **{name: (scale.__contains__, f"one of {', '.join(scale)}") for name, scale in BOUNDARIES.items()},
    "images": (lambda value: isinstance(value, bool), "true or false"),
    "save_withheld": (SAVE_WITHHELD.__contains__, f"one of {', '.join(SAVE_WITHHELD)}"),
    "tools": (_mapping_to(TOOL_POLICIES.__contains__), "a mapping from tools to exempt, scan or deny"),
    "patterns": (_mapping_to(_is_text), "a mapping from labels to regular expressions"),
    "scanners": (_list_of(callable), "a list of Python functions"),
    "reviewer": (_is_text, "a model's name"),
}


def check_block(block: Mapping[str, Any], source: str) -> None:
    """Raise SettingsError for whatever is not understood, since a skipped key would leave data exposed."""
    for key, value in block.items():
        if key not in _FORMS:
            close = difflib.get_close_matches(str(key)[:100], _FORMS, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"Its keys are: {', '.join(_FORMS)}."
            raise SettingsError(f"{source}: shield has no key {key!r:.100}. {advice}")
        fits, form = _FORMS[key]
        if not fits(value):
            raise SettingsError(f"{source}: shield.{key} must be {form}.")
    for tool, policy in block.get("tools", {}).items():
        if policy == "exempt" and tool in _NEVER_EXEMPT:
            raise SettingsError(f"{source}: {tool} can reach the protected data, so it cannot be exempt.")
    for label, pattern in block.get("patterns", {}).items():
        try:
            re.compile(pattern)
        except re.error as error:
            raise SettingsError(f"{source}: the shield pattern {label!r} is malformed: {error}.") from None


def tightening_part(block: Mapping[str, Any]) -> dict[str, Any]:
    """What of a checked block can only protect more, whatever any other block says."""
    part: dict[str, Any] = {}
    for key, value in block.items():
        if key == "columns":
            frames = {frame: _only(classes, "identifier") for frame, classes in value.items()}
            part[key] = {frame: classes for frame, classes in frames.items() if classes}
        elif key == "tools":
            part[key] = _only(value, "deny")
        elif (
            key in ("protect", "strict", "patterns", "scanners")
            or (key == "k" and value >= ShieldPolicy.k)
            or (key == "images" and not value)
            or (key == "save_withheld" and value == "none")
            or (key in BOUNDARIES and value in (getattr(ShieldPolicy, key), "block"))
        ):
            part[key] = value
    return part


def _only(choices: Mapping[str, str], wanted: str) -> dict[str, str]:
    return {name: choice for name, choice in choices.items() if choice == wanted}


def split_target(target: str) -> tuple[str, str]:
    """`con#visits` is one table of a database. For any other target, the table is empty."""
    source, mark, table = target.rpartition("#")
    is_table = mark and (source.isidentifier() or os.path.isfile(source) or "." in os.path.basename(source))
    return (
        (source, table) if is_table and os.sep not in table and not os.path.exists(target) else (target, "")
    )


def turns_on(block: Mapping[str, Any]) -> bool:
    """Whether the block asks for protection, and does not merely tune it."""
    return bool(block.get("protect") or block.get("strict") or block.get("columns"))


def merged(blocks: Iterable[Mapping[str, Any]]) -> ShieldPolicy:
    """Lists add up, and where two blocks disagree the tighter one wins, whichever came later."""
    blocks = list(blocks)

    def given(key: str) -> list[Any]:
        return [block[key] for block in blocks if key in block]

    columns: dict[str, dict[str, str]] = {}
    for frames in given("columns"):
        for frame, classes in frames.items():
            _tighten(columns.setdefault(frame, {}), classes, CLASSES)
    raw: dict[str, dict[str, str]] = {}
    for frames in given("raw"):
        for frame, reasons in frames.items():
            classed = columns.get(frame, {})
            free = {name: why for name, why in reasons.items() if classed.get(name, "open") == "open"}
            raw.setdefault(frame, {}).update(free)
    tools: dict[str, str] = {}
    for policies in given("tools"):
        _tighten(tools, policies, TOOL_POLICIES)
    boundaries: dict[str, Any] = {
        name: max(given(name), key=scale.index, default=getattr(ShieldPolicy, name))
        for name, scale in BOUNDARIES.items()
    }
    protect = [name for names in given("protect") for name in names]
    if not protect and any(given("strict")):
        protect = [EVERYTHING]
    return ShieldPolicy(
        protect=tuple(dict.fromkeys([*protect, *columns])),
        strict=any(given("strict")),
        k=max(given("k"), default=ShieldPolicy.k),
        columns=columns,
        raw=raw,
        person={frame: column for frames in given("person") for frame, column in frames.items()},
        images=min(given("images"), default=False) and not any(given("strict")),
        save_withheld=max(given("save_withheld"), key=SAVE_WITHHELD.index, default="none"),
        tools=tools,
        patterns=tuple(dict.fromkeys(item for patterns in given("patterns") for item in patterns.items())),
        scanners=tuple(dict.fromkeys(scanner for scanners in given("scanners") for scanner in scanners)),
        reviewer=(given("reviewer") or [""])[-1],
        **boundaries,
    )


def _tighten(held: dict[str, str], more: Mapping[str, str], scale: tuple[str, ...]) -> None:
    for name, choice in more.items():
        held[name] = max(choice, held.get(name, choice), key=scale.index)

"""Advice for the mistakes that models make most. It names variables, columns and a column's labels."""

from __future__ import annotations

import builtins
import difflib
import re
from collections.abc import Iterable, Mapping
from importlib.machinery import PathFinder
from typing import Any

from ...core.tools import MayTell
from ...workspace.inspection import column_labels, install_command, library, listing, type_name
from ...workspace.variables import user_variables
from .labels import known_labels

_IMPORTS = {
    "pd": "import pandas as pd",
    "np": "import numpy as np",
    "pl": "import polars as pl",
    "plt": "import matplotlib.pyplot as plt",
    "sns": "import seaborn as sns",
    "px": "import plotly.express as px",
    "Path": "from pathlib import Path",
    **{name: f"import {name}" for name in ("json", "math", "os", "re", "sys", "time", "pandas", "numpy")},
}
_BY_GROUP = (
    "To colour by a text column, draw each group: "
    "`for label, part in frame.groupby(column): plt.scatter(part[x], part[y], label=label)`, "
    "then `plt.legend()`."
)
_BY_MESSAGE = {
    "unexpected keyword argument 'hue'": _BY_GROUP,
    "'c' argument must be a color": _BY_GROUP,
    "asyncio.run() cannot be called": "Use `await` at the top level in place of asyncio.run().",
    "truth value of a Series is ambiguous": "Combine conditions with & and |, each in parentheses.",
}
# Each drops data to get past the error. A capable model is left to find the cause.
_FOR_SMALL_MODELS = {
    "could not convert string to float": "Some values are text. Use only the numeric columns.",
    "agg function failed": "Some columns are text. Select the numeric column before aggregating.",
    "does not support operation": "Some columns are text. Select the numeric column before aggregating.",
    **dict.fromkeys(
        ("SVD did not converge", "contains NaN", "contains inf or nans", "not contain infs or NaNs"),
        "Some values are probably missing. Drop those rows first: `complete = frame.dropna(subset=columns)`.",
    ),
    "with string dtype": "Some columns are text. Select the numeric column before aggregating.",
}
_USUAL = (
    "pandas", "polars", "numpy", "scipy", "statsmodels", "sklearn",
    "matplotlib", "seaborn", "plotly", "altair", "duckdb",
)  # fmt: skip


def install_offer(error: BaseException, namespace: Mapping[str, Any]) -> str:
    """For a package that is missing, also one that a library needed, as pandas does openpyxl."""
    causes = (error, error.__cause__, error.__context__) if isinstance(error, ImportError) else ()
    name = next((each.name for each in causes if isinstance(each, ModuleNotFoundError) and each.name), "")
    if not name.isidentifier() or column_labels(namespace.get(name)):
        return ""
    return (
        f"`{name}` is not installed. Do not swap in another method without the user's word. Unless it is "
        "the user's own module, or only your choice and easy to do without, offer to install it: run "
        f"`{install_command('NAME')}`, with its package's name, in Bash if you have that. The user's "
        "permissions decide. Then run the code again."
    )


def hint(
    error: BaseException, code: str, source: str, namespace: Mapping[str, Any], may_tell: MayTell, lean: bool
) -> str:
    """`source` holds the lines that failed."""
    variables = user_variables(namespace)
    frames = {name: labels for name, value in variables.items() if (labels := column_labels(value))}
    if isinstance(error, SyntaxError):
        return _syntax(code, error.msg)
    if isinstance(error, NameError) and error.name:
        return _name(error.name, variables, frames)
    if isinstance(error, ModuleNotFoundError) and error.name in frames:
        return f"{error.name} is a dataframe, and is already loaded. Do not import it."
    if isinstance(error, ModuleNotFoundError) and lean:
        return f"Do not install it unasked. Run the code again without it. {_installed()}".strip()
    if isinstance(error, FileNotFoundError) and frames and lean:
        return f"Data that is already loaded needs no file. Dataframes: {listing(list(frames), 10)}."
    if isinstance(error, SystemExit):
        return "Do not call exit(): it only ends this code."
    message = " ".join(argument for argument in error.args if type(argument) is str)
    known = _BY_MESSAGE | (_FOR_SMALL_MODELS if lean else {})
    if advice := next((advice for words, advice in known.items() if words in message), ""):
        return advice
    if isinstance(error, AttributeError) and error.name:
        return _attribute(error.name, error.obj, lean)
    if isinstance(error, KeyError) or type_name(error) in ("ColumnNotFoundError", "UndefinedVariableError"):
        if spelled := _label(message, source, variables, may_tell):
            return spelled
        used = [name for name in dict.fromkeys(re.findall(r"\w+", source)) if name in frames]
        return " ".join(_columns(name, frames[name], message) for name in used[:2])
    return ""


def _syntax(code: str, message: str) -> str:
    if code.lstrip().startswith("```"):
        return "Send the code alone, without ``` fences."
    if "\\n" in code and "\n" not in code.strip():
        return "Separate lines with real line breaks, not a backslash and an n."
    if re.search("never closed|unmatched|does not match", message):
        return "Split that line into short steps. Put the result in a variable, then print that variable."
    return ""


def _label(missing: str, source: str, variables: Mapping[str, Any], may_tell: MayTell) -> str:
    """For `.loc["Male"]` after grouping by a column that says "male"."""
    for _, column in re.findall(r"""(['"])(.+?)\1""", source):
        known = known_labels(column, source, variables, may_tell)
        if known and missing not in known.labels and (guess := closest(missing, known.labels)):
            return guess + known.sentence
    return ""


def _name(name: str, variables: Mapping[str, Any], frames: Mapping[str, list[object]]) -> str:
    if name in _IMPORTS:
        return f"Add `{_IMPORTS[name]}` first."
    if owner := next((frame for frame, labels in frames.items() if name in _texts(labels)), None):
        return f"That is a column: write {owner}[{name!r}]."
    known = sorted(variables, key=lambda variable: variable not in frames)
    defined = f"Defined variables: {listing(known, 20)}." if known else "No variables are defined yet."
    return f"{closest(name, [*known, *dir(builtins)])}{defined}"


def _attribute(name: str, owner: object, lean: bool) -> str:
    labels = column_labels(owner) or []
    guess = closest(name, [*_texts(labels), *(member for member in dir(type(owner)) if member[0] != "_")])
    columns = "" if lean else f" Its columns are: {listing(labels, 50)}."
    return f"{guess}This is a {library(owner)} {type_name(owner)}.{columns}" if labels else guess.strip()


def _columns(frame: str, labels: list[object], missing: str) -> str:
    guess = "" if missing in _texts(labels) else closest(missing, _texts(labels))
    return f"{guess}The columns of {frame} are: {listing(labels, 50)}."


def _texts(labels: list[object]) -> list[str]:
    return [label for label in labels if type(label) is str]


def closest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest name, with a space after it, or nothing."""
    by_lower = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower()[:100], by_lower, n=1, cutoff=0.7)
    return f"Did you mean {by_lower[near[0]]!r}? " if near else ""


def _installed() -> str:
    """A sentence that names the usual libraries that are here, or nothing. None of them is imported."""
    found = [name for name in _USUAL if PathFinder.find_spec(name)]
    return f"Installed libraries include: {', '.join(found)}." if found else ""

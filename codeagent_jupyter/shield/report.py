"""What the Shield says about itself, to the user and to the model."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ..core.shield_policy import EVERYTHING
from .state import Shield, as_typed

UNNAMED = (
    "Only the user sees the output, because it may hold rows that are in no dataframe variable. Assign "
    "what you read straight to one, as in `df = pd.read_sql(...)` or `df = lazy.collect()`, and work on that."
)
_MOST_NAMES = 30


def caveats(shield: Shield) -> Iterator[str]:
    """Whatever makes the Shield differ from what the user may take it to be."""
    for target, why in shield.holdings.absent.items():
        what, again = f"`{target}` is protected, but", f"%agent protect {as_typed(target)}"
        if target == EVERYTHING:
            what, again = "A table that `%agent protect` covered is", "%agent protect"
        yield (
            f"{what} not indexed yet: {why}. Until it is loaded, the model gets no output and no file, "
            f"and your prompt cannot be checked for its values. Run the cells that load it. "
            f"If it has changed, run `{again}`. To stop protecting it, add `--off`."
        )
    if shield.unsaved:
        yield f"The Shield lasts only until this kernel ends, since it could not be saved: {shield.unsaved}."
    for frame, reasons in shield.policy.raw.items():
        for column, reason in reasons.items():
            yield f"The column `{column}` of `{frame}` is exempt from the Shield: {reason}"
    for tool, policy in shield.policy.tools.items():
        if policy == "exempt":
            yield f"The results of `{tool}` are exempt from the Shield."
    if shield.policy.images:
        yield "Pictures are sent to the model. The Shield cannot read what is in them."


def briefing(shield: Shield) -> str:
    """For the model: what is protected."""
    latest = shield.holdings.latest.values()
    if shield.policy.strict:
        tables = [
            f"- {held.name}: {held.rows:,} rows: {', '.join(list(held.columns)[:100])}"
            for held in latest
            if held.copy is not None
        ]
        return "\n".join(
            ["Registered for DescribeData and Aggregate:", *(tables[:_MOST_NAMES] or ["nothing"])]
        )
    names = ["every dataframe" if target == EVERYTHING else target for target in shield.policy.protect]
    # Only tables: a text file is often named for the person that it is about.
    inside = [
        os.path.join(os.path.dirname(held.target), held.name)
        for held in latest
        if held.columns and os.path.isdir(held.target) and os.path.isabs(held.target)
    ]
    said = f"The Shield protects: {', '.join([*names, *inside][:_MOST_NAMES])}."
    if shield.holdings.absent:
        frames = [held.name for held in latest if held.columns and not os.path.isabs(held.target)]
        said += f" {not_loaded(shield)} The dataframes: {', '.join(frames[:_MOST_NAMES]) or 'none'}."
    return said


def not_loaded(shield: Shield) -> str:
    """For the model: why it gets nothing, and what ends that."""
    names = ", ".join("a protected table" if each == EVERYTHING else each for each in shield.holdings.absent)
    return (
        f"Only the user sees output and the contents of files until {names or 'the protected data'} is "
        "loaded whole as a dataframe. Load it, or ask the user to. DescribeData and Aggregate still work."
    )

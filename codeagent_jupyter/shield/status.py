"""What the Shield says about itself, to the user and to the model."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ..core.host import as_command
from ..core.shield_policy import EVERYTHING
from .state import Shield, as_typed

_MOST_NAMES = 30


def caveats(shield: Shield) -> Iterator[str]:
    """Whatever makes the Shield differ from what the user may take it to be."""
    for target, why in shield.registry.absent.items():
        what, again = f"`{target}` is protected, but", as_command(f"protect {as_typed(target)}")
        if target == EVERYTHING:
            what, again = f"A table that `{as_command('protect')}` covered is", as_command("protect")
        yield (
            f"{what} not loaded yet: {why}. Until it is, the model gets no cell and no file, "
            "and your prompt cannot be checked for its values. Run the cells that load it. "
            f"If it has changed, run `{again}`. To stop protecting it, add `--off`."
        )
    for target, why in shield.registry.unscanned.items():
        yield f"`{target}` is protected, but your prompts cannot be checked for all of its values: {why}."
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
    """For the model: what is protected, and by which column its people are counted."""
    policy, lines = shield.policy, []
    for name, entry in shield.registry.entries.items():
        # Only tables: a text file is often named for the person that it is about.
        if (table := entry.table).columns and name not in shield.registry.made:
            if os.path.isabs(entry.target) and table.rows is not None:
                name = os.path.join(os.path.dirname(entry.target), name)
            line = f"- {name}" + (f", people by {table.person}" if table.counting == "key" else "")
            lines.append(line + (f": {', '.join(list(table.columns)[:100])}" if policy.strict else ""))
    if policy.strict:
        return "\n".join(
            ["Registered for Query, Stats and DescribeData:", *(lines[:_MOST_NAMES] or ["nothing"])]
        )
    names = ["every dataframe" if target == EVERYTHING else target for target in policy.protect]
    said = f"The Shield protects {', '.join(names[:_MOST_NAMES])}, and all that is made from that."
    lines = [line for line in lines if line[2:] not in names and (", people" in line or os.sep in line)]
    return "\n".join(
        filter(None, [said, *lines[:_MOST_NAMES], not_loaded(shield) if shield.registry.absent else ""])
    )


def not_loaded(shield: Shield) -> str:
    """For the model: why it gets nothing, and what ends that."""
    names = ", ".join("a protected table" if each == EVERYTHING else each for each in shield.registry.absent)
    return (
        f"Only the user sees cells and the contents of files until {names or 'the protected data'} is "
        "loaded whole. Load it, or ask the user to."
    )

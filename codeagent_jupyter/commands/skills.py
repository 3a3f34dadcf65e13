"""The `skills` command."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..turn.reporter import Reporter
from .markdown import bullets, code, plain

if TYPE_CHECKING:
    from ..agent import Agent

_ORIGINS = {"user": "yours", "project": "this project's", "shipped": "built in"}


async def skills(_: str, agent: Agent, reporter: Reporter) -> str:
    library, name = agent.library(agent.settings()), agent.skill_files.name
    scrub = agent.guard.scrub
    lines = [
        *(
            f"{code('/' + skill.name)} ({_ORIGINS[skill.origin]}): {plain(scrub(skill.description))}"
            for skill in library.skills.values()
        ),
        *(f"**Standing instructions:** {code(name(path))}" for path in library.standing),
        *(f"**Skipped** {code(name(path))}: {plain(reason)}." for path, reason in library.skipped.items()),
    ]
    if not lines:
        return "There are no skills."
    return f"To use a skill, start a prompt with its name.\n\n{bullets(lines)}"

"""What the panel says of the agent: its header, and the commands that it completes."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ...commands.policy import MEANINGS
from ...commands.table import COMMANDS
from ...core.errors import AgentError
from ...sessions.journal import from_line
from ...sessions.tree import Tree

if TYPE_CHECKING:
    from ...agent import Agent


def header(agent: Agent) -> dict[str, Any] | None:
    """None while the settings are faulty. The next turn says how."""
    with suppress(AgentError):
        settings = agent.settings()
        return {
            "model": agent.guard.redact(agent.connections.name(settings)),
            "mode": settings.mode,
            "shield": agent.guard.next_level(settings),
            "context_left": agent.conversation.context_left,
            "cost": _cost(agent.conversation.session.tree),
        }
    return None


def commands(agent: Agent) -> list[dict[str, Any]]:
    meanings = {name: command.help for name, command in COMMANDS.items()}
    skills, modes = {}, list(MEANINGS)
    with suppress(AgentError):
        modes = (settings := agent.settings()).allowed_modes
        skills = {
            n: each.description for n, each in agent.library(settings).skills.items() if n not in meanings
        }
    meanings |= skills | {f"mode {mode}": MEANINGS[mode] for mode in modes}
    return [
        {"text": f"/{name}", "detail": about.replace("`", "")[:200], "skill": name in skills}
        for name, about in meanings.items()
    ]


def _cost(tree: Tree) -> float | None:
    """Of every turn, also those set aside. A turn's last event has its usage."""
    costs = [_cost_in(node.shown[-1]) for node in tree.nodes.values() if node.shown]
    return None if None in costs else sum(filter(None, costs))


@lru_cache(maxsize=10_000)  # Each turn asks twice about all the turns before it.
def _cost_in(line: bytes) -> float | None:
    usage = from_line(line)["event"].get("usage")
    cost = usage.get("cost") if isinstance(usage, dict) else 0
    return cost if isinstance(cost, int | float) else None

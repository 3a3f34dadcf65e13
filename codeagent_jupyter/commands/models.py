"""`%agent model` and `%agent setup`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.host import as_command
from ..core.model import Model
from ..core.settings import Layer
from ..turn.reporter import Reporter
from .markdown import code, plain

if TYPE_CHECKING:
    from ..agent import Agent


async def model(name: str, agent: Agent, reporter: Reporter) -> str:
    if not name:
        return plain(agent.connections.describe(agent.settings()))
    # Connect first, so that a model that cannot start does not replace one that works.
    connected = await agent.connections.connect(
        agent.settings(Layer(as_command("model"), {"model": name})), reporter
    )
    agent.configuration.set("model", name, as_command("model"))
    return _now(connected)


async def setup(_: str, agent: Agent, reporter: Reporter) -> str:
    from ..providers.form import Cancelled

    settings = agent.settings()
    try:
        chosen, connected = await agent.connections.set_up(settings, reporter)
    except Cancelled:
        if not reporter.interactive:
            raise
        return "The model is as it was."
    if not (settings.model.strip() or settings.base_url.strip()):
        return _now(connected)
    for name, value in chosen.values.items():
        agent.configuration.set(name, value, chosen.source)
    if "model" in agent.own_settings.values:
        return "The choice is saved. This agent keeps the model that it was made with."
    source = plain(settings.source("model"))
    return _now(connected) + ("" if source == chosen.source else f" After a restart, {source} decides again.")


def _now(connected: Model) -> str:
    return f"The model is now {code(connected.info.name)}, at {code(connected.info.endpoint)}."

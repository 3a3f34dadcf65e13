"""`%agent model`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.settings import Layer
from ..turn.reporter import Reporter
from .markdown import code, plain

if TYPE_CHECKING:
    from ..agent import Agent

_SOURCE = "%agent model"


async def model(name: str, agent: Agent, reporter: Reporter) -> str:
    if not name:
        return plain(agent.connections.describe(agent.settings()))
    # Connect first, so that a model that cannot start does not replace one that works.
    connected = await agent.connections.connect(agent.settings(Layer(_SOURCE, {"model": name})), reporter)
    agent.configuration.set("model", name, _SOURCE)
    return f"The model is now {code(connected.info.name)}, at {code(connected.info.endpoint)}."

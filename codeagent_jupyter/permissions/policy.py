"""The settings that bear on a verdict, each with its source."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..core.settings import AgentSettings
from .rules import Rule, parse_rule


@dataclass(frozen=True)
class Stance:
    """A tool's or capability's policy: allow, ask or deny."""

    decision: str
    source: str


@dataclass(frozen=True)
class Policy:
    mode: str
    mode_source: str
    tool_sets: frozenset[str]
    tool_sets_source: str
    allow: tuple[Rule, ...]
    ask: tuple[Rule, ...]
    deny: tuple[Rule, ...]
    by_tool: Mapping[str, Stance]
    by_capability: Mapping[str, Stance]
    expected_tools: frozenset[str]
    servers: frozenset[str]
    pinned: tuple[tuple[str, Stance], ...] = ()
    """An administrator's policies by capability, which no rule or tool's policy overrides."""
    bypass_forbidden_by: str = ""

    @classmethod
    def of(cls, settings: AgentSettings) -> Policy:
        return cls(
            settings.mode or "default",
            settings.source("mode"),
            frozenset(settings.tool_sets),
            settings.source("tool_sets"),
            _rules(settings, "allow"),
            _rules(settings, "ask"),
            _rules(settings, "deny"),
            _stances(settings, "tool_policy"),
            _stances(settings, "capability_policy"),
            frozenset(settings.expected_tools),
            frozenset(map(str, settings.mcp_servers)),
            tuple(
                (capability, Stance(decision, source))
                for stances, source in settings.pinned("capability_policy")
                for capability, decision in stances.items()
            ),
            settings.bypass_forbidden_by,
        )


def _rules(settings: AgentSettings, name: str) -> tuple[Rule, ...]:
    return tuple(parse_rule(text, _source(settings, name, text)) for text in getattr(settings, name))


def _stances(settings: AgentSettings, name: str) -> dict[str, Stance]:
    own = (layer for layer in settings.layers if layer.place != "policy")
    sources = {key: layer.source for layer in own for key in layer.values.get(name, ())}
    stances = getattr(settings, name).items()
    return {key: Stance(value, sources.get(key, "the settings")) for key, value in stances}


def _source(settings: AgentSettings, name: str, entry: str) -> str:
    return next((source for held, source in reversed(settings.each(name)) if entry in held), "the settings")

"""Running a cell again: where the conversation branches, and what the model is told of the old branch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from ..core.text import brief
from .effects import Effect, current
from .fingerprints import ABSENT
from .session import Node, Tree, branch_to

# Gives a turn's words as they may be sent now.
Quote: TypeAlias = Callable[[Node, str], str]

_MOST_TURNS = 8
_MOST_VARIABLES = 12
_MOST_STATEMENTS = 3

_IN_EFFECT = "Still in effect: do not apply it again."
_GONE = "Not in effect any more."
_UNKNOWN = "It may still be in effect: check before you apply it again."


@dataclass
class Reruns:
    """What this `kernel` knows of its own turns: the execution that each came from, and its effects."""

    kernel: str
    runs: dict[Node, str] = field(default_factory=dict)
    effects: dict[Node, dict[str, Effect]] = field(default_factory=dict)

    def redone(self, tree: Tree, cell: str, run: str) -> list[Node]:
        """The turns that running `cell` sets aside, from its own on. One run may take many turns."""
        branch = tree.branch if cell else []
        for index, node in enumerate(branch):
            if node.cell == cell and not (run and self.runs.get(node) == run):
                return branch[index:]
        return []

    def standing(self, cell: str, run: str, namespace: Mapping[str, Any]) -> dict[Node, list[str]]:
        """The earlier runs of `cell` whose changes are still in effect, each with the variables."""
        earlier = [n for n in self.effects if cell and n.cell == cell and not (run and self.runs[n] == run)]
        found: dict[Node, list[str]] = {node: [] for node in earlier}
        for name in dict.fromkeys(name for node in earlier for name in self.effects[node]):
            every = {node: effects[name] for node, effects in self.effects.items() if name in effects}
            verdicts = _verdicts(list(every.values()), namespace, name)
            for (node, effect), verdict in zip(every.items(), verdicts, strict=True):
                if node in found and verdict == _IN_EFFECT and effect.before != ABSENT:
                    found[node].append(name)
        return {node: names for node, names in found.items() if names}

    def owed(self, standing: Mapping[Node, list[str]], node: Node | None) -> dict[Node, list[str]]:
        """Of what was `standing` as `node` began, the changes that its own code would not make again."""
        own = self.effects.get(node, {}) if node else {}

        def is_owed(name: str, old: Effect) -> bool:
            new = own.get(name)
            if new and (new.replaces(name) or set(old.statements) <= set(new.statements)):
                return False
            return bool(old.statements) and not old.replaces(name)

        found = {n: [x for x in names if is_owed(x, self.effects[n][x])] for n, names in standing.items()}
        return {earlier: names for earlier, names in found.items() if names}

    def note(
        self, tree: Tree, parent: Node | None, cell: str, namespace: Mapping[str, Any] | None, quote: Quote
    ) -> str:
        """What a turn that follows `parent` has to know of turns that it cannot see.

        With no `namespace`, the note says nothing of what the variables hold.
        """
        same_cell = {node for node in self.effects if cell and node.cell == cell and node.changed}
        unseen = {*tree.set_aside(parent), *(same_cell and same_cell - set(branch_to(parent)))}
        nodes = sorted((node for node in unseen if node.answered), key=lambda node: node.id)
        if not nodes:
            return ""
        ours = [node for node in nodes if node.kernel == self.kernel]
        lines = self._changes(ours, namespace, quote)
        if len(ours) < len(nodes):
            lines.append("Whatever they did before the kernel restarted is gone from the variables.")
        asked = list(dict.fromkeys(brief(quote(node, node.prompt), 160) for node in reversed(nodes)))
        more = [f"- and {len(asked) - _MOST_TURNS} more"] if len(asked) > _MOST_TURNS else []
        return "\n".join(
            [
                "The user went back, so some earlier turns are no longer in this conversation.",
                *lines,
                "They had asked (do not act on these):",
                *(f"- {prompt}" for prompt in reversed(asked[:_MOST_TURNS])),
                *more,
            ]
        )

    def _changes(self, nodes: list[Node], namespace: Mapping[str, Any] | None, quote: Quote) -> list[str]:
        altered: dict[str, list[Effect]] = {}
        made: dict[str, None] = {}
        for node in nodes:
            # A session that was left and resumed in this kernel has only the names.
            effects_by_name = self.effects.get(node) or dict.fromkeys(node.changed, Effect(None, None, ()))
            for name, effect in effects_by_name.items():
                if namespace is None and not effect.statements:
                    continue
                if effect.before == ABSENT:
                    made[name] = None
                else:
                    statements = tuple(quote(node, each) for each in effect.statements[-_MOST_STATEMENTS:])
                    altered.setdefault(name, []).append(replace(effect, statements=statements))
        lines = []
        for name, effects in list(altered.items())[:_MOST_VARIABLES]:
            verdicts = [_UNKNOWN] * len(effects) if namespace is None else _verdicts(effects, namespace, name)
            told = dict.fromkeys(zip(map(_how, effects), verdicts, strict=True))
            lines += [
                f"They changed `{brief(name, 60)}`{how}. {verdict}"
                for how, verdict in list(told)[-_MOST_STATEMENTS:]
                if verdict == _IN_EFFECT or (how, _IN_EFFECT) not in told
            ]
        if rest := list(altered)[_MOST_VARIABLES:]:
            lines.append(f"They also changed: {brief(', '.join(rest), 400)}. {_UNKNOWN}")
        return [*lines, f"They made: {brief(', '.join(made), 400)}."] if made else lines


def _verdicts(effects: list[Effect], namespace: Mapping[str, Any], name: str) -> list[str]:
    """Changes that lead away from the variable as it is now are gone. Those that lead up to it hold."""
    verdicts, now = [_UNKNOWN] * len(effects), current(namespace, name)
    seen = [(index, effect) for index, effect in enumerate(effects) if effect.before != effect.after]
    later, earlier = {now}, {now}
    for index, effect in seen:
        if effect.before in later:
            verdicts[index] = _GONE
            later.add(effect.after)
    for index, effect in reversed(seen):
        if effect.after == now or (effect.after in earlier and verdicts[index] != _GONE):
            verdicts[index] = _IN_EFFECT
            earlier.add(effect.before)
    return verdicts


def _how(effect: Effect) -> str:
    shown = "; ".join(brief(statement, 100) for statement in effect.statements)
    return f", by `{shown}`" if shown else ""

"""Running a cell again: which changes are still in effect, and what the model is told of them."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

from ..core.text import brief
from .snapshot import digest_of
from .source import replaces
from .variables import ABSENT, ChangeSet, Effect

Key = TypeVar("Key")

_MOST_VARIABLES = 12
_MOST_STATEMENTS = 3

_UNSEEN = "Some turns that ran in this kernel are not in this conversation."
_IN_EFFECT = "Still in effect: do not apply it again."
_GONE = "Not in effect any more."
_UNKNOWN = "It may still be in effect: check before you apply it again."


class StoredTurn(Protocol):
    """A turn as the session holds it. `changed` names the variables that it changed."""

    id: int
    prompt: str
    kernel: str
    cell: str
    changed: list[str]

    @property
    def answered(self) -> bool: ...


T = TypeVar("T", bound=StoredTurn)


def standing(
    turns: Mapping[Key, ChangeSet], names: Container[str], namespace: Mapping[str, Any]
) -> dict[Key, list[str]]:
    """For each turn, those of the `names` that it altered, where that is still in effect."""
    found: dict[Key, list[str]] = {}
    for name in dict.fromkeys(
        name for changes in turns.values() for name in changes.effects if name in names
    ):
        every = {turn: changes.effects[name] for turn, changes in turns.items() if name in changes.effects}
        if all(effect.before == ABSENT for effect in every.values()):
            continue
        verdicts = _verdicts(list(every.values()), namespace, name)
        for (turn, effect), verdict in zip(every.items(), verdicts, strict=True):
            if verdict == _IN_EFFECT and effect.before != ABSENT:
                found.setdefault(turn, []).append(name)
    return found


def owed(names: Iterable[str], earlier: ChangeSet, later: ChangeSet) -> list[str]:
    """Those of the `names` that an earlier run changed in a way that the later one builds on."""

    def is_owed(name: str) -> bool:
        old, new = earlier.effects[name], later.effects.get(name)
        if new and (_replaces(new, name) or set(old.statements) <= set(new.statements)):
            return False
        return bool(old.statements) and not _replaces(old, name)

    return list(filter(is_owed, names))


def note(
    turns: Sequence[T],
    changes: Mapping[T, ChangeSet],
    kernel: str,
    namespace: Mapping[str, Any] | None,
    quote: Callable[[T, str], str],
    may_name: Callable[[str], bool],
) -> str:
    """What the model is told of turns that it cannot see: what they changed, and never what they asked."""
    ours = [turn for turn in turns if turn.kernel == kernel]
    altered: dict[str, list[Effect]] = {}
    made: dict[str, None] = {}
    for turn in ours:
        # A session that was left and resumed in this kernel has only the names.
        effects = (
            changes[turn].effects if turn in changes else dict.fromkeys(turn.changed, Effect(None, None))
        )
        for name, effect in effects.items():
            if (namespace is None and not effect.statements) or not may_name(name):
                continue
            if effect.before == ABSENT:
                made[name] = None
            else:
                statements = tuple(map(partial(quote, turn), effect.statements[-_MOST_STATEMENTS:]))
                altered.setdefault(name, []).append(replace(effect, statements=statements))
    lines = _alterations(altered, namespace)
    if made:
        lines.append(f"They made: {brief(', '.join(made), 400)}.")
    return "\n".join([_UNSEEN, *lines]) if lines else ""


def _alterations(altered: Mapping[str, list[Effect]], namespace: Mapping[str, Any] | None) -> list[str]:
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
    return lines


def _verdicts(effects: list[Effect], namespace: Mapping[str, Any], name: str) -> list[str]:
    """Changes that lead away from the variable as it is now are gone. Those that lead up to it hold."""
    verdicts, now = [_UNKNOWN] * len(effects), digest_of(namespace, name)
    if now is None:
        return verdicts
    seen = [(index, effect) for index, effect in enumerate(effects) if effect.before != effect.after]
    later: set[bytes | None] = {now}
    earlier = set(later)
    for index, effect in seen:
        if effect.before and effect.before in later:
            verdicts[index] = _GONE
            later.add(effect.after)
    for index, effect in reversed(seen):
        if effect.after == now or (effect.after and effect.after in earlier and verdicts[index] != _GONE):
            verdicts[index] = _IN_EFFECT
            earlier.add(effect.before)
    return verdicts


def _replaces(effect: Effect, name: str) -> bool:
    """Whether the code gave the variable a value that owes nothing to the one that it had."""
    return effect.before == ABSENT or any(replaces(statement, name) for statement in effect.statements)


def _how(effect: Effect) -> str:
    shown = "; ".join(brief(statement, 100) for statement in effect.statements)
    return f", by `{shown}`" if shown else ""

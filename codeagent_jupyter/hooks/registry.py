"""The hooks in force, from `hooks.add` and the settings, and how the answers to an event add up."""

from __future__ import annotations

import asyncio
import math
import os
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import AgentError, SettingsError
from ..core.events import Emit, Notice
from ..core.settings import AgentSettings
from ..core.tools import OTHER_PYTHON_TOOLS
from .callables import HookFunction, run_callable
from .commands import run_command
from .outcomes import HookFailure, HookResult

EVENTS = (
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PermissionDenied",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "PostCompact",
    "SubagentStart",
    "SubagentStop",
    "Usage",
    "Stop",
)
DEFAULT_TIMEOUT = 60


@dataclass(frozen=True)
class Hook:
    """`run` raises HookFailure, and gives way at once when it is cancelled."""

    event: str
    matcher: str
    timeout: float
    name: str
    source: str
    run: Callable[[dict[str, Any]], Awaitable[HookResult]]

    def __post_init__(self) -> None:
        _check_event(self.event, self.source)
        if type(self.timeout) not in (int, float) or not 0 < self.timeout < math.inf:
            raise SettingsError(f"{self.source}: a hook's timeout is a number of seconds above 0.")
        try:
            re.compile("" if self.matcher == "*" else self.matcher)
        except (re.error, TypeError) as error:
            raise SettingsError(
                f"{self.source}: the matcher {self.matcher!r} is not a regular expression "
                f"such as 'Edit|Write': {error}."
            ) from None
        if re.fullmatch(r"[A-Z]\w*[A-Za-z]\([^|]*\)", self.matcher):
            raise SettingsError(
                f"{self.source}: the matcher {self.matcher!r} would never match. Give the tool's name alone, "
                "and check the arguments in the hook."
            )

    def matches(self, name: str | None) -> bool:
        if name is None or self.matcher in ("", "*"):
            return True
        if name in OTHER_PYTHON_TOOLS and self.matches("RunPython"):
            return True
        # A guard that never fires would go unnoticed, so each way that people write a matcher works.
        if not re.fullmatch(r"[\w*|, -]+", self.matcher):
            return bool(re.search(self.matcher, name, re.IGNORECASE))
        parts = [part.strip().lower() for part in re.split(r"[|,]", self.matcher)]
        return any(fnmatchcase(name.lower(), each) for part in parts for each in (part, f"{part}__*"))


def _check_event(event: str, source: str) -> None:
    if event not in EVENTS:
        raise SettingsError(f"{source}: {event!r} is not a hook event. The events are: {', '.join(EVENTS)}.")


class Hooks:
    """Python functions to call at points in a turn. The settings' commands run in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._added: list[tuple[HookFunction, Hook]] = []

    def add(
        self, event: str, function: HookFunction, matcher: str = "", timeout: float = DEFAULT_TIMEOUT
    ) -> None:
        """Call `function(payload)`, sync or async, on `event`, from the next turn on.

        It returns None, `Block(reason)`, `Rewrite(arguments)` or `Context(text)`. `matcher` is tool names,
        as in `Edit|Write`, or a regular expression, and `timeout` is in seconds.
        """
        if not callable(function):
            raise SettingsError(f"hooks.add takes a function, not {type(function).__name__}.")
        name = getattr(function, "__name__", type(function).__name__)
        hook = Hook(event, matcher, timeout, name, "hooks.add", partial(run_callable, function))
        self._added.append((function, hook))

    def remove(self, event: str, function: HookFunction) -> None:
        """Stop calling `function` on `event`."""
        kept = [(added, hook) for added, hook in self._added if (added, hook.event) != (function, event)]
        if len(kept) == len(self._added):
            raise SettingsError(f"hooks.remove: that function is not a {event} hook.")
        self._added = kept

    @property
    def names(self) -> list[str]:
        """Of the functions that were added."""
        return [hook.name for _, hook in self._added]

    def bind(
        self,
        settings: AgentSettings,
        environ: Mapping[str, str],
        session_id: str,
        emit: Emit,
        relayed: Callable[[str], str],
    ) -> TurnHooks:
        """The hooks for one turn: the settings' commands, which get `environ`, then the functions."""
        hooks = [*configured_hooks(settings, self.folder, environ), *(hook for _, hook in self._added)]
        return TurnHooks(hooks, self.folder, session_id, emit, relayed)


_SHAPE = '[{"matcher": "Bash", "hooks": [{"type": "command", "command": "...", "timeout": 60}]}]'


def configured_hooks(settings: AgentSettings, folder: Path, environ: Mapping[str, str]) -> Iterator[Hook]:
    """The hooks of every layer, earliest first. Raises SettingsError for a malformed one."""
    for events, source in settings.each("hooks"):
        for event, groups in events.items():
            _check_event(event, source)
            place = f"{source}: hooks.{event}"
            for group in _objects(groups, {"matcher", "hooks"}, place):
                for entry in _objects(group.get("hooks"), {"type", "command", "timeout"}, place):
                    command = entry.get("command")
                    if entry.get("type", "command") != "command":
                        raise SettingsError(
                            f'{place} has the type {entry["type"]!r}. Only "command" is supported.'
                        )
                    if not isinstance(command, str) or not command.strip():
                        raise SettingsError(f"{place} has a hook with no command. Write it as {_SHAPE}.")
                    run = partial(run_command, command, folder, environ)
                    timeout = entry.get("timeout", DEFAULT_TIMEOUT)
                    yield Hook(event, group.get("matcher", ""), timeout, f"`{command}`", source, run)


def _objects(value: object, keys: set[str], place: str) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise SettingsError(f"{place} is malformed. Write it as {_SHAPE}.")
    if unknown := [key for item in value for key in item if key not in keys]:
        raise SettingsError(f"{place} has the unknown key {unknown[0]!r}. Write it as {_SHAPE}.")
    return value


_MAX_PASSES = 4
_ENDED_BY_A_BLOCK = ("UserPromptSubmit", "PermissionRequest")
_PATIENCE_SECONDS = 0.2
_unfinished: set[asyncio.Task[object]] = set()


@dataclass(frozen=True)
class TurnHooks:
    """The hooks in force for one turn. Whatever they say to the model passes through `relayed`."""

    hooks: Sequence[Hook]
    folder: Path
    session_id: str
    emit: Emit
    relayed: Callable[[str], str]
    endings: list[str] = field(default_factory=list)
    """Why hooks have ended the turn. Its subagents share this."""

    def check_not_ended(self) -> None:
        """Call before each request and each tool call."""
        if self.endings:
            raise AgentError(f"A hook ended the turn: {self.endings[0]}")

    async def fire(self, event: str, **payload: Any) -> HookResult:
        """Run the matching hooks. Whatever they do, this raises only when it is cancelled."""
        _check_event(event, "fire")
        matched = payload.get("tool_name") or payload.get("source") or payload.get("trigger")
        hooks = [hook for hook in self.hooks if hook.event == event and hook.matches(matched)]
        if not hooks:
            return HookResult()
        payload |= {"session_id": self.session_id, "hook_event_name": event, "cwd": self._working_folder()}
        result = await (_check_call if event == "PreToolUse" else _run_each)(hooks, payload)
        for warning in result.warnings:
            self.emit(Notice(warning, "warning"))
        context, blocked = result.context and self.relayed(result.context), result.blocked
        result = replace(result, context=context, blocked=blocked and self.relayed(blocked))
        if result.ends_turn:
            self.endings.append(str(result.blocked))
        return result

    def _working_folder(self) -> str:
        try:
            return os.getcwd()
        except OSError:
            return str(self.folder)


async def outlasting_stop(firing: Coroutine[Any, Any, object], *, stopped: bool) -> None:
    """Fire closing hooks in a task of their own, so that Stop neither skips them nor waits for slow ones."""
    task = asyncio.create_task(firing)
    _unfinished.add(task)
    task.add_done_callback(_unfinished.discard)
    await asyncio.wait([task], timeout=_PATIENCE_SECONDS if stopped else None)


async def _run_each(hooks: Sequence[Hook], payload: dict[str, Any]) -> HookResult:
    outcomes = []
    for hook in hooks:
        outcomes.append(await _run(hook, payload))
        if outcomes[-1].blocked and hook.event in _ENDED_BY_A_BLOCK:
            break
    return _combined(outcomes)


async def _check_call(hooks: Sequence[Hook], payload: dict[str, Any]) -> HookResult:
    """Go round until every hook has passed, or itself written, the final arguments."""
    original = arguments = payload.get("tool_input")
    outcomes: dict[int, HookResult] = {}
    agreed = 0
    for step in range(_MAX_PASSES * len(hooks)):
        index = step % len(hooks)
        outcome = await _run(hooks[index], {**payload, "tool_input": arguments})
        earlier = outcomes.get(index, HookResult())
        outcomes[index] = replace(outcome, ask=outcome.ask or earlier.ask)
        if outcome.blocked:
            return _combined(list(outcomes.values()))
        if outcome.arguments is not None and outcome.arguments != arguments:
            arguments, agreed = outcome.arguments, 0
        agreed += 1
        if agreed == len(hooks):
            rewritten = None if arguments is original else arguments
            return replace(_combined(list(outcomes.values())), arguments=rewritten)
    return HookResult(
        blocked="The PreToolUse hooks kept rewriting each other's arguments. "
        "Make each leave alone what it has already rewritten."
    )


async def _run(hook: Hook, payload: dict[str, Any]) -> HookResult:
    name = f"The {hook.event} hook {hook.name} from {hook.source}"
    try:
        async with asyncio.timeout(hook.timeout):
            outcome = await hook.run(payload)
    except TimeoutError:
        failure = f"timed out after {hook.timeout:g} s"
    except HookFailure as error:
        failure = str(error)
    except Exception as error:
        failure = f"could not be run ({error})"
    else:
        if outcome.blocked is not None:
            return replace(outcome, blocked=outcome.blocked.strip() or f"{name} blocked this.")
        if outcome.arguments is None or hook.event == "PreToolUse":
            return outcome
        failure = "rewrote arguments, which only a PreToolUse hook can"
    message = f"{name} {failure}."
    return HookResult(blocked=message) if hook.event == "PreToolUse" else HookResult(warnings=(message,))


def _combined(outcomes: Sequence[HookResult]) -> HookResult:
    return HookResult(
        blocked="\n".join(outcome.blocked for outcome in outcomes if outcome.blocked) or None,
        ask=any(outcome.ask for outcome in outcomes),
        ends_turn=any(outcome.ends_turn for outcome in outcomes),
        context="\n".join(outcome.context for outcome in outcomes if outcome.context),
        warnings=tuple(warning for outcome in outcomes for warning in outcome.warnings),
    )

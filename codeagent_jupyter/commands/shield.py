"""`%agent protect`."""

from __future__ import annotations

import difflib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import AgentError, UsageError
from ..core.events import Notice, Option, Question
from ..core.host import as_command, ask
from ..core.shield_policy import (
    BOUNDARIES,
    CLASSES,
    EVERYTHING,
    ShieldPolicy,
    check_block,
    merged,
    split_target,
)
from ..shield.kernel import KERNEL
from ..sql.kinds import is_database
from ..system.loop import on_caller
from ..turn.reporter import Reporter
from .markdown import bullets, code, plain

if TYPE_CHECKING:
    from ..agent import Agent
    from ..shield.registry import Registered
    from ..shield.state import Shield

USAGE = (
    "[NAME or PATH ...] [--strict] [--person COLUMN] [--CLASS COLUMNS] [--raw COLUMNS --reason TEXT] "
    "[--k N] [--images] [--off] [--clean]"
)

_SWITCHES = ("strict", "images", "off")
_VALUED = (*CLASSES, "raw", "reason", "k", "person")
_MOST_TABLES = 20
_MOST_COLUMNS = 60


async def protect(line: str, agent: Agent, reporter: Reporter) -> str:
    if KERNEL.shield:
        KERNEL.shield.require_human()
    from . import disclosures

    if "--clean" in line.split():
        if line != "--clean":
            raise UsageError(f"`--clean` takes nothing else: {as_command('protect --clean')}")
        return await disclosures.clean(
            KERNEL.adopt(agent.settings(), agent.configuration.project), agent, reporter
        )
    words, options = _parse(line) if "--off" in line.split() else ([], {})
    if "off" in options:
        if len(options) > 1:
            raise UsageError(
                f"`--off` takes no other option: {as_command('protect --off [NAME or PATH ...]')}"
            )
        return await _turn_off(words, agent, reporter)
    # Set first, so that an interrupt leaves the kernel as closed as an error does.
    KERNEL.failure = "It was interrupted."
    was_on = KERNEL.shield is not None
    try:
        was_on = KERNEL.adopt(agent.settings(), agent.configuration.project) is not None
        change = await on_caller(lambda: _change(line, was_on))
        shield = KERNEL.turn_on()
        await on_caller(lambda: shield.command(change))
    except BaseException as error:
        KERNEL.shield = KERNEL.shield if was_on else None
        KERNEL.failure = str(error) if isinstance(error, AgentError) else KERNEL.failure
        raise
    KERNEL.failure = ""
    shield.audit.note("policy", "changed", "%agent protect", agent.guard.scrub(line))
    if shield.registry.uncovered.keys() & change["protect"]:
        shield.check()
    if agent.serving:
        beyond = "This kernel is serving an outside agent, whose own file tools the Shield cannot reach."
        reporter.emit(Notice(f"{beyond} `{as_command('serve')}` prints the rules to give it.", "warning"))
    return f"{_report(shield, change['protect'])}\n\n{await disclosures.report(shield, agent)}"


def _change(line: str, is_on: bool) -> dict[str, Any]:
    """The command as a `shield` block."""
    words, options = _parse(line)
    targets = [_target(word) for word in words] or ([] if is_on and options else [EVERYTHING])
    change: dict[str, Any] = {"protect": targets} | {key: True for key in _SWITCHES if key in options}
    if "k" in options:
        change["k"] = int(options["k"]) if options["k"].isdecimal() else None
    if ("raw" in options) != bool(options.get("reason", "").strip()):
        raise UsageError('An exemption needs its reason: --raw COLUMN --reason "why it is safe to send".')
    classes = {column: cls for cls in CLASSES for column in _columns(options.get(cls, ""))}
    raw = dict.fromkeys(_columns(options.get("raw", "")), options.get("reason"))
    if classes or raw:
        if len(words) != 1 or targets == [EVERYTHING] or os.path.isdir(targets[0]):
            raise UsageError(
                f"Name the one table that has those columns: {as_command('protect NAME --open COLUMN')}."
            )
        change |= {"columns": {targets[0]: classes}, "raw": {targets[0]: raw}}
    if "person" in options:
        if not words or EVERYTHING in targets:
            raise UsageError(
                f"Name the table that has that column: {as_command('protect NAME --person COLUMN')}."
            )
        change["person"] = dict.fromkeys(targets, options["person"])
    check_block(change, as_command("protect"))
    return change


def _parse(line: str) -> tuple[list[str], dict[str, str]]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        pieces = iter(list(lexer))
    except ValueError:
        raise UsageError("A quote in the command is not closed.") from None
    words: list[str] = []
    options: dict[str, str] = {}
    for piece in pieces:
        name, equals, value = piece.removeprefix("--").partition("=")
        if not piece.startswith("-"):
            words.append(piece if os.path.exists(piece) else piece.removeprefix("@").removesuffix(","))
        elif name in _SWITCHES and not equals:
            options[name] = ""
        elif name in _VALUED and (value := value or next(pieces, "")) and not value.startswith("--"):
            options[name] = f"{options[name]},{value}" if name in options else value
        else:
            raise UsageError(f"`{piece}` is not understood here. Usage: {as_command(f'protect {USAGE}')}")
    return words, options


def _columns(text: str) -> list[str]:
    return [name.strip() for name in re.split("[,\uff0c]", text) if name.strip()]


def _target(word: str) -> str:
    from ..shield.frames import frames_in, is_connection, is_lazy, variables

    known = [pair for namespace in KERNEL.namespaces() for pair in variables(namespace)]
    connections = [name for name, value in known if is_connection(value)]
    frames = [name for name, value in known if is_lazy(value) or any(frames_in(name, value))] + connections
    if word in frames or word == EVERYTHING:
        return word
    source, table = split_target(word)
    if source and os.path.exists(path := os.path.expanduser(source)) and (not table or is_database(path, {})):
        return os.path.realpath(path) + (table and f"#{table}")
    if (parts := re.split("[.#]", word, maxsplit=1))[0] in connections:
        return "#".join(parts)
    if kinds := [type(value).__name__ for name, value in known if name == word]:
        raise UsageError(
            f"`{word}` is a {kinds[0]}, not a dataframe, a lazy frame or a connection. Put its data in one."
        )
    guess = "".join(f" Did you mean `{close}`?" for close in difflib.get_close_matches(word, frames, 1))
    raise UsageError(f"There is no dataframe, file or folder named `{word}`.{guess}")


async def _turn_off(words: list[str], agent: Agent, reporter: Reporter) -> str:
    settings, project = agent.settings(), agent.configuration.project
    try:
        KERNEL.adopt(settings, project)
        damaged = False
    except AgentError:
        damaged = True
    protected = KERNEL.shield.policy.protect if KERNEL.shield else ()
    if KERNEL.shield and KERNEL.shield.pinned_by and not damaged:
        # The Shield itself lives on, with all that it has followed. Only the user's additions can go.
        own = [target for target in protected if target not in KERNEL.shield.pinned_targets]
        if not all(_spellings(word).intersection(own) for word in words) or not (own or KERNEL.failure):
            raise UsageError(f"That stays protected: the Shield is set by {KERNEL.shield.pinned_by}.")
        if not (words := words or own):
            KERNEL.failure = ""
            return f"The failed command is dropped. The Shield stays on, from {_sources(KERNEL.shield)}."
    if KERNEL.shield and words:
        words = await on_caller(partial(_as_protected, words, KERNEL.shield))
    if KERNEL.shield and words and not any(_spellings(word) & set(protected) for word in words):
        return await _declare_open(words, KERNEL.shield, reporter)
    targets = [_protected(word, protected) for word in words]
    some = targets if set(protected) - set(targets) else []
    named = ", ".join(map(code, some))
    if KERNEL.shield or damaged:
        question = Question(
            f"Stop protecting {', '.join(some)}?" if some else "Turn the Shield off?",
            (Option("keep", "Keep it on"), Option("off", "Turn it off")),
            "The model will then get rows and values as your tools return them, here and in every kernel "
            "that starts in this project.",
        )
        if not reporter.interactive:
            raise AgentError("Only a person can turn the Shield off, and nobody could be asked.")
        answer = await ask(reporter, question)
        if answer is None or answer.choice != "off":
            return "The Shield stays on."
    try:
        KERNEL.turn_off(some)
    except OSError as error:
        raise AgentError(f"The Shield stays on, since its record could not be changed: {error}.") from None
    shield = KERNEL.adopt(settings, project)
    if shield is None:
        return "The Shield is off."
    if not some or set(some) & set(shield.policy.protect):
        return f"Your commands are undone, but the Shield stays on, from {_sources(shield)}."
    await on_caller(shield.refresh)
    wider = [each for each in shield.policy.protect if any(_holds(each, target) for target in some)]
    if shield.pinned_by or wider:
        rest = f", but {code(wider[0])} still covers it" if wider else ""
        return f"Your own protection of {named} has ended{rest}.\n\n{bullets(status_lines())}"
    return f"The Shield no longer protects {named}.\n\n{bullets(status_lines())}"


def _holds(wider: str, target: str) -> bool:
    """Whether a target is a table of that database, or lies in that folder."""
    source, _, table = target.partition("#")
    if wider == "*":
        return bool(table)
    return (bool(table) and wider == source) or (os.path.isabs(wider) and Path(wider) in Path(source).parents)


async def _declare_open(words: list[str], shield: Shield, reporter: Reporter) -> str:
    """For what is protected only because it could not be shown to be open."""
    coverage = shield.coverage
    names = [word if coverage.find(word) else os.path.realpath(os.path.expanduser(word)) for word in words]
    for word, name in zip(words, names, strict=True):
        if not (coverage.find(name) or os.path.isfile(name)):
            _protected(word, shield.policy.protect)
        if shield.policy.strict or coverage.registers(Path(name)):
            raise UsageError(
                f"`{word}` stays protected for as long as the Shield is strict, or its folder is."
            )
    if not reporter.interactive:
        raise AgentError("Only a person can stop protecting something, and nobody could be asked.")
    question = Question(
        f"Let the model see {', '.join(words)}?",
        (Option("keep", "Keep it protected"), Option("off", "It holds nothing protected")),
        "The model will get its rows and values, until it changes or the kernel ends.",
    )
    if (answer := await ask(reporter, question)) is None or answer.choice != "off":
        return "It stays protected."
    lines = []
    for word, name in zip(words, names, strict=True):
        await on_caller(partial(shield.declare_open, name))
        shield.audit.note("policy", "turned off", "%agent protect", shield.scan(word).text)
        stays = await on_caller(partial(shield.outline, name))
        said = "stays protected, since a change in it could not be seen" if stays else "is open to the model"
        lines.append(f"{code(word)} {said}.")
    return " ".join(lines)


def _as_protected(words: list[str], shield: Shield) -> list[str]:
    """A table that was loaded under another name is protected under its first."""
    with suppress(AgentError):  # What cannot be indexed can still be turned off.
        shield.refresh()
    entries = shield.registry.entries.values()
    # Not `con.visits` under `con`, which stands for the database's other tables too.
    targets = {e.variable: e.target for e in entries if e.target.isidentifier() and e.variable.isidentifier()}
    return [word if word in shield.policy.protect else targets.get(word, word) for word in words]


def _spellings(word: str) -> set[str]:
    return {word, word.replace(".", "#", 1), os.path.realpath(os.path.expanduser(word))}


def _protected(word: str, protected: Sequence[str]) -> str:
    for target in _spellings(word).intersection(protected):
        return target
    raise UsageError(f"`{word}` is not protected. What is: {', '.join(protected) or 'nothing'}.")


def _report(shield: Shield, targets: list[str]) -> str:
    tables = [
        entry for entry in shield.registry.entries.values() if entry.target in (targets or [entry.target])
    ]
    sections = [bullets(status_lines()), *map(_classes, tables[:_MOST_TABLES])]
    if len(tables) > _MOST_TABLES:
        sections.append(f"And {len(tables) - _MOST_TABLES:,} more.")
    if any(entry.table.columns for entry in tables):
        sections.append(
            f"To correct a class: `{as_command('protect NAME --identifier COLUMN')}`, "
            "or `--quasi-identifier`, `--measure`, `--open`. "
            "To count people by another column: `--person COLUMN`."
        )
    return shield.scan("\n\n".join(sections)).text


def _classes(entry: Registered) -> str:
    table = entry.table
    if not table.columns:
        return f"The text in {code(table.name)} is indexed."
    lines = []
    for cls in (*reversed(CLASSES), "exempt"):
        names = [n for n, own in table.columns.items() if ("exempt" if n in table.exempt else own) == cls]
        more = f" and {len(names) - _MOST_COLUMNS:,} more" if len(names) > _MOST_COLUMNS else ""
        lines += [f"{cls}: {', '.join(map(code, names[:_MOST_COLUMNS]))}{more}"] if names else []
    rows = "" if table.rows is None else f", {table.rows:,} rows"
    if entry.index and entry.index.people and entry.index.person == table.person:
        rows += f" of {entry.index.people:,} people"
    whose = f"told apart by {code(table.person)}" if table.person else "each row counted as a person"
    if table.refusal:
        whose = (
            "with no figures for the model until `--person COLUMN`, or `--person -`, says how to count people"
        )
    return f"{code(table.name)}{rows}, {whose}:\n\n{bullets(lines)}"


def status_lines() -> Iterator[str]:
    shield = KERNEL.shield
    if KERNEL.failure:
        yield f"**Shield:** nothing is sent, because protecting your data failed: {plain(KERNEL.failure)}"
    if shield is None:
        yield from [] if KERNEL.failure else ["**Shield:** off"]
        return
    from ..shield.status import caveats

    policy = shield.policy
    names = ["every dataframe" if target == EVERYTHING else code(target) for target in policy.protect]
    level = "strict" if policy.strict else "on"
    if problem := shield.problem():
        yield f"**Shield:** nothing is sent, because {plain(problem)}"
        yield f"**Protected:** {', '.join(names)}, from {_sources(shield)}"
    else:
        yield f"**Shield:** {level} for {', '.join(names)}, from {_sources(shield)}"
    if lasting := shield.store and shield.store.read().targets:
        which = "" if set(lasting) >= set(policy.protect) else f" for {', '.join(map(code, lasting))}"
        yield f"**Lasts{which}:** in this project, through restarts, until `{as_command('protect --off')}`"
    yield "**For you alone:** the output of code that could reach it, and all that such code makes"
    yield f"**The model gets:** figures that each rest on at least {policy.k} people"
    if changed := [name for name in BOUNDARIES if getattr(policy, name) != getattr(ShieldPolicy, name)]:
        yield "**Shield settings:** " + ", ".join(
            f"`{name}` is `{getattr(policy, name)}`" for name in changed
        )
    yield from (f"**Shield policy** for {code(name)}: {rule}" for name, rule in policy.tools.items())
    if policy.reviewer:
        yield f"**Shield reviewer:** {code(policy.reviewer)}"
    yield from (f"**Note:** {plain(caveat)}" for caveat in caveats(shield))


def _sources(shield: Shield) -> str:
    (remembered, label), *blocks = shield.blocks
    sources = [source for block, source in blocks if any(block.values())]
    said = merged(block for block, _ in blocks).protect
    if not set(merged([remembered]).protect) <= set(said):
        sources.append(label)
    return plain(" and ".join(dict.fromkeys(sources)))

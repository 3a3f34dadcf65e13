"""Makes a turn's first message: the prompt, what it attaches, and what has changed in the kernel."""

from __future__ import annotations

import json
import os
import re
import secrets
from collections.abc import Collection, Container, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from ..core.errors import AgentError, UsageError
from ..core.events import Notice
from ..core.messages import ToolCall, ToolMessage, UserMessage
from ..sessions.tree import Node, in_place
from ..sql.kinds import is_database
from ..workspace.inspection import column_labels, install_command, libraries
from ..workspace.variables import Workspace, user_variables
from .calls import run_calls
from .context import TurnContext
from .instructions import reminder

MOST_CHARACTERS = 1_000_000
MOST_ATTACHMENTS = 20
RESTARTED = "The kernel has restarted, so the variables from earlier turns are gone unless listed as new."

# Not after an ASCII word, which makes it an email address. Chinese has no spaces, so any other letter may.
_MENTION = re.compile(r"""(?<![A-Za-z0-9_.@])@(?:"([^"\n]+)"|“([^“”\n]+)”|([^\s@]+))""")
_LONGEST_NAME = 260
_TAGS_TOKENS = 30
_NARROW_COLUMNS = 30
_END = "\n</context>\n\n"
_BLOCKS = re.compile(f"(?:<context>\n.*?{_END}){{1,2}}", re.DOTALL)


def check_length(what: str, text: str) -> None:
    """Call before anything reads the text."""
    if len(text) > MOST_CHARACTERS:
        raise UsageError(
            f"The {what} has {len(text):,} characters. The limit is {MOST_CHARACTERS:,}. "
            "Load the data into a variable, and name that."
        )


async def start_session(turn: TurnContext) -> None:
    """Fire SessionStart, in a conversation's first turn."""
    conversation = turn.conversation
    if not conversation.begun:
        conversation.begun = True
        hooked = await turn.hooks.fire("SessionStart", source="resume" if conversation.resumed else "startup")
        conversation.untold.opening = (conversation.earlier.stamp, hooked.context)


async def admit_prompt(turn: TurnContext, prompt: str, taken: list[tuple[str, str]]) -> UserMessage:
    """The input gate: the Guard, then hooks. The waiting texts that it admits are moved to `taken`.

    `/skill` and `@name` become tool calls, so that they pass the same gate as the model's.
    """
    conversation = turn.conversation
    await start_session(turn)
    text = prompt = conversation.prompt = await turn.guard.prompt(prompt)
    hooked = await turn.hooks.fire("UserPromptSubmit", prompt=prompt)
    if hooked.blocked is not None:
        raise AgentError(f"A hook blocked the prompt: {hooked.blocked}")

    if turn.workspace and (skill := turn.skills.invoke(prompt)):
        [loaded] = await _fetch(turn, [_call("Skill", name=skill)])
        if loaded.is_error:
            raise AgentError(f"The skill `{skill}` was not loaded. {loaded.text}")
        text = f"{loaded.text}\n\nFollow the skill above for this request:\n{prompt}"
    variables = turn.workspace.namespace if turn.workspace else ()
    named = mentioned(prompt, variables, "DescribeData" in turn.tools, turn.guard.level != "off")
    named += [(name, _call("DescribeData", name=name)) for name in _to_describe(turn, prompt)]
    wanted = {name: call for name, call in named if call.name in turn.tools}
    if "@" in prompt and (warning := _unattached(prompt, variables)):
        turn.reporter.emit(Notice(warning, "warning"))
    results = await _fetch(turn, list(wanted.values()))
    context = [hooked.context, *(f"@{name}:\n{r.text}" for name, r in zip(wanted, results, strict=True))]
    while turn.attached:
        # One that the Shield blocks fails this turn, and is dropped.
        name, given = turn.attached.popleft()
        context.append(await turn.guard.attachment(f"Attached, {name}:\n{given}"))
        taken.append((name, given))
    return UserMessage(_with_context(context, text), tuple(image for r in results for image in r.images))


def _to_describe(turn: TurnContext, prompt: str) -> list[str]:
    """A narrow frame that the prompt names. A small model that cannot print one would guess its labels."""
    if turn.replayed:
        # There is no model to be small, so it goes by what the recorded one was given.
        given = {name for observer in turn.observers for name in observer.described}
        return [name for name in _frames_in(prompt, turn) if name in given]
    if not turn.lean or turn.guard.level != "on" or "DescribeData" in turn.offered:
        return []
    return [
        name
        for name, columns in _frames_in(prompt, turn).items()
        if columns <= _NARROW_COLUMNS
        and not any(f"@{name}:\n" in message.text for message in turn.conversation.messages)
    ][:1]


def _frames_in(prompt: str, turn: TurnContext) -> dict[str, int]:
    """The frames that a prompt names, with how many columns each has."""
    variables = turn.workspace.namespace if turn.workspace else {}
    names = dict.fromkeys(name for name in re.findall(r"\w+", prompt, re.ASCII) if name in variables)
    return {name: len(labels) for name in names if (labels := column_labels(variables[name]))}


async def with_kernel_context(turn: TurnContext, message: UserMessage, earlier: list[Node]) -> UserMessage:
    """Adds what has changed since `earlier`. It goes at the end, so that the start stays cacheable."""
    fitter, advice = turn.fitter, ""
    if turn.lean:
        named = _frames_in(turn.conversation.prompt, turn)
        advice = reminder(turn.offered, turn.guard.level, about_a_frame=bool(named))
    room = _room(turn, message) - _TAGS_TOKENS - fitter.count(advice)
    context = []
    for part in await _news(turn, earlier):
        context.append(fitter.within(turn.guard.redact(part), room))
        room -= fitter.count(context[-1])
    text = _reminded(_with_context(context, message.text), advice)
    return UserMessage(turn.guard.redact(text), message.images)


async def subagent_prompt(turn: TurnContext, prompt: str, from_hooks: str) -> UserMessage:
    """Its words have passed the gate already, as a call's arguments."""
    context = [from_hooks, turn.guard.briefing(), _tagged(_environment(turn))]
    if workspace := _described(turn):
        context.append(await turn.guard.context(Workspace(workspace.namespace)))
    told = turn.fitter.within("\n\n".join(filter(None, context)), _room(turn, UserMessage(prompt)))
    return UserMessage(_with_context([told], prompt))


def mentioned(
    prompt: str, variables: Container[str], describes: bool = True, shielded: bool = False
) -> list[tuple[str, ToolCall]]:
    """Each variable or file that the prompt names and that exists, with the call that fetches it.

    `describes` says whether DescribeData can be given a data file. If `shielded`, Read may not open one.
    """
    found: dict[str, ToolCall] = {}
    for straight, curly, word in dict.fromkeys(_MENTION.findall(prompt)):
        for name in _readings(word) if word else [straight or curly]:
            if call := _call_for(name, variables, describes, shielded):
                found[name] = call
                break
        if len(found) > MOST_ATTACHMENTS:
            raise UsageError(
                f"The prompt attaches more things with @ than the limit of {MOST_ATTACHMENTS}. "
                "Name the rest without @, and the model reads what it needs."
            )
    return list(found.items())


def _unattached(prompt: str, variables: Collection[str]) -> str:
    """A warning of the mentions that name nothing. In code, an @ is a decorator or an operator."""
    import difflib

    words = re.sub(
        r"(?ms)```.*?(?:```|\Z)|`[^`\n]*`|^[ \t]*@[^\n]*(?=\n[ \t]*(?:def|class|async) )", " ", prompt
    )
    said = []
    for straight, curly, word in list(dict.fromkeys(_MENTION.findall(words)))[:MOST_ATTACHMENTS]:
        names = _readings(word) if word else [straight or curly]
        if any(_call_for(name, variables, False, False) or os.path.isdir(name) for name in names):
            continue
        name = re.sub(r"\W+\Z", "", names[0])
        if word and not re.match(r"[^\W\d]|[.~/]", name):
            continue
        folder, files = os.path.dirname(name), []
        with suppress(OSError, ValueError):
            files = [
                os.path.join(folder, each) for each in os.listdir(os.path.expanduser(folder) or ".")[:2000]
            ]
        close = difflib.get_close_matches(name, [*(each for each in variables if each[:1] != "_"), *files], 1)
        guess = f" Did you mean `@{close[0]}`?" if close else ""
        said.append(f"`@{name}` is no variable or file, so nothing is attached for it.{guess}")
    return "\n".join(said)


def _readings(word: str) -> list[str]:
    """The word, then each shorter one that ends where a name could: `sales.csv,` then `sales.csv`."""
    word = word[:_LONGEST_NAME]
    ends = [
        index
        for index, character in enumerate(word)
        if not (character.isascii() and (character.isalnum() or character in "_/\\-"))
    ]
    return [word[:end] for end in [len(word), *reversed(ends)] if end]


def _call_for(name: str, variables: Container[str], describes: bool, shielded: bool) -> ToolCall | None:
    if re.fullmatch(r"cell:[\w-]+", name, re.ASCII):
        return _call("ReadNotebook", cell_id=name.removeprefix("cell:"))
    if name in variables:
        return _call("DescribeData", name=name)
    # A pipe or device too, so that Read says why it is not attached.
    path = os.path.expanduser(name)
    if not os.path.exists(path) or os.path.isdir(path):
        return None
    is_data = is_database(name, {}) or (describes and _is_table(path, shielded))
    return _call("DescribeData", name=name) if is_data else _call("Read", file_path=name)


def _is_table(path: str, shielded: bool) -> bool:
    """Whether a description tells more than a page. A small text fits whole, and a huge one takes long."""
    from ..sql.files import format_of

    suffix = os.path.splitext(path)[1].lower()
    if suffix in (".csv", ".tsv", ".tab", ".psv", ".jsonl", ".ndjson"):
        return shielded or 2_000 < os.path.getsize(path) < 100_000_000
    return suffix not in (".txt", ".json") and format_of(path) is not None


def _call(tool: str, /, **arguments: str) -> ToolCall:
    return ToolCall(f"attach_{secrets.token_hex(6)}", tool, json.dumps(arguments))


async def _fetch(turn: TurnContext, calls: Sequence[ToolCall]) -> list[ToolMessage]:
    results: list[ToolMessage] = []
    if calls:
        await run_calls(turn, calls, results.append, attached=True)
    return results


def _room(turn: TurnContext, message: UserMessage) -> int:
    """The tokens that context may take beside this message."""
    return min(turn.fitter.spare(message), turn.fitter.budget.prompt // 3)


def _described(turn: TurnContext) -> Workspace | None:
    """The variables, if the model has a tool that works on them."""
    return turn.workspace if turn.offered.keys() & {"RunPython", "DescribeData"} else None


async def _news(turn: TurnContext, earlier: list[Node]) -> list[str]:
    """The most important first, as a small window cuts the rest."""
    conversation, guard, workspace = turn.conversation, turn.guard, _described(turn)
    tree, untold = conversation.session.tree, conversation.untold
    if afresh := untold.everything or earlier != tree.branch:
        untold.known_briefing, untold.known_environment = "", ()
        if workspace:
            workspace.forget()
    untold.everything = True  # Until the message is in the conversation.
    # Whichever turn was told of a restart may have left the conversation, or be above an older one.
    latest = earlier[earlier.index(told[-1]) :] if (told := in_place(earlier)) else earlier
    restarted = workspace and any(node.kernel != conversation.history.kernel for node in latest)
    values = None if guard.level == "strict" else workspace.namespace if workspace else {}
    note = conversation.history.note(
        tree.unheard(earlier),
        earlier,
        turn.origin.cell,
        values,
        conversation.quote,
        guard.may_name,
    )
    known, untold.known_briefing = untold.known_briefing, guard.briefing()
    is_empty = workspace is not None and not user_variables(workspace.namespace)
    heard, untold.known_environment = untold.known_environment, _environment(turn)
    return [
        RESTARTED if restarted else "",
        guard.outgoing(UserMessage(note)).text,
        untold.known_briefing if untold.known_briefing != known else "",
        conversation.opening(earlier) if afresh or not conversation.history.steps else "",
        *untold.notes,
        _tagged([line for line in untold.known_environment if line not in heard]),
        await guard.context(workspace),
        "There are no variables yet." if is_empty and not (heard or turn.lean) else "",
    ]


def _environment(turn: TurnContext) -> list[str]:
    """Lines that can change in a conversation, and so would spoil the cache in the system prompt."""
    if turn.lean or turn.workspace is None:
        return []
    root, start, guard = turn.project.root, turn.project.start, turn.guard
    # The Shield would withhold a day that is in the data, and so give away that it is there.
    lines = [f"Today is {date.today()}." if guard.level == "off" else f"The month is {date.today():%B %Y}."]
    with suppress(OSError, ValueError):  # The folder was deleted, or is on another drive than the project.
        # Code that reached protected data could have named a folder after it.
        if (folder := Path.cwd()) == start or guard.level == "off":
            lines.append(f"Working folder, where relative paths start: {folder}")
            if root and root != folder:
                above = Path(os.path.relpath(root, folder)).as_posix()
                lines.append(f"Project folder, to give as `path` when you search: {above}")
        else:
            lines.append(f"The working folder is no longer {start}, so give whole paths.")
    if not guard.is_sealed:
        lines.append(libraries())
    lines.append(f"To install a package here: {install_command('NAME')}")
    return [guard.outgoing(UserMessage(guard.redact(line))).text for line in lines]


def _tagged(environment: list[str]) -> str:
    return "\n".join(["<environment>", *environment, "</environment>"]) if environment else ""


def _reminded(text: str, advice: str) -> str:
    """The advice ends the last block of context. Before an attachment, a small model has forgotten it."""
    blocks = _BLOCKS.match(text)
    if not (blocks and advice):
        return _with_context([advice], text)
    end = blocks.end() - len(_END)
    return f"{text[:end]}\n\n{advice}{text[end:]}"


def _with_context(parts: list[str], text: str) -> str:
    context = "\n\n".join(filter(None, parts)).replace("</context>", "<\\/context>")
    return f"<context>\n{context}{_END}{text}" if context else text

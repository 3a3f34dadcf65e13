"""The Shield's boundaries for one turn: input, the two sides of a tool call, output, and the exit."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ..core.errors import AgentError, Denied
from ..core.events import Notice, Option, Question, Status
from ..core.host import Host, ask
from ..core.messages import AssistantMessage, Message
from ..core.shield_policy import EVERYTHING
from ..core.tools import Access, Arguments, CheckedResult, Shown, Tool, ToolContext, ToolResult
from ..system.loop import on_caller
from . import egress, history, strict
from .calls import (
    Loading,
    ShieldedAccess,
    code_of,
    is_ours,
    path_concerns,
    path_of,
    reaches_unindexed,
    read_call,
)
from .frames import is_frame
from .report import UNNAMED, briefing, caveats, not_loaded
from .reviewer import Reviewer
from .scan import TextKind
from .state import Shield, scan_failure
from .withheld import WITHHELD_RESULTS, WithheldResult

_OPTIONS = (
    Option("redact", "Leave it out", "Carry on with the rest"),
    Option("release", "Let it through", "Unfiltered, this once"),
    Option("block", "Block all of it"),
)
# None can carry the output of code: a subagent is shielded too, and Strict reads no skill once code has run.
_SAFE_TO_READ = ("DescribeData", "Aggregate", "AskUser", "Skill", "Agent")
_DONE = {"redact": "redacted", "release": "released by you", "block": "blocked"}


class Boundaries:
    """The Shield's side of each of the Guard's methods, which say what they are for."""

    def __init__(self, shield: Shield, host: Host, home: Path, reviewer: Reviewer) -> None:
        self.level: Literal["on", "strict"] = "strict" if shield.policy.strict else "on"
        self.revision = shield.revision
        self.shield = shield
        self._host = host
        self._home = home
        self._reviewer = reviewer
        self._stale: AgentError | None = None
        self._loading: dict[str, Loading] = {}

    async def begin(self) -> None:
        self._host.emit(Status("The Shield is checking the protected data"))
        await on_caller(self.shield.refresh)
        self.shield.remember_shapes()
        for caveat in caveats(self.shield):
            if caveat not in self.shield.mentioned:
                self.shield.mentioned.add(caveat)
                self._host.emit(Notice(caveat, "warning"))

    def stamp(self) -> str:
        policy = self.shield.policy
        patterns = sorted({pattern for _, pattern in policy.patterns})
        scope = [sorted(policy.protect), policy.strict, policy.k, policy.columns, policy.raw, patterns]
        written = json.dumps([*scope, len(policy.scanners)], sort_keys=True)
        return hashlib.sha256(written.encode()).hexdigest()[:16]

    def is_blind(self, indexed: Collection[str]) -> bool:
        holdings = self.shield.holdings
        return bool(holdings.unindexed or set(indexed) - holdings.latest.keys())

    def revised(self, message: Message) -> Message:
        return history.outgoing(history.revised(message, self.shield), self.shield)

    async def prompt(self, text: str) -> str:
        admitted = await self._admit(text, "prose", "prompt")
        if admitted is None:
            raise AgentError("The prompt holds protected data, so the Shield blocked it. Leave that out.")
        return admitted

    async def attachment(self, text: str) -> str:
        if absent := self.shield.holdings.absent:
            raise AgentError(
                f"Nothing is sent, because the attached text cannot be checked until `{min(absent)}`, which "
                "is protected, is loaded. Load it, or ask without the text."
            )
        admitted = await self._admit(text, "result", "attached text")
        if admitted is None:
            raise AgentError(
                "The attached text holds protected data, so the Shield blocked it. Ask without it."
            )
        return admitted

    async def instructions(self, text: str, what: str) -> str:
        return await self._admit(text, "prose", what) or ""

    async def context(self, describe: Callable[[], str]) -> str:
        # Under Strict, names, cells and errors may all have been made by the model's code.
        text = "" if self.level == "strict" or self.shield.holdings.unindexed else await on_caller(describe)
        return await self._admit(text, "result", "context from your cells") or ""

    def briefing(self) -> str:
        return self.shield.scan(briefing(self.shield)).text

    async def _admit(self, text: str, kind: TextKind, what: str) -> str | None:
        scan = self.shield.scan(text, kind)
        if not scan.findings:
            return text
        found = egress.told(scan.findings)
        action = await self._decide("input", self.shield.policy.input, what, found)
        if action == "release":
            self.release(text)
            return text
        self._host.emit(Notice(f"The Shield {_DONE[action]} the {what}: {found}."))
        return scan.text if action == "redact" else None

    def relayed(self, text: str) -> str:
        closed = self.shield.sealed or self.shield.holdings.unindexed
        return history.WITHHELD if text and closed else self.shield.scan(text, "result").text

    def offers(self, tool: Tool) -> bool:
        # SQL gives rows, and no scan of its result could tell which.
        return tool.reads is None and self.shield.policy.tools.get(tool.name) != "deny"

    def is_shared(self, column: str, label: str) -> bool:
        return label in self.shield.holdings.scanner.shared_labels(column)

    def access(self, access: Access) -> Access:
        return ShieldedAccess(access, self.shield)

    def notebooks(self, *, blind: bool) -> Shown:
        holdings = self.shield.holdings
        # A source can hold rows too: a frame typed out, or a patient described in Markdown.
        nothing_loaded = self.shield.policy.protect and not holdings.latest
        return "outline" if blind or holdings.unindexed or nothing_loaded else "sources"

    def check_showable(self, arguments: Arguments) -> None:
        if not history.is_clean(arguments, self.shield):
            self.shield.audit.note("output", "blocked", "a call's arguments")
            raise Denied(
                "Its arguments hold protected or personal data, so they cannot be shown for approval. "
                "Refer to columns and conditions, not to the values of a row."
            )

    def showable(self, value: Any) -> Any:
        try:
            return history.scrubbed(value, self.shield)
        except AgentError:
            return {} if isinstance(value, dict) else history.WITHHELD

    async def ingress(self, tool: Tool, arguments: Arguments, access: Access) -> str:
        shield = self.shield
        try:
            if not self.offers(tool):
                raise Denied(f"The Shield's policy denies {tool.name}.")
            concerns = read_call(tool, arguments, shield).concerns
            if path := path_of(tool, arguments, access):
                concerns += path_concerns(tool, path, shield, self._home)
        except Denied:
            shield.audit.note("ingress", "blocked", tool.name, "a closed tool or file")
            raise
        if not concerns and shield.policy.reviewer and (code := code_of(tool, arguments)):
            names = shield.holdings.column_names
            if not await self._reviewer.passes(shield.policy.reviewer, code, names):
                concerns = ("was not passed by the reviewing model",)
        if not concerns:
            return ""
        said, blocks = ", and ".join(concerns), shield.policy.ingress == "block"
        shield.audit.note("ingress", "blocked" if blocks else "asked", tool.name, f"it {said}")
        if blocks:
            raise Denied(f"The Shield blocked it, because it {said}. Work with summaries instead.")
        return f"The Shield asks, because this call {said}."

    def running(self, tool: Tool, arguments: Arguments) -> AbstractContextManager[None]:
        if code := code_of(tool, arguments):
            self.shield.holdings.code.note(code, read_call(tool, arguments, self.shield).assigns)
            self._loading[code] = Loading(code, self.shield)
        return self.shield.running(seals=_acts(tool))

    async def egress(
        self, tool: Tool, arguments: Arguments, result: ToolResult, context: ToolContext, *, attached: bool
    ) -> CheckedResult:
        shield, policy, action = self.shield, self.shield.policy, ""
        try:
            if _acts(tool):
                await self._follow()
            if policy.tools.get(tool.name) == "exempt":
                shield.audit.note("egress", "exempt", tool.name)
                return CheckedResult(
                    replace(result, images=result.images if policy.images else ()), released=True
                )
            if closure := self._closure(tool, arguments, result, context.access):
                why, advice = closure
                code = code_of(tool, arguments) if is_ours(tool, "RunPython") else ""
                kept = egress.replaced(result, strict.outcome(result, code, advice), f"all output, as {why}")
                shield.audit.note("egress", "withheld", tool.name, why)
            else:
                ours = is_ours(tool, *_SAFE_TO_READ)
                code, holdings = code_of(tool, arguments), shield.holdings
                kept = egress.filtered(
                    result,
                    holdings.scanner,
                    "prose" if ours else "result",
                    images=policy.images,
                    figures=bool(code) and not holdings.ranks(code),
                )
                if kept.withheld:
                    boundary = "input" if attached else "egress"
                    rule = getattr(policy, boundary) if kept.in_text else "redact"
                    if rule == "ask":
                        context.output(f"\n{result.value}")
                    action = await self._decide(boundary, rule, f"result of {tool.name}", kept.withheld)
                    if action == "release":
                        kept = egress.released(result, kept)
                    if action == "block":
                        kept = egress.replaced(result, f"{history.WITHHELD} {egress.ADVICE}", kept.withheld)
        except Exception as error:
            problem = error if isinstance(error, AgentError) else scan_failure(error)
            shield.audit.note("egress", "blocked", tool.name, "the check failed")
            self._host.emit(Notice(str(problem), "warning"))
            kept = egress.replaced(result, f"{history.WITHHELD} It could not be checked.", "the whole result")
        if not kept.withheld:
            if not action:
                shield.audit.note("egress", "passed", tool.name)
            return CheckedResult(kept.result, released=action == "release")
        summary = f"Withheld: {kept.withheld}."
        held = WithheldResult(context.call_id, tool.name, summary, result, kept.result, policy.save_withheld)
        key = WITHHELD_RESULTS.add(held)
        return CheckedResult(kept.result, summary, egress.in_full(result), action == "release", key)

    async def _follow(self) -> None:
        """A frame that this very call made must be indexed before its output is read."""
        try:
            await on_caller(self.shield.refresh)
        except AgentError as error:
            self._stale = error
            raise

    def _closure(
        self, tool: Tool, arguments: Arguments, result: ToolResult, access: Access
    ) -> tuple[str, str] | None:
        """If no scan can clear this result: why, for the user, and what the model is told."""
        shield, holdings = self.shield, self.shield.holdings
        loading = self._loading.get(code_of(tool, arguments))
        is_indexed = loading is None or loading.settle(failed=result.is_error)
        if self._is_sealed(tool, arguments, access):
            return "it is strict", ""
        # Any other variable is described by its first items.
        name = (
            str(arguments.get("name")) if is_ours(tool, "DescribeData") and not shield.policy.strict else ""
        )
        shows_items = bool(name) and not any(is_frame(each.get(name)) for each in shield.namespaces())
        if holdings.unindexed and (shows_items or not _needs_no_index(tool, arguments)):
            return "protected data is not loaded", not_loaded(shield)
        if EVERYTHING in shield.policy.protect and (
            not is_indexed
            or (shows_items and reaches_unindexed(name, shield))
            or (
                not (is_ours(tool) or tool.name in shield.policy.tools)
                and any(item.get("kind") == "table" for item in result.artifacts)
            )
        ):
            return "it may hold rows that are in no dataframe", UNNAMED
        return None

    def _is_sealed(self, tool: Tool, arguments: Arguments, access: Access) -> bool:
        shield = self.shield
        if shield.code_ran_at is None or is_ours(tool, *_SAFE_TO_READ, "ReadResult"):
            return False
        if is_ours(tool, "Read") and (path := path_of(tool, arguments, access)):
            # Again, since a thread may have written the file after the call was admitted.
            return not strict.is_older(path, shield.code_ran_at) or os.path.islink(arguments["file_path"])
        return is_ours(tool) or shield.policy.tools.get(tool.name) != "scan"

    async def reply(self, message: AssistantMessage) -> AssistantMessage:
        """The output gate: the reply's text and reasoning as they may be shown."""
        text, reasoning = self.shield.scan(message.text), self.shield.scan(message.reasoning)
        if not (findings := (*text.findings, *reasoning.findings)):
            return message
        found = egress.told(findings)
        action = await self._decide("output", self.shield.policy.output, "model's reply", found)
        if action == "release":
            return message
        self._host.emit(Notice(f"The Shield {_DONE[action]} the model's reply: {found}."))
        if action == "block":
            return replace(message, text=history.WITHHELD, reasoning="")
        return replace(message, text=text.text, reasoning=reasoning.text)

    def blocked(self, shown: AssistantMessage) -> bool:
        return shown.text == history.WITHHELD

    def release(self, text: str) -> None:
        if text and text not in self.shield.released:
            self.shield.released.append(text)

    def state(self) -> object:
        if self._stale:
            raise self._stale
        return self.shield.holdings.scanner, self.shield.policy.images

    def outgoing(self, message: Message) -> Message:
        clean = history.outgoing(message, self.shield)
        if clean != message:
            self.shield.audit.note("exit", "redacted", "a message")
        return clean

    async def _decide(self, boundary: str, rule: str, what: str, found: str) -> str:
        if rule == "ask":
            question = Question(f"The {what} holds protected data", _OPTIONS, f"The Shield found {found}.")
            answer = await ask(self._host, question)
            rule = answer.choice if answer else "block"
        self.shield.audit.note(boundary, _DONE[rule], what, found)
        return rule


def _needs_no_index(tool: Tool, arguments: Arguments) -> bool:
    """A notebook is given in outline, and a stored result has been checked before."""
    if is_ours(tool, "Read"):
        return str(arguments["file_path"]).endswith(".ipynb")
    return is_ours(tool, *_SAFE_TO_READ, "ReadNotebook", "ReadResult")


def _acts(tool: Tool) -> bool:
    """Whether a call can change variables or files. Only our own tools are taken at their word."""
    return not (is_ours(tool) and tool.capability in ("read", "net"))

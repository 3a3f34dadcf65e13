"""The Shield's boundaries for one turn: input, the two sides of a tool call, output, and the exit."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ..core.errors import AgentError, Denied
from ..core.events import Notice, Option, Question, Status
from ..core.host import Host, ask
from ..core.messages import AssistantMessage, Message
from ..core.shield_policy import EVERYTHING
from ..core.tools import (
    OTHER_PYTHON_TOOLS,
    Access,
    Arguments,
    CheckedResult,
    Shown,
    Tool,
    ToolContext,
    ToolResult,
)
from ..system.loop import on_caller
from ..tools.python.failures import TRY_AGAIN
from ..workspace.variables import Workspace
from . import egress, history, outlines
from .calls import ShieldedAccess, call_concerns, code_of, is_ours, path_concerns, path_of
from .flow import Run
from .holdings import Namespace
from .report import briefing, caveats, not_loaded
from .reviewer import Reviewer
from .scan import TextKind
from .state import Shield, scan_failure
from .withheld import WITHHELD_RESULTS, WithheldResult
from .written import is_older

_OPTIONS = (
    Option("redact", "Leave it out", "Carry on with the rest"),
    Option("release", "Let it through", "Unfiltered, this once"),
    Option("block", "Block all of it"),
)
# None can carry the output of code: a subagent is shielded too, and Strict reads no skill once code has run.
_SAFE_TO_READ = ("AskUser", "Skill", "Agent", "ReadResult")
# The name under which hooks are given a policy, as a tool is.
_HOOKS = "hooks"
_DONE = {"redact": "redacted", "release": "released by you", "block": "blocked"}


class Boundaries:
    """The Shield's side of each of the Guard's methods, which say what they are for."""

    def __init__(
        self, shield: Shield, host: Host, home: Path, reviewer: Reviewer, namespace: Namespace
    ) -> None:
        self.level: Literal["on", "strict"] = "strict" if shield.policy.strict else "on"
        self.revision = shield.revision
        self.shield = shield
        self._host = host
        self._home = home
        self._reviewer = reviewer
        self._stale: AgentError | None = None
        self._namespace = shield.coverage.current = namespace
        self.checked: list[Tool] = []
        """The Shield's own tools, whose results it has checked."""
        self._runs: dict[int, tuple[Run, bool]] = {}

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
        # Short of Strict, turns with a stamp that lacks this part could hold whatever code had printed.
        later = [] if policy.strict and not policy.person else [policy.person]
        written = json.dumps([*scope, len(policy.scanners), *later], sort_keys=True)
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

    async def context(self, workspace: Workspace) -> str:
        # Under Strict, names, cells and errors may all have been made by the model's code.
        if self.level == "strict":
            return ""
        text = await on_caller(
            lambda: workspace.changes(outlines.ShieldedView(self.shield.coverage, self._namespace))
        )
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

    def from_hook(self, text: str) -> str:
        """A hook is code that can reach anything, so the user must vouch for it."""
        if self.shield.policy.tools.get(_HOOKS) in ("scan", "exempt"):
            return self.relayed(text)
        self.shield.audit.note("egress", "withheld", "a hook")
        told = self.shield.scan(text, "result").text
        how = f'To send what hooks say, set `"tools": {{"{_HOOKS}": "scan"}}` for the Shield.'
        self._host.emit(Notice(f"The Shield withheld this from the model: {told:.300}\n\n{how}"))
        return history.WITHHELD

    def _is_checked(self, tool: Tool) -> bool:
        return any(tool.run is each.run for each in self.checked)

    def offers(self, tool: Tool) -> bool:
        # SQL gives rows, and no scan of its result could tell which.
        may_read = tool.reads is None or self._is_checked(tool)
        names = (tool.name, "RunPython") if tool.name in OTHER_PYTHON_TOOLS else (tool.name,)
        return may_read and "deny" not in map(self.shield.policy.tools.get, names)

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
            concerns = call_concerns(tool, arguments, shield)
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
            raise Denied(f"The Shield blocked it, because it {said}. Get figures from Query instead.")
        return f"The Shield asks, because this call {said}."

    @contextmanager
    def running(self, tool: Tool, arguments: Arguments) -> Iterator[None]:
        coverage, namespace = self.shield.coverage, self._namespace
        self._runs.pop(id(arguments), None)  # That of a call which was stopped.
        with self.shield.running(seals=_acts(tool)), ExitStack() as stack:
            if (code := tool.python_in(arguments)) is not None:
                run = stack.enter_context(coverage.running(namespace, code, by_model=True))
                self._runs[id(arguments)] = run, coverage.reaches(namespace, run)
            elif is_ours(tool, "Scratch"):
                # It changes nothing here. What its earlier calls left in its own names cannot be followed.
                self._runs[id(arguments)] = Run(code_of(tool, arguments), True, []), True
            elif code_of(tool, arguments):
                stack.enter_context(coverage.written.running(is_followed=False))
            yield

    async def egress(
        self, tool: Tool, arguments: Arguments, result: ToolResult, context: ToolContext, *, attached: bool
    ) -> CheckedResult:
        shield, policy, action = self.shield, self.shield.policy, ""
        if self._is_checked(tool):
            shield.audit.note("egress", "checked", tool.name)
            return self._with_true_result(tool, result, context.call_id)
        try:
            if _acts(tool):
                await self._follow()
            if policy.tools.get(tool.name) == "exempt":
                shield.audit.note("egress", "exempt", tool.name)
                return CheckedResult(
                    replace(result, images=result.images if policy.images else ()), released=True
                )
            boundary = "input" if attached else "egress"
            if closed := await self._closed(tool, arguments, result, context):
                kept = egress.replaced(result, *closed, images=policy.images)
            else:
                if is_ours(tool, "Write", "Edit") and (path := path_of(tool, arguments, context.access)):
                    shield.coverage.written.clear(path)
                kind: TextKind = "prose" if is_ours(tool, *_SAFE_TO_READ) else "result"
                kept = egress.filtered(
                    _without_hint(tool, result), shield.holdings.scanner, kind, images=policy.images
                )
            rule = getattr(policy, boundary) if kept.in_text else "redact"
            if closed and (rule != "ask" or policy.strict):
                shield.audit.note("egress", "withheld", tool.name, kept.withheld)
            elif kept.withheld:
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

    def _with_true_result(self, tool: Tool, result: ToolResult, call_id: str) -> CheckedResult:
        """A checked tool's result is the model's. Where it held anything back, the user sees it whole."""
        told = ToolResult(result.value, result.images, result.artifacts, result.displays, result.is_error)
        full: ToolResult | None = getattr(result, "full", None)
        if full is None or (full.value == told.value and full.artifacts == told.artifacts):
            return CheckedResult(told)
        summary = "Withheld: a part of the result."
        held = WithheldResult(call_id, tool.name, summary, full, told, self.shield.policy.save_withheld)
        return CheckedResult(told, summary, held.artifacts, held=WITHHELD_RESULTS.add(held))

    async def _follow(self) -> None:
        """This very call may have loaded what is protected."""
        try:
            await on_caller(self.shield.refresh)
        except AgentError as error:
            self._stale = error
            raise

    async def _closed(
        self, tool: Tool, arguments: Arguments, result: ToolResult, context: ToolContext
    ) -> tuple[str, str] | None:
        """If the result may hold protected data: what the model gets instead, and why, for the user."""
        shield, namespace = self.shield, self._namespace
        run, reached = self._runs.pop(id(arguments), (None, True))
        if run and not result.is_error:
            shield.coverage.flow(namespace).pooling.variables |= run.pools
        if run and not reached:
            # It may have made a protected table. Nor can it draw, so a picture is other code's.
            reached = bool(result.images) or shield.coverage.reaches(namespace, run)
        runs_code = bool(run) or (is_ours(tool) and bool(code_of(tool, arguments)))
        if (runs_code and reached) or self._is_sealed(tool, arguments, context.access):
            why = "the Shield is strict" if shield.policy.strict else "the code could reach protected data"
            told = await on_caller(lambda: outlines.outcome(shield.coverage, result, run, namespace))
            return told, f"all output, as {why}"
        if shield.holdings.unindexed and not (run or _needs_no_index(tool, arguments)):
            return f"{'It failed.' if result.is_error else 'Done.'} {not_loaded(shield)}", (
                "all output, as protected data is not loaded"
            )
        is_unknown = not (is_ours(tool) or tool.name in shield.policy.tools)
        if (
            is_unknown
            and EVERYTHING in shield.policy.protect
            and "table" in (a.get("kind") for a in result.artifacts)
        ):
            return (
                f"{history.WITHHELD} It gave a table, which the user saw.",
                "a table, as every table is protected",
            )
        path = path_of(tool, arguments, context.access) if is_ours(tool, "Read", "Grep") else None
        # Again, since code may have written the file after the call was admitted.
        if path and shield.coverage.closes(path):
            return history.WITHHELD, "all of a protected file"
        return None

    def _is_sealed(self, tool: Tool, arguments: Arguments, access: Access) -> bool:
        shield = self.shield
        if shield.code_ran_at is None or is_ours(tool, *_SAFE_TO_READ):
            return False
        if is_ours(tool, "Read") and (path := path_of(tool, arguments, access)):
            # Again, since a thread may have written the file after the call was admitted.
            return not is_older(path, shield.code_ran_at) or os.path.islink(arguments["file_path"])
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
    return is_ours(tool, *_SAFE_TO_READ, "ReadNotebook")


def _without_hint(tool: Tool, result: ToolResult) -> ToolResult:
    """A hint draws on variables that the code did not name."""
    before, hint, _ = result.value.partition("\nHint: ")
    return (
        replace(result, value=f"{before}\n{TRY_AGAIN}")
        if hint and tool.python and result.is_error
        else result
    )


def _acts(tool: Tool) -> bool:
    """Whether a call can change variables or files. Only our own tools are taken at their word."""
    return not (is_ours(tool) and tool.capability in ("read", "net"))

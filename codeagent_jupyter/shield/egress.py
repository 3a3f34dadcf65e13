"""The Shield's judgement of a tool's result: what the model gets, and what the saved notebook does."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from ..core.artifacts import VERSION, Artifact, artifact
from ..core.errors import AgentError
from ..core.events import Notice, Option, Question
from ..core.host import Host, ask
from ..core.shield_policy import EVERYTHING
from ..core.text import counted
from ..core.tools import Access, Arguments, CheckedResult, Tool, ToolContext, ToolResult
from ..system.loop import on_caller
from ..tools.python.failures import TRY_AGAIN
from ..tools.python.streams import Capture
from .cleaning import artifact_text
from .flow import Run
from .history import WITHHELD
from .ingress import code_of, is_among, is_ours, path_of
from .outlines import failed_line, outcome
from .registry import Namespace
from .scan import Finding, Scanner, TextKind
from .state import Shield, scan_failure
from .status import not_loaded
from .withheld import WITHHELD_RESULTS, WithheldResult
from .written import is_older

DONE = {"redact": "redacted", "release": "released by you", "block": "blocked"}

_OPTIONS = (
    Option("redact", "Leave it out", "Carry on with the rest"),
    Option("release", "Let it through", "Unfiltered, this once"),
    Option("block", "Block all of it"),
)
# None can carry the output of code: a subagent is shielded too, and Strict reads no skill once code has run.
_SAFE_TO_READ = ("AskUser", "Skill", "Agent", "ReadResult")
_ADVICE = "The user saw it in full. Do not try to get it another way."
_SAVED_TEXT = 20_000
_TEXT = {"text/plain", "text/markdown", "text/latex"}
_SCANNED_KINDS = ("image", "table", "text", "error", "code", "diff")
_NOUNS = {"encoded": "encoded part", "pattern": "match", "scanner": "match"}


@dataclass(frozen=True)
class Filtered:
    """`withheld` says what was taken out, with no values, and `unread` the part of it that no scan can read.

    `in_text` is whether the model's text lost any.
    """

    result: ToolResult
    withheld: str = ""
    in_text: bool = False
    unread: str = ""


class Egress:
    """For one turn. `checked` are the Shield's own tools, whose results need no further check.

    `failure` is set if the protected data could not be indexed after a call. No request may leave then.
    """

    def __init__(self, shield: Shield, host: Host, namespace: Namespace, checked: Sequence[Tool]) -> None:
        self.failure: AgentError | None = None
        self._shield = shield
        self._host = host
        self._namespace = namespace
        self._checked = checked
        # By a call's arguments: the code that it ran, and whether that could reach protected data.
        self._runs: dict[int, tuple[Run, bool]] = {}

    @contextmanager
    def running(self, tool: Tool, arguments: Arguments) -> Iterator[None]:
        coverage, namespace = self._shield.coverage, self._namespace
        self._runs.pop(id(arguments), None)  # That of a call which was stopped.
        with self._shield.running(seals=_acts(tool)), ExitStack() as stack:
            if (code := tool.python_in(arguments)) is not None:
                run = stack.enter_context(coverage.running(namespace, code, by_model=True))
                self._runs[id(arguments)] = run, coverage.reaches(namespace, run)
            elif is_ours(tool, "Scratch"):
                # It changes nothing here. What its earlier calls left in its own names cannot be followed.
                self._runs[id(arguments)] = Run(code_of(tool, arguments), True, []), True
            elif code_of(tool, arguments):
                stack.enter_context(coverage.written.running(code_of(tool, arguments)))
                coverage.written.note_tables(code_of(tool, arguments))
            claims = Capture.claims
            yield
            # Harmless code starts no thread, so what one printed meanwhile is other code's.
            if Capture.claims != claims and id(arguments) in self._runs:
                self._runs[id(arguments)] = self._runs[id(arguments)][0], True

    async def judge(
        self, tool: Tool, arguments: Arguments, result: ToolResult, context: ToolContext, *, attached: bool
    ) -> CheckedResult:
        """The result of a call that the user `attached` to a prompt comes under the rule for input."""
        shield, policy = self._shield, self._shield.policy
        if is_among(tool, self._checked):
            shield.audit.note("egress", "checked", tool.name)
            return self._with_true_result(tool, result, context.call_id)
        try:
            if _acts(tool):
                await self._refresh()
            if policy.tools.get(tool.name) == "exempt":
                shield.audit.note("egress", "exempt", tool.name)
                images = result.images if policy.images else ()
                return CheckedResult(replace(result, images=images), released=True)
            kept, action = await self._filter(
                tool, arguments, result, context, "input" if attached else "egress"
            )
        except Exception as error:
            problem = error if isinstance(error, AgentError) else scan_failure(error)
            shield.audit.note("egress", "blocked", tool.name, "the check failed")
            self._host.emit(Notice(str(problem), "warning"))
            kept, action = _replaced(result, f"{WITHHELD} It could not be checked.", "the whole result"), ""
        if not kept.withheld:
            return CheckedResult(kept.result, released=action == "release")
        return self._withhold(tool, context.call_id, result, kept, released=action == "release")

    async def _filter(
        self, tool: Tool, arguments: Arguments, result: ToolResult, context: ToolContext, boundary: str
    ) -> tuple[Filtered, str]:
        """With what the boundary's rule, or the user, decided. That is empty if there was no choice."""
        shield, policy = self._shield, self._shield.policy
        if closed := await self._closed(tool, arguments, result, context):
            kept = _replaced(result, *closed, images=policy.images)
        else:
            if is_ours(tool, "Write", "Edit") and (path := path_of(tool, arguments, context.access)):
                shield.coverage.written.clear(path)
            kind: TextKind = "prose" if is_ours(tool, *_SAFE_TO_READ) else "result"
            kept = filtered(_without_hint(tool, result), shield.registry.scanner, kind, images=policy.images)
        rule = getattr(policy, boundary) if kept.in_text else "redact"
        if not kept.withheld or (closed and (rule != "ask" or policy.strict)):
            shield.audit.note("egress", "withheld" if closed else "passed", tool.name, kept.withheld)
            return kept, ""
        if rule == "ask":
            context.output(f"\n{result.value}")
        action = await decide(shield, self._host, boundary, rule, f"result of {tool.name}", kept.withheld)
        if action == "release":
            kept = _released(result, kept)
        elif action == "block":
            kept = _replaced(result, f"{WITHHELD} {_ADVICE}", kept.withheld)
        return kept, action

    def _with_true_result(self, tool: Tool, result: ToolResult, call_id: str) -> CheckedResult:
        """A checked tool's result is the model's. Where it held anything back, the user sees it whole."""
        told = ToolResult(result.value, result.images, result.artifacts, result.displays, result.is_error)
        full: ToolResult | None = getattr(result, "full", None)
        if full is None or (full.value == told.value and full.artifacts == told.artifacts):
            return CheckedResult(told)
        return self._withhold(tool, call_id, full, Filtered(told, "a part of the result"), released=False)

    def _withhold(
        self, tool: Tool, call_id: str, whole: ToolResult, kept: Filtered, *, released: bool
    ) -> CheckedResult:
        summary, save = f"Withheld: {kept.withheld}.", self._shield.policy.save_withheld
        key = WITHHELD_RESULTS.add(WithheldResult(call_id, tool.name, summary, whole, kept.result, save))
        return CheckedResult(kept.result, summary, whole.artifacts or _as_text(whole.value), released, key)

    async def _refresh(self) -> None:
        """This very call may have loaded what is protected."""
        try:
            await on_caller(self._shield.refresh)
        except AgentError as error:
            self.failure = error
            raise

    async def _closed(
        self, tool: Tool, arguments: Arguments, result: ToolResult, context: ToolContext
    ) -> tuple[str, str] | None:
        """If the result may hold protected data: what the model gets instead, and why, for the user."""
        shield, namespace = self._shield, self._namespace
        run, reached = self._runs.pop(id(arguments), (None, True))
        if run:
            run.stopped_at = failed_line(result, run) if result.is_error else float("inf")
        if run and not reached:
            # It may have made a protected table. Nor can it draw, so a picture is other code's.
            reached = bool(result.images) or shield.coverage.reaches(namespace, run)
        runs_code = bool(run) or (is_ours(tool) and bool(code_of(tool, arguments)))
        if (runs_code and reached) or self._is_sealed(tool, arguments, context.access):
            why = "the Shield is strict" if shield.policy.strict else "the code could reach protected data"
            told = await on_caller(lambda: outcome(shield.lookup, result, run, namespace))
            return told, f"all output, as {why}"
        if shield.registry.unindexed and not (run or _needs_no_index(tool, arguments)):
            told = f"{'It failed.' if result.is_error else 'Done.'} {not_loaded(shield)}"
            return told, "all output, as protected data is not loaded"
        is_unknown = not (is_ours(tool) or tool.name in shield.policy.tools)
        has_table = any(item.get("kind") == "table" for item in result.artifacts)
        if is_unknown and has_table and EVERYTHING in shield.policy.protect:
            return f"{WITHHELD} It gave a table, which the user saw.", "a table, as every table is protected"
        path = path_of(tool, arguments, context.access) if is_ours(tool, "Read", "Grep") else None
        # Again, since code may have written the file after the call was admitted.
        if path and shield.coverage.protects_path(path):
            return WITHHELD, "all of a protected file"
        return None

    def _is_sealed(self, tool: Tool, arguments: Arguments, access: Access) -> bool:
        shield = self._shield
        if shield.code_ran_at is None or is_ours(tool, *_SAFE_TO_READ):
            return False
        if is_ours(tool, "Read") and (path := path_of(tool, arguments, access)):
            # Again, since a thread may have written the file after the call was admitted.
            return not is_older(path, shield.code_ran_at) or os.path.islink(arguments["file_path"])
        return is_ours(tool) or shield.policy.tools.get(tool.name) != "scan"


async def decide(shield: Shield, host: Host, boundary: str, rule: str, what: str, found: str) -> str:
    """What becomes of protected data at a boundary: `redact`, `release` or `block`."""
    if rule == "ask":
        question = Question(f"The {what} holds protected data", _OPTIONS, f"The Shield found {found}.")
        answer = await ask(host, question)
        rule = answer.choice if answer else "block"
    shield.audit.note(boundary, DONE[rule], what, found)
    return rule


def listed(findings: Iterable[Finding]) -> str:
    """Such as `5 rows from patients, 1 email`."""
    counts: Counter[tuple[str, str]] = Counter()
    for finding in findings:
        counts[_NOUNS.get(finding.kind, finding.kind), finding.frame] += finding.count
    return ", ".join(
        counted(number, noun, "matches" if noun == "match" else "") + (frame and f" from {frame}")
        for (noun, frame), number in counts.items()
    )


def filtered(result: ToolResult, scanner: Scanner, kind: TextKind, *, images: bool) -> Filtered:
    """The second line, for a result that is not known to hold protected data."""
    passing = [_may_save(item, scanner, kind) for item in result.artifacts]
    scan = scanner.scan(result.value, kind)
    findings = scan.findings
    # Text that passes alone may still be part of a finding.
    displays = tuple(d for d in result.displays if not findings and _is_clean_text(d, scanner))

    lines = [scan.text]
    if findings:
        lines.append(f"[The Shield withheld protected data. {_ADVICE}]")
    if result.images and not images:
        lines.append(
            "[The Shield does not send pictures to you. Say only that it is drawn, not how it looks.]"
        )
    unread = _unread(result, images)
    withheld = [listed(findings), unread]
    if findings or not all(passing):
        artifacts = (*_as_text(scan.text), *(_pictures(result) if images else ()))
    else:
        artifacts = tuple(item for item in result.artifacts if images or item.get("kind") != "image")
    if not findings and (not all(passing) or len(displays) + _rich(result) < len(result.displays)):
        withheld.append("what was shown to you alone")
    value = "\n".join(filter(None, lines))
    kept = ToolResult(value, result.images if images else (), artifacts, displays, result.is_error)
    return Filtered(kept, ", ".join(filter(None, withheld)), bool(findings), unread)


def _replaced(result: ToolResult, text: str, withheld: str, *, images: bool = False) -> Filtered:
    """Nothing of the result but whether it failed, and its pictures if the user sends those."""
    artifacts = (*_as_text(text), *(_pictures(result) if images else ()))
    kept = ToolResult(text, result.images if images else (), artifacts, (), result.is_error)
    return Filtered(kept, withheld, True, _unread(result, images))


def _released(result: ToolResult, kept: Filtered) -> Filtered:
    """The user let the text through, which releases no picture or chart."""
    artifacts = (*_as_text(result.value), *_pictures(kept.result))
    return Filtered(replace(kept.result, value=result.value, artifacts=artifacts), kept.unread)


def _unread(result: ToolResult, images: bool) -> str:
    pictures = 0 if images else max(len(result.images), len(_pictures(result)))
    counts = ((pictures, "picture"), (_rich(result), "rich output"))
    return ", ".join(counted(number, noun) for number, noun in counts if number)


def _rich(result: ToolResult) -> int:
    """HTML and charts can hold rows in any form."""
    return sum(not set(display["data"]) <= _TEXT for display in result.displays)


def _may_save(item: Artifact, scanner: Scanner, kind: TextKind) -> bool:
    if item.get("version") != VERSION or item.get("kind") not in _SCANNED_KINDS:
        return False
    body = scanner.scan(artifact_text(item), "prose" if item["kind"] == "image" else kind)
    return not (body.findings or scanner.scan(item.get("title", ""), "prose").findings)


def _as_text(text: str) -> tuple[Artifact, ...]:
    shown = text if len(text) <= _SAVED_TEXT else f"{text[:_SAVED_TEXT]}\n[…]"
    return (artifact("text", {"text": shown}),) if text else ()


def _pictures(result: ToolResult) -> list[Artifact]:
    """Less their captions, which can quote a row."""
    return [
        {**item, "title": "", "payload": {**item["payload"], "alt": "Picture"}}
        for item in result.artifacts
        if item.get("kind") == "image" and item.get("version") == VERSION
    ]


def _is_clean_text(display: Mapping[str, Any], scanner: Scanner) -> bool:
    data = display["data"]
    return set(data) <= _TEXT and not any(scanner.scan(str(text)).findings for text in data.values())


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

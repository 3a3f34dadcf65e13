"""The Shield's boundaries for one turn: input, output and the exit here, and the two sides of a tool call."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from ..core.errors import AgentError
from ..core.events import Notice, Status
from ..core.host import Host
from ..core.messages import AssistantMessage, Message
from ..core.settings import AgentSettings, Project
from ..core.tools import Access, Shown
from ..system.loop import on_caller
from ..workspace.variables import Workspace
from . import history
from .auditor import Auditor
from .egress import DONE, Egress, decide, listed
from .ingress import Ingress, ShieldedAccess
from .outlines import ShieldedView
from .reviewer import Reviewer
from .scan import TextKind
from .state import Shield
from .status import briefing, caveats
from .tools import shield_tools

# The name under which hooks are given a policy, as a tool is.
_HOOKS = "hooks"


class Boundaries:
    """The Shield's side of each of the Guard's methods, which say what they are for."""

    def __init__(
        self, shield: Shield, host: Host, project: Project, workspace: Workspace, reviewer: Reviewer
    ) -> None:
        self.shield = shield
        self.strict = shield.policy.strict
        self.revision = shield.revision
        self.tools = shield_tools(shield, workspace)
        self.ingress = Ingress(shield, project.home, reviewer, self.tools)
        self.egress = Egress(shield, host, workspace.namespace, self.tools)
        self._host = host
        self._project = project
        self._workspace = workspace

    async def begin(self, settings: AgentSettings) -> None:
        shield = self.shield
        shield.coverage.current = self._workspace.namespace
        if settings.session_storage == "none":
            shield.storing_nothing.add(self._workspace)
        else:
            shield.storing_nothing.discard(self._workspace)
        self._host.emit(Status("The Shield is checking the protected data"))
        await on_caller(shield.refresh)
        shield.remember_shapes()
        for caveat in caveats(shield):
            if caveat not in shield.mentioned:
                shield.mentioned.add(caveat)
                self._host.emit(Notice(caveat, "warning"))

    async def auditor(self, notebook: str, showable: Callable[[Any], Any]) -> Auditor:
        log = self.shield.audit.log_of(self._project)
        auditor = Auditor(self.shield, log, notebook, self._host.emit, showable)
        await auditor.note_scope()
        return auditor

    def earlier(self, indexed: Collection[str]) -> history.EarlierTurns:
        return history.EarlierTurns(self.shield, indexed)

    async def prompt(self, text: str) -> str:
        admitted = await self._admit(text, "prose", "prompt")
        if admitted is None:
            raise AgentError("The prompt holds protected data, so the Shield blocked it. Leave that out.")
        return admitted

    async def attachment(self, text: str) -> str:
        if absent := self.shield.registry.absent:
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
        if self.strict:
            return ""
        view = ShieldedView(self.shield.lookup, self._workspace.namespace)
        text = await on_caller(lambda: workspace.changes(view))
        return await self._admit(text, "result", "context from your cells") or ""

    def briefing(self) -> str:
        return self.shield.scan(briefing(self.shield)).text

    async def _admit(self, text: str, kind: TextKind, what: str) -> str | None:
        scan = self.shield.scan(text, kind)
        if not scan.findings:
            return text
        found = listed(scan.findings)
        action = await decide(self.shield, self._host, "input", self.shield.policy.input, what, found)
        if action == "release":
            self.release(text)
            return text
        self._host.emit(Notice(f"The Shield {DONE[action]} the {what}: {found}."))
        return scan.text if action == "redact" else None

    def relayed(self, text: str) -> str:
        closed = self.shield.sealed or self.shield.registry.unindexed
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

    def access(self, access: Access) -> Access:
        self.shield.coverage.access = access
        return ShieldedAccess(access, self.shield)

    def notebooks(self, *, blind: bool) -> Shown:
        registry = self.shield.registry
        # A source can hold rows too: a frame typed out, or a patient described in Markdown.
        nothing_loaded = self.shield.policy.protect and not registry.entries
        return "outline" if blind or registry.unindexed or nothing_loaded else "sources"

    def showable(self, value: Any) -> Any:
        try:
            return history.scrubbed(value, self.shield)
        except AgentError:
            return {} if isinstance(value, dict) else history.WITHHELD

    async def reply(self, message: AssistantMessage) -> AssistantMessage:
        """The output gate: the reply's text and reasoning as they may be shown."""
        text, reasoning = self.shield.scan(message.text), self.shield.scan(message.reasoning)
        if not (findings := (*text.findings, *reasoning.findings)):
            return message
        found = listed(findings)
        action = await decide(
            self.shield, self._host, "output", self.shield.policy.output, "model's reply", found
        )
        if action == "release":
            return message
        self._host.emit(Notice(f"The Shield {DONE[action]} the model's reply: {found}."))
        if action == "block":
            return replace(message, text=history.WITHHELD, reasoning="")
        return replace(message, text=text.text, reasoning=reasoning.text)

    def blocked(self, shown: AssistantMessage) -> bool:
        return shown.text == history.WITHHELD

    def release(self, text: str) -> None:
        if text and text not in self.shield.released_texts:
            self.shield.released_texts.append(text)

    def state(self) -> object:
        if self.egress.failure:
            raise self.egress.failure
        return self.shield.registry.scanner, self.shield.policy.images

    def outgoing(self, message: Message) -> Message:
        clean = history.outgoing(message, self.shield)
        if clean != message:
            self.shield.audit.note("exit", "redacted", "a message")
        return clean

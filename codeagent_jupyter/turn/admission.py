"""The first half of a tool call: everything that decides whether it runs, and with what arguments."""

from __future__ import annotations

import asyncio
import json
from dataclasses import dataclass, replace

from ..core.artifacts import Artifact
from ..core.errors import ToolError
from ..core.events import ToolPreview
from ..core.host import Host
from ..core.tools import Arguments, Tool, ToolContext, plain_view, summary
from ..permissions.gate import Gate
from ..permissions.verdict import UNASKED, Verdict
from ..shield.screen import Refused, Screen
from ..shield.secrets import MARK, Secrets
from .approvals import Allowed, Approvals, Denied, Edited
from .lifecycle import Lifecycle

_HOLDS_A_SECRET = (
    "Its arguments hold a password or key, which cannot be shown. Use the variable or environment variable "
    "that holds it, or a stand-in such as YOUR_PASSWORD."
)
_HOLDS_THE_MARK = (
    f"{MARK} stands for a real secret that you are not shown, and would take its place. Leave that line as "
    "it is, or use the variable that holds the secret."
)


@dataclass(frozen=True)
class Admitted:
    """A call that may run. The model is told who it was `changed_by`, and a hook's `context`."""

    tool: Tool
    arguments: Arguments
    verdict: Verdict
    reason: str
    changed_by: str = ""
    context: str = ""
    edited: Arguments | None = None


@dataclass
class Admission:
    gate: Gate
    hooks: Lifecycle
    approvals: Approvals
    secrets: Secrets
    screen: Screen
    host: Host
    may_ask: bool
    _shown: ToolPreview | None = None

    async def admit(
        self, tool: Tool, arguments: Arguments, context: ToolContext, refusal: str = ""
    ) -> Admitted:
        """Raises Denied, or ToolError for arguments that the model can fix. A `refusal` always denies."""
        changed_by = ""
        edit: Arguments | None = None
        while True:
            arguments, verdict = await self._check(tool, arguments, context)
            hooked = await self.hooks.fire("PreToolUse", tool_name=tool.name, tool_input=arguments)
            if hooked.blocked is not None:
                raise Denied(f"A hook blocked it: {hooked.blocked}")
            if refusal:
                raise Denied(refusal)
            if hooked.arguments is not None and hooked.arguments != arguments:
                arguments, verdict = await self._check(tool, hooked.arguments, context)
                changed_by = "A hook"
            if hooked.ask:
                insisted = verdict.reason if verdict.decision == "ask" and not verdict.waivable else ""
                reason = f"A hook asks you to decide. {insisted}".strip()
                verdict = replace(verdict, decision="ask", waivable=False, reason=reason)

            if verdict.decision == "allow" and edit is None:
                settled: Allowed | Edited = Allowed(verdict.reason)
            elif arguments == edit:
                settled = Allowed("You edited and allowed it.")
            else:
                settled = await self._settle(context.call_id, tool, arguments, verdict)
            if isinstance(settled, Allowed):
                added = self.secrets.scrub(hooked.context)
                return Admitted(tool, arguments, verdict, settled.reason, changed_by, added, edit)
            arguments = edit = settled.arguments
            changed_by = "The user"

    def confirm(self, admitted: Admitted) -> None:
        """Just before running: time has passed, and a link may lead somewhere else by now."""
        now = self.gate.judge(admitted.tool, admitted.arguments)
        if now.decision == "deny" or now.target != admitted.verdict.target:
            raise Denied("What it refers to changed after it was allowed.")

    def show_plainly(self, call_id: str, name: str, tool: Tool | None, arguments: Arguments) -> None:
        """Preview a call that failed before it could be shown properly."""
        if self._shown is None or self._shown.call_id != call_id:
            shown, name = self.screen.showable(self.secrets.scrub_json(arguments)), self.screen.showable(name)
            self._show(ToolPreview(call_id, name, shown, summary(tool, shown), plain_view(shown)))

    async def _check(self, tool: Tool, given: Arguments, context: ToolContext) -> tuple[Arguments, Verdict]:
        # Before validation too, since its errors quote what they were given.
        self.screen.check_showable(given)
        arguments = tool.validate(given)
        if arguments != given:
            self.screen.check_showable(arguments)
        if self.secrets.scrub_json(arguments) != json.loads(written := json.dumps(arguments)):
            raise Denied(_HOLDS_A_SECRET)
        if tool.capability in ("write", "exec") and MARK in written:
            raise ToolError(_HOLDS_THE_MARK)
        verdict = self.gate.judge(tool, arguments)
        if verdict.decision == "deny":
            verdict = replace(verdict, reason=self.screen.hearsay(verdict.reason))
        else:
            verdict = await self._shielded(tool, arguments, verdict)
        view = self.secrets.scrub_json(await self._view(tool, arguments, verdict, context))
        if self.screen.showable(view) is not view:
            view = plain_view(arguments)
        self._show(ToolPreview(context.call_id, tool.name, arguments, summary(tool, arguments), view))
        if verdict.decision == "deny":
            raise Denied(verdict.reason)
        return arguments, verdict

    async def _shielded(self, tool: Tool, arguments: Arguments, verdict: Verdict) -> Verdict:
        """Ingress can only tighten the gate's verdict, and nothing waives its question."""
        try:
            concern = await self.screen.ingress(tool, arguments, self.gate)
        except Refused as refusal:
            return replace(verdict, decision="deny", reason=str(refusal))
        return replace(verdict, decision="ask", waivable=False, reason=concern) if concern else verdict

    async def _view(
        self, tool: Tool, arguments: Arguments, verdict: Verdict, context: ToolContext
    ) -> Artifact:
        opens_a_file = tool.subject is not None and tool.subject.kind == "path"
        if tool.view is None or (opens_a_file and verdict.decision == "deny"):
            return plain_view(arguments)
        if not opens_a_file:
            return tool.view(arguments, context)
        try:
            return await asyncio.to_thread(tool.view, arguments, context)
        except Exception as error:
            if (told := self.screen.hearsay(str(error))) == str(error):
                raise
            raise ToolError(told) from None

    async def _settle(
        self, call_id: str, tool: Tool, arguments: Arguments, verdict: Verdict
    ) -> Allowed | Edited:
        if not self.may_ask:
            raise Denied(f"{self.screen.hearsay(verdict.reason)} {UNASKED}")
        if waiver := await self.approvals.waiver(tool, arguments, verdict):
            return waiver
        hooked = await self.hooks.fire("PermissionRequest", tool_name=tool.name, tool_input=arguments)
        if hooked.blocked is not None:
            raise Denied(f"A hook blocked it: {hooked.blocked}")
        return await self.approvals.ask(call_id, tool, arguments, verdict)

    def _show(self, preview: ToolPreview) -> None:
        self._shown = preview
        # A copy, so that nothing a host does to the event can change what runs.
        self.host.emit(replace(preview, arguments=json.loads(json.dumps(preview.arguments))))

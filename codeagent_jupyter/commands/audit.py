"""`%agent audit`: this kernel's decisions, or the project's report."""

from __future__ import annotations

import asyncio
import os
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import AgentError, UsageError
from ..core.events import Option, Question
from ..core.host import as_command, ask
from ..core.text import counted
from ..shield.kernel import KERNEL
from ..system.files import write_atomically
from ..turn.reporter import Reporter
from ..wiring import build_guard
from .markdown import bullets, code, plain

if TYPE_CHECKING:
    from ..agent import Agent

USAGE = "[all | --report FILE]"

_LINES = 50


async def audit(argument: str, agent: Agent, reporter: Reporter) -> str:
    option, name = argument[: len("--report ")], argument[len("--report ") :].strip()
    if option in ("--report ", "--report=") and name:
        return await _report(name.strip("\"'"), agent, reporter)
    if argument not in ("", "all"):
        raise UsageError(f"Usage: {as_command(f'audit {USAGE}')}")
    decisions = list(KERNEL.audit.decisions)[0 if argument else -_LINES :]
    if not decisions:
        return "The Shield has made no decisions in this kernel."
    lines = [
        f"{each.time:%H:%M:%S} **{each.boundary}** {each.action}: "
        + plain(f"{each.subject}: {each.detail}" if each.detail else each.subject)
        for each in decisions
    ]
    earlier = KERNEL.audit.total - len(decisions)
    return bullets(lines) + (f"\n\n{earlier:,} earlier ones are not listed." if earlier else "")


async def _report(name: str, agent: Agent, reporter: Reporter) -> str:
    from ..shield.audit_page import page

    agent.guard.require_human()
    path = Path(os.path.expanduser(name)).absolute()
    if path.suffix.lower() not in (".html", ".htm") or os.path.isdir(path):
        raise UsageError("The report is a web page, so give it a file name that ends in `.html`.")
    if not os.path.isdir(path.parent):
        raise UsageError(f"There is no folder `{path.parent}`.")
    # Making an auditor notes what is protected now.
    await (await build_guard(agent, agent.settings(), reporter)).auditors("")
    log = KERNEL.audit.log_of(agent.configuration.project)
    try:
        contents = await asyncio.to_thread(log.read)
    except OSError as error:
        raise AgentError(f"The audit log, {log.path}, cannot be read: {error.strerror}.") from None
    if not contents.records:
        raise UsageError("There is nothing to report: this project has no log of the Shield.")
    now = datetime.now().astimezone()
    try:
        text = await asyncio.to_thread(page, contents, str(agent.project), version("codeagent-jupyter"), now)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise AgentError(f"The audit log, {log.path}, is damaged, or from a later version.") from None
    if os.path.lexists(path) and not await _may_replace(path, reporter):
        return f"{code(path)} is left as it is."
    try:
        write_atomically(path, text.encode(errors="replace"), private=True)
    except OSError as error:
        raise AgentError(f"{path} could not be written: {error.strerror}.") from None
    figures, releases = (sum(r["kind"] == kind for r in contents.records) for kind in ("figures", "release"))
    unchecked = f", and {releases:,} that went unchecked and may hold personal data" if releases else ""
    return f"Wrote {code(path)}. It has {counted(figures, 'checked result')}{unchecked}."


async def _may_replace(path: Path, reporter: Reporter) -> bool:
    if not reporter.interactive:
        raise UsageError(f"`{path}` exists already. Give another name, or remove it.")
    options = (Option("keep", "Keep it"), Option("replace", "Replace it"))
    answer = await ask(reporter, Question(f"Replace {path.name}?", options, f"`{path}` exists already."))
    return answer is not None and answer.choice == "replace"

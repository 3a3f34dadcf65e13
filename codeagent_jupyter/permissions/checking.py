"""Finds the rules that could never match, so that a mistyped deny does not go unnoticed."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..core.errors import SettingsError
from ..core.tools import Subject, Tool
from .files import Files
from .hosts import domain
from .policy import Policy
from .rules import Rule, bad_rule
from .shell.commands import command_pattern

MOST_PROBLEMS = 10

# Settings are shared between agents, and not every agent has every one of our tools.
_OURS: dict[str, str | None] = {
    **dict.fromkeys(("Read", "Glob", "Grep", "Write", "Edit", "Query", "Stats"), "path"),
    **dict.fromkeys(("DescribeData", "Aggregate", "Skill", "Remember"), "text"),
    **dict.fromkeys(("AskUser", "ReadResult", "ReadNotebook", "ReadPlot", "EditNotebook", "Agent")),
    **dict.fromkeys(("RunPython", "RunCell", "AddCells", "Scratch"), "code"),
    "Bash": "command",
    "WebFetch": "url",
}
# Tools of other agents, each with the one that does its job here, if any does.
_FOREIGN = {
    **dict.fromkeys(("WebSearch", "TodoRead", "TodoWrite", "BashOutput", "KillShell", "SlashCommand"), ""),
    **dict.fromkeys(("MultiEdit", "NotebookEdit"), "Edit"),
    "NotebookRead": "Read",
    "LS": "Glob",
    "Task": "Agent",
    "AskUserQuestion": "AskUser",
}


def kind_of(subject: Subject | None) -> str | None:
    if subject is None:
        return None
    return "code" if subject == Subject("text", "code") else subject.kind


def check_policy(policy: Policy, tools: Iterable[Tool], files: Files) -> None:
    kinds = _OURS | {tool.name: kind_of(tool.subject) for tool in tools if tool.subject or not tool.reads}
    problems = list(_Checker(policy, kinds, files).problems())
    if len(problems) > MOST_PROBLEMS:
        problems[MOST_PROBLEMS:] = [f"There are {len(problems) - MOST_PROBLEMS} more."]
    if problems:
        raise SettingsError("\n".join(problems))


@dataclass(frozen=True)
class _Checker:
    """`kinds` has each tool that is known, with the kind of pattern that it takes."""

    policy: Policy
    kinds: dict[str, str | None]
    files: Files

    def problems(self) -> Iterator[str]:
        for rules in (self.policy.deny, self.policy.ask, self.policy.allow):
            allows = rules is self.policy.allow
            for rule in rules:
                if cause := self._bad_name(rule, allows=allows) or self._bad_pattern(rule, allows=allows):
                    yield str(bad_rule(rule, rule.source, cause))
        for name, stance in self.policy.by_tool.items():
            cause = self._bad_name(Rule(name), allows=stance.decision == "allow")
            if "*" in name or (name.startswith("mcp__") and name.count("__") == 1):
                cause = "must name exactly one tool"
            if cause:
                yield f"{stance.source}: the tool policy for `{name:.200}` {cause}."

    def _bad_name(self, rule: Rule, *, allows: bool) -> str:
        name, expected = rule.tool, self.policy.expected_tools
        is_expected = name in expected or any(map(rule.names, expected))
        if any(map(rule.names, self.kinds)):
            return ""
        if name.startswith("mcp__"):
            # Servers drop tools as they are updated, and an allow rule for nothing does no harm.
            if allows or is_expected or self._may_be_offline(rule):
                return ""
        elif is_expected:
            # The slip may have been copied into the list. It shows once the tool that was meant is defined.
            twin = "" if allows else _nearest(name, self.kinds.keys() - expected, 0.8)
            return twin and f"may be a slip for {twin}. If they are two tools, list both in `expectedTools`"
        elif name in _FOREIGN:
            ours = "" if allows else _FOREIGN[name]
            return ours and f"names another agent's tool. Here, write {ours}"
        nearest = _nearest(name, self.kinds, 0.6)
        return (
            f"names no tool. {nearest and f'The nearest is {nearest}. '}If it is defined later, "
            f'add "{name:.200}" to the list `expectedTools` in your settings'
        )

    def _may_be_offline(self, rule: Rule) -> bool:
        """A server that is down, or belongs to another project, could have any tool."""
        server = rule.tool.split("__")[1]
        connected = {name.split("__")[1] for name in self.kinds if name.startswith("mcp__")}
        down = self.policy.servers - connected
        if server in down or any(rule.names(f"mcp__{each}__") for each in down):
            return True
        return not _nearest(server, connected | down, 0.8)

    def _bad_pattern(self, rule: Rule, *, allows: bool) -> str:
        if rule.pattern is None or not (rule.tool in self.kinds or rule.tool.startswith("mcp__")):
            return ""
        try:
            match self.kinds.get(rule.tool):
                case None:
                    return f"has a pattern, which {rule.tool} does not take. Write {rule.tool} alone"
                case "path":
                    self.files.pattern(rule.pattern)
                case "command":
                    command_pattern(rule.pattern)
                case "url":
                    domain(rule.pattern)
                case "code" if allows and "*" in rule.pattern and rule.pattern != "*":
                    return f"would allow any code, since * can hold any. If you mean that, write {rule.tool}"
        except ValueError as error:
            return str(error)
        return ""


def _nearest(name: str, known: Iterable[str], cutoff: float) -> str:
    names = {each.lower().replace("-", "_"): each for each in known}
    close = difflib.get_close_matches(name[:200].lower().replace("-", "_").rstrip("*"), names, 1, cutoff)
    return names[close[0]] if close else ""

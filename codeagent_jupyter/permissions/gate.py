"""The one gate: resolves what a call refers to, and asks `decide`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import ToolError
from ..core.settings import AgentSettings, Project
from ..core.tools import Arguments, DataRead, Tool
from .call import Call, TextAct
from .checking import check_policy, kind_of
from .files import FileAct, Files
from .hosts import HostAct, canonical, domain
from .locations import locate, working_folder
from .policy import Policy
from .rules import SEARCHES, parse_rule
from .shell.acts import Line
from .verdict import Verdict, decide, refusal, strictest

ALWAYS = "your “Always”"


class Gate:
    """The policy of one turn. `remembered` is the conversation's live list of "Always" rules."""

    def __init__(
        self,
        settings: AgentSettings,
        project: Project,
        remembered: Sequence[str] = (),
        is_shielded: Callable[[], bool] = lambda: False,
    ) -> None:
        self._is_shielded = is_shielded
        self._settled = Policy.of(settings)
        self._remembered = remembered
        self._project = project
        self._files = Files(project)
        self._hosts = [
            rule.pattern
            for layer in settings.layers
            if not layer.values.get("untrusted") and layer.place != "policy"
            for text in (*layer.values.get("allow", ()), *layer.values.get("ask", ()))
            if (rule := parse_rule(text)).tool == "WebFetch" and rule.pattern
        ]

    def check_rules(self, tools: Iterable[Tool]) -> None:
        """Raise SettingsError for a rule that names no tool, or has a pattern that its tool cannot take."""
        check_policy(self._settled, tools, self._files)

    def offers(self, tool: Tool) -> bool:
        """False if every call would be denied, so that the model need not be told of the tool."""
        return refusal(self._settled, self._bare_call(tool)) is None

    def judge(self, tool: Tool, arguments: Arguments) -> Verdict:
        """Raises ToolError for a path or URL that cannot be one."""
        policy, call = self._policy(), self._call(tool, arguments)
        reads = tool.reads(arguments) if tool.reads and not refusal(policy, call) else ()
        if not reads:
            return decide(policy, call)
        calls = [*self._reading(tool, reads), *([call] if tool.subject else [])]
        target = "\n".join(f"{each.target} {each.concern}" for each in calls)
        return replace(strictest([decide(policy, each) for each in calls]), target=target)

    def resolve(self, path: str) -> Path:
        return locate(path, working_folder())[1]

    def may_read(self, path: Path, *, under: Path) -> bool:
        act = self._found(path)
        # The search tool has been judged, so only what depends on the path is left.
        mode = "bypass" if self._settled.mode == "bypass" else "default"
        policy = replace(self._policy(), mode=mode, by_capability={}, pinned=())
        verdict = decide(policy, Call("", "read", "files", (act,), in_project=self._files.in_project(path)))
        if verdict.decision != "ask":
            return verdict.decision == "allow"
        # The user agreed to the search. A file that has its own reason to ask was no part of that.
        return path.is_relative_to(under) and self._concerns(act) <= self._concerns(self._found(under))

    def opens_unasked(self, real: Path) -> bool:
        """Whether Read and DescribeData would both open this path with no question."""
        act = self._files.act(real, real, writes=False, tools=["DescribeData"])
        call = Call("Read", "read", "files", (act,), in_project=self._files.in_project(real))
        return decide(self._policy(), call).decision == "allow"

    def describes_unasked(self, variable: str) -> bool:
        """Whether DescribeData would read it with no question, and no rule for Query names it."""
        policy = self._policy()
        named = (TextAct("Query", variable).hit_by(rule) for rule in (*policy.deny, *policy.ask))
        call = Call("DescribeData", "read", "python", (TextAct("DescribeData", variable),))
        return not any(named) and decide(policy, call).decision == "allow"

    def rules(self) -> object:
        """Equal for two gates that judge every path alike."""
        return self._policy(), self._files.places()

    def names_host(self, host: str) -> bool:
        """Not "Always", a policy or an untrusted project: the user must have written the rule."""
        try:
            return canonical(host) in map(domain, self._hosts)
        except ValueError:
            return False

    def may_redirect(self, url: str, *, origin: str) -> bool:
        act = HostAct.of("WebFetch", url)
        verdict = decide(self._policy(), Call("WebFetch", "net", "web", (act,)))
        same_host = act == HostAct.of("WebFetch", origin)
        return verdict.decision == "allow" or (verdict.decision == "ask" and same_host)

    def _policy(self) -> Policy:
        if not self._remembered:
            return self._settled
        remembered = (parse_rule(text, ALWAYS) for text in self._remembered)
        return replace(self._settled, allow=(*self._settled.allow, *remembered))

    def _bare_call(self, tool: Tool) -> Call:
        # The line at which code fails can spell out a protected value, so someone must approve the code.
        may_probe = (tool.group, tool.name) == ("python", "Scratch") and self._is_shielded()
        return Call(tool.name, "exec" if may_probe else tool.capability, tool.group)

    def _call(self, tool: Tool, arguments: Arguments) -> Call:
        call = self._bare_call(tool)
        if tool.subject is None:
            return call
        kind, given = kind_of(tool.subject), arguments.get(tool.subject.argument)
        if kind in ("text", "code"):
            subjects = tool.subjects_in(arguments)
            texts = (
                each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in subjects
            )
            acts = (TextAct(tool.name, text, is_code=kind == "code") for text in texts)
            return replace(call, acts=(*acts, *self._noting(tool, arguments)))
        if kind == "path" and given is None:
            given = "."
        if not isinstance(given, str):
            raise ToolError(f"`{tool.subject.argument}` must be a string.")
        if kind == "url":
            return replace(call, acts=(HostAct.of(tool.name, given),))
        folder = working_folder()
        if kind == "command":
            line = Line(tool.name, given, folder, self._files)
            target = "\n".join([str(folder), *line.redirected])
            return replace(call, acts=tuple(line.acts), unclear=line.unclear, target=target)
        written, real = locate(given, folder)
        act = self._files.act(written, real, writes=tool.capability != "read", tools=[tool.name])
        if tool.capability in ("exec", "net"):
            # Leave to edit a file is no leave to run or send it.
            act = replace(act, allowed_by=frozenset({tool.name}))
        return replace(call, acts=(act,), in_project=self._files.in_project(real), target=str(real))

    def _noting(self, tool: Tool, arguments: Arguments) -> Iterator[FileAct]:
        """The file that Remember changes. Rules for it can forbid a note or ask, and never allow one."""
        if tool.name == "Remember" and (path := self._project.notes_file(str(arguments.get("scope")))):
            act = self._files.act(*locate(str(path), path.parent), writes=True, needs_a_rule=False)
            yield replace(act, guard="")

    def _reading(self, tool: Tool, reads: Sequence[DataRead]) -> Iterator[Call]:
        """The calls that a read of data amounts to. Rules for Query bind every tool that runs SQL."""
        folder = working_folder()
        files = [locate(read.name, folder) for read in reads if read.kind == "file"]
        runs_sql = tool.name != "DescribeData" or any(read.concern for read in reads)
        for name in dict.fromkeys([*["Query"] * runs_sql, tool.name, "DescribeData"]):
            call = Call(name, "read", tool.group)
            for read in (read for read in reads if read.kind == "variable"):
                concern = read.concern if name == "Query" else ""
                yield replace(call, acts=(TextAct(name, read.name),), target=read.name, concern=concern)
            if files:
                # Only to be forbidden or asked about. What is allowed is for Read to say.
                acts = (self._files.act(*file, writes=False, tools=[name]) for file in files)
                yield replace(call, acts=tuple(replace(act, guard="") for act in acts))
        for written, real in files:
            act, inside = self._files.act(written, real, writes=False), self._files.in_project(real)
            yield Call("Read", "read", "files", (act,), in_project=inside, target=str(real))

    def _found(self, path: Path) -> FileAct:
        return self._files.act(path, path, writes=False, tools=SEARCHES)

    def _concerns(self, act: FileAct) -> set[str]:
        rules = (str(rule) for rule in self._settled.ask if rule.pattern and act.hit_by(rule))
        return {act.guard, *rules} - {""}

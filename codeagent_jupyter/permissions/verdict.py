"""The permission verdict: a pure function of the policy and the call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..core.errors import SettingsError
from ..core.tools import OTHER_PYTHON_TOOLS
from .call import Act, Call, Hit
from .policy import Policy
from .rules import Rule, parse_rule

MOST_REMEMBERED = 5
UNASKED = "In dont_ask mode, that means no."

_DOES = {"read": "reads", "write": "changes files", "exec": "runs code", "net": "uses the network"}


@dataclass(frozen=True)
class Verdict:
    """`reason` names the rule and the settings file that decided.

    Only a `waivable` ask can be settled by `auto`, "Allow for this turn" or "Always", which adds the
    rules in `always`. `target` is what the arguments resolved to, to compare again just before the run.
    """

    decision: Literal["allow", "ask", "deny"]
    reason: str
    waivable: bool = False
    always: tuple[str, ...] = ()
    target: str | None = None
    in_project: bool | None = None
    lasting: tuple[str, ...] = ()
    """The rules that a plain "Allow" adds."""


def decide(policy: Policy, call: Call) -> Verdict:
    """The first step with an answer wins."""
    verdict = refusal(policy, call) or _insistence(policy, call) or _consent(policy, call)
    if verdict.decision == "ask" and policy.mode == "dont_ask":
        verdict = Verdict("deny", f"{verdict.reason} {UNASKED}")
    return replace(verdict, target=call.target, in_project=call.in_project)


def strictest(verdicts: Sequence[Verdict]) -> Verdict:
    """The verdict on a call that does the work of several. If all allow, the first speaks for them."""
    if denial := next((each for each in verdicts if each.decision == "deny"), None):
        return denial
    asks = [each for each in verdicts if each.decision == "ask"]
    if not asks:
        return verdicts[0]
    always = tuple(dict.fromkeys(rule for each in asks for rule in each.always))
    is_whole = all(each.always for each in asks) and len(always) <= MOST_REMEMBERED
    return Verdict(
        "ask",
        " ".join(dict.fromkeys(each.reason for each in asks)),
        all(each.waivable for each in asks),
        always if is_whole else (),
        in_project=False if any(each.in_project is False for each in asks) else None,
        lasting=tuple(dict.fromkeys(rule for each in asks for rule in each.lasting)),
    )


def refusal(policy: Policy, call: Call) -> Verdict | None:
    """What is denied, whatever else is set."""
    if call.group not in policy.tool_sets:
        return Verdict("deny", f"The tool set `{call.group}` is not enabled in {policy.tool_sets_source}.")
    if call.tool == "AddCells" and "notebook" not in policy.tool_sets:
        return Verdict("deny", f"The tool set `notebook` is not enabled in {policy.tool_sets_source}.")
    if rule := _first_hit(policy.deny, call, Hit.YES):
        return Verdict("deny", f"The deny rule {_cited(rule)} forbids it.")
    if pinned := _pinned(policy, call, "deny"):
        return Verdict("deny", pinned)
    decision, stance = _stance(policy, call)
    if decision == "deny":
        return Verdict("deny", f"{stance} forbids it.")
    if policy.mode == "plan" and call.capability != "read":
        return Verdict("deny", f"Only reads run in plan mode, from {policy.mode_source}.")
    return None


def _insistence(policy: Policy, call: Call) -> Verdict | None:
    """What a human must decide, even in `bypass`."""
    if rule := _first_hit(policy.ask, call, Hit.YES):
        return Verdict("ask", f"The ask rule {_cited(rule)} applies.")
    if pinned := _pinned(policy, call, "ask"):
        return Verdict("ask", pinned)
    for kind, rules in (("deny", policy.deny), ("ask", policy.ask)):
        if rule := _first_hit(rules, call, Hit.MAYBE):
            return Verdict("ask", f"{call.unclear} The {kind} rule {_cited(rule)} may apply.".lstrip())
    return None


def _consent(policy: Policy, call: Call) -> Verdict:
    """Allow rules, then the tool's policy, then the mode."""
    # Even a narrow rule can amount to `bypass`, as `Bash(python *)` and `Edit(**/*.pth)` do.
    forbidding = policy.bypass_forbidden_by if call.capability != "read" else ""
    allow = () if forbidding else policy.allow
    patterned = [rule for rule in allow if rule.pattern is not None]
    covering = [(act, next(filter(act.covered_by, patterned), None)) for act in call.acts]
    guard = next((act.guard for act, rule in covering if act.guard and not rule), "")
    uncovered = [act for act, rule in covering if act.needs_a_rule and not rule]
    used = dict.fromkeys(rule for act, rule in covering if act.needs_a_rule and rule)
    whole = next((rule for rule in allow if rule.pattern is None and rule.names(call.tool)), None)
    decision, stance = _stance(policy, call)

    if whole and not guard:
        return Verdict("allow", f"Allowed by the rule {_cited(whole)}.")
    if used and not (guard or uncovered or call.unclear):
        return Verdict("allow", f"Allowed by the rule {' and '.join(map(_cited, used))}.")
    if decision == "ask":
        return Verdict("ask", f"{stance} is to ask.")
    if decision == "allow" and not (guard or forbidding):
        return Verdict("allow", f"{stance} allows it.")
    if policy.mode == "bypass":
        return Verdict("allow", f"Everything runs in bypass mode, from {policy.mode_source}.")
    if guard or call.unclear:
        return Verdict("ask", guard or call.unclear)

    def ask(reason: str) -> Verdict:
        if forbidding:
            return Verdict("ask", f"{reason} No rule can allow it, under {forbidding}.", True)
        rules = _always(call, uncovered)
        return Verdict("ask", reason, True, rules, lasting=rules if reason == call.concern else ())

    if call.in_project is False:
        return ask("That path is outside the project.")
    if call.concern:
        return ask(call.concern)
    if (call.group, call.capability) == ("agents", "read"):
        return Verdict("allow", "Each call that the subagent makes is judged by itself.")
    if (call.group, call.tool, call.capability) == ("python", "Scratch", "read"):
        return Verdict("allow", "Scratch work: it runs confined, on copies, and changes nothing.")
    if call.capability == "read":
        return Verdict("allow", "It only reads, inside the project." if call.in_project else "It only reads.")
    # Only a tool that names its path, or edits the open notebook, is known to stay inside the project.
    inside = call.in_project or (call.group, call.tool) == ("notebook", "EditNotebook")
    if call.capability == "write" and policy.mode == "accept_edits" and inside:
        return Verdict("allow", f"Edits in the project run in accept_edits mode, from {policy.mode_source}.")
    does = f"{call.tool} {_DOES[call.capability]}"
    return ask(f"{does}." if forbidding else f"{does}, and no rule allows {'all of it' if used else 'it'}.")


def _first_hit(rules: Sequence[Rule], call: Call, least: Hit) -> Rule | None:
    for rule in rules:
        # What holds Python back holds it back in a cell too.
        read = replace(rule, tool=call.tool) if rule.tool in _stands_for(call.tool) else rule
        if rule.pattern is None:
            if read.names(call.tool) or (call.tool == "Remember" and rule.names("Write")):
                return rule
        elif any(act.hit_by(read) >= least for act in call.acts):
            return rule
    return None


def _stands_for(tool: str) -> tuple[str, ...]:
    """The other tools whose work it does."""
    if tool == "AddCells":
        return ("RunPython", "RunCell", "EditNotebook")
    return ("RunPython",) if tool in OTHER_PYTHON_TOOLS else ()


def _pinned(policy: Policy, call: Call, decision: str) -> str:
    """The reason, if an administrator's policy gives this decision for the call's capability."""
    for capability, stance in policy.pinned:
        applies = capability == call.capability or (capability, call.tool) == ("exec", "Scratch")
        if applies and stance.decision == decision:
            verdict = "is forbidden" if decision == "deny" else "needs approval"
            return f"A call that {_DOES[capability]} {verdict}, under {stance.source}."
    return ""


def _stance(policy: Policy, call: Call) -> tuple[str | None, str]:
    for decision in ("deny", "ask") if call.tool in OTHER_PYTHON_TOOLS else ():
        for name in (call.tool, *_stands_for(call.tool)):
            if (stance := policy.by_tool.get(name)) and stance.decision == decision:
                return decision, f"The policy for {name} (from {stance.source})"
    if stance := policy.by_tool.get(call.tool):
        return stance.decision, f"The policy for {call.tool} (from {stance.source})"
    if call.tool == "Scratch" and (stance := policy.by_capability.get("exec")) and stance.decision != "allow":
        return stance.decision, f"The policy for exec tools (from {stance.source})"
    if stance := policy.by_capability.get(call.capability):
        return stance.decision, f"The policy for {call.capability} tools (from {stance.source})"
    return None, ""


def _always(call: Call, uncovered: Sequence[Act]) -> tuple[str, ...]:
    """The rules that would let this very call run, or none if there are no narrow ones."""
    if not call.acts:
        return (call.tool,)
    texts = []
    for act in uncovered:
        rule = act.narrowest()
        try:
            if rule is None or parse_rule(str(rule)) != rule or (rule.pattern and not act.covered_by(rule)):
                return ()
        except (SettingsError, ValueError):
            return ()
        texts.append(str(rule))
    return tuple(dict.fromkeys(texts)) if len(set(texts)) <= MOST_REMEMBERED else ()


def _cited(rule: Rule) -> str:
    return f"`{rule}` (from {rule.source})"

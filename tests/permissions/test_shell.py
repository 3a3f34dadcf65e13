"""Verdicts on shell lines. None of these lines is run."""

import re
from pathlib import Path

import pytest

RULES = ["Bash(git *)", "Bash(ls:*)", "Bash(cat *)", "Bash(cd *)", "Bash(wc -l)", "Bash([ *)", "Bash(cp *)"]


@pytest.mark.parametrize(
    "line",
    [
        "git",
        "git status && git diff --stat | wc -l",
        "git log -1 2>&1 >/dev/null\nls -la ~ *.csv # a; b",
        "git commit -m 'a; rm b' -m \"it's $USER \\$(x)\"",
        "git commit -m \"$(cat <<'EOF'\nFix `a`\n\n  and $(b)\nEOF\n)\"",
        "git log \\\n  --oneline HEAD@{1}",
        "cd sub && git show $(git rev-parse HEAD)",
        'for f in *.csv; do cat "$f" | wc -l; done',
        "if [ -f a.txt ]; then cat a.txt; else ls; fi",
        "time timeout 5 git fetch",
        "cat <<EOF | wc -l\n  héllo $USER\nEOF\n",
        "cat <(git diff) 数据.csv",
    ],
)
def test_everyday_lines_run_unasked(judge, line):
    verdict = judge(allow=RULES, deny=["Bash(rm *)", "Bash(git push *)"])("Bash", line)
    assert verdict.decision == "allow", verdict.reason


@pytest.mark.parametrize(
    "line",
    [
        *("gitk", "lsof", "./git status", "'git status'", "wc -l x", "sudo git status", "./time git status"),
        *(
            "git log > out",
            "git log >> ~/x",
            "git log &> out",
            "git log >| out",
            "git apply < patch",
            "> out",
        ),
        *(
            "GIT_PAGER=x git log",
            "PATH=.; git log",
            "export PATH=.; git log",
            "for PATH in .; do git log; done",
        ),
        *("git log | tee out", "git log 'unclosed", "git log\rother", "", "# nothing"),
    ],
)
def test_allowing_a_command_allows_nothing_beside_it(judge, line):
    assert judge(mode="accept_edits", allow=RULES)("Bash", line).decision == "ask"


@pytest.mark.parametrize(
    ("rules", "line", "decision"),
    [
        (["find *"], "find . -name '*.py'", "allow"),
        (["find *"], "find . -exec rm {} +", "ask"),
        (["find *", "wc *"], "find . -exec wc -l {} +", "allow"),
        (["xargs *"], "xargs rm", "ask"),
        (["xargs *", "rm a"], "xargs rm a", "ask"),
        (["xargs grep *"], "xargs grep x", "allow"),
        (["sudo *"], "sudo rm x", "ask"),
        (["sudo apt update"], "sudo apt update", "allow"),
        (["timeout 60 pytest *"], "timeout 60 pytest -q", "allow"),
        (["bash *"], "bash -c 'rm x'", "ask"),
        (["bash *"], "bash run.sh", "allow"),
        (["env *", "git *"], "env GIT_PAGER=x git log", "ask"),
        (["A=* git *"], "A=1 git log", "allow"),
        (["A=* git *"], "A=1 rm git x", "ask"),
        (["export A=1", "git *"], "export A=1; git log", "allow"),
        (["*"], "$X", "ask"),
    ],
)
def test_wrappers_and_variables(judge, rules, line, decision):
    assert judge(allow=[f"Bash({rule})" for rule in rules])("Bash", line).decision == decision


@pytest.mark.parametrize(
    ("rule", "line", "decision"),
    [
        ("rm *", "/bin/RM.exe x", "deny"),
        ("rm *", "sudo -u me rm x", "deny"),
        ("rm *", "conda run -n base rm x", "deny"),
        ("rm *", "watch rm x", "deny"),
        ("rm *", "echo rm x; git rm x; rmdir x", "allow"),
        ("pip install *", "python -m pip install x", "deny"),
        ("rm -rf *", "rm -f -R x", "ask"),
        ("rm -rf *", "rm --recursive --force x", "ask"),
        ("rm -rf *", "rm x", "allow"),
        ("git push *", "git -C x push", "ask"),
        ("git push *", "git $WHAT", "ask"),
        ("git push *", "git log $WHAT", "allow"),
        ("git push --force *", "git push origin --force", "ask"),
        ("./scripts/*", "./scripts/a.sh", "deny"),
        ("./scripts/*", "ls", "allow"),
    ],
)
def test_other_spellings_of_a_denied_command(judge, rule, line, decision):
    assert judge(mode="bypass", deny=[f"Bash({rule})"])("Bash", line).decision == decision


@pytest.mark.parametrize(
    ("line", "decision"),
    [
        ("git log > out/a", "allow"),
        ("git log > out/../a", "ask"),
        ("cd .. && git log > out/a", "ask"),
        ("cd $X && git log > out/a", "ask"),
        ("git log > out/$X", "ask"),
        ("git log > raw/a", "deny"),
        ("cd raw; git log > a", "deny"),
        ("cp a raw/a", "deny"),
        ("cp raw/a a", "allow"),
        ("cat < secrets/a", "deny"),
        ("cat secrets/a", "deny"),
        ("cat sec*/?", "deny"),
        ("git show HEAD:secrets/a", "deny"),
        ("cat .env", "ask"),
        ("cat .e*", "ask"),
        ("cat *", "deny"),
        ("cp a .codeagent/settings.json", "ask"),
    ],
)
def test_file_rules_bind_redirections_and_plain_arguments(judge, project, line, decision):
    (project / "secrets").mkdir()
    (project / "secrets/a").touch()
    (project / ".env").touch()
    gate = judge(allow=[*RULES, "Edit(out/**)"], deny=["Read(secrets/**)", "Edit(raw/**)"])
    assert gate("Bash", line).decision == decision


@pytest.mark.parametrize(
    "line",
    [
        "git log " + "a" * 60_000,
        "$(" * 3000 + "git" + ")" * 3000,
        "git;" * 2000,
        "time " * 50 + "git",
        "git \ud800",
        "ls" + " a*" * 100,
    ],
    ids=["long", "deep", "many", "wrapped", "surrogate", "wildcards"],
)
def test_what_cannot_be_analysed_goes_to_a_human(judge, line):
    verdict = judge(mode="auto", allow=RULES)("Bash", line)
    assert (verdict.decision, verdict.waivable) == ("ask", False)
    assert "cannot be analysed" in verdict.reason


def test_no_character_crashes_the_parser(judge):
    gate = judge(allow=RULES)
    for character in map(chr, range(0x10000, 0x110000, 0x3F10)):
        for line in ("git {%s", "git {1..%s", "git {1%s}"):
            assert gate("Bash", line % character).decision == "allow"


def test_bypass_runs_an_unclear_line_when_no_rule_could_apply(judge):
    assert judge(mode="bypass", deny=["WebFetch"])("Bash", "echo $((1 + 1))").decision == "allow"


def test_the_documented_verdicts_are_true(judge):
    page = (Path(__file__).parents[2] / "docs/rules.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(.+?)` \| (allow|ask|deny) \|", page, re.MULTILINE)
    gate = judge(allow=["Bash(git *)"], deny=["Bash(rm *)"])
    assert rows and [(line, gate("Bash", line).decision) for line, _ in rows] == rows

"""`%agent audit --report`: what the Shield let out of a project, through restarts, on one inert page."""

import html
import re
from itertools import pairwise

import pytest

from codeagent_jupyter.core.errors import AgentError, UsageError
from codeagent_jupyter.shield import audit
from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.clinic import NAMES
from tests.support.model_server import calls, says

MEANS = "SELECT site, avg(age) FROM patients WHERE age < 200 GROUP BY site"


def report(bench, project):
    (path := project / "report.html").unlink(missing_ok=True)
    bench.command("audit --report report.html")
    return path.read_text("utf-8")


def sections(page):
    """The text under each heading."""
    parts = [html.unescape(re.sub(r"(<[^>]*>)+", " ", part)) for part in re.split("</?h2>", page)]
    return {"": parts[0]} | dict(zip(parts[1::2], parts[2::2], strict=True))


def restart(bench):
    KERNEL.__init__()
    bench.make()


def test_it_has_what_was_protected_released_and_refused_in_an_earlier_kernel(bench, project, monkeypatch):
    bench.command('protect patients --k 7 --raw stage --reason "a public scale"')
    told = bench.call("Query", sql=MEANS)
    refusal = bench.call("Query", sql="SELECT name FROM patients")
    bench.run("print(patients.name[0])")
    bench.command("release", "send")
    bench.run("print(patients.name[1])")
    restart(bench)

    found = sections(page := report(bench, project))
    protected = found["What was protected"]
    assert all(
        fact in protected for fact in ("patients 500", "7 people", "stage of patients: a public scale")
    )
    assert MEANS in found["Figures that were released"]
    figures = re.findall(r"\d+\.\d+", told)
    assert len(figures) == 4 and all(figure in found["Figures that were released"] for figure in figures)
    assert refusal in found["Refusals"] and "SELECT name" in found["Refusals"]
    assert NAMES[0] in found["Released by the user"] and NAMES[1] not in page
    assert f" on {len(bench.server.requests)} " in found["Where requests went"]
    assert bench.server.url in found["Where requests went"]
    assert "Incomplete" not in page


def test_the_log_is_private_and_has_no_key_and_nothing_that_was_withheld(shielded, home, monkeypatch):
    monkeypatch.setenv("CODEAGENT_API_KEY", key := "k3y-" + "a1B2" * 8)
    shielded.call("Query", sql="SELECT diagnosis, count(*) FROM patients GROUP BY 1")
    assert "Erdheim" in str(shielded.finished.unsent)
    shielded.call("Query", sql=f"SELECT count(*) FROM patients WHERE name = '{NAMES[0]}'")
    shielded.run("patients")
    [log] = (home / "audit").glob("*.jsonl")
    assert "Asthma" in (text := log.read_text()) and key in str(shielded.server.headers[-1])
    assert [value for value in [key, *shielded.planted] if value in text] == []
    assert log.stat().st_mode & 0o077 == 0 == log.parent.stat().st_mode & 0o077


def test_a_subagent_and_an_exempt_tool_are_in_it(bench, project):
    from codeagent_jupyter import tool

    @tool
    def lookup() -> str:
        """Look it up."""
        return "a text from outside"

    bench.make(tools=[lookup], shield={"protect": ["patients"], "tools": {"lookup": "exempt"}})
    bench.turn(
        calls("Agent", prompt="Means"), calls("Query", sql=MEANS), says("A"), calls("lookup"), says("B")
    )
    found = sections(report(bench, project))
    assert MEANS in found["Figures that were released"]
    assert "a text from outside" in found["Results of exempt tools"]


def test_requests_after_turning_it_off_are_counted(shielded, project):
    shielded.turn(says("One."))
    shielded.command("protect --off", "off")
    restart(shielded)
    shielded.turn(says("Two."))
    found = sections(report(shielded, project))
    assert "1 with the Shield, 1 without" in found[""] and "turned off" in found["Changes to the protection"]


def test_it_follows_a_project_that_is_renamed_and_renamed_back(shielded, project, monkeypatch):
    for old, new in pairwise([project, project.with_name("renamed"), project]):
        shielded.call("Query", sql=f"{MEANS} -- in {old.name}")
        monkeypatch.chdir(old.rename(new))
        restart(shielded)
    figures = sections(report(shielded, project))["Figures that were released"]
    assert re.findall(r"-- in (\w+)", figures) == ["project", "renamed"]


def test_a_later_scope_has_only_what_changed(shielded, project):
    shielded.turn(says("One."))
    shielded.command("protect --k 9")
    first, later = sections(report(shielded, project))["What was protected"].split("Changed at")
    assert all(fact in first for fact in ("5 people", "patient_id", "Pictures"))
    assert "9 people" in later and "patient_id" not in later and "Pictures" not in later


def test_all_text_stays_text(bench, project):
    markup = "<script>alert(1)</script><img src=//example.invalid/x>"
    bench.variables["patients"]["site"] = markup
    bench.command(f'protect patients --raw site --reason "{markup}"')
    bench.call("Query", sql=f"{MEANS} -- {markup}")
    page = report(bench, project)
    assert html.unescape(page).count(markup) >= 3
    assert not re.search(r"<(script|img|link|a|iframe)\b", page) and "url(" not in page


def test_it_replaces_a_file_only_when_told_to(shielded, project):
    (path := project / "my report.html").write_text("mine")
    with pytest.raises(UsageError, match="exists already"):
        shielded.command('audit --report "my report.html"')
    shielded.command("audit --report my report.html", "keep")
    assert path.read_text() == "mine"
    shielded.command("audit --report my report.html", "replace")
    assert "Data Shield report" in path.read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [("--report", "Usage"), ("--report a.csv", ".html"), ("--report no/a.html", "folder")],
)
def test_a_bad_name_is_refused(shielded, line, cause):
    with pytest.raises(UsageError, match=cause):
        shielded.command(f"audit {line}")


def test_a_project_without_the_shield_has_no_log(bench, home):
    bench.turn(says("Hello."))
    with pytest.raises(AgentError, match="nothing to report"):
        bench.command("audit --report a.html")
    assert not (home / "audit").exists()


def test_the_log_is_bounded_and_the_page_says_what_is_gone(shielded, project, home, monkeypatch):
    monkeypatch.setattr(audit, "FILE_BYTES", 5_000)
    shielded.turn(says("Hello."))
    for _ in range(200):
        KERNEL.audit.note("egress", "passed", "Read")
    logs = list((home / "audit").glob("*.jsonl"))
    assert sum(log.stat().st_size for log in logs) < 11_000
    with KERNEL.audit.log.path.open("a") as file:
        file.write('\n{"time": "20')
    KERNEL.audit.note("ingress", "blocked", "Bash", "after the crash")
    found = sections(report(shielded, project))
    assert "was dropped" in found[""] and "1 record of the log" in found[""]
    assert "after the crash" in found["Refusals"] and "patients" in found["What was protected"]


def test_what_cannot_be_written_waits_and_the_user_is_told(bench, project, home):
    home.mkdir(exist_ok=True)
    (home / "audit").write_text("in the way")
    bench.command("protect patients")
    bench.call("Query", sql=MEANS)
    assert "audit log" in str(bench.host.events)
    (home / "audit").unlink()
    bench.turn(says("Again."))
    restart(bench)
    assert MEANS in sections(report(bench, project))["Figures that were released"]

import os

import pytest

from codeagent_jupyter.config.project import find_project
from codeagent_jupyter.skills.library import (
    MOST_LISTED_CHARACTERS,
    MOST_SKILLS_IN_A_FOLDER,
    find,
    invocation,
    listing,
    shipped,
)
from tests.support.skills import write_skill

CLEAN = "---\nname: churn\ndescription: Measure churn, by région.\n---\nCount who left.\n\nThen plot.\n"


def found():
    return find(find_project(), lambda path: True)


def with_file(project, data):
    path = project / ".agents/skills/churn/SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    write_skill(project / ".agents/skills", "other")
    return path, found()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN.replace("---\n", "---  \n").rstrip(),
        CLEAN.replace("Measure churn,", ">-\n  Measure churn,\n "),
        CLEAN.replace("Measure churn,", "|\n  Measure churn,\n "),
        CLEAN.replace("Measure churn,", "Measure churn,\n\t"),
        CLEAN.replace("Measure churn, by région.", '"Measure churn, by région."'),
        CLEAN.replace("name: churn\n", ""),
        CLEAN.replace("name: churn", "Name: Churn Report").replace("description", "Description"),
        CLEAN.replace("name: churn", "allowed-tools: [Bash]\nmetadata:\n  version: 1.0\n# why\nlicense: MIT"),
        CLEAN.replace("name: churn", "argument-hint: [table] [column]"),
        CLEAN.replace("name: churn", "x: !!python/object/apply:os.abort []"),
    ],
)
def test_a_skill_loads_however_it_was_saved(project, text):
    _, library = with_file(project, text)
    skill = library.skills["churn"]
    assert (skill.description, skill.body) == ("Measure churn, by région.", "Count who left.\n\nThen plot.")
    assert not library.skipped


def test_a_colon_in_an_unquoted_description_is_kept(project):
    _, library = with_file(project, CLEAN.replace("Measure churn,", "Use when: asked"))
    assert library.skills["churn"].description == "Use when: asked by région."


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("Just text", "front matter between"),
        ("---\ndescription: Never closed\nText", "front matter between"),
        ("---\nname: churn\n---\nText", "needs a `description`"),
        ("---\ndescription: [a, b]\n---\nText", "needs a `description`"),
        ("---\ndescription: x\n- y\n---\nText", "not valid YAML, near line 3"),
        ("---\ndescription: x\n---\n", "no instructions"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN + "x" * 100_000, "over 100 kB"),
        ("---\n" + "- " * 2000 + "\n---\nText", "not valid YAML"),
    ],
    ids=range(10),
)
def test_a_broken_skill_is_named_and_the_others_load(project, data, cause):
    path, library = with_file(project, data)
    assert cause in library.skipped[path]
    assert "churn" not in library.skills and "other" in library.skills


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_pipe_is_not_opened(project):
    os.mkfifo(project / "AGENTS.md")
    assert "not a regular file" in found().skipped[project / "AGENTS.md"]


def test_all_six_folders_are_searched_and_the_users_skill_wins(project, home, user_folder):
    folders = [home / "skills", user_folder / ".agents/skills", user_folder / ".claude/skills"]
    folders += [project / name / "skills" for name in (".codeagent", ".agents", ".claude")]
    for number, folder in enumerate(folders):
        write_skill(folder, f"s{number}")
        write_skill(folder, "shared", body=str(number))
    write_skill(folders[-1], "verify")
    skills = found().skills
    assert [skills[f"s{number}"].origin for number in range(6)] == ["user"] * 3 + ["project"] * 3
    assert (skills["shared"].body, skills["verify"].origin) == ("0", "project")


def test_standing_instructions_come_from_the_root_down_to_the_notebooks_folder(project, monkeypatch):
    (inner := project / "reports").mkdir()
    for folder in (project.parent, project, inner):
        (folder / "AGENTS.md").write_text(f"\ufeff{folder.name}\r\n", encoding="utf-8", newline="")
    monkeypatch.chdir(inner)
    assert list(found().standing.values()) == ["project", "reports"]


def test_many_skills_are_bounded(project, home):
    for number in range(MOST_SKILLS_IN_A_FOLDER + 1):
        write_skill(home / "skills", f"s{number:03}", description="word " * 300)
    library = found()
    assert "first 200" in library.skipped[home / "skills"]
    text = listing(library.skills.values())
    assert len(text) < MOST_LISTED_CHARACTERS + 3_000 and "- s199\n" in text


def test_the_shipped_skills_load():
    library = shipped()
    assert sorted(library.skills) == ["explore", "plan", "tidy", "verify"] and not library.skipped


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("/explore", ("explore", "")),
        ("\n /explore  sales by region \r\nMore", ("explore", "sales by region")),
        ("/data/sales.csv has gaps", None),
        ("Please /explore", None),
        ("Hello\n/explore", None),
    ],
)
def test_only_the_first_line_names_a_skill(prompt, expected):
    assert invocation(prompt) == expected


@pytest.mark.parametrize(("folder", "name"), [("销售分析", "销售分析"), ("re\u0301sume\u0301", "résumé")])
def test_a_name_in_any_script_is_found_as_it_is_typed(project, folder, name):
    write_skill(project / ".agents/skills", folder, description="按地区汇总")
    assert found().skills[name].description == "按地区汇总"
    assert invocation(f"/{name}\u3000华东") == (name, "华东")

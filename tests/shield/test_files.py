"""A protected table is known as well, however it was saved."""

import pandas as pd
import pytest

from codeagent_jupyter.core.shield_policy import ShieldPolicy
from codeagent_jupyter.shield.registry import Registry
from tests.shield.workplaces import staff
from tests.support.turns import write_settings

FRAME = staff().reset_index().head(120)[["emp_no", "full_name", "dept", "hired", "salary", "bonus"]]
CSV = FRAME.to_csv(index=False)
ROW = FRAME.iloc[0]
TITLE = "Prepared for Ottoline Wrzesniewski"


def formatted(**columns):
    frame = FRAME.assign(**{name: FRAME[name].map(form.format, "ignore") for name, form in columns.items()})
    return frame.to_csv(index=False)


def check(path):
    registry = Registry()
    registry.refresh(ShieldPolicy(protect=(str(path),)), [])
    assert registry.unindexed == {}
    classes = registry.entries[path.name].table.columns
    assert classes == {
        **dict.fromkeys(["emp_no", "full_name"], "identifier"),
        **dict.fromkeys(["dept", "hired"], "quasi-identifier"),
        **dict.fromkeys(["salary", "bonus"], "measure"),
    }
    secrets = [ROW.full_name, f"emp_no={ROW.emp_no}", str(ROW.hired.date()), f"{ROW.salary} and {ROW.bonus}"]
    assert [text for text in secrets if not registry.scanner.scan(text).findings] == []
    assert not registry.scanner.scan("Sales has the highest salary and bonus. Total: 120").findings
    return registry.scanner


@pytest.mark.parametrize(
    "text",
    [
        f"sep=,\n{CSV}",
        f"{CSV}  \n,,,,,\nTotal,,,,8000000,\n",
        CSV.replace("\n", ",\r\n"),
        CSV.replace(",", ", "),
        FRAME.to_csv(index=False, sep=";", decimal=","),
        formatted(salary="${:,}", bonus="{:,.2f}"),
        *(
            FRAME.to_csv(index=False, date_format=form)
            for form in ("%d/%m/%Y", "%m/%d/%y %H:%M", "%b %d, %Y")
        ),
    ],
    ids=[
        "sep",
        "total",
        "trailing",
        "spaced",
        "decimal comma",
        "currency",
        "day first",
        "month first",
        "named",
    ],
)
def test_a_csv_file_as_people_save_it(tmp_path, text):
    (path := tmp_path / "staff.csv").write_text(text, encoding="utf-8-sig", newline="")
    check(path)


def test_a_title_and_a_remark_among_numbers_are_protected_too(tmp_path):
    (path := tmp_path / "staff.csv").write_text(f"{TITLE}\n\n{CSV},,,,ask Barnaby Oyelaran,\n")
    scanner = check(path)
    assert scanner.scan("Wrzesniewski").findings
    assert scanner.scan("Oyelaran").findings


def test_every_sheet_of_a_workbook(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "staff.xlsx") as book:
        pd.DataFrame([[TITLE]]).to_excel(book, sheet_name="Staff", header=False, index=False)
        FRAME.to_excel(book, sheet_name="Staff", startrow=2, index=False)
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        pd.DataFrame({"name": ["Barnaby Oyelaran"]}).to_excel(book, sheet_name="Leavers", index=False)
    assert check(path).scan("Barnaby Oyelaran").findings


def test_a_file_that_is_named_for_a_person_is_not_named_in_markers_or_the_audit(bench, project):
    (folder := project / "visits").mkdir()
    FRAME.head(1).to_csv(folder / f"{ROW.full_name}.csv", index=False)
    bench.command("protect visits")
    assert bench.scanned(ROW.full_name).startswith("[withheld: a protected table]")
    assert ROW.full_name not in str(bench.server.requests) + bench.command("audit")


def test_a_name_in_the_settings_covers_the_variable_as_well_as_the_folder(bench, project):
    (project / "patients").mkdir()
    write_settings(project / ".codeagent", shield={"protect": ["patients"]})
    assert "withheld" in bench.run("print(patients.name[0])")

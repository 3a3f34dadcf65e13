"""What code prints from a protected file reaches no request, however the file was saved and parsed."""

import json

import openpyxl
import pandas as pd
import pytest

from codeagent_jupyter.core.shield_policy import ShieldPolicy
from codeagent_jupyter.shield.registry import Registry
from tests.shield.workplaces import staff

FRAME = staff().reset_index().head(120)[["emp_no", "full_name", "dept", "hired", "salary", "bonus"]]
FRAME.loc[:2, "full_name"] = ["Inès Lefèvre", "Jürgen Müßig", "Zoë Ødegård"]
FRAME["bonus"] = FRAME.bonus.fillna(0) + 1000.01
GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y", float_format="%.2f")


def comma(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def write_workbook(path):
    book = openpyxl.Workbook()
    rows = [[*row[:-1], comma(row[-1])] for row in FRAME.to_numpy().tolist()]
    total = ["Total", None, None, None, FRAME.salary.sum(), comma(FRAME.bonus.sum())]
    for row in [["Payroll"], [], list(FRAME), [None] * 4 + ["EUR", "EUR"], *rows, total]:
        book.active.append(row)
    book.save(path)


# Each file, with ways to load it: right, as text, and wrong.
FILES = {
    "1252.csv": (
        FRAME.to_csv(index=False).encode("cp1252"),
        ["read_csv(p, encoding='cp1252')", "read_csv(p, encoding_errors='replace')"],
    ),
    "16.csv": (FRAME.to_csv(index=False).encode("utf-16"), ["read_csv(p, encoding='utf-16', dtype=str)"]),
    "16.txt": (
        FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
        ["read_table(p, encoding='utf-16')"],
    ),
    "utf8.csv": (FRAME.to_csv(index=False).encode(), ["read_csv(p, encoding='latin-1')"]),
    "german.csv": (
        GERMAN.encode("cp1252"),
        [
            "read_csv(p, sep=';', decimal=',', encoding='latin-1')",
            "read_csv(p, sep=';', encoding_errors='ignore')",
        ],
    ),
    "book.xlsx": (write_workbook, ["read_excel(p, skiprows=[0, 1, 3])"]),
}
PRINTS = [
    "d.head(3)",
    "d.iloc[1].to_dict()",
    "d.full_name[0]",
    "d.full_name[0].split()[1]",
    "d[['dept', 'salary', 'bonus']].head(3).to_csv()",
    "d.bonus.head(8).tolist()",
    "d.bonus.head(5)",
    "d.bonus[3]",
    "d.hired.head(3).astype(str).tolist()",
]


def saved(folder, name):
    content, path = FILES[name][0], folder / name
    content(path) if callable(content) else path.write_bytes(content)
    return path


@pytest.mark.parametrize("name", FILES)
def test_printed_rows_reach_no_request(bench, project, name):
    bench.variables.clear()
    bench.variables |= {"pd": pd, "p": saved(project, name)}
    assert "not indexed" not in bench.command(f"protect {name}")
    sent = []
    for load in FILES[name][1]:
        for shown in PRINTS:
            # No variable holds the frame, so only the file's own index can know it.
            result = bench.run(f"print((lambda d: {shown})(pd.{load}))")
            assert "Error" not in result
            if "withheld" not in result:
                sent.append((load, shown, result))
    assert sent == []
    requests = json.dumps(bench.server.requests, ensure_ascii=False)
    assert not [v for v in ("Lef", "rgen", FRAME.emp_no[1], FRAME.salary[1]) if str(v) in requests]


@pytest.mark.parametrize("name", FILES)
def test_measures_stay_measures_and_only_people_are_counted(tmp_path, name):
    registry = Registry()
    registry.refresh(ShieldPolicy(protect=(str(saved(tmp_path, name)),)), [])
    held = registry.entries[name].table
    assert (held.rows, held.columns["bonus"], held.columns["salary"]) == (120, "measure", "measure")
    assert not registry.scanner.scan("Sales has the highest bonus, in EUR. Total: 120").findings


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("staff.csv", b"name,pay\nAnn,1\nBo,2\nLee, Cy,3\n", "3 cells under 2 headings"),
        ("staff.xlsx", b"PK", "damaged"),
        ("staff.pdf", "%PDF é".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_indexed_is_named_with_the_cause(tmp_path, name, content, cause):
    (path := tmp_path / name).write_bytes(content)
    registry = Registry()
    registry.refresh(ShieldPolicy(protect=(str(path),)), [])
    assert cause in registry.unscanned[str(path)]


def test_the_keys_of_a_json_object_are_not_taken_for_headings(tmp_path):
    (path := tmp_path / "pay.json").write_text(json.dumps({"Barnaby Oyelaran": {"pay": 5}}))
    registry = Registry()
    registry.refresh(ShieldPolicy(protect=(str(path),)), [])
    assert registry.scanner.scan("Oyelaran").findings

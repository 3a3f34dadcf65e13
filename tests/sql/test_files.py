"""A data file gives the same table however it was saved, or a message that names the cause."""

import bz2
import datetime
import gzip
import json
import lzma
import os
import re
import threading
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from codeagent_jupyter.sql import files
from codeagent_jupyter.sql.files import Cancel, UnreadableFile, connect, find_files, is_data_file, open_table

DAY = datetime.date
NAMES = ["id", "name", "admitted", "cost", "weight"]
ROWS = [
    (1001, "José Muñoz", DAY(2024, 1, 5), 1234.5, 71.2),
    (1002, "Brontë, Zoë", DAY(2024, 2, 17), 22.25, 80.5),
    (1003, "Ann O’Lee", DAY(2024, 3, 9), 15300.75, None),  # noqa: RUF001
    (1004, "Søren Kjær", DAY(2024, 11, 23), -870.0, 65.125),
]
FRAME = pd.DataFrame(ROWS, columns=NAMES)
CSV = FRAME.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)
GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",")


class Read:
    def __init__(self, folder, spec):
        with open_table(*find_files(spec, folder)) as table, connect() as connection:
            connection.execute("SET allowed_paths = ?", [list(table.paths)])
            connection.execute("SET enable_external_access = false")
            result = connection.sql(table.sql)
            self.names, self.rows, self.paths = result.columns, result.fetchall(), table.paths
            self.notes, self.loading = " ".join(table.notes), table.loading
        self.path = find_files(spec, folder)[0][0]

    def in_pandas(self):
        """By the call that the model is given."""
        return eval(re.search(r"pd\..*\)", self.loading)[0], {"pd": pd, "path": self.path})

    def column(self, name):
        return [row[self.names.index(name)] for row in self.rows]


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv"):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Read(tmp_path, name)

    return read


def spelled(sep=",", **columns):
    return FRAME.assign(**columns).to_csv(index=False, sep=sep)


def dates(form):
    return spelled(admitted=[row[2].strftime(form) for row in ROWS])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


SAVED = {
    "clean": CSV,
    **{name: CSV.encode(name) for name in ("cp1252", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    "Excel's Unicode text": FRAME.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "CR": CSV.replace("\n", "\r"),
    "mixed line ends": CSV.replace("\n", "\r\n", 2),
    "sep line": "sep=|\r\n" + FRAME.to_csv(index=False, sep="|"),
    "decimal commas": GERMAN.encode("cp1252"),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands points": GERMAN.replace("1234,5", "1.234,5").replace("15300", "15.300"),
    "thousands spaces": GERMAN.replace("1234,5", "1\u00a0234,5"),
    "accounts": spelled(cost=["$1,234.50", "$22.25", "$15,300.75", "($870.00)"]),
    "trailing minus": spelled(cost=["1234.5", "22.25", "15300.75", "870-"]),
    "error cell": spelled(weight=["71.2", "80.5", "#DIV/0!", "65.125"]),
    "error cell among commas": spelled(";", weight=["71,2", "80,5", "#DIV/0!", "65,125"]),
    "day first": dates("%d/%m/%Y"),
    "month first": dates("%m/%d/%y"),
    "month names": dates("%d %b %Y"),
    "title": f"Ward report\nRows,4\n\n{CSV}",
    "group headings": f"Patient,,Stay,,Body\n{CSV}",
    "units": f"{HEADER}\n,,,EUR,kg\n{BODY}",
    "total and footnote": f"{CSV}\nTotal,,,15687.5,\nSource: the ward's books\n",
    "sums with no label": f"{CSV},,,15687.5,216.825\n",
    "a longer label for the total": f"{CSV}Total (4 stays),,,15687.5,216.825\n",
    "comments": f"# ward, stays, all, in, EUR\n# exported\n{CSV}",
    "joined exports": CSV.replace("1003", f"{HEADER}\n1003"),
    "blank rows and columns": "," + CSV.replace("\n", ",\n,,,,,,\n  \n,"),
    "padding": CSV.replace("Søren Kjær", " Søren\u00a0Kjær ").replace(",22.25", ", 22.25 "),
    "combining accents": CSV.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_csv_file_as_people_save_it(read, name):
    table = read(SAVED[name])
    assert (table.names, table.rows) == (NAMES, ROWS)


# pandas has no argument for these. It shows them as text or as empty rows, and gives no wrong number.
BEYOND_PANDAS = {"accounts", "thousands spaces", "trailing minus", "joined exports", "blank rows and columns"}
BEYOND_PANDAS |= {"error cell among commas"}
LONG = BODY * 5
LOADED = {name: (text, 1) for name, text in SAVED.items() if name not in BEYOND_PANDAS} | {
    "all at once": (f"sep=,\nWard report\n\n{HEADER}\n,,,EUR,kg\n{LONG}\nTotal,,,9,\n\nSource: us\n\n", 5),
    "a title of two lines": (f'"Ward\nreport"\n\n{CSV}', 1),
    "scanned in place": (GERMAN + GERMAN.split("\n", 1)[1] * 1_999, 2_000),
}


@pytest.mark.parametrize("name", LOADED)
def test_the_call_that_the_model_is_given_loads_the_same_rows_and_numbers(read, name):
    text, times = LOADED[name]
    frame = read(text).in_pandas()
    assert list(frame.columns) == NAMES
    assert (list(frame.id), list(frame.cost)) == (list(FRAME.id) * times, list(FRAME.cost) * times)


@pytest.mark.parametrize("foot", ["", "Summe;;6912;\n"])
def test_that_call_takes_no_code_or_date_for_a_number(read, foot):
    body = "02134;31.01.2024;1.234;2,5\n10001;01.02.2024;5.678;3\n"
    rows = [["02134", "31.01.2024", 1234, 2.5], ["10001", "01.02.2024", 5678, 3]]
    assert read(f"zip; day ;n;x\n{body}{foot}").in_pandas().to_numpy().tolist() == rows
    assert read("1;1\n2;007\n3;008\n").in_pandas().to_numpy().tolist() == [[1, "1"], [2, "007"], [3, "008"]]
    mixed = read(f"a;b;c\n1.234,5;2.5;1\n7,5;3.25;2\n{foot and 'Summe;5.75;3'}").in_pandas()
    assert mixed.to_numpy().tolist() == [["1.234,5", 2.5, 1], ["7,5", 3.25, 2]]


@pytest.mark.filterwarnings("ignore:The default engine")
@pytest.mark.parametrize("top", [[], [[], []], [["Prices"], []], [[], ["Prices"], []]])
def test_that_call_counts_a_sheets_blank_rows(read, tmp_path, top):
    rows = [*top, NAMES, *ROWS, [], ["Total", None, None, 9], [], ["Source: us"]]
    workbook(tmp_path / "t.xlsx", Cover=[["Read me"]], Stays=rows)
    frame = read(None, "t.xlsx").in_pandas()
    assert (list(frame.columns), list(frame.cost)) == (NAMES, list(FRAME.cost))


def test_files_that_are_saved_differently_get_no_such_call(read):
    read(GERMAN, "a.csv"), read(GERMAN, "b.csv")
    assert list(read(None, "*.csv").in_pandas().cost) == list(FRAME.cost)
    read(CSV, "c.csv")
    assert read(None, "*.csv").loading == ""


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("姓名,科室\n王伟,内科\n李娜,外科\n", "gbk"), ("имя,город\nИван Петров,Москва\n", "cp1251")],  # noqa: RUF001
)
def test_other_scripts_in_their_own_encodings(read, text, encoding):
    assert ",".join(read(text.encode(encoding)).rows[0]) == text.split("\n")[1]


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "zip"])
def test_a_compressed_file(read, tmp_path, suffix):
    data = GERMAN.encode("cp1252")
    if suffix == "zip":
        with zipfile.ZipFile(tmp_path / "t.csv.zip", "w") as archive:
            archive.writestr("export.csv", data)
    packers = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zip": lambda _: None}
    packed = packers.get(suffix, lambda data: pa.compress(data, "zstd", asbytes=True))(data)
    assert read(packed, f"t.csv.{suffix}").rows == ROWS


def test_json_in_its_usual_shapes(read):
    records = [dict(zip(NAMES, (*row[:2], str(row[2]), *row[3:]), strict=True)) for row in ROWS]
    assert read(json.dumps(records), "t.json").rows == ROWS
    assert read(json.dumps(records, ensure_ascii=False).encode("utf-16"), "t.json").rows == ROWS
    assert read("\r\n".join(map(json.dumps, records)).encode("utf-8-sig"), "t.jsonl").rows == ROWS
    assert read(json.dumps({"count": 4, "data": records}), "t.json").rows == ROWS
    mixed = read('[{"x": 1, "y": {"z": 1}}, {"x": "2.5", "w": NaN}, {"x": "n/a", "w": 1.5}]', "t.json")
    assert mixed.rows == [(1, {"z": 1}, None), (2.5, None, None), (None, None, 1.5)]


def test_a_workbook_with_a_cover_titles_units_and_totals(read, tmp_path):
    body = [[None, *row] for row in ROWS]
    body[1][4], body[0][5] = "22,25", "71,2"
    stays = [
        ["Ward report"],
        [],
        [None, *NAMES],
        [None] * 4 + ["EUR", "kg"],
        *body,
        [None, "Summe", None, None, 9],
    ]
    workbook(tmp_path / "t.xlsx", Cover=[["Read me"], ["first"]], Stays=stays, **{"Q #2": [["n"], [1]]})
    table = read(None, "t.xlsx")
    assert (table.names, table.rows) == (NAMES, ROWS)
    assert all(word in table.notes for word in ("Stays", "Cover, Q #2", "units", "totals"))
    assert read(None, "t.xlsx#q #2").rows == [(1,)]
    with pytest.raises(UnreadableFile, match="no sheet Sty, only Cover, Stays"):
        read(None, "t.xlsx#Sty")


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("k,x\na,01/02/2024\nb,03/04/2024\n", "day or the month"),
        ("k\tx\na\t1,234\nb\t5,678\n", "thousand"),
        ("k,x\na,$5\nb,€6\n", "currencies"),
        ("k,x\n" + "a,1\n" * 9 + "b,about 7\n", "TRY_CAST"),
        ("k,x\na,02134\nb,10001\n", ""),
        ("k,x\na,12345678901234567890\nb,1\n", ""),
        ("k,x\na,+4915112345678\nb,+14155550123\n", ""),
        ("k,x\na,NA\nb,FR\n", ""),
    ],
)
def test_what_could_be_misread_stays_text(read, text, note):
    table = read(text)
    assert table.column("x") == [line[2:] for line in text.splitlines()[1:]]
    assert note in table.notes


def test_other_columns_settle_what_one_leaves_open(read):
    assert read("a;b\n1.234;2,5\n5.678;3\n").rows == [(1234, 2.5), (5678, 3)]
    assert read("a;b\n1.234;2.5\n5.678;3\n").rows == [(1.234, 2.5), (5.678, 3)]
    assert read("a,b\n01/02/2024,25/02/2024\n").rows == [(DAY(2024, 2, 1), DAY(2024, 2, 25))]
    assert read("sex,mass\nmale,3\nNA,NA\n").rows == [("male", 3), (None, None)]


@pytest.mark.parametrize(
    ("text", "names", "count"),
    [
        ("1,Ann,2.5\n2,Bob,3.5\n", ["column1", "column2", "column3"], 2),
        ("country,2019,2020\nPeru,1,2\nChad,3,4\n", ["country", "2019", "2020"], 2),
        (",0,1,2\n0,5,6,7\n1,8,9,3\n", ["column1", "0", "1", "2"], 2),
        (",x\n0,5\n1,6\n", ["column1", "x"], 2),
        ("x,X,x\n1,2,3\n", ["x", "X_2", "x_3"], 1),
        ("kg, net;m, gross\n70,5;1,8\n80,1;1,7\n", ["kg, net", "m, gross"], 2),
        ("x\n1,5\n2,5\n3\n", ["x"], 3),
        ("name,age\nAnn,unknown\nBob,3\nCy,4\nDee,\n", ["name", "age"], 4),
        ("name,a,b\nAnn,unknown,absent\nBob,3,4\nCy,5,6\n", ["name", "a", "b"], 3),
        ("test,value\nAlbumin,4\nUrea,5\nTotal protein,7\n", ["test", "value"], 3),
        ("firm,country,sales\nShell,UK,3\nTotal,France,3\n", ["firm", "country", "sales"], 2),
        ("test,value\nUrea,5\nTotal protein,7\nUrea,4\nTotal,16\n", ["test", "value"], 3),
        ("land,sex,rate\nUK,F,1\nUK,M,3\nUK,Total,2\n", ["land", "sex", "rate"], 3),
        ('a\tb\n"Big" top\t1\n"5 inch\t2\n', ["a", "b"], 2),
        ("a,b\n", ["a", "b"], 0),
    ],
)
def test_no_row_of_data_is_taken_for_a_heading_or_a_total(read, text, names, count):
    table = read(text)
    assert (table.names, len(table.rows)) == (names, count)


SUBTOTALS = {
    "plain": "a,x,1\nb,x,2\nSubtotal,,3\nc,y,4\nd,y,5\nSubtotal,,9\nTotal,,12\n",
    "Excel's": "a,x,1\na Total,,1\nb,x,2\nc,y,4\nd,y,5\nd Total,,11\nGrand Total,,12\n",
    "second column": "a,x,1\nb,x,2\nb,Total,3\n\nc,y,4\nd,y,5\nd,Total,9\n\nSource: us\n",
    "nested": "a,x,1\nSum,,1\nb,x,2\nSum,,2\nTotal x,,3\nc,y,4\nd,y,5\nSum,,9\nTotal y,,9\n,,12\n",
}


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize("name", SUBTOTALS)
def test_subtotals_that_add_up_are_left_out_here_and_in_pandas(read, tmp_path, name, kind):
    text = f"Sales\n\nshop,area,n\n{SUBTOTALS[name]}"
    rows = [[int(c) if c.isdigit() else c or None for c in line.split(",")] for line in text.splitlines()]
    workbook(tmp_path / "t.xlsx", Sales=rows)
    table = read(text if kind == "csv" else None, f"t.{kind}")
    clean = [("a", "x", 1), ("b", "x", 2), ("c", "y", 4), ("d", "y", 5)]
    assert table.rows == clean == list(table.in_pandas().itertuples(index=False))
    assert "of totals" in table.notes


def test_subtotals_add_up_in_any_spelling_and_beside_a_mean(read):
    text = "k;x;mean\na;1.000,25;2\nb;-0,5;4\nZwischensumme;999,76;3\nc;7;1\nSumme;1.006,75;2,3\n"
    assert read(text).column("x") == [1000.25, -0.5, 7]


def test_subtotals_far_down_a_large_file(read):
    table = read("shop,n\n" + ("the north,2\n" * 10_000 + "the north Total,20000\n") * 2)
    assert sum(table.column("n")) == table.in_pandas().n.sum() == 40_000
    many = read("shop,n\n" + "a,1\nb,2\nSubtotal,3\n" * 300)
    assert sum(many.column("n")) == 900 and "pd." not in many.loading and "totals" in many.loading


@pytest.mark.parametrize(
    "body",
    [
        "a,1\nb,2\nSubtotal,4\nc,4\nTotal,8\n",
        "a,1\nb,2\nTotal,7\nc,4\n",
        "a,1\na Total,1\nb,2\nb Total,5\nc,4\n",
    ],
)
def test_a_subtotal_that_does_not_add_up_is_refused(read, body):
    with pytest.raises(UnreadableFile, match="row 3 is labelled as a total but is not the sum"):
        read(f"shop,n\n{body}")


def test_each_mark_of_a_missing_value_is_null(read):
    marks = ["NA", "n/a", "NaN", "NULL", ".", "-", "#N/A", "#DIV/0!", "\\N", "None"]
    table = read(
        "k,a,b,c\nx,1,1.5,2024-01-01\n" * 1 + "".join(f"x,{m},{m},{m}\n" for m in marks) + "x,1,2,\n" * 20
    )
    assert set(table.rows[1 : len(marks) + 1]) == {("x", None, None, None)}


LARGE = "id,ward,day,cost\n" + "".join(f"{at},ICU,01/02/2024,{at % 7}\n" for at in range(26_000))


def test_a_large_clean_file_is_read_where_it_lies_and_typed_by_all_of_it(read, tmp_path):
    table = read(LARGE + "26000,ICU,13/02/2024, 2.5\n")
    assert table.paths == (str(tmp_path / "t.csv"),)
    assert table.rows[-2:] == [(25_999, "ICU", DAY(2024, 2, 1), 1), (26_000, "ICU", DAY(2024, 2, 13), 2.5)]
    assert read(LARGE + "007,ICU,02/13/2024,1\n").rows[-1] == ("007", "ICU", DAY(2024, 2, 13), 1)


@pytest.mark.parametrize(
    ("end", "extra"),
    [
        (b"Total,,,78000\n", 0),
        (b"(26000 rows)\n", 0),
        (b",,,77995\n", 0),
        ("1,Réa,,1\r\n".encode("cp1252"), 1),
    ],
)
def test_a_flaw_at_the_end_of_a_large_file(read, end, extra):
    table = read(LARGE.encode() + end)
    assert table.column("ward") == ["ICU"] * 26_000 + ["Réa"] * extra
    assert not os.path.exists(table.paths[0])


def test_a_wide_file_is_typed_by_all_of_it(read):
    rows = [[f"g{at}" for at in range(60)], *[["1"] * 60] * 2_000, ["1"] * 58 + ["1.5", "x"]]
    assert read("\n".join(map(",".join, rows))).rows[-1][-3:] == (1, 1.5, "x")


@pytest.mark.parametrize(
    ("sure", "unsure"), [("25/03/80", "25/03/55"), ("25-Mar-80 10:30", "1-Mar-68 10:30")]
)
@pytest.mark.parametrize("rows", [1, 60_000])
def test_a_year_that_may_be_of_either_century_stays_text(read, sure, unsure, rows):
    found = read("born,x\n" + f"{sure},1\n" * rows + f"{unsure},2\n")
    assert found.rows[0][0] == sure and "1955 or 2055" in found.notes


def test_a_guess_that_could_be_wrong_is_named(read):
    assert "1969 to 2029" in read("born,x\n25/03/80,1\n").notes
    assert "thousand" in read("a;b\n1.234;x\n").notes
    assert "may be a total" in read("k,x\na,1\nb,2\n,7\n").notes
    assert "one row" in read(FRAME.astype(str).to_json(), "t.json").notes
    serials = read("admitted,salary\n45294,45294\n45301.5,51000\n").notes
    assert "Excel's dates" in serials and "admitted" in serials and "salary" not in serials


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Costs, by ward\nward;cost\nA;1,5\nB;2,5\nC;3,5\n", ("A", 1.5)),
        ("Export\nward,tags\nA,x;y\nB,x|y;z\nC,y\n", ("A", "x;y")),
        ('ward,note\nA,"x, y;\nz; w"\nB,v\n', ("A", "x, y;\nz; w")),
        ("name|note\nLee, Cy|x\nBo|y, z, w\n", ("Lee, Cy", "x")),
        ("ward\tcost\tnote\nA\t1\nB\t2\tx, y\nC\t3\n", ("A", 1, None)),
        ("note\nfine\nwell\nup; down\ngood\nin; out\nsame\nsame\n", ("fine",)),
    ],
)
def test_the_separator_is_found_among_other_marks(read, text, first):
    assert read(text).rows[0] == first


def test_a_glob_joins_files_by_column_name(read, tmp_path):
    read("a,b\n1,2.5\n", "jan.csv")
    read("b;a;c\n3,5;2;x\n", "feb.csv")
    table = read(None, "*.csv")
    assert sorted(zip(*map(table.column, ["a", "b", "c", "filename"]), strict=True)) == [
        (1, 2.5, None, "jan.csv"),
        (2, 3.5, "x", "feb.csv"),
    ]
    assert "different columns" in table.notes


def test_parquet_in_partitions_and_names_that_look_like_globs_or_sql(read, tmp_path):
    FRAME.assign(year=[1, 1, 2, 2]).to_parquet(tmp_path / "stays", partition_cols=["year"])
    assert read(None, "stays/**/*.parquet").column("year") == [1, 1, 2, 2]
    FRAME.head(1).to_parquet(tmp_path / "it's 1.parquet")
    FRAME.to_parquet(tmp_path / "it's [1].parquet")
    assert read(None, "it's [1].parquet").rows == ROWS
    assert read('"a""; --",{}\n1,2\n').names == ['a"; --', "{}"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "name,cost\nAnn,1\nBob,2\nSecret, Cy,3\n", "row 3 has 3 cells under 2 headings"),
        ("t.csv", 'name,cost\n"Secret,1\nBob,2\n', "quotes do not pair up"),
        ("t.json", '[{"name": Secret}]', "not valid JSON"),
        ("t.xlsx", "Secret", "damaged"),
        ("t.parquet", "Secret", "damaged"),
        ("t.csv.gz", gzip.compress(CSV.encode())[:-20], "damaged"),
        ("t.csv", bytes(range(256)) * 9, "not text"),
        ("https://data.invalid/t.csv", None, "on this machine"),
        ("none*.csv", None, "no such file"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause_and_quotes_no_cell(read, name, content, cause):
    with pytest.raises(UnreadableFile, match=cause) as refusal:
        read(content, name)
    assert name in str(refusal.value)
    assert "Secret" not in str(refusal.value)


def test_a_copy_has_a_limit(read, monkeypatch):
    monkeypatch.setattr(files, "MOST_COPY_BYTES", 1000)
    with pytest.raises(UnreadableFile, match="Save it as Parquet"):
        read(f"Title\n\n{LARGE}")


def test_reading_can_be_cancelled(tmp_path):
    (path := tmp_path / "t.csv").write_text(f"Title\n\n{LARGE * 20}")
    threading.Timer(0.02, cancel := Cancel()).start()
    with pytest.raises(UnreadableFile, match="stopped"), open_table([path], cancel=cancel):
        pass


def test_which_names_are_data_files():
    assert all(map(is_data_file, ["a.CSV", "x/*.jsonl.gz", "b.xlsx#Q 1", "c.zip"]))
    assert not any(map(is_data_file, ["patients", "a.db", "a.tar.gz", ".env"]))

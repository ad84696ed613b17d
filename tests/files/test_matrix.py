import csv
import gzip
import io
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from armwise.errors import ArmwiseError
from armwise_producer.matrix import open_matrix
from armwise_producer.tables import text
from armwise_producer.tables.delimited import DelimitedSheet

ARMS = ["Ad 1", "Café", "Ad 3"]
CLICKS = [[1, 0, 0], [0, 0, 1], [0, 1, 1], [1, 1, 0], [0, 0, 0]]


def table(separator=",", cell=str, index=None, header=ARMS):
    rows = [list(header), *([cell(click) for click in row] for row in CLICKS)]
    if index:
        rows = [[label, *row] for label, row in zip(index, rows, strict=True)]
    return "".join(separator.join(row) + "\n" for row in rows)


def read(path):
    matrix = open_matrix(path)
    clicks = np.concatenate(list(matrix.chunks())).astype(int).tolist()
    assert matrix.rows == len(clicks)
    return matrix.arms, clicks, " ".join(matrix.notes)


def workbook(path, hidden=(), **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            if name in hidden:
                sheet.hide()
    return path


CLEAN = table()
FORMS = {
    "clean": (CLEAN, ""),
    "Excel": ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
    "old Mac line ends": (CLEAN.replace("\n", "\r"), ""),
    "no last line end": (CLEAN.rstrip(), ""),
    "tabs": (table("\t"), ""),
    "semicolons and decimal commas": (table(";", "{},0".format), ""),
    "quoted decimal commas": (table(",", '"{},00"'.format), ""),
    "floats": (table(cell="{}.0".format), ""),
    "exponents": (table(cell="{:e}".format), ""),
    "R's truth values": (table(cell=lambda click: ["FALSE", "TRUE"][click]), ""),
    "pandas' truth values": (table(cell=lambda click: str(bool(click))), ""),
    "German Excel": (table(";", lambda click: ["FALSCH", "WAHR"][click]), ""),
    "padding": (table(" , "), ""),
    "padding before quotes": (table(", ", '"{}"'.format, header=[f'"{arm}"' for arm in ARMS]), ""),
    "decomposed accents": (CLEAN.replace("é", "e\u0301"), ""),
    "empty rows": ("\n" + CLEAN.replace("\n", "\n\n", 2) + " \n,,\n\n", ""),
    "trailing separators": (CLEAN.replace("\n", ",\n"), ""),
    "trailing separators in the data only": (CLEAN.replace("\n", ",\n").replace("3,\n", "3\n"), ""),
    "an empty first column": (table(index=[""] * 6), ""),
    "sep line": ("sep=;\n" + table(";"), ""),
    "UTF-16": (table("\t").encode("utf-16"), ""),
    "Excel's plain CSV": (CLEAN.encode("cp1252"), "Windows-1252"),
    "a footer": (CLEAN + '\n"Made by us"\n(c) 2026\n', "the footer from row 8 on"),
    "JSON Lines": ("".join(json.dumps(dict(zip(ARMS, row, strict=True))) + "\n" for row in CLICKS), ""),
    "gzip": (gzip.compress(CLEAN.encode()), ""),
    "pandas' index": (table(index=["", *"01234"]), "column 1 is read as naming the rows"),
    "an index saved twice": (table(index=[",Unnamed: 0", *(f"{n},{n}" for n in range(5))]), "'Unnamed: 0'"),
    "R's write.csv": (table(index=['""', *(f'"{n}"' for n in range(1, 6))]), "naming the rows"),
    "R's write.table": (table("\t", index=["?", *"12345"]).replace("?\t", ""), "R's row numbers"),
    "R's write.table, sorted": (
        table(" ", index=["?", *"93512"], header=[f'"{arm}"' for arm in ARMS]).replace("? ", ""),
        "R's row numbers",
    ),
    "bars": (table("|"), ""),
    "two files joined": (CLEAN.replace("0,1,1", "Ad 1,Café,Ad 3\n0,1,1"), "the header is repeated"),
    "titles with commas, above decimal commas": (
        "a, b, c, d\ne, f, g, h\n" + table(";", "{},0".format),
        "row 3 is the header",
    ),
    "an id of only 0 and 1": (table(index=["User ID", *"01101"]), "'User ID' is read as naming the rows"),
    "ids with any name": (table(index=["who", *"abcde"]), "'who' is read as naming the rows"),
    "a title": ("Clicks, by ad; March\n\n" + CLEAN, "row 3 is the header"),
    "a padded title": ("Clicks,,\nExported,1,\n,,\n" + CLEAN, "row 4 is the header"),
    "a labelled totals row": (table(index=["", *"01234"]) + "Total,2,2,2\n", "row 7 holds totals"),
    "a bare totals row": (CLEAN + "2,2,2\n", "row 7 holds totals"),
    "a totals column": ("Ad 1,Café,Ad 3,Total\n1,0,0,1\n0,0,1,1\n0,1,1,2\n1,1,0,2\n0,0,0,0\n", "'Total' holds totals"),
    "remarks": (table(index=["Notes", "odd", "", "", "", ""]), "'Notes' holds no clicks"),
}


@pytest.mark.parametrize("block", [text.BLOCK, 1])
@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_equals_the_clean_file(write, monkeypatch, form, block):
    monkeypatch.setattr(text, "BLOCK", block)
    content, note = FORMS[form]
    arms, clicks, notes = read(write(content))
    assert (arms, clicks) == (ARMS, CLICKS)
    assert note in notes if note else not notes


@pytest.mark.parametrize("kind", [pl.Boolean, pl.Int8, pl.Float32, pl.String])
def test_parquet(tmp_path, kind):
    frame = pl.DataFrame(CLICKS, ARMS, orient="row").cast({"Ad 1": kind}).with_row_index("__index_level_0__")
    frame.write_parquet(path := tmp_path / "clicks [1].parquet")
    assert read(path)[:2] == (ARMS, CLICKS)


def test_a_workbook_with_a_title_and_other_sheets(tmp_path):
    rows = [[], ["March"], [], ARMS, *([bool(a), b, str(c)] for a, b, c in CLICKS)]
    path = workbook(tmp_path / "a.xlsx", ["old"], about=[["Made by", "us"]], data=rows, old=[ARMS, [1, 1, 1]], empty=[])
    arms, clicks, notes = read(path)
    assert (arms, clicks) == (ARMS, CLICKS)
    assert "sheet 'data': row 4 is the header" in notes and "other sheets" in notes


def test_a_workbook_is_refused_by_sheet_and_row(tmp_path):
    with pytest.raises(ArmwiseError, match="sheet 'a', sheet 'b' could each be the table"):
        open_matrix(workbook(tmp_path / "a.xlsx", a=[ARMS, *CLICKS], b=[ARMS, *CLICKS]))
    with pytest.raises(ArmwiseError, match="sheet 'a', row 9, column 'Café': '7'"):
        open_matrix(workbook(tmp_path / "b.xlsx", a=[[], ARMS, *CLICKS, [], [0, 7, 0]]))


@pytest.mark.parametrize(
    ("content", "arms", "clicks", "note"),
    [
        ("1,0\n0,0\n", ["Ad 1", "Ad 2"], [[1, 0], [0, 0]], "no header"),
        ("0,1,2\n1,0,0\n", ["0", "1", "2"], [[1, 0, 0]], "read as the header"),
        (",0,1\n0,1,0\n1,0,0\n", ["0", "1"], [[1, 0], [0, 0]], "read as the header"),
        ("id,0,1\n5,1,0\n6,0,0\n", ["0", "1"], [[1, 0], [0, 0]], "read as the header"),
        ("007,010\n1,0\n", ["007", "010"], [[1, 0]], "read as the header"),
        (",A,B\n0,1,0\n1,0,0\n", ["A", "B"], [[1, 0], [0, 0]], "naming the rows"),
        ("yes,no\n1,0\n", ["yes", "no"], [[1, 0]], ""),
        ("Madrid,X,Total\n0,1,0\n1,0,0\n", ["Madrid", "X", "Total"], [[0, 1, 0], [1, 0, 0]], ""),
        ('"a,b","c\nd"\n1,0\n', ["a,b", "c\nd"], [[1, 0]], ""),
    ],
)
def test_headers_that_could_mislead(write, content, arms, clicks, note):
    found = read(write(content))
    assert found[:2] == (arms, clicks)
    assert note in found[2]


REFUSED = [
    ("A,B\n\n1,0\n\n0,2\n1,1\n", "row 5, column 'B': '2' is not a click"),
    ("A,B\n2,0\n0,1\n1,1\n", "row 2, column 'A': '2'"),
    ("A,B\nx,z\n0,1\n1,1\n", "row 2, column 'A': 'x'"),
    ("A,B\n1,0\n0,0.5\n", "row 3, column 'B': '0.5'"),
    ("A,B\n1,\n0,1\n", "row 2, column 'B': an empty cell"),
    ("A,B,C\n1,,\n,1,0\n1,1,0\n0,0,1\n0,0,0\n", "row 2, column 'B': an empty cell"),
    ("A,B\n" + "1,0\n" * 300 + "NA,0\n", "row 302, column 'A': 'NA'"),
    ("A,B,\n" + "1,0,\n" * 300 + "1,0,1\n", "row 302, column 3: '1' is in a column with no name"),
    ("A,B,C\n1,0,0\n1,0\n1,0,0\n", "row 3: '1,0' has 2 of the table's 3 columns"),
    ("A,B\n1,0\n1,0,1\n1,0\n", "row 3: '1,0,1' has 3 of the table's 2 columns"),
    ('A,B\n1,0\n1,"0\n1,0\n', "row 3: .*close each quote"),
    ("A,B\n1,0\n1,1\n5,1\n", "row 4, column 'A': '5'"),
    ("A,B\n1,0\nB,A\n1,1\n", "row 3, column 'A': 'B'"),
    ("Variant,Clicked\n1,0\n0,0\n", "columns 'Variant' and 'Clicked' make this a log"),
    ("A,B\r\r\n1,0\r\r\n0,2\r\r\n", "row 5, column 'B'"),
    ("A,B\nA,B\n", "no rows below"),
    ('[{"A":1,"B":0},\n{"A":0,"B":0}]', "row 1: .* put one whole object on each line"),
    ('<table border="1">\n<tr>', "this is HTML"),
    ("A,B,A \n1,0,0\n", "columns 1 and 3 are both named 'A'"),
    ("A,,C\n1,0,0\n", "column 2 has no name"),
    ("A" * 300 + ",B\n1,0\n", "longer than the 256 characters"),
    ("A,B\n", "no rows below the header"),
    ("\n\n", "the file is empty"),
    ("x" * 6_000_000, "is this a table"),
    (b"A,B\n" + b"1,0\n" * 1_000_000 + b"\xe9,0\n", r"not utf-8 near .*\\xe9"),
    (b"\x89PNG\r\n\x1a\n" + bytes(100), "this is not text"),
    (gzip.compress(CLEAN.encode())[:-12], "cut short"),
    (b"PAR1 and no more", "cannot read the Parquet file"),
    (b"PK\x03\x04 and no more", "cannot read this as a workbook"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refusals_say_where_and_what(write, content, message):
    with pytest.raises(ArmwiseError, match=f"data.csv.*{message}"):
        open_matrix(write(content))


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(ArmwiseError, match="give the name of a file"):
        open_matrix(tmp_path)


@given(
    rows=st.lists(st.lists(st.text('a1 ,;"\n\x01', max_size=4), min_size=3, max_size=3), max_size=8),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.integers(1, 60),
)
def test_cells_and_row_numbers_survive_any_cut_into_blocks(tmp_path_factory, rows, quoting, block):
    file, expected = io.StringIO(), []
    for row in rows:
        if "".join(row).strip():
            expected.append((file.getvalue().count("\n") + 2, *(cell.strip() for cell in row)))
        csv.writer(file, quoting=quoting).writerow(row)
    path = tmp_path_factory.mktemp("cut") / "data.csv"
    path.write_text("sep=,\n" + file.getvalue(), newline="")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK", block)
        frames = DelimitedSheet(text.TextFile(path, path.open), "sep=,\n", []).frames(2, 3, [0, 1, 2])
        found = [(number, *((cell or "").strip() for cell in row)) for frame in frames for number, *row in frame.rows()]
    assert found == expected


def test_a_dataset_shaped_like_the_public_ads_one(write):
    clicks = np.random.default_rng(0).random((10_000, 10)) < np.linspace(0.01, 0.27, 10)
    arms = [f"Ad {number}" for number in range(1, 11)]
    lines = [",".join(map(str, row)) for row in [arms, *clicks.astype(int)]]
    assert read(write("\r\n".join(lines))) == (arms, clicks.astype(int).tolist(), "")


def test_a_matrix_in_memory_needs_no_polars():
    code = "import sys; from armwise_producer.matrix import Matrix; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

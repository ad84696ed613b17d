"""Whatever a file holds, it is read rightly or refused in one line. `--hypothesis-profile thorough` runs longer."""

from datetime import timedelta

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from armwise.errors import ArmwiseError
from armwise.files.documents import read_document
from armwise_producer.logs.decisions import read_decisions
from armwise_producer.logs.layout import Layout, LogTable
from armwise_producer.logs.records import import_records
from armwise_producer.logs.totals import read_totals
from armwise_producer.matrix import open_matrix
from tests.files.reports import REPORTS

ROW = {"arm": "A", "click": "1", "propensity": "0.5", "time": "1706704200", "delay": "3", "eligible": ""}
ROW |= {"position": "1", "revenue": "2.5", "impressions": "9", "remark": "x"}
ODD = ["", "0", "2", "-1", "Total", "nan", "inf", "1e400", '"', "1,0", "5%", "[]", "[1]", "1/2/24", "\n", "\x00", "²"]
ODD += ["--", "1 Jan 2024 1:00 +99", "$1,000.5", "9" * 30]
TYPES = [pl.Null, pl.Boolean, pl.UInt8, pl.Float32, pl.Date, pl.Time, pl.Duration, pl.Decimal(9, 2), pl.List(pl.Int8)]
SCRAPS = [*(odd.encode() for odd in ODD), *(bytes([byte]) for byte in b"\t\r ;,|:{}[]&*!#'\\\xff\xe9"), b"<<: ", b"- "]
DOCUMENTS = {
    "c.yaml": b"a: &a {b: [x, 'y'], c: 1}\nd:\n  <<: *a\n  e:\n    - !!str z # note\n",
    "c.json": b'{"a": {"b": ["x", 1.5], "c": null}}',
    "c.toml": b'[a.b]\nc = ["x", 1.5]\n',
}
JSON_LINES = b'{"arm":"A","click":1,"propensity":0.5,"time":"1 Jan 2024 10:00","context":{"a":1}}\n' * 3

damage = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 5), st.sampled_from(SCRAPS)), min_size=1, max_size=4)


def damaged(content, edits):
    for where, length, scrap in edits:
        start = int(where * len(content))
        content = content[:start] + scrap + content[start + length :]
    return content


def or_refused(read, path):
    try:
        return read(path)
    except ArmwiseError as error:
        assert str(error).startswith((str(path), "campaign 'c'")) and "\n" not in str(error)
        return None


def as_matrix(path):
    return sum(int(chunk.sum()) for chunk in open_matrix(path).chunks())


def as_import(path):
    records = import_records("c", "id", read_totals(LogTable(path, Layout(), []), add_up=True), [])
    return sum(row.clicks for record in records for row in record.rows)


def as_log(path):
    return int(read_decisions(LogTable(path, Layout(window=timedelta(hours=1)), []), timed=True).click.sum())


def clicks_read(path):
    """The clicks that each reader finds, or None where it refuses the file."""
    return {read: or_refused(read, path) for read in (as_matrix, as_import, as_log)}


@given(rows=st.integers(1, 4), edits=st.dictionaries(st.sampled_from(list(ROW)), st.sampled_from(ODD), max_size=3))
@example(rows=2, edits={})
@example(rows=2, edits={"remark": "\n"})
@example(rows=2, edits={"click": "0"})
def test_odd_cells_in_a_log(tmp_path_factory, rows, edits):
    path = tmp_path_factory.mktemp("odd") / "data.csv"
    pl.DataFrame([ROW, ROW | edits, *[ROW] * rows]).write_csv(path)
    found = clicks_read(path)
    click = {"1": 1, "1,0": 1, "0": 0}.get(edits.get("click", "1"))
    right = None if click is None else rows + 1 + click
    if edits.keys() <= {"click", "remark"}:
        assert found[as_log] == right
    else:
        assert found[as_log] in (None, right, rows + 1)  # a row without a propensity, or a late click, is left out
    assert found[as_import] is not None or not edits.keys() <= {"propensity", "delay", "eligible"}


@given(row=st.integers(0, 4), column=st.integers(0, 2), cell=st.sampled_from(ODD))
@example(row=0, column=0, cell="0")
def test_an_odd_cell_in_a_dataset(tmp_path_factory, row, column, cell):
    grid = [list("111") for _ in range(6)]
    grid[row][column] = cell
    pl.DataFrame(grid, list("ABC"), orient="row").write_csv(path := tmp_path_factory.mktemp("odd") / "data.csv")
    assert clicks_read(path)[as_matrix] == {"0": 17, "1,0": 18}.get(cell)


@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_odd_column_types(tmp_path, kind):
    for name in ROW:
        odd = pl.Series(name, [[1], [0]] if kind.is_nested() else [1, 0]).cast(kind, strict=False)
        pl.DataFrame([ROW, ROW]).with_columns(odd).write_parquet(tmp_path / "data.parquet")
        found = clicks_read(tmp_path / "data.parquet")
        assert name != "remark" or found == {as_matrix: None, as_import: 2, as_log: 2}


@given(content=st.sampled_from([*REPORTS.values(), JSON_LINES]), edits=damage)
def test_damaged_bytes_in_a_table(tmp_path_factory, content, edits):
    path = tmp_path_factory.mktemp("damaged") / "data.csv"
    path.write_bytes(content)
    assert as_import(path) == (3 if content == JSON_LINES else 39)
    path.write_bytes(damaged(content, edits))
    clicks_read(path)


@given(name=st.sampled_from(list(DOCUMENTS)), edits=damage)
def test_damaged_bytes_in_a_document(tmp_path_factory, name, edits):
    path = tmp_path_factory.mktemp("damaged") / name
    path.write_bytes(DOCUMENTS[name])
    assert "b" in read_document(path)["a"]
    path.write_bytes(damaged(DOCUMENTS[name], edits))
    or_refused(read_document, path)

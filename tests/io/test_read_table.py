import bz2
import csv
import gzip
import json
import lzma
import tempfile
import unicodedata
import uuid
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

from dialstat.io import read_table, write_table

TABLE = pd.DataFrame({
    "dialogue": [f"{i // 2:03}" for i in range(12)],
    "turn": [1, 2] * 6,
    "said": ["café, please", 'a "b"\nc', "NA", None] * 3,
    "wait": [0.1 + 0.2, 1200.5, np.nan, -1e-7] * 3,
    "paid": [True, False, False] * 4,
    "at": pd.date_range("2027-01-31", periods=12, freq="12h"),
})  # fmt: skip
CLEAN = TABLE.to_csv(index=False).encode()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, name="log.csv", **options):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return read_table(name, **options)


def check(found, expected=TABLE):
    assert [dtype.kind for dtype in found.dtypes] == [dtype.kind for dtype in expected.dtypes]
    plain = [table.astype(object).where(table.notna(), None) for table in (found, expected)]
    pd.testing.assert_frame_equal(*plain, check_dtype=False, rtol=1e-15, atol=0)


FORMS = {
    "log.csv": CLEAN,
    "log.CSV.gz": gzip.compress(CLEAN),
    "log.csv.bz2": bz2.compress(CLEAN),
    "log.csv.xz": lzma.compress(CLEAN),
    "log.csv.zst": pa.compress(CLEAN, "zstd", asbytes=True),
    "little.txt": CLEAN.decode().encode("utf-16"),
    "big.txt": ("\ufeff" + CLEAN.decode()).encode("utf-16-be"),
    "semicolons.csv": TABLE.to_csv(sep=";", decimal=",", index=False),
    "joined.csv": TABLE[:6].to_csv(index=False) + TABLE[6:].to_csv(index=False),
    "spaced.csv": CLEAN.replace(b',"', b', "'),
    "with index.csv": TABLE.to_csv(),
    "log.json": TABLE.to_json(orient="records", date_format="iso", double_precision=15, indent=1),
    "lines": TABLE.to_json(orient="records", date_format="iso", double_precision=15, lines=True),
    "filtered.parquet": TABLE.set_axis(np.arange(12) ** 2).to_parquet(),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_of_one_table(name):
    check(read(FORMS[name], name))


@pytest.mark.parametrize(
    "ending", ["csv", "tsv.gz", "csv.xz", "json", "jsonl.bz2", "parquet", "xlsx"]
)
def test_what_is_written_is_read_back(ending):
    write_table(pl.from_pandas(TABLE), f"log.{ending}")
    check(read_table(f"log.{ending}"))


def test_other_programs_read_what_is_written():
    table = pd.DataFrame({"=x": ["=1+1", "http://a.b", "007"], "n": [1, 2**60 + 1, 3]})
    for name in ("o.xlsx", "o.parquet", "o.jsonl", "o.tsv.gz"):
        write_table(table, name)
    sheet = pd.read_excel("o.xlsx", dtype=str, engine="openpyxl")
    assert sheet.to_dict("list") == table.astype(str).to_dict("list")
    assert b"<f>" not in zipfile.ZipFile("o.xlsx").read("xl/worksheets/sheet1.xml")
    assert pl.read_parquet("o.parquet").equals(pl.read_ndjson("o.jsonl"))
    assert pd.read_csv("o.tsv.gz", sep="\t")["'=x"][0] == "'=1+1"


def test_values_that_a_format_lacks_are_written_as_text():
    bins = pd.cut([1, 9], [0, 5, 10])
    table = pd.DataFrame({"a": bins, "b": [1, "x"], "c": [[1], None], "d": [uuid.UUID(int=1)] * 2})
    for name in ("o.xlsx", "o.parquet", "o.csv"):
        write_table(table, name)
        assert read_table(name).loc[0].tolist() == ["(0, 5]", "1", "[1]", str(uuid.UUID(int=1))]


def test_each_dtype_is_written_as_pandas_would_and_a_gap_stays_a_gap(monkeypatch):
    monkeypatch.setattr("dialstat.io.tables._write._BLOCK", 2)
    columns = {
        dtype: pd.Series([1, None, 0], dtype=dtype)
        for dtype in ["float32", "Float64", "Int64", "boolean", "category"]
    }
    columns["wait"] = pd.to_timedelta([1, None, 0], unit="s").as_unit("s")
    day = pd.Series(pd.to_datetime(["2027-01-31", None, "2027-02-01"]))
    table = pd.DataFrame(columns | {"day": day, "zoned": day.dt.tz_localize("UTC"), 7: [1, 2, 3]})
    table["float32"] /= 10
    write_table(table, "o.csv")
    assert Path("o.csv").read_text() == table.to_csv(index=False, lineterminator="\n")
    for name in ("o.csv", "o.jsonl", "o.xlsx", "o.parquet"):
        write_table(table, name)
        assert read_table(name).loc[1].dropna().to_dict() == {"7": 2}


def test_a_table_that_cannot_be_written_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match=r"'said' has more than the 32,767"):
        write_table(pd.DataFrame({"said": ["x" * 40_000]}), "o.xlsx")
    with pytest.raises(ValueError, match="cannot write a table as"):
        write_table(TABLE, "o.html")
    assert list(tmp_path.iterdir()) == []


def test_a_zip_of_one_file():
    TABLE.to_csv("log.csv.zip", index=False)
    check(read_table("log.csv.zip"))
    with zipfile.ZipFile("log.csv.zip", "a") as archive:
        archive.writestr("other.csv", "")
    with pytest.raises(ValueError, match="holds 2 files"):
        read_table("log.csv.zip")


def test_a_folder_of_parts_in_a_folder_named_like_a_partition(tmp_path, monkeypatch):
    (folder := tmp_path / "k=v" / "log").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder.parent))
    for row in range(12):
        TABLE[row : row + 1].to_parquet(folder / f"part.{row}.parquet", index=True)
    (folder / "_SUCCESS").touch()
    check(read_table(folder))
    check(read(CLEAN, folder.parent / "log.csv"))


def test_partitions_give_columns():
    table = TABLE.assign(day=np.arange(12) // 6 + 9)
    table.to_parquet("log", partition_cols=["day"])
    check(read_table("log"), table)


def test_parquet_keeps_its_types():
    level = pd.Categorical(["low", "high"], ["low", "high"], ordered=True)
    times = pd.to_datetime([1, 2], unit="ns")
    table = pd.DataFrame(
        {"n": pd.array([2**60 + 1, None]), "t": ["1", "2"], "l": level, "at": times}
    )
    pd.testing.assert_frame_equal(read(table.to_parquet(), "log.parquet"), table)
    duckdb.sql(f"SELECT '{uuid.UUID(int=5)}'::UUID AS id").write_parquet("ids.parquet")
    assert str(read_table("ids.parquet")["id"][0]) == str(uuid.UUID(int=5))


def test_json_keeps_keys_apart_and_messages_nested():
    rows = [{"a": 1, "A": "1", "m": [{"x": 1}]}, {"a": 2**60 + 1, "A": "2", "m": [{"y": 2}]}]
    assert read("\n".join(map(json.dumps, rows)), "log.jsonl").to_dict("records") == rows


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "7"], ["007", "7"]),
        (["1.10", "1.1"], ["1.10", "1.1"]),
        (["1", "1.0", "2.5"], [1, 1, 2.5]),
        (["-0.0", "0.0", "0.5"], [0, 0, 0.5]),
        (["3\t", " 3"], [3, 3]),
        ([2**60 + 1, "", 2**60 + 2], [2**60 + 1, None, 2**60 + 2]),
        (["9" * 20, "9" * 19 + "8"], ["9" * 20, "9" * 19 + "8"]),
        (["1", "NA"], [1, None]),
        (["None", "some"], ["None", "some"]),
        (["TRUE", "", "false"], [True, None, False]),
        (["1,200.5", "−3"], [1200.5, -3]),
        (["01/02/2027", "02/01/2027"], ["01/02/2027", "02/01/2027"]),
        (["01/02/2027", "13/01/2027"], list(pd.to_datetime(["2027-02-01", "2027-01-13"]))),
        (["2027-01-01T09:00+09:00"], [pd.Timestamp("2027-01-01", tz="UTC")]),
        (["2027-01-01 00:00:00.000000001"], [pd.Timestamp("2027-01-01") + pd.Timedelta(1)]),
        (
            ["31 Jan 2027", "1 Feb 2027 09:30"],
            list(map(pd.Timestamp, ["2027-01-31", "2027-02-01 09:30"])),
        ),
        (["2027-01-31", "2028"], ["2027-01-31", "2028"]),
        (["", ""], [None, None]),
    ],
    ids=str,
)
def test_types(cells, expected):
    found = read("k;x\n" + "".join(f"k;{cell}\n" for cell in cells))["x"]
    assert [None if pd.isna(cell) else cell for cell in found] == expected


def test_a_spreadsheets_error_is_missing():
    with xlsxwriter.Workbook("log.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 1, 2])
        sheet.write_formula(3, 0, "=1/0", None, "#DIV/0!")
    for table in (lambda: read("x\n1\n2\n#DIV/0!\n"), lambda: read_table("log.xlsx")):
        with pytest.warns(UserWarning, match="'#DIV/0!' in row 4, which is read as missing"):
            assert table()["x"].tolist() == [1, 2, pd.NA]


def test_a_workbook_with_notes_a_title_and_merged_ids():
    with xlsxwriter.Workbook("log.xlsx") as book:
        book.add_worksheet("Notes").write_column(0, 0, ["About", "this log"])
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Calls in May")
        sheet.write_row(2, 1, ["dialogue", "wait"])
        sheet.merge_range(3, 1, 4, 1, "a")
        sheet.write_column(3, 2, [1.234, "NA"])
    with pytest.warns(UserWarning, match="skipped 1 line"):
        check(read_table("log.xlsx"), pd.DataFrame({"dialogue": "a", "wait": [1.234, None]}))
    with pytest.raises(ValueError, match="no sheet named 'data'; did you mean 'Data'"):
        read_table("log.xlsx", sheet="data")


def test_awkward_headers_and_long_rows():
    assert list(read('a,"wait\n(s)",c\n1,2,3\n')) == ["a", "wait\n(s)", "c"]
    assert list(read("a\tx, y, or z\n1\t2\n", "log.tsv")) == ["a", "x, y, or z"]
    for rows in ("", "1,short\n" * 200):
        assert len(read(f'a,b\n{rows}2,"{"x," * 1_500_000}"\n')["b"].iloc[-1]) == 3_000_000


def test_half_an_emoji_in_json():
    assert read('{"said": "ok \\ud83d"}', "log.jsonl")["said"][0] == "ok ?"


def test_options():
    found = read("Dialogue,x,y\n1,1.234,5\n", columns=["dialogue", "x"], decimal="comma")
    assert found.to_dict("records") == [{"dialogue": 1, "x": 1234}]
    assert read_table("log.csv", categorical="x")["x"].cat.categories.tolist() == ["1.234"]
    with pytest.raises(ValueError, match="give decimal='point' or decimal='comma'"):
        read_table("log.csv")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv.gz", gzip.compress(CLEAN)[:-20], "cannot be unpacked"),
        ("log.csv", 'a,b\n1,"open\n2,x\n3,y\n', "line 2 has a stray quote"),
        ("log.json", TABLE[["turn", "wait"]].to_json(), "one for each row"),
        ("log.csv", "dialogue,rating\n1,2\n2,3\nTotal,5\n", "'Total' in row 4"),
        ("log.csv", "a,b\n0,x,y\n1,x,y\n", "row 2 has 3 field.*as many as the header"),
        ("log.json", "[1, 2]", "must be a JSON object"),
        ("log.xlsx", b"PK\x03\x04 cut short", "as a workbook"),
    ],
    ids=lambda x: x if str(x).startswith("log") else "",
)
def test_damage_is_named(name, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, name)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet", "xlsx"])
def test_what_is_read_can_be_edited(ending):
    write_table(TABLE, f"log.{ending}")
    found = read_table(f"log.{ending}")
    for name in found:
        found.loc[0, name] = found.loc[4, name]
    check(found[:1], TABLE[4:5].reset_index(drop=True))


def test_points_between_thousands_are_not_dropped_with_their_zeros():
    assert read("x\n1.000\n1\n", decimal="comma")["x"].tolist() == [1000, 1]
    assert read_table("log.csv", categorical="x")["x"].nunique() == 2


def test_long_columns_whose_texts_mostly_differ():
    row = np.arange(12_000)
    table = pd.DataFrame({"wait": np.sqrt(row), "said": [f"café {i}" for i in row], "n": row})
    table.loc[[0, 7000, 11_999], ["wait", "said"]] = None
    untidy = table.to_csv(index=False).replace("é 9", "e\u0301 9").replace("5,", "5\xa0,")
    check(read(untidy + ",,\n"), table)
    with pytest.warns(UserWarning, match="'none yet' in row 2002, so it is read as text"):
        read("n\n" + "\n".join(np.where(row < 2000, row.astype(str), "none yet")))


def test_every_accent_is_composed():
    """Each character that has another form, written in both."""
    forms = {chr(code): unicodedata.normalize("NFD", chr(code)) for code in range(0xC0, 0xD800)}
    said = [f"a{x}a" for one, other in forms.items() if one != other for x in (one, other)]
    found = read("\n".join(["said", *said]))["said"]
    assert found.tolist() == [unicodedata.normalize("NFC", text) for text in said]


@pytest.mark.parametrize(
    "last",
    [
        {"n": 1.5},
        {"n": 2**64},
        {"x": 2**60 + 1},
        {"said": 5},
        {"said": "\udc00"},
        {"none": 1},
        {"new": [{"a": 1}]},
        {},
    ],
    ids=ascii,
)
def test_json_lines_give_what_one_array_does_however_late_a_surprise_comes(last):
    rows = [{"n": 1, "x": 0.5, "said": "2027-01-31", "none": None}] * 100 + [last]
    lines = read("\n".join(map(json.dumps, rows)), "log.jsonl")
    pd.testing.assert_frame_equal(lines, read(json.dumps(rows), "log.json"))


@pytest.mark.parametrize("n_lines", [200, 2**16], ids=["within a block", "starting one"])
@pytest.mark.parametrize("last", ["null", "5", '"x"'])
def test_a_late_line_that_is_no_object(last, n_lines):
    with pytest.raises(ValueError, match="must be a JSON object"):
        read('{"turn": 12345}\n' * n_lines + last, "log.jsonl")


def test_quotes_are_read_or_refused_as_by_the_strict_csv_module(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for size in rng.integers(1, 8, size=200):
        text = "x,y\nz," + "".join(rng.choice(list('"""a\n'), size)) + "\n"
        (path := tmp_path / "log.csv").write_text(text)
        try:
            rows = list(filter(None, csv.reader(text.splitlines(keepends=True), strict=True)))
        except csv.Error:
            refused += 1
            with pytest.raises(ValueError, match="has a stray quote"):
                read_table(path)
        else:
            if len(rows) == 2:
                assert "".join(read_table(path)["y"].dropna()) == rows[1][1].strip()
    assert 20 < refused < 180


def test_a_number_among_sentences_raises_no_doubt_about_its_decimal_mark(tmp_path):
    (path := tmp_path / "log.csv").write_text('turn,text\n1,How many?\n2,"200,000"\n')
    assert read_table(path)["text"].tolist() == ["How many?", "200,000"]

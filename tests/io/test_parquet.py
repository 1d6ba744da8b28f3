"""Parquet gives the rows that PyArrow finds, with the values that pandas saved."""

import subprocess
import sys
import uuid
from itertools import permutations
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from dialstat._core.files import FOLDERS
from dialstat.io import TextTable, exchange_parts, read_table, read_transcripts

TABLE = pd.DataFrame({"wait": [0.5, 1.5, 2.5]})
MONTHS = pd.period_range("2027-11", periods=3, freq="M", name="month")
NOON = pd.Timestamp("2027-01-31 12:00", tz="UTC")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(table, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table.to_parquet(name)
    return name


def column_of(parts, folder="log"):
    """What is read from a folder whose parts hold these values."""
    for i, values in enumerate(parts):
        save(pd.DataFrame({"x": values, "part": i}), f"{folder}/{i}.parquet")
    return [None if pd.isna(x) else x for x in read_table(folder)["x"].astype(object)]


@pytest.mark.usefixtures("symlinks")
def test_a_folder_gives_every_part_that_pyarrow_lists():
    names = ["log/day=1/a.parquet.gzip", "log/day=2/a.snappy", "disk/a.parquet", "b.parquet"]
    for i, name in enumerate([*names, "log/_temporary/a.parquet", "log/.a.parquet"]):
        save(TABLE + 10 * i, name)
    Path("log/day=3").symlink_to("../disk")
    Path("log/day=3/b.parquet").symlink_to("../b.parquet")
    expected = parquet.read_table("log").to_pydict()
    assert expected["day"] == [1] * 3 + [2] * 3 + [3] * 6
    Path("log/README.md").write_text("Calls by day")
    assert read_table("log").to_dict("list") == expected


@pytest.mark.parametrize("name", ["b.csv", "b.parquet.gzip"])
@pytest.mark.parametrize("content", ["wait\n3.5\n", ""])
def test_no_part_is_skipped_for_being_unreadable(name, content):
    save(TABLE, "log/a.parquet")
    Path("log", name).write_text(content)
    with pytest.raises(ValueError, match=f"{name} is damaged, or is not Parquet"):
        read_table("log")


@pytest.mark.parametrize("target", ["day=1", "."])
@pytest.mark.usefixtures("symlinks")
def test_no_part_counts_twice(target):
    save(TABLE, "log/day=1/a.parquet")
    Path("log/latest").symlink_to(target)
    with pytest.raises(ValueError, match="are one file, whose rows would count twice"):
        read_table("log")


@pytest.mark.parametrize("path", ["log", "log/a.parquet"])
@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(3, name="dialogue"),
        pd.RangeIndex(30, 0, -10, name="dialogue"),
        pd.Index([5, 2, 7], name="dialogue"),
        pd.MultiIndex.from_product([["a"], range(3)], names=["dialogue", "turn"]),
        MONTHS,
        pd.interval_range(0, 3, name="band"),
    ],
    ids=lambda index: type(index).__name__,
)
def test_a_named_index_is_a_column(index, path):
    expected = pd.read_parquet(save(TABLE.set_axis(index), "log/a.parquet")).reset_index()
    pd.testing.assert_frame_equal(read_table(path), expected, check_like=True)


def test_each_part_has_its_own_index():
    for i, ids in enumerate([pd.RangeIndex(10, 13), pd.Index([5, 2, 7]), pd.RangeIndex(3)]):
        save(TABLE.set_axis(ids.rename("dialogue")), f"log/{i}.parquet")
    assert read_table("log")["dialogue"].tolist() == [10, 11, 12, 5, 2, 7, 0, 1, 2]


def test_ids_that_partitioning_lost_are_not_made_up():
    """pandas numbers the rows as they now lie, which gives each another row's id."""
    table = TABLE.assign(day=[2, 1, 1]).rename_axis("dialogue")
    table.to_parquet("lost", partition_cols=["day"])
    with pytest.warns(UserWarning, match="lost its index 'dialogue'.*index=True"):
        assert list(read_table("lost")) == ["wait", "day"]
    table.to_parquet("kept", partition_cols=["day"], index=True)
    assert read_table("kept").set_index("dialogue")["wait"].to_dict() == table["wait"].to_dict()


def test_periods_are_periods_in_a_process_that_has_written_none():
    save(pd.DataFrame({"month": MONTHS}), "log.parquet")
    code = "from dialstat import io; print(*io.read_table('log.parquet')['month'])"
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [
        b"2027-11",
        b"2027-12",
        b"2028-01",
    ]


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h"])
def test_periods_as_labels_and_as_the_order(frequency):
    periods = pd.period_range("2027-11", periods=3, freq=frequency)[[2, 0, 1]]
    column = TextTable(save(pd.DataFrame({"at": periods}), "log.parquet"), {"at": "order"})["at"]
    assert column.text().tolist() == [str(period) for period in periods]
    assert column.times().rank().tolist() == [3, 1, 2]


def test_a_transcript_keeps_its_periods():
    said = [{"role": "user", "content": "hello"}, {"role": "assistant", "content": "hi"}]
    path = save(pd.DataFrame({"month": MONTHS, "messages": [said] * 3}), "log.parquet")
    assert list(map(str, read_transcripts(path)["month"])) == ["2027-11", "2027-12", "2028-01"]


@pytest.mark.parametrize(
    "parts",
    [
        [["a", "b"], pd.Categorical(["b", "c"]), pd.Categorical(["d"], ordered=True), [None]],
        [pd.Categorical([f"{k}{i}" for i in range(100)]) for k in "ab"],
        [["a"], [float("nan")]],
        [[1, 2], [0.5], [True]],
        [[NOON], [NOON.tz_convert("Asia/Tokyo")], [None]],
        [MONTHS, [None]],
    ],
    ids=["categories", "many categories", "gaps", "numbers", "zones", "periods"],
)
def test_parts_of_other_types_keep_their_values_in_any_order(parts):
    for i, order in enumerate(permutations(parts)):
        expected = [None if pd.isna(x) else x for part in order for x in part]
        assert column_of(order, f"log{i}") == expected


def test_ids_that_are_numbers_in_one_part_and_text_in_another():
    assert column_of([[7, 2**60 + 1], ["007"]]) == ["7", str(2**60 + 1), "007"]


def test_parts_with_other_columns_and_fields():
    save(pd.DataFrame({"about": [{"a": 1}]}), "log/0.parquet")
    save(pd.DataFrame({"wait": [0.5], "about": [{"b": "x"}]}), "log/1.parquet")
    duckdb.sql(f"SELECT '{uuid.UUID(int=5)}'::UUID AS id").write_parquet("log/2.parquet")
    found = read_table("log")
    assert found["about"].tolist() == [{"a": 1, "b": None}, {"a": None, "b": "x"}, None]
    assert found["wait"].dropna().to_dict() == {1: 0.5}
    assert found["id"].dropna().astype(str).to_dict() == {2: str(uuid.UUID(int=5))}


def test_a_type_that_another_library_has_taught_arrow():
    class Score(pa.ExtensionType):
        def __init__(self):
            super().__init__(pa.int64(), "test.score")

        def __arrow_ext_serialize__(self):
            return b""

        @classmethod
        def __arrow_ext_deserialize__(cls, *_):
            return cls()

    Path("log").mkdir()
    parquet.write_table(pa.table({"x": Score().wrap_array(pa.array([1, 2]))}), "log/0.parquet")
    pa.register_extension_type(Score())
    try:
        assert read_table("log")["x"].tolist() == [1, 2]
    finally:
        pa.unregister_extension_type("test.score")


@pytest.mark.parametrize(
    "parts",
    [
        [[NOON], [NOON.tz_localize(None)]],
        [MONTHS, MONTHS.asfreq("D")],
        [MONTHS, ["2027-01"]],
        [[2**60 + 1], [0.5]],
    ],
    ids=["a zone and none", "months and days", "months and text", "a long id and a fraction"],
)
def test_parts_that_no_one_type_holds(parts):
    with pytest.raises(ValueError, match=r"column 'x' .* parts"):
        column_of(parts)


def test_a_table_remembers_what_folders_sorted_it_by(monkeypatch):
    monkeypatch.setattr("dialstat.io.transcripts._exchange_parts.PART_ROWS", 10)
    table = pd.DataFrame({"dialogue": range(40), "action": ["ask", "tell"] * 20})
    table.to_parquet("log", partition_cols=["action"])
    assert read_table("log").attrs == {FOLDERS: ["action"]}
    parts = exchange_parts("log", {}, others=True)
    assert [part.table.attrs for part in parts] == [{FOLDERS: ["action"]}] * 4
    assert read_table(save(table, "log.parquet")).attrs == {}

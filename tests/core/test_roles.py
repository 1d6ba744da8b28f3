"""The rules that all jobs share: who the people are, the order of rows, and matching by id."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from dialstat._core.errors import OptionError
from dialstat._core.order import time_order
from dialstat._core.people import find_people
from dialstat._core.tables import aligned, by_id

ROW = np.arange(600)
CALL, TURN = ROW // 5, ROW % 5
WHO = CALL % 30
TIMES = pd.Timestamp("2027-01-11") + pd.to_timedelta(7 * ROW, unit="min")


def people(columns, dialogues=CALL, name=None, **options):
    return find_people(pd.DataFrame(columns), dialogues, name, **options)


@pytest.mark.parametrize("name", ["user", "customer_id", "Student", "caller", "meta.accountId"])
@pytest.mark.parametrize("dtype", [int, float, str, "category", "Int64"])
def test_people_are_found_under_any_usual_name_and_dtype(name, dtype):
    found = people({"school": CALL % 20, name: pd.Series(WHO).astype(dtype)})
    assert found.column == name
    assert found.codes.tolist() == WHO[::5].tolist()


@pytest.mark.parametrize("form", ["u{}", "customer {}", "p{}@example.org"])
def test_values_can_show_people_under_any_name(form):
    assert people({"x": [form.format(i) for i in WHO]}).size == 30


@pytest.mark.parametrize(
    "columns",
    [
        {"customer": np.array(["new", "returning", "vip"])[CALL % 3]},
        {"student": CALL % 2},
        {"user": [f"I want bus number {i}" for i in WHO]},
        {"user": [f"word{i % 17}" for i in ROW]},
        {"account": WHO + 0.25},
        {"user_age": WHO, "school": WHO, "item_id": WHO, "task_id": WHO},
        {"week": [f"w{i}" for i in WHO], "message_id": ROW, "trace_id": CALL},
        {"user": [[i] for i in WHO]},
    ],
    ids=lambda columns: str(next(iter(columns.values()))[1]),
)
@pytest.mark.parametrize("dtype", [None, object])
def test_what_is_not_people(columns, dtype):
    assert people(pd.DataFrame(columns, dtype=dtype)).column is None


def test_utterances_of_one_row_dialogues_are_not_people():
    said = np.array(["yes", "no thanks", "thank you", "what", "the bus", "stop it", "hello"])
    assert people({"user": said[ROW % 7]}, ROW).column is None
    assert people({"user": [f"Ann Smith{i}" for i in WHO]}, ROW).size == 30


def test_a_column_with_another_role_is_not_people():
    assert people({"customer_id": WHO}, taken=["customer_id"]).column is None
    assert people({"task_id": WHO}, tasks=True).size == 30


def test_dialogues_that_name_nobody_are_people_of_their_own():
    ids = pd.Series(WHO.astype(str)).where(WHO < 20, "anonymous").where(TURN == 1)
    assert people({"user_id": ids}).size == 20 + 40
    assert people({"user_id": ["ours"] * 600}).size == 120


@pytest.mark.parametrize(
    "columns",
    [
        {"kunde_id": WHO},
        {"kunde": [f"K{i}" for i in WHO]},
        {"caller": WHO, "account_id": CALL % 7},
        {"user_id": np.where(ROW == 7, 99, WHO)},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_doubt_about_people_names_the_option(columns):
    with pytest.raises(OptionError, match="cluster="):
        people(columns, option="cluster")
    assert people(columns, name=False).size == 120


def test_of_nested_columns_the_wider_is_taken():
    assert people({"caller": WHO, "account_id": WHO // 2}).column == "account_id"


def order(columns, rows, name=None):
    frame = pd.DataFrame(columns).iloc[rows]
    found = time_order(frame, CALL[rows], name)[1]
    return (frame.index if found is None else frame.index[found]).tolist()


SHUFFLED = np.random.default_rng(0).permutation(600)
CLOCKS = [
    {"turn": TURN},
    {"turnIndex": TURN.astype(str)},
    {"timestamp": ROW / 3},
    {"created_at": TIMES},
    {"time": TIMES.astype(str)},
    {"time": 1.8e9 + ROW},
    {"ts": TIMES.floor("h"), "turn": pd.Categorical(TURN)},
]


@pytest.mark.parametrize("columns", CLOCKS, ids="+".join)
@pytest.mark.parametrize("rows", [ROW, ROW[::-1], SHUFFLED], ids=["sorted", "reversed", "shuffled"])
def test_turns_and_times_put_rows_in_order(columns, rows):
    assert order(columns, rows) == ROW.tolist()


def test_features_that_fall_are_no_order():
    noise = np.random.default_rng(0).integers(1, 4, 600)
    columns = {"turns_left": 5 - TURN, "time_left": 60.0 - TURN, "step": noise, "time": noise / 7}
    columns |= {"date": TIMES.normalize()[SHUFFLED // 200 * 200], "sent": noise % 2}
    assert order(columns, ROW) == ROW.tolist()
    assert order({"turn": TURN, "timestamp": ROW - 2.0 * (ROW == 7)}, ROW) == ROW.tolist()
    assert order({"time": TIMES.strftime("%H:%M:%S")}, ROW) == ROW.tolist()  # past midnight


@pytest.mark.parametrize(
    "columns",
    [
        {"step": TURN},
        {"zeit": TIMES},
        {"timestamp": TIMES.strftime("%d/%m/%Y %H:%M")},
        {"timestamp": TIMES.floor("h")},
        {"timestamp": TIMES.where(ROW != 7)},
        {"timestamp": TIMES, "turn": 4 - TURN},
    ],
    ids=["step", "any name", "day first", "ties", "gap", "contradiction"],
)
@pytest.mark.parametrize("rows", [ROW[::-1], SHUFFLED], ids=["reversed", "shuffled"])
def test_doubt_about_the_order_names_the_option(columns, rows):
    with pytest.raises(OptionError, match="order=False"):
        order(columns, rows)
    assert order(columns, rows, False) == rows[np.argsort(CALL[rows], kind="stable")].tolist()


def test_ties_of_a_named_order_in_a_reversed_table():
    assert order({"at": TIMES.floor("h"), "turn": TURN}, ROW[::-1], "at") == ROW.tolist()
    with pytest.raises(OptionError, match="their order is unknown"):
        order({"at": TIMES.floor("h")}, ROW[::-1], "at")


def test_matching_by_id():
    ids = pd.Index([7, 8, 9], name="dialogue")
    np.testing.assert_equal(by_id({"9": 1, "7": 2}, ids, "y").to_numpy(), [2, np.nan, 1])
    assert by_id({9: 1, 8: 2, 7: 3, 6: 4}, ids, "y", spare=True).tolist() == [3, 2, 1]
    for spare in (False, True):
        with pytest.raises(ValueError, match=r"names 88, which is no dialogue.*such as \[8,"):
            by_id({9: 1, 88: 2, 7: 3}, ids, "y", spare=spare)
    with pytest.raises(ValueError, match="twice"):
        by_id({7: 1, "7": 2}, ids, "y")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_labels_are_never_matched_by_position(library):
    table, y = library({"chat": ["a", "b", "c"]}), pd.Series([3, 2, 1], ["c", "b", "a"])
    assert aligned(y.rename_axis("chat"), table, "y").tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="label 'c', which no row"):
        aligned(y, table, "y")
    with pytest.raises(ValueError, match="label 'B', which no row"):
        aligned(y.rename({"b": "B"}).rename_axis("chat"), table, "y")

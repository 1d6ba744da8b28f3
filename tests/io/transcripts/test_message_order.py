"""Putting messages in order, by their times or turn numbers."""

import numpy as np
import pandas as pd
import pytest
from transcript_layouts import CHAT, PAIRS, SAID, pairs

from dialstat.io import read_transcripts


def timed(name, times, rows=(0, 1, 2, 3)):
    return f"chat,role,text,{name}\n" + "".join(f"1,{','.join(SAID[k])},{times[k]}\n" for k in rows)


MINUTES = ["2027-01-01 10:00", "2027-01-01 10:00", "2027-01-01 10:01", "2027-01-01 10:01"]
SECONDS = [f"2027-01-01 10:00:0{second}" for second in range(4)]


@pytest.mark.parametrize("name", ["timestamp", "time", "Zeit"])
@pytest.mark.parametrize("rows", [(0, 1, 2, 3), (3, 2, 1, 0)])
@pytest.mark.parametrize(
    "times",
    [
        MINUTES,
        SECONDS,
        [SECONDS[0], "", *SECONDS[2:]],
        [f"01/02/2027 10:0{minute}" for minute in range(4)],
        ["23:58:00", "23:59:00", "00:01:00", "00:02:00"],
        ["23:59", "23:59", "0:01", "0:01"],
        ["11:58 AM", "11:59 AM", "12:01 PM", "1:00 PM"],
    ],
)
def test_oldest_or_newest_first(read, name, rows, times):
    assert pairs(read(timed(name, times, rows))) == PAIRS


def test_newest_first_by_a_sort_that_keeps_ties_in_order(read):
    assert pairs(read(timed("timestamp", MINUTES, (2, 3, 0, 1)))) == PAIRS


@pytest.mark.parametrize("blank", ["", "NULL"])
def test_a_blank_time_in_another_chat_changes_nothing(read, blank):
    found = read(timed("timestamp", SECONDS, (3, 2, 1, 0)) + f"2,user,q3,{blank}\n")
    assert pairs(found) == [*PAIRS, ["q3", ""]]


def test_rows_in_no_order_are_sorted_unless_that_leaves_doubt(read):
    assert pairs(read(timed("timestamp", SECONDS, (2, 0, 3, 1)))) == PAIRS
    for times in (MINUTES, [SECONDS[0], "", *SECONDS[2:]]):
        with pytest.raises(ValueError, match="oldest first already, give order=False"):
            read(timed("timestamp", times, (3, 0, 2, 1) if times is MINUTES else (2, 0, 3, 1)))
    assert pairs(read(timed("timestamp", SECONDS[::-1]), order=False)) == PAIRS


@pytest.mark.parametrize("listing", ["oldest first", "turned over", "sorted newest first"])
def test_simulated_exports_to_the_minute_give_their_true_pairs(listing):
    rng = np.random.default_rng(0)
    for _ in range(15):
        chats = np.sort(rng.integers(12, size=100))
        turns = pd.Series(chats).groupby(chats).cumcount().to_numpy()
        by_user = (turns + rng.integers(2)) % 2 == (rng.random(100) < 0.05)
        seconds = np.where(by_user, rng.exponential(40, 100), rng.exponential(4, 100)).cumsum()
        times = pd.to_datetime(seconds, unit="s").floor("min")
        said = {"chat": chats, "role": np.where(by_user, "user", "bot"), "text": np.arange(100)}
        truth, table = pd.DataFrame(said), pd.DataFrame(said | {"time": times})
        if listing == "turned over":
            table = table[::-1]
        elif listing == "sorted newest first":
            table = table.sort_values("time", ascending=False, kind="stable")
        found = read_transcripts(table).sort_values("dialogue", kind="stable")
        assert pairs(found) == pairs(read_transcripts(truth))


def test_a_duration_called_time_orders_nothing(read):
    assert pairs(read(timed("time", [3.5, 0.2, 7.0, 0.4]))) == PAIRS
    assert pairs(read(timed("turn_id", [70_001, 20_002, 90_003, 10_004]))) == PAIRS
    with pytest.raises(ValueError, match="may not be what orders the rows"):
        read(timed("time", [3.5, 0.2], (0, 1)))


def test_a_list_that_is_newest_first(read):
    chat = [message | {"created_at": 1_800_000_000 + at} for at, message in enumerate(CHAT)]
    assert pairs(read([{"object": "list", "data": chat[::-1]}])) == PAIRS

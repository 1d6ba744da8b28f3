import experiments
import numpy as np
import pandas as pd
import pytest

from dialstat import mdp


@pytest.fixture
def frame(run):
    rng = np.random.default_rng(0)
    frame = experiments.by_dialogue(rng, 400).frame
    frame = frame.assign(seconds=rng.integers(9, size=len(frame)), tier=frame.dialogue % 2)
    frame.to_csv("log.csv", index=False)
    return frame


def test_results_are_the_librarys(run, frame):
    command = "ab log.csv --control A --metrics seconds --by tier --sequential 800 --level 0.9"
    expected = mdp.ab_test(
        mdp.Log(frame), "A", metrics="seconds", by="tier", sequential=800, level=0.9
    )
    found = run(f"{command} --json")
    pd.testing.assert_frame_equal(pd.DataFrame(found["differences"]), expected.to_frame())
    assert (found["design"], found["sequential"]) == ("assigned by dialogue", True)
    assert run(command).strip() == repr(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--control C", "not a logged action"),
        ("--control A --metrics second", "did you mean 'seconds'"),
        ("--control A --action seconds --assigned dialogue", "leave out --assigned dialogue"),
    ],
)
def test_mistakes(fails, frame, options, message):
    assert message in fails(f"ab log.csv {options}")


def test_star(run, data):
    path, columns = data / "star/pupils.csv", "--dialogue pupil --ended ended --json"
    small = run(f"ab {columns} --no-context --control regular --discount 0", path)["differences"][1]
    assert (small["arm"], small["verdict"]) == ("small", "higher")
    assert small["difference"] == pytest.approx(0.162, abs=0.01)
    gain = run(f"policy {columns} --context school,lunch --state grade --discount 1", path)["gain"]
    assert gain["exact"]
    assert gain["low"] > 0


@pytest.mark.parametrize(("name", "rate"), [("random", 0.0046), ("bts", 0.0069)])
def test_open_bandit(run, data, name, rate):
    path = data / f"open_bandit/men_{name}.csv"
    columns = "--one-step --action item_id --reward click --propensity propensity_score --json"
    rows = run(f"ab {columns} --control 0", path)["differences"]
    assert [row["verdict"] for row in rows] == ["undecided"] * 33
    found = run(f"policy {columns} --no-state --discount 1 --policy logged", path)
    assert (found["exact"], found["estimate"]) == (True, pytest.approx(rate))

"""A dialogue's turns, scattered over Parquet folders, come back in order or are refused."""

import numpy as np
import pandas as pd
import pytest

from dialstat import OptionError, io, quality


@pytest.fixture(scope="module")
def frame():
    """Simulated. A rating follows the wait of the turn before."""
    rng, row = np.random.default_rng(0), np.arange(400)
    wait = rng.normal(size=400)
    return pd.DataFrame(
        {
            "dialogue": row // 8,
            "act": rng.choice(["ask", "tell"], 400),
            "wait": wait,
            "rating": 1 + (np.roll(wait, 1) > 0),
            "turn": row % 8,
            "day": row % 8 // 4 + 9,
        }
    )


def test_folders_that_lose_the_order_are_refused(run, fails, frame):
    frame.drop(columns=["turn", "day"]).to_parquet("rows", partition_cols=["act"])
    with pytest.raises(OptionError, match=r"folders of different 'act'.*order=False"):
        quality.QualityEstimator().fit(io.read_table("rows"), "rating")
    assert "folders of different 'act'" in fails("quality train rows --save model")
    frame.drop(columns=["turn", "day"]).to_csv("plain.csv", index=False)
    run("quality train plain.csv --save model")
    assert "folders of different 'act'" in fails("quality predict rows --model model")


@pytest.mark.parametrize(("key", "dropped"), [("act", "day"), ("day", "turn")])
def test_turns_or_days_restore_the_order(tmp_path, frame, key, dropped):
    model = quality.QualityEstimator().fit(frame.drop(columns=["turn", "day"]), "rating")
    frame.drop(columns=dropped).to_parquet(tmp_path, partition_cols=[key])
    read = io.read_table(tmp_path)
    found = pd.Series(model.expected_rating(read), read["wait"])
    np.testing.assert_allclose(found[frame["wait"]], model.expected_rating(frame))

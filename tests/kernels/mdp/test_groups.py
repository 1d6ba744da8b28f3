import numpy as np
import pandas as pd
import pytest

from dialstat.kernels.mdp.trajectories import groups

RNG = np.random.default_rng(0)
GROUP, FOLD = (RNG.integers(n, size=200, dtype=np.int32) for n in (7, 3))
WEIGHT, VALUES, TABLE = RNG.random(200), RNG.normal(size=200), RNG.normal(size=(7, 3))
LEVELS, PLACE = FOLD.astype(np.uint8), np.arange(7, dtype=np.int32) // 2


def test_each_is_what_numpy_gives():
    assert (groups.sums(GROUP, VALUES, 9) == np.bincount(GROUP, VALUES, 9)).all()
    assert (groups.look_up(TABLE[:, 1], GROUP) == TABLE[GROUP, 1]).all()
    assert (groups.look_up_pairs(TABLE, GROUP, FOLD) == TABLE[GROUP, FOLD]).all()
    assert (groups.look_up(PLACE, GROUP - 1) == PLACE[GROUP - 1]).all()
    assert groups.look_up(LEVELS, GROUP).tobytes() == LEVELS[GROUP].tobytes()
    ranges = pd.Series(VALUES).groupby((GROUP - 1) % 8).agg(["min", "max"])
    assert (groups.extremes(GROUP - 1, VALUES, 8)[ranges.index] == ranges.to_numpy()).all()
    assert groups.extremes(GROUP - 1, VALUES, 8)[6].tolist() == [np.inf, -np.inf]
    assert (
        groups.turns(FOLD == 0) == pd.Series(FOLD).groupby(np.cumsum(FOLD == 0)).cumcount()
    ).all()
    parts = WEIGHT, WEIGHT**2, WEIGHT * VALUES, WEIGHT * VALUES**2
    expected = [np.bincount(7 * FOLD + GROUP, part).reshape(3, 7) for part in parts]
    np.testing.assert_allclose(groups.moments(GROUP, WEIGHT, VALUES, 7, FOLD, 3), expected)
    counts = groups.level_counts(PLACE, GROUP, LEVELS, (4, 3))
    assert (counts == pd.crosstab(GROUP // 2, LEVELS).to_numpy()).all()
    before = pd.Series(VALUES).groupby(np.cumsum(FOLD == 0)).cumsum() - VALUES
    np.testing.assert_allclose(groups.totals_before(VALUES, FOLD), before, atol=1e-12)


@pytest.mark.parametrize(
    "call",
    [
        lambda: groups.sums(GROUP, VALUES, 6),
        lambda: groups.sums(GROUP - 1, VALUES, 7),
        lambda: groups.sums(GROUP, VALUES[1:], 7),
        lambda: groups.moments(GROUP, WEIGHT, VALUES, 7, FOLD, 2),
        lambda: groups.look_up(TABLE[0], GROUP),
        lambda: groups.look_up(VALUES, GROUP - 2),
        lambda: groups.look_up(VALUES[:0], GROUP[:1] * 0 - 1),
        lambda: groups.extremes(GROUP, VALUES, 6),
        lambda: groups.look_up_pairs(TABLE, FOLD, GROUP),
        lambda: groups.level_counts(PLACE, GROUP, LEVELS, (4, 2)),
        lambda: groups.totals_before(VALUES[1:], FOLD),
    ],
)
def test_nothing_is_read_or_written_out_of_bounds(call):
    with pytest.raises(IndexError):
        call()

import numpy as np
import pytest

from dialstat import datasets


@pytest.mark.parametrize("kind", [*datasets.KINDS, "tutoring"])
def test_simulated_returns_average_to_the_true_value(kind):
    process = datasets.tutoring() if kind == "tutoring" else datasets.random_process(kind, 6, rng=0)
    policy = np.random.default_rng(0).dirichlet(np.ones(4), len(process.states))
    log = process.simulate(6000, policy=policy, rng=0)
    returns = (log.reward * 0.97 ** log.groupby("dialogue").cumcount()).groupby(log.dialogue).sum()
    assert returns.mean() == pytest.approx(
        process.value(policy, discount=0.97), abs=3.5 * returns.sem()
    )


def test_the_tutoring_study_design():
    log = datasets.tutoring().simulate(400, dialogues_per_user=5, rng=0)
    outcomes = log.groupby("dialogue").reward.sum().to_numpy().reshape(400, 5)
    assert set(outcomes.ravel()) == {-100, 100}
    assert len(log) / 2000 == pytest.approx(50, abs=4)
    assert np.corrcoef(outcomes[:, 0], outcomes[:, 1])[0, 1] > 0.2


def test_cut_off_dialogues_are_marked():
    log = datasets.random_process("no effect", 3, rng=0).simulate(500, max_turns=5, rng=0)
    dialogues = log.groupby("dialogue").ended.agg(["size", "all"])
    assert (dialogues["size"][~dialogues["all"]] == 5).all()
    assert (~dialogues["all"]).mean() == pytest.approx((14 / 15) ** 5, abs=0.06)


def test_the_rating_study_design():
    frame, ratings = datasets.simulate_ratings(rng=0)
    assert frame.shape == (pytest.approx(4885, rel=0.1), 30)
    assert (ratings.groupby(frame.dialogue).first() == 5).all()
    assert ratings.groupby(frame.dialogue).diff().abs().max() == 1
    assert datasets.quality_model().score(frame, ratings) > 0.6

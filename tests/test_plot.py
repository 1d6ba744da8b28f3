import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

from dialstat import datasets, mdp, plot, quality

PRICE = r"$\nonsense$ or $5"
SETS = {"blind": [], PRICE: ["cue"]}


@pytest.fixture
def ax():
    """Axes that must render once the test has drawn on them."""
    figure = Figure(layout="constrained")
    yield figure.subplots()
    figure.savefig(io.BytesIO(), dpi=30)


@pytest.fixture(scope="module")
def log():
    frame = pd.DataFrame(
        np.random.default_rng(0).integers(2, size=(200, 2)), columns=["cue", "action"]
    )
    return mdp.Log(frame.assign(dialogue=frame.index, reward=1 * (frame.cue == frame.action)))


def test_a_tree_shows_its_tests_actions_and_shares(ax, log):
    frame = pd.DataFrame({PRICE: np.arange(400) // 40, "action": ["$hold$", "call"] * 200})
    frame["reward"] = 1.0 * ((frame[PRICE] > 6) == (frame["action"] == "call"))
    model = mdp.policy_tree(mdp.Log(frame, dialogue=None), [PRICE], discount=1)
    assert plot.tree(model, ax=ax) is ax
    places = {x.get_text().replace(r"\$", "$"): x.get_position() for x in ax.texts}
    assert places[f"{PRICE} <= 6"] == (0, 0.5)
    assert places["$hold$\n70% of logged turns"][1] == places["yes"][1] != places["no"][1]
    assert places["call\n30% of logged turns"][1] == places["no"][1]
    with pytest.raises(ValueError, match="must be a tree"):
        plot.tree(mdp.improve(log, ["cue"], discount=1))


def test_no_two_labels_of_a_full_tree_overlap():
    def grown(depth):
        if not depth:
            return mdp.TreeNode(1 / 16, "a long action " * 9)
        return mdp.TreeNode(0, None, "a long name " * 9 + "<= 17", *[grown(depth - 1)] * 2)

    figure = Figure(layout="constrained")
    ax = plot.tree(SimpleNamespace(tree=grown(4)), ax=figure.subplots())
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert {box.count_overlaps(boxes) for box in boxes} == {1}
    assert sum(text.get_text().endswith("<= 17") for text in ax.texts) == 15


def test_a_rollout_starts_from_no_gain(ax):
    log = mdp.Log(datasets.world("novelty").simulate(500, rng=0))
    step = mdp.improve(log, ["stuck"], discount=1).rollout()
    curve, _, chosen = plot.rollout(step, ax=ax).lines
    assert curve.get_xydata().tolist() == [
        [0, 0],
        *([k, x.estimate] for k, x in step.gains.items()),
    ]
    assert chosen.get_xydata().tolist() == [
        [step.share, step.gain.low],
        [step.share, step.gain.high],
    ]
    assert chosen.get_label().startswith("Certified") == step.certified


def test_intervals(ax, log):
    comparison = mdp.compare(log, SETS, discount=1, rng=0)
    assert plot.intervals(comparison, truth={PRICE: 1.0}, ax=ax) is ax
    blind = comparison.intervals["blind"]
    assert ax.lines[0].get_xydata().tolist() == [[blind.low, 0], [blind.high, 0]]
    assert ax.lines[-1].get_xydata().tolist() == [[1, 1]]
    assert ax.get_yticklabels()[0].get_text() == "blind"
    with pytest.raises(ValueError, match="no interval is named 'other'"):
        plot.intervals(comparison, truth={"other": 0}, ax=ax)


def test_learning_curve(ax, log):
    curve = mdp.learning_curve(log, SETS, discount=1, step=50, rng=0)
    plot.learning_curve(curve, crossover=(PRICE, "blind"), ax=ax)
    blind = curve.to_frame().query("features == 'blind'")
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), blind[["users", "estimate"]])
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*blind.low, *blind.high}
    assert ax.lines[2].get_xdata()[0] == curve.crossover(PRICE, "blind")
    assert len(plot.learning_curve(curve, crossover=("blind", PRICE), ax=ax).lines) == 5


def test_draws(ax):
    spread = mdp.Interval.of(np.linspace(0, 1, 1001), 0.8, "dirichlet")
    plot.draws({PRICE: spread, "certain": mdp.Interval.of(np.ones(99), 0.8, "dirichlet")}, ax=ax)
    heights, edges, _ = ax.patches[1].get_data()
    assert heights @ np.diff(edges) == pytest.approx(0.8, abs=0.01)
    assert [line.get_xdata()[0] for line in ax.lines] == [0.5, 1]
    assert ax.get_legend().get_texts()[0].get_text().endswith("0.500 [0.100, 0.900] at 80%")


def test_dialogue(ax):
    frame, y = datasets.simulate_ratings(8, rng=0)
    model, call = quality.QualityEstimator().fit(frame, y), frame.dialogue == 1
    plot.dialogue(model, pl.from_pandas(frame[call]), pl.from_pandas(y[call].shift(1)), ax=ax)
    predicted, rated = (model.classes_[line.get_ydata()] for line in ax.lines)
    np.testing.assert_array_equal(ax.collections[0].get_array().T, model.predict_proba(frame[call]))
    np.testing.assert_array_equal(predicted, model.predict(frame[call]))
    np.testing.assert_array_equal(rated, y[call][:-1])
    with pytest.raises(ValueError, match="one dialogue, but holds 8"):
        plot.dialogue(model, frame, ax=ax)


def test_confusion(ax):
    plot.confusion(pd.DataFrame([[3, 1], [0, 0]], ["good", PRICE], ["good", PRICE]), ax=ax)
    assert ax.collections[0].get_array().tolist() == [[0.75, 0.25], [0, 0]]
    assert {text.get_position(): text.get_text() for text in ax.texts}[1, 0] == "1"


def test_a_dialogue_is_drawn_in_time_and_on_its_scale():
    frame, y = datasets.simulate_ratings(30, rng=0)
    frame = frame.assign(turn=frame.groupby("dialogue").cumcount())
    words = pd.Categorical.from_codes(1 * (y > 2) + (y > 4), ["poor", "fair", "good"], ordered=True)
    model, one = quality.QualityEstimator().fit(frame, words), frame[frame.dialogue == 0]
    forwards, backwards = (plot.dialogue(model, rows) for rows in (one, one[::-1]))
    assert [label.get_text() for label in forwards.get_yticklabels()] == ["poor", "fair", "good"]
    assert (forwards.lines[0].get_xydata() == backwards.lines[0].get_xydata()).all()

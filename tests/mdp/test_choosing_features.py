import decisions
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scenarios import NO_BETTER, SETS, closed_loop, scenario

from dialstat import datasets, mdp


@pytest.fixture(scope="module")
def frame():
    log, rng = scenario("user type, large gain").simulate(300, rng=0), np.random.default_rng(0)
    noise = {f"noise{i}": rng.normal(size=len(log)) for i in range(20)}
    return log.assign(**noise)


def test_diffs_and_policy_change_by_hand():
    rows = (
        [("x", 0, "a", 1)] * 9
        + [("x", 0, "b", 0)] * 5
        + [("x", 1, "a", 0), ("x", 1, "b", 1)]
        + [("y", 0, "b", 1)] * 4
    )
    frame = pd.DataFrame(rows, columns=["s", "t", "action", "reward"]).assign(
        dialogue=range(20), u=[0, 1] * 10
    )
    sets = {"rich": ["s", "t"], "plain": ["s"], "other": ["u"]}
    options = {"discount": 1, "baseline": "plain", "learner": "fit", "rng": 0}
    table = mdp.compare(mdp.Log(frame), sets, **options).to_frame()
    assert table.loc["rich", ["states", "diffs", "policy_change"]].tolist() == [3, 1, 0.1]
    assert table.loc["rich", "in_sample_ecr"] == pytest.approx(1)
    assert table.loc["plain", ["diffs", "difference_high", "verdict"]].tolist() == [
        0,
        0,
        "baseline",
    ]


def test_the_papers_way_is_each_models_own_interval(frame):
    log = mdp.Log(frame)
    found = mdp.compare(log, SETS, discount=0.95, method="dirichlet", evaluate_on="own", rng=0)
    alone = mdp.fit(log, SETS["plain"], discount=0.95).interval(method="dirichlet", rng=0)
    assert (found.intervals["plain"].samples == alone.samples).all()
    assert "discount 0.95" in repr(found)


@pytest.mark.parametrize("name", NO_BETTER)
def test_compare_seldom_claims_what_is_not_there(name):
    rates = decisions.comparisons(name, 100, 100)
    assert rates["better"] + rates["worse"] <= 5  # a rate of 2.5% fails this one time in 25
    assert rates["covers"] >= 90  # a coverage of 95% fails this one time in 87


def test_pairing_decides_sooner_and_covers_the_true_difference():
    rates = decisions.comparisons("user type, large gain", 40, 40, "crossfit")
    assert rates["covers"] >= 90  # a coverage of 95% fails this one time in 21
    assert rates["better"] >= 90
    assert rates["better by bounds"] < 80


def test_a_curve_point_is_the_comparison_of_the_first_users(frame):
    late_first = frame.assign(dialogue=-frame.dialogue)
    curve = mdp.learning_curve(
        mdp.Log(late_first), SETS, discount=0.95, step=16, method="crossfit", rng=0
    )
    assert curve.sizes == [*range(16, 300, 16), 300]
    table = curve.to_frame().set_index(["users", "features"])
    first = mdp.improve(mdp.Log(frame[frame.dialogue < 80]), SETS["rich"], discount=0.95)
    assert table.in_sample_ecr[80, "rich"] == pytest.approx(first.in_sample_ecr)

    leads = table.low.unstack()["rich"] > table.high.unstack()["plain"]
    size = curve.crossover("rich", "plain")
    assert leads.loc[size:].all()
    assert not leads.loc[: size - 1].iloc[-1]
    assert curve.crossover("rich", "plain", rule="paired") < size
    assert curve.crossover("plain", "rich") is None
    with pytest.raises(ValueError, match="did you mean 'rich'"):
        curve.crossover("Rich", "plain")


def test_a_curve_adds_one_user_at_a_time(frame):
    log = mdp.Log(frame[frame.dialogue < 8])
    assert mdp.learning_curve(log, SETS, discount=0.9).sizes == [5, 6, 7, 8]
    assert mdp.learning_curve(log, SETS, discount=0.9, method="dirichlet").sizes[0] == 2


def test_the_switcher_moves_when_it_should_and_only_then():
    switcher = closed_loop(scenario("user type, large gain"), 500, 0)
    assert switcher.current == "rich"
    assert switcher.history.switched.tolist()[-1]
    assert [switcher.model.act((0, extra)) for extra in (0, 1)] == ["ask", "tell"]
    explored = np.mean([switcher.act({"stage": 0, "extra": 1}) == "ask" for _ in range(4000)])
    assert explored == pytest.approx(switcher.exploration / 2, abs=0.02)
    runs = [closed_loop(scenario(name), 200, seed, 20) for name in NO_BETTER for seed in range(7)]
    assert sum(run.current == "rich" for run in runs) <= 1  # a rate of 1% fails 1 time in 54


def test_the_switcher_loses_nothing_to_a_bad_dialogue(frame):
    switcher = mdp.ModelSwitcher(SETS, discount=0.9, initial="plain", rng=0)
    with pytest.raises(ValueError, match="no action is known"):
        switcher.act({"stage": 0})
    dialogues = [
        rows.assign(dialogue=0) for _, rows in frame[frame.dialogue < 3].groupby("dialogue")
    ]
    switcher.observe(dialogues[0])
    with pytest.raises(ValueError, match="no column named 'extra'"):
        switcher.observe(dialogues[1].drop(columns="extra"))
    for rows in dialogues[1:]:
        switcher.observe(rows)
    expected = mdp.improve(mdp.Log(frame[frame.dialogue < 3]), ["stage"], discount=0.9)
    pd.testing.assert_frame_equal(switcher.model.policy, expected.policy)


def search(frame, **options):
    candidates = [name for name in frame if name.startswith(("noise", "extra", "stage"))]
    return mdp.select_features(mdp.Log(frame), candidates, discount=0.95, bins=2, **options)


def test_the_search_finds_the_feature_that_matters(frame):
    found = search(frame, max_features=1, rng=0)
    assert found.features == found.to_frame().feature.tolist() == ["extra"]
    assert found.gain.low > 0
    assert found.model.act({"extra": 0}) == "ask"


def test_the_searchs_interval_allows_for_the_search(frame):
    claims, flattery = 0, 0
    for seed in range(20):
        shuffled = frame.assign(action=np.random.default_rng(seed).permutation(frame.action))
        found = search(shuffled, max_features=2, confidence=0, rng=seed)
        flattery += found.to_frame().search_gain.sum() > 0
        claims += found.gain.low > 0
    assert flattery >= 15
    assert claims <= 1  # a rate of 2.5% fails this one time in 11


def test_a_search_of_deep_thought(data):
    frame = datasets.read_deep_thought(data / "deep_thought/raw_features.csv")
    assert "cannot judge" in repr(decisions.search(frame, max_features=1, rng=0).gain)
    found = decisions.search(frame, method="crossfit", learner="fit", rng=0)
    assert found.features[0] == "probDiff"
    assert found.gain.estimate > 10


def test_a_dask_cluster_gives_the_one_process_result(frame):
    def run():
        curve = mdp.learning_curve(mdp.Log(frame), SETS, discount=0.95, step=100, rng=0)
        found = search(frame, rng=0)
        return curve.to_frame().to_dict(), found.to_frame().to_dict(), found.interval.low

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            spread = run()
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) > 0
    assert spread == run()

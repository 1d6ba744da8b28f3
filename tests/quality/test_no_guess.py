"""Ids, order, people and leaks: the right result, or an error that names the option."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import dialstat
from dialstat.quality import (
    HybridHMM,
    InteractionFeatures,
    QualityEstimator,
    compare_groups,
    evaluate,
    html_report,
)

WORDS = np.array(["poor", "fair", "good"])


def customers(rng, sizes, *, crossed=False):
    """A simulated chat a row. Customers differ, and the bots do not."""
    own, bot = np.tile(np.arange(len(sizes)).repeat(sizes), 2), np.repeat([0, 1], sum(sizes))
    who = own if crossed else own + len(sizes) * bot
    y = rng.normal(size=2 * len(sizes))[who] + rng.normal(size=len(who))
    return pd.DataFrame({"dialogue": range(len(who)), "bot": bot, "customer_id": who, "y": y})


def bounds(result, **options):
    gap = result.difference(1, 0, **options)
    return gap.low, gap.high


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("name", [None, "dialogue"])
def test_a_mistyped_id_is_named(rows, name):
    ids = [f"c{i}" for i in range(40)]
    frame = pd.DataFrame({"dialogue": ids, "bot": [1] * 20 + [0] * 20})
    frame = frame.loc[frame.index.repeat(rows)].reset_index(drop=True)
    y = pd.Series([5, 4] * 10 + [2, 1] * 10, pd.Index(ids, name=name))[::-1]
    assert compare_groups(frame, y).difference(1, 0).estimate == 3
    with pytest.raises(ValueError, match="'C7', which is no dialogue"):
        compare_groups(frame, y.rename({"c7": "C7"}))
    with pytest.raises(ValueError, match="'C7', which is no dialogue"):
        QualityEstimator().fit(frame, dialogue_ratings=y.rename({"c7": "C7"}))


def test_ratings_of_dialogues_that_are_not_there_are_refused(calls):
    frame, y = calls
    thumbs = y.groupby(frame["dialogue"]).last() > 2
    with pytest.raises(ValueError, match="nor are 59 more"):
        evaluate({"m": QualityEstimator()}, frame[frame["dialogue"].isin(thumbs.index[:20])],
                 dialogue_ratings=thumbs)  # fmt: skip


def test_a_model_remembers_its_order(calls, tmp_path):
    frame, y = calls
    frame = frame.assign(place=3 * frame.index)
    dialstat.save(QualityEstimator(order="place").fit(frame, y), tmp_path / "m.dialstat")
    model, mixed = dialstat.load(tmp_path / "m.dialstat"), frame.sample(frac=1, random_state=0)
    plain = QualityEstimator().fit(calls[0], y).predict_proba(calls[0])
    assert_allclose(model.predict_proba(mixed), plain[mixed.index], atol=1e-9)
    with pytest.raises(ValueError, match="order: no column named 'place'"):
        model.predict(calls[0])


def test_equal_customers_give_the_t_test_of_their_means():
    frame = customers(np.random.default_rng(0), [10] * 8)
    means = frame.groupby(["bot", "customer_id"])["y"].mean()
    expected = stats.ttest_ind(means[1], means[0], equal_var=False).confidence_interval()
    assert bounds(compare_groups(frame, "y")) == pytest.approx(expected)
    expected = stats.ttest_ind(frame["y"][80:], frame["y"][:80], equal_var=False)
    found = bounds(compare_groups(frame, "y", cluster=False))
    assert found == pytest.approx(expected.confidence_interval())


@pytest.mark.parametrize(("name", "cluster"), [("task_id", None), ("x", "x")])
def test_tasks_that_both_bots_run_give_the_paired_t_test(name, cluster):
    frame = customers(np.random.default_rng(0), [4] * 12, crossed=True)
    means = frame.groupby(["bot", "customer_id"])["y"].mean()
    result = compare_groups(frame.rename(columns={"customer_id": name}), "y", cluster=cluster)
    assert bounds(result) == pytest.approx(
        stats.ttest_rel(means[1], means[0]).confidence_interval()
    )
    assert f"clustered by {name}" in repr(result)


@pytest.mark.parametrize("crossed", [False, True])
def test_few_unequal_clusters_are_covered(crossed):
    rng, misses = np.random.default_rng(1), []
    for _ in range(500):
        frame = customers(rng, [30, 12, 8, 5, 3, 2, 1, 1], crossed=crossed)
        seen = frame["y"].where(rng.random(len(frame)) < 0.6)
        scores = frame["y"] + rng.normal(0, 0.5, len(frame))
        result = compare_groups(frame, seen, scores=scores, bad_below=-0.5)
        misses.append([np.prod(bounds(result, of=of)) > 0 for of in ("mean", "bad")])
    # Intervals that miss 5% of the time fail this for one seed in 1,000.
    assert np.sum(misses, axis=0).max() <= stats.binom.isf(0.001 / 2, 500, 0.05)


def test_tasks_on_which_the_bots_always_agree_leave_doubt():
    frame = customers(np.random.default_rng(0), [2] * 10, crossed=True)
    low, high = bounds(compare_groups(frame, frame["customer_id"].to_numpy() % 2))
    assert low < -0.1 < 0.1 < high


def test_too_few_customers():
    with pytest.raises(ValueError, match=r"have 2 value.*cluster=False"):
        compare_groups(customers(np.random.default_rng(0), [10] * 2), "y")


def test_many_differences_have_one_error_rate():
    frame = pd.DataFrame({"dialogue": range(360), "week": np.arange(360) % 12})
    y = np.random.default_rng(0).normal(size=360)
    result = compare_groups(frame, y, "week")
    for against, n_pairs in (None, 66), (3, 11):
        gaps = result.differences(against=against)
        assert len(gaps) == n_pairs
        test = stats.ttest_ind(y[gaps[0].first :: 12], y[gaps[0].second :: 12], equal_var=False)
        expected = test.confidence_interval(1 - 0.05 / n_pairs)
        assert (gaps[0].low, gaps[0].high) == pytest.approx(expected)


def test_a_report_names_no_better_week_that_only_one_test_would():
    week, noise = np.arange(240) // 20, np.tile([-1.0, 1.0], 120)
    frame = pd.DataFrame({"dialogue": range(240), "week": week, "x": noise})
    y = noise + 0.8 * (week == 5)
    assert compare_groups(frame, y, "week").difference(5, 0).low > 0
    assert "is higher" not in html_report(frame, y, by=week)
    assert "5 is higher" in html_report(frame, y + (week == 5), by=week)


def test_a_report_takes_customers_for_the_unit():
    frame = customers(np.random.default_rng(3), [10] * 8).assign(x=np.sin(range(160)))
    frame["y"] += 0.7 * frame["bot"] - frame.groupby("bot")["y"].transform("mean")
    assert "is higher" in html_report(frame, "y", by="bot", cluster=False)
    assert "is higher" not in html_report(frame, "y", by="bot")


def test_thumbs_that_users_chose_to_give_are_not_compared():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    frame = pd.DataFrame({"dialogue": range(600), "bot": [0, 1] * 300, "x": x})
    y = pd.Series(x + rng.normal(0, 0.3, 600)).where((x > 0.3) | (frame["bot"] == 0))
    with pytest.raises(ValueError, match="scores=False"):
        compare_groups(frame, y, rng=0)
    page = html_report(frame, y, by="bot")
    assert "cannot stand for all" in page
    assert "is higher" not in page


def test_a_random_sample_is_accepted_though_heavy_users_differ():
    rng, sizes = np.random.default_rng(0), np.tile([1, 1, 1, 20], 200)
    frame = customers(rng, sizes)
    y = frame["y"] + 3 * (np.tile(sizes.repeat(sizes), 2) > 1)
    result = compare_groups(frame, y.where(rng.random(len(y)) < 0.1), scores=y)
    assert result.to_frame()["mean"].tolist() == pytest.approx(y.groupby(frame["bot"]).mean())


def test_a_model_is_tested_on_other_people():
    """Only the customer tells the rating, so nothing can be known of a new one."""
    rng, who = np.random.default_rng(0), np.arange(400) // 10
    frame = pd.DataFrame({"dialogue": range(400), "account_id": who, "x": rng.normal(size=40)[who]})
    y, models = rng.integers(2, size=40)[who], {"m": QualityEstimator()}
    folds = evaluate(models, frame, y, folds=2).folds
    assert folds.groupby(who).nunique().max() == 1
    assert (
        evaluate(models, frame, y, folds=2, cluster=False).folds.groupby(who).nunique().max() == 2
    )


@pytest.mark.parametrize("whole", [True, False], ids=["dialogues unrated", "rows unrated"])
def test_columns_that_only_rated_rows_have_are_left_out(calls, whole):
    frame, y = calls
    rated = frame.index < 400 if whole else frame.index % 3 == 0
    seen = y.where(rated)
    leaky = frame.assign(
        second=seen.where(frame.index % 2 == 0),
        verdict=np.where(rated, WORDS[y - 1], ""),
        why=pd.Series([f"I gave it {x} in row {i}" for i, x in enumerate(y)]).where(rated),
    )
    model = QualityEstimator().fit(leaky, seen)
    assert model.columns_.left_out == dict.fromkeys(["second", "verdict", "why"], "rating")
    assert_allclose(
        model.predict_proba(leaky), QualityEstimator().fit(frame, seen).predict_proba(frame)
    )
    hybrid = make_pipeline(InteractionFeatures(), HybridHMM())
    assert_allclose(
        hybrid.fit(leaky, seen).predict_proba(leaky), hybrid.fit(frame, seen).predict_proba(frame)
    )
    plain = {"m": LogisticRegression()}
    found, expected = (
        evaluate(plain, table, seen, folds=2, draws=5).scores
        for table in (leaky[["dialogue", "barge", "second"]], frame[["dialogue", "barge"]])
    )
    assert_allclose(found, expected)


def test_other_gaps_are_no_leaks(calls):
    frame, y = calls
    last = ~frame["dialogue"].duplicated(keep="last")
    frame = frame.assign(solved=(y > 1).where(last) * 1.0, previous_rating=y.shift())
    for seen in (y.where(last & (frame.index < 400)), y):
        assert not QualityEstimator().fit(frame, seen).columns_.left_out
    assert QualityEstimator().fit(frame.assign(rater2=y), y).columns_.left_out == {
        "rater2": "rating"
    }


@pytest.mark.parametrize("kind", [QualityEstimator, InteractionFeatures])
def test_one_customers_details_are_not_kept(calls, kind):
    frame, y = calls
    number = frame["dialogue"].str[1:].astype(int)
    frame = frame.assign(
        customer=np.where(number < 8, "zebedee", "p" + number.astype(str)),
        user=frame["user"].mask(number < 8, "zebedee here with card 4929"),
        city=np.where(number < 8, "zebedeeville", np.array(["york", "bath"])[number % 2]),
    )
    saved = repr(kind(text=["user"]).fit(frame, y).to_dict())
    assert "zebedee" not in saved
    assert "'4929'" not in saved
    assert "york" in saved
    assert "zebedee" in repr(kind(text=["user"], cluster=False).fit(frame, y).to_dict())


@pytest.mark.parametrize("kind", [QualityEstimator, HybridHMM])
def test_scikit_learn_scores_ordered_words_rightly(calls, kind):
    frame, y = calls[0][["dialogue", "confidence"]], calls[1]
    words = pd.Series(pd.Categorical(WORDS[y - 1], WORDS, ordered=True))
    chances = kind().fit(frame, y).predict_proba(frame)[frame.index, y - 1]
    found = get_scorer("neg_log_loss")(kind().fit(frame, words), frame, words)
    assert found == pytest.approx(np.log(chances).mean(), abs=0.005)


@pytest.mark.parametrize("kind", [QualityEstimator, HybridHMM])
def test_cross_val_predict_makes_no_class_of_unrated_rows(calls, kind):
    frame, y = calls[0][["dialogue", "confidence"]], calls[1]
    options = {"groups": frame["dialogue"], "cv": GroupKFold(2), "method": "predict_proba"}
    assert cross_val_predict(kind(), frame, y, **options).shape == (len(y), 3)
    some = frame["dialogue"].isin(frame["dialogue"].unique()[::2])
    for rated in (some, np.random.default_rng(0).random(len(y)) < 0.6):
        with pytest.raises(ValueError, match=r"quality\.evaluate"):
            cross_val_predict(kind(), frame, y.where(rated), **options)


def test_memory_is_linear_in_the_number_of_texts():
    rng, peaks = np.random.default_rng(0), []
    y = rng.integers(5, size=200)
    for size in (12, 48):
        cells = [
            [" ".join(f"w{x}" for x in row) for row in each]
            for each in rng.integers(300, size=(size, 200, 6))
        ]
        frame = (
            pd.DataFrame(np.transpose(cells)).add_prefix("t").assign(dialogue=np.arange(200) // 4)
        )
        tracemalloc.start()
        model = QualityEstimator().fit(frame, y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(model.columns_.text) == 48
    assert peaks[1] < 6 * peaks[0]
    stream = model.stream()
    live = [stream.update(row) for row in frame[:4].to_dict("records")]
    assert_allclose(live, model.predict_proba(frame[:4]), atol=1e-6)
    assert len(model.explain(frame[:4], top=2)) == 8

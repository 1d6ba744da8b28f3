import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr
from sklearn import metrics as sk
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from dialstat.quality import InteractionFeatures, evaluate


def models():
    return {
        name: make_pipeline(InteractionFeatures(), SimpleImputer(), last)
        for name, last in [("bayes", GaussianNB()), ("near", KNeighborsClassifier(1))]
    }


@pytest.fixture(scope="module")
def result(calls):
    return evaluate(models(), *calls, folds=4)


def scores(y, p):
    kappa = sk.cohen_kappa_score(y, p, weights="linear")
    return [sk.balanced_accuracy_score(y, p), kappa, spearmanr(y, p).statistic]


def test_results_match_scikit_learn(result, calls):
    frame, y = calls
    groups = pd.factorize(frame["dialogue"])[0]
    for name, model in models().items():
        p = cross_val_predict(model, frame, y, groups=groups, cv=GroupKFold(4))
        assert_array_equal(result.predictions[name], p)
        assert_allclose(result.scores.loc[name], scores(y, p))
        rows = result.folds == 2
        assert_allclose(result.fold_scores.loc[name, 2], scores(y[rows], p[rows]))
        assert_array_equal(result.confusion(name), sk.confusion_matrix(y, p))
    assert f"{result.scores.loc['near', 'kappa']:.3f} [" in repr(result)


def test_intervals_match_a_plain_paired_bootstrap(result, calls):
    frame, y = calls
    rng, rows = np.random.default_rng(1), list(frame.groupby("dialogue").indices.values())
    hits = result.predictions.eq(y, axis=0).to_numpy()
    samples = []
    for _ in range(1000):
        drawn = np.concatenate([rows[i] for i in rng.integers(len(rows), size=len(rows))])
        samples.append(
            np.mean([hits[drawn][y.to_numpy()[drawn] == k].mean(0) for k in (1, 2, 3)], 0)
        )
    first, second = np.transpose(samples)
    found = result.to_frame().loc["bayes", ["uar_low", "uar_high"]]
    assert_allclose(found, np.quantile(first, [0.025, 0.975]), atol=0.006)
    found = result.difference("bayes", "near").loc["uar", ["low", "high"]]
    assert_allclose(found, np.quantile(first - second, [0.025, 0.975]), atol=0.006)
    assert (result.difference("near", "near") == 0).all(axis=None)


def test_copying_rows_within_dialogues_does_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=60)
    X, model = (y + rng.normal(size=60))[:, None], {"m": GaussianNB()}
    once = evaluate(model, X, y, lengths=[1] * 60)
    often = evaluate(model, X.repeat(20, axis=0), y.repeat(20), lengths=[20] * 60)
    assert_allclose(often.to_frame(), once.to_frame())


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_a_splitter_that_cuts_dialogues_is_refused(calls):
    with pytest.raises(ValueError, match="GroupKFold"):
        evaluate(models(), *calls, folds=KFold(3, shuffle=True, random_state=0))


def test_unrated_rows_feed_the_features_but_not_a_plain_classifier():
    """Only the unrated first turn tells the rating of the second."""
    truth = np.random.default_rng(0).integers(2, size=40)
    frame = pd.DataFrame({"call": np.arange(80) // 2, "x": np.kron(truth, [1, 0])})
    y = np.kron(truth, [np.nan, 1])
    pipeline = make_pipeline(InteractionFeatures(None), LogisticRegression())
    result = evaluate({"history": pipeline}, frame, y, sequence="call")
    assert result.scores.loc["history", "kappa"] == 1


def test_a_search_inside_the_folds_gets_the_dialogues(calls):
    search = GridSearchCV(
        models()["near"], {"kneighborsclassifier__n_neighbors": [3]}, cv=GroupKFold(2)
    )
    fixed = models()["near"].set_params(kneighborsclassifier__n_neighbors=3)
    found = evaluate({"search": search, "fixed": fixed}, *calls, folds=2).predictions
    assert_array_equal(found["search"], found["fixed"])


def test_raters_named_columns_and_unordered_labels(calls):
    frame, y = calls[0][["dialogue", "confidence"]].fillna(1)[:100], calls[1][:100]
    model, folds = {"m": GaussianNB()}, LeaveOneGroupOut()
    expected = evaluate(model, frame, y, folds=folds).to_frame()
    raters = np.column_stack([y, y + 1, y * np.nan])
    assert_allclose(evaluate(model, frame, raters, folds=folds).to_frame(), expected)
    assert_allclose(evaluate(model, frame.assign(iq=y), "iq", folds=folds).to_frame(), expected)
    named = evaluate(model, frame, y.map({1: "a", 2: "b", 3: "c"}), folds=folds)
    assert named.scores.columns.tolist() == ["uar", "kappa"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must be"),
        ({"folds": 500}, "only 80 dialogues"),
        ({"folds": []}, "exactly once"),
        ({"level": 95}, "level"),
        ({"y": [1, 2]}, "y has 2 rows"),
        ({"models": [GaussianNB()]}, "models must map"),
        ({"models": {"m": GaussianNB}}, "must be a scikit-learn classifier"),
        ({"sequence": "call"}, "no column named 'call'"),
    ],
)
def test_bad_input(calls, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(**{"models": models(), "frame": calls[0], "y": calls[1], **options})

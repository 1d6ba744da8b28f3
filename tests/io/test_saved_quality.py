import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.tree import DecisionTreeClassifier

import dialstat
from dialstat import quality
from dialstat.quality import HybridHMM, InteractionFeatures, QualityEstimator


@pytest.fixture(scope="module")
def rated():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    return pd.DataFrame({
        "dialogue": np.arange(300) // 6,
        "delay": np.where(rng.random(300) < 0.1, np.nan, rng.normal(y)),
        "clock": 1e9 + 1e6 * rng.normal(y),
        "act": rng.choice(["ask", "tell"], 300),
        "said": np.array(["no, wrong", "fine", "thanks a lot"])[y],
    }), y  # fmt: skip


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        dialstat.save(model, tmp_path / "model")
        return dialstat.load(tmp_path / "model")

    return reload


def test_retuning_any_constant_changes_nothing_that_a_file_does(rated, reloaded, monkeypatch):
    frame, y = rated
    model = QualityEstimator(text=["said"]).fit(frame, y)
    expected = model.predict_proba(frame)
    modules = [x for name, x in sys.modules.items() if name.startswith(f"{quality.__name__}.")]
    retuned = [
        monkeypatch.setattr(module, name, value * 2)
        for module in modules
        for name, value in vars(module).items()
        if name[0] == "_" and name.isupper() and np.array(value).dtype.kind in "if"
    ]
    assert len(retuned) > 15
    assert_allclose(reloaded(model).predict_proba(frame), expected, atol=1e-14)


def test_an_unknown_tokeniser_is_refused(rated):
    fields = InteractionFeatures(text="said").fit(rated[0]).to_dict()
    with pytest.raises(ValueError, match="tokeniser 2: upgrade"):
        InteractionFeatures.from_dict(fields | {"tokeniser": 2})


def test_features(rated, reloaded):
    model = InteractionFeatures(text="said", window=2, statistics=["sum"]).fit(rated[0])
    pd.testing.assert_frame_equal(reloaded(model).transform(rated[0]), model.transform(rated[0]))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "classifier",
    [
        None,
        make_pipeline(
            RobustScaler(),
            SimpleImputer(strategy="median", add_indicator=True),
            LogisticRegression(C=0.1, class_weight="balanced"),
        ),
    ],
)
def test_a_hybrid_with_a_linear_classifier(rated, reloaded, classifier, n_classes):
    frame, y = (
        rated[0][["dialogue", "delay", "clock"]],
        np.array(["c", "a", "b"])[rated[1] % n_classes],
    )
    model = HybridHMM(classifier, weight=0.7).fit(frame, y)
    loaded = reloaded(reloaded(model))
    assert repr(loaded) == repr(model)
    assert_allclose(loaded.predict_proba(frame), model.predict_proba(frame), atol=1e-11)
    assert_allclose(loaded.stream().update(frame.iloc[0]), model.predict_proba(frame)[0])
    assert_array_equal(clone(loaded).fit(frame, y).predict(frame), model.predict(frame))


def test_a_loaded_hybrid_with_no_imputer_refuses_missing_numbers(rated, reloaded):
    frame = rated[0][["dialogue", "delay"]]
    loaded = reloaded(HybridHMM(LogisticRegression()).fit(frame.fillna(0), rated[1]))
    with pytest.raises(ValueError, match="NaN"):
        loaded.predict(frame)


def test_any_other_classifier_is_refused_by_name(rated, reloaded):
    model = HybridHMM(DecisionTreeClassifier()).fit(rated[0][["dialogue", "delay"]], rated[1])
    with pytest.raises(TypeError, match=r"DecisionTreeClassifier.*cannot be saved"):
        reloaded(model)

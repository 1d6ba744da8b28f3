from functools import cache

import numpy as np
import pandas as pd

from calls import row
from dialstat import quality

TEXT = ["system", "user"]
EXCHANGES = {"sizes": (1000, 20_000), "unit": "exchanges"}
FITS = {"sizes": (1000, 10_000), "unit": "exchanges"}
ONE = {"sizes": (1,), "unit": "exchange"}
SVM = "TF-IDF and LinearSVC"


@cache
def exchanges(n):
    """Simulated. Words follow Zipf's law, and a few of the user's tell the rating."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(x) for x in rng.choice(list("etaoinshrdlu"), (20_000, 5))])
    y = np.clip(3 + rng.normal(0, 0.5, (n // 10, 10)).cumsum(axis=1), 1, 5).round().ravel()
    ranks = (20_000 ** rng.random((2, n, 14))).astype(int)
    ranks[1, :, 0] = 100 * y + rng.integers(150, size=n)
    texts = dict(zip(TEXT, ([" ".join(x) for x in part] for part in words[ranks]), strict=True))
    return pd.DataFrame({"dialogue": np.arange(n) // 10, **texts}), pd.Series(y.astype(int))


@cache
def numbers(n):
    frame, y = exchanges(n)
    values = np.random.default_rng(0).normal(0.2 * y.to_numpy()[:, None], 1, (n, 10))
    return pd.DataFrame(values).add_prefix("x").assign(dialogue=frame["dialogue"]), y


def joined(frame):
    return frame["system"] + " " + frame["user"]


def svm():
    """On words and word pairs, as QualityEstimator is."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    return make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LinearSVC())


@cache
def fitted():
    frame, y = exchanges(5000)
    return quality.QualityEstimator(text=TEXT).fit(frame, y), svm().fit(joined(frame), y)


@row("quality.QualityEstimator.fit", **FITS)
def fit(n):
    (frame, y), model = exchanges(n), quality.QualityEstimator(text=TEXT)
    return lambda: model.fit(frame, y), {SVM: lambda: svm().fit(joined(frame), y)}


def rating(*methods, baseline=False):
    @row(*(f"quality.QualityEstimator.{name}" for name in methods), **EXCHANGES, baseline=baseline)
    def make(n):
        (model, peer), (frame, y) = fitted(), exchanges(n)
        call, labels = getattr(model, methods[0]), [y] * (methods[0] == "score")
        return lambda: call(frame, *labels), {SVM: lambda: peer.predict(joined(frame))}

    return make


predict = rating("predict", "predict_proba", "decide")
expected_rating, score = rating("expected_rating"), rating("score")
rate_turns, rate_dialogues = rating("rate_turns"), rating("rate_dialogues")
explain = rating("explain", baseline=True)


@row("quality.QualityEstimator.stream", "quality.QualityStream.update", **ONE)
def update(_):
    (model, peer), frame = fitted(), exchanges(1000)[0][:1]
    stream, exchange, text = model.stream(), frame.iloc[0].to_dict(), joined(frame).tolist()
    return lambda: stream.update(exchange), {SVM: lambda: peer.predict(text)}


def with_pandas(frame):
    groups = frame.groupby("dialogue")
    return [groups.rolling(3, 1).agg(["mean", "sum"]), groups.expanding().agg(["mean", "sum"])]


@row(
    *(
        f"quality.InteractionFeatures.{name}"
        for name in ("fit_transform", "fit", "transform", "get_feature_names_out")
    ),
    **FITS,
)
def features(n):
    frame, model = numbers(n)[0], quality.InteractionFeatures()
    return lambda: model.fit_transform(frame), {"pandas": lambda: with_pandas(frame)}


@row("quality.InteractionFeatures.stream", "quality.FeatureStream.update", **ONE)
def feature_update(_):
    frame = numbers(1000)[0]
    stream, exchange = quality.InteractionFeatures().fit(frame).stream(), frame.iloc[0].to_dict()
    return lambda: stream.update(exchange), {"pandas": lambda: with_pandas(frame[:10])}


def classifier(n):
    """The hybrid's own classifier, with no chain: the least that the hybrid can cost."""
    frame, y = numbers(n)
    model = quality.HybridHMM().fit(frame, y)
    return model, model.classifier_, frame, frame.drop(columns="dialogue"), y


@row("quality.HybridHMM.fit", **EXCHANGES, baseline=True)
def hybrid_fit(n):
    model, alone, frame, X, y = classifier(n)
    return lambda: model.fit(frame, y), {"its classifier alone": lambda: alone.fit(X, y)}


@row(
    *(f"quality.HybridHMM.{name}" for name in ("score", "predict", "predict_proba")),
    **EXCHANGES,
    baseline=True,
)
def hybrid_score(n):
    model, alone, frame, X, y = classifier(n)
    return lambda: model.score(frame, y), {"its classifier alone": lambda: alone.score(X, y)}


@row("quality.HybridHMM.stream", "quality.HybridStream.update", **ONE, baseline=True)
def hybrid_update(_):
    model, alone, _, X, _ = classifier(1000)
    stream, exchange, one = model.stream(), X.iloc[0].to_dict(), X[:1]
    return lambda: stream.update(exchange), {"its classifier alone": lambda: alone.predict(one)}


@row(
    "quality.evaluate",
    *(f"quality.Evaluation.{name}" for name in ("to_frame", "difference", "confusion")),
    **FITS,
    baseline=True,
)
def evaluate(n):
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GroupKFold, cross_val_predict

    (frame, y), model = numbers(n), LogisticRegression()
    X, split = frame.drop(columns="dialogue"), {"groups": frame["dialogue"], "cv": GroupKFold(6)}

    def ours():
        result = quality.evaluate({"model": model}, frame, y)
        return result.to_frame(), result.difference("model", "baseline"), result.confusion("model")

    return ours, {
        "cross_val_predict, no intervals": lambda: cross_val_predict(model, X, y, **split)
    }


@row(
    "quality.compare_groups",
    *(f"quality.GroupComparison.{name}" for name in ("to_frame", "differences", "difference")),
    **EXCHANGES,
    baseline=True,
)
def compare_groups(n):
    frame, y = exchanges(n)
    frame, rated = frame.assign(bot=frame["dialogue"] % 2), frame.index < max(300, n // 5)

    def ours():
        result = quality.compare_groups(frame, y.where(rated), text=TEXT, rng=0)
        return result.to_frame(), result.differences()

    return ours, {SVM: lambda: svm().fit(joined(frame[rated]), y[rated]).predict(joined(frame))}


@row("quality.html_report", sizes=(500, 5000), unit="exchanges", baseline=True)
def html_report(n):
    frame, y = exchanges(n)
    return lambda: quality.html_report(frame, y), {
        f"six fits of {SVM}": lambda: [svm().fit(joined(frame), y) for _ in range(6)]
    }


@row("quality.paper_models", sizes=(12,), unit="models", baseline=True)
def paper_models(_):
    from sklearn.base import clone

    models = quality.paper_models().values()
    return quality.paper_models, {"cloning them": lambda: list(map(clone, models))}


@row("quality.median_rating", sizes=(1000, 100_000), unit="exchanges")
def median_rating(n):
    raters = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (n, 3)))
    return lambda: quality.median_rating(raters), {
        "pandas": lambda: raters.quantile(0.5, axis=1, interpolation="lower")
    }


@row("quality.votes", sizes=(1000, 100_000), unit="exchanges")
def votes(n):
    counts, values = np.random.default_rng(0).integers(3, size=(n, 3)), np.arange(3.0)
    return lambda: quality.votes(counts, values), {
        "pandas": lambda: pd.DataFrame([values.repeat(x) for x in counts])
    }

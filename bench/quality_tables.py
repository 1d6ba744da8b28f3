"""Print the tables of docs/quality-results.md.

    python bench/quality_tables.py FOLDER [TABLE ...]

FOLDER holds uss/, dbdc3/, gesture_phase/ and occupancy/. Name tables to print only those.
Those with a sentence encoder need the `embeddings` extra, and keep its vectors under ~/.cache.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from timeit import timeit
from unittest.mock import patch

import numpy as np
import pandas as pd
from quality_corpora import (
    TURNS,
    dbdc3,
    encoder,
    jensen_shannon,
    overall_ratings,
    three_classes,
    uss_with_overall,
)
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import accuracy_score, f1_score, log_loss
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

from dialstat import datasets, metrics, quality

BASELINES = ["HMM", "SVM, balanced"]
CUES = {
    "system_question": ("system", r"\?"),
    "user_question": ("user", r"\?"),
    "user_exclaims": ("user", "!"),
    "apology": ("system", r"sorry|unfortunately|apolog"),
    "negation": ("user", r"\b(?:no|not)\b|n't"),
    "thanks": ("user", "thank"),
}


def with_cues(frame):
    """Add the flags that let a model of numbers see something of what was said."""
    return frame.assign(
        **{name: frame[turn].str.contains(cue, case=False) for name, (turn, cue) in CUES.items()}
    )


def numeric_models(sequence, **features):
    """The paper's models and the hybrid, all on the same numeric features."""
    hybrid = quality.HybridHMM(sequence=sequence)
    return quality.paper_models(sequence, **features) | {
        "Hybrid": make_pipeline(quality.InteractionFeatures(sequence, **features), hybrid)
    }


def text_svm(C):
    """A balanced linear SVM with all that QualityEstimator gets: words, acts and history."""
    numbers = make_pipeline(
        quality.InteractionFeatures(
            text=TURNS, statistics=["mean"], max_categories=100, min_dialogues=1
        ),
        StandardScaler(),
        FunctionTransformer(partial(np.multiply, 0.1)),  # or they would drown the words
    )
    words = TfidfVectorizer(
        token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), min_df=2, sublinear_tf=True
    )
    columns = make_column_transformer(
        (numbers, lambda frame: list(frame.columns)), *((words, turn) for turn in TURNS)
    )
    return make_pipeline(columns, LinearSVC(C=C, class_weight="balanced", random_state=0))


def report(result, model, baselines):
    gains = pd.concat({other: result.difference(model, other) for other in baselines})
    return f"{result}\n\n{model} less each baseline\n{gains.round(3)}"


def uss(folder, corpus):
    return datasets.read_uss(folder / "uss" / f"{corpus}.txt")


def uss_numbers(folder, corpus):
    frame, y = uss(folder, corpus)
    models = numeric_models("dialogue", text=TURNS, max_categories=6, statistics=["mean"])
    return report(
        quality.evaluate(models, with_cues(frame), y, folds=GroupKFold(6)), "CHMM", BASELINES
    )


def uss_text(folder, corpus, drop=()):
    frame, y = uss(folder, corpus)
    svms = {f"SVM, balanced, C={C}": text_svm(C) for C in (1, 0.1, 0.03)}
    models = svms | {"QualityEstimator": quality.QualityEstimator(text=TURNS)}
    result = quality.evaluate(models, frame.drop(columns=list(drop)), y, folds=GroupKFold(6))
    return report(result, "QualityEstimator", svms)


def sensors(frame, y, folds):
    models = numeric_models("sequence", statistics=())
    models["QualityEstimator"] = quality.QualityEstimator("sequence")
    for model in models.values():
        if hasattr(model, "steps"):  # a frame's number says nothing about a recording
            model.steps.insert(1, ("readings", FunctionTransformer(without_turn)))
    return report(quality.evaluate(models, frame, y, folds=GroupKFold(folds)), "CHMM", BASELINES)


def without_turn(features):
    return features.drop(columns="turn")


def calibration(folder):
    """Log-loss, and the gap between stated and observed rates in ten equal groups a class."""
    rows = {}
    for corpus in ("MWOZ", "SGD"):
        frame, y = uss(folder, corpus)
        model, folds = quality.QualityEstimator(text=TURNS), GroupKFold(6)
        found = cross_val_predict(
            model, frame, y, groups=frame["dialogue"], cv=folds, method="predict_proba"
        )
        truth = pd.get_dummies(y).to_numpy()
        misses = np.take_along_axis(found - truth, found.argsort(axis=0), axis=0)
        gaps = np.abs([group.mean(axis=0) for group in np.array_split(misses, 10)])
        rows[corpus] = {
            "log-loss": log_loss(y, found),
            "of the class shares": log_loss(y, np.broadcast_to(truth.mean(axis=0), truth.shape)),
            "mean gap, worst class": gaps.mean(axis=0).max(),
        }
    return pd.DataFrame(rows).T.round(3).to_string()


def all_votes(folder):
    """Trained on every rater's vote, and scored against their median with ties either way."""
    model = {"QualityEstimator": quality.QualityEstimator(text=TURNS)}
    lines = []
    for corpus in ("MWOZ", "SGD"):
        frame, votes = datasets.read_uss(folder / "uss" / f"{corpus}.txt", raters=True)
        result = quality.evaluate(model, frame, votes)
        lower = metrics.kappa(quality.median_rating(votes), result.predictions["QualityEstimator"])
        lines.append(f"{corpus}: {result}\nkappa against the lower median: {lower:.3f}")
    return "\n".join(lines)


def published_split(folder, embedding=None):
    """Ye et al.'s task, on text alone. The mean of five seeds, trained on all but the test set."""
    rows = {}
    for corpus in ("MWOZ", "SGD"):
        frame, votes, split = uss_with_overall(folder, corpus)
        (y, scored), test = three_classes(frame, votes), split == "test"
        for seed in range(5):
            model = quality.QualityEstimator(text=TURNS, embedding=embedding, random_state=seed)
            model.fit(frame[~test], y[~test])
            truth, found = y[test & scored], model.predict(frame[test])[scored[test]]
            rows[corpus, seed] = {
                "accuracy": accuracy_score(truth, found),
                "macro-F1": f1_score(truth, found, average="macro"),
            }
    return (100 * pd.DataFrame(rows).T.groupby(level=0).agg(["mean", "std"])).round(1).to_string()


def overall(folder):
    """From the raters' mean OVERALL alone: rho over six folds, for each of three draws of them."""
    lines = []
    for corpus in ("MWOZ", "SGD"):
        frame, votes = overall_ratings(*uss_with_overall(folder, corpus)[:2])
        model = {"model": quality.QualityEstimator(text=TURNS)}
        results = [
            quality.evaluate(model, frame, dialogue_ratings=votes.mean(axis=1), rng=rng)
            for rng in range(3)
        ]
        rho = [spearmanr(x.y, x.predictions["model"]).statistic for x in results]
        lines.append(f"{corpus}: {np.mean(rho):.3f} of {np.round(rho, 3)}\n{results[0]}")
    return "\n".join(lines)


def breakdowns(folder, embedding=None):
    """The Jensen-Shannon divergence from the votes on DBDC3's official split, by seed."""
    frame, votes, split = dbdc3(folder)
    train, found = split == "dev", []
    for seed in range(5):
        model = quality.QualityEstimator(text=TURNS, target="rater", random_state=seed)
        model.set_params(embedding=embedding).fit(frame[train], votes[train])
        found.append(jensen_shannon(votes[~train], model.predict_proba(frame[~train])))
    result = quality.evaluate({"last seed": model}, frame, votes, test=~train)
    return f"{np.mean(found):.4f} of {np.round(found, 4)}\n{result}"


def few_ratings(folder, embeddings=(None, encoder), draws=12):
    """Spearman's rho on the other dialogues' turns, from the raters' mean in a random few."""
    frame, votes, split = dbdc3(folder)
    y = votes.mean(axis=1)  # the share of "fine" less that of "breakdown", plus 2
    corpora = {
        f"DBDC3 {x}": (frame[own := (split == x) & y.notna()], y[own]) for x in ("dev", "eval")
    }
    for corpus in ("MWOZ", "SGD"):
        frame, votes = datasets.read_uss(folder / "uss" / f"{corpus}.txt", raters=True)
        corpora[corpus] = frame[["dialogue", *TURNS]], votes.mean(axis=1)
    rows = []
    for (name, (frame, y)), n, seed in product(corpora.items(), (20, 80), range(draws)):
        ids = np.random.default_rng(seed).permutation(frame["dialogue"].unique())
        train, test = frame["dialogue"].isin(ids[:n]), frame["dialogue"].isin(ids[n:500])
        for embedding in embeddings:
            model = quality.QualityEstimator(text=TURNS)
            model = model.set_params(embedding=embedding) if embedding else model
            found = model.fit(frame[train], y[train]).expected_rating(frame[test])
            rows.append((name, n, bool(embedding), spearmanr(found, y[test]).statistic))
    table = pd.DataFrame(rows, columns=["corpus", "rated", "encoder", "rho"])
    return (
        table.groupby(["corpus", "rated", "encoder"])["rho"].agg(["mean", "sem"]).unstack().round(3)
    )


def judge(folder):
    """SGD's first rater plays the judge, from 0 to 100. The others rate only a few dialogues."""
    frame, votes = datasets.read_uss(folder / "uss" / "SGD.txt", raters=True)
    train, people, rows = frame["dialogue"] < 700, votes.iloc[:, 1:], {}
    for rated in (5, 20, 100):
        y = people.where(frame["dialogue"] < rated)[train]
        for name, labels in {
            "alone": None,
            "with a judge": 25 * (votes.iloc[:, 0] - 1)[train],
        }.items():
            model = quality.QualityEstimator(text=TURNS).fit(frame[train], y, judge=labels)
            found = model.expected_rating(frame[~train])
            rows[name, rated] = np.corrcoef(found, people[~train].mean(axis=1))[0, 1]
    return pd.Series(rows).unstack().round(2).to_string()


class LibraryRidge:
    """What the native ridge does, by scikit-learn's quickest solver for it, stopped early."""

    def __init__(self, *given):
        self.given = given

    def solve(self, penalty, **_):
        X, targets, weights, folds, variances = self.given
        coef, intercept, held_out = [], [], np.empty_like(targets)
        for fold, size in enumerate(np.sqrt(variances)):
            train, model = folds != fold, Ridge(penalty, solver="lsqr", tol=1e-2)
            model.fit(X[train] @ sparse.diags_array(size), targets[train], weights[train])
            coef.append(np.atleast_2d(model.coef_).T * size[:, None])
            intercept.append(np.atleast_1d(model.intercept_))
            held_out[~train] = X[~train] @ coef[-1] + intercept[-1]
        return np.array(coef), np.array(intercept), held_out


def speed(folder):
    """On 100,000 exchanges: copies of MWOZ and SGD, each without a random 15% of its words."""
    rng, copies = np.random.default_rng(0), []
    for k, (frame, y) in enumerate([uss(folder, "MWOZ"), uss(folder, "SGD")] * 5):
        texts = {
            name: [" ".join(w for w in text.split() if rng.random() > 0.15) for text in frame[name]]
            for name in TURNS
        }
        copies.append(pd.DataFrame(texts | {"dialogue": frame["dialogue"] + 1000 * k, "y": y}))
    frame = pd.concat(copies, ignore_index=True)[:100_000]
    y, joined, times = frame.pop("y"), frame["system"] + " " + frame["user"], []
    models = {"QualityEstimator": (quality.QualityEstimator(text=TURNS), frame)} | {
        name: (make_pipeline(TfidfVectorizer(ngram_range=(1, n)), LinearSVC()), joined)
        for name, n in {"words and pairs": 2, "words alone": 1}.items()
    }
    for name, (model, X) in [*models.items()] * 3:
        calls = partial(model.fit, X, y), partial(model.predict, X)
        times.append((name, *(timeit(call, "gc.enable()", number=1) for call in calls)))
    with patch("dialstat.quality.models.estimator._ridge.Ridge", LibraryRidge):
        fit = partial(models["QualityEstimator"][0].fit, frame, y)
        times.append(("QualityEstimator on scikit-learn's ridge", timeit(fit, number=1), np.nan))
    table = pd.DataFrame(times, columns=["model", "fit", "predict"])
    return table.groupby("model").min().round(3)


ACTS = ("system_act", "user_act")
TABLES = {
    "MWOZ-text": partial(uss_text, corpus="MWOZ"),
    "SGD-text": partial(uss_text, corpus="SGD"),
    "MWOZ-no-acts": partial(uss_text, corpus="MWOZ", drop=ACTS),
    "SGD-no-acts": partial(uss_text, corpus="SGD", drop=ACTS),
    "MWOZ-numbers": partial(uss_numbers, corpus="MWOZ"),
    "SGD-numbers": partial(uss_numbers, corpus="SGD"),
    "gesture": lambda folder: sensors(*datasets.read_gesture_phase(folder / "gesture_phase"), 6),
    "occupancy": lambda folder: sensors(*datasets.read_occupancy(folder / "occupancy"), 3),
    "votes": all_votes,
    "published": published_split,
    "published-encoder": partial(published_split, embedding=encoder),
    "few": few_ratings,
    "overall": overall,
    "dbdc3": breakdowns,
    "dbdc3-encoder": partial(breakdowns, embedding=encoder),
    "judge": judge,
    "calibration": calibration,
    "speed": speed,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", metavar="table", help=", ".join(TABLES))
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"no table named {unknown.pop()}; choose from {', '.join(TABLES)}")
    for name in arguments.tables or TABLES:
        print(f"\n== {name}\n{TABLES[name](arguments.folder)}", flush=True)


if __name__ == "__main__":
    main()

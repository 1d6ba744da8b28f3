"""Print the cross-validated tables of docs/quality.md.

    python bench/quality_tables.py FOLDER [TABLE ...]

FOLDER holds uss/, gesture_phase/ and occupancy/. Name tables to print only those.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from workloads import best_time

from dialstat import datasets, quality

BASELINES = ["HMM", "SVM, balanced"]
TURNS = ["system", "user"]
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
        quality.InteractionFeatures(text=TURNS, statistics=["mean"], max_categories=100),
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
    return report(quality.evaluate(models, with_cues(frame), y), "CHMM", BASELINES)


def uss_text(folder, corpus, drop=()):
    frame, y = uss(folder, corpus)
    svms = {f"SVM, balanced, C={C}": text_svm(C) for C in (1, 0.1, 0.03)}
    models = svms | {"QualityEstimator": quality.QualityEstimator(text=TURNS)}
    result = quality.evaluate(models, frame.drop(columns=list(drop)), y)
    return report(result, "QualityEstimator", svms)


def sensors(frame, y, folds):
    models = numeric_models("sequence", statistics=())
    models["QualityEstimator"] = quality.QualityEstimator("sequence")
    for model in models.values():
        if hasattr(model, "steps"):  # a frame's number says nothing about a recording
            model.steps.insert(1, ("readings", FunctionTransformer(without_turn)))
    return report(quality.evaluate(models, frame, y, folds=folds), "CHMM", BASELINES)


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


def speed(folder):
    frame, y = uss(folder, "SGD")
    model = quality.QualityEstimator(text=TURNS)
    _, fit = best_time(lambda: model.fit(frame, y))
    _, predict = best_time(lambda: model.predict(frame))
    live, rows = model.stream(), frame.to_dict("records")
    _, updates = best_time(lambda: [live.update(row) for row in rows])
    return f"fit {fit:.2f} s, predict {predict:.2f} s, update {1e6 * updates / len(rows):.0f} us"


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

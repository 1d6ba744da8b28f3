"""Cross-validate the conditioned HMM against the plain one on five real corpora, and one simulated.

python bench/conditioned.py FOLDER [CORPUS ...]
"""

import sys
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from quality_corpora import TURNS, dbdc3
from quality_tables import with_cues
from sklearn.model_selection import GroupKFold
from tables import show

from dialstat import datasets, quality
from dialstat.hmm import ConditionedHMM, _discriminative


def models(n_labels):
    """Each one's options, and the constants that it changes."""
    return {
        "Plain, joint": ({"n_components": "labels", "objective": "joint"}, {}),
        "Plain, conditional": ({"n_components": "labels"}, {}),
        "Default": ({}, {}),
        "Free states always": ({"n_components": 2 * n_labels, "init": "labels", "n_iter": 1}, {}),
        "Free states, ten steps": (
            {"n_components": 2 * n_labels, "init": "labels", "n_iter": 10},
            {},
        ),
        "Plain, joint, balance=2/3": (
            {"n_components": "labels", "objective": "joint", "balance": 2 / 3},
            {},
        ),
        "Default, balance=1/2": ({"balance": 0.5}, {}),
        "Default, no corrections": ({}, {"CORRECTION_PENALTY": 1e6}),
        "Default, chain not retrained": ({}, {"CHAIN_PENALTY": 1e4}),
    }


def dialogues(frame, y):
    features = quality.InteractionFeatures(text=TURNS, max_categories=6, statistics=["mean"])
    return features, with_cues(frame), y, "dialogue"


def breakdowns(folder):
    frame, votes, _ = dbdc3(folder)
    return dialogues(frame, quality.median_rating(votes))


CORPORA = {
    "MWOZ": lambda folder: dialogues(*datasets.read_uss(folder / "uss/MWOZ.txt")),
    "SGD": lambda folder: dialogues(*datasets.read_uss(folder / "uss/SGD.txt")),
    "DBDC3": breakdowns,
    "gesture": lambda f: (None, *datasets.read_gesture_phase(f / "gesture_phase"), "sequence"),
    "occupancy": lambda f: (None, *datasets.read_occupancy(f / "occupancy"), "sequence"),
    "simulated": lambda _: (None, *datasets.simulate_ratings(rng=0), "dialogue"),
}


def folds(features, frame, sequence):
    """The places and features of the training rows, and of the held-out sequences' rows."""
    groups = frame[sequence]
    for train, test in GroupKFold(min(4, groups.nunique())).split(frame, groups=groups):
        seen, new = frame.iloc[train], frame.iloc[test]
        if features is not None:
            seen, new = features.fit_transform(seen), features.transform(new)
        yield train, seen, test, new


def held_out(model, splits, y):
    """Each row's probabilities and decision, from a model that never saw its sequence."""
    classes = np.unique(y.dropna())
    chances, decided = np.zeros((len(y), len(classes))), np.empty(len(y), classes.dtype)
    for train, seen, test, new in splits:
        model.fit(seen, y.iloc[train])
        chances[np.ix_(test, classes.searchsorted(model.classes_))] = model.predict_proba(new)
        decided[test] = model.predict(new)
    rated = y.notna().to_numpy()
    return chances[rated], classes.searchsorted(decided[rated]), classes.searchsorted(y[rated])


def resampled_kappas(truth, decided, groups, ordered):
    """Kappa, and then that in 2,000 resamples of whole sequences, the same for every model."""
    n, k = groups.max() + 1, truth.max() + 1
    tables, apart = np.zeros((n, k, k)), abs(np.arange(k) - np.arange(k)[:, None])
    np.add.at(tables, (groups, truth, decided), 1)
    repeats = np.random.default_rng(0).multinomial(n, np.ones(n) / n, 2000)
    drawn = np.tensordot(np.vstack([np.ones(n), repeats]), tables, 1)
    drawn /= drawn.sum(axis=(1, 2), keepdims=True)
    chance, costs = (
        drawn.sum(axis=2)[..., None] * drawn.sum(axis=1)[:, None],
        apart if ordered else apart > 0,
    )
    return 1 - (drawn * costs).sum(axis=(1, 2)) / (chance * costs).sum(axis=(1, 2))


def rows(features, frame, y, sequence):
    groups, kappas = pd.factorize(frame[sequence][y.notna()])[0], []
    splits = list(folds(features, frame, sequence))
    for name, (options, constants) in models(y.nunique()).items():
        model = ConditionedHMM(sequence=sequence, random_state=0, **options)
        with patch.dict(vars(_discriminative), constants):
            chances, decided, truth = held_out(model, splits, y)
        kappas.append(resampled_kappas(truth, decided, groups, y.dtype.kind in "iuf"))
        gains = [np.quantile(kappas[-1] - other, [0.025, 0.975]) for other in kappas[:2]]
        yield {
            "Model": name,
            "Kappa": f"{kappas[-1][0]:.3f}",
            "Less the first two": " ".join(f"[{low:+.3f}, {high:+.3f}]" for low, high in gains),
            "Log-loss": f"{-np.log(chances[np.arange(len(truth)), truth] + 1e-15).mean():.3f}",
            "Confidence less accuracy": (
                f"{(chances.max(axis=1) - (chances.argmax(axis=1) == truth)).mean():+.3f}"
            ),
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for corpus in sys.argv[2:] or CORPORA:
        show(corpus, rows(*CORPORA[corpus](Path(sys.argv[1]))))

"""Simulated rated calls, drawn from a conditioned HMM that is known."""

import numpy as np
import pandas as pd

from dialstat._core.arrays import Seed
from dialstat._core.checks import count, generator
from dialstat.hmm import ConditionedHMM

N_STATES, N_FEATURES, MEAN_LENGTH = 9, 29, 24.4


def quality_model() -> ConditionedHMM:
    """The true model behind `simulate_ratings`.

    Ratings run from 1 to 5, start at 5, and move by at most 1. Nine hidden states lie along a
    line through 29 features, and each rating favours the states near its own place on it.

    Returns
    -------
    ConditionedHMM
        With its true parameters set.
    """
    rng = np.random.default_rng(0)
    place, rating = np.linspace(1, 5, N_STATES), np.arange(1, 6)
    suits = np.exp(-1.5 * (place - rating[:, None]) ** 2)
    steps = suits[:, None] * (1 + 4 * np.eye(N_STATES))
    moves = np.eye(5) + 0.16 * np.eye(5, k=-1) + 0.07 * np.eye(5, k=1)

    model = ConditionedHMM(N_STATES, balance=0, sequence="dialogue")
    model.classes_, model.class_prior_ = rating, np.full(5, 0.2)
    model.label_startprob_ = np.eye(5)[4]
    model.label_transmat_ = moves / moves.sum(axis=1, keepdims=True)
    model.startprob_ = suits / suits.sum(axis=1, keepdims=True)
    model.transmat_ = steps / steps.sum(axis=2, keepdims=True)
    model.weights_ = np.ones((N_STATES, 1))
    trend = 0.12 * place[:, None, None] * rng.normal(size=N_FEATURES)
    model.means_ = trend + 0.3 * rng.normal(size=(N_STATES, 1, N_FEATURES))
    model.covars_ = rng.uniform(0.6, 1.6, model.means_.shape)
    model.n_features_in_ = N_FEATURES
    model.feature_names_in_ = np.array([f"x{d}" for d in range(N_FEATURES)], dtype=object)
    return model


def simulate_ratings(n_dialogues: int = 200, *, rng: Seed = None) -> tuple[pd.DataFrame, pd.Series]:
    """Simulate rated calls, with the study design of Ultes et al., not their data.

    Parameters
    ----------
    n_dialogues : int, default 200
        The number of calls. Each has about 24 exchanges.
    rng : int or Generator, optional
        The seed.

    Returns
    -------
    frame : DataFrame
        A row for each exchange, with a `dialogue` column and 29 numeric features.
    y : Series
        Each exchange's rating, from 1 to 5.

    Examples
    --------
    >>> from dialstat import datasets
    >>> frame, y = datasets.simulate_ratings(20, rng=0)
    >>> frame["dialogue"].nunique(), len(frame) == len(y)
    (20, True)
    """
    rng, model = generator(rng), quality_model()
    lengths = 5 + rng.negative_binomial(3, 3 / (MEAN_LENGTH - 2), count("n_dialogues", n_dialogues))
    rows, ratings, _ = model.sample(lengths.sum(), rng, lengths=lengths)
    frame = pd.DataFrame(rows, columns=model.feature_names_in_)
    frame.insert(0, "dialogue", np.repeat(np.arange(n_dialogues), lengths))
    return frame, pd.Series(ratings, name="rating")

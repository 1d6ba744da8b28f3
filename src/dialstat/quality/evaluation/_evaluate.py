"""Compare estimators of quality on held-out dialogues, with intervals."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from joblib.parallel import get_active_backend
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter
from tqdm import tqdm

from dialstat._core.arrays import Indices, Seed
from dialstat._core.checks import count, generator, real, sequence_lengths
from dialstat._core.columns import column
from dialstat._core.kinds import column_kinds
from dialstat._core.people import find_people
from dialstat._core.ratings import Votes
from dialstat._core.sequences import Sequences
from dialstat._core.tables import as_frame, is_table
from dialstat.quality.encoding._canonical_order import canonical_order
from dialstat.quality.encoding._columns import named, text_columns
from dialstat.quality.encoding._embedding import Remembered
from dialstat.quality.encoding._labels import (
    Scale,
    dialogue_names,
    on_rows,
    rated_rows,
    take_labels,
)
from dialstat.quality.encoding._leaks import leaks
from dialstat.quality.encoding._text import as_texts
from dialstat.quality.evaluation._folds import Split, fit_predict, fixed_split, split
from dialstat.quality.evaluation._metrics import ORDER, HeldOut
from dialstat.quality.evaluation._results import Evaluation
from dialstat.quality.models._steps import parameters
from dialstat.quality.models.estimator._estimator import QualityEstimator


def evaluate(
    models: Mapping[Any, Any],
    frame: Any,
    y: Any = None,
    *,
    dialogue_ratings: Any = None,
    judge: Any = None,
    sample_weight: Any = None,
    test: Any = None,
    folds: Any = 6,
    sequence: Hashable | None = None,
    cluster: Hashable | None = None,
    lengths: ArrayLike | None = None,
    level: float = 0.95,
    draws: int = 1000,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score models on the same held-out dialogues, beside a trivial baseline.

    Each model is copied and fitted inside each fold, preprocessing included. The intervals
    resample the dialogues of the held-out predictions: they show the sampling error of the test
    data, not that of training.

    Parameters
    ----------
    models : mapping from name to scikit-learn classifier
        Any that has ``sequence=None`` is given the dialogues. Steps that know nothing of
        dialogues train on rated rows only. A GridSearchCV gets the dialogues as its groups.
    frame : pandas, Polars or PyArrow table, or array with `lengths`
        One row an exchange. Columns that only rated rows have are left out.
    y, dialogue_ratings, judge, sample_weight : array-like or column name, optional
        As in `QualityEstimator.fit`. The median of the raters of `y` is what is scored, or with
        no `y`, that of `dialogue_ratings`. Other models learn from the median of `y` alone.
        Weights count in training, and not in the scores.
    test : array-like of bool or column name, optional
        The rows of a fixed test set, in place of `folds`. The rest are for training.
    folds : int, splitter or iterable of (train, test)
        It must keep dialogues whole and test each one once.
    sequence : hashable, optional
        The column or index level that names the dialogue. By default it is the one that
        the models name, or else "dialogue".
    cluster : hashable or False, optional
        As for `QualityEstimator`. Each person's dialogues then share a fold, and are resampled
        together. By default it is the one that the models name, or else it is found.
    lengths : array-like, optional
        The number of rows of each dialogue, in place of `sequence`.
    level, draws : float and int
        The intervals' coverage, and the number of resamples.
    rng : int or Generator
        Seeds the folds and the resamples.
    n_jobs : int, optional
        Fits to run at once, through joblib.
    progress : bool
        Show a progress bar.

    Returns
    -------
    Evaluation
        The scores, and each held-out prediction.

    Examples
    --------
    >>> from dialstat.quality import QualityEstimator
    >>> frame = pd.DataFrame({"dialogue": np.arange(200) // 2, "errors": np.arange(200) % 3})
    >>> result = evaluate({"default": QualityEstimator()}, frame, 5 - frame["errors"], folds=2)
    >>> result.scores["accuracy"].round(1).to_dict()
    {'default': 1.0, 'baseline': 0.3}
    """
    level, draws, rng = real("level", level, most=1), count("draws", draws), generator(rng)
    _check_models(models, by_dialogue=y is None and dialogue_ratings is not None)
    sequence = next(iter(named(sequence) + _settings(models, "sequence")), "dialogue")
    cluster = next(iter(_settings(models, "cluster")), None) if cluster is None else cluster
    order = next(iter(_settings(models, "order")), None)
    table, frame = frame, as_frame(frame) if is_table(frame) else pd.DataFrame(frame)
    index = frame.index
    if lengths is not None:
        sizes = sequence_lengths(lengths, len(frame))
        frame = frame.drop(columns=[sequence], errors="ignore")
        frame.index = pd.Index(np.repeat(np.arange(len(sizes)), sizes), name=sequence)
    sequences = Sequences.of(frame, sequence).in_time(frame, order)
    dialogues, names = sequences.owners, dialogue_names(sequences)
    by_row = {"y": y, "judge": judge, "sample_weight": sample_weight, "test": test}
    frame, labels = take_labels(table, frame, sequences, by_row, dialogue_ratings)
    labels |= {name: on_rows(labels[name], frame.index) for name in by_row}
    kept = [sequence, *named(order)]
    kept += [x for text in _settings(models, "text") for x in np.atleast_1d(text).tolist()]
    left = leaks(frame, rated_rows(labels, sequences), dialogues, kept + named(cluster))
    frame = frame.drop(columns=left)
    people = find_people(frame, dialogues, cluster, option="cluster", taken=kept)
    kinds = column_kinds(frame, sequence).drop([*named(order), people.column], errors="ignore")
    ranked = canonical_order(frame, sequences, people, kinds.to_dict(), labels)
    clusters = pd.factorize(people.codes[ranked])[0][ranked.argsort()]

    if y is None:  # each row stands for its dialogue
        truth, units, index = Votes.of(labels["dialogue_ratings"]), dialogues, names
    else:
        truth, units = Votes.of(labels["y"]), np.arange(len(frame))
    median = truth.median().set_axis(index)
    if (tested := labels.pop("test")) is None:
        codes = pd.factorize(median, sort=True)[0][units]
        splits = split(folds, codes, dialogues, clusters[dialogues], rng)
    elif tested.dtype.kind != "b" or tested.isna().any():
        raise ValueError(f"test must be true or false in each row, but holds {tested.dtype} values")
    else:
        splits = [fixed_split(tested.to_numpy(bool), dialogues)]

    models = {name: _encoding_once(model, frame) for name, model in models.items()}
    jobs = [
        delayed(fit_predict)(model, frame, labels, sequence, people.column, rows)
        for model in models.values()
        for rows in splits
    ]
    as_they_end = progress and get_active_backend()[0].supports_return_generator
    running = Parallel(n_jobs, return_as="generator" if as_they_end else "list")(jobs)
    results = iter(list(tqdm(running, "fits", len(jobs), leave=False, disable=not progress)))
    fits = {name: [next(results) for _ in splits] for name in models}
    splits = [(np.unique(units[train]), np.unique(units[test])) for train, test in splits]
    owners = clusters if y is None else clusters[dialogues]
    unit = "dialogues" if y is None else "exchanges"
    result = _summarise(fits, truth, median, splits, owners, unit, level, draws, rng)
    return replace(result, cluster=people.column if people.shared else None, left_out=left)


def _encoding_once(model: Any, frame: pd.DataFrame) -> Any:
    """A copy whose folds share their texts' vectors, in other processes too."""
    if not isinstance(model, QualityEstimator) or model.embedding is None:
        return model
    shared = Remembered(model.embedding)
    for name in text_columns(model):
        shared.learn(text for text in as_texts(column(frame, name, "text")) if text.strip())
    return clone(model).set_params(embedding=shared)


def _settings(models: Mapping[Any, Any], name: str) -> list[Any]:
    """The values that the models, or estimators inside them, have been given for an option."""
    found = [x for model in models.values() for x in parameters(model, name).values()]
    return [value for value in found if value is not None]


def _check_models(models: Any, *, by_dialogue: bool) -> None:
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must map at least one name to a classifier: {'name': estimator}")
    for name, model in models.items():
        if isinstance(model, type) or not all(hasattr(model, x) for x in ("get_params", "predict")):
            raise ValueError(f"models[{name!r}] must be a scikit-learn classifier, got {model!r}")
        if by_dialogue and not has_fit_parameter(model, "dialogue_ratings"):
            raise ValueError(f"models[{name!r}] cannot learn from dialogue_ratings alone; give y")


def _baseline(seen: pd.Series, size: int, *, continuous: bool) -> tuple[Any, Any]:
    """The mean score, or the commonest rating and the shares of all, for `size` rows."""
    if continuous:
        return np.full(size, seen.astype(float).mean()), None
    shares = pd.Series(np.asarray(seen)).value_counts(normalize=True).sort_index()
    chances = pd.DataFrame(np.tile(shares, (size, 1)), columns=shares.index)
    return np.full(size, shares.idxmax()), chances


def _summarise(
    fits: dict[Any, list[Any]],
    truth: Votes,
    median: pd.Series,
    splits: list[Split],
    dialogues: Indices,
    unit: str,
    level: float,
    draws: int,
    rng: np.random.Generator,
) -> Evaluation:
    baseline, continuous = "baseline", truth.continuous
    while baseline in fits:
        baseline += "_"
    # One constant for all folds: each fold's own would run against its test rows, and look worse.
    trained = np.unique(np.concatenate([train for train, _ in splits]))
    trained = trained[truth.counts[trained] > 0]
    fits[baseline] = [
        _baseline(median.iloc[trained], len(test), continuous=continuous) for _, test in splits
    ]
    tested = np.concatenate([test for _, test in splits])
    order, tested = tested.argsort(), np.sort(tested)
    fold = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])[order]
    y, predictions, probabilities = median.iloc[tested], {}, {}
    for name, results in fits.items():
        predicted, chances = zip(*results, strict=True)
        predictions[name] = np.concatenate(predicted)[order]
        if not continuous and chances[0] is not None:
            # A rating that a fold's training lacked has the probability 0.
            found = pd.concat(chances).reindex(columns=truth.labels).fillna(0.0)
            probabilities[name] = found.iloc[order].set_axis(y.index)

    rated, votes = y.notna().to_numpy(), {}
    dialogue, names = pd.factorize(dialogues[tested][rated], sort=True)
    if len(names) < 2:
        raise ValueError(
            "under two of the tested dialogues or people are rated, which gives no interval"
        )
    if truth.counts.max() > 1 and not continuous:
        shares = Scale.of(truth, "y").shares(truth)
        guesses = {name: found[rated].to_numpy() for name, found in probabilities.items()}
        guesses[baseline] = np.tile(shares[trained].mean(axis=0), (rated.sum(), 1))
        votes = {name: (shares[tested[rated]], guess) for name, guess in guesses.items()}
    held_out = {
        name: HeldOut(
            y[rated].reset_index(drop=True),
            pd.Series(predicted[rated]),
            probabilities[name][rated] if name in probabilities else None,
            votes.get(name),
            continuous,
        )
        for name, predicted in predictions.items()
    }
    fold_names, folds = np.unique(fold[rated], return_inverse=True)
    pooled = pd.concat({k: x.score(0 * folds) for k, x in held_out.items()}, names=["model"])
    metrics = pd.Index([x for x in ORDER if x in pooled], name="metric")
    seed = int(rng.integers(2**62))
    by_fold = {k: x.score(folds).set_axis(fold_names) for k, x in held_out.items()}
    samples = {
        k: x.resample(dialogue, draws, seed).reindex(columns=metrics) for k, x in held_out.items()
    }
    return Evaluation(
        pooled.droplevel(-1).reindex(columns=metrics),
        pd.concat(by_fold, names=["model", "fold"]).reindex(columns=metrics),
        pd.concat(samples, axis=1, names=["model", "metric"]),
        pd.DataFrame(predictions, y.index),
        probabilities,
        y,
        pd.Series(fold, y.index, name="fold"),
        level,
        baseline,
        unit,
    )

"""Fit the stages of `QualityEstimator`, each on the held-out results of the one before."""

from operator import mul
from typing import Any

import numpy as np
from scipy import sparse

from dialstat._core.agreement import indicator
from dialstat._core.arrays import Codes, Floats, Indices
from dialstat._core.sequences import Sequences
from dialstat.kernels.text import History
from dialstat.quality.encoding._design import Design
from dialstat.quality.encoding._history import blocks, levels
from dialstat.quality.encoding._labels import Labels, Ratings, dialogue_codes
from dialstat.quality.encoding._text import FEW_TEXTS
from dialstat.quality.models.estimator._decision import decision_gains
from dialstat.quality.models.estimator._network import Network, fit_networks
from dialstat.quality.models.estimator._ridge import RidgeProblem
from dialstat.quality.models.estimator._stages import Head, Scorer

FOLDS = 5
_MAX_NETWORK_ROWS = 200_000  # its training does not draw many more
# An input's size in training sets its prior. The fitted weights take the sizes in.
_MEASURE_SIZE, _CATEGORY_SIZE = 0.1, 0.3  # in the ridge, beside a text's terms of unit length
# Dialogue ratings are few, and so favour fewer words and more of the plain measures.
_STACKED_SIZE = {"turns": 0.2, "dialogues": 0.4}  # of the measures, beside the scores
_DENSE_SIZE = 2  # of the score from a sentence encoder, beside each of those from words
_PAST_SIZE, _PLENTY = 0.3, 8000  # the least size of the windows, and the ratings that make it 1
_TELLING_PAIRS = 30  # of rated turns in a row
_ADAPTIVITY = {"turns": 0.5, "dialogues": 1.0}


def inner_folds(
    labels: Labels, sequences: Sequences, people: Codes, rng: np.random.Generator
) -> Indices:
    """Each row's fold. People are dealt out whole, so that each kind of label is spread evenly.

    Where too few have ratings, dialogues are. Where too few of those have rated turns, the turns
    are cut into consecutive runs instead.
    """
    units: Any = dialogue_codes(sequences)
    given = [kind.rows for kind in (labels.turns, labels.dialogues) if kind is not None]
    if min(len(np.unique(people[units[rows]])) for rows in given) >= FOLDS:
        units = people[units]
    kinds = np.zeros(units.max() + 1, dtype=np.intp)
    for bit, ratings in enumerate([labels.judge, labels.dialogues, labels.turns]):
        if ratings is not None:
            kinds[units[ratings.rows]] |= 1 << bit
    folds = (np.lexsort([rng.random(len(kinds)), kinds]).argsort() % FOLDS)[units]
    if labels.turns is not None and np.count_nonzero(kinds >= 4) < FOLDS:
        size = len(labels.turns.rows)
        folds[labels.turns.rows] = np.arange(size) * FOLDS // size
    return folds


def held_out_table(checksums: Any, folds: Indices, labels: Labels, sequences: Sequences) -> Any:
    """Two rows: the ascending checksums of the labelled dialogues, and the fold of each."""
    dialogues, starts = dialogue_codes(sequences), sequences.starts
    labelled = np.unique(dialogues[labels.rows_of_dialogues(sequences)])
    whole = np.minimum.reduceat(folds, starts) == np.maximum.reduceat(folds, starts)
    known = labelled[whole[labelled]]
    distinct, first = np.unique(checksums[known], return_index=True)
    return np.array([distinct, folds[starts[known[first]]]], np.uint32)


def fit_scorer(design: Design, labels: Labels, sequences: Sequences, folds: Indices) -> Scorer:
    """Regress each kind of label on the whole design and on each text, for the network to weigh."""
    n_texts = len(design.terms)
    sizes = [_MEASURE_SIZE, *[_CATEGORY_SIZE] * len(design.categories)]
    widths = [design.measures.shape[1], *(block.n_columns for block in design.sparse)]
    size, ends = np.repeat(sizes + [1] * n_texts, widths), np.cumsum(widths)
    if design.vectors is not None:
        size = np.r_[size, np.ones(design.vectors.shape[1])]

    def scaled(rows: Design) -> list[Any]:
        parts = rows.blocks()
        return [*map(mul, parts, sizes), *parts[len(sizes) :]]

    def regress(
        inputs: list[Any], vectors: Any, ratings: Ratings, targets: Floats
    ) -> tuple[Any, Floats]:
        problem = RidgeProblem(targets, ratings.weights, folds[ratings.rows], FOLDS)
        whole = sparse.hstack(inputs, format="csr")
        evidence, spread = problem.evidence(whole)
        variances = (1 + evidence) ** _ADAPTIVITY[ratings.unit]
        sources: list[Any] = [(whole, slice(ends[-1]))] + [
            (inputs[i], slice(ends[i - 1], ends[i]))
            for i in range(len(sizes), len(widths))
            if widths[i] and n_texts <= FEW_TEXTS
        ]
        fits: list[Any] = [problem.fit(X, variances[:, own], spread[:, own]) for X, own in sources]
        if vectors is not None:
            dense = np.hstack([inputs[0].toarray(), vectors])
            sources.append((dense, np.r_[: widths[0], ends[-1] : len(size)]))
            fits.append([_DENSE_SIZE * part for part in problem.fit_dense(dense)])
        coefs, intercepts, scores = zip(*fits, strict=True)
        held_out = np.hstack(scores)
        scale = max(held_out.std(axis=0).max(), 1e-3)
        coef = np.zeros((FOLDS, len(size), len(sources), targets.shape[1]), np.float32)
        for i, (_, own) in enumerate(sources):
            coef[:, :, i][:, own] = coefs[i] * (size[own, None] / scale)
        intercept = np.hstack(intercepts) - held_out.mean(axis=0)
        return coef.reshape(FOLDS, len(size), -1), intercept / scale

    fits = []
    for ratings, targets in (labels.turns, _steps), (labels.judge, _level):
        if ratings is not None:
            own = design.take(ratings.rows)
            fits.append(regress(scaled(own), own.vectors, ratings, targets(ratings)))
    if (rated := labels.dialogues) is not None:
        dialogues = dialogue_codes(sequences)
        sums = indicator(dialogues, len(sequences.lengths)).T.tocsr()
        # A mean of many exchanges is short: stretch it to the length that the penalties expect.
        stretch = sequences.lengths.mean() ** 0.5
        means = (sparse.diags_array(stretch / sequences.lengths) @ sums)[dialogues[rated.rows]]
        vectors = None if design.vectors is None else means.astype(np.float32) @ design.vectors
        inputs = [means @ part for part in scaled(design)]
        coef, intercept = regress(inputs, vectors, rated, _level(rated))
        fits.append((coef * np.float32(stretch), intercept))
    coef, intercept = (np.concatenate(each, axis=-1) for each in zip(*fits, strict=True))
    return Scorer(coef, intercept)


def fit_head(
    history: History,
    n_scores: int,
    ratings: Ratings,
    folds: Indices,
    target: str,
    rng: np.random.Generator,
) -> Head:
    used = np.sort(rng.permutation(len(ratings.rows))[:_MAX_NETWORK_ROWS])
    rows, scale = ratings.rows[used], ratings.scale
    size = np.where(np.arange(history.totals.shape[1]) < n_scores, 1, _STACKED_SIZE[ratings.unit])
    size = np.tile(size, (len(history.windows) + 1, 1))
    if not _persist(ratings, history.turns):  # few ratings are then better spent on the exchange
        size[1:] *= np.clip(np.sqrt(len(rows) / _PLENTY), _PAST_SIZE, 1)
    size = size.ravel()
    inputs = np.vstack([(levels(history, block) * size).astype("f4") for block in blocks(rows)])
    targets, weights = ratings.medians[used], ratings.weights[used]
    if target == "rater":  # a row's votes tell more than one vote, and less than as many rows
        targets, weights = ratings.shares[used], weights * np.sqrt(ratings.raters)
    members, held_out = fit_networks(inputs, targets, weights, folds[rows], FOLDS, scale.steps, rng)
    members = [Network(m.weights * size[:, None], m.bias, m.output) for m in members]
    return Head(scale, members, decision_gains(held_out, scale.values))


def _persist(ratings: Ratings, turns: Indices) -> bool:
    """Whether a rating may be mostly that of the turn before, as Interaction Quality is."""
    pairs = np.flatnonzero((np.diff(ratings.rows) == 1) & (turns[ratings.rows[1:]] > 0))
    if len(pairs) < _TELLING_PAIRS:
        return True
    shares = _level(ratings)
    change = np.square(shares[pairs + 1] - shares[pairs]).mean(axis=0).sum()
    return bool(change < shares.var(axis=0).sum())  # that is, their correlation is over a half


def _steps(ratings: Ratings) -> Floats:
    """The share of votes above each step of the scale."""
    return ratings.shares @ ratings.scale.steps.T


def _level(ratings: Ratings) -> Floats:
    """The mean number of steps up the scale: one score, where there is an order."""
    steps = _steps(ratings)
    return steps if ratings.scale.values is None else steps.mean(axis=1, keepdims=True)

"""The report's model: its fit, and how much of the ratings it explains."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat._core.ratings import Votes
from dialstat._core.tables import select
from dialstat.quality.encoding._columns import named
from dialstat.quality.evaluation._evaluate import evaluate
from dialstat.quality.evaluation._results import Evaluation
from dialstat.quality.models.estimator._estimator import QualityEstimator
from dialstat.quality.models.estimator._rated_table import probability_names
from dialstat.quality.report._log import ReportLog

_MODEL = "model"
_FOLDS = 6
_PLENTY = 3000  # rated people, from which one fold is test enough; twice as many are the most used
_UNLABELLED = 2000  # dialogues that are enough to show the usual words, and which columns leak
_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class Modelled:
    model: QualityEstimator  # fitted
    table: pd.DataFrame  # the log's columns that it reads
    ranked: pd.DataFrame  # `rate_dialogues`, in the log's order
    accuracy: list[dict[str, Any]]  # for each kind of rating

    @classmethod
    def fit(
        cls,
        model: QualityEstimator,
        log: ReportLog,
        table: pd.DataFrame,
        labels: dict[str, Any],
        level: float,
        rng: np.random.Generator,
    ) -> Self:
        """`table` has the log's rows, and `labels` are the arguments of `fit` in their order."""
        labelled = _labelled(log, labels)
        others = np.flatnonzero(~labelled)
        kept = labelled.copy()
        kept[others[:: len(others) // _UNLABELLED + 1]] = True
        used = model.fit(table[kept[log.owners]], **_of(kept, log, labels)).columns_
        table = select(table, [log.sequence, *named(model.cluster), *used._kinds], "frame")
        ranked = model.rate_dialogues(table)
        ranked = ranked.iloc[log.names.get_indexer(ranked.index).argsort()]
        kinds = [labels] + [labels | {"y": None}] * all(
            labels[name] is not None for name in ("y", "dialogue_ratings")
        )
        accuracy = [_accuracy(model, log, table, labelled, each, level, rng) for each in kinds]
        return cls(model, table, ranked, accuracy)

    def takes_for_bad(self, bad_below: float) -> Flags:
        """A mean of 2.9 is under 3, but the likely rating is then 3 itself, which is not."""
        head = self.model.dialogue_head_
        if head is None or head.scale.continuous:
            return self.ranked["expected"].to_numpy() < bad_below
        chances = self.ranked[probability_names(head.scale.classes)].to_numpy()
        return chances[:, head.scale.line < bad_below].sum(axis=1) > 0.5

    @property
    def proven(self) -> bool:
        """Of the kind of rating that dialogues are ranked by."""
        return bool(self.accuracy[-1]["proven"])


def _labelled(log: ReportLog, labels: dict[str, Any]) -> Flags:
    by_row = [Votes.of(labels[name]).counts for name in ("y", "judge") if labels[name] is not None]
    return np.any([log.measured, *(log.totals(counts) > 0 for counts in by_row)], axis=0)


def _of(dialogues: Flags, log: ReportLog, labels: dict[str, Any]) -> dict[str, Any]:
    """The labels of some dialogues."""
    chosen = {
        name: dialogues if name == "dialogue_ratings" else dialogues[log.owners] for name in labels
    }
    return {name: x if x is None else x[chosen[name]] for name, x in labels.items()}


def _accuracy(
    model: QualityEstimator,
    log: ReportLog,
    table: pd.DataFrame,
    labelled: Flags,
    labels: dict[str, Any],
    level: float,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """By cross-validation on the labelled dialogues, as the others would only cost time."""
    by_turn = labels["y"] is not None
    truth = Votes.of(labels["y" if by_turn else "dialogue_ratings"]).mean().to_numpy()
    rated = log.totals(~np.isnan(truth)) > 0 if by_turn else ~np.isnan(truth)
    people = log.people.codes
    n_people, draws = len(np.unique(people[rated])), rng.random(log.people.size)[people]
    split: dict[str, Any] = {"folds": max(min(_FOLDS, n_people), 2)}
    if n_people > _PLENTY:
        labelled = labelled & (draws < (share := min(2 * _PLENTY / n_people, 1)))
        split = {"test": (draws < share / _FOLDS)[log.owners[labelled[log.owners]]]}
    rows = labelled[log.owners]
    untrained = {_MODEL: clone(model).set_params(text=model.columns_.text)}
    found = evaluate(
        untrained, table[rows], **_of(labelled, log, labels), **split, level=level, rng=rng
    )
    places = found.y.index.to_numpy() if by_turn else log.names.get_indexer(found.y.index)
    units = people[log.owners[places] if by_turn else places]
    scores = found.to_frame()
    return {
        "rated": found.y.count(),
        "unit": found.unit,
        "folds": found.folds.nunique(),
        "model": scores.loc[_MODEL].dropna().to_dict(),
        "baseline": scores.loc[found.baseline].to_dict(),
        "proven": not found.unproven,
        **_explained(truth[places], _expected(model, found), units, level, rng),
    }


def _expected(model: QualityEstimator, found: Evaluation) -> Floats:
    if _MODEL not in found.probabilities:  # a continuous score
        return found.predictions[_MODEL].to_numpy(float)
    head: Any = model.turn_head_ if found.unit == "exchanges" else model.dialogue_head_
    chances = found.probabilities[_MODEL]
    values = pd.Series(head.scale.line, head.scale.classes)
    return chances.to_numpy() @ values.reindex(chances.columns, fill_value=0).to_numpy()


def _explained(
    truth: Floats, expected: Floats, people: Indices, level: float, rng: np.random.Generator
) -> dict[str, Any]:
    """R², with an interval from resampling people, and the errors with and without the model."""
    rated = ~np.isnan(truth)
    y, error = truth[rated] - truth[rated].mean(), (truth - expected)[rated]
    codes = pd.factorize(people[rated])[0]
    sums = np.array([np.bincount(codes, x) for x in (None, y, y * y, error * error)], float)
    draws = (
        np.bincount(rng.integers(k := sums.shape[1], size=k), minlength=k) for _ in range(_DRAWS)
    )
    n, total, squares, errors = np.transpose([sums.sum(axis=1), *(sums @ times for times in draws)])
    shares = np.clip(1 - errors / np.maximum(squares - total**2 / n, 1e-300), 0, 1)
    low, high = np.quantile(shares[1:], [(1 - level) / 2, (1 + level) / 2])
    typical = {"error": np.sqrt(errors[0] / n[0]), "spread": np.sqrt(squares[0] / n[0])}
    return {"explained": (shares[0], low, high), **typical}

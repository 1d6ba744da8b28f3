"""One page that says how good the model is, how groups compare and which dialogues went wrong."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from dialstat._core.arrays import Floats, Seed
from dialstat._core.checks import count, generator
from dialstat._core.columns import is_missing
from dialstat._core.pages import Axis, render
from dialstat.quality.encoding._columns import named, text_columns
from dialstat.quality.encoding._dialogues import Dialogues, Rated
from dialstat.quality.evaluation._evaluate import evaluate
from dialstat.quality.evaluation._results import Evaluation
from dialstat.quality.evaluation.groups._compare import (
    MIN_CLUSTERS,
    MIN_RATED,
    NotRandomError,
    compare_groups,
    rated_clusters,
)
from dialstat.quality.models.estimator._estimator import QualityEstimator

_MODEL = "model"
_FOLDS = 6
_ALL_PAIRS_UP_TO = 5  # groups; more are each compared with the largest
_MOST_TURNS = 40  # shown of one dialogue
_MOST_COLUMNS = 4  # shown of a turn that has no text
_REASONS = 3  # shown of one turn


def html_report(
    frame: Any,
    y: Any = None,
    *,
    dialogue_ratings: Any = None,
    by: Any = None,
    scores: Any = None,
    cluster: Hashable | None = None,
    bad_below: float | None = None,
    estimator: QualityEstimator | None = None,
    judge: Any = None,
    sample_weight: Any = None,
    worst: int = 10,
    title: str = "Dialogue quality",
    level: float = 0.95,
    rng: Seed = 0,
) -> str:
    """Evaluate a model, compare groups and show the worst dialogues, as one HTML page.

    The page needs no other file and runs no script. It quotes the worst dialogues.

    Parameters
    ----------
    frame : pandas, Polars or PyArrow table
        A row an exchange.
    y, dialogue_ratings : array-like or column name, optional
        As in `QualityEstimator.fit`. Groups are compared on `dialogue_ratings` if there are any.
    by, scores : array-like or column name, optional
        As in `compare_groups`. A column that either names is no feature. Groups with too few
        ratings are listed, with the number that they lack.
    cluster : column name or False, optional
        As in `compare_groups`. The model is tested on other customers or tasks than it trained on.
    bad_below : float, optional
        As in `compare_groups`.
    estimator : QualityEstimator, optional
        The settings of the model, which is copied and fitted. By default it predicts a rater
        drawn at random, so that its curves can be read beside the raters' mean.
    judge, sample_weight : array-like or column name, optional
        As in `QualityEstimator.fit`.
    worst : int
        The number of dialogues to show.
    title : str
        Of the page.
    level : float
        The intervals' coverage. Those of all differences between groups hold together.
    rng : int or Generator
        Seeds the folds and resamples.

    Returns
    -------
    str
        The page.

    Examples
    --------
    >>> page = html_report(frame, "rating", by="bot")  # doctest: +SKIP
    >>> Path("report.html").write_text(page, encoding="utf-8")  # doctest: +SKIP
    """
    model = clone(QualityEstimator(target="rater") if estimator is None else estimator)
    worst, rng = count("worst", worst), generator(rng)
    if model.sequence is None:
        raise ValueError("estimator: its sequence must name the column of the dialogue")
    log = Dialogues.of(frame, model.sequence)
    log = replace(log, sequences=log.sequences.in_time(log.frame, model.order))
    turns = None if y is None else log.ratings(y, "y")
    main = (
        turns
        if turns and dialogue_ratings is None
        else log.ratings(dialogue_ratings, "dialogue_ratings")
    )
    (groups, names), rated = log.groups(by), ~np.isnan(main.dialogues)
    if rated.sum() < MIN_RATED:
        raise ValueError(
            f"a report needs {MIN_RATED} rated dialogues, but there are {rated.sum()}: rate more"
        )
    cluster = model.cluster if cluster is None else cluster
    people = log.people(cluster, y, dialogue_ratings, by, scores, judge, *text_columns(model))
    unit = False if people.column is None else people.column
    model.set_params(cluster=unit)
    aside = [x for x in (by, scores) if isinstance(x, str) and x not in (model.sequence, unit)]
    table = log.frame.drop(columns=aside, errors="ignore")
    labels = {"dialogue_ratings": dialogue_ratings, "judge": judge, "sample_weight": sample_weight}
    used = model.fit(table, y, **labels).columns_
    columns = [*used.text, *used.categorical, *used.numeric]

    options: dict[str, Any] = {"level": level, "rng": rng, "cluster": unit}
    folds = max(min(_FOLDS, len(np.unique(people.codes[rated]))), 2)
    evaluations = [evaluate({_MODEL: model}, table, y, **labels, folds=folds, **options)]
    if y is not None and dialogue_ratings is not None:
        without_y = table.drop(columns=y) if isinstance(y, str) else table
        evaluations.append(evaluate({_MODEL: model}, without_y, **labels, folds=folds, **options))

    lacking = np.maximum(
        MIN_RATED - np.bincount(groups[rated], minlength=len(names)),
        MIN_CLUSTERS - rated_clusters(groups, rated, people),
    )
    kept, comparison, not_random = (lacking <= 0)[groups], None, False
    if kept.any() and np.ptp(main.dialogues[kept & rated]):
        rows = kept[log.codes]
        given = scores is not None and scores is not False
        wanted = [model.sequence, *named(unit), *columns]
        try:
            comparison = compare_groups(
                table.loc[rows, table.columns.isin(wanted)],
                main.rows[rows],
                names[groups[log.codes[rows]]],
                text=used.text,
                scores=log.scores(scores)[log.codes[rows]] if given else scores,
                bad_below=main.middle if bad_below is None else bad_below,
                sequence=model.sequence,
                **options,
            )
        except NotRandomError:
            not_random = True

    dialogues = _worst(model, log, table, worst, main.dialogues, turns, names[groups])
    scale = Axis.over(model.values_)
    return render(
        __package__,
        "report.html",
        title=title,
        level=level,
        counts={"dialogues": len(log.names), "exchanges": len(table), "rated": rated.sum()},
        accuracy=[_accuracy(evaluation) for evaluation in evaluations],
        by=None if by is None else names.name,
        groups=comparison and _groups(comparison),
        not_random=not_random,
        cluster=people.column if people.shared else None,
        lacking={name: more for name, more in zip(names, lacking, strict=True) if more > 0},
        dialogues=dialogues,
        words=main.words,
        columns=columns,
        text=used.text,
        by_turn=model.rates_turns_,
        scale=scale,
        unit=scale if dialogue_ratings is None else Axis.over(main.dialogues[rated]),
    )


def _accuracy(evaluation: Evaluation) -> dict[str, Any]:
    table = evaluation.to_frame()
    return {
        "rated": evaluation.y.count(),
        "unit": evaluation.unit,
        "folds": evaluation.folds.nunique(),
        "model": table.loc[_MODEL].dropna().to_dict(),
        "baseline": table.loc[evaluation.baseline].to_dict(),
        "proven": not evaluation.unproven,
    }


def _groups(comparison: Any) -> dict[str, Any]:
    table = comparison.to_frame()
    # The largest is chosen before the ratings are looked at.
    against = None if len(table) <= _ALL_PAIRS_UP_TO else table["dialogues"].idxmax()
    table = table.sort_values("mean", ascending=False, kind="stable")
    each = [comparison.differences(of=of, against=against) for of in ("mean", "bad")]
    gaps = list(zip(*each, strict=True))
    return {
        "rows": table.to_dict("index"),
        "axis": Axis.over(table[["mean_low", "mean_high"]].to_numpy()),
        "gaps": gaps,
        "gap_axis": Axis.over([0, *(end for gap, _ in gaps for end in (gap.low, gap.high))]),
        "bad_below": comparison.bad_below,
    }


def _worst(
    model: QualityEstimator,
    log: Dialogues,
    table: pd.DataFrame,
    worst: int,
    ratings: Floats,
    by_people: Rated | None,
    groups: pd.Index,
) -> list[dict[str, Any]]:
    ranked, found = model.rate_dialogues(table).head(worst), []
    codes = log.names.get_indexer(ranked.index)
    rows = log.sequences.gather(np.arange(len(table)))
    rows = rows[np.isin(log.codes[rows], codes)]
    chosen = table.iloc[rows].reset_index(drop=model.sequence in table)
    turn_ratings = np.full(len(rows), np.nan) if by_people is None else by_people.rows[rows]
    expected = model.rate_turns(chosen)["expected"] if model.rates_turns_ else None
    reasons = model.explain(chosen, top=2 * _REASONS)
    least = np.ptp(np.asarray(model.values_)) / 200  # a smaller effect would show as 0
    harms = reasons[reasons["effect"] < -least].groupby(level=0).head(_REASONS)
    by_row = defaultdict(list)
    for at, reason in zip(harms.index, harms.to_dict("records"), strict=True):
        by_row[at].append(reason)
    used = model.columns_
    shown: list[Hashable] = [name for name in table if name in used.text]
    shown = shown or [*used.categorical, *used.numeric][:_MOST_COLUMNS]
    cells = chosen[shown].to_dict("records")
    for code, (name, summary) in zip(codes, ranked.to_dict("index").items(), strict=True):
        turns = [
            {
                "number": number,
                "texts": {k: str(x) for k, x in cells[at].items() if not is_missing(x)},
                "expected": None if expected is None else expected[at],
                "rating": None if np.isnan(rating := turn_ratings[at]) else rating,
                "reasons": by_row[at],
            }
            for number, at in enumerate(np.flatnonzero(log.codes[rows] == code), 1)
        ]
        start = max(0, min(summary["worst_turn"] - _MOST_TURNS // 2, len(turns) - _MOST_TURNS))
        about = {"name": name, "group": groups[code], "curve": turns}
        about |= {"rating": None if np.isnan(ratings[code]) else ratings[code]}
        found.append(summary | about | {"shown": turns[start : start + _MOST_TURNS]})
    return found

"""The report's comparison of bots or periods."""

from dataclasses import replace
from typing import Any

import numpy as np

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat._core.pages import Axis
from dialstat._core.tables import select
from dialstat.quality.encoding._columns import named
from dialstat.quality.evaluation.groups._compare import (
    MIN_CLUSTERS,
    MIN_RATED,
    NotRandomError,
    compare_groups,
    rated_clusters,
)
from dialstat.quality.evaluation.groups._results import GroupComparison
from dialstat.quality.report._log import ReportLog
from dialstat.quality.report._model import Modelled
from dialstat.quality.report._periods import Timeline, time_order

_ALL_PAIRS_UP_TO = 5  # groups; more are each compared with the largest
_MOST_GROUPS = 1000


def compared(
    log: ReportLog,
    modelled: Modelled | None,
    scores: Floats | bool | None,
    bad_below: float,
    level: float,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """The template's `groups`. Its `rows` are empty if nothing can be compared."""
    if (n_groups := len(log.group_names)) > _MOST_GROUPS:
        raise ValueError(
            f"by has {n_groups:,} groups, and a report takes {_MOST_GROUPS:,}. If they are times, "
            "give a period too"
        )
    lacking = np.maximum(
        MIN_RATED - np.bincount(log.groups[log.measured], minlength=n_groups),
        MIN_CLUSTERS - rated_clusters(log.groups, log.measured, log.people),
    )
    order = time_order(log.group_names) if n_groups > 2 else None
    places = range(n_groups) if order is None else order
    found: dict[str, Any] = {"rows": {}, "gaps": [], "timeline": None, "not_random": False}
    found["lacking"] = {log.group_names[at]: lacking[at] for at in places if lacking[at] > 0}
    kept, values = (lacking <= 0)[log.groups], log.measure.dialogues
    if kept.any() and np.ptp(values[kept & log.measured]):
        try:
            comparison = _compare(log, kept, modelled, scores, bad_below, level, rng)
        except NotRandomError:
            return found | {"not_random": True}
        table = comparison.to_frame()
        if order is None:
            found |= _gaps(comparison)
            table = table.sort_values("mean", ascending=False, kind="stable")
        else:
            table = table.loc[log.group_names[order[lacking[order] <= 0]]]
        found["rows"] = table.to_dict("index")
        found["axis"] = Axis.over(table[["mean_low", "mean_high"]].to_numpy())
    if order is not None and log.measured.sum() >= MIN_RATED and np.ptp(values[log.measured]):
        found["timeline"] = _timeline(log, order, found["rows"], level)
    return found


def _compare(
    log: ReportLog,
    kept: Flags,
    modelled: Modelled | None,
    scores: Any,
    bad_below: float,
    level: float,
    rng: np.random.Generator,
) -> GroupComparison:
    rows, whole, unit = kept[log.owners], log.measure, log.people.column
    weights = None if whole.weights is None else whole.weights[kept]
    options: dict[str, Any] = {"scores": False}
    table = select(log.frame, [log.sequence, *named(unit)], "frame")
    if isinstance(scores, np.ndarray):
        options = {"scores": scores[log.owners[rows]]}
    elif modelled and scores is None:
        table, model = modelled.table, modelled.model
        options = {"text": model.columns_.text, "embedding": model.embedding}
    return compare_groups(
        table[rows],
        replace(whole, rows=whole.rows[rows], dialogues=whole.dialogues[kept], weights=weights),
        log.group_names[log.groups[log.owners[rows]]],
        cluster=False if unit is None else unit,
        bad_below=bad_below,
        sequence=log.sequence,
        level=level,
        rng=rng,
        **options,
    )


def _gaps(comparison: GroupComparison) -> dict[str, Any]:
    sizes = comparison.to_frame()["dialogues"]
    # The largest is chosen before the ratings are looked at.
    against = None if len(sizes) <= _ALL_PAIRS_UP_TO else sizes.idxmax()
    means, bad = (comparison.differences(of=of, against=against) for of in ("mean", "bad"))
    return {
        "gaps": list(zip(means, bad, strict=True)),
        "gap_axis": Axis.over([0, *(end for gap in means for end in (gap.low, gap.high))]),
        # The settled one that is surely largest, or else the one that is nearest to settled.
        "main_gap": max(means, key=lambda gap: gap.low, default=None),
    }


def _timeline(log: ReportLog, order: Indices, rows: dict[Any, Any], level: float) -> dict[str, Any]:
    weights, names = log.measure.weights, log.group_names[order].tolist()
    clusters = log.people.codes if log.people.shared or weights is not None else None
    timeline = Timeline(order.argsort()[log.groups], log.measure.dialogues, clusters, weights)
    stretches: list[dict[str, Any]] = [
        {"start": start, "end": end, "mean": mean.estimate, "bounds": mean.bounds(level)}
        for start, end, mean in timeline.stretches(level)
    ]
    shown = [row[end] for row in rows.values() for end in ("mean_low", "mean_high")]
    shown += [end for stretch in stretches for end in stretch["bounds"]]
    return {"names": names, "stretches": stretches, "axis": Axis.over(shown)}

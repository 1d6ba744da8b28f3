"""One page that says how the dialogues go, how groups compare and what goes wrong."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from dialstat._core.arrays import Flags, Indices, Seed
from dialstat._core.checks import count, generator, real
from dialstat._core.columns import column
from dialstat._core.errors import Option, OptionError
from dialstat._core.pages import Axis, render
from dialstat._core.sequences import Sequences
from dialstat._core.tables import FIRST, select
from dialstat.quality.encoding._columns import named, text_columns
from dialstat.quality.encoding._dialogues import Dialogues, Rated
from dialstat.quality.encoding._embedding import Remembered
from dialstat.quality.encoding._labels import on_rows, take_labels
from dialstat.quality.encoding._sheets import is_sheet
from dialstat.quality.evaluation.groups._compare import MIN_RATED
from dialstat.quality.models.estimator._estimator import QualityEstimator
from dialstat.quality.report._groups import compared
from dialstat.quality.report._log import ReportLog
from dialstat.quality.report._model import Modelled
from dialstat.quality.report._periods import periods_of
from dialstat.quality.report._quotes import Quoter
from dialstat.quality.report._themes import themes
from dialstat.quality.trouble._features import party_columns
from dialstat.quality.trouble._signals import SIGNALS
from dialstat.quality.trouble._table import EVENTS, read_exchanges

_MOST_COLUMNS = 4  # shown of a turn that has no text
_MOST_SPLIT = 6  # groups that each get a column in the table of signals


def html_report(
    frame: Any,
    y: Any = None,
    *,
    dialogue_ratings: Any = None,
    by: Any = None,
    period: str | None = None,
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
    """Say how the dialogues go, compare groups and show what goes wrong, as one HTML page.

    It goes by people's ratings if there are any; or else by a judge's `scores`; or else by the
    `signals` of trouble. The page says which. It needs no other file, runs no script, and quotes
    dialogues.

    Parameters
    ----------
    frame : pandas, Polars or PyArrow table
        A row an exchange.
    y, dialogue_ratings : array-like or column name, optional
        As in `QualityEstimator.fit`. Groups are compared on `dialogue_ratings` if there are any,
        which may be a `rating_sheet`, filled in.
    by : array-like or column name, optional
        As in `compare_groups`, with up to 1,000 groups. Those with too few ratings are listed.
        Three or more periods are shown in order of time, with a mark where the level changed.
    period : {"day", "week", "month"}, optional
        `by` holds times, and the groups are the periods in which dialogues began.
    scores : array-like or column name, optional
        As in `compare_groups`. With no ratings, the page goes by them, and higher must be better.
    cluster : column name or False, optional
        As in `compare_groups`. The model is tested on other customers or tasks than it trained on.
    bad_below : float, optional
        As in `compare_groups`.
    estimator : QualityEstimator, optional
        The settings of the model, which is copied and fitted. By default it predicts a rater
        drawn at random, so that its curves can be read beside the raters' mean, and of
        a transcript it reads only the texts, tools, errors and handovers.
    judge, sample_weight : array-like or column name, optional
        As in `QualityEstimator.fit`. With neither ratings nor `scores`, the page goes by `judge`.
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
    worst, level, rng = count("worst", worst), real("level", level, most=1), generator(rng)
    if model.sequence is None:
        raise ValueError("estimator: its sequence must name the column of the dialogue")
    if is_sheet(y) and dialogue_ratings is None:
        y, dialogue_ratings = None, y
    given = Dialogues.of(frame, model.sequence)
    given = _in_time(given, model.order)
    labels = {"y": y, "dialogue_ratings": dialogue_ratings, "judge": judge}
    labels["sample_weight"] = sample_weight
    log, turns = _read(given, model, labels, by, period, scores, cluster)

    modelled, outside = None, None
    if log.basis == "ratings":
        table, labels = _training(given, log, model, labels, [by, scores], plain=estimator is None)
        modelled = Modelled.fit(model, log, table, labels, level, rng)
        outside = scores if scores is None or scores is False else given.scores(scores)
    bad_below = log.measure.middle if bad_below is None else real("bad_below", bad_below, -np.inf)
    bad, known, worst_first = _badness(log, modelled, bad_below)
    texts, shown = _shown(log, model, modelled)
    quoter = Quoter(log, shown, modelled, given.sequences.gather(turns.rows) if turns else None)
    found = themes(log, bad, known, worst_first, texts)
    listed = worst_first[~log.never_answered[worst_first]]
    return render(
        __package__,
        "report.html",
        title=title,
        level=level,
        basis=log.basis,
        counts=_counts(log, bad, known),
        words=log.measure.words,
        by=None if by is None else log.group_names.name,
        cluster=log.people.column if log.people.shared else None,
        weighted=log.measure.weights is not None,
        bad_below=bad_below,
        groups=compared(log, modelled, outside, bad_below, level, rng),
        themes=[x | {"examples": list(map(quoter.example, x["examples"]))} for x in found],
        signals=_signal_counts(log),
        accuracy=modelled.accuracy if modelled else [],
        dialogues=quoter.whole(listed[:worst]),
        columns=list(model.columns_._kinds) if modelled else shown,
        text=texts,
        by_turn=bool(modelled) and model.rates_turns_,
        scale=Axis.over(model.values_) if modelled else None,
        unit=Axis.over(
            model.values_
            if modelled and dialogue_ratings is None
            else log.measure.dialogues[log.measured]
        ),
    )


def _in_time(given: Dialogues, order: Hashable | None) -> Dialogues:
    """Here `order` is an option of the estimator, and an error that suggests it must say so."""
    try:
        return replace(given, sequences=given.sequences.in_time(given.frame, order))
    except OptionError as error:
        error.args = tuple(
            x._replace(python=f"estimator=QualityEstimator({x}{'=...' * (x.value is None)})")
            if isinstance(x, Option)
            else x
            for x in error.args
        )
        raise


def _read(
    given: Dialogues,
    model: QualityEstimator,
    labels: dict[str, Any],
    by: Any,
    period: str | None,
    scores: Any,
    cluster: Hashable | None,
) -> tuple[ReportLog, Rated | None]:
    """The log, and the ratings of its turns in the user's order."""
    turns = None if labels["y"] is None else given.ratings(labels["y"], "y")
    basis, measure = _measure(given, labels, turns, scores)
    cluster = model.cluster if cluster is None else cluster
    people = given.people(cluster, *labels.values(), by, scores, *text_columns(model))
    people = people if people.shared else people._replace(column=None)
    if period is not None:
        if not isinstance(by, str | pd.Series):
            raise OptionError(Option("period"), " needs the column of times in ", Option("by"))
        times = pd.Series(given.values(by, "by")[0]).reset_index(drop=True)
        by = periods_of(times, given.codes, period).set_axis(given.frame.index)
    codes, names = given.groups(by)
    if isinstance(names, pd.DatetimeIndex) and names.is_normalized:  # to be shown as dates
        names = names.tz_localize(None).to_period("D")

    rows = given.sequences.gather(np.arange(len(given.frame)))
    # Levels of the index that have a role become columns.
    roles = {
        x: column(given.frame, x, "frame").array for x in [given.sequence, *named(people.column)]
    }
    frame = given.frame.reset_index(drop=True)
    for name, values in roles.items():
        frame[name] = values
    frame, sequences = frame.iloc[rows].reset_index(drop=True), Sequences(given.sequences.lengths)
    found = party_columns(frame, text_columns(model), [*roles, names.name])
    exchanges = (
        read_exchanges(frame, sequences, found["user"], found["system"], None) if found else None
    )
    if measure is None and exchanges is None:
        raise ValueError(
            "a report with no ratings reads the columns 'user' and 'system', as read_transcripts "
            "gives them, but the table lacks them. Rename its texts so, or give ratings"
        )
    unset = Rated(np.empty(0), np.empty(0), 0.5, {})
    log = ReportLog(
        frame,
        given.sequence,
        sequences,
        given.names,
        people,
        codes,
        names,
        basis,
        replace(measure, rows=measure.rows[rows]) if measure else unset,
        found,
        exchanges,
    )
    if measure is None:
        flags = log.trouble.any(axis=1).to_numpy(float)
        log = replace(log, measure=replace(unset, rows=flags[log.owners], dialogues=flags))
    return log, turns


def _measure(
    given: Dialogues, labels: dict[str, Any], turns: Rated | None, scores: Any
) -> tuple[str, Rated | None]:
    """The best that there is to go by."""
    if turns or labels["dialogue_ratings"] is not None:
        whole = labels["dialogue_ratings"]
        basis = "ratings"
        found = given.ratings(turns if whole is None else whole, "dialogue_ratings")
    elif scores is not None and scores is not False:
        basis, found = "judge", given.ratings(scores, "scores")
    elif labels["judge"] is not None:
        basis, found = "judge", given.ratings(labels["judge"], "judge")
    else:
        return "signals", None
    if (n := np.count_nonzero(~np.isnan(found.dialogues))) < MIN_RATED:
        kind, more = ("rated", "rate more") if basis == "ratings" else ("scored", "score more")
        # A file's column of that name is read with no option that one could leave out.
        usual = getattr(labels["y"], "name", None) == "rating"
        raise OptionError(
            f"a report needs {MIN_RATED} {kind} dialogues, but there are {n}: {more}. For a page "
            "on the signs of trouble alone, give ",
            Option("ignore", "rating", "y=None") if usual else "no ratings or scores",
        )
    return basis, found


def _training(
    given: Dialogues,
    log: ReportLog,
    model: QualityEstimator,
    labels: dict[str, Any],
    compared: list[Any],
    *,
    plain: bool,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Set the model up for the log's rows. Return its table, and its labels in that order."""
    by_row = {name: x for name, x in labels.items() if name != "dialogue_ratings"}
    rest, labels = take_labels(
        given.table, given.frame, given.sequences, by_row, labels["dialogue_ratings"]
    )
    rows = given.sequences.gather(np.arange(len(rest)))
    for name in by_row:
        if labels[name] is not None:
            labels[name] = on_rows(labels[name], rest.index).iloc[rows].reset_index(drop=True)
    roles = [log.sequence, *named(log.people.column)]
    unused = [*roles, *named(model.order), *(x for x in compared if isinstance(x, str))]
    features = [name for name in rest if name not in unused]
    said = [*log.parties.values()]
    if plain and said and FIRST in rest.attrs:  # a transcript's other fields may give ratings away
        said.append("tool_calls")
        features = [name for name in features if name in (*said, *EVENTS)]
    model.set_params(
        text=text_columns(model) or [name for name in said if name in features],
        cluster=roles[1] if roles[1:] else False,
        order=False,
        embedding=None if model.embedding is None else Remembered(model.embedding),
    )
    return select(log.frame, [*roles, *features], "frame"), labels


def _badness(
    log: ReportLog, modelled: Modelled | None, bad_below: float
) -> tuple[Flags, Flags, Indices]:
    """Which dialogues are bad; of which that is known; and those with a rank, worst first."""
    if log.basis == "signals":
        kinds, total = (log.trouble > 0).sum(axis=1), log.trouble.sum(axis=1)
        bad = log.measure.dialogues > 0
        return bad, log.measured, np.lexsort([-total, -kinds])[: bad.sum()]
    ranks, known = log.measure.dialogues, log.measured
    bad = ranks < bad_below - 1e-9 * np.nanstd(ranks)
    if modelled:
        ranks = modelled.ranked["expected"].to_numpy()
    if modelled and modelled.proven:
        bad, known = np.where(known, bad, modelled.takes_for_bad(bad_below)), np.ones_like(known)
    return bad, known, np.argsort(ranks, kind="stable")[: np.count_nonzero(~np.isnan(ranks))]


def _shown(
    log: ReportLog, model: QualityEstimator, modelled: Modelled | None
) -> tuple[list[Hashable], list[Hashable]]:
    """The columns of text, and those to show of an exchange."""
    texts = model.columns_.text if modelled else [*log.parties.values(), *text_columns(model)]
    texts = [name for name in log.frame if name in texts]
    opener = log.parties[log.exchanges.first] if log.exchanges else None
    texts.sort(key=lambda name: name != opener)
    others = [*model.columns_.categorical, *model.columns_.numeric] if modelled else []
    tools = ["tool_calls"] * ("tool_calls" in log.frame and "tool_calls" not in texts)
    return texts, texts + tools if texts else others[:_MOST_COLUMNS]


def _counts(log: ReportLog, bad: Flags, known: Flags) -> dict[str, Any]:
    return {
        "dialogues": len(log.names),
        "exchanges": len(log.frame),
        "messages": log.exchanges.user.spoke.sum() if log.exchanges else None,
        "rated": log.measured.sum(),
        "known": known.sum(),
        "bad": bad.sum(),
        "rated_bad": (bad & log.measured).sum(),
        "never_answered": log.never_answered.sum(),
    }


def _signal_counts(log: ReportLog) -> dict[str, Any]:
    """How many dialogues show each signal, and what share of each group's."""
    shows, split = log.trouble > 0, 1 < len(log.group_names) <= _MOST_SPLIT
    shares = shows.groupby(log.groups).mean() if split else shows[:0]
    rows = [
        (SIGNALS[name].theme, name, x.sum(), shares[name].tolist()) for name, x in shows.items()
    ]
    return {"rows": rows, "groups": log.group_names.tolist() if split else []}

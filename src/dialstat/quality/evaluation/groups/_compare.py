"""Compare bots or periods from a random few rated dialogues."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Codes, Flags, Floats, Indices, Seed
from dialstat._core.checks import generator, real
from dialstat._core.errors import Option, OptionError
from dialstat._core.kinds import kind_of
from dialstat._core.people import People
from dialstat.quality.encoding._canonical_order import canonical_order, reordered
from dialstat.quality.encoding._columns import Columns, text_columns
from dialstat.quality.encoding._design import Encoding
from dialstat.quality.encoding._dialogues import Dialogues
from dialstat.quality.encoding._embedding import Embedding
from dialstat.quality.encoding._labels import Labels, dialogue_codes
from dialstat.quality.encoding._leaks import leaks
from dialstat.quality.encoding._privacy import holders
from dialstat.quality.evaluation.groups._prediction_powered import Mean
from dialstat.quality.evaluation.groups._results import GroupComparison
from dialstat.quality.models.estimator._estimator import QualityEstimator
from dialstat.quality.models.estimator._training import FOLDS, fit_scorer
from dialstat.quality.trouble._features import SignalFeatures

MIN_RATED = 10  # dialogues in a group
_MOST_UNSCORED = 0.05
_GROUP = "\0group"  # no table's own column
MIN_CLUSTERS = 3  # with a rating, in a group
# P-values for the rated dialogues' scores as a random sample of all. The second is of all groups.
_DOUBTFUL, _UNLIKE = 1e-3, 1e-4


class NotRandomError(OptionError):
    """The rated dialogues are no random sample of their group."""


def compare_groups(
    frame: Any,
    y: Any,
    by: Any = "bot",
    *,
    cluster: Hashable | None = None,
    text: Sequence[Hashable] = (),
    embedding: Any = None,
    scores: Any = None,
    bad_below: float | None = None,
    sequence: Hashable | None = "dialogue",
    level: float = 0.95,
    rng: Seed = None,
) -> GroupComparison:
    """Estimate each group's mean rating and share of bad dialogues, and their differences.

    A predictor scores every dialogue, and the rated ones show how its scores relate to ratings in
    each group. So a poor or drifted predictor does not mislead, and a good one narrows the
    intervals. The rated dialogues must be a random sample of their group.

    Parameters
    ----------
    frame : pandas, Polars or PyArrow table
        A row an exchange, of rated and unrated dialogues alike.
    y : array-like, column name, or Series by dialogue
        Ratings, missing where there are none; for several raters, a column each. A dialogue's
        rating is the mean over its rated rows, and every dialogue counts once. Or a whole
        `rating_sheet`, filled in, whose ratings are then weighted by how they were drawn.
    by : column name, array-like, Series by dialogue, or None
        Each dialogue's group, such as its bot or month. With None, all are one group.
    cluster : column name or False, optional
        The customers or tasks, if one has several dialogues, in one group or across them. They
        are then the independent unit. By default a column such as `user_id`, `customer` or
        `task_id` is found. False says that dialogues are independent.
    text : sequence of column names
        Free text, as for `QualityEstimator`.
    embedding : str, path or callable, optional
        A sentence encoder for the default scores, as for `QualityEstimator`.
    scores : array-like, column name, or Series by dialogue, optional
        A judge's score of each row or dialogue, on any scale. It must not have seen these
        ratings. By default, ridge regressions on the table's columns are cross-fitted to them.
        With False the ratings are used alone, and nothing checks that they are a random sample.
    bad_below : float, optional
        A dialogue with a lower rating is bad. By default, midway between the extreme ratings.
    sequence : hashable or None
        The column or index level that names the dialogue. With None, each row is one.
    level : float
        The intervals' coverage.
    rng : int or Generator, optional
        Seeds the folds.

    Returns
    -------
    GroupComparison
        Its `difference` compares two groups.

    Raises
    ------
    ValueError
        If a group has under 10 rated dialogues or under 3 rated clusters, or if its rated
        dialogues score clearly unlike the rest.

    References
    ----------
    Angelopoulos, Duchi and Zrnic, "PPI++: Efficient prediction-powered inference", 2023.

    Examples
    --------
    >>> frame = pd.DataFrame({"dialogue": range(400), "bot": ["old", "new"] * 200})
    >>> truth = frame["dialogue"] % 3 + 2 * (frame["bot"] == "new")
    >>> result = compare_groups(frame, truth.where(frame.index < 40), scores=10 * truth)
    >>> result.difference("new", "old")
    new - old: 1.995 [1.788, 2.202]; new is higher
    """
    level, rng = real("level", level, most=1), generator(rng)
    if level == 1:
        raise ValueError("level must be under 1")
    log = Dialogues.of(frame, sequence)
    groups, names = log.groups(by)
    given = log.ratings(y, "y")
    ratings = given.dialogues
    rated = ~np.isnan(ratings)
    _require_ratings(np.bincount(groups[rated], minlength=len(names)), names)
    model = QualityEstimator(sequence, text=text, embedding=embedding)
    people = log.people(cluster, y, by, scores, *text_columns(model))
    _require_clusters(rated_clusters(groups, rated, people), names, people)
    if not (span := float(np.ptp(ratings[rated]))):
        raise ValueError(f"every rated dialogue has the rating {ratings[rated][0]:g}: rate more")
    bad_below = given.middle if bad_below is None else bad_below
    if not np.isfinite(bad_below):
        raise ValueError(f"bad_below must be a finite number, got {bad_below!r}")

    if scores is False or (scores is None and rated.all()):
        predicted = np.zeros(len(rated))
    elif scores is not None:
        predicted = log.scores(scores)
    else:
        by_turn = (np.abs(given.rows - ratings[log.codes]) > 1e-9 * span).any()
        labels = {"y": given.rows} if by_turn else {"dialogue_ratings": pd.Series(ratings)}
        used = [name for name in (y, by) if isinstance(name, str)]
        predicted = _cross_fitted(log, labels, used, model, people, groups, rated, rng)

    ends, bad = two_values(ratings), np.where(rated, ratings < bad_below - 1e-9 * span, np.nan)
    weights = given.weights
    uneven = weights is not None and (pd.Series(weights).groupby(groups).nunique() > 1).any()
    means: dict[str, list[Mean]] = {"mean": [], "bad": []}
    for code, name in enumerate(names):
        own = groups == code
        drawn = weights[own] if weights is not None and uneven else None
        usable = _usable(predicted[own], rated[own], drawn, people.codes[own], name, len(names))
        clusters = people.codes[own] if people.shared or uneven else None
        means["mean"].append(Mean.of(ratings[own], usable, span, ends, clusters, drawn))
        means["bad"].append(Mean.of(bad[own], usable, 1, (0, 1), clusters, drawn))
    unit = people.column if people.shared else None
    return GroupComparison(names, float(bad_below), level, means, unit)


def two_values(ratings: Floats) -> tuple[float, float] | None:
    """The two, if the ratings take no others."""
    distinct = np.unique(ratings[~np.isnan(ratings)]).tolist()
    return (distinct[0], distinct[1]) if len(distinct) == 2 else None


def rated_clusters(groups: Indices, rated: Flags, people: People) -> Indices:
    """How many each group has."""
    counts = holders(groups[rated], people.codes[rated])
    return np.pad(counts, (0, groups.max() + 1 - len(counts)))


def _require_clusters(counts: Indices, names: pd.Index, people: People) -> None:
    if counts.min() < MIN_CLUSTERS:
        raise OptionError(
            f"the rated dialogues of group {names.tolist()[counts.argmin()]!r} have {counts.min()} "
            f"value(s) of {people.column!r}, but an interval needs {MIN_CLUSTERS}. Rate those of "
            "others. If the dialogues are independent, give ",
            Option("cluster", False),
        )


def _require_ratings(counts: Indices, names: pd.Index) -> None:
    short = [
        f"{name!r} has {count}, so rate {MIN_RATED - count} more"
        for name, count in zip(names.tolist(), counts, strict=True)
        if count < MIN_RATED
    ]
    if short:
        raise ValueError(
            f"too few ratings: each group needs {MIN_RATED} rated dialogues, chosen at random. "
            + "; ".join(short[:10] + ["..."] * (len(short) > 10))
        )


def _cross_fitted(
    log: Dialogues,
    labels: dict[str, Any],
    used: list[str],
    model: QualityEstimator,
    people: People,
    groups: Indices,
    rated: Flags,
    rng: np.random.Generator,
) -> Floats:
    """Each dialogue's score, rated or not, by the ridges that saw no rating of its fold."""
    frame, sequences = log.frame.drop(columns=used, errors="ignore"), log.sequences
    with suppress(OptionError):  # rows in a wrong order make worse scores, but no wrong interval
        sequences = sequences.in_time(frame, None)
    left = leaks(frame, [rated[log.codes]], log.codes, text_columns(model))
    left += [name for name, x in frame.items() if x.dtype == object and kind_of(x) == "nested"]
    least = model.min_dialogues
    columns = Columns._fit(model, frame, sequences, people, least=least, leaks=left)
    if not columns._kinds:
        return np.zeros(len(rated))
    given = dict.fromkeys(["y", "dialogue_ratings", "judge", "sample_weight"]) | labels
    by_group = frame.assign(**{_GROUP: groups[log.codes]})
    order = canonical_order(by_group, sequences, people, columns._kinds | {_GROUP: "number"}, given)
    sequences, owners, given = reordered(order, sequences, people, given)
    cells, signals = columns._read(frame, sequences), SignalFeatures.of(columns.text)
    _, design = Encoding.fit(cells, sequences, owners, least, signals)
    if model.embedding is not None:
        vectors = Embedding.fit(model.embedding, cells.texts, np.arange(len(frame)))[1]
        design = design._replace(vectors=vectors)

    groups, rated, dialogues = groups[order], rated[order], dialogue_codes(sequences)
    units = owners if len(np.unique(owners[rated])) >= FOLDS else np.arange(len(owners))
    kinds = pd.DataFrame({"group": groups, "rated": rated}).groupby(units).max().to_numpy(int)
    folds = (np.lexsort([rng.random(len(kinds)), *kinds.T]).argsort() % FOLDS)[units]
    scorer = fit_scorer(design, Labels.of(given, sequences), sequences, folds[dialogues])
    rows = scorer.stacked(design, folds[dialogues])[:, : scorer.intercept.shape[1]]
    scores = pd.Series(log.means(rows.mean(axis=1), dialogues))
    # A fold's scores run low where its own ratings ran high, since training lacked those.
    scores -= scores.groupby(groups * FOLDS + folds).transform("mean")
    return scores.round(6).to_numpy()[order.argsort()]


def _usable(
    scores: Floats,
    rated: Flags,
    weights: Floats | None,
    people: Codes,
    group: Hashable,
    n_groups: int,
) -> Floats:
    """One group's scores with no gaps, or a constant where they cannot be trusted."""
    if (unscored := np.isnan(scores)).mean() > _MOST_UNSCORED:
        raise ValueError(
            f"scores: {unscored.sum()} of the {len(scores)} dialogues of group {group!r} have "
            "none. Score rated and unrated dialogues alike"
        )
    scores = np.where(unscored, np.nanmean(scores), scores)
    if rated.all() or weights is not None:  # an uneven draw is meant to be unlike the rest
        return scores
    # The sample may have been drawn by dialogue, or by person.
    by_person = (_one_each(scores[x], people[x]) for x in (rated, ~rated))
    chance = max(_chance_alike(scores[rated], scores[~rated]), _chance_alike(*by_person))
    if chance < _UNLIKE / n_groups:
        raise NotRandomError(
            f"in group {group!r}, rated dialogues score unlike the rest. Either they are not a "
            "random sample, or the scores have seen their ratings. Rate a random sample, or "
            "compare the rated dialogues as they are, with ",
            Option("scores", False),
        )
    return scores if chance > _DOUBTFUL else np.zeros(len(scores))


def _chance_alike(first: Floats, second: Floats) -> float:
    """By Smirnov's limit, which errs high. SciPy's fast p-value can be 0 by chance for a few."""
    below = [
        np.sort(x).searchsorted(np.r_[first, second], "right") / len(x) for x in (first, second)
    ]
    distance = abs(below[0] - below[1]).max()
    return float(2 * np.exp(-2 * distance**2 / (1 / len(first) + 1 / len(second))))


def _one_each(scores: Floats, people: Codes) -> Floats:
    """One score of each person, at a random rank among theirs, since theirs are not independent."""
    ranked, counts = scores[np.lexsort((scores, people))], np.bincount(people)
    counts = counts[counts > 0]
    return ranked[counts.cumsum() - 1 - np.random.default_rng(0).integers(counts)]

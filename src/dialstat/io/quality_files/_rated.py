"""Read a file of exchanges with its ratings, ready for a model, an evaluation or a report."""

import os
import warnings
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product
from typing import Any

import pandas as pd

from dialstat import datasets, quality
from dialstat._core.checks import choice
from dialstat._core.columns import column, refuse, suggestion
from dialstat._core.errors import Option, OptionError
from dialstat._core.order import time_order
from dialstat._core.people import find_people
from dialstat._core.tables import FIRST
from dialstat.io.quality_files._labels import BREAKDOWN_VOTES, read_labels
from dialstat.io.tables._read import read_table
from dialstat.io.transcripts._read import ExchangeTable

_CORPUS_TEXT = {"lego": ["Prompt", "Utterance", "SemanticParse"], "uss": ["system", "user"]}
_GROUPS = ("bot", "model")


@dataclass(frozen=True, eq=False)
class RatedExchanges:
    """The result of `read_rated`.

    Attributes
    ----------
    frame : DataFrame
        A row an exchange, in order of time: its dialogue and its features.
    labels : dict
        The arguments `y`, `dialogue_ratings`, `judge` and `sample_weight`, where there are any.
    estimator : QualityEstimator
        Not fitted. Its options name the columns of dialogues, order, people and text.
    groups : dict
        The arguments `by`, `period` and `scores` of `html_report`, where there are any.
    """

    frame: pd.DataFrame = field(repr=False)
    labels: dict[str, Any] = field(repr=False)
    estimator: quality.QualityEstimator
    groups: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def counts(self) -> dict[str, int]:
        """The number of rated "exchanges" and of rated "dialogues", where there are any."""
        kinds = {"exchanges": "y", "dialogues": "dialogue_ratings"}
        given = {unit: self.labels[name] for unit, name in kinds.items() if name in self.labels}
        if self._has_sheet:
            given["dialogues"] = given["dialogues"].filter(regex="^rating")
        return {unit: len(pd.DataFrame(x).dropna(how="all")) for unit, x in given.items()}

    @property
    def _has_sheet(self) -> bool:
        return "drawn_from" in getattr(self.labels.get("dialogue_ratings"), "columns", ())

    def followed_by(self, test: "RatedExchanges") -> "RatedExchanges":
        """Join a test set to these exchanges. The same id in both files is two dialogues.

        Parameters
        ----------
        test : RatedExchanges
            Of a file with the same columns.

        Returns
        -------
        RatedExchanges
            These rows, and then those of `test`.
        """
        if self._has_sheet:
            raise OptionError(Option("test"), " does not go with ", Option("rating_sheet"))
        if odd := set(self.frame) ^ set(test.frame):
            problem = f": only one of the files has the column {min(odd)!r}; see "
            raise OptionError(Option("test"), problem, Option("features"))
        (first, before), (second, after) = self._marked("train "), test._marked("test ")
        labels = {
            name: pd.concat([before[name], after[name]], ignore_index=name != "dialogue_ratings")
            for name in before
        }
        frame = pd.concat([first, second], ignore_index=True)
        frame = frame.astype(dict.fromkeys(first.select_dtypes("category"), "category"))
        return replace(self, frame=frame, labels=labels)

    def _marked(self, mark: str) -> tuple[pd.DataFrame, dict[str, Any]]:
        name = str(self.estimator.sequence)
        frame = self.frame.assign(**{name: mark + self.frame[name].astype(str)})
        return frame, {k: x.rename(index=lambda at: f"{mark}{at}") for k, x in self.labels.items()}


def read_rated(
    path: str | os.PathLike[str],
    *,
    rating: Sequence[str] = (),
    votes: Sequence[str] = (),
    dialogue_rating: Sequence[str] = (),
    rating_sheet: str | os.PathLike[str] | None = None,
    unrated: bool = False,
    labels: Sequence[str] = (),
    judge: str | None = None,
    weight: str | None = None,
    text: Sequence[str] = (),
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    by: str | bool = False,
    period: str | None = None,
    scores: str | None = None,
    dialogue: str = "dialogue",
    order: Any = None,
    cluster: Any = None,
    corpus: str | None = None,
    first: str = "user",
    **reading: Any,
) -> RatedExchanges:
    """Read transcripts or a table of exchanges, and sort its columns into features and labels.

    Parameters
    ----------
    path : str or path
        As for `read_transcripts`.
    rating : sequence of str
        The column of each turn's rating, or one for each rater. If no ratings are named, it is
        `rating`, or else the votes are `breakdown`, `possible` and `fine`.
    votes : sequence of str
        In its place, the columns that count the raters who gave each rating, worst first.
    dialogue_rating : sequence of str
        As `rating`, for whole dialogues. It may stand in one of a dialogue's rows, or in several.
    rating_sheet : str or path, optional
        In its place, the file of a `dialstat.quality.rating_sheet`, filled in.
    unrated : bool
        Accept a file in which no ratings are named or found, or those found are in `ignore`.
    labels : sequence of str
        The ratings from worst to best, if they are words.
    judge, weight : str, optional
        The columns of an automatic judge's labels, and of each row's weight in training.
    text, features, ignore, categorical : sequence of str
        The columns of free text; the others to use; those to leave out; and those whose numbers
        are only labels. By default a table's other columns are all used. Of a transcript's only
        the tools, their errors and handovers are, as the rest may give ratings away.
    by : str or bool
        The column of the groups to compare. True takes `bot` or `model`, if there is one.
    period : {"day", "week", "month"}, optional
        `by` holds times, as for `html_report`.
    scores : str, optional
        The column of a judge's scores, for the comparison.
    dialogue : str
        The column of the dialogue's id.
    order, cluster : str or False, optional
        As for `QualityEstimator`.
    corpus : {"lego", "uss"}, optional
        The file is in the layout of this public corpus.
    first : {"user", "system"}
        Who opens an exchange.
    **reading : dict
        Other options of `read_transcripts`.

    Returns
    -------
    RatedExchanges
        The arguments of `QualityEstimator.fit`, `evaluate` and `html_report`.

    Examples
    --------
    >>> rated = read_rated("chats.jsonl", dialogue_rating="feedback.score")  # doctest: +SKIP
    >>> model = rated.estimator.fit(rated.frame, **rated.labels)  # doctest: +SKIP
    """
    named = _lists(
        rating=rating, votes=votes, dialogue_rating=dialogue_rating, judge=judge, weight=weight
    )
    kinds = _lists(features=features, text=text, categorical=categorical)
    roles = _Roles(dialogue, order, cluster, by, scores, first, kinds, _listed(ignore))
    if rating_sheet and dialogue_rating:
        problem = " both give the ratings of dialogues: choose one"
        raise OptionError(Option("dialogue_rating"), " and ", Option("rating_sheet"), problem)
    groups: dict[str, Any]
    if corpus:
        unused = {"order": order, "text": text, "categorical": categorical, "labels": labels}
        frame, y = read_corpus(path, corpus, dialogue, unused | named)
        frame, groups = _of_corpus(frame, roles)
        texts, given = _CORPUS_TEXT[corpus], {"y": y}
    else:
        table = _open(path, roles, named, reading)
        if not (rating or votes or dialogue_rating or rating_sheet):
            named |= _usual_ratings(table, roles, unrated)
        compared, rated = roles.compared(table), {*chain(*named.values())}
        texts = [x for x in (first, "user", "system", "tool_calls") if table.paired and x in table]
        texts += kinds["text"]
        rows, cluster = _order_and_people(table, roles, [*texts, *rated, *compared.values()])
        frame = _features(table, roles, texts, rated, {*compared.values()})
        if order:
            frame[order] = table[order].times()
        if cluster is not False:
            frame[cluster] = table[cluster].ids()
        frame = frame.loc[rows]
        frame.attrs = {FIRST: first} if table.paired else {}
        given = read_labels(table, named, _listed(labels), frame[dialogue])
        groups = {
            option: _compared(table[name], option, period, reading.get("date_format")).loc[rows]
            for option, name in compared.items()
        }
    groups |= {"period": period} if period else {}
    if rating_sheet:
        given["dialogue_ratings"] = read_table(rating_sheet).rename(columns=str.casefold)
    if not set(frame) - {dialogue, order, cluster}:
        raise ValueError(f"{path} has no column left to learn from")
    texts = [name for name in dict.fromkeys(texts) if name in frame]
    estimator = quality.QualityEstimator(dialogue, text=texts, order=order, cluster=cluster)
    return RatedExchanges(frame, given, estimator, groups)


@dataclass(frozen=True)
class _Roles:
    """The arguments of `read_rated` that say what the columns other than labels are for."""

    dialogue: str
    order: Any
    cluster: Any
    by: str | bool
    scores: str | None
    first: str
    kinds: dict[str, list[str]]  # features, text and categorical
    ignore: list[str]

    def compared(self, present: Collection[str]) -> dict[str, Any]:
        """The columns that only a comparison reads, by option."""
        by = next((x for x in _GROUPS if x in present), None) if self.by is True else self.by
        return {option: name for option, name in (("by", by), ("scores", self.scores)) if name}


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _lists(**options: Any) -> dict[str, list[str]]:
    return {option: _listed(names) for option, names in options.items()}


def read_corpus(
    path: Any, corpus: str, dialogue: Hashable, unused: dict[str, Any]
) -> tuple[pd.DataFrame, Any]:
    """`unused` has the options that must not be given."""
    for option, value in unused.items():
        if value:
            why = ", which knows its columns"
            raise OptionError(Option(option), " does not go with ", Option("corpus"), why)
    if choice("corpus", corpus, *_CORPUS_TEXT) == "lego":
        warnings.warn("the LEGO reader is tested only on a made-up file", stacklevel=1)
    frame, y = (
        datasets.read_lego(path) if corpus == "lego" else datasets.read_uss(path, raters=True)
    )
    return frame.rename(columns={"dialogue": dialogue}), y.convert_dtypes()


def _of_corpus(frame: pd.DataFrame, roles: _Roles) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    groups = {option: column(frame, name, option) for option, name in roles.compared(()).items()}
    features = roles.kinds["features"]
    for option, names in ("features", features), ("ignore", roles.ignore):
        for name in names:
            if name not in frame:
                hint = f": no column named {name!r}; {suggestion(name, frame.columns)}"
                raise OptionError(Option(option), hint)
    frame = frame[[roles.dialogue, *features]] if features else frame
    return frame.drop(columns=roles.ignore, errors="ignore"), groups


def table_options(dialogue: Any, order: Any, first: str) -> tuple[dict[str, str], dict[str, Any]]:
    """The columns that an `ExchangeTable` must have, and its options. Any usual id will do."""
    wanted = {dialogue: "dialogue"} | ({order: "order"} if order else {})
    named = None if dialogue == "dialogue" else dialogue
    return wanted, {"dialogue": named, "order": order, "first": first}


def _open(
    path: Any, roles: _Roles, named: dict[str, list[str]], reading: dict[str, Any]
) -> ExchangeTable:
    """`named` has the columns of each kind of label."""
    if named["rating"] and named["votes"]:
        problem = " both give the ratings of turns: choose one"
        raise OptionError(Option("rating"), " and ", Option("votes"), problem)
    wanted, options = table_options(roles.dialogue, roles.order, roles.first)
    lists = _lists(**roles.compared(())) | named | roles.kinds
    lists |= _lists(ignore=roles.ignore, cluster=roles.cluster)
    wanted |= {name: option for option, names in lists.items() for name in names}
    unnamed = not (named["rating"] or named["votes"] or named["dialogue_rating"])
    optional = ["rating", *BREAKDOWN_VOTES] * unnamed + [*_GROUPS] * bool(roles.by)
    # Any other column may name the people, or show that the rows are out of order.
    table = ExchangeTable(path, wanted, others=True, optional=optional, **options, **reading)
    _refuse_as_features(named, roles)
    return table


def _refuse_as_features(named: dict[str, list[str]], roles: _Roles) -> None:
    for (label, names), (option, used) in product(named.items(), roles.kinds.items()):
        if both := set(names) & set(used):
            raise OptionError(Option(option), f": {min(both)!r} is the {label} itself")


def _usual_ratings(table: ExchangeTable, roles: _Roles, unrated: bool) -> dict[str, list[str]]:
    for option, names in ("rating", ["rating"]), ("votes", BREAKDOWN_VOTES):
        if not set(names) <= set(table):
            continue
        if not unrated or (names[0] not in roles.ignore and table[names[0]].text().count()):
            _refuse_as_features({option: names}, roles)
            return {option: names}
    if unrated:
        return {}
    hint = f": no column named 'rating'; {suggestion('rating', table.names)}"
    raise OptionError(Option("rating"), hint)


def _compared(cells: Any, option: str, period: str | None, date_format: str | None) -> pd.Series:
    if option == "scores":
        return cells.measure()
    if not period:
        return cells.labels()
    if (times := cells.values()).dtype.kind == "M" or not date_format:
        return times
    return pd.to_datetime(cells.text(), format=date_format, utc=True)


def _features(
    table: ExchangeTable, roles: _Roles, text: list[str], labels: set[str], compared: set[str]
) -> pd.DataFrame:
    features, categorical = roles.kinds["features"], roles.kinds["categorical"]
    names = {*features, *text, *categorical}
    if table.paired:
        names |= {"tool_errors", "handover"} & set(table) - compared
    elif not features:
        names = set(table) - {roles.order} - compared
    names -= {roles.dialogue, *labels, *roles.ignore}
    frame = table[roles.dialogue].ids().to_frame()
    for name in sorted(names, key=lambda name: (table.paired and name != roles.first, name)):
        values = table[name].text() if name in text + categorical else None
        frame[name] = table[name].feature(exact=False) if values is None else values
    return frame.astype(dict.fromkeys(names & set(categorical), "category"))


def dialogue_ids(table: Any, dialogue: Any) -> pd.Series:
    ids = table[dialogue].text()
    refuse((ids.isna() | (ids == "-")).to_numpy(), ids, Option("dialogue"), "has no value")
    return ids


def _order_and_people(
    table: ExchangeTable, roles: _Roles, taken: list[str]
) -> tuple[pd.Index, Any]:
    """The rows in order of time, and the column of people or False, though it be no feature."""
    dialogues = pd.factorize(dialogue_ids(table, roles.dialogue))[0]
    taken = [roles.dialogue, *taken]
    cells = pd.DataFrame({name: found.text() for name, found in table.items()}, copy=False)
    cells.attrs = table.attrs
    options: dict[str, Any] = {"option": "cluster", "taken": taken, "tasks": bool(roles.by)}
    people = find_people(cells, dialogues, roles.cluster, **options)
    found = not table.paired and roles.order is None
    name, rows = time_order(cells, dialogues, taken=taken) if found else (None, None)
    return cells.index if name is None else cells.index[rows], people.column or False

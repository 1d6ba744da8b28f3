"""Read a table of exchanges for `dialstat quality`."""

import warnings
from argparse import Namespace
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, product
from pathlib import Path
from typing import Any

import pandas as pd

from dialstat import datasets, io, quality
from dialstat._core.categories import UNSEEN, Categories
from dialstat._core.columns import column, refuse, suggestion
from dialstat._core.errors import Option, OptionError
from dialstat._core.order import time_order
from dialstat._core.people import find_people
from dialstat._core.tables import FIRST
from dialstat.cli._output import READING

_CORPUS_TEXT = {"lego": ["Prompt", "Utterance", "SemanticParse"], "uss": ["system", "user"]}
_LABELS = ("rating", "votes", "dialogue_rating", "judge", "weight")
_BREAKDOWN_VOTES = ["breakdown", "possible", "fine"]  # the Dialogue Breakdown Detection Challenge's
ORDER = "\0order"  # beside a file's own columns, the numbers that --order's stands for
_GROUPS = ("bot", "model")
_PAIRING = ("first", "speaker", "utterance", "user", "system", "order")


@dataclass(frozen=True)
class Rated:
    """Exchanges in order of time, with what `QualityEstimator.fit` takes beside them."""

    frame: pd.DataFrame  # the dialogue and the features
    labels: dict[str, Any]  # y, dialogue_ratings, judge and sample_weight, where given
    estimator: quality.QualityEstimator  # not fitted
    aside: dict[str, pd.Series] = field(default_factory=dict)  # by and scores, for a report

    @property
    def counts(self) -> dict[str, int]:
        """The number of rated exchanges, and of rated dialogues."""
        kinds = {
            "exchanges": self.labels.get("y"),
            "dialogues": self.labels.get("dialogue_ratings"),
        }
        return {
            k: len(pd.DataFrame(x).dropna(how="all")) for k, x in kinds.items() if x is not None
        }


@dataclass(frozen=True)
class Unrated:
    """Some rows of a file, with the whole of their dialogues."""

    shown: pd.DataFrame  # the rows as the file has them
    frame: pd.DataFrame  # what a model reads, in order of time
    n_rows: int | None = None  # of the file, if it has other parts


def _reading(args: Namespace) -> dict[str, Any]:
    """The options of an `io.ExchangeTable`."""
    options = {name: vars(args)[name] for name in (*READING, *_PAIRING)}
    options["order"] = args.order or None
    return options | {"dialogue": None if args.dialogue == "dialogue" else args.dialogue}


def read_rated(args: Namespace, path: Path | None = None) -> Rated:
    """The command's file, or another that is laid out like it."""
    path = path or args.file
    if args.corpus:
        frame, y = read_corpus(args, path)
        aside = {option: column(frame, name, option) for option, name in _aside(args, ()).items()}
        text = _CORPUS_TEXT[args.corpus]
        for option in ("features", "ignore"):
            for name in getattr(args, option):
                column(frame, name, f"--{option}")
        frame = frame[[args.dialogue, *args.features] if args.features else frame.columns]
        frame, labels = frame.drop(columns=args.ignore, errors="ignore"), {"y": y}
        cluster = args.cluster
    else:
        table, named = _open_rated(args, path)
        roles, rated = _aside(args, table), {*chain(*named.values())}
        text = [args.first, "user", "system"] * table.paired + args.text
        rows, cluster = _order_and_people(args, table, [*text, *rated, *roles.values()])
        frame = _features(args, table, text, rated, {*roles.values()})
        if args.order:
            frame[args.order] = table[args.order].times()
        if cluster is not False:
            frame[cluster] = table[cluster].ids()
        frame = frame.loc[rows]
        frame.attrs = {FIRST: args.first} if table.paired else {}
        labels = _labels(args, table, named, frame[args.dialogue])
        aside = {
            option: (table[name].labels() if option == "by" else table[name].measure()).loc[rows]
            for option, name in roles.items()
        }
    if not set(frame) - {args.dialogue, args.order, cluster}:
        raise ValueError(f"{path} has no column left to learn from")
    text = [name for name in dict.fromkeys(text) if name in frame]
    options = {"text": text, "target": args.target, "random_state": args.seed}
    options |= {"order": args.order, "cluster": cluster}
    return Rated(frame, labels, quality.QualityEstimator(args.dialogue, **options), aside)


def read_unrated(args: Namespace, used: quality.Columns, *, typed: bool) -> Iterator[Unrated]:
    """The file a part at a time, shown as text unless `typed`."""
    if args.corpus:
        frame = read_corpus(args, args.file)[0]
        yield Unrated(frame, frame)
        return
    names = map(str, [*used.numeric, *used.categorical, *used.text])
    wanted = dict.fromkeys(names, "model") | _roles(args)
    for part in io.exchange_parts(args.file, wanted, others=True, **_reading(args)):
        table = part.table
        cells = pd.DataFrame({name: found.text() for name, found in table.items()}, copy=False)
        frame = cells.assign(**{str(name): table[str(name)].measure() for name in used.numeric})
        shown = cells.copy(deep=False)
        for name in table.keys() - part.texts if typed else ():
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                shown[name] = table[name].values()  # one that leaves doubt stays text
        _require_ids(table, args)
        if args.order:
            frame[ORDER] = table[args.order].times()
        frame.attrs = {FIRST: args.first} if table.paired else table.attrs
        yield Unrated(shown.loc[part.rows], frame, part.n_rows)


def read_corpus(args: Namespace, path: Path) -> tuple[pd.DataFrame, Any]:
    for option in ("order", "text", "categorical", "labels", *_LABELS):
        if getattr(args, option, None):
            flag = option.replace("_", "-")
            raise ValueError(f"--{flag} does not go with --corpus, which knows its columns")
    if args.corpus == "lego":
        warnings.warn("the LEGO reader is tested only on a made-up file", stacklevel=1)
    frame, y = (
        datasets.read_lego(path) if args.corpus == "lego" else datasets.read_uss(path, raters=True)
    )
    return frame.rename(columns={"dialogue": args.dialogue}), y.convert_dtypes()


def _open_rated(args: Namespace, path: Path) -> tuple["io.ExchangeTable", dict[str, list[str]]]:
    """The table, and the columns of each kind of label."""
    if args.rating and args.votes:
        raise ValueError("--rating and --votes both give the ratings of turns: choose one")
    named = {option: getattr(args, option) for option in _LABELS}
    named |= {option: [named[option]] if named[option] else [] for option in ("judge", "weight")}
    kinds = {option: getattr(args, option) for option in ("features", "text", "categorical")}
    lists = {option: [name] for option, name in _aside(args, ()).items()} | named | kinds
    wanted = {name: option for option, names in lists.items() for name in names}
    wanted = _roles(args) | wanted | dict.fromkeys(args.ignore, "ignore")
    unnamed = not (args.rating or args.votes or args.dialogue_rating)
    optional = ["rating", *_BREAKDOWN_VOTES] * unnamed + [*_GROUPS] * ("by" in args)
    wanted |= {args.cluster: "cluster"} if args.cluster else {}
    # Any other column may name the people, or show that the rows are out of order.
    table = io.ExchangeTable(path, wanted, others=True, optional=optional, **_reading(args))
    if unnamed:
        named |= _usual_ratings(table)
    for (label, names), (option, used) in product(named.items(), kinds.items()):
        if both := set(names) & set(used):
            raise ValueError(f"--{option}: {min(both)!r} is the {label} itself")
    return table, named


def _features(
    args: Namespace, table: "io.ExchangeTable", text: list[str], labels: set[str], aside: set[str]
) -> pd.DataFrame:
    """A transcript's other fields are mostly bookkeeping or give ratings away, so must be named."""
    names = {*args.features, *text, *args.categorical}
    if not (table.paired or args.features):
        names = set(table) - {args.order} - aside
    names -= {args.dialogue, *labels, *args.ignore}
    frame = table[args.dialogue].ids().to_frame()
    for name in sorted(names, key=lambda name: (table.paired and name != args.first, name)):
        values = table[name].text() if name in text + args.categorical else None
        frame[name] = table[name].feature(exact=False) if values is None else values
    return frame.astype(dict.fromkeys(names & set(args.categorical), "category"))


def _labels(
    args: Namespace, table: "io.TextTable", named: dict[str, list[str]], dialogues: pd.Series
) -> dict[str, Any]:
    rows = dialogues.index

    def ratings(option: str) -> pd.DataFrame:
        each = {name: _on_scale(table[name].rating(), args.labels) for name in named[option]}
        return pd.DataFrame(each).loc[rows]

    labels = {}
    if named["rating"]:
        labels["y"] = ratings("rating").squeeze("columns")
    if named["votes"]:
        counts = pd.DataFrame({name: table[name].numbers() for name in named["votes"]}).loc[rows]
        labels["y"] = quality.votes(counts, range(1, counts.shape[1] + 1)).convert_dtypes()
    if named["dialogue_rating"]:
        labels["dialogue_ratings"] = _by_dialogue(ratings("dialogue_rating"), dialogues)
    if args.judge:
        labels["judge"] = ratings("judge").squeeze("columns")
    if args.weight:
        labels["sample_weight"] = table[args.weight].numbers(missing=False).loc[rows]
    return labels


def _usual_ratings(table: "io.ExchangeTable") -> dict[str, list[str]]:
    if "rating" in table:
        return {"rating": ["rating"]}
    if set(_BREAKDOWN_VOTES) <= set(table):
        return {"votes": _BREAKDOWN_VOTES}
    hint = f": no column named 'rating'; {suggestion('rating', table.names)}"
    raise OptionError(Option("rating"), hint)


def _aside(args: Namespace, present: Collection[str]) -> dict[str, str]:
    """The columns that only a report reads, by option."""
    if "by" not in args:
        return {}
    by = args.by or next((name for name in _GROUPS if name in present), None)
    return {option: name for option, name in (("by", by), ("scores", args.scores)) if name}


def _on_scale(ratings: pd.Series, labels: list[str]) -> pd.Series:
    """Words take the order of --labels."""
    if not labels or ratings.dtype.kind in "iuf" or not ratings.count():
        return ratings
    codes = Categories(labels).codes(ratings)
    refuse((codes == UNSEEN) & ratings.notna().to_numpy(), ratings, "--labels", "has another label")
    return pd.Series(pd.Categorical.from_codes(codes, labels, ordered=True), ratings.index)


def _by_dialogue(ratings: pd.DataFrame, dialogues: pd.Series) -> Any:
    """A dialogue's rating may stand in one of its rows, or be repeated in several."""
    groups = ratings.groupby(dialogues, sort=False)
    for name, counts in groups.nunique().items():
        if counts.max() > 1:
            raise ValueError(
                f"--dialogue-rating: column {name!r} has several values in dialogue "
                f"{counts.idxmax()}. If it rates turns, give it as --rating"
            )
    return groups.first().squeeze("columns")


def _roles(args: Namespace) -> dict[str, str]:
    return {args.dialogue: "dialogue"} | ({args.order: "order"} if args.order else {})


def _require_ids(table: "io.TextTable", args: Namespace) -> pd.Series:
    ids = table[args.dialogue].text()
    refuse((ids.isna() | (ids == "-")).to_numpy(), ids, "--dialogue", "has no value")
    return ids


def _order_and_people(
    args: Namespace, table: "io.ExchangeTable", taken: list[str]
) -> tuple[pd.Index, Any]:
    """The rows in order of time, and the column of people or False, though it be no feature."""
    dialogues, taken = pd.factorize(_require_ids(table, args))[0], [args.dialogue, *taken]
    cells = pd.DataFrame({name: found.text() for name, found in table.items()}, copy=False)
    cells.attrs = table.attrs
    options: dict[str, Any] = {"option": "cluster", "taken": taken, "tasks": "by" in args}
    people = find_people(cells, dialogues, args.cluster, **options)
    found = not table.paired and args.order is None
    name, rows = time_order(cells, dialogues, taken=taken) if found else (None, None)
    return cells.index if name is None else cells.index[rows], people.column or False

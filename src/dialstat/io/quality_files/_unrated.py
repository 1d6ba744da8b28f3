"""Rate a file of any size with a fitted model, a part at a time."""

import os
import warnings
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from dialstat import quality
from dialstat._core.categories import factorize
from dialstat._core.checks import choice
from dialstat._core.errors import Option, OptionError
from dialstat._core.parts import SAMPLE_ROWS, as_part
from dialstat._core.sequences import Sequences
from dialstat._core.tables import FIRST
from dialstat.io.quality_files._rated import dialogue_ids, read_corpus, table_options
from dialstat.io.transcripts._exchange_parts import exchange_parts

_ORDER = "\0order"  # beside a file's own columns, the numbers that its column of order stands for
_DECIMALS = 6


@dataclass(frozen=True, eq=False)
class RatedPart:
    """The ratings of some of a file's rows. Made by `rate_file`.

    Attributes
    ----------
    table : DataFrame
        The results for these rows, or for the dialogues that start in them, in the file's order.
    model : QualityEstimator
        A copy of the model that is set to read what `dialogue` returns.
    """

    table: pd.DataFrame = field(repr=False)
    model: quality.QualityEstimator
    _frame: pd.DataFrame = field(repr=False)  # these rows, with the whole of their dialogues
    _rows: pd.Index = field(repr=False)

    def dialogue(self, name: str | None = None) -> pd.DataFrame | None:
        """One dialogue as the model reads it, in order of time.

        Parameters
        ----------
        name : str, optional
            Its id, as text. By default it is that of the first row.

        Returns
        -------
        DataFrame or None
            None if this part has no row of it.
        """
        ids = self._frame[self.model.sequence].astype(str)
        own = ids == (name or ids[self._rows[0]])
        if not own[self._rows].any():
            return None
        frame = self._frame[own]
        in_time = Sequences.of(frame, None).in_time(frame, self.model.order)
        return frame.loc[in_time.gather(frame.index)]


def rate_file(
    model: quality.QualityEstimator,
    path: str | os.PathLike[str],
    *,
    rows: str = "turns",
    typed: bool = True,
    dialogue: str | None = None,
    order: Any = None,
    first: str | None = None,
    corpus: str | None = None,
    **reading: Any,
) -> Iterator[RatedPart]:
    """Rate transcripts or a table of exchanges, reading each column as it was in training.

    Parameters
    ----------
    model : QualityEstimator
        Fitted, with a column of dialogues.
    path : str or path
        As for `exchange_parts`.
    rows : {"turns", "dialogues", "reasons"}
        The results of `rate_turns` beside the file's own columns, of `rate_dialogues`, or of
        `explain`.
    typed : bool
        Give the file's own columns their types. Otherwise they are text, as written.
    dialogue, order, first : optional
        As for `read_rated`. By default they are as in training.
    corpus : {"lego", "uss"}, optional
        The file is in the layout of this public corpus.
    **reading : dict
        Other options of `read_transcripts`.

    Yields
    ------
    RatedPart
        Each in turn. A column that is unlike training's may be refused only after the last.

    Examples
    --------
    >>> parts = rate_file(dialstat.load("quality.dialstat"), "chats.jsonl")  # doctest: +SKIP
    >>> write_table((part.table for part in parts), "rated.parquet")  # doctest: +SKIP
    """
    choice("rows", rows, "turns", "dialogues", "reasons")
    if not isinstance(model, quality.QualityEstimator) or model.sequence is None:
        raise OptionError(Option("model"), " is not a QualityEstimator with a dialogue column")
    ids, order = dialogue or model.sequence, model.order if order is None else order
    model = copy(model).set_params(order=_ORDER if order else order)
    if corpus:
        frame = read_corpus(path, corpus, ids, {"order": order})[0]
        parts = iter([_Part(frame, frame, None)])
    else:
        first = first or model.first_ or "user"
        parts = _parts(path, model, ids, order, first, typed, reading)
    samples = []
    for part in parts:
        frame, own = part.frame.assign(**{str(model.sequence): part.frame[ids]}), part.shown.index
        if part.n_rows:
            samples.append(frame.loc[own[own % -(-part.n_rows // SAMPLE_ROWS) == 0]])
        with as_part() if part.n_rows else nullcontext():
            table = _results(model, rows, part.shown, frame, ids)
        yield RatedPart(table, model, frame, own)
    if samples:
        model.rate_dialogues(pd.concat(samples))  # refuses a column that is unlike training's


class _Part(NamedTuple):
    shown: pd.DataFrame  # some rows, as the file has them
    frame: pd.DataFrame  # what a model reads: those rows, with the whole of their dialogues
    n_rows: int | None  # of the file, if it has other parts


def _parts(
    path: Any,
    model: quality.QualityEstimator,
    dialogue: Any,
    order: Any,
    first: str,
    typed: bool,
    reading: dict[str, Any],
) -> Iterator[_Part]:
    used, transcript = model.columns_, model.first_ is not None
    roles, options = table_options(dialogue, order, first)
    wanted = dict.fromkeys(map(str, [*used.numeric, *used.categorical, *used.text]), "model")
    for name in ("tool_calls", "n_tool_calls", "tool_errors", "handover") if transcript else ():
        wanted.pop(name, None)  # a transcript with no such event lacks the column
    for part in exchange_parts(path, wanted | roles, others=True, **options, **reading):
        table = part.table
        cells = pd.DataFrame({name: found.text() for name, found in table.items()}, copy=False)
        numeric = table.keys() & map(str, used.numeric)
        frame = cells.assign(**{name: table[name].measure() for name in numeric})
        shown = cells.copy(deep=False)
        for name in table.keys() - part.texts if typed else ():
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                shown[name] = table[name].values()  # one that leaves doubt stays text
        dialogue_ids(table, dialogue)
        if order:
            frame[_ORDER] = table[order].times()
        frame.attrs = {FIRST: first} if table.paired else table.attrs
        yield _Part(shown.loc[part.rows], frame, part.n_rows)


def _results(
    model: quality.QualityEstimator, rows: str, shown: pd.DataFrame, frame: pd.DataFrame, name: Any
) -> pd.DataFrame:
    first, last = shown.index[[0, -1]]
    if rows == "reasons":
        return model.explain(frame).round(_DECIMALS).sort_index(kind="stable").loc[first:last]
    if rows == "dialogues":
        ranked, ids = model.rate_dialogues(frame).round(_DECIMALS), frame[name].sort_index()
        codes = factorize(pd.concat([ids, ranked.index.to_series()]))[0]
        starts = pd.Series(codes[: len(ids)], ids.index).drop_duplicates().loc[first:last]
        return ranked.iloc[codes[len(ids) :].argsort()[starts]].rename_axis(name).reset_index()
    results = model.rate_turns(frame).round(_DECIMALS)
    return shown.rename(columns={name: f"{name} (input)" for name in results}).join(results)

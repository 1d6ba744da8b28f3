"""`dialstat quality predict`, which rates a large file a part at a time."""

import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from tempfile import TemporaryFile
from typing import IO

import pandas as pd

import dialstat
from dialstat import io, quality
from dialstat._core.categories import factorize
from dialstat._core.files import table_format
from dialstat._core.parts import SAMPLE_ROWS, as_part
from dialstat._core.sequences import Sequences
from dialstat.cli._exchanges import ORDER, Unrated, read_unrated
from dialstat.cli._output import check_outputs, write_plot

_DECIMALS = 6


def predict(args: Namespace) -> None:
    check_outputs([args.file, args.model], output=args.output, plot=args.plot)
    model = dialstat.load(args.model)
    if not isinstance(model, quality.QualityEstimator) or model.sequence is None:
        raise ValueError(f"--model: {args.model} is not a QualityEstimator with a dialogue column")
    args.dialogue = args.dialogue or model.sequence
    args.order = model.order if args.order is None else args.order
    model.set_params(order=ORDER if args.order else args.order)
    args.first = args.first or model.first_ or "user"
    args.dialogues = not args.explain and (args.dialogues or not model.rates_turns_)
    tables = _results(args, model)
    if args.dialogues:
        tables = iter([pd.concat(tables).sort_values("expected", kind="stable")])
    # Nothing is printed until every part is rated.
    with TemporaryFile("w+", encoding="utf-8", errors="backslashreplace", newline="") as printed:
        tables = _copied_as_json(tables, printed) if args.json else tables
        if args.output or not args.json:
            io.write_table(tables, args.output or printed)
        for _ in tables:
            pass
        printed.seek(0)
        shutil.copyfileobj(printed, sys.stdout)


def _results(args: Namespace, model: quality.QualityEstimator) -> Iterator[pd.DataFrame]:
    """The table of each part. After the last come the checks that need them all, and the plot."""
    typed = bool(args.output) and table_format(args.output) not in ("csv", "tsv")
    samples, plotted, name = [], None, args.plot_dialogue
    for part in read_unrated(args, model.columns_, typed=typed):
        frame = part.frame.assign(**{str(model.sequence): part.frame[args.dialogue]})
        if part.n_rows:
            rows = part.shown.index
            samples.append(frame.loc[rows[rows % -(-part.n_rows // SAMPLE_ROWS) == 0]])
        if args.plot and plotted is None:
            ids = frame[args.dialogue].astype(str)
            name = name or ids[part.shown.index[0]]
            plotted = frame[ids == name] if (ids[part.shown.index] == name).any() else None
        with as_part() if part.n_rows else nullcontext():
            table = _rated(args, model, part, frame)
        yield table
    if samples:
        model.rate_dialogues(pd.concat(samples))  # refuses a column that is unlike training's
    if args.plot:
        if plotted is None:
            raise ValueError(f"--plot-dialogue: there is no dialogue {name!r}")
        rows = Sequences.of(plotted, None).in_time(plotted, model.order).gather(plotted.index)
        plotted = plotted.loc[rows]
        write_plot(args.plot, partial(dialstat.plot.dialogue, model, plotted))


def _rated(
    args: Namespace, model: quality.QualityEstimator, part: Unrated, frame: pd.DataFrame
) -> pd.DataFrame:
    """Of the part's own rows, or of the dialogues that start in them, in the file's order."""
    first, last = part.shown.index[[0, -1]]
    if args.explain:
        return model.explain(frame).round(_DECIMALS).sort_index(kind="stable").loc[first:last]
    if args.dialogues:
        ranked = model.rate_dialogues(frame).round(_DECIMALS)
        ids = frame[args.dialogue].sort_index()
        codes = factorize(pd.concat([ids, ranked.index.to_series()]))[0]
        starts = pd.Series(codes[: len(ids)], ids.index).drop_duplicates().loc[first:last]
        return (
            ranked.iloc[codes[len(ids) :].argsort()[starts]]
            .rename_axis(args.dialogue)
            .reset_index()
        )
    results = model.rate_turns(frame).round(_DECIMALS)
    return part.shown.rename(columns={name: f"{name} (input)" for name in results}).join(results)


def _copied_as_json(tables: Iterator[pd.DataFrame], copy: IO[str]) -> Iterator[pd.DataFrame]:
    separator = ""
    copy.write("[")
    for table in tables:
        if len(table):
            copy.write(separator + table.to_json(orient="records", date_format="iso")[1:-1])
            separator = ","
        yield table
    copy.write("]\n")

"""`dialstat quality predict`, which rates a large file a part at a time."""

import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryFile
from typing import IO

import pandas as pd

import dialstat
from dialstat import io, quality
from dialstat._core.files import table_format
from dialstat.cli._output import check_outputs, write_plot
from dialstat.cli._quality_options import EXCHANGES, given


def predict(args: Namespace) -> None:
    check_outputs([args.file, args.model], output=args.output, plot=args.plot)
    model = dialstat.load(args.model)
    if not isinstance(model, quality.QualityEstimator) or model.sequence is None:
        raise ValueError(f"--model: {args.model} is not a QualityEstimator with a dialogue column")
    if args.embedding:
        if model.embedding_ is None:
            raise ValueError(f"--embedding: {args.model} was trained without an encoder")
        model.set_params(embedding=args.embedding)
    by_dialogue = args.dialogues or not model.rates_turns_
    rows = "reasons" if args.explain else "dialogues" if by_dialogue else "turns"
    typed = bool(args.output) and table_format(args.output) not in ("csv", "tsv")
    parts = io.rate_file(model, args.file, rows=rows, typed=typed, **given(args, *EXCHANGES))
    tables = _tables(parts, args)
    if rows == "dialogues":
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


def _tables(parts: Iterator["io.RatedPart"], args: Namespace) -> Iterator[pd.DataFrame]:
    """The table of each part. After the last comes the plot."""
    plotted = None
    for part in parts:
        if args.plot and plotted is None:
            plotted = part.dialogue(args.plot_dialogue)
        yield part.table
    if args.plot:
        if plotted is None:
            raise ValueError(f"--plot-dialogue: there is no dialogue {args.plot_dialogue!r}")
        write_plot(args.plot, partial(dialstat.plot.dialogue, part.model, plotted))


def _copied_as_json(tables: Iterator[pd.DataFrame], copy: IO[str]) -> Iterator[pd.DataFrame]:
    separator = ""
    copy.write("[")
    for table in tables:
        if len(table):
            copy.write(separator + table.to_json(orient="records", date_format="iso")[1:-1])
            separator = ","
        yield table
    copy.write("]\n")

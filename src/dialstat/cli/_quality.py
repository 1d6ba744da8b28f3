"""`dialstat quality`: report, signals, sheet, evaluate and train."""

import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dialstat
from dialstat import io, quality
from dialstat._core.files import atomic
from dialstat.cli._output import check_outputs, show, show_json, write_plot
from dialstat.cli._quality_options import EXCHANGES, RATED, given

_DEFAULT = "default"


def report(args: Namespace) -> None:
    output = args.output or _named_after(args.file, "report.html")
    if output.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--output: {output} must end in .html")
    check_outputs([args.file], table=False, output=output)
    compared = {"by": args.by or True, "period": args.period, "scores": args.scores or None}
    rated = _read(args, args.file, unrated=True, **compared)
    options = given(args, "bad_below", "worst", "title", "level")
    options |= {"scores": False} if args.scores is False else {}
    page = quality.html_report(
        rated.frame,
        **rated.labels,
        **rated.groups,
        estimator=rated.estimator,
        rng=args.seed,
        **options,
    )
    with atomic(output) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    show(f"Wrote {output}")


def signals(args: Namespace) -> None:
    check_outputs([args.file], output=args.output)
    read = io.read_rated(args.file, unrated=True, cluster=False, **given(args, *EXCHANGES))
    counts = quality.signals(read.frame, sequence=args.dialogue, order=False)
    io.write_table(counts.reset_index(), args.output or sys.stdout)


def sheet(args: Namespace) -> None:
    output = args.output or _named_after(args.file, "ratings.xlsx")
    check_outputs([args.file], output=output)
    options: dict[str, Any] = {"unrated": True, "cluster": False, "by": args.by or True}
    read = io.read_rated(args.file, **options, **given(args, "text", *EXCHANGES))
    options = {"path": output, "sequence": args.dialogue, "order": False, "rng": args.seed}
    drawn = quality.rating_sheet(
        read.frame, args.size, **read.groups, **given(args, "scale", "text"), **options
    )
    show(
        f"Wrote {output}, with {len(drawn):,} of the {drawn['drawn_from'][0]:,} dialogues",
        "Once it is filled in, give it to report or train as --rating-sheet",
    )


def evaluate(args: Namespace) -> None:
    check_outputs([args.file, *filter(None, [args.test])], plot=args.plot)
    rated, split = _read(args, args.file), {"folds": args.folds}
    if args.test:
        n_training, rated = len(rated.frame), rated.followed_by(_read(args, args.test))
        split = {"test": np.arange(len(rated.frame)) >= n_training}
    models: dict[str, Any] = {_DEFAULT: rated.estimator}
    if args.paper:
        levels: dict[str, Any] = {"statistics": ()} if args.corpus == "lego" else {}  # it has them
        levels["order"] = args.order
        models |= quality.paper_models(
            args.dialogue, text=rated.estimator.text, random_state=args.seed, **levels
        )
    options = {"level": args.level, "draws": args.draws, "rng": args.seed, "n_jobs": args.jobs}
    result = quality.evaluate(
        models, rated.frame, **rated.labels, **split, **options, progress=sys.stderr.isatty()
    )
    if args.plot:
        write_plot(args.plot, partial(dialstat.plot.confusion, result.confusion(_DEFAULT)))
    roles = args.dialogue, rated.estimator.order, rated.estimator.cluster
    features = [name for name in rated.frame if name not in roles and name not in result.left_out]
    if args.json:
        counts = {"level": args.level, "folds": result.folds.nunique(), "n_rated": result.y.count()}
        show_json({"models": result.to_frame().reset_index(), **counts, "features": features})
    else:
        kinds = io.column_kinds(rated.frame, args.dialogue)[features]
        kinds[rated.estimator.text] = "text"
        kinds = pd.concat([kinds, pd.Series("rating", result.left_out)])
        show(*repr(result).splitlines(), *_by_kind(kinds))


def train(args: Namespace) -> None:
    check_outputs([args.file, *filter(None, [args.rating_sheet])], save=args.save)
    rated = _read(args, args.file)
    model = rated.estimator.fit(rated.frame, **rated.labels)
    dialstat.save(model, args.save)
    counts = " and ".join(f"{count:,} rated {unit}" for unit, count in rated.counts.items())
    used = model.columns_
    kinds = dict.fromkeys(used.numeric, "number") | dict.fromkeys(used.categorical, "category")
    kinds |= dict.fromkeys(used.text, "text") | used.left_out
    show(f"Saved {args.save}, trained on {counts}", *_by_kind(pd.Series(kinds)))


def _named_after(file: Path, ending: str) -> Path:
    return Path(f"{'stdin' if str(file) == '-' else file.resolve().stem}-{ending}")


def _read(args: Namespace, path: Path, **options: Any) -> "io.RatedExchanges":
    rated = io.read_rated(path, **given(args, *RATED), **options)
    rated.estimator.set_params(target=args.target, embedding=args.embedding, random_state=args.seed)
    return rated


def _by_kind(kinds: pd.Series) -> list[str]:
    """A line for each kind of column."""
    titles = {"number": "Numbers", "category": "Categories", "text": "Text"}
    unused = kinds[~kinds.isin(titles)]
    lines = {title: kinds.index[kinds == kind].tolist() for kind, title in titles.items()}
    lines["Left out"] = [f"{name} ({why})" for name, why in unused.items()]
    return [f"{title}: {', '.join(map(str, names))}" for title, names in lines.items() if names]

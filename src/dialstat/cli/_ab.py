"""`dialstat ab`: every arm of an experiment against its control."""

from argparse import Namespace

from dialstat import mdp
from dialstat.cli._log import read_log
from dialstat.cli._output import show, show_json


def ab(args: Namespace) -> None:
    segments = [] if args.by is None else [args.by]
    log = read_log(args, dict.fromkeys(segments, "by"), metrics=args.metrics)
    result = mdp.ab_test(
        log,
        args.control,
        discount=args.discount,
        metrics=args.metrics,
        by=args.by,
        sequential=args.sequential,
        level=args.level,
    )
    if not args.json:
        return show(*repr(result).splitlines())
    fields = ("control", "level", "sequential", "design", "n_users", "notes")
    show_json({name: getattr(result, name) for name in fields} | {"differences": result.to_frame()})

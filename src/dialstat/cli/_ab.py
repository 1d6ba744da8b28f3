"""`dialstat ab`: every arm of an experiment against its control."""

from argparse import Namespace

from dialstat import mdp
from dialstat.cli._log import read_log
from dialstat.cli._output import check_outputs, show, show_json, write_page


def ab(args: Namespace) -> None:
    check_outputs([args.file], report=args.report)
    log = read_log(args, {})
    result = mdp.ab_test(
        log,
        args.control,
        discount=args.discount,
        metrics=args.metrics,
        by=args.by,
        sequential=args.sequential,
        level=args.level,
    )
    if args.report:
        write_page(args.report, mdp.html_report(result))
    if not args.json:
        return show(*repr(result).splitlines())
    fields = ("control", "level", "sequential", "design", "n_users", "notes")
    show_json({name: getattr(result, name) for name in fields} | {"differences": result.to_frame()})

"""`dialstat policy`: check the options, read the log, and write what was asked for."""

from argparse import ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path

import dialstat
from dialstat import mdp
from dialstat.cli import _policy_results as results
from dialstat.cli._log import read_log
from dialstat.cli._options import column_list
from dialstat.cli._output import check_outputs, show, show_json, write_page, write_plot
from dialstat.cli._policy_analysis import Analysis, FeatureSets

_MARKOV = ("crossfit", "dirichlet")


def policy(args: Namespace) -> None:
    _check_options(args)
    sets = _feature_sets(args)
    inputs = [args.file, *map(Path, filter(None, [args.policy, args.over, args.allowed]))]
    check_outputs(inputs, output=args.output, save=args.save, plot=args.plot, report=args.report)
    named = {name: "compare" for names in sets.values() for name in names}
    for option in ("state", "search", "tree"):
        named |= dict.fromkeys(vars(args)[option] or (), option)
    if both := [name for name in args.metrics if name in named]:
        raise ValueError(f"--metrics: {both[0]!r} is in --{named[both[0]]}, so it is no result")
    everything = [] in (args.search, args.tree)
    log = read_log(args, named, bins=args.bins, all_features=everything, raw=args.tree is not None)
    features = [x for x in log.features if x not in args.metrics] if everything else list(named)
    if args.tree == []:
        raise ValueError(
            "--tree needs the columns that were known before the action, as one that was filled in "
            f"afterwards would fake a gain. Choose among: {','.join(map(str, features))}"
        )
    analysis = Analysis(args, log, sets, features)
    if args.report:
        assert analysis.recommendation is not None
        write_page(args.report, mdp.html_report(analysis.recommendation))
    if args.save:
        dialstat.save(analysis.model, args.save)
    if args.output:
        dialstat.io.write_table(analysis.model.policy, args.output)
    if args.plot:
        write_plot(args.plot, partial(results.draw, analysis))
    if args.json:
        show_json(results.record(analysis))
    else:
        show(*results.lines(analysis))


def _check_options(args: Namespace) -> None:
    """Refuse those that would have no effect, and settle the learner."""

    def refuse(problem: str, *options: str) -> None:
        for option in options:
            value = vars(args)[option.replace("-", "_")]
            if value is not None and value is not False and value != []:
                raise ValueError(f"--{option} {problem}")

    if args.method != "robust":
        refuse("goes only with the default --method, robust", "report", "share", "metrics", "by")
    if args.tree is not None:
        others = "compare", "curve", "bins", "learner", "least-count", "policy"
        refuse("does not go with --tree", *others)
        args.learner = "tree"
        return
    refuse("goes only with --tree", "max-depth", "no-memory")
    args.learner = args.learner or ("fit" if args.method in _MARKOV else "improve")
    if args.learner == "fit" or args.compare or args.curve or args.search is not None:
        refuse("goes only with --state and --learner improve", "least-count")
        refuse("goes only with --tree, or with --state and --learner improve", "allowed")
    if args.search is not None and (args.compare or args.curve or args.method == "dirichlet"):
        raise ValueError("--search does not go with --compare, --curve or --method dirichlet")


def _feature_sets(args: Namespace) -> FeatureSets:
    """--state, then each --compare, by name; none for a search or a tree."""
    if args.search is not None or args.tree is not None:
        return {}
    sets = {",".join(args.state) or "no state": args.state}
    for text in args.compare:
        name, _, listed = text.rpartition("=")
        try:
            features = column_list(listed)
        except ArgumentTypeError as error:
            raise ValueError(f"--compare {error}") from None
        if (name := name or ",".join(features)) in sets:
            raise ValueError(f"--compare: two states are named {name!r}")
        sets[name] = features
    return sets

"""Read the log and the policies that `dialstat policy` and `dialstat ab` name."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from dialstat import io, mdp
from dialstat._core.columns import FEW_VALUES
from dialstat._core.errors import Option, OptionError
from dialstat.cli._output import read

_ROLES = ("dialogue", "action", "reward", "outcome", "user", "order", "ended", "propensity")


def read_log(
    args: Namespace,
    features: dict[str, str],
    *,
    bins: Any = None,
    all_features: bool = False,
    raw: bool = False,
) -> mdp.Log:
    """`features` has the option that names each. With `all_features`, any column may be one.

    They are `raw` for a tree, which cuts numbers itself, and else each value is a state.
    """
    metrics = args.metrics
    roles = {role: getattr(args, role) for role in _ROLES if getattr(args, role)}
    if args.one_step:
        del roles["dialogue"]
    if not (args.outcome or args.reward):
        roles["reward"] = "reward"
    binned = dict.fromkeys(bins if isinstance(bins, dict) else (), "bins")
    wanted = {name: role for role, name in roles.items()} | dict.fromkeys(args.context, "context")
    wanted |= features | binned | dict.fromkeys(args.categorical, "categorical")
    wanted |= dict.fromkeys(metrics, "metrics") | ({} if args.by is None else {args.by: "by"})
    try:
        table = read(args, wanted, others=True)  # any of them may have decided the action
    except OptionError as error:
        if error.args[0] != Option("dialogue"):
            raise
        raise OptionError(
            *error.args, ". If each row is a dialogue, give ", Option("one_step")
        ) from None

    def typed(name: str) -> pd.Series:
        column = table[name]
        if name == args.ended:
            return column.text()
        if name in (roles.get("reward"), args.outcome, args.propensity, *binned, *metrics):
            return column.numbers()
        if name == args.order:
            return column.times()
        if name in (roles.get("dialogue"), args.user):
            return column.ids()
        if name == args.action:
            return column.labels()
        if name in args.categorical:
            return column.labels().astype("category")
        if name == args.by and name not in features and not all_features:
            return column.feature(exact=True)
        if name in args.context and name not in features:
            return column.values()
        if name in features or all_features:
            few = len(column.texts) <= FEW_VALUES
            if raw:  # a count with gaps stays a number, and true and false stay what they are
                few = len(column.texts) <= 2 and column.feature(exact=True).dtype == bool
            return column.feature(exact=few or not (raw or isinstance(bins, int)))
        try:
            with warnings.catch_warnings(action="ignore"):
                return column.values()
        except ValueError:  # a flaw in a column that nobody asked for must not stop the command
            return column.text()

    frame = pd.DataFrame({name: typed(name) for name in table})
    frame.attrs = table.attrs
    if args.outcome and not args.reward:
        roles["reward"] = args.outcome
    context = args.context if args.context or args.no_context else None
    options: dict[str, Any] = {role: False for role in _ROLES if getattr(args, role) is False}
    options |= {"dialogue": None} | roles
    options |= {"context": context, "assigned": args.assigned, "prior_action": args.prior_action}
    return mdp.Log(frame, **options)


def read_policy(text: str | None, log: mdp.Log) -> Any:
    """From an action's name, "logged", a saved model or a table. None is the learned policy."""
    if text in (None, "logged") or (text in log.actions.astype(str) and not Path(text).is_file()):
        return text
    if not Path(str(text)).exists():
        actions = ", ".join(log.actions.astype(str)[:12])
        raise ValueError(f"{text!r} is neither a file, 'logged', nor one of the actions {actions}")
    return io.load(str(text)) if str(text).endswith(".dialstat") else io.read_table(str(text))

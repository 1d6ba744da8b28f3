"""The options of `dialstat policy` and `dialstat ab`."""

from pathlib import Path
from typing import Any

from dialstat.cli import _options as options
from dialstat.cli._options import add_command, column_list, columns, none_for, whole

_EXAMPLES = """examples:
  dialstat policy log.csv --tree wait,topic --discount 1 --metrics seconds --report page.html
  dialstat policy log.csv --state correct,certainty --discount 0.95
  dialstat policy log.csv --state correct --compare correct,certainty --discount 0.95 --curve
  dialstat policy log.csv --state correct --policy mine.csv --discount 0.95 --diagnose
  dialstat policy log.csv --search --bins 3 --discount 0.95
"""
_AB_EXAMPLES = """examples:
  dialstat ab log.csv --action bot --control old --outcome solved
  dialstat ab log.csv --control old --context last_month --metrics seconds --report page.html
  dialstat ab clicks.csv --one-step --control A --sequential 20000
"""


def _add_log(command: Any) -> None:
    add = options.add_file(command)
    add("--action", metavar="COL", default="action", help="what the system did (default: action)")
    add("--reward", metavar="COL", help="what followed (default: reward)")
    add("--outcome", metavar="COL", help="one result for each dialogue, paid at its end")
    add("--no-outcome", **none_for("outcome", "a reward that repeats is earned in each turn"))
    add("--one-step", action="store_true", help="each row is a dialogue of its own")
    add("--user", metavar="COL", help="who spoke, where people have several dialogues")
    add("--no-user", **none_for("user", "the dialogues are independent"))
    add("--ended", metavar="COL", help="whether the dialogue finished or was cut off")
    about = "a row holds the action and reward that led to its state"
    add("--prior-action", action="store_true", help=about)
    add("--categorical", **columns("columns whose numbers are only labels"))

    add = command.add_argument_group("how the actions were chosen").add_argument
    add("--propensity", metavar="COL", help="the probability that the logged action had")
    add("--context", **columns("other columns that were known before the action"))
    add("--no-context", action="store_true", help="there are no such columns")
    about = "what kept one action (default: the largest of these that always did)"
    add("--assigned", choices=["turn", "dialogue", "user"], help=about)


def _add_guardrails(add: Any) -> None:
    add("--metrics", **columns("further results to compare, such as guardrails"))
    add("--by", metavar="COL", help="also compare within each value of this column")


def _add_report(add: Any) -> None:
    add("--report", metavar="HTML", type=Path, help="write one page for the person who decides")


def add_ab(commands: Any) -> None:
    about = "compare every arm of an experiment with its control"
    command = add_command(commands, "ab", "_ab", about, _AB_EXAMPLES)
    _add_log(command)
    add = command.add_argument_group("analysis").add_argument
    add("--control", metavar="ARM", required=True, help="the action to compare the others with")
    _add_guardrails(add)
    about = "hold however often you look; narrowest at USERS, if given, or else at 5,000"
    planned = whole(2, None, about) | {"metavar": "USERS", "default": False}
    add("--sequential", nargs="?", const=True, **planned)
    about = "a reward t turns ahead counts DISCOUNT**t (default: 1)"
    add("--discount", type=float, default=1, help=about)
    add("--level", type=float, default=0.95, help="of all the intervals together (default: 0.95)")
    add("--json", action="store_true", help="print JSON")
    _add_report(add)


def add_policy(commands: Any) -> None:
    about = "learn a policy from a log, and say how far to trust it"
    command = add_command(commands, "policy", "_policy", about, _EXAMPLES)
    _add_log(command)
    group = command.add_argument_group("analysis")
    add, either = group.add_argument, group.add_mutually_exclusive_group(required=True).add_argument
    about = "learn a rule of a few tests on these raw columns, known before the action"
    either("--tree", metavar="COLS", type=column_list, nargs="?", const=[], help=about)
    either("--state", **columns("the columns that make up the state"))
    either("--no-state", action="store_true", help="take one action everywhere")
    about = "choose the state from these columns, or from all the others"
    either("--search", metavar="COLS", type=column_list, nargs="?", const=[], help=about)
    add("--discount", type=float, required=True, help="a reward t turns ahead counts DISCOUNT**t")
    add("--max-depth", **whole(0, None, "the most tests before a tree's action (default: 3)"))
    add("--no-memory", action="store_true", help="keep a tree from testing the earlier actions")
    about = "another state to set against --state; may be repeated"
    add("--compare", metavar="[NAME=]COLS", action="append", default=[], help=about)
    add("--curve", action="store_true", help="follow the intervals as users are added")
    add("--step", **whole(1, None, "users between the curve's points (default: 20 points)"))
    add("--max-features", **whole(1, 8, "the most that --search adds (default: 8)"))
    about = "cut numeric columns at their quantiles: all with over 12 values, or those named"
    add("--bins", metavar="N|COL=N,...", type=_bins, help=about)
    about = (
        "by observed returns, or by the Markov model (default: improve; fit with a Markov --method)"
    )
    add("--learner", choices=["improve", "fit"], help=about)
    add("--allowed", metavar="FILE", help="a table of the states and the actions allowed in them")
    add("--least-count", **whole(1, None, "turns that an action needs in a state (default: 5)"))
    about = "judge this, not the learned policy: a table, a .dialstat file, an action or 'logged'"
    add("--policy", metavar="POLICY", help=about)
    add("--over", metavar="POLICY", default="logged", help="the policy to beat (default: logged)")
    add("--share", type=float, help="also judge using the policy at this share of turns, as 0.2")
    _add_guardrails(add)
    add("--diagnose", action="store_true", help="show the gain by each method, and the checks")
    about = "robust (the default), crossfit, doubly_robust, or the paper's optimistic dirichlet"
    add("--method", default="robust", help=about)
    options.add_resampling(group)

    add = options.add_output(command, "the curve, comparison, diagnosis or tree, else the draws")
    _add_report(add)
    add("--output", metavar="CSV", type=Path, help="write the policy as a table")
    add("--save", metavar="MODEL", type=Path, help="save the policy for dialstat.load")


def _bins(text: str) -> int | dict[str, int]:
    parse = whole(2, None, "")["type"]
    if "=" not in text:
        return parse(text)
    return {name: parse(n) for name, _, n in (part.rpartition("=") for part in column_list(text))}

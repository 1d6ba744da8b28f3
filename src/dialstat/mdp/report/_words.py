"""Names, figures and findings, in words that need no statistics."""

from collections.abc import Hashable, Iterable, Sequence
from math import ceil, isfinite

from dialstat._core.formatting import printable
from dialstat._core.pages import Axis
from dialstat.mdp.decisions._ab_results import ALL, Contrast
from dialstat.mdp.evaluation._interval import Interval

DESPITE = "If you can accept the side effects"
_LONGEST_NAME, _MOST_LISTED = 80, 4


def plain(name: object) -> str:
    """A user's name for something, on one line and of a bounded length."""
    text = "(missing)" if name is None else printable(name)
    return text if len(text) <= _LONGEST_NAME else f"{text[:60]}...{text[-17:]}"


def quoted(name: object) -> str:
    return f"'{plain(name)}'"


def all_plain(names: Iterable[object]) -> list[str]:
    return [plain(name) for name in names]


def all_quoted(names: Iterable[object]) -> list[str]:
    return [quoted(name) for name in names]


def listed(words: Iterable[str]) -> str:
    shown = list(words)
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED - 1 :] = [f"{len(shown) - _MOST_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def number(value: float, found: Interval, sign: str = "") -> str:
    """To the precision that an interval warrants, but never so that a bound looks like 0."""
    if not value:
        return "0"
    if not (isfinite(found.width) and 1e-6 < found.width < 1e12):
        return f"{value:{sign}z.3g}"
    text = Axis(0, 10 * found.width).text(value, sign).replace("−", "-")
    return text if text.strip("+-0.") else f"{value:{sign}.1g}"


def mean(value: float) -> str:
    """To three digits, or all that stand before the point."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:z.3g}"


def change(result: Hashable, found: Interval) -> str:
    """What a difference comes to, as the end of a sentence."""
    if found.low > 0 or found.high < 0:
        verb, size = "raises" if found.low > 0 else "lowers", number(abs(found.estimate), found)
        least, most = (number(x, found) for x in sorted(map(abs, (found.low, found.high))))
        return f"it {verb} {quoted(result)} by about {size} a dialogue (from {least} to {most})"
    if not 0 < found.width < float("inf"):
        return f"{quoted(result)} has not varied enough to tell"
    low, high = (number(x, found, "+") for x in (found.low, found.high))
    return f"it may change {quoted(result)} by anything from {low} to {high} a dialogue"


def cautions(checks: Sequence[Contrast], result: Hashable, by: Hashable | None) -> list[str]:
    """What speaks against a change that gains on the whole.

    Which way a guardrail ought to go is not known, so any move is reported.
    """
    verbs = {"lower": "lowers", "higher": "raises"}
    moves, unknown = [], []
    for check in checks:  # those of all dialogues come first
        verb, name = verbs.get(check.record()["verdict"]), quoted(check.metric)
        if check.segment == ALL and not isfinite(check.difference.width):
            unknown.append(name)
        elif verb and (verb, check.metric) != ("raises", result) and f"{verb} {name}" not in moves:
            where = f" where {quoted(by)} is {quoted(check.segment)}" * (check.segment != ALL)
            moves.append(f"{verb} {name}{where}")
    found = [f"But it {listed(moves)}."] * bool(moves)
    return found + [f"The log cannot show what it does to {listed(unknown)}."] * bool(unknown)


def notes(contrasts: Iterable[Contrast]) -> list[str]:
    """The library's own remarks, for the analyst."""
    found: list[str] = []
    for x in contrasts:
        where = f" in {quoted(x.segment)}" * (x.segment != ALL)
        found += [f"Unknown{where}: {x.refusal}."] if x.refusal else x.difference.notes
    return list(dict.fromkeys(map(printable, found)))


def finds(effect: float, result: Hashable) -> str:
    """What a test of the planned size can do."""
    return (
        f"That finds a change of {effect:g} in {quoted(result)} four times in five. Half of that "
        "change takes four times the users."
    )


def about(n: float) -> str:
    """A count, rounded up to two digits."""
    step = 10 ** max(len(str(ceil(n))) - 2, 0)
    return f"about {step * ceil(n / step):,}"

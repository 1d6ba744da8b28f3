"""One page for the person who decides."""

from collections.abc import Iterable
from contextlib import suppress
from math import isfinite, nan
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats
from dialstat._core.errors import OptionError
from dialstat._core.formatting import printable
from dialstat._core.pages import Axis, render
from dialstat.mdp._experience import Experience
from dialstat.mdp.decisions._ab_results import ALL, ABTest, Contrast
from dialstat.mdp.decisions._diagnosis import only_length
from dialstat.mdp.decisions._rollout import rollout
from dialstat.mdp.evaluation._interval import Interval
from dialstat.mdp.policy._model import PolicyModel
from dialstat.mdp.report import _words
from dialstat.mdp.report._experiment import Conclusion
from dialstat.mdp.report._guardrails import DRAWS, usual
from dialstat.mdp.report._recommend import recommend
from dialstat.mdp.report._recommendation import Judged, Recommendation

_MOST_STATES, _MOST_NOTES = 30, 12


def html_report(result: Recommendation | PolicyModel | ABTest, *, title: str | None = None) -> str:
    """A policy or an A/B test as one HTML page, for a reader who knows no statistics.

    It has the verdict, the rule, the gain with what that assumes, the guardrails and segments, and
    the next step. It needs no other file and runs no script.

    Parameters
    ----------
    result : Recommendation, PolicyModel or ABTest
        From `recommend` or `ab_test`. A model stands for its recommendation, with no guardrails.
    title : str, optional
        Of the page.

    Returns
    -------
    str
        The page.

    Examples
    --------
    >>> from dialstat import mdp
    >>> frame = pd.DataFrame({"action": ["old", "new"] * 200, "reward": [0, 1, 1, 1] * 100})
    >>> page = mdp.html_report(mdp.ab_test(mdp.Log(frame, dialogue=None), "old"))
    >>> Path("report.html").write_text(page, encoding="utf-8")  # doctest: +SKIP
    """
    if isinstance(result, PolicyModel):
        result = recommend(result, rng=0)
    if isinstance(result, ABTest):
        template, question, values = "experiment.html", "Which version is better?", _test(result)
    elif isinstance(result, Recommendation):
        template, question, values = "policy.html", "Should we switch?", _policy(result)
    else:
        raise TypeError(
            f"result must be a Recommendation, PolicyModel or ABTest, got {type(result).__name__}"
        )
    helpers = {"words": _words, "axis_of": _axis, "ALL": ALL}
    return render(__package__, template, title=title or question, **helpers, **values)


def _test(test: ABTest) -> dict[str, Any]:
    found = Conclusion(test)
    return {
        "found": found,
        "test": test,
        "result": found.leads.metric,
        "by": test.by,
        "level": test.level,
        "notes": _words.notes(test._contrasts)[:_MOST_NOTES],
    }


def _policy(found: Recommendation) -> dict[str, Any]:
    judged = found._judged
    evaluator, pair, data = judged.evaluator, judged.pair, judged.evaluator.data
    shares = {1.0: found.whole}
    if found.share < 1:
        shares = {found.share: found.gain} | shares
    elif found.rollout:
        shares[found.rollout.share] = found.rollout.gain
    old = usual(evaluator, pair[1]) if any(shares.values()) else nan
    gains = {
        share: Contrast(judged.result, ALL, None, 0, gain, old)
        for share, gain in shares.items()
        if gain
    }
    refusal, whole = found.refusal, found.model._data
    notes = [f"No verdict: {printable(refusal)}."] * (refusal is not None)
    notes += _words.notes([*gains.values(), *judged.checks])
    return {
        "found": found,
        "result": judged.result,
        "by": judged.by,
        "level": judged.level,
        "discount": evaluator.discount if data.longest > 1 else 1,
        "unit": data.assigned,
        "counts": (len(whole.turns), len(whole.start_state), whole.n_users),
        "rival": _rival(judged),
        "rule": _rule(judged, found.model),
        "remembers": pair[0].remembers,
        "learned": pair[0].learned is not None,
        "judges": data.n_users if data is not evaluator.experience.data else None,
        "gains": gains,
        "reason": refusal and _reason(refusal),
        "needs_context": isinstance(refusal, OptionError),
        "only_length": bool(found.whole) and _only_length(judged, found.whole),
        "curve": _curve(found),
        "checks": judged.checks,
        "notes": notes[:_MOST_NOTES],
    }


def _reason(refusal: ValueError) -> str:
    """Without the options that would settle it, or the state that the analyst's note names."""
    reason = printable(refusal.args[0]).partition(", above all in {")[0]
    reason = reason.partition(": ")[2] if reason.startswith("the log cannot judge") else reason
    return reason.replace("the logging policy", "the old system")


def _only_length(judged: Judged, whole: Any) -> bool:
    return only_length(judged.evaluator, judged.pair, {"robust": whole}, judged.level, DRAWS)


def _rival(judged: Judged) -> str:
    """What the page calls the old system."""
    if judged.pair[1].matrix is None:
        return "the one that made the log"
    if isinstance(judged.over, str | int | float):
        return f"always taking {_words.quoted(judged.over)}"
    return "the policy that was given as the one to beat"


def _rule(judged: Judged, own: PolicyModel) -> dict[str, Any]:
    """A tree or a table, perhaps learned `elsewhere`; neither for the logged policy."""
    policy, new = own if judged.policy is None else judged.policy, judged.pair[0]
    rule: dict[str, Any] = {
        "tree": None,
        "rows": [],
        "features": [],
        "elsewhere": False,
        "opaque": callable(policy),
    }
    if isinstance(policy, PolicyModel):
        table = {} if policy.tree else _table(policy._experience, policy._policy.matrix, False)
        return rule | table | {"tree": policy.tree, "elsewhere": new.learned is None}
    if new.matrix is None:
        return rule
    return rule | _table(judged.evaluator.experience, new.matrix, callable(policy))


def _table(experience: Experience, matrix: Floats, pooled: bool) -> dict[str, Any]:
    """The most visited states' values, actions and shares; or, `pooled`, one row for them all."""
    states, visits = experience.states, experience.data.visits / experience.data.visits.sum()
    seen, actions = np.flatnonzero(visits), experience.actions.tolist()

    def taken(chances: Floats) -> dict[Any, float]:
        return {actions[a]: chances[a] for a in np.flatnonzero(chances)}

    if pooled or (matrix[seen] == matrix[seen[0]]).all():
        return {"rows": [([], taken(visits @ matrix), 1.0)], "n_states": 1}
    shown = np.sort(seen[np.argsort(-visits[seen], kind="stable")[:_MOST_STATES]])
    rows = [(map(_value, states.describe(s).values()), taken(matrix[s]), visits[s]) for s in shown]
    return {"rows": rows, "features": states.names, "n_states": len(seen)}


def _value(value: Any) -> Any:
    """A bin, in words."""
    if not isinstance(value, pd.Interval):
        return value
    ends = {"over": value.left, "up to": value.right}
    return ", ".join(f"{word} {end:g}" for word, end in ends.items() if isfinite(end)) or "any"


def _curve(found: Recommendation) -> dict[str, Any] | None:
    """The gain against the share, where that is not simply in proportion."""
    judged, step = found._judged, found.rollout
    data, (new, old) = judged.evaluator.data, judged.pair
    if data.decisions.longest == 1 or new.matrix is None or old.matrix is not None:
        return None
    with suppress(ValueError):  # the log cannot judge even a share
        step = step or rollout(judged.evaluator, new, judged.level, DRAWS)
    if step is None or min(step.gains) == 1:
        return None
    gains = dict(step.gains)
    if found.share < 1 and found.gain and found.gain.exact:
        gains[found.share] = found.gain
    return {
        "gains": dict(sorted(gains.items())),
        "x": Axis(0, max(gains)),
        "y": _axis(gains.values()),
    }


def _axis(intervals: Iterable[Interval]) -> Axis:
    """It spans 0, and every bound that is finite."""
    return Axis.over([0, *(end for x in intervals if isfinite(x.width) for end in (x.low, x.high))])

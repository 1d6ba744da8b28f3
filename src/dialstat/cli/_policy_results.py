"""What `dialstat policy` found: as lines and tables, as JSON, and as a picture."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from dialstat import mdp
from dialstat._core.formatting import bracket
from dialstat.cli._policy_analysis import Analysis, Judged

_STATES_SHOWN = 30

Parts = Iterator[str | pd.DataFrame]


def lines(found: Analysis) -> Parts:
    log, args = found.log, found.args
    yield (
        f"{log.n_transitions:,} transitions, {log.n_dialogues:,} dialogues, "
        f"{log.n_users:,} users, {len(log.actions)} actions; discount {found.model.discount:g}"
    )
    yield from (f"The actions were {log.design}.", "", *_policy(found), "")
    rival = "the logged policy" if args.over == "logged" else args.over
    yield f"Expected cumulative reward   {_shown(found.interval)}"
    yield f"{'Gain over ' + rival:27}  {_shown(found.gain)}"
    if found.in_sample_ecr is not None:
        whose = "" if args.learner == "fit" else "  (of the policy of --learner fit)"
        yield f"In-sample ECR (optimistic)   {found.in_sample_ecr:.4g}{whose}"
    yield from dict.fromkeys([*found.gain.interval.remarks, *_notes(found)])
    yield from _recommended(found)
    if found.diagnosis:
        choices = found.diagnosis.choices.nlargest(2 * _STATES_SHOWN, "count").sort_index()
        yield from ("", *repr(found.diagnosis).splitlines(), "", choices)
    if found.comparison:
        yield from ("", _compared(found.comparison))
    if found.curve:
        points = found.curve.to_frame()
        points["shown"] = [bracket(point) for point in points.itertuples()]
        wide = points.pivot(index="users", columns="features", values="shown")[list(found.sets)]
        yield from ("", wide.reset_index(allow_duplicates=True))
        for name, size in found.crossovers().items():
            yield f"{name} leads from {size} users on." if size else f"{name} has no lasting lead."


def _policy(found: Analysis) -> Parts:
    table = found.model.policy
    if found.selection:
        steps = found.selection.to_frame()
        yield from (steps if len(steps) else "The search found no feature that helps.", "")
    if found.args.policy is not None:
        yield f"Policy: {found.args.policy}"
    elif (rule := found.model.rule) is not None:
        yield from (rule if len(table) > 1 else f"Always {rule}").splitlines()
    else:
        yield table.nlargest(_STATES_SHOWN, "visits").sort_index()
        if len(table) > _STATES_SHOWN:
            yield f"The most visited of {len(table):,} states; --output writes them all."


def _recommended(found: Analysis) -> Parts:
    if (advice := found.recommendation) is None:
        return
    if advice.rollout and found.args.share is None:
        yield advice.rollout.verdict
    if found.args.method != "robust":  # whose gain may say otherwise
        return
    if found.args.share is not None:
        yield advice.verdict
    if len(checks := advice.to_frame()):
        known = checks["verdict"] != "unknown"
        changes = checks.rename(columns={"difference": "estimate"}).itertuples()
        table = checks[["metric", *["segment"] * (found.args.by is not None), "users"]].assign(
            old=checks["old_mean"].map("{:.4g}".format).where(known, "-"),
            difference=pd.Series(map(bracket, changes)).where(known, "-"),
            verdict=checks["verdict"],
        )
        level = f"{100 * found.args.level:g}% intervals that hold together"
        yield from ("", f"At a share of {advice.share:g}, with {level}", table, *advice.notes)
    yield from ("", *advice.cautions, *advice.next_steps)


def _shown(judged: Judged) -> str:
    found = judged.interval
    if not judged.known:
        return f"unknown; the Markov assumption alone would give {bracket(judged.markov)}"
    return f"{bracket(found)}  ({100 * found.level:g}%, {found.method})"


def _notes(found: Analysis) -> list[str]:
    results = [found.interval.interval, found.gain.interval, found.comparison]
    notes = [note for result in results if result for note in result.notes]
    return list(dict.fromkeys([*(f"No verdict: {why}." for why in found.refusals), *notes]))


def _compared(comparison: mdp.Comparison) -> pd.DataFrame:
    table = comparison.to_frame()
    return pd.DataFrame(
        {
            "state": table.index,
            "diffs": table["diffs"],
            "policy change": table["policy_change"].map("{:.0%}".format),
            "expected reward": map(bracket, comparison.intervals.values()),
            "difference": [
                "" if name == comparison.baseline else bracket(difference)
                for name, difference in comparison.differences.items()
            ],
            "verdict": table["verdict"],
        }
    )


def record(found: Analysis) -> dict[str, Any]:
    log, model = found.log, found.model
    record = _judged(found.interval) | {
        "in_sample_ecr": found.in_sample_ecr,
        "gain": _judged(found.gain),
        "notes": _notes(found),
        "learner": found.args.learner,
        "features": model.features,
        "discount": model.discount,
        "n_transitions": log.n_transitions,
        "n_dialogues": log.n_dialogues,
        "n_users": log.n_users,
        "design": log.design,
        "policy": model.policy,
    }
    if model.rule is not None:
        record["rule"] = model.rule
    if (advice := found.recommendation) and (step := advice.rollout):
        fields = {name: getattr(step, name) for name in ("share", "unit", "certified")}
        record["rollout"] = fields | {"gain": _interval(step.gain), "gains": step.to_frame()}
    if advice and found.args.method == "robust":
        names = ("decision", "share", "verdict", "cautions", "next_steps", "notes")
        record["recommendation"] = {name: getattr(advice, name) for name in names} | {
            "gain": advice.gain and _interval(advice.gain),
            "users_per_arm": advice.experiment and advice.experiment.per_arm,
            "differences": advice.to_frame(),
        }
    if diagnosis := found.diagnosis:
        record["diagnosis"] = {
            "gains": diagnosis.to_frame().reset_index(),
            "history": diagnosis.history.reset_index(),
            "choices": diagnosis.choices,
            "findings": diagnosis.findings,
            "effective_sample_size": diagnosis.effective_sample_size,
            "users_needed": diagnosis.users_needed,
        }
    if found.selection:
        record["search"] = found.selection.to_frame()
    if found.comparison:
        record["comparison"] = found.comparison.to_frame().reset_index()
    if found.curve:
        record |= {"curve": found.curve.to_frame(), "crossover": found.crossovers()}
    return record


def _judged(judged: Judged) -> dict[str, Any]:
    markov = judged.markov and _interval(judged.markov, basis=False)
    return _interval(judged.interval) | {"judged": judged.known, "markov": markov}


def _interval(found: mdp.Interval, basis: bool = True) -> dict[str, Any]:
    names = ["estimate", "low", "high", "level", "method"]
    names += ["exact", "adjusted_for", "added_to_state", "assumed"] * basis
    return {name: getattr(found, name) for name in names}


def draw(found: Analysis, ax: Any) -> None:
    from dialstat import plot

    if found.curve:
        leads = {name: size for name, size in found.crossovers().items() if size}
        pair = (min(leads, key=leads.__getitem__), next(iter(found.sets))) if leads else None
        plot.learning_curve(found.curve, crossover=pair, ax=ax)
    elif found.comparison:
        plot.intervals(found.comparison, ax=ax)
    elif found.diagnosis:
        plot.diagnosis(found.diagnosis, ax=ax)
    elif found.model.tree:
        plot.tree(found.model, ax=ax)
    else:
        value = found.interval
        plot.draws(value.interval if value.known else {"if Markov": value.markov}, ax=ax)

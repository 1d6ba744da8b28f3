"""`dialstat policy`: a policy, its intervals, and how it compares."""

from argparse import ArgumentTypeError, Namespace
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

import dialstat
from dialstat import mdp
from dialstat._core.errors import OptionError
from dialstat._core.formatting import bracket
from dialstat.cli._log import read_log, read_policy
from dialstat.cli._options import column_list
from dialstat.cli._output import check_outputs, show, show_json, write_plot
from dialstat.cli._parser import spelled

_MARKOV = ("crossfit", "dirichlet")
_CURVE_POINTS, _STATES_SHOWN = 20, 30

FeatureSets = dict[Any, list[str]]


def policy(args: Namespace) -> None:
    args.learner = args.learner or ("fit" if args.method in _MARKOV else "improve")
    sets = _feature_sets(args)
    inputs = [args.file, *map(Path, filter(None, [args.policy, args.over, args.allowed]))]
    check_outputs(inputs, output=args.output, save=args.save, plot=args.plot)
    named = {name: "compare" for names in sets.values() for name in names}
    named |= dict.fromkeys(args.state, "state") | dict.fromkeys(args.search or (), "search")
    log = read_log(args, named, bins=args.bins, all_features=args.search == [])
    features = None if args.search == [] else list(named)
    analysis = _Analysis(args, log, sets, features)
    if args.save:
        dialstat.save(analysis.model, args.save)
    if args.output:
        dialstat.io.write_table(analysis.model.policy, args.output)
    if args.plot:
        write_plot(args.plot, analysis.draw)
    if args.json:
        show_json(analysis.record())
    else:
        show(*analysis.report())


def _feature_sets(args: Namespace) -> FeatureSets:
    """--state, then each --compare, by name; none in a search."""
    if (args.allowed or args.least_count) and (
        args.learner == "fit" or args.compare or args.curve or args.search is not None
    ):
        raise ValueError("--allowed and --least-count go only with --state and --learner improve")
    if args.search is not None:
        if args.compare or args.curve or args.method == "dirichlet":
            raise ValueError("--search does not go with --compare, --curve or --method dirichlet")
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


class _Analysis:
    """Everything asked for, worked out once and then shown in each form."""

    def __init__(
        self, args: Namespace, log: mdp.Log, sets: FeatureSets, features: list[str] | None
    ) -> None:
        self.log, self.sets, self.args = log, sets, args
        self.selection: mdp.Selection | None = None
        self.comparison: mdp.Comparison | None = None
        self.curve: mdp.LearningCurve | None = None
        self.refusals: list[str] = []
        self.learner = args.learner
        learning: dict[str, Any] = {"discount": args.discount, "bins": args.bins}
        drawing: dict[str, Any] = {"level": args.level, "draws": args.draws, "rng": args.seed}
        options: dict[str, Any] = (
            learning | drawing | {"method": args.method, "learner": self.learner}
        )
        if sets:
            self.model = self._learn(learning)
        else:
            self.selection = mdp.select_features(
                log, features, max_features=args.max_features, n_jobs=args.jobs, **options
            )
            self.model = self.selection.model

        drawing["policy"], over = read_policy(args.policy, log), read_policy(args.over, log)
        paired = "crossfit" if args.method == "dirichlet" else args.method
        low, high = self.model.possible_returns
        self.interval = self._judged(
            partial(self.model.interval, **drawing), args.method, low, high
        )
        self.gain = self._judged(
            partial(self.model.gain, over=over, **drawing), paired, low - high, high - low
        )
        self.diagnosis = self.model.diagnose(over=over, **drawing) if args.diagnose else None
        if len(sets) > 1:
            self.comparison = self._attempt(partial(mdp.compare, log, sets, **options))
        if args.curve:
            step = args.step or -(-log.n_users // _CURVE_POINTS)
            curve = partial(mdp.learning_curve, log, sets, step=step, n_jobs=args.jobs, **options)
            self.curve = self._attempt(curve)

    @cached_property
    def in_sample_ecr(self) -> float | None:
        """The paper's figure: the most that the Markov model promises of any policy."""
        try:
            model = mdp.fit(
                self.log, self.model.features, discount=self.args.discount, bins=self.args.bins
            )
        except mdp.UnboundedError:
            return None
        return model.in_sample_ecr

    def _learn(self, learning: dict[str, Any]) -> mdp.PolicyModel:
        args = self.args
        if self.learner == "fit":
            return mdp.fit(self.log, args.state, **learning)
        if args.allowed:
            learning = learning | {"allowed": dialstat.io.read_table(args.allowed)}
        if args.least_count:
            learning = learning | {"least_count": args.least_count}
        return mdp.improve(self.log, args.state, **learning)

    def _attempt(self, call: Any) -> Any:
        """None, with the reason kept, if the log cannot answer."""
        try:
            return call()
        except (mdp.TooLittleData, OptionError) as error:
            reason = error.message(spelled) if isinstance(error, OptionError) else str(error)
            if isinstance(error, OptionError) and "context" not in reason:
                raise
            self.refusals += [reason] * (reason not in self.refusals)
            return None

    def _judged(self, call: Any, method: str, low: float, high: float) -> "_Judged":
        if interval := self._attempt(partial(call, method=method)):
            return _Judged(interval, interval.markov)
        markov = call(method="crossfit")
        possible = mdp.Interval(
            (low + high) / 2, low, high, markov.level, method, markov.samples[:0]
        )
        return _Judged(possible, markov, known=False)

    def crossovers(self) -> dict[str, int | None]:
        """For each rival of --state, the number of users from which it leads."""
        baseline, *rivals = self.sets
        return {name: self.curve.crossover(name, baseline) for name in rivals if self.curve}

    def record(self) -> dict[str, Any]:
        record = self.interval.record() | {
            "in_sample_ecr": self.in_sample_ecr,
            "gain": self.gain.record(),
            "notes": self._notes(),
            "learner": self.learner,
            "features": self.model.features,
            "discount": self.model.discount,
            "n_transitions": self.log.n_transitions,
            "n_dialogues": self.log.n_dialogues,
            "n_users": self.log.n_users,
            "design": self.log.design,
            "policy": self.model.policy,
        }
        if found := self.diagnosis:
            record["diagnosis"] = {
                "gains": found.to_frame().reset_index(),
                "history": found.history.reset_index(),
                "choices": found.choices,
                "findings": found.findings,
                "effective_sample_size": found.effective_sample_size,
                "users_needed": found.users_needed,
            }
        if self.selection:
            record["search"] = self.selection.to_frame()
        if self.comparison:
            record["comparison"] = self.comparison.to_frame().reset_index()
        if self.curve:
            record |= {"curve": self.curve.to_frame(), "crossover": self.crossovers()}
        return record

    def _notes(self) -> list[str]:
        results = [self.interval.interval, self.gain.interval, self.comparison]
        notes = [note for found in results if found for note in found.notes]
        return list(dict.fromkeys([*(f"No verdict: {why}." for why in self.refusals), *notes]))

    def report(self) -> list[str | pd.DataFrame]:
        log, table = self.log, self.model.policy
        parts = [
            f"{log.n_transitions:,} transitions, {log.n_dialogues:,} dialogues, "
            f"{log.n_users:,} users, {len(log.actions)} actions; discount {self.model.discount:g}",
            f"The actions were {log.design}.",
            "",
        ]
        if self.selection:
            steps = self.selection.to_frame()
            parts += [steps if len(steps) else "The search found no feature that helps.", ""]
        args = self.args
        if args.policy is None:
            parts.append(table.nlargest(_STATES_SHOWN, "visits").sort_index())
            if len(table) > _STATES_SHOWN:
                parts.append(
                    f"The most visited of {len(table):,} states; --output writes them all."
                )
        else:
            parts.append(f"Policy: {args.policy}")
        rival = "the logged policy" if args.over == "logged" else args.over
        parts += [
            "",
            f"Expected cumulative reward   {self.interval}",
            f"{'Gain over ' + rival:27}  {self.gain}",
        ]
        if self.in_sample_ecr is not None:
            whose = "" if self.learner == "fit" else "  (of the policy of --learner fit)"
            parts.append(f"In-sample ECR (optimistic)   {self.in_sample_ecr:.4g}{whose}")
        remarks = self.gain.interval.remarks
        parts += dict.fromkeys([*remarks, *self._notes()])
        if self.diagnosis:
            choices = self.diagnosis.choices.nlargest(2 * _STATES_SHOWN, "count").sort_index()
            parts += ["", *repr(self.diagnosis).splitlines(), "", choices]
        if self.comparison:
            parts += ["", _compared(self.comparison)]
        if self.curve:
            points = self.curve.to_frame()
            points["shown"] = [bracket(point) for point in points.itertuples()]
            wide = points.pivot(index="users", columns="features", values="shown")[list(self.sets)]
            parts += ["", wide.reset_index(allow_duplicates=True)]
            parts += [
                f"{name} leads from {size} users on." if size else f"{name} has no lasting lead."
                for name, size in self.crossovers().items()
            ]
        return parts

    def draw(self, ax: Any) -> None:
        from dialstat import plot

        if self.curve:
            leads = {name: size for name, size in self.crossovers().items() if size}
            pair = (min(leads, key=leads.__getitem__), next(iter(self.sets))) if leads else None
            plot.learning_curve(self.curve, crossover=pair, ax=ax)
        elif self.comparison:
            plot.intervals(self.comparison, ax=ax)
        elif self.diagnosis:
            plot.diagnosis(self.diagnosis, ax=ax)
        else:
            plot.draws(
                self.interval.interval
                if self.interval.known
                else {"if Markov": self.interval.markov},
                ax=ax,
            )


@dataclass(frozen=True)
class _Judged:
    """An interval, or if that is not `known` all that is possible; and the Markov one."""

    interval: mdp.Interval
    markov: Any
    known: bool = True

    def record(self) -> dict[str, Any]:
        fields = ("estimate", "low", "high", "level", "method")
        own, markov = (
            {f: getattr(x, f, None) for f in fields} for x in (self.interval, self.markov)
        )
        basis = ("exact", "adjusted_for", "added_to_state", "assumed")
        own |= {name: getattr(self.interval, name) for name in basis}
        return own | {"judged": self.known, "markov": self.markov and markov}

    def __str__(self) -> str:
        if not self.known:
            return f"unknown; the Markov assumption alone would give {bracket(self.markov)}"
        return f"{bracket(self.interval)}  ({100 * self.interval.level:g}%, {self.interval.method})"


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

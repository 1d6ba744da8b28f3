"""Which state features give the better policy."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from dialstat._core.arrays import Seed
from dialstat._core.checks import choice, generator
from dialstat._core.columns import suggestion
from dialstat.mdp._experience import Experience
from dialstat.mdp.evaluation import Evaluator
from dialstat.mdp.evaluation._interval import Interval, check_level
from dialstat.mdp.learning._tabular import Learner, learner_named
from dialstat.mdp.log._columns import column_names
from dialstat.mdp.log._states import Bins, Coding, Features
from dialstat.mdp.log._table import Log
from dialstat.mdp.policy._candidates import learned
from dialstat.mdp.policy._model import PolicyModel

FeatureSets = Mapping[Hashable, Features]


@dataclass(frozen=True, eq=False)
class Codings:
    """Named feature sets, and their union, coded once for a log and any part of it."""

    own: dict[Hashable, Coding]
    union: Coding
    bins: Bins

    @classmethod
    def of(cls, log: Log, feature_sets: FeatureSets, bins: Bins) -> "Codings":
        own = {
            name: Coding.of(log, features, bins, f"feature_sets[{name!r}]")
            for name, features in named_sets(feature_sets).items()
        }
        return cls(own, reduce(Coding.joined, own.values()), bins)


def named_sets(feature_sets: FeatureSets) -> dict[Hashable, list[Hashable]]:
    if not isinstance(feature_sets, Mapping) or not feature_sets:
        raise ValueError("feature_sets must map at least one name to a list of columns")
    return {name: column_names(names, "feature_sets") for name, names in feature_sets.items()}


def known(name: Hashable, sets: Mapping[Hashable, object], argument: str) -> Hashable:
    if name not in sets:
        raise ValueError(f"{argument}: no feature set is named {name!r}; {suggestion(name, sets)}")
    return name


class Rivals:
    """A policy learned on each feature set, all evaluated on the union of the features."""

    def __init__(
        self,
        log: Log,
        codings: Codings,
        learner: Learner,
        discount: float,
        rng: Seed,
        n_threads: int | None,
    ) -> None:
        log = log._with_context(codings.union.states.names)
        self.models = {
            name: learner(Experience.of(log, coding, codings.bins), discount)
            for name, coding in codings.own.items()
        }
        union = Experience.of(log, codings.union)
        self.evaluator = Evaluator.of(union, discount, rng, n_threads)
        self.candidates = {
            name: learned(model._policy, model._experience, union)
            for name, model in self.models.items()
        }

    def interval(
        self, name: Hashable, method: str, evaluate_on: str, level: float, draws: int
    ) -> Interval:
        evaluator, candidates = self.evaluator, [self.candidates[name]]
        if choice("evaluate_on", evaluate_on, "union", "own") == "own":
            own = self.models[name]._evaluator([None], (), evaluator.rng, evaluator.n_threads)
            evaluator, candidates = own
        return evaluator.interval_or_range(method, level, draws, *candidates)

    def difference(
        self, name: Hashable, rival: Hashable, method: str, level: float, draws: int
    ) -> Interval:
        method = "crossfit" if method == "dirichlet" else method  # the paper has no paired interval
        if name == rival:
            return Interval.of(np.zeros(draws), level, method)
        pair = self.candidates[name], self.candidates[rival]
        return self.evaluator.interval_or_range(method, level, draws, *pair)

    def changes(self, name: Hashable, rival: Hashable) -> tuple[int, float]:
        """In how many of the pair's joint states they act unlike, and on what share of visits."""
        unlike = np.any(self.candidates[name].matrix != self.candidates[rival].matrix, axis=1)
        states, visits = self.evaluator.states, self.evaluator.data.visits
        features = {*self.models[name].features, *self.models[rival].features}
        joint = states.table[unlike & (visits > 0)][:, [n in features for n in states.names]]
        return len(np.unique(joint, axis=0)), float(visits[unlike].sum() / visits.sum())


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Feature sets side by side, as `compare` returns them.

    Attributes
    ----------
    baseline : hashable
        The name of the set against which the others are compared.
    discount : float
        The discount of the values.
    models : dict of PolicyModel
        Each set's policy. This mapping and those below go by the sets' names.
    intervals : dict of Interval
        Each policy's expected cumulative reward.
    differences : dict of Interval
        Each policy's value less the baseline's. These hold together at the level asked for, so
        with several sets each has a higher `level`.
    diffs : dict of int
        The number of states in which the action is not the baseline's.
    policy_change : dict of float
        The share of the log's turns that fall in those states.
    """

    baseline: Hashable
    discount: float
    models: dict[Hashable, PolicyModel]
    intervals: dict[Hashable, Interval]
    differences: dict[Hashable, Interval]
    diffs: dict[Hashable, int]
    policy_change: dict[Hashable, float]

    def to_frame(self) -> pd.DataFrame:
        """The comparison as a table.

        Returns
        -------
        DataFrame
            A row for each set. `verdict` is by the paired difference, and `paper_verdict` by bounds
            that do not overlap the baseline's. Each is "better", "worse", "undecided" or
            "baseline".
        """
        base, rows = self.intervals[self.baseline], {}
        for name, interval in self.intervals.items():
            paired, itself = self.differences[name], name == self.baseline
            rows[name] = {
                "states": len(self.models[name]._experience.listed),
                "diffs": self.diffs[name],
                "policy_change": self.policy_change[name],
                "in_sample_ecr": self.models[name].in_sample_ecr,
                "estimate": interval.estimate,
                "low": interval.low,
                "high": interval.high,
                "width": interval.width,
                "paper_verdict": _verdict(
                    interval.low - base.high, interval.high - base.low, itself
                ),
                "difference": paired.estimate,
                "difference_low": paired.low,
                "difference_high": paired.high,
                "verdict": _verdict(paired.low, paired.high, itself),
            }
        names = pd.Index(list(rows), name="features", tupleize_cols=False)
        return pd.DataFrame(list(rows.values()), names)

    @property
    def notes(self) -> list[str]:
        """What qualifies any of the intervals."""
        found = [*self.intervals.values(), *self.differences.values()]
        return list(dict.fromkeys(note for interval in found for note in interval.notes))

    def __repr__(self) -> str:
        base = self.intervals[self.baseline]
        return (
            f"Comparison at discount {self.discount:g}, {100 * base.level:g}% {base.method} "
            f"intervals\n{self.to_frame().to_string(float_format='{:.4g}'.format)}"
        ) + "".join(f"\n{note}" for note in self.notes)


def _verdict(low: float, high: float, baseline: bool) -> str:
    return "baseline" if baseline else "better" if low > 0 else "worse" if high < 0 else "undecided"


def compare(
    log: Log,
    feature_sets: FeatureSets,
    *,
    discount: float,
    baseline: Hashable | None = None,
    level: float = 0.95,
    draws: int = 1000,
    method: str = "robust",
    learner: str = "improve",
    evaluate_on: str = "union",
    bins: Bins = None,
    rng: Seed = None,
    n_threads: int | None = None,
) -> Comparison:
    """Learn a policy on each feature set, and compare each with a baseline.

    Parameters
    ----------
    log : Log
        The dialogues.
    feature_sets : dict
        Maps a name of your choice to the columns that make up the state.
    discount : float
        From 0 to 1. A reward t turns ahead counts ``discount ** t``.
    baseline : hashable, optional
        The name of the set to compare with; by default the first.
    level : float, default 0.95
        The confidence level.
    draws : int, default 1000
        The number of random draws behind each interval.
    method : str, default "robust"
        As for `PolicyModel.interval`. With "dirichlet", differences are by "crossfit".
    learner : {"improve", "fit"}, default "improve"
        The function that learns each policy.
    evaluate_on : {"union", "own"}, default "union"
        A model that lacks a feature which matters also misjudges its own policy, so by default
        every policy is evaluated on the union of the sets. The paper's way is "own", with
        `method="dirichlet"`.
    bins : int or dict, optional
        How to cut numeric features, as for `fit`.
    rng : int or Generator, optional
        The seed of the draws.
    n_threads : int, optional
        The most threads to use. The result does not depend on it.

    Returns
    -------
    Comparison
        Where the log cannot judge a policy, its interval is all that is possible, and says why.

    Examples
    --------
    >>> from dialstat import datasets, mdp
    >>> log = mdp.Log(datasets.tutoring().simulate(300, dialogues_per_user=5, rng=0))
    >>> sets = {"none": [], "correct": ["correct"]}
    >>> mdp.compare(log, sets, discount=0.98, rng=0).to_frame()["states"].to_dict()
    {'none': 1, 'correct': 2}
    """
    check_level(level, draws)
    codings = Codings.of(log, feature_sets, bins)
    names = list(codings.own)
    baseline = names[0] if baseline is None else known(baseline, codings.own, "baseline")
    rivals = Rivals(log, codings, learner_named(learner), discount, generator(rng), n_threads)
    n_rivals = max(len(names) - 1, 1)
    joint_level = 1 - (1 - level) / n_rivals
    changes = {name: rivals.changes(name, baseline) for name in names}
    return Comparison(
        baseline,
        discount,
        rivals.models,
        {name: rivals.interval(name, method, evaluate_on, level, draws) for name in names},
        {
            name: rivals.difference(name, baseline, method, joint_level, draws * n_rivals)
            for name in names
        },
        {name: diffs for name, (diffs, _) in changes.items()},
        {name: share for name, (_, share) in changes.items()},
    )

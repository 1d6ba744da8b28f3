"""The library calls that the options of `dialstat policy` ask for."""

from argparse import Namespace
from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import dialstat
from dialstat import mdp
from dialstat._core.errors import OptionError
from dialstat.cli._log import read_policy
from dialstat.cli._parser import spelled

_CURVE_POINTS = 20

FeatureSets = dict[Any, list[str]]


class Judged(NamedTuple):
    """An interval, or if that is not `known` all that is possible; and the Markov one."""

    interval: mdp.Interval
    markov: Any
    known: bool = True


class Analysis:
    """Everything asked for, worked out once. A search or a tree chooses among the `features`."""

    def __init__(
        self, args: Namespace, log: mdp.Log, sets: FeatureSets, features: Sequence[Hashable]
    ) -> None:
        self.log, self.sets, self.args, self.features = log, sets, args, features
        self.selection: mdp.Selection | None = None
        self.recommendation: mdp.Recommendation | None = None
        self.comparison: mdp.Comparison | None = None
        self.curve: mdp.LearningCurve | None = None
        self.refusals: list[str] = []
        drawing: dict[str, Any] = {"level": args.level, "draws": args.draws, "rng": args.seed}
        options = drawing | {x: vars(args)[x] for x in ("discount", "bins", "method", "learner")}
        if args.search is None:
            self.model = self._learn()
        else:
            self.selection = mdp.select_features(
                log, features, max_features=args.max_features, n_jobs=args.jobs, **options
            )
            self.model = self.selection.model
        self._judge(drawing | {"policy": read_policy(args.policy, log)})
        if len(sets) > 1:
            self.comparison = self._attempt(partial(mdp.compare, log, sets, **options))
        if args.curve:
            step = args.step or -(-log.n_users // _CURVE_POINTS)
            curve = partial(mdp.learning_curve, log, sets, step=step, n_jobs=args.jobs, **options)
            self.curve = self._attempt(curve)

    @cached_property
    def in_sample_ecr(self) -> float | None:
        """The paper's figure: the most that the Markov model promises of any policy."""
        if self.args.tree is not None:
            return None
        try:
            model = mdp.fit(
                self.log, self.model.features, discount=self.args.discount, bins=self.args.bins
            )
        except mdp.UnboundedError:
            return None
        return model.in_sample_ecr

    def crossovers(self) -> dict[str, int | None]:
        """For each rival of --state, the number of users from which it leads."""
        baseline, *rivals = self.sets
        return {name: self.curve.crossover(name, baseline) for name in rivals if self.curve}

    def _learn(self) -> mdp.PolicyModel:
        args = self.args
        if args.learner == "fit":
            return mdp.fit(self.log, args.state, discount=args.discount, bins=args.bins)
        given = {x: vars(args)[x] for x in ("discount", "bins", "least_count", "max_depth")}
        given = {name: value for name, value in given.items() if value is not None}
        if args.allowed:
            given["allowed"] = dialstat.io.read_table(args.allowed)
        if args.learner == "tree":
            return mdp.policy_tree(self.log, self.features, memory=not args.no_memory, **given)
        return mdp.improve(self.log, args.state, **given)

    def _judge(self, drawing: dict[str, Any]) -> None:
        args, model = self.args, self.model
        pair = drawing | {"over": read_policy(args.over, self.log)}
        recommend = partial(
            mdp.recommend, model, metrics=args.metrics, by=args.by, share=args.share, **pair
        )
        paired = "crossfit" if args.method == "dirichlet" else args.method
        if args.method == "robust":
            self.recommendation = recommend()
            model, gain = self.recommendation.model, self.recommendation.whole
            self._refuse(self.recommendation.refusal)
        else:
            gain = self._attempt(partial(model.gain, method=paired, **pair))
            if gain is None or gain.undecided:
                self.recommendation = recommend()
        value = self._attempt(partial(model.interval, method=args.method, **drawing))
        low, high = model.possible_returns
        self.interval = _judged(value, partial(model.interval, **drawing), args.method, low, high)
        self.gain = _judged(gain, partial(model.gain, **pair), paired, low - high, high - low)
        self.diagnosis = model.diagnose(**pair) if args.diagnose else None

    def _attempt(self, call: Any) -> Any:
        """None, with the reason kept, if the log cannot answer."""
        try:
            return call()
        except (mdp.TooLittleData, OptionError) as error:
            self._refuse(error)
            return None

    def _refuse(self, error: ValueError | None) -> None:
        if error is None:
            return
        reason = error.message(spelled) if isinstance(error, OptionError) else str(error)
        if isinstance(error, OptionError) and "context" not in reason:
            raise error
        self.refusals += [reason] * (reason not in self.refusals)


def _judged(found: mdp.Interval | None, call: Any, method: str, low: float, high: float) -> Judged:
    if found:
        return Judged(found, found.markov)
    markov = call(method="crossfit")
    possible = mdp.Interval((low + high) / 2, low, high, markov.level, method, markov.samples[:0])
    return Judged(possible, markov, known=False)

"""A learned policy, and what can be said of its worth."""

from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Seed
from dialstat.mdp._experience import Experience
from dialstat.mdp.decisions._diagnosis import Diagnosis, diagnose
from dialstat.mdp.decisions._rollout import Rollout, rollout
from dialstat.mdp.evaluation import Candidate, Evaluator, Learners
from dialstat.mdp.evaluation._interval import Interval, bounds, check_level
from dialstat.mdp.evaluation.methods import crossfit
from dialstat.mdp.log._states import Features
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.policy._acting import Acting
from dialstat.mdp.policy._candidates import Candidates
from dialstat.mdp.policy._saved import from_fields, to_fields
from dialstat.mdp.policy._tabular import Policy


class PolicyModel(Acting):
    """A learned policy, with the data that taught it.

    Make one with `policy_tree`, `improve`, `fit` or `from_counts`.

    Parameters
    ----------
    policy, experience : object
        The policy and its coded data, as those functions build them.

    Attributes
    ----------
    discount : float
        The discount with which it was learned, and is judged.
    actions : Index
        The distinct logged actions.
    """

    def __init__(self, policy: Policy, experience: Experience) -> None:
        self._policy, self._experience = policy, experience
        self.discount, self.actions = policy.discount, policy.actions

    @property
    def policy(self) -> pd.DataFrame:
        """A row for each state or leaf: what it is, its action, in-sample value and visits."""
        listed, solution = self._experience.listed, self._policy.solution
        chosen, visits = solution.policy[listed], self._data.visits[listed]
        return self._policy.states.to_frame(
            listed,
            action=chosen.astype(int) if chosen.min() < 0 else self.actions[chosen],
            value=solution.values[listed],
            visits=visits if (visits % 1).any() else visits.astype(np.int64),
        )

    @property
    def in_sample_ecr(self) -> float:
        """The expected cumulative reward by the counts that chose the policy. It is optimistic."""
        return self._data.expected(self._policy.solution.values)

    @property
    def possible_returns(self) -> tuple[float, float]:
        """The least and the most that the logged rewards allow, in the longest logged dialogue."""
        longest = np.inf if self._data.turn is None else self._data.longest
        return self._data.possible_returns(self.discount, longest)

    def interval(
        self,
        *,
        level: float = 0.95,
        draws: int = 1000,
        method: str | None = None,
        policy: Any = None,
        extra_features: Features = (),
        propensity_model: Any = None,
        outcome_model: Any = None,
        rng: Seed = None,
        n_threads: int | None = None,
    ) -> Interval:
        """A confidence interval for a policy's expected cumulative reward.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.
        draws : int, default 1000
            The number of random draws behind the interval.
        method : {"robust", "crossfit", "dirichlet", "doubly_robust"}, optional
            "robust", the default for a log, does not take the state to be Markov or the logged
            actions to be random. It is the exact "doubly_robust" where the log's design allows,
            and otherwise extrapolates. "crossfit", the default for bare counts, takes both, and is
            narrower. "dirichlet", the method of Tetreault, Bohus and Litman, also judges the policy
            by the counts that chose it.
        policy : object, optional
            The learned policy by default. Otherwise "logged"; another model; one action; a table
            like `policy`, with a `probability` column if stochastic; an array that lines up with
            that table; or a function or mapping from a state to an action or to
            {action: probability}. A function gets raw values, and may read any column. The policy
            must have been fixed without looking at this log, unless it is a model learned from
            this log, or this model's own table with or without edits.
        extra_features : column names, optional
            Columns that the policy ignores but that bear on what happens next.
        propensity_model, outcome_model : scikit-learn estimator, optional
            A classifier of the logged action, and a regressor of the return, in place of the
            defaults. Each is cross-fitted by user. Only the exact estimate has an outcome model.
        rng : int or Generator, optional
            The seed of the draws, and of those estimators' folds.
        n_threads : int, optional
            The most threads to use. The result does not depend on it.

        Returns
        -------
        Interval
            For the mean, over dialogues, of the discounted sum of rewards.

        Raises
        ------
        TooLittleData
            If the log cannot judge the policy. The message says where and why.

        Examples
        --------
        >>> from dialstat import datasets, mdp
        >>> world = datasets.world("markov")
        >>> log = mdp.Log(world.simulate(500, rng=0))
        >>> model = mdp.improve(log, ["state"], discount=world.discount)
        >>> found = model.interval(rng=0)
        >>> found.low < world.value(model) < found.high
        True
        """
        check_level(level, draws)
        evaluator, candidates = self._evaluator(
            [policy], extra_features, rng, n_threads, Learners(propensity_model, outcome_model)
        )
        return evaluator.beside_markov(method, level, draws, *candidates)

    def gain(
        self,
        *,
        level: float = 0.95,
        draws: int = 1000,
        method: str | None = None,
        policy: Any = None,
        over: Any = "logged",
        share: float = 1,
        extra_features: Features = (),
        propensity_model: Any = None,
        outcome_model: Any = None,
        rng: Seed = None,
        n_threads: int | None = None,
    ) -> Interval:
        """A confidence interval for how much more one policy earns than another.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.
        draws : int, default 1000
            The number of random draws behind the interval.
        method : str, optional
            As for `interval`.
        policy : object, optional
            The policy to judge, as for `interval`; by default the learned one.
        over : object, default "logged"
            The policy to beat, in any form that `policy` takes.
        share : float, default 1
            Use `policy` at a random share of turns, and the old system at the rest. Where the log
            gave each dialogue or user one action, it is a share of those. A small share is exact.
        extra_features : column names, optional
            Columns that the policy ignores but that bear on what happens next.
        propensity_model, outcome_model : scikit-learn estimator, optional
            As for `interval`.
        rng : int or Generator, optional
            The seed of the draws, and of those estimators' folds.
        n_threads : int, optional
            The most threads to use. The result does not depend on it.

        Returns
        -------
        Interval
            It is paired, so the noise that both policies share cancels. If `low` is above 0,
            `policy` is the better one.

        Examples
        --------
        >>> from dialstat import datasets, mdp
        >>> log = mdp.Log(datasets.world("patience").simulate(2000, rng=0))
        >>> mdp.improve(log, ["noisy"], discount=1).gain(rng=0).low > 0
        True
        """
        check_level(level, draws)
        learners = Learners(propensity_model, outcome_model)
        evaluator, (new, old) = self._evaluator(
            [policy, over], extra_features, rng, n_threads, learners
        )
        new = evaluator.at_share(new, share, method)
        return evaluator.beside_markov(method, level, draws, new, old)

    def rollout(
        self,
        *,
        level: float = 0.95,
        policy: Any = None,
        rng: Seed = None,
        n_threads: int | None = None,
    ) -> Rollout:
        """The largest share of turns at which this log shows, exactly, that the policy gains.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.
        policy : object, optional
            The policy to roll out, as for `interval`; by default the learned one.
        rng : int or Generator, optional
            The result does not depend on it.
        n_threads : int, optional
            The most threads to use. The result does not depend on it.

        Returns
        -------
        Rollout
            Its `share` and `gain`. Take the step only if it is `certified`.

        Examples
        --------
        >>> from dialstat import datasets, mdp
        >>> log = mdp.Log(datasets.world("novelty").simulate(2000, rng=0))
        >>> mdp.policy_tree(log, ["stuck"], discount=1).rollout().certified
        True
        """
        check_level(level, 10**8)
        evaluator, (candidate,) = self._evaluator([policy], (), rng, n_threads)
        return rollout(evaluator, candidate, level, 1000)

    def state_intervals(
        self,
        *,
        level: float = 0.95,
        draws: int = 1000,
        method: str | None = None,
        policy: Any = None,
        rng: Seed = None,
        n_threads: int | None = None,
    ) -> pd.DataFrame:
        """An interval for each state's value, each at `level` on its own.

        A state's value is what the policy earns if it takes over at one of the log's turns there.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.
        draws : int, default 1000
            The number of random draws behind the intervals.
        method : str, optional
            As for `interval`.
        policy : object, optional
            The policy to judge, as for `interval`; by default the learned one.
        rng : int or Generator, optional
            The seed of the draws.
        n_threads : int, optional
            The most threads to use. The result does not depend on it.

        Returns
        -------
        DataFrame
            A row for each state: its features, estimate, low and high.
        """
        check_level(level, draws)
        evaluator, candidates = self._evaluator([policy], (), rng, n_threads)
        if evaluator.experience is not self._experience:
            raise ValueError(
                f"policy goes by more than the states of {self.features}: ask for its gain"
            )
        found = evaluator.sample(method, draws, *candidates, by_state=True)
        listed = self._experience.listed
        low, median, high = bounds(found.samples, level)[:, listed]
        estimate = median if found.estimate is None else found.estimate[listed]
        return self._policy.states.to_frame(listed, estimate=estimate, low=low, high=high)

    def diagnose(
        self,
        *,
        level: float = 0.95,
        draws: int = 1000,
        policy: Any = None,
        over: Any = "logged",
        rng: Seed = None,
        n_threads: int | None = None,
    ) -> Diagnosis:
        """The gain by each method, with the checks that say which of them to believe.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.
        draws : int, default 1000
            The number of random draws behind each interval.
        policy, over : object, optional
            The policy to judge and the one to beat, as for `gain`.
        rng : int or Generator, optional
            The seed of the draws.
        n_threads : int, optional
            The most threads to use. The result does not depend on it.

        Returns
        -------
        Diagnosis
            Print it, or pass it to `dialstat.plot.diagnosis`.
        """
        check_level(level, draws)
        evaluator, candidates = self._evaluator([policy, over], (), rng, n_threads)
        return diagnose(evaluator, candidates, level, draws)

    def uncertainty(self, *, rng: Seed = None, n_threads: int | None = None) -> pd.DataFrame:
        """Where more turns would narrow the Markov interval most.

        Parameters
        ----------
        rng : int or Generator, optional
            For bare counts, the seed of the folds.
        n_threads : int, optional
            The most threads to use. The result does not depend on it.

        Returns
        -------
        DataFrame
            (state, action) rows by their `share` of the variance, largest first. Shares are to
            first order, and treat the steps as independent.
        """
        evaluator, (candidate,) = self._evaluator([None], (), rng, n_threads)
        evaluator.require_users(crossfit.LEAST_USERS)
        with evaluator.states.naming_loops():
            variance = crossfit.row_variances(evaluator, candidate)
        rows = np.flatnonzero(self._data.counts)
        rows = rows[np.argsort(-variance[rows], kind="stable")]
        return evaluator.states.to_frame(
            rows // len(self.actions),
            action=self.actions[rows % len(self.actions)],
            count=self._data.counts.ravel()[rows].astype(np.int64),
            share=variance[rows] / max(variance.sum(), 1e-300),
        )

    def to_dict(self) -> dict[str, Any]:
        """The fields that `dialstat.save` writes.

        Returns
        -------
        dict
            The policy and its coded steps, but not the log's other columns.
        """
        return to_fields(self._policy, self._experience)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "PolicyModel":
        """Rebuild a model.

        Parameters
        ----------
        fields : dict
            As `to_dict` gives them.

        Returns
        -------
        PolicyModel
            It gives the same intervals, but cannot take `extra_features`.
        """
        return cls(*from_fields(fields))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds what a saved file does, and so none of the log's other columns."""
        return self.from_dict, (self.to_dict(),)

    def __deepcopy__(self, memo: Any) -> "PolicyModel":
        return self.__copy__()

    def __copy__(self) -> "PolicyModel":
        return PolicyModel(self._policy, self._experience)

    def __repr__(self) -> str:
        if self.rule is not None:
            return self.rule
        return (
            f"PolicyModel(features={self.features}, discount={self.discount:g}, "
            f"{len(self._experience.listed)} states, {len(self.actions)} actions; "
            "call interval() for its expected reward)"
        )

    @property
    def _data(self) -> Transitions:
        return self._experience.data

    def _evaluator(
        self,
        policies: list[Any],
        extra_features: Features,
        rng: Seed,
        n_threads: int | None,
        learners: Learners | None = None,
    ) -> tuple[Evaluator, list[Candidate]]:
        models = [self if policy is None else _owner(policy) for policy in policies]
        others = [(m._policy, m._experience) if isinstance(m, PolicyModel) else m for m in models]
        found = Candidates((self._policy, self._experience), others, extra_features)
        evaluator = Evaluator.of(
            found.experience, self.discount, rng, n_threads, found.all, learners
        )
        return evaluator, found.all


def _owner(policy: Any) -> Any:
    """A model's `act` stands for the model."""
    return policy.__self__ if getattr(policy, "__func__", None) is Acting.act else policy

"""Policies judged on one log, on one set of states, with one set of folds."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from dialstat._core.arrays import Flags, Floats, Indices, Seed
from dialstat._core.checks import generator, real
from dialstat.kernels import UnboundedError
from dialstat.mdp._experience import Experience
from dialstat.mdp.evaluation import _folds, _targets
from dialstat.mdp.evaluation._draws import Draws
from dialstat.mdp.evaluation._folds import CrossFitting, Support
from dialstat.mdp.evaluation._interval import Interval
from dialstat.mdp.evaluation._markov_test import markov_tests
from dialstat.mdp.evaluation._nuisances import Learners, Nuisances, Supported
from dialstat.mdp.evaluation._targets import NoOverlap, Target, TooLittleData
from dialstat.mdp.evaluation.methods import method_named
from dialstat.mdp.log._states import States
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.policy._tabular import Policy


@dataclass(frozen=True, eq=False)
class Learned:
    """A policy with the log that taught it. `projection` leads from finer states to its own."""

    policy: Policy
    experience: Experience
    projection: Indices | slice


@dataclass(frozen=True, eq=False)
class Candidate:
    """A policy as (S, A) probabilities on the evaluator's states; None for the logging policy.

    It was fixed in advance, or else `learned` from this log, except in any states `edited` since.
    It acts at a random `share` of the decisions, and may be a tree that `remembers` its actions.
    """

    matrix: Floats | None
    learned: Learned | None = None
    edited: Flags | None = None
    share: float = 1
    remembers: bool = False

    @property
    def chose_by_returns(self) -> bool:
        return self.learned is not None and self.learned.policy.eligible is not None

    def on(self, projection: Indices) -> "Candidate":
        """For finer states, each of which projects to one of the present ones."""
        matrix = None if self.matrix is None else self.matrix[projection]
        edited = None if self.edited is None else self.edited[projection]
        if (learned := self.learned) is not None:
            own: Indices = np.arange(len(learned.policy.states), dtype=np.intp)[learned.projection]
            learned = Learned(learned.policy, learned.experience, own.take(projection))
        return replace(self, matrix=matrix, learned=learned, edited=edited)


@dataclass(frozen=True, eq=False)
class Evaluator:
    """After a search for features, `data` holds only the users whom the search did not see."""

    experience: Experience
    data: Transitions
    discount: float
    rng: np.random.Generator
    n_threads: int | None
    nuisances: Nuisances
    cross_fitting: CrossFitting

    @classmethod
    def of(
        cls,
        experience: Experience,
        discount: float,
        rng: Seed,
        n_threads: int | None,
        candidates: Sequence[Candidate] = (),
        learners: Learners | None = None,
    ) -> Self:
        data, rng, users, judged = experience.data, generator(rng), None, None
        judges = [c.learned.policy.judges for c in candidates if c.learned]
        if searched := [users for users in judges if users is not None]:
            users = reduce(np.logical_and, searched)
            judged, data = users[data.steps.user], data.of_users(users)
        nuisances = Nuisances(experience, data, users, discount, learners or Learners(), rng)
        cross_fitting = CrossFitting(experience.data, judged, rng, n_threads)
        return cls(experience, data, discount, rng, n_threads, nuisances, cross_fitting)

    @property
    def states(self) -> States:
        return self.experience.states

    def on(
        self, data: Transitions, projection: Indices, candidates: Sequence[Candidate]
    ) -> tuple["Evaluator", list[Candidate]]:
        """The same steps as `data` has them, on states that each project to one of the present."""
        states = replace(self.states, table=self.states.table[projection])
        experience = Experience(data, states, self.experience.actions, None, self.nuisances.logging)
        evaluator = Evaluator.of(experience, self.discount, self.rng, self.n_threads)
        moved = [candidate.on(projection) for candidate in candidates]
        return replace(evaluator, cross_fitting=self.cross_fitting), moved

    def default(self, method: str | None) -> str:
        return ("crossfit" if self.data.turn is None else "robust") if method is None else method

    def at_share(self, candidate: Candidate, share: float, method: str | None) -> Candidate:
        if (share := real("share", share, 0, 1)) == 0:
            return Candidate(None)
        if share < 1 and self.default(method) not in ("robust", "doubly_robust"):
            raise ValueError(
                "share needs a log's dialogues, and method='robust' or 'doubly_robust'"
            )
        return replace(candidate, share=share)

    def interval(
        self, method: str | None, level: float, draws: int, *candidates: Candidate
    ) -> Interval:
        """For one policy's value, or for the first's less the second's."""
        method = self.default(method)
        paired, reward = len(candidates) == 2, self.data.steps.reward
        found = self.sample(method, draws, *candidates).interval(level, method, paired=paired)
        # Two policies that act alike differ by a rounding error, which must not pass for a finding.
        if paired and max(-found.low, found.high) <= 1e-12 * max(reward.max(), -reward.min()):
            return replace(found, estimate=0.0, low=0.0, high=0.0)
        return found

    def beside_markov(
        self, method: str | None, level: float, draws: int, *candidates: Candidate
    ) -> Interval:
        """As `interval`. A robust one also gets the Markov interval, and the test of that."""
        found = self.interval(method, level, draws, *candidates)
        if self.default(method) == "robust" and candidates[0].share == 1:
            with suppress(TooLittleData, UnboundedError):
                markov = self.interval("crossfit", level, draws, *candidates)
                p_value = min(markov_tests(self.experience, self.discount)["p_value"], default=None)
                return replace(found, markov=markov, markov_p_value=p_value)
        return found

    def interval_or_range(
        self, method: str | None, level: float, draws: int, *candidates: Candidate
    ) -> Interval:
        """As `beside_markov`; where the log cannot judge, all that is possible, with the reason."""
        try:
            return self.beside_markov(method, level, draws, *candidates)
        except NoOverlap as error:
            low, high = self.possible(len(candidates), self.data.longest)
            samples, notes = np.linspace(low, high, draws), (str(error),)
            return Interval(
                (low + high) / 2, low, high, level, self.default(method), samples, notes
            )

    def sample(
        self, method: str | None, draws: int, *candidates: Candidate, by_state: bool = False
    ) -> Draws:
        module = method_named(self.default(method))
        self.require_users(module.LEAST_USERS)
        with self.states.naming_loops():
            return module.sample(self, candidates, draws, by_state)

    def require_users(self, least: int) -> None:
        if self.data.n_users is not None and self.data.n_users < least:
            raise TooLittleData(
                f"an interval needs at least {least} users (dialogues, if there is no user "
                f"column) to see how they differ, but the log has {self.data.n_users}"
            )

    def possible(self, n_candidates: int, horizon: float) -> tuple[float, float]:
        """The range of one policy's value, or of the difference of two."""
        low, high = self.experience.data.possible_returns(self.discount, horizon)
        return (low, high) if n_candidates == 1 else (low - high, high - low)

    def targets(self, candidates: Sequence[Candidate]) -> Supported:
        """The candidates on the log's decisions, under each model of the logging policy."""
        return self.nuisances.supported([self._target(candidate) for candidate in candidates])

    def _target(self, candidate: Candidate) -> Target:
        data, target = self.data, Target(candidate.matrix, share=candidate.share)
        if candidate.matrix is None:
            return target
        if candidate.learned is None or candidate.edited is not None:
            _targets.require_tried(data.decisions, self.states, candidate.matrix, self.discount)
        if data.has_arms:
            turns = _targets.turns_off_the_arm(data, self.states, candidate.matrix, self.discount)
            target = replace(target, unsupported_turns=turns)
        if candidate.learned is None:
            return target
        support = self.support(candidate)
        target = replace(target, optimism=support.optimism)
        if not support.doubt.any():
            return target
        held_out = support.at(data.turns == 0).held_out if data.has_arms else support.held_out
        return replace(
            target, held_out=held_out, doubt=support.doubt, by_returns=candidate.chose_by_returns
        )

    def contenders(self, candidates: Sequence[Candidate]) -> int | None:
        """Among how many arms the learned candidates were picked; None unless each is one arm."""
        if self.data.assigned == "turn":
            return None
        counts = [
            _folds.contenders(c.learned.experience, self.discount) for c in candidates if c.learned
        ]
        return None if None in counts else math.prod(filter(None, counts))

    def support(self, candidate: Candidate) -> Support:
        """What the steps of `by_user` say of a policy."""
        if (learned := candidate.learned) is None:
            return _folds.fixed_support(self.by_user, self.within_the_log(candidate))
        found = self.cross_fitting.support(learned.policy, learned.experience)
        found = found.on(learned.projection)
        if candidate.edited is None:
            return found
        return found.edited(self.by_user, self.within_the_log(candidate), candidate.edited)

    @property
    def by_user(self) -> Transitions:
        """The data, with pseudo-users if they are bare counts."""
        return self.cross_fitting.pseudo_users if self.data.start_user is None else self.data

    def within_the_log(self, candidate: Candidate) -> Floats:
        """Where a policy's action was never tried, act as logged; refuse if that is often."""
        data = self.data
        if candidate.matrix is None:
            return data.logged
        if candidate.learned is None or candidate.edited is not None:
            _targets.require_tried(data, self.states, candidate.matrix, self.discount)
        return data.as_logged_if_untried(candidate.matrix)

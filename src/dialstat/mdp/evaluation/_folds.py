"""Which steps speak for a policy. Those of a learned one are held out from its learning."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dialstat import kernels
from dialstat._core.arrays import Codes, Flags, Floats, Indices
from dialstat._core.memo import memoised
from dialstat.kernels import TabularMDP
from dialstat.mdp._experience import Experience
from dialstat.mdp.evaluation._targets import TooLittleData
from dialstat.mdp.learning._advantages import advantages_of
from dialstat.mdp.log._chains import at_steps, row_sums, sums, with_few_rewards
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.policy._tabular import Policy

N_FOLDS = 5
N_SPLITS = 6
N_PSEUDO_USERS = N_FOLDS * N_SPLITS
LEAST_COUNTS = 10
# An action gap of fewer standard errors than the first is a toss-up; of the second, sure.
TOSS_UP, SURE = 2.5, 4.5


@dataclass(frozen=True, eq=False)
class Support:
    """What the steps say of a policy.

    Attributes
    ----------
    step_weight : how far each step follows the policy, from 0 to 1
    doubt : (S,) how far noise may have made each state's choice, from 0 to 1
    held_out : for a learned policy, the probability of each step's action under the policies that
        were learned without its user
    optimism : for a tree, in place of that, by how much the log flatters its value
    """

    step_weight: Floats
    doubt: Floats
    held_out: Floats | None = None
    optimism: float = 0

    def on(self, projection: Indices | slice) -> "Support":
        """For finer states, each of which projects to one of the present ones."""
        return replace(self, doubt=self.doubt[projection])

    def at(self, steps: Flags) -> "Support":
        held_out = None if self.held_out is None else self.held_out[steps]
        return replace(self, step_weight=self.step_weight[steps], held_out=held_out)

    def edited(self, data: Transitions, policy: Floats, states: Flags) -> "Support":
        """With a fixed policy's support in the states flagged."""
        own, held_out = states.take(data.steps.state), self.held_out
        return Support(
            np.where(own, fixed_support(data, policy).step_weight, self.step_weight),
            self.doubt * ~states,
            None if held_out is None else np.where(own, at_steps(data.steps, policy), held_out),
            self.optimism,
        )


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """One set of folds of the `whole` data's users, on which learned policies are learned again.

    After a search for features, only the steps flagged as `judged` are spoken for.
    """

    whole: Transitions
    judged: Flags | None
    rng: np.random.Generator
    n_threads: int | None

    @cached_property
    def pseudo_users(self) -> Transitions:
        """Bare counts, shared out."""
        if (total := self.whole.visits.sum()) < LEAST_COUNTS:
            raise TooLittleData(
                f"the default interval needs at least {LEAST_COUNTS} transitions, "
                f"but counts add up to {total:g}"
            )
        return with_pseudo_users(self.whole, self.rng)

    @cached_property
    def _folds(self) -> Codes:
        bare = self.whole.turn is None
        return draw_folds(N_PSEUDO_USERS, self.rng) if bare else folds_of(self.whole)

    @memoised
    def support(self, policy: Policy, taught_by: Experience) -> Support:
        if self.whole.turn is None:
            taught_by = replace(taught_by, data=self.pseudo_users)
        found = learned_support(taught_by, policy, self._folds, self.n_threads)
        return found if self.judged is None else found.at(self.judged)


def draw_folds(n_users: int, rng: np.random.Generator) -> Codes:
    folds = np.empty((N_SPLITS, n_users), dtype=np.intp)  # NumPy shuffles this type fastest
    folds[:] = np.arange(n_users) % N_FOLDS
    return rng.permuted(folds, axis=1, out=folds).astype(np.int32)


def folds_of(data: Transitions) -> Codes:
    """(splits, users) folds that depend on what users did, and not on their numbers or a seed."""
    steps, turn = data.steps, data.turns
    moves = pd.util.hash_array(steps.row.astype(np.int64) * (data.longest + 1) + turn) >> 32
    assert data.start_user is not None
    n_users = int(data.start_user.max()) + 1
    keys = [sums(data.users, x, n_users) for x in (steps.reward, moves.astype(np.float64))]
    return draw_folds(n_users, np.random.default_rng(0))[:, np.lexsort(keys).argsort()]


def fixed_support(data: Transitions, policy: Floats) -> Support:
    """Thin each state's steps until their actions are in the policy's proportions."""
    odds = policy / np.where(data.counts > 0, data.counts, np.inf)
    odds /= np.maximum(odds.max(axis=1, keepdims=True), 1e-300)
    return Support(at_steps(data.steps, odds), np.zeros(len(odds)))


def learned_support(
    experience: Experience, policy: Policy, folds: Codes, n_threads: int | None
) -> Support:
    """Keep the steps that follow a policy learned without their user."""
    data = experience.data
    if (known := policy.held_out) is not None:
        return Support(known.follows.astype(np.float64), known.doubt, optimism=known.optimism)
    if policy.eligible is None:
        grouped = with_few_rewards(data, policy.discount).steps
        follows = kernels.cross_fit(grouped, folds, discount=policy.discount, n_threads=n_threads)
        gaps = action_gaps(data, policy)
    else:
        advantages = advantages_of(experience, policy.discount)
        follows = advantages.follows_held_out(policy.eligible, folds)
        gaps = advantages.choose(policy.eligible)[1]
    if data.turn is not None:
        gaps = gaps * np.sqrt(data.decisions.independence)
    return Support(follows, doubt_of(gaps), follows)


def doubt_of(gaps: Floats) -> Floats:
    """From the lead of each choice, in standard errors."""
    return np.clip((SURE - gaps) / (SURE - TOSS_UP), 0, 1)


def contenders(experience: Experience, discount: float) -> int | None:
    """If a policy makes but one choice, how many actions might have won it."""
    advantages = advantages_of(experience, discount)
    if advantages.n_choices > 1:
        return None
    state = experience.data.visits.argmax()
    worth, variance = (x[state, advantages.counts[state] > 0] for x in advantages.observed())
    errors = np.sqrt((variance + variance[worth.argmax()]) / experience.data.decisions.independence)
    return int(np.count_nonzero(worth.max() - worth <= SURE * errors))


def action_gaps(data: Transitions, policy: Policy) -> Floats:
    """By how many standard errors each state's action beats its nearest rival."""
    outcomes = data.steps if data.has_many_rewards else data.outcomes
    errors = kernels.td_errors(outcomes, policy.solution.values, discount=policy.discount)
    errors /= max(abs(errors).max(), 1e-300)
    sums, squares = (row_sums(outcomes, outcomes.weight * x) for x in (errors, errors**2))
    n, spread = np.maximum(data.counts, 1), squares.sum(axis=1, keepdims=True)
    # One more step, as varied as the whole state, keeps a row of like outcomes honest.
    variance = (np.maximum(squares - sums**2 / n, 0) + spread / n.sum(axis=1)[:, None]) / n**2
    variance += (variance * policy.matrix).sum(axis=1, keepdims=True) + 1e-300
    rival = (data.counts > 0) & (policy.matrix == 0) & (spread > 0)
    return np.where(rival, -sums / n / np.sqrt(variance), np.inf).min(axis=1)


def with_pseudo_users(data: Transitions, rng: np.random.Generator) -> Transitions:
    """Share bare counts at random among pseudo-users, so that they can be split into folds."""
    steps, n = data.outcomes, N_PSEUDO_USERS
    if (steps.weight % 1).any() or steps.weight.max() > 2**53:
        raise ValueError(
            "counts must be whole numbers for method='crossfit', which splits them into folds. "
            "For fractional counts, use method='dirichlet'"
        )
    counts = steps.weight.astype(np.int64)
    few, many = np.flatnonzero(counts <= n), np.flatnonzero(counts > n)
    singly = np.repeat(few, counts[few])
    source = np.concatenate([singly, np.repeat(many, n)])
    user = np.concatenate([rng.integers(n, size=len(singly)), np.arange(len(many) * n) % n])
    shared_out = rng.multinomial(counts[many], np.full(n, 1 / n))
    weight = np.concatenate([np.ones(len(singly)), shared_out.ravel()], dtype=np.float64)
    source, user, weight = source[weight > 0], user[weight > 0].astype(np.int32), weight[weight > 0]
    state, action, onward = steps.state[source], steps.action[source], steps.next_state[source]
    shared = TabularMDP(
        steps.n_states, steps.n_actions, state, action, onward, steps.reward[source], weight, user
    )
    return replace(data, steps=shared)

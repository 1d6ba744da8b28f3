"""The chain of the steps that speak for a policy, and its value in models drawn around it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import lgmres, spsolve

from dialstat import kernels
from dialstat.kernels import TabularMDP
from dialstat.kernels._checks import Floats
from dialstat.mdp._evidence import Evidence, Support

PSEUDO_COUNT = 1.0
# Resampling users understates the spread of a row with few observations, by about this many.
SMALL_SAMPLE = 5.0


def pseudo_counts(evidence: Evidence) -> Floats:
    """For each step, its part of one pseudo-count in its state, spread over all the actions."""
    steps = evidence.steps
    return steps.weight * (PSEUDO_COUNT / np.maximum(evidence.visits, 1e-300)).take(steps.state)


def pooled_chain(evidence: Evidence, kept: Floats) -> TabularMDP:
    steps = evidence.steps
    weight = kept * steps.weight + pseudo_counts(evidence)
    return replace(steps, n_actions=1, action=np.zeros_like(steps.action), weight=weight)


def chain_values(chain: TabularMDP, discount: float) -> Floats:
    return kernels.evaluate_policy(chain, np.ones((chain.n_states, 1)), discount=discount)


def occupancy(chain: TabularMDP, start: Floats, discount: float) -> Floats:
    """The expected discounted number of visits to each state."""
    n, onward = chain.n_states, chain.next_state >= 0
    chance = chain.weight / np.maximum(chain.totals()[chain.state, 0], 1e-300)
    arrivals = sparse.csc_array(
        (chance[onward], (chain.next_state[onward], chain.state[onward])), shape=(n, n)
    )
    equations = sparse.eye_array(n, format="csc") - min(discount, 1 - 1e-9) * arrivals
    # Shares need few digits, and elimination fills in on large, well-mixed graphs.
    return spsolve(equations, start) if n <= 2000 else lgmres(equations, start, rtol=1e-6)[0]


def row_variances(evidence: Evidence, support: Support, discount: float) -> Floats:
    """Each (state, action) row's part of the variance of the pooled chain's value."""
    steps, chain = evidence.steps, pooled_chain(evidence, support.kept)
    values, totals = chain_values(chain, discount), chain.totals()[:, 0]
    leverage = occupancy(chain, evidence.start, discount) ** 2 / np.maximum(
        totals * (totals + 1), 1
    )
    leverage *= 1 + extra_variance(evidence, [support])
    surprise = evidence.returns(values, discount) - values[steps.state]
    variance = leverage[steps.state] * chain.weight * surprise**2
    return np.bincount(steps.row, variance, evidence.counts.size)


def pooled_draws(
    evidence: Evidence,
    supports: Sequence[Support],
    *,
    discount: float,
    draws: int,
    by_state: bool = False,
    rng: np.random.Generator,
    n_threads: int | None,
) -> Floats:
    """Draw the value of one policy, or the first's less the second's: (draws,) or (draws, S)."""
    chain, n = _weighted_steps(evidence, supports), evidence.steps.n_states
    # Part 0 is what every policy keeps; parts 1 and 2 are what only one of a pair does.
    parts = np.array([[1.0]] if len(supports) == 1 else [[1.0, 1, 0], [1, 0, 1]])
    sampled_start = evidence.start_user is not None
    # Sampled starts are steps out of one more state, which the discount must not wipe out.
    discount = max(discount, 1e-12)
    start = np.append(np.zeros(n), 1 / discount) if sampled_start else np.append(evidence.start, 0)
    values = kernels.sample_policy_values(
        chain,
        np.repeat(parts[:, None], n + 1, axis=1),
        draws,
        discount=discount,
        start=None if by_state else start,
        reweight_users=sampled_start,
        pooled=True,
        rng=rng,
        n_threads=n_threads,
    )
    samples = values[0] if len(supports) == 1 else values[0] - values[1]
    return _widened(samples[:, :n] if by_state else samples, evidence.n_users)


def extra_variance(evidence: Evidence, supports: Sequence[Support]) -> Floats:
    """By what share each state's variance exceeds that of independent observations.

    Where the choice of action is luck, the folds' policies share their data, which doubles it.
    """
    steps, extra = evidence.steps, np.zeros(evidence.steps.n_states)
    for support in supports:
        kept = np.bincount(steps.state, support.kept * steps.weight, steps.n_states)
        doubt = np.bincount(steps.state, support.doubt * steps.weight, steps.n_states)
        doubt /= np.maximum(evidence.visits, 1e-300)
        extra = np.maximum(extra, np.maximum(doubt, SMALL_SAMPLE / np.maximum(kept, SMALL_SAMPLE)))
    return extra


def _weighted_steps(evidence: Evidence, supports: Sequence[Support]) -> TabularMDP:
    steps, extra = evidence.steps, extra_variance(evidence, supports)
    n = steps.n_states
    # Reweighting users gives the variance once, and the Dirichlet draw adds the extra. Bare
    # counts have no users, so there the draw gives both.
    scale = 1 / (extra if evidence.start_user is not None else 1 + extra)
    step_scale = scale.take(steps.state)
    shares = [supports[0].kept]
    if len(supports) == 2:
        common = np.minimum(supports[0].kept, supports[1].kept)
        shares = [common, supports[0].kept - common, supports[1].kept - common]

    nobody = np.full(len(steps.state), -1, dtype=np.int32)
    users = nobody if steps.user is None else steps.user
    pieces: list[tuple[Any, ...]] = [
        (
            steps.state,
            np.zeros_like(nobody),
            steps.next_state,
            steps.reward,
            pseudo_counts(evidence) * step_scale,
            nobody,
        )
    ]
    for part, share in enumerate(shares):
        rows = np.flatnonzero(share)
        state, next_state, reward, weight, user = (
            values.take(rows)
            for values in (
                steps.state,
                steps.next_state,
                steps.reward,
                share * steps.weight * step_scale,
                users,
            )
        )
        pieces.append((state, np.full_like(state, part), next_state, reward, weight, user))
    if evidence.start_user is not None:
        first, zeros = evidence.start_state, np.zeros_like(evidence.start_state)
        weight = evidence.start_weight * max(1, len(first) / SMALL_SAMPLE)
        pieces.append((zeros + n, zeros, first, np.zeros(len(first)), weight, evidence.start_user))
    return TabularMDP(n + 1, len(shares), *map(np.concatenate, zip(*pieces, strict=True)))


def _widened(samples: Floats, n_users: int | None) -> Floats:
    """Student's correction for a spread judged from few users, kept within what was drawn."""
    if n_users is None:
        return samples
    factor = special.stdtrit(n_users - 1, 0.975) / special.ndtri(0.975)
    factor *= np.sqrt((n_users + 1) / (n_users - 1))
    centre = samples.mean(axis=0)
    return np.clip(centre + factor * (samples - centre), samples.min(axis=0), samples.max(axis=0))

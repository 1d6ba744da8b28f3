"""The chain of the steps that speak for a policy, and its value in models drawn around it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import lgmres, spsolve

from dialstat import kernels
from dialstat.kernels import TabularMDP
from dialstat.kernels._checks import Codes, Floats
from dialstat.mdp._evidence import Evidence, Support, sums
from dialstat.mdp._interval import bounds

PSEUDO_COUNT = 0.8
# Resampling users understates the spread of a row with few observations, by about this many.
SMALL_SAMPLE = 5.0
# The pull of each kind of pseudo-count is a bias common to all states. So each kind is one more
# user, whose weight varies from draw to draw in all states together.
NOBODY, PRIOR, HOPE, FIRST_USER = -1, 0, 1, 2


def pooled_chain(evidence: Evidence, kept: Floats | float) -> TabularMDP:
    """The kept steps, and in each state a pseudo-count spread over the steps of all actions."""
    steps = evidence.steps
    shares = kept + (PSEUDO_COUNT / np.maximum(evidence.visits, 1e-300)).take(evidence.state)
    return replace(
        steps, n_actions=1, action=np.zeros_like(steps.action), weight=shares * steps.weight
    )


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
    chain = pooled_chain(evidence, support.kept)
    totals = chain.totals()[:, 0]
    leverage = occupancy(chain, evidence.start, discount) ** 2 / np.maximum(
        totals * (totals + 1), 1
    )
    leverage *= 1 + _extra_variance(evidence, [support], evidence.by_state(support.kept))
    variance = leverage[evidence.state] * chain.weight * _surprises(evidence, chain, discount) ** 2
    return sums(evidence.row, variance, evidence.counts.size)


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
    chain, n = _weighted_steps(evidence, supports, discount), evidence.steps.n_states
    # Part 0 is what every policy keeps; parts 1 and 2 are what only one of a pair does.
    parts = np.array([[1.0]] if len(supports) == 1 else [[1.0, 1, 0], [1, 0, 1]])
    # A log's starts are steps out of one more state, which the discount must not wipe out.
    discount = max(discount, 1e-12)
    bare = evidence.start_user is None
    start = np.append(evidence.start, 0) if bare else np.append(np.zeros(n), 1 / discount)
    values = kernels.sample_policy_values(
        chain,
        np.repeat(parts[:, None], n + 1, axis=1),
        draws,
        discount=discount,
        start=None if by_state else start,
        reweight_users=True,
        pooled=True,
        rng=rng,
        n_threads=n_threads,
    )
    samples = values[0] if len(supports) == 1 else values[0] - values[1]
    return _widened(samples[:, :n] if by_state else samples, evidence.n_users)


def _weighted_steps(evidence: Evidence, supports: Sequence[Support], discount: float) -> TabularMDP:
    steps, n, bare = evidence.steps, evidence.steps.n_states, evidence.start_user is None
    n_kept = np.minimum.reduce([evidence.by_state(support.kept) for support in supports])
    # Reweighting users gives the variance once, and the Dirichlet draw adds the extra. Bare
    # counts have no users, so there the draw gives both.
    scale = 1 / (_extra_variance(evidence, supports, n_kept) + bare)
    weight = steps.weight * scale.take(evidence.state)
    pieces = []

    def add(part: int, shares: Floats, user: Codes | int) -> None:
        rows = (shares > 0).nonzero()[0]
        state = steps.state.take(rows)
        pieces.append((
            state,
            np.full_like(state, part),
            steps.next_state.take(rows),
            steps.reward.take(rows),
            (shares * weight).take(rows),
            np.full_like(state, user) if isinstance(user, int) else user.take(rows),
        ))  # fmt: skip

    def add_in_parts(shares: list[Floats], user: Codes | int) -> None:
        common = np.minimum(shares[0], shares[-1])
        add(0, common, user)
        for part, share in enumerate(shares if len(shares) > 1 else [], start=1):
            add(part, share - common, user)

    prior = _pseudo_counts(evidence, n_kept, discount) / np.maximum(evidence.visits, 1e-300)
    add(0, prior.take(evidence.state), PRIOR)
    add_in_parts([0 * s.kept if s.hoped is None else s.hoped for s in supports], HOPE)
    users = NOBODY if bare or steps.user is None else steps.user + np.int32(FIRST_USER)
    add_in_parts([support.kept for support in supports], users)
    if evidence.start_user is not None:
        first, zeros = evidence.start_state, np.zeros_like(evidence.start_state)
        starts = evidence.start_weight * max(1, len(first) / SMALL_SAMPLE)
        user = evidence.start_user + np.int32(FIRST_USER)
        pieces.append((zeros + n, zeros, first, np.zeros(len(first)), starts, user))
    n_parts = 1 if len(supports) == 1 else 3
    return TabularMDP(n + 1, n_parts, *map(np.concatenate, zip(*pieces, strict=True)))


def _extra_variance(evidence: Evidence, supports: Sequence[Support], n_kept: Floats) -> Floats:
    """By what share each state's variance exceeds what resampling the users shows.

    Where the choice of action is luck, the folds' policies share their data, which doubles it.
    """
    extra = SMALL_SAMPLE / np.maximum(n_kept, SMALL_SAMPLE)
    for doubt in (support.doubt for support in supports if support.doubt is not None):
        extra = np.maximum(extra, evidence.by_state(doubt) / np.maximum(evidence.visits, 1e-300))
    return extra


def _pseudo_counts(evidence: Evidence, n_kept: Floats, discount: float) -> Floats:
    """More where rare outcomes make the spread and the kept steps are too few to show them.

    A state's kurtosis is about the number of steps between such outcomes.
    """
    surprises = _surprises(evidence, pooled_chain(evidence, 1), discount)
    squares = (surprises / max(abs(surprises).max(), 1e-300)) ** 2
    # What is only rounding has no kurtosis worth the name.
    spread = evidence.by_state(squares) + 1e-20
    kurtosis = np.maximum(evidence.visits * evidence.by_state(squares**2) / spread**2, 1)
    return PSEUDO_COUNT * np.maximum(1, kurtosis / 2.5 / (1 + (n_kept / (3 * kurtosis)) ** 2))


def _surprises(evidence: Evidence, chain: TabularMDP, discount: float) -> Floats:
    """How much more each step returns than its state is worth in the chain."""
    values = chain_values(chain, discount)
    return evidence.returns(values, discount) - values.take(evidence.state)


def _widened(samples: Floats, n_users: int | None) -> Floats:
    """Student's correction for a spread judged from few users, kept within what was drawn."""
    if n_users is None:
        return samples
    factor = special.stdtrit(n_users - 1, 0.975) / special.ndtri(0.975)
    factor *= np.sqrt((n_users + 1) / (n_users - 1))
    least, centre, most = bounds(samples, 1)
    return np.clip(centre + factor * (samples - centre), least, most)

"""The Markov interval: pool the steps that speak for a policy, and draw models around them.

docs/methods.md has the equations, and bench/ablation.py shows what each constant buys.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from dialstat import kernels
from dialstat._core.arrays import Codes, Flags, Floats
from dialstat.kernels import TabularMDP
from dialstat.mdp.evaluation._draws import Draws, evenly
from dialstat.mdp.evaluation._evaluator import Candidate, Evaluator
from dialstat.mdp.evaluation._folds import Support
from dialstat.mdp.evaluation.methods._unseen import unseen_outcome
from dialstat.mdp.log._chains import (
    PSEUDO_COUNT,
    as_chain,
    chain_values,
    occupancy,
    pooled_values,
    pooled_weights,
    row_sums,
    state_sums,
    with_few_rewards,
)
from dialstat.mdp.log._table import END
from dialstat.mdp.log._transitions import Transitions

LEAST_USERS = 5
# What a toss-up adds to the variance of a value, and to that of a difference.
CHOICE_VARIANCE = 0.75, 1.5
# The pseudo-count's pull is a bias common to all states. So it is one more user, whose weight
# varies from draw to draw in all states together.
NOBODY, PRIOR, FIRST_USER = -1, 0, 1
MOST_CLUSTERS = 512  # groups of users, which show the spread to within 3%, as 1,000 draws do
NO_EXTRA = 0.01  # the Dirichlet draw cannot be switched off, only made slight
FEW_WAYS_OUT = 4
# A state's steps come in parts: what every policy keeps, what only the first or the second of a
# pair does, and a way to stop with nothing.
COMMON, REST, N_PARTS = 0, 3, 4

Part = tuple[Codes, Codes, Codes, Floats, Floats, Codes]


def sample(
    evaluator: Evaluator, candidates: Sequence[Candidate], draws: int, by_state: bool
) -> Draws:
    samples = _pooled_draws(evaluator, candidates, draws, by_state)
    samples = samples + unseen_outcome(evaluator, candidates, samples)
    low, high = evaluator.possible(len(candidates), evaluator.data.visits.sum())
    if by_state and not evaluator.data.visits.all():  # ends are worth 0
        low, high = min(low, 0), max(high, 0)
    return Draws(np.clip(samples, low, high))


def row_variances(evaluator: Evaluator, candidate: Candidate) -> Floats:
    """Each (state, action) row's part in the variance of the pooled chain's value, up to scale."""
    support, data, discount = evaluator.support(candidate), evaluator.by_user, evaluator.discount
    weight = pooled_weights(data, support.step_weight)
    pooled = replace(data, steps=replace(data.steps, weight=weight))
    leverage = occupancy(pooled, pooled.logged, discount) ** 2 * (1 + support.doubt)
    leverage /= np.maximum(pooled.visits * (pooled.visits + 1), 1)
    errors = kernels.td_errors(
        data.steps, pooled_values(data, support.step_weight, discount), discount=discount
    )
    squares = weight * (errors / max(abs(errors).max(), 1e-300)) ** 2
    return (leverage[:, None] * row_sums(data.steps, squares)).ravel()


def _pooled_draws(
    evaluator: Evaluator, candidates: Sequence[Candidate], draws: int, by_state: bool
) -> Floats:
    """Draw the value of one policy, or the first's less the second's: (draws,) or (draws, S)."""
    discount, rng = evaluator.discount, evaluator.rng
    supports = [evaluator.support(candidate) for candidate in candidates]
    data = with_few_rewards(evaluator.by_user, discount)
    extra, n = _extra(data, supports), data.steps.n_states
    model = _pooled_model(data, supports, extra, discount, rng)
    policies = _policies(data, supports, extra, discount)
    # A log's starts are steps out of one more state, which the discount must not wipe out.
    discount = max(discount, 1e-12)
    bare = data.start_user is None
    start = np.append(data.start, 0) if bare else np.append(np.zeros(n), 1 / discount)
    values = kernels.sample_policy_values(
        model,
        policies,
        draws,
        discount=discount,
        start=None if by_state else start,
        reweight_users=True,
        pooled=True,
        rng=rng,
        n_threads=evaluator.n_threads,
    )
    if len(values) > len(supports):
        values[: len(supports), ::2] = values[len(supports) :, ::2]
    samples = values[0] if len(supports) == 1 else values[0] - values[1]
    return _widened(samples[:, :n] if by_state else samples, data.n_users)


def _policies(
    data: Transitions, supports: Sequence[Support], extra: Floats, discount: float
) -> Floats:
    """Which parts of each state's steps each policy takes.

    Undiscounted, steps that only ever loop with no reward cannot show whether the loop has a way
    out. Then the policies come twice, and the second time they rest in such loops for ever.
    """
    taken = np.zeros((len(supports), data.steps.n_states + 1, N_PARTS))
    for p in range(len(supports)):
        taken[p, :, COMMON] = taken[p, :, COMMON + 1 + p] = 1
    if discount < 1:
        return taken
    idle = np.array([_idle(data.steps, s.step_weight) for s in supports])
    taken[:, :-1, REST] = ~idle * _ways_out(data, supports) / extra[:-1]
    if not idle.any():
        return taken
    resting = taken.copy()
    resting[:, :-1][idle] = np.arange(N_PARTS) == REST
    return np.concatenate([taken, resting])


def _idle(steps: TabularMDP, weight: Floats) -> Flags:
    """The states from which the weighted steps never lead to a reward, an end or the unknown."""
    known = np.append(state_sums(steps, weight) > 0, False)
    stops = (steps.reward != 0) | ~known.take(steps.next_state)
    onward = np.where(stops, END, steps.next_state)
    chain = as_chain(replace(steps, next_state=onward, reward=1.0 * stops), weight)
    return known[:-1] & (chain_values(chain, 1) < 1e-9)


def _ways_out(data: Transitions, supports: Sequence[Support]) -> Floats:
    """(policies, S) weights of ending, for states that loop and that few steps leave.

    Those few are often drawn as none, and then one rare state would swamp the draw. So there the
    pseudo-count also ends the dialogue, as often as the log's steps do.
    """
    steps, stays = data.steps, data.steps.next_state == data.steps.state
    staying, leaving = (
        np.array([state_sums(steps, s.step_weight * steps.weight * own) for s in supports])
        for own in (stays, ~stays)
    )
    ends = ~data.goes_on(steps.next_state)
    weight = PSEUDO_COUNT * np.average(ends, weights=steps.weight)
    return weight * ((staying > 0) & (leaving < FEW_WAYS_OUT))


def _extra(data: Transitions, supports: Sequence[Support]) -> Floats:
    """The variance that the Dirichlet draw adds in each state, as a share of the ordinary one.

    Reweighting users gives the variance once. Where the choice of action is a toss-up, the folds'
    policies share their data, which adds more. Bare counts have no users, so the draw gives both.
    """
    doubt = np.maximum.reduce([support.doubt for support in supports])
    extra = doubt * CHOICE_VARIANCE[len(supports) - 1] + (data.start_user is None)
    return np.maximum(np.append(extra, 0), NO_EXTRA)


def _pooled_model(
    data: Transitions,
    supports: Sequence[Support],
    extra: Floats,
    discount: float,
    rng: np.random.Generator,
) -> TabularMDP:
    steps, n, bare = data.steps, data.steps.n_states, data.start_user is None
    weights = [support.step_weight * steps.weight for support in supports]
    sizes = np.minimum.reduce([state_sums(steps, weight) for weight in weights])
    if len(weights) == 2:
        common = np.minimum(*weights)
        weights = [common, *(np.subtract(own, common, out=own) for own in weights)]
    users = NOBODY if bare or steps.user is None else _clusters(steps.user)
    parts = [_part(data.outcomes, COMMON, _prior(data, sizes, discount, rng), PRIOR)]
    parts += [_part(steps, part, weight, users) for part, weight in enumerate(weights)]
    if data.start_user is not None:
        openings = _unpaid(np.full_like(data.start_state, n), data.start_state)
        parts.append(_part(openings, COMMON, data.start_weight, _clusters(data.start_user)))
    if discount == 1:
        acting = np.flatnonzero(data.visits).astype(np.int32)
        parts.append(_part(_unpaid(acting, np.full_like(acting, END)), REST, extra[acting], NOBODY))
    del weights
    state, part, onward, reward, weight, user = map(np.concatenate, zip(*parts, strict=True))
    del parts  # which on a large log take as much memory as the model
    weight /= extra[state]
    return TabularMDP(n + 1, N_PARTS, state, part, onward, reward, weight, user)


def _part(steps: TabularMDP, part: int, weight: Floats, user: Codes | int) -> Part:
    used = np.flatnonzero(weight > 0)
    users = np.full(len(used), user, np.int32) if isinstance(user, int) else user.take(used)
    state, onward = steps.state.take(used), steps.next_state.take(used)
    return state, np.full_like(state, part), onward, steps.reward[used], weight[used], users


def _unpaid(state: Codes, next_state: Codes) -> TabularMDP:
    zeros = np.zeros(len(state))
    return TabularMDP(0, 1, state, zeros.astype(np.int32), next_state, zeros, zeros)


def _clusters(users: Codes) -> Codes:
    return (users & np.int32(MOST_CLUSTERS - 1)) + np.int32(FIRST_USER)


def _prior(data: Transitions, sizes: Floats, discount: float, rng: np.random.Generator) -> Floats:
    """Each outcome's part of its state's pseudo-count.

    Where the state's steps outweigh it by far, a few outcomes at even intervals stand for them all.
    That adds a four-hundredth to the variance, and spares every draw most of its entries.
    """
    outcomes = data.outcomes
    wanted = np.ceil(400 * PSEUDO_COUNT**2 / (sizes + PSEUDO_COUNT))
    # Undiscounted, an outcome left out might be the only way out of a loop.
    few = (2 * wanted < np.bincount(outcomes.state, minlength=len(sizes))) & (discount < 1)
    share, atoms = (
        outcomes.weight / data.visits.take(outcomes.state),
        (wanted * few).take(outcomes.state),
    )
    hits = np.diff(np.floor(rng.uniform(0.001, 0.999) + np.cumsum(share * atoms)), prepend=0)
    return PSEUDO_COUNT * np.where(atoms > 0, hits / np.maximum(atoms, 1), share)


def _widened(samples: Floats, n_users: int | None) -> Floats:
    """Student's correction for a spread judged from few users."""
    if n_users is None:
        return samples
    # Each draw is stretched as its own quantile is, so that every level is right.
    chances = evenly(len(samples))
    normal = special.ndtri(chances)
    factors = special.stdtrit(n_users - 1, chances) / np.where(normal == 0, 1, normal)
    factor = factors.take(samples.argsort(axis=0).argsort(axis=0))
    factor *= np.sqrt((n_users + 1) / (n_users - 1))
    ordered = np.sort(samples, axis=0)
    centre, slack = np.median(ordered, axis=0), 1e-9 * (ordered[-1] - ordered[0])
    # A limit that several draws reach is a real one.
    least = np.where(ordered[1] - ordered[0] <= slack, ordered[0], -np.inf)
    most = np.where(ordered[-1] - ordered[-2] <= slack, ordered[-1], np.inf)
    return np.clip(centre + factor * (samples - centre), least, most)

"""Resampling cannot show an outcome that an action has not met yet. One more step allows for it."""

from collections.abc import Sequence

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Floats
from dialstat._core.memo import memoised
from dialstat.mdp.evaluation._evaluator import Candidate, Evaluator
from dialstat.mdp.log._chains import logged_values, occupancy, row_sums
from dialstat.mdp.log._transitions import Transitions

# Each tail gets half of the draws, so it is stretched to reach as far at 2.5% as all of them would.
STRETCH = np.log(40) / np.log(20)


def unseen_outcome(
    evaluator: Evaluator, candidates: Sequence[Candidate], samples: Floats
) -> Floats:
    """Draws of what one more step, with the log's best or worst TD error, would add to the value.

    For a share of wins this gives Clopper and Pearson's bound.
    """
    data, discount, flows = evaluator.data, evaluator.discount, []
    draws, by_state = len(samples), samples.ndim > 1
    for candidate in candidates:
        policy = evaluator.within_the_log(candidate)
        flows.append(policy if by_state else occupancy(data, policy, discount)[:, None] * policy)
    flow, axis = flows[0] - sum(flows[1:]), 1 if by_state else None
    # A step's leverage is its row's flow over its count. Take their mean, weighted by the flow.
    squares = flow**2 / (data.counts + 1)
    total = np.maximum(abs(flow).sum(axis=axis) / len(flows), 1e-300)
    up, down = _extremes(data, discount)
    rise, fall = (
        (squares * np.where(flow > 0, *ends)).sum(axis=axis) / total
        for ends in [(up, down), (down, up)]
    )
    # It fades where the draws already reach as far.
    reach = 2 * np.hypot.reduce(samples - samples.mean(axis=0)) / np.sqrt(draws)
    rise, fall = (x * (x / (np.hypot(x, reach) + 1e-300)) for x in (rise, fall))
    noise = STRETCH * evaluator.rng.laplace(size=(draws, 1) if by_state else draws)
    return noise * np.where(noise > 0, rise, fall)


@memoised
def _extremes(data: Transitions, discount: float) -> tuple[Floats, Floats]:
    """(S, A) how far the log's extreme TD errors lie above and below each row's mean.

    Where a user's dialogues go alike, one more user brings several such steps.
    """
    outcomes, values = data.outcomes, logged_values(data, discount)
    errors = kernels.td_errors(outcomes, values, discount=discount)
    means = row_sums(outcomes, outcomes.weight * errors) / np.maximum(data.counts, 1e-300)
    alike = 1.0
    if data.steps.user is not None and (data.n_users or np.inf) < len(data.start_state):
        own = kernels.td_errors(data.steps, values, discount=discount)
        own /= max(abs(own).max(), 1e-300)
        alike = max((np.bincount(data.steps.user, own) ** 2).sum() / max((own**2).sum(), 1), 1)
    return alike * (errors.max() - means), alike * (means - errors.min())

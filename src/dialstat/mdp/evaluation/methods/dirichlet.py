"""The interval of Tetreault, Bohus and Litman: draw each row of counts from its Dirichlet."""

from collections.abc import Sequence

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Floats
from dialstat.mdp.evaluation._draws import Draws
from dialstat.mdp.evaluation._evaluator import Candidate, Evaluator

LEAST_USERS = 2


def sample(
    evaluator: Evaluator, candidates: Sequence[Candidate], draws: int, by_state: bool
) -> Draws:
    data = evaluator.data
    matrices, values = zip(*(_plug_in(evaluator, c) for c in candidates), strict=True)
    samples = kernels.sample_policy_values(
        data.outcomes, np.array(matrices), draws, discount=evaluator.discount,
        start=None if by_state else data.start, rng=evaluator.rng, n_threads=evaluator.n_threads,
    )  # fmt: skip
    samples, value = (x[0] - x[1] if len(x) == 2 else x[0] for x in (samples, values))
    return Draws(samples, value if by_state else data.expected(value))


def _plug_in(evaluator: Evaluator, candidate: Candidate) -> tuple[Floats, Floats]:
    """The policy, and the states' values by the counts themselves."""
    learned = candidate.learned if candidate.edited is None else None
    own = learned and learned.experience.data is evaluator.data and not candidate.chose_by_returns
    if learned and own and learned.policy.discount == evaluator.discount:
        return learned.policy.matrix, learned.policy.solution.values
    matrix, counts = evaluator.within_the_log(candidate), evaluator.data.outcomes
    return matrix, kernels.evaluate_policy(counts, matrix, discount=evaluator.discount)

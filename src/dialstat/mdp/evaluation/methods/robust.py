"""The default: exact where the log's design allows, and elsewhere an extrapolation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dialstat._core.arrays import Floats
from dialstat._core.inference import Estimate
from dialstat.mdp.evaluation._draws import Draws, hull
from dialstat.mdp.evaluation._evaluator import Candidate, Evaluator
from dialstat.mdp.evaluation._targets import NoOverlap, Target
from dialstat.mdp.evaluation.extrapolation._orders import Expansion
from dialstat.mdp.evaluation.extrapolation._sample import extrapolated
from dialstat.mdp.evaluation.methods import doubly_robust
from dialstat.mdp.nuisances._propensity import Propensities

LEAST_USERS = doubly_robust.LEAST_USERS
_ALMOST_ALL = np.array([0.001, 0.999])


def sample(
    evaluator: Evaluator, candidates: Sequence[Candidate], draws: int, by_state: bool
) -> Draws:
    if evaluator.data.assigned != "turn":
        found = doubly_robust.sample(evaluator, candidates, draws, by_state)
        return replace(found, method="doubly_robust")
    supported = evaluator.targets(candidates)
    # A state's value starts from any turn, so the followers of whole dialogues do not settle it.
    if not by_state and doubly_robust.is_exact(evaluator, supported):
        found = doubly_robust.of_targets(evaluator, supported, None, draws, by_state)
        found = doubly_robust.described(found, evaluator, len(candidates), exact=True)
        return replace(found, method="doubly_robust")
    found = extrapolated(evaluator, candidates, supported, draws, by_state)
    if not by_state and any(candidate.remembers for candidate in candidates):
        # In the log, what a policy remembers also stands in for what is hidden, and a Markov model
        # on it can overrate the policy. The first order needs no such model.
        spanned = hull([found, doubly_robust.to_first_order(evaluator, supported, draws)])
        found = replace(spanned, estimate=found.estimate)
    return _possible(found, evaluator, candidates)


def _possible(found: Draws, evaluator: Evaluator, candidates: Sequence[Candidate]) -> Draws:
    """Within what the logged rewards allow. An extrapolation wholly outside that has failed."""
    data = evaluator.data
    low, high = evaluator.possible(len(candidates), data.horizon)
    logged: Estimate | None = None
    if len(candidates) == 2 and candidates[1].matrix is None:
        low, high = evaluator.possible(1, data.horizon)
        scores = Expansion(data, evaluator.discount, Propensities(), Target(None)).scores()
        logged = Estimate.of(scores.value, scores.influence, scores.freedom)

    def limits(chances: Floats) -> tuple[Floats, Floats]:
        base = 0 * chances if logged is None else logged.quantiles(1 - chances)
        return low - base, high - base

    if found.quantiles:
        (lowest, highest), (least, most) = found.quantiles(_ALMOST_ALL), limits(_ALMOST_ALL)
        if lowest > most[1] + 1e-9 * abs(high) or highest < least[0] - 1e-9 * abs(low):
            raise NoOverlap(
                "the log cannot judge the policy: it leads so far from every logged dialogue that "
                "the extrapolation lies outside all that the rewards allow"
            )
    return found.within(limits)

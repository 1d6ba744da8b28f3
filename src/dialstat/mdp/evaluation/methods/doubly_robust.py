"""The doubly robust estimator, which assumes nothing about hidden state.

References
----------
Robins, Rotnitzky and Zhao (1994), Journal of the American Statistical Association 89, for one
decision. Jiang and Li (2016), ICML, for several.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import sub

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Floats
from dialstat._core.inference import Estimate, norm
from dialstat.mdp.evaluation import _scores
from dialstat.mdp.evaluation._draws import Draws, hull
from dialstat.mdp.evaluation._evaluator import Candidate, Evaluator
from dialstat.mdp.evaluation._nuisances import Nuisances, Supported
from dialstat.mdp.evaluation._scores import Scores
from dialstat.mdp.evaluation._selection import optimism, selection_error
from dialstat.mdp.evaluation._targets import NoOverlap, Target
from dialstat.mdp.evaluation._weights import decay, has_followers, survival
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances._outcome import OutcomeModel
from dialstat.mdp.nuisances._propensity import Propensities

LEAST_USERS = 5
SLIGHT = 0.05  # a share
_FEW = "Few dialogues followed the policy throughout, so this interval can be far too narrow."


def sample(
    evaluator: Evaluator, candidates: Sequence[Candidate], draws: int, by_state: bool
) -> Draws:
    if by_state and evaluator.data.has_arms:
        raise NoOverlap(
            f"each {evaluator.data.assigned} kept one action, so the log cannot show what a policy "
            "earns if it takes over in a state. To trust the Markov model, use method='crossfit'"
        )
    supported = evaluator.targets(candidates)
    exact = not (by_state and evaluator.data.longest > 1) and is_exact(evaluator, supported)
    found = of_targets(evaluator, supported, evaluator.contenders(candidates), draws, by_state)
    return described(found, evaluator, len(candidates), exact=exact)


def of_targets(
    evaluator: Evaluator, supported: Supported, contenders: int | None, draws: int, by_state: bool
) -> Draws:
    found, nuisances = [], evaluator.nuisances
    for propensities, targets in supported:
        if by_state:
            found.append(Draws.normal(*_by_state(nuisances, propensities, targets[0]), draws))
            continue
        if contenders:  # intervals that hold for all the arms hold for the one that was picked
            targets = [replace(target, held_out=None, doubt=None, optimism=0) for target in targets]
        difference = reduce(sub, [scores(nuisances, propensities, target) for target in targets])
        found.append(Draws.of(estimate(nuisances, difference), draws, contenders or 1))
    return hull(found)


def to_first_order(evaluator: Evaluator, supported: Supported, draws: int) -> Draws:
    """As if the gain at a slight share went on in a straight line."""
    found, nuisances = [], evaluator.nuisances
    for propensities, targets in supported:
        logged = scores(nuisances, propensities, Target(None))
        slight = (replace(target, share=SLIGHT * target.share) for target in targets)
        lines = [scores(nuisances, propensities, x).stretched(logged, 1 / SLIGHT) for x in slight]
        found.append(Draws.of(estimate(nuisances, reduce(sub, lines)), draws))
    return hull(found)


def described(found: Draws, evaluator: Evaluator, n_policies: int, *, exact: bool) -> Draws:
    """Kept within what is possible, with what they rest on."""
    nuisances = evaluator.nuisances
    possible = evaluator.possible(n_policies, evaluator.data.horizon)
    found = found.within(lambda _: possible)
    notes = (*nuisances.notes, *[_FEW] * (not exact))
    return replace(found, exact=exact, notes=notes, adjusted_for=nuisances.causes)


def is_exact(evaluator: Evaluator, supported: Supported) -> bool:
    """Whether enough dialogues followed each policy, judged by the propensities alone."""
    data = evaluator.data
    return data.assigned != "turn" or all(
        has_followers(data, target.ratios(data, propensities), evaluator.discount)
        for propensities, targets in supported
        for target in targets
    )


def scores(nuisances: Nuisances, propensities: Propensities, target: Target) -> Scores:
    data, discount, outcomes = nuisances.decisions, nuisances.discount, nuisances.outcomes

    def scored(target: Target, held_out: bool = False) -> tuple[Scores, Floats]:
        ratio = target.ratios(data, propensities, held_out)
        return _scores.doubly_robust(
            data, discount, ratio, *_forecasts(data, outcomes, target, held_out)
        )

    ratio = replace(target, share=1).ratios(data, propensities)
    if np.count_nonzero(_scores.by_user(data, at_starts=ratio[data.firsts])) < 2:
        raise NoOverlap(
            "the log cannot judge the policy: fewer than two users were given its action"
        )
    found, errors = scored(target)
    if target.share < 1 and data.longest > 1:  # the full ratio, which the share is then applied to
        errors = (ratio - 1) * decay(data, discount) * outcomes.residuals / len(data.start_state)
    elif target.share < 1:
        errors = scored(replace(target, share=1))[1]
    # Where the policy's action had no chance, it may change the return by as much as chance does.
    spread = norm(outcomes.residuals) / np.sqrt(len(outcomes.residuals))
    return replace(
        found,
        value=found.value - optimism(data, target, lambda *choice: scored(*choice)[0].value),
        allowance=np.hypot(
            target.share * target.unsupported_turns * spread, selection_error(data, target, errors)
        ),
    )


def estimate(nuisances: Nuisances, found: Scores) -> Estimate:
    data = nuisances.decisions
    return found.estimate(data, nuisances.outcomes.residuals[data.firsts])


def _forecasts(
    data: Transitions, outcomes: OutcomeModel, target: Target, held_out: bool
) -> tuple[Floats, Floats]:
    """Each step's Q and V. The folds' policies are known only by whether they took its action."""
    if target.matrix is None:
        return (np.zeros(len(data.turns)),) * 2
    values = outcomes.values(target.policy(data), data.steps.state)
    if target.unsupported is not None:
        values = np.where(target.unsupported, outcomes.taken, values)
    taken = values if held_out else outcomes.taken
    return taken, target.mixed(values, taken)


def _by_state(
    nuisances: Nuisances, propensities: Propensities, target: Target
) -> tuple[Floats, Floats]:
    """Each state's mean of V + ratio × (reward + discount × the same of the next step − Q)."""
    data, discount, outcomes = nuisances.decisions, nuisances.discount, nuisances.outcomes

    def scored(target: Target, held_out: bool = False) -> tuple[Floats, Floats]:
        ratio, kept = target.ratios(data, propensities, held_out), survival(data)
        q, v = _forecasts(data, outcomes, target, held_out)
        errors = data.steps.reward + discount * kept * np.roll(v, -1) - q
        to_go = partial(kernels.returns_to_go, turn=data.turns, discount=discount * ratio * kept)
        return _scores.mean_by_state(data, v + to_go(ratio * errors))

    mean, error = scored(target)
    return mean - optimism(data, target, lambda *choice: scored(*choice)[0]), error

"""The Markov interval, corrected by what dialogues did after they happened to follow the policy.

The doubly robust correction to the Markov value is exact but, over many turns, far too noisy. So it
is expanded in the importance ratios. The first order is taken whole, and the rest is taken to be a
geometric series, whose ratio the second order shows as data allow.
docs/methods.md has the equations.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from dialstat._core.arrays import Floats
from dialstat.mdp._propensities import Propensities
from dialstat.mdp._refinement import history_p_value, refinements
from dialstat.mdp.evaluation import _correction, crossfit
from dialstat.mdp.evaluation._evaluator import Candidate, Draws, Evaluator, hull
from dialstat.mdp.evaluation._ratios import under_every_account
from dialstat.mdp.evaluation._unseen import unseen_outcome

LEAST_USERS = crossfit.LEAST_USERS

# The later orders' sum as a multiple of the first, and its prior: Student's t, and a small chance
# of effects that multiply, where each order is a large share of the one before.
MULTIPLES = np.concatenate([np.linspace(-0.75, 1, 50), np.linspace(1.1, 6, 30)])
USUAL_MULTIPLE, MULTIPLYING = 0.25, 0.06
SERIES_ERROR = 0.25  # how far the series may be from geometric, as a share of its sum
SHOWS, CLEAR = 2, 3  # standard errors
_NO_SPREAD = "Every logged reward is the same, so the log cannot show how large a rarer one is."


def sample(
    evaluator: Evaluator, candidates: Sequence[Candidate], draws: int, by_state: bool
) -> Draws:
    data, found = evaluator.data, []
    low, high = evaluator.possible(len(candidates), data.horizon)
    pooled = crossfit.pooled_draws(evaluator, candidates, draws, by_state)
    markov = pooled + unseen_outcome(evaluator, candidates, draws, by_state)
    policies = [c.matrix for c in candidates if c.matrix is not None]
    for states in refinements(evaluator.experience, policies, evaluator.discount):
        judge, judged, own = evaluator, candidates, pooled
        if states.data is not evaluator.experience.data:
            judge, judged = evaluator.on(states.of(evaluator.experience), states.coarse, candidates)
            own = crossfit.pooled_draws(judge, judged, draws, by_state)
        one = _corrected(judge, judged, own, states.lacks_a_count)
        finer = by_state and judge is not evaluator
        found.append(replace(one, samples=states.averaged(one.samples)) if finer else one)
    whole = hull(found)
    return Draws(
        np.clip(whole.samples, low, high),
        whole.estimate,
        np.clip(markov, low, high),
        min(whole.markov_p_value or 0, history_p_value(evaluator.experience, evaluator.discount)),
        (_NO_SPREAD,) * bool(np.ptp(data.outcomes.reward) == 0) + whole.notes,
    )


def _corrected(
    evaluator: Evaluator, candidates: Sequence[Candidate], pooled: Floats, suspect: bool
) -> Draws:
    """One Markov model's draws, corrected."""
    data, rng, draws, by_state = evaluator.data, evaluator.rng, len(pooled), pooled.ndim > 1
    noise = rng.standard_normal((draws, 1) if by_state else draws)

    def under(account: Propensities) -> Draws:
        policies = [_correction.Corrected(evaluator, c, account) for c in candidates]
        found = (_correction.by_state if by_state else _correction.overall)(data, *policies)
        sizes = None if policies[0].ratios.weight is None else account.effective_counts(data)
        unseen = unseen_outcome(evaluator, candidates, draws, by_state, sizes)
        later = later_orders(found.terms, found.variances, draws, rng, suspect)
        samples = pooled + unseen + found.shift + found.terms[0] + found.spread * noise + later
        estimate = None if found.value is None else found.value + float(np.median(later))
        return Draws(samples, estimate, markov_p_value=2 * special.ndtr(-abs(found.z)))

    return under_every_account(evaluator, under)


def later_orders(
    terms: Floats, variances: Floats, draws: int, rng: np.random.Generator, suspect: bool = False
) -> Floats | float:
    """Draws of the sum of all orders past the first, given the first two.

    Where the second shows, or there is cause to `suspect` one, half take the series to end with it.
    """
    second, error = terms[1], np.sqrt(variances[1])
    series, shows = (
        _geometric(terms, variances, draws, rng),
        suspect | (abs(second) > SHOWS * error),
    )
    if not np.any(shows):
        return series
    noise = rng.standard_normal((2, draws, *[1] * np.ndim(second)))
    return np.where(shows & (noise[0] > 0), second + error * noise[1], series)


def _geometric(
    terms: Floats, variances: Floats, draws: int, rng: np.random.Generator
) -> Floats | float:
    """Posterior draws of that sum, if each order is about a fixed share of the one before."""
    (first, second), (first_variance, second_variance) = terms, variances
    second_variance = second_variance + 1e-12 * (first**2 + second**2)
    size = np.sign(first) * np.sqrt(np.maximum(first**2 - 2 * first_variance, 0))
    if not (size.any() or (second**2 > CLEAR**2 * second_variance).any()):
        return 0
    multiples = MULTIPLES.reshape(-1, *[1] * size.ndim)
    ratio = multiples / (1 + multiples)
    usual = (1 + (multiples / USUAL_MULTIPLE) ** 2 / 4) ** -2.5 * 0.375 / USUAL_MULTIPLE
    multiplying = (multiples > 0) / (1 + multiples) ** 2
    prior = ((1 - MULTIPLYING) * usual + MULTIPLYING * multiplying) * np.gradient(multiples, axis=0)
    variance = second_variance + ratio**2 * (first_variance + (SERIES_ERROR * size) ** 2) + 1e-300
    log_odds = np.log(prior) - ((second - ratio * size) ** 2 / variance + np.log(variance)) / 2
    chances = special.softmax(log_odds, axis=0)
    quantiles, noise = rng.random(draws), rng.standard_normal((2, draws, *[1] * size.ndim))
    drawn = np.apply_along_axis(
        lambda c: MULTIPLES[c[:-1].searchsorted(quantiles)], 0, chances.cumsum(axis=0)
    )
    # A second order that the first does not explain counts as well.
    surplus = second - (chances * ratio).sum(axis=0) * size
    alone = surplus + noise[1] * np.sqrt(second_variance + (2 * SERIES_ERROR * surplus) ** 2)
    clear = surplus**2 > CLEAR**2 * second_variance
    return size * drawn * (1 + SERIES_ERROR * noise[0]) + clear * alone

"""How many users an A/B test needs, from a pilot's log."""

from dataclasses import dataclass
from math import ceil, sqrt

import pandas as pd
from scipy.special import ndtri

from dialstat._core.arrays import Floats
from dialstat._core.checks import LARGEST, count, real
from dialstat._core.inference import norm, sequential_level, simultaneous_level
from dialstat.mdp._experience import Experience
from dialstat.mdp.evaluation import Evaluator, TooLittleData
from dialstat.mdp.evaluation._interval import check_level
from dialstat.mdp.evaluation.methods import doubly_robust
from dialstat.mdp.log._chains import sums
from dialstat.mdp.log._states import Coding
from dialstat.mdp.log._table import Log


@dataclass(frozen=True, repr=False)
class SampleSize:
    """What `sample_size` found. As an `int`, it is the users in each arm.

    Attributes
    ----------
    per_arm, total : int
        The users needed in each arm, and in all of them.
    effect : float
        The difference that they would show, in the reward's own units.
    power : float
        The chance of showing it.
    """

    per_arm: int
    total: int
    effect: float
    power: float

    def __int__(self) -> int:
        return self.per_arm

    def __repr__(self) -> str:
        return (
            f"{self.per_arm:,} users in each arm, {self.total:,} in all, show a difference of "
            f"{self.effect:.4g} with a chance of {self.power:.0%}"
        )


def sample_size(
    log: Log,
    effect: float,
    *,
    relative: bool = False,
    discount: float = 1,
    arms: int = 2,
    comparisons: int | None = None,
    sequential: bool = False,
    level: float = 0.95,
    power: float = 0.8,
) -> SampleSize:
    """How many users `ab_test` needs to show an effect, with arms of one size assigned by user.

    The test's users are taken to be like the pilot's, with as many dialogues each and the same
    `context`.

    Parameters
    ----------
    log : Log
        The pilot. It may have one action or several.
    effect : float
        The least difference that matters, in what an average dialogue earns.
    relative : bool, default False
        Take `effect` as a share of the pilot's mean, such as 0.05 for 5%.
    discount : float, default 1
        From 0 to 1. A reward t turns ahead counts ``discount ** t``.
    arms : int, default 2
        The number of arms, the control among them.
    comparisons : int, optional
        The number of rows in the test's result, with its metrics and segments. By default, one for
        each arm but the control.
    sequential : bool, default False
        Plan for repeated looks. Pass the `total` to `ab_test` as its `sequential`.
    level : float, default 0.95
        The test's level.
    power : float, default 0.8
        The chance of showing the effect, by the last look at the latest.

    Returns
    -------
    SampleSize
        The users in each arm, and in all.

    Examples
    --------
    >>> from dialstat import mdp
    >>> pilot = pd.DataFrame({"action": "old", "reward": [1, 0, 0, 0] * 250})
    >>> mdp.sample_size(mdp.Log(pilot, dialogue=None), 0.05)
    1,251 users in each arm, 2,502 in all, show a difference of 0.05 with a chance of 80%
    """
    check_level(level, 10**8)
    if not 0.5 <= real("power", power, 0, 1) < 1:
        raise ValueError(f"power must be at least 0.5 and under 1, such as 0.8, got {power!r}")
    arms = count("arms", arms, 2)
    level = simultaneous_level(
        level, arms - 1 if comparisons is None else count("comparisons", comparisons)
    )
    experience = Experience.of(log, Coding.of(log, (), None))
    evaluator = Evaluator.of(experience, experience.checked_discount(discount), None, None)
    level = sequential_level(level, 1, 1) if sequential else level
    return users_to_show(evaluator, real("effect", effect, -LARGEST), level, power, arms, relative)


def users_to_show(
    evaluator: Evaluator,
    effect: float,
    level: float,
    power: float = 0.8,
    arms: int = 2,
    relative: bool = False,
) -> SampleSize:
    evaluator.require_users(doubly_robust.LEAST_USERS)
    returns, spread = _returns_and_spread(evaluator)
    if not spread:
        raise TooLittleData("the pilot's dialogues all earn as foreseen, so it shows no spread")
    mean = returns.mean()
    if not (effect := effect * abs(mean) if relative else effect):
        raise ValueError("effect must not be 0" + ", nor the pilot's mean" * relative)
    growth = _growth_of_variance(pd.unique(returns), mean, effect)
    z = ndtri((1 + level) / 2)
    # The last term stands for Student's t in place of the normal (Guenther, 1981).
    per_arm = ceil((1 + growth) * (spread * (z + ndtri(power)) / effect) ** 2 + z * z / 4)
    return SampleSize(per_arm, arms * per_arm, float(effect), power)


def _returns_and_spread(evaluator: Evaluator) -> tuple[Floats, float]:
    """Each dialogue's return, and the standard error of their mean were there one user."""
    data, outcomes = evaluator.nuisances.decisions, evaluator.nuisances.outcomes
    first, returns = data.firsts, data.returns(evaluator.discount)
    residuals, action = outcomes.residuals[first], data.steps.action[first]
    residuals = residuals - pd.Series(residuals).groupby(action).transform("mean").to_numpy()
    n_users = data.n_users or 0
    error = norm(sums(data.users[first], residuals)) / len(residuals)
    return returns, error * n_users / sqrt(n_users - 1)


def _growth_of_variance(values: Floats, mean: float, effect: float) -> float:
    """With two outcomes, an arm's variance follows from its mean."""
    if len(values) != 2:
        return 1
    low, high = sorted(values)
    if not low <= mean + effect <= high:
        raise ValueError(
            f"effect: the pilot's dialogues earn {low:g} or {high:g}, so their mean of {mean:.4g} "
            f"cannot move by {effect:.4g}"
        )
    return (mean + effect - low) * (high - mean - effect) / ((mean - low) * (high - mean))

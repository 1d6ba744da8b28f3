"""Every arm of an experiment against a control, on any metrics and segments, at one error rate."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dialstat._core.arrays import Seed
from dialstat._core.categories import Categories
from dialstat._core.checks import count, generator
from dialstat._core.inference import (
    correlation,
    ratio_bounds,
    sequential_level,
    simultaneous_level,
)
from dialstat.mdp._experience import Experience
from dialstat.mdp.decisions._ab_results import ABTest, Contrast
from dialstat.mdp.decisions._breakdown import counts_once, paid, segments_of
from dialstat.mdp.evaluation import Candidate, Draws, Evaluator, Learners, TooLittleData, hull
from dialstat.mdp.evaluation._interval import Interval, check_level
from dialstat.mdp.evaluation.methods import doubly_robust
from dialstat.mdp.log._columns import column_names, n_distinct
from dialstat.mdp.log._states import Coding, Features
from dialstat.mdp.log._table import Log
from dialstat.mdp.policy._supplied import action_code

PLANNED_USERS = 5000
MOST_COMPARISONS = 5000
DRAWS = 1000


def ab_test(
    log: Log,
    control: Hashable,
    *,
    discount: float = 1,
    metrics: Features = (),
    by: Hashable | None = None,
    sequential: bool | int = False,
    level: float = 0.95,
    propensity_model: Any = None,
    outcome_model: Any = None,
    rng: Seed = None,
) -> ABTest:
    """Compare every arm of an experiment with a control, by what an average dialogue earns.

    The log's actions are the arms. The estimate is doubly robust: the log's `context` narrows it,
    and it allows for users with several dialogues and for shares that drifted with time. With none
    of those, it is Welch's t-test, lengthened on one side where a small arm meets a rare outcome.

    Parameters
    ----------
    log : Log
        The dialogues.
    control : hashable
        The action with which the others are compared.
    discount : float, default 1
        From 0 to 1. A reward t turns ahead counts ``discount ** t``.
    metrics : column names, optional
        Further results to compare, such as guardrails. Each is summed over a dialogue's turns, as
        the reward is. A column that has just one value for each dialogue counts once.
    by : column name, optional
        Also compare the arms within each value of this column, read at a dialogue's first turn.
        It must have been known before the arm was assigned.
    sequential : bool or int, default False
        Make the intervals hold however often you look, and whenever you stop. They are then at
        least half as wide again, and narrowest at the number of users given, or 5,000 for True.
        Keep that number the same at every look.
    level : float, default 0.95
        The chance that all the differences' intervals hold together.
    propensity_model, outcome_model : scikit-learn estimator, optional
        As for `PolicyModel.interval`.
    rng : int or Generator, optional
        The seed of those estimators' folds. Nothing else is random.

    Returns
    -------
    ABTest
        Its `difference` is an arm's less the control's, and `to_frame` has them all.

    Raises
    ------
    TooLittleData
        If the log cannot compare any arm with the control. The message says why.

    References
    ----------
    Robins, Rotnitzky and Zhao, "Estimation of regression coefficients when some regressors are not
    always observed", Journal of the American Statistical Association 89, 1994.

    Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas, "Time-uniform central limit theory and
    asymptotic confidence sequences", Annals of Statistics 52, 2024.

    Examples
    --------
    >>> from dialstat import mdp
    >>> frame = pd.DataFrame({"action": ["old", "new"] * 200, "reward": [0, 1, 1, 1] * 100})
    >>> mdp.ab_test(mdp.Log(frame, dialogue=None), "old").difference("new").estimate
    0.5
    """
    check_level(level, 10**8)
    single, metrics = Coding.of(log, (), None), column_names(metrics, "metrics")
    place = action_code(control, Categories(log.actions), "control is")
    if len(log.actions) < 2:
        raise ValueError(f"the log has no arm but the control {control!r}")
    planned = None if sequential is False else _planned(sequential)
    log = log._with_results(metrics, "metrics")._with_context([] if by is None else [by])
    segments = segments_of(log, by)
    n_comparisons = (len(log.actions) - 1) * (1 + len(metrics)) * len(segments)
    if n_comparisons > MOST_COMPARISONS:
        raise ValueError(
            f"these arms, metrics and segments make {n_comparisons:,} comparisons, and the limit "
            f"is {MOST_COMPARISONS:,}"
        )
    once = {name: counts_once(log, name, discount) for name in metrics}
    learners, rng = Learners(propensity_model, outcome_model), generator(rng)
    contrasts: list[Contrast] = []
    for segment, part in segments.items():
        own = simultaneous_level(level, n_comparisons)
        own = sequential_level(own, part.n_users, planned) if planned else own
        experience = Experience.of(part, single)
        discount = experience.checked_discount(discount)
        results = {log._result_name: experience}
        results |= {name: experience.paying(paid(part, name, once[name])) for name in metrics}
        for metric, earned in results.items():
            evaluator = Evaluator.of(earned, discount, rng, None, learners=learners)
            contrasts += _contrasts(evaluator, place, metric, segment, level, own)
    if all(c.refusal for c in contrasts):
        raise TooLittleData(contrasts[0].refusal)
    control = log.actions.tolist()[place]
    return ABTest(
        control, level, planned is not None, log.design, log.n_users, by, discount, contrasts
    )


def _planned(sequential: bool | int) -> int:
    return PLANNED_USERS if sequential is True else count("sequential", sequential, 2)


def _contrasts(
    evaluator: Evaluator,
    control: int,
    metric: Hashable,
    segment: Hashable,
    level: float,
    own: float,
) -> Iterator[Contrast]:
    """Each arm's, with intervals at their `own` level, so that all hold at `level`."""
    data, nuisances = evaluator.data.decisions, evaluator.nuisances
    arms = [Candidate(row[None]) for row in np.eye(data.steps.n_actions)]
    base = None
    for code, arm in enumerate(evaluator.experience.actions.tolist()):
        if code == control:
            continue
        n_users = n_distinct(data.users.compress(data.steps.action == code))
        try:
            base = base or _scores(evaluator, arms[control])
            pairs = list(zip(_scores(evaluator, arms[code]), base, strict=True))
        except TooLittleData as error:
            anything = Interval(
                0, -np.inf, np.inf, level, "doubly_robust", np.empty(0), (str(error),), paired=True
            )
            yield Contrast(metric, segment, arm, n_users, anything, refusal=str(error))
            continue
        draws = []
        relatives: list[float] = []
        for new, old in pairs:
            gap, usual = (doubly_robust.estimate(nuisances, x) for x in (new - old, old))
            draws.append(Draws.of(gap, DRAWS, (1 - level) / (1 - own)))
            shared = correlation((new - old).influence, old.influence)
            relatives += ratio_bounds(gap, usual, shared, own)
        found = doubly_robust.described(hull(draws), evaluator, 2, exact=True)
        difference = found.interval(level, "doubly_robust", paired=True)
        if difference.low == difference.high == 0:  # no event yet, which shows nothing
            difference, relatives = replace(difference, low=-np.inf, high=np.inf), [-np.inf, np.inf]
        if nuisances.decisions.steps.reward.min() >= 0:
            relatives = [max(bound, -1) for bound in relatives]
        mean = float(np.mean([old.value for _, old in pairs]))
        yield Contrast(
            metric, segment, arm, n_users, difference, mean, (min(relatives), max(relatives))
        )


def _scores(evaluator: Evaluator, arm: Candidate) -> list[doubly_robust.Scores]:
    """Under each model of the logging policy."""
    if not evaluator.data.counts[np.asarray(arm.matrix) > 0].all():
        raise TooLittleData("an arm has no dialogues")
    evaluator.require_users(doubly_robust.LEAST_USERS)
    supported = evaluator.targets([arm])
    if not doubly_robust.is_exact(evaluator, supported):
        raise TooLittleData(
            "too few dialogues kept to one action throughout. Where actions are assigned by turn, "
            "a policy's gain can extrapolate to that"
        )
    return [
        doubly_robust.scores(evaluator.nuisances, propensities, target)
        for propensities, (target,) in supported
    ]

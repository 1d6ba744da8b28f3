"""Forward search for state features, with an interval that the search cannot have flattered."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from dialstat import kernels
from dialstat._core.arrays import Codes, Floats, Seed
from dialstat._core.checks import count, generator, real
from dialstat.mdp._experience import Experience
from dialstat.mdp.decisions._parallel import spread
from dialstat.mdp.evaluation import Evaluator, TooLittleData, draw_folds
from dialstat.mdp.evaluation._interval import Interval, check_level
from dialstat.mdp.evaluation.methods import crossfit
from dialstat.mdp.learning._tabular import by_model, learner_named
from dialstat.mdp.log._chains import pooled_values
from dialstat.mdp.log._states import Bins, Coding, Features, log_features
from dialstat.mdp.log._table import Log
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.policy._candidates import learned
from dialstat.mdp.policy._model import PolicyModel

BATCH = 16  # candidates in one task, which would otherwise be too short to send to a worker


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The features that `select_features` chose, and what their policy is worth.

    Attributes
    ----------
    features : list
        The chosen columns, in the order in which they were added.
    model : PolicyModel
        The policy on those features, learned from the whole log. Its own intervals are judged as
        the two below are.
    interval : Interval
        Its expected cumulative reward, judged only by the users whom the search never saw.
    gain : Interval
        Its gain over the logged policy, judged by the same users.
    """

    features: list[Hashable]
    model: PolicyModel
    interval: Interval
    gain: Interval
    _steps: list[tuple[Hashable, int, float]]

    def to_frame(self) -> pd.DataFrame:
        """The steps of the search as a table.

        Returns
        -------
        DataFrame
            A row for each feature added. `search_gain` won the search, so it is optimistic.
        """
        return pd.DataFrame(self._steps, columns=["feature", "states", "search_gain"])

    def __repr__(self) -> str:
        return (
            f"Selection(features={self.features}, discount={self.model.discount:g},\n"
            f"  interval={self.interval},\n  gain={self.gain})"
        )


def select_features(
    log: Log,
    candidates: Features,
    *,
    discount: float,
    max_features: int = 8,
    bins: Bins = None,
    confidence: float = 0.9,
    search_share: float = 0.5,
    level: float = 0.95,
    draws: int = 1000,
    method: str = "robust",
    learner: str = "improve",
    rng: Seed = None,
    n_jobs: int | None = None,
    n_threads: int | None = None,
) -> Selection:
    """Choose state features by adding, one at a time, the one whose policy gains most.

    Parameters
    ----------
    log : Log
        The dialogues.
    candidates : column names
        The features to choose among.
    discount : float
        From 0 to 1. A reward t turns ahead counts ``discount ** t``.
    max_features : int, default 8
        The most features to choose.
    bins : int or dict, optional
        How to cut numeric features, as for `fit`.
    confidence : float, default 0.9
        The search, which goes by the Markov model, stops when the best candidate gains in less
        than this share of draws.
    search_share : float, default 0.5
        The share of users that the search sees. The others give the intervals.
    level : float, default 0.95
        The confidence level of the intervals.
    draws : int, default 1000
        The number of random draws behind each interval.
    method, learner : str
        As for `compare`.
    rng : int or Generator, optional
        The seed of the split and of the draws.
    n_jobs : int, optional
        The number of joblib workers among which to spread the candidates.
    n_threads : int, optional
        The most threads to use in each. The result depends on neither number.

    Returns
    -------
    Selection
        The features, their policy, and intervals that the search cannot have flattered.

    Examples
    --------
    >>> from dialstat import datasets, mdp
    >>> log = mdp.Log(datasets.tutoring().simulate(400, dialogues_per_user=5, rng=0))
    >>> mdp.select_features(log, ["frustrated", "correct"], discount=0.98, rng=0).features
    ['correct']
    """
    check_level(level, draws)
    discount, confidence = real("discount", discount, 0, 1), real("confidence", confidence, 0, 1)
    max_features, rng = count("max_features", max_features), generator(rng)
    remaining = {
        name: Coding.of(log, [name], bins, "candidates")
        for name in log_features(log, candidates, "candidates")
    }
    if not remaining:
        raise ValueError("candidates is empty")
    searchers, judges = _split_users(log, real("search_share", search_share, 0, 1), rng)
    log, learn = log._with_context(remaining), learner_named(learner)
    seen = log._of_users(searchers)
    folds = draw_folds(seen.n_users, rng)

    best = by_model(Experience.of(seen, coding := Coding.single(len(log.frame))), discount)
    steps: list[tuple[Hashable, int, float]] = []
    while remaining and len(steps) < max_features:
        follows = kernels.cross_fit(best._data.steps, folds, discount=discount, n_threads=n_threads)
        task = partial(_gains, seen, coding, follows, folds, discount, n_threads)
        options = list(remaining.values())
        batches = [options[i : i + BATCH] for i in range(0, len(options), BATCH)]
        gains = np.concatenate(spread(task, batches, n_jobs, f"feature {len(steps) + 1}"))
        name = list(remaining)[int(gains.argmax())]
        richer = Experience.of(seen, joined := coding.joined(remaining.pop(name)))
        rival = by_model(richer, discount)
        pair = [learned(model._policy, model._experience, richer) for model in (rival, best)]
        lead = Evaluator.of(richer, discount, rng, n_threads).sample("crossfit", draws, *pair)
        if (lead.samples > 0).mean() < confidence:
            break
        coding, best = joined, rival
        steps.append((name, len(coding.states), float(gains.max())))

    whole = Experience.of(log, coding, bins)
    policy = learn(whole, discount)._policy
    model = PolicyModel(replace(policy, judges=np.isin(np.arange(log.n_users), judges)), whole)
    evaluator, (own, logged) = model._evaluator([None, "logged"], (), rng, n_threads)
    interval = partial(evaluator.interval_or_range, method, level, draws)
    return Selection(model.features, model, interval(own), interval(own, logged), steps)


def _split_users(log: Log, share: float, rng: np.random.Generator) -> list[np.ndarray]:
    users = rng.permutation(np.unique(log._user))
    parts = np.split(users, [round(share * len(users))])
    if min(map(len, parts)) < crossfit.LEAST_USERS:
        raise TooLittleData(
            f"a search needs at least {crossfit.LEAST_USERS} users to search with and as many "
            f"to judge by, but search_share={share:g} gives {len(parts[0])} and {len(parts[1])}"
        )
    return parts


def _gains(
    log: Log,
    coding: Coding,
    kept: Floats,
    folds: Codes,
    discount: float,
    n_threads: int | None,
    candidates: list[Coding],
) -> list[float]:
    """Each candidate's policy against the present one, both evaluated on the richer states."""
    gains = []
    for candidate in candidates:
        richer = coding.joined(candidate)
        data = Transitions.of(log, richer)
        rival = kernels.cross_fit(data.steps, folds, discount=discount, n_threads=n_threads)
        with richer.states.naming_loops():
            new, old = (pooled_values(data, share, discount) for share in (rival, kept))
        gains.append(data.expected(new - old))
    return gains

"""How the intervals move as users are added, and when one model pulls ahead."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Seed
from dialstat._core.checks import choice, count, generator
from dialstat.mdp.decisions._compare import Codings, FeatureSets, Rivals, known
from dialstat.mdp.decisions._parallel import spread
from dialstat.mdp.evaluation import TooLittleData, method_named
from dialstat.mdp.evaluation._interval import check_level
from dialstat.mdp.evaluation.methods import crossfit
from dialstat.mdp.learning._tabular import Learner, learner_named
from dialstat.mdp.log._states import Bins
from dialstat.mdp.log._table import Log

MAX_POINTS = 5000


@dataclass(frozen=True, eq=False)
class _Growth:
    """A log's users in order of arrival, and a seed for each number of them."""

    log: Log
    arrivals: NDArray[np.intp]
    codings: Codings
    learner: Learner
    discount: float
    seed: int
    n_threads: int | None

    def rivals(self, n_users: int) -> Rivals:
        part = self.log._of_users(self.arrivals[:n_users])
        rng = np.random.default_rng([self.seed, n_users])
        return Rivals(part, self.codings, self.learner, self.discount, rng, self.n_threads)


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve:
    """Each feature set's interval as users are added, as `learning_curve` returns it.

    Attributes
    ----------
    sizes : list of int
        The number of users at each point.
    discount : float
        The discount of the values.
    level : float
        The confidence level of each interval.
    method : str
        The method of the intervals.
    """

    sizes: list[int]
    discount: float
    level: float
    method: str
    _table: pd.DataFrame
    _growth: _Growth
    _draws: int

    def to_frame(self) -> pd.DataFrame:
        """The curve as a table.

        Returns
        -------
        DataFrame
            A row for each size and set: users, features, in_sample_ecr, estimate, low and high.
        """
        return self._table.copy()

    def crossover(self, better: Hashable, worse: Hashable, *, rule: str = "bounds") -> int | None:
        """Find the number of users from which one set leads another to the end of the curve.

        Parameters
        ----------
        better, worse : hashable
            The names of two feature sets.
        rule : {"bounds", "paired"}, default "bounds"
            By the paper's "bounds", the lower bound of `better` must be above the upper bound of
            `worse`. By "paired", the interval of their difference must be above 0, which comes
            sooner.

        Returns
        -------
        int or None
            None if `better` does not lead on the whole log.
        """
        known(better, self._growth.codings.own, "better")
        known(worse, self._growth.codings.own, "worse")
        paired, first = choice("rule", rule, "bounds", "paired") == "paired", None
        rows = {(row.users, row.features): row for row in self._table.itertuples()}
        for size in reversed(self.sizes):
            if not paired:
                leads = rows[size, better].low > rows[size, worse].high
            elif leads := size >= crossfit.LEAST_USERS:
                rivals = self._growth.rivals(size)
                leads = (
                    rivals.difference(better, worse, self.method, self.level, self._draws).low > 0
                )
            if not leads:
                break
            first = size
        return first

    def __repr__(self) -> str:
        return (
            f"LearningCurve({list(self._growth.codings.own)}, {self.sizes[0]} to {self.sizes[-1]} "
            f"users, discount={self.discount:g}, method={self.method!r})"
        )


def learning_curve(
    log: Log,
    feature_sets: FeatureSets,
    *,
    discount: float,
    step: int = 1,
    level: float = 0.95,
    draws: int = 1000,
    method: str = "robust",
    learner: str = "improve",
    evaluate_on: str = "union",
    bins: Bins = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    n_threads: int | None = None,
) -> LearningCurve:
    """Relearn and judge each feature set as users are added, in the order of their first rows.

    Parameters
    ----------
    log : Log
        The dialogues.
    feature_sets : dict
        Maps a name of your choice to the columns that make up the state.
    discount : float
        From 0 to 1. A reward t turns ahead counts ``discount ** t``.
    step : int, default 1
        The curve has a point at every multiple of this many users that can support an interval,
        and at the whole log.
    level : float, default 0.95
        The confidence level.
    draws : int, default 1000
        The number of random draws behind each interval.
    method, learner, evaluate_on : str
        As for `compare`.
    bins : int or dict, optional
        How to cut numeric features, as for `fit`.
    rng : int or Generator, optional
        The seed of the draws.
    n_jobs : int, optional
        The number of joblib workers among which to spread the points.
    n_threads : int, optional
        The most threads to use in each. The result depends on neither number.

    Returns
    -------
    LearningCurve
        Pass it to `dialstat.plot.learning_curve` for a picture.

    Examples
    --------
    >>> from dialstat import datasets, mdp
    >>> log = mdp.Log(datasets.tutoring().simulate(50, rng=0))
    >>> mdp.learning_curve(log, {"plain": ["correct"]}, discount=0.98, step=20, rng=0).sizes
    [20, 40, 50]
    """
    check_level(level, draws)
    codings, step = Codings.of(log, feature_sets, bins), count("step", step)
    least, n_users = method_named(method).LEAST_USERS, log.n_users
    if n_users / step > MAX_POINTS:
        raise ValueError(
            f"step={step} would give {n_users // step:,} points, and the limit is {MAX_POINTS:,}: "
            f"try step={n_users // 50}"
        )
    seed = int(generator(rng).integers(2**63))
    growth = _Growth(
        log, log._arrivals(), codings, learner_named(learner), discount, seed, n_threads
    )
    acted = np.bincount(log._user, minlength=n_users)[growth.arrivals] > 0
    if acted.sum() < least:
        raise TooLittleData(f"a curve needs at least {least} users, but the log has {acted.sum()}")
    smallest = int(np.searchsorted(acted.cumsum(), least)) + 1
    sizes = [size for size in range(step, n_users, step) if size >= smallest] + [n_users]
    task = partial(_point, growth, method, evaluate_on, level, draws)
    table = pd.DataFrame(
        [row for point in spread(task, sizes, n_jobs, "curve") for row in point],
        columns=["users", "features", "in_sample_ecr", "estimate", "low", "high"],
    )
    return LearningCurve(sizes, discount, level, method, table, growth, draws)


def _point(
    growth: _Growth, method: str, evaluate_on: str, level: float, draws: int, size: int
) -> list[tuple[object, ...]]:
    rivals = growth.rivals(size)
    rows: list[tuple[object, ...]] = []
    for name, model in rivals.models.items():
        found = rivals.interval(name, method, evaluate_on, level, draws)
        rows.append((size, name, model.in_sample_ecr, found.estimate, found.low, found.high))
    return rows

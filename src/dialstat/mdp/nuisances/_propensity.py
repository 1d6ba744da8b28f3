"""The logging policy: the probability that each logged action had, as given or as estimated."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Flags, Floats
from dialstat._core.checks import limit_cells
from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp.log._chains import at_steps
from dialstat.mdp.log._states import States
from dialstat.mdp.log._table import Log
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances import _covariates, _learners
from dialstat.mdp.nuisances._covariates import Covariate, commonest
from dialstat.mdp.nuisances._screening import associated, interacting

# A false positive in the context costs only time, and one in an unnamed column costs width.
CONTEXT_SIGNIFICANCE, SIGNIFICANCE = 0.05, 0.01
MOST_AMBIGUOUS = 3
ROWS_AN_INPUT = 100
MOST_PAST = 12  # summaries of the history among the inputs


@dataclass(frozen=True, eq=False)
class Propensities:
    """One model of how the actions were chosen, at each of the log's `decisions`.

    Attributes
    ----------
    chances : the probability that the logged action had. None if it is its share in the state
    impossible : (decisions, A) flags for the actions that had no chance, if any are known
    causes : the names of what the choice depended on, besides the state
    assumed : the unnamed columns that this model takes for causes
    given : whether the log itself held the probabilities
    """

    chances: Floats | None = None
    impossible: Flags | None = None
    causes: tuple[str, ...] = ()
    assumed: tuple[Hashable, ...] = ()
    given: bool = False

    def weights(self, data: Transitions) -> Floats | None:
        """What undoes the logging policy: each action's share in its state, over its chance."""
        return None if self.chances is None else at_steps(data.steps, data.logged) / self.chances

    def at(self, decisions: Flags) -> "Propensities":
        chances, impossible = self.chances, self.impossible
        return replace(
            self,
            chances=None if chances is None else chances[decisions],
            impossible=None if impossible is None else impossible[decisions],
        )


@dataclass(frozen=True, eq=False)
class Logging:
    """A model for each choice of causes among the `ambiguous` columns. The first takes none.

    Those are the unnamed columns that go with the action, as its causes or as its consequences.
    Past `MOST_AMBIGUOUS` of them, there is only the first model.
    """

    models: list[Propensities]
    ambiguous: list[Hashable]


def logging_of(
    data: Transitions,
    states: States,
    actions: pd.Index,
    log: Log | None,
    estimator: Any = None,
    rng: np.random.Generator | None = None,
) -> Logging:
    """For the `decisions` of a log, by the default learner or a cross-fitted `estimator`."""
    if log is not None and log._propensity is not None:
        return Logging([_given(data, log._propensity[log._decisions])], [])
    if np.count_nonzero(data.counts.any(axis=0)) == 1:
        return Logging([Propensities()], [])
    context, unnamed = [], []
    if log is not None:
        rows = log._row[log._decisions]
        context, unnamed = (
            f(log, states, rows) for f in (_covariates.known_before, _covariates.unnamed)
        )
    past = _covariates.history_levels(data, actions)
    if past:
        past += [c.before(data.turns) for c in context + unnamed if c.changes(data.turns)]

    with _learners.one_thread():
        causes = _causes(data, context, CONTEXT_SIGNIFICANCE)
        if log is not None and log._drift:
            causes += [c for c in context if c.name == log._drift.name and c not in causes]
        if telling := associated(data, past, SIGNIFICANCE)[:MOST_PAST]:
            exact = dict(zip(past, _covariates.history(data, actions), strict=False))
            causes += [exact.get(covariate, covariate) for covariate in telling]
        ambiguous = _causes(data, unnamed, SIGNIFICANCE, context)
        if len(ambiguous) > MOST_AMBIGUOUS:
            ambiguous = _causes(data, ambiguous, SIGNIFICANCE**2, context)
        # The rest of the context joins them, unless that would leave too few rows to fit it by.
        ample = len(data.users) * data.independence >= ROWS_AN_INPUT * len(context)
        rest = context if ample or estimator is not None else []
        models = []
        for size in range(len(ambiguous) + 1 if len(ambiguous) <= MOST_AMBIGUOUS else 1):
            for assumed in combinations(ambiguous, size):
                model = Propensities(
                    causes=tuple(cause.name for cause in [*assumed, *causes]),
                    assumed=tuple(cause.column for cause in assumed),
                )
                if model.causes or estimator is not None:
                    inputs = list(dict.fromkeys([*assumed, *causes, *rest]))
                    chances, impossible = _estimated(data, states, inputs, estimator, rng)
                    model = replace(model, chances=chances, impossible=impossible)
                models.append(model)
    return Logging(models, [covariate.column for covariate in ambiguous])


def _given(data: Transitions, chances: Floats) -> Propensities:
    """Where the state alone decided, the actions' own shares in it are the less noisy."""
    by_row = groups.extremes(data.steps.row, chances, data.counts.size)
    least, most = by_row.reshape(*data.counts.shape, 2).T
    # A rule with no exceptions also gives each action one chance, but they sum to more than 1.
    if (most <= least * (1 + 1e-6)).all() and (np.maximum(most, 0).sum(axis=0) < 1 + 1e-3).all():
        return Propensities(given=True)
    return Propensities(chances, given=True)


def _causes(
    data: Transitions, tried: list[Covariate], significance: float, known: Any = ()
) -> list[Covariate]:
    """Those of `tried` that go with the action, alone or with another or a `known` one."""
    if not tried:
        return []
    tested = [*tried, *known]
    if data.assigned == "user":  # a user's later dialogues are no further evidence
        firsts = np.unique(data.users, return_index=True)[1]
        data, tested = data.one_step(firsts), [covariate.at(firsts) for covariate in tested]
    found = associated(data, tested[: len(tried)], significance)
    found += interacting(data, tested, significance)
    return [tried[k] for k in map(tested.index, dict.fromkeys(found)) if k < len(tried)]


def _estimated(
    data: Transitions,
    states: States,
    causes: list[Covariate],
    estimator: Any,
    rng: np.random.Generator | None,
) -> tuple[Floats, Flags | None]:
    steps = data.steps
    limit_cells("the logging policy", len(steps.state) * steps.n_actions)
    inputs = _learners.Inputs([*causes, *_of_state(data, states)])
    if estimator is None:
        table = _learners.default_chances(inputs, steps.action, data.independence)
    else:
        assert rng is not None
        X = inputs.at(np.arange(len(steps.state)))
        table = np.zeros((steps.n_actions, len(X)), dtype=np.float32)
        for rows, model in _learners.cross_fitted(estimator, X, steps.action, data.users, rng):
            table[model.classes_[:, None], rows] = model.predict_proba(X[rows]).T

    chances = np.ones(len(steps.state))
    impossible = np.zeros((steps.n_actions, len(chances)), dtype=bool)
    for action, chance in enumerate(table):
        taken, share = steps.action == action, data.logged[:, action].take(steps.state)
        calibrated, impossible[action] = _calibrated(chance, share, taken, data.independence)
        chances[taken] = np.where(impossible[action], np.inf, calibrated)[taken]
    return chances, impossible.T if impossible.any() else None


def _of_state(data: Transitions, states: States) -> list[Covariate]:
    """Which state it is; and for those too rare to have a flag, their features and shares."""
    state = data.steps.state
    found = [Covariate("state", commonest(state), True)]
    if np.count_nonzero(data.visits) < _covariates.MOST_CATEGORIES:
        return found if np.ptp(state) else [Covariate("state", np.zeros(len(state)))]
    common = np.argsort(-data.counts.sum(axis=0), kind="stable")[: _learners.MOST_ACTIONS]
    table = np.hstack([np.log(data.logged[:, common] + 0.01), states.table[:, :8]])
    return found + [Covariate("state", values.take(state)) for values in table.T]


def _calibrated(
    chance: NDArray[np.float32], share: Floats, taken: Flags, worth: float
) -> tuple[Floats, Flags]:
    """Scale one action's chances to its counts, in bands of their ratio to its share in the state.

    Also flags the lowest bands if the action is all but absent there, where the state's shares
    would have given it often.
    """
    chances = np.maximum(chance, 1e-4 * share + 1e-300)
    odds = np.clip(chances / np.maximum(share, 1e-300), 2**-10, 2**10)
    band = (3 * np.log2(odds) + 30).astype(int)
    seen, expected, usual = (worth * np.bincount(band, x) for x in (taken, chances, share))
    absent = (
        (usual.cumsum() >= 20)
        & (seen.cumsum() <= 0.005 * usual.cumsum() + 1)
        & (seen <= 0.05 * usual + 1)
    )
    impossible = (band <= np.flatnonzero(absent).max(initial=-1)) & (share > 0)
    prior = np.clip(expected, 1e-300, 1)
    return chances * ((seen + prior) / (expected + prior)).take(band), impossible

"""Draws of a value that is extrapolated.

The doubly robust correction to the Markov value is exact but, over many turns, far too noisy. So it
is expanded in the importance ratios. The first order is taken whole, as in the Differences-in-Qs of
Farias and others (2022), and the rest is partly assumed. docs/methods.md has the equations.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from operator import sub

import numpy as np

from dialstat._core.inference import norm
from dialstat.mdp.evaluation._draws import Draws, hull
from dialstat.mdp.evaluation._evaluator import Candidate, Evaluator
from dialstat.mdp.evaluation._markov_test import logged_errors
from dialstat.mdp.evaluation._nuisances import Supported
from dialstat.mdp.evaluation.extrapolation._finer_states import Refinement, refinements
from dialstat.mdp.evaluation.extrapolation._later_orders import (
    Extrapolated,
    averaged,
    with_later_orders,
)
from dialstat.mdp.evaluation.extrapolation._orders import Expansion
from dialstat.mdp.evaluation.methods import crossfit


def extrapolated(
    evaluator: Evaluator,
    candidates: Sequence[Candidate],
    supported: Supported,
    draws: int,
    by_state: bool,
) -> Draws:
    nuisances, discount, found = evaluator.nuisances, evaluator.discount, []
    models, builds_up = refinements(nuisances.judged, discount)
    for propensities, targets in supported:
        expansions = (  # one model's at a time, to spare memory
            [Expansion(m.data, discount, propensities, target.on(m.coarse)) for target in targets]
            for m in models
        )
        if by_state:
            whole = averaged([
                _by_state(evaluator, candidates[0], model, expansion, builds_up, draws)
                for model, (expansion,) in zip(models, expansions, strict=True)
            ])  # fmt: skip
            found.append(Draws.normal(whole.value, np.hypot(whole.error, whole.assumption), draws))
        else:
            found.append(_from_the_start(expansions, builds_up, draws))
    return replace(
        hull(found),
        notes=nuisances.notes,
        adjusted_for=nuisances.causes,
        added_to_state=models[-1].added,
    )


def _from_the_start(expansions: Iterable[list[Expansion]], builds_up: bool, draws: int) -> Draws:
    """Each model has an expansion for one policy, or for two whose difference is wanted."""
    estimates, wholes = [], []
    for policies in expansions:
        data, discount = policies[0].data, policies[0].discount
        scores = reduce(sub, [policy.scores() for policy in policies])
        estimates.append(first := scores.estimate(data, logged_errors(data, discount)))
        orders, influence = reduce(
            lambda a, b: (a[0] - b[0], a[1] - b[1]), [policy.orders() for policy in policies]
        )
        errors = np.array([norm(part) for part in influence.T])
        value, error = np.array([first.value, first.error])
        wholes.append(with_later_orders(value, error, orders, errors, builds_up))
    value, error, assumption, lasting = map(float, averaged(wholes))
    estimate = replace(estimates[0], value=value, error=error).widened(assumption)
    return replace(Draws.of(estimate, draws), assumed=lasting / (estimate.error or 1))


def _by_state(
    evaluator: Evaluator,
    candidate: Candidate,
    model: Refinement,
    expansion: Expansion,
    builds_up: bool,
    draws: int,
) -> Extrapolated:
    """The error of the Markov model's own values is taken from its draws."""
    judge, judged = evaluator.on(model.data, model.coarse, [candidate])
    markov = model.averaged(crossfit.sample(judge, judged, draws, True).samples).std(axis=0)
    orders, errors = map(model.averaged, expansion.orders_by_state())
    error = np.hypot(markov, errors[0])
    return with_later_orders(
        model.averaged(expansion.values_by_state()[None])[0], error, orders, errors, builds_up
    )

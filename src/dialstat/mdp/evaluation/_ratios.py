"""Importance ratios: how much likelier each logged action is under a policy than it was."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dialstat._core.arrays import Flags, Floats
from dialstat._core.errors import Option, OptionError
from dialstat.mdp._chains import at_steps, row_sums, state_sums
from dialstat.mdp._propensities import MOST_SUSPECTS, Propensities
from dialstat.mdp.evaluation._evaluator import (
    MOST_UNSUPPORTED,
    Candidate,
    Draws,
    Evaluator,
    NoOverlap,
    hull,
)


@dataclass(frozen=True, eq=False)
class Ratios:
    """A policy against one account of the logging policy.

    Attributes
    ----------
    policy : (S, A) probabilities
    by_row : (S, A) ratios, were the logging policy a function of the state alone
    by_step : each step's ratio. Their mean in each state is 1
    weight : as in `Propensities`
    unsupported_turns : in how many turns of a dialogue the policy's action had no chance. There it
        is taken to act as logged
    """

    policy: Floats
    by_row: Floats
    by_step: Floats
    weight: Floats | None = None
    unsupported_turns: float = 0


def ratios(
    evaluator: Evaluator,
    candidate: Candidate,
    account: Propensities,
    held_out: Floats | None = None,
) -> Ratios:
    """With `held_out`, a probability for each step's action, the candidate is their mixture."""
    data, steps, weight = evaluator.data, evaluator.data.steps, account.weight
    policy = evaluator.within_the_log(candidate)
    if candidate.matrix is None:
        return Ratios(policy, np.ones(policy.shape), steps.weight)
    inverse = 1 / np.maximum(data.logged, 1e-300) * (data.counts > 0)
    by_row = policy * inverse
    if account.given and weight is not None:
        _require_overlap(evaluator, by_row, account)
        if account.by_state_alone(data):
            weight = None  # the state alone decided, and its own shares are the less noisy
    if weight is None and held_out is None:
        return Ratios(policy, by_row, at_steps(steps, by_row))
    by_step = at_steps(steps, by_row) if held_out is None else held_out * at_steps(steps, inverse)
    by_step = by_step * (1 if weight is None else weight)
    unsupported, n_turns = _unsupported(evaluator, candidate.matrix, by_row, account)
    counted = data.visits
    if unsupported is not None:
        by_step, counted = by_step * ~unsupported, state_sums(steps, steps.weight * ~unsupported)
    total = state_sums(steps, by_step)
    by_step *= (counted / np.maximum(total, 1e-300)).take(steps.state)
    if not total.all():
        by_step[(total == 0).take(steps.state)] = 1
    if unsupported is not None:
        by_step[unsupported] = 1
    return Ratios(policy, by_row, by_step, weight, n_turns)


def mixture(evaluator: Evaluator, candidate: Candidate, held_out: Floats) -> Candidate:
    """The policy that takes each action as often as the folds' policies do."""
    mixed = row_sums(evaluator.data.steps, held_out) / np.maximum(evaluator.data.counts, 1)
    total = mixed.sum(axis=1, keepdims=True)
    matrix = np.where(
        total > 0, mixed / np.maximum(total, 1e-300), evaluator.within_the_log(candidate)
    )
    return replace(candidate, matrix=matrix, edited=None)


def _unsupported(
    evaluator: Evaluator, policy: Floats, by_row: Floats, account: Propensities
) -> tuple[Flags | None, float]:
    if account.impossible is None:
        return None, 0
    data, state = evaluator.data, evaluator.data.steps.state
    share = np.einsum("ij,ij->i", account.impossible, policy.astype(np.float32)[state])
    # A turn matters as far as the policy would have led to it.
    reach = np.where(data.turns > 0, np.roll(at_steps(data.steps, by_row), 1), 1)
    reach *= evaluator.discount ** np.arange(data.longest, dtype=np.float64).take(data.turns)
    by_state = state_sums(data.steps, share * reach)
    causes = ", ".join(account.causes[:3])
    reason = f"the logging policy, which went by {causes}, never takes"
    _refuse(evaluator, by_state / reach.sum(), reason)
    return share > 0.25, by_state.sum() / len(data.start_state)


def _require_overlap(evaluator: Evaluator, by_row: Floats, account: Propensities) -> None:
    """With true propensities and full overlap, the ratios' mean is 1."""
    data, (total, squares) = evaluator.data, account.totals(evaluator.data)
    lacking = data.visits - (by_row * total).sum(axis=1)
    variance = (by_row**2 * (squares + 1)).sum()
    if lacking.sum() > 5 * np.sqrt(variance):
        _refuse(evaluator, lacking / data.visits.sum(), "by the propensities given had no chance")


def _refuse(evaluator: Evaluator, shares: Floats, reason: str) -> None:
    if shares.sum() > MOST_UNSUPPORTED:
        state = evaluator.states.describe(int(shares.argmax()))
        raise NoOverlap(
            f"the log cannot judge the policy: in {shares.sum():.0%} of turns it takes an action "
            f"that {reason} there" + (f", above all in {state}" if state else "")
        )


def under_every_account(evaluator: Evaluator, sample: Callable[[Propensities], Draws]) -> Draws:
    """Draws whose every central interval holds those of all accounts of the logging policy."""
    logging, found = evaluator.logging, []
    if not logging.suspects:
        return sample(logging.accounts[0])
    names = ", ".join(map(repr, logging.suspects[:8]))
    remedy = (
        ". Give those that were known before the action as ", Option("context", [...]),
        ", or if there are none, ", Option("no_context", python="context=[]"),
    )  # fmt: skip
    if len(logging.suspects) > MOST_SUSPECTS:
        raise OptionError(
            f"the columns {names} go with the action, each as its cause or its consequence", *remedy
        )
    for account in logging.accounts:
        try:
            found.append(sample(account))
        except NoOverlap:
            if not account.assumed:
                raise
            raise OptionError(
                f"the column {', '.join(map(repr, account.assumed))} all but decides the action, "
                "or follows from it. If it came first, the log cannot judge the policy",
                *remedy,
            ) from None
    note = f"Widened, as {names} may be a cause or a consequence of the action: name the context."
    return replace(hull(found), notes=(*found[0].notes, note))

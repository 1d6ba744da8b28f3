"""What each action would have earned at each step, as doubly robust scores for the search.

A step's advantage is its TD error, which has little noise, plus all the later errors, which have
much. Those count only as far as the log shows that actions move them. docs/methods.md has the
equations.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Floats
from dialstat.mdp._experience import Experience
from dialstat.mdp.evaluation._weights import decay
from dialstat.mdp.evaluation.extrapolation._finer_states import refinements
from dialstat.mdp.learning._advantages import Moments, shrinkage
from dialstat.mdp.learning.trees._search import Actions
from dialstat.mdp.log._chains import at_steps, logged_values, pooled_values, turn_means
from dialstat.mdp.log._columns import ALL_ROWS
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances._outcome import OutcomeModel, prognostic_score


class ActionScores:
    """Each table has a row for each of the `data`'s decisions, and a column for each action.

    Attributes
    ----------
    immediate : by the TD errors alone
    later : by the later errors, which with `immediate` makes unbiased scores
    """

    def __init__(self, experience: Experience, data: Transitions, discount: float) -> None:
        self._data, self._discount, self._weight = data, discount, decay(data, discount)
        logging = experience.logging.models[0]
        chances = logging.chances
        self._chances = at_steps(data.steps, data.logged) if chances is None else chances
        # Where the old system went by other things, its past actions stand in for those, and a
        # Markov model on them would take them for causes.
        confounded = chances is not None and (not logging.given or bool(experience.context))
        plain = confounded or data.longest == 1
        self._finer = data if plain else refinements(experience, discount)[0][-1].data
        errors = self._td_errors(experience)
        self._later = kernels.returns_to_go(errors, data.turns, discount=discount) - errors
        self.immediate = self._doubly_robust(errors)

    @cached_property
    def later(self) -> Floats:
        several = self._data.longest > 1
        return self._doubly_robust(self._later) if several else np.zeros_like(self.immediate)

    @cached_property
    def later_by_state(self) -> Floats:
        """The part of `later` that the state and the action clearly foretell."""
        data, shares = self._data, self._data.logged
        weight = self._weight * at_steps(data.steps, shares) / self._chances
        later = self._later - turn_means(self._later, data.turns)
        rows = Moments.by_row(data, weight, later)
        excess = rows.mean - (shares * rows.mean).sum(axis=1, keepdims=True)
        noise = rows.plus(-rows.mean).noise() * (1 - shares) + 1e-300
        pooled, trust = shrinkage(excess, noise, (shares > 0) & (shares < 1) & (rows.weight > 0))
        return (pooled + trust * (excess - pooled))[data.steps.state] * self._weight[:, None]

    def ratios(self, chosen: Actions) -> Floats:
        """The importance ratios of a policy that takes these actions."""
        return (chosen == self._data.steps.action) / self._chances

    def change(self, ratios: Floats) -> Floats:
        """How the Markov model moves the scores, if another policy than the logged one follows."""
        finer, discount = self._finer, self._discount
        values = pooled_values(finer, ratios, discount) - logged_values(finer, discount)
        unpaid = replace(finer.steps, reward=np.zeros(len(ratios)))
        return self._doubly_robust(kernels.td_errors(unpaid, values, discount=discount))

    def _td_errors(self, experience: Experience) -> Floats:
        """By the Markov model's values, and a regression of what they miss on all that is known."""
        finer, discount = self._finer, self._discount
        errors = kernels.td_errors(finer.steps, logged_values(finer, discount), discount=discount)
        missed = finer.paying(errors)
        score = prognostic_score(missed, discount, experience.context)
        values = OutcomeModel.of(missed, discount, score).values(finer.logged, finer.steps.state)
        return errors + discount * ~finer.last * np.roll(values, -1) - values

    def _doubly_robust(self, outcomes: Floats) -> Floats:
        steps = np.arange(len(outcomes))
        model = OutcomeModel.of(self._data.one_step(ALL_ROWS).paying(outcomes), 1, None)
        table = model.table.take(model.place, axis=0)
        table[steps, self._data.steps.action] += model.residuals / self._chances
        return table * self._weight[:, None]

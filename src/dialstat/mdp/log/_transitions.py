"""The data behind a policy, as the kernels take them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Codes, Flags, Floats
from dialstat._core.categories import factorize_integers
from dialstat._core.memo import memoised
from dialstat.kernels import TabularMDP
from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp.log._columns import Rows, first_steps, n_distinct
from dialstat.mdp.log._states import Coding
from dialstat.mdp.log._table import END, Log

_GOLDEN = 0.6180339887498949


@dataclass(frozen=True, eq=False)
class Transitions:
    """Steps, and the states in which dialogues start.

    From a log, the steps are one dialogue after another, with a `turn` each, and each start is a
    dialogue of its `start_user`. Bare counts have neither, and their starts' weights are exact.
    `assigned` is the unit of assignment.
    """

    steps: TabularMDP
    start_state: Codes
    start_weight: Floats
    start_user: Codes | None = None
    turn: Codes | None = None
    assigned: str = "turn"

    @classmethod
    def of(cls, log: Log, coding: Coding) -> Self:
        state_of = np.append(coding.of_row, END)
        n_states, n_actions = len(coding.states), len(log.actions)
        if n_states * n_actions > TabularMDP.MAX_ROWS:
            raise ValueError(
                f"features: {n_states:,} states by {n_actions:,} actions is over the limit of "
                f"{TabularMDP.MAX_ROWS:,}"
            )
        steps = TabularMDP(
            n_states,
            n_actions,
            groups.look_up(state_of, log._row),
            log._action,
            groups.look_up(state_of, log._next_row),
            log._reward,
            np.ones(log.n_transitions),
            log._user,
        )
        if log._cut_off.any():
            _impute_next_states(steps, log._cut_off)
        starts = groups.look_up(state_of, log._first_row)
        return cls(
            steps, starts, np.ones(log.n_dialogues), log._first_user, log._turn, log.assigned
        )

    def paying(self, reward: Floats) -> Self:
        return replace(self, steps=replace(self.steps, reward=reward))

    def of_users(self, chosen: Flags) -> Self:
        """The dialogues of the users flagged, who keep their numbers."""
        old, own = self.steps, chosen[self.steps.user]
        assert old.user is not None
        assert self.start_user is not None
        steps = TabularMDP(
            old.n_states, old.n_actions, old.state[own], old.action[own], old.next_state[own],
            old.reward[own], old.weight[own], old.user[own],
        )  # fmt: skip
        starts = chosen[self.start_user]
        return replace(
            self, steps=steps, start_state=self.start_state[starts], turn=self.turns[own],
            start_weight=self.start_weight[starts], start_user=self.start_user[starts],
        )  # fmt: skip

    def one_step(self, chosen: Rows) -> Self:
        """Some steps, each as a dialogue of its own."""
        old, user = self.steps, self.users[chosen]
        state, ones = old.state[chosen], np.ones(len(user))
        steps = TabularMDP(
            old.n_states, old.n_actions, state, old.action[chosen], np.full_like(state, END),
            old.reward[chosen], ones, user,
        )  # fmt: skip
        return type(self)(steps, state, ones, user, np.zeros_like(state), self.assigned)

    @property
    def has_arms(self) -> bool:
        """Whether it has dialogues of several turns, each of which kept one action."""
        return self.assigned != "turn" and self.longest > 1

    @cached_property
    def decisions(self) -> "Transitions":
        """The steps at which an action was assigned."""
        return self.one_step(self.firsts) if self.has_arms else self

    def with_returns(self, discount: float) -> "Transitions":
        """The `decisions`, each paid all the logged rewards that its action was kept for."""
        return self.decisions.paying(self.returns(discount)) if self.has_arms else self

    @memoised
    def returns(self, discount: float) -> Floats:
        """Each dialogue's, as far as it was logged."""
        return kernels.returns_to_go(self.steps.reward, self.turns, discount=discount)[self.firsts]

    @property
    def users(self) -> Codes:
        """Each step's."""
        assert self.steps.user is not None
        return self.steps.user

    @cached_property
    def one_row_each(self) -> bool:
        """Whether each step is a whole dialogue, and the only one of its user, in their order."""
        users = self.users
        same = self.start_user is not None and len(self.start_user) == len(users) == users[-1] + 1
        return bool(same and self.longest == 1 and (users[1:] > users[:-1]).all())

    @cached_property
    def independence(self) -> float:
        """How many independent assignments a decision is worth, by Kish's formula."""
        sizes = np.bincount(self.users) if self.assigned == "user" else np.ones(1)
        return float(sizes.sum() / (sizes**2.0).sum())

    @cached_property
    def firsts(self) -> Rows:
        """Each dialogue's first step."""
        return first_steps(self.turns)

    @cached_property
    def last(self) -> Flags:
        """Flags for each dialogue's last step."""
        return np.append(self.turns[1:] == 0, True)

    @cached_property
    def cut_off(self) -> Flags:
        """Flags for the last steps that did not end their dialogue."""
        return self.last & (self.steps.next_state >= 0)

    @property
    def turns(self) -> Codes:
        """`turn`, for what cannot do without it."""
        if self.turn is None:
            raise ValueError(
                "this needs a log's dialogues, and the model has only counts: "
                "use method='crossfit' or 'dirichlet'"
            )
        return self.turn

    @cached_property
    def longest(self) -> int:
        return int(self.turns.max()) + 1

    @cached_property
    def start(self) -> Floats:
        weights = groups.sums(self.start_state, self.start_weight, self.steps.n_states)
        return weights / weights.sum()

    @cached_property
    def outcomes(self) -> TabularMDP:
        """The distinct steps. What does not concern users is worked out on these."""
        return self.steps.merged()

    @property
    def has_many_rewards(self) -> bool:
        """Whether a log's outcomes are many for each row, as when rewards are continuous."""
        return self.turn is not None and len(self.outcomes.state) > max(64 * self.counts.size, 1000)

    @cached_property
    def moves(self) -> tuple[TabularMDP, Codes]:
        """The distinct steps, were there no rewards, and which of them each step is."""
        steps, width = self.steps, self.steps.n_states + 1
        keys = np.multiply(steps.row, width, dtype=np.int64)
        move, keys = factorize_integers(np.add(keys, steps.next_state + 1, out=keys))
        state, action = np.divmod(keys // width, steps.n_actions)
        moves = TabularMDP.from_steps(
            state, action, keys % width - 1, np.zeros(len(keys)), n_states=steps.n_states,
            n_actions=steps.n_actions, weight=groups.sums(move, steps.weight, len(keys)),
        )  # fmt: skip
        return moves, move

    def paid_moves(self, weight: Floats) -> TabularMDP:
        """The moves, with these weights of the steps summed and their rewards averaged."""
        moves, move = self.moves
        sums = groups.moments(move, weight, self.steps.reward, len(moves.state), move, 1)
        totals, _, paid, _ = sums[:, 0]
        return replace(moves, reward=paid / np.maximum(totals, 1e-300), weight=totals)

    @property
    def model(self) -> TabularMDP:
        """The smallest form to solve: where rewards seldom repeat, only their means matter."""
        if self.turn is None:
            return self.steps
        sample = self.steps.reward[:: 1 + len(self.turn) // 1000]
        if len(np.unique(sample)) > 250:
            return self.paid_moves(self.steps.weight)
        return self.outcomes

    @cached_property
    def counts(self) -> Floats:
        return self.steps.totals()

    @cached_property
    def visits(self) -> Floats:
        return self.counts.sum(axis=1)

    @cached_property
    def logged(self) -> Floats:
        """(S, A) how often each action was taken in each state, as shares."""
        return self.counts / np.maximum(self.visits, 1e-300)[:, None]

    @cached_property
    def n_users(self) -> int | None:
        """Of those who took a step; None for bare counts."""
        if self.start_user is None or self.steps.user is None:
            return None
        return n_distinct(self.steps.user[self.firsts])

    def goes_on(self, next_state: Codes) -> Flags:
        """Whether each of these next states is one that was acted in, and so is no end."""
        return np.append(self.visits > 0, False)[next_state]

    def as_logged_if_untried(self, policy: Floats) -> Floats:
        """An (S, A) policy that acts as the log did, in place of any action never logged."""
        tried = policy * (self.counts > 0)
        return tried + np.maximum(1 - tried.sum(axis=1, keepdims=True), 0) * self.logged

    def expected(self, values: Floats) -> float:
        """The states' values, weighted by the starts. BLAS would leave its threads spinning."""
        return float((self.start * values).sum())

    @cached_property
    def horizon(self) -> float:
        """The longest dialogue, unless some were cut off."""
        return np.inf if self.cut_off.any() else self.longest

    @cached_property
    def _extreme_rewards(self) -> list[list[float]]:
        """The least and the most of the steps that go on, and of those that do not; if any."""
        steps = self.outcomes if self.turn is None else self.steps
        by_next = groups.extremes(steps.next_state, steps.reward, steps.n_states + 1)
        goes_on = np.append(self.visits > 0, False)
        rewards = (own[np.isfinite(own)] for own in (by_next[goes_on], by_next[~goes_on]))
        return [[own.min(), own.max()] if len(own) else [] for own in rewards]

    def possible_returns(self, discount: float, horizon: float = np.inf) -> tuple[float, float]:
        """The least and most that `horizon` turns can earn, by the rewards that were seen."""
        span = horizon - 1 if discount == 1 else (1 - discount ** (horizon - 1)) / (1 - discount)
        last, (onward, final) = discount ** (horizon - 1), self._extreme_rewards
        extremes = [0.0] * (not self.visits[self.start > 0].all())
        extremes += final
        for k, each in enumerate(onward):
            extremes += [(each and each * span) + last * end for end in [each, *final[k : k + 1]]]
        return min(extremes), max(extremes)


def _impute_next_states(steps: TabularMDP, cut_off: Flags) -> None:
    """Let cut-off steps go on as those did that went on from the same state and action.

    They take evenly spaced ones of those next states. Failing any, they take the state's.
    """
    donors = np.flatnonzero(steps.next_state >= 0)
    for group in (steps.state, steps.row):
        keys = np.sort(group[donors].astype(np.int64) * steps.n_states + steps.next_state[donors])
        takers = np.flatnonzero(cut_off)[np.argsort(group[cut_off], kind="stable")]
        own = group[takers].astype(np.int64)
        first, end = (keys.searchsorted((own + k) * steps.n_states) for k in (0, 1))
        rank = np.arange(len(own)) - own.searchsorted(own)
        share = (rank + (own + 1) * _GOLDEN % 1) / np.bincount(own)[own]
        at = (first + share * (end - first)).astype(np.intp)[end > first]
        steps.next_state[takers[end > first]] = keys[at] % steps.n_states

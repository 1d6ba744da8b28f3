"""The decision process that the policy kernels take."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from dialstat._core.arrays import Codes, Floats
from dialstat._core.checks import codes, finite, shaped
from dialstat.kernels.mdp.model._limits import MAX_ROWS, checked_sizes
from dialstat.kernels.mdp.model._matrices import read_matrices
from dialstat.kernels.mdp.model._table import Table, row_totals, states_and_actions, usable_part

END = -1


@dataclass(frozen=True, eq=False, repr=False)
class TabularMDP:
    """A finite decision process, as a weighted list of steps.

    Build one with `from_steps` or `from_matrices`, which check their input. Weights may be counts
    or probabilities: those of each (state, action) row are divided by their sum, and repeated
    steps add up. An action with no weight in a state does not exist there. A state with no
    action is an end, worth 0, as is the next state `END` (-1). States times actions may be up to
    `MAX_ROWS`.

    Attributes
    ----------
    n_states, n_actions : int
        States and actions are numbered from 0.
    state, action, next_state : (steps,) arrays of int
        Where each step starts, what is done, and where it leads.
    reward : (steps,) array
        What each step pays.
    weight : (steps,) or (models, steps) array
        Each step's count or probability.
    user : (steps,) array of int, or None
        Whose step it is.
    """

    END: ClassVar[int] = END
    MAX_ROWS: ClassVar[int] = MAX_ROWS

    n_states: int
    n_actions: int
    state: Codes
    action: Codes
    next_state: Codes
    reward: Floats
    weight: Floats
    user: Codes | None = None

    @classmethod
    def from_steps(
        cls,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        reward: ArrayLike,
        *,
        n_states: int,
        n_actions: int,
        weight: ArrayLike | None = None,
        user: ArrayLike | None = None,
    ) -> Self:
        """List the steps, one value of each argument a step.

        Parameters
        ----------
        state, action, next_state : (steps,) arrays of int
            Codes from 0. A next state of -1 is the end.
        reward : (steps,) array
            What each step pays.
        n_states, n_actions : int
            How many there are.
        weight : (steps,) or (models, steps) array, optional
            By default 1. With two axes it is a batch of models, for `evaluate_policy`.
        user : (steps,) array of int, optional
            Codes from 0 for whose step it is, or -1 for nobody's, such as a pseudo-count.

        Returns
        -------
        TabularMDP
            The checked model.
        """
        n_states, n_actions, n = checked_sizes(n_states, n_actions, np.size(state))
        rewards = finite("reward", reward, 1)
        weights = np.ones(n) if weight is None else finite("weight", weight, 1, 2, least=0)
        shaped("reward", rewards, (n,))
        shaped("weight", weights, (*weights.shape[:-1], n))
        return cls(
            n_states,
            n_actions,
            codes("state", state, 0, n_states, n),
            codes("action", action, 0, n_actions, n),
            codes("next_state", next_state, END, n_states, n),
            rewards,
            weights,
            None if user is None else codes("user", user, -1, MAX_ROWS, n),
        )

    @classmethod
    def from_matrices(cls, transitions: Any, rewards: Any, *, name: str = "transitions") -> Self:
        """Read transition counts or probabilities from matrices.

        Parameters
        ----------
        transitions : (A, S, S) array, list of A sparse matrices, or (models, A, S, S) array
            For each action, the weight of going from each state to each other.
        rewards : (S, A) array, matrices like one model's `transitions`, or None
            For each state and action, or for each transition. A reward of -inf forbids its action
            in that state.
        name : str
            What errors call `transitions`.

        Returns
        -------
        TabularMDP
            The checked model, with its steps in order of `state` and `action`, which are read-only.
        """
        return cls._of_rows(*read_matrices(name, transitions, rewards))

    @classmethod
    def _of_rows(
        cls, n_actions: int, starts: Codes, state: Codes, action: Codes, *outcomes: Any
    ) -> Self:
        """Keep where each (state, action) row starts, which spares the solvers a search."""
        starts.flags.writeable = state.flags.writeable = action.flags.writeable = False
        model = cls((len(starts) - 1) // n_actions, n_actions, state, action, *outcomes)
        vars(model)["_starts"] = starts
        return model

    def _known_starts(self) -> Codes | None:
        """The rows' starts, if they were kept and the steps cannot have changed rows since."""
        starts: Codes | None = vars(self).get("_starts")
        if starts is None or self.state.flags.writeable or self.action.flags.writeable:
            return None
        fits = len(starts) == self.n_states * self.n_actions + 1 and starts[-1] == len(self.state)
        return starts if fits else None

    @property
    def row(self) -> Codes:
        """Each step's (state, action) pair, as one index."""
        return self.state * np.int32(self.n_actions) + self.action

    def totals(self) -> Floats:
        """Add up the weights of each (state, action) pair.

        Returns
        -------
        (S, A) array
            The sums.
        """
        return row_totals(self)

    def merged(self) -> "TabularMDP":
        """Add up repeated steps, which makes the model quicker to work on.

        Returns
        -------
        TabularMDP
            The same model with no users, in order of `state` and `action`, which are read-only.
        """
        starts, *outcomes = Table(self).outcomes()
        labels = states_and_actions(starts, self.n_actions)
        return self._of_rows(self.n_actions, starts, *labels, *outcomes)

    def policy_matrix(self, policy: ArrayLike, *, pooled: bool = False) -> Floats:
        """Check a policy. What it says of an end is ignored.

        Parameters
        ----------
        policy : (S,) or (S, A) array
            An action for each state, or the probability of each action in it.
        pooled : bool
            Let its rows sum to other than 1, and weigh actions that do not exist.

        Returns
        -------
        (S, A) array
            The probabilities of the actions that exist.
        """
        totals = self.totals()
        if np.ndim(policy) == 1:
            actions = codes("policy", policy, END, self.n_actions, self.n_states)
            matrix = np.zeros(totals.shape)
            matrix.ravel()[np.arange(0, matrix.size, self.n_actions) + actions.clip(0)] = (
                actions >= 0
            )
        else:
            matrix = finite("policy", policy, 2, least=0)
            shaped("policy", matrix, totals.shape)
        usable, state = usable_part(matrix, totals, pooled)
        if state >= 0:
            raise ValueError(
                f"policy must choose among the actions {np.flatnonzero(totals[state]).tolist()} "
                f"that state {state} has, with probabilities that sum to 1, "
                f"but gives them {usable[state].sum():.6g}"
            )
        return usable

    def __repr__(self) -> str:
        return (
            f"TabularMDP({self.n_states} states, {self.n_actions} actions, {len(self.state)} steps)"
        )


def checked_model(model: TabularMDP) -> TabularMDP:
    if not isinstance(model, TabularMDP):
        raise TypeError(
            f"model must be a TabularMDP (see TabularMDP.from_matrices), got {type(model).__name__}"
        )
    return model


def checked_users(model: TabularMDP) -> Codes:
    if model.user is None:
        raise ValueError("model has no users: pass user= to TabularMDP.from_steps")
    return codes("user", model.user, -1, MAX_ROWS, len(model.state))

"""The decision process that the policy kernels take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from dialstat._core.arrays import Codes, Floats
from dialstat._core.checks import MAX_INDEX, codes, count, finite, numbers, shaped
from dialstat.kernels.mdp._table import Table, row_totals, usable_part

END = -1
MAX_ROWS = 100_000_000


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
        n_states, n_actions, n = _checked_sizes(n_states, n_actions, np.size(state))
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
            The checked model, with its steps in order of state and action.
        """
        transitions, rewards = _unboxed(transitions), _unboxed(rewards)
        if _holds_sparse(transitions):
            n_actions, n_states = len(transitions), np.shape(transitions[0])[0]
            _checked_sizes(n_states, n_actions, 1)
            state, action, next_state, weight = _interleaved(name, transitions, n_states)
        else:
            dense = finite(name, transitions, 3, 4, least=0)
            n_actions, n_states = dense.shape[-3:-1]
            shaped(name, dense, (*dense.shape[:-1], n_states))
            present = dense.any(axis=0) if dense.ndim == 4 else dense > 0
            places = np.nonzero(np.swapaxes(present, 0, 1))
            state, action, next_state = (column.astype(np.int32) for column in places)
            weight = dense[..., action, state, next_state]
        if len(state) == 0:
            raise ValueError(f"{name} are all zero")
        reward = _rewards(rewards, n_states, n_actions, state, action, next_state)
        if reward.min() == -np.inf:
            allowed = _allowed(state, action, reward, n_states, n_actions)
            state, action, next_state = state[allowed], action[allowed], next_state[allowed]
            reward, weight = reward[allowed], weight[..., allowed]
        _checked_sizes(n_states, n_actions, len(state))
        weight = np.ascontiguousarray(weight)
        return cls(n_states, n_actions, state, action, next_state, reward, weight)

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
            The same model, with no users.
        """
        row, next_state, reward, weight = Table(self).outcomes()
        state, action = np.divmod(row, np.int32(self.n_actions))
        return TabularMDP(self.n_states, self.n_actions, state, action, next_state, reward, weight)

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
            matrix = (actions[:, None] == np.arange(self.n_actions)).astype(np.float64)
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


def _checked_sizes(n_states: int, n_actions: int, n_steps: int) -> tuple[int, int, int]:
    n_states, n_actions = count("n_states", n_states), count("n_actions", n_actions)
    if n_states * n_actions > MAX_ROWS:
        raise ValueError(
            f"{n_states:,} states by {n_actions:,} actions is over the limit of {MAX_ROWS:,}"
        )
    return n_states, n_actions, count("the number of steps", n_steps, 1, MAX_INDEX // 2)


def _unboxed(matrices: Any) -> Any:
    """pymdptoolbox keeps each action's matrix in an array of objects."""
    boxed = isinstance(matrices, np.ndarray) and matrices.dtype == object and matrices.ndim == 1
    return list(matrices) if boxed else matrices


def _allowed(state: Any, action: Any, reward: Floats, n_states: int, n_actions: int) -> Any:
    """Which steps belong to an action with no reward of -inf."""
    forbidden = np.zeros((n_states, n_actions), dtype=bool)
    forbidden[state[reward == -np.inf], action[reward == -np.inf]] = True
    allowed = ~forbidden[state, action]
    if len(stuck := np.setdiff1d(state[~allowed], state[allowed])):
        raise ValueError(f"rewards forbid every action of state {stuck[0]}: each has a -inf")
    return allowed


def _holds_sparse(matrices: Any) -> bool:
    return isinstance(matrices, Sequence) and any(hasattr(one, "tocoo") for one in matrices)


def _by_rows(name: str, matrix: Any, n_states: int) -> tuple[Codes, Codes, Floats]:
    """Row starts, columns and values. SciPy trusts a matrix's indices, so they are checked."""
    from scipy.sparse import coo_array

    if np.shape(matrix) != (n_states, n_states):
        raise ValueError(
            f"{name} must all have shape {(n_states, n_states)}, but one has {np.shape(matrix)}"
        )
    try:
        if getattr(matrix, "format", None) != "csr":
            if hasattr(matrix, "check_format"):
                matrix.copy().check_format(full_check=True)
            entries = coo_array(matrix)
            values = entries.data.astype(np.promote_types(entries.dtype, float))  # repeats add up
            matrix = coo_array((values, (entries.row, entries.col)), entries.shape).tocsr()
        starts = codes("the row starts", matrix.indptr, 0, len(matrix.data) + 1, n_states + 1)
        if starts[0] or (starts[1:] < starts[:-1]).any():
            raise ValueError("the row starts must rise from 0")
        columns = codes("the columns", matrix.indices[: starts[-1]], 0, n_states, starts[-1])
    except ValueError as error:
        raise ValueError(f"{name} holds a sparse matrix with bad indices: {error}") from None
    return starts, columns, numbers(name, matrix.data[: starts[-1]])


def _interleaved(name: str, matrices: Any, n_states: int) -> tuple[Codes, Codes, Codes, Floats]:
    """The state, action, next state and weight of every entry, in order of state and action."""
    parts = [_by_rows(name, matrix, n_states) for matrix in matrices]
    lengths = np.column_stack([np.diff(starts) for starts, _, _ in parts])
    firsts = lengths.cumsum().reshape(lengths.shape) - lengths
    state = np.repeat(np.arange(n_states, dtype=np.int32), lengths.sum(axis=1))
    action, next_state, weight = np.empty_like(state), np.empty_like(state), np.empty(len(state))
    for a, (starts, columns, values) in enumerate(parts):
        places = np.repeat(firsts[:, a] - starts[:-1], lengths[:, a]) + np.arange(len(columns))
        action[places], next_state[places] = a, columns
        weight[places] = finite(name, values, least=0)
    return state, action, next_state, weight


def _checked_rewards(rewards: Floats) -> Floats:
    finite("rewards", np.where(rewards == -np.inf, 0, rewards))
    return rewards


def _rewards(
    rewards: Any, n_states: int, n_actions: int, state: Any, action: Any, next_state: Any
) -> Floats:
    if rewards is None:
        return np.zeros(len(state))
    if _holds_sparse(rewards):
        from scipy.sparse import csr_array

        if len(rewards) != n_actions:
            raise ValueError(f"rewards must hold {n_actions} matrices, but holds {len(rewards)}")
        found = np.empty(len(state))
        for a, matrix in enumerate(rewards):
            starts, columns, values = _by_rows("rewards", matrix, n_states)
            if (taken := action == a).any():
                lookup = csr_array(
                    (_checked_rewards(values), columns, starts), shape=(n_states, n_states)
                )
                found[taken] = lookup[state[taken], next_state[taken]]
        return _checked_rewards(found)
    dense = numbers("rewards", rewards)
    if dense.shape == (n_states, n_actions):
        return _checked_rewards(dense).ravel()[state * n_actions + action]
    if dense.shape == (n_actions, n_states, n_states):
        return _checked_rewards(dense[action, state, next_state])
    raise ValueError(
        f"rewards must have shape {(n_states, n_actions)} or {(n_actions, n_states, n_states)}, "
        f"but has shape {dense.shape}"
    )

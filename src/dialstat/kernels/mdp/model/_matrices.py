"""Read a decision process from dense or sparse matrices, as steps in order of state and action."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dialstat._core.arrays import Codes, Floats
from dialstat._core.checks import codes, finite, numbers, shaped
from dialstat.kernels.mdp.model._limits import checked_sizes
from dialstat.kernels.mdp.model._table import interleave, states_and_actions


def read_matrices(
    name: str, transitions: Any, rewards: Any
) -> tuple[int, Codes, Codes, Codes, Codes, Floats, Floats]:
    """The number of actions, the start of each row, and the five columns of the steps."""
    transitions, rewards = _unboxed(transitions), _unboxed(rewards)
    read = _sparse_rows if _holds_sparse(transitions) else _dense_rows
    n_actions, starts, next_state, weight = read(name, transitions)
    state, action = states_and_actions(starts, n_actions)
    reward = _rewards(rewards, n_actions, starts, state, action, next_state)
    if reward.min() == -np.inf:
        allowed = _allowed(state, action, reward, (len(starts) - 1) // n_actions, n_actions)
        starts = np.append(0, allowed.cumsum())[starts].astype(np.int32)
        state, action, next_state = state[allowed], action[allowed], next_state[allowed]
        reward, weight = reward[allowed], weight[..., allowed]
    return n_actions, starts, state, action, next_state, reward, np.ascontiguousarray(weight)


def _check_size(name: str, n_states: int, n_actions: int, n_steps: int) -> None:
    if n_steps == 0:
        raise ValueError(f"{name} are all zero")
    checked_sizes(n_states, n_actions, n_steps)


def _dense_rows(name: str, matrices: Any) -> tuple[int, Codes, Codes, Floats]:
    """The number of actions, the start of each row, and each step's next state and weight."""
    dense = finite(name, matrices, 3, 4, least=0)
    n_actions, n_states = dense.shape[-3:-1]
    shaped(name, dense, (*dense.shape[:-1], n_states))
    present = np.swapaxes(dense.any(axis=0) if dense.ndim == 4 else dense > 0, 0, 1)
    _check_size(name, n_states, n_actions, int(np.count_nonzero(present)))
    starts = np.append(0, np.count_nonzero(present, axis=2).cumsum()).astype(np.int32)
    next_state = np.broadcast_to(np.arange(n_states, dtype=np.int32), present.shape)[present]
    by_state = np.swapaxes(dense, -3, -2)
    return (
        n_actions,
        starts,
        next_state,
        by_state[present] if dense.ndim == 3 else by_state[:, present],
    )


def _sparse_rows(name: str, matrices: Any) -> tuple[int, Codes, Codes, Floats]:
    """As `_dense_rows`."""
    n_actions, n_states = len(matrices), np.shape(matrices[0])[0]
    checked_sizes(n_states, n_actions, 1)
    parts = [_by_rows(name, matrix, n_states) for matrix in matrices]
    _check_size(name, n_states, n_actions, sum(len(finite(name, v, least=0)) for *_, v in parts))
    return n_actions, *interleave(parts)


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
    return starts, columns, numbers(name, matrix.data[: starts[-1]], 1)


def _checked_rewards(rewards: Floats) -> Floats:
    finite("rewards", np.where(rewards == -np.inf, 0, rewards))
    return rewards


def _rewards(
    rewards: Any, n_actions: int, row_starts: Codes, state: Codes, action: Codes, next_state: Codes
) -> Floats:
    n_states = (len(row_starts) - 1) // n_actions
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
        return np.repeat(_checked_rewards(dense), np.diff(row_starts))
    if dense.shape == (n_actions, n_states, n_states):
        return _checked_rewards(dense[action, state, next_state])
    raise ValueError(
        f"rewards must have shape {(n_states, n_actions)} or {(n_actions, n_states, n_states)}, "
        f"but has shape {dense.shape}"
    )

"""A policy in any of the forms that users write, as a matrix of probabilities."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Flags, Floats
from dialstat._core.categories import Categories, key
from dialstat._core.checks import finite, real
from dialstat._core.columns import column, suggestion
from dialstat._core.tables import as_frame, is_table
from dialstat.mdp.log._states import States
from dialstat.mdp.log._table import Log


def policy_matrix(policy: Any, states: States, actions: pd.Index, listed: Any) -> Floats:
    """(S, A) probabilities, zero where the policy says nothing.

    `listed` are the states of the model's policy table, with which an array lines up.
    """
    matrix = np.zeros((len(states), len(actions)))
    known = Categories(actions)

    def choose(state: int, choice: Any) -> None:
        if state >= 0:  # or else the log never shows this state
            matrix[state] += chances_of(choice, known)

    policy = as_frame(policy, "policy") if is_table(policy) else policy
    if isinstance(policy, pd.Series | pd.DataFrame) and set(policy.index.names) & set(states.names):
        policy = (policy.rename("action") if policy.ndim == 1 else policy).reset_index()
    if isinstance(policy, pd.DataFrame):
        for state, choice in _table_rows(policy, states):
            choose(state, choice)
        if "probability" not in policy and (rows := matrix.sum(axis=1)).max() > 1:
            raise ValueError(
                f"policy: the table has {rows.max():g} rows for the state "
                f"{states.describe(int(rows.argmax()))}, and no column 'probability'. Its states "
                "must be those of the features. To judge a tree, give the model and not its table"
            )
    elif isinstance(policy, Mapping):
        if _gives_chances(policy, states, known):
            return policy_matrix(lambda _: policy, states, actions, listed)
        for state, choice in policy.items():
            choose(states.find(state), choice)
    elif callable(policy):
        for state in listed:
            choose(state, policy(states.describe(state)))
    elif np.ndim(policy) == 0:
        for state in listed:
            choose(state, policy)
    elif np.shape(policy) == (len(listed),):
        for state, choice in zip(listed, policy, strict=True):
            choose(state, choice)
    elif np.shape(policy) == (len(listed), len(actions)):
        matrix[listed] = finite("policy", policy, least=0)
    else:
        raise ValueError(
            f"policy as an array must have shape ({len(listed)},) or "
            f"({len(listed)}, {len(actions)}), as the policy table has, not {np.shape(policy)}"
        )
    return summing_to_one(matrix, states)


def chances_of(choice: Any, actions: Categories, who: str = "policy takes") -> Floats:
    """(A,) from an action or {action: probability}; zero for None."""
    chances = np.zeros(len(actions.values))
    for action, chance in (choice if hasattr(choice, "items") else {choice: 1}).items():
        if actions.code(action) >= 0 or (chance and key(action) not in (None, -1)):
            code = action_code(action, actions, who)
            chances[code] += real("policy's probability", chance, 0, 1)
    return chances


def summing_to_one(matrix: Floats, states: States) -> Floats:
    totals = matrix.sum(axis=1)
    if (wrong := (totals > 0) & (abs(totals - 1) > 1e-5)).any():
        raise ValueError(
            f"policy's probabilities must sum to 1, but in state "
            f"{states.describe(int(wrong.argmax()))} they sum to {totals[wrong.argmax()]:.6g}"
        )
    return matrix


def allowed_actions(allowed: Any, states: States, actions: pd.Index, listed: Any) -> Flags:
    """(S, A) flags. A state that `allowed` does not mention allows every action."""
    flags, known = np.zeros((len(states), len(actions)), dtype=bool), Categories(actions)
    mentioned = np.zeros(len(states), dtype=bool)
    pairs: Iterable[tuple[int, Any]]
    if allowed is None:
        pairs = []
    elif is_table(allowed):
        pairs = _table_rows(as_frame(allowed, "allowed"), states)
    elif isinstance(allowed, Mapping):
        pairs = [(states.find(state), choices) for state, choices in allowed.items()]
    else:
        pairs = [(s, allowed(states.describe(s)) if callable(allowed) else allowed) for s in listed]
    for state, choices in pairs:
        if state >= 0 and choices is not None:
            one = isinstance(choices, str) or not np.iterable(choices)
            codes = [
                action_code(a, known, "allowed names") for a in ([choices] if one else choices)
            ]
            flags[state, codes] = mentioned[state] = True
    if isinstance(allowed, Mapping) and allowed and not mentioned.any():
        raise ValueError(f"allowed: no key is a state of the log, by the features {states.names}")
    return flags | ~mentioned[:, None]


def refuse_other_columns(given: Any, states: States, log: Log, argument: str) -> None:
    """A table's rows that are meant for some values of a column must not count for all of them."""
    read = ["action", "probability", "value", "visits", *states.names]
    for name in as_frame(given, argument) if is_table(given) else ():
        if name not in read and name in log.frame and name in log.features:
            raise ValueError(
                f"{argument}: the table goes by the log's column {name!r}, which is not in the "
                f"state {states.names}. Add it to the state's features, or drop it from the table"
            )


def action_code(action: Any, known: Categories, who: str) -> int:
    if (code := known.code(action)) < 0:
        raise ValueError(
            f"{who} {action!r}, which is not a logged action; {suggestion(action, known.values)}"
        )
    return code


def _gives_chances(policy: Mapping[Any, Any], states: States, actions: Categories) -> bool:
    """Whether a mapping goes from action to probability, rather than from state to action."""
    chances = list(policy.values())
    if not policy or any(actions.code(action) < 0 for action in policy):
        return False
    if len(states.features) != 1 or any(states.find(state) < 0 for state in policy):
        return True
    if not all(isinstance(x, Real) for x in chances) or abs(sum(chances) - 1) > 1e-5:
        return False
    if any(actions.code(x) < 0 for x in chances):
        return True
    if any(isinstance(x, float) for x in chances):
        raise ValueError(
            f"policy {policy} may map states to actions or actions to probabilities. "
            "Write it as a function of the state, which returns either"
        )
    return False


def _table_rows(table: pd.DataFrame, states: States) -> list[tuple[int, Any]]:
    names = [f"{n} (state)" if f"{n} (state)" in table else n for n in states.names]
    chances = table["probability"] if "probability" in table else np.ones(len(table))
    columns = [column(table, name, "policy") for name in ["action", *names]]
    return [
        (states.find(tuple(state)), {action: chance})
        for chance, action, *state in zip(chances, *columns, strict=True)
    ]

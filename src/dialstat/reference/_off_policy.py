import numpy as np
from numpy.typing import ArrayLike, NDArray

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat.kernels import TabularMDP


def td_errors(model: TabularMDP, values: ArrayLike, *, discount: float) -> Floats:
    worth = np.append(values, 0)
    return model.reward + discount * worth[model.next_state] - worth[model.state]


def returns_to_go(reward: ArrayLike, turn: ArrayLike, *, discount: ArrayLike) -> Floats:
    total, turns = np.array(reward, dtype=float), np.asarray(turn)
    factor, by_turn = np.broadcast_to(discount, total.shape), np.argsort(turns, kind="stable")
    for later in np.split(by_turn, np.cumsum(np.bincount(turns)))[:0:-1]:
        total[later - 1] += factor[later - 1] * total[later]
    return total


def expected_visits(
    model: TabularMDP, policy: ArrayLike, start: ArrayLike, *, discount: float, horizon: int
) -> Floats:
    n, now = model.n_states, np.asarray(start, dtype=float)
    chances = model.policy_matrix(policy) / np.maximum(model.totals(), 1e-300)
    chance, total = chances[model.state, model.action] * model.weight, np.zeros(n)
    for _ in range(horizon):
        total += now
        now = discount * np.bincount(model.next_state + 1, chance * now[model.state], n + 1)[1:]
    return total


def correction_terms(
    model: TabularMDP,
    turn: ArrayLike,
    values: ArrayLike,
    ratio: ArrayLike,
    row_ratio: ArrayLike,
    *,
    discount: float,
    weight: ArrayLike | None = None,
) -> Floats:
    turns, row, excess = np.asarray(turn), model.row, np.asarray(ratio) - 1
    w = np.ones(len(turns)) if weight is None else np.asarray(weight)
    present, decay = np.ravel(row_ratio)[row] - 1, float(discount) ** turns
    totals, first = np.maximum(np.bincount(row, w), 1e-300), np.arange(len(turns)) - turns

    def centred(x: Floats) -> Floats:
        return x - (np.bincount(row, w * x) / totals)[row]

    def sum_before(x: Floats) -> Floats:
        running = np.cumsum(x) - x
        return running - running[first]

    error = w * centred(model.reward + discount * np.append(values, 0)[model.next_state])
    later = returns_to_go(error, turns, discount=discount)
    baseline = (np.bincount(turns, later) / (np.bincount(turns) + 20))[turns]
    terms, lower = [], np.ones(len(turns))
    for order in (1, 2):
        symmetric = sum_before(excess * lower)
        factor = decay * (symmetric + present * lower + (order == 1))
        step_terms = error * centred(factor) - decay * excess * lower * baseline
        terms.append(np.bincount(np.asarray(model.user), step_terms))
        lower = symmetric
    return np.column_stack(terms)


def history_counts(model: TabularMDP, turn: ArrayLike, counted: ArrayLike) -> NDArray[np.uint8]:
    turns, places = np.asarray(turn), np.arange(len(model.state))

    def since(flags: Flags) -> Indices:
        return np.maximum.accumulate(places * flags)

    counts = [turns, places - since((turns == 0) | (model.action != np.roll(model.action, 1)))]
    for adds in (np.asarray(counted) != 0)[:, model.state, model.action]:
        running = np.cumsum(adds) - adds
        counts.append(running - running[since(turns == 0)])
    table = np.array(counts)
    doublings = np.maximum(np.frexp(table)[1] - 5, 0)
    return np.minimum((table >> doublings) + 16 * doublings, 255).astype(np.uint8)


def level_moments(
    model: TabularMDP, values: ArrayLike, levels: ArrayLike, groups: ArrayLike
) -> Floats:
    row, table, group = model.row, np.atleast_2d(levels), np.asarray(groups, dtype=np.intp)
    counts = np.maximum(np.bincount(row), 1)
    errors = np.asarray(values) - (np.bincount(row, np.asarray(values)) / counts)[row]
    summed = None, errors, errors**2, (np.bincount(row, errors**2) / counts)[row]
    shape = group.max() + 1, int(table.max()) + 1
    cells = group[model.action] * shape[1] + table
    sums = [[np.bincount(own, x, shape[0] * shape[1]) for x in summed] for own in cells]
    return np.array(sums).transpose(0, 2, 1).reshape(len(table), *shape, 4)

"""The fastest ways we know to draw policy intervals with NumPy, Numba, SciPy and QuantEcon."""

import numba
import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse
from twins import MOST_DENSE, TOLERANCE, Rows


@numba.njit(parallel=True, fastmath=True)
def numba_draws(starts, onward, counts, reward, start, discount, draws, dense):
    n, out = len(start), np.empty(draws)
    for block in numba.prange(8):
        a, b, p, v = (
            np.empty((n, n) if dense else (0, 0)),
            np.empty(n),
            np.empty(len(counts)),
            np.zeros(n + 1),
        )
        for draw in range(block, draws, 8):
            for s in range(n):
                total = paid = 0.0
                for e in range(starts[s], starts[s + 1]):
                    p[e] = np.random.standard_gamma(counts[e])  # noqa: NPY002
                    total += p[e]
                    paid += p[e] * reward[e]
                b[s] = paid / total
                for e in range(starts[s], starts[s + 1]):
                    p[e] *= discount / total
            if dense:
                _eliminate(starts, onward, p, a, b, v)
            else:
                _sweep(starts, onward, p, b, v)
            out[draw] = (v[:n] * start).sum()
    return out


@numba.njit(fastmath=True)
def _eliminate(starts, onward, p, a, b, v):
    n = len(b)
    a[:] = 0
    for s in range(n):
        a[s, s] = 1
        for e in range(starts[s], starts[s + 1]):
            if onward[e] < n:
                a[s, onward[e]] -= p[e]
    for k in range(n):
        pivot = a[k, k + 1 :]
        for i in range(k + 1, n):
            share, row = a[i, k] / a[k, k], a[i, k + 1 :]
            for j in range(len(row)):
                row[j] -= share * pivot[j]
            b[i] -= share * b[k]
    for i in range(n - 1, -1, -1):
        total = b[i]
        for j in range(i + 1, n):
            total -= a[i, j] * v[j]
        v[i] = total / a[i, i]


@numba.njit(fastmath=True)
def _sweep(starts, onward, p, b, v):
    """Gauss-Seidel from the last draw's values."""
    moved = np.inf
    while moved > TOLERANCE * np.abs(v).max():
        moved = 0.0
        for s in range(len(b)):
            total = b[s]
            for e in range(starts[s], starts[s + 1]):
                total += p[e] * v[onward[e]]
            moved, v[s] = max(moved, abs(total - v[s])), total


def dirichlet_peers(load, policy, values):
    """{peer: function of a number of draws that returns the samples}."""
    n, rng, start = load.n_states, np.random.default_rng(0), load.start[:-1]
    chain = sparse.vstack(load.counts).tocsr()[policy[:n] * (n + 1) + np.arange(n)]
    onward, counts, starts = chain.indices, chain.data.astype(float), chain.indptr
    reward = load.arrival_rewards[onward]
    rows = Rows(np.repeat(np.arange(n), np.diff(starts)), onward, reward, n, load.discount)

    def with_numba(dense):
        return lambda m: numba_draws(
            starts, onward, counts, reward, start, float(load.discount), m, dense
        )

    def with_quantecon(draws):
        samples, steps = [], np.eye(n + 1)
        for _ in range(draws):
            steps[rows.state, onward] = rng.standard_gamma(counts)
            steps /= steps.sum(axis=1, keepdims=True)
            paid = np.append(steps[:n] @ load.arrival_rewards, 0)
            model = DiscreteDP(paid[:, None], steps[:, None], load.discount)
            samples.append(load.start @ model.evaluate_policy(np.zeros(n + 1, dtype=int)))
            steps[:n] = 0
        return np.array(samples)

    found = {
        "SciPy BiCGSTAB": lambda m: rows.draw(
            lambda _: counts[:, None], m, start, rng, False, values[:n]
        ),
        "Numba sweeps": with_numba(False),
    }
    if n <= 2 * MOST_DENSE:
        found["NumPy"] = lambda m: rows.draw(lambda _: counts[:, None], m, start, rng, True)
        found["Numba elimination"] = with_numba(True)
        if load.discount < 1:
            found["QuantEcon"] = with_quantecon
    return found

"""Time solve_mdp and evaluate_policy beside QuantEcon and mdpsolver, on simulated models.

python bench/speed.py solvers [--all] [--solve | --evaluate] [text in a workload's name ...]

Each library gets its own form of the model beforehand. The peers are asked for the bound on the
error that dialstat keeps. Each setting of theirs runs in a child process, which is stopped once it
is well past the best so far, or `PATIENCE` times dialstat. Past 100,000 states, mdpsolver
runs only with --all, as it takes long to be handed the model.
"""

import multiprocessing
import signal
import sys
import time
from functools import partial
from itertools import pairwise

import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse
from tables import show

from dialstat import kernels
from timings.measure import best_time

PATIENCE = 4
ROUNDS = 3  # by turns with the fastest peer, as a shared machine is slow for seconds at a time


def scattered(n_states, n_actions, n_successors):
    """Successors anywhere, so the states mix fast. Like the others, returns the next states and
    their probabilities as (states, actions, successors), and the rewards."""
    rng, shape = np.random.default_rng(0), (n_states, n_actions, n_successors)
    probabilities = rng.dirichlet(np.ones(n_successors), shape[:2])
    return rng.integers(n_states, size=shape), probabilities, rng.random(shape[:2])


def progress(n_states):
    """Scattered, but for a move to the next state six times in ten."""
    onward, probabilities, rewards = scattered(n_states, 3, 6)
    onward[..., 0] = np.minimum(np.arange(n_states) + 1, n_states - 1)[:, None]
    return onward, 0.4 * probabilities + 0.6 * np.eye(6)[0], rewards


def clusters(n_states):
    """Ten groups that mix fast within, and are left once in a thousand steps."""
    onward, probabilities, rewards = scattered(n_states, 4, 10)
    size = n_states // 10
    group = np.arange(n_states)[:, None, None] // size
    onward[..., 1:] = group * size + onward[..., 1:] % size
    probabilities[..., 0] *= 0.01
    return onward, probabilities / probabilities.sum(2, keepdims=True), rewards + group[..., 0] / 10


def queue(n_states):
    """A queue with three rates of service, and costs for waiting and for speed."""
    length, service = np.arange(n_states)[:, None], np.array([0.25, 0.3, 0.4])
    onward = np.clip(length[:, None] + np.tile([-1, 0, 1], (3, 1)), 0, n_states - 1)
    probabilities = np.column_stack([service, 0.7 - service, np.full(3, 0.3)])
    return onward, np.broadcast_to(probabilities, onward.shape), -length / n_states - service**2


def grid(side):
    """A slippery grid with a reward in each cell. A move goes astray three times in ten."""
    x, y = np.divmod(np.arange(side**2), side)
    moves = [(1, 0), (-1, 0), (0, 1), (0, -1)]
    cells = [np.clip(x + i, 0, side - 1) * side + np.clip(y + j, 0, side - 1) for i, j in moves]
    onward = np.stack([np.column_stack(cells)] * 4, axis=1)
    rewards = np.random.default_rng(0).random((side**2, 1)).repeat(4, axis=1)
    return onward, np.broadcast_to(0.1 + 0.6 * np.eye(4), onward.shape), rewards


# A name, the model and the discount.
WORKLOADS = [
    ("scattered, 100 × 4 × 10", partial(scattered, 100, 4, 10), 0.95),
    ("scattered, 500 × 5 × 300", partial(scattered, 500, 5, 300), 0.99),
    ("scattered, 2,000 × 10 × 20", partial(scattered, 2000, 10, 20), 0.99),
    ("scattered, 10,000 × 4 × 1", partial(scattered, 10_000, 4, 1), 0.999),
    ("scattered, 10,000 × 3 × 3", partial(scattered, 10_000, 3, 3), 0.9999),
    ("scattered, 50,000 × 4 × 10", partial(scattered, 50_000, 4, 10), 0.95),
    ("scattered, 100,000 × 2 × 2", partial(scattered, 100_000, 2, 2), 0.99),
    ("scattered, 1,000,000 × 3 × 5", partial(scattered, 1_000_000, 3, 5), 0.95),
    ("progress, 50,000 × 3 × 6", partial(progress, 50_000), 0.95),
    ("clusters, 2,000 × 4 × 10", partial(clusters, 2000), 0.9999),
    ("queue, 100 × 3 × 3", partial(queue, 100), 0.999),
    ("queue, 2,000 × 3 × 3", partial(queue, 2000), 0.9999),
    ("queue, 100,000 × 3 × 3", partial(queue, 100_000), 0.9999),
    ("queue, 1,000,000 × 3 × 3", partial(queue, 1_000_000), 0.9999),
    ("grid, 100 × 4 × 4", partial(grid, 10), 0.999),
    ("grid, 900 × 4 × 4", partial(grid, 30), 0.999),
    ("grid, 2,500 × 4 × 4", partial(grid, 50), 0.97),
    ("grid, 10,000 × 4 × 4", partial(grid, 100), 0.9),
    ("grid, 10,000 × 4 × 4", partial(grid, 100), 0.99),
    ("grid, 10,000 × 4 × 4", partial(grid, 100), 0.9999),
    ("grid, 40,000 × 4 × 4", partial(grid, 200), 0.95),
    ("grid, 40,000 × 4 × 4", partial(grid, 200), 0.9999),
]


def stacked(onward, probabilities):
    """A sparse row for each state and action."""
    starts = np.arange(0, onward.size + 1, onward.shape[2], dtype=np.int32)
    matrix = sparse.csr_matrix(
        (probabilities.flatten(), onward.astype(np.int32).ravel(), starts),
        (len(starts) - 1, len(onward)),
    )
    matrix.sum_duplicates()
    return matrix


def quantecon_settings(matrix, rewards, discount, tolerance):
    """By name, functions that prepare a call which returns the values."""
    states, actions = np.indices(rewards.shape).reshape(2, -1)
    model = DiscreteDP(rewards.ravel(), matrix, discount, states, actions)
    model.modified_policy_iteration(max_iter=1, k=0)  # compiles it
    solve = partial(model.modified_policy_iteration, epsilon=tolerance, max_iter=10**6)
    calls = {f"MPI, k = {k}": lambda k=k: solve(k=k).v for k in [10, 5, 20, 100]}
    if rewards.shape[1] == 1:
        calls["LU"] = partial(model.evaluate_policy, actions)
    else:
        calls["PI"] = lambda: model.policy_iteration(max_iter=10**6).v
    order = reversed if discount > 0.99 else iter  # the likely winner first
    return {f"QuantEcon {name}": lambda name=name: calls[name] for name in order(calls)}


def mdpsolver_settings(matrix, rewards, discount, tolerance):
    def nested(entries):
        entries, starts, n = entries.tolist(), matrix.indptr.tolist(), rewards.shape[1]
        rows = [entries[start:end] for start, end in pairwise(starts)]
        return [rows[row : row + n] for row in range(0, len(rows), n)]

    def prepare(sweeps):
        model = mdpsolver.model()  # a used one would start from its last answer
        model.mdp(discount=discount, rewards=rewards.tolist(), **given)
        options = {"tolerance": tolerance, "parIterLim": sweeps, "parallel": matrix.nnz > 10_000}
        return lambda: model.solve(**options) or model.getValueVector  # fetched off the clock

    if len(rewards) > 100_000 and "--all" not in sys.argv:
        return {}
    given = {"tranMatProbs": nested(matrix.data), "tranMatColumns": nested(matrix.indices)}
    return {f"mdpsolver MPI, {k} sweeps": partial(prepare, k) for k in [10, 100]}


def attempt(prepare, limit):
    """The values and the best time of a few runs, or None if the first is well past the limit."""

    def child():
        times, began = [], time.perf_counter()
        while len(times) < 2 + (limit < 0.5) or time.perf_counter() - began < 0.1:
            call = prepare()
            signal.setitimer(signal.ITIMER_REAL, 0 if times else limit + min(limit, 0.3) + 0.03)
            started = time.perf_counter()
            found = call()
            times.append(time.perf_counter() - started)
            signal.setitimer(signal.ITIMER_REAL, 0)
        sender.send((np.array(found() if callable(found) else found), min(times)))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    multiprocessing.get_context("fork").Process(target=child).start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return None


def line(name, call, ours, matrix, rewards, discount):
    values, seconds = best_time(ours, 0.2)
    tolerance = max(1e-12, 1e-14 / (1 - discount)) * abs(values).max()
    problem, fastest, least = (matrix, rewards, discount, tolerance), None, PATIENCE * seconds
    settings = quantecon_settings(*problem) | mdpsolver_settings(*problem)
    for peer, prepare in settings.items():
        if result := attempt(prepare, least):
            assert abs(result[0] - values).max() < 10 * tolerance, (name, call, peer)
            if result[1] < least or not fastest:
                fastest, least = peer, result[1]
    for _ in range(ROUNDS - 1 if fastest else 0):
        seconds = min(seconds, best_time(ours, 0.2)[1])
        if result := attempt(settings[fastest], least):
            least = min(least, result[1])
    return {
        "Workload": name,
        "Discount": str(discount),
        "Call": call,
        "dialstat, ms": 1e3 * seconds,
        "Fastest peer": fastest or "All were stopped",
        "Peer, ms": 1e3 * least if fastest else "",
        "Ratio": least / seconds if fastest else f"over {PATIENCE}",
    }


def lines(name, make, discount):
    onward, probabilities, rewards = make()
    matrix, (n_states, n_actions) = stacked(onward, probabilities), rewards.shape
    model = kernels.TabularMDP.from_matrices(
        [matrix[action::n_actions] for action in range(n_actions)], rewards
    )
    solve = partial(kernels.solve_mdp, model, discount=discount)
    if "--evaluate" not in sys.argv:
        yield line(name, "solve", lambda: solve().values, matrix, rewards, discount)

    # A random policy. The peers get its chain alone, taken out beforehand.
    policy = np.random.default_rng(1).integers(n_actions, size=n_states)
    rows = np.arange(n_states) * n_actions + policy
    evaluate = partial(kernels.evaluate_policy, model, policy, discount=discount)
    chain = matrix[rows], rewards.reshape(-1, 1)[rows]
    if "--solve" not in sys.argv:
        yield line(name, "evaluate", evaluate, *chain, discount)


def main(arguments):
    texts = [text for text in arguments if not text.startswith("--")] or [""]
    chosen = [load for load in WORKLOADS if any(text in load[0] for text in texts)]
    show("solvers", (row for load in chosen for row in lines(*load)))

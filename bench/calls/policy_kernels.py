"""bench/solvers.py times `solve_mdp` and `evaluate_policy` on many more models."""

from functools import cache, partial

import numpy as np
from scipy import sparse

from calls import row
from dialstat import kernels, reference
from dialstat.kernels import TabularMDP

STEPS, STATES = {"sizes": (5_000, 1_000_000), "unit": "steps"}, {"unit": "states"}
DISCOUNT = {"discount": 0.95}
EACH_ACTION = np.tile(np.eye(4)[:, None], (1, 12, 1))


@cache
def steps(n):
    """The columns of a log of 12 states and 4 actions, 20 turns a dialogue; and the turns."""
    rng, turn = np.random.default_rng(0), np.arange(n) % 20
    state = rng.integers(12, size=n)
    onward = np.where(turn == 19, -1, np.roll(state, -1))
    return (state, rng.integers(4, size=n), onward, 1.0 * rng.integers(2, size=n)), turn


@cache
def log(n):
    return TabularMDP.from_steps(*steps(n)[0], n_states=12, n_actions=4, user=np.arange(n) // 20)


@cache
def matrices(n):
    """A matrix of 10 successors a state for each of 4 actions, and the rewards."""
    rng, starts = np.random.default_rng(0), np.arange(0, 10 * n + 1, 10)
    chances = rng.dirichlet(np.ones(10), (4, n)).reshape(4, -1)
    onward = rng.integers(n, size=chances.shape)
    listed = [sparse.csr_array((*one, starts), (n, n)) for one in zip(chances, onward, strict=True)]
    return listed, rng.random((n, 4))


def quantecon(listed, rewards):
    from quantecon.markov import DiscreteDP

    actions, states = np.indices((len(listed), len(rewards))).reshape(2, -1)
    return DiscreteDP(rewards.T.ravel(), sparse.vstack(listed), 0.95, states, actions)


def sweeps(model):
    solve = partial(model.modified_policy_iteration, epsilon=1e-11)
    return {f"QuantEcon, k = {k}": partial(solve, k=k) for k in (5, 10, 20)}


def beside_its_twin(name, *arguments, **options):
    ours, twin = (
        partial(getattr(one, name), *arguments, **options) for one in (kernels, reference)
    )
    return ours, {"NumPy": twin}


@row("kernels.TabularMDP.from_matrices", sizes=(100, 50_000), **STATES)
def from_matrices(n):
    given = matrices(n)
    return lambda: TabularMDP.from_matrices(*given), {"QuantEcon": lambda: quantecon(*given)}


@row("kernels.TabularMDP.from_steps", **STEPS, baseline=True)
def from_steps(n):
    columns, _ = steps(n)
    return lambda: TabularMDP.from_steps(*columns, n_states=12, n_actions=4), {
        "copying the arrays": lambda: list(map(np.copy, columns))
    }


@row("kernels.TabularMDP.merged", **STEPS)
def merged(n):
    import pandas as pd

    frame = pd.DataFrame(dict(enumerate(steps(n)[0])))
    return log(n).merged, {"pandas": lambda: frame.value_counts(sort=False)}


@row("kernels.TabularMDP.totals", "kernels.TabularMDP.policy_matrix", **STEPS, baseline=True)
def totals(n):
    model, policy = log(n), np.zeros(12, dtype=int)
    return lambda: (model.totals(), model.policy_matrix(policy)), {
        "`numpy.bincount`, twice": lambda: [np.bincount(model.row, model.weight) for _ in range(2)]
    }


@row("kernels.solve_mdp", sizes=(100, 50_000), **STATES)
def solve_mdp(n):
    model = TabularMDP.from_matrices(*matrices(n))
    return lambda: kernels.solve_mdp(model, **DISCOUNT), sweeps(quantecon(*matrices(n)))


@row("kernels.evaluate_policy", sizes=(100, 50_000), **STATES)
def evaluate_policy(n):
    (listed, rewards), policy = matrices(n), np.zeros(n, dtype=int)
    model, chain = TabularMDP.from_matrices(listed, rewards), quantecon(listed[:1], rewards[:, :1])
    return lambda: kernels.evaluate_policy(model, policy, **DISCOUNT), sweeps(chain)


@row("kernels.sample_dirichlet", sizes=(100, 30_000), unit="draws of 12 × 13")
def sample_dirichlet(n):
    alpha = np.random.default_rng(0).gamma(2, size=(12, 13))
    ours, others = beside_its_twin("sample_dirichlet", alpha, n, rng=0)
    draw = np.random.default_rng(0).dirichlet
    return ours, others | {"NumPy's `dirichlet`": lambda: [draw(one, n) for one in alpha]}


@row("kernels.sample_policy_values", sizes=(100, 20_000), unit="draws of 12 states")
def sample_policy_values(n):
    model = log(5_000).merged()
    return beside_its_twin("sample_policy_values", model, [0] * 12, n, rng=0, **DISCOUNT)


@row("kernels.cross_fit", sizes=(5_000, 100_000), unit="steps")
def cross_fit(n):
    folds = np.random.default_rng(0).integers(5, size=(6, n // 20))
    return beside_its_twin("cross_fit", log(n), folds, **DISCOUNT)


@row("kernels.expected_visits", **STEPS)
def expected_visits(n):
    start = np.ones(12) / 12
    return beside_its_twin("expected_visits", log(n), [0] * 12, start, horizon=20, **DISCOUNT)


@row("kernels.returns_to_go", **STEPS)
def returns_to_go(n):
    return beside_its_twin("returns_to_go", log(n).reward, steps(n)[1], **DISCOUNT)


@row("kernels.td_errors", **STEPS)
def td_errors(n):
    return beside_its_twin("td_errors", log(n), np.arange(12.0), **DISCOUNT)


@row("kernels.correction_terms", **STEPS)
def correction_terms(n):
    model, row_ratio = log(n), np.tile([4.0, 0, 0, 0], (12, 1))
    given = steps(n)[1], np.arange(12.0), row_ratio.ravel()[model.row], row_ratio
    return beside_its_twin("correction_terms", model, *given, **DISCOUNT)


@row("kernels.history_counts", **STEPS)
def history_counts(n):
    return beside_its_twin("history_counts", log(n), steps(n)[1], EACH_ACTION)


@row("kernels.level_moments", **STEPS)
def level_moments(n):
    model = log(n)
    levels = kernels.history_counts(model, steps(n)[1], EACH_ACTION)
    return beside_its_twin("level_moments", model, model.reward, levels, range(4))

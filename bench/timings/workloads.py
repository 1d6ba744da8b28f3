"""Simulated inputs for the benchmarks."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from dialstat import hmm

TEXT = ["system", "user"]


@cache
def logged(n):
    """A log of 12 states, 4 actions and 20 turns a dialogue."""
    rng = np.random.default_rng(0)
    sizes = {"level": 6, "sure": 2, "late": 2, "topic": 3, "action": 4}
    frame = pd.DataFrame({name: rng.integers(size, size=n) for name, size in sizes.items()})
    chance = 0.3 + 0.2 * (frame.action == (frame.level + frame.sure) % 4)
    return frame.assign(dialogue=np.arange(n) // 20, reward=1.0 * (rng.random(n) < chance))


@cache
def exchanges(n):
    """Simulated. Words follow Zipf's law, and a few of the user's tell the rating."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(x) for x in rng.choice(list("etaoinshrdlu"), (20_000, 5))])
    y = np.clip(3 + rng.normal(0, 0.5, (n // 10, 10)).cumsum(axis=1), 1, 5).round().ravel()
    ranks = (20_000 ** rng.random((2, n, 14))).astype(int)
    ranks[1, :, 0] = 100 * y + rng.integers(150, size=n)
    texts = dict(zip(TEXT, ([" ".join(x) for x in part] for part in words[ranks]), strict=True))
    return pd.DataFrame({"dialogue": np.arange(n) // 10, **texts}), pd.Series(y.astype(int))


@dataclass(frozen=True)
class SequenceLoad:
    """Sequences drawn from a sticky GMM-HMM whose states overlap."""

    n_sequences: int
    length: int
    n_features: int
    n_states: int
    n_mix: int = 1
    covariance: str = "diag"
    unequal: bool = False
    left_to_right: bool = False

    def __str__(self):
        notes = ", unequal" * self.unequal + ", left to right" * self.left_to_right
        return (
            f"{self.n_sequences:,} × {self.length:,}, {self.n_features}, "
            f"{self.n_states} × {self.n_mix} {self.covariance}{notes}"
        )

    @cached_property
    def parameters(self):
        rng, k, d = np.random.default_rng(0), self.n_states, self.n_features
        steps = 0.7 * np.eye(k) + 0.3 * rng.dirichlet(np.ones(k), k)
        start, shape = rng.dirichlet(np.ones(k)), (k, self.n_mix, d)
        if self.left_to_right:
            steps, start = np.eye(k) + np.eye(k, k=1) * k / self.length, np.eye(k)[0]
            steps /= steps.sum(axis=1, keepdims=True)
        covars = rng.uniform(0.5, 1.5, shape)
        if self.covariance == "full":
            roots = rng.normal(size=(*shape, d)) / np.sqrt(2 * d)
            covars = roots @ roots.swapaxes(2, 3) + 0.5 * np.eye(d)
        return (
            start,
            steps,
            rng.dirichlet(np.full(self.n_mix, 9), k),
            rng.normal(size=shape),
            covars,
        )

    @cached_property
    def lengths(self):
        if not self.unequal:
            return np.full(self.n_sequences, self.length)
        sizes = np.random.default_rng(0).lognormal(0, 2, self.n_sequences)
        return np.ceil(sizes / sizes.mean() * self.length).astype(int)

    @cached_property
    def X(self):
        if self.left_to_right:
            return np.vstack(
                [self.model().sample(n, seed)[0] for seed, n in enumerate(self.lengths)]
            )
        return self.model().sample(self.lengths.sum(), 0)[0]

    def model(self, **options):
        return hmm.GMMHMM.from_parameters(*self.parameters, **options)


@dataclass(frozen=True)
class PolicyLoad:
    """Counts for four actions, each with `non_zeros` entries. The last state is the end."""

    n_states: int
    non_zeros: int
    draws: int = 1000
    discount: float = 0.95
    scale: float = 1

    def __str__(self):
        notes = f", discount {self.discount}" * (self.discount != 0.95) + ", parameters below 1" * (
            self.scale < 1
        )
        return f"{self.n_states:,} states, {self.non_zeros:,} counts, {self.draws:,} draws{notes}"

    @cached_property
    def counts(self):
        rng, n = np.random.default_rng(0), self.n_states
        matrices = []
        for _ in range(4):
            inner = rng.choice(n * n, self.non_zeros - n, replace=False)
            rows, columns = np.r_[inner // n, :n], np.r_[inner % n, np.full(n, n)]
            counts = np.r_[rng.geometric(0.12, len(inner)), rng.geometric(0.3, n)]
            matrices.append(
                sparse.csr_array((self.scale * counts, (rows, columns)), shape=(n + 1, n + 1))
            )
        return matrices

    @cached_property
    def arrival_rewards(self):
        return np.random.default_rng(1).normal(size=self.n_states + 1)

    @property
    def start(self):
        return np.append(np.full(self.n_states, 1 / self.n_states), 0)

    @cached_property
    def frame(self):
        """A log with about as many transitions as the counts, drawn from them."""
        rng, n = np.random.default_rng(2), self.n_states
        table = sparse.vstack(self.counts).tocsr()
        edges = np.append(0, table.data.cumsum())
        mean_length = table.sum() / table[:, [n]].sum()
        dialogue = np.arange(int(table.sum() / mean_length))
        state, turns = rng.integers(n, size=len(dialogue)), []
        while len(dialogue):
            action = rng.integers(4, size=len(state))
            row = action * (n + 1) + state
            low, high = edges[table.indptr[row]], edges[table.indptr[row + 1]]
            onward = table.indices[edges.searchsorted(rng.uniform(low, high), "right") - 1]
            turns.append(
                pd.DataFrame(
                    {
                        "dialogue": dialogue,
                        "state": state,
                        "action": action,
                        "reward": self.arrival_rewards[onward],
                    }
                )
            )
            dialogue, state = dialogue[onward < n], onward[onward < n]
        return pd.concat(turns).sort_values("dialogue", kind="stable", ignore_index=True)


SEQUENCES = [
    SequenceLoad(200, 25, 29, 9, 2, "full"),
    SequenceLoad(200, 25, 29, 9, 2),
    SequenceLoad(200, 25, 29, 9, 1, "full"),
    SequenceLoad(2000, 50, 29, 9),
    SequenceLoad(1, 200_000, 4, 8),
    SequenceLoad(100, 200, 13, 64),
]
WIDE_SEQUENCES = [
    SequenceLoad(1, 50, 2, 3),
    SequenceLoad(300, 60, 1, 3),
    SequenceLoad(300, 60, 6, 17, 3),
    SequenceLoad(40, 100, 10, 200),
    SequenceLoad(100, 100, 100, 5, 1, "full"),
    SequenceLoad(100, 100, 100, 17),
    SequenceLoad(1, 1_000_000, 1, 3),
    SequenceLoad(1, 5000, 5, 200),
    SequenceLoad(100_000, 3, 5, 4),
    SequenceLoad(500, 100, 8, 6, unequal=True),
    SequenceLoad(200, 100, 13, 10, left_to_right=True),
]
POLICIES = [
    PolicyLoad(12, 148),
    PolicyLoad(100, 2176),
    PolicyLoad(716, 11_892),
    PolicyLoad(10_000, 90_304),
]
MANY_DRAWS = replace(POLICIES[0], draws=100_000)
WIDE_POLICIES = [
    PolicyLoad(3, 12),
    PolicyLoad(17, 120, discount=1),
    PolicyLoad(40, 900, discount=0.99),
    PolicyLoad(200, 1500, discount=0.99),
    PolicyLoad(200, 1500, discount=1),
    PolicyLoad(200, 3000, scale=0.05),
    PolicyLoad(3000, 12_000, discount=1),
]

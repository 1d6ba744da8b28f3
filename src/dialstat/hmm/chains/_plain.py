"""The chain of an ordinary HMM: which transitions it may have, and first guesses at them."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import quadratic_assignment

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat._core.checks import choice, numbers, shaped
from dialstat._core.sequences import Sequences
from dialstat.hmm.data._observations import Observations
from dialstat.hmm.fitting._baum_welch import ChainPrior, Run
from dialstat.hmm.fitting._search import Structure
from dialstat.hmm.fitting._starts import STARTS, transition_counts
from dialstat.kernels import Chain, Emissions, distributions

MOST_SWAPPED = 40  # states; trying every swap costs the fourth power


class PlainChain(Structure):
    def __init__(self, n_states: int, topology: Any, prior: ChainPrior) -> None:
        self.n_states, self.topology, self.prior = n_states, topology, prior

    @cached_property
    def allowed(self) -> tuple[Flags, Flags]:
        """Which states may start a sequence, and which may follow which."""
        n = self.n_states
        if self.topology is None:
            return np.ones(n, dtype=bool), np.ones((n, n), dtype=bool)
        if isinstance(self.topology, str):
            choice("topology", self.topology, "left-to-right")
            return np.arange(n) == 0, np.eye(n, dtype=bool) | np.eye(n, k=1, dtype=bool)
        may_follow = numbers("topology", self.topology) > 0
        shaped("topology", may_follow, (n, n))
        if not (goes_on := may_follow.any(axis=1)).all():
            raise ValueError(f"topology lets nothing follow state {goes_on.argmin()}")
        return np.ones(n, dtype=bool), may_follow

    def named(self, init: Any) -> tuple[str, ...] | None:
        return None if choice("init", init, "auto", *STARTS) == "auto" else (init,)

    def order(self, data: Observations, beliefs: Floats) -> Indices | None:
        """By when the states occur, and then swapped while more transitions become allowed."""
        if self.topology is None:
            return None
        n = self.n_states
        by_time = np.argsort(Sequences(data.lengths).turns @ beliefs / beliefs.sum(axis=0).clip(1))
        if isinstance(self.topology, str) or n > MOST_SWAPPED:
            return by_time
        guess = np.column_stack([np.arange(n), by_time])
        options = {"maximize": True, "partial_guess": guess, "rng": np.random.default_rng(0)}
        steps = transition_counts(beliefs, data.lengths)
        return quadratic_assignment(1.0 * self.allowed[1], steps, "2opt", options).col_ind

    def run(self, data: Observations, beliefs: Floats, emissions: Emissions) -> Run:
        may_start, may_follow = self.allowed
        steps = transition_counts(beliefs, data.lengths)
        steps += 0.1 + 0.02 * steps.mean(axis=1, keepdims=True)  # EM is slow to leave a zero
        chain = Chain(distributions(1.0 * may_start, may_start), distributions(steps, may_follow))
        return Run(chain, emissions, self.prior)

    def may_renumber(self, order: Indices) -> bool:
        tables = [*self.allowed, self.prior.start, self.prior.transitions]
        return all((x[np.ix_(*[order] * x.ndim)] == x).all() for x in tables if x is not None)

    def converted(self, chain: Chain) -> Chain:
        """The chain of this kind from which a warm start goes on."""
        return chain


class ConstrainedChain(PlainChain):
    """One whose M-step has no closed form. The search finds the states with the `plain` one."""

    def __init__(self, plain: PlainChain, prior: ChainPrior) -> None:
        super().__init__(plain.n_states, plain.topology, prior)
        self.plain = plain

    @property
    def simplified(self) -> Structure:
        return self.plain

    def upgraded(self, chain: Chain) -> Chain:
        """As `converted`, for a chain that the search found."""
        return self.converted(chain)

    def run(self, data: Observations, beliefs: Floats, emissions: Emissions) -> Run:
        return self.run_on(self.plain.run(data, beliefs, emissions))

    def run_on(self, run: Run) -> Run:
        chain = run.chain if run.prior is self.prior else self.upgraded(run.chain)
        return Run(chain, run.emissions, self.prior)

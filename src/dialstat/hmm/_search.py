"""Find a good optimum: race unlike starts, and repair the winner by merging and splitting."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat.hmm._em import Observations, Run
from dialstat.hmm._kmeans import one_hot
from dialstat.hmm._repairs import Repairs
from dialstat.hmm._starts import STARTS, Guesser
from dialstat.hmm.emissions import Family
from dialstat.kernels import Chain, Emissions, distributions

# bench/starts.py --ablate shows what the parts of the search buy.
HEATS = [
    ("kmeans", "windows", "dynamics"),
    ("quantiles", "random", "slices"),
    *[("random", "dynamics", "random")] * 3,
]
AGREEING = 3  # starts that must reach one optimum to end the race early
FIRST_STEPS = 3
HORIZON = 20  # a run is dropped if so many steps like its last would leave it behind
PATIENCE = (5, 2, 1)  # repairs a state that may fail in a row, if 1, 2 or more starts agreed
MORE_PATIENCE = 4  # after each success

SAMPLE_ROWS = 4000  # the search uses about this many, or 200 a state, before it turns to all
UNSEEN_ROWS = 0.05  # pseudo-rows for what training never saw, and so their cost in log-likelihood


class Structure(ABC):
    """What the search needs to know of a model's chain."""

    n_states: int
    n_heats = len(HEATS)
    budget = 200  # steps a state, for all repairs
    leading: tuple[str, ...] = ()  # starts of its own, which join the first heat

    @abstractmethod
    def named(self, init: Any) -> tuple[str, ...] | None:
        """The starts that the user's `init` names, or None for the whole search."""

    def guess(self, name: str, data: Observations, guesser: Guesser) -> Floats:
        return one_hot(STARTS[name](guesser, self.n_states), self.n_states)

    def order(self, data: Observations, beliefs: Floats) -> Indices | None:
        """How to renumber the guessed states, if their numbers matter."""
        return None

    @abstractmethod
    def run(self, data: Observations, beliefs: Floats, emissions: Emissions) -> Run:
        """A run whose chain starts from these guesses at the states."""


@dataclass
class Search:
    data: Observations
    family: Family[Any]
    structure: Structure
    n_iter: int
    tol: float | None
    rng: np.random.Generator
    n_steps: int = 0

    def best(self, whole: Observations, init: Any, effort: int) -> Run:
        """The search's winner, finished on the `whole` of the rows, which may be more."""
        names, sample = self.structure.named(init), self.sample()
        if names is None and self.n_iter:
            run, agreeing = sample.race(effort)
            patience = self.structure.n_states * PATIENCE[min(agreeing, len(PATIENCE)) - 1]
            run = sample.repair(run, patience, effort)
            if sample is not self:
                run = self.advance(Run(run.chain, run.emissions, run.prior))
                run = self.repair(run, 2, effort, rare=True)
            if whole is not self.data:
                run = Run(run.chain, run.emissions, run.prior)
        else:
            runs = [
                (self if name in self.structure.leading else sample).start(name)
                for name in (names or HEATS[0][:1]) * effort
            ]
            runs = [each.finish(whole, self.family, self.n_iter, self.tol) for each in runs]
            run = self.leader(runs) if self.n_iter else runs[0]
        return self.smoothed(run.finish(whole, self.family, self.n_iter, self.tol))

    def sample(self) -> "Search":
        """The same search on pieces of the sequences, unless they are few enough as they are."""
        wanted = max(SAMPLE_ROWS, 200 * self.structure.n_states)
        if len(self.data) <= 1.5 * wanted:
            return self
        return replace(self, data=self.data.sample(wanted, self.rng))

    @cached_property
    def guesser(self) -> Guesser:
        return Guesser(self.family.embed(self.data.X, self.rng), self.data.lengths, self.rng)

    def start(self, name: str) -> Run:
        return self.run_from(self.structure.guess(name, self.data, self.guesser))

    def run_from(self, beliefs: Floats, parent: tuple[Emissions, Flags] | None = None) -> Run:
        if (order := self.structure.order(self.data, beliefs)) is not None:
            beliefs, parent = beliefs[:, order], None
        if parent is None:
            emissions = self.family.start(self.data.X, beliefs, self.rng)
        else:
            emissions = self.family.restart(*parent, self.data.X, beliefs, self.rng)
        self.n_steps += 2
        return self.structure.run(self.data, beliefs, emissions)

    def advance(self, run: Run, rival: float = -np.inf, n_iter: int | None = None) -> Run:
        """Step until the run converges, or has no hope of passing the rival's score."""
        n_iter = min(n_iter or self.n_iter, self.n_iter)
        while len(run.history) < n_iter and not run.converged(self.tol or 1e-2):
            if (
                len(run.history) >= FIRST_STEPS
                and run.history[-1] + HORIZON * run.gain < rival + 0.1
            ):
                break
            run.step(self.data, self.family)
            self.n_steps += 1
        return run

    def score(self, run: Run) -> float:
        assert run.counts is not None
        return run.history[-1] - self.family.spurious(run.emissions, run.counts.moments)

    def leader(self, runs: list[Run]) -> Run:
        """The first that is about as good as any: rounding must not choose the states' order."""
        scores = np.array([self.score(run) for run in runs])
        return runs[(scores >= scores.max() - 1e-3).argmax()]

    def race(self, effort: int) -> tuple[Run, int]:
        """The winner, and how many starts reached its optimum. Heats go on until enough do."""
        ended: list[Run] = []
        for names in [
            self.structure.leading + HEATS[0],
            *HEATS[1 : self.structure.n_heats],
        ] * effort:
            runs = [self.advance(self.start(name), n_iter=FIRST_STEPS) for name in names]
            for run in sorted(runs, key=lambda run: -round(run.history[-1], 3)):
                rival = max(map(self.score, ended), default=-np.inf)
                ended.append(self.advance(run, rival))
            best = self.leader(ended)
            agreeing = sum(self.score(run) > self.score(best) - 1 for run in ended)
            if agreeing >= effort * AGREEING:
                break
        return best, agreeing

    def repair(self, best: Run, patience: float, effort: int, rare: bool = False) -> Run:
        """Each success shows that optima are many, and so adds to the patience.

        With `rare`, look only for states that a sample of the rows may have missed.
        """
        k = self.structure.n_states
        end, failures, repairs = self.n_steps + effort * self.structure.budget * k, 0, None
        while k > 1 and failures < effort * patience and self.n_steps < end:
            repairs = repairs or Repairs(self.data, best, self.guesser)
            beliefs, changed = repairs.propose(failures, rare=rare)
            run = self.advance(self.run_from(beliefs, (best.emissions, changed)), self.score(best))
            failures += 1
            if self.score(run) > self.score(best) + 1:
                failures, patience = 0, patience + MORE_PATIENCE * k * (not rare)
            if self.leader([best, run]) is run:
                best, repairs = run, None
        return best

    def smoothed(self, run: Run) -> Run:
        """A start, transition or value that training never saw is rare, but not impossible."""
        if (counts := run.counts) is None:
            return run
        chain = run.chain
        visits = distributions(counts.starts + counts.transitions.sum(axis=1))
        start, steps = (
            distributions(table * seen.sum(axis=-1, keepdims=True) + UNSEEN_ROWS * extra, table)
            for table, seen, extra in [
                (chain.start, counts.starts, visits),
                (chain.transitions, counts.transitions, visits[:, None] / chain.n_states),
            ]
        )
        run.chain = Chain(start, steps, chain.label_start, chain.label_transitions)
        run.emissions = self.family.smoothed(run.emissions, counts.moments, UNSEEN_ROWS)
        return run

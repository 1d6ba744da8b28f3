"""Find a good optimum: race unlike starts, and repair the winner by merging and splitting."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat.hmm._kmeans import one_hot
from dialstat.hmm.data._observations import Observations
from dialstat.hmm.emissions import Family
from dialstat.hmm.fitting._baum_welch import Run
from dialstat.hmm.fitting._repairs import (
    DISCRETE_MOVES,
    MIXTURE_MOVES,
    MOVES,
    RARE_MOVES,
    Move,
    Repairs,
)
from dialstat.hmm.fitting._starts import STARTS, Initialiser
from dialstat.kernels import Emissions

# bench/starts.py --ablate shows what each of these buys.
ROUNDS = [("kmeans", "windows", "dynamics", "slices"), ("quantiles", "random")]
HORIZON = 4  # a run of t steps is dropped if HORIZON × t more like its last would leave it behind
PATIENCE = (8, 3, 1)  # repairs a component that may fail in a row, if 1, 2 or more starts agreed
MANY_SEQUENCES = 8  # from here the kernels run them side by side, and the patience is tripled
LONGER_WAIT = 1  # further repairs that may fail, for each up to the last success
SAMPLE_ROWS = 4000  # the search uses about this many, or 200 a state, before it turns to all
# Counts and categories have more optima, and closer ones. So their search also has these:
NEAR, NEAR_MISS_WAIT = 20.0, 1.5  # further repairs that may fail, for each that ends this near
LEAST_CHANGES = 0.15  # of rows that differ from the last. With fewer, the sample is larger
FINALISTS = 8  # of a sample's optima, which all the rows then rank anew
FINALIST_ROWS = 1.0  # pseudo-rows for what the sample lacks

ALIKE = 1.0  # log-likelihoods this close count as one optimum
UNSEEN_ROWS = 0.05  # pseudo-rows for what training never saw, and so their cost in log-likelihood


class Structure(ABC):
    """What the search needs to know of a model's chain."""

    n_states: int
    most_repairs = 200  # bounds the time, where successes keep coming
    leading: tuple[str, ...] = ()  # starts of its own, which join the first round

    @abstractmethod
    def named(self, init: Any) -> tuple[str, ...] | None:
        """The starts that the user's `init` names, or None for the whole search."""

    def guess(self, name: str, data: Observations, initialiser: Initialiser) -> Floats:
        return one_hot(STARTS[name](initialiser, self.n_states), self.n_states)

    def order(self, data: Observations, beliefs: Floats) -> Indices | None:
        """How to renumber the guessed states, if their numbers matter."""
        return None

    @abstractmethod
    def run(self, data: Observations, beliefs: Floats, emissions: Emissions) -> Run:
        """A run whose chain starts from these guesses at the states."""

    @property
    def simplified(self) -> "Structure":
        """One with cheaper steps, on which most of the search may be done."""
        return self

    def run_on(self, run: Run) -> Run:
        """A new run, from the parameters that one of this structure or the simplified one has."""
        return Run(run.chain, run.emissions, run.prior)

    def may_renumber(self, order: Indices) -> bool:
        """Whether the states' numbers mean nothing that this would change."""
        return True


@dataclass
class Search:
    data: Observations
    family: Family[Any]
    structure: Structure
    n_iter: int
    tol: float | None
    rng: np.random.Generator
    ended: list[Run] = field(default_factory=list, init=False)  # the runs so far, or their best

    def best(self, whole: Observations, init: Any, effort: int) -> Run:
        """The search's winner, finished on the `whole` of the rows, which may be more."""
        names, sample = self.structure.named(init), self.sample()
        if names is None and self.n_iter:
            simple = sample.simplified()
            run, agreeing = simple.race(effort)
            moves = MIXTURE_MOVES if self.family.settings.n_mix > 1 else MOVES
            moves = DISCRETE_MOVES if self.discrete else moves
            run = simple.repair(run, moves, self.patience(agreeing), effort)
            if sample is not self:
                larger = self.simplified()
                run = larger.or_classes(larger.best_of(simple.finalists(run, effort)))
                run = larger.repair(run, RARE_MOVES, len(RARE_MOVES), effort)
            else:
                run = simple.or_classes(run)
            if simple is not sample:
                run = self.advance(self.structure.run_on(run))
            if whole is not self.data:
                run = self.structure.run_on(run)
        else:
            runs = [
                (self if name in self.structure.leading else sample).start(name)
                for name in (names or ROUNDS[0][:1]) * effort
            ]
            runs = [each.finish(whole, self.family, self.n_iter, self.tol) for each in runs]
            run = self.leader(runs) if self.n_iter else runs[0]
        return self.smoothed(run.finish(whole, self.family, self.n_iter, self.tol))

    def pilot(self) -> Run:
        """A rough fit, for a first look at the states: on a sample, and with no repairs."""
        if (names := self.structure.named("auto")) is not None:
            return self.smoothed(self.advance(self.start(names[0])))
        return self.smoothed(self.sample().simplified().race(1)[0])

    @property
    def discrete(self) -> bool:
        return self.family.values != "numbers"

    def simplified(self) -> "Search":
        structure = self.structure.simplified
        return self if structure is self.structure else replace(self, structure=structure)

    def sample(self) -> "Search":
        """The same search on pieces of the sequences, unless they are few enough as they are."""
        wanted = max(SAMPLE_ROWS, 200 * self.structure.n_states)
        if self.discrete and len(self.data) > 1.5 * wanted:
            firsts = np.arange(0, len(self.data) - 1, len(self.data) // wanted)
            changes = (abs(self.data.X[firsts + 1] - self.data.X[firsts]) > 0).any(axis=1).mean()
            wanted = int(wanted * np.clip(LEAST_CHANGES / (changes + 1e-9), 1, 4))
        if len(self.data) <= 1.5 * wanted:
            return self
        return replace(self, data=self.data.sample(wanted, self.rng))

    @cached_property
    def initialiser(self) -> Initialiser:
        return Initialiser(self.family.embed(self.data.X, self.rng), self.data.lengths, self.rng)

    def start(self, name: str) -> Run:
        return self.run_from(self.structure.guess(name, self.data, self.initialiser))

    def run_from(self, beliefs: Floats, parent: tuple[Emissions, Flags] | None = None) -> Run:
        if (order := self.structure.order(self.data, beliefs)) is not None:
            beliefs, parent = beliefs[:, order], None
        if parent is None:
            emissions = self.family.start(self.data.X, beliefs, self.rng)
        else:
            emissions = self.family.restart(*parent, self.data.X, beliefs, self.rng)
        return self.structure.run(self.data, beliefs, emissions)

    def advance(self, run: Run, rival: float = -np.inf, n_iter: int | None = None) -> Run:
        """Step until the run converges, or has no hope of passing the rival's score."""
        history, n_iter = run.history, min(n_iter or self.n_iter, self.n_iter)
        while len(history) < n_iter and not run.converged(self.tol or 1e-2):
            if history and history[-1] + HORIZON * len(history) * run.gain < rival + ALIKE:
                break
            run.accelerated_step(self.data, self.family)
        return run

    def score(self, run: Run) -> float:
        assert run.counts is not None
        return run.history[-1] - self.family.spurious(run.emissions, run.counts.moments)

    def leader(self, runs: list[Run]) -> Run:
        """The first that is about as good as any: rounding must not choose the states' order."""
        scores = np.array([self.score(run) for run in runs])
        return runs[(scores >= scores.max() - 1e-3).argmax()]

    def race(self, effort: int) -> tuple[Run, int]:
        """The winner, and how many starts reached its optimum. Rounds go on until three do."""
        for names in [self.structure.leading + ROUNDS[0], *ROUNDS[1:]] * effort:
            best = self.best_of([self.start(name) for name in names])
            agreeing = sum(self.score(run) > self.score(best) - ALIKE for run in self.ended)
            if agreeing >= effort * len(PATIENCE):
                break
        return best, agreeing

    def best_of(self, runs: list[Run]) -> Run:
        """The leader, once these new runs have gone as far as they have hope, likeliest first."""
        runs = [self.advance(run, n_iter=2) for run in runs]
        for run in sorted(runs, key=lambda run: -round(run.history[-1], 3)):
            rival = max(map(self.score, self.ended), default=-np.inf)
            self.ended.append(self.advance(run, rival))
        return self.leader(self.ended)

    def optima(self, most: int) -> list[Run]:
        """One run for each of the best optima so far."""
        unlike: list[Run] = []
        for run in sorted(self.ended, key=lambda run: -round(self.score(run), 3)):
            if not unlike or self.score(run) < self.score(unlike[-1]) - ALIKE:
                unlike.append(run)
        return unlike[:most]

    def finalists(self, best: Run, effort: int) -> list[Run]:
        """New runs from a sample's winner, and from those that may trail it only by chance."""
        if not self.discrete:
            return [self.structure.run_on(best)]
        least = self.score(best) - 3 * np.sqrt(len(self.data))
        return [
            self.structure.run_on(self.smoothed(copy(run), FINALIST_ROWS))
            for run in self.optima(FINALISTS * effort)
            if self.score(run) >= least
        ]

    def or_classes(self, best: Run) -> Run:
        """A last rival for categories, which a sample or a repair may group wrongly.

        Of 240 fits to many short sequences, 5 end over 5 nats short with it, and 17 without.
        """
        if self.family.values != "categories":
            return best
        return self.leader([best, self.advance(self.start("classes"), self.score(best))])

    def patience(self, agreeing: int) -> int:
        """How many repairs may fail in a row."""
        each = PATIENCE[min(agreeing, len(PATIENCE)) - 1]
        each *= 3 if len(self.data.lengths) >= MANY_SEQUENCES else 1
        return each * self.structure.n_states * self.family.settings.n_mix

    def repair(self, best: Run, moves: list[Move], patience: int, effort: int) -> Run:
        """Try the moves in turn. The later a success comes, the longer the next is waited for."""
        repairs, last_success, near_misses = None, 0, 0
        most = effort * self.structure.most_repairs * (self.structure.n_states > 1)
        for number, move in zip(range(most), cycle(moves)):
            wait = effort * patience + LONGER_WAIT * last_success + NEAR_MISS_WAIT * near_misses
            if number - last_success >= wait:
                break
            repairs = repairs or Repairs(self.data, best, self.initialiser)
            beliefs = move(repairs)
            run = self.run_from(beliefs, (best.emissions, repairs.changed(beliefs)))
            if self.score(self.advance(run, self.score(best))) > self.score(best) + ALIKE:
                last_success = number + 1
            if self.discrete:
                near_misses += ALIKE < self.score(best) - self.score(run) < NEAR
                self.ended.append(run)
                self.ended = self.optima(FINALISTS * effort)
            if self.leader([best, run]) is run:
                best, repairs = run, None
        return best

    def smoothed(self, run: Run, rows: float = UNSEEN_ROWS) -> Run:
        """A start, transition or value that training never saw is rare, but not impossible."""
        if (counts := run.counts) is None:
            return run
        run.chain = run.prior.smoothed(run.chain, counts, rows)
        run.emissions = self.family.smoothed(run.emissions, counts.moments, rows)
        return run

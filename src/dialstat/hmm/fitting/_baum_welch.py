"""Baum-Welch for the label-conditioned model, of which the plain one is the one-label case."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from dialstat._core.arrays import Floats, Indices
from dialstat.hmm.data._observations import Observations
from dialstat.hmm.emissions import Family, extrapolate
from dialstat.kernels import Chain, Emissions, Expectations, distributions

MOST_HALVINGS = 30


@dataclass(frozen=True)
class ChainPrior:
    """A prior on the chain, and the steps that a fit takes under it.

    This one has pseudo-counts, fixed for a whole run so that every step raises one objective.
    A chain's label chain is learned only if `labels` is given.
    """

    start: Floats | None = None
    transitions: Floats | None = None
    labels: Floats | None = None

    def log_density(self, chain: Chain) -> float:
        """Less its largest value, so that runs with different priors can be compared."""
        density = 0.0
        for counts, chances in [
            (self.start, chain.start),
            (self.transitions, chain.transitions),
            (self.labels, chain.label_start),
            (self.labels, chain.label_transitions),
        ]:
            if counts is not None and chances is not None:
                counts = counts * (chances > 0)
                density += xlogy(counts, chances / distributions(counts)).sum()
        return float(density)

    def m_step(self, chain: Chain, counts: Expectations, learned: str) -> Chain:
        start, steps = chain.start, chain.transitions
        if "s" in learned:
            start = distributions(_plus(counts.starts, self.start), start)
        if "t" in learned:
            steps = distributions(_plus(counts.transitions, self.transitions), steps)
        if self.labels is None:
            return Chain(start, steps, chain.label_start, chain.label_transitions)
        label_start = distributions(counts.starts.sum(axis=1) + self.labels)
        return Chain(
            start, steps, label_start, distributions(counts.label_transitions + self.labels)
        )

    def extrapolated(self, before: Chain, after: Chain, share: float) -> Chain:
        """As `Family.extrapolated`."""
        steps = extrapolate(before.transitions, after.transitions, share)
        steps = distributions(steps, after.transitions)
        return Chain(after.start, steps, after.label_start, after.label_transitions)

    def shortened(self, before: Chain, after: Chain) -> Chain | None:
        """Half of an M-step that went too far. None where that cannot happen."""
        return None

    def smoothed(self, chain: Chain, counts: Expectations, rows: float) -> Chain:
        """As `Family.smoothed`."""
        visits = distributions(counts.starts + counts.transitions.sum(axis=1))
        start, steps = (
            distributions(table * seen.sum(axis=-1, keepdims=True) + rows * extra, table)
            for table, seen, extra in [
                (chain.start, counts.starts, visits),
                (chain.transitions, counts.transitions, visits[:, None] / chain.n_states),
            ]
        )
        return Chain(start, steps, chain.label_start, chain.label_transitions)

    def renumbered(self, chain: Chain, order: Indices) -> Chain:
        start, steps = chain.start[:, order], chain.transitions[:, order[:, None], order]
        return Chain(start, steps, chain.label_start, chain.label_transitions)


@dataclass(slots=True)
class Run:
    """Baum-Welch from one start: the parameters so far, and the last counts that it saw."""

    chain: Chain
    emissions: Emissions
    prior: ChainPrior
    history: list[float] = field(default_factory=list)
    counts: Expectations | None = None
    counted: tuple[Chain, Emissions] | None = None  # the parameters behind those counts
    before: tuple[Chain, Emissions] | None = None  # those that the step before the last gave
    n_accelerated: int = 0

    def step(self, data: Observations, family: Family[Any]) -> None:
        """One of EM. If it shows that a Newton step on the chain went too far, that is halved."""
        origin, chain, emissions = self.counted, self.chain, self.emissions
        self._step(data, family)
        for _ in range(MOST_HALVINGS):
            if origin is None or self.gain >= -1e-12 * abs(self.history[-1]):
                break
            if (shorter := self.prior.shortened(origin[0], chain)) is None:
                break
            self.history.pop()
            self.chain, self.emissions = (chain := shorter), emissions
            self._step(data, family)

    def _step(self, data: Observations, family: Family[Any]) -> None:
        self.counted = self.chain, self.emissions
        self.counts = counts = data.expectations(self.chain, self.emissions)
        scores = counts.log_likelihood
        score = np.add.reduce(scores if data.weights is None else scores * data.weights)
        log_prior = self.prior.log_density(self.chain) + family.log_prior(self.emissions)
        self.history.append(float(score + log_prior))
        self.chain = self.prior.m_step(self.chain, counts, family.settings.params)
        self.emissions = family.m_step(self.emissions, counts.moments)

    def accelerated_step(self, data: Observations, family: Family[Any]) -> None:
        """A step with Nesterov's momentum. One that would lose is undone, and ends the momentum."""
        chain, emissions, counts, counted = self.chain, self.emissions, self.counts, self.counted
        share = (self.n_accelerated - 1) / (self.n_accelerated + 0.5)
        if share > 0 and self.before is not None:
            self.chain = self.prior.extrapolated(self.before[0], chain, share)
            self.emissions = family.extrapolated(self.before[1], emissions, share)
            self._step(data, family)
        else:
            self.step(data, family)
        self.before, self.n_accelerated = (chain, emissions), self.n_accelerated + 1
        if share > 0 and self.gain < 0:
            self.history.pop()
            self.chain, self.emissions, self.counts, self.counted = (
                chain,
                emissions,
                counts,
                counted,
            )
            self.n_accelerated = 1

    def renumber(self, order: Indices, family: Family[Any]) -> None:
        """State k becomes the one that was `order[k]`. The emissions' statistics are dropped."""
        self.chain = self.prior.renumbered(self.chain, order)
        self.emissions = family.renumbered(self.emissions, order)
        if self.prior.transitions is not None and self.prior.transitions.ndim:
            steps = self.prior.transitions[..., order[:, None], order]
            self.prior = replace(self.prior, transitions=steps)
        if (counts := self.counts) is not None:
            steps = counts.transitions[:, order[:, None], order]
            self.counts = replace(
                counts, starts=counts.starts[:, order], transitions=steps, moments=None
            )

    def finish(
        self, data: Observations, family: Family[Any], n_iter: int, tol: float | None
    ) -> Self:
        while len(self.history) < n_iter and not self.converged(tol):
            self.step(data, family)
        return self

    @property
    def gain(self) -> float:
        """Of the last step."""
        return self.history[-1] - self.history[-2] if len(self.history) > 1 else np.inf

    def converged(self, tol: float | None) -> bool:
        return tol is not None and self.gain < tol


def _plus(counts: Floats, prior: Floats | None) -> Floats:
    return counts if prior is None else counts + prior

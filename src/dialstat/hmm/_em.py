"""Baum-Welch for the label-conditioned model, of which the plain one is the one-label case."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dialstat import kernels
from dialstat.hmm._covariances import Kind
from dialstat.kernels import Chain, Mixtures, Moments
from dialstat.kernels._checks import Codes, Floats

# Keeps what is merely unseen from becoming impossible, and gives rows with no data a distribution.
TRACE = 1e-30
# The weight of a component's last parameters, which thus stand if it gets no data.
INERTIA = 1e-12


@dataclass(frozen=True)
class Data:
    """Checked training rows, one sequence after another."""

    X: Floats
    lengths: NDArray[np.intp]
    labels: Codes | None
    n_threads: int | None

    def options(self) -> dict[str, Any]:
        return {"lengths": self.lengths, "labels": self.labels, "n_threads": self.n_threads}


@dataclass(frozen=True)
class Prior:
    """Pseudo-data, fixed for a whole fit so that every step raises one objective.

    `covariance` counts as `covariance_weight` rows of every component. A chain's label chain is
    learned only if `label_start` and `label_transitions` are given.
    """

    transitions: Floats | None = None
    covariance: Floats | None = None
    covariance_weight: float = 0
    label_start: Floats | None = None
    label_transitions: Floats | None = None

    def log_density(self, chain: Chain, mixtures: Mixtures) -> float:
        total = 0.0
        for counts, chances in [
            (self.transitions, chain.transitions),
            (self.label_start, chain.label_start),
            (self.label_transitions, chain.label_transitions),
        ]:
            if counts is not None and chances is not None:
                total += (counts[chances > 0] * np.log(chances[chances > 0])).sum()
        if self.covariance is not None:
            own = mixtures.covariances
            if mixtures.full:
                misfit = (
                    np.linalg.slogdet(own)[1].sum() + (np.linalg.inv(own) * self.covariance).sum()
                )
            else:
                misfit = (np.log(own) + self.covariance / own).sum()
            total -= self.covariance_weight / 2 * misfit
        return float(total)


@dataclass
class Fit:
    """Parameters, with how Baum-Welch reached them and the last counts that it saw."""

    chain: Chain
    mixtures: Mixtures
    prior: Prior = field(default_factory=Prior)
    history: list[float] = field(default_factory=list)
    converged: bool = False
    counts: kernels.Counts | None = None


def baum_welch(
    fit: Fit, data: Data, kind: Kind, floor: Floats, n_iter: int, tol: float | None
) -> Fit:
    for _ in range(n_iter):
        fit.counts = counts = kernels.expectations(
            fit.chain, data.X, mixtures=fit.mixtures, **data.options()
        )
        objective = counts.log_likelihood.sum() + fit.prior.log_density(fit.chain, fit.mixtures)
        fit.history.append(float(objective))
        fit.chain = updated_chain(fit.chain, counts, fit.prior)
        fit.mixtures = updated_mixtures(fit.mixtures, counts.moments, kind, floor, fit.prior)
        if tol is not None and len(fit.history) > 1 and fit.history[-1] - fit.history[-2] < tol:
            fit.converged = True
            break
    return fit


def distributions(counts: Floats, allowed: NDArray[Any] | bool = True) -> Floats:
    """Normalise the last axis. Entries are 0 exactly where `allowed` is."""
    counts = (counts + TRACE) * (allowed > 0)
    return counts / counts.sum(axis=-1, keepdims=True)


def updated_chain(chain: Chain, counts: kernels.Counts, prior: Prior) -> Chain:
    steps = counts.transitions + (0 if prior.transitions is None else prior.transitions)
    label_start, label_transitions = chain.label_start, chain.label_transitions
    if prior.label_start is not None and prior.label_transitions is not None:
        label_start = distributions(counts.starts.sum(axis=1) + prior.label_start)
        label_transitions = distributions(counts.label_transitions + prior.label_transitions)
    return Chain(
        distributions(counts.starts, chain.start),
        distributions(steps, chain.transitions),
        label_start,
        label_transitions,
    )


def updated_mixtures(
    mixtures: Mixtures, moments: Moments, kind: Kind, floor: Floats, prior: Prior
) -> Mixtures:
    count = moments.count + INERTIA
    shift = moments.first / count[..., None]
    pull = (count + INERTIA)[..., None] * shift
    scatter = moments.second + INERTIA * mixtures.covariances
    scatter -= pull[..., None] * shift[..., None, :] if kind.full else pull * shift
    if prior.covariance is not None:
        scatter += prior.covariance_weight * prior.covariance
        count = count + prior.covariance_weight
    return Mixtures(
        distributions(moments.count, mixtures.weights),
        mixtures.means + shift,
        kind.estimate(scatter, count, floor),
    )

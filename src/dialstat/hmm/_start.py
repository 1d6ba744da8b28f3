"""Starting parameters: cluster the rows, one cluster a state, and count."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dialstat import kernels
from dialstat.hmm._covariances import Kind
from dialstat.hmm._em import Data, Prior, distributions, updated_mixtures
from dialstat.hmm._kmeans import kmeans
from dialstat.kernels import Chain, Mixtures, Moments
from dialstat.kernels._checks import Codes, Floats

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Start:
    """Mixtures, each row's state, and the covariance within the clusters."""

    mixtures: Mixtures
    states: Codes
    pooled_covariance: Floats


def clustered(
    data: Data, seeds: Flags, n_mix: int, kind: Kind, floor: Floats, rng: np.random.Generator
) -> Start:
    """Cluster a sample of the rows. `seeds` (labels, states) says whose rows seed each state.

    With one row of `seeds`, all rows seed all states.
    """
    n_states, by_label = seeds.shape[1], len(seeds) > 1 and data.labels is not None
    groups = [
        _sample(
            np.flatnonzero(data.labels == label) if by_label else len(data.X),
            own.sum() * n_mix,
            rng,
        )
        for label, own in enumerate(seeds)
    ]
    X = data.X[np.concatenate(groups)]
    origin, scale = _standard_units(X, data)
    standard = (X - origin) / scale
    state, centres = np.empty(len(X), dtype=np.intp), np.empty((n_states, X.shape[1]))
    for rows, own in zip(
        np.split(np.arange(len(X)), np.cumsum([len(g) for g in groups])), seeds, strict=False
    ):
        centres[own], cluster = kmeans(standard[rows], own.sum(), rng, data.n_threads, tries=3)
        state[rows] = np.flatnonzero(own)[cluster]

    means, component = np.repeat(centres[:, None], n_mix, axis=1), state * n_mix
    for k in np.unique(state) if n_mix > 1 else []:
        means[k], cluster = kmeans(standard[state == k], n_mix, rng, data.n_threads)
        component[state == k] += cluster
    mixtures, pooled = _mixtures_of(X, component, origin + scale * means, scale, kind, floor, data)

    nearest = _round_gaussians(origin + scale * centres, scale, full=False)
    return Start(mixtures, _nearest_states(data, nearest, seeds if by_label else None), pooled)


def counted(data: Data, states: Codes, n_labels: int, n_states: int) -> tuple[Floats, Floats]:
    """Visits (L, K) and transitions (L, K, K) of the labelled rows."""
    labels = np.zeros(len(states), dtype=np.intp) if data.labels is None else data.labels
    known = labels >= 0
    visits = _count((labels, states), known, (n_labels, n_states))
    known[np.cumsum(data.lengths)[:-1]] = False
    steps = _count((labels[1:], states[:-1], states[1:]), known[1:], (n_labels, n_states, n_states))
    return visits, steps


def _count(indices: tuple[NDArray[Any], ...], kept: Flags, shape: tuple[int, ...]) -> Floats:
    cells = np.ravel_multi_index(indices, shape, mode="clip")[kept]
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape).astype(np.float64)


def _sample(rows: Any, n_clusters: int, rng: np.random.Generator) -> NDArray[np.intp]:
    available = rows if isinstance(rows, int) else len(rows)
    return rng.choice(rows, min(available, max(2048, 50 * n_clusters)), replace=False)


def _standard_units(X: Floats, data: Data) -> tuple[Floats, Floats]:
    """Means and standard deviations. A constant column's mean is its value, to the last bit."""
    if (abs(X) > 1e150).any():  # let the kernel name the row, as it stands in the data
        ones = np.ones((1, X.shape[1]))
        kernels.gmm_log_density(_round_gaussians(ones, ones[0], full=False), data.X)
    seen = np.maximum((~np.isnan(X)).sum(axis=0), 1)
    lowest = np.nan_to_num(np.fmin.reduce(X, axis=0))
    origin = lowest + np.nansum(X - lowest, axis=0) / seen
    scale = np.sqrt(np.nansum((X - origin) ** 2, axis=0) / seen)
    return origin, np.where(scale > 0, scale, np.maximum(abs(origin), 1))


def _round_gaussians(centres: Floats, scale: Floats, *, full: bool) -> Mixtures:
    covariance = np.diag(scale**2) if full else scale**2
    return Mixtures(
        np.ones((len(centres), 1)),
        centres[:, None],
        np.broadcast_to(covariance, (len(centres), 1, *covariance.shape)),
    )


def _mixtures_of(
    X: Floats,
    component: NDArray[np.intp],
    means: Floats,
    scale: Floats,
    kind: Kind,
    floor: Floats,
    data: Data,
) -> tuple[Mixtures, Floats]:
    """One M-step on the clusters, with a row of pooled data each so that none starts collapsed."""
    shape = means.shape[:2]
    apart = _round_gaussians(means.reshape(-1, len(scale)), scale, full=kind.full)
    members = component[:, None] == np.arange(len(apart.weights))
    sums = kernels.gmm_statistics(apart, X, members, n_threads=data.n_threads)
    count, first, second, covariances = (
        part.reshape(shape + part.shape[2:])
        for part in (sums.count, sums.first, sums.second, apart.covariances)
    )
    pooled = (second.sum(axis=(0, 1)) + covariances[0, 0]) / (len(X) + 1)
    before = Mixtures(distributions(count + 1), means, covariances)
    prior = Prior(covariance=pooled, covariance_weight=1)
    after = updated_mixtures(before, Moments(count, first, second), kind, floor, prior)
    return Mixtures(before.weights, after.means, after.covariances), pooled


def _nearest_states(data: Data, centres: Mixtures, seeds: Flags | None) -> Codes:
    """Viterbi under a chain with no memory finds each row's nearest centre, block by block."""
    chances = distributions(np.ones(len(centres.weights)) if seeds is None else seeds.astype(float))
    steps = np.repeat(chances[..., None, :], chances.shape[-1], axis=-2)
    return kernels.viterbi(
        Chain(chances, steps),
        data.X,
        lengths=np.diff(np.arange(0, len(data.X), 256), append=len(data.X)),
        labels=None if seeds is None or data.labels is None else np.maximum(data.labels, 0),
        mixtures=centres,
        n_threads=data.n_threads,
    ).states

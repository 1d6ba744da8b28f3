"""Each family's log-densities (T, K) and sufficient statistics."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from dialstat._core.arrays import Floats
from dialstat.kernels import (
    Categoricals,
    CountSums,
    Emissions,
    Mixtures,
    NegativeBinomials,
    NegativeBinomialSums,
    Poissons,
    Product,
    StudentMoments,
    Students,
)
from dialstat.reference._logs import log
from dialstat.reference._mixtures import blocks, gmm_log_density, gmm_statistics, moments


def log_density(emissions: Emissions, X: ArrayLike) -> Floats:
    X = np.asarray(X, dtype=float)
    match emissions:
        case Students():
            return _student(emissions, X)[0]
        case Mixtures():
            return gmm_log_density(emissions, X)
        case Poissons(rates=rates, zero_inflation=extra):
            drawn = log(1 - extra) + stats.poisson.logpmf(np.nan_to_num(X)[:, None], rates)
            either = np.where(X[:, None] == 0, np.logaddexp(log(extra), drawn), drawn)
            return np.where(np.isnan(X)[:, None], 0, either).sum(axis=2)
        case NegativeBinomials(means=means, sizes=sizes):
            drawn = stats.nbinom.logpmf(np.nan_to_num(X)[:, None], sizes, sizes / (sizes + means))
            return np.where(np.isnan(X)[:, None], 0, drawn).sum(axis=2)
        case Categoricals(probabilities=tables):
            terms = [
                np.where(np.isnan(x), 0, log(table)[:, np.nan_to_num(x).astype(int)]).T
                for table, x in zip(tables, X.T, strict=True)
            ]
            return np.sum(terms, axis=0)
    return np.sum([log_density(part, own) for part, own in _parts(emissions, X)], axis=0)


def statistics(emissions: Emissions, X: ArrayLike, beliefs: Floats) -> Any:
    X = np.asarray(X, dtype=float)
    match emissions:
        case Students():
            weights, precisions = beliefs[:, :, None], _student(emissions, X)[1][:, :, None]
            found = moments(emissions, X, weights * precisions, weights)
            return StudentMoments(found.count, found.first, found.second, weights.sum(axis=0))
        case Mixtures():
            return gmm_statistics(emissions, X, beliefs)
        case Poissons():
            return CountSums(*(beliefs.T @ x for x in (X >= 0, X == 0, np.nan_to_num(X))))
        case NegativeBinomials(sizes=sizes):
            counts = np.nan_to_num(X)
            digammas = special.digamma(counts[:, None] + sizes) - special.digamma(sizes)
            trigammas = special.polygamma(1, sizes) - special.polygamma(1, counts[:, None] + sizes)
            sums = (np.einsum("tk,tkd->kd", beliefs, x) for x in (digammas, trigammas))
            return NegativeBinomialSums(beliefs.T @ (X >= 0), beliefs.T @ counts, *sums)
        case Categoricals(probabilities=tables):
            return [
                beliefs.T @ (x[:, None] == np.arange(table.shape[1]))
                for table, x in zip(tables, X.T, strict=True)
            ]
    return [statistics(part, own, beliefs) for part, own in _parts(emissions, X)]


def _student(emissions: Students, X: Floats) -> tuple[Floats, Floats]:
    """Log-densities, and each row's expected precision under each state."""
    densities, precisions = np.zeros((2, len(X), emissions.n_states))
    for rows, seen, c, scale in blocks(emissions, X):
        z, block = X[np.ix_(rows, seen)] - emissions.means[c][seen], scale[np.ix_(seen, seen)]
        if seen.any():
            densities[rows, c[0]] = stats.multivariate_t.logpdf(z, shape=block, df=emissions.dof)
        distances = (z @ np.linalg.inv(block) * z).sum(axis=1)
        precisions[rows, c[0]] = (emissions.dof + seen.sum()) / (emissions.dof + distances)
    return densities, precisions


def _parts(product: Emissions, X: Floats) -> list[tuple[Emissions, Floats]]:
    assert isinstance(product, Product)
    ends = np.cumsum([part.n_features for part in product.parts])
    return list(zip(product.parts, np.split(X, ends[:-1], axis=1), strict=True))

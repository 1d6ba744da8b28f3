"""Choose the family of a column of whole numbers, by how it varies within the hidden states.

The column alone cannot tell: two Poisson states spread it as widely as one negative binomial does.
So the states are first found with negative binomials, which spend none on a wide spread.
"""

from dataclasses import replace

import numpy as np

from dialstat._core.arrays import Floats
from dialstat.hmm.data._columns import Columns
from dialstat.hmm.data._observations import Observations
from dialstat.hmm.emissions import FAMILIES, Settings
from dialstat.hmm.fitting._search import Search, Structure

PILOT_STEPS, PILOT_TOL = 100, 0.1
FAMILY_STEPS = 12


def with_count_families(
    columns: Columns, data: Observations, structure: Structure, settings: Settings
) -> Columns:
    """With a family for each column that is still "auto". No seed or `init` has a say in it."""
    family = columns.family(settings)
    family.prepare(data.X, structure.n_states, True)
    run = Search(data, family, structure, PILOT_STEPS, PILOT_TOL, np.random.default_rng(0)).pilot()
    beliefs = data.beliefs(run.chain, run.emissions)
    if data.weights is not None:
        beliefs *= np.repeat(data.weights, data.lengths)[:, None]
    families = list(columns.families)
    for d, values in zip(columns.order, data.X.T, strict=True):
        if families[d] == "auto":
            families[d] = _best_family(values, beliefs, replace(settings, discrete_prior=0.0))
    return replace(columns, families=families)


def _best_family(values: Floats, beliefs: Floats, settings: Settings) -> str:
    """By BIC. Poisson has one parameter a state, and the others have two."""
    if not (seen := ~np.isnan(values)).any():
        return "poisson"
    distinct, codes = np.unique(values[seen], return_inverse=True)
    weights = np.zeros((len(distinct), beliefs.shape[1]))
    np.add.at(weights, codes, beliefs[seen])
    price = weights.shape[1] / 2 * np.log(max(weights.sum(), 1))
    scores = {
        "poisson": _as_counts("poisson", distinct, weights, settings),
        "negative_binomial": _as_counts("negative_binomial", distinct, weights, settings) - price,
        "gaussian": _as_gaussian(distinct, weights) - price,
    }
    return max(scores, key=scores.__getitem__)


def _as_counts(name: str, values: Floats, weights: Floats, settings: Settings) -> float:
    """The greatest log-likelihood of values that have these weights in each state."""
    family, X = FAMILIES[name](settings, [0]), values[:, None]
    family.prepare(X, weights.shape[1], True)
    emissions = family.start(X, weights, np.random.default_rng(0))
    for _ in range(FAMILY_STEPS):
        emissions = family.m_step(emissions, emissions.statistics(X, weights, n_threads=1))
    return float(np.vdot(weights, emissions.log_density(X, n_threads=1).clip(-1e100)))


def _as_gaussian(values: Floats, weights: Floats) -> float:
    """As `_as_counts`. Each value is spread over its unit, lest a density pass for a chance."""
    rows = weights.sum(axis=0).clip(1e-300)
    variances = (weights * (values[:, None] - values @ weights / rows) ** 2).sum(axis=0) / rows
    return float(-rows @ (1 + np.log(2 * np.pi * (variances + 1 / 12))) / 2)

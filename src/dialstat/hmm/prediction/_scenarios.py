"""Covariates that the user supposes for rows to come, and the chain under them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import count
from dialstat._core.sequences import Sequences
from dialstat._core.tables import as_frame, is_table, select
from dialstat.hmm._sampling import sample_path
from dialstat.hmm.data._covariates import Covariates
from dialstat.kernels import Chain
from dialstat.kernels.hmm import LogitChain

BLOCK_CELLS = 2**16  # of the transition matrices that exist at a time


def scenario(covariates: Covariates | None, given: Any) -> pd.DataFrame | None:
    """The user's values as a table. An array has the covariates in their order."""
    if covariates is None:
        if given is not None:
            raise ValueError("covariates were given, but this model was fitted without any")
        return None
    if given is None:
        raise ValueError(f"this model needs covariates=, with values for {covariates.names}")
    if isinstance(given, pd.Series) and given.name not in covariates.names:  # one row
        given = given.to_dict()
    if isinstance(given, Mapping):
        table = pd.DataFrame(given, None if any(map(np.ndim, given.values())) else [0])
    elif is_table(given):
        table = as_frame(given, "covariates")
    elif np.ndim(given) == 2 or len(covariates.names) == 1:
        table = pd.DataFrame(np.reshape(given, (-1, *np.shape(given)[1:])))
        if table.shape[1] != len(covariates.names):
            raise ValueError(f"covariates must have a column for each of {covariates.names}")
        table.columns = covariates.names
    else:
        raise TypeError(f"covariates must be a table or a dict with {covariates.names}")
    if not len(select(table, covariates.names, "covariates")):
        raise ValueError("covariates has no rows")
    return table


def for_steps(table: pd.DataFrame, n_steps: int) -> pd.DataFrame:
    if len(table) not in (1, n_steps):
        raise ValueError(f"covariates must have 1 row or {n_steps}, but has {len(table)}")
    return table.iloc[np.arange(n_steps) % len(table)].reset_index(drop=True)


def by_step(
    covariates: Covariates, table: pd.DataFrame, model: Any, names: pd.Index, horizon: int | None
) -> Floats:
    """(sequences or 1, steps or 1, terms), for the sequences with these names."""
    terms = covariates.encode(table)
    if model.sequence is None or model.sequence not in [*table.columns, *table.index.names]:
        terms = terms[None]
    else:
        order = model.order if model.order in table.columns.tolist() else False
        own = Sequences.of(table, model.sequence).in_time(table, order)
        if ((places := own.index.get_indexer(names)) < 0).any():
            raise ValueError(
                f"covariates has no rows for the sequence {names[places < 0].tolist()[0]!r}"
            )
        own = own.take(places)
        if own.lengths.min() < own.lengths.max():
            raise ValueError("covariates must have the same number of rows for each sequence")
        terms = own.gather(terms).reshape(len(names), -1, terms.shape[1])
    if horizon is not None and terms.shape[1] not in (1, count("horizon", horizon)):
        raise ValueError(
            f"covariates must have 1 row or {horizon} for a sequence, but has {terms.shape[1]}"
        )
    return terms


def probabilities(chain: Chain, terms: Floats) -> Floats:
    """(rows, K + 1, K): each row's transitions, and below them its start."""
    assert isinstance(chain, LogitChain)
    return chain.given(terms).probabilities()


def sample_moved_path(
    chain: Chain, terms: Floats, before: Floats | None, rng: np.random.Generator
) -> Indices:
    """`before` has the beliefs in the state of the row before the first, if there is one."""
    n, parts = chain.n_states, []
    size = BLOCK_CELLS // n**2 + 1
    for first in range(0, len(terms), size):
        tables = probabilities(chain, terms[first : first + size])
        starts = tables[:, n] if before is None else before @ tables[:, :n]
        rows = np.arange(len(tables))
        parts.append(sample_path(starts, tables[:, :n], rows, np.array([len(rows)]), rng))
        before = np.eye(n)[parts[-1][-1]]
    return np.concatenate(parts)

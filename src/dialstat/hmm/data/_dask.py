"""Fit to a Dask DataFrame: the rows stay with the workers, which send back expected counts."""

from copy import copy
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Codes, Floats, Indices
from dialstat._core.categories import factorize
from dialstat._core.partitions import Partitions, as_delayed, joined, split
from dialstat._core.sequences import Sequences
from dialstat._core.tables import as_frame
from dialstat.hmm.data._column_families import families_of
from dialstat.hmm.data._columns import Columns, Tally, covariate_names, features_of, tallies_of
from dialstat.hmm.data._covariates import (
    Covariates,
    covariate_columns,
    covariate_families,
    first_rows,
)
from dialstat.hmm.data._observations import Observations
from dialstat.kernels import Chain, Emissions, Expectations


def fit_columns(model: Any, table: Partitions, min_sequences: int) -> Columns:
    """As `Columns.fit`. Categories are counted in every row, and families judged by a sample."""
    sample = joined(rows for survey in table.surveys for rows in (survey.sample, survey.extremes))
    features, owners = _features(sample, model)
    families = families_of(features, model.emissions, owners)
    parts = []
    if "categorical" in families:
        parts = table.results(partial(_tallies, copy(model), families))
    tallies = {d: _merged([part[d] for part in parts]) for d in (parts[0] if parts else ())}
    return Columns.of(features.columns.tolist(), families, tallies, len(table.names), min_sequences)


def fit_covariates(model: Any, table: Partitions, min_sequences: int) -> Covariates:
    """Categories are counted in every row, and the numbers' units taken from a sample."""
    sample = covariate_columns(table.sample, covariate_names(model))
    families = covariate_families(sample, Sequences.of(table.sample, model.sequence).owners)
    firsts, parts = zip(*table.results(partial(_covariates, copy(model), families)), strict=True)
    tallies = {d: _merged([part[d] for part in parts]) for d in parts[0]}
    return Covariates.fit(sample, joined(firsts), tallies, min_sequences)


def observations(model: Any, table: Partitions, labels: Codes | None, weights: Any) -> Observations:
    """As `BaseHMM._observations`, with `labels` in the table's order."""
    import dask

    lengths = [survey.lengths for survey in table.surveys]
    if weights is not None:
        weights = Sequences(np.ones(len(table.names), np.intp), None, table.names).weights(weights)
    shares = split(weights, list(map(len, lengths)))
    kept = [n if own is None else n[own > 0] for n, own in zip(lengths, shares, strict=True)]
    parts = table.delayed(partial(_read, copy(model)), lengths, split(labels, table.sizes), shares)
    parts = [part for part, own in zip(parts, kept, strict=True) if len(own)]
    if hasattr(dask.base.get_scheduler(), "__self__"):  # a cluster, whose workers spill to disk
        parts = list(dask.persist(*parts))
    if labels is not None:
        labels = np.concatenate(dask.compute(*(part.labels for part in parts)))
    sizes = [own.sum() for own in kept if len(own)]
    rows: Any = _Rows(parts, sizes, "X")
    covariates: Any = _Rows(parts, sizes, "covariates") if covariate_names(model) else None
    weights = None if weights is None else weights[weights > 0]
    return _Spread(rows, np.concatenate(kept), labels, model.n_threads, weights, covariates)


class _Rows:
    """Stands in for the array of all rows, as far as a fit needs: their number, and a sample."""

    def __init__(self, parts: list[Any], sizes: list[int], field: str) -> None:
        self.parts, self._field, self._starts = parts, field, np.cumsum([0, *sizes])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, ascending: Indices) -> Floats:
        import dask

        wanted = np.split(ascending, ascending.searchsorted(self._starts[1:-1]))
        found = [
            getattr(part, self._field).take(as_delayed(rows - start), axis=0)
            for part, rows, start in zip(self.parts, wanted, self._starts, strict=False)
            if len(rows)
        ]
        return np.concatenate(dask.compute(*found))


class _Spread(Observations):
    X: Any

    def expectations(self, chain: Chain, emissions: Emissions) -> Expectations:
        import dask

        model = as_delayed(chain), as_delayed(emissions)
        found = dask.compute(*(part.expectations(*model) for part in self.X.parts))
        names = [field.name for field in fields(found[0]) if field.name != "log_likelihood"]
        sums = {name: _total([getattr(each, name) for each in found]) for name in names}
        return type(found[0])(np.concatenate([each.log_likelihood for each in found]), **sums)

    def with_columns(self, order: list[int]) -> Observations:
        rows: Any = copy(self.X)
        rows.parts = [part.with_columns(order) for part in rows.parts]
        return replace(self, X=rows)

    def in_memory(self) -> Observations:
        return self.take(np.arange(len(self)))

    def refuse_bad_values(self) -> None:
        import dask

        if not any(dask.compute(*map(dask.delayed(_has_values), self.X.parts))):
            self.take(np.arange(1)).refuse_bad_values()


def _has_values(part: Observations) -> bool:
    """One partition may well have none. Any bad value is refused."""
    if found := not np.isnan(part.X).all():
        part.refuse_bad_values()
    return found


def _total(parts: Any) -> Any:
    """The sum of arrays, or of lists or dataclasses of them."""
    first, kind = parts[0], type(parts[0])
    if is_dataclass(first):
        return kind(*(_total([getattr(x, f.name) for x in parts]) for f in fields(first)))
    if isinstance(first, list | tuple):
        return list(map(_total, zip(*parts, strict=True)))
    return sum(parts)


def _read(model: Any, part: pd.DataFrame, lengths: Indices, labels: Any, weights: Any) -> Any:
    rows = model._rows(part, None)
    if not np.array_equal(rows.sequences.lengths, lengths):
        raise ValueError(
            "a partition's rows are in another order each time that it is read. After a shuffle, "
            "sort each partition by dialogue and time"
        )
    return model._observations(rows, labels, weights)


def _features(frame: pd.DataFrame, model: Any) -> tuple[pd.DataFrame, Indices]:
    sequences = Sequences.of(frame, model.sequence)
    return features_of(frame, model).infer_objects(), sequences.owners


def _tallies(model: Any, families: list[str], part: pd.DataFrame) -> dict[int, Tally]:
    features, owners = _features(as_frame(part), model)
    return tallies_of(features, families, owners)


def _covariates(
    model: Any, families: list[str], part: pd.DataFrame
) -> tuple[Any, dict[int, Tally]]:
    """Of the sequences' first rows, and the tallies of all."""
    table = as_frame(part)
    sequences = Sequences.for_model(model, table, None, fitting=False)
    own = covariate_columns(table, covariate_names(model))
    return own.iloc[first_rows(sequences)], tallies_of(own, families, sequences.owners)


def _merged(tallies: list[Tally]) -> Tally:
    """No sequence is in two partitions, so the numbers of holders add up too."""
    if not any(len(tally.values) for tally in tallies):
        return tallies[0]
    codes, distinct = factorize(joined(pd.Series(tally.values) for tally in tallies))
    rows, holders = np.hstack([(tally.rows, tally.holders) for tally in tallies])
    return Tally(distinct, np.bincount(codes, rows), np.bincount(codes, holders))

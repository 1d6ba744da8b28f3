"""Rows that each hold a few of many columns, such as a text's terms."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dialstat._core.arrays import Codes, Floats, Indices


class SparseRows(NamedTuple):
    """A CSR matrix with no stored values, since SciPy's takes as long to make as a live update."""

    columns: Codes
    bounds: Indices  # row i has columns[bounds[i]:bounds[i + 1]]
    n_columns: int
    unit: bool = False  # whether rows have a length of 1; if not, their entries are 1

    @property
    def _starts(self) -> Any:
        """Of the type of `columns` if they fit, or SciPy would copy those."""
        return self.bounds.astype(np.int32) if len(self.columns) < 2**31 else self.bounds

    def matrix(self) -> csr_array:
        sizes = np.diff(self.bounds)
        values = np.repeat(np.maximum(sizes, 1) ** (-0.5 * self.unit), sizes)
        return csr_array((values, self.columns, self._starts), shape=(len(sizes), self.n_columns))

    def take(self, rows: Indices) -> "SparseRows":
        parts = np.ones(len(self.columns), bool), self.columns, self._starts
        chosen = csr_array(parts, shape=(len(self.bounds) - 1, self.n_columns))[rows]
        return self._replace(columns=chosen.indices, bounds=chosen.indptr)

    def between(self, start: int, stop: int) -> "SparseRows":
        """A run of rows, with no copy of their columns."""
        bounds = self.bounds[start : stop + 1]
        return self._replace(
            columns=self.columns[bounds[0] : bounds[-1]], bounds=bounds - bounds[0]
        )

    def times(self, coef: Any) -> Floats:
        if len(self.bounds) > 2:
            return self.matrix() @ coef
        values = np.empty((1, size := len(self.columns)))
        values.fill(max(size, 1) ** (-0.5 * self.unit))
        return values.dot(coef.take(self.columns, 0))

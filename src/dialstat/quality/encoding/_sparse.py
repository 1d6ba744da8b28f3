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

    def matrix(self) -> csr_array:
        sizes = np.diff(self.bounds)
        values = np.repeat(np.maximum(sizes, 1) ** (-0.5 * self.unit), sizes)
        bounds = self.bounds.astype(np.int32) if len(values) < 2**31 else self.bounds
        return csr_array((values, self.columns, bounds), shape=(len(sizes), self.n_columns))

    def take(self, rows: Indices) -> "SparseRows":
        sizes = self.bounds[rows + 1] - self.bounds[rows]
        bounds = np.append(0, sizes.cumsum())
        entries = np.arange(bounds[-1]) + (self.bounds[rows] - bounds[:-1]).repeat(sizes)
        return self._replace(columns=self.columns[entries], bounds=bounds)

    def times(self, coef: Any) -> Floats:
        if len(self.bounds) > 2:
            return self.matrix() @ coef
        scale = max(len(self.columns), 1) ** (-0.5 * self.unit)
        return np.add.reduce(coef.take(self.columns, 0), dtype=np.float64, keepdims=True) * scale

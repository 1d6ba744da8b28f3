"""Rows that each hold a few of many columns, such as a text's terms.

SciPy takes longer to make one such row than a live dialogue's whole update takes.
"""

import numpy as np

from dialstat._core.checks import codes, count, numbers

cimport cython
from libc.math cimport sqrt

from dialstat.kernels.runtime.csrc cimport ds_simd
from dialstat.kernels.runtime.simd cimport simd_within
from dialstat.kernels.runtime.threads cimport Worker, chunk_count, run
from dialstat.kernels.text._indices cimport indices

cdef object CODE = np.dtype(np.int32)


@cython.final
cdef class SparseRows:
    """A sparse matrix in which the entries of one row are equal.

    Parameters
    ----------
    columns : (entries,) int
        The columns of one row after another.
    bounds : (rows + 1,) int
        Row i has ``columns[bounds[i]:bounds[i + 1]]``.
    n_columns : int
        The width of the matrix.
    unit : bool
        Scale each row to a length of 1. Otherwise its entries are 1.
    """

    def __cinit__(self, columns, bounds, n_columns, unit=False):
        cdef Py_ssize_t i
        cdef bint wrong = False
        self.n_columns, self.unit = count("n_columns", n_columns, 0), unit
        if type(columns) is not np.ndarray or columns.dtype is not CODE or not columns.flags.carray:
            columns = codes("columns", columns, 0, n_columns)
        self.column = self.columns = columns
        self.bound = indices("bounds", bounds, self.column.shape[0] + 1)
        self.bounds = self.bound.base
        for i in range(self.column.shape[0]):
            wrong |= <unsigned>self.column[i] >= <unsigned>self.n_columns
        if wrong:
            raise ValueError(f"columns must lie from 0 to {n_columns - 1}")
        for i in range(self.bound.shape[0] - 1):
            wrong |= self.bound[i] > self.bound[i + 1]
        if wrong or not self.bound.shape[0] or self.bound[0]:
            raise ValueError("bounds must ascend from 0")

    def __reduce__(self):
        return SparseRows, (self.columns, self.bounds, self.n_columns, self.unit)

    def times(self, dense, rows=None, *, n_threads=None):
        """The product with a dense matrix.

        Parameters
        ----------
        dense : (columns, M) array_like
            The right factor.
        rows : (N,) int, optional
            The rows to multiply; all by default.
        n_threads : int, optional
            By default OMP_NUM_THREADS, or every core.

        Returns
        -------
        (N, M) ndarray
            The product.
        """
        cdef Py_ssize_t n_rows = self.bound.shape[0] - 1
        cdef const double[:, ::1] factor = numbers("dense", dense, 2)
        if factor.shape[0] != self.n_columns:
            raise ValueError(f"dense must have {self.n_columns} rows, but has {factor.shape[0]}")
        cdef const Py_ssize_t[::1] chosen = None if rows is None else indices("rows", rows, n_rows)
        cdef Py_ssize_t n = n_rows if rows is None else chosen.shape[0]
        product = np.empty((n, factor.shape[1]))
        cdef double cost = 0.2 * factor.shape[1] * n * (1 + self.column.shape[0] / (n_rows + 1.0))
        cdef Py_ssize_t n_chunks = chunk_count(cost, n) if product.size else 0

        def make_worker():
            cdef Product worker = Product.__new__(Product)
            worker.matrix, worker.dense, worker.rows = self, factor, chosen
            worker.out, worker.n_chunks = product, n_chunks
            return worker

        run(make_worker, n_chunks, cost, n_threads)
        return product


@cython.final
@cython.internal
cdef class Product(Worker):
    cdef SparseRows matrix
    cdef const double[:, ::1] dense
    cdef const Py_ssize_t[::1] rows
    cdef double[:, ::1] out
    cdef Py_ssize_t n_chunks

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t i, row, size, n = self.out.shape[0], width = self.out.shape[1]
        cdef const int32_t* columns
        cdef const ds_simd* simd = simd_within(width)
        cdef double scale
        for i in range(chunk * n // self.n_chunks, (chunk + 1) * n // self.n_chunks):
            row = i if self.rows is None else self.rows[i]
            columns = &self.matrix.column[self.matrix.bound[row]]
            size = self.matrix.bound[row + 1] - self.matrix.bound[row]
            scale = 1 / sqrt(size) if self.matrix.unit and size else 1
            simd.sum_rows(columns, size, &self.dense[0, 0], width, scale, &self.out[i, 0])
        return 0

"""Cross-validated ridge regressions on a sparse matrix, by dual coordinate ascent.

Shalev-Shwartz and Zhang (JMLR 2013) show that the passes it needs depend on the rows' lengths
beside the penalty, and not on their number. Conjugate gradients take several times as many on text.
On 100,000 exchanges, `QualityEstimator.fit` is 10 times as fast with this as with scikit-learn's
Ridge (`bench/quality_tables.py FOLDER speed`), and twice as fast as with block conjugate gradients.
"""

import numpy as np

from dialstat._core.checks import codes, count, finite, real, shaped

cimport cython
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from dialstat.kernels.runtime.csrc cimport ds_simd, ds_sparse_row
from dialstat.kernels.runtime.simd cimport simd_within
from dialstat.kernels.runtime.threads cimport Worker, run


cdef enum:
    WIDEST = 8  # of any vectors
    LONGEST_RUN = 16  # rows that stay together in the shuffle, for the cache's sake
    SNAPSHOTS = 16  # of a pass. The later ones' mean is nearer the optimum than the last is.


@cython.final
cdef class Ridge:
    """A ridge regression without each fold of the rows.

    Each minimises ``weights @ (X @ coef + intercept - targets)**2 + penalty / variances @ coef**2``
    over the rows of the other folds.

    Parameters
    ----------
    X : (N, D) SciPy sparse matrix
        The inputs, with no entry stored twice.
    targets : (N, T) array_like
        What to predict.
    weights : (N,) array_like
        Above 0.
    folds : (N,) int
        Each row's fold, from 0.
    variances : (folds, D) array_like
        The relative variances of the priors of each model's coefficients.
    """

    cdef const ds_simd* simd
    cdef const int32_t[::1] start, column, folds
    cdef const double[::1] value, weights
    cdef const double[:, ::1] targets, variances
    # A model's targets are fitted a vector at a time. These have an entry for each such chunk.
    cdef Py_ssize_t n_spans
    cdef double[:, :, ::1] coef, duals
    cdef double[:, ::1] centres  # the inputs' weighted means
    cdef double[:, :, ::1] products  # by the variances: each centred row squared, and row @ centre
    cdef double[::1] penalties  # that coef is for; 0 at first

    def __cinit__(self, X, targets, weights, folds, variances):
        X = X.tocsr()
        X.check_format()
        n_rows, n_columns = X.shape
        self.start = codes("indptr", X.indptr, 0, count("the number of inputs", X.nnz, 0) + 1)
        self.column = X.indices.astype(np.int32, copy=False)
        self.value = finite("X", X.data, 1, most=1e30)
        self.targets = targets = finite("targets", targets, 2, most=1e30)
        self.weights = weights = finite("weights", weights, 1, least=1e-300, most=1e30)
        self.variances = variances = finite("variances", variances, 2, least=0, most=1e30)
        self.folds = codes("folds", folds, 0, len(variances), n_rows)
        shaped("targets", targets, (n_rows, count("the number of targets", targets.shape[1])))
        shaped("weights", weights, (n_rows,))
        shaped("variances", variances, (len(variances), n_columns))
        self.simd = simd_within(2 * targets.shape[1] - 1)
        self.n_spans = (targets.shape[1] + self.simd.width - 1) // self.simd.width
        n_chunks = len(variances) * self.n_spans
        self.coef = np.zeros((n_chunks, n_columns + 2, self.simd.width))
        self.duals = np.zeros((n_chunks, n_rows, self.simd.width))
        self.centres = np.zeros((n_chunks, n_columns))
        self.products = np.zeros((n_chunks, n_rows, 2))
        self.penalties = np.zeros(n_chunks)

    def solve(self, penalty, *, tolerance=1e-6, max_passes=1000, n_threads=None):
        """Fit every model, starting from the last solution.

        Parameters
        ----------
        penalty : float
            Above 0.
        tolerance : float
            Stop after a pass in which the duality gap was under the square of this, as a share of
            the targets' sum of squares about their mean.
        max_passes : int
            The most passes over the rows.
        n_threads : int, optional
            By default OMP_NUM_THREADS, or every core.

        Returns
        -------
        coef : (folds, D, T) ndarray
            Of each model.
        intercept : (folds, T) ndarray
            Of each model.
        held_out : (N, T) ndarray
            Each row's prediction by the model without its fold.
        """
        settings = (
            real("penalty", penalty, 1e-30, 1e30),
            real("tolerance", tolerance),
            count("max_passes", max_passes),
        )
        coef = np.empty((self.variances.shape[0], self.coef.shape[1] - 1, self.targets.shape[1]))
        held_out = np.empty((self.targets.shape[0], self.targets.shape[1]))
        cost = 5.0 * self.coef.shape[0] * (self.value.shape[0] + 10 * self.targets.shape[0])
        run(lambda: Ascent(self, *settings, coef, held_out), self.coef.shape[0], cost, n_threads)
        return coef[:, : coef.shape[1] - 1], coef[:, coef.shape[1] - 1], held_out

    cdef inline ds_sparse_row row(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t k = self.start[i]
        return ds_sparse_row(&self.column[k], &self.value[k], self.start[i + 1] - k)


@cython.final
@cython.internal
cdef class Ascent(Worker):
    """Centred inputs leave the intercept out of the problem, but would be dense.

    So `coef` is what the duals would give with uncentred rows. Two more rows of it say what
    centring takes away: its product with the centre, and the duals' sum over the penalty.
    """

    cdef Ridge ridge
    cdef double penalty, tolerance
    cdef Py_ssize_t max_passes, width, n_rows, n_columns, n_coef, run_length, n_runs
    cdef double[:, :, ::1] out
    cdef double[:, ::1] held_out
    cdef int32_t* runs
    cdef double* mean_coef
    # Of the present chunk:
    cdef Py_ssize_t chunk, fold, first, n_targets
    cdef const double* variance
    cdef double* coef
    cdef double* centre
    cdef double centre_squared
    cdef double[WIDEST] mean  # of the targets
    cdef uint64_t random

    def __init__(self, Ridge ridge, penalty, tolerance, max_passes, out, held_out):
        self.ridge, self.out, self.held_out = ridge, out, held_out
        self.penalty, self.tolerance, self.max_passes = penalty, tolerance, max_passes
        self.width, self.n_rows = ridge.simd.width, ridge.targets.shape[0]
        self.run_length = min(1 + self.n_rows // 5000, LONGEST_RUN)
        self.n_runs = (self.n_rows + self.run_length - 1) // self.run_length
        self.n_columns, self.n_coef = ridge.centres.shape[1], self.width * ridge.coef.shape[1]
        self.runs, self.mean_coef = self.indices(self.n_runs), self.doubles(self.n_coef)

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t k, _
        cdef double gap, total = 1e-300, before = self.ridge.penalties[chunk]
        self.chunk, self.fold = chunk, chunk // self.ridge.n_spans
        self.first = chunk % self.ridge.n_spans * self.width
        self.n_targets = min(self.width, self.out.shape[2] - self.first)
        self.coef, self.centre = &self.ridge.coef[chunk, 0, 0], &self.ridge.centres[chunk, 0]
        self.variance = &self.ridge.variances[self.fold, 0]
        for k in range(self.n_rows):
            total += self.weight(k)
        cdef double enough = self.tolerance**2 * self.centre_targets(total)
        self.centre_inputs(total, not before)
        for k in range(self.n_coef):  # the duals stay
            self.coef[k] *= before / self.penalty
        self.ridge.penalties[chunk] = self.penalty
        self.random = <uint64_t>min(self.penalty, 1e9)  # each penalty gets orders of its own
        for _ in range(self.max_passes):
            gap = self.sweep()
            if gap < 0:
                return -1
            if gap <= enough:
                break
        self.report()
        return 0

    cdef inline double weight(self, Py_ssize_t i) noexcept nogil:
        return self.ridge.weights[i] * (self.ridge.folds[i] != self.fold)

    cdef double centre_targets(self, double total) noexcept nogil:
        """Returns their sum of squares."""
        cdef Py_ssize_t i, j
        cdef double mean, squares = 0
        for j in range(self.first, self.first + self.n_targets):
            mean = 0
            for i in range(self.n_rows):
                mean += self.weight(i) * self.ridge.targets[i, j]
            self.mean[j - self.first] = mean = mean / total
            for i in range(self.n_rows):
                squares += self.weight(i) * (self.ridge.targets[i, j] - mean) ** 2
        return squares

    cdef void centre_inputs(self, double total, bint anew) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double share, scaled, squared, along
        cdef ds_sparse_row row
        for i in range(self.n_rows if anew else 0):
            row, share = self.ridge.row(i), self.weight(i) / total
            for k in range(row.size if share else 0):
                self.centre[row.column[k]] += share * row.value[k]
        self.centre_squared = 0
        for k in range(self.n_columns):
            self.centre_squared += self.centre[k] * self.centre[k] * self.variance[k]
        for i in range(self.n_rows if anew else 0):
            row, squared, along = self.ridge.row(i), 0, 0
            for k in range(row.size if self.weight(i) else 0):
                scaled = row.value[k] * self.variance[row.column[k]]
                squared += scaled * row.value[k]
                along += scaled * self.centre[row.column[k]]
            squared += self.centre_squared - 2 * along
            self.ridge.products[self.chunk, i, 0] = max(squared, 0)
            self.ridge.products[self.chunk, i, 1] = along

    cdef double sweep(self) noexcept nogil:
        """One pass over the rows, in a new order. Returns the gap that it met, or -1 if stopped."""
        cdef Py_ssize_t i, j, part
        cdef double gap = 0
        for i in range(self.n_runs):
            self.random = self.random * 6364136223846793005ULL + 1442695040888963407ULL
            j = (self.random >> 32) * (i + 1) >> 32
            self.runs[i] = self.runs[j] if j < i else 0
            self.runs[j] = i
        memset(self.mean_coef, 0, self.n_coef * sizeof(double))
        for part in range(SNAPSHOTS):
            for j in range(part * self.n_runs // SNAPSHOTS, (part + 1) * self.n_runs // SNAPSHOTS):
                j = self.runs[j] * self.run_length
                for i in range(j, min(j + self.run_length, self.n_rows)):
                    gap += self.ascend(i) if self.ridge.folds[i] != self.fold else 0
            if self.stopped():
                return -1
            if 2 * part >= SNAPSHOTS:
                for j in range(self.n_coef):
                    self.mean_coef[j] += self.coef[j] * (2.0 / SNAPSHOTS)
        return gap

    cdef inline double ascend(self, Py_ssize_t i) noexcept nogil:
        """Set one row's duals to their best values. Returns its part of the gap before."""
        cdef double[WIDEST] change
        cdef double* dual = &self.ridge.duals[self.chunk, i, 0]
        cdef double* at_centre = self.coef + self.width * self.n_columns
        cdef double* dual_sum = at_centre + self.width
        cdef const double* target = &self.ridge.targets[i, self.first]
        cdef double residual, squares = 0, noise = 1 / self.ridge.weights[i]
        cdef double shrink = 1 / self.penalty, along = self.ridge.products[self.chunk, i, 1]
        cdef double step = 1 / (shrink * self.ridge.products[self.chunk, i, 0] + noise)
        cdef Py_ssize_t j
        self.ridge.simd.sparse_dot(self.ridge.row(i), self.coef, change)
        for j in range(self.n_targets):  # the other lanes stay 0
            change[j] -= at_centre[j] + dual_sum[j] * (along - self.centre_squared)
            residual = target[j] - self.mean[j] - change[j] - noise * dual[j]
            squares += residual * residual
            dual[j] += step * residual
            change[j] = shrink * step * residual
            at_centre[j] += along * change[j]
            dual_sum[j] += change[j]
        self.ridge.simd.sparse_add(self.ridge.row(i), self.variance, change, self.coef)
        return self.ridge.weights[i] * squares

    cdef void report(self) noexcept nogil:
        cdef double[WIDEST] sums
        cdef double* coef = self.mean_coef
        cdef double* intercept = coef + self.width * self.n_columns  # it holds at_centre so far
        cdef const double* dual_sum = intercept + self.width
        cdef Py_ssize_t i, j
        for i in range(self.n_columns):
            for j in range(self.n_targets):
                coef[self.width * i + j] -= dual_sum[j] * self.variance[i] * self.centre[i]
        for j in range(self.n_targets):
            intercept[j] = self.mean[j] - intercept[j] + dual_sum[j] * self.centre_squared
        for i in range(self.n_columns + 1):
            for j in range(self.n_targets):
                self.out[self.fold, i, self.first + j] = coef[self.width * i + j]
        for i in range(self.n_rows):
            if self.ridge.folds[i] == self.fold:
                self.ridge.simd.sparse_dot(self.ridge.row(i), coef, sums)
                for j in range(self.n_targets):
                    self.held_out[i, self.first + j] = sums[j] + intercept[j]

"""Cross-validated ridge regressions on a sparse matrix, by dual coordinate ascent.

Shalev-Shwartz and Zhang (JMLR 2013) show that the passes it needs depend on the rows' lengths
beside the penalty, and not on their number. Conjugate gradients take several times as many on text.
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
    SNAPSHOTS = 16  # of a pass. Their mean is several times nearer the optimum than its end is.

# The intercept is one more input, with this share of a row's squared length. After each pass it
# takes over all that the other inputs do for the mean, so that in the end it has no penalty.
cdef double INTERCEPT_SHARE = 0.1


@cython.final
cdef class Ridge:
    """A ridge regression without each fold of the rows.

    Each minimises ``weights @ (X @ coef + intercept - targets)**2 + penalty / variances @ coef**2``
    over the rows of the other folds.

    Parameters
    ----------
    X : (N, D) SciPy sparse matrix
        The inputs.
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
    cdef double[:, :, ::1] coef, duals  # the last row of coef is the intercept
    cdef double[:, ::1] lengths  # of each row, squared, by the variances
    cdef double[:, ::1] sums  # of each input, weighted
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
        self.coef = np.zeros((n_chunks, n_columns + 1, self.simd.width))
        self.duals = np.zeros((n_chunks, n_rows, self.simd.width))
        self.lengths, self.sums = np.zeros((n_chunks, n_rows)), np.zeros((n_chunks, n_columns))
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
        coef = np.empty((self.variances.shape[0], self.coef.shape[1], self.targets.shape[1]))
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
    cdef Ridge ridge
    cdef double penalty, tolerance
    cdef Py_ssize_t max_passes, width, n_rows, n_coef, run_length, n_runs
    cdef double[:, :, ::1] out
    cdef double[:, ::1] held_out
    cdef int32_t* runs
    cdef double* mean_coef
    # Of the present chunk:
    cdef Py_ssize_t chunk, fold, first, n_targets
    cdef double* coef
    cdef double* intercept
    cdef double intercept_variance, total_weight
    cdef double[WIDEST] dual_sum  # 0 at the optimum
    cdef uint64_t random

    def __init__(self, Ridge ridge, penalty, tolerance, max_passes, out, held_out):
        self.ridge, self.out, self.held_out = ridge, out, held_out
        self.penalty, self.tolerance, self.max_passes = penalty, tolerance, max_passes
        self.width, self.n_rows = ridge.simd.width, ridge.targets.shape[0]
        self.run_length = min(1 + self.n_rows // 5000, LONGEST_RUN)
        self.n_runs = (self.n_rows + self.run_length - 1) // self.run_length
        self.n_coef = self.width * ridge.coef.shape[1]
        self.runs, self.mean_coef = self.indices(self.n_runs), self.doubles(self.n_coef)

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t _
        self.chunk, self.fold = chunk, chunk // self.ridge.n_spans
        self.first = chunk % self.ridge.n_spans * self.width
        self.n_targets = min(self.width, self.out.shape[2] - self.first)
        self.coef = &self.ridge.coef[chunk, 0, 0]
        self.intercept = self.coef + self.n_coef - self.width
        self.random = <uint64_t>self.penalty
        cdef double gap, enough = self.tolerance**2 * self.resume()
        for _ in range(self.max_passes):
            gap = self.sweep()
            if gap < 0:
                return -1
            if gap <= enough:
                break
        self.report()
        return 0

    cdef double resume(self) noexcept nogil:
        """Keep the duals, and bring the rest into line. Returns the targets' sum of squares."""
        cdef Py_ssize_t i, j, k, n_rows = 0
        cdef double[WIDEST] mean
        cdef double weight, total = 1e-300, length = 0, squares = 0
        cdef double before = self.ridge.penalties[self.chunk]
        cdef const double* variance = &self.ridge.variances[self.fold, 0]
        cdef double* sums = &self.ridge.sums[self.chunk, 0]
        cdef ds_sparse_row row
        memset(mean, 0, sizeof(mean))
        for i in range(self.n_rows):
            if self.ridge.folds[i] != self.fold:
                if not before:
                    row, weight = self.ridge.row(i), 0
                    for k in range(row.size):
                        weight += row.value[k] * row.value[k] * variance[row.column[k]]
                        sums[row.column[k]] += self.ridge.weights[i] * row.value[k]
                    self.ridge.lengths[self.chunk, i] = weight
                length += self.ridge.lengths[self.chunk, i]
                weight = self.ridge.weights[i]
                total, n_rows = total + weight, n_rows + 1
                for j in range(self.n_targets):
                    mean[j] += weight * self.ridge.targets[i, self.first + j]
        for j in range(self.n_targets):
            mean[j] /= total
            self.intercept[j] = self.intercept[j] - mean[j] if before else 0
        for k in range(self.n_coef):
            self.coef[k] *= before / self.penalty
        for j in range(self.n_targets):
            self.intercept[j] += mean[j]
        for i in range(self.n_rows):
            weight = self.ridge.weights[i] * (self.ridge.folds[i] != self.fold)
            for j in range(self.n_targets):
                squares += weight * (self.ridge.targets[i, self.first + j] - mean[j]) ** 2
        length /= max(n_rows, 1) * self.penalty
        self.intercept_variance = INTERCEPT_SHARE * length + 1 / total
        self.ridge.penalties[self.chunk], self.total_weight = self.penalty, total
        return squares

    cdef double sweep(self) noexcept nogil:
        """One pass over the rows, in a new order. Returns the gap that it met, or -1 if stopped."""
        cdef Py_ssize_t i, j, part
        cdef double[WIDEST] mean_sum
        cdef double share, gap = 0
        for i in range(self.n_runs):
            self.random = self.random * 6364136223846793005ULL + 1442695040888963407ULL
            j = (self.random >> 32) * (i + 1) >> 32
            self.runs[i] = self.runs[j] if j < i else 0
            self.runs[j] = i
        memset(self.dual_sum, 0, sizeof(self.dual_sum))
        memset(mean_sum, 0, sizeof(mean_sum))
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
                for j in range(self.n_targets):
                    mean_sum[j] += self.dual_sum[j] * (2.0 / SNAPSHOTS)
        self.centre(self.coef, self.dual_sum)
        self.centre(self.mean_coef, mean_sum)
        for i in range(self.n_rows):
            share = self.ridge.weights[i] * (self.ridge.folds[i] != self.fold) / self.total_weight
            for j in range(self.n_targets):
                self.ridge.duals[self.chunk, i, j] -= share * self.dual_sum[j]
        return gap

    cdef void centre(self, double* coef, const double* dual_sum) noexcept nogil:
        """Take away what the duals' mean stands for, and leave the mean prediction as it is."""
        cdef Py_ssize_t j, k
        cdef double mean, size, length = 0
        for k in range(self.ridge.sums.shape[1]):
            mean = self.ridge.sums[self.chunk, k] / self.total_weight
            size = mean * self.ridge.variances[self.fold, k] / self.penalty
            length += size * mean
            for j in range(self.n_targets):
                coef[self.width * k + j] -= size * dual_sum[j]
        for j in range(self.n_targets):
            coef[self.n_coef - self.width + j] += length * dual_sum[j]

    cdef inline double ascend(self, Py_ssize_t i) noexcept nogil:
        """Set one row's duals to their best values. Returns its part of the gap before."""
        cdef double[WIDEST] change
        cdef double* dual = &self.ridge.duals[self.chunk, i, 0]
        cdef const double* target = &self.ridge.targets[i, self.first]
        cdef double residual, squares = 0, noise = 1 / self.ridge.weights[i]
        cdef double shrink = 1 / self.penalty
        cdef double length = shrink * self.ridge.lengths[self.chunk, i] + self.intercept_variance
        cdef double step = 1 / (length + noise)
        cdef Py_ssize_t j
        self.ridge.simd.sparse_dot(self.ridge.row(i), self.coef, change)
        for j in range(self.n_targets):  # the other lanes stay 0
            residual = target[j] - change[j] - self.intercept[j] - noise * dual[j]
            squares += residual * residual
            dual[j] += step * residual
            self.dual_sum[j] += step * residual
            self.intercept[j] += self.intercept_variance * step * residual
            change[j] = shrink * step * residual
        self.ridge.simd.sparse_add(
            self.ridge.row(i), &self.ridge.variances[self.fold, 0], change, self.coef
        )
        return self.ridge.weights[i] * squares

    cdef void report(self) noexcept nogil:
        cdef double[WIDEST] sums
        cdef const double* intercept = self.mean_coef + self.n_coef - self.width
        cdef Py_ssize_t i, j
        for i in range(self.out.shape[1]):
            for j in range(self.n_targets):
                self.out[self.fold, i, self.first + j] = self.mean_coef[self.width * i + j]
        for i in range(self.n_rows):
            if self.ridge.folds[i] == self.fold:
                self.ridge.simd.sparse_dot(self.ridge.row(i), self.mean_coef, sums)
                for j in range(self.n_targets):
                    self.held_out[i, self.first + j] = sums[j] + intercept[j]

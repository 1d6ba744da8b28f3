"""Independent Poisson counts, with extra zeros if wanted."""

from math import lgamma

import numpy as np

from dialstat._core.checks import shaped
from dialstat.kernels.hmm._results import CountSums

from libc.math cimport INFINITY, exp, log, log1p
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from dialstat.kernels.hmm._arrays cimport bounded, cells
from dialstat.kernels.hmm._counts cimport largest_count, rule_for_counts, stirling
from dialstat.kernels.hmm._emissions cimport Emissions, Frames
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport ds_tile

cdef double NEVER = -1e250  # stands for a coefficient of -inf, which times 0 would be NaN
cdef double[256] LOG_FACTORIAL = [lgamma(n + 1) for n in range(256)]


cdef inline double log_factorial(int64_t count) noexcept nogil:
    return LOG_FACTORIAL[count] if count < 256 else stirling(count)


# The rows of a thread's tile of terms, in which a log-density is linear.
cdef enum:
    ONES
    FACTORIALS  # the sum of their logarithms
    COUNTS  # from here on, the three sets of rows of `split_counts`, and the counts as integers


cdef inline double* row_of_terms(Frames* frames, Py_ssize_t row) noexcept nogil:
    return <double*>frames.workspace + row * frames.tile.stride


cdef inline ds_tile rows_of_terms(Frames* frames, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    cdef double* row = row_of_terms(frames, first)
    return ds_tile(row, end - first, frames.tile.n_frames, frames.tile.stride)


cdef inline int64_t* integers(Frames* frames, Py_ssize_t feature) noexcept nogil:
    return <int64_t*>row_of_terms(frames, COUNTS + 3 * frames.tile.n_rows + feature)


cdef class Poissons(Emissions):
    """A Poisson distribution for each of K states and D features.

    Parameters
    ----------
    rates : array_like of shape (K, D)
        The means of the Poisson draws.
    zero_inflation : array_like of shape (K, D), optional
        The probability of a zero that is given in place of a Poisson draw.
    """

    cdef readonly object rates, zero_inflation
    cdef double* general  # each state's coefficients, from the row of factorials on
    cdef double* plain  # from the ones to the counts: enough with no gaps and no extra zeros
    cdef bint inflated, has_never

    def __init__(self, rates, zero_inflation=None):
        rates = bounded("rates", rates, (2,), 0, largest_count())
        if rates.size == 0:
            raise ValueError("rates is empty")
        if zero_inflation is None:
            zero_inflation = np.zeros(rates.shape)
        zero_inflation = bounded("zero_inflation", zero_inflation, (2,), 0, 1)
        shaped("zero_inflation", zero_inflation, rates.shape)
        self.rates, self.zero_inflation = rates, zero_inflation
        self.n_states, self.n_features = rates.shape
        cdef Py_ssize_t _, d, n = rates.size, dim = self.n_features
        cdef const double* rate = cells(rates, n)
        cdef const double* extra = cells(zero_inflation, n)
        cdef double* general = self.doubles(3 * n + self.n_states)
        cdef double* plain = self.doubles(n + 2 * self.n_states)
        self.general, self.plain = general, plain
        for _ in range(self.n_states):
            general[0], plain[0], plain[1] = -1, 0, -1
            for d in range(dim):
                general[1 + d] = plain[2 + d] = log(rate[d]) if rate[d] > 0 else NEVER
                general[1 + dim + d] = general[1 + 2 * dim + d] = -rate[d]
                plain[0] -= rate[d]
                if extra[d] > 0:
                    general[1 + dim + d] = log(extra[d] + (1 - extra[d]) * exp(-rate[d]))
                    general[1 + 2 * dim + d] += log1p(-extra[d]) if extra[d] < 1 else NEVER
                self.inflated |= extra[d] > 0
                self.has_never |= rate[d] == 0 or extra[d] == 1
            rate, extra = rate + dim, extra + dim
            general, plain = general + 1 + 3 * dim, plain + 2 + dim
        self.n_statistics, self.cost = 3 * n, dim + 0.05 * n

    def __reduce__(self):
        return Poissons, (self.rates, self.zero_inflation)

    def __repr__(self):
        return f"Poissons({self.n_states} states, {self.n_features} features)"

    cdef void* workspace(self, Buffers owner, Py_ssize_t stride) except NULL:
        cdef double* terms = owner.zeros((COUNTS + 4 * self.n_features) * stride)
        cdef Py_ssize_t t
        for t in range(stride):
            terms[ONES * stride + t] = 1
        return terms

    cdef Py_ssize_t scan(self, Frames* frames) noexcept nogil:
        cdef Py_ssize_t d, bad, stride = frames.tile.stride
        for d in range(self.n_features):
            bad = frames.simd.whole_numbers(
                frames.tile.value + d * stride, frames.tile.n_frames, largest_count(), 0, 0,
                integers(frames, d),
            )
            if bad >= 0:
                return d * stride + bad
        frames.simd.split_counts(&frames.tile, row_of_terms(frames, COUNTS))
        return -1

    cdef str rule(self, Py_ssize_t feature):
        return rule_for_counts()

    cdef void log_densities(self, Frames* frames, double* kept, ds_tile* out) noexcept nogil:
        cdef Py_ssize_t k, t, d, dim = self.n_features, n = out.n_frames
        cdef double* factorials = <double*>memset(
            row_of_terms(frames, FACTORIALS), 0, n * sizeof(double)
        )
        cdef const int64_t* counts
        cdef ds_tile terms
        for d in range(dim):
            counts = integers(frames, d)
            for t in range(n):
                factorials[t] += log_factorial(counts[t])
        if frames.has_gaps or self.inflated:
            terms = rows_of_terms(frames, FACTORIALS, COUNTS + 3 * dim)
            frames.simd.tile_product(self.general, &terms, out)
        else:
            terms = rows_of_terms(frames, ONES, COUNTS + dim)
            frames.simd.tile_product(self.plain, &terms, out)
        for k in range(self.n_states if self.has_never else 0):
            for t in range(k * out.stride, k * out.stride + n):
                if out.value[t] < NEVER / 2:
                    out.value[t] = -INFINITY

    cdef void add_statistics(
        self, Frames* frames, const double* kept, const ds_tile* beliefs, double* sums
    ) noexcept nogil:
        cdef ds_tile terms = rows_of_terms(frames, COUNTS, COUNTS + 3 * self.n_features)
        frames.simd.add_dots(beliefs, &terms, sums, terms.n_rows)

    cdef unpack(self, const double* sums):
        found = np.empty((self.n_states, 3, self.n_features))
        memcpy(cells(found, self.n_statistics), sums, self.n_statistics * sizeof(double))
        return CountSums(found[:, 1] + found[:, 2], found[:, 1], found[:, 0])

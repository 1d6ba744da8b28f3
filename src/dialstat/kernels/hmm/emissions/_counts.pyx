"""Counts in each state: Poisson, with or without extra zeros, and negative binomial."""

from math import lgamma

import numpy as np

from dialstat._core.checks import shaped
from dialstat.kernels.hmm._results import CountSums, NegativeBinomialSums

from libc.math cimport INFINITY, exp, log, log1p
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from dialstat.kernels.hmm._arrays cimport bounded, cells
from dialstat.kernels.hmm.emissions._base cimport Emissions, Frames
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport ds_tile

cdef double NEVER = -1e250  # stands for a coefficient of -inf, which times 0 would be NaN
cdef double[256] LOG_FACTORIAL = [lgamma(n + 1) for n in range(256)]
cdef double LARGEST_COUNT = 1e12  # past it, rounding leaves nothing of a log-probability's digits
cdef str RULE = f"counts must be whole numbers from 0 to {LARGEST_COUNT:g}"

cdef enum:
    TABLED = 128  # the greatest count that is looked up
    MISSING = TABLED + 1  # its entries are 0


cdef inline double stirling(double n) noexcept nogil:
    """The logarithm of n!, for any n over 100. C's lgamma is slower, and writes to a global."""
    return (n + 0.5) * log(n) - n + 0.9189385332046727 + (1.0 / 12 - 1 / (360 * n * n)) / n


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
        rates = bounded("rates", rates, (2,), 0, LARGEST_COUNT)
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
                frames.tile.value + d * stride, frames.tile.n_frames, LARGEST_COUNT, 0, 0,
                integers(frames, d),
            )
            if bad >= 0:
                return d * stride + bad
        frames.simd.split_counts(&frames.tile, row_of_terms(frames, COUNTS))
        return -1

    cdef str rule(self, Py_ssize_t feature):
        return RULE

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


cdef struct Distribution:
    double size
    double constant, slope  # of the log-probability, less its two log-gammas of the count
    double log_probability[MISSING + 1]
    double digamma[MISSING + 1]  # ψ(count + size) − ψ(size)
    double trigamma[MISSING + 1]  # ψ′(size) − ψ′(count + size)


cdef int tabulate(Distribution* own, double mean, double size) except -1:
    cdef double chance = mean / (mean + size), inverse
    cdef Py_ssize_t n
    own.size, own.slope = size, -log1p(size / mean) if mean > 0 else -INFINITY
    own.log_probability[0] = -size * log1p(mean / size)
    own.constant = own.log_probability[0] - <double>lgamma(size)
    own.digamma[0] = own.trigamma[0] = 0
    own.log_probability[MISSING] = own.digamma[MISSING] = own.trigamma[MISSING] = 0
    for n in range(TABLED):
        inverse = 1 / (size + n)
        own.log_probability[n + 1] = own.log_probability[n] + log(chance * (size + n) / (n + 1))
        own.digamma[n + 1] = own.digamma[n] + inverse
        own.trigamma[n + 1] = own.trigamma[n] + inverse * inverse
    return 0


cdef inline double digamma_less_log(double x) noexcept nogil:
    cdef double z = 1 / x
    return -z * (0.5 + z * (1.0 / 12 - z * z / 120))


cdef inline double trigamma(double x) noexcept nogil:
    cdef double z = 1 / x
    return z * (1 + z * (0.5 + z * (1.0 / 6 - z * z / 30)))


cdef inline int64_t* places(Frames* frames, Py_ssize_t feature) noexcept nogil:
    """Each frame's place in the tables, or -1 if its count is past them."""
    return <int64_t*>frames.workspace + feature * frames.tile.stride


cdef class NegativeBinomials(Emissions):
    """A negative-binomial distribution for each of K states and D features.

    Parameters
    ----------
    means : array_like of shape (K, D)
        The expected counts.
    sizes : array_like of shape (K, D)
        From 1e-6 to 1e6. The variance is mean + mean² / size, so a large size is nearly Poisson.
    """

    cdef readonly object means, sizes
    cdef Distribution* each

    def __init__(self, means, sizes):
        means = bounded("means", means, (2,), 0, LARGEST_COUNT)
        if means.size == 0:
            raise ValueError("means is empty")
        sizes = bounded("sizes", sizes, (2,), 1e-6, 1e6)
        shaped("sizes", sizes, means.shape)
        self.means, self.sizes = means, sizes
        self.n_states, self.n_features = means.shape
        cdef Py_ssize_t i, n = means.size
        cdef const double* mean = cells(means, n)
        cdef const double* size = cells(sizes, n)
        self.each = <Distribution*>self.reserve(n * sizeof(Distribution))
        for i in range(n):
            tabulate(self.each + i, mean[i], size[i])
        self.n_statistics, self.cost = 4 * n, self.n_features + 2 * n

    def __reduce__(self):
        return NegativeBinomials, (self.means, self.sizes)

    def __repr__(self):
        return f"NegativeBinomials({self.n_states} states, {self.n_features} features)"

    cdef void* workspace(self, Buffers owner, Py_ssize_t stride) except NULL:
        return owner.zeros(self.n_features * stride)

    cdef Py_ssize_t scan(self, Frames* frames) noexcept nogil:
        cdef Py_ssize_t d, t, bad, n = frames.tile.n_frames, stride = frames.tile.stride
        cdef const double* counts
        cdef int64_t* place
        for d in range(self.n_features):
            counts, place = frames.tile.value + d * stride, places(frames, d)
            bad = frames.simd.whole_numbers(counts, n, LARGEST_COUNT, 0, MISSING, place)
            if bad >= 0:
                return d * stride + bad
            for t in range(n):
                if counts[t] > <double>TABLED:
                    place[t] = -1
        return -1

    cdef str rule(self, Py_ssize_t feature):
        return RULE

    cdef void log_densities(self, Frames* frames, double* kept, ds_tile* out) noexcept nogil:
        cdef Py_ssize_t k, t, d
        cdef const Distribution* own
        cdef double count, log_factorial
        cdef int64_t place
        for k in range(self.n_states):
            memset(out.value + k * out.stride, 0, out.n_frames * sizeof(double))
        for d in range(self.n_features):
            for t in range(out.n_frames):
                place = places(frames, d)[t]
                if place >= 0:
                    for k in range(self.n_states):
                        own = self.each + k * self.n_features + d
                        out.value[k * out.stride + t] += own.log_probability[place]
                    continue
                count = frames.tile.value[d * frames.tile.stride + t]
                log_factorial = stirling(count)
                for k in range(self.n_states):
                    own = self.each + k * self.n_features + d
                    out.value[k * out.stride + t] += (
                        stirling(count + own.size - 1) - log_factorial
                        + own.constant + count * own.slope
                    )

    cdef void add_statistics(
        self, Frames* frames, const double* kept, const ds_tile* beliefs, double* sums
    ) noexcept nogil:
        cdef Py_ssize_t k, d
        for k in range(self.n_states):
            for d in range(self.n_features):
                add_column(
                    self.each + k * self.n_features + d, frames, d,
                    beliefs.value + k * beliefs.stride, sums + 4 * (k * self.n_features + d),
                )

    cdef unpack(self, const double* sums):
        found = np.empty((self.n_states, self.n_features, 4))
        memcpy(cells(found, self.n_statistics), sums, self.n_statistics * sizeof(double))
        return NegativeBinomialSums(*found.transpose(2, 0, 1))


cdef void add_column(
    const Distribution* own, Frames* frames, Py_ssize_t feature, const double* belief, double* sums
) noexcept nogil:
    cdef const double* counts = frames.tile.value + feature * frames.tile.stride
    cdef const int64_t* place = places(frames, feature)
    cdef double seen = 0, total = 0, digammas = 0, trigammas = 0, x
    cdef double last = own.size + <double>TABLED  # from where the series take over
    cdef double first_rest = own.digamma[<int>TABLED] - digamma_less_log(last)
    cdef double second_rest = own.trigamma[<int>TABLED] + trigamma(last)
    cdef Py_ssize_t t
    for t in range(frames.tile.n_frames):
        if place[t] == MISSING:
            continue
        seen += belief[t]
        total += belief[t] * counts[t]
        if place[t] >= 0:
            digammas += belief[t] * own.digamma[place[t]]
            trigammas += belief[t] * own.trigamma[place[t]]
        else:
            x = counts[t] + own.size
            digammas += belief[t] * (
                first_rest + log1p((counts[t] - <double>TABLED) / last) + digamma_less_log(x)
            )
            trigammas += belief[t] * (second_rest - trigamma(x))
    sums[0] += seen
    sums[1] += total
    sums[2] += digammas
    sums[3] += trigammas

"""Independent categorical features."""

import numpy as np

from dialstat._core.checks import count, shaped

from libc.math cimport log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from dialstat.kernels.hmm._arrays cimport cells, stochastic
from dialstat.kernels.hmm.emissions._base cimport Emissions, Frames
from dialstat.kernels.runtime.buffers cimport Buffers, round_up
from dialstat.kernels.runtime.csrc cimport DS_LANES, DS_LOG, DS_SCALED, ds_codes, ds_tile

# The product of more probabilities may be too small for the scaled recursions.
cdef Py_ssize_t MOST_FACTORS = 16


cdef class Categoricals(Emissions):
    """A categorical distribution for each of K states and D features, whose values count from 0.

    Its statistics are the expected counts, laid out as the probabilities.

    Parameters
    ----------
    probabilities : iterable of array_like
        A table for each feature, with a row for each state and a column for each category.
    """

    cdef readonly list probabilities
    cdef int32_t* first  # each feature's first row in the table; the last row is for NaN
    cdef double* table  # a padded row of the states' probabilities for each category
    cdef double* log_table
    cdef Py_ssize_t width

    def __init__(self, probabilities):
        tables = [stochastic("probabilities", table, (2,)) for table in probabilities]
        cdef Py_ssize_t dim = count("the number of features", len(tables)), n = len(tables[0])
        cdef Py_ssize_t d, k, c, at, size, width = round_up(n, DS_LANES)
        cdef const double* chance
        self.first = self.indices(dim + 1)
        self.first[0] = 0
        for d in range(dim):
            size = tables[d].shape[1]
            shaped("probabilities", tables[d], (n, size))
            self.first[d + 1] = count("the number of categories", self.first[d] + size)
        self.n_statistics = (self.first[dim] + 1) * width
        self.table, self.log_table = self.zeros(self.n_statistics), self.zeros(self.n_statistics)
        for k in range(n):
            self.table[self.first[dim] * width + k] = 1
        for d in range(dim):
            size = self.first[d + 1] - self.first[d]
            chance = cells(tables[d], n * size)
            for k in range(n):
                for c in range(size):
                    at = (self.first[d] + c) * width + k
                    self.table[at] = chance[k * size + c]
                    self.log_table[at] = log(self.table[at])
        self.probabilities, self.n_states, self.n_features, self.width = tables, n, dim, width
        self.cost = dim * (1 + 0.05 * width) + 0.2 * width

    def __reduce__(self):
        return Categoricals, (self.probabilities,)

    def __repr__(self):
        return f"Categoricals({self.n_states} states, {self.n_features} features)"

    cdef void* workspace(self, Buffers owner, Py_ssize_t stride) except NULL:
        cdef ds_codes* codes = <ds_codes*>owner.reserve(sizeof(ds_codes))
        codes.code = <int64_t*>owner.reserve(self.n_features * stride * sizeof(int64_t))
        codes.n_features, codes.stride = self.n_features, stride
        return codes

    cdef Py_ssize_t scan(self, Frames* frames) noexcept nogil:
        cdef Py_ssize_t d, bad, stride = frames.tile.stride
        for d in range(self.n_features):
            bad = frames.simd.whole_numbers(
                frames.tile.value + d * stride, frames.tile.n_frames,
                self.first[d + 1] - self.first[d] - 1, self.first[d], self.first[self.n_features],
                (<ds_codes*>frames.workspace).code + d * stride,
            )
            if bad >= 0:
                return d * stride + bad
        return -1

    cdef str rule(self, Py_ssize_t feature):
        most = self.first[feature + 1] - self.first[feature] - 1
        return f"categories must be whole numbers from 0 to {most}"

    cdef void log_densities(self, Frames* frames, double* kept, ds_tile* out) noexcept nogil:
        frames.simd.look_up(DS_LOG, <ds_codes*>frames.workspace, self.log_table, self.width, out)

    cdef void densities(
        self, Frames* frames, double* kept, ds_tile* out, double* shift
    ) noexcept nogil:
        if self.n_features > MOST_FACTORS:
            Emissions.densities(self, frames, kept, out, shift)
        else:
            frames.simd.look_up(DS_SCALED, <ds_codes*>frames.workspace, self.table, self.width, out)
            memset(shift, 0, out.n_frames * sizeof(double))

    cdef void add_statistics(
        self, Frames* frames, const double* kept, const ds_tile* beliefs, double* sums
    ) noexcept nogil:
        frames.simd.tally(<ds_codes*>frames.workspace, beliefs, sums, self.width)

    cdef unpack(self, const double* sums):
        cdef Py_ssize_t d
        found = np.empty((self.n_statistics // self.width, self.width))
        memcpy(cells(found, self.n_statistics), sums, self.n_statistics * sizeof(double))
        return [
            found[self.first[d]:self.first[d + 1], :self.n_states].T for d in range(self.n_features)
        ]

"""Each pair of features' histogram, summed so that any two splits' cells take four look-ups."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from dialstat.kernels.runtime.threads cimport Worker, run


@cython.final
@cython.internal
cdef class Pairs(Worker):
    """A chunk is one feature's pairs with itself and with the later ones."""

    cdef const uint8_t[:, ::1] bins
    cdef const double[:, ::1] leads
    cdef const int32_t[::1] sizes, starts, first, end
    cdef double[:, ::1] values, unsplit
    cdef int32_t[:, ::1] best
    cdef Py_ssize_t n_leads
    cdef double* table  # [i, j, lead] sums over the rows whose two bins are under i and under j
    cdef double* side  # [j, lead] the same for the rows on one side of a split

    cdef int work(self, Py_ssize_t f) noexcept nogil:
        cdef Py_ssize_t g, stride
        for g in range(f, self.bins.shape[0]):
            if self.stopped():
                return -1
            if self.starts[f] < self.starts[f + 1] and self.starts[g] < self.starts[g + 1]:
                stride = (self.sizes[g] + 1) * self.n_leads
                self.tabulate(f, g, stride)
                self.try_splits(f, g, stride, self.n_leads)
                if f != g:
                    self.try_splits(g, f, self.n_leads, stride)
        return 0

    cdef void tabulate(self, Py_ssize_t f, Py_ssize_t g, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t i, k, n = self.bins.shape[1], width = self.n_leads
        cdef const uint8_t* down = &self.bins[f, 0]
        cdef const uint8_t* across = &self.bins[g, 0]
        cdef const double* leads = &self.leads[0, 0]
        cdef double* cells = self.table + stride + width
        cdef double* cell
        memset(self.table, 0, (self.sizes[f] + 1) * stride * sizeof(double))
        if width == 1:  # two actions
            for i in range(n):
                cells[down[i] * stride + across[i]] += leads[i]
        else:
            for i in range(n):
                cell = cells + down[i] * stride + across[i] * width
                for k in range(width):
                    cell[k] += leads[i * width + k]
        for i in range(1, self.sizes[f] + 1):
            cell = self.table + i * stride
            for k in range(width, stride):
                cell[k] += cell[k - width]
            for k in range(stride):
                cell[k] += cell[k - stride]

    cdef void try_splits(
        self, Py_ssize_t f, Py_ssize_t g, Py_ssize_t f_stride, Py_ssize_t g_stride
    ) noexcept nogil:
        """Each split of `f` as the root, with each of `g` below it."""
        cdef Py_ssize_t root, outside, j, k, width = self.n_leads
        cdef const double* cell
        cdef double inside
        for root in range(self.starts[f], self.starts[f + 1]):
            for outside in range(2):
                for j in range(self.sizes[g] + 1):
                    for k in range(width):
                        cell = self.table + j * g_stride + k
                        inside = cell[self.end[root] * f_stride] - cell[self.first[root] * f_stride]
                        self.side[j * width + k] = (
                            cell[self.sizes[f] * f_stride] - inside if outside else inside
                        )
                if f == g:
                    for k in range(self.sizes[g] * width, (self.sizes[g] + 1) * width):
                        self.unsplit[root, outside] = max(self.unsplit[root, outside], self.side[k])
                self.split_side(g, &self.values[root, outside], &self.best[root, outside])

    cdef inline void split_side(self, Py_ssize_t g, double* value, int32_t* best) noexcept nogil:
        cdef Py_ssize_t split, k, width = self.n_leads
        cdef const double* whole = self.side + self.sizes[g] * width
        cdef double part, inside, outside, most = value[0]
        for split in range(self.starts[g], self.starts[g + 1]):
            inside = outside = 0
            for k in range(width):
                part = (
                    self.side[self.end[split] * width + k]
                    - self.side[self.first[split] * width + k]
                )
                inside, outside = max(inside, part), max(outside, whole[k] - part)
            if inside + outside > most or (inside + outside == most and split < best[0]):
                most, best[0] = inside + outside, split
        value[0] = most


def search(bins, leads, sizes, starts, first, end, n_threads):
    """`starts` has the first split of each feature, and `sizes` its number of bins."""
    cdef Py_ssize_t n_splits = len(first), width = leads.shape[1], longest = sizes.max() + 1
    found, unsplit = [], np.zeros((n_splits, 2))

    def make_worker():
        cdef Pairs worker = Pairs()
        found.append((np.full((n_splits, 2), -1.0), np.zeros((n_splits, 2), np.int32)))
        worker.bins, worker.leads, worker.sizes, worker.n_leads = bins, leads, sizes, width
        worker.starts, worker.first, worker.end, worker.unsplit = starts, first, end, unsplit
        worker.values, worker.best = found[len(found) - 1]
        worker.table = worker.doubles(longest * longest * width + 1)
        worker.side = worker.doubles(longest * width + 1)
        return worker

    run(make_worker, len(bins), (len(bins) * bins.size + 4.0 * n_splits**2) * width, n_threads)
    values, best = map(np.array, zip(*found))
    most = values.max(axis=0)
    return most, np.where(values == most, best, n_splits).min(axis=0).astype(np.int32), unsplit

"""Student's t distributions: Gaussians whose precision varies from row to row."""

from math import lgamma

import numpy as np

from dialstat._core.checks import numbers, real
from dialstat.kernels.hmm._results import StudentMoments

from libc.math cimport log
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from dialstat.kernels.hmm._arrays cimport cells
from dialstat.kernels.hmm._emissions cimport Frames
from dialstat.kernels.hmm._gaps cimport fill_gaps
from dialstat.kernels.hmm._gaussians cimport Workspace
from dialstat.kernels.hmm._mixtures cimport Mixtures
from dialstat.kernels.runtime.buffers cimport round_up
from dialstat.kernels.runtime.csrc cimport DS_LANES, ds_tile


cdef class Students(Mixtures):
    """K multivariate t distributions, held as mixtures of one component.

    Parameters
    ----------
    locations : array_like of shape (K, D)
        The centres.
    scales : array_like of shape (K, D), or (K, D, D)
        The squared scales, or the scale matrices.
    dof : float
        The degrees of freedom.
    """

    cdef readonly double dof
    cdef double* excess  # of the log-density at the centre over a Gaussian's, by values seen

    def __init__(self, locations, scales, dof):
        locations, scales = numbers("locations", locations, 2), numbers("scales", scales, 2, 3)
        super().__init__(np.ones((len(locations), 1)), locations[:, None], scales[:, None])
        self.dof, self.excess = real("dof", dof, 0.1, 1e6), self.doubles(self.n_features + 1)
        cdef Py_ssize_t seen
        for seen in range(self.n_features + 1):
            self.excess[seen] = (
                lgamma((self.dof + seen) / 2) - lgamma(self.dof / 2) - seen * log(self.dof / 2) / 2
            )
        self.n_kept, self.cost = self.n_states, self.cost + self.n_states
        self.n_statistics += round_up(self.n_states, DS_LANES)

    def __reduce__(self):
        return Students, (self.means[:, 0], self.covariances[:, 0], self.dof)

    def __repr__(self):
        return f"Students({self.n_states} states, {self.n_features} features, dof={self.dof:g})"

    cdef void log_densities(self, Frames* frames, double* precisions, ds_tile* out) noexcept nogil:
        cdef Workspace* space = <Workspace*>frames.workspace
        cdef Py_ssize_t k, t, n = out.n_frames, dim = self.n_features
        cdef const int32_t* gaps = space.gap_start
        cdef double* row
        cdef double* shape
        cdef double constant
        for k in range(self.n_states):
            row, shape = out.value + k * out.stride, precisions + k * out.stride
            for t in range(round_up(n, DS_LANES)):
                shape[t] = (self.dof + dim) / 2
            if frames.has_gaps:
                fill_gaps(self.gaussians, frames, k, NULL, NULL)
                for t in range(n):
                    shape[t] -= 0.5 * (gaps[t + 1] - gaps[t])
            self.gaussians.log_density(frames, k, 0, row)
            frames.simd.log_student(n, self.dof, shape, row)
            constant = self.gaussians.constant[k] + (0 if frames.has_gaps else self.excess[dim])
            for t in range(n):
                row[t] += constant
            for t in range(n if frames.has_gaps else 0):
                row[t] += space.correction[t] + self.excess[dim - gaps[t + 1] + gaps[t]]

    cdef void add_statistics(
        self, Frames* frames, const double* precisions, const ds_tile* beliefs, double* sums
    ) noexcept nogil:
        cdef Py_ssize_t k, t
        cdef double* weight = (<Workspace*>frames.workspace).weight
        cdef const double* belief
        cdef double total
        for k in range(self.n_states):
            belief, total = beliefs.value + k * beliefs.stride, 0
            for t in range(round_up(beliefs.n_frames, frames.simd.width)):
                weight[t] = belief[t] * precisions[k * beliefs.stride + t]
                total += belief[t]
            sums[self.n_states * self.gaussians.moment_size + k] += total
            if frames.has_gaps:
                fill_gaps(self.gaussians, frames, k, belief, sums)
            self.gaussians.add_moments(frames, k, weight, sums)

    cdef unpack(self, const double* sums):
        rows = np.empty((self.n_states, 1))
        memcpy(
            cells(rows, self.n_states), sums + self.n_states * self.gaussians.moment_size,
            self.n_states * sizeof(double),
        )
        return StudentMoments(*self.gaussians.unpack(sums, (self.n_states, 1)), rows)

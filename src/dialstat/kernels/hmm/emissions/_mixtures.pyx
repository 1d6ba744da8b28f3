"""Gaussian mixtures, and Student's t: a Gaussian whose precision varies from row to row."""

from math import lgamma

import numpy as np

from dialstat._core.checks import numbers, real
from dialstat.kernels.hmm._results import Moments, StudentMoments

from libc.float cimport DBL_EPSILON
from libc.math cimport log
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from dialstat.kernels.hmm._arrays cimport (
    Values,
    bounded,
    cells,
    floats,
    new_floats,
    of_shape,
    stochastic,
)
from dialstat.kernels.hmm.emissions._base cimport Frames
from dialstat.kernels.hmm.emissions._gaussians cimport Workspace, fill_gaps, find_gaps
from dialstat.kernels.runtime.buffers cimport Buffers, round_up
from dialstat.kernels.runtime.csrc cimport DS_LANES, ds_tile

# The weight of a component's last parameters, which thus stand if it gets no data.
cdef double INERTIA = 1e-12


cdef const double* without_negligible(
    const double* weights, Py_ssize_t n, double* out
) noexcept nogil:
    """Zero the weights that the largest would round away, so that their frames can be skipped."""
    cdef Py_ssize_t t
    cdef double least = 0
    for t in range(n):
        least = max(least, weights[t] * (DBL_EPSILON / 2))
    for t in range(n):
        out[t] = weights[t] if weights[t] >= least else 0
    return out


cdef const double* read(name, values, Py_ssize_t n, list held) except NULL:
    """The address of n numbers, which `held` keeps alive."""
    cdef Values found
    held.append(floats(name, values, (), &found))
    if found.size != n:
        raise ValueError(f"{name} must have {n} values, but has {found.size}")
    return found.first


cdef class Mixtures(Emissions):
    """K mixtures of M Gaussians in D dimensions, checked and factorised once.

    Parameters
    ----------
    weights : array_like of shape (K, M)
        Each component's share in its state's mixture.
    means : array_like of shape (K, M, D)
        The centres.
    covariances : array_like of shape (K, M, D), or (K, M, D, D)
        The variances, or the full matrices.
    """

    def __init__(self, weights, means, covariances):
        cdef Values shares, centres, spreads
        weights = stochastic("weights", weights, (2,), &shares)
        means = bounded("means", means, (3,), -1e150, 1e150, &centres)
        covariances = bounded("covariances", covariances, (3, 4), -1e305, 1e305, &spreads)
        shape = (shares.shape[0], shares.shape[1], centres.shape[2])
        of_shape("means", means, shape)
        of_shape("covariances", covariances, shape if spreads.ndim == 3 else shape + shape[2:])
        cdef Gaussians gaussians = Gaussians()
        gaussians.read(&centres, &spreads)
        cdef Py_ssize_t c
        for c in range(gaussians.n):
            gaussians.constant[c] += log(shares.first[c])
        self.weights, self.means, self.covariances = weights, means, covariances
        self.n_states, self.n_mix, self.n_features = shape
        self.gaussians, self.full, self.cost = gaussians, gaussians.full, gaussians.cost
        self.n_statistics = gaussians.n * gaussians.moment_size
        self.n_kept, self.least_frames = gaussians.n * (self.n_mix > 1), 256 * self.full

    def __reduce__(self):
        return Mixtures, (self.weights, self.means, self.covariances)

    def __repr__(self):
        return (
            f"Mixtures({self.n_states} states, {self.n_mix} components, "
            f"{self.n_features} features, {'full' if self.full else 'diagonal'})"
        )

    cdef void* workspace(self, Buffers owner, Py_ssize_t stride) except NULL:
        return self.gaussians.workspace(owner, stride)

    cdef Py_ssize_t scan(self, Frames* frames) noexcept nogil:
        if frames.has_gaps:
            find_gaps(self.gaussians, frames)
        return -1

    cdef void log_densities(self, Frames* frames, double* shares, ds_tile* out) noexcept nogil:
        """Keeps each component's share in its state's density."""
        cdef Py_ssize_t k, m, c, t, n_mix = self.n_mix, stride = out.stride
        cdef ds_tile components = ds_tile(NULL, n_mix, out.n_frames, stride)
        cdef double* row
        for k in range(self.n_states):
            components.value = (shares if n_mix > 1 else out.value) + k * n_mix * stride
            for m in range(n_mix):
                c, row = k * n_mix + m, components.value + m * stride
                if frames.has_gaps:
                    fill_gaps(self.gaussians, frames, c, NULL, NULL)
                self.gaussians.log_density(frames, c, self.gaussians.constant[c], row)
                for t in range(out.n_frames if frames.has_gaps else 0):
                    row[t] += (<Workspace*>frames.workspace).correction[t]
            if n_mix > 1:
                frames.simd.mix(&components, out.value + k * stride)

    cdef void add_statistics(
        self, Frames* frames, const double* shares, const ds_tile* beliefs, double* sums
    ) noexcept nogil:
        cdef Py_ssize_t c, t, stride = beliefs.stride
        cdef double* shared = (<Workspace*>frames.workspace).weight
        cdef const double* weight
        for c in range(self.gaussians.n):
            weight = beliefs.value + c // self.n_mix * stride
            if self.n_mix > 1:
                for t in range(round_up(beliefs.n_frames, frames.simd.width)):
                    shared[t] = weight[t] * shares[c * stride + t]
                weight = shared
            if self.full:
                weight = without_negligible(weight, beliefs.n_frames, shared)
            if frames.has_gaps:
                fill_gaps(self.gaussians, frames, c, weight, sums)
            self.gaussians.add_moments(frames, c, weight, sums)

    cdef unpack(self, const double* sums):
        return Moments(*self.gaussians.unpack(sums, (self.n_states, self.n_mix)))

    def estimates(self, moments, prior_covariance=None, double prior_weight=0):
        """Find each component's likeliest mean and covariance.

        Parameters
        ----------
        moments : Moments
            Sums about these mixtures' means.
        prior_covariance : array_like, optional
            Shaped as one component's covariance.
        prior_weight : float
            The rows of every component that the prior counts as.

        Returns
        -------
        means, covariances : ndarray
            Shaped as these mixtures' own.
        weights : ndarray of shape (K, M)
            The weight behind each covariance.
        """
        # This is compiled for the reason that `_arrays` gives.
        cdef Py_ssize_t n = self.n_states * self.n_mix, dim = self.n_features, c, i, j, k
        cdef Py_ssize_t width = dim if self.full else 1, size = dim * width
        cdef double* mean
        cdef double* covariance
        cdef double* weight
        means = new_floats(self.means.shape, n * dim, &mean)
        covariances = new_floats(self.covariances.shape, n * size, &covariance)
        weights = new_floats(self.weights.shape, n, &weight)
        held = []
        cdef const double* before = cells(self.covariances, n * size)
        cdef const double* count = read("count", moments.count, n, held)
        cdef const double* first = read("first", moments.first, n * dim, held)
        cdef const double* second = read("second", moments.second, n * size, held)
        cdef const double* prior = NULL
        if prior_covariance is not None:
            prior = read("prior_covariance", prior_covariance, size, held)
        cdef double own, pull, scatter
        cdef double* shift
        for c in range(n):
            own, shift = count[c] + INERTIA, mean + c * dim
            weight[c] = own if prior == NULL else own + prior_weight
            for i in range(dim):
                shift[i] = first[c * dim + i] / own
            for i in range(dim):
                pull = (own + INERTIA) * shift[i]
                for j in range(width):
                    k = c * size + i * width + j
                    scatter = second[k] + INERTIA * before[k] - pull * shift[j if self.full else i]
                    if prior != NULL:
                        scatter += prior_weight * prior[i * width + j]
                    covariance[k] = scatter / weight[c]
            for i in range(dim):
                shift[i] += self.gaussians.mean[c * dim + i]
        return means, covariances, weights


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

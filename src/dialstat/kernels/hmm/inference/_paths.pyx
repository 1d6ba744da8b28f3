"""Paths drawn from the posterior, given the forward variables."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int32_t

from dialstat.kernels.hmm._arrays cimport partition
from dialstat.kernels.runtime.buffers cimport Buffers

cdef Py_ssize_t WORK_BETWEEN_SIGNALS = 1 << 20


def sample_backward(chain, const double[:, ::1] log_alpha, lengths, const double[:, ::1] uniforms):
    """Each row of `log_alpha` may be off by a constant."""
    cdef Py_ssize_t n = log_alpha.shape[1], t = len(log_alpha), n_draws = len(uniforms)
    cdef Buffers owner = Buffers()
    cdef Py_ssize_t s
    cdef const Py_ssize_t* offset = partition(lengths, t, owner, &s)
    # The last row stands for the end of a sequence.
    cdef const double[:, ::1] entering = np.vstack([chain.transitions[0].T, np.ones(n)]).copy()
    paths = np.empty((n_draws, t), np.int32)
    cdef int32_t[:, ::1] path = paths
    cdef double[::1] alpha = np.empty(n), sums = np.empty(n)
    cdef Py_ssize_t stop, draw, i, later, state
    cdef double level
    while t > 0:
        PyErr_CheckSignals()
        stop = max(0, t - 1 - WORK_BETWEEN_SIGNALS // (n * n_draws))
        with nogil:
            while t > stop:
                s -= t == offset[s]
                t -= 1
                exponentiate(&log_alpha[t, 0], n, &alpha[0])
                for draw in range(n_draws):
                    later = n if t + 1 == offset[s + 1] else path[draw, t + 1]
                    accumulate(&log_alpha[t, 0], &alpha[0], &entering[later, 0], n, &sums[0])
                    state, level = 0, uniforms[draw, t] * sums[n - 1]
                    for i in range(n - 1):
                        state += sums[i] <= level
                    path[draw, t] = state
    return paths


cdef void exponentiate(const double* logs, Py_ssize_t n, double* out) noexcept nogil:
    """Scaled so that the largest is 1."""
    cdef Py_ssize_t i
    cdef double largest = -INFINITY
    for i in range(n):
        largest = max(largest, logs[i])
    for i in range(n):
        out[i] = exp(logs[i] - largest)


cdef inline void accumulate(
    const double* log_alpha, const double* alpha, const double* step, Py_ssize_t n, double* sums
) noexcept nogil:
    """Running sums of alpha times the step, by way of logarithms if they would underflow."""
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(n):
        total += alpha[i] * step[i]
        sums[i] = total
    if total < 1e-250:
        for i in range(n):
            sums[i] = log_alpha[i] + log(step[i])
        exponentiate(sums, n, sums)
        for i in range(1, n):
            sums[i] += sums[i - 1]

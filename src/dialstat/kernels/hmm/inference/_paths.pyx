"""Paths drawn from the posterior, given the forward variables."""

import numpy as np

from dialstat.kernels.hmm.inference._logits import LogitChain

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
    cdef bint by_row = isinstance(chain, LogitChain)
    cdef const double[:, :, ::1] entering = transposed(chain.transitions)
    paths = np.empty((n_draws, t), np.int32)
    cdef int32_t[:, ::1] path = paths
    cdef double[::1] alpha = np.empty(n), sums = np.empty(n)
    cdef Py_ssize_t stop, draw, i, later, state
    cdef double level
    cdef const double* step
    while t > 0:
        PyErr_CheckSignals()
        stop = max(0, t - 1 - WORK_BETWEEN_SIGNALS // (n * (n_draws + by_row * n)))
        if by_row:  # row t needs the step into the next
            rows = chain.covariates.take(np.arange(stop + 1, t + 1), axis=0, mode="clip")
            entering = transposed(chain.given(rows).probabilities()[:, :n])
        with nogil:
            while t > stop:
                s -= t == offset[s]
                t -= 1
                exponentiate(&log_alpha[t, 0], n, &alpha[0])
                for draw in range(n_draws):
                    later = n if t + 1 == offset[s + 1] else path[draw, t + 1]
                    step = &entering[by_row * (t - stop), later, 0]
                    accumulate(&log_alpha[t, 0], &alpha[0], step, n, &sums[0])
                    state, level = 0, uniforms[draw, t] * sums[n - 1]
                    for i in range(n - 1):
                        state += sums[i] <= level
                    path[draw, t] = state
    return paths


cdef transposed(matrices):
    """With a last row of ones, which stands for the end of a sequence."""
    return np.concatenate([matrices.swapaxes(1, 2), np.ones_like(matrices[:, :1])], axis=1).copy()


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

"""Counts of what came earlier in each dialogue, and sums of errors at each level of them."""

import numpy as np

from libc.stdint cimport int32_t, uint8_t

from dialstat.kernels.mdp._table cimport Steps


cdef inline uint8_t level_of(Py_ssize_t count) noexcept nogil:
    """Exact below 32, and then 16 levels for each doubling."""
    cdef Py_ssize_t doublings = 0
    while count >= 32:
        count, doublings = count >> 1, doublings + 1
    return min(count + 16 * doublings, 255)


def counts(model, const int32_t[::1] turn, const uint8_t[:, ::1] counted):
    cdef Steps steps = Steps(model)
    cdef const int32_t[::1] action = steps.action
    cdef Py_ssize_t i, k, so_far, n = steps.n
    result = np.empty((2 + counted.shape[0], n), np.uint8)
    cdef uint8_t[:, ::1] out = result
    with nogil:
        so_far = 0
        for i in range(n):
            so_far = (so_far + 1) * ((turn[i] > 0) & (action[i] == action[max(i - 1, 0)]))
            out[0, i], out[1, i] = level_of(turn[i]), level_of(so_far)
        for k in range(counted.shape[0]):
            so_far = 0
            for i in range(n):
                so_far *= turn[i] > 0
                out[2 + k, i] = level_of(so_far)
                so_far += counted[k, steps.row(i)]
    return result


def moments(
    model, const double[::1] values, const uint8_t[::1] group, const uint8_t[:, ::1] levels, shape
):
    """`group` is each action's, and `shape` is (covariates, groups, levels)."""
    cdef Steps steps = Steps(model)
    cdef Py_ssize_t i, k
    cdef double error, typical
    cdef double* cell
    cdef double[:, ::1] rows = np.zeros((steps.n_states * steps.n_actions, 3))
    cdef double[::1] centre = np.zeros(rows.shape[0])
    result = np.zeros((*shape, 4))
    cdef double[:, :, :, ::1] out = result
    with nogil:
        # Measured from one of its own values, a row's squares do not cancel.
        for i in range(steps.n):
            centre[steps.row(i)] = values[i]
        for i in range(steps.n):
            cell, error = &rows[steps.row(i), 0], values[i] - centre[steps.row(i)]
            cell[0] += 1
            cell[1] += error
            cell[2] += error * error
        for i in range(rows.shape[0]):
            rows[i, 1] /= max(rows[i, 0], 1)
            rows[i, 2] = max(rows[i, 2] / max(rows[i, 0], 1) - rows[i, 1] * rows[i, 1], 0)
            centre[i] += rows[i, 1]
        for i in range(steps.n):
            error, typical = values[i] - centre[steps.row(i)], rows[steps.row(i), 2]
            for k in range(levels.shape[0]):
                cell = &out[k, group[steps.action[i]], levels[k, i], 0]
                cell[0] += 1
                cell[1] += error
                cell[2] += error * error
                cell[3] += typical
    return result

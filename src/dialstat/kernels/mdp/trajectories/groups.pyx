"""Sums and look-ups by group, in one pass and with no copies. Only `dialstat.mdp` uses them.

NumPy's `bincount` and `take` first copy 32-bit codes to 64, and each product is one more array.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

from dialstat.kernels.runtime.csrc cimport ds_prefetch

ctypedef fused code:
    int32_t
    int64_t
    uint8_t

ctypedef fused entry:
    double
    int32_t
    uint8_t


cdef inline int within(Py_ssize_t place, Py_ssize_t size) except -1 nogil:
    if <size_t>place >= <size_t>size:
        with gil:
            raise IndexError(f"{place} is not among {size} groups")
    return 0


cdef inline Py_ssize_t wrapped(Py_ssize_t place, Py_ssize_t size) except -1 nogil:
    place += size * (place == -1)
    within(place, size)
    return place


def sums(const code[:] group, const double[:] values, Py_ssize_t n_groups):
    within(values.shape[0] - group.shape[0], 1)
    result = np.zeros(n_groups)
    cdef double[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(group.shape[0]):
            within(group[i], n_groups)
            out[group[i]] += values[i]
    return result


def moments(
    const int32_t[:] group,
    const double[:] weight,
    const double[:] values,
    Py_ssize_t n_groups,
    const int32_t[:] fold,
    Py_ssize_t n_folds,
):
    """(4, folds, groups) sums of w, w w, w v and w v v. With one fold, `fold` is not read."""
    cdef Py_ssize_t i, own = 0, n = group.shape[0]
    for length in (weight.shape[0], values.shape[0], fold.shape[0]):
        within(length - n, 1)
    result = np.zeros((n_folds, n_groups, 4))
    cdef double[:, :, ::1] out = result
    cdef double* cell
    with nogil:
        for i in range(n):
            if n_folds != 1:
                own = fold[i]
                within(own, n_folds)
            within(group[i], n_groups)
            cell = &out[own, group[i], 0]
            ds_prefetch(&out[own, 0, 0], 32 * <size_t>group[min(i + 24, n - 1)])  # a later cell
            cell[0] += weight[i]
            cell[1] += weight[i] * weight[i]
            cell[2] += weight[i] * values[i]
            cell[3] += weight[i] * values[i] * values[i]
    return np.ascontiguousarray(result.transpose(2, 0, 1))


def extremes(const int32_t[:] group, const double[:] values, Py_ssize_t n_groups):
    """(groups, 2) the least and the most, with inf and -inf for no values. Group -1 is the last."""
    within(values.shape[0] - group.shape[0], 1)
    result = np.tile([np.inf, -np.inf], (n_groups, 1))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t i, own
    with nogil:
        for i in range(group.shape[0]):
            own = wrapped(group[i], n_groups)
            if values[i] < out[own, 0]:
                out[own, 0] = values[i]
            if values[i] > out[own, 1]:
                out[own, 1] = values[i]
    return result


def look_up(const entry[:] table, const code[:] group):
    """Group -1 is the last."""
    result = np.empty(group.shape[0], np.asarray(table).dtype)
    cdef entry[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(group.shape[0]):
            out[i] = table[wrapped(group[i], table.shape[0])]
    return result


def look_up_pairs(const double[:, :] table, const int32_t[:] state, const int32_t[:] action):
    within(state.shape[0] - action.shape[0], 1)
    result = np.empty(state.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(state.shape[0]):
            within(state[i], table.shape[0])
            within(action[i], table.shape[1])
            out[i] = table[state[i], action[i]]
    return result


def level_counts(
    const int32_t[::1] place, const int32_t[:] group, const uint8_t[:] levels, shape
):
    """(places, levels) counts of the steps, where each group has its `place`."""
    within(levels.shape[0] - group.shape[0], 1)
    result = np.zeros(shape, np.int64)
    cdef int64_t[:, ::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(group.shape[0]):
            within(group[i], place.shape[0])
            within(place[group[i]], out.shape[0])
            within(levels[i], out.shape[1])
            out[place[group[i]], levels[i]] += 1
    return result


def turns(const uint8_t[:] begins):
    """Each step's place in its run, from flags for the first ones."""
    result = np.empty(begins.shape[0], np.int32)
    cdef int32_t[::1] out = result
    cdef int32_t turn = -1
    cdef Py_ssize_t i
    with nogil:
        for i in range(begins.shape[0]):
            out[i] = turn = (turn + 1) * (begins[i] == 0)
    return result


def totals_before(const double[:] values, const int32_t[:] turn):
    """Each step's sum of the earlier values in its dialogue."""
    within(values.shape[0] - turn.shape[0], 1)
    result = np.empty(turn.shape[0])
    cdef double[::1] out = result
    cdef double total = 0
    cdef Py_ssize_t i
    with nogil:
        for i in range(turn.shape[0]):
            out[i] = total = total if turn[i] else 0
            total += values[i]
    return result

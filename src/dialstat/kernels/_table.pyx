"""Steps of a decision process, merged into the distinct outcomes of each (state, action) row."""

import numpy as np

cimport cython
from libc.math cimport fabs
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset


cdef void group_by(
    const int32_t* key, Py_ssize_t n, Py_ssize_t n_keys, int32_t* start, int32_t* members
) noexcept nogil:
    """A stable counting sort that leaves out negative keys. `start` holds n_keys + 2 values."""
    cdef Py_ssize_t i
    memset(start, 0, (n_keys + 2) * sizeof(int32_t))
    for i in range(n):
        if key[i] >= 0:
            start[key[i] + 2] += 1
    for i in range(n_keys):
        start[i + 2] += start[i + 1]
    for i in range(n):
        if key[i] >= 0:
            members[start[key[i] + 1]] = i
            start[key[i] + 1] += 1


cdef inline uint64_t fingerprint(uint64_t row, uint64_t next_state, double reward) noexcept nogil:
    cdef uint64_t bits = 0
    if reward != 0:  # -0.0 equals 0.0
        memcpy(&bits, &reward, sizeof(double))
    bits = (bits ^ bits >> 32) * 0xbf58476d1ce4e5b9ULL + (row << 32) + next_state
    return (bits ^ bits >> 29) * 0x9e3779b97f4a7c15ULL


cdef copied(const void* values, Py_ssize_t n, dtype):
    result = np.empty(n, dtype=dtype)
    cdef unsigned char[::1] raw = result.view(np.uint8)
    memcpy(&raw[0], values, len(raw))
    return result


@cython.internal
cdef class Steps:
    """A model's arrays. They are the user's to change, so their indices are checked at each use."""

    cdef const int32_t[::1] state, action, next_state
    cdef const double[::1] reward, weight
    cdef Py_ssize_t n, n_states, n_actions

    def __init__(self, model):
        cdef Py_ssize_t i
        cdef uint32_t outside = 0, n_states = model.n_states, n_actions = model.n_actions
        if model.weight.ndim > 1:
            raise ValueError("model is a batch of models, which only evaluate_policy takes")
        self.state, self.action, self.next_state = model.state, model.action, model.next_state
        self.reward, self.weight, self.n = model.reward, model.weight, len(model.weight)
        self.n_states, self.n_actions = n_states, n_actions
        if any(
            len(part) != self.n
            for part in (model.state, model.action, model.next_state, model.reward)
        ):
            raise ValueError("model has arrays of unlike lengths")
        for i in range(self.n):
            outside |= (
                (<uint32_t>self.state[i] >= n_states) | (<uint32_t>self.action[i] >= n_actions)
                | (<uint32_t>self.next_state[i] + 1 > n_states)
            )
        if outside:
            raise ValueError("model has a state or an action out of range")

    cdef inline Py_ssize_t row(self, Py_ssize_t i) noexcept nogil:
        return self.state[i] * self.n_actions + self.action[i]


def row_totals(model):
    cdef Steps steps = Steps(model)
    cdef Py_ssize_t i
    result = np.zeros((steps.n_states, steps.n_actions))
    cdef double[::1] totals = result.ravel()
    with nogil:
        for i in range(steps.n):
            totals[steps.row(i)] += steps.weight[i]
    return result


cdef class Table(Buffers):
    """Holds the rows that are positive in `wanted`, or all. Outcomes keep their first order."""

    def __init__(self, model, const double[::1] wanted=None):
        cdef Steps steps = Steps(model)
        cdef Py_ssize_t n = steps.n, found = 0, n_wanted = 0, i, e, row
        cdef const int32_t* next_state = &steps.next_state[0]
        cdef const double* reward = &steps.reward[0]
        cdef const double* weight = &steps.weight[0]
        cdef Buffers scratch = Buffers()
        cdef int32_t* listed = scratch.indices(n)
        cdef int32_t* first_step = scratch.indices(n)
        cdef int32_t* found_row = scratch.indices(n)
        self.n_rows, self.n_steps = steps.n_states * steps.n_actions, n
        self.step_weight = steps.weight
        self.outcome = <int32_t*>memset(self.indices(n), -1, n * sizeof(int32_t))
        with nogil:
            for i in range(n):
                listed[n_wanted] = i
                n_wanted += (weight[i] > 0) & (wanted is None or wanted[steps.row(i)] > 0)

        cdef int bits = int(2 * n_wanted + 1).bit_length()
        cdef uint64_t at, mask = (1ULL << bits) - 1
        cdef int32_t[::1] known = np.zeros(mask + 1, dtype=np.int32)  # an outcome, plus 1
        with nogil:
            for i in listed[:n_wanted]:
                row = steps.row(i)
                at = fingerprint(row, next_state[i], reward[i]) >> (64 - bits)
                while known[at]:
                    e = first_step[known[at] - 1]
                    if (
                        found_row[known[at] - 1] == row
                        and next_state[e] == next_state[i] and reward[e] == reward[i]
                    ):
                        break
                    at = (at + 1) & mask
                if not known[at]:
                    first_step[found], found_row[found] = i, row
                    found += 1
                    known[at] = found
                self.outcome[i] = known[at] - 1

        cdef int32_t* start = self.indices(self.n_rows + 2)
        cdef int32_t* order = scratch.indices(found)
        cdef int32_t* place = found_row
        cdef int32_t* outcome_next = self.indices(found)
        cdef double* outcome_reward = self.doubles(found)
        self.n_outcomes, self.weight, self.row = found, self.zeros(found), self.indices(found)
        self.rows = ds_table(steps.n_states, steps.n_actions, start, outcome_next, outcome_reward)
        with nogil:
            group_by(found_row, found, self.n_rows, start, order)
            for e in range(found):
                i = first_step[order[e]]
                place[order[e]] = e
                self.row[e] = steps.row(i)
                outcome_next[e], outcome_reward[e] = next_state[i], reward[i]
                self.largest_reward = max(self.largest_reward, fabs(reward[i]))
            for i in listed[:n_wanted]:
                self.outcome[i] = place[self.outcome[i]]
                self.weight[self.outcome[i]] += weight[i]

    def outcomes(self):
        """The row, next state, reward and weight of each outcome."""
        cdef Py_ssize_t n = self.n_outcomes
        return (
            copied(self.row, n, np.int32), copied(self.rows.next, n, np.int32),
            copied(self.rows.reward, n, np.float64), copied(self.weight, n, np.float64),
        )

    cdef ds_sparse by_user(self, const int32_t[::1] user) except *:
        """Weights by outcome and user. Column 0 is for user -1, who is nobody."""
        cdef int32_t* start = self.indices(self.n_outcomes + 2)
        cdef int32_t* column = self.indices(self.n_steps)
        cdef double* value = self.doubles(self.n_steps)
        cdef Py_ssize_t e, k = 0, step, n = 0
        with nogil:
            group_by(self.outcome, self.n_steps, self.n_outcomes, start, column)
            for e in range(self.n_outcomes):
                start[e] = n
                while k < start[e + 1]:
                    step = column[k]
                    k += 1
                    if n == start[e] or column[n - 1] != user[step] + 1:
                        column[n], value[n] = user[step] + 1, 0
                        n += 1
                    value[n - 1] += self.step_weight[step]
            start[self.n_outcomes] = n
        return ds_sparse(self.n_outcomes, start, column, value)

"""Steps of a decision process, merged into the distinct outcomes of each (state, action) row."""

import numpy as np

cimport cython
from libc.math cimport fabs
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from dialstat.kernels._steps cimport DS_TERMS, ds_terms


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


cdef class Steps:
    """A model's arrays. They are the user's to change, so their indices are checked at each use."""

    def __init__(self, model):
        cdef Py_ssize_t i
        cdef uint32_t outside = 0, n_states = model.n_states, n_actions = model.n_actions
        if model.weight.ndim > 1:
            raise ValueError("model is a batch of models, which only evaluate_policy takes")
        self.state, self.action, self.next_state = model.state, model.action, model.next_state
        self.reward, self.weight, self.n = model.reward, model.weight, len(model.weight)
        self.n_states, self.n_actions = n_states, n_actions
        if not (
            self.n == len(self.state) == len(self.action) == len(self.next_state)
            == len(self.reward)
        ):
            raise ValueError("model has arrays of unlike lengths")
        for i in range(self.n):
            outside |= (
                (<uint32_t>self.state[i] >= n_states) | (<uint32_t>self.action[i] >= n_actions)
                | (<uint32_t>self.next_state[i] + 1 > n_states)
            )
        if outside:
            raise ValueError("model has a state or an action out of range")


def row_totals(model):
    cdef Steps steps = Steps(model)
    cdef Py_ssize_t i
    result = np.zeros((steps.n_states, steps.n_actions))
    cdef double[::1] totals = result.ravel()
    with nogil:
        for i in range(steps.n):
            totals[steps.row(i)] += steps.weight[i]
    return result


cdef struct Outcome:
    int32_t row, next_state
    double reward


@cython.final
@cython.internal
cdef class Distinct(Buffers):
    """Numbers outcomes as they first come. Its hash table grows with them, to stay in the cache."""

    cdef Outcome* found
    cdef double* weight
    cdef int32_t* known  # an outcome's number, plus 1
    cdef Py_ssize_t n
    cdef int bits, most_bits

    def __init__(self, most):
        self.found, self.weight = <Outcome*>self.reserve(most * sizeof(Outcome)), self.doubles(most)
        self.most_bits = (2 * most + 1).bit_length()
        self.known = self.indices(1LL << self.most_bits)
        self.resize(min(12, self.most_bits))

    cdef void resize(self, int bits) noexcept nogil:
        cdef Py_ssize_t e
        self.bits = bits
        memset(self.known, 0, sizeof(int32_t) << bits)
        for e in range(self.n):
            self.place_of(self.found[e])[0] = e + 1

    cdef inline int32_t* place_of(self, Outcome wanted) noexcept nogil:
        cdef uint64_t at = fingerprint(wanted.row, wanted.next_state, wanted.reward)
        cdef const Outcome* other
        at >>= 64 - self.bits
        while self.known[at]:
            other = &self.found[self.known[at] - 1]
            if (
                other.row == wanted.row and other.next_state == wanted.next_state
                and other.reward == wanted.reward
            ):
                break
            at = (at + 1) & ((1ULL << self.bits) - 1)
        return &self.known[at]

    cdef inline int32_t add(self, Outcome outcome, double weight) noexcept nogil:
        cdef int32_t* place = self.place_of(outcome)
        if place[0]:
            self.weight[place[0] - 1] += weight
            return place[0] - 1
        self.found[self.n], self.weight[self.n] = outcome, weight
        self.n = place[0] = self.n + 1
        if 4 * self.n > 1LL << self.bits and self.bits < self.most_bits:
            self.resize(min(self.bits + 2, self.most_bits))
        return self.n - 1


cdef class Table(Buffers):
    """Holds the rows that are positive in `wanted`, or all. Outcomes keep their first order."""

    def __init__(self, model, const double[::1] wanted=None):
        cdef Steps steps = Steps(model)
        cdef Distinct distinct = Distinct(steps.n)
        cdef Py_ssize_t i, e, row
        self.steps, self.n_rows = steps, steps.n_states * steps.n_actions
        self.outcome = self.indices(steps.n)
        with nogil:
            for i in range(steps.n):
                row, self.outcome[i] = steps.row(i), -1
                if steps.weight[i] > 0 and (wanted is None or wanted[row] > 0):
                    self.outcome[i] = distinct.add(
                        Outcome(row, steps.next_state[i], steps.reward[i]), steps.weight[i]
                    )

        cdef Py_ssize_t n = distinct.n
        cdef int32_t* start = self.indices(self.n_rows + 2)
        cdef int32_t* next_state = self.indices(n)
        cdef double* reward = self.doubles(n)
        cdef int32_t* order = distinct.indices(n)
        cdef int32_t* place = distinct.indices(n)
        self.n_outcomes, self.weight, self.row = n, self.doubles(n), self.indices(n)
        self.rows = ds_table(steps.n_states, steps.n_actions, start, next_state, reward)
        with nogil:
            for e in range(n):
                self.row[e] = distinct.found[e].row
            group_by(self.row, n, self.n_rows, start, order)
            for e in range(n):
                i = order[e]
                place[i], self.row[e], self.weight[e] = e, distinct.found[i].row, distinct.weight[i]
                next_state[e], reward[e] = distinct.found[i].next_state, distinct.found[i].reward
                self.largest_reward = max(self.largest_reward, fabs(reward[e]))
            for i in range(steps.n):
                self.outcome[i] = -1 if self.outcome[i] < 0 else place[self.outcome[i]]

    def outcomes(self):
        """The row, next state, reward and weight of each outcome."""
        cdef Py_ssize_t n = self.n_outcomes
        return (
            copied(self.row, n, np.int32), copied(self.rows.next, n, np.int32),
            copied(self.rows.reward, n, np.float64), copied(self.weight, n, np.float64),
        )

    cdef ds_counts by_user(self, const int32_t[::1] user) except *:
        """Weights by outcome and user. Users count from 1, as -1 is nobody."""
        cdef Buffers scratch = Buffers()
        cdef int32_t* start = self.indices(self.n_outcomes + 2)
        cdef int32_t* steps = scratch.indices(self.steps.n)
        cdef ds_terms* terms = <ds_terms*>self.reserve(
            (self.steps.n // DS_TERMS + self.n_outcomes) * sizeof(ds_terms)
        )
        cdef Py_ssize_t e, k = 0, n = 0, term, last
        with nogil:
            group_by(self.outcome, self.steps.n, self.n_outcomes, start, steps)
            for e in range(self.n_outcomes):
                start[e], term, last = n, DS_TERMS - 1, -1
                while k < start[e + 1]:
                    if user[steps[k]] + 1 != last:
                        term, last = (term + 1) % DS_TERMS, user[steps[k]] + 1
                        if term == 0:
                            memset(&terms[n], 0, sizeof(ds_terms))
                            terms[n].entry, terms[n].continues = e, n > start[e]
                            n += 1
                        terms[n - 1].user[term] = last
                    terms[n - 1].count[term] += self.steps.weight[steps[k]]
                    k += 1
            start[self.n_outcomes] = n
        return ds_counts(start, terms)

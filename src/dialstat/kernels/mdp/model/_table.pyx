"""Steps of a decision process, merged into the distinct outcomes of each (state, action) row."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from dialstat.kernels.runtime.csrc cimport DS_TERMS, ds_prefetch, ds_terms
from dialstat.kernels.runtime.threads cimport Worker, run


cdef enum:
    BATCH = 128
    CACHED_BITS = 15
    CACHED_STEPS = 16384  # which are checked and then indexed without a second trip to memory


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
    cdef uint64_t bits
    reward += 0.0  # turns -0.0 into its equal, with no branch to mispredict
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
        self.borrow(model)
        if not self.in_range(0, self.n):
            raise ValueError("model has a state or an action out of range")

    cdef int borrow(self, model) except -1:
        if model.weight.ndim > 1:
            raise ValueError("model is a batch of models, which only evaluate_policy takes")
        self.state, self.action, self.next_state = model.state, model.action, model.next_state
        self.reward, self.weight, self.n = model.reward, model.weight, len(model.weight)
        self.n_states, self.n_actions = model.n_states, model.n_actions
        if not (
            self.n == len(self.state) == len(self.action) == len(self.next_state)
            == len(self.reward)
        ):
            raise ValueError("model has arrays of unlike lengths")
        return 0

    cdef bint in_range(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        cdef const int32_t* state = &self.state[0]
        cdef const int32_t* action = &self.action[0]
        cdef const int32_t* next_state = &self.next_state[0]
        cdef Py_ssize_t i
        cdef uint32_t outside = 0, n_states = self.n_states, n_actions = self.n_actions
        for i in range(first, end):
            outside |= (
                (<uint32_t>state[i] >= n_states) | (<uint32_t>action[i] >= n_actions)
                | (<uint32_t>next_state[i] + 1 > n_states)
            )
        return not outside


def row_totals(model):
    cdef Steps steps = Steps(model)
    cdef Py_ssize_t i
    result = np.zeros((steps.n_states, steps.n_actions))
    cdef double[::1] totals = result.ravel()
    with nogil:
        for i in range(steps.n):
            totals[steps.row(i)] += steps.weight[i]
    return result


def usable_part(const double[:, ::1] policy, const double[:, ::1] totals, bint pooled):
    """The policy on the actions that exist, and the first state where that falls short, or -1."""
    cdef Py_ssize_t s, a, short_at = -1
    cdef double chance, weight
    result = np.empty((totals.shape[0], totals.shape[1]))
    cdef double[:, ::1] usable = result
    for s in range(totals.shape[0] - 1, -1, -1):
        chance = weight = 0
        for a in range(totals.shape[1]):
            usable[s, a] = policy[s, a] if totals[s, a] > 0 else 0
            chance, weight = chance + usable[s, a], weight + totals[s, a]
        if weight > 0 and (chance == 0 if pooled else fabs(chance - 1) > 1e-5):
            short_at = s
    return result, short_at


cdef struct Outcome:
    int32_t row, next_state
    double reward, weight
    uint64_t fingerprint


@cython.final
@cython.internal
cdef class Distinct(Buffers):
    """Numbers outcomes as they first come. Its hash table grows with them, to stay in the cache."""

    cdef Outcome* found
    cdef int32_t* known  # an outcome's number, or -1
    cdef Py_ssize_t n
    cdef int bits, most_bits

    def __init__(self, most):
        self.found = <Outcome*>self.reserve(most * sizeof(Outcome))
        self.most_bits = (2 * most + 1).bit_length()
        self.known = self.indices(1LL << self.most_bits)
        self.resize(min(13, self.most_bits))

    cdef void resize(self, int bits) noexcept nogil:
        cdef Py_ssize_t e
        self.bits = bits
        memset(self.known, -1, sizeof(int32_t) << bits)
        for e in range(self.n):
            self.place_of(&self.found[e])[0] = e

    cdef inline int32_t* home(self, const Outcome* outcome) noexcept nogil:
        return self.known + (outcome.fingerprint >> (64 - self.bits))

    cdef inline int32_t* place_of(self, const Outcome* wanted) noexcept nogil:
        cdef Py_ssize_t at = self.home(wanted) - self.known
        cdef const Outcome* other
        while self.known[at] >= 0:
            other = &self.found[self.known[at]]
            if (
                other.row == wanted.row and other.next_state == wanted.next_state
                and other.reward == wanted.reward
            ):
                break
            at = (at + 1) & ((1LL << self.bits) - 1)
        return self.known + at

    cdef void add(
        self, const Outcome* batch, const int32_t* steps, Py_ssize_t n, int32_t* numbers
    ) noexcept nogil:
        """Put each outcome's number at its step. A batch lets the waits for memory overlap."""
        cdef Py_ssize_t i
        cdef int32_t* place
        for i in range(n if self.bits > CACHED_BITS else 0):
            ds_prefetch(self.found + max(self.home(batch + i)[0], 0), 0)
        for i in range(n):
            place = self.place_of(batch + i)
            if place[0] < 0:
                place[0], self.found[self.n] = self.n, batch[i]
                self.n += 1
            else:
                self.found[place[0]].weight += batch[i].weight
            numbers[steps[i]] = place[0]
        if 4 * self.n > 1LL << self.bits and self.bits < self.most_bits:
            self.resize(min(self.bits + 2, self.most_bits))


cdef class Table(Buffers):
    """Holds the rows that are positive in `wanted`, or all. Outcomes keep their first order."""

    def __init__(self, model, const double[::1] wanted=None):
        cdef Steps steps = Steps(model)
        cdef Distinct distinct = Distinct(steps.n)
        cdef Py_ssize_t i, e, row, k = 0
        self.steps, self.n_rows = steps, steps.n_states * steps.n_actions
        self.outcome = self.indices(steps.n)
        cdef Outcome batch[BATCH]
        cdef int32_t listed[BATCH]
        with nogil:
            for i in range(steps.n):
                row, self.outcome[i], listed[k] = steps.row(i), -1, i
                batch[k] = Outcome(
                    row, steps.next_state[i], steps.reward[i], steps.weight[i],
                    fingerprint(row, steps.next_state[i], steps.reward[i]),
                )
                k += (steps.weight[i] > 0) & (wanted is None or wanted[row] > 0)
                if k == BATCH or i + 1 == steps.n:
                    distinct.add(batch, listed, k, self.outcome)
                    k = 0

        cdef Py_ssize_t n = distinct.n
        cdef int32_t* start = self.indices(self.n_rows + 2)
        cdef int32_t* next_state = self.indices(n)
        cdef double* reward = self.doubles(n)
        cdef const Outcome* found
        cdef int32_t* order = distinct.indices(n)
        cdef int32_t* place = distinct.indices(n)
        self.n_outcomes, self.weight, self.row = n, self.doubles(n), self.indices(n)
        self.rows = ds_table(steps.n_states, steps.n_actions, start, next_state, reward)
        with nogil:
            for e in range(n):
                self.row[e] = distinct.found[e].row
            group_by(self.row, n, self.n_rows, start, order)
            for e in range(n):
                place[order[e]], found = e, distinct.found + order[e]
                self.row[e], self.weight[e] = found.row, found.weight
                next_state[e], reward[e] = found.next_state, found.reward
                self.can_end |= found.next_state < 0
            for i in range(steps.n):
                self.outcome[i] = -1 if self.outcome[i] < 0 else place[self.outcome[i]]
            self.smallest_reward()  # now, as threads may share the table

    cdef double smallest_reward(self) noexcept nogil:
        """The least size of a reward but 0. Values far below it need no digits of their own."""
        cdef Py_ssize_t e
        cdef double size, least = INFINITY
        if self.least_reward == 0:
            for e in range(self.n_outcomes):
                size = fabs(self.rows.reward[e])
                least = min(least, size if size > 0 else INFINITY)
            self.least_reward = least if least < INFINITY else 1
        return self.least_reward

    def outcomes(self):
        """The start of each row, and the next state, reward and weight of each outcome."""
        cdef Py_ssize_t n = self.n_outcomes
        return (
            copied(self.rows.start, self.n_rows + 1, np.int32), copied(self.rows.next, n, np.int32),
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
        cdef Py_ssize_t[::1] place = np.full(np.max(user) + 2, -1, np.intp)  # of a user's last term
        cdef Py_ssize_t e, u, k = 0, n = 0, free
        with nogil:
            group_by(self.outcome, self.steps.n, self.n_outcomes, start, steps)
            for e in range(self.n_outcomes):
                start[e], free = n, n * DS_TERMS
                while k < start[e + 1]:
                    u = user[steps[k]] + 1
                    if place[u] < start[e] * DS_TERMS:
                        if free == n * DS_TERMS:
                            memset(&terms[n], 0, sizeof(ds_terms))
                            terms[n].entry, terms[n].continues = e, n > start[e]
                            n += 1
                        terms[n - 1].user[free % DS_TERMS] = u
                        place[u], free = free, free + 1
                    terms[place[u] // DS_TERMS].count[place[u] % DS_TERMS] += (
                        self.steps.weight[steps[k]]
                    )
                    k += 1
            start[self.n_outcomes] = n
        return ds_counts(start, terms)


# ---- Steps in order of state and action, so that each (state, action) row is one run. ----


cdef struct Matrix:
    const int32_t* start
    const int32_t* column
    const double* value


def interleave(matrices):
    """The row starts, next states and weights of a checked (starts, columns, values) an action."""
    cdef Py_ssize_t n_actions = len(matrices), n_states = len(matrices[0][0]) - 1, s, a, k, n = 0
    cdef Buffers scratch = Buffers()
    cdef Matrix* matrix = <Matrix*>scratch.reserve(n_actions * sizeof(Matrix))
    cdef const int32_t[::1] starts, columns
    cdef const double[::1] values
    for a in range(n_actions):
        starts, columns, values = matrices[a]
        matrix[a], n = Matrix(&starts[0], &columns[0], &values[0]), n + len(values)
    result = np.empty(n_states * n_actions + 1, np.int32), np.empty(n, np.int32), np.empty(n)
    cdef int32_t[::1] start = result[0], next_state = result[1]
    cdef double[::1] weight = result[2]
    with nogil:
        n = start[0] = 0
        for s in range(n_states):
            for a in range(n_actions):
                for k in range(matrix[a].start[s], matrix[a].start[s + 1]):
                    next_state[n], weight[n] = matrix[a].column[k], matrix[a].value[k]
                    n += 1
                start[s * n_actions + a + 1] = n
    return result


def states_and_actions(const int32_t[::1] start, Py_ssize_t n_actions):
    """Those of each step."""
    cdef Py_ssize_t n_rows = len(start) - 1, s, a, e
    result = np.empty(start[n_rows], np.int32), np.empty(start[n_rows], np.int32)
    cdef int32_t[::1] state = result[0], action = result[1]
    with nogil:
        for s in range(n_rows // n_actions):
            for a in range(n_actions):
                for e in range(start[s * n_actions + a], start[s * n_actions + a + 1]):
                    state[e], action[e] = s, a
    return result


cdef bint in_order(Steps steps, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    cdef const int32_t* state = &steps.state[0]
    cdef const int32_t* action = &steps.action[0]
    cdef Py_ssize_t i
    cdef int32_t falls = 0
    for i in range(first + 1, end):
        falls |= state[i] - (action[i] < action[i - 1]) < state[i - 1]
    return not falls


@cython.internal
cdef class RowStarts(Worker):
    """Finds where each row begins. It stops the call at steps that are out of range or order."""

    cdef Steps steps
    cdef int32_t* start

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t i = chunk * CACHED_STEPS, end = min(i + CACHED_STEPS, self.steps.n)
        cdef Py_ssize_t before = max(i - 1, 0), row, length = 0
        if not (self.steps.in_range(before, end) and in_order(self.steps, before, end)):
            self.chunks.stopped = True
            return -1
        for row in range(self.steps.row(before) + 1 if i else 0, self.steps.row(end - 1) + 1):
            before = i
            if 0 < length <= end - i and self.steps.row(i + length - 1) < row:
                i += length  # most rows are as long as the last
            while length > 32 and i + 16 < end and self.steps.row(i + 16) < row:
                i += 16
            while self.steps.row(i) < row:
                i += 1
            self.start[row], length = i, i - before
        return 0


cdef find_starts(Steps steps, n_threads):
    """None unless the steps are in range and in order."""
    result = np.empty(steps.n_states * steps.n_actions + 1, np.int32)
    cdef int32_t[::1] start = result
    cdef RowStarts worker = None

    def make_worker():
        nonlocal worker
        worker = RowStarts()
        worker.steps, worker.start = steps, &start[0]
        return worker

    run(make_worker, (steps.n + CACHED_STEPS - 1) // CACHED_STEPS, 0.5 * steps.n, n_threads)
    if steps.n == 0 or worker.chunks.stopped:
        return None
    result[steps.row(steps.n - 1) + 1:] = steps.n
    return result


cdef bint check_next_states(Table table) noexcept nogil:
    """Whether they are in range. The same pass finds `can_end`."""
    cdef const int32_t* next_state = table.rows.next
    cdef int32_t signs = 0, outside = 0, last = table.rows.n_states - 1
    cdef Py_ssize_t i
    for i in range(table.n_outcomes):
        # Either part has its sign bit set if the state is below -1 or above the last.
        outside |= (<uint32_t>next_state[i] + 1) | (<uint32_t>last - <uint32_t>next_state[i])
        signs |= next_state[i]
    table.can_end = signs < 0
    return outside >= 0


def as_table(model, n_threads, *, checked=True):
    """A table over the model's own arrays, if its steps are in order and in range, or else None.

    Nothing is merged or copied, and the table has no `row` or `outcome`. Unless `checked`, its next
    states may be out of range, so whoever reads one must check it, and `can_end` is not set.
    """
    cdef Steps steps = Steps.__new__(Steps)
    steps.borrow(model)
    known = model._known_starts()
    starts = find_starts(steps, n_threads) if known is None else known
    if starts is None:
        return None
    cdef const int32_t[::1] start = starts
    cdef Table table = Table.__new__(Table)
    table.steps, table.borrowed_starts = steps, starts
    table.n_rows, table.n_outcomes = len(start) - 1, steps.n
    table.weight = <double*>&steps.weight[0]
    table.rows = ds_table(
        steps.n_states, steps.n_actions, &start[0], &steps.next_state[0], &steps.reward[0]
    )
    return table if not checked or check_next_states(table) else None

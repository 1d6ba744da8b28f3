"""Passes along a log's dialogues, and the visits that a policy makes."""

import numpy as np

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from dialstat.kernels.mdp.model._table cimport Steps


cdef enum:
    ORDERS = 2

# A turn's baseline is drawn toward 0 as if so many more dialogues had reached it.
cdef double BASELINE_PRIOR = 20


def returns_to_go(const double[::1] reward, const int32_t[::1] turn, const double[::1] discount):
    cdef Py_ssize_t i, stride = discount.shape[0] > 1
    cdef double later = 0
    result = np.empty(reward.shape[0])
    cdef double[::1] out = result
    with nogil:
        for i in range(reward.shape[0] - 1, -1, -1):
            out[i] = reward[i] + discount[i * stride] * later
            later = out[i] if turn[i] else 0
    return result


def td_errors(model, const double[::1] values, double discount):
    cdef Steps steps = Steps(model)
    cdef Py_ssize_t i
    cdef const double[::1] onward = np.concatenate([[0], np.multiply(discount, values)])
    result = np.empty(steps.n)
    cdef double[::1] out = result
    with nogil:
        for i in range(steps.n):
            out[i] = steps.reward[i] + onward[steps.next_state[i] + 1] - values[steps.state[i]]
    return result


def visits(model, const double[::1] chance, const double[::1] start, double discount, horizon):
    """`chance` (S × A) is that of a step of weight 1."""
    cdef Steps steps = Steps(model)
    cdef Py_ssize_t i, s, n = 0
    cdef int32_t[::1] source = np.empty(steps.n + 1, np.int32), target = source.copy()
    cdef double[::1] flow = np.empty(steps.n + 1), now = start.copy(), after = start.copy()
    cdef double left, whole = np.sum(start)
    result = np.zeros(steps.n_states)
    cdef double[::1] total = result
    for i in range(steps.n):
        source[n], target[n] = steps.state[i], steps.next_state[i]
        flow[n] = discount * chance[steps.row(i)] * steps.weight[i]
        n += (flow[n] > 0) & (target[n] >= 0)
    for _ in range(horizon):
        with nogil:
            left = 0
            for s in range(steps.n_states):
                total[s] += now[s]
                left += now[s]
                after[s] = 0
            for i in range(n):
                after[target[i]] += flow[i] * now[source[i]]
        now, after = after, now
        if left <= 1e-17 * whole:
            break
    return result


cdef struct Past:
    double discount  # of the present turn
    double symmetric[ORDERS + 1]  # elementary symmetric sums of ratio - 1 over the turns before


cdef inline void begin(Past* past) noexcept nogil:
    memset(past, 0, sizeof(Past))
    past.discount = past.symmetric[0] = 1


cdef inline void advance(Past* past, double excess, double discount) noexcept nogil:
    cdef int j
    past.discount = past.discount * discount if past.discount > 1e-100 else 0  # no subnormals
    for j in range(ORDERS, 0, -1):
        past.symmetric[j] += excess * past.symmetric[j - 1]


cdef inline void expand(const Past* past, double ratio, double* terms) noexcept nogil:
    """The product of all ratios up to this one, by order. The first has order 0 as well."""
    cdef int j
    for j in range(ORDERS):
        terms[j] = past.discount * (past.symmetric[j + 1] + (ratio - 1) * past.symmetric[j])
    terms[0] += past.discount


cdef class Expansion:
    """Three passes: each row's means, each turn's baseline, and each user's terms."""

    cdef Steps steps
    cdef const int32_t[::1] turn
    cdef const double[::1] ratio, weight, row_ratio, onward
    cdef double discount
    cdef double[:, ::1] means  # by row: of each order's factor, of the target; then the weight
    cdef double[::1] error, baseline

    def __init__(self, model, turn, values, ratio, row_ratio, weight, discount):
        self.steps, self.turn, self.discount = Steps(model), turn, discount
        self.ratio, self.row_ratio, self.weight = ratio, row_ratio, weight
        self.onward = np.concatenate([[0], discount * values])
        self.error = np.empty(self.steps.n)
        self.find_means()
        self.find_baseline(turn.max() + 1)

    cdef find_means(self):
        cdef Steps steps = self.steps
        cdef Py_ssize_t i, j
        cdef Past past
        cdef double weight
        cdef double terms[ORDERS]
        cdef double* row
        sums = np.zeros((self.row_ratio.shape[0], ORDERS + 2))
        self.means = sums
        with nogil:
            begin(&past)
            for i in range(steps.n):
                if self.turn[i] == 0:
                    begin(&past)
                row, weight = &self.means[steps.row(i), 0], self.weight_of(i)
                self.error[i] = steps.reward[i] + self.onward[steps.next_state[i] + 1]
                expand(&past, self.row_ratio[steps.row(i)], terms)
                for j in range(ORDERS):
                    row[j] += weight * terms[j]
                row[ORDERS] += weight * self.error[i]
                row[ORDERS + 1] += weight
                advance(&past, self.ratio[i] - 1, self.discount)
        self.means = sums / np.maximum(sums[:, ORDERS + 1:], 1e-300)

    cdef find_baseline(self, Py_ssize_t longest):
        cdef Py_ssize_t i
        cdef double later = 0
        cdef double[::1] reached = np.full(longest, BASELINE_PRIOR)
        self.baseline = np.zeros(longest)
        with nogil:
            for i in range(self.steps.n - 1, -1, -1):
                self.error[i] -= self.means[self.steps.row(i), ORDERS]
                self.error[i] *= self.weight_of(i)
                later = self.error[i] + self.discount * later
                self.baseline[self.turn[i]] += later
                reached[self.turn[i]] += 1
                later = later if self.turn[i] else 0
            for i in range(longest):
                self.baseline[i] /= reached[i]

    cdef inline double weight_of(self, Py_ssize_t i) noexcept nogil:
        return 1 if self.weight is None else self.weight[i]

    def by_user(self, const int32_t[::1] user, Py_ssize_t n_users):
        cdef Py_ssize_t i, j, row
        cdef Past past
        cdef double control, error
        cdef double terms[ORDERS]
        result = np.zeros((n_users, ORDERS))
        cdef double[:, ::1] out = result
        with nogil:
            begin(&past)
            for i in range(self.steps.n):
                if self.turn[i] == 0:
                    begin(&past)
                row, error = self.steps.row(i), self.error[i]
                control = past.discount * (self.ratio[i] - 1) * self.baseline[self.turn[i]]
                expand(&past, self.row_ratio[row], terms)
                for j in range(ORDERS):
                    out[user[i], j] += (
                        error * (terms[j] - self.means[row, j]) - control * past.symmetric[j]
                    )
                advance(&past, self.ratio[i] - 1, self.discount)
        return result


cdef inline uint8_t level_of(Py_ssize_t count) noexcept nogil:
    """Exact below 32, and then 16 levels for each doubling."""
    cdef Py_ssize_t doublings = 0
    while count >= 32:
        count, doublings = count >> 1, doublings + 1
    return min(count + 16 * doublings, 255)


def history_counts(model, const int32_t[::1] turn, const uint8_t[:, ::1] counted):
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


def level_moments(
    model, const double[::1] values, const uint8_t[::1] group, const uint8_t[:, ::1] levels, shape
):
    """`group` is each action's, and `shape` is (covariates, groups, levels)."""
    cdef Steps steps = Steps(model)
    cdef Py_ssize_t i, j, k, width = 4 * shape[1] * shape[2]
    cdef double error
    cdef double terms[4]
    cdef double* cell
    cdef double* own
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
            error = values[i] - centre[steps.row(i)]
            terms[0], terms[1], terms[2], terms[3] = 1, error, error * error, rows[steps.row(i), 2]
            own = &out[0, group[steps.action[i]], 0, 0]
            for k in range(levels.shape[0]):
                cell = own + k * width + 4 * levels[k, i]
                for j in range(4):
                    cell[j] += terms[j]
    return result

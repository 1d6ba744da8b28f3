"""The Q-values of a state's actions, and which of them are equally good."""

cimport cython
from libc.math cimport fabs

from dialstat.kernels.mdp.evaluation._solver cimport exact_residual
from dialstat.kernels.runtime.csrc cimport ds_prefetch, ds_sums
from dialstat.kernels.runtime.simd cimport chosen_simd


cdef enum:
    LONG_ROW = 16  # outcomes, from which vectors repay a call


cdef inline ds_sums row_sums(
    const double* weight, const double* reward, Py_ssize_t n
) noexcept nogil:
    if n >= LONG_ROW:
        return chosen_simd().reward_sums(weight, reward, n)
    cdef ds_sums sums = ds_sums(0, 0, 0)
    cdef Py_ssize_t e
    for e in range(n):
        sums.total += weight[e]
        sums.reward += weight[e] * reward[e]
        sums.size += weight[e] * fabs(reward[e])
    return sums


@cython.final
cdef class QValues(Buffers):
    def __init__(self, Table table, double discount):
        cdef Py_ssize_t n = table.rows.n_states
        self.table, self.rows, self.weight = table, table.rows, table.weight
        self.discount, self.tie, self.floor_share = discount, 10 * exact_residual(discount), 1
        self.total, self.mean_reward = self.doubles(table.n_rows), self.doubles(table.n_rows)
        self.q, self.value = self.doubles(table.n_rows), self.zeros(n + 1) + 1
        self.first_action = self.indices(n)

    cdef void summarise(self) noexcept nogil:
        """Take in new weights or rewards."""
        cdef ds_table rows = self.rows
        cdef Py_ssize_t s, a, row, first
        cdef int32_t action
        cdef double largest = 0
        cdef ds_sums sums
        for s in range(rows.n_states):
            action = -1
            for a in range(rows.n_actions):
                row = s * rows.n_actions + a
                first = rows.start[row]
                sums = row_sums(
                    self.weight + first, rows.reward + first, rows.start[row + 1] - first
                )
                self.total[row] = sums.total
                self.mean_reward[row] = sums.reward / sums.total if sums.total > 0 else -INFINITY
                action = a if sums.total > 0 and action < 0 else action
                largest = max(largest, sums.size / sums.total if sums.total > 0 else 0)
            self.first_action[s] = action
            if action < 0:
                self.value[s] = 0
        self.reward_size = largest

    cdef void rescale(self) noexcept nogil:
        """Take in new values."""
        cdef Py_ssize_t s
        cdef double largest = 0
        for s in range(self.rows.n_states):
            largest = max(largest, fabs(self.value[s]))
        self.widest_tie = 10 * self.tie * (largest + self.reward_size)

    cdef void back_up(self, Py_ssize_t s) noexcept nogil:
        """Compute a state's Q-values. An action that does not exist gets -inf."""
        cdef const int32_t* next_state = self.rows.next
        cdef const double* weight = self.weight
        cdef const double* value = self.value
        cdef Py_ssize_t e, end, row
        cdef double even, odd
        for row in range(s * self.rows.n_actions, (s + 1) * self.rows.n_actions):
            e, end, even, odd = self.rows.start[row], self.rows.start[row + 1], 0, 0
            while e + 1 < end:
                even += weight[e] * value[next_state[e]]
                odd += weight[e + 1] * value[next_state[e + 1]]
                e += 2
            if e < end:
                even += weight[e] * value[next_state[e]]
            self.q[row] = self.mean_reward[row]
            if self.total[row] > 0:
                self.q[row] += self.discount * ((even + odd) / self.total[row])

    cdef void prefetch(self, Py_ssize_t near, Py_ssize_t far) noexcept nogil:
        """Send for the outcomes of a state soon to be backed up, and the rows of a later one."""
        cdef Py_ssize_t e, n_actions = self.rows.n_actions, row = far * n_actions
        cdef const int32_t* start = self.rows.start + near * n_actions
        ds_prefetch(self.rows.start + row, 0)
        ds_prefetch(self.total + row, 0)
        ds_prefetch(self.mean_reward + row, 0)
        ds_prefetch(self.q + row, 0)
        for e in range(start[0], min(start[n_actions], start[0] + 48) + 7, 8):
            ds_prefetch(self.weight, e * sizeof(double))
            ds_prefetch(self.rows.next, e * sizeof(int32_t))

    cdef bint ties(self, Py_ssize_t s, Py_ssize_t a, Py_ssize_t best) noexcept nogil:
        """Whether the gap is within the error of these two sums, however large others are."""
        cdef Py_ssize_t first = s * self.rows.n_actions
        cdef double gap = self.q[first + best] - self.q[first + a]
        return gap == 0 or gap <= self.widest_tie and gap <= self.tie * (
            max(self.size(first + a), self.size(first + best))
            + self.floor_share * self.table.smallest_reward()
        )

    cdef Py_ssize_t first_tie(self, Py_ssize_t s, Choice best) noexcept nogil:
        cdef Py_ssize_t a = 0 if best.gap <= self.widest_tie else best.action
        while a < best.action and not self.ties(s, a, best.action):
            a += 1
        return a

    cdef double size(self, Py_ssize_t row) noexcept nogil:
        """The Q-value, were all its terms positive."""
        cdef Py_ssize_t e
        cdef double size = 0
        for e in range(self.rows.start[row], self.rows.start[row + 1]):
            size += self.weight[e] * (
                fabs(self.rows.reward[e]) + self.discount * fabs(self.value[self.rows.next[e]])
            )
        return size / self.total[row]

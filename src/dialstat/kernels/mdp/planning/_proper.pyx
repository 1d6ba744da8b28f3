"""A policy with finite values at discount 1, for policy iteration to start from.

Improvement can then only close a loop by gaining from it, which proves the model unbounded.
"""

from dialstat.kernels.mdp.model._table cimport group_by


cdef class ProperPolicy(Buffers):
    def __init__(self, Table table):
        cdef Py_ssize_t n = table.rows.n_states
        self.table, self.queue, self.queued = table, self.indices(n), self.indices(n)
        self.unpaid, self.arrived = self.indices(table.n_rows), self.doubles(table.n_rows)
        self.arrival_start, self.arrival = self.indices(n + 2), self.indices(table.n_outcomes)
        group_by(table.rows.next, table.n_outcomes, n, self.arrival_start, self.arrival)

    cdef void find(self, const double* weight, const double* total, int32_t* action) noexcept nogil:
        """Rest where that is free, else move toward rest. `action` comes in as any policy."""
        cdef Py_ssize_t n = self.table.rows.n_states, n_actions = self.table.rows.n_actions
        cdef Py_ssize_t s, e, k, row, head = 0, tail = 0
        cdef int32_t* queue = self.queue
        cdef double* arrived = self.arrived
        for row in range(self.table.n_rows):
            self.unpaid[row], arrived[row] = total[row] > 0, 0
        for e in range(self.table.n_outcomes):
            if weight[e] > 0 and self.table.rows.reward[e] != 0:
                self.unpaid[self.table.row[e]] = False
        for s in range(n):
            self.queued[s] = action[s] >= 0 and not self.rest(s, action)
            queue[tail] = s
            tail += self.queued[s]
        while head < tail:
            for k in range(self.arrival_start[queue[head]], self.arrival_start[queue[head] + 1]):
                row = self.table.row[self.arrival[k]]
                if weight[self.arrival[k]] > 0 and self.unpaid[row]:
                    self.unpaid[row], s = False, row // n_actions
                    if not self.rest(s, action):
                        self.queued[s], queue[tail] = True, s
                        tail += 1
            head += 1

        # From here `queued` marks the states that still need an action.
        head = tail = 0
        for e in range(self.table.n_outcomes):
            if self.table.rows.next[e] < 0 or not self.queued[self.table.rows.next[e]]:
                arrived[self.table.row[e]] += weight[e]
        for row in range(self.table.n_rows):
            if arrived[row] > 0 and self.queued[row // n_actions]:
                self.queued[row // n_actions], queue[tail] = False, row // n_actions
                tail += 1
        while head < tail:
            s = queue[head]
            head += 1
            for row in range(s * n_actions, (s + 1) * n_actions):
                k = s * n_actions + action[s]
                if arrived[row] > 0 and arrived[row] / total[row] > arrived[k] / total[k]:
                    action[s] = row - s * n_actions
            for k in range(self.arrival_start[s], self.arrival_start[s + 1]):
                row = self.table.row[self.arrival[k]]
                arrived[row] += weight[self.arrival[k]]
                if arrived[row] > 0 and self.queued[row // n_actions]:
                    self.queued[row // n_actions], queue[tail] = False, row // n_actions
                    tail += 1

    cdef bint rest(self, Py_ssize_t s, int32_t* action) noexcept nogil:
        """Take the state's first unpaid action, if it has one."""
        cdef Py_ssize_t a
        for a in range(self.table.rows.n_actions):
            if self.unpaid[s * self.table.rows.n_actions + a]:
                action[s] = a
                return True
        return False

"""The graph of a policy: which states have equations, in what order, and with which entries."""

from dialstat.kernels.mdp._errors import UnboundedError

from libc.stdint cimport INT32_MAX
from libc.string cimport memcpy, memset

from dialstat.kernels.runtime.csrc cimport DS_SLOT_END, DS_SLOT_FIRST, DS_SLOT_SELF


cdef enum:  # in `position`, while the states are being ordered
    UNPLACED = -2
    ON_PATH = -3


cdef double HEAVY = 0.22  # the share of a row that makes an edge worth following


cdef class Ordering(Buffers):
    def __init__(self, Table table, double discount, bint pooled):
        cdef Py_ssize_t n = table.rows.n_states
        self.table, self.most_entries = table, min(table.n_outcomes, n * n)
        self.edge_start, self.edge = self.indices(n + 1), self.indices(table.n_outcomes)
        self.loop, self.scratch = self.indices(n), self.indices(5 * n)
        self.pattern.discount, self.pattern.pooled = discount, pooled
        self.pattern.state, self.pattern.position = self.indices(n), self.indices(n)
        self.pattern.slot = self.indices(table.n_outcomes)
        self.pattern.start = self.indices(n + 1)
        self.pattern.column = self.indices(self.most_entries)

    cdef void list_edges(self, const double* policy, const double* weight) noexcept nogil:
        """List the outcomes that can occur."""
        cdef Py_ssize_t n_actions = self.table.rows.n_actions, s, row, e, n_edges = 0
        cdef const int32_t* start = self.table.rows.start
        self.pattern.policy = policy
        for s in range(self.table.rows.n_states):
            self.edge_start[s] = n_edges
            for row in range(s * n_actions, (s + 1) * n_actions):
                for e in range(start[row], start[row + 1] if policy[row] > 0 else 0):
                    self.pattern.slot[e] = DS_SLOT_SELF
                    self.edge[n_edges] = e
                    n_edges += weight[e] > 0
        self.edge_start[self.table.rows.n_states] = n_edges

    cdef void order_components(self, bint endless) noexcept nogil:
        """List the states so that each strongly connected set follows all it leads to (Tarjan)."""
        cdef Py_ssize_t n = self.table.rows.n_states, s, e, root, target, depth, n_open = 0
        cdef const int32_t* next_state = self.table.rows.next
        cdef int32_t* rank = self.scratch  # the place on the stack `pending`; -1 before it
        cdef int32_t* lowest = rank + n
        cdef int32_t* cursor = lowest + n
        cdef int32_t* path = cursor + n
        cdef int32_t* pending = path + n
        for s in range(n):
            cursor[s], rank[s], self.pattern.position[s] = self.edge_start[s], -1, UNPLACED
        self.pattern.n = self.loop_size = 0
        for root in range(n):
            path[0], depth = root, 0 if rank[root] < 0 else -1
            while depth >= 0:
                s = path[depth]
                if rank[s] < 0:
                    rank[s] = lowest[s] = n_open
                    pending[n_open] = s
                    n_open += 1
                for e in range(cursor[s], self.edge_start[s + 1]):
                    target = next_state[self.edge[e]]
                    if target < 0:
                        continue
                    if rank[target] < 0:
                        cursor[s] = e
                        depth += 1
                        path[depth] = target
                        break
                    lowest[s] = min(lowest[s], lowest[target])
                else:
                    depth -= 1
                    if lowest[s] == rank[s]:
                        self.place(pending + rank[s], n_open - rank[s], endless)
                        for e in range(rank[s], n_open):
                            lowest[pending[e]] = INT32_MAX
                        n_open = rank[s]

    cdef void place(self, const int32_t* states, Py_ssize_t n, bint endless) noexcept nogil:
        """Give a connected set its equations, unless it is an end or an endless closed loop."""
        cdef Py_ssize_t i, k, e, target
        cdef bint closed = endless or self.edge_start[states[0]] == self.edge_start[states[0] + 1]
        cdef bint pays = False
        for i in range(n if closed else 0):
            for k in range(self.edge_start[states[i]], self.edge_start[states[i] + 1]):
                e = self.edge[k]
                target = self.table.rows.next[e]
                closed = closed and target >= 0 and self.pattern.position[target] == UNPLACED
                pays = pays or self.table.rows.reward[e] != 0
        if closed and pays:
            memcpy(self.loop, states, n * sizeof(int32_t))
            self.loop_size = n
        for i in range(n - 1, -1, -1):
            self.pattern.position[states[i]] = -1 if closed else self.pattern.n
            if not closed:
                self.pattern.state[self.pattern.n] = states[i]
                self.pattern.n += 1

    cdef void lay_out(self) noexcept nogil:
        cdef ds_pattern* p = &self.pattern
        cdef Py_ssize_t i, j, k, e, target, n_entries = 0
        cdef int32_t* entry_of = self.scratch
        memset(entry_of, -1, p.n * sizeof(int32_t))
        for i in range(p.n):
            p.start[i] = n_entries
            for k in range(self.edge_start[p.state[i]], self.edge_start[p.state[i] + 1]):
                e = self.edge[k]
                target = self.table.rows.next[e]
                j = self.pattern.position[target] if target >= 0 else -1
                if j < 0:
                    p.slot[e] = DS_SLOT_END
                elif j != i:
                    if entry_of[j] < p.start[i]:
                        entry_of[j], p.column[n_entries] = n_entries, j
                        n_entries += 1
                    p.slot[e] = DS_SLOT_FIRST + entry_of[j] - p.start[i]
        p.start[p.n] = n_entries

    cdef void order_for_sweeps(self, const double* weight) noexcept nogil:
        """Move each state behind its likeliest successors, so a sweep finds their new values.

        Following only a few of the edges leaves few cycles that must be broken.
        """
        cdef Py_ssize_t n = self.pattern.n, n_placed = 0, i, k, e, s, target, depth, best
        cdef int32_t* before = self.scratch
        cdef int32_t* path = before + n
        cdef int32_t* position = self.pattern.position
        cdef double total, heaviest
        memcpy(before, self.pattern.state, n * sizeof(int32_t))
        for i in range(n):
            position[before[i]] = UNPLACED
        for i in range(n):
            path[0], depth = before[i], 0 if position[before[i]] == UNPLACED else -1
            while depth >= 0:
                s, best, total, heaviest = path[depth], -1, 0, 0
                position[s] = ON_PATH
                for k in range(self.edge_start[s], self.edge_start[s + 1]):
                    e = self.edge[k]
                    total, target = total + weight[e], self.table.rows.next[e]
                    if target >= 0 and position[target] == UNPLACED and weight[e] > heaviest:
                        best, heaviest = target, weight[e]
                if heaviest > HEAVY * total:
                    depth += 1
                    path[depth] = best
                else:
                    position[s], self.pattern.state[n_placed] = n_placed, s
                    n_placed += 1
                    depth -= 1

    cdef unbounded(self):
        return UnboundedError(sorted([self.loop[i] for i in range(self.loop_size)]))

"""Nested dissection (George and Liu): groups by which eliminating a grid fills in little.

Iteration needs about as many steps as a graph is long, and a long graph has narrow places to cut.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport INT32_MAX
from libc.string cimport memcpy, memset

cdef int32_t CUT = INT32_MAX  # in `seen_in`, so that no search crosses a separator
cdef Py_ssize_t LEAF_SIZE = 24
cdef double MOST_STEPS = 2e11


@cython.final
cdef class Dissection(Buffers):
    def __init__(self, Ordering ordering):
        cdef Py_ssize_t n = ordering.table.rows.n_states
        self.pattern = &ordering.pattern
        self.neighbour_start = self.indices(n + 2)
        self.neighbour = self.indices(2 * ordering.most_entries)
        self.node, self.queue = ordering.scratch, ordering.scratch + n
        self.level, self.seen_in = ordering.scratch + 2 * n, ordering.scratch + 3 * n
        self.group = ordering.scratch + 4 * n
        self.group_start, self.n_children = self.indices(n + 2), self.indices(n + 1)

    cdef bint find_groups(self, double steps_per_entry) noexcept nogil:
        """Returns False if elimination would lose to iteration, where an entry costs that much."""
        cdef const ds_pattern* p = self.pattern
        self.link()
        self.n_searches = self.n_groups = self.group_start[0] = 0
        cdef Py_ssize_t n = self.set_hubs_aside()
        if n == 0:
            return False
        cdef Py_ssize_t n_found = self.search(self.node[n - 1], self.queue)
        cdef double n_iterations = 6.0 * self.level[self.queue[n_found - 1]]
        if p.discount < 1:
            n_iterations = min(n_iterations, 10 / sqrt(1 - p.discount))
        self.budget = min(steps_per_entry * n_iterations * (p.start[p.n] + 6.0 * p.n), MOST_STEPS)
        cdef Py_ssize_t n_parts = self.dissect(0, n)
        if n_parts >= 0:
            self.close_group(p.n, n_parts)
        return n_parts >= 0

    cdef void link(self) noexcept nogil:
        """List each equation's neighbours, whichever way the step between them goes."""
        cdef const ds_pattern* p = self.pattern
        cdef int32_t* start = self.neighbour_start
        cdef Py_ssize_t i, j, k
        memset(start, 0, (p.n + 2) * sizeof(int32_t))
        for k in range(p.start[p.n]):
            start[p.column[k] + 2] += 1
        for i in range(p.n):
            start[i + 2] += start[i + 1] + p.start[i + 1] - p.start[i]
        for i in range(p.n):
            for k in range(p.start[i], p.start[i + 1]):
                j = p.column[k]
                self.neighbour[start[i + 1]], self.neighbour[start[j + 1]] = j, i
                start[i + 1], start[j + 1] = start[i + 1] + 1, start[j + 1] + 1

    cdef Py_ssize_t set_hubs_aside(self) noexcept nogil:
        """A state such as a restart would make any graph short. Returns how many are no hubs."""
        cdef Py_ssize_t i, n_others = 0, first_hub = self.pattern.n
        cdef double most = 4 * sqrt(self.pattern.n)
        for i in range(self.pattern.n):
            if self.neighbour_start[i + 1] - self.neighbour_start[i] > most:
                first_hub -= 1
                self.node[first_hub], self.seen_in[i] = i, CUT
            else:
                self.node[n_others], self.seen_in[i] = i, 0
                n_others += 1
        return n_others

    cdef Py_ssize_t search(self, Py_ssize_t root, int32_t* found) noexcept nogil:
        """List what `root` is connected to, breadth first, and return how many that is."""
        cdef Py_ssize_t i, j, k, head = 0, tail = 1
        cdef int32_t search = self.n_searches + 1
        found[0], self.level[root], self.seen_in[root], self.n_searches = root, 0, search, search
        while head < tail:
            i, head = found[head], head + 1
            for k in range(self.neighbour_start[i], self.neighbour_start[i + 1]):
                j = self.neighbour[k]
                if self.seen_in[j] < search:
                    self.seen_in[j], self.level[j], found[tail] = search, self.level[i] + 1, j
                    tail += 1
        return tail

    cdef Py_ssize_t dissect(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        """Cut each connected part of these nodes at its middle level, and put that level last.

        Returns the number of parts, or -1 if a cut is too wide.
        """
        cdef Py_ssize_t i, n, low, high, n_children, n_parts = 0, at = first
        cdef int32_t middle, before = self.n_searches
        cdef int32_t* part
        for i in range(first, end):
            if self.seen_in[self.node[i]] <= before:
                at += self.search(self.node[i], self.queue + at)
        while first < end:  # the queue now lists part after part, each from a root of level 0
            part, n = self.queue + first, 1
            while first + n < end and self.level[part[n]] > 0:
                n += 1
            low = high = n
            if n > LEAF_SIZE:
                self.search(part[n - 1], part)  # from a far end, for many narrow levels
                middle, low, high = self.level[part[n // 2]], n // 2, n // 2
                while self.level[part[low - 1]] == middle:
                    low -= 1
                while high < n and self.level[part[high]] == middle:
                    high += 1
                for i in range(low, high):
                    self.seen_in[part[i]] = CUT
                if <double>(high - low) * (high - low) * (high - low) > self.budget / 10:
                    return -1
            memcpy(self.node + first, part, low * sizeof(int32_t))
            memcpy(self.node + first + low, part + high, (n - high) * sizeof(int32_t))
            memcpy(self.node + first + n - high + low, part + low, (high - low) * sizeof(int32_t))
            n_children = self.dissect(first, first + n - high + low) if n > LEAF_SIZE else 0
            if n_children < 0:
                return -1
            first, n_parts = first + n, n_parts + 1
            self.close_group(first, n_children)
        return n_parts

    cdef void close_group(self, Py_ssize_t end, Py_ssize_t n_children) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.group_start[self.n_groups], end):
            self.group[self.node[i]] = self.n_groups
        self.n_children[self.n_groups], self.group_start[self.n_groups + 1] = n_children, end
        self.n_groups += 1

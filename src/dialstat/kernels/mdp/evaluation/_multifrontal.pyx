"""Elimination on grids: nested dissection (George and Liu), then dense fronts (Duff and Reid).

Iteration needs about as many steps as a graph is long, and a long graph has small separators.
Dissection cuts it into groups. A group's equations and those that border on it make a dense block,
its front. Eliminating the group leaves a remainder on the border, which is added to the front of
the group that cut it off.

One policy on a grid of 250,000 states takes 0.19 s, and 0.83 s with SciPy's `splu` at its best
ordering. With neither, `solve_mdp` on 40,000 states at discount 0.9999 takes 19 s, not 0.22 s.
`bench/speed.py solvers grid` sets it beside SciPy's LU, which QuantEcon calls.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport INT32_MAX
from libc.string cimport memcpy, memset

from dialstat.kernels.mdp.model._table cimport group_by
from dialstat.kernels.runtime.buffers cimport round_up
from dialstat.kernels.runtime.csrc cimport (
    DS_FRONT_FIRST,
    DS_FRONT_LEAK,
    DS_FRONT_REWARD,
    DS_LANES,
)
from dialstat.kernels.runtime.simd cimport chosen_simd

cdef int32_t CUT = INT32_MAX  # in `seen_in`, so that no search crosses a separator
cdef Py_ssize_t LEAF_SIZE = 24
cdef double MOST_STEPS = 2e11
cdef Py_ssize_t MOST_MEMBERS = 32  # of all fronts, for each equation. Grids have about 5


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


cdef inline Py_ssize_t stride_of(Py_ssize_t n_members) noexcept nogil:
    return round_up(DS_FRONT_FIRST + n_members, DS_LANES)


cdef inline Py_ssize_t remainder_size(Front front) noexcept nogil:
    return <Py_ssize_t>front.n_border * (DS_FRONT_FIRST + front.n_border)


cdef Fronts plan_fronts(Dissection dissection, Py_ssize_t most_factors):
    """None if elimination would pass the dissection's budget, or store over `most_factors`."""
    cdef Fronts fronts = Fronts()
    cdef Py_ssize_t n = dissection.pattern.n
    cdef bint affordable
    fronts.pattern, fronts.n_fronts = dissection.pattern, dissection.n_groups
    fronts.front = <Front*>fronts.reserve(fronts.n_fronts * sizeof(Front))
    fronts.member, fronts.place = fronts.indices((MOST_MEMBERS + 1) * n + 1), fronts.indices(n)
    fronts.waiting = fronts.indices(fronts.n_fronts)
    fronts.group_entries(dissection)
    with nogil:
        affordable = fronts.list_members(dissection, MOST_MEMBERS * n)
    if not affordable or fronts.n_factors > most_factors:
        return None
    fronts.reserve_work()
    return fronts


@cython.final
cdef class Fronts(Buffers):
    cdef int group_entries(self, Dissection dissection) except -1:
        cdef const ds_pattern* p = self.pattern
        cdef Py_ssize_t i, k, n_entries = p.start[p.n]
        cdef Buffers scratch = Buffers()
        cdef int32_t* first_front = scratch.indices(n_entries)
        self.entry_start, self.entry = self.indices(self.n_fronts + 2), self.indices(n_entries)
        self.row_of = self.indices(n_entries)
        with nogil:
            for i in range(p.n):
                for k in range(p.start[i], p.start[i + 1]):
                    first_front[k] = min(dissection.group[i], dissection.group[p.column[k]])
                    self.row_of[k] = i
            group_by(first_front, n_entries, self.n_fronts, self.entry_start, self.entry)
        return 0

    cdef bint list_members(self, Dissection dissection, Py_ssize_t most) noexcept nogil:
        """Returns False past `most` members or the dissection's budget."""
        cdef Py_ssize_t f, i, k, _, first, n = 0, n_waiting = 0, waiting_size = 0
        cdef const int32_t* group = dissection.group
        cdef int32_t* seen_in = self.place
        cdef double steps = 0
        cdef Front child
        memset(seen_in, -1, self.pattern.n * sizeof(int32_t))
        for f in range(self.n_fronts):
            first = n
            for _ in range(dissection.n_children[f]):
                n_waiting -= 1
                child = self.front[self.waiting[n_waiting]]
                waiting_size -= remainder_size(child)
                for k in range(child.first, child.first + child.n_border):
                    i = self.member[n] = self.member[k]
                    n, seen_in[i] = n + ((group[i] > f) & (seen_in[i] != f)), f
            for k in range(self.entry_start[f], self.entry_start[f + 1]):
                i = self.row_of[self.entry[k]]
                i = self.member[n] = i if group[i] > f else self.pattern.column[self.entry[k]]
                n, seen_in[i] = n + ((group[i] > f) & (seen_in[i] != f)), f
            self.front[f] = Front(first, 0, n - first, dissection.n_children[f])
            for k in range(dissection.group_start[f], dissection.group_start[f + 1]):
                steps += <double>(n - first) * (n - first)
                self.n_factors += DS_FRONT_FIRST + n - first
                self.member[n], n = dissection.node[k], n + 1
            self.front[f].n_members, self.widest = n - first, max(self.widest, n - first)
            self.waiting[n_waiting], n_waiting = f, n_waiting + 1
            waiting_size += remainder_size(self.front[f])
            self.most_waiting = max(self.most_waiting, waiting_size)
            if n > most or steps > dissection.budget:
                return False
        return True

    cdef int reserve_work(self) except -1:
        self.block = self.doubles((self.widest + 1) * stride_of(self.widest))
        self.runs = self.indices(2 * (DS_FRONT_FIRST + self.widest + 1))
        self.remainders = self.doubles(self.most_waiting)
        self.factors = self.doubles(self.n_factors)
        return 0

    cdef int solve(self, const ds_system* system, double* value, Worker worker) noexcept nogil:
        cdef Py_ssize_t lane
        for lane in range(system.lanes):
            if self.eliminate(system, lane, worker) < 0:
                return -1
            self.substitute_back(value + lane, system.lanes)
        return 0

    cdef int eliminate(
        self, const ds_system* system, Py_ssize_t lane, Worker worker
    ) noexcept nogil:
        cdef Py_ssize_t f, i, _, n, stride, length, n_waiting = 0
        cdef double* remainder = self.remainders
        cdef double* factor = self.factors
        cdef Front front, child
        for f in range(self.n_fronts):
            front = self.front[f]
            n, stride = front.n_members, stride_of(front.n_members)
            self.take_equations(f, system, lane)
            for _ in range(front.n_children):
                n_waiting -= 1
                child = self.front[self.waiting[n_waiting]]
                remainder -= remainder_size(child)
                self.take_remainder(child, remainder, stride)
            while n > front.n_border:
                if (n > 100 or f % 256 == 255) and worker.stopped():
                    return -1
                n = chosen_simd().eliminate_panel(self.block, stride, n, front.n_border)
            for i in range(front.n_border):
                length = DS_FRONT_FIRST + front.n_border
                memcpy(remainder, self.block + i * stride, length * sizeof(double))
                remainder += length
            for i in range(front.n_members - 1, front.n_border - 1, -1):
                memcpy(factor, self.block + i * stride, (DS_FRONT_FIRST + i) * sizeof(double))
                factor += DS_FRONT_FIRST + i
            self.waiting[n_waiting], n_waiting = f, n_waiting + 1
        return 0

    cdef void take_equations(
        self, Py_ssize_t f, const ds_system* system, Py_ssize_t lane
    ) noexcept nogil:
        """Start a front with the entries that no earlier one has."""
        cdef Front front = self.front[f]
        cdef const int32_t* member = self.member + front.first
        cdef Py_ssize_t i, k, stride = stride_of(front.n_members), lanes = system.lanes
        cdef double* row
        memset(self.block, 0, front.n_members * stride * sizeof(double))
        for i in range(front.n_members):
            self.place[member[i]] = i
        for i in range(front.n_border, front.n_members):
            row = self.block + i * stride
            row[DS_FRONT_REWARD] = system.reward[member[i] * lanes + lane]
            row[DS_FRONT_LEAK] = system.leak[member[i] * lanes + lane]
        for i in range(self.entry_start[f], self.entry_start[f + 1]):
            k = self.entry[i]
            row = self.block + self.place[self.row_of[k]] * stride + DS_FRONT_FIRST
            row[self.place[self.pattern.column[k]]] = system.entry[k * lanes + lane]

    cdef void take_remainder(
        self, Front child, const double* remainder, Py_ssize_t stride
    ) noexcept nogil:
        """Its columns mostly stay in order, so they are added in runs."""
        cdef Py_ssize_t i, j, run, n_runs = 1, width = DS_FRONT_FIRST + child.n_border
        cdef const int32_t* member = self.member + child.first
        cdef int32_t* run_start = self.runs
        cdef int32_t* shift = self.runs + width + 1
        cdef double* row
        cdef double* target
        run_start[0] = shift[0] = 0
        for j in range(child.n_border):
            run_start[n_runs], shift[n_runs] = DS_FRONT_FIRST + j, self.place[member[j]] - j
            n_runs += shift[n_runs] != shift[n_runs - 1]
        run_start[n_runs] = width
        for i in range(child.n_border):
            row = self.block + self.place[member[i]] * stride
            for run in range(n_runs):
                target = row + shift[run]
                for j in range(run_start[run], run_start[run + 1]):
                    target[j] += remainder[j]
            remainder += width

    cdef void substitute_back(self, double* value, Py_ssize_t lanes) noexcept nogil:
        cdef Py_ssize_t f, i, j
        cdef const double* factor = self.factors + self.n_factors
        cdef const int32_t* member
        cdef double* known = self.block
        cdef double total
        for f in range(self.n_fronts - 1, -1, -1):
            member = self.member + self.front[f].first
            for i in range(self.front[f].n_border):
                known[i] = value[member[i] * lanes]
            for i in range(self.front[f].n_border, self.front[f].n_members):
                factor -= DS_FRONT_FIRST + i
                total = factor[DS_FRONT_REWARD]
                for j in range(i):
                    total += factor[DS_FRONT_FIRST + j] * known[j]
                known[i] = value[member[i] * lanes] = total

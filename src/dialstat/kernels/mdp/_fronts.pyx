"""Multifrontal elimination (Duff and Reid) of the groups that a dissection has found.

A group's equations and those that border on it make a dense block, its front. Eliminating the group
leaves a remainder on the border, which is added to the front of the group that cut it off.
"""

cimport cython
from libc.string cimport memcpy, memset

from dialstat.kernels.mdp._table cimport group_by
from dialstat.kernels.runtime.buffers cimport round_up
from dialstat.kernels.runtime.csrc cimport (
    DS_FRONT_FIRST,
    DS_FRONT_LEAK,
    DS_FRONT_REWARD,
    DS_LANES,
)
from dialstat.kernels.runtime.simd cimport chosen_simd

cdef Py_ssize_t MOST_MEMBERS = 32  # of all fronts, for each equation. Grids have about 5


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
    fronts.make_room()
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

    cdef bint list_members(self, Dissection dissection, Py_ssize_t room) noexcept nogil:
        """Returns False past `room` members or the dissection's budget."""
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
            if n > room or steps > dissection.budget:
                return False
        return True

    cdef int make_room(self) except -1:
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

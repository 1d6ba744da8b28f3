cimport cython
from libc.stdint cimport int32_t

from dialstat.kernels.mdp.evaluation._ordering cimport Ordering
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport ds_pattern, ds_system
from dialstat.kernels.runtime.threads cimport Worker


@cython.final
cdef class Dissection(Buffers):
    cdef const ds_pattern* pattern  # the ordering's
    cdef int32_t* neighbour_start
    cdef int32_t* neighbour
    cdef int32_t* queue
    cdef int32_t* level
    cdef int32_t* seen_in  # the last search that met each equation
    cdef int32_t n_searches
    cdef double budget  # of steps of elimination

    # The groups: uncut parts and separators, each after the parts that it separates.
    cdef Py_ssize_t n_groups
    cdef int32_t* node  # the equations, by group
    cdef int32_t* group  # of each equation
    cdef int32_t* group_start
    cdef int32_t* n_children

    cdef bint find_groups(self, double steps_per_entry) noexcept nogil
    cdef void link(self) noexcept nogil
    cdef Py_ssize_t set_hubs_aside(self) noexcept nogil
    cdef Py_ssize_t search(self, Py_ssize_t root, int32_t* found) noexcept nogil
    cdef Py_ssize_t dissect(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil
    cdef void close_group(self, Py_ssize_t end, Py_ssize_t n_children) noexcept nogil


cdef struct Front:
    Py_ssize_t first  # in `member`
    int32_t n_members, n_border  # the border comes first, and the group's own equations last
    int32_t n_children


@cython.final
cdef class Fronts(Buffers):
    cdef const ds_pattern* pattern
    cdef Py_ssize_t n_fronts, n_factors, most_waiting, widest
    cdef Front* front
    cdef int32_t* member
    cdef int32_t* entry_start  # of each front, in `entry`
    cdef int32_t* entry  # the pattern's, by the first front that meets them
    cdef int32_t* row_of  # each of the pattern's entries
    cdef int32_t* place  # of each equation, in the front in hand
    cdef int32_t* waiting  # the fronts whose parent is yet to come
    cdef int32_t* runs  # of a child's columns
    cdef double* block  # the front in hand
    cdef double* remainders  # of the waiting fronts
    cdef double* factors  # the eliminated rows

    cdef int group_entries(self, Dissection dissection) except -1
    cdef bint list_members(self, Dissection dissection, Py_ssize_t most) noexcept nogil
    cdef int reserve_work(self) except -1
    cdef int solve(self, const ds_system* system, double* value, Worker worker) noexcept nogil
    cdef int eliminate(
        self, const ds_system* system, Py_ssize_t lane, Worker worker
    ) noexcept nogil
    cdef void take_equations(
        self, Py_ssize_t f, const ds_system* system, Py_ssize_t lane
    ) noexcept nogil
    cdef void take_remainder(
        self, Front child, const double* remainder, Py_ssize_t stride
    ) noexcept nogil
    cdef void substitute_back(self, double* value, Py_ssize_t lanes) noexcept nogil


cdef Fronts plan_fronts(Dissection dissection, Py_ssize_t most_factors)

cimport cython
from libc.stdint cimport int32_t

from dialstat.kernels.mdp._dissection cimport Dissection
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport ds_pattern, ds_system
from dialstat.kernels.runtime.threads cimport Worker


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
    cdef bint list_members(self, Dissection dissection, Py_ssize_t room) noexcept nogil
    cdef int make_room(self) except -1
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

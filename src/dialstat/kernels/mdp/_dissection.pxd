cimport cython
from libc.stdint cimport int32_t

from dialstat.kernels.mdp._ordering cimport Ordering
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport ds_pattern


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

from libc.stdint cimport int32_t

from dialstat.kernels.mdp.model._table cimport Table
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport ds_pattern


cdef class Ordering(Buffers):
    cdef Table table
    cdef ds_pattern pattern
    cdef Py_ssize_t most_entries, loop_size
    cdef int32_t* loop  # the states of a closed loop that pays
    cdef int32_t* edge_start
    cdef int32_t* edge
    cdef int32_t* scratch

    cdef void list_edges(self, const double* policy, const double* weight) noexcept nogil
    cdef void order_components(self, bint endless) noexcept nogil
    cdef void place(self, const int32_t* states, Py_ssize_t n, bint endless) noexcept nogil
    cdef void lay_out(self) noexcept nogil
    cdef void order_for_sweeps(self, const double* weight) noexcept nogil
    cdef unbounded(self)

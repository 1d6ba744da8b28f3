from libc.stdint cimport int32_t

from dialstat.kernels._runtime cimport Buffers
from dialstat.kernels._steps cimport ds_sparse, ds_table


cdef void group_by(
    const int32_t* key, Py_ssize_t n, Py_ssize_t n_keys, int32_t* start, int32_t* members
) noexcept nogil


cdef class Table(Buffers):
    cdef ds_table rows
    cdef Py_ssize_t n_rows, n_outcomes, n_steps
    cdef double largest_reward
    cdef double* weight  # of each outcome
    cdef int32_t* row  # of each outcome
    cdef int32_t* outcome  # of each step; -1 for a step of no weight
    cdef const double[::1] step_weight

    cdef ds_sparse by_user(self, const int32_t[::1] user) except *

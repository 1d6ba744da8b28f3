cimport cython
from libc.stdint cimport int32_t


@cython.final
cdef class SparseRows:
    cdef readonly object columns, bounds
    cdef readonly Py_ssize_t n_columns
    cdef readonly bint unit
    cdef const int32_t[::1] column
    cdef const Py_ssize_t[::1] bound

from libc.stdint cimport int32_t

from dialstat.kernels.mdp.model._table cimport Table
from dialstat.kernels.runtime.buffers cimport Buffers


cdef class ProperPolicy(Buffers):
    cdef Table table
    cdef int32_t* arrival_start
    cdef int32_t* arrival  # outcomes by next state
    cdef int32_t* unpaid  # whether a row can be taken for ever with no reward
    cdef double* arrived  # a row's weight into states that have their action
    cdef int32_t* queue
    cdef int32_t* queued

    cdef void find(self, const double* weight, const double* total, int32_t* action) noexcept nogil
    cdef bint rest(self, Py_ssize_t s, int32_t* action) noexcept nogil

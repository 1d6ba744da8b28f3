cimport cython
from libc.stdint cimport int32_t

from dialstat.kernels.mdp.evaluation._method cimport Method
from dialstat.kernels.mdp.model._table cimport Table
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport ds_pattern, ds_system
from dialstat.kernels.runtime.threads cimport Worker


@cython.final
cdef class Sweeps(Buffers):
    cdef Table table
    cdef const double* weight  # of each outcome
    cdef Method method
    cdef Py_ssize_t capacity  # for entries
    cdef ds_pattern pattern
    cdef ds_system system

    cdef inline Py_ssize_t in_order(self, Py_ssize_t i) noexcept nogil:
        """The state of equation i, and equally the equation of state i."""
        return self.pattern.n - 1 - i if self.pattern.backward else i

    cdef bint load(self, const int32_t* action, bint padded, Worker worker) noexcept nogil
    cdef Py_ssize_t lay_out(self, const int32_t* action, bint padded) noexcept nogil
    cdef int reserve_entries(self, Py_ssize_t n_entries, Worker worker) noexcept
    cdef inline void prefetch(self, Py_ssize_t s, Py_ssize_t a) noexcept nogil
    cdef bint write(self, Py_ssize_t s, Py_ssize_t a) noexcept nogil
    cdef void find_deflation(self) noexcept nogil
    cdef void guess(self, double* value) noexcept nogil
    cdef bint approach(self, double* value, double residual, Worker worker) noexcept nogil
    cdef bint solve(self, double* value, Worker worker) noexcept nogil

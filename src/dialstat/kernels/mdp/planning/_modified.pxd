cimport cython
from libc.stdint cimport int32_t

from dialstat.kernels.mdp.evaluation._sweeps cimport Sweeps
from dialstat.kernels.mdp.planning._bellman cimport QValues
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.threads cimport Worker


@cython.final
cdef class ModifiedPolicyIteration(Buffers):
    cdef QValues q
    cdef Sweeps sweeps
    cdef int32_t* action
    cdef double* last_value
    cdef double* safe_drift  # of each state: up to which its action stays the best
    cdef double drift  # a bound on how far any gap between actions has moved in all
    cdef double largest_gain
    cdef Py_ssize_t n_evaluations
    cdef bint has_ties, is_loaded

    cdef bint solve(self, int32_t* action, bint warm, Worker worker) noexcept nogil
    cdef void add_drift(self) noexcept nogil
    cdef Py_ssize_t improve(self) noexcept nogil
    cdef Py_ssize_t improve_batch(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil

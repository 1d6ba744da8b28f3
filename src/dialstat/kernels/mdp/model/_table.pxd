from libc.stdint cimport int32_t

from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport ds_counts, ds_table


cdef void group_by(
    const int32_t* key, Py_ssize_t n, Py_ssize_t n_keys, int32_t* start, int32_t* members
) noexcept nogil
cdef copied(const void* values, Py_ssize_t n, dtype)


cdef class Steps:
    cdef const int32_t[::1] state, action, next_state
    cdef const double[::1] reward, weight
    cdef Py_ssize_t n, n_states, n_actions

    cdef int borrow(self, model) except -1
    cdef bint in_range(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil

    cdef inline Py_ssize_t row(self, Py_ssize_t i) noexcept nogil:
        return self.state[i] * self.n_actions + self.action[i]


cdef class Table(Buffers):
    cdef Steps steps
    cdef ds_table rows
    cdef object borrowed_starts  # keeps `rows.start` alive, if it is not the table's own
    cdef Py_ssize_t n_rows, n_outcomes
    cdef bint can_end  # whether any outcome leads to the end
    cdef double least_reward  # 0 until it is asked for
    cdef double* weight  # of each outcome
    cdef int32_t* row  # of each outcome
    cdef int32_t* outcome  # of each step; -1 for a step of no weight

    cdef double smallest_reward(self) noexcept nogil
    cdef ds_counts by_user(self, const int32_t[::1] user) except *

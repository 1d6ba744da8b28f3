cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from dialstat.kernels.mdp.model._table cimport Table
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport ds_table


cdef struct Choice:
    Py_ssize_t action
    double gap  # to the second best


@cython.final
cdef class QValues(Buffers):
    cdef Table table
    cdef ds_table rows  # the table's, but for the rewards, which may be shaped
    cdef const double* weight  # of each outcome
    cdef double discount, tie, floor_share
    cdef double* total  # the weight of each row
    cdef double* mean_reward  # of each row; -inf for an action that does not exist
    cdef double* q  # of each row, as of its state's last backup
    cdef double* value  # of each state; value[-1] is the end's
    cdef int32_t* first_action  # of each state; -1 at an end
    cdef double reward_size, widest_tie

    cdef void summarise(self) noexcept nogil
    cdef void rescale(self) noexcept nogil
    cdef void back_up(self, Py_ssize_t s) noexcept nogil
    cdef void prefetch(self, Py_ssize_t near, Py_ssize_t far) noexcept nogil
    cdef bint ties(self, Py_ssize_t s, Py_ssize_t a, Py_ssize_t best) noexcept nogil
    cdef Py_ssize_t first_tie(self, Py_ssize_t s, Choice best) noexcept nogil
    cdef double size(self, Py_ssize_t row) noexcept nogil

    cdef inline Choice best(self, Py_ssize_t s) noexcept nogil:
        cdef const double* q = self.q + s * self.rows.n_actions
        cdef Py_ssize_t a, action = 0
        cdef double best = q[0], second = -INFINITY
        for a in range(1, self.rows.n_actions):
            action = a if q[a] > best else action
            second, best = max(second, min(q[a], best)), max(q[a], best)
        return Choice(action, best - second)

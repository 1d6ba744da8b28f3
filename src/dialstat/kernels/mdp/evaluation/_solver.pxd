from dialstat.kernels.mdp.evaluation._method cimport Method
from dialstat.kernels.mdp.evaluation._multifrontal cimport Dissection, Fronts
from dialstat.kernels.mdp.evaluation._ordering cimport Ordering
from dialstat.kernels.mdp.model._table cimport Table
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport ds_pattern, ds_simd, ds_system, ds_table
from dialstat.kernels.runtime.threads cimport Worker


cdef double exact_residual(double discount) noexcept nogil
cdef bint local_residuals(
    const ds_pattern* pattern, const ds_system* system, const double* value,
    const double* relative, Table table, double* residual,
) noexcept nogil


cdef class Solver(Buffers):
    cdef Table table
    cdef ds_table rows  # the table's, but for the rewards, which may be shaped
    cdef const ds_simd* simd
    cdef Ordering ordering
    cdef Dissection dissection
    cdef Fronts fronts
    cdef ds_pattern* pattern  # the ordering's
    cdef ds_system system
    cdef bint direct, has_deflation, has_fill, has_fronts
    cdef Method method  # that solved the last system
    cdef bint stalled  # whether iteration has failed, after which every system is eliminated
    cdef bint uneven  # whether small values may need more digits than the largest leaves them
    cdef bint corrected  # whether they ever did
    cdef double tolerance
    cdef Py_ssize_t capacity, cheap_fill
    cdef double* value  # by position, then lane
    cdef double* right_side  # of a second system, and
    cdef double* solution

    cdef int reserve_fill(self, Py_ssize_t fill) except -1
    cdef void plan(self, const double* policy, const double* weight, Worker worker) noexcept nogil
    cdef void choose_method(self, Worker worker) noexcept nogil
    cdef bint dissect(self, Worker worker) noexcept nogil
    cdef bint plan_fill(self, Py_ssize_t most, Py_ssize_t budget, Worker worker) noexcept nogil
    cdef void assemble(
        self, Py_ssize_t first, Py_ssize_t end, const double* weight, double least
    ) noexcept nogil
    cdef int evaluate(self, const double* weight, double* value, Worker worker) noexcept nogil
    cdef int solve(self, Worker worker) noexcept nogil
    cdef int reserve_most_fill(self, Worker worker) noexcept
    cdef int eliminate(self, Worker worker) noexcept nogil
    cdef int iterate(self, Worker worker) noexcept nogil
    cdef int find_horizons(self, double* horizon, Worker worker) noexcept nogil
    cdef int correct_small_values(self, const double* relative, Worker worker) noexcept nogil
    cdef int converge(
        self, const double* reward, const double* relative, double absolute, double* v,
        Worker worker,
    ) noexcept nogil

from libc.stdint cimport int32_t

from dialstat.kernels.hmm.inference._arguments cimport Arguments
from dialstat.kernels.hmm.inference._chain cimport Chain
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport ds_chain, ds_run, ds_simd, ds_tile
from dialstat.kernels.runtime.threads cimport Worker


cdef class LogitChain(Chain):
    cdef readonly object coefficients, covariates
    cdef Py_ssize_t n_terms, n_rows
    cdef const double* values  # of the covariates

    cdef Py_ssize_t n_sums(self) noexcept
    cdef tuple unpack(self, const double* sums)


cdef class RowChain(Buffers):
    cdef LogitChain source
    cdef const ds_simd* vectors
    cdef ds_chain chain
    cdef Py_ssize_t n_states, capacity, stride, n_frames
    cdef int32_t* labels
    cdef int32_t* label_path
    cdef double* coefficients
    cdef double* shift
    cdef double* total
    cdef double* carried
    # Tiles. A source is a state to move from or, as the last, the start.
    cdef double* terms  # (terms)
    cdef double* chances  # (sources, states)
    cdef double* logs  # the same, where the arithmetic needs them
    cdef double* before  # (sources): alpha of the row before
    cdef double* beliefs  # (states)
    cdef double* moves  # (sources, states): the beliefs in the row's transition
    cdef double* products  # (pairs of terms)
    cdef double* weights  # (pairs of states)

    cdef ds_tile tile(self, double* first, Py_ssize_t n_rows) noexcept nogil
    cdef void evaluate(self, int mode, const double* covariates, Py_ssize_t n) noexcept nogil
    cdef void write(self, const double* table, Py_ssize_t n, bint backward) noexcept nogil
    cdef const ds_chain* load(
        self, const ds_chain* usual, const double* covariates, Py_ssize_t n, bint backward
    ) noexcept nogil
    cdef const ds_chain* load_rows(
        self, const ds_chain* usual, Py_ssize_t row, Py_ssize_t n, bint backward
    ) noexcept nogil
    cdef int go_back(
        self, Worker worker, Arguments call, const ds_chain* usual, ds_run group,
        Py_ssize_t first, Py_ssize_t s, double* slot,
    ) noexcept nogil
    cdef void backtrack(
        self, Arguments call, ds_run* piece, Py_ssize_t row, bint ends
    ) noexcept nogil
    cdef void smooth(
        self, Arguments call, ds_run* piece, double weight, bint ends, bint counted
    ) noexcept nogil
    cdef void find_moves(self) noexcept nogil
    cdef void add_sums(self, Arguments call, double* slot) noexcept nogil

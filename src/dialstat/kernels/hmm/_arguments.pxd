from libc.stdint cimport int32_t

from dialstat.kernels.hmm._emissions cimport Emissions
from dialstat.kernels.hmm._layout cimport Chain, Layout
from dialstat.kernels.runtime.buffers cimport Buffers


cdef enum Task:
    SCORE
    FILTER
    DECODE
    SMOOTH
    MESSAGES


cdef int check_model(Chain chain, Emissions emissions, bint labelled) except -1


cdef class Arguments(Buffers):
    cdef Chain chain
    cdef Emissions emissions
    cdef object rows, n_threads
    cdef const double* frames  # the values of `rows`
    cdef const int32_t[::1] labels
    cdef Py_ssize_t* offset  # each sequence's first row, and then the end
    cdef Py_ssize_t n_rows, n_columns, n_sequences, longest
    cdef Py_ssize_t typical  # the mean over rows of their sequence's length
    cdef const double* weights  # of the sequences, if any
    cdef Task task
    cdef Layout layout  # in the arithmetic to try first
    # Outputs that are not wanted stay NULL.
    cdef double* log_likelihood
    cdef double* states
    cdef double* by_label
    cdef double* log_beta
    cdef int32_t* state_path
    cdef int32_t* label_path
    cdef double* slots  # each chunk's sums: starts, transitions, label transitions, statistics
    cdef Py_ssize_t n_chunks, slot_size, transitions_at, label_transitions_at, statistics_at

    cdef empty(self, Py_ssize_t n_columns, double** values)
    cdef int share_out(self, double cost, Py_ssize_t most) except -1
    cdef Py_ssize_t first_sequence(self, Py_ssize_t chunk, Py_ssize_t n_chunks) noexcept nogil

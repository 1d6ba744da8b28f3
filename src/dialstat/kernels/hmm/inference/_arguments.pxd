from libc.stdint cimport int32_t

from dialstat.kernels.hmm.emissions._base cimport Emissions
from dialstat.kernels.hmm.inference._chain cimport Chain, Layout
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport DS_LANES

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
    cdef Py_ssize_t logits_at  # of a `LogitChain`'s sums, which come last

    cdef empty(self, Py_ssize_t n_columns, double** values)
    cdef int share_out(self, double cost, Py_ssize_t most) except -1
    cdef Py_ssize_t first_sequence(self, Py_ssize_t chunk, Py_ssize_t n_chunks) noexcept nogil


cdef struct Stretch:
    Py_ssize_t start, end  # the rows whose results it gives
    Py_ssize_t first  # the row that its lane reads first
    Py_ssize_t sequence  # of row `start`
    Py_ssize_t seam[2]  # at its start and at its end: that seam's number, or -1 between sequences


cdef struct Bundle:
    Stretch stretches[DS_LANES]
    Py_ssize_t n_steps


cdef class Stretches(Buffers):
    cdef Arguments call
    cdef Bundle* bundles
    cdef Py_ssize_t n_bundles, n_seams, overlap, most_steps, n_frames
    cdef Py_ssize_t row, sequence  # the first that no stretch has yet

    cdef int add_bundle(self, Py_ssize_t reach) except -1
    cdef Py_ssize_t fill(self, Stretch* stretch, Py_ssize_t reach) noexcept

from dialstat.kernels.hmm._arguments cimport Arguments
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport DS_LANES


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

cimport cython
from cpython.pythread cimport PyThread_type_lock

from dialstat.kernels.runtime.buffers cimport Buffers


cdef Py_ssize_t chunk_count(double cost, double most) noexcept
cdef Py_ssize_t slot_count(double cost, Py_ssize_t slot_size) noexcept


@cython.final
cdef class ChunkQueue:
    cdef PyThread_type_lock lock
    cdef Py_ssize_t n_taken, n_chunks
    cdef bint stopped

    cdef Py_ssize_t take(self) noexcept nogil


cdef class Worker(Buffers):
    cdef ChunkQueue chunks
    cdef bint leads  # on the calling thread
    cdef double last_poll
    cdef object error

    cdef int work(self, Py_ssize_t chunk) noexcept nogil
    cdef int fail(self, error) noexcept
    cdef bint stopped(self) noexcept nogil
    cdef void poll_signals(self) noexcept
    cdef void drain(self) noexcept nogil


cdef int run(make_worker, Py_ssize_t n_chunks, double cost, n_threads) except -1

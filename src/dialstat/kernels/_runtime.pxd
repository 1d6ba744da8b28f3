from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int32_t

from dialstat.kernels._steps cimport ds_steps


cdef const ds_steps* vector_steps() noexcept nogil
cdef const ds_steps* steps_for(Py_ssize_t n_lanes) noexcept nogil
cdef const ds_steps* scalar_steps() noexcept nogil
cdef Py_ssize_t chunk_count(double cost, double most) noexcept
cdef Py_ssize_t slot_count(double cost, Py_ssize_t slot_size) noexcept


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t unit) noexcept nogil:
    return (n + unit - 1) // unit * unit


cdef class Buffers:
    cdef list blocks
    cdef char* spare
    cdef Py_ssize_t n_spare

    cdef void* reserve(self, Py_ssize_t n_bytes) except NULL
    cdef double* doubles(self, Py_ssize_t n) except NULL
    cdef double* zeros(self, Py_ssize_t n) except NULL
    cdef int32_t* indices(self, Py_ssize_t n) except NULL


cdef struct Queue:
    PyThread_type_lock lock
    Py_ssize_t next, end
    bint stopped


cdef class Worker(Buffers):
    cdef Queue* queue
    cdef PyThread_type_lock busy
    cdef double next_poll
    cdef object error

    cdef int work(self, Py_ssize_t chunk) noexcept nogil
    cdef int fail(self, error) noexcept
    cdef bint stopped(self) noexcept nogil
    cdef void poll_signals(self) noexcept
    cdef void drain(self) noexcept nogil


cdef int run(make_worker, Py_ssize_t n_chunks, double cost, n_threads) except -1

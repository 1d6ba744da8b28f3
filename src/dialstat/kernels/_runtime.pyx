"""What every kernel runs on: the instruction set, work buffers and threads."""

import os

import numpy as np

from dialstat.kernels._checks import count

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)
from libc.math cimport INFINITY
from libc.string cimport memset

from dialstat.kernels._steps cimport ds_available


cdef extern from "pythread.h" nogil:
    unsigned long PyThread_start_new_thread(void (*)(void*) noexcept nogil, void*)
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long, int)


cdef extern from *:
    """
    /* Under AddressSanitizer every buffer gets a block of its own, so that overruns show. */
    #ifdef __SANITIZE_ADDRESS__
    #define DS_BLOCK_BYTES 0
    #else
    #define DS_BLOCK_BYTES (1 << 16)
    #endif
    """
    Py_ssize_t DS_BLOCK_BYTES


cdef extern from "<time.h>" nogil:
    cdef struct timespec:
        long tv_sec, tv_nsec
    int TIME_UTC
    int timespec_get(timespec*, int)


# Costs are rough nanoseconds on one core, reckoned from sizes alone.
cdef double CHUNK_COST = 20e3
cdef double THREAD_COST = 60e3
cdef double POLL_SECONDS = 0.05
cdef double SPIN_SECONDS = 300e-6
cdef Py_ssize_t ALIGNMENT = 64

cdef const ds_steps* chosen = ds_available(0)


def instruction_sets():
    """The instruction sets that this processor can run, fastest first."""
    return [
        ds_available(rank).name.decode() for rank in range(4) if ds_available(rank) != NULL
    ]


def instruction_set():
    """The instruction set in use: the fastest, unless DIALSTAT_ISA names another."""
    return chosen.name.decode()


def select(name):
    global chosen
    if name not in instruction_sets():
        raise ValueError(f"DIALSTAT_ISA is {name!r}, but this processor has {instruction_sets()}")
    chosen = ds_available(instruction_sets().index(name))


select(os.environ.get("DIALSTAT_ISA", "").lower() or instruction_set())

cdef const ds_steps* scalar = ds_available(instruction_sets().index("scalar"))


cdef const ds_steps* vector_steps() noexcept nogil:
    return chosen


cdef const ds_steps* steps_for(Py_ssize_t n_lanes) noexcept nogil:
    """Work that would leave half of the widest vectors empty takes the next width down."""
    return ds_available(1) if chosen.width == 8 and n_lanes <= 4 else chosen


cdef const ds_steps* scalar_steps() noexcept nogil:
    return scalar


def thread_count(n_threads=None):
    """How many threads a call may use: `n_threads`, else OMP_NUM_THREADS, else the cores."""
    if n_threads is not None:
        return count("n_threads", n_threads, 1, 4096)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


cdef Py_ssize_t chunk_count(double cost, double most) noexcept:
    """A power of two, so that equal chunks share out evenly. The threads play no part in it."""
    cdef Py_ssize_t n = 1
    while 2 * n <= min(cost / CHUNK_COST, most, 256):
        n *= 2
    return n


cdef Py_ssize_t slot_count(double cost, Py_ssize_t slot_size) noexcept:
    """As `chunk_count`, where each chunk fills a slot of partial sums, to be added in order."""
    return chunk_count(cost, min(cost / (10.0 * slot_size), max(8.0, 4e6 / slot_size)))


cdef class Buffers:
    """Aligned memory that lives as long as its owner. NumPy asks for huge pages where they help."""

    def __cinit__(self):
        self.blocks = []

    cdef void* reserve(self, Py_ssize_t n_bytes) except NULL:
        cdef Py_buffer view
        n_bytes = round_up(max(n_bytes, 1), ALIGNMENT)
        if n_bytes > self.n_spare:
            block = np.empty(max(n_bytes, DS_BLOCK_BYTES) + ALIGNMENT, dtype=np.uint8)
            self.blocks.append(block)
            PyObject_GetBuffer(block, &view, PyBUF_WRITABLE)
            self.spare = <char*>view.buf + (-<size_t>view.buf) % ALIGNMENT
            self.n_spare = view.len - ALIGNMENT
            PyBuffer_Release(&view)
        self.spare += n_bytes
        self.n_spare -= n_bytes
        return self.spare - n_bytes

    cdef double* doubles(self, Py_ssize_t n) except NULL:
        return <double*>self.reserve(n * sizeof(double))

    cdef double* zeros(self, Py_ssize_t n) except NULL:
        return <double*>memset(self.doubles(n), 0, n * sizeof(double))

    cdef int32_t* indices(self, Py_ssize_t n) except NULL:
        return <int32_t*>self.reserve(n * sizeof(int32_t))


cdef double now() noexcept nogil:
    cdef timespec time
    timespec_get(&time, TIME_UTC)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef class Worker(Buffers):
    """One thread's share of a call. What `work` yields must depend on the chunk alone."""

    def __dealloc__(self):
        if self.busy != NULL:
            PyThread_free_lock(self.busy)

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        """Do one chunk. Here and in its helpers, -1 means that the call has failed or stopped."""
        return 0

    cdef int fail(self, error) noexcept:
        self.error = error
        PyThread_acquire_lock(self.queue.lock, WAIT_LOCK)
        self.queue.stopped = True
        PyThread_release_lock(self.queue.lock)
        return -1

    cdef bint stopped(self) noexcept nogil:
        """Long loops ask this often, so that Ctrl-C and other threads' errors end them."""
        if self.next_poll < INFINITY and abs(now() - self.next_poll) > POLL_SECONDS:
            with gil:
                self.poll_signals()
        return self.queue.stopped

    cdef void poll_signals(self) noexcept:
        self.next_poll = now()
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.fail(error)

    cdef void drain(self) noexcept nogil:
        cdef Py_ssize_t chunk
        while not self.stopped():
            PyThread_acquire_lock(self.queue.lock, WAIT_LOCK)
            chunk = self.queue.next
            self.queue.next += 1
            PyThread_release_lock(self.queue.lock)
            if chunk >= self.queue.end:
                return
            self.work(chunk)


cdef void assist(void* worker) noexcept nogil:
    (<Worker>worker).drain()
    PyThread_release_lock((<Worker>worker).busy)


cdef void join(Worker leader, PyThread_type_lock busy) noexcept nogil:
    # Waking from sleep takes longer than the last chunk usually does.
    cdef double start = now()
    while 0 <= now() - start < SPIN_SECONDS:
        if PyThread_acquire_lock(busy, NOWAIT_LOCK):
            return
    while not PyThread_acquire_lock_timed(busy, <long long>(1e6 * POLL_SECONDS), 0):
        leader.stopped()


cdef int run(make_worker, Py_ssize_t n_chunks, double cost, n_threads) except -1:
    """Work through the chunks without the GIL, on this thread and on others started for the call.

    No pool outlives the call, so a forked child finds nothing missing.
    """
    cdef Py_ssize_t wanted = min(n_chunks, <Py_ssize_t>min(cost / THREAD_COST, 4096))
    cdef Queue queue = Queue(NULL, 0, n_chunks, False)
    cdef Worker leader, helper
    cdef list helpers = []
    wanted = min(wanted, thread_count(n_threads)) if wanted > 1 or n_threads is not None else 1
    leader = make_worker()
    queue.lock = PyThread_allocate_lock()
    if queue.lock == NULL:
        raise MemoryError
    leader.queue, leader.next_poll = &queue, now()
    try:
        for _ in range(wanted - 1):
            helper = make_worker()
            helper.queue, helper.next_poll = &queue, INFINITY
            helper.busy = PyThread_allocate_lock()
            if helper.busy == NULL:
                raise MemoryError
            PyThread_acquire_lock(helper.busy, WAIT_LOCK)
            helpers.append(helper)
            if PyThread_start_new_thread(assist, <void*>helper) == <unsigned long>-1:
                helpers.pop()
                break
    except BaseException as error:
        leader.fail(error)
    with nogil:
        leader.drain()
    for helper in helpers:
        with nogil:
            join(leader, helper.busy)
    PyThread_free_lock(queue.lock)
    for helper in [leader, *helpers]:
        if helper.error is not None:
            raise helper.error
    return 0

"""Share a call's chunks among threads, and let Ctrl-C stop it.

Helpers are plain daemon threads. ThreadPoolExecutor is as fast, but Python would wait at exit for
a daemon's call to end. OpenMP hangs after a fork.
"""

import os
from _thread import start_new_thread
from contextlib import suppress
from functools import cache

import joblib

from dialstat._core.checks import count

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)
from libc.math cimport sqrt


cdef extern from "Python.h" nogil:
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible)


cdef extern from "<time.h>" nogil:
    cdef struct timespec:
        long tv_sec, tv_nsec
    int TIME_UTC
    int timespec_get(timespec*, int)


# Costs are rough nanoseconds on one core, reckoned from sizes alone.
cdef double CHUNK_COST = 20e3
cdef double THREAD_COST = 8e3  # to the caller, of each helper
cdef double POLL_SECONDS = 0.05
# Helpers sleep this long for the next call. Starting one for each costs the benchmarks 5%.
cdef double IDLE_SECONDS = 0.02
# A thread that waits stays awake this long at first, which saves 5% of a call under 1 ms.
cdef double SPIN_SECONDS = 300e-6

cdef object idle_helpers = []
usable_cores = cache(joblib.cpu_count)  # it reads the cgroup's files
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=usable_cores.cache_clear)
    os.register_at_fork(after_in_child=idle_helpers.clear)


def thread_count(n_threads=None):
    """Say how many threads a call may use.

    Parameters
    ----------
    n_threads : int, optional
        The call's own limit.

    Returns
    -------
    int
        `n_threads`, else OMP_NUM_THREADS, else the cores that the process's affinity and its
        container's CPU quota allow.
    """
    if n_threads is not None:
        return count("n_threads", n_threads, 1, 4096)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(limit) if limit.isdecimal() and int(limit) > 0 else usable_cores()


cdef Py_ssize_t chunk_count(double cost, double most) noexcept:
    """A power of two, so that equal chunks share out evenly. The threads play no part in it."""
    cdef Py_ssize_t n = 1
    while 2 * n <= min(cost / CHUNK_COST, most, 256):
        n *= 2
    return n


cdef Py_ssize_t slot_count(double cost, Py_ssize_t slot_size) noexcept:
    """As `chunk_count`, where each chunk fills a slot of partial sums, to be added in order."""
    return chunk_count(cost, min(cost / (10.0 * slot_size), max(8.0, 4e6 / slot_size)))


cdef double now() noexcept nogil:
    cdef timespec time
    timespec_get(&time, TIME_UTC)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef PyThread_type_lock new_lock() except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError
    return lock


cdef bint acquire(PyThread_type_lock lock, double seconds) noexcept nogil:
    cdef double began = now()
    while 0 <= now() - began < SPIN_SECONDS:
        if PyThread_acquire_lock(lock, NOWAIT_LOCK):
            return True
    return PyThread_acquire_lock_timed(lock, <long long>(1e6 * seconds), 0)


@cython.final
cdef class ChunkQueue:
    """Hands out each chunk of a call once."""

    def __cinit__(self, Py_ssize_t n_chunks):
        self.lock, self.n_chunks = new_lock(), n_chunks

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    cdef Py_ssize_t take(self) noexcept nogil:
        """The next chunk, or -1."""
        while not acquire(self.lock, POLL_SECONDS):
            pass
        cdef Py_ssize_t chunk = self.n_taken
        self.n_taken += 1
        PyThread_release_lock(self.lock)
        return chunk if chunk < self.n_chunks else -1


cdef class Worker(Buffers):
    """One thread's share of a call. What `work` yields must depend on the chunk alone."""

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        """Do one chunk. Here and in its helpers, -1 means that the call has failed or stopped."""
        return 0

    cdef int fail(self, error) noexcept:
        if self.error is None:  # what follows from the first error must not hide it
            self.error = error
        self.chunks.stopped = True
        return -1

    cdef bint stopped(self) noexcept nogil:
        """Long loops ask this often, so that Ctrl-C and other threads' errors end them."""
        if self.leads and abs(now() - self.last_poll) > POLL_SECONDS:
            with gil:
                self.poll_signals()
        return self.chunks.stopped

    cdef void poll_signals(self) noexcept:
        self.last_poll = now()
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.fail(error)

    cdef void drain(self) noexcept nogil:
        cdef Py_ssize_t chunk
        while not self.stopped():
            chunk = self.chunks.take()
            if chunk < 0:
                break
            self.work(chunk)


@cython.final
@cython.internal
cdef class Helper:
    """A thread. Its two locks are signals: one side releases each, and the other acquires it."""

    cdef PyThread_type_lock asked, finished
    cdef void* worker

    def __cinit__(self):
        self.asked = new_lock()
        self.finished = new_lock()
        PyThread_acquire_lock(self.asked, WAIT_LOCK)
        PyThread_acquire_lock(self.finished, WAIT_LOCK)

    def __dealloc__(self):
        if self.asked != NULL:
            PyThread_free_lock(self.asked)
        if self.finished != NULL:
            PyThread_free_lock(self.finished)

    def serve(self):
        while True:
            with nogil:
                while acquire(self.asked, IDLE_SECONDS):
                    (<Worker>self.worker).drain()
                    PyThread_release_lock(self.finished)
            with suppress(ValueError):  # unless a call holds this thread
                return idle_helpers.remove(self)

    cdef void wait(self, Worker leader) noexcept nogil:
        if not PyThread_acquire_lock(self.asked, NOWAIT_LOCK):  # else it never began
            while not acquire(self.finished, POLL_SECONDS):
                leader.stopped()


cdef Helper free_helper():
    try:
        return idle_helpers.pop()
    except IndexError:
        helper = Helper()
    start_new_thread(helper.serve, ())  # Thread.start would wait for it to run
    return helper


cdef int run(make_worker, Py_ssize_t n_chunks, double cost, n_threads) except -1:
    """Work through the chunks without the GIL, on this thread and on helpers."""
    cdef Py_ssize_t wanted = min(n_chunks, <Py_ssize_t>min(sqrt(cost / THREAD_COST), 4096))
    wanted = min(wanted, thread_count(n_threads)) if wanted > 1 or n_threads is not None else 1
    cdef Worker worker, leader = make_worker()
    cdef Helper helper
    cdef list workers = [leader], helpers = []
    leader.chunks, leader.last_poll, leader.leads = ChunkQueue(n_chunks), now(), True
    try:
        for _ in range(wanted - 1):
            worker = make_worker()
            worker.chunks = leader.chunks
            workers.append(worker)
            try:
                helper = free_helper()
            except RuntimeError:  # with no thread to be had, the others do its share
                break
            helpers.append(helper)
            helper.worker = <void*>worker
            PyThread_release_lock(helper.asked)
    except BaseException as error:
        leader.fail(error)
    with nogil:
        leader.drain()
    for helper in helpers:
        with nogil:
            helper.wait(leader)
        idle_helpers.append(helper)
    for worker in workers:
        if worker.error is not None:
            raise worker.error
    return 0

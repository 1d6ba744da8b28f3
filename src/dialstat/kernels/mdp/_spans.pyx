"""Share one pass of a solver among threads, as spans of states."""

cimport cython

from dialstat.kernels.runtime.threads cimport chunk_count, run

cdef double LEAST_COST = 300e3  # of a pass that repays moving its data to another core's cache


@cython.internal
cdef class Spans(Worker):
    cdef Pass function
    cdef void* owner
    cdef Py_ssize_t n, n_chunks
    cdef Tally tally

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        add(&self.tally, self.function(
            self.owner, chunk * self.n // self.n_chunks, (chunk + 1) * self.n // self.n_chunks
        ))
        return 0


cdef inline void add(Tally* whole, Tally part) noexcept nogil:
    whole.largest, whole.count = max(whole.largest, part.largest), whole.count + part.count


cdef Tally in_spans(
    Pass function, void* owner, Py_ssize_t n, double cost, int n_threads, Worker caller
) noexcept nogil:
    """If the pass is cut short, the caller has `stopped`, and must ask before it goes on."""
    if n_threads == 1 or cost < LEAST_COST:
        return function(owner, 0, n)
    with gil:
        try:
            return on_threads(function, owner, n, cost, n_threads)
        except BaseException as error:
            caller.fail(error)
            return Tally(0, 0)


cdef Tally on_threads(Pass function, void* owner, Py_ssize_t n, double cost, n_threads) except *:
    cdef Py_ssize_t n_chunks = chunk_count(cost / 4, n)
    cdef Tally tally = Tally(0, 0)
    workers = []

    def make_worker():
        cdef Spans worker = Spans()
        worker.function, worker.owner, worker.n, worker.n_chunks = function, owner, n, n_chunks
        workers.append(worker)
        return worker

    run(make_worker, n_chunks, cost, n_threads)
    for worker in workers:
        add(&tally, (<Spans>worker).tally)
    return tally

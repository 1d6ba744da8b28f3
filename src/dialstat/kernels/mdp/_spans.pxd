from dialstat.kernels.runtime.threads cimport Worker


cdef struct Tally:  # what a pass finds. Neither part depends on how the states are shared out
    double largest
    Py_ssize_t count


ctypedef Tally (*Pass)(void* owner, Py_ssize_t first, Py_ssize_t end) noexcept nogil


cdef Tally in_spans(
    Pass function, void* owner, Py_ssize_t n, double cost, int n_threads, Worker caller
) noexcept nogil

"""One-pass checks of values. On small arrays NumPy's reductions cost more than the kernels."""

from libc.math cimport fabs


def within(const double[::1] values, double least, double most):
    """Whether every value lies between the bounds, which NaN does not."""
    cdef Py_ssize_t i
    cdef double outside = 0
    with nogil:
        for i in range(values.shape[0]):
            outside = outside if least <= values[i] <= most else 1
    return not outside


def are_distributions(const double[::1] values, Py_ssize_t width, double tolerance):
    """Whether each run of `width` values is not negative and sums to 1."""
    cdef Py_ssize_t row, i
    cdef double total
    for row in range(values.shape[0] // width):
        total = 0
        for i in range(row * width, (row + 1) * width):
            total += values[i] if values[i] >= 0 else 2
        if not fabs(total - 1) <= tolerance:
            return False
    return True


def partition(const Py_ssize_t[::1] lengths, Py_ssize_t n_rows):
    """Whether the lengths are positive and add up to `n_rows`."""
    cdef Py_ssize_t i
    for i in range(lengths.shape[0]):
        if not 0 < lengths[i] <= n_rows:
            return False
        n_rows -= lengths[i]
    return n_rows == 0

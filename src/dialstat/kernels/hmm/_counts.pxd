# What the families of counts share.
from libc.math cimport log


cdef inline double largest_count() noexcept nogil:
    """Past it, rounding leaves nothing of a log-probability's digits."""
    return 1e12


cdef inline str rule_for_counts():
    return f"counts must be whole numbers from 0 to {largest_count():g}"


cdef inline double stirling(double n) noexcept nogil:
    """The logarithm of n!, for any n over 100. C's lgamma is slower, and writes to a global."""
    return (n + 0.5) * log(n) - n + 0.9189385332046727 + (1.0 / 12 - 1 / (360 * n * n)) / n

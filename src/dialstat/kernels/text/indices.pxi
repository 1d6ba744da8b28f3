# A check of indices that is quick enough for the single row of a live dialogue.

from dialstat._core.checks import codes

cdef object INDEX = np.dtype(np.intp)


cdef const Py_ssize_t[::1] indices(str name, values, Py_ssize_t high):
    """A vector of whole numbers in [0, high)."""
    cdef const Py_ssize_t[::1] found
    cdef Py_ssize_t i
    cdef bint outside = False
    if type(values) is np.ndarray and values.dtype is INDEX and values.ndim == 1:
        if values.flags.carray:
            found = values
            for i in range(found.shape[0]):
                outside |= <size_t>found[i] >= <size_t>high
            if not outside:
                return found
    return codes(name, values, 0, high).astype(np.intp)

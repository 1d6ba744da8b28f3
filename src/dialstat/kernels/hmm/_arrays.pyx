"""Small arrays of parameters, which every Baum-Welch step makes and checks anew.

These functions pass what is already right, and leave it to those of `_core.checks` to convert the
rest or to word the error. Each saves a few µs, and a search takes thousands of steps: a default fit
of 8 states to 20 dialogues of 25 turns takes 0.10 s with them, and 0.25 s with `_core.checks` and
NumPy alone.
"""

import numpy as np

from dialstat._core.checks import finite, numbers, probabilities, sequence_lengths, shaped

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, fabs

# Keeps what is merely unseen from becoming impossible, and gives rows with no data a distribution.
cdef double TRACE = 1e-30
cdef object ARRAY = np.ndarray, FLOAT = np.dtype(np.float64), INDEX = np.dtype(np.intp)
cdef object empty = np.empty


cdef void* address(array, Py_ssize_t n_bytes) except NULL:
    """Of a C-ordered array of this size, valid while the array is held."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    PyBuffer_Release(&view)
    if view.len != n_bytes:
        raise ValueError(f"expected an array of {n_bytes} bytes, got {array!r}")
    return view.buf


cdef double* cells(array, Py_ssize_t n) except NULL:
    """The address of the n values of a float64 array."""
    return <double*>address(array, n * sizeof(double))


cdef new_floats(shape, Py_ssize_t size, double** first):
    """An empty array, whose address goes to `first`."""
    array = empty(shape)
    first[0] = cells(array, size)
    return array


cdef int describe(array, Values* found) except -1:
    """Fill in `found`, and return whether the array is aligned and in C's order."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef bint ordered = <size_t>view.buf % view.itemsize == 0
    cdef int axis
    found.first, found.ndim, found.size = <double*>view.buf, view.ndim, 1
    for axis in reversed(range(view.ndim)):
        ordered &= view.shape[axis] == 1 or view.strides[axis] == found.size * view.itemsize
        found.size *= view.shape[axis]
        if axis < 4:
            found.shape[axis] = view.shape[axis]
    PyBuffer_Release(&view)
    return ordered


cdef floats(name, values, tuple ndims, Values* found):
    """As `numbers`."""
    if type(values) is ARRAY and values.dtype is FLOAT and describe(values, found):
        if not ndims or found.ndim in ndims:
            return values
    array = numbers(name, values, *ndims)
    describe(array, found)
    return array


cdef int of_shape(name, array, tuple shape) except -1:
    """As `shaped`."""
    if array.shape != shape:
        shaped(name, array, shape)
    return 0


cdef bounded(name, values, tuple ndims, double least, double most, Values* found=NULL):
    """As `finite`."""
    cdef Values own
    array = floats(name, values, ndims, &own)
    cdef double value, outside = 0
    for value in own.first[:own.size]:
        outside = outside if least <= value <= most else 1
    if found:
        found[0] = own
    return finite(name, array, least=least, most=most) if outside else array


cdef stochastic(name, values, tuple ndims, Values* found=NULL):
    """As `probabilities`, for one to four axes."""
    cdef Values own
    array = floats(name, values, ndims, &own)
    cdef Py_ssize_t size = own.size, width = own.shape[own.ndim - 1], row
    cdef double value, total
    if found:
        found[0] = own
    for row in range(size // width if size else 1):
        total = 0
        for value in own.first[row * width:min((row + 1) * width, size)]:
            total += value if value >= 0 else 2
        if not fabs(total - 1) <= 1e-5:
            return probabilities(name, array)
    return array


cdef Py_ssize_t* partition(lengths, Py_ssize_t n_rows, Buffers owner, Py_ssize_t* n) except NULL:
    """As `sequence_lengths`, but gives the first rows of the `n` sequences, and then the end."""
    cdef Values found
    cdef Py_ssize_t s, size
    cdef Py_ssize_t* offset
    if type(lengths) is ARRAY and lengths.dtype == INDEX and describe(lengths, &found):
        offset = <Py_ssize_t*>owner.reserve((found.size + 1) * sizeof(Py_ssize_t))
        offset[0], n[0] = 0, found.size
        for s in range(found.size):
            size = (<Py_ssize_t*>found.first)[s]
            offset[s + 1] = offset[s] + size if 0 < size <= n_rows - offset[s] else n_rows + 1
        if found.ndim == 1 and offset[found.size] == n_rows > 0:
            return offset
    return partition(sequence_lengths(lengths, n_rows), n_rows, owner, n)


def normalised(counts, allowed):
    cdef Values given, flags
    flags.first = NULL
    counts = floats("counts", counts, (), &given)
    shape = counts.shape
    if allowed is not None:
        allowed = floats("allowed", allowed, (), &flags)
        if allowed.shape != shape:
            return normalised(*map(np.array, np.broadcast_arrays(counts, allowed)))
    cdef Py_ssize_t width = shape[given.ndim - 1] if given.size and given.ndim else 1, row, i
    cdef const double* count = given.first
    cdef double* out
    cdef double total
    result = new_floats(shape, given.size, &out)
    for row in range(given.size // width):
        total = 0
        for i in range(row * width, (row + 1) * width):
            out[i] = count[i] + TRACE if flags.first == NULL or flags.first[i] > 0 else 0
            total += out[i] if count[i] >= 0 else INFINITY
        if not 0 < total < INFINITY:
            finite("counts", counts, least=0)
            raise ValueError(f"allowed must permit something in every row, but row {row} has none")
        for i in range(row * width, (row + 1) * width):
            out[i] /= total
    return result

from libc.string cimport memcpy

from dialstat.kernels.runtime.buffers cimport Buffers, round_up
from dialstat.kernels.runtime.simd cimport simd_for
from dialstat.kernels.runtime.csrc cimport ds_chain, ds_simd


cdef class Chain:
    cdef readonly object start, transitions, label_start, label_transitions
    cdef readonly Py_ssize_t n_labels, n_states


cdef class Layout(Buffers):
    cdef const ds_simd* simd
    cdef ds_chain chain

    cdef double* padded(
        self, const double* matrix, Py_ssize_t n_matrices, Py_ssize_t n_rows, Py_ssize_t n_columns,
        Py_ssize_t width, bint flip,
    ) except NULL


cdef inline Py_ssize_t padded_width(Py_ssize_t n_states) noexcept nogil:
    return round_up(n_states, simd_for(n_states).width)


cdef inline void state_marginals(
    const ds_chain* chain, const double* belief, double* out
) noexcept nogil:
    cdef Py_ssize_t label, j
    memcpy(out, belief, chain.n_states * sizeof(double))
    for label in range(1, chain.n_rows):
        for j in range(chain.n_states):
            out[j] += belief[label * chain.width + j]


cdef inline void label_marginals(
    const ds_chain* chain, const double* belief, double* out
) noexcept nogil:
    cdef Py_ssize_t label, j
    cdef double total
    for label in range(chain.n_rows):
        total = 0
        for j in range(chain.n_states):
            total += belief[label * chain.width + j]
        out[label] = total

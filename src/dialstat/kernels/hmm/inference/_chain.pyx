"""A chain's probabilities: checked, and laid out for the vector steps."""

from libc.math cimport INFINITY, log

from dialstat.kernels.hmm._arrays cimport Values, cells, of_shape, stochastic
from dialstat.kernels.runtime.simd cimport simd_for
from dialstat.kernels.runtime.csrc cimport DS_SCALED


cdef class Chain:
    """The start and transition probabilities of K states, under each of L labels.

    Parameters
    ----------
    start : array_like of shape (L, K), or (K,) for one label
        The probabilities of the first state.
    transitions : array_like of shape (L, K, K), or (K, K)
        A step uses the matrix of the label that it arrives at.
    label_start, label_transitions : array_like of shapes (L,) and (L, L), optional
        A Markov chain over the labels. With it likelihoods are p(X, labels), summed over unknown
        labels; without it they are p(X | labels).
    """

    def __init__(self, start, transitions, label_start=None, label_transitions=None):
        cdef Values first
        start = stochastic("start", start, (1, 2), &first)
        transitions = stochastic("transitions", transitions, (2, 3))
        cdef Py_ssize_t n = first.shape[first.ndim - 1], n_labels = first.size // n
        of_shape("transitions", transitions, start.shape + (n,))
        if first.ndim == 1:
            start, transitions = start[None], transitions[None]
        if (label_start is None) != (label_transitions is None):
            raise ValueError("label_start and label_transitions must be given together")
        if label_start is not None:
            label_start = stochastic("label_start", label_start, (1,))
            label_transitions = stochastic("label_transitions", label_transitions, (2,))
            of_shape("label_start", label_start, (n_labels,))
            of_shape("label_transitions", label_transitions, (n_labels, n_labels))
        self.n_labels, self.n_states, self.start, self.transitions = n_labels, n, start, transitions
        self.label_start, self.label_transitions = label_start, label_transitions

    def __reduce__(self):
        return Chain, (self.start, self.transitions, self.label_start, self.label_transitions)

    def __repr__(self):
        return f"Chain({self.n_labels} labels, {self.n_states} states)"


cdef class Layout(Buffers):
    def __init__(self, Chain chain not None, int mode):
        cdef Py_ssize_t n_labels = chain.n_labels, n = chain.n_states, label, i, j
        cdef const double* transitions = cells(chain.transitions, n_labels * n * n)
        cdef const double* label_transitions
        self.simd = simd_for(n)
        cdef Py_ssize_t width = padded_width(n)
        cdef double* unreachable = self.doubles(n_labels * width)
        self.chain.mode, self.chain.width, self.chain.n_rows = mode, width, 1
        self.chain.n_labels, self.chain.n_states = n_labels, n
        self.chain.step = self.padded(transitions, n_labels, n, n, width, False)
        self.chain.step_back = self.padded(transitions, n_labels, n, n, width, True)
        start = chain.start
        if chain.label_transitions is not None:
            start, self.chain.n_rows = start * chain.label_start[:, None], n_labels
            label_transitions = cells(chain.label_transitions, n_labels * n_labels)
            self.chain.label_step = self.padded(
                label_transitions, 1, n_labels, n_labels, n_labels, False
            )
            self.chain.label_step_back = self.padded(
                label_transitions, 1, n_labels, n_labels, n_labels, True
            )
        self.chain.start = self.padded(cells(start, n_labels * n), 1, n_labels, n, width, False)
        for label in range(n_labels):
            for j in range(width):
                unreachable[label * width + j] = 1
                for i in range(n if j < n else 0):
                    if transitions[(label * n + i) * n + j] > 0:
                        unreachable[label * width + j] = 0
                        break
        self.chain.unreachable = unreachable

    cdef double* padded(
        self, const double* matrix, Py_ssize_t n_matrices, Py_ssize_t n_rows, Py_ssize_t n_columns,
        Py_ssize_t width, bint flip,
    ) except NULL:
        cdef Py_ssize_t _, i, j
        cdef double* out = self.doubles(n_matrices * n_rows * width)
        cdef double* row = out
        cdef double value
        for _ in range(n_matrices):
            for i in range(n_rows):
                for j in range(width):
                    value = 0
                    if j < n_columns:
                        value = matrix[j * n_columns + i] if flip else matrix[i * n_columns + j]
                    if self.chain.mode != DS_SCALED:
                        value = log(value) if value > 0 else -INFINITY
                    row[j] = value
                row += width
            matrix += n_rows * n_columns
        return out

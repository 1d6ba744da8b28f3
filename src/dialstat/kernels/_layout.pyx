"""A chain's probabilities, laid out for the vector steps."""

from libc.math cimport INFINITY, log

from dialstat.kernels._runtime cimport round_up, steps_for
from dialstat.kernels._steps cimport DS_SCALED


cdef class Layout(Buffers):
    def __init__(self, chain, int mode):
        cdef const double[:, :, ::1] transitions = chain.transitions
        cdef Py_ssize_t n_labels = transitions.shape[0], n = transitions.shape[1], label, i, j
        self.steps = steps_for(n)
        cdef Py_ssize_t width = round_up(n, self.steps.width)
        cdef double* unreachable = self.doubles(n_labels * width)
        self.chain.mode, self.chain.width, self.chain.n_rows = mode, width, 1
        self.chain.n_labels, self.chain.n_states = n_labels, n
        start, label_transitions = chain.start, chain.label_transitions
        if (
            start.shape != (n_labels, n) or transitions.shape[2] != n
            or label_transitions is not None and label_transitions.shape != (n_labels, n_labels)
        ):
            raise ValueError("chain has arrays of unlike shapes")
        if label_transitions is not None:
            start = start * chain.label_start[:, None]
        self.chain.start = self.padded(start[None], width, False)
        self.chain.step = self.padded(transitions, width, False)
        self.chain.step_back = self.padded(transitions, width, True)
        if label_transitions is not None:
            self.chain.n_rows = n_labels
            self.chain.label_step = self.padded(label_transitions[None], n_labels, False)
            self.chain.label_step_back = self.padded(label_transitions[None], n_labels, True)
        for label in range(n_labels):
            for j in range(width):
                unreachable[label * width + j] = 1
                for i in range(n if j < n else 0):
                    if transitions[label, i, j] > 0:
                        unreachable[label * width + j] = 0
                        break
        self.chain.unreachable = unreachable

    cdef double* padded(
        self, const double[:, :, ::1] matrices, Py_ssize_t width, bint flip
    ) except NULL:
        cdef Py_ssize_t m, i, j, n_rows = matrices.shape[1], n_columns = matrices.shape[2]
        cdef double* out = self.doubles(matrices.shape[0] * n_rows * width)
        cdef double* row = out
        cdef double value
        for m in range(matrices.shape[0]):
            for i in range(n_rows):
                for j in range(width):
                    value = 0
                    if j < n_columns:
                        value = matrices[m, j, i] if flip else matrices[m, i, j]
                    if self.chain.mode != DS_SCALED:
                        value = log(value) if value > 0 else -INFINITY
                    row[j] = value
                row += width
        return out

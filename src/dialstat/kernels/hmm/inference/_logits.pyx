"""A chain whose start and transitions are multinomial logits of each row's covariates.

The recursions know chains with a matrix for each label. So each row of a tile becomes a label of
its own, and only one tile's matrices exist at a time. The way back finds them again.
"""

import numpy as np

from dialstat._core.checks import limit_cells

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, log
from libc.string cimport memcpy, memset

from dialstat.kernels.hmm._arrays cimport Values, bounded, cells, new_floats, of_shape
from dialstat.kernels.hmm.inference._arguments cimport DECODE, MESSAGES
from dialstat.kernels.hmm.inference._chain cimport padded_width
from dialstat.kernels.runtime.buffers cimport round_up
from dialstat.kernels.runtime.csrc cimport DS_BEST, DS_LANES, DS_SCALED
from dialstat.kernels.runtime.simd cimport chosen_simd


cdef class LogitChain(Chain):
    """The kernels take it as they take a `Chain`, once it is `given` the rows' covariates.

    Parameters
    ----------
    start, transitions : array_like of shapes (K,) and (K, K)
        Typical probabilities. Only their zeros count: those moves never occur.
    coefficients : array_like of shape (K + 1, K, 1 + C)
        From each state, and then from the start, to each state: an intercept and C slopes.
    covariates : array_like of shape (T, C), optional
        A row's move the step into that row.
    """

    def __init__(self, start, transitions, coefficients, covariates=None):
        cdef Values table, rows
        Chain.__init__(self, start, transitions)
        self.coefficients = bounded("coefficients", coefficients, (3,), -1e100, 1e100, &table)
        self.n_terms = max(table.shape[2], 2)
        of_shape("start", self.start, (1, self.n_states))
        shape = self.n_states + 1, self.n_states, self.n_terms
        of_shape("coefficients", self.coefficients, shape)
        if covariates is not None:
            self.covariates = bounded("covariates", covariates, (2,), -1e150, 1e150, &rows)
            of_shape("covariates", self.covariates, (rows.shape[0], self.n_terms - 1))
            self.values, self.n_rows = rows.first, rows.shape[0]

    def __reduce__(self):
        return LogitChain, (self.start, self.transitions, self.coefficients, self.covariates)

    def __repr__(self):
        return f"LogitChain({self.n_states} states, {self.n_terms - 1} covariates)"

    def given(self, covariates):
        return LogitChain(self.start, self.transitions, self.coefficients, covariates)

    def probabilities(self):
        """(T, K + 1, K): each row's transition matrix, and below it its start."""
        cdef Py_ssize_t size = (self.n_states + 1) * self.n_states, first, n, t, i
        cdef RowChain rows = RowChain(self, min(self.n_rows, 64))
        cdef double* out
        limit_cells("the probabilities", self.n_rows * size)
        shape = self.n_rows, self.n_states + 1, self.n_states
        result = new_floats(shape, self.n_rows * size, &out)
        for first in range(0, self.n_rows, 64):
            PyErr_CheckSignals()
            n = min(64, self.n_rows - first)
            rows.evaluate(DS_SCALED, self.values + first * (self.n_terms - 1), n)
            for t in range(n):
                for i in range(size):
                    out[(first + t) * size + i] = rows.chances[i * rows.stride + t]
        return result

    cdef Py_ssize_t n_sums(self) noexcept:
        cdef Py_ssize_t n = self.n_states, p = self.n_terms
        return round_up((n + 1) * (n * p + pairs(n - 1) * pairs(p)), DS_LANES)

    cdef tuple unpack(self, const double* sums):
        """The gradient of the log-likelihood, and each source's complete-data information."""
        cdef Py_ssize_t n = self.n_states, p = self.n_terms, size = n * p, _, _side, j, k, a, b
        cdef double* slope
        gradient = new_floats((n + 1, n, p), (n + 1) * size, &slope)
        information = np.zeros((n + 1, size, size))
        cdef double* block = cells(information, (n + 1) * size * size)
        cdef Py_ssize_t c, d
        for _ in range(n + 1):
            memcpy(slope, sums, size * sizeof(double))
            slope, sums = slope + size, sums + size
            # diag(p) - pp' is the sum over k < j of p[j] p[k] (e[j] - e[k])(e[j] - e[k])'.
            for j in range(n):
                for k in range(j):
                    for a in range(p):
                        for b in range(a + 1):
                            c, d = a, b
                            for _side in range(1 + (a != b)):
                                block[(j * p + c) * size + j * p + d] += sums[0]
                                block[(k * p + c) * size + k * p + d] += sums[0]
                                block[(j * p + c) * size + k * p + d] -= sums[0]
                                block[(k * p + c) * size + j * p + d] -= sums[0]
                                c, d = d, c
                            sums += 1
            block += size * size
        return gradient, information


cdef inline Py_ssize_t pairs(Py_ssize_t n) noexcept nogil:
    """Of n things, where each also pairs with itself."""
    return n * (n + 1) // 2


cdef inline void multiply(
    const double* a, const double* b, Py_ssize_t n, double* out
) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(n):
        out[t] = a[t] * b[t]


cdef inline void add_rows(const ds_tile* tile, double* out) noexcept nogil:
    cdef Py_ssize_t i, t
    memcpy(out, tile.value, tile.n_frames * sizeof(double))
    for i in range(1, tile.n_rows):
        for t in range(tile.n_frames):
            out[t] += tile.value[i * tile.stride + t]


cdef class RowChain(Buffers):
    """One thread's `chain` for a tile of rows, in which row t has the label t."""

    def __init__(self, LogitChain source not None, Py_ssize_t capacity, bint counts=False):
        cdef Py_ssize_t n = source.n_states, p = source.n_terms, width = padded_width(n), i
        cdef Py_ssize_t stride = round_up(capacity, DS_LANES) | DS_LANES, size = (n + 1) * n
        limit_cells("a tile's transitions", 6 * stride * (n + 1) * width)
        self.source, self.vectors, self.n_states = source, chosen_simd(), n
        self.capacity, self.stride = capacity, stride
        self.coefficients = <double*>memcpy(
            self.doubles(size * p), cells(source.coefficients, size * p), size * p * sizeof(double)
        )
        cdef const double* steps = cells(source.transitions, n * n)
        cdef const double* start = cells(source.start, n)
        for i in range(size):
            if (steps[i] if i < n * n else start[i - n * n]) == 0:
                self.coefficients[i * p] = -INFINITY
        self.terms, self.chances = self.zeros(p * stride), self.doubles(size * stride)
        self.logs, self.shift = self.doubles(size * stride), self.doubles(stride)
        self.total, self.carried = self.doubles(stride), self.doubles(width)
        self.labels = <int32_t*>self.reserve(2 * stride * sizeof(int32_t))
        self.label_path = self.labels + stride
        for i in range(stride):
            self.terms[i], self.labels[i] = 1, i
        self.chain.mode, self.chain.width, self.chain.n_rows = -1, width, 1
        self.chain.n_labels, self.chain.n_states = capacity, n
        self.chain.start = self.doubles(capacity * width)
        self.chain.unreachable = self.doubles(capacity * width)
        self.chain.step = self.doubles(capacity * n * width)
        self.chain.step_back = self.doubles(capacity * n * width)
        if counts:
            self.before, self.beliefs = self.zeros((n + 1) * stride), self.zeros(n * stride)
            self.moves, self.products = self.doubles(size * stride), self.doubles(pairs(p) * stride)
            self.weights = self.doubles(pairs(n) * stride)

    cdef ds_tile tile(self, double* first, Py_ssize_t n_rows) noexcept nogil:
        return ds_tile(first, n_rows, self.n_frames, self.stride)

    cdef void evaluate(self, int mode, const double* covariates, Py_ssize_t n) noexcept nogil:
        """Fill `chances` for n rows, and `logs` too unless the arithmetic is scaled."""
        cdef Py_ssize_t k = self.n_states, p = self.source.n_terms, stride = self.stride, i, j, t
        cdef Py_ssize_t m = round_up(n, DS_LANES)
        cdef double* row
        cdef double* total = self.total
        self.n_frames = m
        for j in range(1, p):
            for t in range(n):
                self.terms[j * stride + t] = covariates[t * (p - 1) + j - 1]
        cdef ds_tile terms = self.tile(self.terms, p), logits = self.tile(self.chances, (k + 1) * k)
        self.vectors.tile_product(self.coefficients, &terms, &logits)
        if mode != DS_SCALED:
            memcpy(self.logs, self.chances, (k + 1) * k * stride * sizeof(double))
        for i in range(k + 1):
            logits = self.tile(self.chances + i * k * stride, k)
            self.vectors.exponentiate(&logits, self.shift)
            add_rows(&logits, total)
            for t in range(m):
                total[t] = 1 / total[t]
            for j in range(k):
                multiply(logits.value + j * stride, total, m, logits.value + j * stride)
            if mode != DS_SCALED:
                for t in range(n):
                    total[t] = log(total[t])
                for j in range(k):
                    row = self.logs + (i * k + j) * stride
                    for t in range(n):
                        row[t] = row[t] - self.shift[t] + total[t]

    cdef void write(self, const double* table, Py_ssize_t n, bint backward) noexcept nogil:
        """Lay out the rows' matrices, or for the way back their transposes."""
        cdef Py_ssize_t k = self.n_states, width = self.chain.width, i, j, t
        cdef const double* row
        cdef double* out
        for i in range(k + (not backward)):
            for j in range(k):
                row = table + (i * k + j) * self.stride
                if i == k:
                    for t in range(n):
                        (<double*>self.chain.start)[t * width + j] = row[t]
                    continue
                out = <double*>self.chain.step + i * width + j
                if backward:
                    out = <double*>self.chain.step_back + j * width + i
                for t in range(n):
                    out[t * k * width] = row[t]

    cdef const ds_chain* load(
        self, const ds_chain* usual, const double* covariates, Py_ssize_t n, bint backward
    ) noexcept nogil:
        """The chain of these n rows, in the arithmetic of the `usual` one."""
        cdef Py_ssize_t i, width = self.chain.width
        cdef double nothing = 0 if usual.mode == DS_SCALED else -INFINITY
        if self.chain.mode != usual.mode:  # the padding changes
            self.chain.mode = usual.mode
            for i in range(self.capacity * self.n_states * width):
                (<double*>self.chain.step)[i] = (<double*>self.chain.step_back)[i] = nothing
            for i in range(self.capacity * width):
                (<double*>self.chain.start)[i] = nothing
            for i in range(self.capacity):
                memcpy(
                    <double*>self.chain.unreachable + i * width, usual.unreachable,
                    width * sizeof(double),
                )
        self.evaluate(usual.mode, covariates, n)
        self.write(self.chances if usual.mode == DS_SCALED else self.logs, n, backward)
        if backward and usual.mode == DS_BEST:
            self.write(self.logs, n, False)
        return &self.chain

    cdef const ds_chain* load_rows(
        self, const ds_chain* usual, Py_ssize_t row, Py_ssize_t n, bint backward
    ) noexcept nogil:
        return self.load(usual, self.source.values + row * (self.source.n_terms - 1), n, backward)

    cdef int go_back(
        self, Worker worker, Arguments call, const ds_chain* usual, ds_run group,
        Py_ssize_t first, Py_ssize_t s, double* slot,
    ) noexcept nogil:
        """Decode or smooth a group whose forward pass is done: from row `first` to sequence s."""
        cdef Py_ssize_t end = first + group.n, start, row, width = usual.width
        cdef ds_run piece = group
        cdef bint ends
        cdef double weight
        while end > first:
            start = first + (end - first - 1) // self.capacity * self.capacity
            self.load_rows(usual, start, end - start, True)
            if slot:  # so that frames past the last count nothing
                memset(self.before, 0, (self.n_states + 1) * self.stride * sizeof(double))
                memset(self.beliefs, 0, self.n_states * self.stride * sizeof(double))
            while end > start:
                row, ends = max(start, call.offset[s]), end == call.offset[s + 1]
                piece.n, piece.labels = end - row, self.labels + row - start
                piece.alpha = group.alpha + (row - first) * width
                piece.previous = piece.alpha - width if row > call.offset[s] else NULL
                if call.task == DECODE:
                    self.backtrack(call, &piece, row, ends)
                else:
                    piece.emission = group.emission + (row - first) * width
                    weight = call.weights[s] if call.weights else 1
                    self.smooth(call, &piece, weight, ends, slot != NULL)
                s, end = s - (piece.previous == NULL), row
            if slot:
                self.find_moves()
                self.add_sums(call, slot)
            if worker.stopped():
                return -1
        return 0

    cdef void backtrack(
        self, Arguments call, ds_run* piece, Py_ssize_t row, bint ends
    ) noexcept nogil:
        """Where the sequence goes on, `carried` has the steps into the path's next state."""
        cdef Py_ssize_t j, width = self.chain.width
        for j in range(0 if ends else width):
            piece.alpha[(piece.n - 1) * width + j] += self.carried[j]
        call.layout.simd.backtrack(&self.chain, piece, self.label_path, call.state_path + row)
        j = piece.labels[0] * self.n_states + call.state_path[row]
        memcpy(self.carried, self.chain.step_back + j * width, width * sizeof(double))

    cdef void smooth(
        self, Arguments call, ds_run* piece, double weight, bint ends, bint counted
    ) noexcept nogil:
        """`carried` is beta. Alpha goes into `before`, as the smoothed beliefs will replace it."""
        cdef Py_ssize_t k = self.n_states, width = self.chain.width, at = piece.labels[0], j, t
        cdef double certain = self.chain.mode == DS_SCALED, never = 0 if certain else -INFINITY
        cdef bint opens = piece.previous == NULL
        cdef double* row
        for j in range(width if ends else 0):
            self.carried[j] = certain
        for j in range(k + 1 if counted else 0):
            row = self.before + j * self.stride + at
            for t in range(opens, piece.n):
                row[t] = piece.alpha[(t - 1) * width + j] if j < k else never
            if opens:
                row[0] = never if j < k else certain
        call.layout.simd.backward(&self.chain, piece, self.carried, call.task == MESSAGES, NULL)
        for j in range(k if counted else 0):
            for t in range(piece.n):
                piece.alpha[t * width + j] *= weight
                self.beliefs[j * self.stride + at + t] = piece.alpha[t * width + j]

    cdef void find_moves(self) noexcept nogil:
        """Share out the belief in each state among its sources, as the forward pass added them."""
        cdef Py_ssize_t k = self.n_states, m = self.n_frames, stride = self.stride, i, j, t, at
        cdef const double* belief
        cdef double* total = self.total
        cdef ds_tile arrivals
        for j in range(k):
            arrivals = ds_tile(self.moves + j * stride, k + 1, m, k * stride)
            belief = self.beliefs + j * stride
            for i in range(k + 1):
                at = (i * k + j) * stride
                if self.chain.mode == DS_SCALED:
                    multiply(self.before + i * stride, self.chances + at, m, self.moves + at)
                    continue
                for t in range(m):
                    self.moves[at + t] = (
                        self.before[i * stride + t] + self.logs[at + t] if belief[t] else 0
                    )
            if self.chain.mode != DS_SCALED:
                self.vectors.exponentiate(&arrivals, self.shift)
            add_rows(&arrivals, total)
            for t in range(m):
                total[t] = 1 / (total[t] + 1e-300)
            for i in range(k + 1):
                at = (i * k + j) * stride
                for t in range(m):
                    self.moves[at + t] = self.moves[at + t] * total[t] * belief[t]

    cdef void add_sums(self, Arguments call, double* slot) noexcept nogil:
        """The expected counts; and for an E-step what `LogitChain.unpack` reads."""
        cdef Py_ssize_t k = self.n_states, p = self.source.n_terms, m = self.n_frames
        cdef Py_ssize_t stride = self.stride, i, j, other, t
        cdef ds_tile ones = self.tile(self.terms, 1), terms = self.tile(self.terms, p), moves
        cdef ds_tile products = self.tile(self.products, pairs(p))
        cdef ds_tile weights = self.tile(self.weights, pairs(k - 1))
        cdef double* sums = slot + call.logits_at
        cdef double* counts
        cdef const double* chances
        for i in range(p if call.logits_at else 0):
            for j in range(i + 1):
                multiply(
                    self.terms + i * stride, self.terms + j * stride, m,
                    self.products + (pairs(i) + j) * stride,
                )
        for i in range(k + 1):
            moves = self.tile(self.moves + i * k * stride, k)
            chances = self.chances + i * k * stride
            counts = slot + call.transitions_at + i * self.chain.width if i < k else slot
            self.vectors.add_dots(&moves, &ones, counts, 1)
            if not call.logits_at:
                continue
            add_rows(&moves, self.total)
            for j in range(k):
                multiply(self.total, chances + j * stride, m, self.shift)  # the moves foreseen
                for t in range(m):
                    moves.value[j * stride + t] -= self.shift[t]
                for other in range(j):
                    multiply(
                        self.shift, chances + other * stride, m,
                        self.weights + (pairs(j - 1) + other) * stride,
                    )
            self.vectors.add_dots(&moves, &terms, sums, p)
            self.vectors.add_dots(&weights, &products, sums + k * p, products.n_rows)
            sums += k * p + weights.n_rows * products.n_rows

"""Emissions, recursions and statistics, fused over cache-sized groups of sequences.

This way takes a row at a time, with the states in lanes, and serves any chain. A call tries
`_lanes` first.
"""

import numpy as np

from dialstat._core.checks import finite, limit_cells, shaped

cimport cython
from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from dialstat.kernels.hmm.inference._arguments cimport (
    DECODE,
    FILTER,
    MESSAGES,
    SCORE,
    SMOOTH,
    Arguments,
    Task,
    check_model,
)
from dialstat.kernels.hmm._arrays cimport add_up, address, cells, new_floats
from dialstat.kernels.hmm.emissions._base cimport Tiles
from dialstat.kernels.hmm.inference._lanes cimport try_lanes
from dialstat.kernels.hmm.inference._chain cimport (
    Layout,
    label_marginals,
    padded_width,
    state_marginals,
)
from dialstat.kernels.hmm.inference._logits cimport LogitChain, RowChain
from dialstat.kernels.runtime.buffers cimport round_up
from dialstat.kernels.runtime.csrc cimport (
    DS_BATCH,
    DS_BEST,
    DS_LANES,
    DS_LOG,
    DS_SCALED,
    ds_chain,
    ds_run,
    ds_simd,
    ds_expected,
)
from dialstat.kernels.runtime.threads cimport Worker, chunk_count, run


cdef object CODE = np.dtype(np.int32)
cdef int UNSAFE = 1  # scaled arithmetic would lose something
cdef Py_ssize_t GROUP_CELLS = 1 << 14
cdef Py_ssize_t MOST_KEPT = 1 << 20


cdef class Inference(Arguments):
    """One task on a call's arguments. Each method returns the fields of its result, in order."""

    def score(self):
        return self.perform(SCORE)

    def filter_states(self):
        states = self.empty(self.chain.n_states, &self.states)
        return self.perform(FILTER), states

    def label_beliefs(self, bint smooth):
        check_model(self.chain, self.emissions, False)
        beliefs = self.empty(self.chain.n_labels, &self.by_label)
        return self.perform(SMOOTH if smooth else FILTER), beliefs

    def smooth_states(self):
        states = self.empty(self.chain.n_states, &self.states)
        return (*self.counts(False), states)

    def messages(self):
        if self.chain.label_transitions is not None:
            raise ValueError("chain must have no label chain: alpha and beta are given the labels")
        log_alpha = self.empty(self.chain.n_states, &self.states)
        log_beta = self.empty(self.chain.n_states, &self.log_beta)
        self.perform(MESSAGES)
        return log_alpha, log_beta

    def expectations(self, weights):
        if self.emissions is None:
            raise TypeError("mixtures must be an Emissions, such as Mixtures, but got None")
        if weights is not None:
            weights = finite("weights", weights, 1, least=0, most=1e30)
            shaped("weights", weights, (self.n_sequences,))
            self.weights = cells(weights, self.n_sequences)
        found = (*self.counts(True), self.emissions.unpack(self.slots + self.statistics_at))
        if self.logits_at:
            found += (<LogitChain>self.chain).unpack(self.slots + self.logits_at)
        return found

    def decode(self):
        states, labels = np.empty(self.n_rows, CODE), np.zeros(self.n_rows, CODE)
        self.state_path = <int32_t*>address(states, self.n_rows * sizeof(int32_t))
        self.label_path = <int32_t*>address(labels, self.n_rows * sizeof(int32_t))
        return self.perform(DECODE), states, labels

    cdef tuple counts(self, bint statistics):
        cdef Py_ssize_t n_labels = self.chain.n_labels, n = self.chain.n_states
        cdef Py_ssize_t width = padded_width(n)
        self.transitions_at = n_labels * width
        self.label_transitions_at = n_labels * (1 + n) * width
        self.slot_size = round_up(self.label_transitions_at + n_labels * n_labels, DS_LANES)
        if statistics:
            self.statistics_at = self.slot_size
            self.slot_size += self.emissions.n_statistics
            if isinstance(self.chain, LogitChain):
                self.logits_at = self.slot_size
                self.slot_size += (<LogitChain>self.chain).n_sums()
        log_likelihood = self.perform(SMOOTH)
        cdef double* sums = self.slots
        add_up(sums, self.n_chunks, self.slot_size)
        return (
            log_likelihood,
            unpadded(sums, (n_labels, n), n_labels, n, width),
            unpadded(sums + self.transitions_at, (n_labels, n, n), n_labels * n, n, width),
            unpadded(
                sums + self.label_transitions_at, (n_labels, n_labels), n_labels, n_labels, n_labels
            ),
        )

    cdef perform(self, Task task):
        """Fill the outputs that are wanted, and return each sequence's log-likelihood."""
        cdef int mode = DS_BEST if task == DECODE else DS_LOG if task == MESSAGES else DS_SCALED
        self.task, self.layout = task, Layout(self.chain, mode)
        log_likelihood = new_floats(self.n_sequences, self.n_sequences, &self.log_likelihood)
        cdef ds_chain* c = &self.layout.chain
        cdef double cost = 6 + 0.02 * c.width * (c.n_states + c.n_rows) + 0.4 * c.n_states
        cost = c.n_rows * cost + (0 if self.emissions is None else self.emissions.cost)
        cost *= self.n_rows * (2 if self.slot_size else 1)
        if isinstance(self.chain, LogitChain):
            if (<LogitChain>self.chain).n_rows != self.n_rows:
                raise ValueError(f"chain must be given covariates for the {self.n_rows} rows of X")
            cost += self.n_rows * (3.0 * c.n_states * (c.n_states + 1) + 0.1 * self.slot_size)
        elif try_lanes(self, cost):
            return log_likelihood
        self.share_out(cost, chunk_count(cost, 2 * self.n_sequences - 1))
        worker = Smoothing if task >= SMOOTH else Forward
        run(lambda: worker(self), self.n_chunks, cost, self.n_threads)
        return log_likelihood


cdef unpadded(const double* rows, shape, Py_ssize_t n_rows, Py_ssize_t n_columns, Py_ssize_t width):
    cdef Py_ssize_t row
    cdef double* out
    result = new_floats(shape, n_rows * n_columns, &out)
    for row in range(n_rows):
        memcpy(out + row * n_columns, rows + row * width, n_columns * sizeof(double))
    return result


@cython.internal
cdef class Forward(Worker):
    """The forward pass over groups of sequences, which is all that most tasks need."""

    cdef Inference call
    cdef Layout exact  # in the arithmetic that is always safe, once that is needed
    cdef Tiles tiles
    cdef RowChain by_row  # if covariates move the chain
    cdef const ds_simd* simd
    cdef const ds_chain* chain
    cdef Py_ssize_t width, size, group_size, n_kept_tiles, base
    cdef bint keeps_alpha, keeps_emission
    cdef double* emission
    cdef double* alpha
    cdef double* carried
    cdef double* kept
    cdef double* scratch

    def __init__(self, Inference call):
        self.call, self.chain = call, &call.layout.chain
        self.tiles = Tiles(call.emissions, self.chain.n_states, call.n_rows)
        self.simd, self.width = call.layout.simd, self.chain.width
        self.size = self.chain.n_rows * self.width
        self.keeps_alpha, self.keeps_emission = call.task >= DECODE, call.task >= SMOOTH
        cdef Py_ssize_t tile = self.tiles.capacity
        if isinstance(call.chain, LogitChain):
            self.by_row = RowChain(call.chain, tile, call.slot_size > 0)
        self.group_size = min(max(tile, GROUP_CELLS // self.size), call.n_rows)
        cdef Py_ssize_t most = max(self.group_size, call.longest)
        limit_cells("the longest sequence", most * self.size if self.keeps_alpha else 0)
        self.alpha = self.doubles((most if self.keeps_alpha else tile) * self.size)
        self.emission = self.doubles((most if self.keeps_emission else tile) * self.width)
        self.carried, self.scratch = self.doubles(self.size), self.doubles(4 * self.size)
        if call.statistics_at and self.tiles.kept_size:
            self.n_kept_tiles = min(most // tile + 1, MOST_KEPT // self.tiles.kept_size)
            self.kept = self.doubles(self.n_kept_tiles * self.tiles.kept_size)

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t first = self.call.first_sequence(chunk, self.call.n_chunks), end, s
        cdef Py_ssize_t last = self.call.first_sequence(chunk + 1, self.call.n_chunks)
        cdef const Py_ssize_t* offset = self.call.offset
        cdef int status
        self.chain = &self.call.layout.chain
        while first < last:
            end, self.base = first + 1, offset[first]
            while end < last and offset[end + 1] - self.base <= self.group_size:
                end += 1
            status = self.forward(first, end)
            if status == UNSAFE:
                with gil:
                    status = self.take_logarithms()
                if status == 0:
                    status = self.forward(first, end)
            if status < 0:
                return -1
            for s in range(first, end if self.call.task != SCORE else first):
                if not self.call.log_likelihood[s] > -INFINITY:
                    with gil:
                        return self.fail(ValueError(
                            f"sequence {s} (rows {offset[s]} to {offset[s + 1] - 1}) is impossible "
                            "under the model: its log-likelihood is -inf, so it has no beliefs "
                            "and no best path"
                        ))
            if self.finish(first, end) < 0:
                return -1
            first = end
        return 0

    cdef int take_logarithms(self) noexcept:
        try:
            self.exact = self.exact or Layout(self.call.chain, DS_LOG)
        except BaseException as error:
            return self.fail(error)
        self.chain = &self.exact.chain
        return 0

    cdef inline ds_run run_at(self, Py_ssize_t row, Py_ssize_t n, Py_ssize_t tile) noexcept nogil:
        """Steps from `row`, held in buffers that start at the group's first row or at `tile`."""
        cdef ds_run piece
        cdef Py_ssize_t in_group = row - self.base, in_tile = row - tile
        piece.n, piece.labels, piece.previous = n, NULL, NULL
        if self.call.labels is not None:
            piece.labels = &self.call.labels[row]
        if self.by_row is not None:
            piece.labels = self.by_row.labels + in_tile
        piece.emission = self.emission + (in_group if self.keeps_emission else in_tile) * self.width
        piece.alpha = self.alpha + (in_group if self.keeps_alpha else in_tile) * self.size
        piece.shift, piece.work = self.tiles.shift + in_tile, self.scratch
        return piece

    cdef double* kept_at(self, Py_ssize_t row) noexcept nogil:
        """What the densities leave for the statistics. In a long sequence it is found again."""
        cdef Py_ssize_t tile = (row - self.base) // self.tiles.capacity
        if tile < self.n_kept_tiles:
            return self.kept + tile * self.tiles.kept_size
        return self.tiles.kept

    cdef int forward(self, Py_ssize_t s, Py_ssize_t end_sequence) noexcept nogil:
        cdef const Py_ssize_t* offset = self.call.offset
        cdef Py_ssize_t tile = self.base, end = offset[end_sequence], row, n, t, bad
        cdef double total = 0, part
        cdef const double* last
        cdef const ds_chain* chain = self.chain
        cdef ds_run piece
        while tile < end:
            n = min(self.tiles.capacity, end - tile)
            bad = self.tiles.load(self.call.frames + tile * self.call.n_columns, n)
            if bad >= 0:
                with gil:
                    return self.fail(self.tiles.bad_value(tile, bad))
            self.tiles.evaluate(self.chain.mode, self.kept_at(tile), self.tiles.shift)
            self.tiles.write(self.chain, self.run_at(tile, n, tile).emission)
            if self.by_row is not None:
                chain = self.by_row.load_rows(self.chain, tile, n, False)
            row = tile
            while row < tile + n:
                piece = self.run_at(row, min(tile + n, offset[s + 1]) - row, tile)
                if row > offset[s]:
                    piece.previous = self.carried
                if not self.simd.forward(chain, &piece):
                    return UNSAFE
                part = 0
                for t in range(piece.n):
                    part += piece.shift[t]
                    if self.call.task == MESSAGES:
                        self.call.log_beta[(row + t) * self.chain.n_states] = total + part
                total += part
                row += piece.n
                last = piece.alpha + (piece.n - 1) * self.size
                if row == offset[s + 1]:
                    self.call.log_likelihood[s] = total + self.simd.log_total(self.chain, last)
                    s, total = s + 1, 0
                else:
                    memcpy(self.carried, last, self.size * sizeof(double))
            if self.call.task == FILTER:
                piece = self.run_at(tile, n, tile)
                self.simd.normalise(self.chain, &piece)
                self.report(piece.alpha, tile, n)
            tile += n
            if self.stopped():
                return -1
        return 0

    cdef int finish(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        """Go back through the group, whose forward pass is in the buffers."""
        cdef Py_ssize_t s, row
        cdef ds_run piece
        if self.by_row is not None and self.call.task == DECODE:
            return self.back_by_rows(end, NULL)
        for s in range(first, end if self.call.task == DECODE else first):
            row = self.call.offset[s]
            piece = self.run_at(row, self.call.offset[s + 1] - row, row)
            self.simd.backtrack(
                self.chain, &piece, &self.call.label_path[row], &self.call.state_path[row]
            )
        return 0

    cdef int back_by_rows(self, Py_ssize_t end, double* slot) noexcept nogil:
        cdef ds_run group = self.run_at(self.base, self.call.offset[end] - self.base, self.base)
        return self.by_row.go_back(self, self.call, self.chain, group, self.base, end - 1, slot)

    cdef void report(self, const double* beliefs, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t t, n_states = self.chain.n_states, n_labels = self.chain.n_labels
        cdef Py_ssize_t size = self.size
        cdef double* states = self.call.states
        cdef double* by_label = self.call.by_label
        for t in range(0 if states == NULL else n):
            state_marginals(self.chain, beliefs + t * size, states + (first + t) * n_states)
        for t in range(0 if by_label == NULL else n):
            label_marginals(self.chain, beliefs + t * size, by_label + (first + t) * n_labels)


@cython.internal
cdef class Smoothing(Forward):
    """Adds the backward pass, and the sums that come of it."""

    cdef double* slot
    cdef ds_expected expected

    def __init__(self, Inference call):
        super().__init__(call)
        self.expected.waiting = self.zeros(self.chain.n_labels * DS_BATCH * 2 * self.width)
        self.expected.n_waiting = <int32_t*>self.zeros(self.chain.n_labels)

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        if self.call.slots != NULL:
            self.slot = self.call.slots + chunk * self.call.slot_size
            memset(self.slot, 0, self.call.slot_size * sizeof(double))
            self.expected.transitions = self.slot + self.call.transitions_at
            self.expected.label_transitions = self.slot + self.call.label_transitions_at
        cdef int status = Forward.work(self, chunk)
        self.simd.flush_counts(&self.call.layout.chain, &self.expected)
        return status

    cdef int finish(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        cdef Py_ssize_t s
        if self.by_row is not None and self.back_by_rows(end, self.slot) < 0:
            return -1
        for s in range(first, end):
            if self.by_row is None and self.backward(s) < 0:
                return -1
            if self.call.task == MESSAGES:
                self.report_messages(s)
        return self.gather(self.call.offset[end]) if self.call.task == SMOOTH else 0

    cdef int backward(self, Py_ssize_t s) noexcept nogil:
        cdef Py_ssize_t start = self.call.offset[s], end = self.call.offset[s + 1], row, j
        cdef ds_run piece
        cdef double* beta = self.carried
        cdef double* starts = self.slot
        cdef double weight = 1 if self.call.weights == NULL else max(self.call.weights[s], 1e-30)
        self.expected.divisor = 1 / weight if self.chain.mode == DS_SCALED else -log(weight)
        for j in range(self.size):
            beta[j] = self.chain.mode == DS_SCALED
        while end > start:
            row = max(start, end - self.group_size)
            piece = self.run_at(row, end - row, row)
            if row > start:
                piece.previous = piece.alpha - self.size
            self.simd.backward(
                self.chain, &piece, beta, self.call.task == MESSAGES,
                NULL if self.call.slots == NULL else &self.expected,
            )
            end = row
            if row > start and self.stopped():
                return -1
        if self.call.slots != NULL:
            if self.chain.label_step == NULL and piece.labels != NULL:
                starts += piece.labels[0] * self.width
            for j in range(self.size):
                starts[j] += piece.alpha[j]
        return 0

    cdef int gather(self, Py_ssize_t end) noexcept nogil:
        """Hand on the group's smoothed beliefs, to the outputs and to the statistics."""
        cdef Py_ssize_t tile = self.base, n, t, n_states = self.chain.n_states
        cdef double* beliefs
        while tile < end:
            n = min(self.tiles.capacity, end - tile)
            beliefs = self.run_at(tile, n, tile).alpha
            self.report(beliefs, tile, n)
            if self.call.statistics_at:
                for t in range(n if self.chain.n_rows > 1 else 0):
                    state_marginals(self.chain, beliefs + t * self.size, self.scratch)
                    memcpy(beliefs + t * self.size, self.scratch, n_states * sizeof(double))
                self.tiles.load(self.call.frames + tile * self.call.n_columns, n)
                if self.tiles.kept_size and self.kept_at(tile) == self.tiles.kept:
                    self.tiles.evaluate(DS_LOG, self.tiles.kept, self.tiles.shift)
                self.tiles.add_statistics(
                    beliefs, self.size, self.kept_at(tile), self.slot + self.call.statistics_at
                )
            tile += n
            if self.stopped():
                return -1
        return 0

    cdef void report_messages(self, Py_ssize_t s) noexcept nogil:
        """Put back the scale, whose running total the forward pass left in log_beta[:, 0]."""
        cdef Py_ssize_t t, j, at, end = self.call.offset[s + 1], n = self.chain.n_states
        cdef double scale, whole = self.call.log_beta[(end - 1) * n]
        for t in range(self.call.offset[s], end):
            scale, at = self.call.log_beta[t * n], (t - self.base) * self.width
            for j in range(n):
                self.call.states[t * n + j] = self.alpha[at + j] + scale
                self.call.log_beta[t * n + j] = self.emission[at + j] + (whole - scale)

"""Emissions, recursions and statistics, fused over cache-sized groups of sequences."""

import numpy as np

from dialstat.kernels._checks import limit_cells

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from dialstat.kernels._gaussians cimport Emitter, Gaussians
from dialstat.kernels._layout cimport Layout, label_marginals, state_marginals
from dialstat.kernels._runtime cimport round_up
from dialstat.kernels._steps cimport (
    DS_BATCH,
    DS_BEST,
    DS_LOG,
    DS_SCALED,
    ds_chain,
    ds_run,
    ds_steps,
    ds_tally,
)
from dialstat.kernels._threads cimport Worker, chunk_count, run, slot_count


cpdef enum Task:
    SCORE
    FILTER
    DECODE
    SMOOTH
    MESSAGES


cdef int UNSAFE = 1  # scaled arithmetic would lose something
cdef Py_ssize_t GROUP_CELLS = 1 << 14
cdef Py_ssize_t MOST_KEPT_SHARES = 1 << 20


@cython.internal
cdef class Job:
    """The inputs and outputs of a call. Outputs that are not wanted stay None."""

    cdef Task task
    cdef Layout first, exact  # the arithmetic to try first, and the one that is always safe
    cdef Gaussians gaussians
    cdef const double[:, ::1] frames
    cdef Py_ssize_t* offset  # each sequence's first row, and then the end
    cdef const int32_t[::1] labels
    cdef Py_ssize_t n_sequences, n_chunks, longest, moments_at
    cdef double[::1] log_likelihood
    cdef double[:, ::1] states, by_label, log_beta, slots
    cdef int32_t[::1] state_path, label_path

    cdef Py_ssize_t first_sequence(self, Py_ssize_t chunk) noexcept nogil:
        """Chunks share out the rows, as evenly as whole sequences allow."""
        cdef Py_ssize_t row = chunk * self.frames.shape[0] // self.n_chunks
        cdef Py_ssize_t low = 0, high = self.n_sequences, middle
        while low < high:
            middle = (low + high) // 2
            if self.offset[middle] + self.offset[middle + 1] >= 2 * row:
                high = middle
            else:
                low = middle + 1
        return low


@cython.internal
cdef class Sequences(Worker):
    cdef Job job
    cdef Emitter emitter
    cdef const ds_steps* steps
    cdef const ds_chain* chain
    cdef Py_ssize_t width, size, group_size, kept_shares, base
    cdef bint keeps_alpha, keeps_emission
    cdef double* emission
    cdef double* alpha
    cdef double* shift
    cdef double* carried
    cdef double* shares
    cdef double* scratch
    cdef double* slot  # this chunk's sums: starts, transitions, label transitions, moments
    cdef ds_tally tally

    def __init__(self, Job job):
        self.job, self.chain = job, &job.first.chain
        self.emitter = Emitter(job.gaussians, self.chain.n_states, job.frames.shape[0])
        self.steps, self.width = job.first.steps, self.chain.width
        self.size = self.chain.n_rows * self.width
        self.keeps_alpha, self.keeps_emission = job.task >= DECODE, job.task >= SMOOTH
        cdef Py_ssize_t tile = self.emitter.capacity, n_labels = self.chain.n_labels
        self.group_size = min(max(tile, GROUP_CELLS // self.size), job.frames.shape[0])
        cdef Py_ssize_t most = max(self.group_size, job.longest)
        limit_cells("the longest sequence", most * self.size if self.keeps_alpha else 0)
        self.alpha = self.doubles((most if self.keeps_alpha else tile) * self.size)
        self.emission = self.doubles((most if self.keeps_emission else tile) * self.width)
        self.shift, self.carried = self.doubles(tile), self.doubles(self.size)
        self.scratch = self.doubles(4 * self.size)
        if job.slots is None:
            return
        self.tally.waiting = self.zeros(n_labels * DS_BATCH * 2 * self.width)
        self.tally.n_waiting = <int32_t*>self.zeros(n_labels)
        if job.moments_at and self.emitter.shares_size:
            self.kept_shares = min(most // tile + 1, MOST_KEPT_SHARES // self.emitter.shares_size)
            self.shares = self.doubles(self.kept_shares * self.emitter.shares_size)

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t first = self.job.first_sequence(chunk), end, s
        cdef Py_ssize_t last = self.job.first_sequence(chunk + 1), n_labels = self.chain.n_labels
        cdef const Py_ssize_t* offset = self.job.offset
        cdef int status
        self.chain = &self.job.first.chain
        if self.job.slots is not None:
            self.slot = &self.job.slots[chunk, 0]
            memset(self.slot, 0, self.job.slots.shape[1] * sizeof(double))
            self.tally.transitions = self.slot + n_labels * self.width
            self.tally.label_transitions = (
                self.tally.transitions + n_labels * self.chain.n_states * self.width
            )
        while first < last:
            end, self.base = first + 1, offset[first]
            while end < last and offset[end + 1] - self.base <= self.group_size:
                end += 1
            status = self.forward(first, end)
            if status == UNSAFE:
                self.chain = &self.job.exact.chain
                status = self.forward(first, end)
            if status < 0:
                return -1
            for s in range(first, end if self.job.task != SCORE else first):
                if self.finish(s) < 0:
                    return -1
            if self.job.task == SMOOTH and self.gather(offset[end]) < 0:
                return -1
            first = end
        if self.job.slots is not None:
            self.steps.settle(&self.job.first.chain, &self.tally)
        return 0

    cdef inline ds_run run_at(self, Py_ssize_t row, Py_ssize_t n, Py_ssize_t tile) noexcept nogil:
        """Steps from `row`, held in buffers that start at the group's first row or at `tile`."""
        cdef ds_run piece
        cdef Py_ssize_t in_group = row - self.base, in_tile = row - tile
        piece.n, piece.labels, piece.previous = n, NULL, NULL
        if self.job.labels is not None:
            piece.labels = &self.job.labels[row]
        piece.emission = self.emission + (in_group if self.keeps_emission else in_tile) * self.width
        piece.alpha = self.alpha + (in_group if self.keeps_alpha else in_tile) * self.size
        piece.shift, piece.work = self.shift + in_tile, self.scratch
        return piece

    cdef double* shares_at(self, Py_ssize_t row) noexcept nogil:
        """Components' shares are kept for the statistics, or in a long sequence found again."""
        cdef Py_ssize_t tile = (row - self.base) // self.emitter.capacity
        if tile < self.kept_shares:
            return self.shares + tile * self.emitter.shares_size
        return self.emitter.shares

    cdef int forward(self, Py_ssize_t s, Py_ssize_t end_sequence) noexcept nogil:
        cdef const Py_ssize_t* offset = self.job.offset
        cdef Py_ssize_t tile = self.base, end = offset[end_sequence], row, n, t, bad
        cdef double total = 0, part
        cdef const double* last
        cdef ds_run piece
        while tile < end:
            n = min(self.emitter.capacity, end - tile)
            bad = self.emitter.load(&self.job.frames[tile, 0], n)
            if bad >= 0:
                with gil:
                    return self.fail(self.emitter.bad_value(tile, bad))
            self.emitter.densities(self.shares_at(tile))
            self.emitter.write(self.chain, self.run_at(tile, n, tile).emission, self.shift)
            row = tile
            while row < tile + n:
                piece = self.run_at(row, min(tile + n, offset[s + 1]) - row, tile)
                if row > offset[s]:
                    piece.previous = self.carried
                if not self.steps.forward(self.chain, &piece):
                    return UNSAFE
                part = 0
                for t in range(piece.n):
                    part += piece.shift[t]
                    if self.job.task == MESSAGES:
                        self.job.log_beta[row + t, 0] = total + part
                total += part
                row += piece.n
                last = piece.alpha + (piece.n - 1) * self.size
                if row == offset[s + 1]:
                    self.job.log_likelihood[s] = total + self.steps.log_total(self.chain, last)
                    s, total = s + 1, 0
                else:
                    memcpy(self.carried, last, self.size * sizeof(double))
            if self.job.task == FILTER:
                piece = self.run_at(tile, n, tile)
                self.steps.normalise(self.chain, &piece)
                self.report(piece.alpha, tile, n)
            tile += n
            if self.stopped():
                return -1
        return 0

    cdef int finish(self, Py_ssize_t s) noexcept nogil:
        """Go back through sequence s, whose forward pass is in the buffers."""
        cdef Py_ssize_t start = self.job.offset[s], end = self.job.offset[s + 1], row, j
        cdef ds_run piece
        cdef double* beta = self.carried
        cdef double* starts = self.slot
        if not self.job.log_likelihood[s] > -INFINITY:
            with gil:
                return self.fail(ValueError(
                    f"sequence {s} (rows {start} to {end - 1}) is impossible under the model: "
                    "its log-likelihood is -inf, so it has no beliefs and no best path"
                ))
        if self.job.task == FILTER:
            return 0
        if self.job.task == DECODE:
            piece = self.run_at(start, end - start, start)
            self.steps.trace(
                self.chain, &piece, &self.job.label_path[start], &self.job.state_path[start]
            )
            return 0
        for j in range(self.size):
            beta[j] = self.chain.mode == DS_SCALED
        while end > start:
            row = max(start, end - self.group_size)
            piece = self.run_at(row, end - row, row)
            if row > start:
                piece.previous = piece.alpha - self.size
            self.steps.backward(
                self.chain, &piece, beta, self.job.task == MESSAGES,
                NULL if self.job.slots is None else &self.tally,
            )
            end = row
            if row > start and self.stopped():
                return -1
        if self.job.task == MESSAGES:
            self.report_messages(s)
        elif self.job.slots is not None:
            if self.chain.label_step == NULL and piece.labels != NULL:
                starts += piece.labels[0] * self.width
            for j in range(self.size):
                starts[j] += piece.alpha[j]
        return 0

    cdef int gather(self, Py_ssize_t end) noexcept nogil:
        """Hand on the group's smoothed beliefs: to the outputs, and to the mixtures' moments."""
        cdef Py_ssize_t tile = self.base, n, t, n_states = self.chain.n_states
        cdef double* beliefs
        while tile < end:
            n = min(self.emitter.capacity, end - tile)
            beliefs = self.run_at(tile, n, tile).alpha
            self.report(beliefs, tile, n)
            if self.job.moments_at:
                for t in range(n if self.chain.n_rows > 1 else 0):
                    state_marginals(self.chain, beliefs + t * self.size, self.scratch)
                    memcpy(beliefs + t * self.size, self.scratch, n_states * sizeof(double))
                self.emitter.load(&self.job.frames[tile, 0], n)
                if self.emitter.shares_size and self.shares_at(tile) == self.emitter.shares:
                    self.emitter.densities(self.emitter.shares)
                self.emitter.add_moments(
                    beliefs, self.size, self.shares_at(tile), self.slot + self.job.moments_at
                )
            tile += n
            if self.stopped():
                return -1
        return 0

    cdef void report(self, const double* beliefs, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t t, size = self.size
        for t in range(0 if self.job.states is None else n):
            state_marginals(self.chain, beliefs + t * size, &self.job.states[first + t, 0])
        for t in range(0 if self.job.by_label is None else n):
            label_marginals(self.chain, beliefs + t * size, &self.job.by_label[first + t, 0])

    cdef void report_messages(self, Py_ssize_t s) noexcept nogil:
        """Put back the scale, whose running total the forward pass left in log_beta[:, 0]."""
        cdef Py_ssize_t t, j, at, end = self.job.offset[s + 1]
        cdef double scale, whole = self.job.log_beta[end - 1, 0]
        for t in range(self.job.offset[s], end):
            scale, at = self.job.log_beta[t, 0], (t - self.base) * self.width
            for j in range(self.chain.n_states):
                self.job.states[t, j] = self.alpha[at + j] + scale
                self.job.log_beta[t, j] = self.emission[at + j] + (whole - scale)


def recurse(
    Task task, chain, Gaussians gaussians, frames, const Py_ssize_t[::1] lengths, labels,
    n_threads, *,
    states=None, by_label=None, log_beta=None, paths=(None, None), bint tally=False,
    bint moments=False,
):
    """Fill the outputs given. Returns each sequence's log-likelihood, and the sums asked for."""
    cdef Job job = Job()
    cdef Py_ssize_t s
    if task == DECODE or task == MESSAGES:
        job.first = job.exact = Layout(chain, DS_BEST if task == DECODE else DS_LOG)
    else:
        job.first, job.exact = Layout(chain, DS_SCALED), Layout(chain, DS_LOG)
    job.task, job.gaussians = task, gaussians
    job.frames, job.labels, job.n_sequences = frames, labels, len(lengths)
    job.states, job.by_label, job.log_beta, job.slots = states, by_label, log_beta, None
    job.label_path, job.state_path = paths
    job.offset = <Py_ssize_t*>job.first.reserve((len(lengths) + 1) * sizeof(Py_ssize_t))
    job.offset[0] = 0
    for s in range(len(lengths)):
        job.offset[s + 1], job.longest = job.offset[s] + lengths[s], max(job.longest, lengths[s])
    log_likelihood = np.empty(len(lengths))
    job.log_likelihood = log_likelihood

    cdef ds_chain* c = &job.first.chain
    cdef Py_ssize_t n_labels = c.n_labels, n = c.n_states, width = c.width
    cdef Py_ssize_t steps_end = n_labels * (1 + n) * width, size = steps_end + n_labels * n_labels
    cdef double cost = c.n_rows * (6 + 0.02 * width * (n + c.n_rows) + 0.4 * n)
    cost = (cost + (0 if gaussians is None else gaussians.cost)) * len(frames) * (1 + tally)
    job.n_chunks = chunk_count(cost, 2 * len(log_likelihood) - 1)
    if moments:
        job.moments_at = size = round_up(size, 8)
        size += n * gaussians.n_mix * gaussians.moment_size
    if tally:
        job.n_chunks = min(job.n_chunks, slot_count(cost, size))
        job.slots = slots = np.empty((job.n_chunks, size))
    run(lambda: Sequences(job), job.n_chunks, cost, n_threads)
    if not tally:
        return (log_likelihood,)
    sums = slots.sum(axis=0)
    return (
        log_likelihood,
        sums[:n_labels * width].reshape(n_labels, width)[:, :n],
        sums[n_labels * width:steps_end].reshape(n_labels, n, width)[:, :, :n],
        sums[steps_end:steps_end + n_labels * n_labels].reshape(n_labels, n_labels),
        gaussians.unpack(sums[job.moments_at:]) if moments else None,
    )

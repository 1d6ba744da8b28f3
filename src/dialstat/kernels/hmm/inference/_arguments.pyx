"""A call on sequences: its checked arguments, its outputs, and how its rows are shared out."""

from dialstat._core.checks import codes, limit_cells, shaped

from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from dialstat.kernels.hmm._arrays cimport Values, floats, new_floats, partition
from dialstat.kernels.runtime.threads cimport chunk_count, slot_count

# A longer stretch wastes a smaller share of its steps, but its bundle may leave the cache.
cdef Py_ssize_t LEAST_SEQUENCES = 4  # unless all have one length
cdef Py_ssize_t LEAST_OVERLAPS = 12


cdef int check_model(Chain chain, Emissions emissions, bint labelled) except -1:
    if emissions is not None and emissions.n_states != chain.n_states:
        raise ValueError(f"mixtures must have {chain.n_states} states, got {emissions!r}")
    if not labelled and chain.label_transitions is None:
        raise ValueError("chain needs label_start and label_transitions where labels are unknown")
    return 0


cdef class Arguments(Buffers):
    def __init__(self, Chain chain not None, X, lengths, labels, Emissions emissions, n_threads):
        cdef Py_ssize_t s, size, longest = 0
        cdef int64_t squares = 0
        cdef Values rows
        check_model(chain, emissions, labels is not None or chain.n_labels == 1)
        self.chain, self.emissions, self.n_threads = chain, emissions, n_threads
        if emissions is None:
            self.rows = floats("X", X, (2,), &rows)
            shaped("X, as log-densities,", self.rows, (rows.shape[0], chain.n_states))
        else:
            self.rows = emissions.read_frames(X, &rows)
        self.frames, self.n_rows, self.n_columns = rows.first, rows.shape[0], rows.shape[1]
        self.offset = partition(lengths, self.n_rows, self, &self.n_sequences)
        for s in range(self.n_sequences):
            size = self.offset[s + 1] - self.offset[s]
            longest, squares = max(longest, size), squares + <int64_t>size * size
        self.longest, self.typical = longest, squares // self.n_rows
        self.labels = None
        if labels is not None:
            lowest = 0 if chain.label_transitions is None else -1
            self.labels = codes("labels", labels, lowest, chain.n_labels, self.n_rows)

    cdef empty(self, Py_ssize_t n_columns, double** values):
        """A new array with a row for each step. `values` is set to its address."""
        limit_cells("the result", self.n_rows * n_columns)
        return new_floats((self.n_rows, n_columns), self.n_rows * n_columns, values)

    cdef int share_out(self, double cost, Py_ssize_t most) except -1:
        """Settle the number of chunks, and give each its slot if there are sums."""
        self.n_chunks = most
        if self.slot_size:
            # One thread adds the slots up, which past this root costs more than threads can save.
            self.n_chunks = min(
                most, slot_count(cost, self.slot_size),
                chunk_count(cost, sqrt(cost / (2 * self.slot_size))),
            )
            self.slots = self.doubles(self.n_chunks * self.slot_size)
        return 0

    cdef Py_ssize_t first_sequence(self, Py_ssize_t chunk, Py_ssize_t n_chunks) noexcept nogil:
        """Chunks share out the rows, as evenly as whole sequences allow."""
        cdef Py_ssize_t row = chunk * self.n_rows // n_chunks
        cdef Py_ssize_t low = 0, high = self.n_sequences, middle
        while low < high:
            middle = (low + high) // 2
            if self.offset[middle] + self.offset[middle + 1] >= 2 * row:
                high = middle
            else:
                low = middle + 1
        return low


cdef class Stretches(Buffers):
    """A call's rows as stretches, in bundles of one for each lane.

    A stretch holds whole sequences where they fit. Where it cuts one, at a seam, its lane also
    reads `overlap` rows of the other side. There are as many bundles as are wanted, unless they
    would be too short or too long.
    """

    def __init__(
        self, Arguments call, Py_ssize_t overlap, Py_ssize_t n_wanted, Py_ssize_t cached_steps
    ):
        self.call, self.overlap = call, overlap
        cdef Py_ssize_t n_sequences = LEAST_SEQUENCES if call.typical < call.longest else 1
        cdef Py_ssize_t least = min(n_sequences * call.typical, LEAST_OVERLAPS * overlap)
        cdef Py_ssize_t n = max(
            (call.n_rows - 1) // (DS_LANES * max(least, cached_steps)) + 1,
            min(n_wanted, call.n_rows // (DS_LANES * least)),
        )
        n += n % 2 if n > 1 or n_wanted >= 8 else 0  # for two threads
        cdef Py_ssize_t share, slack = min(call.typical - 1, 2 * overlap)
        while self.row < call.n_rows:
            share = (call.n_rows - self.row - 1) // (DS_LANES * max(n - self.n_bundles, 1)) + 1
            self.add_bundle(share + slack)

    cdef int add_bundle(self, Py_ssize_t reach) except -1:
        cdef Py_ssize_t lane, n = self.n_bundles
        cdef Bundle* bundle
        if n & (n - 1) == 0:  # the capacity doubles
            bundle = <Bundle*>self.reserve(max(2 * n, 1) * sizeof(Bundle))
            if n:
                memcpy(bundle, self.bundles, n * sizeof(Bundle))
            self.bundles = bundle
        bundle = self.bundles + n
        bundle.n_steps = 0
        for lane in range(DS_LANES):
            bundle.n_steps = max(bundle.n_steps, self.fill(&bundle.stretches[lane], reach))
        for lane in range(DS_LANES):
            bundle.stretches[lane].first = min(
                bundle.stretches[lane].first, self.call.n_rows - bundle.n_steps
            )
        self.n_bundles += 1
        self.most_steps = max(self.most_steps, bundle.n_steps)
        self.n_frames += DS_LANES * bundle.n_steps
        return 0

    cdef Py_ssize_t fill(self, Stretch* stretch, Py_ssize_t reach) noexcept:
        """Give it the next rows, if any are left. Returns its steps, which are about `reach`."""
        cdef const Py_ssize_t* offset = self.call.offset
        cdef Py_ssize_t start = self.row, overlap = self.overlap, s = self.sequence
        stretch.start, stretch.first, stretch.sequence = start, max(offset[s], start - overlap), s
        stretch.seam[0], stretch.seam[1] = self.n_seams - 1 if start > offset[s] else -1, -1
        cdef Py_ssize_t last = min(stretch.first + reach, self.call.n_rows)
        cdef Py_ssize_t middle, high = min(s + reach, self.call.n_sequences)
        while s < high:
            middle = (s + high + 1) // 2
            s, high = (middle, high) if offset[middle] <= last else (s, middle - 1)
        if s == self.call.n_sequences or start < offset[s] >= last - 3 * overlap:
            self.row = last = offset[s]
        else:
            last = max(last, start + 2 * overlap)
            self.row = last - overlap
            if offset[s + 1] <= last + overlap:
                s += 1
                self.row = last = offset[s]
            else:
                stretch.seam[1] = self.n_seams
                self.n_seams += 1
        stretch.end, self.sequence = self.row, s
        return last - stretch.first

"""Share out a call's rows as stretches, in bundles of one for each lane.

A stretch holds whole sequences where they fit. Where it cuts one, at a seam, its lane also reads
`overlap` rows of the other side.
"""

from libc.string cimport memcpy

# A longer stretch wastes a smaller share of its steps, but its bundle may leave the cache.
cdef Py_ssize_t LEAST_SEQUENCES = 4  # unless all have one length
cdef Py_ssize_t LEAST_OVERLAPS = 12


cdef class Stretches(Buffers):
    """As many bundles as are wanted, unless they would be too short or too long."""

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
        if n & (n - 1) == 0:  # the room doubles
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

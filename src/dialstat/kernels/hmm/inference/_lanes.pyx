"""The quick way through a chain of one label: stretches of rows side by side, in lanes.

A lane that starts inside a sequence does not know the messages there. But chains forget: after
the overlap, its messages are those that its neighbour brings to their seam, which is checked. If
they differ, or on any other trouble, the attempt is dropped, and `_recursions` deals with it.

A default fit of 4 states to one sequence of a million rows takes 0.16 s this way, and 0.66 s if
`try_lanes` always declines.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t
from libc.string cimport memset

from dialstat.kernels.hmm.inference._arguments cimport DECODE, FILTER, MESSAGES, SMOOTH
from dialstat.kernels.hmm.emissions._base cimport Tiles
from dialstat.kernels.hmm.inference._chain cimport Layout
from dialstat.kernels.hmm.inference._arguments cimport Bundle, Stretch, Stretches
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport (
    DS_BEST,
    DS_LANES,
    DS_LOG,
    DS_SCALED,
    ds_chain,
    ds_lanes,
    ds_simd,
    ds_tile,
)
from dialstat.kernels.runtime.threads cimport Worker, chunk_count, run

cdef Py_ssize_t FIRST_OVERLAP = 128  # at 64, seams fail on ordinary chains: 9% slower in all
# The numbers that a thread holds for a bundle: what its cache takes, and the limit.
cdef Py_ssize_t CACHED_CELLS = 1 << 15, MOST_CELLS = 1 << 24
# What two sides of a seam may differ by: a share of each probability, and in a path's score.
cdef double RELATIVE = 1e-11, NEGLIGIBLE = 1e-200, ABSOLUTE = 1e-9

cdef enum:
    FORWARD
    BACKWARD


cdef bint try_lanes(Arguments call, double usual_cost) except -1:
    """Do the call's task and return True, if that is cheaper this way and all goes well.

    The overlap grows until the seams hold or no sequence is cut. What fails then is most likely
    scaled arithmetic, so logarithms get the last try.
    """
    cdef Py_ssize_t n = call.chain.n_states, overlap = FIRST_OVERLAP
    if call.chain.n_labels > 1 or call.layout.chain.label_step or call.task == MESSAGES:
        return False
    cdef double cost = 1 + 0.5 * n + 0.013 * n * n  # of a frame
    cost += 0 if call.emissions is None else call.emissions.cost
    cost *= 2 if call.slot_size else 1
    cdef Py_ssize_t n_wanted = chunk_count(cost * call.n_rows / 2, 16)
    if 2 * call.longest > call.n_rows and n_wanted > 1:
        usual_cost *= 1.5  # it would have one thread
    cdef Py_ssize_t held = 4 + n * ((call.task >= DECODE) + (call.task == SMOOTH))  # for a frame
    held += call.emissions.n_kept if call.statistics_at else 0
    cdef Stretches plan
    while cost * call.n_rows < usual_cost:
        plan = Stretches(call, overlap, n_wanted, max(CACHED_CELLS // (DS_LANES * held), 16))
        if cost * plan.n_frames > usual_cost or DS_LANES * plan.most_steps * held > MOST_CELLS:
            break
        # Trouble shows only after a whole bundle, so a long shot must not stake too much.
        if overlap <= 4 * FIRST_OVERLAP or plan.n_seams == 0 or plan.n_bundles >= 16:
            if Attempt(plan, call.layout).succeeds(cost):
                return True
        if plan.n_seams == 0:
            return call.task != DECODE and Attempt(plan, Layout(call.chain, DS_LOG)).succeeds(cost)
        overlap *= 4
    return False


@cython.internal
cdef class Attempt(Buffers):
    """One run through a plan, and what the lanes leave at its seams."""

    cdef Stretches plan
    cdef Layout layout
    cdef const ds_chain* chain
    cdef double* messages  # (seams, the side, forward or backward, states)
    cdef double* rest  # the score from each seam to the end of its stretch or sequence
    cdef bint dropped

    def __init__(self, Stretches plan, Layout layout):
        self.plan, self.layout, self.chain = plan, layout, &layout.chain
        self.messages = self.zeros(4 * plan.n_seams * self.chain.n_states)
        self.rest = self.doubles(plan.n_seams)

    cdef double* message(self, Py_ssize_t seam, int side, int direction) noexcept nogil:
        return self.messages + (4 * seam + 2 * side + direction) * self.chain.n_states

    cdef bint agree(self, Py_ssize_t seam, int direction) noexcept nogil:
        cdef const double* a = self.message(seam, 0, direction)
        cdef const double* b = self.message(seam, 1, direction)
        cdef Py_ssize_t j
        cdef double tolerance
        for j in range(self.chain.n_states):
            tolerance = ABSOLUTE if self.chain.mode == DS_BEST else RELATIVE * a[j] + NEGLIGIBLE
            if not (a[j] == b[j] or fabs(a[j] - b[j]) <= tolerance):
                return False
        return True

    cdef bint succeeds(self, double frame_cost) except -1:
        """Run the lanes, check every seam, and add up the scores of the sequences that were cut."""
        cdef Arguments call = self.plan.call
        cdef double cost = frame_cost * self.plan.n_frames
        cdef Py_ssize_t i, seam
        cdef const Stretch* stretch
        call.share_out(cost, self.plan.n_bundles)
        run(lambda: Lanes(self), call.n_chunks, cost, call.n_threads)
        for i in range(0 if self.dropped else self.plan.n_bundles * DS_LANES):
            stretch = &self.plan.bundles[i // DS_LANES].stretches[i % DS_LANES]
            seam = stretch.seam[0]
            if seam >= 0:
                if not (self.agree(seam, FORWARD) and self.agree(seam, BACKWARD)):
                    return False
                call.log_likelihood[stretch.sequence] += self.rest[seam]
        return not self.dropped


@cython.internal
@cython.final
cdef class Lanes(Worker):
    """Takes a bundle forward and back, a tile at a time. Its methods return False on trouble."""

    cdef Attempt attempt
    cdef Arguments call
    cdef Tiles tiles
    cdef const ds_simd* simd
    cdef const ds_chain* chain
    cdef const Bundle* bundle
    cdef ds_lanes whole  # the bundle's steps, and the first of its tiles
    cdef Py_ssize_t tile_steps, tile_size  # the size is 0 where a tile is not kept
    cdef double* beliefs
    cdef double* kept
    cdef double* slot

    def __init__(self, Attempt attempt):
        cdef Arguments call = attempt.plan.call
        cdef Py_ssize_t n = call.chain.n_states, n_frames = DS_LANES * attempt.plan.most_steps
        self.attempt, self.call, self.chain = attempt, call, attempt.chain
        self.tiles = Tiles(call.emissions, n, n_frames, 128)
        self.simd, self.beliefs = self.tiles.frames.simd, self.tiles.states.value
        self.tile_steps = self.tiles.capacity // DS_LANES
        cdef Py_ssize_t stride = self.tiles.states.stride, n_tiles = 1
        if call.task >= DECODE:
            n_tiles, self.tile_size = (n_frames - 1) // self.tiles.capacity + 1, n * stride
        self.whole = ds_lanes(
            n_steps=0, stride=stride, emission=self.doubles(n_tiles * n * stride), alpha=NULL,
            begins=self.doubles(n_frames + DS_LANES), weight=self.doubles(n_frames),
            total=self.doubles(n_frames + DS_LANES) + DS_LANES, scale=self.doubles(n_frames),
            carried=self.doubles(n * DS_LANES), work=self.doubles(3 * n * DS_LANES),
        )
        memset(self.whole.total - DS_LANES, 0, DS_LANES * sizeof(double))
        if call.task == FILTER or call.task == SMOOTH:
            self.whole.alpha = self.doubles(n_tiles * n * stride)
        if call.statistics_at:
            self.kept = self.doubles(n_tiles * self.tiles.kept_size)

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t i, n = self.attempt.plan.n_bundles, n_chunks = self.call.n_chunks
        if self.call.slot_size:
            self.slot = self.call.slots + chunk * self.call.slot_size
            memset(self.slot, 0, self.call.slot_size * sizeof(double))
        for i in range(chunk * n // n_chunks, (chunk + 1) * n // n_chunks):
            self.bundle = self.attempt.plan.bundles + i
            self.mark_sequences()
            if not (self.forward() and self.report_scores() and self.backward()):
                self.attempt.dropped = self.chunks.stopped = True
                return -1
        if self.slot and self.chain.mode == DS_SCALED:
            for i in range(self.chain.n_states * self.chain.width):
                self.slot[self.call.transitions_at + i] *= self.chain.step[i]
        return 0

    cdef void mark_sequences(self) noexcept nogil:
        cdef const Py_ssize_t* offset = self.call.offset
        cdef Py_ssize_t lane, s, row, n_steps = self.bundle.n_steps
        cdef double* begins = self.whole.begins
        cdef double* weights = self.whole.weight
        cdef double weight
        cdef Stretch own
        memset(begins, 0, n_steps * DS_LANES * sizeof(double))
        if self.call.task == SMOOTH:
            memset(weights, 0, n_steps * DS_LANES * sizeof(double))
        for lane in range(DS_LANES):
            own = self.bundle.stretches[lane]
            s = own.sequence
            while offset[s] > own.first:
                s -= 1
            while offset[s] < own.first + n_steps:
                if offset[s] >= own.first:
                    begins[(offset[s] - own.first) * DS_LANES + lane] = 1
                if self.call.task == SMOOTH:
                    weight = 1 if self.call.weights == NULL else max(self.call.weights[s], 1e-30)
                    for row in range(max(offset[s], own.start), min(offset[s + 1], own.end)):
                        weights[(row - own.first) * DS_LANES + lane] = weight
                s += 1
            begins[n_steps * DS_LANES + lane] = 1

    cdef ds_lanes steps(self, Py_ssize_t step, Py_ssize_t end) noexcept nogil:
        """Some steps of one tile."""
        cdef ds_lanes part = self.whole
        cdef Py_ssize_t frame = step * DS_LANES
        cdef Py_ssize_t cell = step // self.tile_steps * self.tile_size
        cell += step % self.tile_steps * DS_LANES
        part.n_steps, part.emission = end - step, part.emission + cell
        part.alpha = part.alpha + cell if part.alpha else NULL
        part.begins, part.weight = part.begins + frame, part.weight + frame
        part.total, part.scale = part.total + frame, part.scale + frame
        return part

    cdef bint load(self, Py_ssize_t step, Py_ssize_t end) noexcept nogil:
        cdef const double* rows[DS_LANES]
        cdef Py_ssize_t lane, row
        for lane in range(DS_LANES):
            row = self.bundle.stretches[lane].first + step
            rows[lane] = self.call.frames + row * self.call.n_columns
        return self.tiles.load_lanes(rows, end - step) < 0

    cdef double* kept_at(self, Py_ssize_t step) noexcept nogil:
        if self.kept == NULL:
            return self.tiles.kept
        return self.kept + step // self.tile_steps * self.tiles.kept_size

    cdef bint forward(self) noexcept nogil:
        cdef Py_ssize_t j, step = 0, start, stop, end
        cdef ds_lanes tile, part
        for j in range(self.chain.n_states * DS_LANES):
            self.whole.carried[j] = 1.0 / self.chain.n_states
        while step < self.bundle.n_steps:
            start, end = step, min(step + self.tile_steps, self.bundle.n_steps)
            tile = self.steps(start, end)
            self.tiles.states.value = tile.emission
            if self.stopped() or not self.load(start, end):
                return False
            self.tiles.evaluate(self.chain.mode, self.kept_at(start), tile.total)
            while step < end:
                stop = self.next_seam(step, end)
                part, step = self.steps(step, stop), stop
                if not self.simd.forward_lanes(self.chain, &part):
                    return False
                self.leave_messages(step, FORWARD)
            if self.call.task == FILTER:
                self.report_beliefs(tile.alpha, start, end)
        return self.seams_hold(FORWARD)

    cdef bint backward(self) noexcept nogil:
        if self.call.task < DECODE:
            return True
        cdef Py_ssize_t lane, start, stop, end, step = self.bundle.n_steps, low = step, high = 0
        cdef const Stretch* own
        cdef ds_lanes part
        for lane in range(DS_LANES):
            own = &self.bundle.stretches[lane]
            low, high = min(low, own.start - own.first), max(high, own.end - own.first)
        memset(self.whole.carried, 0, self.chain.n_states * DS_LANES * sizeof(double))
        while step > low:
            start, end = (step - 1) // self.tile_steps * self.tile_steps, step
            while step > start:
                stop = self.next_seam(step, start)
                part, step = self.steps(stop, step), stop
                if self.call.task == DECODE:
                    self.simd.backtrack_lanes(self.chain, &part)
                else:
                    self.simd.backward_lanes(
                        self.chain, &part, self.beliefs + (step - start) * DS_LANES, self.slot
                    )
                self.leave_messages(step, BACKWARD)
            if start < high and self.call.task == SMOOTH:
                self.gather(start, end)
            if self.stopped():
                return False
        if self.call.task == DECODE:
            self.report_path()
        return self.seams_hold(BACKWARD)

    cdef void gather(self, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        """Hand on a tile's smoothed beliefs, to the outputs and to the sums."""
        cdef ds_tile beliefs = ds_tile(
            self.beliefs, self.chain.n_states, (end - start) * DS_LANES, self.whole.stride
        )
        self.report_beliefs(self.beliefs, start, end)
        if self.call.statistics_at:
            self.load(start, end)
            self.call.emissions.add_statistics(
                &self.tiles.frames, self.kept_at(start), &beliefs,
                self.slot + self.call.statistics_at,
            )

    cdef Py_ssize_t next_seam(self, Py_ssize_t step, Py_ssize_t goal) noexcept nogil:
        """The first step on the way to `goal` before which a lane has a seam, or else `goal`."""
        cdef Py_ssize_t i, at
        for i in range(2 * DS_LANES if self.attempt.plan.n_seams else 0):
            at = seam_step(&self.bundle.stretches[i // 2], i % 2)
            if at >= 0 and (step < at < goal or goal < at < step):
                goal = at
        return goal

    cdef void leave_messages(self, Py_ssize_t step, int direction) noexcept nogil:
        cdef Py_ssize_t i, j, lane
        cdef double* message
        cdef double best = 0
        for i in range(2 * DS_LANES if self.attempt.plan.n_seams else 0):
            lane = i // 2
            if seam_step(&self.bundle.stretches[lane], i % 2) == step:
                message = self.attempt.message(
                    self.bundle.stretches[lane].seam[i % 2], i % 2, direction
                )
                if self.call.task == DECODE and direction == FORWARD:
                    best = self.whole.total[(step - 1) * DS_LANES + lane]
                for j in range(self.chain.n_states):
                    message[j] = self.whole.carried[j * DS_LANES + lane] - best

    cdef bint seams_hold(self, int direction) noexcept nogil:
        """Those inside the bundle, so that an attempt that will fail ends early."""
        cdef Py_ssize_t lane, seam
        for lane in range(1, DS_LANES):
            seam = self.bundle.stretches[lane].seam[0]
            if seam >= 0 and not self.attempt.agree(seam, direction):
                return False
        return True

    cdef bint report_scores(self) noexcept nogil:
        cdef const Py_ssize_t* offset = self.call.offset
        cdef Py_ssize_t lane, s
        cdef const double* total
        cdef double score
        cdef Stretch own
        for lane in range(DS_LANES):
            own, total = self.bundle.stretches[lane], self.whole.total + lane - DS_LANES
            s = own.sequence
            while offset[s] < own.end:
                score = total[(min(offset[s + 1], own.end) - own.first) * DS_LANES]
                if not score > -INFINITY:
                    return False
                if offset[s] < own.start:
                    score -= total[(own.start - own.first) * DS_LANES]
                    self.attempt.rest[own.seam[0]] = score
                else:
                    self.call.log_likelihood[s] = score
                s += 1
        return True

    cdef void report_beliefs(
        self, const double* tile, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil:
        cdef Py_ssize_t lane, step, j, n = self.chain.n_states, stride = self.whole.stride
        cdef double* states = self.call.states
        cdef Stretch own
        for lane in range(DS_LANES if states else 0):
            own = self.bundle.stretches[lane]
            for step in range(max(start, own.start - own.first), min(end, own.end - own.first)):
                for j in range(n):
                    states[(own.first + step) * n + j] = (
                        tile[j * stride + (step - start) * DS_LANES + lane]
                    )

    cdef void report_path(self) noexcept nogil:
        cdef Py_ssize_t lane, row
        cdef const double* found = self.whole.scale
        cdef int32_t* path = self.call.state_path
        cdef Stretch own
        for lane in range(DS_LANES):
            own = self.bundle.stretches[lane]
            for row in range(own.start, own.end):
                path[row] = <int32_t>found[(row - own.first) * DS_LANES + lane]


cdef inline Py_ssize_t seam_step(const Stretch* stretch, int side) noexcept nogil:
    """The step that follows the seam at a stretch's start (0) or end (1), or -1 if none is."""
    if stretch.seam[side] < 0:
        return -1
    return (stretch.end if side else stretch.start) - stretch.first

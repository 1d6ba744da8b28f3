"""What the recursions need of a family of emissions, and the tiles in which they exchange it."""

from dialstat._core.checks import limit_cells, shaped

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memset

from dialstat.kernels.hmm._arrays cimport add_up, bounded, floats, new_floats
from dialstat.kernels.runtime.buffers cimport Buffers, round_up
from dialstat.kernels.runtime.csrc cimport DS_LANES, DS_LOG, DS_SCALED, ds_tile
from dialstat.kernels.runtime.simd cimport chosen_simd, simd_for
from dialstat.kernels.runtime.threads cimport Worker, chunk_count, run, slot_count

cdef double LARGEST = 1e150


cdef class Emissions(Buffers):
    """The distributions of D features under K states. Each family's kernel is a subclass.

    NaN marks a missing value, which is marginalised out.
    """

    def log_density(self, X, *, n_threads=None):
        """Find the log-density of each row under each state.

        Parameters
        ----------
        X : array_like of shape (T, D)
            The rows.
        n_threads : int, optional
            By default `thread_count()`. Results do not depend on it.

        Returns
        -------
        ndarray of shape (T, K)
            The log-densities.
        """
        cdef Values rows
        cdef double* densities
        X = self.read_frames(X, &rows)
        cdef Py_ssize_t n = rows.shape[0]
        limit_cells("the result", n * self.n_states)
        out = new_floats((n, self.n_states), n * self.n_states, &densities)
        run_frames(self, rows, NULL, densities, chunk_count(self.cost * n, n / 128.0), n_threads)
        return out

    def statistics(self, X, beliefs, *, n_threads=None):
        """Sum the sufficient statistics of each state.

        Parameters
        ----------
        X : array_like of shape (T, D)
            The rows.
        beliefs : array_like of shape (T, K)
            Each row's weight in each state.
        n_threads : int, optional
            By default `thread_count()`. Results do not depend on it.

        Returns
        -------
        object
            The family's own, such as `Moments` or `CountSums`, or a list.
        """
        cdef Values rows, weights
        X = self.read_frames(X, &rows)
        beliefs = bounded("beliefs", beliefs, (2,), 0, LARGEST, &weights)
        shaped("beliefs", beliefs, (rows.shape[0], self.n_states))
        cdef Py_ssize_t size = self.n_statistics
        cdef Py_ssize_t n_slots = slot_count(self.cost * rows.shape[0], size)
        cdef Buffers owner = Buffers()
        cdef double* slots = owner.doubles(n_slots * size)
        run_frames(self, rows, weights.first, slots, n_slots, n_threads)
        add_up(slots, n_slots, size)
        return self.unpack(slots)

    cdef read_frames(self, X, Values* found):
        """Check the shape of X. Its values are checked as they are read."""
        frames = floats("X", X, (2,), found)
        if found.shape[1] != self.n_features:
            raise ValueError(
                f"X has {found.shape[1]} features, but the model has {self.n_features}"
            )
        if found.size == 0:
            raise ValueError("X has no rows")
        return frames

    cdef void* workspace(self, Buffers owner, Py_ssize_t stride) except NULL:
        """One thread's buffers for tiles of this stride, which come back with the frames."""
        raise NotImplementedError

    cdef Py_ssize_t scan(self, Frames* frames) noexcept nogil:
        """See new frames. Returns the cell in their tile of a value that breaks the rule, or -1."""
        return -1

    cdef str rule(self, Py_ssize_t feature):
        return f"features must be finite (under {LARGEST:g} in size)"

    cdef void log_densities(self, Frames* frames, double* kept, ds_tile* out) noexcept nogil:
        """Fill a row of `out` for each state, with missing values marginalised."""

    cdef void densities(
        self, Frames* frames, double* kept, ds_tile* out, double* shift
    ) noexcept nogil:
        """The densities themselves, none above 1, and the logarithm of what was taken out."""
        self.log_densities(frames, kept, out)
        frames.simd.exponentiate(out, shift)

    cdef void add_statistics(
        self, Frames* frames, const double* kept, const ds_tile* beliefs, double* sums
    ) noexcept nogil:
        """Add to the sufficient statistics. Beliefs are 0 in lanes past the last frame."""

    cdef unpack(self, const double* sums):
        """The statistics as arrays."""


cdef class Tiles(Buffers):
    """One thread's tiles. With no emissions, the frames are the states' log-densities already."""

    def __init__(
        self, Emissions emissions, Py_ssize_t n_states, Py_ssize_t most_frames, Py_ssize_t least=32
    ):
        self.frames.simd, self.emissions, self.n_states = chosen_simd(), emissions, n_states
        self.n_columns = n_states if emissions is None else emissions.n_features
        cdef Py_ssize_t dim = self.n_columns, width = round_up(n_states, DS_LANES)
        least = max(least, 0 if emissions is None else emissions.least_frames)
        # About 32 KiB of frames. The odd stride keeps rows from sharing cache sets.
        self.capacity = max(least, min(256, 128 // max(dim, width) * 32))
        self.capacity = min(self.capacity, round_up(most_frames, DS_LANES))
        cdef Py_ssize_t stride = self.capacity | DS_LANES
        self.states = ds_tile(self.zeros(width * stride), n_states, 0, stride)
        self.shift = self.doubles(self.capacity)
        if emissions is not None:
            self.frames.tile = ds_tile(self.doubles(dim * stride), dim, 0, stride)
            self.frames.workspace = emissions.workspace(self, stride)
            self.kept_size = emissions.n_kept * stride
            self.kept = self.doubles(self.kept_size)

    cdef Py_ssize_t load(self, const double* rows, Py_ssize_t n) noexcept nogil:
        """Take in up to `capacity` frames. Returns the cell of a bad value, or -1."""
        self.frames.tile.n_frames = self.states.n_frames = n
        self.frames.simd.to_tile(rows, self.n_columns, self.loaded())
        return self.check()

    cdef Py_ssize_t load_lanes(self, const double** rows, Py_ssize_t n_steps) noexcept nogil:
        """As `load`, from a stretch of rows for each lane."""
        self.frames.tile.n_frames = self.states.n_frames = n_steps * DS_LANES
        self.frames.simd.interleave(rows, self.loaded())
        return self.check()

    cdef ds_tile* loaded(self) noexcept nogil:
        return &self.states if self.emissions is None else &self.frames.tile

    cdef Py_ssize_t check(self) noexcept nogil:
        cdef bint given = self.emissions is None
        cdef const ds_tile* tile = self.loaded()
        cdef double value, least = -INFINITY if given else -LARGEST
        cdef Py_ssize_t t, d
        self.frames.has_gaps = not self.frames.simd.within(tile, least, LARGEST)
        for t in range(tile.n_frames if self.frames.has_gaps else 0):
            for d in range(tile.n_rows):
                value = tile.value[d * tile.stride + t]
                if value < least or value > LARGEST or (given and value != value):
                    return d * tile.stride + t
        return -1 if given else self.emissions.scan(&self.frames)

    cdef bad_value(self, Py_ssize_t first_row, Py_ssize_t cell):
        column, frame = divmod(cell, self.states.stride)
        rule = "log-densities must be finite or -inf" if self.emissions is None else (
            f"{self.emissions.rule(column)}, or NaN where missing"
        )
        return ValueError(
            f"X holds {self.loaded().value[cell]} in row {first_row + frame}, "
            f"column {column}: {rule}"
        )

    cdef void evaluate(self, int mode, double* kept, double* shift) noexcept nogil:
        """Fill `states` with the loaded frames' densities in this arithmetic, less `shift`."""
        if mode != DS_SCALED:
            memset(shift, 0, self.states.n_frames * sizeof(double))
            if self.emissions is not None:
                self.emissions.log_densities(&self.frames, kept, &self.states)
        elif self.emissions is None:
            self.frames.simd.exponentiate(&self.states, shift)
        else:
            self.emissions.densities(&self.frames, kept, &self.states, shift)

    cdef void write(self, const ds_chain* chain, double* rows) noexcept nogil:
        """Write `states` as the chain's padded rows."""
        cdef ds_tile padded = self.states
        cdef double nothing = 0 if chain.mode == DS_SCALED else -INFINITY
        cdef Py_ssize_t i
        if self.padding != nothing:
            self.padding = nothing
            for i in range(self.n_states * padded.stride, chain.width * padded.stride):
                padded.value[i] = nothing
        padded.n_rows = chain.width
        simd_for(self.n_states).from_tile(&padded, rows, chain.width)

    cdef void add_statistics(
        self, const double* beliefs, Py_ssize_t stride, const double* kept, double* sums
    ) noexcept nogil:
        """Add the loaded frames to the statistics, weighted by a row of beliefs each."""
        cdef ds_tile tile = self.states
        cdef const ds_simd* narrow = simd_for(self.n_states)
        tile.n_rows = min(stride, round_up(self.n_states, narrow.width))
        narrow.to_tile(beliefs, stride, &tile)
        self.padding = 0
        self.emissions.add_statistics(&self.frames, kept, &self.states, sums)


@cython.internal
cdef class UnorderedFrames(Worker):
    """`out` gets the frames' log-densities, or their statistics weighted by `beliefs`."""

    cdef Tiles tiles
    cdef const double* frames
    cdef const double* beliefs
    cdef double* out
    cdef Py_ssize_t n_frames, n_chunks

    cdef int work(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t row, bad, n = self.n_frames, size = self.tiles.capacity
        cdef Py_ssize_t n_tiles = (n + size - 1) // size, tile, n_states = self.tiles.n_states
        cdef Py_ssize_t slot_size = self.tiles.emissions.n_statistics
        cdef double* slot = NULL
        if self.beliefs:
            slot = <double*>memset(self.out + chunk * slot_size, 0, slot_size * sizeof(double))
        for tile in range(chunk * n_tiles // self.n_chunks, (chunk + 1) * n_tiles // self.n_chunks):
            row = tile * size
            bad = self.tiles.load(self.frames + row * self.tiles.n_columns, min(size, n - row))
            if bad >= 0:
                with gil:
                    return self.fail(self.tiles.bad_value(row, bad))
            if slot == NULL or self.tiles.kept_size:
                self.tiles.evaluate(DS_LOG, self.tiles.kept, self.tiles.shift)
            row *= n_states
            if slot:
                self.tiles.add_statistics(self.beliefs + row, n_states, self.tiles.kept, slot)
            else:
                self.tiles.frames.simd.from_tile(&self.tiles.states, self.out + row, n_states)
            if self.stopped():
                return -1
        return 0


cdef int run_frames(
    Emissions emissions, Values rows, const double* beliefs, double* out, Py_ssize_t n_chunks,
    n_threads,
) except -1:
    def make_worker():
        cdef UnorderedFrames worker = UnorderedFrames()
        worker.tiles = Tiles(emissions, emissions.n_states, rows.shape[0])
        worker.frames, worker.n_frames = rows.first, rows.shape[0]
        worker.beliefs, worker.out, worker.n_chunks = beliefs, out, n_chunks
        return worker

    return run(make_worker, n_chunks, emissions.cost * rows.shape[0], n_threads)


cdef struct Part:
    void* emissions
    Py_ssize_t first_feature, first_kept, first_statistic


cdef struct Workspace:
    void** of_part
    double* densities


cdef class Product(Emissions):
    """The product of several emissions, each over the next of the features.

    Its statistics are a list of theirs.

    Parameters
    ----------
    parts : sequence of Emissions
        All with the same number of states.
    """

    cdef readonly tuple parts
    cdef Part* part
    cdef Py_ssize_t n_parts

    def __init__(self, parts):
        cdef Emissions each
        cdef Py_ssize_t i, n_features = 0, n_kept = 0, n_statistics = 0
        parts = tuple(parts)
        if not all([isinstance(part, Emissions) for part in parts]):
            raise TypeError(f"parts must all be Emissions, got {parts!r}")
        if len({part.n_states for part in parts}) != 1:
            raise ValueError(f"parts must have one number of states, got {parts!r}")
        self.part = <Part*>self.reserve(len(parts) * sizeof(Part))
        for i, each in enumerate(parts):
            self.part[i] = Part(<void*>each, n_features, n_kept, n_statistics)
            n_features += each.n_features
            n_kept += each.n_kept
            n_statistics += round_up(each.n_statistics, DS_LANES)
            self.least_frames = max(self.least_frames, each.least_frames)
            self.cost += each.cost
        self.parts, self.n_parts, self.n_states = parts, len(parts), each.n_states
        self.n_features, self.n_kept, self.n_statistics = n_features, n_kept, n_statistics

    def __reduce__(self):
        return Product, (self.parts,)

    def __repr__(self):
        return f"Product({list(self.parts)})"

    cdef void* workspace(self, Buffers owner, Py_ssize_t stride) except NULL:
        cdef Workspace* space = <Workspace*>owner.reserve(sizeof(Workspace))
        cdef Py_ssize_t i
        space.of_part = <void**>owner.reserve(self.n_parts * sizeof(void*))
        space.densities = owner.zeros(self.n_states * stride)
        for i in range(self.n_parts):
            space.of_part[i] = (<Emissions>self.parts[i]).workspace(owner, stride)
        return space

    cdef Frames view(self, const Frames* frames, Py_ssize_t i) noexcept nogil:
        cdef Frames own = frames[0]
        own.tile.value += self.part[i].first_feature * own.tile.stride
        own.tile.n_rows = (<Emissions>self.part[i].emissions).n_features
        own.workspace = (<Workspace*>frames.workspace).of_part[i]
        return own

    cdef Py_ssize_t scan(self, Frames* frames) noexcept nogil:
        cdef Py_ssize_t i, bad
        cdef Frames own
        for i in range(self.n_parts):
            own = self.view(frames, i)
            bad = (<Emissions>self.part[i].emissions).scan(&own)
            if bad >= 0:
                return bad + self.part[i].first_feature * frames.tile.stride
        return -1

    cdef str rule(self, Py_ssize_t feature):
        cdef Py_ssize_t i = self.n_parts - 1
        while self.part[i].first_feature > feature:
            i -= 1
        return (<Emissions>self.parts[i]).rule(feature - self.part[i].first_feature)

    cdef void log_densities(self, Frames* frames, double* kept, ds_tile* out) noexcept nogil:
        cdef Py_ssize_t i, k, t, n = out.n_frames, stride = out.stride
        cdef ds_tile other = out[0]
        cdef Frames own
        other.value = (<Workspace*>frames.workspace).densities
        for i in range(self.n_parts):
            own = self.view(frames, i)
            (<Emissions>self.part[i].emissions).log_densities(
                &own, kept + self.part[i].first_kept * stride, &other if i else out
            )
            for k in range(self.n_states if i else 0):
                for t in range(k * stride, k * stride + n):
                    out.value[t] += other.value[t]

    cdef void add_statistics(
        self, Frames* frames, const double* kept, const ds_tile* beliefs, double* sums
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef Frames own
        for i in range(self.n_parts):
            own = self.view(frames, i)
            (<Emissions>self.part[i].emissions).add_statistics(
                &own, kept + self.part[i].first_kept * beliefs.stride, beliefs,
                sums + self.part[i].first_statistic,
            )

    cdef unpack(self, const double* sums):
        cdef Py_ssize_t i
        return [
            (<Emissions>self.parts[i]).unpack(sums + self.part[i].first_statistic)
            for i in range(self.n_parts)
        ]

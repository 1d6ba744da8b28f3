"""Families side by side, independent given the state."""

from dialstat.kernels.hmm._emissions cimport Emissions, Frames
from dialstat.kernels.runtime.buffers cimport Buffers, round_up
from dialstat.kernels.runtime.csrc cimport DS_LANES, ds_tile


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

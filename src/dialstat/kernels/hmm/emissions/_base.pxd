from dialstat.kernels.hmm._arrays cimport Values
from dialstat.kernels.runtime.buffers cimport Buffers
from dialstat.kernels.runtime.csrc cimport ds_chain, ds_simd, ds_tile


cdef struct Frames:
    const ds_simd* simd
    ds_tile tile  # a row for each feature
    bint has_gaps  # whether any value may be NaN
    void* workspace


cdef class Emissions(Buffers):
    cdef readonly Py_ssize_t n_states, n_features
    cdef Py_ssize_t n_statistics
    cdef Py_ssize_t n_kept  # rows of a tile that `log_densities` leaves for `add_statistics`
    cdef Py_ssize_t least_frames  # in a tile, to repay reading the parameters
    cdef double cost  # of one frame

    cdef read_frames(self, X, Values* found)
    cdef void* workspace(self, Buffers owner, Py_ssize_t stride) except NULL
    cdef Py_ssize_t scan(self, Frames* frames) noexcept nogil
    cdef str rule(self, Py_ssize_t feature)
    cdef void log_densities(self, Frames* frames, double* kept, ds_tile* out) noexcept nogil
    cdef void densities(
        self, Frames* frames, double* kept, ds_tile* out, double* shift
    ) noexcept nogil
    cdef void add_statistics(
        self, Frames* frames, const double* kept, const ds_tile* beliefs, double* sums
    ) noexcept nogil
    cdef unpack(self, const double* sums)


cdef class Tiles(Buffers):
    cdef Emissions emissions
    cdef Py_ssize_t capacity, n_states, n_columns, kept_size
    cdef Frames frames
    cdef ds_tile states
    cdef double padding  # what `states` holds past its last state
    cdef double* kept
    cdef double* shift

    cdef Py_ssize_t load(self, const double* rows, Py_ssize_t n) noexcept nogil
    cdef Py_ssize_t load_lanes(self, const double** rows, Py_ssize_t n_steps) noexcept nogil
    cdef Py_ssize_t check(self) noexcept nogil
    cdef ds_tile* loaded(self) noexcept nogil
    cdef bad_value(self, Py_ssize_t first_row, Py_ssize_t cell)
    cdef void evaluate(self, int mode, double* kept, double* shift) noexcept nogil
    cdef void write(self, const ds_chain* chain, double* rows) noexcept nogil
    cdef void add_statistics(
        self, const double* beliefs, Py_ssize_t stride, const double* kept, double* sums
    ) noexcept nogil

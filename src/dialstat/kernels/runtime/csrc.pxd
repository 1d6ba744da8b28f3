# csrc/dialstat.h, which says what each of these means.
from libc.stdint cimport int32_t, int64_t, uint64_t


cdef extern from "dialstat.h" nogil:
    enum:
        DS_LANES, DS_TERMS, DS_PANEL, DS_BATCH
        DS_SLOT_END, DS_SLOT_SELF, DS_SLOT_FIRST
        DS_FRONT_REWARD, DS_FRONT_LEAK, DS_FRONT_FIRST
        DS_SCALED, DS_LOG, DS_BEST

    void ds_prefetch(const void*, size_t)

    ctypedef struct ds_rng:
        pass

    ctypedef struct ds_scratch:
        double* value
        int32_t* index

    ctypedef struct ds_terms:
        double count[DS_TERMS]
        int32_t user[DS_TERMS]
        int32_t entry, continues

    ctypedef struct ds_counts:
        const int32_t* start
        const ds_terms* terms

    ctypedef struct ds_table:
        Py_ssize_t n_states, n_actions
        const int32_t* start
        const int32_t* next
        const double* reward

    ctypedef struct ds_sums:
        double total, reward, size

    ctypedef struct ds_pattern:
        Py_ssize_t n
        const double* policy
        double discount
        int pooled
        int32_t* state
        int32_t* position
        int32_t* slot
        int32_t* start
        int32_t* column
        int32_t* lower_start
        int32_t* lower
        int32_t* upper_start
        int32_t* upper
        bint backward

    ctypedef struct ds_system:
        Py_ssize_t lanes
        double* entry
        double* leak
        double* reward
        double* upper
        double* deflation
        double* work

    ctypedef struct ds_tile:
        double* value
        Py_ssize_t n_rows, n_frames, stride

    ctypedef struct ds_codes:
        int64_t* code
        Py_ssize_t n_features, stride

    ctypedef struct ds_chain:
        int mode
        Py_ssize_t n_labels, n_states, width, n_rows
        const double* start
        const double* step
        const double* step_back
        const double* label_step
        const double* label_step_back
        const double* unreachable

    ctypedef struct ds_run:
        Py_ssize_t n
        const int32_t* labels
        const double* previous
        double* emission
        double* alpha
        double* shift
        double* work

    ctypedef struct ds_expected:
        double* transitions
        double* label_transitions
        double* waiting
        int32_t* n_waiting
        double divisor

    ctypedef struct ds_lanes:
        Py_ssize_t n_steps, stride
        double* emission
        double* alpha
        double* carried
        double* work
        double* begins
        double* weight
        double* total
        double* scale

    ctypedef struct ds_sparse_row:
        const int32_t* column
        const double* value
        Py_ssize_t size

    ctypedef struct ds_simd:
        const char* name
        Py_ssize_t width

        void seed(ds_rng*, const uint64_t*, uint64_t) nogil
        void exponentials(ds_rng*, Py_ssize_t, double*) nogil
        void reweigh(const ds_counts*, Py_ssize_t, Py_ssize_t, const double*, double*) nogil
        void gammas(
            ds_rng*, const double*, int, const int32_t*, Py_ssize_t, const ds_scratch*, double*
        ) nogil

        ds_sums reward_sums(const double*, const double*, Py_ssize_t) nogil
        void assemble(
            const ds_table*, const ds_pattern*, Py_ssize_t, Py_ssize_t, const double*, double,
            ds_system*,
        ) nogil
        void eliminate(const ds_pattern*, ds_system*, Py_ssize_t, Py_ssize_t, double*) nogil
        Py_ssize_t eliminate_panel(double*, Py_ssize_t, Py_ssize_t, Py_ssize_t) nogil
        void find_deflation(const ds_pattern*, ds_system*) nogil
        int gauss_seidel(
            const ds_pattern*, const ds_system*, const double*, const double*, double, double,
            double*,
        ) nogil
        int bicgstab(
            const ds_pattern*, ds_system*, const double*, const double*, double, Py_ssize_t, double*
        ) nogil

        void to_tile(const double*, Py_ssize_t, ds_tile*) nogil
        void interleave(const double* const*, ds_tile*) nogil
        void from_tile(const ds_tile*, double*, Py_ssize_t) nogil
        int within(const ds_tile*, double, double) nogil
        void log_gaussian(
            const ds_tile*, const double*, const double*, int, double, double*, double*
        ) nogil
        void mix(ds_tile*, double*) nogil
        void exponentiate(ds_tile*, double*) nogil
        void moments(const ds_tile*, const double*, const double*, int, double*, double*) nogil
        void log_student(Py_ssize_t, double, double*, double*) nogil
        void tile_product(const double*, const ds_tile*, ds_tile*) nogil
        void add_dots(const ds_tile*, const ds_tile*, double*, Py_ssize_t) nogil
        Py_ssize_t whole_numbers(const double*, Py_ssize_t, double, double, double, int64_t*) nogil
        void split_counts(const ds_tile*, double*) nogil
        void look_up(int, const ds_codes*, const double*, Py_ssize_t, ds_tile*) nogil
        void tally(const ds_codes*, const ds_tile*, double*, Py_ssize_t) nogil

        int forward(const ds_chain*, const ds_run*) nogil
        void backward(const ds_chain*, const ds_run*, double*, int, ds_expected*) nogil
        void flush_counts(const ds_chain*, ds_expected*) nogil
        double log_total(const ds_chain*, const double*) nogil
        void normalise(const ds_chain*, const ds_run*) nogil
        void backtrack(const ds_chain*, const ds_run*, int32_t*, int32_t*) nogil
        int forward_lanes(const ds_chain*, const ds_lanes*) nogil
        void backward_lanes(const ds_chain*, const ds_lanes*, double*, double*) nogil
        void backtrack_lanes(const ds_chain*, const ds_lanes*) nogil

        void sparse_dot(ds_sparse_row, const double*, double*) nogil
        void sparse_add(ds_sparse_row, const double*, const double*, double*) nogil

    const ds_simd* ds_available(int)
    const ds_simd ds_single

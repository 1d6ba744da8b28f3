/* The vector routines that the Cython kernels call, as one table per instruction set.
 * Nothing here allocates, starts a thread or knows Python. */
#ifndef DIALSTAT_H
#define DIALSTAT_H

#include <stddef.h>
#include <stdint.h>

/* Start to fetch memory that will soon be read: once, or again and again. Any address will do. */
#ifdef __GNUC__
#define ds_prefetch(at, bytes_ahead)                                                               \
    __builtin_prefetch((void *)((uintptr_t)(at) + (bytes_ahead)), 0, 0)
#define ds_prefetch_to_keep(at) __builtin_prefetch(at)
#else
#define ds_prefetch(at, bytes_ahead)
#define ds_prefetch_to_keep(at)
#endif

enum {
    DS_LANES = 8, /* draws in a block, on every instruction set, so that a seed means one thing */
    DS_TERMS = 4, /* counts that are reweighed together */
    DS_PANEL = 4, /* rows of a matrix that are multiplied together */
    DS_BATCH = 8, /* steps whose transition beliefs are added together */
};

/* ---- Random variates. An array of draws holds DS_LANES values for each entry. ---- */

typedef struct {
    uint64_t word[4][DS_LANES];
} ds_rng;

/* For n entries: n values a lane, and 2 n + 1 indices. */
typedef struct {
    double *value;
    int32_t *index;
} ds_scratch;

/* Some of an entry's counts by user. A fixed number leaves the processor no branch to guess. */
typedef struct {
    double count[DS_TERMS];
    int32_t user[DS_TERMS];
    int32_t entry, continues; /* 0 for the entry's first terms, else 1 */
} ds_terms;

typedef struct {
    const int32_t *start; /* of each entry's terms */
    const ds_terms *terms;
} ds_counts;

/* ---- Policy values. `lanes` systems share one pattern and are solved side by side. ---- */

/* Row s * n_actions + a holds the distinct outcomes of action a in state s. */
typedef struct {
    ptrdiff_t n_states, n_actions;
    const int32_t *start, *next;
    const double *reward;
} ds_table;

typedef struct {
    double total, reward, size;
} ds_sums;

/* Where an outcome's probability goes within its state's equation. */
enum { DS_SLOT_END, DS_SLOT_SELF, DS_SLOT_FIRST };

/* The equations of one policy, in solving order: v[i] = reward[i] + sum of entry * v[column]. */
typedef struct {
    ptrdiff_t n;
    const double *policy; /* (states, actions) */
    double discount;
    int pooled;
    int32_t *state, *position; /* inverses; the position is -1 for a state that is worth 0 */
    int32_t *slot, *start, *column;
    int32_t *lower_start, *lower, *upper_start, *upper; /* the pattern with fill-in */
    int backward; /* for iteration in one lane: whether the first row gives the last value */
} ds_pattern;

typedef struct {
    ptrdiff_t lanes; /* DS_LANES, or 1 for ds_single */
    double *entry, *leak, *reward, *upper;
    double *deflation; /* n values, which the lanes share */
    double *work;      /* 4 * n + DS_SLOT_FIRST values a lane */
} ds_system;

/* The columns of a dense block of equations. */
enum { DS_FRONT_REWARD, DS_FRONT_LEAK, DS_FRONT_FIRST };

/* ---- Sequences. A tile holds one row per feature or state, and frames side by side. ---- */

typedef struct {
    double *value;
    ptrdiff_t n_rows, n_frames, stride;
} ds_tile;

/* A tile of categories, as the numbers of rows in a table. */
typedef struct {
    int64_t *code;
    ptrdiff_t n_features, stride;
} ds_codes;

/* Probabilities as they are; as logarithms; as logarithms of the best path alone. */
enum { DS_SCALED, DS_LOG, DS_BEST };

/* Rows are padded to `width` with probability 0. Without `label_step` every label is given and
 * a step has one row; with it a step has a row for each label. */
typedef struct {
    int mode;
    ptrdiff_t n_labels, n_states, width, n_rows;
    const double *start;                        /* (labels, width) */
    const double *step, *step_back;             /* (labels, states, width), and transposed */
    const double *label_step, *label_step_back; /* (labels, labels), and transposed */
    const double *unreachable;                  /* (labels, width): 1 where no step leads */
} ds_chain;

/* Consecutive steps of one sequence. */
typedef struct {
    ptrdiff_t n;
    const int32_t *labels;  /* -1 is unknown; NULL when there are none */
    const double *previous; /* alpha of the step before; NULL at the sequence's start */
    double *emission, *alpha, *shift;
    double *work; /* 4 * n_rows * width values */
} ds_run;

typedef struct {
    double *transitions;       /* (labels, states, width) */
    double *label_transitions; /* (labels, labels) */
    double *waiting;           /* (labels, DS_BATCH, 2, width) */
    int32_t *n_waiting;        /* (labels) */
    double divisor;            /* 1 over the sequence's weight, in the chain's arithmetic */
} ds_expected;

/* Consecutive steps of DS_LANES stretches of rows, a frame for each lane in each step. */
typedef struct {
    ptrdiff_t n_steps, stride;
    double *emission, *alpha; /* tiles */
    double *carried, *work;   /* (states, DS_LANES), and three times that */
    /* The rest hold a value for each frame. */
    double *begins; /* 1 where a sequence begins, else 0; also for the step after */
    double *weight;
    double *total; /* the emissions' shift, then the score so far; also for the step before */
    double *scale; /* what normalised alpha */
} ds_lanes;

/* ---- A row of a sparse matrix. ---- */

typedef struct {
    const int32_t *column;
    const double *value;
    ptrdiff_t size;
} ds_sparse_row;

typedef struct {
    const char *name;
    ptrdiff_t width;

    void (*seed)(ds_rng *, const uint64_t key[2], uint64_t block);
    void (*exponentials)(ds_rng *, ptrdiff_t n, double *out);
    void (*reweigh)(const ds_counts *, ptrdiff_t from, ptrdiff_t to, const double *weight,
                    double *out);
    void (*gammas)(ds_rng *, const double *shape, int per_lane, const int32_t *start,
                   ptrdiff_t n_groups, const ds_scratch *, double *out);

    ds_sums (*reward_sums)(const double *weight, const double *reward, ptrdiff_t n);
    void (*assemble)(const ds_table *, const ds_pattern *, ptrdiff_t from, ptrdiff_t to,
                     const double *weight, double least, ds_system *);
    void (*eliminate)(const ds_pattern *, ds_system *, ptrdiff_t from, ptrdiff_t to, double *v);
    ptrdiff_t (*eliminate_panel)(double *front, ptrdiff_t stride, ptrdiff_t n, ptrdiff_t kept);
    void (*find_deflation)(const ds_pattern *, ds_system *);
    int (*gauss_seidel)(const ds_pattern *, const ds_system *, const double *reward,
                        const double *relative, double absolute, double rate, double *v);
    int (*bicgstab)(const ds_pattern *, ds_system *, const double *reward, const double *relative,
                    double absolute, ptrdiff_t n_iterations, double *v);

    void (*to_tile)(const double *rows, ptrdiff_t row_stride, ds_tile *);
    void (*interleave)(const double *const *stretches, ds_tile *);
    void (*from_tile)(const ds_tile *, double *rows, ptrdiff_t row_stride);
    int (*within)(const ds_tile *, double least, double most);
    void (*log_gaussian)(const ds_tile *, const double *mean, const double *factor, int full,
                         double constant, double *work, double *out);
    void (*mix)(ds_tile *components, double *out);
    void (*exponentiate)(ds_tile *, double *shift);
    void (*moments)(const ds_tile *, const double *mean, const double *weight, int full,
                    double *work, double *out);
    void (*log_student)(ptrdiff_t n, double dof, double *shape, double *row);
    void (*tile_product)(const double *matrix, const ds_tile *, ds_tile *out);
    void (*add_dots)(const ds_tile *, const ds_tile *, double *out, ptrdiff_t width);
    ptrdiff_t (*whole_numbers)(const double *values, ptrdiff_t n, double most, double first,
                               double missing, int64_t *out);
    void (*split_counts)(const ds_tile *, double *out);
    void (*look_up)(int mode, const ds_codes *, const double *table, ptrdiff_t width, ds_tile *out);
    void (*tally)(const ds_codes *, const ds_tile *, double *table, ptrdiff_t width);

    int (*forward)(const ds_chain *, const ds_run *);
    void (*backward)(const ds_chain *, const ds_run *, double *beta, int keep_beta, ds_expected *);
    void (*flush_counts)(const ds_chain *, ds_expected *);
    double (*log_total)(const ds_chain *, const double *alpha);
    void (*normalise)(const ds_chain *, const ds_run *);
    void (*backtrack)(const ds_chain *, const ds_run *, int32_t *labels, int32_t *states);
    int (*forward_lanes)(const ds_chain *, const ds_lanes *);
    void (*backward_lanes)(const ds_chain *, const ds_lanes *, double *beliefs, double *starts);
    void (*backtrack_lanes)(const ds_chain *, const ds_lanes *);

    void (*sparse_dot)(ds_sparse_row, const double *coef, double *out);
    void (*sparse_add)(ds_sparse_row, const double *variance, const double *change, double *coef);
} ds_simd;

/* The tables that this processor can run, fastest first, then NULL. */
const ds_simd *ds_available(int rank);

/* The routines for policy values alone, on a system of one lane. */
extern const ds_simd ds_single;

#endif

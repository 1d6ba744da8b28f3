/* Counts and categories: checking them, and what their densities and sums are made of. */
#include "semiring.h"

/* Each of n values as an integer: itself plus `first`, or `missing` for NaN. Returns the first
 * place that holds neither NaN nor a whole number from 0 to `most`, or else -1. */
static ptrdiff_t whole_numbers(const double *values, ptrdiff_t n, double most, double first,
                               double missing, int64_t *out) {
    const vec rounder = splat(0x1p52); /* adding it leaves a whole number in the low bits */
    for (ptrdiff_t t = 0; t < n; t += W) {
        vec x = load(values + t), rounded = vmin(vmax(x, splat(0)), splat(most)) + rounder;
        unsigned bad = flags(below(splat(0), vabs(rounded - rounder - x)));
        if (bad)
            return t + lowest_bit(bad);
        bits whole = as_bits(pick(at_most(x, x), rounded + first, rounder + missing));
        whole -= as_bits(rounder);
        memcpy(out + t, &whole, sizeof whole);
    }
    return -1;
}

/* Fill three rows of `out` for each row of counts: all of the counts with 0 for NaN, then all of
 * the flags that say which are zero, and then those that say which are positive. */
static void split_counts(const ds_tile *x, double *out) {
    const ptrdiff_t size = x->n_rows * x->stride, n = round_up(x->n_frames, DS_LANES);
    const vec zero = splat(0), one = splat(1);
    for (ptrdiff_t row = 0; row < size; row += x->stride)
        for (ptrdiff_t at = row; at < row + n; at += W) {
            vec count = load(x->value + at);
            store(out + at, vmax(count, zero));
            store(out + size + at, pick(at_most(count, zero), one, zero));
            store(out + 2 * size + at, pick(below(zero, count), one, zero));
        }
}

/* Each frame of `out` becomes the product of the table's rows that its codes name. */
INLINE void look_up_of(const int mode, const ds_codes *x, const double *table, ptrdiff_t width,
                       ds_tile *shared_out) {
    const ds_codes codes = *x;
    const ds_tile out = *shared_out;
    for (ptrdiff_t j = 0; j < out.n_rows; j += W)
        for (ptrdiff_t t = 0; t < out.n_frames; t += W) {
            vec block[W];
            UNROLL
            for (int i = 0; i < W; i++)
                block[i] = load(table + codes.code[t + i] * width + j);
            for (ptrdiff_t d = 1; d < codes.n_features; d++) {
                const int64_t *code = codes.code + d * codes.stride + t;
                UNROLL
                for (int i = 0; i < W; i++)
                    block[i] = times(mode, block[i], load(table + code[i] * width + j));
            }
            transpose_vectors(block);
            UNROLL
            for (int i = 0; i < W; i++)
                if (j + i < out.n_rows)
                    store(out.value + (j + i) * out.stride + t, block[i]);
        }
}

static void look_up(int mode, const ds_codes *x, const double *table, ptrdiff_t width,
                    ds_tile *out) {
    if (mode == DS_SCALED)
        look_up_of(DS_SCALED, x, table, width, out);
    else
        look_up_of(DS_LOG, x, table, width, out);
}

/* Each frame of the tile is added to the table's rows that its codes name. */
static void tally(const ds_codes *x, const ds_tile *shared_tile, double *table, ptrdiff_t width) {
    const ds_codes codes = *x;
    const ds_tile tile = *shared_tile;
    for (ptrdiff_t j = 0; j < tile.n_rows; j += W)
        for (ptrdiff_t t = 0; t < tile.n_frames; t += W) {
            vec block[W];
            UNROLL
            for (int i = 0; i < W; i++)
                block[i] = load(tile.value + smaller(j + i, tile.n_rows - 1) * tile.stride + t);
            transpose_vectors(block);
            for (ptrdiff_t d = 0; d < codes.n_features; d++) {
                const int64_t *code = codes.code + d * codes.stride + t;
                UNROLL
                for (int i = 0; i < W; i++)
                    add_to(table + code[i] * width + j, block[i]);
            }
        }
}

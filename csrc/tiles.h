/* Move frames between rows (a frame in each) and tiles (a frame in each lane). */
#include "elementary.h"

INLINE void transpose_block(const double *from, ptrdiff_t from_stride, double *to,
                            ptrdiff_t to_stride) {
    vec row[W], next[W];
    UNROLL
    for (int i = 0; i < W; i++)
        row[i] = load(from + i * from_stride);
    UNROLL
    for (int round = 0; round < HALVINGS; round++) {
        UNROLL
        for (int i = 0; i < W / 2; i++) {
            next[i] = evens(row[2 * i], row[2 * i + 1]);
            next[i + W / 2] = odds(row[2 * i], row[2 * i + 1]);
        }
        UNROLL
        for (int i = 0; i < W; i++)
            row[i] = next[i];
    }
    UNROLL
    for (int i = 0; i < W; i++)
        store(to + i * to_stride, row[i]);
}

/* The last block in each direction overlaps the one before, so nothing is touched out of bounds. */
static void transpose(const double *from, ptrdiff_t from_stride, ptrdiff_t n_rows,
                      ptrdiff_t n_columns, double *to, ptrdiff_t to_stride) {
    if (n_rows < W || n_columns < W) {
        for (ptrdiff_t j = 0; j < n_columns; j++)
            for (ptrdiff_t i = 0; i < n_rows; i++)
                to[j * to_stride + i] = from[i * from_stride + j];
        return;
    }
    for (ptrdiff_t row = 0; row < n_rows; row += W)
        for (ptrdiff_t column = 0; column < n_columns; column += W) {
            ptrdiff_t i = smaller(row, n_rows - W), j = smaller(column, n_columns - W);
            transpose_block(from + i * from_stride + j, from_stride, to + j * to_stride + i,
                            to_stride);
        }
}

/* Lanes past the last frame are set to 0, as far as the widest vectors reach. */
static void to_tile(const double *rows, ptrdiff_t row_stride, ds_tile *tile) {
    ptrdiff_t tail = tile->n_frames / DS_LANES * DS_LANES;
    for (ptrdiff_t i = 0; tail < tile->n_frames && i < tile->n_rows; i++)
        memset(tile->value + i * tile->stride + tail, 0, DS_LANES * sizeof(double));
    transpose(rows, row_stride, tile->n_frames, tile->n_rows, tile->value, tile->stride);
}

static void from_tile(const ds_tile *tile, double *rows, ptrdiff_t row_stride) {
    transpose(tile->value, tile->stride, tile->n_rows, tile->n_frames, rows, row_stride);
}

/* Whether every value lies between the bounds, which NaN does not. */
static int within(const ds_tile *tile, double least, double most) {
    bits inside = ~(bits){0};
    for (ptrdiff_t i = 0; i < tile->n_rows; i++)
        for (ptrdiff_t t = 0; t < tile->n_frames; t += W) {
            vec x = load(tile->value + i * tile->stride + t);
            inside &= at_most(splat(least), x) & at_most(x, splat(most));
        }
    return all(inside);
}

/* Turn logarithms into numbers whose largest in each frame is 1; `shift` gets what was taken out.
 */
static void exponentiate(ds_tile *tile, double *shift) {
    const ptrdiff_t n_rows = tile->n_rows, n_frames = tile->n_frames, stride = tile->stride;
    for (ptrdiff_t t = 0; t < n_frames; t += W) {
        vec largest = splat(-INFINITY);
        for (ptrdiff_t i = 0; i < n_rows; i++)
            largest = vmax(largest, load(tile->value + i * stride + t));
        store(shift + t, largest);
    }
    for (ptrdiff_t i = 0; i < n_rows; i++) {
        double *row = tile->value + i * stride;
        for (ptrdiff_t t = 0; t < n_frames; t += W)
            store(row + t, vexp(load(row + t) - finite_shift(load(shift + t))));
    }
}

/* out = log of the sum of the rows' exponentials; the rows become their shares of that sum. */
static void mix(ds_tile *components, double *out) {
    exponentiate(components, out);
    for (ptrdiff_t t = 0; t < components->n_frames; t += W) {
        double *column = components->value + t;
        vec total = splat(0);
        for (ptrdiff_t i = 0; i < components->n_rows; i++)
            total += load(column + i * components->stride);
        total = vmax(total, splat(1));
        vec scale = 1.0 / total;
        for (ptrdiff_t i = 0; i < components->n_rows; i++)
            store(column + i * components->stride, scale * load(column + i * components->stride));
        add_to(out + t, vlog(total));
    }
}

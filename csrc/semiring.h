/* The arithmetic of the three modes of recursion. `mode` is a constant wherever it is inlined. */
#ifndef DS_SEMIRING_H
#define DS_SEMIRING_H

#include "elementary.h"

/* Underflow loses at most 1e-308 of a scaled probability. While every state that a step can reach
 * is predicted above SAFE, no such loss can ever matter. */
#define SAFE 1e-130

INLINE vec nothing(const int mode) { return splat(mode == DS_SCALED ? 0 : -INFINITY); }
INLINE vec times(const int mode, vec a, vec b) { return mode == DS_SCALED ? a * b : a + b; }
INLINE vec linear(const int mode, vec x) { return mode == DS_SCALED ? x : vexp(x); }

/* The sum, or for logarithms the larger. */
INLINE vec gather(const int mode, vec a, vec b) { return mode == DS_SCALED ? a + b : vmax(a, b); }

/* `span` vectors of a product. Narrow ones split the sum, which is their critical path. */
INLINE void product_span(const int mode, const int span, const double *x, ptrdiff_t n,
                         const double *matrix, ptrdiff_t width, double *out) {
    const int ways = span > 4 ? 1 : span > 1 ? 2 : 4;
    vec sum[8];
    ptrdiff_t i = 0;
    UNROLL
    for (int k = 0; k < ways * span; k++)
        sum[k] = nothing(mode);
    for (; i + ways <= n; i += ways, matrix += ways * width) {
        UNROLL
        for (int k = 0; k < ways * span; k++) {
            vec entry = load(matrix + k / span * width + k % span * W);
            sum[k] = gather(mode, sum[k], times(mode, splat(x[i + k / span]), entry));
        }
    }
    UNROLL
    for (int k = 0; k < (ways - 1) * span; k++)
        if (i + k / span < n) {
            vec entry = load(matrix + k / span * width + k % span * W);
            sum[k] = gather(mode, sum[k], times(mode, splat(x[i + k / span]), entry));
        }
    UNROLL
    for (int k = 0; k < span; k++) {
        if (ways == 4)
            sum[k] = gather(mode, gather(mode, sum[0], sum[1]), gather(mode, sum[2], sum[3]));
        if (ways == 2)
            sum[k] = gather(mode, sum[k], sum[k + span]);
        store(out + k * W, sum[k]);
    }
}

/* out = x matrix, for n entries of x. */
INLINE void product(const int mode, const double *x, ptrdiff_t n, const double *matrix,
                    ptrdiff_t width, double *out) {
    ptrdiff_t j = 0;
    for (; j + 8 * W <= width; j += 8 * W)
        product_span(mode, 8, x, n, matrix + j, width, out + j);
    UNROLL
    for (int span = 4; span > 0; span /= 2)
        if (width & span * W) {
            product_span(mode, span, x, n, matrix + j, width, out + j);
            j += span * W;
        }
    /* So far logarithms have only their largest term. Most others are too small to matter. */
    for (j = 0; mode == DS_LOG && j < width; j += W) {
        vec largest = finite_shift(load(out + j)), sum = splat(0);
        for (ptrdiff_t i = 0; i < n; i++) {
            vec term = x[i] + load(matrix + i * width + j) - largest;
            if (flags(below(splat(-45), term)))
                sum += vexp(term);
        }
        add_to(out + j, vlog(sum));
    }
}

/* As `product`, for one vector. Kept in a register, x need not wait to be stored and loaded. */
INLINE vec narrow_product(const int mode, vec x, ptrdiff_t n, const double *matrix) {
    pun lanes = {.real = x};
    vec sum[2] = {times(mode, splat(lanes.lane[0]), load(matrix)), nothing(mode)};
    UNROLL
    for (int i = 1; i < W; i++)
        if (i < n) {
            vec term = times(mode, splat(lanes.lane[i]), load(matrix + i * W));
            sum[i % 2] = i == 1 ? term : gather(mode, sum[i % 2], term);
        }
    return gather(mode, sum[0], sum[1]);
}

/* What n values come to, in every lane. */
INLINE vec total(const int mode, const double *x, ptrdiff_t n) {
    vec sum = nothing(mode);
    for (ptrdiff_t j = 0; j < n; j += W)
        sum = gather(mode, sum, load(x + j));
    if (mode != DS_LOG)
        return mode == DS_SCALED ? sum_across(sum) : max_across(sum);
    vec largest = max_across(sum);
    sum = splat(0);
    for (ptrdiff_t j = 0; j < n; j += W)
        sum += vexp(load(x + j) - finite_shift(largest));
    return largest + vlog(sum_across(sum));
}

INLINE void divide(const int mode, double *x, ptrdiff_t n, vec by) {
    vec inverse = mode == DS_SCALED ? 1.0 / by : -finite_shift(by);
    for (ptrdiff_t j = 0; j < n; j += W)
        store(x + j, times(mode, load(x + j), inverse));
}

INLINE void multiply(const int mode, const double *a, const double *b, ptrdiff_t n, double *out) {
    for (ptrdiff_t j = 0; j < n; j += W)
        store(out + j, times(mode, load(a + j), load(b + j)));
}

#endif

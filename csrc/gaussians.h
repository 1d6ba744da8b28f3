/* Log-densities and weighted moments of one Gaussian over a tile of frames. */
#include "products.h"

/* Vectors worked on at once, each with DS_PANEL accumulators. With AVX2, three are 7% quicker than
 * two, and leave just enough registers. */
enum { SPAN = W == 8 ? 4 : W == 4 ? 3 : 2, DIAGONAL_SPAN = 8 };

/* Add the squares of one panel's products to `total`. Its n whole columns are followed by `n_short`
 * that cross the diagonal, each with one more zero at the top. */
INLINE void add_panel(const double *panel, const double *centred, ptrdiff_t n, const int n_short,
                      const int span, double *total) {
    vec y[DS_PANEL * SPAN];
    UNROLL
    for (int i = 0; i < DS_PANEL * span; i++)
        y[i] = splat(0);
    UNROLL
    for (int d = 0; d < n_short; d++) {
        UNROLL
        for (int i = 0; i < DS_PANEL * span; i++)
            if (i / span > d)
                y[i] += panel[(n + d) * DS_PANEL + i / span] *
                        load(centred + ((n + d) * span + i % span) * W);
    }
    for (ptrdiff_t d = 0; d < n; d++, panel += DS_PANEL, centred += span * W) {
        UNROLL
        for (int i = 0; i < DS_PANEL * span; i++)
            y[i] += panel[i / span] * load(centred + i % span * W);
    }
    UNROLL
    for (int v = 0; v < span; v++) {
        vec sum = load(total + v * W);
        UNROLL
        for (int row = 0; row < DS_PANEL; row++)
            sum += y[row * span + v] * y[row * span + v];
        store(total + v * W, sum);
    }
}

/* vmin turns the NaN of an overflow into infinity. */
INLINE vec log_density_at(vec distance, double constant) {
    return constant - 0.5 * vmin(distance, splat(INFINITY));
}

/* The log-densities of `span` vectors of frames, from the squared length of factor (x - mean). The
 * factor is lower-triangular, in panels of DS_PANEL rows stored by columns; the first panel is
 * padded at the top. */
INLINE void full_span(const double *x, ptrdiff_t n_features, ptrdiff_t stride, const double *mean,
                      const double *factor, double constant, const int span, double *centred,
                      double *out) {
    ptrdiff_t end = (n_features - 1) % DS_PANEL + 1;
    memset(out, 0, span * sizeof(vec));
    for (ptrdiff_t d = 0; d < n_features; d++) {
        const vec own = splat(mean[d]);
        UNROLL
        for (int v = 0; v < span; v++)
            store(centred + (d * span + v) * W, load(x + d * stride + v * W) - own);
    }
    add_panel(factor, centred, end, 0, span, out);
    for (; end < n_features; end += DS_PANEL) {
        factor += end * DS_PANEL;
        add_panel(factor, centred, end + 1, DS_PANEL - 1, span, out);
    }
    UNROLL
    for (int v = 0; v < span; v++)
        store(out + v * W, log_density_at(load(out + v * W), constant));
}

/* The same, where the factor is a diagonal. */
INLINE void diagonal_span(const double *x, ptrdiff_t n_features, ptrdiff_t stride,
                          const double *mean, const double *factor, double constant, const int span,
                          double *out) {
    vec total[DIAGONAL_SPAN];
    UNROLL
    for (int v = 0; v < span; v++)
        total[v] = splat(0);
    for (ptrdiff_t d = 0; d < n_features; d++) {
        const vec own = splat(mean[d]), scale = splat(factor[d]);
        UNROLL
        for (int v = 0; v < span; v++) {
            vec z = (own - load(x + d * stride + v * W)) * scale;
            total[v] += z * z;
        }
    }
    UNROLL
    for (int v = 0; v < span; v++)
        store(out + v * W, log_density_at(total[v], constant));
}

static void log_gaussian(const ds_tile *x, const double *mean, const double *factor, int full,
                         double constant, double *work, double *out) {
    const ptrdiff_t n = round_up(x->n_frames, W), dim = x->n_rows, stride = x->stride;
    ptrdiff_t t = 0;
    if (full) {
        for (; t + SPAN * W <= n; t += SPAN * W)
            full_span(x->value + t, dim, stride, mean, factor, constant, SPAN, work, out + t);
        for (; SPAN == 3 && t + 2 * W <= n; t += 2 * W)
            full_span(x->value + t, dim, stride, mean, factor, constant, 2, work, out + t);
        for (; t < n; t += W)
            full_span(x->value + t, dim, stride, mean, factor, constant, 1, work, out + t);
        return;
    }
    for (; t + DIAGONAL_SPAN * W <= n; t += DIAGONAL_SPAN * W)
        diagonal_span(x->value + t, dim, stride, mean, factor, constant, DIAGONAL_SPAN, out + t);
    for (; t + 4 * W <= n; t += 4 * W)
        diagonal_span(x->value + t, dim, stride, mean, factor, constant, 4, out + t);
    for (; t < n; t += W)
        diagonal_span(x->value + t, dim, stride, mean, factor, constant, 1, out + t);
}

/* `row` comes in as minus half of each squared distance, and goes out as the varying part of
 * Student's log-density. `shape` is half of the degrees of freedom plus the values seen, and
 * becomes the frame's expected precision, which is its weight in the moments. */
static void log_student(ptrdiff_t n, double dof, double *shape, double *row) {
    for (ptrdiff_t t = 0; t < n; t += W) {
        vec stretch = vmin(1.0 - load(row + t) * (2 / dof), splat(1e300));
        store(row + t, -load(shape + t) * vlog(stretch));
        store(shape + t, load(shape + t) * (2 / dof) / stretch);
    }
}

/* Add the two moments of each of n <= DS_PANEL features. */
INLINE void panel_moments(const ds_tile *x, ptrdiff_t first, const int n, const double *mean,
                          const double *weight, double *out) {
    vec sums[2 * DS_PANEL] = {0};
    double moment[2 * DS_PANEL];
    for (ptrdiff_t t = 0; t < x->n_frames; t += W) {
        UNROLL
        for (int i = 0; i < n; i++) {
            vec z = mean[first + i] - load(x->value + (first + i) * x->stride + t);
            vec weighted = z * load(weight + t);
            sums[2 * i] -= weighted;
            sums[2 * i + 1] += weighted * z;
        }
    }
    sum_each(sums, 2 * DS_PANEL, moment);
    UNROLL
    for (int i = 0; i < 2 * DS_PANEL; i += W)
        add_to(out + 2 * first + i, load(moment + i));
}

/* out[0] is the total weight, and out[1 + 2 d] and out[2 + 2 d] the moments of feature d. */
static void diagonal_moments(const ds_tile *x, const double *mean, const double *weight,
                             double *out) {
    vec total = splat(0);
    for (ptrdiff_t t = 0; t < x->n_frames; t += W)
        total += load(weight + t);
    out[0] += first_lane(sum_across(total));
    ptrdiff_t d = 0;
    for (; d + DS_PANEL <= x->n_rows; d += DS_PANEL)
        panel_moments(x, d, DS_PANEL, mean, weight, out + 1);
    UNROLL
    for (int left = 1; left < DS_PANEL; left++)
        if (x->n_rows - d == left)
            panel_moments(x, d, left, mean, weight, out + 1);
}

INLINE vec load_chosen(const double *row, const int32_t *chosen) {
    pun x;
    UNROLL
    for (int i = 0; i < W; i++)
        x.lane[i] = row[chosen[i]];
    return x.real;
}

/* The lower triangle of the weighted sum of outer products of (1, x - mean), padded to panels.
 * `work` is a tile of two more rows than x. Frames of no weight are passed over. */
static void full_moments(const ds_tile *x, const double *mean, const double *weight, double *work,
                         double *out) {
    const ptrdiff_t n_rows = x->n_rows + 1, size = round_up(n_rows, DS_PANEL), stride = x->stride;
    int32_t *chosen = (int32_t *)(work + n_rows * stride);
    ptrdiff_t n = 0;
    for (int32_t t = 0; t < x->n_frames; t++) {
        chosen[n] = t, work[n] = weight[t];
        n += weight[t] > 0;
    }
    const int every = n == x->n_frames;
    for (; n % W; n++)
        chosen[n] = 0, work[n] = 0;
    for (ptrdiff_t t = 0; t < n; t += W)
        store(work + t, vsqrt(load(work + t)));
    for (ptrdiff_t d = 0; d < x->n_rows; d++) {
        const double *from = x->value + d * stride;
        const vec centre = splat(mean[d]);
        for (ptrdiff_t t = 0; t < n; t += W) {
            vec value = every ? load(from + t) : load_chosen(from, chosen + t);
            store(work + (d + 1) * stride + t, (value - centre) * load(work + t));
        }
    }
    for (ptrdiff_t i = 0; n && i < n_rows; i += DOT_ROWS) {
        const ptrdiff_t end = smaller(i + DOT_ROWS, n_rows);
        add_dots(&(ds_tile){work + i * stride, end - i, n, stride},
                 &(ds_tile){work, end, n, stride}, out + i * size, size);
    }
}

/* Add weighted moments about `mean` to out. Weights are 0 in lanes past the last frame. */
static void moments(const ds_tile *x, const double *mean, const double *weight, int full,
                    double *work, double *out) {
    if (full)
        full_moments(x, mean, weight, work, out);
    else
        diagonal_moments(x, mean, weight, out);
}

/* One sparse row times a dense matrix of a few columns. */
#include "vector.h"

/* `span` vectors of the sum, from column j. One that would overrun overlaps the one before. */
INLINE void sum_span(const int span, const int32_t *rows, ptrdiff_t n_rows, const double *table,
                     ptrdiff_t width, ptrdiff_t j, double scale, double *out) {
    vec sum[4] = {0};
    for (ptrdiff_t k = 0; k < n_rows; k++) {
        UNROLL
        for (int i = 0; i < span; i++)
            sum[i] += load(table + rows[k] * width + smaller(j + i * W, width - W));
    }
    UNROLL
    for (int i = 0; i < span; i++)
        store(out + smaller(j + i * W, width - W), scale * sum[i]);
}

/* out = scale times the sum of these rows of the table. `width` is at least W. */
static void sum_rows(const int32_t *rows, ptrdiff_t n_rows, const double *table, ptrdiff_t width,
                     double scale, double *out) {
    for (ptrdiff_t j = 0; j < width; j += 4 * W) {
        UNROLL
        for (int span = 1; span <= 4; span++)
            if (span == smaller(4, (width - j + W - 1) / W))
                sum_span(span, rows, n_rows, table, width, j, scale, out);
    }
}

/* out = row @ coef, which has W columns. */
static void sparse_dot(ds_sparse_row row, const double *coef, double *out) {
    vec even = splat(0), odd = splat(0);
    ptrdiff_t k = 0;
    for (; k + 1 < row.size; k += 2) {
        even += row.value[k] * load(coef + (ptrdiff_t)row.column[k] * W);
        odd += row.value[k + 1] * load(coef + (ptrdiff_t)row.column[k + 1] * W);
    }
    if (k < row.size)
        even += row.value[k] * load(coef + (ptrdiff_t)row.column[k] * W);
    store(out, even + odd);
}

/* coef += outer(row * variance, change), where `change` has W values. */
static void sparse_add(ds_sparse_row row, const double *variance, const double *change,
                       double *coef) {
    const vec step = load(change);
    for (ptrdiff_t k = 0; k < row.size; k++)
        add_to(coef + (ptrdiff_t)row.column[k] * W, row.value[k] * variance[row.column[k]] * step);
}

/* One sparse row times a dense matrix of a few columns. */
#include "vector.h"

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

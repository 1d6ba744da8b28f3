/* A sparse matrix times a dense one of a few columns. */
#include "vector.h"

/* `span` vectors of a row, from column j. One that would overrun overlaps the one before. */
INLINE void sparse_span(const int span, const ds_sparse *matrix, ptrdiff_t row, const double *dense,
                        ptrdiff_t width, ptrdiff_t j, double *out) {
    vec sum[4] = {0};
    for (ptrdiff_t k = matrix->start[row]; k < matrix->start[row + 1]; k++) {
        const double *factor = dense + matrix->column[k] * width;
        UNROLL
        for (int i = 0; i < span; i++)
            sum[i] += matrix->value[k] * load(factor + smaller(j + i * W, width - W));
    }
    UNROLL
    for (int i = 0; i < span; i++)
        store(out + row * width + smaller(j + i * W, width - W), sum[i]);
}

/* Rows `from` to `to` of the product. `width` is at least W. */
static void sparse_product(const ds_sparse *shared, ptrdiff_t from, ptrdiff_t to,
                           const double *dense, ptrdiff_t width, double *out) {
    const ds_sparse matrix = *shared;
    for (ptrdiff_t row = from; row < to; row++)
        for (ptrdiff_t j = 0; j < width; j += 4 * W) {
            UNROLL
            for (int span = 1; span <= 4; span++)
                if (span == smaller(4, (width - j + W - 1) / W))
                    sparse_span(span, &matrix, row, dense, width, j, out);
        }
}

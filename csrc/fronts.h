/* Elimination in a dense block of Bellman equations.
 *
 * A row holds its reward, its leak, and then an entry for each row. States are eliminated from the
 * last, so what is left is always the top left corner. Rows are padded to whole vectors, and what
 * a vector writes past that corner is never read. As in systems.h, nothing subtracts. */
#include "vector.h"

enum { FRONT_PANEL = 8 };

/* Substitute the equations of `count` states, from `first`, into a row. */
INLINE void substitute(const int count, const double *front, ptrdiff_t stride, ptrdiff_t first,
                       double *row) {
    const double *panel = front + first * stride;
    vec share[FRONT_PANEL];
    UNROLL
    for (int k = 0; k < count; k++)
        share[k] = splat(row[DS_FRONT_FIRST + first + k]);
    for (ptrdiff_t j = 0; j < DS_FRONT_FIRST + first; j += W) {
        vec sum = load(row + j);
        UNROLL
        for (int k = 0; k < count; k++)
            sum += share[k] * load(panel + k * stride + j);
        store(row + j, sum);
    }
}

/* Divide out a state's way back to itself. */
INLINE void scale_to_one(double *row, ptrdiff_t end) {
    vec sum = splat(0);
    ptrdiff_t j = DS_FRONT_LEAK;
    for (; j + W <= end; j += W)
        sum += load(row + j);
    double total = first_lane(sum_across(sum));
    for (; j < end; j++)
        total += row[j];
    for (j = 0; j < end; j += W)
        store(row + j, load(row + j) * (1 / total));
}

/* Eliminate up to a panel of the last of n states, and none below `kept`. Returns how many are
 * left. The row of each eliminated state then gives its value from those of the states before. */
static ptrdiff_t eliminate_panel(double *front, ptrdiff_t stride, ptrdiff_t n, ptrdiff_t kept) {
    const ptrdiff_t first = n - smaller(FRONT_PANEL, n - kept);
    for (ptrdiff_t k = n - 1; k >= first; k--) {
        scale_to_one(front + k * stride, DS_FRONT_FIRST + k);
        for (ptrdiff_t i = first; i < n; i++)
            if (i != k)
                substitute(1, front, stride, k, front + i * stride);
    }
    UNROLL
    for (int count = 1; count <= FRONT_PANEL; count++)
        for (ptrdiff_t i = 0; count == n - first && i < first; i++)
            substitute(count, front, stride, first, front + i * stride);
    for (ptrdiff_t i = first; i < n; i++)
        for (ptrdiff_t k = first; k < i; k++)
            front[i * stride + DS_FRONT_FIRST + k] = 0;
    return first;
}

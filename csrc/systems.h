/* Build the Bellman equations of a policy, and solve them by elimination: a model in each lane. */
#include "vector.h"

/* Value i of the lanes in hand. */
#define AT(array, i) ((array) + (ptrdiff_t)(i) * lanes + lane)

#ifndef SYSTEM_LANES
#define SYSTEM_LANES DS_LANES
#endif

/* The lanes make up PARTS vectors. Taken side by side, they share the work on indices, and one goes
 * on while another waits for a result. */
#define PARTS (SYSTEM_LANES / W)
#define EACH_PART                                                                                  \
    UNROLL                                                                                         \
    for (int p = 0, lane = 0; p < PARTS; p++, lane += W)

INLINE vec take(double *slot) {
    vec value = load(slot);
    store(slot, splat(0));
    return value;
}

/* The sums over n outcomes, each times its weight, of 1, of the reward and of the reward's size. */
INLINE ds_sums reward_sums(const double *weight, const double *reward, ptrdiff_t n) {
    vec total = splat(0), paid = splat(0), size = splat(0);
    ptrdiff_t e = 0;
    for (; e + W <= n; e += W) {
        total += load(weight + e);
        paid += load(weight + e) * load(reward + e);
        size += load(weight + e) * vabs(load(reward + e));
    }
    ds_sums sums = {first_lane(sum_across(total)), first_lane(sum_across(paid)),
                    first_lane(sum_across(size))};
    for (; e < n; e++) {
        sums.total += weight[e];
        sums.reward += weight[e] * reward[e];
        sums.size += weight[e] * fabs(reward[e]);
    }
    return sums;
}

/* The equations of states `from` to `to`, whose outcomes' weights start at `weight`.
 *
 * Self-loops are divided out, and `leak`, the chance that the reward stops counting, is carried
 * along. Nothing then subtracts, so nothing cancels however near 1 the discount is (Grassmann,
 * Taksar and Heyman). Weights are raised to `least`, lest underflow shut the only way out. */
static void assemble(const ds_table *shared_table, const ds_pattern *shared, ptrdiff_t from,
                     ptrdiff_t to, const double *weight, double least, ds_system *shared_system) {
    const ds_table table = *shared_table;
    const ds_pattern pattern = *shared;
    const ds_system system = *shared_system;
    const ptrdiff_t lanes = SYSTEM_LANES, base = table.start[from * table.n_actions];
    double *slots = system.work;
    ptrdiff_t n_clear = 0; /* a slot is cleared as it is read: a load would wait on a memset */
    for (ptrdiff_t s = from; s < to; s++) {
        const ptrdiff_t i = pattern.position[s];
        if (i < 0)
            continue;
        ptrdiff_t first = pattern.start[i], n = pattern.start[i + 1] - first;
        vec reward[PARTS] = {0}, total[PARTS] = {0}, onward[PARTS] = {0}, step[PARTS];
        for (; n_clear < n + DS_SLOT_FIRST; n_clear++)
            EACH_PART { store(AT(slots, n_clear), splat(0)); }
        for (ptrdiff_t row = s * table.n_actions; row < (s + 1) * table.n_actions; row++) {
            if (pattern.policy[row] == 0)
                continue;
            const ptrdiff_t start = table.start[row], end = table.start[row + 1];
            vec share[PARTS];
            EACH_PART {
                share[p] = splat(pattern.policy[row]);
                if (!pattern.pooled && pattern.policy[row] != 1) { /* alone, it is scaled below */
                    vec sum = splat(0);
                    for (ptrdiff_t e = start; e < end; e++)
                        sum += vmax(load(AT(weight, e - base)), splat(least));
                    share[p] /= sum;
                }
            }
            for (ptrdiff_t e = start; e < end; e++) {
                const double paid = table.reward[e];
                EACH_PART {
                    vec mass = share[p] * vmax(load(AT(weight, e - base)), splat(least));
                    add_to(AT(slots, pattern.slot[e]), mass);
                    reward[p] += mass * paid;
                    total[p] += mass;
                }
            }
        }
        for (ptrdiff_t k = 0; k < n; k++)
            EACH_PART { onward[p] += load(AT(slots, DS_SLOT_FIRST + k)); }
        EACH_PART {
            vec leak = (1 - pattern.discount) * total[p];
            leak += pattern.discount * take(AT(slots, DS_SLOT_END));
            take(AT(slots, DS_SLOT_SELF));
            vec scale = 1.0 / (leak + pattern.discount * onward[p]);
            step[p] = pattern.discount * scale;
            store(AT(system.leak, i), scale * leak);
            store(AT(system.reward, i), scale * reward[p]);
        }
        for (ptrdiff_t k = 0; k < n; k++)
            EACH_PART {
                store(AT(system.entry, first + k), step[p] * take(AT(slots, DS_SLOT_FIRST + k)));
            }
    }
}

/* Gaussian elimination of rows `from` to `to`, and after the last row the solution in v. */
static void eliminate(const ds_pattern *pattern, ds_system *system, ptrdiff_t from, ptrdiff_t to,
                      double *v) {
    const ptrdiff_t lanes = SYSTEM_LANES;
    const int32_t *upper = pattern->upper, *upper_start = pattern->upper_start;
    double *row = system->work, *factor = system->upper;
    if (from == 0)
        memset(row, 0, pattern->n * lanes * sizeof(double));
    for (ptrdiff_t i = from; i < to; i++) {
        vec leak[PARTS], reward[PARTS], pivot[PARTS], scale[PARTS];
        EACH_PART {
            leak[p] = load(AT(system->leak, i));
            reward[p] = load(AT(system->reward, i));
        }
        for (ptrdiff_t k = pattern->start[i]; k < pattern->start[i + 1]; k++)
            EACH_PART { store(AT(row, pattern->column[k]), load(AT(system->entry, k))); }
        for (ptrdiff_t at = pattern->lower_start[i]; at < pattern->lower_start[i + 1]; at++) {
            const ptrdiff_t j = pattern->lower[at], end = upper_start[j + 1];
            vec share[PARTS];
            EACH_PART {
                share[p] = take(AT(row, j));
                leak[p] += share[p] * load(AT(system->leak, j));
                reward[p] += share[p] * load(AT(v, j));
            }
            for (ptrdiff_t k = upper_start[j]; k < end; k++)
                EACH_PART { add_to(AT(row, upper[k]), share[p] * load(AT(factor, k))); }
        }
        EACH_PART { pivot[p] = leak[p]; }
        for (ptrdiff_t k = upper_start[i]; k < upper_start[i + 1]; k++)
            EACH_PART { pivot[p] += load(AT(row, upper[k])); }
        EACH_PART {
            scale[p] = 1.0 / pivot[p];
            store(AT(row, i), splat(0));
            store(AT(system->leak, i), scale[p] * leak[p]);
            store(AT(v, i), scale[p] * reward[p]);
        }
        for (ptrdiff_t k = upper_start[i]; k < upper_start[i + 1]; k++)
            EACH_PART { store(AT(factor, k), scale[p] * take(AT(row, upper[k]))); }
    }
    for (ptrdiff_t i = to - 1; to == pattern->n && i >= 0; i--) {
        vec value[PARTS];
        EACH_PART { value[p] = load(AT(v, i)); }
        for (ptrdiff_t k = upper_start[i]; k < upper_start[i + 1]; k++)
            EACH_PART { value[p] += load(AT(factor, k)) * load(AT(v, upper[k])); }
        EACH_PART { store(AT(v, i), value[p]); }
    }
}

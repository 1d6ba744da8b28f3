/* Build and solve the Bellman equations of a policy, one model in each lane. */
#include "vector.h"

/* Value i of the lanes in hand. */
#define AT(array, i) ((array) + (ptrdiff_t)(i) * lanes + lane)

INLINE vec row_weight(const ds_table *table, ptrdiff_t row, const double *weight, vec least,
                      ptrdiff_t lanes, ptrdiff_t lane) {
    vec total = splat(0);
    for (ptrdiff_t e = table->start[row]; e < table->start[row + 1]; e++)
        total += vmax(load(AT(weight, e)), least);
    return total;
}

/* Self-loops are divided out, and `leak`, the chance that the reward stops counting, is carried
 * along. No step then subtracts, so nothing cancels however near 1 the discount is (Grassmann,
 * Taksar and Heyman). Weights are raised to `least`, lest underflow shut the only way out. */
static void assemble(const ds_table *table, const ds_pattern *pattern, const double *weight,
                     double least, ds_system *system) {
    const ptrdiff_t lanes = system->lanes;
    const double discount = pattern->discount;
    double *slots = system->work;
    for (ptrdiff_t lane = 0; lane < lanes; lane += W)
        for (ptrdiff_t i = 0; i < pattern->n; i++) {
            ptrdiff_t first = pattern->start[i], n = pattern->start[i + 1] - first;
            ptrdiff_t row = pattern->state[i] * table->n_actions, end = row + table->n_actions;
            vec reward = splat(0), total = splat(0);
            for (ptrdiff_t k = 0; k < n + DS_SLOT_FIRST; k++)
                store(AT(slots, k), splat(0));
            for (; row < end; row++) {
                if (pattern->policy[row] == 0)
                    continue;
                vec share = splat(pattern->policy[row]);
                if (!pattern->pooled)
                    share /= row_weight(table, row, weight, splat(least), lanes, lane);
                for (ptrdiff_t e = table->start[row]; e < table->start[row + 1]; e++) {
                    vec mass = share * vmax(load(AT(weight, e)), splat(least));
                    add_to(AT(slots, pattern->slot[e]), mass);
                    reward += mass * table->reward[e];
                    total += mass;
                }
            }
            vec leak = (1 - discount) * total + discount * load(AT(slots, DS_SLOT_END));
            vec onward = splat(0);
            for (ptrdiff_t k = 0; k < n; k++)
                onward += load(AT(slots, DS_SLOT_FIRST + k));
            vec scale = 1.0 / (leak + discount * onward), step = discount * scale;
            for (ptrdiff_t k = 0; k < n; k++)
                store(AT(system->entry, first + k), step * load(AT(slots, DS_SLOT_FIRST + k)));
            store(AT(system->leak, i), scale * leak);
            store(AT(system->reward, i), scale * reward);
        }
}

/* Gaussian elimination of rows `from` to `to`, and after the last row the solution in v. */
static void eliminate(const ds_pattern *pattern, ds_system *system, ptrdiff_t from, ptrdiff_t to,
                      double *v) {
    const ptrdiff_t lanes = system->lanes;
    const int32_t *upper = pattern->upper, *upper_start = pattern->upper_start;
    double *row = system->work, *factor = system->upper;
    for (ptrdiff_t lane = 0; lane < lanes; lane += W) {
        for (ptrdiff_t i = 0; from == 0 && i < pattern->n; i++)
            store(AT(row, i), splat(0));
        for (ptrdiff_t i = from; i < to; i++) {
            vec leak = load(AT(system->leak, i)), reward = load(AT(system->reward, i));
            for (ptrdiff_t k = pattern->start[i]; k < pattern->start[i + 1]; k++)
                store(AT(row, pattern->column[k]), load(AT(system->entry, k)));
            for (ptrdiff_t p = pattern->lower_start[i]; p < pattern->lower_start[i + 1]; p++) {
                ptrdiff_t j = pattern->lower[p];
                vec share = load(AT(row, j));
                store(AT(row, j), splat(0));
                leak += share * load(AT(system->leak, j));
                reward += share * load(AT(v, j));
                for (ptrdiff_t k = upper_start[j]; k < upper_start[j + 1]; k++)
                    add_to(AT(row, upper[k]), share * load(AT(factor, k)));
            }
            vec pivot = leak;
            for (ptrdiff_t k = upper_start[i]; k < upper_start[i + 1]; k++)
                pivot += load(AT(row, upper[k]));
            vec scale = 1.0 / pivot;
            for (ptrdiff_t k = upper_start[i]; k < upper_start[i + 1]; k++) {
                store(AT(factor, k), scale * load(AT(row, upper[k])));
                store(AT(row, upper[k]), splat(0));
            }
            store(AT(row, i), splat(0));
            store(AT(system->leak, i), scale * leak);
            store(AT(v, i), scale * reward);
        }
        for (ptrdiff_t i = to - 1; to == pattern->n && i >= 0; i--) {
            vec value = load(AT(v, i));
            for (ptrdiff_t k = upper_start[i]; k < upper_start[i + 1]; k++)
                value += load(AT(factor, k)) * load(AT(v, upper[k]));
            store(AT(v, i), value);
        }
    }
}

/* One Gauss-Seidel sweep over x in place. `fall` gets the old values less the new. */
INLINE void sweep(const ds_pattern *pattern, const ds_system *system, const double *reward,
                  double *x, double *fall, ptrdiff_t lane) {
    const ptrdiff_t lanes = system->lanes;
    const int32_t *column = pattern->column;
    const double *entry = system->entry;
    for (ptrdiff_t i = 0, k = 0; i < pattern->n; i++) {
        vec even = reward ? load(AT(reward, i)) : splat(0), odd = splat(0);
        ptrdiff_t end = pattern->start[i + 1];
        for (; k + 1 < end; k += 2) {
            even += load(AT(entry, k)) * load(AT(x, column[k]));
            odd += load(AT(entry, k + 1)) * load(AT(x, column[k + 1]));
        }
        if (k < end) {
            even += load(AT(entry, k)) * load(AT(x, column[k]));
            k++;
        }
        store(AT(fall, i), load(AT(x, i)) - (even + odd));
        store(AT(x, i), even + odd);
    }
}

INLINE vec dot(const double *a, const double *b, ptrdiff_t n, ptrdiff_t lanes, ptrdiff_t lane) {
    vec even = splat(0), odd = n % 2 ? load(AT(a, n - 1)) * load(AT(b, n - 1)) : splat(0);
    for (ptrdiff_t i = 0; i + 1 < n; i += 2) {
        even += load(AT(a, i)) * load(AT(b, i));
        odd += load(AT(a, i + 1)) * load(AT(b, i + 1));
    }
    return even + odd;
}

/* Zero in lanes that have finished or broken down, which leaves them as they are. */
INLINE vec ratio(vec a, vec b, bits done) {
    return pick(done | at_most(vabs(b), splat(0)), splat(0), a / b);
}

/* Improve v by up to n_steps of BiCGSTAB, preconditioned by Gauss-Seidel. Returns 1 once a sweep
 * moves no value by more than `absolute` plus `relative` (one a lane) times the largest value. */
static int refine(const ds_pattern *pattern, ds_system *system, const double *reward,
                  const double *relative, double absolute, ptrdiff_t n_steps, double *v) {
    const ptrdiff_t lanes = system->lanes, n = pattern->n, size = n * lanes;
    double *r = system->work, *shadow = r + size, *p = shadow + size, *ap = p + size;
    double *ar = ap + size, *x = ar + size;
    int converged = 1;
    for (ptrdiff_t lane = 0; lane < lanes; lane += W) {
        vec worst = splat(0), largest = splat(0), poison = splat(0);
        sweep(pattern, system, reward, v, r, lane);
        for (ptrdiff_t i = 0; i < n; i++) {
            worst = vmax(worst, vabs(load(AT(r, i))));
            largest = vmax(largest, vabs(load(AT(v, i))));
            poison += 0.0 * load(AT(r, i)); /* vmax would drop a NaN */
        }
        bits done = at_most(worst + poison, absolute + load(relative + lane) * largest);
        if (all(done))
            continue;
        converged = 0;
        /* r is the residual, negated, of the values before the sweep. In units of its largest
         * entry, products neither overflow nor vanish. */
        vec unit = worst, scale = ratio(splat(-1), unit, done);
        for (ptrdiff_t i = 0; i < n; i++) {
            vec residual = scale * load(AT(r, i));
            add_to(AT(v, i), pick(done, splat(0), load(AT(r, i))));
            store(AT(r, i), residual);
            store(AT(p, i), residual);
            store(AT(x, i), residual);
            /* The residual itself, when sparse, is a shadow that breaks down at once. */
            store(AT(shadow, i), residual + (double)((uint32_t)(i + 1) * 2654435761u) * 0x1p-36);
        }
        vec rho = dot(shadow, r, n, lanes, lane);
        for (ptrdiff_t step = 0; step < n_steps; step++) {
            sweep(pattern, system, NULL, x, ap, lane);
            vec alpha = ratio(rho, dot(shadow, ap, n, lanes, lane), done);
            for (ptrdiff_t i = 0; i < n; i++) {
                add_to(AT(r, i), -alpha * load(AT(ap, i)));
                store(AT(x, i), load(AT(r, i)));
            }
            sweep(pattern, system, NULL, x, ar, lane);
            vec omega = ratio(dot(ar, r, n, lanes, lane), dot(ar, ar, n, lanes, lane), done);
            vec next_rho = worst = largest = splat(0);
            for (ptrdiff_t i = 0; i < n; i++) {
                add_to(AT(v, i), unit * (alpha * load(AT(p, i)) + omega * load(AT(r, i))));
                add_to(AT(r, i), -omega * load(AT(ar, i)));
                next_rho += load(AT(shadow, i)) * load(AT(r, i));
                worst = vmax(worst, vabs(load(AT(r, i))));
                largest = vmax(largest, vabs(load(AT(v, i))));
            }
            done |= at_most(unit * worst, 0.5 * (absolute + load(relative + lane) * largest));
            if (all(done))
                break;
            vec beta = ratio(next_rho * alpha, rho * omega, done);
            rho = next_rho;
            for (ptrdiff_t i = 0; i < n; i++) {
                vec onward = load(AT(p, i)) - omega * load(AT(ap, i));
                store(AT(p, i), load(AT(r, i)) + beta * onward);
                store(AT(x, i), load(AT(p, i)));
            }
        }
    }
    return converged;
}

#undef AT

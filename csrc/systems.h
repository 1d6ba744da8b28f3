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
                if (!pattern->pooled && pattern->policy[row] != 1) /* alone, it is scaled below */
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

/* Row i of a Gauss-Seidel sweep over x, in place. Returns the old value less the new. */
INLINE vec relax(const ds_pattern *pattern, const double *entry, ptrdiff_t i, vec reward, double *x,
                 ptrdiff_t lanes, ptrdiff_t lane) {
    const int32_t *column = pattern->column;
    ptrdiff_t k = pattern->start[i], end = pattern->start[i + 1];
    vec old = load(AT(x, i)), sum[2] = {reward, splat(0)};
    for (; k + 1 < end; k += 2) {
        sum[0] += load(AT(entry, k)) * load(AT(x, column[k]));
        sum[1] += load(AT(entry, k + 1)) * load(AT(x, column[k + 1]));
    }
    if (k < end)
        sum[0] += load(AT(entry, k)) * load(AT(x, column[k]));
    store(AT(x, i), sum[0] + sum[1]);
    return old - (sum[0] + sum[1]);
}

/* BiCGSTAB's shadow vector. The usual choice, the first residual, breaks down when it is sparse. */
INLINE double shadow(ptrdiff_t i) { return (uint32_t)(i + 1) * 2654435761u * 0x1p-32; }

/* Zero in lanes that have finished or broken down, which leaves them as they are. */
INLINE vec ratio(vec a, vec b, bits done) {
    return pick(done | at_most(vabs(b), splat(0)), splat(0), a / b);
}

/* Improve v by up to n_steps of BiCGSTAB, preconditioned by Gauss-Seidel. Returns 1 once a sweep
 * moves no value by more than `absolute` plus `relative` (one a lane) times the largest value. */
static int refine(const ds_pattern *shared, ds_system *system, const double *reward,
                  const double *relative, double absolute, ptrdiff_t n_steps, double *v) {
    const ds_pattern pattern = *shared;
    const ptrdiff_t lanes = system->lanes, n = pattern.n;
    const double *entry = system->entry;
    double *r = system->work, *p = r + n * lanes, *ap = p + n * lanes, *x = ap + n * lanes;
    const vec zero = splat(0);
    int converged = 1;
    for (ptrdiff_t lane = 0; lane < lanes; lane += W) {
        vec worst = zero, largest = zero, poison = zero, rho = zero;
        for (ptrdiff_t i = 0; i < n; i++) {
            vec fall = relax(&pattern, entry, i, load(AT(reward, i)), v, lanes, lane);
            store(AT(r, i), fall);
            worst = vmax(worst, vabs(fall));
            largest = vmax(largest, vabs(load(AT(v, i))));
            poison += 0.0 * fall; /* vmax would drop a NaN */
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
            add_to(AT(v, i), pick(done, zero, load(AT(r, i))));
            store(AT(r, i), residual);
            store(AT(p, i), residual);
            store(AT(x, i), residual);
            rho += shadow(i) * residual;
        }
        /* Large systems are bound by memory, so each pass does all that it can. */
        for (ptrdiff_t step = 0; step < n_steps && !all(done); step++) {
            vec along = zero, cross = zero, square = zero, shadow_ar = zero;
            for (ptrdiff_t i = 0; i < n; i++) {
                store(AT(ap, i), relax(&pattern, entry, i, zero, x, lanes, lane));
                along += shadow(i) * load(AT(ap, i));
            }
            vec alpha = ratio(rho, along, done);
            for (ptrdiff_t i = 0; i < n; i++)
                store(AT(x, i), load(AT(r, i)) - alpha * load(AT(ap, i)));
            for (ptrdiff_t i = 0; i < n; i++) {
                vec s = load(AT(x, i)), ar = relax(&pattern, entry, i, zero, x, lanes, lane);
                cross += ar * s;
                square += ar * ar;
                shadow_ar += shadow(i) * ar;
            }
            vec omega = ratio(cross, square, done), beta = ratio(-shadow_ar, along, done);
            rho = worst = largest = zero;
            for (ptrdiff_t i = 0; i < n; i++) {
                vec s = load(AT(r, i)) - alpha * load(AT(ap, i));
                vec residual = s - omega * (s - load(AT(x, i)));
                vec direction = residual + beta * (load(AT(p, i)) - omega * load(AT(ap, i)));
                add_to(AT(v, i), unit * (alpha * load(AT(p, i)) + omega * s));
                store(AT(r, i), residual);
                store(AT(p, i), direction);
                store(AT(x, i), direction);
                rho += shadow(i) * residual;
                worst = vmax(worst, vabs(residual));
                largest = vmax(largest, vabs(load(AT(v, i))));
            }
            done |= at_most(unit * worst, 0.9 * (absolute + load(relative + lane) * largest));
        }
    }
    return converged;
}

#undef AT

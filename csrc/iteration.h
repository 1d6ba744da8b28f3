/* Solve the Bellman equations by iteration, a model in each lane. */
#include "systems.h"

enum {
    CACHED_VALUES = 1 << 15, /* past which it pays to send for them early */
    ENTRIES_AHEAD = 24,
};

INLINE ptrdiff_t unknown_of(const ds_pattern *pattern, ptrdiff_t row) {
    return SYSTEM_LANES == 1 && pattern->backward ? pattern->n - 1 - row : row;
}

INLINE void send_for(const double *x, const int32_t *columns, const int n) {
    for (int k = 0; k < n; k++)
        ds_prefetch_to_keep(x + columns[k]);
}

#ifdef __GNUC__
typedef double pair __attribute__((vector_size(16), aligned(8)));

/* Two terms of a row of one lane. Loads limit a sweep's speed, and this takes four for six. */
INLINE pair two_terms(const double *entry, const int32_t *column, const double *x) {
    union {
        uint64_t both;
        uint32_t one[2];
    } columns;
    memcpy(&columns.both, column, sizeof columns.both);
    return *(const pair *)entry * (pair){x[columns.one[0]], x[columns.one[1]]};
}
#endif

/* One row of a Gauss-Seidel sweep over x, in place. Returns the old value less the new.
 * With `uncached`, x is too large for the cache. */
INLINE vec relax(const ds_pattern *pattern, const double *entry, ptrdiff_t row, vec reward,
                 double *x, const int uncached, ptrdiff_t lane) {
    const ptrdiff_t lanes = SYSTEM_LANES, i = unknown_of(pattern, row);
    const int32_t *column = pattern->column;
    ptrdiff_t k = pattern->start[row], end = pattern->start[row + 1];
    vec old = load(AT(x, i)), sum[2] = {reward, splat(0)};
    const int32_t *later =
        column + (end + ENTRIES_AHEAD < pattern->start[pattern->n]) * ENTRIES_AHEAD;
#ifdef __GNUC__
    if (lanes == 1 && k + 3 < end) {
        pair terms = {0};
        for (; k + 3 < end; k += 4) {
            send_for(x, later + k, 4 * uncached);
            terms +=
                two_terms(entry + k, column + k, x) + two_terms(entry + k + 2, column + k + 2, x);
        }
        sum[1] = splat(terms[0] + terms[1]);
    }
#endif
    for (; k + 1 < end; k += 2) {
        send_for(x, later + k, 2 * uncached);
        if (W == DS_LANES) { /* an entry fills a cache line */
            ds_prefetch(AT(entry, k), 2048);
            ds_prefetch(AT(entry, k + 1), 2048);
        }
        sum[0] += load(AT(entry, k)) * load(AT(x, column[k]));
        sum[1] += load(AT(entry, k + 1)) * load(AT(x, column[k + 1]));
    }
    if (k < end) {
        send_for(x, later + k, uncached);
        sum[0] += load(AT(entry, k)) * load(AT(x, column[k]));
    }
    store(AT(x, i), sum[0] + sum[1]);
    return old - (sum[0] + sum[1]);
}

/* Zero in lanes that have finished or broken down, which leaves them as they are. */
INLINE vec ratio(vec a, vec b, bits done) {
    return pick(done | at_most(vabs(b), splat(0)), splat(0), a / b);
}

typedef struct {
    vec worst, sum; /* of the falls */
    vec largest;    /* of the values */
} sweep_result;

/* A whole sweep. How far each value fell goes to `falls`, unless that is NULL. */
INLINE sweep_result sweep(const ds_pattern *pattern, const double *entry, const double *reward,
                          double *v, double *falls, const int uncached, ptrdiff_t lane) {
    const ptrdiff_t lanes = SYSTEM_LANES;
    sweep_result result = {splat(0), splat(0), splat(0)};
    for (ptrdiff_t row = 0; row < pattern->n; row++) {
        const ptrdiff_t i = unknown_of(pattern, row);
        vec fall = relax(pattern, entry, row, load(AT(reward, i)), v, uncached, lane);
        if (falls)
            store(AT(falls, i), fall);
        result.worst = vmax(result.worst, vabs(fall));
        result.sum += fall;
        result.largest = vmax(result.largest, vabs(load(AT(v, i))));
    }
    result.worst += 0.0 * result.sum; /* vmax drops a NaN */
    return result;
}

/* Find the deflation vector of the first lane's model: what a sweep leaves of an error common to
 * all values, if they fall by 1 in sum. */
static void find_deflation(const ds_pattern *pattern, ds_system *system) {
    const ptrdiff_t lanes = SYSTEM_LANES, lane = 0;
    double *x = system->work;
    vec removed = splat(0);
    for (ptrdiff_t i = 0; i < pattern->n; i++)
        store(AT(x, i), splat(1));
    for (ptrdiff_t row = 0; row < pattern->n; row++)
        removed += relax(pattern, system->entry, row, splat(0), x, 0, lane);
    double scale = first_lane(removed) > 0 ? 1 / first_lane(removed) : 0;
    for (ptrdiff_t i = 0; i < pattern->n; i++)
        system->deflation[i] = scale * *AT(x, i);
}

/* Where states mix fast, sweeps soon remove every error but one that is common to all the values.
 * The sum of the falls measures that one, so it can be deflated.
 *
 * Goes on while the falls shrink by `rate` a sweep. Returns 1 once a sweep moves no value by more
 * than `absolute` plus `relative` (one a lane) times the largest value. */
static int gauss_seidel(const ds_pattern *shared, const ds_system *system, const double *reward,
                        const double *relative, double absolute, double rate, double *v) {
    const ds_pattern pattern = *shared;
    const ptrdiff_t lanes = SYSTEM_LANES;
    const double *entry = system->entry, *deflation = system->deflation;
    for (ptrdiff_t lane = 0; lane < lanes; lane += W)
        for (vec allowed = splat(INFINITY);;) {
            sweep_result last = lanes == 1 && pattern.n > CACHED_VALUES
                                    ? sweep(&pattern, entry, reward, v, NULL, 1, lane)
                                    : sweep(&pattern, entry, reward, v, NULL, 0, lane);
            bits done = at_most(last.worst, absolute + load(relative + lane) * last.largest);
            if (all(done))
                break;
            if (!all(done | below(last.worst, allowed)))
                return 0;
            allowed = vmin(rate * allowed, 3.0 * last.worst);
            for (ptrdiff_t i = 0; i < pattern.n; i++)
                add_to(AT(v, i), -deflation[i] * last.sum);
        }
    return 1;
}

/* BiCGSTAB's shadow vector. The usual choice, the first residual, breaks down when it is sparse. */
INLINE double shadow(ptrdiff_t i) { return (uint32_t)(i + 1) * 2654435761u * 0x1p-32; }

/* Improve v by up to n_iterations of BiCGSTAB, preconditioned by Gauss-Seidel. Returns as
 * `gauss_seidel`. */
static int bicgstab(const ds_pattern *shared, ds_system *system, const double *reward,
                    const double *relative, double absolute, ptrdiff_t n_iterations, double *v) {
    const ds_pattern pattern = *shared;
    const ptrdiff_t lanes = SYSTEM_LANES, n = pattern.n;
    const double *entry = system->entry;
    double *r = system->work, *p = r + n * lanes, *ap = p + n * lanes, *x = ap + n * lanes;
    const vec zero = splat(0);
    int converged = 1;
    for (ptrdiff_t lane = 0; lane < lanes; lane += W) {
        sweep_result first = sweep(&pattern, entry, reward, v, r, 0, lane);
        bits done = at_most(first.worst, absolute + load(relative + lane) * first.largest);
        if (all(done))
            continue;
        converged = 0;
        /* r is the residual, negated, of the values before the sweep. In units of its largest
         * entry, products neither overflow nor vanish. */
        vec unit = first.worst, scale = ratio(splat(-1), unit, done), rho = zero;
        for (ptrdiff_t i = 0; i < n; i++) {
            vec residual = scale * load(AT(r, i));
            add_to(AT(v, i), pick(done, zero, load(AT(r, i))));
            store(AT(r, i), residual);
            store(AT(p, i), residual);
            store(AT(x, i), residual);
            rho += shadow(i) * residual;
        }
        /* Large systems are bound by memory, so each pass does all that it can. */
        for (ptrdiff_t iteration = 0; iteration < n_iterations && !all(done); iteration++) {
            vec along = zero, cross = zero, square = zero, shadow_ar = zero;
            for (ptrdiff_t row = 0; row < n; row++) {
                const ptrdiff_t i = unknown_of(&pattern, row);
                store(AT(ap, i), relax(&pattern, entry, row, zero, x, 0, lane));
                along += shadow(i) * load(AT(ap, i));
            }
            vec alpha = ratio(rho, along, done);
            for (ptrdiff_t i = 0; i < n; i++)
                store(AT(x, i), load(AT(r, i)) - alpha * load(AT(ap, i)));
            for (ptrdiff_t row = 0; row < n; row++) {
                const ptrdiff_t i = unknown_of(&pattern, row);
                vec s = load(AT(x, i)), ar = relax(&pattern, entry, row, zero, x, 0, lane);
                cross += ar * s;
                square += ar * ar;
                shadow_ar += shadow(i) * ar;
            }
            vec omega = ratio(cross, square, done), beta = ratio(-shadow_ar, along, done);
            vec worst = zero, largest = zero;
            rho = zero;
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

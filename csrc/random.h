/* Gamma variates, one draw in each lane. Every lane has its own xoshiro256++ stream (Blackman and
 * Vigna), and is consumed alike at every width. */
#include "elementary.h"

enum {
    STRIP = 64, /* entries made at a time: one bit of a word each */
    STRIP_CELLS = STRIP * DS_LANES,
    RETRY_AT = 256,
    MOST_DOUBTS = RETRY_AT + STRIP_CELLS + 2 * DS_LANES,
};

static uint64_t scramble(uint64_t x) { /* the output function of SplitMix64 */
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static void seed(ds_rng *rng, const uint64_t key[2], uint64_t block) {
    for (int i = 0; i < 4; i++)
        for (int lane = 0; lane < DS_LANES; lane++) {
            uint64_t counter = (block * 4 + i) * DS_LANES + lane;
            rng->word[i][lane] = scramble(key[i & 1] + counter * UINT64_C(0x9e3779b97f4a7c15));
        }
}

INLINE bits rotate(bits x, const int by) { return x << by | x >> (64 - by); }

/* n entries strictly between 0 and 1. */
static void uniforms(ds_rng *rng, ptrdiff_t n, double *out) {
    for (int lane = 0; lane < DS_LANES; lane += W) {
        bits s[4];
        UNROLL
        for (int i = 0; i < 4; i++)
            memcpy(&s[i], &rng->word[i][lane], sizeof(bits));
        for (ptrdiff_t e = 0; e < n; e++) {
            bits drawn = rotate(s[0] + s[3], 23) + s[0], carry = s[1] << 17;
            s[2] ^= s[0];
            s[3] ^= s[1];
            s[1] ^= s[2];
            s[0] ^= s[3];
            s[2] ^= carry;
            s[3] = rotate(s[3], 45);
            store(out + e * DS_LANES + lane, as_vec(drawn >> 12 | ONE_BITS) - (1 - 0x1p-53));
        }
        UNROLL
        for (int i = 0; i < 4; i++)
            memcpy(&rng->word[i][lane], &s[i], sizeof(bits));
    }
}

static void exponentials(ds_rng *rng, ptrdiff_t n, double *out) {
    uniforms(rng, n, out);
    for (ptrdiff_t i = 0; i < n * DS_LANES; i += W)
        store(out + i, -vlog(load(out + i)));
}

/* Box-Muller; n is rounded up to an even number. Short loops overlap better than one long one. */
static void normals(ds_rng *rng, ptrdiff_t n, double *out) {
    ptrdiff_t pairs = (n + 1) / 2;
    double *second = out + pairs * DS_LANES;
    exponentials(rng, pairs, out);
    uniforms(rng, pairs, second);
    for (ptrdiff_t i = 0; i < pairs * DS_LANES; i += W) {
        vec radius = vsqrt(2.0 * load(out + i)), cosine, sine;
        circle(load(second + i) - 0.5, &cosine, &sine);
        store(out + i, radius * cosine);
        store(second + i, radius * sine);
    }
}

/* Marsaglia and Tsang propose d (1 + t)^3, where t = x / sqrt(9 d) for a normal x. Proposals that
 * the quick test cannot accept wait here, so that the exact test also runs on full vectors. */
typedef struct {
    ptrdiff_t n;
    double *home[MOST_DOUBTS];
    double d[MOST_DOUBTS], t[MOST_DOUBTS], u[MOST_DOUBTS];
} doubts;

INLINE vec normal_to_t(vec d) { return inverse_sqrt(9.0 * d); }
INLINE vec cube(vec x) { return x * x * x; }

/* One exact test of every waiting proposal; those that fail get a new one. */
static void retry(ds_rng *rng, doubts *waiting) {
    ptrdiff_t n = waiting->n, left = 0;
    double *d = waiting->d, *t = waiting->t, *u = waiting->u;
    for (ptrdiff_t i = n; i < round_up(n, W); i++)
        d[i] = t[i] = u[i] = 0.5;
    for (ptrdiff_t i = 0; i < n; i += W) {
        vec x = load(t + i), root = 1.0 + x;
        vec log_ratio = load(d + i) * (3.0 * (vlog(root) - x) + x * x * (1.5 - x));
        bits accepted = below(splat(0), root) & below(vlog(1.0 - load(u + i)), log_ratio);
        store(t + i, pick(accepted, load(d + i) * cube(root), splat(0)));
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        *waiting->home[i] = t[i];
        waiting->home[left] = waiting->home[i];
        d[left] = d[i];
        left += t[i] == 0;
    }
    normals(rng, round_up(left, DS_LANES) / DS_LANES, t);
    uniforms(rng, round_up(left, DS_LANES) / DS_LANES, u);
    for (ptrdiff_t i = 0; i < left; i += W)
        store(t + i, load(t + i) * normal_to_t(load(d + i)));
    waiting->n = left;
}

/* A parameter of entry e, which the lanes either share or hold one each of. */
INLINE vec parameter(const double *values, const int per_lane, ptrdiff_t e, int lane) {
    return per_lane ? load(values + e * DS_LANES + lane) : splat(values[e]);
}

/* Up to STRIP entries of Gamma(shape), or of Gamma(shape + 1) where the shape is below 1.
 * Returns whether there was such a shape. */
INLINE int propose(ds_rng *rng, const double *shape, const int per_lane, ptrdiff_t n,
                   doubts *waiting, double *out) {
    _Alignas(64) double d[STRIP_CELLS], c[STRIP_CELLS], t[STRIP_CELLS], u[STRIP_CELLS];
    ptrdiff_t n_shapes = per_lane ? n * DS_LANES : n;
    bits any_small = {0};
    if (!per_lane) { /* make whole vectors of them */
        shape = memcpy(d, shape, n * sizeof(double));
        for (ptrdiff_t i = n; i < round_up(n, W); i++)
            d[i] = 1;
    }
    for (ptrdiff_t i = 0; i < n_shapes; i += W) {
        bits small = below(load(shape + i), splat(1));
        any_small |= small;
        store(d + i, load(shape + i) + pick(small, splat(2.0 / 3), splat(-1.0 / 3)));
        store(c + i, normal_to_t(load(d + i)));
    }
    normals(rng, n, t);
    uniforms(rng, n, u);
    for (int lane = 0; lane < DS_LANES; lane += W) {
        pun doubtful = {.word = {0}};
        for (ptrdiff_t e = n - 1; e >= 0; e--) {
            ptrdiff_t i = e * DS_LANES + lane;
            vec scale = parameter(d, per_lane, e, lane);
            vec x = load(t + i) * parameter(c, per_lane, e, lane), root = 1.0 + x, square = x * x;
            /* The chance of rejection is at most 3/4 d t^4 / min(1, 1 + t), by the series of
             * log(1 + t). That is far tighter than the usual squeeze for all but small d. */
            bits doubt =
                at_most(load(u + i) * vmin(root, splat(1)), 0.75 * scale * square * square);
            doubtful.whole = doubtful.whole + doubtful.whole - doubt;
            store(t + i, x);
            store(out + i, scale * root * root * root);
        }
        ptrdiff_t k = waiting->n;
        for (int j = 0; j < W; j++)
            for (uint64_t rest = doubtful.word[j]; rest; rest &= rest - 1, k++) {
                ptrdiff_t e = lowest_bit(rest), i = e * DS_LANES + lane + j;
                waiting->home[k] = out + i;
                waiting->d[k] = d[per_lane ? i : e];
                waiting->t[k] = t[i];
                waiting->u[k] = u[i];
            }
        waiting->n = k;
    }
    return flags(any_small) != 0;
}

/* List the entries whose shape is below 1 in any lane. `before` counts those before each entry. */
INLINE ptrdiff_t list_small(const double *shape, const int per_lane, ptrdiff_t n, int32_t *listed,
                            int32_t *before) {
    int32_t n_listed = 0;
    for (ptrdiff_t e = 0; e < n; e++) {
        bits small = {0};
        for (int lane = 0; lane < DS_LANES; lane += W)
            small |= below(parameter(shape, per_lane, e, lane), splat(1));
        before[e] = n_listed;
        listed[n_listed] = (int32_t)e;
        n_listed += flags(small) != 0;
    }
    return before[n] = n_listed;
}

/* Gamma(a) is Gamma(a + 1) exp(-E / a) for an exponential E. That underflows for a tiny a, so a
 * group with none but small shapes is scaled to make its largest factor 1. */
INLINE void lower_shapes(ds_rng *rng, const double *shape, const int per_lane, const int32_t *start,
                         ptrdiff_t n_groups, const ds_scratch *scratch, double *out) {
    const double unit = 0x1p200; /* in which E / a is finite for any a */
    const ptrdiff_t n = start[n_groups] - start[0];
    int32_t *listed = scratch->index, *before = listed + n;
    const ptrdiff_t n_listed = list_small(shape, per_lane, n, listed, before);
    exponentials(rng, n_listed, scratch->value);
    for (int lane = 0; lane < DS_LANES; lane += W) {
        double *decay = scratch->value + lane;
        for (ptrdiff_t k = 0; k < n_listed; k++) {
            vec a = vmax(parameter(shape, per_lane, listed[k], lane), splat(0x1p-1074));
            vec exponent = load(decay + k * DS_LANES) * (1 / unit) / a;
            store(decay + k * DS_LANES, pick(below(a, splat(1)), exponent, splat(0)));
        }
        for (ptrdiff_t g = 0; g < n_groups; g++) {
            ptrdiff_t from = before[start[g] - start[0]], to = before[start[g + 1] - start[0]];
            if (to - from < start[g + 1] - start[g])
                continue;
            vec least = splat(INFINITY);
            for (ptrdiff_t k = from; k < to; k++)
                least = vmin(least, load(decay + k * DS_LANES));
            for (ptrdiff_t k = from; k < to; k++)
                add_to(decay + k * DS_LANES, -least);
        }
        for (ptrdiff_t k = 0; k < n_listed; k++) {
            double *cell = out + (ptrdiff_t)listed[k] * DS_LANES + lane;
            store(cell, load(cell) * vexp(-unit * load(decay + k * DS_LANES)));
        }
    }
}

INLINE void gammas_of(ds_rng *rng, const double *shape, const int per_lane, const int32_t *start,
                      ptrdiff_t n_groups, const ds_scratch *scratch, double *out) {
    doubts waiting;
    int any_small = 0;
    waiting.n = 0;
    for (ptrdiff_t e = 0, end = start[n_groups] - start[0]; e < end; e += STRIP) {
        any_small |= propose(rng, shape + (per_lane ? e * DS_LANES : e), per_lane,
                             smaller(STRIP, end - e), &waiting, out + e * DS_LANES);
        while (waiting.n > (e + STRIP < end ? RETRY_AT : 0))
            retry(rng, &waiting);
    }
    if (any_small)
        lower_shapes(rng, shape, per_lane, start, n_groups, scratch, out);
}

/* Gamma variates up to a factor for each group, which is all that a Dirichlet row needs.
 * `shape` and `out` begin at entry start[0]. */
static void gammas(ds_rng *rng, const double *shape, int per_lane, const int32_t *start,
                   ptrdiff_t n_groups, const ds_scratch *scratch, double *out) {
    if (per_lane)
        gammas_of(rng, shape, 1, start, n_groups, scratch, out);
    else
        gammas_of(rng, shape, 0, start, n_groups, scratch, out);
}

/* Entries `from` to `to`: the sum of each one's counts, times their users' weights. */
static void reweigh(const ds_counts *counts, ptrdiff_t from, ptrdiff_t to, const double *weight,
                    double *out) {
    const ds_terms *first = counts->terms + counts->start[from];
    const ds_terms *end = counts->terms + counts->start[to];
    for (int lane = 0; lane < DS_LANES; lane += W, weight += W, out += W) {
        vec total = splat(0);
        for (const ds_terms *terms = first; terms < end; terms++) {
            vec sum = splat(0);
            ds_prefetch(terms, 2048);
            UNROLL
            for (int k = 0; k < DS_TERMS; k++)
                sum += terms->count[k] * load(weight + (ptrdiff_t)terms->user[k] * DS_LANES);
            total = sum + total * (double)terms->continues;
            store(out + (terms->entry - from) * DS_LANES, total);
        }
    }
}

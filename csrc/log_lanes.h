/* The lanes' forward and backward steps in logarithms, for chains with zeros, whose states can fall
 * too far behind for scaled arithmetic. Each state looks only at the band that can step to it. */
#include "semiring.h"

INLINE bits begins_at(const ds_lanes *lanes, ptrdiff_t frame) {
    return below(splat(0), load(lanes->begins + frame));
}

typedef struct {
    ptrdiff_t first, end;
} band;

static const band *find_bands(const ds_chain *chain, void *memory) {
    band *bands = memory;
    for (ptrdiff_t j = 0; j < chain->n_states; j++) {
        const double *entering = chain->step_back + j * chain->width;
        band own = {0, chain->n_states};
        while (own.first < own.end && entering[own.first] == -INFINITY)
            own.first++;
        while (own.first < own.end && entering[own.end - 1] == -INFINITY)
            own.end--;
        bands[j] = own;
    }
    return bands;
}

/* The sum of alpha times the step to state j, as a multiple of the exponential of `largest`. Its
 * terms go to `terms`. */
INLINE vec arrivals(const ds_chain *chain, band from, ptrdiff_t j, const double *log_alpha,
                    ptrdiff_t stride, vec *largest, double *terms) {
    const double *entering = chain->step_back + j * chain->width;
    vec sum = splat(0), top = splat(-INFINITY);
    for (ptrdiff_t i = from.first; i < from.end; i++)
        top = vmax(top, load(log_alpha + i * stride) + entering[i]);
    for (ptrdiff_t i = from.first; i < from.end; i++) {
        vec term = load(log_alpha + i * stride) + entering[i] - finite_shift(top);
        term = entering[i] > -INFINITY ? vexp(term) : splat(0);
        store(terms + i * W, term);
        sum += term;
    }
    *largest = top;
    return sum;
}

/* The logarithms of alpha are carried, and replace the emissions. */
static void forward_log_lanes(const ds_chain *shared, const ds_lanes *shared_lanes) {
    const ds_chain chain = *shared;
    const ds_lanes lanes = *shared_lanes;
    const ptrdiff_t n = chain.n_states, stride = lanes.stride;
    double *next = lanes.work, *terms = next + n * DS_LANES;
    const band *bands = find_bands(shared, terms + n * DS_LANES);
    for (ptrdiff_t frame = 0; frame < lanes.n_steps * DS_LANES; frame += W) {
        const bits begins = begins_at(&lanes, frame);
        double *carried = lanes.carried + frame % DS_LANES;
        vec norm = splat(-INFINITY), mass = splat(0), largest;
        for (ptrdiff_t j = 0; j < n; j++) {
            vec sum = arrivals(&chain, bands[j], j, carried, DS_LANES, &largest, terms);
            vec belief = pick(begins, splat(chain.start[j]), largest + vlog(sum));
            store(next + j * W, belief += load(lanes.emission + j * stride + frame));
            norm = vmax(norm, belief);
        }
        if (lanes.alpha || flags(begins_at(&lanes, frame + DS_LANES))) {
            for (ptrdiff_t j = 0; j < n; j++) {
                store(terms + j * W, vexp(load(next + j * W) - finite_shift(norm)));
                mass += load(terms + j * W);
            }
            norm += vlog(mass);
        }
        for (ptrdiff_t j = 0; j < n; j++) {
            vec belief = load(next + j * W) - finite_shift(norm);
            store(carried + j * DS_LANES, belief);
            store(lanes.emission + j * stride + frame, belief);
            if (lanes.alpha)
                store(lanes.alpha + j * stride + frame, load(terms + j * W) * (1.0 / mass));
        }
        store(lanes.total + frame,
              norm + pick(begins, splat(0), load(lanes.total + frame - DS_LANES)));
    }
}

/* Needs no beta: the beliefs are carried, and each state's is shared out among its arrivals. */
static void backward_log_lanes(const ds_chain *shared, const ds_lanes *shared_lanes,
                               double *beliefs, double *transitions) {
    const ds_chain chain = *shared;
    const ds_lanes lanes = *shared_lanes;
    const ptrdiff_t n = chain.n_states, stride = lanes.stride;
    double *gathered = lanes.work, *terms = gathered + n * DS_LANES;
    const band *bands = find_bands(shared, terms + n * DS_LANES);
    for (ptrdiff_t frame = lanes.n_steps * DS_LANES - W; frame >= 0; frame -= W) {
        const bits ends = begins_at(&lanes, frame + DS_LANES);
        const vec weight = load(lanes.weight + frame);
        double *carried = lanes.carried + frame % DS_LANES;
        vec largest;
        for (ptrdiff_t i = 0; i < n; i++)
            store(gathered + i * W, pick(ends, load(lanes.alpha + i * stride + frame), splat(0)));
        for (ptrdiff_t j = 0; j < n; j++) {
            vec sum =
                arrivals(&chain, bands[j], j, lanes.emission + frame, stride, &largest, terms);
            vec share = pick(ends, splat(0), load(carried + j * DS_LANES) / vmax(sum, splat(1)));
            for (ptrdiff_t i = bands[j].first; i < bands[j].end; i++) {
                vec flow = load(terms + i * W) * share;
                add_to(gathered + i * W, flow);
                transitions[i * chain.width + j] += first_lane(sum_across(flow * weight));
            }
        }
        for (ptrdiff_t i = 0; i < n; i++) {
            store(carried + i * DS_LANES, load(gathered + i * W));
            store(beliefs + i * stride + frame, load(gathered + i * W) * weight);
        }
    }
}

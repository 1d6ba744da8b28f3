/* Forward, backward and Viterbi steps over (label, state), with states in lanes. A step passes
 * through the label chain and then through its label's matrix, never through their product. */
#include "semiring.h"

#define RESCALE_BELOW 1e-30

typedef struct {
    ptrdiff_t first, end;
} label_range;

INLINE label_range labels_at(const ds_chain *chain, const ds_run *run, const int joint,
                             ptrdiff_t t) {
    ptrdiff_t label = run->labels ? run->labels[t] : joint ? -1 : 0;
    return joint && label < 0 ? (label_range){0, chain->n_labels} : (label_range){label, label + 1};
}

/* The belief in the states before a step, given that the step has this label. */
INLINE const double *entering(const ds_chain *chain, const int mode, const int joint,
                              ptrdiff_t width, const double *previous, ptrdiff_t label,
                              double *work) {
    if (!joint)
        return previous;
    product(mode, chain->label_step_back + label * chain->n_labels, chain->n_labels, previous,
            width, work);
    return work;
}

INLINE int forward_of(const ds_chain *shared, const ds_run *shared_run, const int mode,
                      const int joint, const ptrdiff_t width) {
    const ds_chain chain = *shared;
    const ds_run run = *shared_run;
    const ptrdiff_t size = joint ? chain.n_labels * width : width;
    const double *previous = run.previous;
    const int narrow = !joint && mode != DS_LOG && width == W;
    vec least = splat(1), last = previous ? load(previous) : least;
    for (ptrdiff_t t = 0; t < run.n; t++) {
        double *alpha = run.alpha + t * size, *emission = run.emission + t * width;
        label_range labels = labels_at(&chain, &run, joint, t);
        vec largest = nothing(mode);
        for (ptrdiff_t j = 0; joint && j < size; j += W)
            store(alpha + j, nothing(mode));
        for (ptrdiff_t label = labels.first; label < labels.end; label++) {
            double *row = joint ? alpha + label * width : alpha;
            const double *step = chain.step + label * chain.n_states * width;
            if (previous && narrow)
                store(row, narrow_product(mode, last, chain.n_states, step));
            else if (previous)
                product(mode, entering(&chain, mode, joint, width, previous, label, run.work),
                        chain.n_states, step, width, row);
            for (ptrdiff_t j = 0; j < width; j += W) {
                vec predicted = previous ? load(row + j) : load(chain.start + label * width + j);
                if (mode == DS_SCALED && previous)
                    least = vmin(least, predicted + load(chain.unreachable + label * width + j));
                last = times(mode, predicted, load(emission + j));
                store(row + j, last);
                largest = vmax(largest, last);
            }
        }
        /* Rescaling the emission too spares the backward pass from knowing the scale. */
        if (mode == DS_LOG || (mode == DS_SCALED && all(below(largest, splat(RESCALE_BELOW))))) {
            largest = max_across(largest);
            if (mode == DS_SCALED && first_lane(largest) < SAFE)
                return 0;
            divide(mode, alpha, size, largest);
            divide(mode, emission, width, largest);
            run.shift[t] += first_lane(mode == DS_SCALED ? vlog(largest) : largest);
            last = load(alpha);
        }
        previous = alpha;
    }
    return all(at_most(splat(SAFE), least));
}

/* Narrow chains get loops of constant length, as their steps are only a few dozen instructions. */
#define BY_WIDTH(function, mode, joint, ...)                                                       \
    (mode == DS_LOG          ? function(__VA_ARGS__, mode, joint, chain->width)                    \
     : chain->width == W     ? function(__VA_ARGS__, mode, joint, W)                               \
     : chain->width == 2 * W ? function(__VA_ARGS__, mode, joint, 2 * W)                           \
                             : function(__VA_ARGS__, mode, joint, chain->width))
#define BY_SHAPE(function, mode, ...)                                                              \
    (chain->label_step ? BY_WIDTH(function, mode, 1, __VA_ARGS__)                                  \
                       : BY_WIDTH(function, mode, 0, __VA_ARGS__))

/* Fill in alpha, up to factors whose logarithms are added to `shift`. Returns 0 if scaled
 * arithmetic cannot be trusted on this run, which must then be done in logarithms. */
static int forward(const ds_chain *chain, const ds_run *run) {
    if (chain->mode == DS_SCALED)
        return BY_SHAPE(forward_of, DS_SCALED, chain, run);
    if (chain->mode == DS_LOG)
        return BY_SHAPE(forward_of, DS_LOG, chain, run);
    return BY_SHAPE(forward_of, DS_BEST, chain, run);
}

/* Add a batch of outer products at once: one at a time is bound by memory. */
static void flush_label(const ds_chain *chain, ds_expected *expected, ptrdiff_t label) {
    const ptrdiff_t width = chain->width, n_states = chain->n_states;
    const double *waiting = expected->waiting + label * DS_BATCH * 2 * width;
    const double *step = chain->step + label * n_states * width;
    double *counts = expected->transitions + label * n_states * width;
    for (ptrdiff_t j = 0; j < width; j += W) {
        vec after[DS_BATCH];
        UNROLL
        for (int k = 0; k < DS_BATCH; k++)
            after[k] =
                k < expected->n_waiting[label] ? load(waiting + (2 * k + 1) * width + j) : splat(0);
        for (ptrdiff_t i = 0; i < n_states; i++) {
            vec sum[2] = {waiting[i] * after[0], waiting[2 * width + i] * after[1]};
            UNROLL
            for (int k = 2; k < DS_BATCH; k++)
                sum[k % 2] += waiting[2 * k * width + i] * after[k];
            add_to(counts + i * width + j, (sum[0] + sum[1]) * load(step + i * width + j));
        }
    }
    expected->n_waiting[label] = 0;
}

/* Complete the expected counts. `chain` is the scaled one. */
static void flush_counts(const ds_chain *chain, ds_expected *expected) {
    for (ptrdiff_t label = 0; label < chain->n_labels; label++)
        if (expected->n_waiting[label])
            flush_label(chain, expected, label);
}

INLINE void count_transitions(const ds_chain *chain, const int mode, ptrdiff_t width,
                              ptrdiff_t label, const double *before, const double *after,
                              ds_expected *expected) {
    if (mode == DS_SCALED) {
        double *slot =
            expected->waiting + (label * DS_BATCH + expected->n_waiting[label]) * 2 * width;
        for (ptrdiff_t j = 0; j < width; j += W) {
            store(slot + j, load(before + j));
            store(slot + width + j, load(after + j));
        }
        if (++expected->n_waiting[label] == DS_BATCH)
            flush_label(chain, expected, label);
        return;
    }
    for (ptrdiff_t i = 0, at = label * chain->n_states * width; i < chain->n_states; i++)
        for (ptrdiff_t j = 0; j < width; j += W, at += W) {
            vec term = before[i] + load(chain->step + at) + load(after + j);
            if (flags(below(splat(-100), term))) /* the cap is for rounding in huge logarithms */
                add_to(expected->transitions + at, vexp(vmin(term, splat(-expected->divisor))));
        }
}

INLINE void count_label_transitions(const ds_chain *chain, const int mode, const double *previous,
                                    ptrdiff_t label, const double *ahead, ds_expected *expected) {
    for (ptrdiff_t from = 0; from < chain->n_labels; from++, previous += chain->width) {
        ptrdiff_t at = from * chain->n_labels + label;
        vec sum = splat(0), step = splat(chain->label_step[at]);
        for (ptrdiff_t j = 0; j < chain->width; j += W) {
            vec term = times(mode, times(mode, load(previous + j), step), load(ahead + j));
            sum += linear(mode, mode == DS_LOG ? vmin(term, splat(-expected->divisor)) : term);
        }
        expected->label_transitions[at] += first_lane(sum_across(sum));
    }
}

INLINE void backward_of(const ds_chain *shared, const ds_run *shared_run, double *beta,
                        int keep_beta, ds_expected *expected, const int mode, const int joint,
                        const ptrdiff_t width) {
    const ds_chain chain = *shared;
    const ds_run run = *shared_run;
    const ptrdiff_t n_labels = chain.n_labels, size = joint ? n_labels * width : width;
    double *after = run.work, *ahead = joint ? after + size : beta, *before = after + 2 * size;
    for (ptrdiff_t t = run.n - 1; t >= 0; t--) {
        double *alpha = run.alpha + t * size, *emission = run.emission + t * width;
        const double *previous = t ? alpha - size : run.previous;
        label_range labels = labels_at(&chain, &run, joint, t);
        if (!keep_beta) {
            multiply(mode, alpha, beta, size, alpha);
            /* The sum of alpha times beta is the same at every step, but for rounding. */
            if (mode == DS_LOG || t == run.n - 1) {
                vec sum = total(mode, alpha, size);
                if (expected)
                    sum = times(mode, sum, splat(expected->divisor));
                divide(mode, alpha, size, sum);
                divide(mode, beta, size, sum);
            }
            for (ptrdiff_t j = 0; mode == DS_LOG && j < size; j += W)
                store(alpha + j, vexp(load(alpha + j)));
        }
        for (ptrdiff_t label = labels.first; label < labels.end; label++) {
            ptrdiff_t row = joint ? label * width : 0;
            multiply(mode, emission, beta + row, width, after);
            if (keep_beta)
                memcpy(emission, beta, width * sizeof(double));
            if (!previous)
                return;
            const double *step = chain.step_back + label * chain.n_states * width;
            if (!joint && mode != DS_LOG && width == W)
                store(ahead, narrow_product(mode, load(after), chain.n_states, step));
            else
                product(mode, after, chain.n_states, step, width, ahead + row);
            if (expected)
                count_transitions(shared, mode, width, label,
                                  entering(&chain, mode, joint, width, previous, label, before),
                                  after, expected);
            if (expected && joint)
                count_label_transitions(&chain, mode, previous, label, ahead + row, expected);
        }
        for (ptrdiff_t from = 0; joint && from < n_labels; from++)
            product(mode, chain.label_step + from * n_labels + labels.first,
                    labels.end - labels.first, ahead + labels.first * width, width,
                    beta + from * width);
    }
}

/* Turn alpha into beliefs given the whole sequence. `beta` comes in for the run's last step, and
 * goes out for the step before its first. With `keep_beta`, alpha stays and beta replaces the
 * emissions. `expected`, if given, gathers the beliefs in transitions. */
static void backward(const ds_chain *chain, const ds_run *run, double *beta, int keep_beta,
                     ds_expected *expected) {
    if (chain->mode == DS_SCALED)
        BY_SHAPE(backward_of, DS_SCALED, chain, run, beta, keep_beta, expected);
    else
        BY_SHAPE(backward_of, DS_LOG, chain, run, beta, keep_beta, expected);
}

static double log_total(const ds_chain *chain, const double *alpha) {
    ptrdiff_t size = chain->n_rows * chain->width;
    if (chain->mode == DS_SCALED)
        return first_lane(vlog(total(DS_SCALED, alpha, size)));
    return first_lane(chain->mode == DS_LOG ? total(DS_LOG, alpha, size)
                                            : total(DS_BEST, alpha, size));
}

/* Turn alpha into beliefs given the steps so far. */
static void normalise(const ds_chain *chain, const ds_run *run) {
    ptrdiff_t size = chain->n_rows * chain->width;
    for (double *alpha = run->alpha; alpha < run->alpha + run->n * size; alpha += size) {
        for (ptrdiff_t j = 0; chain->mode == DS_LOG && j < size; j += W)
            store(alpha + j, vexp(load(alpha + j)));
        divide(DS_SCALED, alpha, size, total(DS_SCALED, alpha, size));
    }
}

/* The first place where a + b is largest; that sum goes to `best`. */
INLINE int32_t best_of(const double *a, const double *b, ptrdiff_t width, double *best) {
    vec largest = load(a) + load(b);
    for (ptrdiff_t j = W; j < width; j += W)
        largest = vmax(largest, load(a + j) + load(b + j));
    largest = max_across(largest);
    *best = first_lane(largest);
    for (ptrdiff_t j = 0; j < width; j += 64) {
        uint64_t found = 0;
        for (ptrdiff_t k = 0; k < smaller(64, width - j); k += W)
            found |= (uint64_t)flags(at_most(largest, load(a + j + k) + load(b + j + k))) << k;
        if (found)
            return (int32_t)j + lowest_bit(found);
    }
    return 0;
}

/* The best predecessor of `state`, by way of every state's. With few states that is quicker than
 * finding the one, because it need not wait for the step after. */
INLINE int32_t best_before(const ds_chain *chain, const double *alpha, ptrdiff_t label,
                           ptrdiff_t state, double *work) {
    const double *step = chain->step + label * chain->n_states * chain->width;
    for (ptrdiff_t j = 0; j < chain->width; j += W) {
        vec best = alpha[0] + load(step + j);
        bits from = {0};
        for (ptrdiff_t i = 1; i < chain->n_states; i++) {
            vec score = alpha[i] + load(step + i * chain->width + j);
            from = as_bits(pick(below(best, score), as_vec((bits){0} + i), as_vec(from)));
            best = vmax(best, score);
        }
        memcpy(work + j, &from, sizeof from);
    }
    uint64_t found;
    memcpy(&found, work + state, sizeof found);
    return (int32_t)found;
}

/* The best path through a whole sequence. Finding each step's best predecessor again, for the one
 * state on the path, costs less than keeping a pointer for every state. */
static void backtrack(const ds_chain *chain, const ds_run *run, int32_t *labels, int32_t *states) {
    const ptrdiff_t width = chain->width, n_labels = chain->n_labels;
    const int joint = chain->label_step != NULL;
    const double *step = memset(run->work, 0, width * sizeof(double)), *label_step = NULL;
    for (ptrdiff_t t = run->n - 1; t >= 0; t--) {
        const double *alpha = run->alpha + t * chain->n_rows * width;
        label_range range = labels_at(chain, run, joint, t);
        ptrdiff_t label = range.first, state;
        double best, score;
        state = best_of(alpha + (joint ? label * width : 0), step, width, &best);
        best += label_step ? label_step[label] : 0;
        for (ptrdiff_t other = label + 1; other < range.end; other++) {
            int32_t rival = best_of(alpha + other * width, step, width, &score);
            score += label_step ? label_step[other] : 0;
            if (score > best)
                best = score, label = other, state = rival;
        }
        labels[t] = (int32_t)label;
        states[t] = (int32_t)state;
        for (; !joint && chain->n_states * width <= 10 * W && t > 0; t--) {
            state = best_before(chain, run->alpha + (t - 1) * width, label, state, run->work);
            label = labels_at(chain, run, 0, t - 1).first;
            labels[t - 1] = (int32_t)label;
            states[t - 1] = (int32_t)state;
        }
        step = chain->step_back + (label * chain->n_states + state) * width;
        label_step = joint ? chain->label_step_back + label * n_labels : NULL;
    }
}

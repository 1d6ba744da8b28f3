/* The C routines against libm, closed forms and plain loops, with no Python, so that they can be
 * checked on other processors and compilers. Build with -DDS_WIDTH=n; see tests/csrc/run. */
#include <stdio.h>
#include <stdlib.h>

#define DS_ISA checked
#include "table.h"

static int n_passed, n_failed;

static void expect(const char *what, double found, double expected, double tolerance) {
    if (found == expected || fabs(found - expected) <= tolerance) {
        n_passed++;
        return;
    }
    printf("%s: %.17g, expected %.17g\n", what, found, expected);
    n_failed++;
}

static double uniform(void) { return (rand() + 0.5) / (RAND_MAX + 1.0); }

static void check_elementary(void) {
    for (int i = 0; i < 1000; i++) {
        double x = 1400 * uniform() - 700, turns = uniform() - 0.5;
        vec cosine, sine;
        circle(splat(turns), &cosine, &sine);
        expect("exp", first_lane(vexp(splat(x))) / exp(x), 1, 1e-15);
        expect("log", first_lane(vlog(splat(exp(x)))), x, 1e-15 * (1 + fabs(x)));
        expect("inverse root", first_lane(inverse_sqrt(splat(exp(x)))) * exp(x / 2), 1, 1e-15);
        expect("cosine", first_lane(cosine), cos(6.283185307179586 * turns), 1e-14);
        expect("sine", first_lane(sine), sin(6.283185307179586 * turns), 1e-14);
    }
    expect("exp of -inf", first_lane(vexp(splat(-INFINITY))), 0, 0);
}

static void check_gammas(double a, double b) {
    enum { BLOCKS = 5000, N = BLOCKS * DS_LANES };
    const uint64_t key[2] = {1, 2};
    const int32_t start[] = {0, 2};
    double shape[] = {a, b}, out[2 * DS_LANES], work[2 * DS_LANES], mean = 0, variance = 0;
    int32_t index[5];
    for (int block = 0; block < BLOCKS; block++) {
        ds_rng rng;
        seed(&rng, key, block);
        gammas(&rng, shape, 0, start, 1, &(ds_scratch){work, index}, out);
        for (int lane = 0; lane < DS_LANES; lane++) {
            double deviation = out[lane] / (out[lane] + out[DS_LANES + lane]) - a / (a + b);
            mean += deviation / N;
            variance += deviation * deviation / N;
        }
    }
    double expected = a * b / ((a + b) * (a + b) * (a + b + 1));
    expect("beta mean", mean, 0, 4 * sqrt(expected / N));
    expect("beta variance", variance / expected, 1, 0.04);
}

static void check_reward_sums(void) {
    double weight[19], reward[19];
    for (int e = 0; e < 19; e++) {
        weight[e] = e + 1;
        reward[e] = e % 2 ? -1 : 1;
    }
    ds_sums sums = reward_sums(weight, reward, 19);
    expect("total weight", sums.total, 190, 0);
    expect("weighted reward", sums.reward, 10, 0);
    expect("weighted size", sums.size, 190, 0);
}

/* Two states that pay 1 and 3 and pass to each other, or end with a chance set by the lane. */
static void check_systems(void) {
    const int32_t start[] = {0, 2, 4}, next[] = {1, -1, 0, -1};
    const double reward[] = {1, 1, 3, 3}, policy[] = {1, 1}, relative[DS_LANES] = {0};
    int32_t state[] = {0, 1}, slot[] = {DS_SLOT_FIRST, DS_SLOT_END, DS_SLOT_FIRST, DS_SLOT_END};
    int32_t rows[] = {0, 1, 2}, column[] = {1, 0}, lower_start[] = {0, 0, 1},
            upper_start[] = {0, 1, 1};
    ds_table table = {2, 1, start, next, reward};
    ds_pattern pattern = {2,    policy, 0.9,         0,          state,       state,  slot,
                          rows, column, lower_start, column + 1, upper_start, column, 0};
    double weight[4 * DS_LANES], space[6][14 * DS_LANES], v[3][2 * DS_LANES] = {{0}};
    ds_system system = {DS_LANES, space[0], space[1], space[2], space[3], space[4], space[5]};
    for (int i = 0; i < 4 * DS_LANES; i++)
        weight[i] = i / DS_LANES % 2 ? 1 : 1 + i % DS_LANES;
    assemble(&table, &pattern, 0, 1, weight, 0, &system);
    assemble(&table, &pattern, 1, 2, weight + 2 * DS_LANES, 0, &system);
    find_deflation(&pattern, &system);
    for (int i = 0;
         i < 99 && !gauss_seidel(&pattern, &system, system.reward, relative, 1e-13, 0.45, v[2]);)
        i++;
    for (int i = 0; i < 9 && !bicgstab(&pattern, &system, system.reward, relative, 1e-13, 9, v[0]);)
        i++;
    eliminate(&pattern, &system, 0, 2, v[1]);
    for (int lane = 0; lane < DS_LANES; lane++) {
        double q = 0.9 * (1 + lane) / (2 + lane);
        expect("bicgstab", v[0][lane], (1 + 3 * q) / (1 - q * q), 1e-11);
        expect("gauss_seidel", v[2][lane], (1 + 3 * q) / (1 - q * q), 1e-11);
        expect("eliminate", v[1][lane], (1 + 3 * q) / (1 - q * q), 1e-13);
    }
}

/* Each of 11 states pays 1, and then ends or moves to any of the others, all alike. */
static void check_fronts(void) {
    enum { N = 11, STRIDE = 16 };
    double front[N * STRIDE] = {0};
    for (int i = 0; i < N; i++)
        for (int j = 0; j < DS_FRONT_FIRST + N; j++)
            front[i * STRIDE + j] = j == DS_FRONT_REWARD ? 1 : 1.0 / N;
    for (ptrdiff_t n = N; n > 0;)
        n = eliminate_panel(front, STRIDE, n, 0);
    expect("eliminate_panel", front[DS_FRONT_REWARD], N, 1e-13);
}

static void check_gaussians(void) {
    enum { T = 43, D = 9, STRIDE = 48, SIZE = 12 };
    double x[T][D], back[T][D], mean[D], root[D][D] = {{0}}, factor[SIZE * SIZE], *packed = factor;
    double cells[D * STRIDE], work[SIZE * STRIDE], out[STRIDE], weight[STRIDE] = {0};
    double full[SIZE * SIZE] = {0}, diagonal[1 + 2 * SIZE] = {0};
    ds_tile tile = {cells, D, T, STRIDE};
    for (int i = 0; i < T * D; i++) {
        x[i / D][i % D] = uniform(), mean[i % D] = uniform(),
                     weight[i / D] = uniform() * (i / D % 3);
        root[i % D][i / D % (i % D + 1)] = uniform();
    }
    for (int end = 1; end <= D; end += DS_PANEL)
        for (int d = 0; d < end; d++)
            for (int i = end - DS_PANEL; i < end; i++)
                *packed++ = i < 0 ? 0 : root[i][d];
    to_tile(x[0], D, &tile);
    from_tile(&tile, back[0], D);
    expect("round trip", memcmp(x, back, sizeof x), 0, 0);
    expect("within", within(&tile, 0, 1) - within(&tile, 0, 0.9), 1, 0);
    log_gaussian(&tile, mean, factor, 1, 2, work, out);
    moments(&tile, mean, weight, 1, work, full);
    moments(&tile, mean, weight, 0, work, diagonal);
    double cross = 0, square = 0;
    for (int t = 0; t < T; t++) {
        double expected = 2;
        for (int i = 0; i < D; i++) {
            double y = 0;
            for (int d = 0; d <= i; d++)
                y += root[i][d] * (x[t][d] - mean[d]);
            expected -= y * y / 2;
        }
        expect("density", out[t], expected, 1e-13);
        cross += weight[t] * (x[t][8] - mean[8]) * (x[t][2] - mean[2]);
        square += weight[t] * (x[t][8] - mean[8]) * (x[t][8] - mean[8]);
    }
    expect("full moment", full[9 * SIZE + 3], cross, 1e-13);
    expect("diagonal moment", diagonal[2 + 2 * 8], square, 1e-13);
}

/* Three steps over K states, against the sum and the largest over all K^3 paths. */
static void check_recursions(int mode) {
    enum { K = 11, WIDTH = (K + W - 1) / W * W };
    double a[K][K], b[3][K], start[WIDTH], step[2][K][WIDTH], unreachable[WIDTH], beta[WIDTH];
    double emission[3][WIDTH], alpha[3][WIDTH], shift[3] = {0}, work[4 * WIDTH];
    double sum = 0, through = 0, best = 0, none = first_lane(nothing(mode));
    for (int i = 0; i < K * K; i++)
        a[i / K][i % K] = uniform() / K, b[i % 3][i / K] = uniform();
#define IN_MODE(j, p) (j >= K ? none : mode == DS_SCALED ? (p) : log(p))
    for (int j = 0; j < WIDTH; j++) {
        start[j] = beta[j] = IN_MODE(j, 1.0), unreachable[j] = j >= K;
        for (int i = 0; i < K; i++) {
            step[0][i][j] = IN_MODE(j, a[i][j]), step[1][i][j] = IN_MODE(j, a[j][i]);
            emission[i % 3][j] = IN_MODE(j, b[i % 3][j]);
        }
    }
    int best_path = 0;
    for (int path = 0; path < K * K * K; path++) {
        int i = path / K / K, j = path / K % K, k = path % K;
        double chance = b[0][i] * a[i][j] * b[1][j] * a[j][k] * b[2][k];
        sum += chance, through += j == K - 1 ? chance : 0;
        if (chance > best)
            best = chance, best_path = path;
    }
    ds_chain chain = {mode, 1, K, WIDTH, 1, start, step[0][0], step[1][0], NULL, NULL, unreachable};
    ds_run run = {3, NULL, NULL, emission[0], alpha[0], shift, work};
    expect("safe", forward(&chain, &run), 1, 0);
    double score = shift[0] + shift[1] + shift[2] + log_total(&chain, alpha[2]);
    expect("score", score, log(mode == DS_BEST ? best : sum), 1e-13);
    if (mode == DS_BEST) {
        int32_t labels[3], states[3];
        backtrack(&chain, &run, labels, states);
        expect("path", (states[0] * K + states[1]) * K + states[2], best_path, 0);
    } else {
        backward(&chain, &run, beta, 0, NULL);
        expect("belief", alpha[1][K - 1], through / sum, 1e-14);
    }
}

/* Counts and categories, with a gap, through the routines that their densities and sums use. */
static void check_discrete(void) {
    enum { T = 19, D = 2, K = 11, C = 5, STRIDE = 24, WIDTH = 16 };
    double x[D][STRIDE] = {{0}}, table[C + 1][WIDTH], sums[C + 1][WIDTH] = {{0}};
    double terms[3 * D][STRIDE], slope[K][3 * D], dots[K][3 * D] = {{0}};
    double weight[K][STRIDE] = {{0}}, out[3][K][STRIDE];
    int64_t code[D][STRIDE];
    for (int i = 0; i < (C + 1) * WIDTH; i++)
        table[i / WIDTH][i % WIDTH] = uniform();
    for (int i = 0; i < K * T; i++)
        weight[i / T][i % T] = uniform(), slope[i % K][i / K % (3 * D)] = uniform();
    for (int i = 0; i < D * T; i++)
        x[i / T][i % T] = i == 7 ? NAN : rand() % C;
    for (int d = 0; d < D; d++)
        expect("whole", whole_numbers(x[d], T, C - 1, 1, 0, code[d]), -1, 0);
    const double bad[] = {-1, 0.5, C, 1e-300, INFINITY};
    for (int i = 0; i < 5; i++) {
        double row[STRIDE] = {0};
        row[T - 1 - i] = bad[i];
        expect("not whole", whole_numbers(row, T, C - 1, 0, 0, (int64_t[STRIDE]){0}), T - 1 - i, 0);
    }
    ds_codes codes = {code[0], D, STRIDE};
    ds_tile beliefs = {weight[0], K, T, STRIDE}, split = {terms[0], 3 * D, T, STRIDE};
    look_up(DS_SCALED, &codes, table[0], WIDTH, &(ds_tile){out[0][0], K, T, STRIDE});
    look_up(DS_LOG, &codes, table[0], WIDTH, &(ds_tile){out[1][0], K, T, STRIDE});
    tally(&codes, &beliefs, sums[0], WIDTH);
    split_counts(&(ds_tile){x[0], D, T, STRIDE}, terms[0]);
    tile_product(slope[0], &split, &(ds_tile){out[2][0], K, T, STRIDE});
    add_dots(&beliefs, &split, dots[0], 3 * D);
    for (int k = 0; k < K; k++) {
        double zeros = 0, total = 0;
        for (int t = 0; t < T; t++) {
            double entry[D], linear = 0;
            for (int d = 0; d < D; d++) {
                double count = x[d][t];
                entry[d] = table[isnan(count) ? 0 : 1 + (int)count][k];
                linear += count == 0 ? slope[k][D + d] : 0;
                linear += count > 0 ? slope[k][d] * count + slope[k][2 * D + d] : 0;
                zeros += count == 0 ? weight[k][t] : 0,
                    total += count > 0 ? weight[k][t] * count : 0;
            }
            expect("product of categories", out[0][k][t], entry[0] * entry[1], 0);
            expect("sum of categories", out[1][k][t], entry[0] + entry[1], 0);
            expect("linear in counts", out[2][k][t], linear, 1e-14);
        }
        expect("tally of zeros", sums[1][k], zeros, 1e-14);
        expect("tally of gaps", sums[0][k], weight[k][7], 0);
        expect("zeros", dots[k][D] + dots[k][D + 1], zeros, 1e-14);
        expect("total", dots[k][0] + dots[k][1], total, 1e-13);
    }
}

static void check_student(void) {
    enum { T = 16 };
    double squared[T], row[T], shape[T];
    for (int t = 0; t < T; t++)
        squared[t] = exp(30 * uniform() - 9), row[t] = -squared[t] / 2, shape[t] = (4 + t) / 2.0;
    log_student(T, 4, shape, row);
    for (int t = 0; t < T; t++) {
        expect("student", row[t], -(4 + t) / 2.0 * log1p(squared[t] / 4), 1e-12);
        expect("precision", shape[t], (4 + t) / (4 + squared[t]), 1e-14);
    }
}

/* Three steps over n states in each lane, against all n^3 paths. In every third lane a second
 * sequence begins at the last step. */
static void check_lanes(int mode, int n) {
    enum { MOST = 13, T = 3 * DS_LANES };
    double a[MOST][MOST], b[DS_LANES][3 * MOST], first[MOST], start[MOST], step[2][MOST][MOST];
    double emission[MOST][T], alpha[MOST][T], beliefs[MOST][T], carried[4][MOST * DS_LANES] = {{0}};
    double begins[T + DS_LANES], weight[T], total[DS_LANES + T] = {0}, scale[T];
    double unreachable[MOST] = {0}, counts[1 + MOST][MOST] = {{0}};
    const double *stretches[DS_LANES];
    for (int i = 0; i < MOST * MOST; i++) {
        double chance = a[i / MOST][i % MOST] = first[i % MOST] = uniform() / n;
        step[0][i / MOST][i % MOST] = step[1][i % MOST][i / MOST] = start[i % MOST] =
            mode == DS_SCALED ? chance : log(chance);
    }
    for (int i = 0; i < MOST * T; i++) {
        b[i % DS_LANES][i / DS_LANES] = uniform(), stretches[i % DS_LANES] = b[i % DS_LANES];
        carried[0][i / 3] = 1, weight[i % T] = 2;
    }
    for (int frame = 0; frame < T + DS_LANES; frame++)
        begins[frame] =
            frame % T < DS_LANES || (frame / DS_LANES == 2 && frame % DS_LANES % 3 == 0);
    interleave(stretches, &(ds_tile){emission[0], n, T, T});
    for (int i = 0; mode != DS_SCALED && i < n * T; i++)
        emission[i / T][i % T] = log(emission[i / T][i % T]);
    ds_chain chain = {mode, 1, n, MOST, 1, start, step[0][0], step[1][0], NULL, NULL, unreachable};
    ds_lanes lanes = {3,          T,      emission[0], alpha[0],         carried[0],
                      carried[1], begins, weight,      total + DS_LANES, scale};
    expect("safe lanes", forward_lanes(&chain, &lanes), 1, 0);
    if (mode == DS_BEST) {
        memset(carried[0], 0, sizeof carried[0]);
        backtrack_lanes(&chain, &lanes);
    } else {
        backward_lanes(&chain, &lanes, beliefs[0], counts[0]);
    }
    double all_starts = 0, all_moves = 0;
    for (int lane = 0; lane < DS_LANES; lane++) {
        const int middle = DS_LANES + lane, last = 2 * DS_LANES + lane, cut = begins[last] > 0;
        double sum = 0, best = 0, best_path = 0, through = 0, started = 0, moved = 0;
        for (int path = 0; path < n * n * n; path++) {
            int i = path / n / n, j = path / n % n, k = path % n;
            double chance = first[i] * b[lane][i] * a[i][j] * b[lane][n + j] *
                            (cut ? first[k] : a[j][k]) * b[lane][2 * n + k];
            sum += chance, through += chance * (j == n - 1);
            started += chance * ((i == 1) + (cut && k == 1));
            moved += chance * ((i == 1 && j == 0) + (!cut && j == 1 && k == 0));
            if (chance > best)
                best = chance, best_path = path;
        }
        double score = lanes.total[last] + (cut ? lanes.total[middle] : 0);
        expect("lane's score", score, log(mode == DS_BEST ? best : sum), 1e-13);
        if (mode == DS_BEST)
            expect("lane's path", (scale[lane] * n + scale[middle]) * n + scale[last], best_path,
                   0);
        else
            expect("lane's belief", beliefs[n - 1][middle], 2 * through / sum, 1e-13);
        all_starts += 2 * started / sum, all_moves += 2 * moved / sum;
    }
    if (mode != DS_BEST) {
        expect("starts", counts[0][1], all_starts, 1e-13);
        expect("transitions", counts[2][0] * (mode == DS_SCALED ? a[1][0] : 1), all_moves, 1e-13);
    }
}

static void check_sparse(void) {
    const int32_t column[] = {2, 0, 2};
    const double value[] = {3, -1, 1}, variance[] = {2, 0, 5};
    double change[W], coef[3][W] = {0}, out[W];
    for (int j = 0; j < W; j++)
        change[j] = uniform();
    sparse_add((ds_sparse_row){column, value, 3}, variance, change, coef[0]);
    sparse_dot((ds_sparse_row){column, value, 3}, coef[0], out);
    for (int j = 0; j < W; j++)
        expect("sparse row", out[j], (4 * 4 * 5 + 2) * change[j], 1e-13);
}

int main(void) {
    check_elementary();
    check_gammas(3, 7);
    check_gammas(0.2, 0.5);
    check_systems();
    check_reward_sums();
    check_fronts();
    check_gaussians();
    check_discrete();
    check_student();
    check_sparse();
    for (int mode = DS_SCALED; mode <= DS_BEST; mode++) {
        check_recursions(mode);
        for (int n = 2; n <= 13; n++)
            check_lanes(mode, n);
    }
    printf("width %d, %d checks hold and %d do not\n", W, n_passed, n_failed);
    return n_failed != 0;
}

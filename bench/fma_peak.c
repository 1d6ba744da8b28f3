/* Print one core's GFLOP/s on independent fused multiply-adds. Build with -O2 -march=native. */
#include <stdio.h>
#include <time.h>

#ifdef __AVX512F__
#define WIDTH 8
#elif defined(__AVX__)
#define WIDTH 4
#else
#define WIDTH 2
#endif
typedef double vec __attribute__((vector_size(8 * WIDTH)));
enum { CHAINS = 12, STEPS = 200000000 };

int main(int argc, char **argv) {
    vec sums[CHAINS], factor = (vec){0} + 0.999 * argc, total = {0};
    for (int i = 0; i < CHAINS; i++)
        sums[i] = factor + (double)i;
    clock_t began = clock();
    for (long step = 0; step < STEPS; step++)
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * factor + factor;
    double seconds = (double)(clock() - began) / CLOCKS_PER_SEC;
    for (int i = 0; i < CHAINS; i++)
        total += sums[i];
    printf("%f\n", 2e-9 * WIDTH * CHAINS * STEPS / seconds);
    return total[0] == 0;
}

#include "dialstat.h"

extern const ds_simd ds_scalar, ds_baseline, ds_avx2, ds_avx512;

static const ds_simd *found[4];
static int n_found;

#if defined(__x86_64__) && defined(__GNUC__)
#include <cpuid.h>

static int has(unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; }

/* __builtin_cpu_supports would be shorter, but with Zig's runtime it finds nothing. */
static void find_extensions(void) {
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 }; /* registers that the operating system saves */
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA) ||
        !__get_cpuid_count(7, 0, &a, &b, &c, &d))
        return;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (has(saved, ZMM_STATE) && has(b, bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512VL))
        found[n_found++] = &ds_avx512;
    if (has(saved, YMM_STATE) && has(b, bit_AVX2))
        found[n_found++] = &ds_avx2;
}
#else
static void find_extensions(void) {}
#endif

/* The first call is made at import, before any other thread can make one. */
const ds_simd *ds_available(int rank) {
    if (n_found == 0) {
        find_extensions();
        found[n_found++] = &ds_baseline;
        found[n_found++] = &ds_scalar;
    }
    return rank < n_found ? found[rank] : NULL;
}

/* Arithmetic on one material point per SIMD lane, in the vector extensions of GCC and Clang. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifndef LANES
#if defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX__)
#define LANES 4
#else
#define LANES 2
#endif
#endif

#if LANES == 1
{% include "scalar.h" %}
#define AT(x, l) (x)
INLINE void transpose(lanes *rows) {}
#else
typedef double lanes __attribute__((vector_size(8 * LANES)));
typedef uint64_t words __attribute__((vector_size(8 * LANES)));
typedef __typeof__((lanes){0} > 0.0) mask;

#define SPREAD(x) ((x) - (lanes){0})
#define AT(x, l) (x)[l]
#define EACH(i, n) for (int i = 0; i < (n); i++)
#define UNROLLED(i, n) _Pragma("GCC unroll 9") EACH(i, n)
#define INLINE static inline __attribute__((always_inline))
#define ROUTINE static __attribute__((noinline, unused))

INLINE lanes pick(mask test, lanes yes, lanes no)
{
    return (lanes)((test & (mask)yes) | (~test & (mask)no));
}

INLINE int any(mask test)
{
    int64_t found = 0;
    EACH(l, LANES) found |= test[l];
    return found != 0;
}

#if LANES == 8
#define TABLE(f, s) f(0, s), f(1, s), f(2, s), f(3, s), f(4, s), f(5, s), f(6, s), f(7, s)
#elif LANES == 4
#define TABLE(f, s) f(0, s), f(1, s), f(2, s), f(3, s)
#else
#define TABLE(f, s) f(0, s), f(1, s)
#endif
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (words){__VA_ARGS__})
#endif
#define LOW(l, s) ((l) & (s) ? LANES + (l) - (s) : (l))
#define HIGH(l, s) ((l) & (s) ? LANES + (l) : (l) + (s))
/* Exchange the bit s of each entry's row with that of its lane. */
#define BUTTERFLY(rows, s)                                                                         \
    UNROLLED(i, LANES) if (!(i & (s))) {                                                           \
        const lanes a = rows[i], b = rows[i + (s)];                                                \
        rows[i] = SHUFFLE(a, b, TABLE(LOW, s)), rows[i + (s)] = SHUFFLE(a, b, TABLE(HIGH, s));     \
    }

INLINE void transpose(lanes *rows)
{
    BUTTERFLY(rows, 1)
#if LANES > 2
    BUTTERFLY(rows, 2)
#endif
#if LANES > 4
    BUTTERFLY(rows, 4)
#endif
}

INLINE mask is_finite(lanes x) { return x - x == 0.0; }

INLINE lanes lanes_sqrt(lanes x)
{
    lanes root;
#pragma omp simd
    EACH(l, LANES) root[l] = __builtin_sqrt(x[l]);
    return root;
}

/* e^x = 2^k e^r with |r| <= ln(2)/2, and e^r by its Taylor series to rounding. */
INLINE lanes lanes_exp(lanes x)
{
    const lanes shifted = x * 1.4426950408889634 + 0x1.8p52, k = shifted - 0x1.8p52;
    const lanes r = x - k * 0x1.62e42fee00000p-1 - k * 0x1.a39ef35793c76p-33;
    const lanes r2 = r * r, r4 = r2 * r2;
    const lanes low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
    const lanes middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
    const lanes high = (1. / 3628800 + r * (1. / 39916800))
                       + r2 * (1. / 479001600 + r * (1. / 6227020800));
    const lanes series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
    const lanes result = series * (lanes)(((words)shifted + 1023) << 52);
    return pick(x < -708.0, SPREAD(0.0), pick(x > 709.0, SPREAD(__builtin_inf()), result));
}

/* ln x = k ln 2 + 2 atanh((m - 1)/(m + 1)) with m within sqrt(2) of 1. NaN unless x > 0. */
INLINE lanes lanes_log(lanes x)
{
    const words exponent = ((words)x + 0x00095f619980c433) >> 52;
    const lanes m = (lanes)((words)x - ((exponent - 1023) << 52));
    const lanes k = (lanes)(exponent | 0x4330000000000000) - (0x1p52 + 1023);
    const lanes s = (m - 1.0) / (m + 1.0), z = s * s, z2 = z * z, z4 = z2 * z2;
    const lanes low = (2. / 3 + z * (2. / 5)) + z2 * (2. / 7 + z * (2. / 9));
    const lanes high = (2. / 11 + z * (2. / 13)) + z2 * (2. / 15 + z * (2. / 17));
    const lanes tail = s * z * (low + z4 * (high + z4 * (2. / 19 + z * (2. / 21))));
    const lanes result = k * 0.6931471805599453 + (2.0 * s + tail);
    return pick(x > 0.0, result + (x - x), SPREAD(__builtin_nan("")));
}
#endif

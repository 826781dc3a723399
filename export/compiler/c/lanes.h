/* Arithmetic on one material point per SIMD lane. */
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
INLINE void transpose(lanes *rows) { (void)rows; }
#else
#define EACH(i, n) for (int i = 0; i < (n); i++)
#define UNROLLED(i, n) _Pragma("GCC unroll 9") EACH(i, n)
#define INLINE static inline __attribute__((always_inline))
#define ROUTINE static __attribute__((noinline, unused))
#define ENTRY(w, k) SPREAD((w)[k])
{% include "vector.h" %}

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
#endif

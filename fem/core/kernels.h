/* What the C kernels of fem start with. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A compiler emulates wider vectors than the processor has, through memory. */
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#define EACH(i, n) _Pragma("GCC unroll 11") for (int i = 0; i < (n); i++)
#define LOOP(i, n) for (int64_t i = 0; i < (n); i++)
#define SIMD _Pragma("omp simd")
#define INLINE static inline __attribute__((always_inline))
#define NEXT(i) (((i) + 1) % 3)
#define LAST(i) (((i) + 2) % 3)
#define COFACTOR(a, i, j) (a[NEXT(i)][NEXT(j)] * a[LAST(i)][LAST(j)] - a[NEXT(i)][LAST(j)] * a[LAST(i)][NEXT(j)])


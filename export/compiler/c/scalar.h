/* Arithmetic on one point at a time, in plain C99. */
#include <math.h>

typedef double lanes;
typedef int mask;

#define SPREAD(x) (x)
#define EACH(i, n) for (int i = 0; i < (n); i++)
#define AT(x, l) (x)
#define ENTRY(w, k) (w)[k]
#if __GNUC__ >= 8
#define UNROLLED(i, n) _Pragma("GCC unroll 9") EACH(i, n)
#else
#define UNROLLED EACH
#endif
#define INLINE static inline
#ifdef __GNUC__
#define ROUTINE static __attribute__((noinline)) /* long functions are slow to compile */
#else
#define ROUTINE static
#endif
#define pick(test, yes, no) ((test) ? (yes) : (no))
#define any(test) (test)
#define lanes_sqrt sqrt
#define lanes_exp exp
#define lanes_log log

/* By its bits, so that the test outlives a host's compiler flags that assume finite numbers. */
INLINE mask is_finite(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (bits >> 52 & 0x7ff) != 0x7ff;
}

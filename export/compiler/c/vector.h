/* Arithmetic on LANES numbers at once, in the vector extensions of GCC and Clang. */
typedef double lanes __attribute__((vector_size(8 * LANES)));
typedef uint64_t words __attribute__((vector_size(8 * LANES)));
typedef __typeof__((lanes){0} > 0.0) mask;

#define SPREAD(x) ((x) - (lanes){0})
#define AT(x, l) (x)[l]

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

INLINE mask is_finite(lanes x) { return x - x == 0.0; }

INLINE lanes lanes_sqrt(lanes x)
{
#if LANES == 4 && defined(__AVX__)
    return __builtin_ia32_sqrtpd256(x);
#elif LANES == 2 && defined(__SSE2__)
    return __builtin_ia32_sqrtpd(x);
#else
    lanes root;
{% if materials is not defined %}
#pragma omp simd
{% endif %}
    EACH(l, LANES) root[l] = __builtin_sqrt(x[l]);
    return root;
#endif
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

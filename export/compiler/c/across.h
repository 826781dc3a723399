/* A `wide_lanes` has one number for each of ACROSS points of an assembly. The table interleaves
 * STRIDE points. */
{% if across %}
/* A host gives one material point at a time, so the lanes run across the model's own points. The
 * vector functions need a compiler that keeps the order of floating-point sums. */
#define STRIDE {{ stride }}
#if defined(__GNUC__) && !(__FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) \
    || defined(__INTEL_COMPILER) || defined(__INTEL_LLVM_COMPILER) || defined(__PGI))
#ifdef __AVX__
#define ACROSS 4
#else
#define ACROSS 2
#endif
{% filter widened %}{% include "vector.h" %}{% endfilter %}

INLINE wide_lanes wide_ENTRY(const double *w, int k)
{
    wide_lanes entry;
    memcpy(&entry, w + STRIDE * k, sizeof entry);
    return entry;
}
#else
#define ACROSS 1
{% filter widened %}{% include "scalar.h" %}{% endfilter %}
#undef wide_ENTRY
#define wide_ENTRY(w, k) (w)[STRIDE * (k)]
#endif
{% filter widened %}{% include "finite.h" %}{% endfilter %}

#define POINT wide_AT
#define FOR_ALL(test) (wide_SPREAD((double)(test)) > 0.0)
#define ALL(test) (!wide_any((test) == 0))

INLINE double total(wide_lanes x)
{
    double sum = POINT(x, 0);
    EACH(l, ACROSS - 1) sum += POINT(x, l + 1);
    return sum;
}
{% else %}
/* In a batch, the lanes run across material points, and the model's own are taken in turn. */
#define STRIDE 1
#define ACROSS 1
typedef lanes wide_lanes;
typedef mask wide_mask;
#define wide_SPREAD SPREAD
#define wide_ENTRY ENTRY
#define wide_pick pick
#define POINT(x, l) (x)
#define FOR_ALL(test) (test)
#define ALL(test) (test)
#define total(x) (x)
{% endif %}

/* How many wide numbers the points take, and where number g starts among blocks of this size. */
#define GROUPS(points) (((points) + ACROSS - 1) / ACROSS)
#define BLOCK(g, size) ((size) * STRIDE * ((g) * ACROSS / STRIDE) + (g) * ACROSS % STRIDE)

/* For kernels that keep one cell in each SIMD lane. */
enum { LANES = VECTOR_BYTES / sizeof(double) };
typedef double real __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t lane_numbers __attribute__((vector_size(VECTOR_BYTES)));

size_t lane_count(void) { return LANES; }

#define ALL(x) ((real){0} + (x))
#define COUNT(object) ((int)(sizeof(object) / sizeof(real)))

/* The entries `index` of the vectors a and b, one after the other. */
#ifdef __clang__
#define SHUFFLE(a, b, index)                                                                       \
    ({                                                                                             \
        const int width_ = sizeof(a) / sizeof(a)[0];                                               \
        __typeof__((a) + 0) picked_;                                                               \
        EACH(l_, width_) picked_[l_] = (index)[l_] < width_ ? (a)[(index)[l_]] : (b)[(index)[l_] - width_]; \
        picked_;                                                                                   \
    })
#else
#define SHUFFLE __builtin_shuffle
#endif

INLINE void transpose(real rows[LANES])
{
    /* Exchange each bit of an entry's row with that of its lane. */
    EACH(bit, 3) if (1 << bit < LANES) {
        const int s = 1 << bit;
        lane_numbers low, high;
        EACH(l, LANES) low[l] = l & s ? LANES + l - s : l, high[l] = low[l] + s;
        EACH(i, LANES) if (!(i & s)) {
            const real a = rows[i], b = rows[i + s];
            rows[i] = SHUFFLE(a, b, low), rows[i + s] = SHUFFLE(a, b, high);
        }
    }
}

/* Squares that cover `count` numbers. The last one may overlap its neighbour. */
#define EACH_SQUARE(i, count)                                                                      \
    for (int next = 0, i; i = next + LANES < (count) ? next : (count) - LANES, next < (count); next += LANES)

/* `count` numbers of each of `filled` cells, which are `stride` apart. Spare lanes repeat the last.
 * The next block is asked for, since the processor does not foresee this order. */
static void load(real *restrict to, int count, const double *restrict from, int64_t stride, int64_t filled)
{
    if (count < LANES || filled < LANES)
        LOOP(l, LANES) LOOP(i, count) to[i][l] = from[stride * (l < filled ? l : filled - 1) + i];
    else EACH_SQUARE(i, count) {
        real square[LANES];
        EACH(l, LANES) memcpy(square + l, from + stride * l + i, sizeof(real));
        EACH(l, LANES) __builtin_prefetch(from + stride * (LANES + l) + i, 0, 2);
        transpose(square);
        EACH(k, LANES) to[i + k] = square[k];
    }
}

/* The reverse. */
#define DEFINE_STORE(name, type)                                                                   \
    static void name(type *restrict to, int count, const real *restrict from, int64_t stride,      \
                     int64_t filled)                                                               \
    {                                                                                              \
        if (count < LANES || filled < LANES)                                                       \
            LOOP(l, filled < LANES ? filled : LANES) LOOP(i, count) to[stride * l + i] = from[i][l]; \
        else EACH_SQUARE(i, count) {                                                               \
            real square[LANES];                                                                    \
            EACH(k, LANES) square[k] = from[i + k];                                                \
            transpose(square);                                                                     \
            EACH(l, LANES) PUT(type, to + stride * l + i, square[l]);                              \
        }                                                                                          \
    }

#if defined(__clang__) || __GNUC__ >= 9
#define CONVERT(type, vector) __builtin_convertvector(vector, type)
#else
#define CONVERT(type, vector)                                                                      \
    ({                                                                                             \
        type made_;                                                                                \
        LOOP(l_, sizeof made_ / sizeof made_[0]) made_[l_] = (vector)[l_];                         \
        made_;                                                                                     \
    })
#endif

#define PUT(type, to, lanes)                                                                       \
    do {                                                                                           \
        typedef type part __attribute__((vector_size(LANES * sizeof(type)), aligned(sizeof(type)), may_alias)); \
        *(part *)(to) = CONVERT(part, lanes);                                                      \
    } while (0)

DEFINE_STORE(store, double)
#define LOAD(object, from, filled) load((real *)&(object), COUNT(object), from, COUNT(object), filled)
#define STORE(object, to, filled) store(to, COUNT(object), (const real *)&(object), COUNT(object), filled)

/* The `pointers` of a CompiledUpdate. */
typedef struct {
    void (*update)(void *, const double *, ptrdiff_t, const double *, const double *, const double *,
                   double *, double *, double *, double *, double *, uint8_t *);
    void *frame;
    const double *table, *given;
} material;


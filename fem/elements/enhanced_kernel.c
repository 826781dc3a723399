/* The cells of the enhanced element in enhanced.py, one in each SIMD lane.
 *
 * This is a template. The equations of a point come from enhanced_point.py, and are in its variables
 * z.
 *
 * A cell's gradients are sums of a few amplitudes, each of which is a vector: three for G, and then
 * those that give D with their slopes, of which the modes are the last. The forces and the stiffness
 * are summed for those and for the logarithm of the cell's size, and only then taken to the nodes.
 */
#include <time.h>

enum {
    SYMMETRIC = {{ symmetric }}, AXISYMMETRIC = {{ axisymmetric }},
    AXES = {{ axes }}, DIM = {{ dim }}, CORNERS = 1 << AXES, NODES = {{ nodes }}, POINTS = CORNERS,
    ENTRIES = {{ entries | length }}, V = 2 * ENTRIES, LOCAL = V + 1,
    PATTERNS = CORNERS - AXES - 1, NODAL = 3 + PATTERNS + AXISYMMETRIC * CORNERS,
    AMPLITUDES = NODAL + AXES, LOG_SIZE = DIM * AMPLITUDES, REDUCED = LOG_SIZE + 1,
    OUTER = DIM * NODES, INNER = DIM * AXES, SIZE = OUTER + INNER
};

#define LINES static __attribute__((noinline)) void

/* An entry (ROW, COLUMN) of a gradient takes this component of the displacement. */
static const int ROW[] = { {{ entries | map("first") | join(", ") }} };
static const int COLUMN[] = { {{ entries | map("last") | join(", ") }} };
#define COMPONENT(e) (ROW[e] % DIM)

/* The GNU C library has them for whole vectors. */
#if defined(__x86_64__) && !defined(__clang__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 222
__attribute__((simd("notinbranch"))) double exp(double), log(double);
#endif
#define OF_EACH(name)                                                                              \
    static inline real each_##name(real x)                                                         \
    {                                                                                              \
        double *own = (double *)&x;                                                                \
        _Pragma("omp simd simdlen(LANES)") LOOP(n, LANES) own[n] = name(own[n]);                   \
        return x;                                                                                  \
    }
OF_EACH(exp)
OF_EACH(log)
OF_EACH(sqrt)

/* G and L are 3 x 3. The factors are w, the force on tr d, the stiffness against d, and the volume. */
#define POINT const real *restrict G, const real *restrict L, const real *restrict factors

LINES deformation_of(POINT, real *restrict out)
{
    {{ deformation }}
}

/* P is weighted with the point's volume. */
LINES forces_of(POINT, const real *restrict P, real *restrict out)
{
    {{ forces }}
}

/* The stiffness comes in three stages, since it would not fit in the cache of instructions. */
enum { STRETCHED = {{ sizes.stretched }}, MODULI = {{ sizes.moduli }} };

LINES stretched_of(POINT, const real *restrict P, real *restrict out)
{
    {{ stretched }}
}

LINES moduli_of(POINT, const real *restrict P, const real *restrict A, const real *restrict stretched,
                real *restrict out)
{
    {{ moduli }}
}

LINES stiffness_of(POINT, const real *restrict stretched, const real *restrict moduli, real *restrict out)
{
    {{ stiffness }}
}

{% for name, table in tables.items() %}
static const double {{ name }}[{{ table.shape | join("][") }}] = { {{ table.ravel().tolist() | join(", ") }} };
{% endfor %}

{{ shapes }}

typedef struct {
    shape s[1];
    real u[NODES + AXES][DIM], G[9], L[POINTS][9], factors[POINTS][4];
    real F[POINTS][3][3], cof[POINTS][3][3], size; /* Of the nodes alone. Size is a deformed volume. */
    real seen[POINTS][9];                              /* The F of the material. */
    real P[POINTS][9], local[POINTS][LOCAL], on_size;
} cells;

#define GET(object, from) LOAD(object, (from) + COUNT(object) * first, n - first)
#define GIVE(object, to) STORE(object, (to) + COUNT(object) * first, n - first)
#define CELLS int64_t n, const double *X, const double *volumes, const double *hourglass, const double *u
#define START(c)                                                                                   \
    GET(c->s->X, X), GET(c->s->volume, volumes), GET(c->s->hourglass, hourglass), GET(c->u, u); \
    prepare(c->s), kinematics(c)

/* It turns the slopes, and the weights of G, into those of the changes z. */
static void kinematics(cells *restrict c)
{
    shape *s = c->s;
    real a[AMPLITUDES][DIM] = {0}, cof[3][3], volume = {0}, trace[POINTS], size = {0};
    real(*G)[3] = (void *)c->G;
    LOOP(h, NODAL) EACH(i, DIM) EACH(b, NODES) a[h][i] += s->weight[h][b] * c->u[b][i];
    memcpy(a[NODAL], c->u[NODES], INNER * sizeof(real));
    EACH(e, ENTRIES) G[ROW[e]][COLUMN[e]] = (double)(ROW[e] == COLUMN[e]) + a[COLUMN[e]][COMPONENT(e)];
    const real determinant = cofactors(G, cof);
    EACH(i, 3) EACH(J, 3) cof[i][J] /= determinant;
    LOOP(b, NODES) {
        const real own[3] = {s->weight[0][b], s->weight[1][b], s->weight[2][b]};
        EACH(i, 3) s->weight[i][b] = cof[i][0] * own[0] + cof[i][1] * own[1] + cof[i][2] * own[2];
    }
    LOOP(q, POINTS) {
        real L[3][3] = {0}, F[3][3] = {0};
        LOOP(h, AMPLITUDES - 3) {
            real *slope = s->slope[q][h];
            const real own[3] = {slope[0], slope[1], slope[2]};
            EACH(i, 3) slope[i] = cof[i][0] * own[0] + cof[i][1] * own[1] + cof[i][2] * own[2];
            EACH(e, ENTRIES) L[ROW[e]][COLUMN[e]] += a[3 + h][COMPONENT(e)] * slope[COLUMN[e]];
        }
        EACH(i, 3) F[i][i] = ALL(1.0);
        EACH(b, NODES) EACH(e, ENTRIES)
            F[ROW[e]][COLUMN[e]] += c->u[b][COMPONENT(e)] * s->gradients[q][COLUMN[e]][b];
        memcpy(c->L[q], L, sizeof L), memcpy(c->F[q], F, sizeof F);
        size += s->volume[q] * cofactors(F, c->cof[q]), volume += s->volume[q];
        trace[q] = L[0][0] + L[1][1] + L[2][2];
    }
    /* A cell that is inside out gets NaN, though its size and its G are both negative. */
    const real mean = each_log(size / volume) - each_log(determinant);
    LOOP(q, POINTS) {
        real *factors = c->factors[q];
        factors[0] = mean, factors[1] = ALL(0.0);
        factors[2] = s->hourglass * s->volume[q], factors[3] = s->volume[q];
        EACH(r, POINTS) factors[0] += s->projection[q][r] * trace[r];
    }
    c->size = size;
}

static void see(cells *restrict c)
{
    LOOP(q, POINTS) deformation_of(c->G, c->L[q], c->factors[q], c->seen[q]);
}

/* The cell's mean of the Cauchy stress, and then that of its von Mises size. */
static void mean_stresses(cells *restrict c, real means[restrict 10])
{
    real volume = {0};
    EACH(r, 10) means[r] = ALL(0.0);
    LOOP(q, POINTS) {
        real(*F)[3] = (void *)c->seen[q], cof[3][3], stress[9] = {0}, square = {0};
        const real weight = c->s->volume[q] / cofactors(F, cof);
        EACH(i, 3) EACH(j, 3) EACH(J, 3) stress[3 * i + j] += c->P[q][3 * i + J] * F[j][J];
        EACH(r, 9) means[r] += stress[r] *= weight;
        const real mean = (stress[0] + stress[4] + stress[8]) / 3;
        EACH(i, 3) stress[4 * i] -= mean;
        EACH(r, 9) square += stress[r] * stress[r];
        means[9] += each_sqrt(1.5 * square), volume += c->s->volume[q];
    }
    const real share = 1 / volume;
    EACH(r, 10) means[r] *= share;
}

/* The derivative of a point's tr d by z. */
INLINE void trace_slopes(const cells *c, int q, real *restrict local)
{
    EACH(e, ENTRIES) {
        local[e] = -c->L[q][3 * COLUMN[e] + ROW[e]];
        local[ENTRIES + e] = ALL((double)(ROW[e] == COLUMN[e]));
    }
}

/* The forces on each point's z, and on the logarithm of the cell's size. */
static void kinetics(cells *restrict c)
{
    const shape *s = c->s;
    c->on_size = ALL(0.0);
    LOOP(q, POINTS) {
        EACH(r, 9) c->P[q][r] *= s->volume[q];
        forces_of(c->G, c->L[q], c->factors[q], c->P[q], c->local[q]);
        c->on_size += c->local[q][V];
    }
    LOOP(q, POINTS) {
        real trace[V];
        trace_slopes(c, q, trace);
        EACH(r, POINTS) c->factors[q][1] += s->projection[r][q] * c->local[r][V];
        LOOP(e, V) c->local[q][e] += c->factors[q][1] * trace[e];
    }
}

/* From values on a point's g and δ, which are `stride` apart, those on the amplitudes. */
INLINE void spread(const shape *s, int q, const real *restrict local, int stride, real *restrict out)
{
    if (ENTRIES < 3 * DIM) EACH(r, 3 * DIM) out[r] = ALL(0.0);
    EACH(e, ENTRIES) out[DIM * COLUMN[e] + COMPONENT(e)] = local[stride * e];
    EACH(h, AMPLITUDES - 3) {
        real sum[DIM] = {0};
        EACH(e, ENTRIES) sum[COMPONENT(e)] += local[stride * (ENTRIES + e)] * s->slope[q][h][COLUMN[e]];
        EACH(i, DIM) out[DIM * (3 + h) + i] = sum[i];
    }
}

/* The derivative of the logarithm of the cell's size. */
static void growth(const cells *restrict c, real f[restrict NODES][DIM])
{
    memset(f, 0, OUTER * sizeof(real));
    const real inverse = 1 / c->size;
    LOOP(q, POINTS) EACH(e, ENTRIES) {
        const real stress = inverse * c->s->volume[q] * c->cof[q][ROW[e]][COLUMN[e]];
        EACH(a, NODES) f[a][COMPONENT(e)] += stress * c->s->gradients[q][COLUMN[e]][a];
    }
}

/* From REDUCED values to those on the nodes, from `first` on, and the modes. Both are strided. */
INLINE void to_nodes(const shape *s, real dsize[NODES][DIM], const real *restrict from, int step,
                     real *restrict to, int stride, int first)
{
    EACH(i, DIM) {
        real own[NODAL];
        EACH(h, NODAL) own[h] = from[step * (DIM * h + i)];
        for (int b = first; b < NODES; b++) {
            real sum = from[step * LOG_SIZE] * dsize[b][i];
            EACH(h, NODAL) sum += own[h] * s->weight[h][b];
            to[stride * (DIM * b + i)] = sum;
        }
    }
    EACH(m, INNER) to[stride * (OUTER + m)] = from[step * (DIM * NODAL + m)];
}

/* Any compiled material with the size of its state, the cells' states, any rotations to their own
 * axes, and a `report`. That gains the seconds in the material, and then the number of blocks in which
 * it failed. */
#define CALLED const material *m, int64_t states, const double *state, const double *turns, double *report
#define AS_CALLED m, states, state, turns, report

/* Multiply by R the vectors of `count` values whose components are `stride` apart. */
INLINE void turn(real *restrict values, int count, int stride, real R[restrict 3][3])
{
    LOOP(group, count / (3 * stride)) EACH(place, stride) {
        real *v = values + 3 * stride * group + place;
        const real own[3] = {v[0], v[stride], v[2 * stride]};
        EACH(J, 3) v[stride * J] = R[J][0] * own[0] + R[J][1] * own[1] + R[J][2] * own[2];
    }
}

/* A call of memcpy would take longer than so few numbers do. */
INLINE void copy(double *restrict to, const double *restrict from, int count)
{
    if (count < LANES) memcpy(to, from, count * sizeof *to);
    else EACH_SQUARE(i, count) memcpy(to + i, from + i, sizeof(real));
}

/* P from the material, for the block that starts at `first` of n cells, and whether it converged.
 * Any of A, `new_state` and `scalars`, [3][n][POINTS], are filled too. */
static int respond(cells *restrict c, int64_t first, int64_t n, real *A, double *new_state, double *scalars, CALLED)
{
    real own[3][POINTS], R[3][3], back[3][3], turned[POINTS][9];
    double before[POINTS][LANES][states], after[POINTS][LANES][states];
    uint8_t converged[POINTS * LANES];
    const int filled = n - first < LANES ? n - first : LANES;
    see(c);
    if (turns) {
        GET(R, turns);
        EACH(i, 3) EACH(j, 3) back[i][j] = R[j][i];
        memcpy(turned, c->seen, sizeof turned), turn(*turned, 9 * POINTS, 1, back);
    }
    LOOP(l, LANES) LOOP(q, POINTS)
        copy(before[q][l], state + states * (POINTS * (first + (l < filled ? l : filled - 1)) + q), states);
    LOOP(i, states * POINTS * LANES / 8) __builtin_prefetch(state + states * POINTS * (first + LANES) + 8 * i, 0, 2);
    struct timespec start, end;
    timespec_get(&start, TIME_UTC);
    m->update(m->frame, m->table, POINTS * LANES, (double *)(turns ? turned : c->seen), **before, m->given, 0,
              (double *)c->P, (double *)A, **after, (double *)own, converged);
    timespec_get(&end, TIME_UTC);
    report[0] += end.tv_sec - start.tv_sec + 1e-9 * (end.tv_nsec - start.tv_nsec);
    if (memchr(converged, 0, sizeof converged)) return report[1]++, 0;
    if (turns) turn(*c->P, 9 * POINTS, 1, R);
    if (turns && A) LOOP(q, POINTS) turn(A + 81 * q, 81, 1, R), turn(A + 81 * q, 81, 9, R);
    if (new_state) LOOP(l, filled) LOOP(q, POINTS)
        copy(new_state + states * (POINTS * (first + l) + q), after[q][l], states);
    if (scalars) LOOP(i, 3) STORE(own[i], scalars + POINTS * (n * i + first), filled);
    return 1;
}

void deform(void *memory, CELLS, double *F)
{
    cells *c = memory;
    for (int64_t first = 0; first < n; first += LANES) {
        START(c), see(c);
        GIVE(c->seen, F);
    }
}

/* P is given, or else comes from `m`, with the rest of what `respond` fills. Then it may be null, as
 * `stresses`, which are the means, always may. */
void forces(void *memory, CELLS, double *P, double *result, double *stresses, double *new_state,
            double *scalars, CALLED)
{
    cells *c = memory;
    for (int64_t first = 0; first < n; first += LANES) {
        real dsize[NODES][DIM], own[LOG_SIZE], sum[REDUCED] = {0}, f[SIZE], means[10];
        START(c);
        if (!m) GET(c->P, P);
        else if (!respond(c, first, n, 0, new_state, scalars, AS_CALLED)) return;
        else if (P) GIVE(c->P, P);
        if (stresses && !m) see(c);
        if (stresses) mean_stresses(c, means), GIVE(means, stresses);
        kinetics(c), growth(c, dsize);
        LOOP(q, POINTS) {
            spread(c->s, q, c->local[q], 1, own);
            LOOP(r, LOG_SIZE) sum[r] += own[r];
        }
        sum[LOG_SIZE] = c->on_size;
        to_nodes(c->s, dsize, sum, 1, f, 1, 0);
        GIVE(f, result);
    }
}

{{ modes }}
{{ matrices }}

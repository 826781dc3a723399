/* The cells of the enhanced element in enhanced.py, one in each SIMD lane.
 *
 * This is a template. The equations of a point come from enhanced_point.py, and are in the
 * variables z: the entries of G, those of D, and v. SYMMETRIC says whether the materials are, and
 * KEPT is the precision of what condensing leaves.
 */
enum {
    LANES = VECTOR_BYTES / sizeof(double), AXES = {{ axes }}, AXISYMMETRIC = {{ axisymmetric }},
    DIM = {{ dim }}, CORNERS = 1 << AXES, NODES = {{ nodes }}, ALL_NODES = NODES + AXES,
    POINTS = CORNERS, ENTRIES = {{ entries | length }}, V = 2 * ENTRIES, LOCAL = V + 1,
    OUTER = DIM * NODES, SIZE = DIM * ALL_NODES, INNER = SIZE - OUTER
};

typedef double real __attribute__((vector_size(LANES * sizeof(double))));

#define ALL(x) ((real){0} + (x))
#define COUNT(object) ((int)(sizeof(object) / sizeof(real)))
#define LINES static __attribute__((noinline)) void

/* An entry (ROW, COLUMN) of a gradient takes this component of the displacement. */
static const int ROW[] = { {{ entries | map("first") | join(", ") }} };
static const int COLUMN[] = { {{ entries | map("last") | join(", ") }} };
#define COMPONENT(e) (ROW[e] % DIM)

static inline real each_exp(real x) { LOOP(n, LANES) x[n] = exp(x[n]); return x; }
static inline real each_log(real x) { LOOP(n, LANES) x[n] = log(x[n]); return x; }

{% macro all_of(code) %}{{ (code.once + code.each) | join("\n    ") }}{% endmacro %}

/* tr d, and its derivatives by G and D. */
LINES trace_of(const real *restrict z, real *restrict out)
{
    {{ all_of(trace) }}
}

LINES deformation_of(const real *restrict z, real *restrict out)
{
    {{ all_of(deformation) }}
}

LINES forces_of(const real *restrict z, const real *restrict P, const real *restrict factors,
                real *restrict out)
{
    {{ all_of(forces) }}
}

{% for code in columns %}
LINES columns_{{ loop.index0 }}(const real *restrict z, const real *restrict P,
                const real *restrict A, const real *restrict factors, real *restrict out)
{
    {{ code.once | join("\n    ") }}
    for (int place = 0; place < {{ "1" if loop.last else "ENTRIES" }}; place++, out += LOCAL) {
        real unit[ENTRIES];
        EACH(e, ENTRIES) unit[e] = ALL((double)(e == place));
        {{ code.each | join("\n        ") }}
    }
}
{% endfor %}

{% for name, table in tables.items() %}
static const double {{ name }}[{{ table.shape | join("][") }}] = { {{ table.ravel().tolist() | join(", ") }} };
{% endfor %}

{{ shapes }}

typedef struct {
    shape s[1];
    real u[ALL_NODES][DIM], z[POINTS][LOCAL], trace[POINTS][LOCAL], F[POINTS][3][3];
    real cof[POINTS][3][3], size;  /* Of the nodes' own F. Their size is the deformed volume. */
    real P[POINTS][9], factors[POINTS][2], local[POINTS][LOCAL], pressure;
} cells;

/* Spare lanes repeat the last cell. */
static void load(void *to, int count, const double *from, int64_t first, int64_t n)
{
    const double *rows[LANES];
    LOOP(lane, LANES) rows[lane] = from + count * (first + lane < n ? first + lane : n - 1);
    LOOP(i, count) {
        real value;
        EACH(lane, LANES) value[lane] = rows[lane][i];
        ((real *)to)[i] = value;
    }
}

#define PUT(from, count, to, stride)                                                               \
    LOOP(lane, n - first < LANES ? n - first : LANES) LOOP(i, count)                               \
        (to)[(stride) * (first + lane) + i] = ((const double *)(from))[LANES * i + lane]

#define LOAD(object, from) load(&(object), COUNT(object), from, first, n)
#define STORE(object, to) PUT(&(object), COUNT(object), to, COUNT(object))
#define CELLS int64_t n, const double *X, const double *volumes, const double *hourglass, const double *u
#define START(c)                                                                                   \
    LOAD(c->s->X, X), LOAD(c->s->volume, volumes), LOAD(c->s->hourglass, hourglass), LOAD(c->u, u); \
    prepare(c->s), kinematics(c)

static void kinematics(cells *c)
{
    const shape *s = c->s;
    real G[ENTRIES], volume = {0};
    EACH(e, ENTRIES) {
        G[e] = ALL((double)(ROW[e] == COLUMN[e]));
        EACH(a, NODES) G[e] += c->u[a][COMPONENT(e)] * s->mean[COLUMN[e]][a];
    }
    c->size = volume;
    LOOP(q, POINTS) {
        real(*F)[3] = c->F[q], (*cof)[3] = c->cof[q];
        EACH(i, 3) EACH(J, 3) F[i][J] = ALL((double)(i == J));
        EACH(e, ENTRIES) {
            real D = {0};
            EACH(a, ALL_NODES) D += c->u[a][COMPONENT(e)] * s->varying[q][COLUMN[e]][a];
            EACH(a, NODES) F[ROW[e]][COLUMN[e]] += c->u[a][COMPONENT(e)] * s->gradients[q][COLUMN[e]][a];
            c->z[q][e] = G[e], c->z[q][ENTRIES + e] = D;
        }
        EACH(i, 3) EACH(J, 3)
            cof[i][J] = F[NEXT(i)][NEXT(J)] * F[LAST(i)][LAST(J)]
                        - F[NEXT(i)][LAST(J)] * F[LAST(i)][NEXT(J)];
        EACH(J, 3) c->size += s->volume[q] * F[0][J] * cof[0][J];
        volume += s->volume[q];
        trace_of(c->z[q], c->trace[q]);
    }
    const real mean = each_log(c->size / volume);
    LOOP(q, POINTS) {
        c->z[q][V] = mean;
        EACH(r, POINTS) c->z[q][V] += s->projection[q][r] * c->trace[r][0];
    }
}

/* The forces on each point's z, and the pressure on the whole cell. */
static void kinetics(cells *c)
{
    const shape *s = c->s;
    real swelling[POINTS];
    c->pressure = ALL(0.0);
    LOOP(q, POINTS) {
        EACH(r, 9) c->P[q][r] *= s->volume[q];
        c->factors[q][0] = ALL(0.0), c->factors[q][1] = s->hourglass * s->volume[q];
        forces_of(c->z[q], c->P[q], c->factors[q], c->local[q]);
        swelling[q] = c->local[q][V];
        c->pressure += swelling[q] / c->size;
    }
    LOOP(q, POINTS) {
        EACH(r, POINTS) c->factors[q][0] += s->projection[r][q] * swelling[r];
        LOOP(e, V) c->local[q][e] += c->factors[q][0] * c->trace[q][1 + e];
    }
}

/* Adds the force on node a of those on a point's G and D. */
static inline void spread(const shape *s, int q, const real *local, int a, real *restrict f)
{
    EACH(e, ENTRIES) {
        f[COMPONENT(e)] += local[e] * s->mean[COLUMN[e]][a];
        f[COMPONENT(e)] += local[ENTRIES + e] * s->varying[q][COLUMN[e]][a];
    }
}

/* Sets f to the derivative of the cell's size, times a factor. */
static void growth(const cells *c, real factor, real f[ALL_NODES][DIM])
{
    memset(f, 0, SIZE * sizeof(real));
    LOOP(q, POINTS) EACH(e, ENTRIES) {
        const real stress = factor * c->s->volume[q] * c->cof[q][ROW[e]][COLUMN[e]];
        EACH(a, NODES) f[a][COMPONENT(e)] += stress * c->s->gradients[q][COLUMN[e]][a];
    }
}

void deform(void *memory, CELLS, double *F)
{
    cells *c = memory;
    for (int64_t first = 0; first < n; first += LANES) {
        real seen[POINTS][9];
        START(c);
        LOOP(q, POINTS) deformation_of(c->z[q], seen[q]);
        STORE(seen, F);
    }
}

void forces(void *memory, CELLS, const double *P, double *result)
{
    cells *c = memory;
    for (int64_t first = 0; first < n; first += LANES) {
        real f[ALL_NODES][DIM];
        START(c), LOAD(c->P, P), kinetics(c);
        growth(c, c->pressure, f);
        LOOP(q, POINTS) LOOP(a, ALL_NODES) spread(c->s, q, c->local[q], a, f[a]);
        STORE(f, result);
    }
}

typedef struct {
    cells c;
    real K[SIZE][ALL_NODES][DIM], dv[POINTS][ALL_NODES][DIM], dt[POINTS][ALL_NODES][DIM];
    /* M is the stiffness in z, by columns. The rows of MB that belong to G add up over the points. */
    real A[POINTS][81], M[LOCAL][LOCAL], MB[LOCAL][ALL_NODES][DIM];
} workspace;

/* What condensing leaves of a cell. With n for the nodes and m for the modes, these are
 * K_mm⁻¹ [K_mn, I] and −K_nm K_mm⁻¹. */
typedef struct { KEPT inner[INNER][SIZE], passed[SYMMETRIC ? 0 : OUTER][INNER]; } condensed;
#define PASSED(left, r, m) (SYMMETRIC ? -left->inner[m][r] : left->passed[r][m])

size_t workspace_bytes(void) { return sizeof(workspace); }

/* The second derivative of the logarithm of the cell's size, times the force on that. */
static void start_with_volume(workspace *w, real dsize[ALL_NODES][DIM])
{
    const cells *c = &w->c;
    const real *flat = dsize[0], scale = -c->pressure * c->size;
    LOOP(r, SIZE) LOOP(b, ALL_NODES) EACH(k, DIM) w->K[r][b][k] = scale * flat[r] * dsize[b][k];
    LOOP(q, POINTS) LOOP(a, NODES) {
        const real(*gradients)[NODES] = c->s->gradients[q], (*F)[3] = c->F[q];
        real mixed[DIM][DIM][3] = {0};
        EACH(e, ENTRIES) EACH(g, ENTRIES) if (ROW[e] != ROW[g] && COLUMN[e] != COLUMN[g]) {
            const int sign = (NEXT(ROW[e]) == ROW[g]) == (NEXT(COLUMN[e]) == COLUMN[g]) ? 1 : -1;
            mixed[COMPONENT(e)][COMPONENT(g)][COLUMN[g]] +=
                sign * c->pressure * c->s->volume[q] * gradients[COLUMN[e]][a]
                * F[3 - ROW[e] - ROW[g]][3 - COLUMN[e] - COLUMN[g]];
        }
        EACH(i, DIM) EACH(k, DIM) if (i != k || DIM == 2) LOOP(b, NODES) EACH(L, 3)
            w->K[DIM * a + i][b][k] += mixed[i][k][L] * gradients[L][b];
    }
}

/* If K is symmetric, only the blocks from its diagonal on are formed. */
static void add_point(workspace *w, int q)
{
    const cells *c = &w->c;
    const shape *s = c->s;
    LOOP(r, 81) w->A[q][r] *= s->volume[q];
    columns_0(c->z[q], c->P[q], w->A[q], c->factors[q], w->M[0]);
    columns_1(c->z[q], c->P[q], w->A[q], c->factors[q], w->M[ENTRIES]);
    columns_2(c->z[q], c->P[q], w->A[q], c->factors[q], w->M[V]);
    LOOP(r, LOCAL) {
        real row[LOCAL];
        LOOP(e, LOCAL) row[e] = w->M[e][r];
        LOOP(b, ALL_NODES) {
            real sum[DIM];
            EACH(k, DIM) sum[k] = row[V] * w->dv[q][b][k];
            spread(s, q, row, b, sum);
            EACH(k, DIM) w->MB[r][b][k] = sum[k] + (r < ENTRIES && q ? w->MB[r][b][k] : ALL(0.0));
        }
    }
    const real(*MB)[SIZE] = (const void *)w->MB;
    LOOP(a, ALL_NODES) {
        real(*K)[SIZE] = (void *)w->K[DIM * a], gradient[3], dv[DIM];
        EACH(J, 3) gradient[J] = s->varying[q][J][a];
        EACH(i, DIM) dv[i] = w->dv[q][a][i];
        for (int column = SYMMETRIC * DIM * a; column < SIZE; column++) {
            real sum[DIM];
            EACH(i, DIM) sum[i] = K[i][column] + dv[i] * MB[V][column];
            EACH(e, ENTRIES) sum[COMPONENT(e)] += gradient[COLUMN[e]] * MB[ENTRIES + e][column];
            EACH(i, DIM) K[i][column] = sum[i];
        }
    }
}

/* Gauss and Jordan's exchange of the modes with their forces. Their block is positive. */
static void condense(real K[SIZE][SIZE])
{
    for (int p = OUTER; p < SIZE; p++) {
        const real inverse = 1 / K[p][p];
        K[p][p] = ALL(1.0);
        LOOP(column, SIZE) K[p][column] *= inverse;
        for (int r = OUTER; r < SIZE; r++) if (r != p) {
            const real factor = K[r][p];
            K[r][p] = ALL(0.0);
            LOOP(column, SIZE) K[r][column] -= factor * K[p][column];
        }
    }
    LOOP(r, OUTER) {
        real coupling[INNER];
        EACH(m, INNER) coupling[m] = K[r][OUTER + m], K[r][OUTER + m] = ALL(0.0);
        for (int column = SYMMETRIC * r; column < (SYMMETRIC ? OUTER : SIZE); column++) {
            real sum = K[r][column];
            EACH(m, INNER) sum -= coupling[m] * K[OUTER + m][column];
            K[r][column] = sum;
            if (SYMMETRIC) K[column][r] = sum;
        }
    }
}

/* With `left`, the modes are condensed, and K is only that of the nodes. */
void stiffness(void *memory, CELLS, const double *P, const double *A, double *K, condensed *left)
{
    workspace *w = memory;
    cells *c = &w->c;
    for (int64_t first = 0; first < n; first += LANES) {
        real dsize[ALL_NODES][DIM];
        START(c), LOAD(c->P, P), kinetics(c);
        growth(c, 1 / c->size, dsize);
        memset(w->dt, 0, sizeof w->dt);
        LOOP(q, POINTS) LOOP(a, ALL_NODES) spread(c->s, q, c->trace[q] + 1, a, w->dt[q][a]);
        LOOP(q, POINTS) LOOP(b, ALL_NODES) EACH(k, DIM) {
            real sum = dsize[b][k];
            EACH(r, POINTS) sum += c->s->projection[q][r] * w->dt[r][b][k];
            w->dv[q][b][k] = sum;
        }
        start_with_volume(w, dsize);
        LOAD(w->A, A);
        LOOP(q, POINTS) add_point(w, q);
        real(*rows)[SIZE] = (void *)w->K, (*MB)[SIZE] = (void *)w->MB;
        LOOP(a, NODES) LOOP(column, SIZE) EACH(e, ENTRIES)
            rows[DIM * a + COMPONENT(e)][column] += c->s->mean[COLUMN[e]][a] * MB[e][column];
        if (SYMMETRIC) LOOP(r, SIZE) LOOP(column, r) rows[r][column] = rows[column][r];
        if (left) {
            const int64_t each = sizeof *left / sizeof(KEPT);
            condense(rows);
            PUT(rows[OUTER], INNER * SIZE, (KEPT *)left, each);
            if (!SYMMETRIC) LOOP(r, OUTER)
                PUT(rows[r] + OUTER, INNER, (KEPT *)left + INNER * (SIZE + r), each);
        }
        const int size = left ? OUTER : SIZE;
        LOOP(r, size) PUT(rows[r], size, K + size * r, size * size);
    }
}

/* The forces on the nodes that stand for these on the modes. */
void condense_forces(int64_t n, const condensed *left, const double *mode_forces, double *result)
{
    for (; n--; left++, mode_forces += INNER, result += OUTER) {
        double f[OUTER] = {0};
        EACH(m, INNER) SIMD LOOP(r, OUTER) f[r] += PASSED(left, r, m) * mode_forces[m];
        memcpy(result, f, sizeof f);
    }
}

/* Newton's step of the modes, from that of the nodes and the forces on the modes. */
void recover_modes(int64_t n, const condensed *left, const double *moved, const double *mode_forces,
                   double *result)
{
    for (; n--; left++, moved += OUTER, mode_forces += INNER) {
        double given[SIZE];
        /* A translation moves no mode, but its rounding would. */
        LOOP(r, OUTER) given[r] = moved[r] - (AXES == 3 ? moved[r % 3] : 0);
        memcpy(given + OUTER, mode_forces, INNER * sizeof *given);
        LOOP(m, INNER) {
            double sum = 0;
#pragma omp simd reduction(+ : sum)
            LOOP(column, SIZE) sum += left->inner[m][column] * given[column];
            *result++ = -sum;
        }
    }
}

/* The cells of the enhanced element in enhanced.py, one in each SIMD lane.
 *
 * This is a template. The equations of a point come from enhanced_point.py, and are in its variables
 * z. KEPT is the precision of what condensing leaves.
 *
 * A cell's gradients are sums of a few amplitudes, each of which is a vector: three for G, and then
 * those that give D with their slopes, of which the modes are the last. The forces and the stiffness
 * are summed for those and for the logarithm of the cell's size, and only then taken to the nodes.
 */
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

LINES stiffness_of(POINT, const real *restrict P, const real *restrict A, real *restrict out)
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
    real P[POINTS][9], local[POINTS][LOCAL], on_size;
} cells;

DEFINE_STORE(keep, KEPT)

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

void deform(void *memory, CELLS, double *F)
{
    cells *c = memory;
    for (int64_t first = 0; first < n; first += LANES) {
        real seen[POINTS][9];
        START(c);
        LOOP(q, POINTS) deformation_of(c->G, c->L[q], c->factors[q], seen[q]);
        GIVE(seen, F);
    }
}

void forces(void *memory, CELLS, const double *P, double *result)
{
    cells *c = memory;
    for (int64_t first = 0; first < n; first += LANES) {
        real dsize[NODES][DIM], own[LOG_SIZE], sum[REDUCED] = {0}, f[SIZE];
        START(c), GET(c->P, P), kinetics(c), growth(c, dsize);
        LOOP(q, POINTS) {
            spread(c->s, q, c->local[q], 1, own);
            LOOP(r, LOG_SIZE) sum[r] += own[r];
        }
        sum[LOG_SIZE] = c->on_size;
        to_nodes(c->s, dsize, sum, 1, f, 1, 0);
        GIVE(f, result);
    }
}

typedef struct {
    cells c;
    real A[81], MB[POINTS][ENTRIES][LOG_SIZE], R[REDUCED][REDUCED], half[REDUCED][SIZE], K[SIZE][SIZE];
    /* The derivative of each point's v, and the column and the row of its stiffness. */
    real dv[REDUCED][POINTS], column[REDUCED][POINTS], row[REDUCED][POINTS];
} workspace;

/* What condensing leaves of a cell. With n for the nodes and m for the modes, these are
 * K_mm⁻¹ [K_mn, I] and −K_nm K_mm⁻¹. */
typedef struct { KEPT inner[INNER][SIZE], passed[SYMMETRIC ? 0 : OUTER][INNER]; } condensed;
#define PASSED(left, r, m) (SYMMETRIC ? -left->inner[m][r] : left->passed[r][m])

size_t workspace_bytes(void) { return sizeof(workspace); }

static void volume_slopes(workspace *restrict w)
{
    real local[V], trace[POINTS][LOG_SIZE];
    LOOP(q, POINTS) trace_slopes(&w->c, q, local), spread(w->c.s, q, local, 1, trace[q]);
    LOOP(q, POINTS) {
        LOOP(r, LOG_SIZE) {
            real sum = {0};
            EACH(p, POINTS) sum += w->c.s->projection[q][p] * trace[p][r];
            w->dv[r][q] = sum;
        }
        w->dv[LOG_SIZE][q] = ALL(1.0);
    }
}

/* The rows of R for G, and the stiffness between a point's δ and the amplitudes. */
static void add_point(workspace *restrict w, int q)
{
    const cells *c = &w->c;
    real M[LOCAL][LOCAL], column[REDUCED], row[REDUCED];
    stiffness_of(c->G, c->L[q], c->factors[q], c->P[q], w->A, M[0]);
    LOOP(e, ENTRIES) {
        real *sum = w->R[DIM * COLUMN[e] + COMPONENT(e)];
        spread(c->s, q, M[e], 1, row);
        EACH(h, AMPLITUDES) EACH(i, DIM) sum[DIM * h + i] += row[DIM * h + i];
    }
    LOOP(e, ENTRIES) spread(c->s, q, M[ENTRIES + e], 1, w->MB[q][e]);
    spread(c->s, q, M[V], 1, row), spread(c->s, q, (real *)M + V, LOCAL, column);
    row[LOG_SIZE] = column[LOG_SIZE] = ALL(0.0);
    LOOP(r, REDUCED) w->row[r][q] = row[r], w->column[r][q] = column[r] + M[V][V] * w->dv[r][q];
}

/* The other rows, from all points at once. If R is symmetric, they start at its diagonal. */
static void sum_points(workspace *restrict w)
{
    EACH(k, AMPLITUDES) if (!SYMMETRIC || k >= 3) for (int r = DIM * k; r < DIM * (k + 1); r++) {
        real sum[AMPLITUDES - 3][DIM] = {0};
        LOOP(q, POINTS) EACH(e, ENTRIES) EACH(h, AMPLITUDES - 3) if (!SYMMETRIC || 3 + h <= k)
            sum[h][COMPONENT(e)] += w->c.s->slope[q][h][COLUMN[e]] * w->MB[q][e][r];
        EACH(h, AMPLITUDES - 3) if (!SYMMETRIC || 3 + h <= k) EACH(i, DIM) w->R[DIM * (3 + h) + i][r] = sum[h][i];
    }
    LOOP(r, REDUCED) w->R[r][LOG_SIZE] = w->R[LOG_SIZE][r] = ALL(0.0);
}

static void add_volumes(workspace *restrict w)
{
    LOOP(r, REDUCED) {
        real column[POINTS], dv[POINTS];
        EACH(q, POINTS) column[q] = w->column[r][q], dv[q] = w->dv[r][q];
        for (int k = SYMMETRIC * r; k < REDUCED; k++) {
            real sum = w->R[r][k], more = {0};
            EACH(q, POINTS) sum += column[q] * w->dv[k][q], more += dv[q] * w->row[k][q];
            w->R[r][k] = sum + more;
            if (SYMMETRIC) w->R[k][r] = sum + more;
        }
    }
    w->R[LOG_SIZE][LOG_SIZE] -= w->c.on_size;
}

/* The second derivative of the cell's size, times the pressure. It is symmetric. */
static void add_pressure(workspace *restrict w)
{
    const cells *c = &w->c;
    LOOP(a, NODES) {
        real mixed[POINTS][DIM][DIM][3] = {0};
        LOOP(q, POINTS) EACH(e, ENTRIES) {
            const real factor = c->on_size / c->size * c->s->volume[q] * c->s->gradients[q][COLUMN[e]][a];
            EACH(g, ENTRIES) if (ROW[e] != ROW[g] && COLUMN[e] != COLUMN[g]) {
                const real part = factor * c->F[q][3 - ROW[e] - ROW[g]][3 - COLUMN[e] - COLUMN[g]];
                const int is_even = (NEXT(ROW[e]) == ROW[g]) == (NEXT(COLUMN[e]) == COLUMN[g]);
                if (DIM == 2 || ROW[e] < ROW[g])
                    mixed[q][COMPONENT(e)][COMPONENT(g)][COLUMN[g]] += is_even ? part : -part;
            }
        }
        LOOP(b, a + 1) {
            real sum[DIM][DIM] = {0};
            LOOP(q, POINTS) EACH(i, DIM) EACH(k, DIM) if (DIM == 2 || i < k) EACH(L, 3)
                sum[i][k] += mixed[q][i][k][L] * c->s->gradients[q][L][b];
            EACH(i, DIM) EACH(k, DIM) {
                /* In space, a block is skew. */
                const real part = DIM == 2 || i < k ? sum[i][k] : -sum[k][i];
                w->K[DIM * a + i][DIM * b + k] += part;
                if (a != b) w->K[DIM * b + k][DIM * a + i] += part;
            }
        }
    }
}

/* Gauss and Jordan's exchange of the modes with their forces. Their block is positive. */
static void condense(real K[SIZE][SIZE])
{
    real inverse[INNER][INNER];
    LOOP(m, INNER) memcpy(inverse[m], K[OUTER + m] + OUTER, sizeof *inverse);
    LOOP(p, INNER) {
        const real pivot = 1 / inverse[p][p];
        inverse[p][p] = ALL(1.0);
        EACH(k, INNER) inverse[p][k] *= pivot;
        LOOP(m, INNER) if (m != p) {
            const real factor = inverse[m][p];
            inverse[m][p] = ALL(0.0);
            EACH(k, INNER) inverse[m][k] -= factor * inverse[p][k];
        }
    }
    LOOP(column, OUTER) {
        real sum[INNER] = {0};
        EACH(k, INNER) EACH(m, INNER) sum[m] += inverse[m][k] * K[OUTER + k][column];
        EACH(m, INNER) K[OUTER + m][column] = sum[m];
    }
    LOOP(m, INNER) memcpy(K[OUTER + m] + OUTER, inverse[m], sizeof *inverse);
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
        real dsize[NODES][DIM], (*rows)[SIZE] = w->K;
        START(c), GET(c->P, P), kinetics(c), growth(c, dsize);
        volume_slopes(w);
        memset(w->R, 0, 3 * DIM * sizeof *w->R);
        LOOP(q, POINTS) {
            load(w->A, 81, A + 81 * (POINTS * first + q), 81 * POINTS, n - first);
            /* A batch's matrices do not fit in the nearer caches. */
            LOOP(i, OUTER * OUTER * LANES / POINTS / 8) __builtin_prefetch(K + OUTER * OUTER * (first + q * LANES / POINTS) + 8 * i, 1, 2);
            add_point(w, q);
        }
        sum_points(w), add_volumes(w);
        LOOP(r, REDUCED) to_nodes(c->s, dsize, w->R[r], 1, w->half[r], 1, 0);
        LOOP(k, SIZE)
            to_nodes(c->s, dsize, (real *)w->half + k, SIZE, (real *)rows + k, SIZE, SYMMETRIC * k / DIM);
        if (SYMMETRIC) LOOP(r, SIZE) LOOP(k, r) rows[k][r] = rows[r][k];
        add_pressure(w);
        if (left) {
            const int64_t each = sizeof *left / sizeof(KEPT);
            condense(rows);
            keep((KEPT *)(left + first), INNER * SIZE, rows[OUTER], each, n - first);
            if (!SYMMETRIC) LOOP(r, OUTER)
                keep((KEPT *)(left + first) + INNER * (SIZE + r), INNER, rows[r] + OUTER, each, n - first);
        }
        const int size = left ? OUTER : SIZE;
        LOOP(r, size) store(K + size * (size * first + r), size, rows[r], size * size, n - first);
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

/* Turns the P of each point into its Cauchy stress. */
void cauchy(int64_t n, const double *F, double *stress)
{
    for (int64_t first = 0; first < n; first += LANES) {
        real own[3][3], P[3][3], cof[3][3], result[3][3] = {0};
        GET(own, F), GET(P, stress);
        const real inverse = 1 / cofactors(own, cof);
        EACH(i, 3) EACH(j, 3) EACH(J, 3) result[i][j] += inverse * P[i][J] * own[j][J];
        GIVE(result, stress);
    }
}

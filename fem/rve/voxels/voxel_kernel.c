/* Trilinear hexahedra on a pencil of a periodic grid: mean_dilatation.py without a mesh.
 *
 * The loader defines POINTS (1 or 8), MEAN_DILATATION, SYMMETRIC, TURNED and SINGLE (0 or 1). The
 * last is the precision of the stiffness in voxel_stiffness.c. Forces are always in double precision.
 * Each SIMD lane holds one voxel. A material gets the first point of each voxel of such a block, then
 * the second, and so on.
 *
 * A nodal field is [planes + 1][3][ny][nz]: it wraps in y and z, and its last plane is the next
 * pencil's first. Where y is cut too, so is its last row, and no voxel wraps.
 */
#if SINGLE
typedef float REAL;
#else
typedef double REAL;
#endif
enum { WIDE = VECTOR_BYTES / sizeof(REAL), MOST = WIDE * POINTS };
typedef REAL wide __attribute__((vector_size(VECTOR_BYTES)));

#define CORNER(a, J) ((a) >> (2 - (J)) & 1)
/* From a node or a point to the next along J. A gradient along J is the same at both points. */
#define ACROSS(J) (4 >> (J))
#define LEAST(a, b) ((a) < (b) ? (a) : (b))

typedef struct {
    int64_t planes, ny, nz;
    double spacing[3], volume; /* of one point */
    double gradients[POINTS][8][3];
} grid;

/* Where its nodes are in a nodal field and in the stencil. */
typedef struct { int32_t place[8], row[8], grain; } voxel;

typedef struct { real F[POINTS][3][3], ratio[POINTS]; } strain;

/* What the stiffness needs of the forces. P has the factor `ratio`, and `mean` is P : F/3. */
typedef struct {
    struct { wide F[9], cof[9], P[9], ratio, inverse, mean, excess; } at[POINTS];
    wide R[3][3], theta, weight;
} loaded;

static void add_stiffness(const grid *, int64_t, const voxel *, const loaded *, const real *, wide *,
                          wide[3][3][8][8]);

size_t stencil_width(void) { return WIDE; }

/* `numbers` count the voxels of the pencil, with z the fastest. */
void locate(const grid *g, int64_t n, const int64_t *numbers, const int64_t *grains, voxel *voxels)
{
    const int64_t area = g->ny * g->nz, padded = (area + WIDE - 1) / WIDE * WIDE;
    LOOP(c, n) LOOP(a, 8) {
        const int64_t x = numbers[c] / area + CORNER(a, 0), y = numbers[c] / g->nz + CORNER(a, 1);
        const int64_t place = y % g->ny * g->nz + (numbers[c] + CORNER(a, 2)) % g->nz;
        voxels[c].place[a] = 3 * x * area + place, voxels[c].row[a] = x * padded + place;
        voxels[c].grain = grains[c];
    }
}

/* A grain's material sees F R. */
INLINE void rotations(real R[3][3], const double *turns, const voxel *voxels, int64_t filled)
{
    LOOP(l, LANES) EACH(m, 9) R[m / 3][m % 3][l] = turns[9 * voxels[LEAST(l, filled - 1)].grain + m];
}

INLINE real determinant(const real F[3][3])
{
    return F[0][0] * COFACTOR(F, 0, 0) + F[0][1] * COFACTOR(F, 0, 1) + F[0][2] * COFACTOR(F, 0, 2);
}

/* (theta/J)^(1/3), or NaN. Halley's method from 1 takes a step or two, where cbrt is scalar. */
INLINE void swell(strain *e)
{
    real J[POINTS], theta = {0};
    EACH(q, POINTS) J[q] = determinant(e->F[q]), theta += J[q] * (1.0 / POINTS);
    EACH(q, POINTS) {
        const lane_numbers sound = (J[q] > (MEAN_DILATATION ? 1e-6 * theta : ALL(0.0))) & (theta > 0);
        e->ratio[q] = (real)((lane_numbers)ALL(1.0) | ~sound); /* With all bits set, it is NaN. */
    }
    for (double error = MEAN_DILATATION; error > 1e-11;) {
        real squares = {0};
        EACH(q, POINTS) {
            const real ratio = e->ratio[q], cube = ratio * ratio * ratio * J[q];
            const real miss = (theta - cube) / (2 * cube + theta);
            e->ratio[q] += ratio * miss, squares += miss * miss;
        }
        error = 0;
        EACH(l, LANES) error += squares[l];
    }
}

/* The F that the material sees. It is NaN where a voxel is inside out. */
static void deform_lanes(const grid *g, int64_t n, const voxel *voxels, const double *turns, const double *w,
                         const double *mean_F, strain *restrict e, real (*restrict seen)[3][3])
{
    const int64_t area = g->ny * g->nz;
    for (; n > 0; n -= LANES, voxels += LANES, seen += POINTS, e++) {
        real u[3][8], R[3][3];
        LOOP(a, 8) {
            real own[3];
            EACH(l, LANES) EACH(i, 3) own[i][l] = w[i * area + voxels[LEAST(l, n - 1)].place[a]];
            EACH(i, 3) u[i][a] = own[i];
        }
        LOOP(i, 3) EACH(J, 3) EACH(q, POINTS) if (!CORNER(q, J)) {
            real sum = {0};
            EACH(a, 8) if (CORNER(a, J)) sum += (u[i][a] - u[i][a - ACROSS(J)]) * g->gradients[q][a][J];
            e->F[q][i][J] = e->F[(q + ACROSS(J)) % POINTS][i][J] = mean_F[3 * i + J] + sum;
        }
        swell(e);
        if (TURNED) rotations(R, turns, voxels, n);
        LOOP(q, POINTS) EACH(i, 3) EACH(J, 3) {
            const real *F = e->F[q][i];
            seen[q][i][J] = e->ratio[q] * (TURNED ? F[0] * R[0][J] + F[1] * R[1][J] + F[2] * R[2][J] : F[J]);
        }
    }
}

/* The same as [points][3][3]. */
void deform(const grid *g, int64_t n, const voxel *voxels, const double *turns, const double *w,
            const double *mean_F, strain *e, double *F)
{
    for (; n > 0; n -= LANES, voxels += LANES) {
        const int filled = LEAST(n, LANES);
        real seen[POINTS][3][3];
        deform_lanes(g, filled, voxels, turns, w, mean_F, e++, seen);
        LOOP(q, POINTS) STORE(seen[q], F, filled), F += 9 * filled;
    }
}

#define KEEP(field, value) PUT(REAL, (REAL *)&keep->field + first, value)

/* The forces on the nodes of a block of voxels. Any `keep` is filled from its lane `first` on. */
static void nodal_forces(const grid *g, int64_t n, const voxel *voxels, const double *turns,
                         const strain *e, const real *given, real f[restrict 8][3], loaded *keep, int first)
{
    real P[POINTS][3][3], cof[POINTS][3][3], R[3][3], J[POINTS], mean[POINTS], theta = {0}, pressure = {0}, weight;
    EACH(l, LANES) weight[l] = l < n ? g->volume : 0;
    if (TURNED) rotations(R, turns, voxels, n);
    LOOP(q, POINTS) {
        real work = {0};
        EACH(i, 3) {
            const real own[3] = {given[9 * q + 3 * i], given[9 * q + 3 * i + 1], given[9 * q + 3 * i + 2]};
            EACH(K, 3) {
                P[q][i][K] = e->ratio[q] * (TURNED ? own[0] * R[K][0] + own[1] * R[K][1] + own[2] * R[K][2] : own[K]);
                work += P[q][i][K] * e->F[q][i][K], cof[q][i][K] = COFACTOR(e->F[q], i, K);
            }
        }
        J[q] = determinant(e->F[q]), mean[q] = work * (1.0 / 3);
        theta += J[q], pressure += mean[q];
    }
    pressure /= theta;
    real stress[3][3][POINTS];
    LOOP(q, POINTS) {
        const real inverse = 1 / J[q], excess = MEAN_DILATATION ? pressure - mean[q] * inverse : ALL(0.0);
        EACH(i, 3) EACH(K, 3) stress[i][K][q] = P[q][i][K] + excess * cof[q][i][K];
        if (!keep || !MEAN_DILATATION) continue;
        EACH(m, 9) {
            KEEP(at[q].F[m], e->F[q][m / 3][m % 3]);
            KEEP(at[q].P[m], P[q][m / 3][m % 3]);
            KEEP(at[q].cof[m], cof[q][m / 3][m % 3]);
        }
        KEEP(at[q].ratio, e->ratio[q]);
        KEEP(at[q].inverse, inverse);
        KEEP(at[q].mean, mean[q]);
        KEEP(at[q].excess, excess);
    }
    LOOP(i, 3) {
        real sum[8] = {0};
        EACH(K, 3) EACH(a, 8) if (CORNER(a, K)) {
            real along = {0};
            EACH(q, POINTS) if (!CORNER(q, K)) {
                const real *pair = stress[i][K] + q;
                along += (POINTS > 1 ? pair[0] + pair[ACROSS(K)] : pair[0]) * g->gradients[q][a][K];
            }
            sum[a] += along, sum[a - ACROSS(K)] -= along;
        }
        EACH(a, 8) f[a][i] = weight * sum[a];
    }
    if (!keep) return;
    KEEP(theta, theta);
    if (TURNED) EACH(m, 9) KEEP(R[m / 3][m % 3], R[m / 3][m % 3]);
}

/* What the voxels are added to. `sums` has the integral of P, and then the squares of their nodal
 * forces. With tangents, their matrices over `unit` go to `stencil`, and to `summed`, [i][k][a][b]. */
#define RESULTS double *forces, double *sums, const double *unit, wide *stencil, double *summed

/* The sums of each lane. */
typedef struct { real moments[3][3], squares; wide matrices[3][3][8][8]; loaded keep; } tally;

INLINE void begin(tally *t, int tangent) { memset(t, 0, tangent ? sizeof *t : offsetof(tally, matrices)); }

/* Of up to WIDE voxels. */
static void add_block(const grid *g, int64_t n, const voxel *voxels, const double *turns, const strain *e,
                      const real *P, const real *tangents, tally *restrict t,
                      double *forces, const double *unit, wide *stencil)
{
    const int64_t area = g->ny * g->nz;
    for (int c = 0; c < n; c += LANES, e++, P += 9 * POINTS) {
        real f[8][3];
        nodal_forces(g, n - c, voxels + c, turns, e, P, f, tangents ? &t->keep : 0, c);
        EACH(a, 8) EACH(i, 3) {
            EACH(J, 3) if (CORNER(a, J)) t->moments[i][J] += f[a][i];
            t->squares += f[a][i] * f[a][i];
        }
        LOOP(a, 8) LOOP(l, LEAST(LANES, n - c)) {
            double *node = forces + voxels[c + l].place[a];
            EACH(i, 3) node[i * area] += f[a][i][l];
        }
    }
    if (!tangents) return;
    LOOP(l, WIDE) t->keep.weight[l] = l < n ? g->volume / *unit : 0;
    add_stiffness(g, n, voxels, &t->keep, tangents, stencil, t->matrices);
}

static void finish(const grid *g, const tally *t, int tangent, double *sums, double *summed)
{
    LOOP(l, LANES) {
        EACH(i, 3) EACH(J, 3) sums[3 * i + J] += t->moments[i][J][l] * g->spacing[J];
        sums[9] += t->squares[l];
    }
    if (tangent) LOOP(i, 3) LOOP(k, 3) LOOP(a, 8) LOOP(b, 8) {
        const wide entry = SYMMETRIC && k < i ? t->matrices[k][i][b][a] : t->matrices[i][k][a][b];
        REAL sum = 0;
#pragma omp simd reduction(+ : sum)
        LOOP(l, WIDE) sum += entry[l];
        *summed++ += sum;
    }
}

/* From the `size` numbers of each point of n voxels. */
static void into_lanes(real *to, int size, const double *from, int64_t n)
{
    for (; n > 0; n -= LANES) LOOP(q, POINTS) load(to, size, from, size, n), to += size, from += size * LEAST(n, LANES);
}

/* After `deform` and the material's update. */
void integrate(const grid *g, int64_t n, const voxel *voxels, const double *turns, const strain *e,
               const double *stresses, const double *tangents, RESULTS)
{
    tally t;
    real P[9 * MOST / LANES], A[81 * MOST / LANES];
    begin(&t, tangents != 0);
    for (int64_t c = 0; c < n; c += WIDE) {
        const int64_t count = LEAST(WIDE, n - c);
        into_lanes(P, 9, stresses + 9 * POINTS * c, count);
        if (tangents) into_lanes(A, 81, tangents + 81 * POINTS * c, count);
        add_block(g, count, voxels + c, turns, e + c / LANES, P, tangents ? A : 0, &t, forces, unit, stencil);
    }
    finish(g, &t, tangents != 0, sums, summed);
}

/* All three, block by block, up to one that is not full or in which an update fails. `done` gets
 * the number of voxels before that.
 * `totals` gains their energy and dissipation, and the points out of range. */
void sweep(const grid *g, int64_t n, const voxel *voxels, const double *turns, const double *w,
           const double *mean_F, const material *m, int64_t size, const double *state, double *new_state,
           int64_t tangent, int64_t *done, double *totals, RESULTS)
{
    tally t;
    strain e[WIDE / LANES];
    real F[MOST / LANES][3][3], P[9 * MOST / LANES], A[81 * MOST / LANES];
    double scalars[3 * MOST];
    uint8_t converged[MOST];
    double energy = 0, lost = 0, outside = 0;
    int64_t c = 0;
    n -= n % LANES;
    for (begin(&t, tangent); c < n; c += WIDE) {
        const int64_t count = LEAST(WIDE, n - c), points = POINTS * count, first = size * POINTS * c;
        deform_lanes(g, count, voxels + c, turns, w, mean_F, e, F);
        m->update(m->frame, m->table, points, (double *)F, state + first, m->given, 0, (double *)P,
                  tangent ? (double *)A : 0, new_state + first, scalars, converged);
        if (memchr(converged, 0, points)) break;
#pragma omp simd reduction(+ : energy, lost, outside)
        LOOP(p, points) energy += scalars[p], lost += scalars[points + p], outside += scalars[2 * points + p] > 1;
        add_block(g, count, voxels + c, turns, e, P, tangent ? A : 0, &t, forces, unit, stencil);
    }
    finish(g, &t, tangent, sums, summed);
    *done = LEAST(c, n), totals[0] += energy, totals[1] += lost, totals[2] += outside;
}


/* Trilinear hexahedra on a pencil of a periodic grid: mean_dilatation.py without a mesh.
 *
 * The loader defines POINTS (1 or 8), MEAN_DILATATION and SYMMETRIC (0 or 1), and REAL, the
 * precision of the stiffness. Forces are always in double precision.
 *
 * A nodal field is [planes + 1][3][ny][nz]: it wraps in y and z, and its last plane is the next
 * pencil's first. Where y is cut too, so is its last row, and no voxel wraps. The stiffness is a
 * 27-point stencil, [planes + 1][blocks][27][3][3], for blocks of eight consecutive nodes of a plane.
 */
typedef double at_points[POINTS];
typedef REAL at_nodes __attribute__((vector_size(8 * sizeof(REAL)), aligned(sizeof(REAL))));

#define EACH_POINT(q) SIMD for (int q = 0; q < POINTS; q++)
#define CORNER(a, J) ((a) >> (2 - (J)) & 1)
/* A symmetric stiffness is only worked out for k >= i. */
#define WANTED(i, k) (!SYMMETRIC || (k) >= (i))
#define ENTRY(K, a, i, k, b) (WANTED(i, k) ? K[a][i][k][b] : K[b][k][i][a])

typedef struct {
    int64_t planes, ny, nz;
    double spacing[3], volume; /* of one point */
    at_points gradients[8][3];
} grid;

/* The shape functions' gradients along the axes of a grain. With them F comes out as F R, which is
 * what the grain's material must see, and no stress or tangent has to be turned back. */
typedef struct {
    int64_t grain;
    at_points by_node[8][3];
    at_nodes by_point[POINTS][3];
} gradients;

typedef struct { at_points F[3][3], ratio; } strain;
typedef struct { at_points cof[3][3], J, theta; } volume;
typedef struct { at_points P[3][3], mean, excess; } stress;

INLINE void orient(gradients *G, const grid *g, const double *turns, int64_t grain)
{
    if (G->grain == grain) return;
    G->grain = grain;
    const double *R = turns + 9 * grain;
    LOOP(a, 8) EACH(J, 3) EACH(q, POINTS) {
        const at_points *d = g->gradients[a];
        G->by_node[a][J][q] = d[0][q] * R[J] + d[1][q] * R[3 + J] + d[2][q] * R[6 + J];
        G->by_point[q][J][a] = G->by_node[a][J][q];
    }
}

/* The plane of each node of a voxel, and its place in that plane. */
INLINE void locate(const grid *g, int64_t voxel, int64_t plane[8], int64_t place[8])
{
    const int64_t x = voxel / (g->ny * g->nz), y = voxel / g->nz % g->ny, z = voxel % g->nz;
    const int64_t ys[2] = {y, y + 1 == g->ny ? 0 : y + 1}, zs[2] = {z, z + 1 == g->nz ? 0 : z + 1};
    EACH(a, 8) plane[a] = x + CORNER(a, 0), place[a] = ys[CORNER(a, 1)] * g->nz + zs[CORNER(a, 2)];
}

INLINE void project(at_points values)
{
    if (!MEAN_DILATATION) return;
    double sum = 0;
    EACH(q, POINTS) sum += values[q];
    EACH_POINT(q) values[q] = sum / POINTS;
}

INLINE void measure(volume *restrict v, const strain *restrict e)
{
    EACH(i, 3) EACH(J, 3) {
        const int k = (i + 1) % 3, m = (i + 2) % 3, L = (J + 1) % 3, N = (J + 2) % 3;
        EACH_POINT(q)
            v->cof[i][J][q] = e->F[k][L][q] * e->F[m][N][q] - e->F[k][N][q] * e->F[m][L][q];
    }
    EACH_POINT(q)
        v->theta[q] = v->J[q] = e->F[0][0][q] * v->cof[0][0][q] + e->F[0][1][q] * v->cof[0][1][q]
                                + e->F[0][2][q] * v->cof[0][2][q];
    project(v->theta);
}

/* (theta/J)^(1/3), or NaN. Halley's method from 1 takes a step or two, where cbrt is scalar. */
INLINE void swell(double *restrict ratio, const volume *restrict v)
{
    EACH(q, POINTS) ratio[q] = v->J[q] > 1e-6 * v->theta[q] && v->theta[q] > 0 ? 1 : NAN;
    for (double error = MEAN_DILATATION; error > 1e-11;) {
        at_points miss;
        EACH_POINT(q) {
            const double cube = ratio[q] * ratio[q] * ratio[q] * v->J[q];
            miss[q] = (v->theta[q] - cube) / (2 * cube + v->theta[q]);
            ratio[q] += ratio[q] * miss[q];
        }
        error = 0;
        EACH(q, POINTS) error += miss[q] * miss[q];
    }
}

/* The F that the material sees, [n][POINTS][3][3]. It is NaN where a voxel is inside out. */
void deform(const grid *g, int64_t n, const int64_t *voxels, const int64_t *grains,
            const double *turns, const double *w, const double *mean_F, strain *strains,
            double *seen)
{
    const int64_t area = g->ny * g->nz;
    gradients G = {.grain = -1};
    LOOP(c, n) {
        int64_t plane[8], place[8];
        strain *e = strains + c;
        volume v;
        locate(g, voxels[c], plane, place);
        orient(&G, g, turns, grains[c]);
        const double *R = turns + 9 * grains[c];
        LOOP(i, 3) {
            const double *row = mean_F + 3 * i;
            double u[8];
            EACH(a, 8) u[a] = w[(3 * plane[a] + i) * area + place[a]];
            EACH(J, 3) {
                const double mean = row[0] * R[J] + row[1] * R[3 + J] + row[2] * R[6 + J];
                EACH_POINT(q) {
                    double sum = 0;
                    EACH(a, 8) sum += u[a] * G.by_node[a][J][q];
                    e->F[i][J][q] = mean + sum;
                }
            }
        }
        measure(&v, e);
        swell(e->ratio, &v);
        LOOP(q, POINTS) EACH(i, 3) EACH(J, 3) *seen++ = e->ratio[q] * e->F[i][J][q];
    }
}

/* K[a][i][k], with node b in the lanes, from the ten strains of dilatation_kernel.c. */
static void stiffness(at_nodes K[8][3][3], const gradients *G, const strain *e, const volume *v,
                      const stress *t, const double *tangents, double weight)
{
    at_nodes dJ[POINTS][3], dtheta[3] = {0}, s[POINTS][3], T[POINTS][10][3];
    REAL cof[POINTS][9];
    LOOP(q, POINTS) EACH(k, 3) {
        const at_nodes *d = G->by_point[q];
        EACH(L, 3) cof[q][3 * k + L] = v->cof[k][L][q];
        dJ[q][k] = cof[q][3 * k] * d[0] + cof[q][3 * k + 1] * d[1] + cof[q][3 * k + 2] * d[2];
        dtheta[k] += dJ[q][k];
    }
    at_points inverse, by_theta;
    EACH_POINT(q) inverse[q] = 1 / v->J[q], by_theta[q] = 1 / (3 * POINTS * v->theta[q]);
    LOOP(q, POINTS) {
        const at_nodes *d = G->by_point[q];
        const double scale = weight * e->ratio[q] * e->ratio[q], mean = t->mean[q];
        REAL A[81], F[9], mixed[9];
#pragma omp simd
        LOOP(m, 80) A[m] = scale * tangents[81 * q + m];
        A[80] = scale * tangents[81 * q + 80];
        if (!MEAN_DILATATION) {
            EACH(r, 9) EACH(k, 3) if (WANTED(r / 3, k)) {
                const REAL *row = A + 9 * r + 3 * k;
                T[q][r][k] = row[0] * d[0] + row[1] * d[1] + row[2] * d[2];
            }
            continue;
        }
        EACH(i, 3) EACH(J, 3) {
            F[3 * i + J] = e->F[i][J][q];
            mixed[3 * i + J] = weight * (t->P[i][J][q] - 3 * mean * inverse[q] * v->cof[i][J][q]);
        }
        const REAL excess = weight * t->excess[q] * inverse[q];
        REAL AF[9] = {0}, FA[9] = {0}, FAF = 0;
        EACH(r, 9) EACH(m, 9) FA[m] += F[r] * A[9 * r + m];
        EACH(r, 9) {
            EACH(m, 9) AF[r] += A[9 * r + m] * F[m];
            if (SYMMETRIC) AF[r] = FA[r];
            FAF += F[r] * FA[r];
        }
        at_nodes volumetric[3];
        EACH(k, 3) {
            s[q][k] = dtheta[k] * (REAL)by_theta[q] - dJ[q][k] * (REAL)(inverse[q] * (1.0 / 3));
            T[q][9][k] = (FAF - (REAL)(6 * weight * mean)) * s[q][k];
            EACH(L, 3) T[q][9][k] += (mixed[3 * k + L] + FA[3 * k + L]) * d[L];
            volumetric[k] = excess * dJ[q][k];
        }
        EACH(r, 9) EACH(k, 3) if (WANTED(r / 3, k)) {
            const REAL *row = A + 9 * r + 3 * k;
            T[q][r][k] = row[0] * d[0] + row[1] * d[1] + row[2] * d[2] + (AF[r] + mixed[r]) * s[q][k];
            if (k != r / 3)
                T[q][r][k] += cof[q][r] * volumetric[k] - cof[q][3 * k + r % 3] * volumetric[r / 3];
        }
    }
    /* Four rows at a time, whose sums fit in the registers. */
    EACH(i, 3) LOOP(half, 2) {
        at_nodes sum[4][3] = {0};
        LOOP(q, POINTS) EACH(J, 3 + MEAN_DILATATION) {
            const REAL *gradient = (const REAL *)(J < 3 ? &G->by_point[q][J] : &s[q][i]) + 4 * half;
            const at_nodes *row = T[q][J < 3 ? 3 * i + J : 9];
            EACH(a, 4) EACH(k, 3) if (WANTED(i, k)) sum[a][k] += gradient[a] * row[k];
        }
        EACH(a, 4) EACH(k, 3) if (WANTED(i, k)) K[4 * half + a][i][k] = sum[a][k];
    }
}

/* Add the voxels' nodal forces to `forces`, and to `sums` the integral of P and then the squares
 * of those forces. With tangents, add their matrices over `unit` to `stencil` and to `summed`. */
void integrate(const grid *g, int64_t n, const int64_t *voxels, const int64_t *grains,
               const double *turns, const strain *strains, const double *P, const double *tangents,
               double *forces, double *sums, const double *unit, REAL *stencil, double *summed)
{
    const int64_t area = g->ny * g->nz, blocks = (area + 7) / 8;
    gradients G = {.grain = -1};
    at_nodes K[8][3][3], sum[8][3][3] = {0};
    LOOP(c, n) {
        int64_t plane[8], place[8];
        const strain *e = strains + c;
        volume v;
        stress t;
        locate(g, voxels[c], plane, place);
        orient(&G, g, turns, grains[c]);
        measure(&v, e);
        LOOP(q, POINTS) EACH(i, 3) EACH(J, 3) t.P[i][J][q] = e->ratio[q] * *P++;
        EACH_POINT(q) {
            double work = 0;
            EACH(i, 3) EACH(J, 3) work += t.P[i][J][q] * e->F[i][J][q];
            t.mean[q] = work * (1.0 / 3);
            t.excess[q] = t.mean[q] / v.theta[q];
        }
        project(t.excess);
        EACH_POINT(q) t.excess[q] -= t.mean[q] / v.J[q];
        LOOP(i, 3) {
            at_points work[8];
            EACH_POINT(q) EACH(a, 8) {
                double sum = 0;
                EACH(J, 3)
                    sum += (t.P[i][J][q] + t.excess[q] * v.cof[i][J][q]) * G.by_node[a][J][q];
                work[a][q] = sum;
            }
            double moment[3] = {0}, squares = 0;
            EACH(a, 8) {
                double force = 0;
                EACH(q, POINTS) force += work[a][q];
                force *= g->volume;
                forces[(3 * plane[a] + i) * area + place[a]] += force;
                EACH(J, 3) if (CORNER(a, J)) moment[J] += force;
                squares += force * force;
            }
            EACH(J, 3) sums[3 * i + J] += moment[J] * g->spacing[J];
            sums[9] += squares;
        }
        if (!tangents) continue;
        stiffness(K, &G, e, &v, &t, tangents + 81 * POINTS * c, g->volume / *unit);
        LOOP(a, 8) {
            const int64_t first = 13 - 9 * CORNER(a, 0) - 3 * CORNER(a, 1) - CORNER(a, 2);
            REAL *row = stencil + ((plane[a] * blocks + place[a] / 8) * 27 + first) * 72
                        + place[a] % 8;
            EACH(i, 3) EACH(k, 3) if (WANTED(i, k)) sum[a][i][k] += K[a][i][k];
            EACH(b, 8) EACH(m, 9)
                row[(9 * CORNER(b, 0) + 3 * CORNER(b, 1) + CORNER(b, 2)) * 72 + 8 * m]
                    += ENTRY(K, a, m / 3, m % 3, b);
        }
    }
    LOOP(a, 8) LOOP(i, 3) LOOP(k, 3) LOOP(b, 8) *summed++ += ENTRY(sum, a, i, k, b);
}

/* The stencil times the displacement w + H X. `moments` gets the sum over all pairs of nodes of
 * the force between them times the offset from the second to the first.
 *
 * `shifted`, [planes + 1][3][3][(ny + 2) nz + 8], is workspace for w moved by -1, 0 and 1 along z and
 * wrapped along y, so that the neighbours of a block of nodes are consecutive too. */
void multiply(const grid *g, const at_nodes *stencil, const double *w, const double *H,
              REAL *shifted, double *forces, double *moments)
{
    const int64_t ny = g->ny, nz = g->nz, area = ny * nz, blocks = (area + 7) / 8;
    const int64_t padded = area + 2 * nz + 8;
    LOOP(x, g->planes + 1) LOOP(k, 3) LOOP(y, ny + 2) {
        const double *from = w + (3 * x + k) * area + (y ? y > ny ? 0 : y - 1 : ny - 1) * nz;
        REAL *before = shifted + (9 * x + k) * padded + y * nz;
        REAL *at = before + 3 * padded, *after = at + 3 * padded;
#pragma omp simd
        LOOP(z, nz - 1) before[z + 1] = at[z] = from[z], after[z] = from[z + 1];
        before[0] = at[nz - 1] = from[nz - 1];
        after[nz - 1] = from[0];
    }
    REAL affine[27][3];
    LOOP(o, 27) EACH(k, 3)
        affine[o][k] = H[3 * k] * (o / 9 - 1) * g->spacing[0]
                       + H[3 * k + 1] * (o / 3 % 3 - 1) * g->spacing[1]
                       + H[3 * k + 2] * (o % 3 - 1) * g->spacing[2];
    LOOP(x, g->planes + 1) {
        at_nodes moment[3][3] = {0};
        LOOP(block, blocks) {
            at_nodes force[3] = {0};
            for (int dx = x == 0; dx < 3 - (x == g->planes); dx++) LOOP(dy, 3) {
                at_nodes line[3] = {0};
                EACH(dz, 3) {
                    const int64_t o = 9 * dx + 3 * dy + dz;
                    const at_nodes *K = stencil + ((x * blocks + block) * 27 + o) * 9;
                    const REAL *from = shifted + (9 * (x + dx - 1) + 3 * dz) * padded + dy * nz;
                    at_nodes u[3];
                    EACH(k, 3) u[k] = *(at_nodes *)(from + k * padded + 8 * block) + affine[o][k];
                    EACH(i, 3) {
                        const at_nodes f = K[3 * i] * u[0] + K[3 * i + 1] * u[1] + K[3 * i + 2] * u[2];
                        line[i] += f;
                        if (dz != 1) moment[i][2] += dz ? -f : f;
                    }
                }
                EACH(i, 3) {
                    force[i] += line[i];
                    moment[i][0] += (REAL)(1 - dx) * line[i];
                    moment[i][1] += (REAL)(1 - dy) * line[i];
                }
            }
            const int64_t count = area - 8 * block < 8 ? area - 8 * block : 8;
            EACH(i, 3) LOOP(l, count) forces[(3 * x + i) * area + 8 * block + l] = force[i][l];
        }
        EACH(i, 3) EACH(J, 3) LOOP(l, 8) moments[3 * i + J] += moment[i][J][l] * g->spacing[J];
    }
}

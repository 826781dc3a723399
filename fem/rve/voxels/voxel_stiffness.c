/* The stiffness of the voxels of voxel_kernel.c, as a 27-point stencil.
 *
 * That is [planes + 1][blocks][OFFSETS][3][3], for blocks of WIDE consecutive nodes of a plane. A
 * symmetric one has only the 13 neighbours after a node. A node's own block is never needed, since a
 * translation gives no force.
 */
enum { ORDER = POINTS == 8 ? 2 : 1, FIRST = 14 * SYMMETRIC, OFFSETS = 27 - FIRST };
typedef wide unaligned __attribute__((aligned(sizeof(REAL))));
typedef __typeof__(((wide){0} > 0)[0]) wide_numbers __attribute__((vector_size(VECTOR_BYTES)));

/* A symmetric stiffness is only worked out for k >= i. */
#define WANTED(i, k) (!SYMMETRIC || (k) >= (i))

#define STEPS(a) (9 * CORNER(a, 0) + 3 * CORNER(a, 1) + CORNER(a, 2))

size_t stencil_offsets(void) { return OFFSETS; }

/* K = sum of d^T A d over the points, for the shape functions' gradients d, plus g t^T + t h^T. */
typedef struct { wide A[3][3][3][3][POINTS], g[3][8], h[3][8], t[3][8]; } moduli;

INLINE void turn_back(wide A[9][9], const wide R[3][3])
{
    LOOP(i, 3) LOOP(k, 3) {
        wide half[3][3] = {0};
        EACH(J, 3) EACH(N, 3) EACH(M, 3) half[J][N] += R[J][M] * A[3 * i + M][3 * k + N];
        EACH(J, 3) EACH(L, 3)
            A[3 * i + J][3 * k + L] = half[J][0] * R[L][0] + half[J][1] * R[L][1] + half[J][2] * R[L][2];
    }
}

/* From the ten strains of dilatation_kernel.c. The tenth is t less gamma times the first nine. */
static void at_points(const grid *g, int64_t filled, const loaded *v, const real *tangents, moduli *restrict m)
{
    wide sides[3][POINTS][9], corner = {0};
    REAL across[3][3];
    EACH(J, 3) EACH(L, 3) across[J][L] = 1 / (g->spacing[J] * g->spacing[L]);
    wide A[9][9];
    if (filled < WIDE) memset(A, 0, sizeof A);
    LOOP(q, POINTS) {
        wide u[9], w[9], gamma[9], cof[9], scale = v->weight, excess;
        for (int first = 0; first < filled; first += LANES)
            LOOP(r, 81) PUT(REAL, (REAL *)A + WIDE * r + first, tangents[81 * (POINTS * (first / LANES) + q) + r]);
        if (TURNED) turn_back(A, v->R);
        if (MEAN_DILATATION) {
            const wide *F = v->at[q].F, inverse = v->at[q].inverse, mean = v->at[q].mean;
            wide c = -6 * v->weight * mean;
            scale *= v->at[q].ratio * v->at[q].ratio, excess = v->weight * v->at[q].excess * inverse;
            EACH(r, 9) {
                wide AF = {0}, FA = {0};
                EACH(s, 9) AF += A[r][s] * F[s], FA += F[s] * A[s][r];
                cof[r] = v->at[q].cof[r], gamma[r] = cof[r] * inverse * (REAL)(1.0 / 3);
                const wide mixed = v->weight * (v->at[q].P[r] - 9 * mean * gamma[r]);
                u[r] = scale * AF + mixed, w[r] = SYMMETRIC ? u[r] : scale * FA + mixed;
                c += scale * AF * F[r];
            }
            corner += c;
            EACH(r, 9) {
                sides[0][q][r] = cof[r], sides[1][q][r] = u[r] - c * gamma[r];
                if (!SYMMETRIC) sides[2][q][r] = w[r] - c * gamma[r];
                u[r] -= c * gamma[r];
            }
        }
        EACH(i, 3) EACH(k, 3) if (WANTED(i, k)) EACH(J, 3) EACH(L, 3) {
            const int r = 3 * i + J, s = 3 * k + L;
            wide entry = scale * A[r][s];
            if (MEAN_DILATATION) {
                entry -= u[r] * gamma[s] + gamma[r] * w[s];
                if (i != k && J != L) entry += excess * (cof[r] * cof[s] - cof[3 * k + J] * cof[3 * i + L]);
            }
            m->A[i][k][J][L][q] = entry * across[J][L];
        }
    }
    if (!MEAN_DILATATION) return;
    REAL gradients[POINTS][8][3];
    SIMD LOOP(n, POINTS * 24) ((REAL *)gradients)[n] = ((const double *)g->gradients)[n];
    wide(*results[3])[8] = {m->t, m->g, m->h};
    LOOP(side, 3 - SYMMETRIC) LOOP(i, 3) {
        wide sum[8] = {0};
        LOOP(q, POINTS) EACH(J, 3) EACH(a, 8) sum[a] += sides[side][q][3 * i + J] * gradients[q][a][J];
        EACH(a, 8) results[side][i][a] = sum[a];
    }
    /* A lane that no voxel has filled has no volume. */
    const wide inverse = (wide)((wide_numbers)((REAL)(1.0 / 3) / v->theta) & (v->weight > 0));
    LOOP(i, 3) LOOP(a, 8) {
        const wide half = corner / 2 * (m->t[i][a] *= inverse);
        m->g[i][a] += half, m->h[i][a] = SYMMETRIC ? m->g[i][a] : m->h[i][a] + half;
    }
}

/* Along an axis, the product of n shape functions at the point q. `upper` of them rise. */
INLINE REAL product(int n, int upper, int q)
{
    const double rising = ORDER == 1 ? 0.5 : 0.5 + (q - 0.5) * 0.5773502691896258;
    double result = 1;
    EACH(k, 2) if (k < n) result *= k < upper ? rising : 1 - rising;
    return result;
}

/* One 8 x 8 block of K. A gradient along J is constant along J and linear along the other two axes,
 * so the sums go axis by axis, and leave at most twelve numbers for each J and L. */
static __attribute__((noinline)) void block(const wide A[restrict 3][3][POINTS], const wide *restrict gi, const wide *restrict ti,
                  const wide *restrict tk, const wide *restrict hk, wide K[restrict 8][8], wide sum[restrict 8][8])
{
    wide E[3][3][3][3][3];
#define FACTORS(axis) (((axis) != J) + ((axis) != L))
#define ALONG(axis, c) EACH(c, 3) if (c <= FACTORS(axis))
#define SUMMED(axis, c, term)                                                                      \
    ({                                                                                             \
        wide total = (term)[0] * product(FACTORS(axis), c, 0);                                     \
        if (ORDER == 2) total += (term)[ORDER - 1] * product(FACTORS(axis), c, 1);                 \
        total;                                                                                     \
    })
    EACH(J, 3) EACH(L, 3) {
        wide first[3][ORDER][ORDER], second[3][3][ORDER];
        ALONG(2, z) EACH(x, ORDER) EACH(y, ORDER) first[z][x][y] = SUMMED(2, z, A[J][L] + ORDER * (ORDER * x + y));
        ALONG(2, z) ALONG(1, y) EACH(x, ORDER) second[z][y][x] = SUMMED(1, y, first[z][x]);
        ALONG(2, z) ALONG(1, y) ALONG(0, x) E[J][L][x][y][z] = SUMMED(0, x, second[z][y]);
    }
#define UPPER(axis) (((axis) != J) * CORNER(a, axis) + ((axis) != L) * CORNER(b, axis))
    EACH(a, 8) EACH(b, 8) {
        wide entry = MEAN_DILATATION ? gi[a] * tk[b] + ti[a] * hk[b] : (wide){0};
        EACH(J, 3) EACH(L, 3) {
            const wide part = E[J][L][UPPER(0)][UPPER(1)][UPPER(2)];
            entry += CORNER(a, J) == CORNER(b, L) ? part : -part;
        }
        K[a][b] = entry, sum[a][b] += entry;
    }
}

static void add_stiffness(const grid *g, int64_t filled, const voxel *voxels, const loaded *v,
                          const real *tangents, wide *stencil, wide sum[3][3][8][8])
{
    moduli m;
    wide K[3][3][8][8];
    at_points(g, filled, v, tangents, &m);
    LOOP(i, 3) LOOP(k, 3) {
        /* The stencil does not fit in the cache. */
        for (int a = 3; a < 8; a += 4) LOOP(o, OFFSETS)
            __builtin_prefetch(stencil + OFFSETS * (9 * (int64_t)(voxels[filled - 1].row[a] / WIDE) + 3 * i + k) + o, 1);
        if (WANTED(i, k)) block(m.A[i][k], m.g[i], m.t[i], m.t[k], m.h[k], K[i][k], sum[i][k]);
    }
    /* The voxels' nodes a lie in a few blocks of the stencil, into whose lanes they are moved. */
    LOOP(a, 8 - SYMMETRIC) for (int l = 0; l < filled;) {
        const int32_t target = voxels[l].row[a] / WIDE;
        wide_numbers index = {0}, used = {0};
        for (; l < filled && voxels[l].row[a] / WIDE == target; l++)
            index[voxels[l].row[a] % WIDE] = l, used[voxels[l].row[a] % WIDE] = -1;
        wide *row = stencil + 9 * (OFFSETS * (int64_t)target + 13 - FIRST - STEPS(a));
        for (int b = SYMMETRIC * (a + 1); b < 8; b++) EACH(i, 3) EACH(k, 3) {
            const wide entry = WANTED(i, k) ? K[i][k][a][b] : K[k][i][b][a];
            row[9 * STEPS(b) + 3 * i + k] += (wide)((wide_numbers)SHUFFLE(entry, entry, index) & used);
        }
    }
}

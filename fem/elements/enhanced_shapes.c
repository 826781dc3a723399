/* The shape functions of a block of enhanced cells, as part of enhanced_kernel.c. To work them out
 * from the corners takes no longer than to fetch them from memory, where they would fill 4.5 kB. */

/* `weight` gives the amplitudes that come from the nodes, and `gradients` the F of the nodes alone.
 * In a plane, the third gradient is that of the hoop, or of a prism's extra node. */
typedef struct {
    real X[CORNERS][AXES], volume[POINTS], hourglass;
    real weight[NODAL][NODES], slope[POINTS][AMPLITUDES - 3][3], gradients[POINTS][3][NODES];
    real projection[POINTS][POINTS];
} shape;

/* Returns the determinant. */
INLINE real cofactors(real a[3][3], real cof[3][3])
{
    EACH(i, 3) EACH(j, 3) cof[i][j] = COFACTOR(a, i, j);
    return a[0][0] * cof[0][0] + a[0][1] * cof[0][1] + a[0][2] * cof[0][2];
}

INLINE void invert(real a[AXES][AXES], real b[AXES][AXES])
{
    real whole[3][3] = {[2][2] = ALL(1.0)}, cof[3][3];
    EACH(i, AXES) EACH(j, AXES) whole[i][j] = a[i][j];
    const real inverse = 1 / cofactors(whole, cof);
    EACH(i, AXES) EACH(j, AXES) b[i][j] = inverse * cof[j][i];
}

static void nodal_gradients(shape *restrict s, const real share[POINTS])
{
    LOOP(q, POINTS) {
        real jacobian[AXES][AXES] = {0}, inverse[AXES][AXES], radius = {0};
        EACH(i, AXES) EACH(J, AXES) EACH(a, CORNERS) jacobian[i][J] += SLOPE[q][i][a] * s->X[a][J];
        invert(jacobian, inverse);
        EACH(J, AXES) EACH(a, CORNERS) {
            real sum = {0};
            EACH(i, AXES) sum += inverse[J][i] * SLOPE[q][i][a];
            s->gradients[q][J][a] = sum;
        }
        if (NODES > CORNERS) s->gradients[q][2][NODES - 1] = ALL(1.0);
        if (!AXISYMMETRIC) continue;
        EACH(a, CORNERS) radius += VALUE[q][a] * s->X[a][0];
        EACH(a, CORNERS) s->gradients[q][2][a] = VALUE[q][a] / radius;
    }
    LOOP(J, 3) LOOP(a, NODES) {
        real sum = {0};
        EACH(q, POINTS) sum += share[q] * s->gradients[q][J][a];
        s->weight[J][a] = sum;
    }
}

static void varying_gradients(shape *restrict s, const real share[POINTS])
{
    real axes[AXES][AXES] = {0}, across[AXES][AXES], scale[AXES] = {0}, longest = {0};
    EACH(i, AXES) EACH(J, AXES) {
        EACH(a, CORNERS) axes[i][J] += CORNER[a][i] / CORNERS * s->X[a][J];
        scale[i] += axes[i][J] * axes[i][J];
    }
    invert(axes, across);
    EACH(i, AXES) LOOP(n, LANES) if (scale[i][n] > longest[n]) longest[n] = scale[i][n];
    EACH(i, AXES) LOOP(n, LANES) scale[i][n] = sqrt(scale[i][n] / longest[n]);
    /* The amplitude of each hourglass mode, which is zero in any linear field. */
    EACH(h, PATTERNS) {
        real moment[AXES] = {0};
        EACH(J, AXES) EACH(a, CORNERS) moment[J] += PATTERN[h][a] * s->X[a][J];
        EACH(a, CORNERS) {
            real rest = ALL(PATTERN[h][a]);
            EACH(J, AXES) rest -= moment[J] * s->weight[J][a];
            s->weight[3 + h][a] = rest * (1.0 / CORNERS);
        }
    }
    /* With a mean of zero, a uniform stress does no work on D, which is the patch test. */
    memset(s->slope, 0, sizeof s->slope);
    LOOP(J, AXES) {
        EACH(h, PATTERNS + AXES) {
            const int place = h < PATTERNS ? h : NODAL - 3 + h - PATTERNS;
            real slope[POINTS], mean = {0};
            EACH(q, POINTS) {
                real sum = {0};
                if (h >= PATTERNS) sum = -2 * AT[q][h - PATTERNS] * across[J][h - PATTERNS];
                /* ξηζ would shear a thin plate that bends, so it scales with the longest side. */
                else EACH(i, AXES) if (PATTERN_SLOPE[h][q][i])
                    sum += PATTERN_SLOPE[h][q][i] * (h == 3 ? across[J][i] * scale[i] : across[J][i]);
                mean += share[q] * (slope[q] = sum);
            }
            EACH(q, POINTS) s->slope[q][place][J] = slope[q] - mean;
        }
    }
    /* Each node's radial displacement is an amplitude of the hoop strain. */
    if (AXISYMMETRIC) EACH(a, CORNERS) {
        s->weight[3 + PATTERNS + a][a] = ALL(1.0);
        LOOP(q, POINTS) s->slope[q][PATTERNS + a][2] = s->gradients[q][2][a] - s->weight[2][a];
    }
}

/* On the linear functions of the natural coordinates, which Gram and Schmidt make orthogonal. */
static void linear_projection(shape *restrict s, const real share[POINTS])
{
    real mode[1 + AXES][POINTS], dual[1 + AXES][POINTS];
    EACH(m, 1 + AXES) {
        real size = {0};
        EACH(q, POINTS) mode[m][q] = ALL(m ? AT[q][m - 1] : 1.0);
        EACH(k, m) {
            real part = {0};
            EACH(q, POINTS) part += dual[k][q] * mode[m][q];
            EACH(q, POINTS) mode[m][q] -= part * mode[k][q];
        }
        EACH(q, POINTS) size += share[q] * mode[m][q] * mode[m][q];
        size = 1 / size;
        EACH(q, POINTS) dual[m][q] = size * share[q] * mode[m][q];
    }
    LOOP(q, POINTS) EACH(r, POINTS) {
        real sum = {0};
        EACH(m, 1 + AXES) sum += mode[m][q] * dual[m][r];
        s->projection[q][r] = sum;
    }
}

/* From X and the volumes. Entries that are always zero stay as they are. */
static void prepare(shape *restrict s)
{
    real share[POINTS], whole = {0};
    EACH(q, POINTS) whole += s->volume[q];
    whole = 1 / whole;
    EACH(q, POINTS) share[q] = s->volume[q] * whole;
    nodal_gradients(s, share), varying_gradients(s, share), linear_projection(s, share);
}

/* The shape functions of a block of enhanced cells, as part of enhanced_kernel.c. To work them out
 * from the corners takes no longer than to fetch them from memory, where they would fill 4.5 kB. */

/* `mean` gives G, `varying` D, and `gradients` the F of the nodes alone. In a plane, the third
 * gradient is that of the hoop, or of a prism's extra node. */
typedef struct {
    real X[CORNERS][AXES], volume[POINTS], hourglass;
    real mean[3][ALL_NODES], varying[POINTS][3][ALL_NODES], gradients[POINTS][3][NODES];
    real projection[POINTS][POINTS];
} shape;

static inline void invert(real a[AXES][AXES], real b[AXES][AXES])
{
    real determinant = {0};
    EACH(i, AXES) EACH(j, AXES)
        b[j][i] = AXES == 2 ? (i == j ? 1.0 : -1.0) * a[(i + 1) % 2][(j + 1) % 2]
                            : a[NEXT(i)][NEXT(j)] * a[LAST(i)][LAST(j)]
                              - a[NEXT(i)][LAST(j)] * a[LAST(i)][NEXT(j)];
    EACH(j, AXES) determinant += a[0][j] * b[j][0];
    determinant = 1 / determinant;
    EACH(i, AXES) EACH(j, AXES) b[i][j] *= determinant;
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
        s->mean[J][a] = sum;
    }
}

static void varying_gradients(shape *restrict s, const real share[POINTS])
{
    enum { PATTERNS = sizeof PATTERN / sizeof *PATTERN };
    real axes[AXES][AXES] = {0}, across[AXES][AXES], scale[AXES] = {0}, longest = {0};
    real amplitude[PATTERNS][CORNERS];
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
            EACH(J, AXES) rest -= moment[J] * s->mean[J][a];
            amplitude[h][a] = rest * (1.0 / CORNERS);
        }
    }
    /* With a mean of zero, a uniform stress does no work on D, which is the patch test. */
    LOOP(J, AXES) {
        real slope[PATTERNS + AXES][POINTS];
        EACH(h, PATTERNS + AXES) {
            real mean = {0};
            EACH(q, POINTS) {
                real sum = {0};
                if (h >= PATTERNS) sum = -2 * AT[q][h - PATTERNS] * across[J][h - PATTERNS];
                /* ξηζ would shear a thin plate that bends, so it scales with the longest side. */
                else EACH(i, AXES) if (PATTERN_SLOPE[h][q][i])
                    sum += PATTERN_SLOPE[h][q][i] * (h == 3 ? across[J][i] * scale[i] : across[J][i]);
                mean += share[q] * (slope[h][q] = sum);
            }
            EACH(q, POINTS) slope[h][q] -= mean;
        }
        LOOP(q, POINTS) {
            EACH(m, AXES) s->varying[q][J][NODES + m] = slope[PATTERNS + m][q];
            EACH(a, CORNERS) {
                real sum = {0};
                EACH(h, PATTERNS) sum += slope[h][q] * amplitude[h][a];
                s->varying[q][J][a] = sum;
            }
        }
    }
    if (AXISYMMETRIC) LOOP(q, POINTS) EACH(a, CORNERS)
        s->varying[q][2][a] = s->gradients[q][2][a] - s->mean[2][a];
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

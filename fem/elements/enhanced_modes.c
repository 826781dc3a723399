/* Condensing the modes of enhanced_kernel.c. KEPT is the precision of what that leaves. */

DEFINE_STORE(keep, KEPT)

/* What condensing leaves of a cell. With n for the nodes and m for the modes, these are
 * K_mm⁻¹ [K_mn, I] and −K_nm K_mm⁻¹. */
typedef struct { KEPT inner[INNER][SIZE], passed[SYMMETRIC ? 0 : OUTER][INNER]; } condensed;
#define PASSED(left, r, m) (SYMMETRIC ? -left->inner[m][r] : left->passed[r][m])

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

/* From K after that, for `filled` cells. */
static void keep_condensed(real K[SIZE][SIZE], condensed *left, int64_t filled)
{
    const int64_t each = sizeof *left / sizeof(KEPT);
    keep((KEPT *)left, INNER * SIZE, K[OUTER], each, filled);
    if (!SYMMETRIC) LOOP(r, OUTER) keep((KEPT *)left + INNER * (SIZE + r), INNER, K[r] + OUTER, each, filled);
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

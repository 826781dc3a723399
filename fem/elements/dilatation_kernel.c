/* The cells of the mean-dilatation element in mean_dilatation.py, for any type of cell.
 *
 * The second variation of the work is a quadratic form in ten strains: the nine of δF, and
 * s = δ ln (θ/J)^(1/3). The columns of a matrix are formed with a node in each lane.
 */
enum { LANES = VECTOR_BYTES / sizeof(double), MOST_BLOCKS = 27 / LANES + 1, MOST_POINTS = 27 };

typedef double at_nodes __attribute__((vector_size(LANES * sizeof(double))));

/* Each array is [cells][points][...], and the projection [cells][points][points]. There is no hoop
 * without axisymmetry. Without a projection, θ is one more unknown, after those of the nodes. */
typedef struct {
    const double *gradients, *hoop, *projection, *volume;
    const double *F, *cof, *J, *theta, *ratio, *P, *mean, *excess, *A;
} fields;

/* The derivatives of the strains with respect to the displacements of a block of nodes. */
typedef struct { at_nodes gradient[3], hoop, dJ[3], s[3]; } strains;

INLINE void moduli(const fields *f, int64_t p, double M[10][10])
{
    const double *A = f->A + 81 * p, *F = f->F + 9 * p, volume = f->volume[p];
    const double scale = volume * f->ratio[p] * f->ratio[p], pressure = 3 * f->mean[p] / f->J[p];
    M[9][9] = -6 * volume * f->mean[p];
    EACH(r, 9) {
        double AF = 0, FA = 0;
        EACH(c, 9) {
            M[r][c] = scale * A[9 * r + c];
            AF += A[9 * r + c] * F[c], FA += F[c] * A[9 * c + r];
        }
        const double mixed = volume * (f->P[9 * p + r] - pressure * f->cof[9 * p + r]);
        M[r][9] = scale * AF + mixed, M[9][r] = scale * FA + mixed;
        M[9][9] += scale * F[r] * AF;
    }
    /* The excess pressure times the derivative of cof F. */
    EACH(i, 3) EACH(J, 3) {
        double *row = M[3 * i + J];
        const double excess = volume * f->excess[p];
        const int a = 3 * NEXT(i), b = 3 * LAST(i), c = NEXT(J), d = LAST(J);
        row[a + c] += excess * F[b + d], row[b + d] += excess * F[a + c];
        row[a + d] -= excess * F[b + c], row[b + c] -= excess * F[a + d];
    }
}

INLINE void one_cell(const int dim, const fields *f, int64_t cell, int points, int nodes, double *K)
{
    const int patch = !f->projection, size = dim * nodes + patch;
    const int blocks = (nodes + patch + LANES - 1) / LANES;
    strains B[MOST_BLOCKS][MOST_POINTS];
    at_nodes MB[MOST_BLOCKS][MOST_POINTS][10][3];

    LOOP(block, blocks) {
        strains *b = B[block];
        const int first = block * LANES;
        LOOP(q, points) {
            const int64_t p = cell * points + q;
            EACH(n, LANES) {
                const int a = first + n;
                const double *gradients = f->gradients + p * dim * nodes;
                EACH(J, dim) b[q].gradient[J][n] = a < nodes ? gradients[J * nodes + a] : 0;
                if (dim == 2) b[q].hoop[n] = f->hoop && a < nodes ? f->hoop[p * nodes + a] : 0;
            }
            EACH(k, dim) {
                at_nodes dJ = {0};
                EACH(L, dim) dJ += f->cof[9 * p + 3 * k + L] * b[q].gradient[L];
                b[q].dJ[k] = dim == 2 && k == 0 ? dJ + f->cof[9 * p + 8] * b[q].hoop : dJ;
            }
        }
        LOOP(q, points) {
            const int64_t p = cell * points + q;
            const double by_theta = 1 / (3 * f->theta[p]), by_J = 1 / (3 * f->J[p]);
            at_nodes dtheta[3] = {0};
            if (!patch) LOOP(r, points) EACH(k, dim)
                dtheta[k] += f->projection[p * points + r] * b[r].dJ[k];
            else if (block == blocks - 1) dtheta[0][nodes - first] = 1;
            EACH(k, dim) b[q].s[k] = by_theta * dtheta[k] - by_J * b[q].dJ[k];
        }
    }

    LOOP(q, points) {
        double M[10][10];
        moduli(f, cell * points + q, M);
        LOOP(block, blocks) EACH(r, 10) EACH(k, dim) {
            const strains *b = &B[block][q];
            at_nodes sum = M[r][9] * b->s[k];
            EACH(L, dim) sum += M[r][3 * k + L] * b->gradient[L];
            MB[block][q][r][k] = dim == 2 && k == 0 ? sum + M[r][8] * b->hoop : sum;
        }
    }

    LOOP(a, nodes + patch) LOOP(block, blocks) {
        const int n = a % LANES;
        at_nodes rows[3][3] = {0};
        LOOP(q, points) EACH(i, dim) EACH(k, dim) {
            const strains *b = &B[a / LANES][q];
            at_nodes(*stress)[3] = MB[block][q];
            rows[i][k] += b->s[i][n] * stress[9][k];
            EACH(J, dim) rows[i][k] += b->gradient[J][n] * stress[3 * i + J][k];
            if (dim == 2 && i == 0) rows[i][k] += b->hoop[n] * stress[8][k];
        }
        const int first = dim * block * LANES, left = size - first;
        EACH(i, dim) if (dim * a + i < size) {
            double row[3 * LANES], *place = K + (dim * a + i) * size + first;
            EACH(m, LANES) EACH(k, dim) row[dim * m + k] = rows[i][k][m];
            memcpy(place, row, sizeof(double) * (left < dim * LANES ? left : dim * LANES));
        }
    }
}

void stiffness(const fields *f, int64_t cells, int64_t points, int64_t dim, int64_t nodes,
               double *K)
{
    const int64_t size = dim * nodes + !f->projection;
    LOOP(cell, cells) {
        if (dim == 3) one_cell(3, f, cell, points, nodes, K + cell * size * size);
        else one_cell(2, f, cell, points, nodes, K + cell * size * size);
    }
}

INLINE void one_deformation(const int dim, const double *gradients, const double *hoop, int nodes,
                            const double *u, double out[3][3], double cof[3][3], double *J)
{
    double F[3][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    LOOP(a, nodes) {
        EACH(i, dim) EACH(L, dim) F[i][L] += u[dim * a + i] * gradients[L * nodes + a];
        if (dim == 2 && hoop) F[2][2] += u[2 * a] * hoop[a];
    }
    EACH(i, 3) EACH(L, 3) {
        out[i][L] = F[i][L];
        cof[i][L] = COFACTOR(F, i, L);
    }
    *J = F[0][0] * cof[0][0] + F[0][1] * cof[0][1] + F[0][2] * cof[0][2];
}

void deform(const double *gradients, const double *hoop, int64_t cells, int64_t points, int64_t dim,
            int64_t nodes, const double *u, double (*F)[3][3], double (*cof)[3][3], double *J)
{
    for (; cells--; u += dim * nodes) LOOP(q, points) {
        if (dim == 3) one_deformation(3, gradients, 0, nodes, u, *F++, *cof++, J++);
        else one_deformation(2, gradients, hoop, nodes, u, *F++, *cof++, J++);
        gradients += dim * nodes, hoop += hoop ? nodes : 0;
    }
}

/* The nodal forces of the stress P + pressure cof F. P may be missing. */
void forces(const double *gradients, const double *hoop, int64_t cells, int64_t points, int64_t dim,
            int64_t nodes, const double *volume, const double *P, const double *pressure,
            const double *cof, double *restrict result)
{
    memset(result, 0, cells * dim * nodes * sizeof *result);
    for (int64_t p = 0; cells--; result += dim * nodes) LOOP(q, points) {
        const double *own = gradients + p * dim * nodes;
        double T[9];
        EACH(m, 9) T[m] = volume[p] * ((P ? P[9 * p + m] : 0) + pressure[p] * cof[9 * p + m]);
        if (dim == 3) LOOP(a, nodes) EACH(i, 3) EACH(L, 3) result[3 * a + i] += T[3 * i + L] * own[L * nodes + a];
        else LOOP(a, nodes) {
            EACH(i, 2) EACH(L, 2) result[2 * a + i] += T[3 * i + L] * own[L * nodes + a];
            if (hoop) result[2 * a] += T[8] * hoop[p * nodes + a];
        }
        p++;
    }
}

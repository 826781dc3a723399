/* ---- Functions of a symmetric tensor, one point at a time ---- */
typedef double matrix[3][3];
typedef struct {
    double values[3];
    matrix axes; /* by columns */
} spectrum;

/* By Jacobi's rotations, which keep an axis that is one already. */
static spectrum spectrum_of(const double *tensor)
{
    spectrum s = { {0}, { {1, 0, 0}, {0, 1, 0}, {0, 0, 1} } };
    matrix A;
    EACH(i, 3) EACH(j, 3) A[i][j] = 0.5 * (tensor[3 * i + j] + tensor[3 * j + i]);
    for (int turn = 0, settled = 0; turn < 60 && settled < 3; turn++) {
        const int p = turn % 3, q = (turn + 1) % 3, r = (turn + 2) % 3;
        if (!(fabs(A[p][q]) > 1e-17 * (fabs(A[p][p]) + fabs(A[q][q])))) {
            settled++;
            continue;
        }
        const double half = 0.5 * (A[q][q] - A[p][p]), root = hypot(half, A[p][q]);
        const double t = A[p][q] / (half < 0 ? half - root : half + root), c = 1 / sqrt(1 + t * t);
        const double rp = A[r][p], rq = A[r][q];
        A[p][p] -= t * A[p][q], A[q][q] += t * A[p][q], A[p][q] = A[q][p] = settled = 0;
        A[r][p] = A[p][r] = c * (rp - t * rq), A[r][q] = A[q][r] = c * (rq + t * rp);
        EACH(i, 3) {
            const double ip = s.axes[i][p], iq = s.axes[i][q];
            s.axes[i][p] = c * (ip - t * iq), s.axes[i][q] = c * (iq + t * ip);
        }
    }
    EACH(i, 3) s.values[i] = A[i][i];
    return s;
}

/* Entry i, j of the tensor that has these values on those axes. */
INLINE double on_axes(const spectrum *s, const double *values, int i, int j)
{
    double sum = 0;
    EACH(k, 3) sum += s->axes[i][k] * values[k] * s->axes[j][k];
    return sum;
}

/* The first divided difference of the Green strain (exp 2x - 1)/2 of a logarithmic one x. */
static double slope_between(double a, double b)
{
    return exp(2 * b) * (a == b ? 1 : expm1(2 * (a - b)) / (2 * (a - b)));
}

static double bend_between(const double *x, matrix slopes, int a, int b, int c)
{
    const int low = x[a] < x[b] ? (x[a] < x[c] ? a : c) : (x[b] < x[c] ? b : c);
    const int high = x[a] < x[b] ? (x[b] < x[c] ? c : b) : (x[a] < x[c] ? c : a);
    if (x[high] - x[low] < 1e-5) return exp(2 * (x[a] + x[b] + x[c]) / 3);
    const int middle = a + b + c - low - high;
    return (slopes[high][middle] - slopes[middle][low]) / (x[high] - x[low]);
}

/* From S and dS_dE, to the stress that does work on the logarithmic strain s, and its derivative. */
static void conjugate_stress(const spectrum *s, int tangent, duhem_result *r)
{
    double into[6][6], back[6][6], S[6] = {0}, moduli[6][6] = { {0} }, half[6][6] = { {0} };
    matrix slopes;
    EACH(a, 6) slopes[ROW[a]][COLUMN[a]] = slopes[COLUMN[a]][ROW[a]] =
        slope_between(s->values[ROW[a]], s->values[COLUMN[a]]);
    EACH(a, 6) EACH(b, 6) {
        const int i = ROW[a], j = COLUMN[a], k = ROW[b], l = COLUMN[b];
        const double both = s->axes[k][i] * s->axes[l][j] + s->axes[l][i] * s->axes[k][j];
        into[a][b] = both * (b < 3 ? 0.5 : 1), back[b][a] = both * (a < 3 ? 0.5 : 1);
        S[a] += into[a][b] * r->S[b];
    }
    EACH(a, 6) {
        r->cauchy[a] = 0;
        EACH(b, 6) r->cauchy[a] += back[a][b] * slopes[ROW[b]][COLUMN[b]] * S[b];
    }
    if (!tangent) return;
    EACH(a, 6) EACH(b, 6) EACH(c, 6) half[a][c] += into[a][b] * r->dS_dE[b][c];
    EACH(a, 6) EACH(b, 6) {
        const int i = ROW[a], j = COLUMN[a];
        EACH(c, 6) moduli[a][b] += half[a][c] * into[b][c];
        moduli[a][b] *= slopes[i][j] * slopes[ROW[b]][COLUMN[b]];
        EACH(k, 3) {
            const double paired = (COMPONENT[k][j] == b) * S[COMPONENT[i][k]]
                                  + (COMPONENT[i][k] == b) * S[COMPONENT[k][j]];
            if (paired) moduli[a][b] += (b < 3 ? 1 : 0.5) * paired * bend_between(s->values, slopes, i, j, k);
        }
    }
    memset(half, 0, sizeof half), memset(r->jaumann, 0, sizeof r->jaumann);
    EACH(a, 6) EACH(b, 6) EACH(c, 6) half[a][c] += back[a][b] * moduli[b][c];
    EACH(a, 6) EACH(b, 6) EACH(c, 6) r->jaumann[a][b] += half[a][c] * back[b][c];
}

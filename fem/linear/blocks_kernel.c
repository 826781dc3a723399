/* The sparse matrices of blocks.py. The loader defines B, the number of values at a node.
 *
 * U has a B x B block for each pair of neighbours i <= j, row by row. The matrix is U + U^T, plus
 * W - W^T if it has a skew part W. The pattern of W is that of U, but some of its rows may be empty.
 * A function with a `sign` works on U for 1, and on W for -1.
 */
typedef struct { int64_t rows; const int64_t *starts; const int32_t *columns; } graph;
typedef double block[B][B];

#define ALONG(g, i, k) for (int64_t k = (g)->starts[i]; k < (g)->starts[(i) + 1]; k++)

INLINE int64_t find(const graph *g, int64_t row, int32_t column)
{
    int64_t place = g->starts[row];
    for (int64_t left = g->starts[row + 1] - place; left > 1; left -= left / 2)
        place += g->columns[place + left / 2] <= column ? left / 2 : 0;
    return place;
}

/* Add the first `nodes` nodes of each matrix of K, [cells][size][size]. The sign of U may be 0 if
 * those are symmetric. */
void add_cells(const graph *g, block *U, int64_t sign, int64_t cells, int64_t nodes, int64_t size,
               const int32_t *numbers, const double *K)
{
    int64_t places[2][nodes * nodes];
    LOOP(c, cells + 1) {
        /* Each cell's blocks are fetched from memory while those of the one before are added. */
        int64_t *found = places[c % 2], *place = places[1 - c % 2];
        const int32_t *next = numbers + c * nodes, *own = next - nodes;
        LOOP(first, nodes) LOOP(second, first + 1) {
            if (c < cells) {
                const int32_t i = next[first], j = next[second], row = i < j ? i : j;
                *found = g->starts[row] < g->starts[row + 1] ? find(g, row, i < j ? j : i) : -1;
                EACH(end, 2) __builtin_prefetch(&U[*found][end * (B - 1)][end * (B - 1)], 1);
                found++;
            }
            const int64_t at = c ? *place++ : -1;
            if (at < 0) continue;
            const int64_t a = own[first] < own[second] ? first : second, b = first + second - a;
            const double *cell = K + (c - 1) * size * size, share = a == b ? 0.5 : 1;
            const double *ab = cell + B * (a * size + b), *ba = cell + B * (b * size + a);
            if (!sign) EACH(i, B) EACH(k, B) U[at][i][k] += share * ab[i * size + k];
            else EACH(i, B) EACH(k, B) U[at][i][k] += share / 2 * (ab[i * size + k] + sign * ba[k * size + i]);
        }
    }
}

/* The same for their forces, [cells][size]. */
void add_forces(double (*restrict sums)[B], int64_t cells, int64_t nodes, int64_t size,
                const int32_t *numbers, const double *forces)
{
    LOOP(c, cells) LOOP(a, nodes) EACH(i, B) sums[numbers[c * nodes + a]][i] += forces[c * size + B * a + i];
}

/* The reverse: the values of their nodes. */
void take_values(const double (*restrict values)[B], int64_t cells, int64_t nodes, int64_t size,
                 const int32_t *numbers, double *restrict taken)
{
    LOOP(c, cells) LOOP(a, nodes) EACH(i, B) taken[c * size + B * a + i] = values[numbers[c * nodes + a]][i];
}

/* Add a v^T + v b^T on each row of `groups`, whose entries have B values of each of the three. */
void add_outer(const graph *g, block *U, int64_t sign, const graph *groups, const double (*a)[B],
               const double (*b)[B], const double (*v)[B])
{
    LOOP(group, groups->rows) ALONG(groups, group, m) {
        int64_t place = g->starts[groups->columns[m]];
        for (int64_t n = m; n < groups->starts[group + 1]; n++) {
            while (g->columns[place] != groups->columns[n]) place++;
            const double share = m == n ? 0.25 : 0.5;
            EACH(i, B) EACH(k, B)
                U[place][i][k] += share * ((a[m][i] + sign * b[m][i]) * v[n][k] + v[m][i] * (sign * a[n][k] + b[n][k]));
        }
    }
}

/* y += (U + sign U^T) x */
void multiply(const graph *g, const block *U, int64_t sign, const double (*restrict x)[B],
              double (*restrict y)[B])
{
    LOOP(i, g->rows) {
        double own[B], sum[B] = {0};
        EACH(r, B) own[r] = sign * x[i][r];
        ALONG(g, i, k) {
            const int32_t j = g->columns[k];
            __builtin_prefetch(U + k + 32);
            EACH(r, B) {
                double forward = U[k][r][0] * x[j][0], back = U[k][0][r] * own[0];
                EACH(c, B - 1) forward += U[k][r][c + 1] * x[j][c + 1], back += U[k][c + 1][r] * own[c + 1];
                sum[r] += forward, y[j][r] += back;
            }
        }
        EACH(r, B) y[i][r] += sum[r];
    }
}

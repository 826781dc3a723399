/* The passage between two levels of multigrid.py, after smoother_kernel.c. The loader defines C, the
 * number of values at a coarse node, and COARSE_WIDE, to which they are padded.
 */
typedef float coarse __attribute__((vector_size(4 * COARSE_WIDE), aligned(4)));

/* result += P^T (load - y), over the first n rows. */
void restrict_residual(const graph *p, const float (*P)[B][C], int64_t n, const fine *load,
                       const fine *y, coarse *result)
{
    LOOP(i, n) {
        const fine residual = load[i] - y[i];
        ALONG(p, i, k) {
            coarse sum = result[p->columns[k]];
            EACH(r, B) sum += *(const coarse *)P[k][r] * residual[r];
            result[p->columns[k]] = sum;
        }
    }
}

/* x += P change, in the first n rows. */
void prolong(const graph *p, const float (*P)[B][C], int64_t n, const coarse *change, fine *x)
{
    LOOP(i, n) {
        coarse sums[B] = {0};
        ALONG(p, i, k) EACH(r, B) sums[r] += *(const coarse *)P[k][r] * change[p->columns[k]];
        EACH(r, B) x[i][r] += total((const float *)(sums + r), C);
    }
}

/* A row of C doubles is worked on in PARTS vectors, whose spare lanes run into the next row. */
enum { PART = VECTOR_BYTES / 8 < COARSE_WIDE ? VECTOR_BYTES / 8 : COARSE_WIDE, PARTS = (C + PART - 1) / PART };
typedef double part __attribute__((vector_size(8 * PART), aligned(8)));
typedef float rough_part __attribute__((vector_size(4 * PART), aligned(4)));
typedef part wide[B][PARTS];

INLINE void widen(const float narrow[B][C], wide result)
{
    EACH(r, B) EACH(c, PARTS) result[r][c] = __builtin_convertvector(((const rough_part *)narrow[r])[c], part);
}

/* sum += left^T right. It reads a little past the end of `sum`. */
INLINE void add_product(const wide left, const wide right, double sum[C][C])
{
    part rows[C][PARTS];
    EACH(r, C) EACH(c, PARTS) {
        rows[r][c] = ((const part *)sum[r])[c];
        EACH(s, B) rows[r][c] += ((const double *)left[s])[r] * right[s][c];
    }
    EACH(r, C) memcpy(sum[r], rows[r], r < C - 1 ? sizeof rows[r] : sizeof sum[r]);
}

/* V += P^T U P, with the blocks below the diagonal turned into those above it.
 * For each coarse node, `slots` has -1, `found` has room, and `UP` has zeros. */
void galerkin(const graph *g, const block *U, const graph *p, const float (*P)[B][C],
              const graph *h, double (*V)[C][C], int32_t *slots, int32_t *found, wide *restrict UP)
{
    LOOP(i, g->rows) {
        int count = 0;
        wide moved;
        if (p->starts[i] < p->starts[i + 1]) ALONG(g, i, k) ALONG(p, g->columns[k], m) {
            int32_t *slot = slots + p->columns[m];
            if (*slot < 0) found[*slot = count++] = p->columns[m];
            widen(P[m], moved);
            EACH(r, B) EACH(c, PARTS) EACH(s, B) UP[*slot][r][c] += U[k][r][s] * moved[s][c];
        }
        ALONG(p, i, m) {
            widen(P[m], moved);
            LOOP(n, count) {
                const int32_t I = p->columns[m], J = found[n];
                const int64_t place = find(h, I <= J ? I : J, I <= J ? J : I);
                add_product(I <= J ? moved : UP[n], I <= J ? UP[n] : moved, V[place]);
            }
        }
        LOOP(n, count) {
            slots[found[n]] = -1;
            EACH(r, B) EACH(c, PARTS) UP[n][r][c] = (part){0};
        }
    }
}

/* forces += (U + U^T) R, in the pattern p. Each row of R has one block, in the column `groups`, or
 * none if that is negative. */
void rigid_forces(const graph *g, const block *U, const int32_t *groups, const double (*R)[B][C],
                  const graph *p, double (*restrict forces)[B][C])
{
    LOOP(i, g->rows) ALONG(g, i, k) EACH(turned, 2) {
        const int64_t row = turned ? g->columns[k] : i, moved = turned ? i : g->columns[k];
        if (groups[moved] < 0) continue;
        double(*sum)[C] = forces[find(p, row, groups[moved])];
        EACH(r, B) EACH(s, B) EACH(c, C) sum[r][c] += (turned ? U[k][s][r] : U[k][r][s]) * R[moved][s][c];
    }
}

/* A node whose neighbours are all free takes them, and then each that is left joins a neighbour.
 * `groups` starts with -1 for the nodes that are to be grouped, and less for the others. */
void aggregate(const graph *g, int32_t *groups, int32_t *joined)
{
    int32_t count = 0;
    LOOP(i, g->rows) {
        int is_free = groups[i] == -1;
        ALONG(g, i, k) is_free &= groups[g->columns[k]] < 0;
        if (!is_free) continue;
        ALONG(g, i, k) if (groups[g->columns[k]] == -1) groups[g->columns[k]] = count;
        groups[i] = count++;
    }
    LOOP(i, g->rows) {
        joined[i] = groups[i];
        ALONG(g, i, k) if (joined[i] == -1 && groups[g->columns[k]] >= 0) joined[i] = groups[g->columns[k]];
    }
}

/* The stiffness of the cells of enhanced_kernel.c. */

typedef struct {
    cells c;
    real A[POINTS][81], stretched[POINTS][STRETCHED], moduli[POINTS][MODULI];
    real MB[POINTS][ENTRIES][LOG_SIZE], R[REDUCED][REDUCED], half[REDUCED][SIZE], K[SIZE][SIZE];
    /* The derivative of each point's v, and the column and the row of its stiffness. */
    real dv[REDUCED][POINTS], column[REDUCED][POINTS], row[REDUCED][POINTS];
} workspace;

size_t workspace_bytes(void) { return sizeof(workspace); }

static void volume_slopes(workspace *restrict w)
{
    real local[V], trace[POINTS][LOG_SIZE];
    LOOP(q, POINTS) trace_slopes(&w->c, q, local), spread(w->c.s, q, local, 1, trace[q]);
    LOOP(q, POINTS) {
        LOOP(r, LOG_SIZE) {
            real sum = {0};
            EACH(p, POINTS) sum += w->c.s->projection[q][p] * trace[p][r];
            w->dv[r][q] = sum;
        }
        w->dv[LOG_SIZE][q] = ALL(1.0);
    }
}

/* The rows of R for G, and the stiffness between a point's δ and the amplitudes. */
static void add_point(workspace *restrict w, int q)
{
    const cells *c = &w->c;
    real M[LOCAL][LOCAL], column[REDUCED], row[REDUCED];
    stiffness_of(c->G, c->L[q], c->factors[q], w->stretched[q], w->moduli[q], M[0]);
    LOOP(e, ENTRIES) {
        real *sum = w->R[DIM * COLUMN[e] + COMPONENT(e)];
        spread(c->s, q, M[e], 1, row);
        EACH(h, AMPLITUDES) EACH(i, DIM) sum[DIM * h + i] += row[DIM * h + i];
    }
    LOOP(e, ENTRIES) spread(c->s, q, M[ENTRIES + e], 1, w->MB[q][e]);
    spread(c->s, q, M[V], 1, row), spread(c->s, q, (real *)M + V, LOCAL, column);
    row[LOG_SIZE] = column[LOG_SIZE] = ALL(0.0);
    LOOP(r, REDUCED) w->row[r][q] = row[r], w->column[r][q] = column[r] + M[V][V] * w->dv[r][q];
}

/* The other rows, from all points at once. If R is symmetric, they start at its diagonal. */
static void sum_points(workspace *restrict w)
{
    EACH(k, AMPLITUDES) if (!SYMMETRIC || k >= 3) for (int r = DIM * k; r < DIM * (k + 1); r++) {
        real sum[AMPLITUDES - 3][DIM] = {0};
        LOOP(q, POINTS) EACH(e, ENTRIES) EACH(h, AMPLITUDES - 3) if (!SYMMETRIC || 3 + h <= k)
            sum[h][COMPONENT(e)] += w->c.s->slope[q][h][COLUMN[e]] * w->MB[q][e][r];
        EACH(h, AMPLITUDES - 3) if (!SYMMETRIC || 3 + h <= k) EACH(i, DIM) w->R[DIM * (3 + h) + i][r] = sum[h][i];
    }
    LOOP(r, REDUCED) w->R[r][LOG_SIZE] = w->R[LOG_SIZE][r] = ALL(0.0);
}

static void add_volumes(workspace *restrict w)
{
    LOOP(r, REDUCED) {
        real column[POINTS], dv[POINTS];
        EACH(q, POINTS) column[q] = w->column[r][q], dv[q] = w->dv[r][q];
        for (int k = SYMMETRIC * r; k < REDUCED; k++) {
            real sum = w->R[r][k], more = {0};
            EACH(q, POINTS) sum += column[q] * w->dv[k][q], more += dv[q] * w->row[k][q];
            w->R[r][k] = sum + more;
            if (SYMMETRIC) w->R[k][r] = sum + more;
        }
    }
    w->R[LOG_SIZE][LOG_SIZE] -= w->c.on_size;
}

/* The second derivative of the cell's size, times the pressure. It is symmetric. */
static void add_pressure(workspace *restrict w)
{
    const cells *c = &w->c;
    LOOP(a, NODES) {
        real mixed[POINTS][DIM][DIM][3] = {0};
        LOOP(q, POINTS) EACH(e, ENTRIES) {
            const real factor = c->on_size / c->size * c->s->volume[q] * c->s->gradients[q][COLUMN[e]][a];
            EACH(g, ENTRIES) if (ROW[e] != ROW[g] && COLUMN[e] != COLUMN[g]) {
                const real part = factor * c->F[q][3 - ROW[e] - ROW[g]][3 - COLUMN[e] - COLUMN[g]];
                const int is_even = (NEXT(ROW[e]) == ROW[g]) == (NEXT(COLUMN[e]) == COLUMN[g]);
                if (DIM == 2 || ROW[e] < ROW[g])
                    mixed[q][COMPONENT(e)][COMPONENT(g)][COLUMN[g]] += is_even ? part : -part;
            }
        }
        LOOP(b, a + 1) {
            real sum[DIM][DIM] = {0};
            LOOP(q, POINTS) EACH(i, DIM) EACH(k, DIM) if (DIM == 2 || i < k) EACH(L, 3)
                sum[i][k] += mixed[q][i][k][L] * c->s->gradients[q][L][b];
            EACH(i, DIM) EACH(k, DIM) {
                /* In space, a block is skew. */
                const real part = DIM == 2 || i < k ? sum[i][k] : -sum[k][i];
                w->K[DIM * a + i][DIM * b + k] += part;
                if (a != b) w->K[DIM * b + k][DIM * a + i] += part;
            }
        }
    }
}

/* P and A are given, or else come from `m`. With `left`, the modes are condensed, and K is only that
 * of the nodes. */
void stiffness(void *memory, CELLS, const double *P, const double *A, double *K, condensed *left, CALLED)
{
    workspace *w = memory;
    cells *c = &w->c;
    for (int64_t first = 0; first < n; first += LANES) {
        real dsize[NODES][DIM], (*rows)[SIZE] = w->K;
        START(c);
        if (!m) GET(c->P, P);
        else if (!respond(c, first, n, w->A[0], 0, 0, AS_CALLED)) return;
        kinetics(c), growth(c, dsize);
        volume_slopes(w);
        memset(w->R, 0, 3 * DIM * sizeof *w->R);
        LOOP(q, POINTS) stretched_of(c->G, c->L[q], c->factors[q], c->P[q], w->stretched[q]);
        LOOP(q, POINTS) {
            if (!m) load(w->A[0], 81, A + 81 * (POINTS * first + q), 81 * POINTS, n - first);
            moduli_of(c->G, c->L[q], c->factors[q], c->P[q], w->A[m ? q : 0], w->stretched[q], w->moduli[q]);
        }
        LOOP(q, POINTS) {
            /* A batch's matrices do not fit in the nearer caches. */
            LOOP(i, OUTER * OUTER * LANES / POINTS / 8) __builtin_prefetch(K + OUTER * OUTER * (first + q * LANES / POINTS) + 8 * i, 1, 2);
            add_point(w, q);
        }
        sum_points(w), add_volumes(w);
        LOOP(r, REDUCED) to_nodes(c->s, dsize, w->R[r], 1, w->half[r], 1, 0);
        LOOP(k, SIZE)
            to_nodes(c->s, dsize, (real *)w->half + k, SIZE, (real *)rows + k, SIZE, SYMMETRIC * k / DIM);
        if (SYMMETRIC) LOOP(r, SIZE) LOOP(k, r) rows[k][r] = rows[r][k];
        add_pressure(w);
        if (left) condense(rows), keep_condensed(rows, left + first, n - first);
        const int size = left ? OUTER : SIZE;
        LOOP(r, size) store(K + size * (size * first + r), size, rows[r], size * size, n - first);
    }
}

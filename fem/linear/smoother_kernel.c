/* The sweeps of smoother.py, after blocks_kernel.c. The loader defines WIDE, to which the values of
 * a node are padded. Each row of U starts with its diagonal block, which is symmetric.
 *
 * The rows of a block are loaded as whole vectors, whose spare lanes run into the next row. They meet
 * the zeros that pad a solution, or land in a load's padding.
 */
typedef float fine __attribute__((vector_size(4 * WIDE), aligned(4)));
typedef float rough[B][B];

INLINE float total(const float *lanes, int count)
{
    float sum = lanes[0];
    EACH(c, count - 1) sum += lanes[c + 1];
    return sum;
}

/* sum + A^T x, where the rows of A start so many numbers apart. */
INLINE fine plus(fine sum, const void *A, int apart, fine x)
{
    EACH(r, B) sum += *(const fine *)((const float *)A + r * apart) * x[r];
    return sum;
}

/* The sum of U[k] x[column], for k from `first` up to `end`. They are read in the sweep's
 * direction, 1 or -1. */
INLINE fine gathered(const graph *g, const rough *U, int64_t first, int64_t end, const fine *x, int direction)
{
    fine sums[B] = {0}, result = {0};
    LOOP(n, end - first) {
        const int64_t k = direction > 0 ? first + n : end - 1 - n;
        __builtin_prefetch(U + k + 64 * direction);
        EACH(r, B) sums[r] += *(const fine *)U[k][r] * x[g->columns[k]];
    }
    EACH(r, B) result[r] = total((const float *)(sums + r), B);
    return result;
}

/* y[column] += U[k]^T own, for the same k. */
INLINE void scatter(const graph *g, const rough *U, int64_t first, int64_t end, fine own, fine *restrict y)
{
    for (int64_t k = first; k < end; k++) y[g->columns[k]] = plus(y[g->columns[k]], U[k], B, own);
}

/* y += (U + U^T) x, for any pattern that has nothing before the row `first`. */
void rough_multiply(const graph *g, const rough *U, int64_t first, const fine *restrict x, fine *restrict y)
{
    for (int64_t i = first; i < g->rows; i++) {
        y[i] += gathered(g, U, g->starts[i], g->starts[i + 1], x, 1);
        scatter(g, U, g->starts[i], g->starts[i + 1], x[i], y);
    }
}

void divide(int64_t n, const fine (*inverse)[B], const fine *load, fine *x)
{
    LOOP(i, n) x[i] = plus((fine){0}, inverse[i], WIDE, load[i]);
}

/* Back through the first n rows. y must be the forces of x, and gains U's share of the step's. */
void sweep_back(const graph *g, const rough *U, int64_t n, const fine (*inverse)[B], const fine *load,
                fine *restrict x, fine *restrict y, fine *restrict steps)
{
    for (int64_t i = n - 1; i >= 0; i--) {
        const int64_t own = g->starts[i], end = g->starts[i + 1];
        const fine forces = y[i] + gathered(g, U, own + 1, end, steps, -1);
        const fine step = steps[i] = plus((fine){0}, inverse[i], WIDE, load[i] - forces);
        x[i] += step, y[i] = plus(forces, U[own], B, 2 * step);
        scatter(g, U, own + 1, end, step, y);
    }
}

/* On through them. y must be the forces of x without U's share, and is overwritten. */
void sweep_on(const graph *g, const rough *U, int64_t n, const fine (*inverse)[B], const fine *load,
              fine *restrict x, fine *restrict y)
{
    LOOP(i, n) {
        const int64_t own = g->starts[i], end = g->starts[i + 1];
        const fine forces = plus(gathered(g, U, own + 1, end, x, 1), U[own], B, 2 * x[i]);
        x[i] = plus(x[i], inverse[i], WIDE, load[i] - forces - y[i]);
        scatter(g, U, own + 1, end, x[i], y);
    }
}

/* Adds cell matrices to a sparse one that has a dim × dim block for each pair of neighbours.
 *
 * A node's rows lie one after another, and each runs through all its blocks, as PETSc takes them.
 */
#include <stdint.h>

#define EACH(i, n) _Pragma("GCC unroll 3") for (int i = 0; i < (n); i++)
#define LOOP(i, n) for (int64_t i = 0; i < (n); i++)

static inline void add_block(int dim, double *to, int64_t wide, const double *from, int64_t size)
{
    EACH(i, dim) EACH(k, dim) to[i * wide + k] += from[i * size + k];
}

/* `rows` and `own_columns` are [cells][nodes]. `columns` ascend within each span of `starts`. */
void scatter(int64_t cells, int64_t nodes, int64_t dim, const int64_t *rows,
             const int64_t *own_columns, const double *K, const int64_t *starts,
             const int64_t *columns, double *values)
{
    const int64_t size = dim * nodes;
    LOOP(cell, cells) LOOP(a, nodes) {
        const int64_t *own = own_columns + cell * nodes, row = rows[cell * nodes + a];
        const int64_t start = starts[row], count = starts[row + 1] - start;
        const double *from = K + (cell * size + dim * a) * size;
        LOOP(b, nodes) {
            int64_t place = 0;
            for (int64_t left = count; left > 1; left -= left / 2)
                place += columns[start + place + left / 2] <= own[b] ? left / 2 : 0;
            double *to = values + dim * (dim * start + place);
            if (dim == 3) add_block(3, to, 3 * count, from + 3 * b, size);
            else add_block(2, to, 2 * count, from + 2 * b, size);
        }
    }
}

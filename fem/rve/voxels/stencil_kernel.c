/* Products with the stencil of voxel_stiffness.c, or with a rough copy that is half as large.
 *
 * In that copy, five words of 32 bits hold a block: nine integers of 16 bits, and the upper half of
 * their factor. A word's upper integer is read together with the lower, as its last digits.
 */
typedef uint32_t words __attribute__((vector_size(WIDE * 4)));
typedef int32_t integers __attribute__((vector_size(WIDE * 4)));
enum { WORDS = 5, HALF = ~0xffff };

size_t rough_words(void) { return WORDS; }

#if SINGLE
void roughen(int64_t blocks, const wide (*K)[9], words (*rough)[WORDS])
{
    for (; blocks--; K++, rough++) {
        integers size = {0};
        EACH(m, 9) {
            const integers own = (integers)(*K)[m] & INT32_MAX, more = own > size;
            size = own & more | size & ~more;
            __builtin_prefetch(K[8] + m, 0, 0);
        }
        const words factor = (words)((wide)size * 0x1.04p-31f + 1e-30f) & HALF;
        const wide inverse = 1 / (wide)factor;
        words n[9];
        EACH(m, 9) n[m] = (words)CONVERT(integers, (*K)[m] * inverse) + 0x8000;
        EACH(m, 4) (*rough)[m] = (n[2 * m + 1] - (n[2 * m] >> 16)) & HALF | n[2 * m] >> 16;
        (*rough)[4] = factor | n[8] >> 16;
    }
}
#endif

/* One of the blocks, and its factor. */
INLINE wide fetch(const void *stencil, int rough, int64_t block, int streamed, wide K[9])
{
    const int size = rough ? WORDS : 9;
    const wide *from = (const wide *)stencil + size * block;
    /* A stencil that cannot stay in the cache should not push the solver's vectors out of it. */
    if (streamed) EACH(m, size) __builtin_prefetch(from + size * OFFSETS + m, 0, 0);
    else EACH(m, size) __builtin_prefetch(from + size * OFFSETS + m);
#if SINGLE
    if (rough) {
        EACH(m, 9) K[m] = CONVERT(wide, (integers)((words)from[m / 2] << (m % 2 ? 0 : 16)));
        return (wide)((words)from[4] & HALF);
    }
#endif
    EACH(m, 9) K[m] = from[m];
    return (wide){0} + 1;
}

/* A plane of a field, as [3][3][padded]: moved by -1, 0 and 1 along z, and with one more row at each
 * end of y. The neighbours of a block of nodes are then consecutive too. */
INLINE void shift(int64_t ny, int64_t nz, int64_t padded, const REAL *plane, REAL *restrict to)
{
    LOOP(k, 3) {
        const REAL *from = plane + k * ny * nz;
        REAL *before = to + k * padded, *at = before + 3 * padded, *after = at + 3 * padded;
        SIMD LOOP(n, ny * nz) before[nz + n + 1] = at[nz + n] = after[nz + n - 1] = from[n];
        LOOP(y, ny) before[(y + 1) * nz] = from[(y + 1) * nz - 1], after[(y + 2) * nz - 1] = from[y * nz];
        EACH(dz, 3) {
            REAL *rows = before + 3 * dz * padded;
            memcpy(rows, rows + ny * nz, nz * sizeof *rows), memcpy(rows + (ny + 1) * nz, rows + nz, nz * sizeof *rows);
        }
    }
}

/* The transpose of that. It leaves zeros. */
INLINE void fold(int64_t ny, int64_t nz, int64_t padded, REAL *from, REAL *restrict plane)
{
    LOOP(k, 3) {
        REAL *to = plane + k * ny * nz;
        REAL *before = from + k * padded, *at = before + 3 * padded, *after = at + 3 * padded;
        EACH(dz, 3) {
            REAL *rows = before + 3 * dz * padded;
            LOOP(z, nz) rows[ny * nz + z] += rows[z], rows[nz + z] += rows[(ny + 1) * nz + z];
        }
        for (int64_t n = nz; n <= ny * nz; n += nz)
            at[n + nz - 1] += before[n], at[n] += after[n + nz - 1], before[n] = after[n + nz - 1] = 0;
        before[(ny + 1) * nz] = after[nz - 1] = 0;
        SIMD LOOP(n, ny * nz) to[n] = before[nz + n + 1] + at[nz + n] + after[nz + n - 1];
    }
    memset(from, 0, 9 * padded * sizeof *from);
}

INLINE void multiply_by(const grid *g, const void *stencil, int rough, const REAL *w, const double *H, REAL *room,
                        REAL *forces, double *moments)
{
    const int64_t ny = g->ny, nz = g->nz, area = ny * nz, padded = area + 2 * nz + WIDE;
    const int streamed = g->planes * area * (rough ? WORDS : 9) * OFFSETS * sizeof(REAL) > 24e6;
    int64_t first = -FIRST;
    REAL affine[27][3];
    LOOP(o, 27) EACH(k, 3)
        affine[o][k] = H[3 * k] * (o / 9 - 1) * g->spacing[0]
                       + H[3 * k + 1] * (o / 3 % 3 - 1) * g->spacing[1]
                       + H[3 * k + 2] * (o % 3 - 1) * g->spacing[2];
    shift(ny, nz, padded, w, room + 9 * padded);
    LOOP(x, g->planes + 1) {
        REAL *moved[3], *pushed[3];
        EACH(dx, 3) moved[dx] = room + (x + dx) % 3 * 9 * padded, pushed[dx] = room + (3 + (x + dx) % 2) * 9 * padded;
        if (x < g->planes) shift(ny, nz, padded, w + 3 * area * (x + 1), moved[2]);
        wide moment[3][3] = {0};
#define NEAR(field, dx, dy, dz, k) (*(unaligned *)(field[dx] + (3 * (dz) + (k)) * padded + (dy) * nz + n))
        for (int64_t n = 0; n < area; n += WIDE, first += OFFSETS) {
            wide force[3] = {0}, own[3];
            EACH(k, 3) own[k] = NEAR(moved, 1, 1, 1, k);
            for (int dx = SYMMETRIC || x == 0; dx < 3 - (x == g->planes); dx++) LOOP(dy, 3) {
                wide line[3] = {0};
                EACH(dz, 3) {
                    const int o = 9 * dx + 3 * dy + dz;
                    if (o < FIRST || o == 13) continue;
                    wide K[9], d[3], u[3];
                    const wide factor = fetch(stencil, rough, first + o, streamed, K);
                    EACH(k, 3) d[k] = factor * (NEAR(moved, dx, dy, dz, k) - own[k] + affine[o][k]);
                    if (moments) EACH(k, 3) u[k] = factor * own[k];
                    EACH(i, 3) {
                        wide f = K[3 * i] * d[0] + K[3 * i + 1] * d[1] + K[3 * i + 2] * d[2];
                        force[i] += f;
                        if (SYMMETRIC) NEAR(pushed, dx, dy, dz, i) -= K[i] * d[0] + K[3 + i] * d[1] + K[6 + i] * d[2];
                        if (!moments) continue;
                        EACH(k, 3) if (!SYMMETRIC) f += K[3 * i + k] * u[k];
                        else if (k != i) f += (K[3 * i + k] - K[3 * k + i]) * u[k];
                        line[i] += f;
                        if (dz != 1) moment[i][2] += dz ? -f : f;
                    }
                }
                if (moments) EACH(i, 3) moment[i][0] += (REAL)(1 - dx) * line[i], moment[i][1] += (REAL)(1 - dy) * line[i];
            }
            EACH(i, 3) NEAR(pushed, 1, 1, 1, i) += force[i];
        }
        fold(ny, nz, padded, pushed[1], forces + 3 * area * x);
        if (moments) EACH(i, 3) EACH(J, 3) LOOP(l, WIDE) moments[3 * i + J] += moment[i][J][l] * g->spacing[J];
    }
}

/* The stencil times the displacement w + H X. Any `moments` gain the forces conjugate to H, but for a
 * part that depends on H alone.
 *
 * `room` is for five shifted planes: three of w, and two of the forces, which start as zeros. */
void multiply(const grid *g, const void *stencil, int64_t rough, const REAL *w, const double *H, REAL *room,
              REAL *forces, double *restrict moments)
{
    if (!(SINGLE && SYMMETRIC && rough)) multiply_by(g, stencil, 0, w, H, room, forces, moments);
    else if (moments) multiply_by(g, stencil, 1, w, H, room, forces, moments);
    else multiply_by(g, stencil, 1, w, H, room, forces, 0);
}

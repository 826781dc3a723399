/* The loops of transform.py. The loader defines REAL. */
enum { WIDE = VECTOR_BYTES / sizeof(REAL), ROWS = 8 };

size_t lanes(void) { return WIDE; }

/* A row of many matrices: where it is in the first, and the bytes from each to the next. */
typedef struct { char *start; int64_t step; } rows;

/* The last tile of a row or a column overlaps its neighbour. */
#define MULTIPLY(width)                                                                            \
    for (int64_t next = 0; next < n; next += width) for (int64_t i = 0; i < m; i += ROWS) {        \
        typedef REAL part __attribute__((vector_size(width * sizeof(REAL)), aligned(sizeof(REAL)))); \
        const int64_t j = next + width < n ? next : n - width;                                     \
        int64_t row[ROWS];                                                                         \
        part sum[ROWS] = {0};                                                                      \
        EACH(r, ROWS) row[r] = i + r < m ? i + r : m - 1;                                          \
        LOOP(l, k) EACH(r, ROWS) sum[r] += A[row[r] * k + l] * *(const part *)(B_ROW(l) + j);      \
        EACH(r, ROWS) *(part *)(C_ROW(row[r]) + j) = sum[r];                                       \
    }
#define PRODUCT if (n >= WIDE) MULTIPLY(WIDE) else if (n >= WIDE / 2) MULTIPLY(WIDE / 2) else MULTIPLY(1)

/* C = A B, [m][n], with B of [k][n]. BLAS is several times slower on so small a k. */
void product(int64_t m, int64_t k, int64_t n, const REAL *A, const REAL *B, REAL *restrict C)
{
#define B_ROW(l) (B + (l) * n)
#define C_ROW(i) (C + (i) * n)
    PRODUCT
#undef B_ROW
#undef C_ROW
}

/* The same for each of `count` matrices B and C, whose rows may be anywhere. */
void products(int64_t count, int64_t m, int64_t k, int64_t n, const REAL *A, const rows *B, const rows *C)
{
    const REAL *from[k];
    LOOP(c, count) {
        LOOP(l, k) from[l] = (const REAL *)(B[l].start + c * B[l].step);
#define B_ROW(l) from[l]
#define C_ROW(i) (REAL *)(C[i].start + c * C[i].step)
        PRODUCT
    }
}

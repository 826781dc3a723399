/* The product with the symbol in fourier.py. The loader defines REAL. */

/* One wave's part of `apply`. */
INLINE void at_wave(const REAL *restrict symbol, int64_t n, int64_t half, REAL *restrict spectrum)
{
#define AT(px, i, py, c) spectrum[(px) * half + 2 * (2 * (i) + (py)) * n + (c)]
    REAL sum[2][3][2][2];
    EACH(px, 2) EACH(i, 3) EACH(py, 2) EACH(c, 2) sum[px][i][py][c] = 0;
    EACH(a, 2) EACH(b, 2) {
        const REAL sx = 1 - 2 * a, sy = 1 - 2 * b;
        REAL wave[3][2];
        EACH(k, 3) EACH(c, 2)
            wave[k][c] = AT(0, k, 0, c) - sx * sy * AT(1, k, 1, c)
                         + (2 * c - 1) * (sx * AT(1, k, 0, 1 - c) + sy * AT(0, k, 1, 1 - c));
        EACH(i, 3) EACH(c, 2) {
            const REAL *row = symbol + (18 * a + 9 * b + 3 * i) * n;
            const REAL part = row[0] * wave[0][c] + row[n] * wave[1][c] + row[2 * n] * wave[2][c];
            sum[0][i][0][c] += part, sum[1][i][1][c] -= sx * sy * part;
            sum[1][i][0][1 - c] += (2 * c - 1) * sx * part, sum[0][i][1][1 - c] += (2 * c - 1) * sy * part;
        }
    }
    EACH(px, 2) EACH(i, 3) EACH(py, 2) EACH(c, 2) AT(px, i, py, c) = sum[px][i][py][c] / 4;
}

/* Multiply a complex spectrum, [2][hx][3][2][n], by the symbol, [hx][2][2][3][3][n]. The spectrum's
 * pairs are the real and imaginary parts along x and y, and the symbol's are those waves' signs. */
void apply(int64_t hx, int64_t n, const REAL *symbol, REAL *spectrum)
{
    LOOP(x, hx) SIMD LOOP(l, n) at_wave(symbol + 36 * n * x + l, n, 12 * n * hx, spectrum + 12 * n * x + 2 * l);
}

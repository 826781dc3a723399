/* Symmetric tensors have the components 11, 22, 33, 12, 13, 23. */
static const int ROW[6] = {0, 1, 2, 0, 0, 1}, COLUMN[6] = {0, 1, 2, 1, 2, 2};
static const int COMPONENT[3][3] = { {0, 3, 4}, {3, 1, 5}, {4, 5, 2} };

{% include "finite.h" %}

INLINE lanes determinant(lanes F[3][3])
{
    return F[0][0] * (F[1][1] * F[2][2] - F[1][2] * F[2][1])
           + F[0][1] * (F[1][2] * F[2][0] - F[1][0] * F[2][2])
           + F[0][2] * (F[1][0] * F[2][1] - F[1][1] * F[2][0]);
}

/* From the displacement gradient, which keeps the digits of a small strain. */
INLINE void green_strain(lanes F[3][3], lanes *strain)
{
    lanes H[3][3];
    UNROLLED(i, 3) UNROLLED(j, 3) H[i][j] = F[i][j] - (double)(i == j);
    UNROLLED(c, 6) {
        const int i = ROW[c], j = COLUMN[c];
        const lanes square = H[0][i] * H[0][j] + H[1][i] * H[1][j] + H[2][i] * H[2][j];
        strain[c] = 0.5 * (H[i][j] + H[j][i] + square);
    }
}

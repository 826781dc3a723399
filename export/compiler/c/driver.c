/* Whole paths under mixed control, as material/driving/mixed_control.py takes each step in Python.
 * material/data/control.py explains the coordinates u. */
{% import "lu.c" as lu %}
#include <stddef.h>
#include <stdint.h>
#include <string.h>

{% include "scalar.h" %}
{% include "tensors.h" %}

typedef void kernel(void *frame, const double *table, ptrdiff_t n, const double *F,
                    const double *state, const double *given, double *S, double *P, double *dP_dF,
                    double *new_state, double *scalars, uint8_t *converged);
typedef double matrix[3][3];
#define ENTRIES(a) (&(a)[0][0])

enum { WIDTH = {{ width }}, {% for one in measures %}{{ one.name }} = {{ one.value }}, {% endfor %}};

typedef struct {
    int logarithmic, measure, count, free[9];
    const double *target;
    matrix u;
    double last[9];
} point;

/* F = exp u by its series and, if asked for, the derivative of that along the symmetric part of P. */
static void exponential(const matrix u, const matrix P, matrix F, matrix slope)
{
    matrix e, d, term = { {0} }, dterm = { {0} };
    EACH(i, 3) EACH(j, 3) {
        e[i][j] = i <= j ? u[i][j] : u[j][i], F[i][j] = term[i][j] = i == j;
        d[i][j] = P ? (P[i][j] + P[j][i]) / 2 : 0, slope[i][j] = 0;
    }
    for (double n = 1, size = 1; n < 80 && size > 1e-36; n++) {
        matrix next = { {0} }, dnext = { {0} };
        size = 0;
        EACH(i, 3) EACH(j, 3) {
            size += term[i][j] * term[i][j];
            EACH(k, 3) {
                next[i][j] += term[i][k] * e[k][j] / n;
                dnext[i][j] += (dterm[i][k] * e[k][j] + term[i][k] * d[k][j]) / n;
            }
        }
        EACH(i, 3) EACH(j, 3)
            F[i][j] += term[i][j] = next[i][j], slope[i][j] += dterm[i][j] = dnext[i][j];
    }
}

static void deformation(const point *p, const matrix u, matrix F)
{
    matrix unused;
    if (p->logarithmic) exponential(u, 0, F, unused);
    else memcpy(F, u, sizeof(matrix));
}

/* The stress T in the point's own measure. */
static void stated(const point *p, const matrix u, matrix F, const matrix P, matrix T)
{
    matrix unused;
    const double over_J = 1 / determinant(F);
    if (p->measure == CONJUGATE) exponential(u, P, unused, T);
    else EACH(i, 3) EACH(j, 3) {
        T[i][j] = p->measure == NOMINAL ? P[i][j] : 0;
        if (p->measure == TRUE) EACH(k, 3) T[i][j] += over_J * P[i][k] * F[j][k];
        if (p->measure == SECOND) EACH(k, 3) {
            const int a = (k + 1) % 3, b = (k + 2) % 3, c = (i + 1) % 3, d = (i + 2) % 3;
            T[i][j] += over_J * (F[a][c] * F[b][d] - F[a][d] * F[b][c]) * P[k][j];
        }
    }
}

static void move(const point *p, matrix u, int entry, double by)
{
    if (entry % 4 == 0 && !p->logarithmic) ENTRIES(u)[entry] *= exp(by);
    else ENTRIES(u)[entry] += by;
}

static double log_volume(point *p)
{
    return p->logarithmic ? p->u[0][0] + p->u[1][1] + p->u[2][2] : log(fabs(determinant(p->u)));
}

static void first_guess(point *p, const uint8_t *is_free, const double *strain)
{
    const double before = log_volume(p);
    p->count = 0;
    EACH(k, 9) {
        if (is_free[k]) p->last[p->count] = 0, p->free[p->count++] = k;
        else ENTRIES(p->u)[k] = strain[k];
    }
    const double swelling = log_volume(p) - before;
    EACH(i, 3) if (is_free[4 * i]) move(p, p->u, 4 * i, -swelling / (is_free[0] + is_free[4] + is_free[8]));
}

/* Take Newton's move, unless it is negligible. Returns its size, which is not finite if it failed. */
static double newton_move(point *p, matrix F, const matrix P, const double *dP_dF, int iteration)
{
    const int n = p->count;
    double a[81], x[9], square = 0, along = 0, last = 0;
    matrix T, u, near, nearP, nearT;
    stated(p, p->u, F, P, T);
    EACH(j, n) {
        memcpy(u, p->u, sizeof u), memcpy(nearP, P, sizeof nearP);
        move(p, u, p->free[j], {{ limits.DIFFERENCE }});
        deformation(p, u, near);
        EACH(k, 9) if (ENTRIES(near)[k] != ENTRIES(F)[k])
            EACH(i, 9) ENTRIES(nearP)[i] += dP_dF[9 * i + k] * (ENTRIES(near)[k] - ENTRIES(F)[k]);
        stated(p, u, near, nearP, nearT);
        EACH(i, n) a[9 * i + j] = (ENTRIES(nearT)[p->free[i]] - ENTRIES(T)[p->free[i]]) / {{ limits.DIFFERENCE }};
        x[j] = p->target[p->free[j]] - ENTRIES(T)[p->free[j]];
    }
    EACH(k, n) {
        {{ lu.eliminate("double", "a", "n", 9, "EACH") | indent(8) }}
    }
    {{ lu.substitute("a", "n", 9, "EACH", 1) | indent(4) }}
    EACH(i, n) square += x[i] * x[i], along += x[i] * p->last[i], last += p->last[i] * p->last[i];
    const double size = sqrt(square);
    const double room = along < 0 && iteration > {{ limits.PATIENCE }} ? sqrt(last) / 2 : {{ limits.LONGEST_MOVE }};
    if (size >= {{ limits.TOLERANCE }})
        EACH(i, n) move(p, p->u, p->free[i], p->last[i] = x[i] * room / fmax(size, room));
    return size;
}

/* Up to WIDTH paths, the longest first. Path p has the rows rows[start[p]] to
 * rows[start[p + 1] - 1]. `old_states` may be null. Returns 0 as soon as a step fails. */
int follow(kernel *update, void *frame, const double *table, ptrdiff_t size, ptrdiff_t inputs,
           ptrdiff_t paths, const ptrdiff_t *start, const ptrdiff_t *rows, const double *all_given,
           const uint8_t *logarithmic, const int64_t *measure, const uint8_t *is_free,
           const double *strain, const double *stress, double *all_u, double *all_F, double *all_S,
           double *all_scalars, double *old_states)
{
    point points[WIDTH] = { {0} };
    matrix F[WIDTH], S[WIDTH], P[WIDTH];
    double dP_dF[WIDTH][81], given[WIDTH * inputs], scalars[3 * WIDTH];
    double state[WIDTH * size], new_state[WIDTH * size];
    uint8_t converged[WIDTH];
    memset(state, 0, sizeof state);
    EACH(p, paths) EACH(i, 3) points[p].u[i][i] = !logarithmic[rows[start[p]]];

    for (ptrdiff_t step = 0;; step++) {
        while (paths && start[paths - 1] + step >= start[paths]) paths--;
        if (!paths) return 1;
        EACH(p, paths) {
            const ptrdiff_t row = rows[start[p] + step];
            points[p].logarithmic = logarithmic[row], points[p].measure = (int)measure[row];
            points[p].target = stress + 9 * row;
            EACH(i, inputs) given[inputs * p + i] = all_given[inputs * row + i];
            first_guess(points + p, is_free + 9 * row, strain + 9 * row);
        }
        for (int iteration = 0, busy = 1; busy; iteration++) {
            if (iteration == {{ limits.ITERATIONS }}) return 0;
            EACH(p, paths) deformation(points + p, points[p].u, F[p]);
            update(frame, table, paths, **F, state, given, **S, **P, *dP_dF, new_state, scalars, converged);
            busy = 0;
            EACH(p, paths) {
                const double length = newton_move(points + p, F[p], P[p], dP_dF[p], iteration);
                if (!converged[p] || !isfinite(length)) return 0;
                busy |= length >= {{ limits.TOLERANCE }};
            }
        }
        EACH(p, paths) {
            const ptrdiff_t row = rows[start[p] + step];
            memcpy(all_u + 9 * row, points[p].u, sizeof(matrix));
            memcpy(all_F + 9 * row, F[p], sizeof(matrix));
            memcpy(all_S + 9 * row, S[p], sizeof(matrix));
            EACH(i, 3) all_scalars[3 * row + i] = scalars[i * paths + p];
            if (old_states) memcpy(old_states + size * row, state + size * p, size * sizeof *state);
        }
        memcpy(state, new_state, paths * size * sizeof *state);
    }
}

/* Whole paths of uniaxial stress, as material/driving/replay.py follows them in Python. */
{% import "lu.c" as lu %}
#include <stddef.h>
#include <stdint.h>
#include <string.h>

{% include "scalar.h" %}

typedef void kernel(void *frame, const double *table, ptrdiff_t n, const double *F,
                    const double *state, const double *dt, double *S, double *P, double *dP_dF,
                    double *new_state, double *scalars, uint8_t *converged);

enum { UNKNOWNS = {{ free | length }}, WIDTH = {{ width }} };
static const int FREE[UNKNOWNS] = { {{ free | join(", ") }} };

/* Newton's move x of the free entries of F. Returns its norm, which is not finite if it failed. */
static double newton_move(const double *P, const double *dP_dF, double *x)
{
    double a[UNKNOWNS * UNKNOWNS], square = 0;
    EACH(i, UNKNOWNS) {
        EACH(j, UNKNOWNS) a[i * UNKNOWNS + j] = dP_dF[9 * FREE[i] + FREE[j]];
        x[i] = P[FREE[i]];
    }
    EACH(k, UNKNOWNS) {
        {{ lu.eliminate("double", "a", "UNKNOWNS", "UNKNOWNS", "EACH") | indent(8) }}
    }
    {{ lu.substitute("a", "UNKNOWNS", "UNKNOWNS", "EACH", 1) | indent(4) }}
    EACH(i, UNKNOWNS) square += x[i] * x[i];
    return sqrt(square);
}

/* Up to WIDTH paths, the longest first. Path p has the rows rows[start[p]] to
 * rows[start[p + 1] - 1], and only their F11 is read. `old_states` may be null.
 * Returns 0 as soon as a step fails. */
int follow(kernel *update, void *frame, const double *table, ptrdiff_t size, ptrdiff_t paths,
         const ptrdiff_t *start, const ptrdiff_t *rows, const double *all_dt, double *all_F,
         double *all_S, double *all_scalars, double *old_states)
{
    double F[WIDTH][9] = { {0} }, S[WIDTH][9], P[WIDTH][9], dP_dF[WIDTH][81], dt[WIDTH];
    double state[WIDTH * size], new_state[WIDTH * size], scalars[3 * WIDTH];
    uint8_t converged[WIDTH];
    memset(state, 0, sizeof state);
    for (int p = 0; p < paths; p++) F[p][0] = F[p][4] = F[p][8] = 1;

    for (ptrdiff_t step = 0;; step++) {
        while (paths && start[paths - 1] + step >= start[paths]) paths--;
        if (!paths) return 1;
        for (int p = 0; p < paths; p++) {
            const ptrdiff_t row = rows[start[p] + step];
            const double narrowing = sqrt(F[p][0] / all_F[9 * row]);
            for (int i = 0; i < UNKNOWNS; i++) F[p][FREE[i]] *= narrowing;
            F[p][0] = all_F[9 * row], dt[p] = all_dt[row];
        }
        for (int iteration = 0, busy = 1; busy; iteration++) {
            if (iteration == {{ limits.ITERATIONS }}) return 0;
            update(frame, table, paths, *F, state, dt, *S, *P, *dP_dF, new_state, scalars, converged);
            busy = 0;
            for (int p = 0; p < paths; p++) {
                double move[UNKNOWNS];
                const double length = newton_move(P[p], dP_dF[p], move);
                if (!converged[p] || !isfinite(length)) return 0;
                if (length < {{ limits.TOLERANCE }}) continue;
                const double room = {{ limits.LONGEST_MOVE }} * fmin(F[p][0], fmin(F[p][4], F[p][8]));
                double share = room / fmax(length, room);
                if (iteration > {{ limits.PATIENCE }} && iteration % 2) share /= 2;
                for (int i = 0; i < UNKNOWNS; i++) F[p][FREE[i]] -= share * move[i];
                busy = 1;
            }
        }
        for (int p = 0; p < paths; p++) {
            const ptrdiff_t row = rows[start[p] + step];
            memcpy(all_F + 9 * row, F[p], sizeof F[p]);
            memcpy(all_S + 9 * row, S[p], sizeof S[p]);
            for (int i = 0; i < 3; i++) all_scalars[3 * row + i] = scalars[i * paths + p];
            if (old_states) memcpy(old_states + size * row, state + size * p, size * sizeof *state);
        }
        memcpy(state, new_state, paths * size * sizeof *state);
    }
}

/* A material update, vectorised across points: the local Newton solve and its exact derivative.
 * This is a template. codegen.py fills in the sizes and the stages.
 */
{% include "lanes.h" %}

enum {
    STATES = {{ states }},
    UNKNOWNS = {{ unknowns }},
    DERIVATIVES = {{ derivatives }},
    ROOM = UNKNOWNS + 1 /* an elastic law has no unknown, and C has no empty array */
};

/* All that is known about one block of points. The caller owns it, so calls are reentrant. */
typedef struct {
    lanes F[3][3], strain[6], state[STATES], dt[1];
    lanes unknown[ROOM], residual[ROOM], row[ROOM], factors[ROOM][ROOM];
    lanes stress[6], new_state[STATES], scalars[3];
    lanes seed[6 + STATES], multiplier[ROOM], derivative[DERIVATIVES];
    lanes kept[{{ kept }} + 1];
} frame;

size_t frame_bytes(void) { return sizeof(frame); }

{% for stage in stages %}
{% for body in stage.bodies %}
ROUTINE void {{ stage.name }}_{{ loop.index }}(frame *restrict f, const double *restrict w)
{
    {{ body | join("\n    ") }}
}

{% endfor %}
INLINE void {{ stage.name }}(frame *restrict f, const double *restrict w)
{
{% for body in stage.bodies %}
    {{ stage.name }}_{{ loop.index }}(f, w);
{% endfor %}
}

{% endfor %}
static const int ROW[6] = {0, 1, 2, 0, 0, 1}, COLUMN[6] = {0, 1, 2, 1, 2, 2};
static const int COMPONENT[3][3] = { {0, 3, 4}, {3, 1, 5}, {4, 5, 2} };

/* Spare lanes repeat the block's last point. */
ROUTINE void gather(lanes *to, const double *from, int size, ptrdiff_t stride, int count)
{
    const double *point[LANES];
    EACH(l, LANES) point[l] = from + (l < count ? l : count - 1) * stride;
    EACH(i, size) {
        lanes value;
#pragma GCC unroll 8
        EACH(l, LANES) value[l] = point[l][i];
        to[i] = value;
    }
}

ROUTINE void scatter(double *to, const lanes *from, int size, ptrdiff_t stride, int count, mask good)
{
    const double *values = (const double *)from;
    EACH(l, count) {
        double *point = to + l * stride;
        if (good[l])
            EACH(i, size) point[i] = values[i * LANES + l];
        else
            EACH(i, size) point[i] = 0.0;
    }
}

INLINE mask all_finite(const lanes *values, int size)
{
    lanes poison = {0};
    EACH(i, size) poison += values[i] - values[i];
    return poison == 0.0;
}

/* LU factors of the residual's Jacobian, with the pivots inverted. There is no pivoting: local
 * problems are close to the identity plus a convex part, and a breakdown ends in substeps. */
ROUTINE void factorise(frame *restrict f, const double *restrict w)
{
    linearise(f, w);
    EACH(i, UNKNOWNS) {
        EACH(j, UNKNOWNS) f->multiplier[j] = SPREAD((double)(i == j));
        jacobian_row(f, w);
        lanes *row = f->factors[i];
        EACH(j, UNKNOWNS) row[j] = f->row[j];
        EACH(k, i) {
            const lanes factor = row[k] *= f->factors[k][k];
            for (int j = k + 1; j < UNKNOWNS; j++) row[j] -= factor * f->factors[k][j];
        }
        row[i] = 1.0 / row[i];
    }
}

/* Newton with a backtracking line search. A finished lane stands still while the others go on,
 * so that no point's result depends on its neighbours. */
static mask solve(frame *restrict f, const double *restrict w, mask sound)
{
    lanes base[ROOM], move[ROOM], share = SPREAD(1.0), best = SPREAD(__builtin_inf());
    start(f, w);
    EACH(i, UNKNOWNS) base[i] = f->unknown[i], move[i] = SPREAD(0.0);
    for (int evaluations = 1;; evaluations++) {
        residual(f, w);
        lanes merit = {0};
        EACH(i, UNKNOWNS) merit += f->residual[i] * f->residual[i];
        const mask done = merit <= {{ tolerance }} * {{ tolerance }};
        if (evaluations == 1) sound &= is_finite(merit);
        const mask busy = sound & ~done;
        if (!any(busy) || evaluations == {{ max_evaluations }}) return sound & done;

        const mask better = merit < (1.0 - 1e-4 * share) * best;
        const mask accept = busy & is_finite(merit) & (better | (share <= {{ shortest_move }}));
        if (any(accept)) {
            lanes x[ROOM];
            factorise(f, w);
            EACH(i, UNKNOWNS) {
                x[i] = -f->residual[i];
                EACH(j, i) x[i] -= f->factors[i][j] * x[j];
            }
            for (int i = UNKNOWNS - 1; i >= 0; i--) {
                for (int j = i + 1; j < UNKNOWNS; j++) x[i] -= f->factors[i][j] * x[j];
                x[i] *= f->factors[i][i];
                move[i] = pick(accept, x[i], move[i]);
                base[i] = pick(accept, f->unknown[i], base[i]);
            }
            best = pick(accept, merit, best);
        }
        share = pick(accept, SPREAD(1.0), 0.5 * share);
        EACH(i, UNKNOWNS) f->unknown[i] = pick(busy, base[i] + share * move[i], f->unknown[i]);
    }
}

/* Load a block of points and take the step. Returns where it succeeded. */
static mask advance(frame *restrict f, const double *restrict w, const double *F,
                    const double *state, const double *dt, int count)
{
    gather(&f->F[0][0], F, 9, 9, count);
    gather(f->state, state, STATES, STATES, count);
    gather(f->dt, dt, 1, 1, count);
    lanes H[3][3], volume = {0};
    EACH(i, 3) EACH(j, 3) H[i][j] = f->F[i][j] - (double)(i == j);
    EACH(c, 6) {
        const int i = ROW[c], j = COLUMN[c];
        const lanes square = H[0][i] * H[0][j] + H[1][i] * H[1][j] + H[2][i] * H[2][j];
        f->strain[c] = 0.5 * (H[i][j] + H[j][i] + square);
    }
    EACH(j, 3) {
        const int k = (j + 1) % 3, l = (j + 2) % 3;
        volume += f->F[0][j] * (f->F[1][k] * f->F[2][l] - f->F[1][l] * f->F[2][k]);
    }
    const mask sound = (volume > 0.0) & all_finite(f->strain, 6) & all_finite(f->state, STATES);
    const mask solved = solve(f, w, sound);
    finish(f, w);
    return solved & all_finite(f->stress, 6) & all_finite(f->new_state, STATES)
           & all_finite(f->scalars, 3);
}

/* From f->seed to f->derivative, by the implicit function theorem: see derivatives.py. */
static void differentiate(frame *restrict f, const double *restrict w)
{
    lanes *x = f->multiplier;
    by_unknown(f, w);
    EACH(i, UNKNOWNS) {
        x[i] = -f->row[i];
        EACH(j, i) x[i] -= f->factors[j][i] * x[j];
        x[i] *= f->factors[i][i];
    }
    for (int i = UNKNOWNS - 1; i >= 0; i--)
        for (int j = i + 1; j < UNKNOWNS; j++) x[i] -= f->factors[j][i] * x[j];
    by_inputs(f, w);
}

{% if full %}
void pullback(frame *f, const double *w, ptrdiff_t n, const double *F, const double *state,
              const double *dt, ptrdiff_t directions, const double *seeds, ptrdiff_t seed_stride,
              double *result, uint8_t *converged)
{
    for (ptrdiff_t p = 0; p < n; p += LANES) {
        const int count = n - p < LANES ? (int)(n - p) : LANES;
        const mask good = advance(f, w, F + 9 * p, state + STATES * p, dt + p, count);
        factorise(f, w);
        prepare_adjoint(f, w);
        for (ptrdiff_t d = 0; d < directions; d++) {
            const double *seed = seeds + p * seed_stride + d * (6 + STATES);
            gather(f->seed, seed, 6 + STATES, seed_stride, count);
            differentiate(f, w);
            scatter(result + (p * directions + d) * DERIVATIVES, f->derivative, DERIVATIVES,
                    directions * DERIVATIVES, count, good);
        }
        EACH(l, count) converged[p + l] = good[l] != 0;
    }
}
{% else %}
/* dP_iJ/dF_kL = delta_ik S_JL + F_iM F_kN dS_MJ/dE_NL */
static void nominal_tangent(frame *restrict f, const double *restrict w, lanes A[3][3][3][3])
{
    lanes half[6][3][3];
    factorise(f, w);
    prepare_adjoint(f, w);
    EACH(c, 6) {
        EACH(d, 6) f->seed[d] = SPREAD((double)(c == d));
        differentiate(f, w);
        lanes *D = f->derivative;
        EACH(d, 3) D[3 + d] *= 0.5;
        EACH(k, 3) EACH(L, 3)
            half[c][k][L] = f->F[k][0] * D[COMPONENT[0][L]] + f->F[k][1] * D[COMPONENT[1][L]]
                            + f->F[k][2] * D[COMPONENT[2][L]];
    }
    EACH(i, 3) EACH(J, 3) {
        const int *c = COMPONENT[J];
        EACH(k, 3) EACH(L, 3)
            A[i][J][k][L] = f->F[i][0] * half[c[0]][k][L] + f->F[i][1] * half[c[1]][k][L]
                            + f->F[i][2] * half[c[2]][k][L];
        EACH(L, 3) A[i][J][i][L] += f->stress[c[L]];
    }
}

void update(frame *f, const double *w, ptrdiff_t n, const double *F, const double *state,
            const double *dt, double *S, double *P, double *dP_dF, double *new_state,
            double *scalars, uint8_t *converged)
{
    for (ptrdiff_t p = 0; p < n; p += LANES) {
        const int count = n - p < LANES ? (int)(n - p) : LANES;
        mask good = advance(f, w, F + 9 * p, state + STATES * p, dt + p, count);
        if (dP_dF) {
            lanes A[3][3][3][3];
            nominal_tangent(f, w, A);
            good &= all_finite(&A[0][0][0][0], 81);
            scatter(dP_dF + 81 * p, &A[0][0][0][0], 81, 81, count, good);
        }
        lanes second[3][3], first[3][3];
        EACH(i, 3) EACH(j, 3) second[i][j] = f->stress[COMPONENT[i][j]];
        EACH(i, 3) EACH(j, 3)
            first[i][j] = f->F[i][0] * second[0][j] + f->F[i][1] * second[1][j]
                          + f->F[i][2] * second[2][j];
        scatter(S + 9 * p, &second[0][0], 9, 9, count, good);
        scatter(P + 9 * p, &first[0][0], 9, 9, count, good);
        EACH(i, 3) scatter(scalars + i * n + p, f->scalars + i, 1, 1, count, good);
        EACH(i, STATES) f->new_state[i] = pick(good, f->new_state[i], f->state[i]);
        scatter(new_state + STATES * p, f->new_state, STATES, STATES, count, good | ~good);
        EACH(l, count) converged[p + l] = good[l] != 0;
    }
}
{% endif %}

/* The local Newton solve of one set of equations, and its exact derivative.
 * Each function works on WIDTH frames at once, so that one's arithmetic fills another's waits. */
{% from "macros.c" import run with context %}
{% import "lu.c" as lu %}
{% set each = "UNROLLED" if code.unknowns <= 9 else "EACH" %}
enum {
    WIDTH = {{ code.width }},
    STRAINS = {{ code.strains }},
    STATES = {{ code.states }},
    UNKNOWNS = {{ code.unknowns }},
    ROOM = UNKNOWNS ? UNKNOWNS : 1 /* an elastic law has no unknown, and C has no empty array */
};

/* All that is known about the points in hand. The caller owns it, so calls are reentrant. */
typedef struct {
    lanes F[3][3], strain[6], state[STATES], dt[1], external[{{ code.externals or 1 }}];
    lanes unknown[ROOM], residual[ROOM], factors[ROOM * ROOM];
    lanes stress[6], new_state[STATES], scalars[3];
    lanes by_strain[(6 + UNKNOWNS) * 6], by_unknown[6 * ROOM];
    lanes seed[6 + STATES{{ " + %d" % code.assembly.measures if code.assembly else "" }}], multiplier[ROOM], row[ROOM], derivative[{{ code.derivatives or 1 }}];
{% if code.assembly %}
{% set a, D = code.assembly, code.assembly.law.strains %}
{% set columns = a.shared + a.measures %}
    lanes measure[{{ a.measures }}], totals[{{ 2 + a.measures * (1 + a.measures) }}];
    lanes condition[{{ a.law.externals or 1 }}], x[{{ columns }}], force[{{ columns }}], matrix[{{ columns * columns }}];
{% set groups = "[GROUPS(%d)]" % a.points %}
    wide_lanes point_strain{{ groups }}[{{ D }}], point_stress{{ groups }}[{{ D }}];
    wide_lanes moduli{{ groups }}[{{ D * D }}], sums[{{ columns * (1 if a.radial else columns) }}];
{% if a.radial %}
    wide_lanes along[{{ columns + 3 }}]{{ groups }};
{% endif %}
    wide_lanes shift{{ groups }}[{{ a.law.unknowns }}], found{{ groups }}[{{ a.law.unknowns }}];
    {{ prefix }}point_frame point[{{ a.law.width if entry == "update" else a.points }}];
{% elif in_point %}
    lanes shift[ROOM]; /* from the guess to where the solve starts, and then to where it ends */
{% endif %}
    lanes kept[{{ code.kept or 1 }}];
} frame;

{% for stage in code.stages %}
{% for body in stage.bodies %}
ROUTINE void {{ prefix }}{{ stage.name }}_{{ loop.index }}(frame *restrict f, const double *restrict w)
{
    (void)f, (void)w;
    {{ body | join("\n    ") }}
}

{% endfor %}
{% endfor %}
/* LU factors of the residual's Jacobian, with the pivots inverted. There is no pivoting: local
 * problems are close to the identity plus a convex part, and a breakdown fails the step. */
{% if code.factorised %}
INLINE void factorise(frame *restrict f, const double *restrict w) { (void)f, (void)w; }
{% else %}
ROUTINE void factorise(frame *restrict f, const double *restrict w)
{
    {{ run("linearise") }}
{% if not code.whole_jacobian %}
    EACH(i, UNKNOWNS) {
        EACH(u, WIDTH) EACH(j, UNKNOWNS) f[u].multiplier[j] = SPREAD((double)(i == j));
        {{ run("jacobian_row") }}
        EACH(u, WIDTH) EACH(j, UNKNOWNS) f[u].factors[i * ROOM + j] = f[u].row[j];
    }
{% endif %}
    {{ each }}(k, UNKNOWNS) UNROLLED(u, WIDTH) {
        {{ lu.eliminate("lanes", "f[u].factors", "UNKNOWNS", "ROOM", each) | indent(8) }}
    }
}
{% endif %}

/* Divide x, which has this many columns, by one frame's Jacobian. */
INLINE void substitute(const frame *restrict f, lanes *restrict x, int columns)
{
    {{ lu.substitute("f->factors", "UNKNOWNS", "ROOM", each, "columns") | indent(4) }}
}

/* Newton with a backtracking line search. A finished lane stands still while the others go on,
 * so that no point's result depends on its neighbours. Returns where all frames were solved. */
static mask solve(frame *restrict f, const double *restrict w, mask sound, double tolerance)
{
    lanes base[WIDTH][ROOM], move[WIDTH][ROOM], share[WIDTH], best[WIDTH], merit[WIDTH];
{% if not code.paired %}
    {{ run("start") }}
{% endif %}
    UNROLLED(u, WIDTH) {
        share[u] = SPREAD(1.0), best[u] = SPREAD(1e300);
{% if in_point %}
        {{ each }}(i, UNKNOWNS) {
            const lanes guess = f[u].unknown[i];
            f[u].unknown[i] += f[u].shift[i], f[u].shift[i] = -guess;
        }
{% endif %}
        {{ each }}(i, UNKNOWNS) base[u][i] = f[u].unknown[i], move[u][i] = SPREAD(0.0);
    }
    for (int evaluations = 1;; evaluations++) {
        {{ run("residual") }}
        mask done = sound, solved[WIDTH];
        UNROLLED(u, WIDTH) {
            merit[u] = SPREAD(0.0);
            {{ each }}(i, UNKNOWNS) merit[u] += f[u].residual[i] * f[u].residual[i];
            if (evaluations == 1) sound &= is_finite(merit[u]);
            solved[u] = merit[u] <= tolerance * tolerance;
            done &= solved[u];
        }
        if (!any(sound & ~done) || evaluations == {{ max_evaluations }}) return done;

        factorise(f, w);
        UNROLLED(u, WIDTH) {
            const mask busy = sound & ~solved[u];
            const mask better = merit[u] < (1.0 - 1e-4 * share[u]) * best[u];
            const mask accept = is_finite(merit[u]) & (better | (share[u] <= {{ shortest_move }}));
            lanes x[ROOM], *z = f[u].unknown;
            {{ each }}(i, UNKNOWNS) x[i] = -f[u].residual[i];
            substitute(f + u, x, 1);
            best[u] = pick(accept, merit[u], best[u]);
            share[u] = pick(accept, SPREAD(1.0), 0.5 * share[u]);
            {{ each }}(i, UNKNOWNS) {
                move[u][i] = pick(accept, x[i], move[u][i]);
                base[u][i] = pick(accept, z[i], base[u][i]);
                z[i] = pick(busy, base[u][i] + share[u] * move[u][i], z[i]);
            }
        }
    }
}

/* Solve, and work out the results. Returns where they hold. */
INLINE mask settle(frame *restrict f, const double *restrict w, mask sound, double tolerance)
{
    mask good = solve(f, w, sound, tolerance);
{% if in_point %}
    UNROLLED(u, WIDTH) {{ each }}(i, UNKNOWNS) f[u].shift[i] += f[u].unknown[i];
{% endif %}
    {{ run("finish") }}
    UNROLLED(u, WIDTH)
        good &= all_finite(f[u].stress, STRAINS) & all_finite(f[u].new_state, STATES)
                & all_finite(f[u].scalars, 3);
    return good;
}

{% if code.derivatives %}
INLINE void prepare_sweeps(frame *restrict f, const double *restrict w)
{
    factorise(f, w);
    {{ run("prepare_adjoint") }}
}

/* From f->seed to f->derivative, by the implicit function theorem. */
static void sweep(frame *restrict f, const double *restrict w)
{
    {{ run("by_unknown") }}
    UNROLLED(u, WIDTH) {
        lanes *x = f[u].multiplier;
        EACH(i, UNKNOWNS) x[i] = -f[u].row[i];
        {{ lu.substitute_transposed("f[u].factors", "UNKNOWNS", "ROOM") | indent(8) }}
    }
    {{ run("by_inputs") }}
}

{% endif %}
{% if entry == "update" or in_point %}
/* After a step, the derivatives D of the stress by the strain's components: row by row, and then
 * frame by frame. */
INLINE void stiffness(frame *restrict f, const double *restrict w, lanes *restrict D)
{
{% if not code.slopes %}
    prepare_sweeps(f, w);
    EACH(c, STRAINS) {
        EACH(u, WIDTH) EACH(i, 6 + STATES) f[u].seed[i] = SPREAD((double)(i == c));
        sweep(f, w);
        EACH(u, WIDTH) EACH(d, STRAINS) D[(u * STRAINS + c) * STRAINS + d] = f[u].derivative[d];
    }
{% else %}
    factorise(f, w);
    {{ run("slopes") }}
    EACH(u, WIDTH) {
        lanes x[ROOM * STRAINS];
        {{ each }}(i, UNKNOWNS) UNROLLED(d, STRAINS)
            x[i * STRAINS + d] = f[u].by_strain[(STRAINS + i) * STRAINS + d];
        substitute(f + u, x, STRAINS);
        EACH(c, STRAINS) UNROLLED(d, STRAINS) {
            lanes sum = f[u].by_strain[c * STRAINS + d];
            {{ each }}(i, UNKNOWNS) sum -= f[u].by_unknown[c * ROOM + i] * x[i * STRAINS + d];
            D[(u * STRAINS + c) * STRAINS + d] = sum;
        }
    }
{% endif %}
}
{% endif %}

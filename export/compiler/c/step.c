/* One material's step, from the deformation gradient. */
{% from "macros.c" import enter, run with context %}
{% if code.copy %}
{% with code = code.copy, prefix = prefix ~ "copy_" %}
{% from "macros.c" import enter, leave with context %}
{{ enter() }}
{% include "solver.c" %}
{{ leave() }}
{% endwith %}
{% endif %}
{{ enter() }}
{% include "solver.c" %}

{% if code.copy %}
{% set one, size, states = prefix ~ "copy_", code.copy.strains, code.copy.states %}
/* Solve the copies from g on that fill their frames, and add them to the totals. Their table is w. */
static mask step_copies(frame *restrict f, const double *restrict w, int g, mask sound)
{
    {{ one }}frame *c = f->copy;
    UNROLLED(u, {{ one }}WIDTH) UNROLLED(i, {{ states }})
        c[u].state[i] = f->state[{{ code.copy_state }} + {{ states }} * (g + u) + i];
    sound = {{ one }}settle(c, w, sound);
    UNROLLED(u, {{ one }}WIDTH) {
        UNROLLED(i, {{ states }}) f->new_state[{{ code.copy_state }} + {{ states }} * (g + u) + i] = c[u].new_state[i];
        UNROLLED(i, {{ size }}) f->totals[i] += c[u].stress[i];
        UNROLLED(i, 2) f->totals[{{ size }} + i] += c[u].scalars[i];
    }
    return sound;
}

{% endif %}
/* Read f->F. Returns where a step can be taken. */
INLINE mask begin(frame *restrict f, const double *restrict w)
{
    green_strain(f->F, f->strain);
{% if code.copy %}
    {{ run("copy_strain") }}
    memset(f->totals, 0, sizeof f->totals);
    EACH(u, {{ one }}WIDTH) {
        EACH(i, {{ size }}) f->copy[u].strain[i] = f->copy_strain[i];
        f->copy[u].dt[0] = f->dt[0];
    }
{% else %}
    (void)w;
{% endif %}
    return (determinant(f->F) > 0.0) & all_finite(f->state, STATES) & all_finite(f->strain, 6){% if code.externals %}

           & all_finite(f->external, {{ code.externals }}){% endif %};
}

/* Take the step from f->state to f->F in the time f->dt. Returns where it succeeded.
 * `tangent` says that `differentiate` will follow. */
INLINE mask advance(frame *restrict f, const double *restrict w, int tangent)
{
    mask sound = begin(f, w);
{% if code.copy and entry == "update" %}
    for (int g = 0; g < {{ code.copies }}; g += {{ one }}WIDTH) {
        const double *table = w + {{ code.copy_table }} + {{ code.copy.coefficients | length }} * g;
        sound = step_copies(f, table, g, sound);
        if (tangent) {{ one }}stiffness(f->copy, table, f->totals + {{ size + 2 }});
    }
{% else %}
    (void)tangent;
{% endif %}
    return settle(f, w, sound);
}

{% if entry == "update" %}
/* After a step, the tensor components of dS/dE. Returns where they are finite. */
static mask differentiate(frame *restrict f, const double *restrict w, lanes D[6][6])
{
    lanes sums[36];
    EACH(i, 36) sums[i] = SPREAD(0.0);
    stiffness(f, w, sums);
    UNROLLED(c, 6) UNROLLED(d, 6) D[c][d] = sums[6 * c + d] * (d < 3 ? 1.0 : 0.5);
    return all_finite(sums, 36);
}
{% endif %}

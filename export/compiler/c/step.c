/* One material's step, from the deformation gradient. */
{% from "macros.c" import enter, run with context %}
{% set in_point = false %}
{% if code.assembly %}
{% with code = code.assembly.law, prefix = prefix ~ "point_", in_point = true %}
{% from "macros.c" import enter, leave with context %}
{{ enter() }}
{% filter widened(across) %}{% include "solver.c" %}{% endfilter %}
{{ leave() }}
{% endwith %}
{% endif %}
{{ enter() }}
{% include "solver.c" %}

{% if code.assembly %}
{% include "points.c" %}

{% endif %}
/* Read f->F, unless f->strain is given. Returns where a step can be taken. */
INLINE mask begin(frame *restrict f, const double *restrict w)
{
{% if given_strain is not defined %}
    green_strain(f->F, f->strain);
{% endif %}
    {{ run("measures") if code.assembly else "(void)w;" }}
    mask sound = all_finite(f->state, STATES) & all_finite(f->strain, 6);
{% if given_strain is not defined %}
    sound &= determinant(f->F) > 0.0;
{% endif %}
{% if code.externals %}
    sound &= all_finite(f->external, {{ code.externals }});
{% endif %}
    return sound;
}

/* Take the step from f->state to f->F in the time f->dt. Returns where it succeeded.
 * `tangent` says that `differentiate` will follow. */
INLINE mask advance(frame *restrict f, const double *restrict w, int tangent)
{
    mask sound = begin(f, w);
{% if code.assembly %}
    memset(f->shift, 0, sizeof f->shift);
    sound = solve_points(f, w, sound, tangent, 0, 0);
{% else %}
    (void)tangent;
{% endif %}
    return settle(f, w, sound, {{ tolerance }});
}

{% if entry == "update" %}
/* After a step, the tensor components of dS/dE. Returns where they are finite. */
static mask differentiate(frame *restrict f, const double *restrict w, lanes D[6][6])
{
    lanes slopes[36];
    stiffness(f, w, slopes);
    UNROLLED(c, 6) UNROLLED(d, 6) D[c][d] = slopes[6 * c + d] * (d < 3 ? 1.0 : 0.5);
    return all_finite(slopes, 36);
}
{% endif %}

/* One step of LANES points. D holds the tensor components of dS/dE, and `scalars` the energy, the
 * dissipation and the range ratio. */
typedef struct {
    lanes E[6], dt, inputs[DUHEM_MOST_INPUTS + 1], state[DUHEM_MOST_STATES];
    lanes S[6], D[6][6], new_state[DUHEM_MOST_STATES], scalars[3];
} block;
{% for material in materials %}
{% set kernel = material.across if across else material.batched %}
{% set code, prefix, entry, given_strain = kernel.code, "m%d_" % loop.index0, "update", true %}

/* ---- {{ material.name }} ---- */
static const double {{ prefix }}weights[] = {
{% for row in kernel.table | batch(4) %}
    {{ row | join(", ") }},
{% endfor %}
    0.0
};

{% include "step.c" %}

static mask {{ prefix }}step(block *restrict b, int tangent)
{
    frame f;
    memcpy(f.strain, b->E, sizeof f.strain);
    memcpy(f.state, b->state, sizeof f.state);
    f.dt[0] = b->dt;
    EACH(i, {{ code.externals }}) f.external[i] = b->inputs[i];
    mask good = advance(&f, {{ prefix }}weights, tangent);
    if (tangent) good &= differentiate(&f, {{ prefix }}weights, b->D);
    memcpy(b->new_state, f.new_state, sizeof f.new_state);
    memcpy(b->S, f.stress, sizeof b->S);
    memcpy(b->scalars, f.scalars, sizeof b->scalars);
    return good;
}

{% from "macros.c" import leave with context %}
{{ leave() }}
{% endfor %}

/* The state ends with these, counted from its end. */
enum { {% for name in totals %}{{ name }} = -{{ loop.revindex }}, {% endfor %}TOTALS = {{ totals | length }} };

typedef struct {
    const char *name;
    int variables, inputs;
    int temperature; /* where it is among the inputs, or -1 */
    int loss, start; /* where the loss of strength and the first temperature are in the state, or 0 */
    double usual_temperature, wave, plane_wave, shear;
    mask (*step)(block *, int);
} material;

static const material materials[DUHEM_MATERIALS] = {
{% for m in materials %}
    {"{{ m.name }}", DUHEM_STATES_{{ m.name }}, {{ m.inputs | length }}, {{ m.temperature }}, {{ m.loss }}, {{ m.start }},
     {{ m.usual_temperature }}, {{ m.moduli.wave }}, {{ m.moduli.plane_wave }}, {{ m.moduli.shear }}, m{{ loop.index0 }}_step},
{% endfor %}
};

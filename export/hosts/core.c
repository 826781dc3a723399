/* {{ mark }} It needs C99 and libm alone. See README.md. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

{% include "duhem.h" %}

{% set across = true %}
{% include "scalar.h" %}

{% include "tensors.h" %}
{% if materials | selectattr("code.assembly") | list %}

{% include "across.h" %}
{% endif %}
{% for material in materials %}
{% set code, prefix, entry = material.code, "m%d_" % loop.index0, "update" %}

/* ---- {{ material.name }} ---- */
static const double {{ prefix }}weights[] = {
{% for row in material.table | batch(4) %}
    {{ row | join(", ") }},
{% endfor %}
    0.0
};

{% include "step.c" %}

static int {{ prefix }}step(const double *F, double dt, const double *inputs, const double *state,
                   double *new_state, duhem_result *result)
{
    frame f;
    memcpy(f.F, F, sizeof f.F);
    memcpy(f.state, state, sizeof f.state);
    f.dt[0] = dt;
    EACH(i, {{ code.externals }}) f.external[i] = inputs[i];
    if (!advance(&f, {{ prefix }}weights, 1)
        || !differentiate(&f, {{ prefix }}weights, result->dS_dE))
        return 0;
    memcpy(new_state, f.new_state, sizeof f.new_state);
    memcpy(result->S, f.stress, sizeof f.stress);
    result->energy = f.scalars[0];
    result->dissipation = f.scalars[1];
    result->range_ratio = f.scalars[2];
    return 1;
}

{% from "macros.c" import leave with context %}
{{ leave() }}
{% endfor %}

/* ---- The plain interface ---- */
enum { MATERIALS = {{ materials | length }}, TOTALS = {{ totals }} };

static const struct {
    const char *name;
    int variables, inputs, loss; /* where the loss of strength is, or 0 */
    int (*step)(const double *, double, const double *, const double *, double *, duhem_result *);
} materials[MATERIALS] = {
{% for material in materials %}
    {"{{ material.name }}", DUHEM_STATES_{{ material.name }}, {{ material.inputs | length }}, {{ material.loss }}, m{{ loop.index0 }}_step},
{% endfor %}
};

int duhem_material(const char *name, int length)
{
    if (MATERIALS == 1) return 0;
    EACH(m, MATERIALS) {
        const char *own = materials[m].name;
        int i = 0;
        while (i < length && own[i] && own[i] == name[i] - 32 * ('a' <= name[i] && name[i] <= 'z'))
            i++;
        if (!own[i] && (i == length || name[i] == ' ' || !name[i])) return m;
    }
    return -1;
}

int duhem_state_size(int material) { return materials[material].variables; }

int duhem_input_size(int material) { return materials[material].inputs; }

double duhem_strength_loss(int material, const double *state)
{
    return materials[material].loss ? state[materials[material].loss] : 0;
}

int duhem_localisation(int material, const double *state, const double *new_state)
{
#ifdef DUHEM_PAST_LOCALISATION
    return (void)material, (void)state, (void)new_state, 0;
#else
    if (duhem_strength_loss(material, state) > DUHEM_LOCALISES) return 2;
    return duhem_strength_loss(material, new_state) > 2 * DUHEM_LOCALISES;
#endif
}

/* From the reference configuration's stress and moduli to the current one's. */
static void push_forward(double F[3][3], duhem_result *r)
{
    const double over_J = 1 / determinant(F);
    double push[6][6], half[6][6] = { {0} }, sigma[6] = {0};
    EACH(a, 6) EACH(b, 6) {
        const int i = ROW[a], j = COLUMN[a], A = ROW[b], B = COLUMN[b];
        push[a][b] = F[i][A] * F[j][B] + (A != B ? F[i][B] * F[j][A] : 0);
    }
    EACH(a, 6) EACH(b, 6) {
        sigma[a] += over_J * push[a][b] * r->S[b];
        EACH(c, 6) half[a][c] += over_J * push[a][b] * r->dS_dE[b][c];
    }
    EACH(a, 6) EACH(b, 6) {
        const int i = ROW[a], j = COLUMN[a], k = ROW[b], l = COLUMN[b];
        double sum = 0.5 * (sigma[COMPONENT[i][k]] * (j == l) + sigma[COMPONENT[i][l]] * (j == k)
                            + sigma[COMPONENT[j][l]] * (i == k) + sigma[COMPONENT[j][k]] * (i == l));
        EACH(c, 6) sum += half[a][c] * push[b][c];
        r->jaumann[a][b] = sum;
    }
    memcpy(r->cauchy, sigma, sizeof sigma);
}

int duhem_update(int material, const double F[9], double dt, const double *state, double *new_state,
                 duhem_result *result)
{
    if (materials[material].inputs) return 2;
    return duhem_update_with(material, F, dt, NULL, state, new_state, result);
}

int duhem_update_with(int material, const double F[9], double dt, const double *inputs,
                      const double *state, double *new_state, duhem_result *result)
{
    const int size = materials[material].variables;
    double next[DUHEM_MOST_STATES], gradient[3][3];
    duhem_result r;
    if (!is_finite(dt) || dt < 0 || !all_finite(F, 9) || !all_finite(state, size)) return 1;
    if (!materials[material].step(F, dt, inputs, state, next, &r)) return 1;
    memcpy(gradient, F, sizeof gradient);
    push_forward(gradient, &r);
    EACH(a, 6) if (!all_finite(r.jaumann[a], 6)) return 1;

    const double *so_far = state + size - TOTALS;
    double *totals = next + size - TOTALS;
    totals[0] = so_far[0] + r.dissipation;
    totals[1] = r.range_ratio > so_far[1] ? r.range_ratio : so_far[1];
    totals[2] = totals[1] > 1;
    memcpy(new_state, next, (size_t)size * sizeof *next);
    *result = r;
    return 0;
}

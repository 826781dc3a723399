{% include "core/core.c" %}

/* ---- MFront's generic interface. A symmetric tensor's shears have a factor of sqrt 2. ---- */
#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED
#endif

typedef struct {
    double *gradients, *forces, *density, *properties, *variables, *stored, *dissipated, *external;
} state_view;

typedef struct {
    char *message;
    double dt, *K, *rdt, *speed_of_sound;
    state_view start, end;
} data_view;

/* Where the components of a full tensor are in a matrix. */
static const int FULL[9] = {0, 4, 8, 1, 3, 2, 6, 5, 7};
#define MANDEL(c) ((c) < 3 ? 1 : 1.4142135623730951)

static int refuse(data_view *d, const char *cause)
{
    if (d->message) snprintf(d->message, 512, "duhem: %s", cause);
    *d->rdt = {{ cutback }};
    return -1;
}

/* The change of the stress that `kind` asks for, under the change dF. Kinds 0 and 3 are symmetric. */
static void stress_change(int kind, matrix F, const duhem_point *p, matrix dF, matrix change)
{
    const duhem_result *r = &p->result;
    matrix dS = { {0} }, half = { {0} };
    double dE[6] = {0}, swelling = 0;
    EACH(c, 6) EACH(k, 3) dE[c] += (F[k][ROW[c]] * dF[k][COLUMN[c]] + dF[k][ROW[c]] * F[k][COLUMN[c]]) * (c < 3 ? 0.5 : 1);
    EACH(i, 3) EACH(j, 3) EACH(c, 6) dS[i][j] += r->dS_dE[COMPONENT[i][j]][c] * dE[c];
    EACH(i, 3) EACH(j, 3) EACH(k, 3)
        half[i][j] += dF[i][k] * r->S[COMPONENT[k][j]] + (kind == 2 ? 1 : 0.5) * F[i][k] * dS[k][j];
    memcpy(change, half, sizeof half);
    if (kind == 2) return;
    EACH(i, 3) EACH(j, 3) {
        const int k = (i + 1) % 3, m = (i + 2) % 3, l = (j + 1) % 3, n = (j + 2) % 3;
        swelling += dF[i][j] * (F[k][l] * F[m][n] - F[k][n] * F[m][l]) / p->volume;
    }
    EACH(i, 3) EACH(j, 3) {
        change[i][j] = 0;
        EACH(k, 3) change[i][j] += half[i][k] * F[j][k] + F[i][k] * half[j][k];
        if (!kind) change[i][j] = change[i][j] / p->volume - swelling * r->cauchy[COMPONENT[i][j]];
    }
}

/* The tangent of this kind, by rows. A symmetric tensor has n components. */
static void write_tangent(data_view *d, int kind, int n, matrix F, matrix F0, const duhem_point *p)
{
    const int full = 2 * n - 3;
    EACH(b, full) {
        matrix dF = { {0} }, change;
        const int i = FULL[b] / 3, j = FULL[b] % 3;
        EACH(k, 3) dF[i][k] = kind == 3 ? F0[j][k] : k == j;
        stress_change(kind, F, p, dF, change);
        if (kind == 2) EACH(a, full) d->K[full * a + b] = change[FULL[a] / 3][FULL[a] % 3];
        else EACH(a, n) d->K[full * a + b] = MANDEL(a) * change[ROW[a]][COLUMN[a]];
    }
}

static int integrate(data_view *d, int m, int n, int plane, int small)
{
    const int sound = d->K[0] > 50, stress = small ? 0 : (int)(d->K[1] + 0.5), kind = small ? 1 : (int)(d->K[2] + 0.5);
    const double wanted = d->K[0] - 100 * sound;
    const int predicts = wanted < -0.25, elastic = fabs(wanted) > 0.25 && wanted < 3.5;
    const int size = materials[m].variables, full = 2 * n - 3;
    if (materials[m].inputs > (materials[m].temperature >= 0)) return refuse(d, "this material needs field variables.");
    if (stress > 2 || kind > 3) return refuse(d, "this measure of stress, or this tangent, is not known.");
    if (plane && !small && (kind == 0 || kind == 3) && fabs(wanted) > 0.25)
        return refuse(d, "in plane stress, ask for the tangent of a Piola-Kirchhoff stress.");

    duhem_request request = {m, small ? DUHEM_SMALL : DUHEM_GRADIENT, plane * DUHEM_PLANE_STRESS,
                             sound || fabs(wanted) > 0.25, predicts ? 0 : d->dt, {0} };
    double unused[DUHEM_MOST_STATES];
    matrix F = { {0} }, F0 = { {0} };
    const state_view *now = predicts ? &d->start : &d->end;
    if (small) EACH(c, n) F[ROW[c]][COLUMN[c]] = F[COLUMN[c]][ROW[c]] = now->gradients[c] / MANDEL(c);
    else EACH(c, full) F[FULL[c] / 3][FULL[c] % 3] = now->gradients[c], F0[FULL[c] / 3][FULL[c] % 3] = d->start.gradients[c];
    duhem_point p;
    memcpy(p.strain, F, sizeof F);
    p.temperature = p.start_temperature = 0;
    if (materials[m].temperature >= 0)
        p.start_temperature = DUHEM_ZERO + d->start.external[0], p.temperature = DUHEM_ZERO + now->external[0];
    p.state = d->start.variables, p.new_state = predicts ? unused : d->end.variables;
    const int status = duhem_update_points(&request, 1, &p);
    if (status == DUHEM_LOCALISING)
        return refuse(d, "the material has softened, so strain would localise. See README.md.");
    if (status == DUHEM_NO_TEMPERATURE) return refuse(d, "the temperature is not above absolute zero.");
    if (status >= DUHEM_FAILED) return refuse(d, "det F is not positive, or the material could not follow the step.");
    if (status) *d->rdt = {{ cutback }};

    duhem_result *r = &p.result;
    if (!predicts) {
        if (stress == 2) EACH(c, full) {
            d->end.forces[c] = 0;
            EACH(k, 3) d->end.forces[c] += F[FULL[c] / 3][k] * r->S[COMPONENT[k][FULL[c] % 3]];
        }
        else EACH(c, n) d->end.forces[c] = MANDEL(c) * (stress ? r->S[c] : r->cauchy[c]);
        if (d->end.stored) *d->end.stored = r->energy;
        if (d->end.dissipated) *d->end.dissipated = p.new_state[size + DISSIPATION];
    }
    if (sound) *d->speed_of_sound = sqrt(duhem_wave_modulus(&request, r) / *now->density);
    if (fabs(wanted) < 0.25) return !status;
    if (elastic && !predicts) {
        /* A step of no time from the new state is elastic. */
        request.dt = 0, p.state = p.new_state, p.new_state = unused;
        duhem_update_points(&request, 1, &p);
    }
    if (kind != 1) write_tangent(d, kind, n, F, F0, &p);
    else EACH(a, n) EACH(b, n) d->K[n * a + b] = MANDEL(a) * MANDEL(b) * (small ? r->jaumann : r->dS_dE)[a][b];
    return !status;
}
{% for material in materials %}
{% set number = loop.index0 %}
{% for B, small in ((material.name, 0), (material.name ~ "_SMALL_STRAIN", 1)) %}

/* ---- The behaviour {{ B }} ---- */
{% for name, components in hypotheses.items() %}
EXPORTED int {{ B }}_{{ name }}(data_view *d) { return integrate(d, {{ number }}, {{ components }}, {{ (name == "PlaneStress") | int }}, {{ small }}); }
{% endfor %}
{% set numbers = {
    "api_version": 1, "mfront_mkt": 1, "BehaviourType": 2 - small, "BehaviourKinematic": 3 - 2 * small,
    "SymmetryType": 0, "ElasticSymmetryType": 0, "nModellingHypotheses": hypotheses | length,
    "nGradients": 1, "nThermodynamicForces": 1, "nTangentOperatorBlocks": 2,
    "nInternalStateVariables": material.variables | length, "nMaterialProperties": 0,
    "nExternalStateVariables": 0, "TemperatureRemovedFromExternalStateVariables": 1, "nParameters": 0,
    "nInitializeFunctions": 0, "nPostProcessings": 0, "requiresStiffnessTensor": 0,
    "requiresThermalExpansionCoefficientTensor": 0, "ComputesInternalEnergy": 1,
    "ComputesDissipatedEnergy": 1,
} %}
{% for name, value in numbers.items() %}
EXPORTED unsigned short {{ B }}_{{ name }} = {{ value }};
{% endfor %}
{% set gradient = "Strain" if small else "DeformationGradient" %}
{% set names = {
    "ModellingHypotheses": hypotheses, "Gradients": [gradient], "ThermodynamicForces": ["Stress"],
    "TangentOperatorBlocks": ["Stress", gradient], "InternalStateVariables": material.variables,
    "MaterialProperties": [""], "ExternalStateVariables": [""], "Parameters": [""],
} %}
{% for name, values in names.items() %}
EXPORTED const char *{{ B }}_{{ name }}[] = {"{{ values | join('", "') }}"};
{% endfor %}
EXPORTED const char *{{ B }}_mfront_interface = "Generic";
EXPORTED int {{ B }}_GradientsTypes[] = { {{ 3 - 2 * small }} }, {{ B }}_ThermodynamicForcesTypes[] = {1};
EXPORTED int {{ B }}_InternalStateVariablesTypes[{{ material.variables | length }}] = {0};
EXPORTED int {{ B }}_ParametersTypes[] = {0}, {{ B }}_ExternalStateVariablesTypes[] = {0};
{% endfor %}
{% endfor %}

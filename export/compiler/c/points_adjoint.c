/* Reverse mode through the steps of an assembly. One sweep reuses the factors of its step. */
{% import "lu.c" as lu %}
{% set a, law = code.assembly, code.assembly.law %}
{% set D, columns = law.strains, a.shared + a.measures %}
{% set groups = "for (int g = 0; g < %d; g += %d)" % (a.points, law.width) %}
{% set table = "w + %d + %d * g" % (a.table, law.coefficients | length) %}
{% set shared_state = a.first_state + a.points * law.states %}
{% set shifts = a.points * law.unknowns %}
{% set parameters, others = law.derivatives - D - law.states, code.derivatives - 6 - a.measures %}

/* Take a step, and keep all that `pull_back` needs. */
static mask step_to_pull_back(frame *f, const double *w, double slack)
{
    const mask good = settle(f, w, solve_points(f, w, begin(f, w), 1, 1, slack), {{ tolerance }});
    shared_stiffness(f, w);
    {{ groups }} point_prepare_sweeps(f->point + g, {{ table }});
    prepare_sweeps(f, w);
    return good;
}

/* Sweep the points from g on. Their stress is weighed by B x, and their state by `on_state`. */
INLINE void sweep_points(frame *f, const double *w, int g, const lanes *x, int first,
                         const lanes *on_state)
{
    point_frame *c = f->point + g;
    UNROLLED(u, {{ law.width }}) {
        const lanes *own = on_state + {{ a.first_state }} + {{ law.states }} * (g + u);
        UNROLLED(i, {{ D }}) c[u].seed[i] = SPREAD(0.0);
        add_strain(map_of(w, g + u), x, first, {{ columns }}, c[u].seed);
        EACH(i, {{ law.states }}) c[u].seed[{{ D }} + i] = own[i];
    }
    point_sweep(c, {{ table }});
}

/* From `seeds` on the stress and the new state, to the `result` by the strain and the old state.
 * If there is a `gradient`, it gains the derivatives by the maps, the points' parameters and the
 * other weights, in that order. */
static void pull_back(frame *f, const double *w, const lanes *seeds, lanes *result, lanes *gradient)
{
    lanes x[{{ columns }}], on_x[{{ columns }}];
    EACH(i, 6) f->seed[i] = seeds[i];
    EACH(a, {{ a.measures }}) f->seed[6 + a] = SPREAD(0.0);
    sweep(f, w);
    EACH(a, {{ a.measures }}) x[{{ a.shared }} + a] = f->derivative[6 + a];
{% if a.shared %}
    /* The multipliers of the equilibrium take up what the seeds do to the shared unknowns. */
    EACH(a, {{ a.shared }}) on_x[a] = seeds[6 + {{ shared_state }} + a];
    {{ groups }} {
        sweep_points(f, w, g, x, {{ a.shared }}, seeds + 6);
        UNROLLED(u, {{ law.width }})
            add_force(map_of(w, g + u), f->point[g + u].derivative, 0, {{ a.shared }}, on_x);
    }
    EACH(a, {{ a.shared }}) x[a] = -on_x[a];
    {{ lu.substitute_transposed("f->matrix", a.shared, a.shared) | indent(4) }}
{% endif %}
    EACH(a, {{ columns }}) on_x[a] = SPREAD(0.0);
    EACH(i, STATES) result[6 + i] = SPREAD(0.0);
    {{ groups }} {
        sweep_points(f, w, g, x, 0, seeds + 6);
        for (int p = g; p < g + {{ law.width }}; p++) {
            const lanes *restrict by = f->point[p].derivative, *restrict stress = f->point[p].stress;
            add_force(map_of(w, p), by, {{ a.shared }}, {{ columns }}, on_x);
            EACH(i, {{ law.states }})
                result[6 + {{ a.first_state }} + {{ law.states }} * p + i] = by[{{ D }} + i];
            if (!gradient) continue;
            lanes *restrict map = gradient + {{ D * columns }} * p;
            lanes *restrict own = gradient + {{ D * columns * a.points }} + {{ parameters }} * p;
            EACH(a, {{ columns }}) UNROLLED(i, {{ D }})
                map[{{ D }} * a + i] += by[i] * f->x[a] + stress[i] * x[a];
            EACH(i, {{ parameters }}) own[i] += by[{{ D + law.states }} + i];
        }
    }
    EACH(a, {{ a.measures }}) f->seed[6 + a] = on_x[{{ a.shared }} + a];
    sweep(f, w);
    EACH(i, 6) result[i] = f->derivative[i] + seeds[6 + i];
    if (gradient) EACH(i, {{ others }})
        gradient[{{ (D * columns + parameters) * a.points }} + i] += f->derivative[{{ 6 + a.measures }} + i];
}

void pullback(frame *f, const double *w, ptrdiff_t n, const double *F, const double *state,
              const double *given, ptrdiff_t directions, const double *seeds, ptrdiff_t seed_stride,
              double *result, uint8_t *converged)
{
    enum { SIZE = 6 + STATES };
    lanes seed[SIZE], derivative[SIZE];
    for (ptrdiff_t p = 0; p < n; p += LANES) {
        const int count = n - p < LANES ? (int)(n - p) : LANES;
        take(f, F + 9 * p, state + STATES * p, given + GIVEN * p, count, 0);
        memset(f->shift, 0, sizeof f->shift);
        const mask good = step_to_pull_back(f, w, 0);
        for (ptrdiff_t d = 0; d < directions; d++) {
            gather(seed, seeds + p * seed_stride + d * SIZE, SIZE, seed_stride, count);
            pull_back(f, w, seed, derivative, 0);
            scatter(result + (p * directions + d) * SIZE, derivative, SIZE, directions * SIZE, count,
                    good);
        }
        EACH(l, count) converged[p + l] = AT(good, l) != 0;
    }
}

/* ---- Whole paths, with one in each lane. A step of `loading` is F and then what is given. ---- */

#define SLACK 1e-7 /* in training, where it saves an iteration */

INLINE void take_step(frame *f, const lanes *step)
{
    memcpy(f->F, step, sizeof f->F);
    f->dt[0] = step[9];
    EACH(i, GIVEN - 1) f->external[i] = step[10 + i];
}

static int step_on_path(frame *f, const double *w)
{
    return !any(settle(f, w, solve_points(f, w, begin(f, w), 0, 0, SLACK), {{ tolerance }}) == 0);
}

/* Fill in the `stress`, and the `states` at the start of each step. There the shared unknowns are
 * already those of its end. `guesses` holds those of the last weights, with the points' shifts, and
 * gets the new ones. Returns 0 if a step fails. */
int follow(frame *f, const double *w, ptrdiff_t steps, const lanes *loading, lanes *guesses,
           lanes *states, lanes *stress)
{
    lanes drift[{{ a.shared or 1 }}] = {0};
    memset(f->new_state, 0, sizeof f->new_state);
    for (ptrdiff_t t = 0; t < steps; t++) {
        lanes *guess = guesses + {{ a.shared + shifts }} * t;
        take_step(f, loading + (9 + GIVEN) * t);
        memcpy(f->state, f->new_state, sizeof f->state);
        EACH(a, {{ a.shared }}) f->state[{{ shared_state }} + a] = guess[a] + drift[a];
        memcpy(f->shift, guess + {{ a.shared }}, sizeof f->shift);
        if (!step_on_path(f, w)) {
            memset(f->shift, 0, sizeof f->shift);
            EACH(a, {{ a.shared }})
                f->state[{{ shared_state }} + a] =
                    t ? states[STATES * (t - 1) + {{ shared_state }} + a] : SPREAD(0.0);
            if (!step_on_path(f, w)) return 0;
        }
        EACH(a, {{ a.shared }}) drift[a] = f->x[a] - guess[a], f->state[{{ shared_state }} + a] = f->x[a];
        memcpy(guess + {{ a.shared }}, f->found, sizeof f->found);
        memcpy(states + STATES * t, f->state, sizeof f->state);
        memcpy(stress + 6 * t, f->stress, sizeof f->stress);
    }
    for (ptrdiff_t t = 0; t < steps; t++) EACH(a, {{ a.shared }})
        guesses[{{ a.shared + shifts }} * t + a] = states[STATES * t + {{ shared_state }} + a];
    return 1;
}

/* Under mixed control, n coordinates move so that their stresses stay as prescribed. Add to the seeds
 * what makes that move change nothing. Each has a row in `given`: the loss's derivative by it, and
 * then its part of the three arrays of `FreeCoordinates` in differentiable.py. */
static void free_coordinates(frame *f, const double *w, lanes *seeds, int n, const lanes *given)
{
    lanes unit[6 + STATES] = {0}, result[6 + STATES], a[81], x[9];
    const int size = 13 + n;
    EACH(c, n) {
        EACH(i, 6) unit[i] = given[size * c + 7 + i];
        pull_back(f, w, unit, result, 0);
        EACH(d, n) {
            a[9 * d + c] = given[size * c + 13 + d];
            EACH(i, 6) a[9 * d + c] += given[size * d + 1 + i] * result[i];
        }
    }
    pull_back(f, w, seeds, result, 0);
    EACH(d, n) {
        x[d] = -given[size * d];
        EACH(i, 6) x[d] -= given[size * d + 1 + i] * result[i];
    }
    EACH(k, n) {
        {{ lu.eliminate("lanes", "a", "n", 9, "EACH") | indent(8) }}
    }
    {{ lu.substitute("a", "n", 9, "EACH", 1) | indent(4) }}
    EACH(c, n) EACH(i, 6) seeds[i] += x[c] * given[size * c + 7 + i];
}

/* After `follow`, add the `gradient` of a loss whose derivatives by the stress are `on_stress`.
 * Each step has n free coordinates, with their rows in `given`. */
void backward(frame *f, const double *w, ptrdiff_t steps, const lanes *loading, const lanes *guesses,
              const lanes *states, const lanes *on_stress, ptrdiff_t n, const lanes *given,
              lanes *gradient)
{
    lanes seeds[6 + STATES], result[6 + STATES] = {0};
    for (ptrdiff_t t = steps - 1; t >= 0; t--) {
        take_step(f, loading + (9 + GIVEN) * t);
        memcpy(f->state, states + STATES * t, sizeof f->state);
        memcpy(f->shift, guesses + {{ a.shared + shifts }} * t + {{ a.shared }}, sizeof f->shift);
        step_to_pull_back(f, w, SLACK);
        memcpy(seeds, result, sizeof seeds);
        EACH(i, 6) seeds[i] = on_stress[6 * t + i];
        if (n) free_coordinates(f, w, seeds, (int)n, given + n * (13 + n) * t);
        pull_back(f, w, seeds, result, gradient);
    }
}

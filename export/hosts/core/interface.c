/* ---- The plain interface ---- */
#if defined(__ELF__) && defined(DUHEM_EXIT)
void DUHEM_EXIT(void) __attribute__((weak)); /* the host's own way out, which closes its files */
#define LEAVE() (DUHEM_EXIT ? DUHEM_EXIT() : (void)0, exit(EXIT_FAILURE))
#else
#define LEAVE() exit(EXIT_FAILURE)
#endif
#define STOP(...) (fprintf(stderr, "duhem: " __VA_ARGS__), LEAVE())

DUHEM_API int duhem_material(const char *name, int length)
{
    if (DUHEM_MATERIALS == 1) return 0;
    EACH(m, DUHEM_MATERIALS) {
        const char *own = materials[m].name;
        int i = 0;
        while (i < length && own[i] && own[i] == name[i] - 32 * ('a' <= name[i] && name[i] <= 'z'))
            i++;
        if (!own[i] && (i == length || name[i] == ' ' || !name[i])) return m;
    }
    return -1;
}

DUHEM_API int duhem_state_size(int m) { return materials[m].variables; }

DUHEM_API int duhem_input_size(int m) { return materials[m].inputs; }

DUHEM_API double duhem_transverse_shear(int m) { return materials[m].shear; }

DUHEM_API double duhem_strength_loss(int m, const double *state)
{
    return materials[m].loss ? state[materials[m].loss] : 0;
}

#ifdef DUHEM_PAST_LOCALISATION
#define MOST_LOSS 1e300
#else
#define MOST_LOSS DUHEM_LOCALISES
#endif

DUHEM_API int duhem_localisation(int m, const double *state, const double *new_state)
{
    if (duhem_strength_loss(m, state) > MOST_LOSS) return 2;
    return duhem_strength_loss(m, new_state) > 2 * MOST_LOSS;
}

DUHEM_API void duhem_stop(int status, int element)
{
    if (status == DUHEM_LOCALISING) STOP(DUHEM_LOCALISED, element);
    if (status == DUHEM_NO_TEMPERATURE)
        STOP("element %d is not above absolute zero, and its material depends on temperature. Give "
             "the deck one, in {{ temperature_unit }}.\n", element);
    if (status == DUHEM_NO_AXES)
        STOP("the constants of element %d are no axes. Give a material that is turned six: its x "
             "axis, and a direction in its x-y plane.\n", element);
    STOP("element %d has turned inside out, or its material could not follow the step, and the "
         "solver did not take a shorter one. Use shorter steps.\n", element);
}

/* Put a point into lane l. Returns its status so far. */
INLINE int take_point(task *t, int measure, const duhem_point *p, block *b, int l, lanes F[3][3],
                      spectrum *small)
{
    const material *m = t->m;
    double strain[9], green[3];
    (void)l; /* one lane needs no index */
    memcpy(strain, p->strain, sizeof strain);
    if (t->stress_free == DUHEM_PLANE_STRESS)
        strain[2] = strain[5] = strain[6] = strain[7] = 0, strain[8] = measure == DUHEM_GRADIENT;
    if (measure == DUHEM_SMALL) {
        *small = spectrum_of(strain);
        EACH(k, 3) green[k] = 0.5 * expm1(2 * small->values[k]);
    }
    EACH(i, 3) EACH(j, 3) AT(F[i][j], l) = measure == DUHEM_SMALL ? on_axes(small, green, i, j) : strain[3 * i + j];
    EACH(i, m->variables) AT(b->state[i], l) = p->state[i];
    EACH(i, m->inputs) AT(b->inputs[i], l) =
        i == m->temperature ? p->temperature : p->fields[i - (0 <= m->temperature && m->temperature < i)];
    if (p->state[m->variables + LEFT_RANGE] < 0) return DUHEM_WENT_ON;
    return m->temperature >= 0 && p->temperature <= 0 ? DUHEM_NO_TEMPERATURE : DUHEM_DONE;
}

/* A block of `count` points. Unless `watched`, softening gives no status. */
static void update_lanes(const duhem_request *request, task *t, int count, duhem_point *points, int watched)
{
    block b;
    lanes F[3][3], start = SPREAD(0.0), status = start, last[6], sigma[6], jaumann[6][6];
    spectrum small[LANES];
    const int finite = request->measure == DUHEM_GRADIENT, tangent = request->tangent;
    EACH(l, LANES) {
        const duhem_point *p = points + (l < count ? l : 0);
        AT(status, l) = take_point(t, request->measure, p, &b, l, F, small + l);
        AT(start, l) = p->start_temperature;
    }
    if (finite) green_strain(F, b.E);
    else if (request->measure == DUHEM_UNCHANGED) last_strain(t, &b, b.E);
    else EACH(c, 6) b.E[c] = F[ROW[c]][COLUMN[c]];
    b.dt = SPREAD(request->dt);
    mask good = (status == 0.0) & ((finite ? determinant(F) : volume_squared(b.E)) > 0.0);
    good = update_block(t, &b, tangent, start, good & all_finite(b.state, t->m->variables));

    const lanes volume = lanes_sqrt(volume_squared(b.E)), thickness = thickness_of(b.E);
    lanes thickening = SPREAD(0.0);
    if (t->stress_free) last_strain(t, &b, last), thickening = lanes_log(thickness / thickness_of(last));
    if (finite) {
        push_forward(F, volume, &b, sigma, tangent ? jaumann : NULL);
        if (tangent) EACH(a, 6) good &= all_finite(jaumann[a], 6);
        good &= all_finite(sigma, 6);
    }
    EACH(l, count) {
        duhem_point *p = points + l;
        duhem_result *r = &p->result;
        p->status = AT(good, l) ? DUHEM_DONE : AT(status, l) > 0 ? (int)AT(status, l) : DUHEM_FAILED;
        if (watched && duhem_strength_loss(request->material, p->state) > MOST_LOSS) p->status = DUHEM_LOCALISING;
        if (p->status) continue;
        EACH(i, t->m->variables) p->new_state[i] = AT(b.new_state[i], l);
        if (watched && duhem_strength_loss(request->material, p->new_state) > 2 * MOST_LOSS) p->status = DUHEM_SHORTEN;
        EACH(a, 6) r->S[a] = AT(b.S[a], l), r->cauchy[a] = AT(finite ? sigma[a] : b.S[a], l);
        if (tangent) EACH(a, 6) EACH(c, 6)
            r->dS_dE[a][c] = AT(b.D[a][c], l), r->jaumann[a][c] = AT(finite ? jaumann[a][c] : b.D[a][c], l);
        if (request->measure == DUHEM_SMALL) conjugate_stress(small + l, tangent, r);
        r->energy = AT(b.scalars[0], l), r->dissipation = AT(b.scalars[1], l), r->range_ratio = AT(b.scalars[2], l);
        p->volume = AT(volume, l), p->thickness = AT(thickness, l), p->thickening = AT(thickening, l);
    }
}

DUHEM_API int duhem_update_points(const duhem_request *request, int n, duhem_point *points)
{
    task t;
    int worst = DUHEM_DONE;
    if (!prepare(request, &t)) EACH(p, n) points[p].status = DUHEM_NO_AXES;
    else for (int p = 0; p < n; p += LANES) update_lanes(request, &t, n - p < LANES ? n - p : LANES, points + p, 1);
    EACH(p, n) if (points[p].status > worst) worst = points[p].status;
    return worst;
}

DUHEM_API int duhem_update_with(int m, const double F[9], double dt, const double *inputs,
                                const double *state, double *new_state, duhem_result *result)
{
    const duhem_request request = {m, DUHEM_GRADIENT, 0, 1, dt, {0} };
    duhem_point p;
    task t;
    int fields = 0;
    memcpy(p.strain, F, sizeof p.strain);
    p.temperature = p.start_temperature = 0, p.state = state, p.new_state = new_state;
    EACH(i, materials[m].inputs) *(i == materials[m].temperature ? &p.temperature : p.fields + fields++) = inputs[i];
    prepare(&request, &t), update_lanes(&request, &t, 1, &p, 0);
    if (!p.status) *result = p.result;
    return p.status != DUHEM_DONE;
}

DUHEM_API int duhem_update(int m, const double F[9], double dt, const double *state,
                           double *new_state, duhem_result *result)
{
    const double none[DUHEM_MOST_INPUTS + 1] = {0};
    return materials[m].inputs ? 2 : duhem_update_with(m, F, dt, none, state, new_state, result);
}

/* The moduli of fresh material in a step of no time. A temperature of 0 stands for a usual one. */
static duhem_result at_rest(const duhem_request *request, double temperature)
{
    double state[DUHEM_MOST_STATES] = {0};
    duhem_request instant = *request;
    duhem_point p;
    memset(&p, 0, sizeof p);
    p.temperature = temperature > 0 ? temperature : materials[request->material].usual_temperature;
    p.state = p.new_state = state;
    instant.measure = DUHEM_GREEN, instant.tangent = 1, instant.dt = 0;
    duhem_update_points(&instant, 1, &p);
    return p.result;
}

DUHEM_API void duhem_spoil(const duhem_request *request, duhem_point *p)
{
    const int size = materials[request->material].variables;
    p->result = at_rest(request, 0);
    EACH(c, 6) p->result.S[c] = p->result.cauchy[c] = 1e30 * (c + 1);
    p->volume = p->thickness = 1, p->thickening = 0;
    memmove(p->new_state, p->state, (size_t)size * sizeof *p->state);
    p->new_state[size + LEFT_RANGE] = -1;
}

/* The trace of the acoustic tensor is at most the largest eigenvalue of A_ijil. Its shear waves are
 * taken to be no slower than at rest. */
DUHEM_API double duhem_wave_modulus(const duhem_request *request, const duhem_result *r)
{
    const material *m = materials + request->material;
    const int n = request->stress_free ? 2 : 3;
    double bound = request->stress_free ? m->plane_wave : m->wave;
    if (r && request->tangent) EACH(j, n) {
        double row = -(n - 1) * m->shear;
        EACH(l, n) {
            double entry = 0.5 * (n - 2) * r->cauchy[COMPONENT[j][l]];
            EACH(i, n) entry += r->jaumann[COMPONENT[i][j]][COMPONENT[i][l]] - 0.5 * (j == l) * r->cauchy[i];
            row += fabs(entry);
        }
        if (row > bound) bound = row;
    }
    return bound;
}

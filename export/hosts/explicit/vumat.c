{% set batched = true %}
#define DUHEM_EXIT xplb_exit_
{% include "core/core.c" %}

{% include "core/increments.c" %}

/* ---- Abaqus/Explicit. Component c of point i is at i + c n. ---- */
#ifndef DUHEM_VUMAT /* the name that the host's Fortran calls */
#ifdef _WIN32
#define DUHEM_VUMAT vumat
#else
#define DUHEM_VUMAT vumat_
#endif
#endif

#ifdef DUHEM_SINGLE
typedef float real;
#define ROUNDING 6e-8
#else
typedef double real;
#define ROUNDING 1e-16
#endif

static const int PLACES[6] = {0, 1, 2, 3, 5, 4}; /* its order is 11, 22, 33, 12, 23, 31 */

/* Spare lanes repeat the first point. */
INLINE lanes load(const real *from, int count)
{
    lanes x;
    if (count == LANES) UNROLLED(l, LANES) AT(x, l) = from[l];
    else EACH(l, LANES) AT(x, l) = from[l < count ? l : 0];
    return x;
}

INLINE void store(real *to, lanes x, int count)
{
    if (count == LANES) UNROLLED(l, LANES) to[l] = (real)AT(x, l);
    else EACH(l, count) to[l] = (real)AT(x, l);
}

/* Plane stress and plane strain are passed alike, so the end of a material's name tells which. */
static int find_material(const char *name, int ndir, int nshr, int *plane)
{
    int length = 0, strain = 0;
    while (length < 80 && name[length] && name[length] != ' ') length++;
    *plane = length > 13 && !memcmp(name + length - 13, "_PLANE_STRESS", 13);
    strain = length > 13 && !memcmp(name + length - 13, "_PLANE_STRAIN", 13);
    const int m = duhem_material(name, length - 13 * (*plane || strain));
    if (m < 0) STOP("no material is named %.80s. This VUMAT has {{ materials | join(", ", "name") }}.\n", name);
    if (ndir != 3 || (nshr != 1 && nshr != 3) || (nshr == 3 && *plane))
        STOP("%.*s is in elements with NDIR = %d and NSHR = %d. Use solid, plane, axisymmetric, shell "
             "or membrane elements, and no _PLANE_STRESS for solid ones.\n", length, name, ndir, nshr);
    if (nshr == 1 && !*plane && !strain)
        STOP("Abaqus does not say whether the elements of %.*s are in plane stress. End its name in "
             "_PLANE_STRESS, also for shells, or in _PLANE_STRAIN, also for axisymmetry.\n", length, name);
    return m;
}

/* Abaqus first asks for the elastic answer to a made-up strain, and takes wave speeds from it. */
static void first_call(const duhem_request *request, int n, int components, const real *temperature,
                       real *increment, const real *old, real *stress)
{
    EACH(p, n) {
        const duhem_result r = at_rest(request, DUHEM_ZERO + temperature[p]);
        double e[6] = {0}, thinning = 0;
        EACH(a, components) e[PLACES[a]] = increment[p + n * a] * (a < 3 ? 1 : 2);
        EACH(a, components) {
            double sum = old[p + n * a];
            EACH(c, 6) sum += r.dS_dE[PLACES[a]][c] * e[c];
            stress[p + n * a] = (real)sum;
        }
        if (!request->stress_free) continue;
        duhem_request solid = *request;
        solid.stress_free = 0;
        const duhem_result whole = at_rest(&solid, DUHEM_ZERO + temperature[p]);
        EACH(c, 6) if (c != 2) thinning += whole.dS_dE[2][c] * e[c];
        increment[p + 2 * n] = (real)(-thinning / whole.dS_dE[2][2]);
    }
}

/* What *EXPANSION has taken out of the increment of one point. */
static double expansion_at(int n, int components, int plane, const real *old, const real *now,
                           const real *increment, int point)
{
    matrix U0 = { {0} }, U1 = { {0} }, e = { {0} };
    EACH(a, components) {
        const int i = ROW[PLACES[a]], j = COLUMN[PLACES[a]], read = !plane || a != 2;
        U0[i][j] = U0[j][i] = read ? old[n * a] : 1, U1[i][j] = U1[j][i] = read ? now[n * a] : 1;
        e[i][j] = e[j][i] = read ? increment[n * a] : 0;
    }
    return host_expansion(U0, U1, e, plane, ROUNDING, point);
}

void DUHEM_VUMAT(const int *nblock, const int *ndir, const int *nshr, const int *nstatev,
                 const int *nfieldv, const int *nprops, const int *lanneal, const real *stepTime,
                 const real *totalTime, const real *dt, const char *cmname, const real *coordMp,
                 const real *charLength, const real *props, const real *density, real *strainInc,
                 const real *relSpinInc, const real *tempOld, const real *stretchOld,
                 const real *defgradOld, const real *fieldOld, const real *stressOld,
                 const real *stateOld, const real *enerInternOld, const real *enerInelasOld,
                 const real *tempNew, const real *stretchNew, const real *defgradNew,
                 const real *fieldNew, real *stressNew, real *stateNew, real *enerInternNew,
                 real *enerInelasNew)
{
    (void)coordMp, (void)charLength, (void)relSpinInc, (void)defgradOld, (void)fieldOld, (void)defgradNew;

    int plane;
    const int n = *nblock, components = 3 + *nshr, number = find_material(cmname, *ndir, *nshr, &plane);
    const material *m = materials + number;
    const int size = m->variables, first = !*stepTime && !*totalTime;
    require_states(number, *nstatev, "*DEPVAR");
    if (*lanneal) STOP("%s cannot be annealed. Remove the *ANNEAL step.\n", m->name);
    if (*nfieldv < m->inputs - (m->temperature >= 0))
        STOP("%s needs more field variables. Its material card names them.\n", m->name);
    duhem_request request = {number, DUHEM_GRADIENT, plane * DUHEM_PLANE_STRESS, 0, *dt, {0} };
    double constants[6];
    task t;
    EACH(i, *nprops < 6 ? *nprops : 6) constants[i] = props[i];
    if (!take_axes(constants, *nprops, &request) || !prepare(&request, &t)) duhem_stop(DUHEM_NO_AXES, 1);

    for (int i = first ? 0 : n * size; i < n * *nstatev; i++) stateNew[i] = stateOld[i];
    if (first) {
        EACH(p, n) enerInternNew[p] = enerInternOld[p], enerInelasNew[p] = enerInelasOld[p];
        first_call(&request, n, components, tempOld, strainInc, stressOld, stressNew);
        return;
    }
    for (int p = 0; p < n; p += LANES) {
        const int count = n - p < LANES ? n - p : LANES;
        const lanes start = load(tempOld + p, count) + DUHEM_ZERO, end = load(tempNew + p, count) + DUHEM_ZERO;
        block b;
        lanes U[3][3], sigma[6], last[6], swelling = SPREAD(0.0), *thermal = b.state + size + HOST_EXPANSION;
        EACH(i, size) b.state[i] = load(stateOld + p + n * i, count);
        for (int i = 0, field = 0; i < m->inputs; i++)
            b.inputs[i] = i == m->temperature ? end : load(fieldNew + p + n * field++, count);
        if (!m->start && any(start != end)) EACH(l, count) if (AT(start, l) != AT(end, l)) AT(swelling, l) =
            expansion_at(n, components, plane, stretchOld + p + l, stretchNew + p + l, strainInc + p + l, p + l + 1);
        *thermal += swelling;
        const lanes shrink = any(*thermal != 0.0) ? lanes_exp(-*thermal) : SPREAD(1.0);
        UNROLLED(a, 6) U[ROW[PLACES[a]]][COLUMN[PLACES[a]]] = U[COLUMN[PLACES[a]]][ROW[PLACES[a]]] =
            a >= components ? SPREAD(0.0) : a == 2 && plane ? SPREAD(1.0) : shrink * load(stretchNew + p + n * a, count);
        green_strain(U, b.E);
        b.dt = SPREAD((double)*dt);

        const lanes area = determinant(U);
        const mask good = update_block(&t, &b, 0, start, area > 0.0);
        if (any(good == 0) || m->loss || m->temperature >= 0) EACH(l, count) {
            if (m->temperature >= 0 && !(AT(end, l) > 0)) duhem_stop(DUHEM_NO_TEMPERATURE, p + l + 1);
            if (m->loss && AT(b.state[m->loss], l) > MOST_LOSS) duhem_stop(DUHEM_LOCALISING, p + l + 1);
            if (!AT(good, l)) duhem_stop(DUHEM_FAILED, p + l + 1);
        }
        const lanes thickness = plane ? thickness_of(b.E) : SPREAD(1.0), J = area * thickness;
        push_forward(U, J, &b, sigma, NULL);
        EACH(a, components) store(stressNew + p + n * a, sigma[PLACES[a]], count);
        EACH(i, size) store(stateNew + p + n * i, b.new_state[i], count);
        if (plane) {
            last_strain(&t, &b, last);
            store(strainInc + p + 2 * n, lanes_log(thickness / thickness_of(last)) + swelling, count);
        }
        const lanes per_mass = 1.0 / (J * load(density + p, count));
        const lanes lost = load(enerInelasOld + p, count) + per_mass * b.scalars[1];
        store(enerInelasNew + p, lost, count);
        store(enerInternNew + p, lost + per_mass * b.scalars[0], count);
    }
}

{% set public = true %}
#define DUHEM_EXIT xit_
{% include "core/core.c" %}

{% include "core/increments.c" %}

/* ---- Abaqus/Standard ---- */
#ifndef DUHEM_UMAT /* the name that the host's Fortran calls */
#ifdef _WIN32
#define DUHEM_UMAT umat
#else
#define DUHEM_UMAT umat_
#endif
#endif

/* Under *ORIENTATION, both legs of DFGRD1 are in axes that turn with the body. DSTRAN then changes
 * F F' with no spin, and is not the stretching that the two gradients seem to give. */
static int in_turning_axes(matrix F0, matrix F1, matrix e)
{
    matrix L, gap, B0 = { {0} }, B1 = { {0} };
    midpoint_gradient(F0, F1, L);
    EACH(i, 3) EACH(j, 3) gap[i][j] = 0.5 * (L[i][j] + L[j][i]) - e[i][j];
    const double in_fixed_axes = size_of(gap);
    if (!(in_fixed_axes > 0.004 * size_of(e) + 1e-12 && size_of(L) < 0.2)) return 0;
    EACH(i, 3) EACH(j, 3) EACH(k, 3) B0[i][j] += F0[i][k] * F0[j][k], B1[i][j] += F1[i][k] * F1[j][k];
    EACH(i, 3) EACH(j, 3) {
        gap[i][j] = 0.5 * (B1[i][j] - B0[i][j]);
        EACH(k, 3) gap[i][j] -= 0.25 * (e[i][k] * (B0[k][j] + B1[k][j]) + (B0[i][k] + B1[i][k]) * e[k][j]);
    }
    return size_of(gap) < 0.2 * in_fixed_axes;
}

void DUHEM_UMAT(double *stress, double *statev, double *ddsdde, double *sse, double *spd,
                double *scd, double *rpl, double *ddsddt, double *drplde, double *drpldt,
                const double *stran, const double *dstran, const double *time, const double *dtime,
                const double *temp, const double *dtemp, const double *predef, const double *dpred,
                const char *cmname, const int *ndi, const int *nshr, const int *ntens,
                const int *nstatv, const double *props, const int *nprops, const double *coords,
                const double *drot, double *pnewdt, const double *celent, const double *dfgrd0,
                const double *dfgrd1, const int *noel, const int *npt, const int *layer,
                const int *kspt, const int *jstep, const int *kinc)
{
    static const int SOLID[6] = {0, 1, 2, 3, 4, 5}, PLANE[3] = {0, 1, 3};
    (void)scd, (void)ddsddt, (void)drplde, (void)drpldt, (void)time, (void)coords, (void)celent;
    (void)npt, (void)layer, (void)kspt, (void)kinc;

    const int m = duhem_material(cmname, 80), n = *ntens, plane = *ndi == 2;
    if (m < 0) STOP("no material is named %.80s. This UMAT has {{ materials | join(", ", "name") }}.\n", cmname);
    if (n != *ndi + *nshr || !(plane ? n == 3 : *ndi == 3 && (n == 4 || n == 6)))
        STOP("element %d has NDI = %d, NSHR = %d and NTENS = %d. Use solid, plane, axisymmetric, "
             "shell or membrane elements, and no beam or truss.\n", *noel, *ndi, *nshr, n);
    require_states(m, *nstatv, "*DEPVAR");
    duhem_request request = {m, DUHEM_GRADIENT, plane * DUHEM_PLANE_STRESS, 1, *dtime, {0} };
    if (!take_axes(props, *nprops, &request)) duhem_stop(DUHEM_NO_AXES, *noel);

    const int *places = plane ? PLANE : SOLID, size = materials[m].variables;
    matrix F0, F1, change, strain, spin;
    take_gradient(dfgrd0, plane, F0), take_gradient(dfgrd1, plane, F1), take_gradient(drot, 0, spin);
    take_strain(dstran, places, n, change), take_strain(stran, places, n, strain);
    EACH(i, 3) EACH(j, 3) strain[i][j] += change[i][j];

    /* Other hosts pass a lone integer as JSTEP, so it is read only where F leaves a doubt. */
    const int still = is_identity(F0) && is_identity(F1);
    const double reach = size_of(strain), step = size_of(change);
    const int small = reach > 0 && (is_identity(F1) || is_linear(F1, strain, plane)) && !jstep[2];
    double thermal = statev[size + HOST_EXPANSION];
    duhem_point p;
    if (small) {
        request.measure = DUHEM_SMALL, memcpy(p.strain, strain, sizeof strain);
    } else {
        if (still && step > 1e-12 && !*dtemp)
            STOP("element %d is strained under NLGEOM, and has no deformation gradient. Use "
                 "finite-strain shells, such as S4R.\n", *noel);
        if (step > 0 && is_identity(spin) && in_turning_axes(F0, F1, change))
            STOP("element %d has an *ORIENTATION, whose axes turn in a way that no material can undo. "
                 "Remove it, and give the axes as the six constants of the material.\n", *noel);
        if (*dtemp && !materials[m].start) thermal += host_expansion(F0, F1, change, plane, 1e-16, *noel);
        without_expansion(F1, thermal, &p);
    }
    p.start_temperature = DUHEM_ZERO + *temp, p.temperature = p.start_temperature + *dtemp;
    EACH(i, materials[m].inputs - (materials[m].temperature >= 0)) p.fields[i] = predef[i] + dpred[i];
    p.state = p.new_state = statev;

    const int status = duhem_update_points(&request, 1, &p);
    if (status > DUHEM_FAILED) duhem_stop(status, *noel);
    if (status && !(*pnewdt < {{ cutback }})) *pnewdt = {{ cutback }};
    if (status == DUHEM_FAILED) duhem_spoil(&request, &p);
    EACH(a, n) {
        stress[a] = p.result.cauchy[places[a]];
        EACH(b, n) ddsdde[a + n * b] = p.result.jaumann[places[a]][places[b]];
    }
    if (status == DUHEM_FAILED) return;
    statev[size + HOST_EXPANSION] = thermal;
    *sse = p.result.energy;
    *spd += p.result.dissipation;
    if (*dtime > 0 && (*temp || *dtemp)) *rpl = p.result.dissipation / (*dtime * p.volume);
}

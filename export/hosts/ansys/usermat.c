{% include "core/core.c" %}

{% include "core/increments.c" %}

/* ---- Ansys ---- */
#ifndef DUHEM_USERMAT /* the name that the host's Fortran calls */
#ifdef _WIN32
#define DUHEM_USERMAT __declspec(dllexport) USERMAT
#else
#define DUHEM_USERMAT usermat_
#endif
#endif

/* Replace F by U of F = R U, since Ansys works in axes that turn with R. */
static void right_stretch(matrix F)
{
    matrix E = { {0} }, minors;
    double excess[3];
    if (!(cofactors(F, minors) > 0)) return;
    EACH(i, 3) EACH(j, 3) EACH(k, 3) E[i][j] += F[k][i] * F[k][j] - (k == i && k == j);
    const spectrum s = spectrum_of(&E[0][0]);
    EACH(k, 3) excess[k] = s.values[k] / (1 + sqrt(1 + s.values[k]));
    EACH(i, 3) EACH(j, 3) F[i][j] = (i == j) + on_axes(&s, excess, i, j);
}

void DUHEM_USERMAT(const int *matId, const int *elemId, const int *kDomIntPt, const int *kLayer,
                   const int *kSectPt, const int *ldstep, const int *isubst, int *keycut,
                   const int *nDirect, const int *nShear, const int *ncomp, const int *nStatev,
                   const int *nProp, const double *Time, const double *dTime, const double *Temp,
                   const double *dTemp, double *stress, double *ustatev, double *dsdePl,
                   double *sedEl, double *sedPl, double *epseq, const double *Strain,
                   const double *dStrain, double *epsPl, const double *prop, const double *coords,
                   const double *var0, const double *defGrad_t, const double *defGrad,
                   double *tsstif, double *epsZZ, double *cutFactor)
{
    static const int SOLID[6] = {0, 1, 2, 3, 5, 4}, PLANE[3] = {0, 1, 3};
    (void)kDomIntPt, (void)kLayer, (void)kSectPt, (void)ldstep, (void)isubst, (void)Time;
    (void)epseq, (void)epsPl, (void)coords, (void)var0;

    const int m = DUHEM_MATERIALS == 1 ? 0 : *matId - 1, n = *ncomp, plane = *nDirect == 2;
    if (m < 0 || m >= DUHEM_MATERIALS)
        STOP("there is no material %d. From 1 on, this USERMAT has {{ materials | join(", ", "name") }}.\n", *matId);
    if (n != *nDirect + *nShear || !(plane ? n == 3 : *nDirect == 3 && (n == 4 || n == 6)))
        STOP("element %d has %d components of stress, %d of them direct. Use solid, plane, "
             "axisymmetric or shell elements, and no beam or link.\n", *elemId, n, *nDirect);
    require_states(m, *nStatev, "TB,STATE"), require_no_fields(m);
    duhem_request request = {m, DUHEM_GRADIENT, plane * DUHEM_PLANE_STRESS, 1, *dTime, {0} };
    if (!take_axes(prop, *nProp, &request)) duhem_stop(DUHEM_NO_AXES, *elemId);

    const int *places = plane ? PLANE : SOLID, size = materials[m].variables;
    matrix F0, F1, change, strain;
    take_gradient(defGrad_t, plane, F0), take_gradient(defGrad, plane, F1);
    take_strain(dStrain, places, n, change), take_strain(Strain, places, n, strain);
    EACH(i, 3) EACH(j, 3) strain[i][j] += change[i][j];

    /* Nothing says whether NLGEOM is on. Without it, the strain moves and F does not, or the strain
     * is the linear one. A change of volume alone is taken as finite, since it may be thermal. */
    matrix unit = { {1, 0, 0}, {0, 1, 0}, {0, 0, 1} };
    const int still = is_identity(F0) && is_identity(F1), round = is_linear(unit, strain, plane);
    int moved = size_of(change) > 0;
    EACH(c, 6) moved |= ustatev[c] != 0;
    double thermal = ustatev[size + HOST_EXPANSION];
    const int heated = *dTemp || thermal;
    duhem_point p;
    if (!(round && (heated || !still)) && (still ? moved : is_linear(F1, strain, plane))) {
        request.measure = DUHEM_SMALL, memcpy(p.strain, strain, sizeof strain);
    } else {
        right_stretch(F1);
        if (*dTemp && !materials[m].start)
            right_stretch(F0), thermal += host_expansion(F0, F1, change, plane, 1e-16, *elemId);
        without_expansion(F1, thermal, &p);
    }
    p.start_temperature = DUHEM_ZERO + *Temp, p.temperature = p.start_temperature + *dTemp;
    p.state = p.new_state = ustatev;

    const int status = duhem_update_points(&request, 1, &p);
    if (status > DUHEM_FAILED) duhem_stop(status, *elemId);
    if ((*keycut = status != DUHEM_DONE)) *cutFactor = {{ cutback }};
    if (status == DUHEM_FAILED) duhem_spoil(&request, &p);
    EACH(a, n) {
        stress[a] = p.result.cauchy[places[a]];
        EACH(b, n) dsdePl[a + n * b] = p.result.jaumann[places[a]][places[b]];
    }
    tsstif[0] = tsstif[1] = duhem_transverse_shear(m);
    if (status == DUHEM_FAILED) return;
    ustatev[size + HOST_EXPANSION] = thermal;
    if (plane) *epsZZ = log(p.thickness);
    *sedEl = p.result.energy;
    *sedPl += p.result.dissipation;
}

{% include "core.c" %}

/* ---- Abaqus/Standard ---- */
#ifndef DUHEM_UMAT
#define DUHEM_UMAT umat_ /* the name that the host's Fortran calls */
#endif

#define STOP(...) (fprintf(stderr, "duhem: " __VA_ARGS__), exit(EXIT_FAILURE))

/* Replace F by V of F = V R. R is the limit of averaging F with its inverse transpose. */
static void left_stretch(double F[3][3])
{
    double R[3][3], next[3][3], change = 1;
    memcpy(R, F, sizeof R);
    for (int count = 0; count < 60 && change > 1e-18; count++) {
        const double volume = determinant(R);
        change = 0;
        EACH(i, 3) EACH(j, 3) {
            const int k = (i + 1) % 3, m = (i + 2) % 3, l = (j + 1) % 3, n = (j + 2) % 3;
            next[i][j] = 0.5 * (R[i][j] + (R[k][l] * R[m][n] - R[k][n] * R[m][l]) / volume);
            change += (next[i][j] - R[i][j]) * (next[i][j] - R[i][j]);
        }
        memcpy(R, next, sizeof R);
    }
    EACH(i, 3) EACH(j, 3) next[i][j] = F[i][0] * R[j][0] + F[i][1] * R[j][1] + F[i][2] * R[j][2];
    memcpy(F, next, sizeof next);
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
    (void)scd, (void)rpl, (void)ddsddt, (void)drplde, (void)drpldt, (void)stran, (void)time;
    (void)temp, (void)dtemp, (void)coords, (void)drot, (void)celent;
    (void)npt, (void)layer, (void)kspt, (void)jstep, (void)kinc;

    const int material = duhem_material(cmname, 80), n = *ntens;
    if (material < 0)
        STOP("no material is named %.80s. This UMAT has {{ materials | join(", ", "name") }}.\n", cmname);
    if (*ndi != 3 || (*nshr != 1 && *nshr != 3) || n != 3 + *nshr)
        STOP("element %d has NDI = %d, NSHR = %d and NTENS = %d. Use solid, plane-strain or "
             "axisymmetric elements, and no plane stress, shell or beam.\n", *noel, *ndi, *nshr, n);
    if (*nstatv != materials[material].variables)
        STOP("NSTATV is %d, and %s has %d state variables. Use the *DEPVAR of its material card.\n",
             *nstatv, materials[material].name, materials[material].variables);

    double F[3][3];
    int deformed = 0, strained = 0;
    EACH(i, 3) EACH(j, 3) {
        F[i][j] = dfgrd1[i + 3 * j];
        deformed |= F[i][j] != (i == j) || dfgrd0[i + 3 * j] != (i == j);
    }
    EACH(a, n) strained |= is_finite(dstran[a]) && fabs(dstran[a]) > 1e-12;
    if (strained && !deformed)
        STOP("element %d is strained, but DFGRD1 is the identity. Add NLGEOM to the step.\n", *noel);

    /* Under *ORIENTATION, both legs of DFGRD1 are in the turned local axes. That makes it U R,
     * where U is the right stretch in the material's own axes. */
    if (*nprops > 0 && props[0] == {{ local_axes }} && determinant(F) > 0) left_stretch(F);

    double fields[DUHEM_MOST_INPUTS + 1];
    EACH(i, duhem_input_size(material)) fields[i] = predef[i] + dpred[i];

    duhem_result r;
    double next[DUHEM_MOST_STATES];
    const int failed = duhem_update_with(material, (const double *)F, *dtime, fields, statev, next, &r);
    const int softened = duhem_localisation(material, statev, failed ? statev : next);
    if (softened == 2) STOP(DUHEM_LOCALISED, *noel);
    if ((failed || softened) && !(*pnewdt < {{ cutback }})) *pnewdt = {{ cutback }};
    if (failed) return;
    memcpy(statev, next, (size_t)*nstatv * sizeof *next);
    EACH(a, n) {
        stress[a] = r.cauchy[a];
        EACH(b, n) ddsdde[a + n * b] = r.jaumann[a][b];
    }
    *sse = r.energy;
    *spd += r.dissipation;
}

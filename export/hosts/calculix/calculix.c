/* {{ mark }} CalculiX's umat_user, on top of umat.c. build_calculix.sh links both. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "duhem.h"

#define EACH(i, n) for (int i = 0; i < (n); i++)
#define STOP(...) (printf(" *ERROR in duhem: " __VA_ARGS__), exit(201))

void transformatrix_(const double *system, const double *point, double *axes);

static const int ROW[6] = {0, 1, 2, 0, 0, 1}, COLUMN[6] = {0, 1, 2, 1, 2, 2};
static const int FIELDS[] = { {% for m in materials %}{{ m.inputs | length - (m.temperature >= 0) }}, {% endfor %}};
static const int HEATED[] = { {% for m in materials %}{{ (m.temperature >= 0) | int }}, {% endfor %}};
static const int EXPANDS[] = { {% for m in materials %}{{ (m.start > 0) | int }}, {% endfor %}};

/* CalculiX tells a material neither a point's initial temperature nor whether NLGEOM is on. The line
 * that build_calculix.sh adds to resultsmech.f does. */
static __thread struct { int known, nlgeom; double start; } told;

void duhem_tell_(const double *t0l, const int *iperturb)
{
    told.known = 1, told.nlgeom = iperturb[1], told.start = *t0l;
}

/* The whole strain of a gradient that is given by columns. */
static void strain_of(const double *F, int linear, double *e)
{
    EACH(c, 6) {
        const double *a = F + 3 * ROW[c], *b = F + 3 * COLUMN[c];
        e[c] = (linear ? a[COLUMN[c]] + b[ROW[c]] : a[0] * b[0] + a[1] * b[1] + a[2] * b[2]) / 2;
        e[c] -= (c < 3) * (linear ? 1 : 0.5);
    }
}

static int update(const duhem_request *request, const double *e, duhem_point *p)
{
    EACH(c, 6) p->strain[3 * ROW[c] + COLUMN[c]] = p->strain[3 * COLUMN[c] + ROW[c]] = e[c];
    return duhem_update_points(request, 1, p);
}

void umat_user_(const char *amat, const int *iel, const int *iint, const int *kode,
                const double *elconloc, const double *emec, const double *emec0, const double *beta,
                const double *xokl, const double *voj, const double *xkl, const double *vj,
                const int *ithermal, const double *t1l, const double *dtime, const double *time,
                const double *ttime, const int *icmd, const int *ielas, const int *mi,
                const int *nstate, const double *xstateini, double *xstate, double *stre,
                double *stiff, const int *iorien, const double *pgauss, const double *orab,
                double *pnewdt, const int *ipkon)
{
    (void)kode, (void)elconloc, (void)voj, (void)time, (void)ttime, (void)ipkon;

    const int material = duhem_material(amat, 80);
    if (material < 0)
        STOP("no material is named USER%.76s\n This program has USER{{ materials | join(", USER", "name") }}.\n", amat);
    if (FIELDS[material])
        STOP("USER%.76s needs field variables, and CalculiX passes none to a material.\n", amat);
    if (HEATED[material] && (!*ithermal || DUHEM_ZERO + *t1l <= 0))
        STOP("USER%.76s\n depends on temperature. Give *INITIAL CONDITIONS of it, in {{ temperature_unit }}.\n", amat);
    if (EXPANDS[material] && !told.known)
        STOP("USER%.76s\n needs the initial temperature. Add the line of README.md to resultsmech.f.\n", amat);
    const int size = duhem_state_size(material);
    if (*nstate < size)
        STOP("*DEPVAR is %d, and this material has %d state variables.\n", *nstate, size);
    const size_t place = (size_t)*nstate * ((size_t)mi[0] * (size_t)(*iel - 1) + (size_t)*iint - 1);

    double now[6], before[6], gap = 0;
    strain_of(xkl, 1, now);
    EACH(c, 6) gap += fabs(now[c] - emec[c]);
    const int linear = told.known ? !told.nlgeom : gap < 1e-15;
    /* A material that expands takes the whole strain, so that no *EXPANSION counts twice. */
    if (EXPANDS[material]) strain_of(xkl, linear, now), strain_of(xokl, linear, before);
    else memcpy(now, emec, sizeof now), memcpy(before, emec0, sizeof before);

    duhem_request request = {material, linear ? DUHEM_SMALL : DUHEM_GREEN, 0, 1, *dtime, {0} };
    double axes[9];
    if (*iorien) transformatrix_(orab + 7 * (*iorien - 1), pgauss, axes), memcpy(request.axes, axes, sizeof request.axes);
    duhem_point p = {0};
    p.temperature = DUHEM_ZERO + *t1l, p.start_temperature = DUHEM_ZERO + told.start;
    p.state = xstateini + place, p.new_state = xstate + place;

    int status = *ielas || !(linear || *vj > 0) ? DUHEM_FAILED : update(&request, now, &p);
    if (status && !(*ielas && status == DUHEM_FAILED)) *pnewdt = {{ cutback }};
    duhem_result *r = &p.result;
    if (status == DUHEM_FAILED) {
        /* CalculiX goes on to solve with these moduli even if the increment is to be cut. Its old
         * strain is not quite that of the state, so the point may flow there. */
        request.dt = 0, update(&request, before, &p);
        const duhem_result old = *r;
        request.measure = DUHEM_UNCHANGED, status = update(&request, before, &p);
        memcpy(r->cauchy, old.cauchy, sizeof old.cauchy);
        EACH(a, 6) EACH(b, 6) r->cauchy[a] += r->jaumann[a][b] * (now[b] - before[b]) * (b < 3 ? 1 : 2);
        memcpy(xstate + place, p.state, (size_t)size * sizeof *p.state);
    }
    if (status == DUHEM_LOCALISING) STOP(DUHEM_LOCALISED, *iel);
    if (status >= DUHEM_FAILED) STOP("the state variables of element %d are not this material's.\n", *iel);

    EACH(a, 6) stre[a] = r->cauchy[a] - beta[a];
    if (*icmd != 3) EACH(b, 6) EACH(a, b + 1) *stiff++ = (r->jaumann[a][b] + r->jaumann[b][a]) / 2;
}

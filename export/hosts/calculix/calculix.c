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

/* The material reads F only through the Green strain, so a Cholesky factor stands in for it. */
static int update(int material, const double E[6], double dt, const double *state,
                  double *new_state, duhem_result *result)
{
    double F[9] = {0};
    F[0] = sqrt(1 + 2 * E[0]);
    F[1] = 2 * E[3] / F[0];
    F[2] = 2 * E[4] / F[0];
    F[4] = sqrt(1 + 2 * E[1] - F[1] * F[1]);
    F[5] = (2 * E[5] - F[1] * F[2]) / F[4];
    F[8] = sqrt(1 + 2 * E[2] - F[2] * F[2] - F[5] * F[5]);
    return duhem_update(material, F, dt, state, new_state, result);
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
    (void)kode, (void)elconloc, (void)emec0, (void)xokl, (void)voj, (void)xkl, (void)ithermal;
    (void)t1l, (void)time, (void)ttime, (void)ipkon;

    const int material = duhem_material(amat, 80);
    if (material < 0)
        STOP("no material is named USER%.76s\n This program has USER{{ materials | join(", USER", "name") }}.\n", amat);
    if (duhem_input_size(material))
        STOP("USER%.76s needs field variables, and CalculiX passes none to a material.\n", amat);
    const int size = duhem_state_size(material);
    if (*nstate < size)
        STOP("*DEPVAR is %d, and this material has %d state variables.\n", *nstate, size);
    const size_t place = (size_t)*nstate * ((size_t)mi[0] * (size_t)(*iel - 1) + (size_t)*iint - 1);
    const double *state = xstateini + place;

    /* `turn` takes a stress from the material's axes to the global ones. */
    double axes[9] = {1, 0, 0, 0, 1, 0, 0, 0, 1}, turn[6][6], E[6] = {0};
    if (*iorien) transformatrix_(orab + 7 * (*iorien - 1), pgauss, axes);
    EACH(a, 6) EACH(b, 6) {
        const double *A = axes + 3 * ROW[b], *B = axes + 3 * COLUMN[b];
        turn[a][b] = A[ROW[a]] * B[COLUMN[a]] + (b < 3 ? 0 : B[ROW[a]] * A[COLUMN[a]]);
        E[b] += turn[a][b] * emec[a] * (a < 3 ? 1 : 2) / (b < 3 ? 1 : 2);
    }

    duhem_result r;
    if (*ielas || !(*vj > 0) || update(material, E, *dtime, state, xstate + place, &r)) {
        /* CalculiX goes on to solve with these moduli even if the increment is to be cut. The
         * state starts with its own strain, where a step of no time is elastic. */
        double unchanged[DUHEM_MOST_STATES];
        if (update(material, state, 0, state, unchanged, &r))
            STOP("the state variables of element %d are not this material's.\n", *iel);
        if (!*ielas) *pnewdt = {{ cutback }};
        EACH(a, 6) EACH(b, 6) r.S[a] += r.dS_dE[a][b] * (E[b] - state[b]) * (b < 3 ? 1 : 2);
        memcpy(xstate + place, state, (size_t)size * sizeof *state);
    }

    const int softened = duhem_localisation(material, state, xstate + place);
    if (softened == 2) STOP(DUHEM_LOCALISED, *iel);
    if (softened) *pnewdt = {{ cutback }};

    double half[6][6] = { {0} };
    EACH(a, 6) {
        stre[a] = -beta[a];
        EACH(b, 6) stre[a] += turn[a][b] * r.S[b];
        EACH(b, 6) EACH(c, 6) half[a][c] += turn[a][b] * (r.dS_dE[b][c] + r.dS_dE[c][b]) / 2;
    }
    if (*icmd == 3) return;
    EACH(b, 6) EACH(a, b + 1) {
        *stiff = 0;
        EACH(c, 6) *stiff += half[a][c] * turn[b][c];
        stiff++;
    }
}

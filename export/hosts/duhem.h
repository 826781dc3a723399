/* {{ mark }} The plain C interface of umat.c.
 *
 * Matrices are in C's row order. Symmetric tensors have the components 11, 22, 33, 12, 13, 23,
 * with tensor shears. Every function is reentrant, allocates nothing and does no I/O.
 */
#ifndef DUHEM_H
#define DUHEM_H
#ifdef __cplusplus
extern "C" {
#endif

/* The materials, and how many state variables each has. All of them start at zero. */
enum {
{% for material in materials %}
    DUHEM_MATERIAL_{{ material.name }} = {{ loop.index0 }},
    DUHEM_STATES_{{ material.name }} = {{ material.variables | length }},
{% endfor %}
    DUHEM_MOST_STATES = {{ materials | map(attribute="variables") | map("length") | max }},
    DUHEM_MOST_INPUTS = {{ materials | map(attribute="inputs") | map("length") | max }}
};

typedef struct {
    double S[6];          /* second Piola-Kirchhoff stress */
    double dS_dE[6][6];   /* its derivative by the Green strain, as tensor components */
    double cauchy[6];
    double jaumann[6][6]; /* the moduli of the Jaumann rate of Kirchhoff stress, over det F */
    double energy;        /* free energy per reference volume */
    double dissipation;   /* that of this step, per reference volume */
    double range_ratio;   /* above 1 outside the training range */
} duhem_result;

/* The material of this name, in any case, or -1. The name ends at a blank, at a zero byte or after
 * `length` characters. If there is only one material, any name finds it. */
int duhem_material(const char *name, int length);

int duhem_state_size(int material);

/* Step from `state` to the deformation gradient F in the time dt. `new_state` may be `state`.
 *
 * Returns 0 if done. It returns 1, and writes nothing, if det F or dt is negative, an input is not
 * finite or the local solve fails: take a shorter step then. */
int duhem_update(int material, const double F[9], double dt, const double *state, double *new_state,
                 duhem_result *result);

/* From a state, the share of its strength that the point has lost by softening. Past
 * DUHEM_LOCALISES, strain gathers in a band that is as narrow as the mesh allows. */
#define DUHEM_LOCALISES {{ localises }}
double duhem_strength_loss(int material, const double *state);

/* What a solver should do about that, from the state that it has accepted and the one that it is
 * trying: 0 to go on, 1 to take a shorter step, or 2 to stop. It is always 0 if umat.c is compiled
 * with -DDUHEM_PAST_LOCALISATION. */
int duhem_localisation(int material, const double *state, const double *new_state);
#define DUHEM_LOCALISED "element %d has softened, so strain would localise, and the results from " \
    "here on would depend on the mesh. To go on, compile with -DDUHEM_PAST_LOCALISATION.\n"

/* How many numbers a material needs besides F and dt. Its card names them. If there are any,
 * duhem_update returns 2, and duhem_update_with takes their values at the end of the step. */
int duhem_input_size(int material);

int duhem_update_with(int material, const double F[9], double dt, const double *inputs,
                      const double *state, double *new_state, duhem_result *result);

#ifdef __cplusplus
}
#endif
#endif

/* {{ mark }} The plain C interface of umat.c and of duhem.c.
 *
 * Matrices are in C's row order. Symmetric tensors have the components 11, 22, 33, 12, 13, 23,
 * with tensor shears. Temperatures are in kelvin. Every function is reentrant and allocates nothing,
 * and only duhem_stop does I/O.
 */
#ifndef DUHEM_H
#define DUHEM_H
#ifndef DUHEM_API
#define DUHEM_API
#endif
#ifdef __cplusplus
extern "C" {
#endif

/* The materials, and how many state variables each has. All of them start at zero. */
enum {
{% for material in materials %}
    DUHEM_MATERIAL_{{ material.name }} = {{ loop.index0 }},
    DUHEM_STATES_{{ material.name }} = {{ material.variables | length }},
{% endfor %}
    DUHEM_MATERIALS = {{ materials | length }},
    DUHEM_MOST_STATES = {{ most_states }},
    DUHEM_MOST_INPUTS = {{ most_inputs }}
};

/* What makes kelvin of a temperature in the deck's unit. */
#define DUHEM_ZERO {{ zero }}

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
DUHEM_API int duhem_material(const char *name, int length);

DUHEM_API int duhem_state_size(int material);

/* Step from `state` to the deformation gradient F in the time dt. `new_state` may be `state`.
 *
 * Returns 0 if done. It returns 1, and writes nothing, if det F or dt is negative, an input is not
 * finite, or the local solve fails even in {{ substeps | last }} substeps: take a shorter step then. */
DUHEM_API int duhem_update(int material, const double F[9], double dt, const double *state,
                           double *new_state, duhem_result *result);

/* How many numbers a material needs besides F and dt. Its card names them. If there are any,
 * duhem_update returns 2, and duhem_update_with takes their values at the end of the step. A point
 * has no thermal strain at the temperature of its first step. */
DUHEM_API int duhem_input_size(int material);

DUHEM_API int duhem_update_with(int material, const double F[9], double dt, const double *inputs,
                                const double *state, double *new_state, duhem_result *result);

/* From a state, the share of its strength that the point has lost by softening. Past
 * DUHEM_LOCALISES, strain gathers in a band that is as narrow as the mesh allows. */
#define DUHEM_LOCALISES {{ localises }}
DUHEM_API double duhem_strength_loss(int material, const double *state);

/* What a solver should do about that, from the state that it has accepted and the one that it is
 * trying: 0 to go on, 1 to take a shorter step, or 2 to stop. It is always 0 if this is compiled
 * with -DDUHEM_PAST_LOCALISATION. */
DUHEM_API int duhem_localisation(int material, const double *state, const double *new_state);
#define DUHEM_LOCALISED "element %d has softened, so strain would localise, and the results from " \
    "here on would depend on the mesh. To go on, compile with -DDUHEM_PAST_LOCALISATION.\n"

/* ---- Blocks of points, in any measure of strain ---- */

/* What a point's `strain` holds. For all but the first, `cauchy` and `jaumann` are the stress that
 * does work on it, and the derivative of that. A small strain is taken as the logarithmic one. The
 * last keeps the Green strain of the state, and so gives the elastic moduli if dt is 0. */
enum { DUHEM_GRADIENT, DUHEM_GREEN, DUHEM_SMALL, DUHEM_UNCHANGED };

/* Bit c of `stress_free` makes component c of S zero, and has that of the Green strain solved for.
 * In plane stress, the third row and column of a point's `strain` are not read. */
enum { DUHEM_PLANE_STRESS = 1 << 2 | 1 << 4 | 1 << 5 };

typedef struct {
    int material, measure, stress_free;
    int tangent; /* whether the moduli are wanted */
    double dt;
    double axes[6]; /* the material's x axis and a direction in its x-y plane, or zeros */
} duhem_request;

enum {
    DUHEM_DONE,
    DUHEM_SHORTEN,    /* done, but it softens so fast that a shorter step should show where */
    DUHEM_FAILED,     /* take a shorter step */
    DUHEM_LOCALISING, /* from here on, stop */
    DUHEM_WENT_ON,
    DUHEM_NO_TEMPERATURE,
    DUHEM_NO_AXES
};

typedef struct {
    double strain[9];
    double temperature, start_temperature; /* the second is read in a point's first step, unless 0 */
    double fields[DUHEM_MOST_INPUTS + 1];  /* any inputs besides the temperature */
    const double *state;
    double *new_state;
    duhem_result result;
    double volume, thickness; /* det F, and the stretch across the x-y plane */
    double thickening;        /* the step's change in the logarithm of that stretch */
    int status;
} duhem_point;

/* Take one step at n points, and return the largest status. From DUHEM_FAILED on, a point's results
 * and its new state are not written. */
DUHEM_API int duhem_update_points(const duhem_request *request, int n, duhem_point *points);

/* For a solver that may not obey a call for a shorter step. It gives a failed point an absurd stress
 * with the moduli of rest, and a new state from which the next step has the status DUHEM_WENT_ON. */
DUHEM_API void duhem_spoil(const duhem_request *request, duhem_point *point);

/* A bound on density times the square of the speed of sound, for the stable step of an explicit
 * code. It covers the training range, and the stiffness of any result that has moduli. */
DUHEM_API double duhem_wave_modulus(const duhem_request *request, const duhem_result *result);

/* The shear modulus across the x-y plane at rest, which shells need. */
DUHEM_API double duhem_transverse_shear(int material);

/* Say what a status from DUHEM_FAILED on means, and end the program. */
DUHEM_API void duhem_stop(int status, int element);

#ifdef __cplusplus
}
#endif
#endif

/* ---- What a host's own increment of strain tells, beside its two deformation gradients ---- */

/* From a Fortran array. In plane stress, only the plane is read. */
INLINE void take_gradient(const double *columns, int plane, matrix F)
{
    EACH(i, 3) EACH(j, 3) F[i][j] = plane && (i == 2 || j == 2) ? i == j : columns[i + 3 * j];
}

/* From n components with engineering shears, which are those at `places`. */
INLINE void take_strain(const double *strain, const int *places, int n, matrix e)
{
    memset(e, 0, sizeof(matrix));
    EACH(a, n) e[ROW[places[a]]][COLUMN[places[a]]] = e[COLUMN[places[a]]][ROW[places[a]]] =
        strain[a] * (places[a] < 3 ? 1 : 0.5);
}

INLINE double size_of(matrix A)
{
    double sum = 0;
    EACH(i, 3) EACH(j, 3) sum += A[i][j] * A[i][j];
    return sqrt(sum);
}

/* Whether e is sym F - I, but for a thermal strain. */
INLINE int is_linear(matrix F, matrix e, int plane)
{
    matrix gap = { {0} };
    const double thermal = F[0][0] - e[0][0];
    EACH(i, 3 - plane) EACH(j, 3 - plane) gap[i][j] = 0.5 * (F[i][j] + F[j][i]) - thermal * (i == j) - e[i][j];
    return size_of(gap) <= 4e-15 + 1e-12 * size_of(e);
}

INLINE int is_identity(matrix F)
{
    int found = 1;
    EACH(i, 3) EACH(j, 3) found &= F[i][j] == (i == j);
    return found;
}

/* Returns det A. */
static double cofactors(matrix A, matrix minors)
{
    EACH(i, 3) EACH(j, 3) {
        const int k = (i + 1) % 3, m = (i + 2) % 3, l = (j + 1) % 3, n = (j + 2) % 3;
        minors[i][j] = A[k][l] * A[m][n] - A[k][n] * A[m][l];
    }
    return A[0][0] * minors[0][0] + A[0][1] * minors[0][1] + A[0][2] * minors[0][2];
}

/* The velocity gradient at the middle of the step, times its duration. */
static void midpoint_gradient(matrix F0, matrix F1, matrix L)
{
    matrix middle, minors;
    EACH(i, 3) EACH(j, 3) middle[i][j] = 0.5 * (F0[i][j] + F1[i][j]), L[i][j] = 0;
    const double over_J = 1 / cofactors(middle, minors);
    EACH(i, 3) EACH(j, 3) EACH(k, 3) L[i][j] += (F1[i][k] - F0[i][k]) * minors[j][k] * over_J;
}

/* The thermal strain that a host has taken out of its increment `e` and not out of F1, in a step
 * that changes the temperature. Hosts define that increment in several ways, and if one of them
 * explains it there is none. `rounding` is that of the host's numbers. */
static double host_expansion(matrix F0, matrix F1, matrix e, int plane, double rounding, int element)
{
    const int n = 3 - plane;
    matrix L, gap, minors;
    double own = 0, measures[4] = {0};
    midpoint_gradient(F0, F1, L);
    EACH(i, n) own += e[i][i], measures[0] += L[i][i], measures[1] += F1[i][i] - F0[i][i];
    EACH(i, n) EACH(j, n) measures[2] += 0.5 * (F1[i][j] - F0[i][j]) * (F1[i][j] + F0[i][j]);
    measures[3] = log(cofactors(F1, minors) / cofactors(F0, minors));
    const double step = size_of(L), thermal = (measures[0] - own) / n;
    EACH(k, 4) if (!(fabs(measures[k] - own) > 4e-15 + 1e-10 * step)) return 0;

    EACH(i, 3) EACH(j, 3) gap[i][j] = i < n && j < n ? 0.5 * (L[i][j] + L[j][i]) - e[i][j] - thermal * (i == j) : 0;
    if (size_of(gap) <= 0.02 * fabs(thermal) + step * step + 10 * rounding) return thermal;
    if (size_of(e) > 0)
        STOP("the strain of element %d does not follow from its deformation gradient and a thermal "
             "strain that is the same in all directions. Take the expansion and any orientation out "
             "of the deck, and give them to the material.\n", element);
    return 0; /* this host gives no strain at all */
}

/* A point's strain from a host's deformation gradient, less the host's logarithmic thermal strain. */
INLINE void without_expansion(matrix F, double thermal, duhem_point *p)
{
    const double factor = thermal ? exp(-thermal) : 1;
    EACH(i, 3) EACH(j, 3) p->strain[3 * i + j] = factor * F[i][j];
}

/* The constants of a card: none, a lone zero, or the material's axes. Returns 0 for any others. */
INLINE int take_axes(const double *constants, int count, duhem_request *request)
{
    EACH(i, 6) request->axes[i] = count == 6 ? constants[i] : 0;
    return count == 6 || count == 0 || (count == 1 && !constants[0]);
}

INLINE void require_states(int m, int count, const char *card)
{
    if (count < materials[m].variables)
        STOP("the deck has %d state variables, and %s has %d. Use the %s of its material card.\n",
             count, materials[m].name, materials[m].variables, card);
}

/* For a host that passes no field variables. */
INLINE void require_no_fields(int m)
{
    if (materials[m].inputs > (materials[m].temperature >= 0))
        STOP("%s needs field variables, and this solver passes none to a material.\n", materials[m].name);
}

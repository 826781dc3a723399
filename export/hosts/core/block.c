/* ---- A block's step: in parts where it must be, in the material's axes, and under a mask ---- */

/* The step in `count` equal parts of the Green strain, and of the temperature if that is known. */
static mask in_parts(const material *m, const block *whole, block *b, int count)
{
    lanes lost = SPREAD(0.0), furthest = SPREAD(0.0);
    mask good = lost == 0.0;
    *b = *whole, b->dt = whole->dt / (double)count;
    EACH(part, count) {
        const double rest = 1 - (part + 1.0) / count;
        EACH(c, 6) b->E[c] = whole->E[c] + rest * (whole->state[c] - whole->E[c]);
        if (m->start) {
            const lanes last = whole->state[m->start + 1], end = whole->inputs[m->temperature];
            b->inputs[m->temperature] = pick(last > 0.0, end + rest * (last - end), end);
        }
        if (!any(good &= m->step(b, 0))) break;
        memcpy(b->state, b->new_state, (size_t)(m->variables - TOTALS) * sizeof(lanes));
        lost += b->scalars[1], furthest = pick(b->scalars[2] > furthest, b->scalars[2], furthest);
    }
    b->scalars[1] = lost, b->scalars[2] = furthest;
    return good;
}

/* Returns which of the `failed` points got through. Their moduli are central differences. */
ROUTINE mask substeps(const material *m, block *b, int tangent, mask failed)
{
    static const int counts[] = { {{ substeps | join(", ") }} };
    const mask tried = failed;
    block part;
    EACH(k, {{ substeps | length }}) {
        mask done = any(failed) ? failed & in_parts(m, b, &part, counts[k]) : failed;
        if (!any(done)) continue;
        EACH(c, 6) b->S[c] = pick(done, part.S[c], b->S[c]);
        EACH(i, 3) b->scalars[i] = pick(done, part.scalars[i], b->scalars[i]);
        EACH(i, m->variables - TOTALS) b->new_state[i] = pick(done, part.new_state[i], b->new_state[i]);
        if (tangent) EACH(d, 6) EACH(side, 2) {
            const lanes kept = b->E[d];
            const double move = side ? -1e-7 : 1e-7, factor = (d < 3 ? 0.5 : 0.25) / move;
            b->E[d] += move, done &= in_parts(m, b, &part, counts[k]), b->E[d] = kept;
            EACH(c, 6) b->D[c][d] =
                pick(done, (side ? b->D[c][d] : SPREAD(0.0)) + factor * part.S[c], b->D[c][d]);
        }
        failed &= done == 0;
    }
    return tried & (failed == 0);
}

/* The matrix that takes the components of a symmetric A to those of F A F'. */
INLINE void congruence(lanes F[3][3], lanes map[6][6])
{
    UNROLLED(a, 6) UNROLLED(b, 6) {
        const int i = ROW[a], j = COLUMN[a], A = ROW[b], B = COLUMN[b];
        map[a][b] = A == B ? F[i][A] * F[j][A] : F[i][A] * F[j][B] + F[i][B] * F[j][A];
    }
}

INLINE void map_tensor(lanes map[6][6], const lanes *from, lanes *restrict to)
{
    UNROLLED(a, 6) {
        to[a] = map[a][0] * from[0];
        UNROLLED(b, 5) to[a] += map[a][b + 1] * from[b + 1];
    }
}

/* `to` may be `from`. */
static void map_moduli(lanes map[6][6], lanes from[6][6], lanes to[6][6])
{
    lanes half[6][6], column[6], mapped[6];
    EACH(a, 6) map_tensor(map, from[a], half[a]);
    EACH(b, 6) {
        UNROLLED(a, 6) column[a] = half[a][b];
        map_tensor(map, column, mapped);
        UNROLLED(a, 6) to[a][b] = mapped[a];
    }
}

/* What a request comes to. */
typedef struct {
    const material *m;
    int stress_free, turned;
    lanes into[6][6], back[6][6]; /* between the solver's axes and the material's */
} task;

/* Returns 0 if its axes span no plane. */
static int prepare(const duhem_request *request, task *t)
{
    double Q[3][3], lengths[2];
    lanes rows[3][3], columns[3][3];
    t->m = materials + request->material, t->stress_free = request->stress_free, t->turned = 0;
    EACH(i, 6) t->turned |= request->axes[i] != 0;
    if (!t->turned) return 1;
    memcpy(Q, request->axes, sizeof request->axes);
    EACH(k, 2) {
        const double before = sqrt(Q[k][0] * Q[k][0] + Q[k][1] * Q[k][1] + Q[k][2] * Q[k][2]);
        const double along = k * (Q[0][0] * Q[1][0] + Q[0][1] * Q[1][1] + Q[0][2] * Q[1][2]);
        EACH(i, 3) Q[k][i] -= along * Q[0][i];
        lengths[k] = sqrt(Q[k][0] * Q[k][0] + Q[k][1] * Q[k][1] + Q[k][2] * Q[k][2]);
        if (!(lengths[k] > 1e-6 * before)) return 0;
        EACH(i, 3) Q[k][i] /= lengths[k];
    }
    EACH(i, 3) Q[2][i] = Q[0][(i + 1) % 3] * Q[1][(i + 2) % 3] - Q[0][(i + 2) % 3] * Q[1][(i + 1) % 3];
    EACH(i, 3) EACH(j, 3) rows[i][j] = columns[j][i] = SPREAD(Q[i][j]);
    congruence(rows, t->into), congruence(columns, t->back);
    return 1;
}

/* The step of the `sound` points, with E, S and D in the solver's axes. */
INLINE mask turned_step(task *t, block *b, int tangent, mask sound)
{
    lanes given[6], own[6];
    if (t->turned) memcpy(given, b->E, sizeof given), map_tensor(t->into, given, b->E);
    mask good = t->m->step(b, tangent) & sound;
    if (any(sound & (good == 0))) good |= substeps(t->m, b, tangent, sound & (good == 0));
    if (!t->turned) return good;
    memcpy(b->E, given, sizeof given), memcpy(own, b->S, sizeof own);
    map_tensor(t->back, own, b->S);
    if (tangent) map_moduli(t->back, b->D, b->D);
    return good;
}

/* det C */
INLINE lanes volume_squared(const lanes *E)
{
    lanes C[3][3];
    UNROLLED(i, 3) UNROLLED(j, 3) C[i][j] = 2.0 * E[COMPONENT[i][j]] + (double)(i == j);
    return determinant(C);
}

/* The stretch across the x-y plane. */
INLINE lanes thickness_of(const lanes *E)
{
    return lanes_sqrt(volume_squared(E) / ((1.0 + 2.0 * E[0]) * (1.0 + 2.0 * E[1]) - 4.0 * E[3] * E[3]));
}

/* The Green strain at the start of the step, in the solver's axes. */
INLINE void last_strain(task *t, const block *b, lanes *E)
{
    if (t->turned) map_tensor(t->back, b->state, E);
    else memcpy(E, b->state, 6 * sizeof *E);
}

#define FREE(c) (t->stress_free >> (c) & 1)

/* Newton's method on the free components of E, from where they keep the volume. It leaves D
 * condensed. A finished lane stands still. */
ROUTINE mask masked_step(task *t, block *b, mask sound)
{
    lanes last[6], A[6][7], move[6], before[6];
    last_strain(t, b, last);
    EACH(c, 6) {
        if (FREE(c)) b->E[c] = last[c];
        before[c] = SPREAD(0.0);
    }
    if (FREE(2)) b->E[2] = (0.5 + b->E[2]) * volume_squared(last) / volume_squared(b->E) - 0.5;
    for (int iteration = 1;; iteration++) {
        sound = turned_step(t, b, 1, sound & (volume_squared(b->E) > 0.0));
        EACH(i, 6) memcpy(A[i], b->D[i], sizeof b->D[i]), A[i][6] = b->S[i];
        EACH(k, 6) if (FREE(k)) {
            const lanes pivot = 1.0 / A[k][k];
            UNROLLED(j, 7) A[k][j] *= pivot;
            EACH(i, 6) if (i != k) {
                const lanes factor = A[i][k];
                UNROLLED(j, 7) A[i][j] -= factor * A[k][j];
            }
        }
        lanes square = SPREAD(1e-300), along = SPREAD(0.0), earlier = SPREAD(0.0);
        EACH(c, 6) if (FREE(c)) {
            move[c] = A[c][6] * (c < 3 ? -1.0 : -0.5);
            square += move[c] * move[c], along += move[c] * before[c], earlier += before[c] * before[c];
        }
        sound &= is_finite(square);
        const mask busy = sound & (square > {{ mixed.TOLERANCE }} * {{ mixed.TOLERANCE }});
        if (!any(busy) || iteration == {{ mixed.ITERATIONS }}) {
            sound &= busy == 0;
            break;
        }
        /* A move back that is at most half the last one ends a cycle about a kink. */
        lanes room = {{ mixed.LONGEST_MOVE }} * (FREE(2) ? 1.0 + 2.0 * b->E[2] : SPREAD(1.0));
        if (iteration > {{ mixed.PATIENCE }}) room = pick(along < 0.0, 0.5 * lanes_sqrt(earlier), room);
        const lanes share = pick(square > room * room, room / lanes_sqrt(square), SPREAD(1.0));
        EACH(c, 6) if (FREE(c)) b->E[c] += before[c] = pick(busy, share * move[c], SPREAD(0.0));
    }
    EACH(i, 6) {
        b->S[i] = FREE(i) ? SPREAD(0.0) : A[i][6];
        EACH(j, 6) b->D[i][j] = FREE(i) || FREE(j) ? SPREAD(0.0) : A[i][j];
    }
    return sound;
}

/* The whole step, with the totals of the new state. `start` is the temperature before it, or 0.
 * Returns which of the `sound` points succeeded. */
INLINE mask update_block(task *t, block *b, int tangent, lanes start, mask sound)
{
    const material *m = t->m;
    if (m->start) EACH(i, 2) b->state[m->start + i] =
        pick(b->state[m->start + i] == 0.0, start, b->state[m->start + i]);
    sound &= (b->dt >= 0.0) & is_finite(b->dt) & all_finite(b->E, 6);
    sound = t->stress_free ? masked_step(t, b, sound) : turned_step(t, b, tangent, sound);

    const lanes *old = b->state + m->variables;
    lanes *now = b->new_state + m->variables;
    now[HOST_EXPANSION] = old[HOST_EXPANSION];
    now[DISSIPATION] = old[DISSIPATION] + b->scalars[1];
    now[RANGE_RATIO] = pick(b->scalars[2] > old[RANGE_RATIO], b->scalars[2], old[RANGE_RATIO]);
    now[LEFT_RANGE] = pick(now[RANGE_RATIO] > 1.0, SPREAD(1.0), SPREAD(0.0));
    return sound;
}

/* From a block's S and D to the current configuration, whose volume is J. `jaumann` may be null. */
INLINE void push_forward(lanes F[3][3], lanes J, block *b, lanes *sigma, lanes (*jaumann)[6])
{
    lanes push[6][6];
    const lanes over_J = 1.0 / J;
    congruence(F, push);
    map_tensor(push, b->S, sigma);
    UNROLLED(a, 6) sigma[a] *= over_J;
    if (!jaumann) return;
    map_moduli(push, b->D, jaumann);
    UNROLLED(a, 6) UNROLLED(c, 6) {
        const int i = ROW[a], j = COLUMN[a], k = ROW[c], l = COLUMN[c];
        jaumann[a][c] *= over_J;
        if (j == l) jaumann[a][c] += 0.5 * sigma[COMPONENT[i][k]];
        if (j == k) jaumann[a][c] += 0.5 * sigma[COMPONENT[i][l]];
        if (i == k) jaumann[a][c] += 0.5 * sigma[COMPONENT[j][l]];
        if (i == l) jaumann[a][c] += 0.5 * sigma[COMPONENT[j][k]];
    }
}

/* The native runtime's kernel: step.c on blocks of points, with one in each SIMD lane. */
{% set prefix = "" %}
{% include "lanes.h" %}
{% include "tensors.h" %}
{% if code.assembly %}
{% include "across.h" %}
{% endif %}
{% from "macros.c" import run with context %}
{% include "step.c" %}

/* Each point is given its dt, and then any other inputs. */
enum { GIVEN = 1 + {{ code.externals }}, FRAMES = {{ 2 if code.paired else 1 }} };

int lane_count(void) { return LANES; }
size_t frame_bytes(void) { return FRAMES * sizeof(frame); }

/* Squares that cover a full block. The last may overlap, or leave one number to go by itself. */
#define EACH_SQUARE(i, size)                                                                       \
    for (int next = 0, i; i = next + LANES < (size) ? next : (size) - LANES, next + 1 < (size); next += LANES)
#define IS_ODD(size) ((size) % LANES == 1)

ROUTINE void gather_singly(lanes *to, const double *from, int size, ptrdiff_t stride, int count)
{
    EACH(l, LANES) EACH(i, size) AT(to[i], l) = from[(l < count ? l : count - 1) * stride + i];
}

INLINE lanes column(const double *from, ptrdiff_t stride)
{
    lanes found;
    UNROLLED(l, LANES) AT(found, l) = from[l * stride];
    return found;
}

/* From `count` points of `size` numbers, `stride` apart. Spare lanes repeat the last point. */
INLINE void gather(lanes *to, const double *from, int size, ptrdiff_t stride, int count)
{
    if (count < LANES) gather_singly(to, from, size, stride, count);
    else if (size < LANES || LANES == 1) EACH(i, size) to[i] = column(from + i, stride);
    else {
        EACH_SQUARE(i, size) {
            lanes square[LANES];
            UNROLLED(l, LANES) memcpy(square + l, from + l * stride + i, sizeof(lanes));
            transpose(square);
            UNROLLED(l, LANES) to[i + l] = square[l];
        }
        if (IS_ODD(size)) to[size - 1] = column(from + size - 1, stride);
    }
}

ROUTINE void scatter_singly(double *to, const lanes *from, int size, ptrdiff_t stride, int count, mask good)
{
    EACH(l, count) EACH(i, size) to[l * stride + i] = AT(good, l) ? AT(from[i], l) : 0;
}

/* The reverse, with zeros for the points that are not good. */
INLINE void scatter(double *to, const lanes *from, int size, ptrdiff_t stride, int count, mask good)
{
    if (count < LANES || LANES == 1 || any(good == 0)) scatter_singly(to, from, size, stride, count, good);
    else if (size == 1 && stride == 1) memcpy(to, from, sizeof *from);
    else if (size < LANES) UNROLLED(l, LANES) UNROLLED(i, size) to[l * stride + i] = AT(from[i], l);
    else {
        EACH_SQUARE(i, size) {
            lanes square[LANES];
            UNROLLED(l, LANES) square[l] = from[i + l];
            transpose(square);
            UNROLLED(l, LANES) memcpy(to + l * stride + i, square + l, sizeof(lanes));
        }
        if (IS_ODD(size)) UNROLLED(l, LANES) to[l * stride + size - 1] = AT(from[size - 1], l);
    }
}

/* Ask for a block's memory before it is needed. A solver's states do not fit in the cache. */
INLINE void expect(const double *block, int size)
{
    for (int i = 0; i < size * LANES; i += 8) __builtin_prefetch(block + i);
}

INLINE void take(frame *f, const double *F, const double *state, const double *given, int count, int packed)
{
    if (packed) memcpy(f->F, F, sizeof f->F);
    else gather(&f->F[0][0], F, 9, 9, count);
    gather(f->state, state, STATES, STATES, count);
    gather(f->dt, given, 1, GIVEN, count);
    if (GIVEN > 1) gather(f->external, given + 1, GIVEN - 1, GIVEN, count);
}

{% if entry == "pullback" and code.assembly %}
{% include "points_adjoint.c" %}
{% elif entry == "pullback" %}
void pullback(frame *f, const double *w, ptrdiff_t n, const double *F, const double *state,
              const double *given, ptrdiff_t directions, const double *seeds, ptrdiff_t seed_stride,
              double *result, uint8_t *converged)
{
    const int size = {{ code.derivatives }};
    for (ptrdiff_t p = 0; p < n; p += LANES) {
        const int count = n - p < LANES ? (int)(n - p) : LANES;
        take(f, F + 9 * p, state + STATES * p, given + GIVEN * p, count, 0);
        const mask good = advance(f, w, 0);
        prepare_sweeps(f, w);
        for (ptrdiff_t d = 0; d < directions; d++) {
            const double *seed = seeds + p * seed_stride + d * (6 + STATES);
            gather(f->seed, seed, 6 + STATES, seed_stride, count);
            sweep(f, w);
            scatter(result + (p * directions + d) * size, f->derivative, size, directions * size,
                    count, good);
        }
        EACH(l, count) converged[p + l] = AT(good, l) != 0;
    }
}
{% else %}
/* dP_iJ/dF_kL = delta_ik S_JL + F_iM F_kN dS_MJ/dE_NL */
ROUTINE void nominal_tangent(const frame *restrict f, lanes D[6][6], lanes (*restrict A)[3][3][3])
{
    lanes F[3][3];
    memcpy(F, f->F, sizeof F);
    UNROLLED(L, 3) UNROLLED(k, 3) {
        const int *d = COMPONENT[L];
        lanes half[6];
        UNROLLED(c, 6)
            half[c] = F[k][0] * D[c][d[0]] + F[k][1] * D[c][d[1]] + F[k][2] * D[c][d[2]];
        UNROLLED(i, 3) UNROLLED(J, 3) {
            const int *c = COMPONENT[J];
            const lanes sum = F[i][0] * half[c[0]] + F[i][1] * half[c[1]] + F[i][2] * half[c[2]];
            A[i][J][k][L] = i == k ? sum + f->stress[c[L]] : sum;
        }
    }
}

/* Without S, whole blocks of F, P and dP_dF are aligned and in the order of the lanes. */
void update(frame *frames, const double *w, ptrdiff_t n, const double *F, const double *state,
            const double *given, double *S, double *P, double *dP_dF, double *new_state,
            double *scalars, uint8_t *converged)
{
    mask sound[FRAMES];
    for (ptrdiff_t p = 0; p < n; p += LANES) {
        const int count = n - p < LANES ? (int)(n - p) : LANES;
        frame *f = frames + p / LANES % FRAMES;
        expect(state + STATES * (p + 4 * LANES), STATES), expect(new_state + STATES * (p + 2 * LANES), STATES);
{% if code.paired %}
        /* Two blocks start together, so that one's arithmetic fills the other's waits. */
        if (f == frames) {
            EACH(u, 2) {
                const ptrdiff_t q = p + LANES < n ? p + u * LANES : p;
                take(f + u, F + 9 * q, state + STATES * q, given + GIVEN * q, n - q < LANES ? (int)(n - q) : LANES, !S);
                sound[u] = begin(f + u, w);
            }
            {{ run("start") }}
        }
        mask good = settle(f, w, sound[f - frames], {{ tolerance }});
{% else %}
        take(f, F + 9 * p, state + STATES * p, given + GIVEN * p, count, !S);
        mask good = advance(f, w, dP_dF != 0);
{% endif %}
        if (dP_dF) {
            lanes D[6][6], A[3][3][3][3];
            if (S) expect(dP_dF + 81 * p, 81);
            good &= differentiate(f, w, D);
            nominal_tangent(f, D, S ? A : (void *)(dP_dF + 81 * p));
            if (S) scatter(dP_dF + 81 * p, &A[0][0][0][0], 81, 81, count, good);
        }
        lanes second[3][3], first[3][3];
        UNROLLED(i, 3) UNROLLED(j, 3) second[i][j] = f->stress[COMPONENT[i][j]];
        UNROLLED(i, 3) UNROLLED(j, 3)
            first[i][j] = f->F[i][0] * second[0][j] + f->F[i][1] * second[1][j]
                          + f->F[i][2] * second[2][j];
        if (S) {
            scatter(S + 9 * p, &second[0][0], 9, 9, count, good);
            scatter(P + 9 * p, &first[0][0], 9, 9, count, good);
        } else memcpy(P + 9 * p, first, sizeof first);
        if (any(good == 0))
            EACH(i, STATES) f->new_state[i] = pick(good, f->new_state[i], f->state[i]);
        scatter(new_state + STATES * p, f->new_state, STATES, STATES, count, good == good);
        UNROLLED(i, 3) scatter(scalars + i * n + p, f->scalars + i, 1, 1, count, good);
        if (count == LANES && !any(good == 0)) memset(converged + p, 1, LANES);
        else EACH(l, count) converged[p + l] = AT(good, l) != 0;
    }
}

/* `update` on the items of a tuple of NumPy arrays, since ctypes is slow to pass each by itself.
 * The first is room for a frame. */
void update_arrays(char **arrays, ptrdiff_t n, ptrdiff_t tangent)
{
#define DATA(item) (*(void **)(arrays[item] + {{ data_offset }}))
    frame *f = (frame *)(((uintptr_t)DATA(0) + 63) / 64 * 64);
    update(f, DATA(1), n, DATA(2), DATA(3), DATA(4), DATA(5), DATA(6), tangent ? DATA(7) : 0,
           DATA(8), DATA(9), DATA(10));
}
{% endif %}

/* The points of an assembly, and Newton's method for the unknowns that they share.
 * material/equations/assembly.py has the equations. */
{% import "lu.c" as lu %}
{% set a, law, one = code.assembly, code.assembly.law, prefix ~ "point_" %}
{% set D, columns = law.strains, a.shared + a.measures %}
{% set count = "GROUPS(%d)" % a.points %}
{% set table = "w + %d + BLOCK(g, %d)" % (a.table, law.coefficients | length) %}
{% set shared_state = a.first_state + a.points * law.states %}
{% set each_point = "EACH(l, ACROSS) if ((p = ACROSS * (g + u) + l) < %d)" % a.points %}

/* The maps of the points in group g. Their column a starts at entry {{ D }} * a. */
INLINE const double *map_of(const double *w, int g)
{
    return w + {{ a.maps }} + BLOCK(g, {{ D * columns }});
}

/* Add the columns from `first` to `end` of a map, times those of x, to the strain e. */
INLINE void add_strain(const double *restrict B, const lanes *restrict x, int first, int end,
                       wide_lanes *restrict e)
{
    wide_lanes sum[{{ D }}];
    UNROLLED(i, {{ D }}) sum[i] = e[i];
    for (int a = first; a < end; a++) UNROLLED(i, {{ D }}) sum[i] += wide_ENTRY(B, {{ D }} * a + i) * x[a];
    UNROLLED(i, {{ D }}) e[i] = sum[i];
}

/* The transpose: add the work of a point's stress on those columns to `force`. */
INLINE void add_force(const double *restrict B, const wide_lanes *restrict stress, int first,
                      int end, wide_lanes *restrict force)
{
    for (int a = first; a < end; a++) {
        wide_lanes sum = force[a];
        UNROLLED(i, {{ D }}) sum += wide_ENTRY(B, {{ D }} * a + i) * stress[i];
        force[a] = sum;
    }
}

/* The same for the stress of group g, into f->sums. */
INLINE void add_own_force(frame *restrict f, const double *restrict w, int g, int first, int end)
{
{% if a.radial %}
    const double *restrict B = map_of(w, g);
    wide_lanes s[6];
    UNROLLED(i, 6) s[i] = f->point_stress[g][i];
    for (int a = first; a < end; a++) {
        wide_lanes five = wide_ENTRY(B, 6 * a) * s[0];
        UNROLLED(i, 4) five += wide_ENTRY(B, 6 * a + i + 1) * s[i + 1];
        f->along[a][g] = five; /* for `sum_stiffness` */
        f->sums[a] += five + wide_ENTRY(B, 6 * a + 5) * s[5];
    }
{% else %}
    add_force(map_of(w, g), f->point_stress[g], first, end, f->sums);
{% endif %}
}

/* Solve every point at f->x, from f->shift to f->found. With `keep`, each has its own frame. */
static mask step_points(frame *restrict f, const double *restrict w, mask sound, int tangent,
                        int keep, double tolerance)
{
    lanes *scalars = f->totals + {{ a.measures }};
    wide_mask good = FOR_ALL(sound);
    scalars[0] = scalars[1] = SPREAD(0.0);
    EACH(a, {{ a.shared }}) f->sums[a] = wide_SPREAD(0.0);
    for (int g = 0, p; g < {{ count }}; g += {{ law.width }}) {
        {{ one }}frame *c = f->point + keep * g;
        UNROLLED(u, {{ law.width }}) {
            UNROLLED(i, {{ D }}) c[u].strain[i] = f->point_strain[g + u][i];
            add_strain(map_of(w, g + u), f->x, 0, {{ a.shared }}, c[u].strain);
            if (ACROSS > 1) EACH(i, {{ law.states }}) c[u].state[i] = wide_SPREAD(0.0);
            {{ each_point }} EACH(i, {{ law.states }})
                POINT(c[u].state[i], l) = f->state[{{ a.first_state }} + {{ law.states }} * p + i];
            EACH(i, {{ law.unknowns }}) c[u].shift[i] = f->shift[g + u][i];
            c[u].dt[0] = wide_SPREAD(f->dt[0]);
            EACH(i, {{ law.externals }}) c[u].external[i] = wide_SPREAD(f->condition[i]);
        }
        good = {{ one }}settle(c, {{ table }}, good, tolerance);
        if (tangent) {{ one }}stiffness(c, {{ table }}, f->moduli[g]);
        UNROLLED(u, {{ law.width }}) {
            {{ each_point }} {
                lanes *state = f->new_state + {{ a.first_state }} + {{ law.states }} * p;
                EACH(i, {{ law.states }}) state[i] = POINT(c[u].new_state[i], l);
                UNROLLED(i, 2) scalars[i] += POINT(c[u].scalars[i], l);
            }
            EACH(i, {{ law.unknowns }}) f->found[g + u][i] = c[u].shift[i];
            UNROLLED(i, {{ D }}) f->point_stress[g + u][i] = c[u].stress[i];
            add_own_force(f, w, g + u, 0, {{ a.shared }});
        }
    }
    EACH(a, {{ a.shared }}) {
        f->force[a] = {{ assembly.SPRING }} * f->x[a] + total(f->sums[a]);
        scalars[0] += 0.5 * {{ assembly.SPRING }} * f->x[a] * f->x[a];
    }
    return ALL(good);
}

{% if a.radial %}
/* A radial point's stiffness is a + b u u' in its first five strains, where u is along their stress,
 * and constant in the sixth. The table has the products of its map with itself, which makes this
 * three times faster than the general sum. */
INLINE void sum_stiffness(frame *restrict f, const double *restrict w, const int n)
{
    wide_lanes plain[{{ count }}], (*restrict v)[{{ count }}] = f->along, bv[{{ count }}], b[{{ count }}];
    EACH(g, {{ count }}) {
        const wide_lanes *restrict M = f->moduli[g], *restrict s = f->point_stress[g];
        wide_lanes square = wide_SPREAD(1e-100), work = wide_SPREAD(0.0), trace = work;
        UNROLLED(i, 5) {
            wide_lanes row = M[6 * i] * s[0];
            UNROLLED(j, 4) row += M[6 * i + j + 1] * s[j + 1];
            square += s[i] * s[i], work += s[i] * row, trace += M[7 * i];
        }
        const wide_lanes inverse = 1.0 / square;
        const wide_lanes share = (square - 1e-100) * inverse; /* 0 with no stress, and else 1 */
        b[g] = 0.25 * inverse * (5.0 * work * inverse - share * trace);
        plain[g] = 0.2 * (trace - b[g] * square);
    }
    /* Blocks of four run past the end of a row, where the table and v have room. */
    EACH(k, 3) EACH(g, {{ count }}) v[n + k][g] = wide_SPREAD(0.0);
    EACH(a, n) {
        const double *restrict row = w + {{ a.products }} + a * (a + 1) / 2 * {{ a.padded + 1 }};
        EACH(g, {{ count }}) bv[g] = b[g] * v[a][g];
        for (int c = 0; c <= a; c += 4) {
            wide_lanes first[4], second[4];
            const double *restrict block = row + {{ a.padded + 1 }} * c;
            UNROLLED(k, 4) first[k] = second[k] = wide_SPREAD(0.0);
            EACH(g, {{ count }}) UNROLLED(k, 4) {
                first[k] += plain[g] * wide_ENTRY(block + {{ a.padded + 1 }} * k + ACROSS * g, 0);
                second[k] += bv[g] * v[c + k][g];
            }
            UNROLLED(k, 4) if (c + k <= a) f->matrix[n * (c + k) + a] =
                total(first[k] + second[k]) + block[{{ a.padded + 1 }} * k + {{ a.padded }}];
        }
    }
}

{% endif %}
{% for name, n in [("shared_stiffness", a.shared)] + [("whole_stiffness", columns)] * (entry == "update") %}
{% set block = 2 - n % 2 %}
/* The stiffness of the first {{ n }} entries of x, with the shared unknowns eliminated. */
ROUTINE void {{ name }}(frame *restrict f, const double *restrict w)
{
{% if a.radial %}
    sum_stiffness(f, w, {{ n }});
{% else %}
    wide_lanes *restrict sums = f->sums;
    EACH(a, {{ n * n }}) sums[a] = wide_SPREAD(0.0);
    EACH(g, {{ count }}) {
        const double *restrict B = map_of(w, g);
        const wide_lanes *restrict M = f->moduli[g];
        for (int b = 0; b < {{ n }}; b += {{ block }}) {
            wide_lanes stress[{{ block }}][{{ D }}];
            UNROLLED(i, {{ D }}) UNROLLED(k, {{ block }}) {
                stress[k][i] = M[{{ D }} * i] * wide_ENTRY(B, {{ D }} * (b + k));
                UNROLLED(j, {{ D - 1 }})
                    stress[k][i] += M[{{ D }} * i + j + 1] * wide_ENTRY(B, {{ D }} * (b + k) + j + 1);
            }
            for (int a = {{ "b" if a.symmetric else 0 }}; a < {{ n }}; a++) UNROLLED(k, {{ block }}) {
                wide_lanes sum = sums[{{ n }} * a + b + k];
                UNROLLED(i, {{ D }}) sum += wide_ENTRY(B, {{ D }} * a + i) * stress[k][i];
                sums[{{ n }} * a + b + k] = sum;
            }
        }
    }
{% if a.symmetric %}
    EACH(a, {{ n }}) EACH(b, a + 1) f->matrix[{{ n }} * b + a] = total(sums[{{ n }} * a + b]);
{% else %}
    EACH(a, {{ n * n }}) f->matrix[a] = total(sums[a]);
{% endif %}
{% endif %}
    lanes *restrict H = f->matrix;
    EACH(k, {{ a.shared }}) H[{{ n + 1 }} * k] += {{ assembly.SPRING }};
    EACH(k, {{ a.shared }}) {
        {{ lu.eliminate("lanes", "H", n, n, "EACH", a.symmetric) | indent(8) }}
    }
{% if a.symmetric %}
    for (int a = {{ a.shared }}; a < {{ n }}; a++)
        for (int b = {{ a.shared }}; b < a; b++) H[{{ n }} * a + b] = H[{{ n }} * b + a];
{% endif %}
}

{% endfor %}
/* Bring the shared unknowns into equilibrium, from their values in the state, and fill in
 * f->totals. The energy is convex along a move, so the line search seeks where its slope is small.
 * A finished lane stands still. `slack` times |e| adds to the tolerance. Returns where it succeeded. */
static mask solve_points(frame *restrict f, const double *restrict w, mask sound, int tangent,
                         int keep, double slack)
{
    lanes base[{{ a.shared or 1 }}], move[{{ a.shared or 1 }}], x[{{ a.shared or 1 }}];
    lanes share = SPREAD(1.0), descent = SPREAD(1e300), best = SPREAD(1e300);
    EACH(a, {{ a.shared }}) base[a] = f->x[a] = f->state[{{ shared_state }} + a], move[a] = SPREAD(0.0);
    lanes limit = SPREAD({{ assembly.TOLERANCE }} * {{ assembly.TOLERANCE }});
    EACH(a, {{ a.measures }}) {
        f->x[{{ a.shared }} + a] = f->measure[a];
        limit += slack * slack * f->measure[a] * f->measure[a];
    }
    EACH(g, {{ count }}) {
        UNROLLED(i, {{ D }}) f->point_strain[g][i] = wide_SPREAD(0.0);
        add_strain(map_of(w, g), f->x, {{ a.shared }}, {{ columns }}, f->point_strain[g]);
    }
    for (int evaluations = 1;; evaluations++) {
        const mask good = step_points(f, w, sound, {{ 1 if a.shared else "tangent" }}, keep,
                                      {{ tolerance }} + 0.01 * slack);
        lanes merit = SPREAD(0.0), slope = SPREAD(0.0), next = SPREAD(0.0);
        EACH(a, {{ a.shared }}) merit += f->force[a] * f->force[a], slope += f->force[a] * move[a];
        if (evaluations == 1) sound &= good;
        const mask solved = good & (merit <= limit), busy = sound & ~solved;
        if (!any(busy) || evaluations == {{ assembly.MAX_EVALUATIONS }}) {
            sound &= solved;
            break;
        }
        EACH(g, {{ count }}) EACH(i, {{ law.unknowns }}) {
            const wide_lanes next = wide_pick(FOR_ALL(good), f->found[g][i], wide_SPREAD(0.0));
            f->shift[g][i] = wide_pick(FOR_ALL(busy), next, f->shift[g][i]);
        }
        shared_stiffness(f, w);
        EACH(a, {{ a.shared }}) x[a] = -f->force[a];
        {{ lu.substitute("f->matrix", a.shared, a.shared, "EACH", 1) | indent(8) }}
        EACH(a, {{ a.shared }}) next -= f->force[a] * x[a];

        const mask accept =
            good & ((slope <= 0.5 * descent) | (merit < 0.25 * best) | (share <= {{ shortest_move }}));
        const lanes secant = descent / (descent + slope);
        share = pick(accept, SPREAD(1.0), share * pick(good & (secant > 0.1), secant, SPREAD(0.1)));
        descent = pick(accept, pick(next > 0.0, next, -next), descent);
        best = pick(accept & (merit < best), merit, best);
        EACH(a, {{ a.shared }}) {
            move[a] = pick(accept, x[a], move[a]);
            base[a] = pick(accept, f->x[a], base[a]);
            f->x[a] = pick(busy, base[a] + share * move[a], f->x[a]);
        }
    }
    EACH(a, {{ a.shared }}) f->new_state[{{ shared_state }} + a] = f->x[a];
    EACH(a, {{ a.measures }}) f->sums[{{ a.shared }} + a] = wide_SPREAD(0.0);
    EACH(g, {{ count }}) add_own_force(f, w, g, {{ a.shared }}, {{ columns }});
    EACH(a, {{ a.measures }}) f->totals[a] = total(f->sums[{{ a.shared }} + a]);
{% if entry == "update" %}
    if (tangent) whole_stiffness(f, w);
    EACH(a, {{ a.measures }}) EACH(b, {{ a.measures }})
        f->totals[{{ a.measures + 2 }} + {{ a.measures }} * a + b] =
            tangent ? f->matrix[{{ columns }} * ({{ a.shared }} + a) + {{ a.shared }} + b] : SPREAD(0.0);
{% else %}
    (void)tangent;
{% endif %}
    return sound;
}

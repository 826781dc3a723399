{# Gaussian elimination with no pivoting, as in material/equations/linear.py. The matrix `a` has
   `n` rows of `stride` numbers of the given type. `each` is the macro that loops over them. #}

{# A loop up to n. The compiler unrolls only one whose bounds are constants. #}
{% macro between(each, i, first, n) %}
{% if each == "EACH" %}for (int {{ i }} = {{ first }}; {{ i }} < {{ n }}; {{ i }}++)
{%- else %}{{ each }}({{ i }}, {{ n }}) if ({{ i }} >= {{ first }}){% endif %}
{%- endmacro %}

{# Step k of the factorisation. It leaves L below the diagonal, U above it, and inverted pivots.
   Of a `symmetric` matrix, it reads and updates the upper triangle alone. #}
{% macro eliminate(type, a, n, stride, each, symmetric=false) %}
{{ type }} *pivot = {{ a }} + k * {{ stride }};
pivot[k] = 1.0 / pivot[k];
{{ between(each, "i", "k + 1", n) }} {
    {{ type }} *row = {{ a }} + i * {{ stride }};
    const {{ type }} factor = row[k] = {{ "pivot[i]" if symmetric else "row[k]" }} * pivot[k];
    {{ between(each, "j", "i" if symmetric else "k + 1", n) }} row[j] -= factor * pivot[j];
}
{%- endmacro %}

{# Divide x, which has `columns` columns, by the matrix that has these factors. #}
{% macro substitute(a, n, stride, each, columns) %}
{{ each }}(i, {{ n }}) {{ "EACH(j, i)" if each == "EACH" else "%s(j, %s) if (j < i)" % (each, n) }} UNROLLED(d, {{ columns }})
    x[i * {{ columns }} + d] -= {{ a }}[i * {{ stride }} + j] * x[j * {{ columns }} + d];
{{ each }}(back, {{ n }}) {
    const int i = {{ n }} - 1 - back;
    /* The entry that was found last is needed last. */
    {{ "EACH(k, back)" if each == "EACH" else "%s(k, %s) if (k < back)" % (each, n) }} UNROLLED(d, {{ columns }}) {
        const int j = {{ n }} - 1 - k;
        x[i * {{ columns }} + d] -= {{ a }}[i * {{ stride }} + j] * x[j * {{ columns }} + d];
    }
    UNROLLED(d, {{ columns }}) x[i * {{ columns }} + d] *= {{ a }}[i * {{ stride }} + i];
}
{%- endmacro %}

{# Divide one column x by the transpose of that matrix. #}
{% macro substitute_transposed(a, n, stride) %}
EACH(i, {{ n }}) {
    EACH(j, i) x[i] -= {{ a }}[j * {{ stride }} + i] * x[j];
    x[i] *= {{ a }}[i * {{ stride }} + i];
}
for (int i = {{ n }} - 1; i >= 0; i--)
    for (int j = i + 1; j < {{ n }}; j++) x[i] -= {{ a }}[j * {{ stride }} + i] * x[j];
{%- endmacro %}

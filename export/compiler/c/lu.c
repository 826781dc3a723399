{# Gaussian elimination with no pivoting, as in material/equations/linear.py. The matrix `a` has
   `n` rows of `stride` numbers of the given type. `each` is the macro that loops over them. #}

{# Step k of the factorisation. It leaves L below the diagonal, U above it, and inverted pivots. #}
{% macro eliminate(type, a, n, stride, each) %}
{{ type }} *pivot = {{ a }} + k * {{ stride }};
pivot[k] = 1.0 / pivot[k];
{{ each }}(i, {{ n }}) if (i > k) {
    {{ type }} *row = {{ a }} + i * {{ stride }};
    const {{ type }} factor = row[k] *= pivot[k];
    {{ each }}(j, {{ n }}) if (j > k) row[j] -= factor * pivot[j];
}
{%- endmacro %}

{# Divide x, which has `columns` columns, by the matrix that has these factors. #}
{% macro substitute(a, n, stride, each, columns) %}
{{ each }}(i, {{ n }}) {{ each }}(j, {{ n }}) if (j < i) UNROLLED(d, {{ columns }})
    x[i * {{ columns }} + d] -= {{ a }}[i * {{ stride }} + j] * x[j * {{ columns }} + d];
{{ each }}(back, {{ n }}) {
    const int i = {{ n }} - 1 - back;
    /* The entry that was found last is needed last. */
    {{ each }}(k, {{ n }}) if (k < back) UNROLLED(d, {{ columns }}) {
        const int j = {{ n }} - 1 - k;
        x[i * {{ columns }} + d] -= {{ a }}[i * {{ stride }} + j] * x[j * {{ columns }} + d];
    }
    UNROLLED(d, {{ columns }}) x[i * {{ columns }} + d] *= {{ a }}[i * {{ stride }} + i];
}
{%- endmacro %}

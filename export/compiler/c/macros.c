{# The calls that make up one stage of `code`. #}
{% macro run(name) %}
{% for body in (code.stages | selectattr("name", "eq", name) | first).bodies %}
{{ " " if loop.index0 else "" }}{{ prefix }}{{ name }}_{{ loop.index }}(f, w);
{%- endfor %}
{% endmacro %}

{# Between these two, the names of solver.c, step.c and points.c start with `prefix`. #}
{% set own = "WIDTH STRAINS STATES UNKNOWNS ROOM frame factorise substitute solve settle sweep "
             "prepare_sweeps stiffness begin advance differentiate map_of add_strain add_force "
             "add_own_force step_points sum_stiffness shared_stiffness whole_stiffness solve_points" %}
{% macro enter() %}
{% for name in own.split() %}
#define {{ name }} {{ prefix }}{{ name }}
{% endfor %}
{% endmacro %}
{% macro leave() %}
{% for name in own.split() %}
#undef {{ name }}
{% endfor %}
{% endmacro %}

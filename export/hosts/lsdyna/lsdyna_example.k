$ {{ mark }}
$ A unit cube of {{ materials[0].name }} in simple shear, there and back. README.md has the answers.
*KEYWORD
*INCLUDE
lsdyna_material.k
*CONTROL_TERMINATION
{{ "%10.3E" % (2 * example.duration) }}
*DATABASE_ELOUT
{{ "%10.3E" % example.duration }}
*DATABASE_HISTORY_SOLID
1
*PART
cube
1,1,1
*SECTION_SOLID
1,1
*NODE
{% for x, y, z in example.corners %}
{{ loop.index }},{{ x }}.,{{ y }}.,{{ z }}.,{{ 5 if y else 7 }}
{% endfor %}
*ELEMENT_SOLID
1,1,1,2,3,4,5,6,7,8
*SET_NODE_LIST
1
3,4,7,8
*BOUNDARY_PRESCRIBED_MOTION_SET
1,1,2,1,{{ "%.3E" % example.shear }}
*DEFINE_CURVE
1
0.,0.
{{ "%.3E" % example.duration }},1.
{{ "%.3E" % (3 * example.duration) }},-1.
{% if example.temperature is not none %}
*LOAD_THERMAL_LOAD_CURVE
2
*DEFINE_CURVE
2
0.,{{ example.temperature }}
{{ "%.3E" % (3 * example.duration) }},{{ example.temperature }}
{% endif %}
*END

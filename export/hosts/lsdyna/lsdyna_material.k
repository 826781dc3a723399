$ {{ mark }}
$ Replace each density RO. To turn a material, give its x axis and a direction in its x-y plane as
$ the constants 2 to 7. BULK and G bound its speed of sound within its range.
*KEYWORD
{% for material in materials %}
*MAT_USER_DEFINED_MATERIAL_MODELS
$ {{ material.name }}{{ ", which reads the temperature in " ~ temperature_unit if material.temperature >= 0 else "" }}
$      MID        RO        MT       LMC       NHV    IORTHO     IBULK        IG
{{ "%10d%10.3E%10d%10d%10d%10d%10d%10d" % (loop.index, example.density, 41, 9, material.variables | length + 36, 0, 8, 9) }}
$    IVECT     IFAIL    ITHERM    IHYPER
{{ "%10d%10d%10d%10d" % (0, 0, material.temperature >= 0, 1) }}
$   NUMBER        X1        X2        X3        Y1        Y2        Y3      BULK
{{ "%10.1f" % loop.index }}{{ "       0.0" * 6 }}{{ "%10.3E" % material.moduli.isotropic[0] }}
$        G
{{ "%10.3E" % material.moduli.isotropic[1] }}
{% for name in material.variables %}
$ History variable {{ loop.index }} is {{ name }}.
{% endfor %}
{% endfor %}
*END

"""MFront's generic interface, which code_aster and OpenGeoSys load through MGIS."""

from duhem.export.hosts.host import Host

HOST = Host(
    "mgis",
    ("mgis.c", "mgis_example.py"),
    {"hypotheses": {"Tridimensional": 6, "PlaneStrain": 4, "Axisymmetrical": 4, "PlaneStress": 4}},
    {"mgis_example.py": "mgis_example.py.txt"},
)

"""OpenRadioss's user law 01, in Fortran over the plain interface."""

from duhem.export.hosts.host import Host

HOST = Host(
    "radioss",
    ("radioss.f90", "radioss_material.rad", "radioss_example_0000.rad", "radioss_example_0001.rad"),
)

"""LS-DYNA's user material 41, in Fortran over the plain interface."""

from duhem.export.hosts.host import Host

HOST = Host("lsdyna", ("lsdyna.f90", "lsdyna_material.k", "lsdyna_example.k"))

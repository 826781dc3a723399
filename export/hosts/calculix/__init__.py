"""CalculiX's user material, and the script that builds CalculiX with it."""

from duhem.export.hosts.host import Host

DEBIAN_PACKAGES = ("dpkg-dev", "gfortran", "libarpack2-dev", "liblapack-dev", "libspooles-dev")

HOST = Host(
    "calculix",
    ("calculix.c", "build_calculix.sh", "calculix_material.inp", "calculix_example.inp"),
    {"debian_packages": DEBIAN_PACKAGES},
)

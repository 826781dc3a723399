"""Abaqus/Standard's UMAT. Its file holds the core too, so that it compiles alone."""

from duhem.export.hosts.host import Host

LOCAL_AXES = -1
"""The material constant by which a deck says that its section is oriented."""

HOST = Host(
    "abaqus", ("umat.c", "abaqus_material.inp", "abaqus_example.inp"), {"local_axes": LOCAL_AXES}
)

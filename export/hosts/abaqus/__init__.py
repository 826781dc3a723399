"""Abaqus/Standard's UMAT, which MOOSE and Elmer take too."""

from duhem.export.hosts.host import Host

HOST = Host("abaqus", ("umat.c", "abaqus_material.inp", "abaqus_example.inp"))

"""Abaqus/Explicit's VUMAT."""

from duhem.export.hosts.host import Host

HOST = Host("explicit", ("vumat.c", "explicit_material.inp", "explicit_example.inp"))

"""The USERMAT of Ansys Mechanical APDL."""

from duhem.export.hosts.host import Host

HOST = Host("ansys", ("usermat.c", "ansys_material.mac", "ansys_example.mac"))

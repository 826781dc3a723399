"""The C under every host, and its plain interface.

core.c joins its parts. A template that sets `batched` first gets one point in each SIMD lane, and
one that sets `public` gives the functions of duhem.h to other files.
"""

from duhem.export.hosts.host import Host

HOST = Host("core", ("duhem.h", "duhem.c"))

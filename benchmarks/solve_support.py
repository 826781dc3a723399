"""What the benchmarks of `duhem solve` share."""

import json
import shutil
import subprocess
import sys
import time

import meshio
import numpy as np
from rve_support import FOLDER, ONE_THREAD

STEEL = {"young": 200e3, "poisson": 0.3, "yield_stress": 250, "hardening": 2000}
J2 = 'law = "j2"\n' + "".join(f"{key} = {value}\n" for key, value in STEEL.items())
SIMO = (
    'law = "j2"\nyoung = 206.9\npoisson = 0.29\nyield_stress = 0.45\n'
    "saturation = 0.265\nsaturation_rate = 16.93\nhardening = 0.12924\n"
)

_SCRIPT = """
import duhem, json, resource, sys
from mpi4py import MPI
comm, seen = MPI.COMM_WORLD, []
def look(*_):
    seen.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-9)
summary = duhem.solve(*sys.argv[1:], progress=look)
look()
before_plot, peaks = comm.gather(seen[-2]), comm.gather(seen[-1])
if comm.rank == 0:
    print(json.dumps(summary | dict(gigabytes=sum(peaks), peaks=peaks, before_plot=before_plot)))
"""


def grid(cells, place):
    """A mesh of linear cells, whose nodes are `place` of a unit square's or cube's."""
    shape, dim = np.add(cells, 1), len(cells)
    ring = [(0, 0), (1, 0), (1, 1), (0, 1)]
    corners = np.array(ring if dim == 2 else [(*xy, z) for z in (0, 1) for xy in ring])
    nodes = np.indices(cells).reshape(dim, -1, 1) + corners.T[:, None]
    unit = np.indices(shape).reshape(dim, -1) / np.array(cells)[:, None]
    points = np.pad(np.transpose(place(*unit)), [(0, 0), (0, 3 - dim)])
    blocks = [("quad" if dim == 2 else "hexahedron", np.ravel_multi_index(nodes, shape))]
    meshio.write_points_cells(FOLDER / "grid.vtu", points, blocks)
    return 'mesh = "grid.vtu"\n'


def launch(case, ranks=1, site=None, name="solve"):
    """The summary of a solve in new processes, with their `wall` time and peak `gigabytes`.

    `site` is the folder of another installation of duhem.
    """
    (FOLDER / f"{name}.toml").write_text(case)
    for old in (name, f"{name}.unfinished"):
        shutil.rmtree(FOLDER / old, ignore_errors=True)
    command = ["mpiexec", "-n", str(ranks), sys.executable, "-c", _SCRIPT, f"{name}.toml", name]
    env, start = ONE_THREAD | ({"PYTHONPATH": str(site)} if site else {}), time.perf_counter()
    printed = subprocess.check_output(command, cwd=FOLDER, env=env, stdin=subprocess.DEVNULL)
    return json.loads(printed) | {"wall": time.perf_counter() - start}


def line(job):
    return (
        f"{job['unknowns']:,} unknowns on {job['ranks']} rank(s): {job['wall']:.1f} s, "
        f"{job['gigabytes']:.1f} GB, material {100 * job['material_share']:.0f} %; "
        f"{len(job['steps'])} steps, {job['iterations']} solves, {job['solver']['iterations']} "
        f"{job['solver']['method']} iterations, {job['cutbacks']} cutbacks"
    )

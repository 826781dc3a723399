"""`duhem solve` with `j2`, against a plain dolfinx script with jaxmat's finite-strain J2.

    python -m venv --system-site-packages PEER && PEER/bin/pip install jaxmat
    python benchmarks/solve_peer.py PEER/bin/python [--cells N]

Both pull the same clamped bar of quadratic tetrahedra in the same steps, on one core, and the
peer with each of two linear solvers. duhem's time is that of its whole process, output included.
The peer's is that of its load steps alone, without imports, compilation or output.
"""

import argparse
import json
import subprocess
from pathlib import Path

import pandas as pd
from dolfinx import io, mesh
from mpi4py import MPI
from rve_support import FOLDER, ONE_THREAD, difference
from solve_support import J2, STEEL, launch, line

PULLS = [0.003, 0.006, 0.009, 0.012, 0.015, 0.012]


def case(across):
    bar = mesh.create_box(MPI.COMM_SELF, [(0, 0, 0), (4, 1, 1)], (4 * across, across, across))
    with io.XDMFFile(bar.comm, FOLDER / "bar.xdmf", "w") as file:
        file.write_mesh(bar)
    table = [[*row] for row in enumerate(PULLS, 1)]
    return f"""mesh = "bar.xdmf"
time = {{ end = {len(PULLS)}, steps = {len(PULLS)}, accuracy = 0 }}
displacement = [
    {{ on = {{ x = 0 }}, x = 0, y = 0, z = 0 }},
    {{ on = {{ x = 4 }}, name = "grip", x = {table}, y = 0, z = 0 }},
]
[materials.all]
{J2}"""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has dolfinx and jaxmat")
    parser.add_argument("--cells", type=int, default=5, help="across the bar")
    arguments = parser.parse_args()
    launch(case(1))  # to compile
    ours = launch(case(arguments.cells))
    forces = pd.read_csv(FOLDER / "solve/history.csv")["grip.force_x"]
    print(f"duhem: {line(ours)}", flush=True)
    for solver in ("mumps", "gamg"):
        job = json.dumps(
            STEEL | {"mesh": str(FOLDER / "bar.xdmf"), "pulls": PULLS, "solver": solver}
        )
        command = [arguments.python, Path(__file__).with_name("solve_jaxmat.py"), job]
        peer = json.loads(subprocess.check_output(command, env=ONE_THREAD))
        print(
            f"dolfinx, jaxmat and {solver}: {peer['seconds']:.1f} s, of which the material "
            f"{peer['material']:.1f} s; {peer['iterations']} solves. That is "
            f"{peer['seconds'] / ours['wall']:.1f} times as long. The forces differ by "
            f"{difference(peer['forces'], forces):.0e}.",
            flush=True,
        )

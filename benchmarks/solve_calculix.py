"""The plastic cantilever in `duhem solve`, in 0.4.0 and in conda-forge's CalculiX, on one core.

    python benchmarks/solve_calculix.py

All three take the same five increments on 80 × 16 × 16 hexahedra, and are timed whole. CalculiX has
its own plasticity, C3D8 cells, and SPOOLES. The other two take turns, and the best of four counts.
"""

import subprocess
import time

import meshio
import numpy as np
from rve_support import FOLDER, ONE_THREAD
from solve_release import CASES, installed
from solve_support import STEEL, launch

PREFIX = FOLDER / "calculix"


def deck():
    mesh = meshio.read(FOLDER / "grid.vtu")
    x, steel = mesh.points[:, 0], STEEL
    cards = {
        "*NODE": [(n, *np.round(point, 12)) for n, point in enumerate(mesh.points, 1)],
        "*ELEMENT, TYPE=C3D8, ELSET=BODY": [
            (n, *c) for n, c in enumerate(mesh.cells[0].data + 1, 1)
        ],
        "*NSET, NSET=ROOT": np.argwhere(x == 0) + 1,
        "*NSET, NSET=TIP": np.argwhere(x == x.max()) + 1,
        "*MATERIAL, NAME=STEEL": [],
        "*ELASTIC": [(steel["young"], steel["poisson"])],
        "*PLASTIC": [(steel["yield_stress"] + p * steel["hardening"], p) for p in (0, 1)],
        "*SOLID SECTION, ELSET=BODY, MATERIAL=STEEL": [],
        "*STEP, NLGEOM": [],
        "*STATIC, DIRECT, SOLVER=SPOOLES": [(0.2, 1.0)],
        "*BOUNDARY": [("ROOT", 1, 3), ("TIP", 2, 2, 0.15)],
        "*NODE PRINT, NSET=TIP, TOTALS=ONLY": [("RF",)],
        "*NODE FILE": [("U",)],
        "*EL FILE": [("S", "PEEQ")],
        "*END STEP": [],
    }
    lines = ([card, *(", ".join(map(str, row)) for row in rows)] for card, rows in cards.items())
    return "".join(f"{line}\n" for block in lines for line in block)


def calculix():
    """Its seconds, and the last force at the tip."""
    if not (PREFIX / "bin/ccx").exists():
        create = ["micromamba", "create", "-yq", "--no-rc", "--override-channels", "-p", PREFIX]
        subprocess.run([*create, "-c", "conda-forge", "calculix"], check=True)
    (FOLDER / "cantilever.inp").write_text(deck())
    start, quiet = time.perf_counter(), {"env": ONE_THREAD, "stdout": subprocess.DEVNULL}
    subprocess.run([PREFIX / "bin/ccx", "cantilever"], cwd=FOLDER, check=True, **quiet)
    return time.perf_counter() - start, float((FOLDER / "cantilever.dat").read_text().split()[-2])


if __name__ == "__main__":
    case = CASES["cantilever"]()
    runs = [[launch(case, site=site) for site in (None, installed("ae600e5"))] for _ in range(4)]
    now, then = (min(jobs, key=lambda job: job["wall"]) for jobs in zip(*runs, strict=True))
    seconds, force = calculix()
    ours = now["final"]["displacement[2].force_y"]
    print(
        f"duhem: {now['wall']:.1f} s ({now['seconds']:.1f} s without imports), "
        f"{now['gigabytes']:.2f} GB, {now['increments']} increments.\n"
        f"0.4.0: {then['wall']:.1f} s ({then['seconds']:.1f} s), {then['gigabytes']:.2f} GB: "
        f"{then['wall'] / now['wall']:.2f} times ({then['seconds'] / now['seconds']:.2f}).\n"
        f"CalculiX: {seconds:.1f} s: {seconds / now['wall']:.1f} times as long. Its force is "
        f"{force / ours:.4f} of ours."
    )

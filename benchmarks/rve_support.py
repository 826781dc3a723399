"""What the RVE benchmarks share: their cell, its path, and a record that survives a kill."""

import json
import os
import subprocess
import sys
import time

import numpy as np
from platformdirs import user_cache_path

import duhem
from duhem.material.tensors import pack, unpack
from duhem.meshes.generators.random_field import gaussian_field

FOLDER = user_cache_path("duhem-benchmarks", ensure_exists=True)
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
"""An installed release has its bytecode, so a checkout must have its own too."""

ALUMINIUM = {"law": "j2", "young": 70e3, "poisson": 0.32, "yield_stress": 120, "hardening": 2.7}
"""The built-in alloy's, with the initial slope of its hardening, which FANS can match."""
SILICON = {"law": "saint-venant", "young": 140e3, "poisson": 0.3}

CYCLE = np.multiply.outer(
    3e-4 * np.r_[1:21, 19:-21:-1], np.array([[1, 0.3, 0], [0.3, -0.4, 0], [0, 0, -0.5]])
)
"""(60, 3, 3) strains: out to 0.006 in twenty steps, and back to −0.006."""


def alloy(edge):
    """The file of the built-in alloy's voxels at this size."""
    path = FOLDER / f"alloy-{edge}.npy"
    if not path.exists():
        np.save(path, gaussian_field(edge, 0.083, 0.2, 0))
    return path


def write_case(voxels, phases, strains, dt=1.0, **solver):
    """A case whose one path is F = I + strains, with one increment for each step as in FANS."""
    history = {"time": (dt * np.arange(1, len(strains) + 1)).tolist()} | {
        f"F{i + 1}{j + 1}": (strains[:, i, j] + (i == j)).tolist() for i, j in np.ndindex(3, 3)
    }
    tables = [
        ("[microstructure]", {"file": str(voxels)}),
        *((f"[phases.{number}]", phase) for number, phase in enumerate(phases)),
        ("[solver]", {"accuracy": 0} | solver),
        ("[loading]", {"steps": len(strains)}),
        ("[[history]]", history),
    ]
    lines = [[name, *(f"{k} = {json.dumps(v)}" for k, v in each.items())] for name, each in tables]
    (FOLDER / "case.toml").write_text("\n".join(line for table in lines for line in table))
    return FOLDER / "case.toml"


def ours(*case, **solver):
    """The (steps, 6) mean first Piola-Kirchhoff stress, made symmetric, and the seconds."""
    file, start = write_case(*case, **solver), time.perf_counter()
    duhem.rve(file, FOLDER / "data.h5")
    seconds = time.perf_counter() - start
    data = duhem.read_dataset(FOLDER / "data.h5")
    P = data.F @ unpack(data.S)
    return pack(P + P.mT) / 2, seconds


def launch(case, ranks=1, output=FOLDER / "data.h5", site=None, **options):
    """The summary of a job in new processes, with rank 0's `cpu` seconds and peak `gigabytes`.

    `site` is the folder of another installation of duhem.
    """
    script = """
import duhem, json, resource, sys
from mpi4py import MPI
summary = duhem.rve(sys.argv[1], sys.argv[2], **json.loads(sys.argv[3]))
used = resource.getrusage(resource.RUSAGE_SELF)
if MPI.COMM_WORLD.rank == 0:
    cpu = used.ru_utime + used.ru_stime
    print(json.dumps(summary | {"cpu": cpu, "gigabytes": used.ru_maxrss * 1024e-9}))
"""
    # Without -P, a checkout in the working folder would take the place of `site`.
    command = ["mpiexec", "-n", str(ranks), sys.executable, "-P", "-c", script]
    command += [case, output, json.dumps(options)]
    env = ONE_THREAD | {"PYTHONPATH": str(site or "")}
    return json.loads(subprocess.check_output(command, env=env, stdin=subprocess.DEVNULL))


def difference(found, expected):
    """The largest error of any component at any step, over the largest stress."""
    return float(np.abs(np.subtract(found, expected)).max() / np.abs(expected).max())


def remembered(name, work):
    """The JSON result of `work`, which runs only if FOLDER has no file of this name yet."""
    path = FOLDER / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(work()))
    return json.loads(path.read_text())

"""Every feature through each interface that users call, on a small and a large input, beside 0.4.0.

    ./run python benchmarks/interfaces.py [FEATURE ...]

Each entry runs in a new process on one core, first once to compile if it is small. A command is
timed whole, and a Python call without its imports. The table ends with the worst ratio. The
hosts' routines, and onnxruntime alone, are timed by hosts.py, which this runs last.
"""

import json
import subprocess
import sys
import time
import timeit
from pathlib import Path

import numpy as np

import duhem

HERE = Path(__file__).resolve()
METAL = {"young": 110e3, "poisson": 0.34, "yield_stress": 300, "hardening": 900}
SIZES = ("small", "large")


def point(size):
    law, n = duhem.law("j2", **METAL), (1, 30_000)[size]
    F, state = np.tile(np.diag([1.01, 1, 1]), (n, 1, 1)), law.initial_state(n)
    calls = max(1, 2000 // n)
    return min(timeit.repeat(lambda: law.update(F, state, 1.0), number=calls, repeat=5)) / calls


def plugin(size):
    import ufl
    from dolfinx import fem, mesh
    from mpi4py import MPI

    from duhem.fem.plugin import MaterialProblem, QuadratureMaterial

    cube = mesh.create_unit_cube(MPI.COMM_SELF, *[(2, 8)[size]] * 3, mesh.CellType.hexahedron)
    space = fem.functionspace(cube, ("Lagrange", 1, (3,)))
    u, v = fem.Function(space), ufl.TestFunction(space)
    points = QuadratureMaterial(cube, 2, duhem.law("j2", **METAL))
    pull = fem.Constant(cube, np.zeros(3))
    held, moved = (fem.locate_dofs_geometrical(space, lambda x, at=at: x[0] == at) for at in (0, 1))
    form = ufl.inner(points.stress, ufl.grad(v)) * points.dx
    supports = [fem.dirichletbc(np.zeros(3), held, space), fem.dirichletbc(pull, moved, space)]
    problem = MaterialProblem(points, ufl.Identity(3) + ufl.grad(u), form, u, supports)
    start = time.perf_counter()
    for pull.value[0] in np.linspace(5e-4, 4e-3, 8):
        problem.solve(1.0)
    return time.perf_counter() - start


def inputs(folder, size):
    """The arguments of each command, and the same as a call. The files are made once."""
    from solve_release import cantilever

    data, model, case = (folder / f"{size}.{kind}" for kind in ("csv", "onnx", "toml"))
    if not data.exists():
        loading = duhem.Loading(paths=(12, 48)[size], steps=(40, 100)[size], amplitude=0.02)
        duhem.write_dataset(duhem.sample(duhem.law("j2", **METAL), loading), data)
        text = cantilever(((12, 3, 2), (50, 12, 9))[size], 4, ("traction", 14))
        (folder.parent / "grid.vtu").replace(folder / f"{size}.vtu")
        case.write_text(text.replace("grid.vtu", f"{size}.vtu"))
    cell = {"size": (5, 14)[size], "paths": 2, "steps": 30}
    options = [x for key, value in cell.items() for x in (f"--{key}", value)]
    model = model.name
    return {
        "rve alloy": (["rve", "alloy", "-o", "d.h5", *options], ["rve", ["alloy", "d.h5"], cell]),
        "rve composite": (None, ["rve", ["composite", "d.h5"], cell]),
        "rve polycrystal": (None, ["rve", ["polycrystal", "d.h5"], cell]),
        "train": (["train", data, "-o", model], None),
        "predict": (
            ["predict", model, data, "-o", "p.csv"],
            ["predict", [model, data, "p.csv"], {}],
        ),
        "check": (["check", model], None),
        "export": (["export", model, "-o", "export"], None),
        "discover": (["discover", data], None),
        "solve": (["solve", case, "-o", "out"], ["solve", [case, "out"], {}]),
    }


def call(name, arguments, options):
    """In a process of its own, with whichever duhem is imported."""
    if name in ("point", "plugin"):
        return globals()[name](*arguments)
    function, start = getattr(duhem, name), time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def main(features):
    from rve_support import FOLDER, ONE_THREAD
    from solve_release import installed

    (folder := FOLDER / "interfaces").mkdir(exist_ok=True)
    sites, rows = {"now": "", "0.4.0": installed("ae600e5")}, []

    def timed(version, words, python):
        (place := folder / version).mkdir(exist_ok=True)
        command = (
            [HERE, "--call", json.dumps(words, default=str)] if python else ["-m", "duhem", *words]
        )
        env, start = ONE_THREAD | {"PYTHONPATH": str(sites[version])}, time.perf_counter()
        options = {"cwd": place, "env": env, "stderr": subprocess.DEVNULL}
        printed = subprocess.check_output([sys.executable, *map(str, command)], **options)
        return float(printed) if python else time.perf_counter() - start

    for size, label in enumerate(SIZES):
        table = {name: (None, [name, [size], {}]) for name in ("point", "plugin")}
        for feature, ways in (table | inputs(folder, size)).items():
            for python, words in enumerate(ways):
                if words and (not features or feature.split()[0] in features):
                    now, then = (
                        [timed(version, words, python) for _ in range(2 - size)][-1]
                        for version in sites
                    )
                    name = f"{feature}, {label}, {('command', 'Python')[python]}"
                    rows.append((then / now, name))
                    print(f"{name:36}{now:10.3g} s, {then / now:5.2f} times faster", flush=True)
    print("The worst is {1}, at {0:.2f}.".format(*min(rows)))
    if not features:
        subprocess.run([sys.executable, HERE.with_name("hosts.py")], check=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        print(call(*json.loads(sys.argv[2])))
    else:
        main(sys.argv[1:])

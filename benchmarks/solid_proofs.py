"""The learned solids of solids.py in the loadings and the parts that they are wanted for.

    ./run python benchmarks/solid_proofs.py FOLDER [JOB ...]

FOLDER is the one that solids.py filled.
"""

import sys
import time
from pathlib import Path

import meshio
import numpy as np
import pandas as pd
from solids import SOLIDS

import duhem

VOIDS = """
microstructure = { generator = "gaussian-field", voxels = 8, fraction = 0.17, correlation = 0.2 }
phases.0 = { law = "j2", young = 200e3, poisson = 0.3, yield_stress = 300, hardening = 1000 }
phases.1 = { law = "void" }
loading = { amplitude = 0.02, steps = 60 }
"""


def materials(folder, name):
    """The files of the law and of its model."""
    kind, parameters = SOLIDS[name].law
    entries = {"law": kind} | parameters
    (law := folder / f"{name}.toml").write_text(
        "".join(f"{k} = {v!r}\n" for k, v in entries.items())
    )
    return law, folder / f"{name}.onnx"


def answers(folder, name, column, turns, steps):
    """The law's and the model's table for a uniaxial test between these turning points."""
    clock = np.arange((len(turns) - 1) * steps + 1) / steps
    values = np.interp(clock, range(len(turns)), turns)
    pd.DataFrame({"time": clock, column: values}).to_csv(test := folder / "test.csv", index=False)
    for material in materials(folder, name):
        duhem.predict(material, test, folder / "answer.csv", mode="uniaxial")
        yield pd.read_csv(folder / "answer.csv")


def coupons(folder):
    cycled = answers(folder, "chaboche", "true stress", [0, *[400, -280] * 30], 100)
    print("the steel's last peak, law and model:", *(f"{x.strain.max():.3%}" for x in cycled))
    for sign in (1, -1):
        pulled = answers(folder, "polymer", "true strain", [0, 0.05 * sign], 50)
        print("the polymer's strength:", *(f"{x.stress.iloc[-1]:.3f}" for x in pulled))
    _, unloaded = answers(folder, "mullins", "nominal stress", [0, 2.2, 0], 40)
    print(f"the rubber's set after {unloaded.strain.max():.0%}: {unloaded.strain.iloc[-1]:.1e}")


def forces(folder, name, columns, loading, steps):
    """Of a block in plane strain, 4 wide and 2 high, on a base that holds it."""
    x, y = np.indices((33, 17)).reshape(2, -1) / 8
    corners = np.arange(33 * 17).reshape(33, 17)[:-1, :-1].reshape(-1, 1) + np.array([0, 17, 18, 1])
    points = np.column_stack([x, y, 0 * x])
    meshio.write_points_cells(folder / "block.vtu", points, [("quad", corners)])
    places = [f"{{ x = {i / 8}, y = 2.0 }}" for i in range(columns)]
    grips = "".join(
        f"[[displacement]]\nname = 'g{i}'\non = {at}\n{loading}\n" for i, at in enumerate(places)
    )
    found = []
    for file in materials(folder, name):
        material = file.read_text() if file.suffix == ".toml" else f"model = '{file.name}'\n"
        (case := folder / "block.toml").write_text(
            f"mesh = 'block.vtu'\nkind = 'plane-strain'\ntime.steps = {steps}\n{grips}"
            "[[displacement]]\non = { y = 0.0 }\nx = 0.0\ny = 0.0\n"
            f"[[displacement]]\non = {{ x = 0.0 }}\nx = 0.0\n[materials.all]\n{material}"
        )
        summary = duhem.solve(case, results := folder / file.name.replace(".", "-"))
        history = pd.read_csv(results / "history.csv")
        found.append(history.filter(regex=r"^g\d+\.force_y").sum(axis=1).to_numpy())
    gap = np.abs(found[1] - found[0]).max() / np.abs(found[0]).max()
    print(f"{name}: the forces differ by {gap:.3%}; {summary['out_of_range']:.1%} is out of range")


def footing(folder):
    forces(folder, "polymer", 5, "y = -0.1", 20)


def block(folder):
    forces(folder, "mullins", 33, "y = [[1, 0.3], [2, 0], [3, 0.6], [4, -0.2], [5, 0.6]]", 50)


def voids(folder):
    (case := folder / "voids.toml").write_text(VOIDS)
    data, test = folder / "voids.h5", folder / "voids-test.h5"
    for path, options in (data, {}), (test, {"paths": 12, "loading": "multiaxial", "seed": 1}):
        if not path.exists():
            duhem.rve(case, path, **options)
    began = time.monotonic()
    print(duhem.train(data, folder / "voids.onnx")["found"], f"{time.monotonic() - began:.0f} s")
    result = duhem.predict(folder / "voids.onnx", test, folder / "answer.csv")
    print(f"voids: {result['error']:.2f} / {result['deviatoric_error']:.2f} %")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (coupons, footing, block, voids)}
    for each in sys.argv[2:] or jobs:
        jobs[each](Path(sys.argv[1]))

"""The figures of docs/measurements.md: default training on measured steel and rubber.

    ./run python benchmarks/coupons.py DATA [SEED]

DATA holds the folders steel_s355 and vhb4910. The kernel cache starts empty, so the times include
compiling.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import meshio
import numpy as np
import pandas as pd

import duhem

CUBE = [(x, y, z) for z in (0.0, 1.0) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
CASE = """mesh = "cube.msh"
kind = "3d"
materials.all.model = "{model}"
time = {{ end = {end}, steps = {steps}, accuracy = 0 }}
displacement = [
    {{ on = {{ x = 0.0 }}, x = 0.0 }},
    {{ on = {{ y = 0.0 }}, y = 0.0 }},
    {{ on = {{ z = 0.0 }}, z = 0.0 }},
    {{ name = "grip", on = {{ x = 1.0 }}, x = {table} }},
]
"""


def train(files: list[Path], model: Path, poisson: float, seed: str) -> None:
    command = ["duhem", "train", *files, "-o", model, "--poisson", poisson, "--seed", seed]
    began = time.monotonic()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    seconds, description = time.monotonic() - began, duhem.load(model).description
    print(
        f"{model.stem}: {description['flow']} flow, E = {description['young']:.4g}, "
        f"{seconds:.0f} s, check passed: {duhem.check(model)['passed']}, "
        f"one element within {one_element(model, files[0]):.1e} of the peak"
    )


def one_element(model: Path, test: Path) -> float:
    """The largest gap between `solve` and `predict`, over the peak. The rows are equal in time."""
    folder = model.parent
    duhem.predict(model, test, folder / "coupon.csv")
    coupon = pd.read_csv(folder / "coupon.csv")
    clock = coupon.get("time", coupon.index).to_numpy(dtype=float)
    tags = {"gmsh:physical": [[1]], "gmsh:geometrical": [[1]]}
    cube = meshio.Mesh(CUBE, [("hexahedron", [list(range(8))])], cell_data=tags)
    cube.write(folder / "cube.msh", "gmsh22", binary=False)
    table = np.column_stack([clock, coupon.F11 - 1]).tolist()
    case = CASE.format(model=model.name, end=clock[-1], steps=len(clock) - 1, table=table)
    (folder / "cube.toml").write_text(case)
    duhem.solve(folder / "cube.toml", folder / model.stem)
    force = pd.read_csv(folder / model.stem / "history.csv")["grip.force_x"].to_numpy()
    nominal = (coupon.F11 * coupon.S11).to_numpy()
    return float(np.abs(force[-len(clock) + 1 :] - nominal[1:]).max() / np.abs(nominal).max())


def steel(data: Path, folder: Path, seed: str) -> None:
    tests, model = sorted((data / "steel_s355").glob("*.csv")), folder / "steel.onnx"
    train(tests, model, 0.3, seed)
    for test in tests:
        error = duhem.predict(model, test, folder / "out.csv")["path_error"]
        print(f"  {test.name}: {error:.2f} % along the strain")
    pd.DataFrame({"true_strain": np.linspace(0, 0.5, 1001)}).to_csv(folder / "far.csv", index=False)
    duhem.predict(model, folder / "far.csv", folder / "out.csv")
    stress = pd.read_csv(folder / "out.csv").stress.to_numpy()
    shown = ", ".join(f"{stress[row]:.0f} at {row / 20:g} %" for row in (10, 40, 200, 400, 1000))
    print(f"  monotonic: {shown}; always rising: {(np.diff(stress) > 0).all()}")


def rubber(data: Path, folder: Path, seed: str) -> None:
    tests, model = sorted((data / "vhb4910").glob("*.csv")), folder / "rubber.onnx"
    train(tests[-2:], model, 0.5, seed)
    errors = [duhem.predict(model, test, folder / "out.csv")["error"] for test in tests]
    for test, error in zip(tests, errors, strict=True):
        print(f"  {test.name}: {error:.2f} %")
    print(f"  mean of the nine held out: {np.mean(errors[:-2]):.2f} %")


def main(data: str, seed: str = "0") -> None:
    with tempfile.TemporaryDirectory() as folder:
        for study in (steel, rubber):
            os.environ["DUHEM_CACHE"] = f"{folder}/{study.__name__}-kernels"
            study(Path(data), Path(folder), seed)


if __name__ == "__main__":
    main(*sys.argv[1:])

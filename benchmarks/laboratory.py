"""Default training on tests of every mode, scored on tests that it has not seen.

    ./run python benchmarks/laboratory.py DATA FOLDER [STUDY ...]

DATA holds the folders rubber_modes, rve_plane_stress and dma_sweeps. FOLDER gets what is made.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from solids import CHABOCHE

import duhem

AUTHORS_PATHS = [56, 57, 62, 67, 70, 72, 73, 76, 78, 79, 80, 84, 85, 86, 87, 92, 95, 99]
CREEP = {
    "saturating": lambda s, t: 2e-8 * s**5 * t + 2e-3 * s**2 * -np.expm1(-t / 2e4),
    "power of time": lambda s, t: 1e-8 * s**5 * t + 5e-5 * s**3 * t ** (1 / 3),
    "strain hardening": lambda s, t: 1e-3 * np.log(1 + 6 * np.expm1(2e-5 * s**5 * t)),
    "Norton-Bailey": lambda s, t: 2e-5 * s**4 * t**0.5,
    "sinh": lambda s, t: 1e-9 * np.sinh(1.5 * s) ** 4 * t + 1e-3 * s**2 * np.log1p(t / 2e3),
}
"""Steady and primary creep, from the stress over 100 MPa and the time."""


def saved(table, path):
    pd.DataFrame(table).to_csv(path, index=False)
    return path


def trained(data, folder, **options):
    began = time.monotonic()
    result = duhem.train(data, model := folder / "model.onnx", max_error=1000, **options)
    print(f"  {time.monotonic() - began:.0f} s. {result['found']}")
    return model


def score(label, model, data, **options):
    result = duhem.predict(model, data, output := model.with_name("predicted.csv"), **options)
    errors = (f"{key} {value:.2f} %" for key, value in result.items() if key.endswith("error"))
    print(f"  {label}: {', '.join(errors)}", flush=True)
    return pd.read_csv(output)


def rubber(data, folder):
    table = pd.read_csv(treloar := data / "rubber_modes/treloar_1944.csv")
    planar = table["mode"] == "PS"
    model = trained(saved(table[~planar], folder / "two.csv"), folder, poisson=0.5)
    score("pure shear", model, saved(table[planar], folder / "third.csv"))
    score("Kawabata", model, data / "rubber_modes/kawabata_1981.csv")
    table["ours"] = score("all three", trained(treloar, folder, poisson=0.5), treloar)["stress"]
    for mode, rows in table.groupby("mode"):
        measured = rows["nominal_stress_MPa"]
        print(
            f"  R² of {mode}: {1 - np.mean((rows['ours'] - measured) ** 2) / np.var(measured):.4f}"
        )


def plane_stress(data, folder):
    table = pd.read_csv(data / "rve_plane_stress/paths.csv")
    theirs = table["path"].isin(AUTHORS_PATHS)
    model = trained(saved(table[theirs], folder / "18.csv"), folder, plane="stress")
    unused = table[~theirs & (table["path"] > 53)]
    score("28 test paths", model, saved(unused, folder / "28.csv"), plane="stress")


def dma(data, folder):
    curve = data / "dma_sweeps/master_curve.csv"
    score("master curve", trained(curve, folder, poisson=0.4), curve)


def creep(data, folder):
    held = np.append(0, np.geomspace(1, 3e5, 60))
    clock = np.append(np.linspace(0, 4, 5), 5 + held)
    for kind, strain in CREEP.items():
        tests = []
        for level in (80, 100, 140, 120):
            stress = level * np.minimum(clock / 5, 1)
            total = stress / 160e3 + strain(level / 100, np.maximum(clock - 5, 0))
            table = {"time [s]": clock, "true strain": total, "true stress [MPa]": stress}
            tests.append(saved(table, folder / f"creep_{level}.csv"))
        model = trained(tests[:3], folder, poisson=0.3, control="stress")
        score(kind, model, tests[3], control="stress")


def tension_torsion(data, folder):
    (law := folder / "law.toml").write_text(
        "\n".join(f"{key} = {value!r}" for key, value in ({"law": "chaboche"} | CHABOCHE).items())
    )
    turn, tests = np.linspace(0, 6 * np.pi, 241)[1:], []
    growth = np.minimum(turn / np.pi, 1)
    for axial, shear, phase in (
        (0.01, 0, 0),
        (0.007, 0.012, 0),
        (0.008, 0.014, 90),
        (0.009, 0.01, 45),
    ):
        table = {"axial true strain": axial * growth * np.sin(turn) + 0.0}
        table["shear strain"] = shear * growth * np.sin(turn + np.radians(phase)) + 0.0
        table |= {"axial true stress [MPa]": np.nan, "shear stress [MPa]": np.nan}
        file = saved(table, folder / f"test_{len(tests)}.csv")
        duhem.predict(law, file, file.with_name("law.csv"), mode="tension-torsion")
        answer = pd.read_csv(file.with_name("law.csv"))
        table |= {
            "axial true stress [MPa]": answer["stress"],
            "shear stress [MPa]": answer["stress2"],
        }
        tests.append(saved(table, file))
    for count, label in ((3, "with"), (2, "without")):
        model = trained(tests[:count], folder, poisson=0.3)
        score(f"45° out of phase, trained {label} a circle", model, tests[3])


if __name__ == "__main__":
    studies = {one.__name__: one for one in (rubber, plane_stress, dma, creep, tension_torsion)}
    for name in sys.argv[3:] or studies:
        print(name)
        (place := Path(sys.argv[2]) / name).mkdir(parents=True, exist_ok=True)
        studies[name](Path(sys.argv[1]), place)

"""Default training on data at several temperatures, scored at others.

    ./run python benchmarks/temperature.py DATA FOLDER [STUDY ...]

DATA holds the folders vhb4905_temperature and dma_sweeps. FOLDER gets what is made.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from laboratory import saved, score, trained

import duhem

COLD, HOT = 300.0, 700.0
METAL = {
    "young": [[COLD, 200e3], [HOT, 160e3]],
    "poisson": 0.3,
    "yield_stress": [[COLD, 250.0], [HOT, 125.0]],
    "hardening": 2000.0,
    "saturation": 60.0,
    "saturation_rate": 100.0,
    "viscosity": [[COLD, 300.0], [HOT, 3.0]],
    "exponent": 3.0,
}
_KELVINS = np.arange(270, 361, 5.0)
POLYMER = {
    "bulk": 200.0,
    "shear": [[270, 0.9], [360, 1.2]],
    "branches": [[8, 1e-3], [3, 0.03], [2, 1.0], [1, 30.0], [0.5, 1e3]],
    "shift": np.column_stack([_KELVINS, 10 ** (-9 * (_KELVINS - 300) / (_KELVINS - 200))]).tolist(),
}
"""Its times follow Williams, Landel and Ferry, over six decades."""
CELL = """[microstructure]
generator = "gaussian-field"
voxels = 8
fraction = 0.2
correlation = 0.2
[phases.0]
law = "j2"
young = 70e3
poisson = 0.33
yield_stress = [[300, 150], [600, 70]]
hardening = 800
expansion = 23e-6
[phases.1]
law = "saint-venant"
young = 400e3
poisson = 0.2
expansion = 4.5e-6
[loading]
amplitude = 0.02
"""


def between(law, folder, tested, others, **loading):
    """Train at some temperatures, and score at the others on paths of another seed."""
    paths = duhem.Loading(temperatures=tested, isothermal=True, **loading)
    model = trained(duhem.sample(law, paths), folder)
    for kelvin in others:
        unseen = duhem.Loading(**loading | {"paths": 8}, seed=5, temperatures=[kelvin])
        duhem.write_dataset(duhem.sample(law, unseen), folder / "unseen.h5")
        score(f"{kelvin:.0f} K", model, folder / "unseen.h5")
    return model


def metal(_, folder):
    law, levels = folder / "law.toml", np.linspace(COLD, HOT, 7).tolist()
    law.write_text('law = "perzyna"\n' + "".join(f"{k} = {v}\n" for k, v in METAL.items()))
    model = between(duhem.load(law), folder, levels[::2], levels[1::2])
    time = np.linspace(0, 180, 601)
    wave = 2 / np.pi * np.arcsin(np.sin(2 * np.pi * time / 60))
    for name, sign in (("in phase", 1), ("out of phase", -1)):
        cycles = {"time [s]": time, "true strain": 0.006 * wave}
        cycles["temperature [K]"] = (COLD + HOT) / 2 + sign * wave * (HOT - COLD) / 2
        answer = score("the law", law, saved(cycles, folder / "cycles.csv"), stress="true")
        score(name, model, saved(cycles | {"true stress": answer["stress"]}, folder / "cycles.csv"))


def polymer(_, folder):
    law = duhem.law("prony", **POLYMER)
    between(law, folder, [273, 293, 333, 353], [283, 313, 343], paths=32, steps=100, amplitude=0.2)


def vhb(data, folder):
    index = pd.read_csv(data / "vhb4905_temperature/index.csv")
    index["file"] = [(data / "vhb4905_temperature" / name).resolve() for name in index["file"]]
    celsius = (index["temperature_K"] - 273.15).round()

    def listed(*levels):
        rows = index[celsius.isin(levels)].itertuples()
        tests = (f'[[test]]\nfile = "{x.file}"\ntemperature = {x.temperature_K}\n' for x in rows)
        (folder / "tests.toml").write_text("poisson = 0.5\n" + "".join(tests))
        return folder / "tests.toml"

    model = trained(listed(0, 20, 60, 80), folder)
    for level in (0, 20, 40, 60, 80):
        ours = score(f"{level} °C", model, listed(level))["stress"].to_numpy()
        measured = np.concatenate([one.stress for one in duhem.read_data(listed(level))])
        gap = np.mean((ours - measured) ** 2)
        print(f"    all rows: {100 * (gap / np.mean(measured**2)) ** 0.5:.2f} %", end=", ")
        print(f"R² {1 - gap / np.var(measured):.4f}")


def dma(data, folder):
    lines = (data / "dma_sweeps/raw_sweeps.csv").read_text().splitlines()
    for name, rest in (("even", 0), ("odd", 1)):
        own = [line for line in lines[2:] if int(line.rsplit(",", 1)[1]) % 2 == rest]
        (folder / f"{name}.csv").write_text("\n".join(lines[:2] + own))
    model = trained(folder / "even.csv", folder, poisson=0.4)
    score("its own sweeps", model, folder / "even.csv")
    score("the others", model, folder / "odd.csv")


def cell(_, folder):
    (case := folder / "cell.toml").write_text(CELL)
    result = duhem.rve(case, folder / "cell.h5", paths=48, temperatures=[300, 600])
    print(f"  {result['seconds']:.0f} s. It expands by {np.round(result['expansion'], 8)[:3]}.")
    duhem.rve(case, folder / "unseen.h5", paths=12, seed=5, temperatures=[300, 600])
    score("another seed", trained(folder / "cell.h5", folder), folder / "unseen.h5")


STUDIES = {study.__name__: study for study in (metal, polymer, vhb, dma, cell)}

if __name__ == "__main__":
    for name in sys.argv[3:] or STUDIES:
        print(name, flush=True)
        (folder := Path(sys.argv[2], name)).mkdir(parents=True, exist_ok=True)
        STUDIES[name](Path(sys.argv[1]), folder)

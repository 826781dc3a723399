"""Another group's plane-strain cell, with the split and the two errors of its SOURCE.md.

./run python benchmarks/plane_strain.py ../shared/data/rve_plane_strain FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import duhem
from duhem.material.driving.replay import replay
from duhem.material.tensors import stretch, unpack

SCALE = 0.01
"""The cell was solved at small strain, which a hundredth of its strains and stresses stays in."""


def dataset(table):
    strain, S = np.zeros((len(table), 6)), np.full((len(table), 6), np.nan)
    strain[:, [0, 1, 3]] = SCALE * table[["e11", "e22", "e12"]]
    S[:, [0, 1, 3]] = SCALE * table[["s11", "s22", "s12"]]
    return duhem.Dataset(table["path"].to_numpy(), None, stretch(unpack(strain)), S)


def main(source, folder):
    low, high, peer = (
        pd.read_csv(source / f"{name}.csv") for name in ("dns_0.100", "dns_0.125", "sca18_0.125")
    )
    training = dataset(low[~low["path"].isin(peer["path"])])
    test, model = dataset(high[high["path"].isin(peer["path"])]), folder / "plane_strain.onnx"
    result = duhem.train(training, model, max_error=100)
    print({key: result[key] for key in ("symmetry", "flow", "states", "seconds", "anisotropy")})
    ours, theirs = replay(duhem.load(model), test).S[:, [0, 1, 3]], test.S[:, [0, 1, 3]]
    for name, parts in {"all three": np.eye(3), "deviator": [[0.5, 0], [-0.5, 0], [0, 1]]}.items():
        error = np.linalg.norm((ours - theirs) @ parts) / np.linalg.norm(theirs @ parts)
        print(f"{name}: {100 * error:.2f} %")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

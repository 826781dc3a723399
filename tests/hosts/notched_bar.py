"""The specimen that every real solver pulls and unloads, in twenty-node bricks."""

import meshio
import numpy as np
import pandas as pd
import pytest

import duhem
from duhem.meshes.specimens import notched_specimen

EDGES = np.array([0, 1, 1, 2, 2, 3, 3, 0, 4, 5, 5, 6, 6, 7, 7, 4, 0, 4, 1, 5, 2, 6, 3, 7])
PULL, STEPS = 0.04, 6
SMALL_PULL = 0.025
"""So little that a solve at small strain is one at finite strain too."""
PULLS = PULL * (1 - np.abs(np.arange(1, 2 * STEPS + 1) / STEPS - 1))
"""Each step lasts one second."""


class NotchedBar:
    def __init__(self, folder, pull=PULL):
        self.pull = pull
        self.folder, mesh = folder, meshio.read(notched_specimen(folder / "bar.msh", divisions=4))
        cells = mesh.cells_dict["hexahedron"]
        pairs = np.sort(cells[:, EDGES].reshape(-1, 2))
        edges, middles = np.unique(pairs, axis=0, return_inverse=True)
        self.points = np.vstack([mesh.points, mesh.points[edges].mean(axis=1)])
        self.cells = np.hstack([cells, len(mesh.points) + middles.reshape(-1, 12)])
        self.groups = {
            name: np.flatnonzero(np.abs(self.points[:, axis] - place) < 1e-6)
            for name, axis, place in (("X", 0, 0), ("Y", 1, 0), ("Z", 2, 0), ("GRIP", 1, 12))
        }

    def assert_forces(self, theirs, model, more=""):
        """They are those of `duhem solve`, to 1 % of the peak."""
        held = "".join(f'[[displacement]]\non = "symmetry_{x}"\n{x} = 0\n' for x in "xyz")
        (self.folder / "bar.toml").write_text(
            f'mesh = "bar.msh"\norder = 2\n[materials.all]\nmodel = "{model}"\n{more}\n'
            f"[time]\nend = {2 * STEPS}\nsteps = {2 * STEPS}\naccuracy = 0\n{held}"
            f'[[displacement]]\non = "grip"\ny = [[{STEPS}, {self.pull}], [{2 * STEPS}, 0]]\n'
        )
        duhem.solve(self.folder / "bar.toml", self.folder / "solved")
        ours = pd.read_csv(self.folder / "solved/history.csv")["grip.force_y"].to_numpy()
        assert ours[-1] < -0.1 * ours.max()
        assert theirs == pytest.approx(ours, rel=0.01, abs=0.005 * ours.max())

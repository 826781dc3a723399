"""Learn a metal, mesh a block of it, and solve indentation.toml.

python indentation.py FOLDER [CELLS]
"""

import shutil
import sys
from pathlib import Path

import gmsh
import pandas as pd

import duhem

(folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
cells = int(sys.argv[2]) if sys.argv[2:] else 12

# An RVE's data, or tests, would take the place of this law's.
metal = duhem.law("j2", young=70e3, poisson=0.32, yield_stress=120, hardening=500)
loading = duhem.Loading(paths=12, steps=200, amplitude=0.06, volume=0.012)
duhem.train(duhem.sample(metal, loading), folder / "metal.onnx")

# About so many cells lie under the ball.
gmsh.initialize()
gmsh.option.setNumber("General.Terminal", 0)
geo = gmsh.model.geo
corners = [(0, 0, 0.45 / cells), (0, -6, 1.5), (6, -6, 1.5), (6, 0, 1.5), (0.6, 0, 0.45 / cells)]
points = [geo.addPoint(x, y, 0, size) for x, y, size in corners]
lines = [geo.addLine(a, b) for a, b in zip(points, points[1:] + points[:1], strict=True)]
geo.addPlaneSurface([geo.addCurveLoop(lines)])
geo.synchronize()
for dim, parts, name in ((2, [1], "block"), (1, lines[1:2], "bottom"), (1, lines[3:], "top")):
    gmsh.model.addPhysicalGroup(dim, parts, name=name)
gmsh.model.mesh.generate(2)
gmsh.write(str(folder / "block.msh"))
gmsh.finalize()

duhem.solve(shutil.copy(Path(__file__).with_suffix(".toml"), folder), folder / "results")
history = pd.read_csv(folder / "results/history.csv")
print(f"The ball pressed with {-history['ball.force_y'].min():.1f} N,")
print(f"and left a dent of {-1e3 * history['dent.u_y'].iloc[-1]:.1f} µm.")

"""Test specimens, meshed with gmsh."""

import math
import os
import shutil
from pathlib import Path

import gmsh

from duhem.base.errors import InputError
from duhem.meshes.cases import FOLDER
from duhem.meshes.generators.gmsh_session import gmsh_session


def notched_specimen(
    path: str | os.PathLike[str],
    *,
    length: float = 24.0,
    width: float = 12.0,
    thickness: float = 3.0,
    radius: float = 3.0,
    divisions: int = 14,
) -> Path:
    """Write one eighth of a flat bar with a semicircular notch in each edge, as hexahedra.

    The sizes are those of the whole bar, in mm, and `radius` is also the notches' depth. The bar
    is centred on the origin and long in y. `divisions` is the number of cells across half of the
    ligament. The groups are "specimen", "grip" (the end), and "symmetry_x", "symmetry_y" and
    "symmetry_z" (the planes through the origin).
    """
    path = Path(path)
    w, h, t, r = width / 2, length / 2, thickness / 2, radius
    if not (0 < r < w < h < math.inf and 0 < t < math.inf and 2 <= divisions <= 200):
        raise InputError(
            f"{path}: a notched specimen needs 0 < 2 radius < width < length, a positive "
            "thickness, and 2 to 200 divisions."
        )
    if path.suffix != ".msh":
        raise InputError(f"{path}: the name of a gmsh mesh must end in .msh.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with gmsh_session():
        _build(w, h, t, r, divisions)
        gmsh.model.mesh.generate(3)
        gmsh.write(str(path))
    return path


def write_notched_case(folder: str | os.PathLike[str]) -> Path:
    """Put notched.msh and notched.toml in `folder`, and return the latter.

    The case pulls and unloads the specimen, with the model `alloy.onnx` of the same folder.
    """
    mesh = notched_specimen(Path(folder) / "notched.msh")
    return Path(shutil.copyfile(FOLDER / "notched.toml", mesh.with_suffix(".toml")))


def _build(w: float, h: float, t: float, r: float, n: int) -> None:
    """Two blocks fan out from the notch to fill a square, and a third runs on to the grip."""
    geo, diagonal = gmsh.model.geo, r / math.sqrt(2)
    corners = {
        "root": (w - r, 0), "flank": (w - diagonal, diagonal), "lip": (w, r), "centre": (w, 0),
        "origin": (0, 0), "inner": (0, w), "outer": (w, w), "inner end": (0, h), "end": (w, h),
    }  # fmt: skip
    points = {name: geo.addPoint(x, y, 0) for name, (x, y) in corners.items()}
    curves: dict[tuple[str, str], int] = {}

    def edge(a: str, b: str, cells: int, growth: float = 1.0, arc: bool = False) -> None:
        ends = (points[a], points["centre"], points[b])
        curve = geo.addCircleArc(*ends) if arc else geo.addLine(points[a], points[b])
        geo.mesh.setTransfiniteCurve(curve, cells + 1, coef=growth ** (1 / cells))
        curves[a, b], curves[b, a] = curve, -curve

    for a, b in (("root", "origin"), ("flank", "inner"), ("lip", "outer")):
        edge(a, b, n, growth=2)
    edge("root", "flank", n, growth=2, arc=True)
    edge("origin", "inner", n, growth=2)
    edge("flank", "lip", n // 2, arc=True)
    edge("inner", "outer", n // 2)
    edge("inner end", "end", n // 2)
    edge("inner", "inner end", n // 2)
    edge("outer", "end", n // 2)
    faces = []
    for ring in (
        ("origin", "root", "flank", "inner"),
        ("inner", "flank", "lip", "outer"),
        ("inner", "outer", "end", "inner end"),
    ):
        loop = geo.addCurveLoop([curves[ring[i - 1], ring[i]] for i in range(4)])
        faces.append(geo.addPlaneSurface([loop]))
        geo.mesh.setTransfiniteSurface(faces[-1])
        geo.mesh.setRecombine(2, faces[-1])
    geo.extrude([(2, face) for face in faces], 0, 0, t, [max(1, n // 3)], recombine=True)
    geo.synchronize()

    model = gmsh.model
    model.addPhysicalGroup(3, [tag for _, tag in model.getEntities(3)], name="specimen")
    planes = {"grip": (1, h), "symmetry_x": (0, 0), "symmetry_y": (1, 0), "symmetry_z": (2, 0)}
    for name, (axis, level) in planes.items():
        low, high = [-h, -h, -t], [2 * h, 2 * h, 2 * t]
        low[axis], high[axis] = level - 1e-6 * t, level + 1e-6 * t
        found = model.getEntitiesInBoundingBox(*low, *high, dim=2)
        model.addPhysicalGroup(2, [tag for _, tag in found], name=name)

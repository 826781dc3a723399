"""Small meshes and cases for the finite-element tests."""

import itertools
from contextlib import contextmanager

import gmsh
import meshio
import numpy as np
import pandas as pd
from support import duhem_cli

import duhem

COOK = [(0, 0), (48, 44), (48, 60), (0, 44)]
STEEL = 'law = "j2"\nyoung = 200e3\npoisson = 0.3\nyield_stress = 250\nhardening = 2000\n'
ELASTIC = 'law = "neo-hooke"\nyoung = 200e3\npoisson = 0.3\n'
SIMO = (
    'law = "j2"\nyoung = 206.9\npoisson = 0.29\nyield_stress = 0.45\n'
    "saturation = 0.265\nsaturation_rate = 16.93\nhardening = 0.12924\n"
)
CUBIC = (
    'law = "crystal"\nc11 = 168e3\nc12 = 121e3\nc44 = 75e3\nresistance = 6e3\nhardening = 400\n'
    "slip_rate = 1e-3\nexponent = 20\n"
)
"""Copper's elasticity, in a crystal too strong to slip."""


@contextmanager
def gmsh_session():
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    gmsh.option.setNumber("General.Terminal", 0)
    try:
        yield
    finally:
        gmsh.finalize()


def block(
    path,
    corners,
    cells,
    *,
    depth=None,
    simplices=False,
    order=1,
    serendipity=False,
    growth=1.0,
    shake=0.0,
):
    """Mesh a quadrilateral with cells[0] × cells[1] cells, and cells[2] layers if it has a depth.

    The groups are "body" and the sides "bottom", "right", "top" and "left". `growth` is the ratio
    of successive cells going up. `shake` moves the inner nodes at random by up to that distance.
    """
    with gmsh_session():
        geo, model = gmsh.model.geo, gmsh.model
        points = [geo.addPoint(x, y, 0) for x, y in corners]
        sides = [geo.addLine(a, b) for a, b in itertools.pairwise([*points, points[0]])]
        for i, (side, ratio) in enumerate(zip(sides, (1, growth, 1, 1 / growth), strict=True)):
            geo.mesh.setTransfiniteCurve(side, cells[i % 2] + 1, coef=ratio)
        dim, body = 2, geo.addPlaneSurface([geo.addCurveLoop(sides)])
        geo.mesh.setTransfiniteSurface(body)
        if not simplices:
            geo.mesh.setRecombine(2, body)
        if depth:
            made = geo.extrude([(2, body)], 0, 0, depth, [cells[2]], recombine=not simplices)
            dim, body, sides = 3, made[1][1], [tag for _, tag in made[2:]]
        geo.synchronize()
        model.addPhysicalGroup(dim, [body], name="body")
        for name, side in zip(("bottom", "right", "top", "left"), sides, strict=True):
            model.addPhysicalGroup(dim - 1, [side], name=name)
        model.mesh.generate(dim)
        rng = np.random.default_rng(0)
        tags, positions, _ = model.mesh.getNodes(dim, body)
        for tag, position in zip(tags, positions.reshape(-1, 3), strict=True):
            model.mesh.setNode(tag, position + rng.uniform(-shake, shake, 3) * [1, 1, dim - 2], [])
        gmsh.option.setNumber("Mesh.SecondOrderLinear", 1)
        gmsh.option.setNumber("Mesh.SecondOrderIncomplete", serendipity)
        model.mesh.setOrder(order)
        gmsh.write(str(path))
    return path


def octant(path, size):
    """An eighth of a hollow sphere of radii 1 and 2, in curved tetrahedra, with its "bore"."""
    with gmsh_session():
        occ, model = gmsh.model.occ, gmsh.model
        whole = occ.addSphere(0, 0, 0, 2, angle1=0, angle3=np.pi / 2)
        (body,), _ = occ.cut([(3, whole)], [(3, occ.addSphere(0, 0, 0, 1))])
        occ.synchronize()
        (bore,) = model.getEntitiesInBoundingBox(*[-1.1] * 3, *[1.1] * 3, dim=2)
        for name, (dim, tag) in {"body": body, "bore": bore}.items():
            model.addPhysicalGroup(dim, [tag], name=name)
        gmsh.option.setNumber("Mesh.MeshSizeMax", size)
        model.mesh.generate(3)
        model.mesh.setOrder(2)
        gmsh.write(str(path))


def layers(path, dim, simplices, order):
    """A periodic box from (10, −5, 7): "soft" up to x = 13, "stiff" up to 14, and "both"."""
    with gmsh_session():
        occ, model = gmsh.model.occ, gmsh.model
        add, sides = (occ.addBox, (3, 2)) if dim == 3 else (occ.addRectangle, (3,))
        occ.fragment([(dim, add(10, -5, 7, 3, *sides))], [(dim, add(13, -5, 7, 1, *sides))])
        occ.synchronize()
        for name, parts in {"soft": [1], "stiff": [2], "both": [1, 2]}.items():
            model.addPhysicalGroup(dim, parts, name=name)
        gmsh.option.setNumber("Mesh.MeshSizeMax", 1.0)
        gmsh.option.setNumber("Mesh.MeshSizeFromPoints", 0)
        if simplices:
            faces = {tag: occ.getCenterOfMass(dim - 1, tag) for _, tag in occ.getEntities(dim - 1)}
            for (near, far), axis in itertools.product(
                itertools.permutations(faces, 2), range(dim)
            ):
                shift = np.eye(4)
                shift[axis, 3] = (4, 3, 2)[axis]
                if np.allclose(np.subtract(faces[far], faces[near]), shift[:3, 3]):
                    model.mesh.setPeriodic(dim - 1, [far], [near], shift.ravel())
        else:
            for _, tag in model.getEntities(1):
                model.mesh.setTransfiniteCurve(tag, round(occ.getMass(1, tag)) + 1)
            for _, tag in model.getEntities(2):
                model.mesh.setTransfiniteSurface(tag)
                model.mesh.setRecombine(2, tag)
            for _, tag in model.getEntities(3):
                model.mesh.setTransfiniteVolume(tag)
        model.mesh.generate(dim)
        model.mesh.setOrder(order)
        gmsh.write(str(path))
    return path


def rectangle(x0, x1, height):
    return [(x0, 0), (x1, 0), (x1, height), (x0, height)]


def hold(*places):
    """Displacement conditions of zero, from pairs of a place and its axes."""
    return "".join(
        f"[[displacement]]\non = {place}\n" + "".join(f"{axis} = 0\n" for axis in axes)
        for place, axes in places
    )


def table(kind, on, name="grip", **values):
    """One condition of a case."""
    lines = [f"[[{kind}]]", f'name = "{name}"', f"on = {on}"]
    return "\n".join(lines + [f"{key} = {value}" for key, value in values.items()]) + "\n"


def probe(name, *at):
    return f'[[probe]]\nname = "{name}"\nat = {list(at)}\n'


def head(kind, material, steps):
    """The start of a case on m.msh. It ends inside `[time]`."""
    return f'mesh = "m.msh"\nkind = "{kind}"\n[materials.all]\n{material}[time]\nsteps = {steps}\n'


def bent(path, cells, place, **options):
    """A `block` whose nodes are `place` of those of the unit square."""
    mesh = meshio.gmsh.read(block(path, rectangle(0, 1, 1), cells, **options))
    mesh.points[:] = np.transpose(place(*mesh.points.T))
    meshio.write(path, mesh, "gmsh22")


def run_case(folder, text):
    """Solve the case `text` in `folder`, and give its summary and its history."""
    (folder / "case.toml").write_text(text)
    summary = duhem.solve(folder / "case.toml", folder / "out")
    return summary, pd.read_csv(folder / "out" / "history.csv")


def stop(fraction, status):
    """As a solve's `progress`, this interrupts it after a step."""
    raise duhem.WorkError("stop")


def last_row(folder, text, ranks):
    if ranks == 1:
        return run_case(folder, text)[1].iloc[-1]
    (folder / "case.toml").write_text(text)
    result = duhem_cli("solve", "case.toml", "-o", "out", ranks=ranks, cwd=folder)
    assert result.returncode == 0, result.stderr
    return pd.read_csv(folder / "out/history.csv").iloc[-1]

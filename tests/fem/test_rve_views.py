"""What `rve` shows of its cell, and cells that are no box."""

import meshio
import numpy as np
import pytest
from cell_support import SOFT, STIFF, generate, history, on_ranks, write_case
from fem_support import block, layers, rectangle
from PIL import Image

import duhem
from duhem.material.tensors import cauchy, unpack

LAMINATE = (np.indices((4, 2, 3))[0] == 3).astype(int)
PATH = history([1], [[[0, 0.008, 0], [0, 0.004, 0], [0, 0, 0]]])


def laminate(folder, meshed, simplices=False):
    cell = layers(folder / "m.msh", 3, simplices, 1).name if meshed else LAMINATE
    return write_case(
        folder, cell, {"soft": SOFT, "stiff": STIFF} if meshed else [SOFT, STIFF], PATH
    )


@pytest.mark.parametrize("meshed", [False, True])
def test_a_laminates_stiffness_picture_and_fields(tmp_path, meshed):
    case = laminate(tmp_path, meshed)
    for steps in (5, 3):
        result = duhem.rve(case, tmp_path / "a.h5", steps=steps, fields=0)
    young, poisson = (np.array([SOFT[key], STIFF[key]]) for key in ("young", "poisson"))
    shear, share = young / (2 + 2 * poisson), np.array([0.75, 0.25])
    across = 1 / (share @ ((1 - 2 * poisson) / (2 * shear * (1 - poisson))))
    expected = [across, 1 / (share @ (1 / shear)), share @ shear]
    assert np.diag(result["stiffness"])[[0, 3, 5]] == pytest.approx(expected, rel=1e-5)

    pixels = np.asarray(Image.open(result["picture"]).convert("RGB"), dtype=int).reshape(-1, 3)
    blue, orange = ((sign * (pixels[:, 2] - pixels[:, 0]) > 60).mean() for sign in (1, -1))
    assert min(blue, orange) > 0.05

    steps, data = sorted((tmp_path / "a.fields").iterdir()), duhem.read_dataset(tmp_path / "a.h5")
    assert len(steps) == (tmp_path / "a.pvd").read_text().count("a.fields/step") == 3
    grid = meshio.read(steps[-1])
    fields, stiff = {k: v[0] for k, v in grid.cell_data.items()}, grid.cell_data["phase"][0] == 2
    assert stiff.mean() == 0.25
    assert fields["inelastic_strain"][~stiff].min() > 1e-3 > fields["inelastic_strain"][stiff].max()
    F = fields["deformation_gradient"].reshape(-1, 3, 3)
    assert F.mean(axis=0) == pytest.approx(data.F[-1], abs=1e-9)
    mean = np.average(fields["cauchy_stress"], axis=0, weights=np.linalg.det(F)).reshape(3, 3)
    assert mean == pytest.approx(cauchy(data.F, unpack(data.S))[-1], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("meshed", [False, True])
def test_a_split_cell_shows_what_a_whole_one_does(tmp_path, meshed):
    case = laminate(tmp_path, meshed, simplices=True)
    case.write_text(case.read_text() + "[solver]\nranks_per_path = 2\n")
    (two,) = on_ranks(2, tmp_path, [("case.toml", "two.h5", {"steps": 2, "fields": 0})])
    one = duhem.rve(case, tmp_path / "one.h5", steps=2, fields=0)
    assert two["teams"] == 1
    np.testing.assert_allclose(two["stiffness"], one["stiffness"], atol=1)
    first, second = (meshio.read(tmp_path / f"{x}.fields/step-000002.vtu") for x in ("one", "two"))
    np.testing.assert_allclose(*(x.cell_data["von_mises"][0] for x in (first, second)), rtol=1e-4)


@pytest.mark.parametrize("mixed", [False, True])
def test_a_cell_with_no_flat_face_is_its_material(tmp_path, mixed):
    mesh = meshio.gmsh.read(block(tmp_path / "m.msh", rectangle(0, 2, 1), (4, 4, 4), depth=3))
    points = mesh.points + 0.06 * np.sin(2 * np.pi * mesh.points / [2, 1, 3])[:, [1, 2, 0]]
    bricks = mesh.cells_dict["hexahedron"]
    wedges = np.vstack([bricks[:, [0, 1, 2, 4, 5, 6]], bricks[:, [0, 2, 3, 4, 6, 7]]])
    meshio.write_points_cells(
        tmp_path / "m.vtu", points, [("wedge", wedges) if mixed else ("hexahedron", bricks)]
    )
    found = generate(write_case(tmp_path, "m.vtu", {"all": SOFT}, PATH), tmp_path, steps=3)
    voxels = generate(write_case(tmp_path, LAMINATE * 0, [SOFT], PATH), tmp_path, steps=3)
    np.testing.assert_allclose(found.S, voxels.S, atol=1e-3)


def test_the_voids_of_a_raster_are_not_filled_unasked(tmp_path):
    head = "***tesr\n **format\n 2.1\n **general\n 3\n 2 2 2\n 1 1 1\n **data\n ascii\n"
    (tmp_path / "a.tesr").write_text(head + "1 1 1 0 1 1 2 2\n***end\n")
    with pytest.raises(duhem.InputError, match=r"voxel \(1, 1, 0\) has the label 0"):
        generate(write_case(tmp_path, "a.tesr", {"all": SOFT}, PATH), tmp_path)

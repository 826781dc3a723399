"""The voxels of DREAM.3D, Neper, scanners and VTK's legacy format."""

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from duhem import InputError
from duhem.meshes.readers.voxels.formats import read_voxels
from duhem.meshes.readers.voxels.scan import Window

LABELS = np.random.default_rng(0).integers(1, 4, (6, 4, 2))
SIDES = np.array([0.5, 1.0, 2.0])
TURNS = Rotation.random(3, rng=0)
TEXT = " ".join(map(str, LABELS.ravel("F")))


def assert_scan(grid, labels=LABELS, turned=False):
    assert np.array_equal(grid.phases, labels)
    assert grid.spacing / grid.spacing[1] == pytest.approx(SIDES)
    if turned:
        np.testing.assert_allclose(
            grid.rotations[grid.grains], TURNS.as_matrix()[LABELS - 1], atol=1e-6
        )


@pytest.mark.parametrize("by_grain", [False, True])
def test_dream3d_gives_its_phases_spacing_and_orientations(tmp_path, by_grain):
    angles = np.vstack([[0, 0, 0], TURNS.as_euler("ZXZ") % (2 * np.pi)]).astype("f4")
    with h5py.File(tmp_path / "a.dream3d", "w") as file:
        volume = file.create_group("DataContainers/Volume")
        volume["_SIMPL_GEOMETRY/SPACING"] = SIDES
        volume["CellData/FeatureIds"] = LABELS.T[..., None]
        volume["CellData/Phases"] = 1 + LABELS.T[..., None] // 3
        volume["Grain Data/EulerAngles" if by_grain else "CellData/EulerAngles"] = (
            angles if by_grain else angles[LABELS.T]
        )
    assert_scan(read_voxels(tmp_path / "a.dream3d"), 1 + LABELS // 3, turned=True)
    assert_scan(read_voxels(tmp_path / "a.dream3d", "FeatureIds"), turned=True)


@pytest.mark.parametrize(
    ("version", "convention", "encoding"),
    [
        ("2.1", "active", "ascii"),
        ("2.2", "passive", "binary8"),
        ("2.2", "active", "binary16"),
        ("2.2", "passive", "binary32_big"),
    ],
)
def test_a_raster_of_neper(tmp_path, version, convention, encoding):
    quaternions = (TURNS.inv() if (version, convention) == ("2.2", "active") else TURNS).as_quat()
    vectors = " ".join(map(str, (quaternions[:, :3] / quaternions[:, 3:]).flat))
    kind = {"binary8": "u1", "binary16": "<u2", "binary32_big": ">u4"}.get(encoding)
    head = (
        f"***tesr\n **format\n {version}\n **general\n 3\n 6 4 2\n 0.5 1 2\n *origin\n 0 0 0\n "
        "**cell\n 3\n"
        f" *id\n 1 2 3\n *ori\n rodrigues:{convention}\n {vectors}\n *group\n 1 1 2\n **data\n "
        f"{encoding}\n"
    )
    (tmp_path / "a.tesr").write_bytes(
        head.encode()
        + (LABELS.astype(kind).tobytes("F") if kind else TEXT.encode())
        + b"\n***end\n"
    )
    assert_scan(read_voxels(tmp_path / "a.tesr"), 1 + LABELS // 3, turned=True)


@pytest.mark.parametrize(("kind", "compression"), [("u1", None), ("u2", "tiff_lzw"), ("f4", None)])
def test_a_stack_as_imagej_saves_it(tmp_path, kind, compression):
    first, *rest = map(Image.fromarray, LABELS.T.astype(kind))
    tags = {
        "description": "ImageJ=1.54\nimages=2\nslices=2\nspacing=2.0\n",
        "x_resolution": 2,
        "y_resolution": 1,
    }
    first.save(
        tmp_path / "a.tif", save_all=True, append_images=rest, compression=compression, **tags
    )
    assert_scan(read_voxels(tmp_path / "a.tif"))
    first.convert("RGB").save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="Save one stack of labels"):
        read_voxels(tmp_path / "a.tif")


POINTS = f"""ASCII
DATASET STRUCTURED_POINTS
DIMENSIONS 6 4 2
SPACING 0.5 1 2
ORIGIN 0 0 0
POINT_DATA 48
SCALARS a float
LOOKUP_TABLE default
{TEXT}
"""
FIELD = b"""BINARY

DATASET STRUCTURED_POINTS
DIMENSIONS 7 5 3
ASPECT_RATIO 0.5 1 2
CELL_DATA 48
VECTORS v float
%b
FIELD FieldData 1
material 1 48 int
%b
""" % (bytes(576), LABELS.astype(">i4").tobytes("F"))
LINES = f"""ASCII
DATASET RECTILINEAR_GRID
DIMENSIONS 7 5 3
X_COORDINATES 7 double
0 .5 1 1.5 2 2.5 3
Y_COORDINATES 5 double
0 1 2 3 4
Z_COORDINATES 3 double
0 2 4
CELL_DATA 48
SCALARS a int 1
LOOKUP_TABLE default
{TEXT}"""


@pytest.mark.parametrize("body", [POINTS.encode(), FIELD, LINES.encode()], ids=range(3))
def test_legacy_vtk(tmp_path, body):
    (path := tmp_path / "a.vtk").write_bytes(b"# vtk DataFile Version 3.0\ncell\n" + body)
    assert_scan(read_voxels(path))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="not a whole"):
        read_voxels(path)


def test_an_image_may_have_whole_floats_on_its_points(tmp_path):
    extent, path = '"0 5 0 3 0 1"', tmp_path / "a.vti"
    text = (
        f'<VTKFile><ImageData WholeExtent={extent} Spacing="0.5 1 2"><Piece '
        f"Extent={extent}><PointData>"
        '<DataArray type="Float32" '
        f'Name="a">{TEXT}</DataArray></PointData></Piece></ImageData></VTKFile>'
    )
    path.write_text(text)
    assert_scan(read_voxels(path))
    path.write_text(text.replace(TEXT, TEXT + ".5"))
    with pytest.raises(InputError, match="not all whole"):
        read_voxels(path)


def test_a_scan_that_is_too_large_is_cropped_or_coarsened_without_being_read(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        scan = file.create_dataset("scan", (4000,) * 3, "u1", chunks=(8, 8, 8))
        scan[30:32, 20:24, 10:16] = LABELS.T
    with pytest.raises(InputError, match=r"Set microstructure\.crop or"):
        read_voxels(path)
    crop = [(10, 16), (20, 24), (30, 32)]
    assert np.array_equal(read_voxels(path, window=Window(crop)).phases, LABELS)
    coarse = read_voxels(path, window=Window(crop, 2))
    assert np.array_equal(coarse.phases, LABELS[1::2, 1::2, 1::2])
    with pytest.raises(InputError, match="crop goes beyond them"):
        read_voxels(path, window=Window([(0, 4001)] * 3))

"""Reading voxels: every encoding gives the same grid, and bad files a message."""

import base64
import zlib

import h5py
import numpy as np
import pytest
from support import shared_data

from duhem.base.errors import InputError
from duhem.fem.mesh.orientations import read_orientations
from duhem.meshes.readers.voxels.formats import read_voxels

GRID = np.arange(2 * 3 * 5).reshape(2, 3, 5)


def vti(path, form, packed=False, header="<u4", extent="1 3 0 3 0 5"):
    data = GRID.astype(header[0] + "i4").tobytes(order="F")
    sizes, blocks = [len(data)], [data]
    if packed:
        blocks = [zlib.compress(data[:64]), zlib.compress(data[64:])]
        sizes = [2, 64, len(data) - 64, *map(len, blocks)]
    parts = np.array(sizes, dtype=header).tobytes(), b"".join(blocks)
    encoded = b"".join(parts) if form == "raw" else b"".join(map(base64.b64encode, parts))
    inline = {"ascii": " ".join(map(str, GRID.ravel("F"))), "binary": encoded.decode("latin-1")}
    text = f"""<VTKFile type="ImageData" header_type="UInt{8 * int(header[2])}"
        byte_order="{"Big" if header[0] == ">" else "Little"}Endian"
        {'compressor="vtkZLibDataCompressor"' if packed else ""}>
        <ImageData Spacing="1 2 0.5"><Piece Extent="{extent}"><CellData>
        <DataArray type="Float32" Name="other" format="ascii">0</DataArray>
        <DataArray type="Int32" Name="material" format="{form if form in inline else "appended"}"
        offset="4">{inline.get(form, "")}</DataArray></CellData></Piece></ImageData>""".encode()
    if form not in inline:
        text += f'<AppendedData encoding="{form}"> _AAAA'.encode() + encoded + b"</AppendedData>"
    path.write_bytes(text + b"</VTKFile>")
    return path


@pytest.mark.parametrize("header", ["<u4", ">u8"])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("form", ["ascii", "binary", "raw", "base64"])
def test_a_vti_file_has_x_varying_fastest(tmp_path, form, packed, header):
    grid = read_voxels(vti(tmp_path / "grid.vti", form, packed, header))
    assert np.array_equal(grid.phases, GRID)
    assert grid.spacing.tolist() == [1, 2, 0.5]


def test_an_hdf5_file_is_z_y_x_unless_it_says_otherwise(tmp_path):
    with h5py.File(tmp_path / "grid.h5", "w") as file:
        file["a/ms"], file["b"], file["table"] = GRID.T, GRID, np.eye(2)
        file["b"].attrs["permute_order"] = np.bytes_("xyz")
    for name in ("/a/ms", "b"):
        assert np.array_equal(read_voxels(tmp_path / "grid.h5", name).phases, GRID)
    with pytest.raises(InputError, match=r"several arrays.*dataset.*'/a/ms', '/b'"):
        read_voxels(tmp_path / "grid.h5")


def test_the_files_of_fans_and_damask():
    sphere = read_voxels(shared_data("voxel_fans/sphere32.h5")).phases
    assert np.bincount(sphere.ravel()).tolist() == [24_024, 8_744]
    grains = read_voxels(shared_data("voxel_damask/20grains16x16x16.vti")).phases
    assert (grains.shape, grains.min(), grains.max()) == ((16, 16, 16), 0, 19)
    table = read_orientations(shared_data("voxel_damask/material.yaml"))
    assert set(table.phases) == {"Aluminum"}
    np.testing.assert_allclose(table.rotations[0], np.eye(3))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 2), dtype=int), "three axes"),
        (np.full((2, 2, 2), 0.5), "float64 values are not all whole"),
        (np.zeros((257, 256, 256), dtype=np.uint8), "past the limit"),
        (np.full((1, 1, 1), None), "not a whole .npy array"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, array, message):
    np.save(tmp_path / "grid.npy", array)
    with pytest.raises(InputError, match=message):
        read_voxels(tmp_path / "grid.npy")


@pytest.mark.parametrize(
    ("extent", "message"),
    [("0 2 0 3 0 4", "not a whole"), ("0 2 0 3 0 6", "not a whole"), ("0 999 " * 3, "the limit")],
)
def test_a_vti_file_of_the_wrong_extent_is_refused(tmp_path, extent, message):
    with pytest.raises(InputError, match=message):
        read_voxels(vti(tmp_path / "grid.vti", "binary", packed=True, extent=extent))


@pytest.mark.parametrize("length", [0, 20, 140])
@pytest.mark.parametrize("suffix", [".npy", ".h5", ".vti"])
def test_a_truncated_file_is_refused(tmp_path, suffix, length):
    np.save(tmp_path / "grid.npy", GRID)
    vti(tmp_path / "grid.vti", "binary")
    with h5py.File(tmp_path / "grid.h5", "w") as file:
        file["ms"] = GRID
    path = tmp_path / f"grid{suffix}"
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="not a whole"):
        read_voxels(path)


def hdf5(path, entries, name="a/cells/ms"):
    """An entry "place@name" is an attribute, and any other a dataset."""
    with h5py.File(path, "w") as file:
        file[name] = GRID.T[..., None]
        for key, value in entries.items():
            place, _, attribute = key.partition("@")
            if attribute:
                file[place].attrs[attribute] = value
            else:
                file[place] = value
    return path


@pytest.mark.parametrize(
    ("entries", "sides"),
    [
        ({"a/_SIMPL_GEOMETRY/SPACING": [4, 1, 2], "b/SPACING": [1, 1, 1]}, [4, 1, 2]),
        ({"a@_SPACING": np.float32([4, 1, 2]), "a@_DIMENSIONS": [2, 3, 5]}, [4, 1, 2]),
        ({"a/SPACING": [4.0, 1, 2]}, [4, 1, 2]),
        ({"a/cells/ms@element_size_um": [2.0, 1, 4]}, [4, 1, 2]),
        ({"/@dx": 4, "/@dy": 1, "/@dz": 2}, [4, 1, 2]),
        ({"a/X Bounds": [0, 4, 8], "a/Y Bounds": range(4), "a/Z Bounds": range(6)}, [4, 1, 1]),
        ({"a/cells/ms@voxel_size": [2, 1, 2]}, [2, 1, 2]),
        ({"a/cells/ms@L": [4.0, 6, 10], "a/cells/ms@resolution": [2, 3, 5]}, [2, 2, 2]),
        ({"a@spacing": "fine", "a@voxel_size": 0.5}, [1, 1, 1]),
    ],
)  # fmt: skip
def test_an_hdf5_file_gives_the_sides_of_its_voxels(tmp_path, entries, sides):
    grid = read_voxels(path := hdf5(tmp_path / "grid.h5", entries))
    assert (grid.spacing.tolist(), grid.sources) == (sides, [path])
    assert np.array_equal(grid.phases, GRID)


def test_dimension_scales_give_the_axes_and_their_steps(tmp_path):
    with h5py.File(tmp_path / "grid.h5", "w") as file:
        file["ms"] = GRID
        for axis, name, step in zip(file["ms"].dims, "xyz", (4, 1, 2), strict=True):
            file[name] = step * np.arange(GRID.shape["xyz".index(name)])
            file[name].make_scale(name)
            axis.attach_scale(file[name])
    grid = read_voxels(tmp_path / "grid.h5")
    assert (grid.phases.tolist(), grid.spacing.tolist()) == (GRID.tolist(), [4, 1, 2])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"a/cells/ms@spacing": [4, 1, 1]}, "may be along x, y and z, or along the array's axes"),
        ({"a@size": [1.0, 1.0, 2.0]}, "may be along x, y and z"),
        ({"a@_SPACING": [4, 0, 1]}, r"gives voxels of \[4.0, 0.0, 1.0\]"),
        ({"a@_SPACING": [4, 1, 1], "a@element_size_um": [4, 1, 1]}, "give different voxels"),
        ({"x": [0, 1, 5], "y": range(4), "z": range(6)}, "not evenly spaced"),
    ],
)
def test_sides_in_doubt_are_refused_unless_they_are_not_needed(tmp_path, entries, message):
    with pytest.raises(InputError, match=message):
        read_voxels(hdf5(tmp_path / "grid.h5", entries))
    assert read_voxels(tmp_path / "grid.h5", spacing=False).spacing.tolist() == [1, 1, 1]


def test_a_vti_file_that_is_a_part_of_an_image_is_refused(tmp_path):
    path = vti(tmp_path / "grid.vti", "ascii")
    path.write_text(path.read_text().replace("<ImageData", '<ImageData WholeExtent="0 3 0 3 0 5"'))
    with pytest.raises(InputError, match="not its WholeExtent"):
        read_voxels(path)

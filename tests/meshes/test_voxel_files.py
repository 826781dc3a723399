"""Reading voxels and orientations: every encoding gives the same grid, and bad files a message."""

import base64
import zlib

import h5py
import numpy as np
import pytest
from support import shared_data

from duhem.meshes.errors import MeshError
from duhem.meshes.orientations import read_orientations
from duhem.meshes.voxel_files import read_voxels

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
    with pytest.raises(MeshError, match=r"several arrays.*dataset.*'/a/ms', '/b'"):
        read_voxels(tmp_path / "grid.h5")


def test_the_files_of_fans_and_damask():
    sphere = read_voxels(shared_data("voxel_fans/sphere32.h5")).phases
    assert np.bincount(sphere.ravel()).tolist() == [24_024, 8_744]
    grains = read_voxels(shared_data("voxel_damask/20grains16x16x16.vti")).phases
    assert (grains.shape, grains.min(), grains.max()) == ((16, 16, 16), 0, 19)
    rotations, phases = read_orientations(shared_data("voxel_damask/material.yaml"))
    assert set(phases) == {"Aluminum"}
    np.testing.assert_allclose(rotations[0], np.eye(3))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 2), dtype=int), "three axes"),
        (np.zeros((2, 2, 2)), "integers, not float64"),
        (np.zeros((257, 256, 256), dtype=np.uint8), "past the limit"),
        (np.full((1, 1, 1), None), "not a whole .npy array"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, array, message):
    np.save(tmp_path / "grid.npy", array)
    with pytest.raises(MeshError, match=message):
        read_voxels(tmp_path / "grid.npy")


@pytest.mark.parametrize(
    ("extent", "message"),
    [("0 2 0 3 0 4", "not a whole"), ("0 2 0 3 0 6", "not a whole"), ("0 999 " * 3, "the limit")],
)
def test_a_vti_file_of_the_wrong_extent_is_refused(tmp_path, extent, message):
    with pytest.raises(MeshError, match=message):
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
    with pytest.raises(MeshError, match="not a whole"):
        read_voxels(path)


def test_bunge_angles_of_the_goss_texture_put_110_along_z_and_001_along_x(tmp_path):
    (tmp_path / "grains.csv").write_text("phase,phi1,Phi,phi2\niron,90,90,45\n")
    (rotation,), phases = read_orientations(tmp_path / "grains.csv")
    assert phases == ["iron"]
    np.testing.assert_allclose(rotation @ [1, 1, 0], [0, 0, 2**0.5], atol=1e-12)
    np.testing.assert_allclose(rotation @ [0, 0, 1], [1, 0, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "w,x,y,z\n1,0,0,0", "Name them qw,qx,qy,qz or phi1,Phi,phi2"),
        ("a.csv", "qw,qx,qy,qz\n1,0,0,0\n1,1,0,0", "grain 1 .* length 1"),
        ("a.csv", "phi1,Phi,phi2\n1,,0", "grain 0 .* three angles"),
        ("a.csv", "phi1,Phi,phi2\n", "lists no grain"),
        ("a.yaml", "material: [{constituents: [{phase: a}]}]", "'O' is missing"),
        ("a.yaml", "material: [{constituents: [1, 2]}]", "material 0 is a mixture"),
        ("a.yaml", "{", "cannot be read"),
        ("a.txt", "", "a .csv table or a DAMASK .yaml"),
    ],
)
def test_bad_orientations_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(MeshError, match=message):
        read_orientations(tmp_path / name)

"""Orientations in Neper's meshes and in tables, and the cells that they belong to."""

from pathlib import Path

import numpy as np
import pytest

from duhem import InputError
from duhem.fem.mesh.axes import own_axes
from duhem.fem.mesh.grain_rows import grain_rows
from duhem.fem.mesh.orientations import read_orientations
from duhem.meshes.mesh import Group, MeshFile
from duhem.meshes.readers.formats import read_mesh

NEPER = """$MeshFormat\n2.2 0 8\n$EndMeshFormat
$MeshVersion\n{version}\n$EndMeshVersion
$Nodes\n4\n1 0 0 0\n2 1 0 0\n3 1 1 0\n4 0 1 0\n$EndNodes
$Elements\n3\n1 1 3 1 1 0 1 2\n2 2 3 2 2 0 1 2 3\n3 2 3 1 1 0 1 3 4\n$EndElements
$PhysicalNames\n2\n2 1 face1\n2 2 face2\n$EndPhysicalNames
${section}Orientations\n{rows}\n$End{section}Orientations
$Groups\nelset\n2\n1 2\n2 1\n$EndGroups
"""
CRYSTAL, CELLS = {"law": "crystal"}, np.arange(2)
C, S = np.sqrt(3) / 2, 0.5


def neper(folder, rows, version="2.3", section="Elset"):
    text = NEPER.format(version=version, section=section, rows=rows)
    (folder / "m.msh").write_text(text.replace("$MeshVersion\n\n$EndMeshVersion\n", ""))
    return read_mesh(folder / "m.msh")


@pytest.mark.parametrize(
    ("version", "convention", "sign"),
    [
        ("2.3", ":passive", 1), ("2.4", ":active", -1), ("2.2.3", ":active", 1),
        ("2.2.1", ":passive", -1), ("2.2.3", "", 1), ("2.3", "", 1), ("", "", 1),
    ],
)  # fmt: skip
@pytest.mark.parametrize(
    ("descriptor", "values"),
    [
        ("rodrigues", "0.267949192 0 0"),
        ("euler-bunge", "0 30 0"),
        ("euler-kocks", "270 30 90"),
        ("euler-roe", "270 30 90"),
        ("rotmat", f"1 0 0 0 {C} {S} 0 {-S} {C}"),
        ("axis-angle", "1 0 0 30"),
        ("quaternion", "0.965925826 0.258819045 0 0"),
    ],
)
def test_thirty_degrees_about_x_as_neper_writes_it(
    tmp_path, version, convention, sign, descriptor, values
):
    mesh = neper(tmp_path, f"2 {descriptor}{convention}\n1 {values}\n2 {values}", version)
    expected = [[[1, 0, 0], [0, C, sign * S]]] * 2
    np.testing.assert_allclose(own_axes(mesh, CELLS, CRYSTAL), expected, atol=1e-8)


def test_the_three_kinds_of_euler_angles_agree(tmp_path):
    # With Kocks's φ = 180° − Roe's Φ, and Roe's angles about z, y and z.
    rows = {"euler-bunge": "110 50 -20", "euler-roe": "20 50 70", "euler-kocks": "20 50 110"}
    for descriptor, values in rows.items():
        mesh = neper(tmp_path, f"2 {descriptor}\n1 {values}\n2 {values}")
        x, y = own_axes(mesh, CELLS, CRYSTAL)[0]
        psi, theta, phi = np.radians([20, 50, 70])
        z = [np.cos(psi) * np.sin(theta), np.sin(psi) * np.sin(theta), np.cos(theta)]
        np.testing.assert_allclose([*np.cross(x, y), x[2]], [*z, -np.sin(theta) * np.cos(phi)])


@pytest.mark.parametrize(
    ("section", "first", "second"), [("Elset", 2, 1), ("Element", 1, 2), ("Element", 2, 3)]
)
def test_rows_go_to_their_grains_or_cells(tmp_path, section, first, second):
    mesh = neper(tmp_path, f"2 euler-bunge\n{second} 90 0 0\n{first} 0 0 0", section=section)
    x = own_axes(mesh, CELLS, CRYSTAL)[:, 0]
    np.testing.assert_allclose(x, [[1, 0, 0], [0, 1, 0]], atol=1e-12)
    phases = {group.name: group.vertices.tolist() for group in mesh.groups}
    assert (phases["group1"], phases["group2"]) == (phases["face2"], phases["face1"])


def test_a_convention_with_no_version_is_refused_where_it_matters(tmp_path):
    mesh = neper(tmp_path, "2 euler-bunge:passive\n1 45 0 0\n2 30 0 0", version="")
    assert own_axes(mesh, CELLS, {"law": "j2"}) is None
    assert own_axes(mesh, CELLS[1:], CRYSTAL).shape == (1, 2, 3)
    for cells, material in (CELLS, CRYSTAL), (CELLS[1:], {"model": "a.onnx"}):
        with pytest.raises(InputError, match=r"no \$MeshVersion, and Neper 4\.10 swapped"):
            own_axes(mesh, cells, material)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1 rodrigues\n1 0 0 0", "no row for number 2"),
        ("2 rodrigues\n1 0 0 0", "must have 2 rows"),
        ("2 rodrigues\n1 0 0 0\n1 0 0 0", "the same number"),
        ("2 miller\n1 0 0 0\n2 0 0 0", "'miller' is not one of"),
        ("2 rodrigues:both\n1 0 0 0\n2 0 0 0", "active or passive"),
        ("2 quaternion\n1 1 0 0 0\n2 1 1 0 0", "row 2 .* length 1"),
        ("2 euler-bunge\n1 0.78 0 0\n2 1 2 3", "look like radians"),
    ],
)
def test_a_mistake_in_neper_s_orientations(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        neper(tmp_path, rows)


def table(folder, text, name="a.csv"):
    (folder / name).write_text(text)
    return read_orientations(folder / name)


@pytest.mark.parametrize(
    "text",
    [
        "phase,phi1,Phi,phi2\niron,90,90,45\n",
        "Euler angles\nPHI1 (°);PHI (°);PHI2 (°);Phase\n90,0;90,0;45,0;iron\n",
        "phi1_rad,Phi_rad,phi2_rad,phase\n1.5707963268,1.5707963268,0.7853981634,iron\n",
    ],
)
def test_bunge_angles_of_the_goss_texture_put_110_along_z_and_001_along_x(tmp_path, text):
    grains = table(tmp_path, text)
    assert grains.phases == ["iron"]
    np.testing.assert_allclose(grains.rotations[0] @ [1, 1, 0], [0, 0, 2**0.5], atol=1e-9)
    np.testing.assert_allclose(grains.rotations[0] @ [0, 0, 1], [1, 0, 0], atol=1e-9)


@pytest.mark.parametrize("text", ["phi1,Phi,phi2\n2,0,3", "phi1 [deg],Phi,phi2\n2.5,0,2.5"])
def test_small_angles_may_be_degrees(tmp_path, text):
    assert table(tmp_path, text).rotations[0, 1, 0] == pytest.approx(np.sin(np.radians(5)))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "w,x,y,z\n1,0,0,0", "Name them qw,qx,qy,qz or phi1,Phi,phi2"),
        ("a.csv", "qw,qx,qy,qz\n1,0,0,0\n1,1,0,0", "line 3: .* length 1"),
        ("a.csv", "phi1,Phi,phi2\n1,,0", "line 2: phi is ''"),
        ("a.csv", "phi1,Phi,phi2\n10,20,30,40", "its columns are"),
        ("a.csv", "phi1,Phi,phi2\n0.785,1.571,6.283", r"look like radians .* phi1 \[rad\]"),
        ("a.csv", "phi1 [rad],Phi,phi2\n45,0,0", "far past 2π"),
        ("a.csv", "phi1 [rad],Phi [deg],phi2\n1,0,0", "different units"),
        ("a.csv", "grain,phi1,Phi,phi2\n1,0,0,0\n1,0,0,0", "a whole number of its own"),
        ("a.csv", "phi1,Phi,phi2\n", "lists no grain"),
        ("a.yaml", "material: [{constituents: [{phase: a}]}]", "'O' is missing"),
        ("a.yaml", "material: [{constituents: [1, 2]}]", "material 0 is a mixture"),
        ("a.yaml", "{", "cannot be read"),
        ("a.txt", "", "a .csv table or a DAMASK .yaml"),
    ],
)
def test_bad_orientations_are_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, text, name)


@pytest.mark.parametrize(
    ("series", "rows", "expected"),
    [
        ({"poly{}": [2, 1, 3, 3]}, 3, [1, 0, 2, 2]),
        ({"Grain{}_set": [2, 0, 2, 0]}, 3, [2, 0, 2, 0]),
        ({"id={}": [10, 9, 2, 2]}, ("grain", [2, 9, 10]), [2, 1, 0, 0]),
        ({"phase={}": [0, 0, 1, 1], "id={}": [0, 1, 2, 2]}, 3, [0, 1, 2, 2]),
        ({"a={}": [1, 1, 2, 2], "b={}": [1, 2, 1, 2]}, ("b", [1, 2]), [0, 1, 0, 1]),
        ({"a={}": [1, 1, 2, 2], "grain={}": [1, 2, 1, 2]}, 2, [0, 1, 0, 1]),
        ({}, 4, [0, 1, 2, 3]),
        ({"a={}": [1, 1, 2, 2], "b={}": [1, 2, 1, 2]}, 2, "could be a or b"),
        ({"poly{}": [1, 1, 2, 2]}, 3, "3 rows fit no series .* poly 1 to 2"),
        ({"phase={}": [0, 0, 1, 1], "id={}": [0, 1, 2, 5]}, 3, "fit no series"),
        ({"poly{}": [1, 1, 2, 2]}, ("volume", [1, 2]), "Name it grain or poly"),
        ({}, 2, "has none that hold each cell once"),
    ],
)
def test_rows_go_to_the_one_series_of_groups_that_fits(tmp_path, series, rows, expected):
    cells = np.arange(12).reshape(4, 3)
    groups = [
        Group(form.format(n), n if "=" in form else None, 2, cells[np.equal(numbers, n)])
        for form, numbers in series.items()
        for n in set(numbers)
    ]
    mesh = MeshFile(Path("m"), np.zeros((12, 3)), "triangle", 2, cells, groups)
    if isinstance(rows, int):
        grains = table(tmp_path, "phi1,Phi,phi2\n" + "0,0,0\n" * rows)
    else:
        grains = table(
            tmp_path, "".join([f"{rows[0]},phi1,Phi,phi2\n", *map("{},0,0,0\n".format, rows[1])])
        )
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            grain_rows(mesh, grains)
    else:
        assert grain_rows(mesh, grains).tolist() == expected

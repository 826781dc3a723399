"""The notched specimen, and its case."""

import numpy as np
import pandas as pd
import pytest

import duhem
from duhem.base.errors import InputError
from duhem.meshes.readers.gmsh.msh import read_msh
from duhem.meshes.specimens import notched_specimen, write_notched_case


def test_the_specimens_groups_cover_their_planes(tmp_path, capfd):
    path = notched_specimen(tmp_path / "m.msh", length=30, width=10, thickness=4, radius=2)
    assert capfd.readouterr() == ("", "")
    mesh, areas = read_msh(path), {}
    for group in mesh.groups:
        if group.dim == 2:
            a, b, c, d = mesh.points[group.vertices].transpose(1, 0, 2)
            areas[group.name] = np.linalg.norm(np.cross(c - a, d - b), axis=1).sum() / 2
    expected = {"grip": 10, "symmetry_x": 30, "symmetry_y": 6, "symmetry_z": 75 - np.pi}
    assert areas == pytest.approx(expected, rel=1e-3)
    with pytest.raises(InputError, match="radius"):
        notched_specimen(path, radius=7)


def test_the_notched_case_reaches_its_limit_load_and_unloads(tmp_path):
    case = write_notched_case(tmp_path)
    law = 'law = "j2"\nyoung = 74e3\npoisson = 0.32\nyield_stress = 120'
    case.write_text(case.read_text().replace('model = "alloy.onnx"', law))
    duhem.solve(case, tmp_path / "out")
    net_stress = pd.read_csv(tmp_path / "out/history.csv")["grip.force_y"] / (3 * 1.5)
    # The yield stress over the ligament is a lower bound, which the notch's constraint exceeds.
    assert 120 < net_stress.max() < 1.3 * 120
    assert abs(net_stress.iloc[-1]) < 0.2 * 120

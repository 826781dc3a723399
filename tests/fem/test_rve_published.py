"""RVEs against other programs, on their own microstructures and with their elements."""

import numpy as np
import pandas as pd
import pytest
from cell_support import assert_close, generate, history, write_case
from support import shared_data

from duhem.material.tensors import unpack

MEAN = "mean-dilatation"
MANDEL = np.sqrt([1, 1, 1, 2, 2, 2])


def elastic(bulk, shear):
    total = 3 * bulk + shear
    young, poisson = 9 * bulk * shear / total, (3 * bulk - 2 * shear) / (2 * total)
    return {"law": "saint-venant", "young": young, "poisson": poisson}


def test_the_stiffness_of_ferrite_s_cell_of_inclusions(tmp_path):
    mesh = shared_data("rve_2d_inclusions/periodic-rve-coarse.msh")
    bulk, small = 1e10 + 2 * 7e9 / 3, 1e-7
    phases = {"matrix": elastic(bulk, 7e9), "inclusions": elastic(10 * bulk, 7e10)}
    paths = "".join(history([1], [small * unpack(np.eye(6)[c])]) for c in (0, 1, 3))
    case = write_case(tmp_path, mesh, phases, paths + '[solver]\nelement = "full"')
    data = generate(case, tmp_path, steps=1)
    C = data.S[:, [0, 1, 3]] / small / [[1], [1], [2]]
    found = [C[0, 0], C[1, 1], C[0, 1], C[2, 2]]
    np.testing.assert_allclose(found, [4.30443e10, 4.30725e10, 1.43401e10, 1.16827e10], rtol=1e-5)
    np.testing.assert_allclose(C[:2, 2], [-809961, -2.18543e6], rtol=1e-4)
    assert data.provenance["fractions"]["matrix"] == pytest.approx(0.64796265456868, abs=1e-12)


# FANS 0.6.2's last mean stress, as `benchmarks/rve_fans.py agree` prints it.
@pytest.mark.parametrize(
    ("element", "plastic", "expected"),
    [
        ("reduced", False, [0.1958892, -0.0823815, 0.381403, 0.0876964, -0.1461607, 0.0584643]),
        ("full", False, [0.1970129, -0.0848855, 0.3849452, 0.0883872, -0.1473119, 0.0589248]),
        ("full", True, [-0.0937437, 0.015006, -0.1634271, -0.0318061, 0.0508006, -0.0207227]),
        (MEAN, True, [-0.0936917, 0.0155124, -0.1637355, -0.0317498, 0.0506156, -0.0205711]),
    ],
)
def test_the_stress_of_fans_on_its_sphere(tmp_path, element, plastic, expected):
    small, shares = 0.01, [0.5, 1, -0.5] if plastic else [1]
    strain = unpack(np.array([1, -2, 3, 1.5, -2.5, 1]) / MANDEL) * 1e-3 * small
    matrix = elastic(62.5, 28.8462)
    if plastic:
        matrix |= {"law": "j2", "yield_stress": 0.1 * small, "hardening": 5.0}
    extra = history(range(1, len(shares) + 1), np.multiply.outer(shares, strain))
    extra += f'[solver]\nelement = "{element}"\ntolerance = 1e-4\naccuracy = 0'
    sphere = shared_data("voxel_fans/sphere32.h5")
    case = write_case(tmp_path, sphere, [matrix, elastic(222.222, 166.6667)], extra)
    assert_close(generate(case, tmp_path, steps=len(shares)).S[-1] / small, expected, 2e-4)


def test_damask_s_tension_of_six_grains(tmp_path):
    folder = shared_data("voxel_damask/reference")
    aluminium = {"law": "crystal", "c11": 106.75e9, "c12": 60.41e9, "c44": 28.34e9}
    aluminium |= {"resistance": 31e6, "slip_rate": 1e-3, "exponent": 20, "hardening": 75e6}
    aluminium |= {"saturation": 63e6, "saturation_exponent": 2.25, "latent": 1.4}
    extra = f'orientations = "{folder / "singlePhase.yaml"}"\n'
    extra += "[[history]]\ntime = [20]\nF22 = 1.02\nP11 = 0\nP33 = 0"
    case = write_case(tmp_path, folder / "6grains6x7x8.vti", {"pheno_fcc": aluminium}, extra)
    data = generate(case, tmp_path, steps=40)
    F, P = data.F[3::4], (data.F @ unpack(data.S))[3::4]
    theirs = pd.read_csv(folder / "average_response.csv")[1:]
    np.testing.assert_allclose(P[:, 1, 1], theirs["P22"], rtol=0.05)
    # These come from the orientations alone, so they check the quaternions' convention.
    assert_close(P.reshape(-1, 9), theirs.filter(regex="^P").to_numpy(), 0.05)
    np.testing.assert_allclose(P[-1, [0, 1], [1, 2]], theirs[["P12", "P23"]].iloc[-1], rtol=0.25)
    np.testing.assert_allclose(F[:, 0, 0] - 1, theirs["F11"] - 1, rtol=0.05)

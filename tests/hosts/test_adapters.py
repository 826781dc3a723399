"""What every host's routine must do, when Fortran calls it with that host's conventions."""

import re

import numpy as np
import pytest
from host_support import DT, SOURCES, Driver, close, in_plane_stress, in_python, paths, polar, save
from scipy.linalg import expm
from scipy.spatial.transform import Rotation
from specimens import HARDENING, HEATED, LAWS, points, random_program, with_limits

import duhem
from duhem.material.frameworks import Architecture
from duhem.material.tensors import pack, unpack

MOVES = unpack(np.diag([1, 1, 1, 0.5, 0.5, 0.5]))
"""Unit strains, with engineering shears."""
IN_PLANE, IMPLICIT = [0, 1, 3], ["abaqus", "ansys", "lsdyna"]
NAMES = ["j2", "rubber", "polymer", "textured"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    materials = {
        "j2": {"law": "j2", "kinematic": 3000} | HARDENING,
        "rubber": {"law": "neo-hooke"} | LAWS["neo-hooke"],
        "polymer": with_limits(random_program(Architecture("dp", "tensor", 2, "viscous"), 1)),
        "textured": with_limits(random_program(points("gsm", "plastic"), 1)),
        "hot": {"law": "perzyna"} | HEATED,
        "swelling": {"law": "perzyna", "expansion": 2e-5} | HEATED,
    }
    return {name: save(folder, name, material) for name, material in materials.items()}


@pytest.fixture(scope="module")
def drivers(files, tmp_path_factory):
    built = {}

    def driver(host, single=False):
        if (host, single) not in built:
            folder, options = tmp_path_factory.mktemp(host), {"temperature_unit": "C"}
            models = [files["j2"], files["rubber"]] if single else [*files.values()]
            built[host, single] = Driver.build(models, folder, host=host, single=single, **options)
        return built[host, single]

    return driver


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("host", SOURCES)
def test_a_solid_has_the_stress_and_the_state_of_python(drivers, files, host, name):
    F, driver = paths(), drivers(host)
    found, (steps, stress) = driver(name.upper(), F), in_python(duhem.load(files[name]), F)
    assert (found.cut == 1e36).all()
    assert close(found.stress, driver.seen(F, stress), 1e-8)
    assert close(found.state[-1, :, :-4], steps[-1].state, 1e-8)
    lost = np.cumsum([step.dissipation for step in steps], axis=0)
    assert close(found.state[..., -3], lost, 1e-8)
    if host in ("abaqus", "explicit", "ansys"):
        assert close(found.lost, lost, 1e-8)
        assert close(found.stored, np.array([step.energy for step in steps]), 1e-8)


@pytest.mark.parametrize("plane", [False, True])
@pytest.mark.parametrize("host", ["explicit", "lsdyna"])
def test_single_precision(drivers, files, host, plane):
    F, driver, material = paths(plane=plane), drivers(host, True), duhem.load(files["j2"])
    whole = in_plane_stress(material, F) if plane else F
    # Single precision holds F to 6e-8, which a bulk modulus of 65,000 makes 1e-5 of this stress.
    assert close(
        driver("J2", F, plane=plane).stress, driver.seen(F, in_python(material, whole)[1]), 1e-4
    )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("host", SOURCES)
def test_plane_stress_finds_its_own_thickness(drivers, files, host, name):
    F, driver, material = paths(plane=True), drivers(host), duhem.load(files[name])
    whole = in_plane_stress(material, F)
    found, (steps, stress) = driver(name.upper(), F, plane=True), in_python(material, whole)
    assert close(found.stress, driver.seen(F, stress), 1e-8)
    assert close(found.state[-1, :, :-4], steps[-1].state, 1e-7)
    if host != "abaqus":
        strain = found.thickening if host == "ansys" else np.cumsum(found.thickening, axis=0)
        assert close(strain, np.log(whole[..., 2, 2]), 1e-8)


@pytest.mark.parametrize("plane", [False, True])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("host", IMPLICIT)
def test_the_tangent_is_the_jaumann_rate_of_kirchhoff_stress_over_j(drivers, host, name, plane):
    F, h, driver, places = paths(plane=plane), 1e-7, drivers(host), IN_PLANE if plane else range(6)
    # A stretching with no spin, so that the Jaumann rate is the plain one.
    R = polar(F[-1])[0] if host == "ansys" else np.tile(np.eye(3), (F.shape[1], 1, 1))
    tries = np.array([R @ expm(s * h * MOVES[c]) @ R.mT @ F[-1] for s in (1, -1) for c in places])
    tried = np.concatenate([F, tries])
    commit = np.arange(len(tried)) < len(F) - 1
    found = driver(name.upper(), tried, DT, commit, plane=plane)
    volume = np.linalg.det(np.eye(3) + 2 * unpack(found.state[..., :6]))[..., None] ** 0.5
    kirchhoff = unpack((volume * found.stress)[len(F) :])
    if host == "ansys":
        turn = R.mT @ polar(tries)[0]
        kirchhoff = turn @ kirchhoff @ turn.mT
    ahead, behind = np.split(pack(kirchhoff)[..., places], 2)
    rate = ((ahead - behind) / (2 * h) / volume[len(F) - 1]).transpose(1, 2, 0)
    assert close(found.moduli[len(F) - 1][:, places][..., places], rate, 1e-5)


@pytest.mark.parametrize("plane", [False, True])
@pytest.mark.parametrize("name", ["j2", "textured"])
@pytest.mark.parametrize("host", ["abaqus", "ansys"])
def test_small_strain_is_taken_as_the_logarithmic_one(drivers, files, host, name, plane):
    U, h, places = polar(paths(plane=plane))[1], 1e-7, IN_PLANE if plane else list(range(6))
    strain = (U - np.eye(3)) * (np.outer(*[[1, 1, 0]] * 2) if plane else 1)
    change = np.diff(strain, axis=0, prepend=0 * strain[:1])
    tries = [change[-1] + sign * h * MOVES[c] for sign in (1, -1) for c in places]
    change = np.concatenate([change, tries])
    commit, still = np.arange(len(change)) < len(U) - 1, np.broadcast_to(np.eye(3), change.shape)
    found = drivers(host)(name.upper(), still, DT, commit, strain=change, nlgeom=0, plane=plane)
    ahead, behind = np.split(found.stress[len(U) :][..., places], 2)
    slope = ((ahead - behind) / (2 * h)).transpose(1, 2, 0)
    assert close(found.moduli[len(U) - 1][:, places][..., places], slope, 1e-5)

    material, F = duhem.load(files[name]), expm(strain)
    F = in_plane_stress(material, F) if plane else F
    S = in_python(material, F)[0][-1].S
    # The stress that does the same work on it, by a complex step through the Green strain.
    green = [expm(2 * (strain[-1] + 1e-30j * MOVES[c])).imag / 2e-30 for c in places]
    assert close(found.stress[len(U) - 1][:, places], np.einsum("nij,cnij->nc", S, green), 1e-8)


@pytest.mark.parametrize("plane", [False, True])
@pytest.mark.parametrize("host", SOURCES)
def test_six_constants_turn_the_material(drivers, files, host, plane):
    F, driver = paths(plane=plane), drivers(host)
    Q = (Rotation.from_rotvec([0, 0, 0.7]) if plane else Rotation.random(rng=3)).as_matrix()
    material, own = duhem.load(files["textured"]), F @ Q
    own = in_plane_stress(material, own) if plane else own
    found = driver("TEXTURED", F, plane=plane, axes=[*3 * Q[:, 0], *Q[:, 0] + Q[:, 1]])
    assert close(found.stress, driver.seen(F, in_python(material, own)[1]), 1e-8)


@pytest.mark.parametrize("name", ["hot", "swelling"])
@pytest.mark.parametrize("host", SOURCES)
def test_the_temperature_is_read_in_the_unit_of_the_export(drivers, files, host, name):
    F, driver, heat = paths(), drivers(host), 20 + 400 * np.sin(np.linspace(0, 2.5, 13))
    if host in ("lsdyna", "radioss"):
        heat[0] = heat[1]  # They pass no temperature from before a step.
    stress = in_python(duhem.load(files[name]), F, DT, heat + 273.15)[1]
    assert close(driver(name.upper(), F, temperature=heat).stress, driver.seen(F, stress), 1e-8)
    stopped = driver.start(name.upper(), F, temperature=-300)[0]
    assert (stopped.returncode, "absolute zero" in stopped.stderr) == (1, True)


@pytest.mark.parametrize("name", ["j2", "hot"])
@pytest.mark.parametrize("host", ["abaqus", "explicit", "ansys"])
def test_the_decks_own_expansion_counts_once_in_a_clamped_element(drivers, files, host, name):
    heat, F = np.linspace(20, 420, 11), np.tile(np.eye(3), (10, 1, 1, 1))
    found = drivers(host)(name.upper(), F, temperature=heat, strain=-2e-5 * 40 * np.eye(3))
    shrunk = F * np.exp(-2e-5 * (heat[1:] - 20))[:, None, None, None]
    assert close(
        found.stress, in_python(duhem.load(files[name]), shrunk, DT, heat + 273.15)[1], 1e-8
    )
    assert found.stress[-1, 0, 0] < -1000


@pytest.mark.parametrize("host", ["abaqus", "explicit", "ansys"])
def test_an_element_that_the_deck_lets_expand_has_no_stress(drivers, host):
    heat = np.linspace(20, 420, 11)
    F = np.exp(2e-5 * (heat[1:] - 20))[:, None, None, None] * np.eye(3)
    assert np.abs(drivers(host)("J2", F, temperature=heat, strain=0).stress).max() < 1e-3


@pytest.mark.parametrize("host", SOURCES)
def test_a_failed_point_never_looks_like_a_good_one(drivers, host):
    F, driver = paths(steps=3, points=2), drivers(host)
    F[1, 1] = np.diag([1, 1, -0.5])
    if host in IMPLICIT:
        found = driver("J2", F[:2])
        assert found.cut[1].tolist() == [1e36, 0.25]
        assert np.abs(found.stress[1, 1]).min() >= 1e30
        retried = driver("J2", F, DT, [True, False, True])
        assert np.array_equal(retried.stress[2], driver("J2", F[[0, 2]]).stress[1])
    stopped = driver.start("J2", F)[0]
    assert stopped.returncode == 1
    assert re.search("element 2 has turned inside out", stopped.stderr)


@pytest.mark.parametrize("host", ["abaqus", "explicit", "ansys"])
def test_spare_state_variables_are_left_alone(drivers, host):
    F, driver = paths(), drivers(host)
    exact, roomy = driver("J2", F), driver("J2", F, nstatv=40)
    assert np.array_equal(exact.stress, roomy.stress)
    assert not roomy.state[..., exact.state.shape[-1] :].any()


def test_the_first_call_of_abaqus_explicit_gets_the_elastic_moduli(drivers):
    F, young, poisson = paths(steps=1, plane=True), HARDENING["young"], HARDENING["poisson"]
    compliance = np.diag([1 + poisson] * 3 + [2 + 2 * poisson] * 3) / young
    compliance[:3, :3] -= poisson / young
    assert close(drivers("explicit")("J2", F).moduli[0, 0], np.linalg.inv(compliance), 1e-9)
    found, plane = drivers("explicit")("J2", F, plane=True).moduli[0, 0], np.ix_(IN_PLANE, IN_PLANE)
    assert close(found[plane], np.linalg.inv(compliance[plane]), 1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_no_wave_is_faster_than_the_speed_that_openradioss_is_given(drivers, files, name):
    F = paths() if name != "rubber" else np.eye(3) + np.cumsum(0 * paths() + 0.2 * MOVES[0], axis=0)
    found, material = drivers("radioss")(name.upper(), F, 1e-9), duhem.load(files[name])
    state = in_python(material, F, 1e-9)[0][-1].state
    A = material.update(F[-1], state, 0).dP_dF
    normals = Rotation.random(200, rng=0).apply([1, 0, 0])
    pulled = np.einsum("njJ,mj->nmJ", F[-1], normals)
    acoustic = np.einsum("niJkL,nmJ,nmL->nmik", A, pulled, pulled)
    fastest = np.linalg.eigvals(acoustic).real.max(axis=(1, 2)) / np.linalg.det(F[-1])
    assert (fastest <= found.wave[-1]).all()
    assert (found.wave[-1] < (4 if name == "rubber" else 1.3) * fastest).all()


@pytest.mark.parametrize(
    ("host", "name", "options", "message"),
    [
        (
            "abaqus",
            "J2",
            {"nstatv": 16},
            r"has 16 state variables, and J2 has \d+. Use the \*DEPVAR",
        ),
        ("ansys", "J2", {"nstatv": 16}, "Use the TB,STATE"),
        ("abaqus", "J2", {"ndi": 1, "nshr": 0}, "no beam or truss"),
        ("ansys", "J2", {"ndi": 1, "nshr": 2}, "no beam or link"),
        ("abaqus", "J", {}, "no material is named J .* has J2, RUBBER"),
        ("explicit", "J22", {}, "no material is named J22"),
        ("explicit", "J2", {"nshr": 1}, "End its name in _PLANE_STRESS"),
        ("abaqus", "J2", {"strain": 1e-3}, "has no deformation gradient"),
        ("abaqus", "J2", {"axes": [-1]}, "are no axes"),
        *((host, "J2", {"axes": [1, 0, 0, 2, 0, 0]}, "are no axes") for host in SOURCES),
    ],
)
def test_a_wrong_deck_stops_with_a_message(drivers, host, name, options, message):
    process, _ = drivers(host).start(name, np.eye(3)[None, None], **options)
    assert process.returncode == 1
    assert re.search(message, process.stderr)

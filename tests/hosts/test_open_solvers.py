"""A learned model in the real MGIS, OpenGeoSys, felupe and fedoo."""

import re
import sys
from pathlib import Path

import meshio
import numpy as np
import pytest
from host_support import DT, STRICT, answers, close, in_plane_stress, in_python, paths, save
from notched_bar import PULL, PULLS, SMALL_PULL, NotchedBar
from specimens import HEATED, SOLIDS, law_data
from support import succeed

import duhem
from duhem.material.tensors import green_strain, pack

pytestmark = pytest.mark.slow

MANDEL, FULL = np.repeat([1, 2**0.5], 3), [0, 4, 8, 1, 3, 2, 6, 5, 7]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A learned metal that depends on rate, and a law that is heated, in libduhem.so."""
    folder = tmp_path_factory.mktemp("open")
    duhem.train(law_data("perzyna"), folder / "metal.onnx", iterations=15, flow="viscoplastic")
    hot = save(folder, "hot", {"law": "perzyna", "expansion": 2e-5} | HEATED)
    duhem.export_umat([folder / "metal.onnx", hot], folder, temperature_unit="K")
    succeed(
        "cc", *STRICT, "-O1", "-shared", "-fPIC", "mgis.c", "-o", "libduhem.so", "-lm", cwd=folder
    )
    return folder


def in_mgis(folder, name, gradients, hypothesis, stress=None, tangent=None, heat=None):
    """The forces and the tangent of the last of these (steps, points, components)."""
    import mgis.behaviour as mgis

    options = []
    if stress:
        options = [mgis.FiniteStrainBehaviourOptions()]
        options[0].stress_measure = getattr(mgis.FiniteStrainBehaviourOptionsStressMeasure, stress)
        kinds = mgis.FiniteStrainBehaviourOptionsTangentOperator
        options[0].tangent_operator = getattr(kinds, tangent)
    library, count = str(folder / "libduhem.so"), gradients.shape[1]
    behaviour = mgis.load(*options, library, name, getattr(mgis.Hypothesis, hypothesis))
    data = mgis.MaterialDataManager(behaviour, count)
    heat = np.zeros(len(gradients) + 1) if heat is None else heat
    for step, gradient in enumerate(gradients):
        mgis.update(data)
        for state, temperature in zip((data.s0, data.s1), heat[step:], strict=False):
            mgis.setExternalStateVariable(state, "Temperature", temperature)
        data.s1.gradients[:] = gradient
        kind = mgis.IntegrationType.IntegrationWithConsistentTangentOperator
        if mgis.integrate(data, kind, DT, 0, count) < 0:
            return None
    return data.s1.thermodynamic_forces.copy(), data.K.copy()


def test_the_example_of_mgis_gives_the_answers_of_its_instructions(folder):
    printed = succeed(sys.executable, "mgis_example.py", cwd=folder).stdout.split()
    assert np.double(printed) == pytest.approx(answers(folder, "prints"), rel=1e-5)


@pytest.mark.parametrize(
    ("hypothesis", "stress", "tangent"),
    [
        ("Tridimensional", "CAUCHY", "DSIG_DF"),
        ("Tridimensional", "PK1", "DPK1_DF"),
        ("Tridimensional", "PK2", "DS_DEGL"),
        ("Tridimensional", "CAUCHY", "DTAU_DDF"),
        ("PlaneStrain", "CAUCHY", "DSIG_DF"),
        ("Axisymmetrical", "PK2", "DS_DEGL"),
        ("PlaneStress", "PK1", "DPK1_DF"),
    ],
)
def test_mgis_gets_each_stress_and_its_derivative(folder, hypothesis, stress, tangent):
    plane, material = hypothesis != "Tridimensional", duhem.load(folder / "metal.onnx")
    F, n, full = paths(plane=plane), 4 if plane else 6, FULL[: 5 if plane else 9]

    def run(F):
        gradients = F.reshape(*F.shape[:2], 9)[..., full]
        return in_mgis(folder, "METAL", gradients, hypothesis, stress, tangent)

    steps, cauchy = in_python(
        material, in_plane_stress(material, F) if "Stress" in hypothesis else F
    )
    expected = {"CAUCHY": (cauchy[-1] * MANDEL)[:, :n], "PK2": (pack(steps[-1].S) * MANDEL)[:, :n]}
    forces, K = run(F)
    assert close(forces, expected.get(stress, steps[-1].P.reshape(-1, 9)[:, full]), 1e-8)

    move = np.zeros_like(F)
    move.reshape(*F.shape[:2], 9)[-1][:, full] = np.random.default_rng(0).normal(0, 1e-8, len(full))
    ahead, behind, change = run(F + move)[0], run(F - move)[0], move[-1]
    if tangent == "DTAU_DDF":
        ahead, behind = (
            x * np.linalg.det(F[-1] + s * change)[:, None] for x, s in ((ahead, 1), (behind, -1))
        )
        # MGIS leaves room for nine rows, of which MFront fills six.
        change, K = change @ np.linalg.inv(F[-2]), K[:, :6]
    given = change.reshape(-1, 9)[:, full]
    if tangent == "DS_DEGL":
        given = (pack(green_strain(F[-1] + change) - green_strain(F[-1] - change)) * MANDEL)[
            :, :n
        ] / 2
    assert close(np.einsum("nab,nb->na", K, given), (ahead - behind) / 2, 1e-5)


def test_mgis_passes_the_temperature_and_hears_of_a_failure(folder):
    F, heat = paths(), np.linspace(300, 650, 13)
    gradients, kinds = F.reshape(12, -1, 9)[..., FULL], ("Tridimensional", "CAUCHY", "DSIG_DF")
    expected = in_python(duhem.load(folder / "hot.toml"), F, DT, heat)[1][-1] * MANDEL
    assert close(in_mgis(folder, "HOT", gradients, *kinds, heat)[0], expected, 1e-8)
    assert in_mgis(folder, "HOT", gradients, *kinds) is None
    assert in_mgis(folder, "METAL", -gradients, *kinds) is None


@pytest.mark.parametrize("process", ["LARGE_DEFORMATION", "SMALL_DEFORMATION"])
def test_a_notched_bar_in_opengeosys(folder, process):
    bar, conditions = NotchedBar(folder, SMALL_PULL if "SMALL" in process else PULL), ""
    meshio.write_points_cells(folder / "bar.vtu", bar.points, [("hexahedron20", bar.cells)])
    for axis, (name, nodes) in zip((0, 1, 2, 1), bar.groups.items(), strict=True):
        cells = [("vertex", np.arange(len(nodes))[:, None])]
        ids = {"bulk_node_ids": np.uint64(nodes)}
        meshio.write_points_cells(folder / f"{name}.vtu", bar.points[nodes], cells, ids)
        conditions += (
            f"<boundary_condition><mesh>{name}</mesh><type>Dirichlet</type><component>{axis}</component>"
            f"<parameter>{'pull' if name == 'GRIP' else 'zero'}</parameter></boundary_condition>"
        )
    card = re.search("```xml(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
    card = card.replace("METAL", "METAL_SMALL_STRAIN") if "SMALL" in process else card
    project = Path(__file__).with_name("notched.prj").read_text()
    values = {"process": process, "card": card, "conditions": conditions, "pull": bar.pull}
    (folder / "bar.prj").write_text(project.format(**values))
    succeed("ogs", "-l", "warn", "bar.prj", cwd=folder, env={"OMP_NUM_THREADS": "1"})
    results = sorted(folder.glob(f"{process}_*.vtu"))[1:]
    forces = [
        meshio.read(one).point_data["NodalForces"][bar.groups["GRIP"], 1].sum() for one in results
    ]
    bar.assert_forces(np.array(forces), "metal.onnx")


def test_a_notched_bar_in_felupe(folder):
    import felupe

    bar = NotchedBar(folder)
    mesh, rule = felupe.Mesh(bar.points, bar.cells, "hexahedron20"), felupe.GaussLegendre(1, 3)
    field = felupe.FieldContainer([felupe.Field(felupe.RegionQuadraticHexahedron(mesh, rule), 3)])
    held = {
        name: felupe.Boundary(
            field[0], mask=np.isin(np.arange(mesh.npoints), nodes), skip=np.arange(3) != axis
        )
        for axis, (name, nodes) in zip((0, 1, 2, 1), bar.groups.items(), strict=True)
    }
    solid = felupe.SolidBody(duhem.for_felupe(duhem.load(folder / "metal.onnx")), field)
    ramp = {held["GRIP"]: PULLS, felupe.TimeStep([solid]): 1.0 + np.arange(len(PULLS))}
    curve = felupe.CharacteristicCurve([felupe.Step([solid], ramp, held)], held["GRIP"])
    curve.evaluate(verbose=0)
    bar.assert_forces(np.array(curve.y)[:, 1], "metal.onnx")


@pytest.mark.parametrize("nlgeom", ["UL", "TL"])
def test_a_notched_bar_in_fedoo(folder, nlgeom):
    import fedoo

    bar, forces = NotchedBar(folder), []
    fedoo.ModelingSpace("3D")
    form = duhem.for_fedoo(duhem.load(folder / "metal.onnx"), nlgeom=nlgeom)
    assembly = fedoo.Assembly.create(form, fedoo.Mesh(bar.points, bar.cells, "hex20"), n_elm_gp=8)
    problem = fedoo.problem.NonLinear(assembly)
    problem.set_solver("direct_scipy")
    for axis in "XYZ":
        problem.bc.add("Dirichlet", bar.groups[axis], f"Disp{axis}", 0)
    problem.bc.add(
        "Dirichlet", bar.groups["GRIP"], "DispY", PULL, time_func=lambda t: 1 - abs(2 * t - 1)
    )

    def record(problem):
        forces.append(problem.get_ext_forces("DispY")[bar.groups["GRIP"]].sum())

    # So few iterations reach so small a residual only with the right tangent.
    problem.set_nr_criterion("Displacement", tol=1e-7, max_subiter=9)
    problem.nlsolve(
        1, False, len(PULLS), callback=record, exec_callback_at_each_iter=True, print_info=0
    )
    bar.assert_forces(np.array(forces), "metal.onnx")


def test_an_adapter_is_loud_where_its_solver_cannot_be_told(folder):
    def shear(umat, *amounts, **step):
        F, state = np.eye(3)[..., None, None].copy(), np.zeros((umat.nstatevars, 1, 1))
        for F[0, 1] in amounts:
            P, state = umat.gradient([F, state], **step)
        return P[..., 0, 0]

    with pytest.warns(UserWarning, match="left its training range"):
        shear(duhem.for_felupe(duhem.load(folder / "metal.onnx")), 0.2, 0.21, dtime=1)
    soft = duhem.law("chaboche", **SOLIDS["chaboche"] | {"saturation": -100.0, "backstresses": []})
    with pytest.raises(duhem.WorkError, match="would depend on the mesh"):
        shear(duhem.for_felupe(soft), 0.004, 0.04, 0.041)
    with pytest.raises(duhem.WorkError, match="could not follow the step at 1 points"):
        shear(duhem.for_felupe(soft), np.nan)
    hot = duhem.for_felupe(duhem.load(folder / "hot.toml"), temperature=283.15)
    hot.kwargs["temperature"] = 293.15
    assert shear(hot, 0, dtime=1) == pytest.approx(-70e3 / 0.36 * 2e-4 * np.eye(3), rel=2e-3)

"""A poor model is not written in silence, and what a model cannot vouch for is said again."""

import json
from dataclasses import replace

import meshio
import numpy as np
import pytest
from specimens import coupon_of, law_data, steel, zigzag
from support import duhem_cli

import duhem
from duhem.commands import export, solve
from duhem.export.file.model import read_model, write_model
from duhem.material.checks import characteristics

POOR = ("train", "metal.csv", "-o", "model.onnx", "--states", "0")
CASE = """mesh = "cube.vtu"
time = { steps = 2, end = 4 }
materials.all.model = "steel.onnx"
displacement = [
    { on = { x = 0 }, x = 0 }, { on = { y = 0 }, y = 0 }, { on = { z = 0 }, z = 0 },
    { on = { y = 1 }, y = 0.004 },
]
"""


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.slow
def test_a_poor_fit_fails_and_keeps_its_work_and_the_earlier_model(tmp_path, ranks):
    duhem.write_dataset(law_data("j2"), tmp_path / "metal.csv")
    (model := tmp_path / "model.onnx").write_bytes(b"earlier")
    failed = duhem_cli(*POOR, "--json", cwd=tmp_path, ranks=ranks)
    assert (failed.returncode, failed.stdout, model.read_bytes()) == (1, "", b"earlier")
    assert failed.stderr.count("Hysteresis") == 1
    page = (tmp_path / "model.report.html").read_text("utf-8")
    for words in ("the model was not written", "Hysteresis", "The worst held-out path"):
        assert words in page

    (kept,) = (tmp_path / "model.onnx.unfinished").iterdir()
    before, limit = read_model(kept), failed.stderr.split()[-1].rstrip(".")
    result = json.loads(duhem_cli(*POOR, "--max-error", limit, "--json", cwd=tmp_path).stdout)
    assert result["resumed"]
    assert result["iterations"] == len(before.record.checkpoint.losses) - 1
    assert 15 < result["deviatoric_error"] < float(limit)
    assert not kept.exists()

    checked = duhem.check(model)
    failures = [row["name"] for row in checked["checks"] if row["passed"] is False]
    assert (checked["passed"], failures) == (False, ["error", "deviatoric error"])
    assert checked["deviatoric_error"] == result["deviatoric_error"]
    assert duhem.check(model, max_error=float(limit))["passed"]
    assert "poor fit" in export.describe(duhem.export_umat(model, tmp_path / "umat"))


@pytest.mark.parametrize("limit", [0, -1, float("nan"), "15"])
def test_the_limit_is_a_positive_number(tmp_path, limit):
    with pytest.raises(duhem.InputError, match="--max-error"):
        duhem.train(law_data("j2"), tmp_path / "model.onnx", max_error=limit)


def test_the_report_has_every_path_and_keeps_a_user_s_text_as_text(tmp_path):
    data = law_data("prony", paths=10, steps=30)
    labels = np.array([f"<script>{number}" for number in data.path])
    duhem.write_dataset(replace(data, path=labels), file := tmp_path / "a&b.csv")
    result = duhem.train(file, tmp_path / "model.onnx", iterations=5)
    page = (tmp_path / "model.report.html").read_text("utf-8")
    assert result["report"] == str(tmp_path / "model.report.html")
    assert "<script>" not in page
    assert all(f"<td>a&amp;b.csv<td>&lt;script&gt;{number}<td>" in page for number in range(10))
    assert [one["flow"] for one in result["candidates"]][:3] == ["elastic", "plastic", "viscous"]
    assert [(one["error_kind"], one["paths"]) for one in result["files"]] == [
        ("fit", 8),
        ("held-out", 2),
    ]

    (tmp_path / "model.report.html").write_text("mine")
    with pytest.raises(duhem.InputError, match="did not write this file"):
        duhem.train(file, tmp_path / "model.onnx")


def test_the_yield_surface_and_the_spectrum_are_those_of_the_laws():
    metal = duhem.law("j2", young=70e3, poisson=0.3, yield_stress=120, hardening=1000)
    plane = characteristics.AXIAL, characteristics.SHEAR
    for locus in characteristics.yield_loci(metal, plane, 0.02, 1):
        assert np.hypot(*locus.points.T) == pytest.approx(120 + 1000 * locus.offset, rel=2e-3)
    times = np.geomspace(1e-2, 1e2, 400)
    rubber = duhem.law("prony", bulk=20, shear=1, branches=[[2, 3]])
    modulus, spectrum = characteristics.relaxation(rubber, 1e-3, times)
    assert modulus == pytest.approx(1 + 2 * np.exp(-times / 3), rel=5e-3)
    assert spectrum == pytest.approx(2 * times / 3 * np.exp(-times / 3), abs=0.01)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model of one slow tensile test in MPa, and a cube."""
    folder, strain = tmp_path_factory.mktemp("units"), zigzag([0, 0.01], 60)
    test = coupon_of(strain, steel(strain), 1000 * strain)
    duhem.train(test, folder / "steel.onnx", poisson=0.3, stress_unit="mpa", iterations=5)
    corners = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    points = np.vstack([corners + np.array([0, 0, z]) for z in (0.0, 1.0, 2.0)])
    cells = [("hexahedron", [range(8), range(4, 12)])]
    meshio.write(folder / "cube.vtu", meshio.Mesh(points, cells, cell_data={"part": [[1, 2]]}))
    return folder


def solved(folder, text):
    (folder / "case.toml").write_text(text)
    return duhem.solve(folder / "case.toml", folder / "out")


def test_a_solve_repeats_the_unit_and_the_gaps_and_says_how_it_left_the_range(folder):
    summary = solved(folder, CASE)
    assert (summary["stress_unit"], summary["out_of_range"]) == ("MPa", 0)
    assert "No path unloads" in " ".join(summary["undetermined"]["all"])
    for words in ("Its stress is in MPa.", "No path unloads", "No point left"):
        assert words in solve.describe(summary)

    summary = solved(folder, CASE.replace("end = 4", "end = 0.01").replace("0.004", "-0.004"))
    assert summary["out_of_range_causes"] == pytest.approx({"direction": 1, "rate": 1})
    assert "100 % at a rate outside the data" in solve.describe(summary)


def test_every_file_of_an_export_names_the_unit(folder, tmp_path):
    result = duhem.export_umat(folder / "steel.onnx", tmp_path)
    assert result["stress_unit"] == "MPa"
    for name in ("umat.c", "duhem.h", "README.md", "abaqus_material.inp", "calculix_example.inp"):
        assert "Stress is in MPa." in (tmp_path / name).read_text("utf-8")
    for text in (export.describe(result), (tmp_path / "README.md").read_text("utf-8")):
        assert "No path unloads" in text

    program, hostile = read_model(folder / "steel.onnx"), "*/ injected(); <img src=x>\n# /*"
    fit = program.record.fit.updated(undetermined=[hostile])
    write_model(program.noting(stress_unit=hostile, fit=fit), tmp_path / "a.onnx")
    duhem.export_umat(tmp_path / "a.onnx", tmp_path / "hostile")
    assert "injected" not in (tmp_path / "hostile/umat.c").read_text("utf-8")
    assert "<img" not in (tmp_path / "hostile/README.md").read_text("utf-8")


def test_materials_whose_units_differ_are_refused(folder, tmp_path):
    law = 'law = "saint-venant"\nyoung = 2e11\npoisson = 0.3\nstress_unit = "{}"\n'
    both = CASE.replace("materials.all", "materials.1") + "[materials.2]\n" + law
    message = "is in MPa, and that of .* in Pa"
    with pytest.raises(duhem.InputError, match=message):
        solved(folder, both.replace('"{}"', '"Pa"'))
    (tmp_path / "law.toml").write_text(law.format("Pa"))
    with pytest.raises(duhem.InputError, match=message):
        duhem.export_umat([folder / "steel.onnx", tmp_path / "law.toml"], tmp_path / "umat")
    (tmp_path / "law.toml").write_text(law.format("N/mm²"))
    assert duhem.export_umat([folder / "steel.onnx", tmp_path / "law.toml"], tmp_path / "umat")
    (tmp_path / "law.toml").write_text(law.format("mm"))
    with pytest.raises(duhem.InputError, match="'mm' is no unit of stress"):
        duhem.load(tmp_path / "law.toml")


def test_a_unit_goes_from_a_law_through_its_data_to_the_model(tmp_path):
    law = duhem.law("neo-hooke", young=3, poisson=0.4, stress_unit="kPa")
    duhem.write_dataset(
        duhem.sample(law, duhem.Loading(paths=4, steps=10)), data := tmp_path / "a.h5"
    )
    model = tmp_path / "a.onnx"
    assert duhem.train(data, model, report=False)["stress_unit"] == "kPa"
    bare = replace(duhem.read_dataset(data), stress_unit="")
    assert duhem.train(bare, model, start_from=model, report=False)["stress_unit"] == "kPa"
    with pytest.raises(duhem.InputError, match="states its stress in kPa"):
        duhem.train(data, model, stress_unit="MPa")


def test_an_error_on_paths_that_were_trained_on_is_never_called_held_out(tmp_path):
    data, other, model = (
        law_data("neo-hooke", 4),
        law_data("neo-hooke", 4, seed=1),
        tmp_path / "a.onnx",
    )
    options = {"iterations": 1, "report": False}
    assert duhem.train(data, model, validate=data.select([1]), **options)["error_kind"] == "fit"
    assert duhem.train(data, model, validate=other, **options)["error_kind"] == "held-out"
    further = duhem.train(other, model, validate=data, start_from=model, **options)
    assert further["error_kind"] == "fit"
    with pytest.raises(duhem.InputError, match="zero throughout"):
        duhem.train(data, model, validate=replace(other, S=0 * other.S))


def test_a_metal_that_ignores_time_gets_a_plastic_model_from_data_with_time(tmp_path):
    steel = duhem.law("j2", young=200e3, poisson=0.3, yield_stress=300, hardening=1500)
    data = duhem.sample(steel, duhem.Loading(paths=20, steps=60, amplitude=0.01))
    timed = replace(data, rate_independent=False)
    assert duhem.train(timed, tmp_path / "a.onnx", iterations=1, report=False)["flow"] == "plastic"

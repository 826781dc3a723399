"""Learned yield surfaces and softening: their shapes, their gates, and how training finds them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from specimens import (
    EVERYTHING,
    SCALES,
    SOLIDS,
    coupon_of,
    law_data,
    random_program,
    stress_cycles,
    surface,
    zigzag,
)

import duhem
from duhem.export.runtimes.native import Native
from duhem.export.runtimes.onnx import OnnxRuntime
from duhem.material.checks.random_paths import random_paths, refined
from duhem.material.driving.replay import errors, replay
from duhem.material.equations.expr import evaluate
from duhem.material.equations.step import STRAIN
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.frameworks import Architecture
from duhem.material.frameworks.networks.gauge import Meridian, Section
from duhem.material.record.mechanisms import NEEDS
from duhem.material.tensors import MANDEL, green_strain, pack, stretch
from duhem.material.training.options import Options

SEEDED = settings(max_examples=30, derandomize=True, deadline=None, database=None)
QUICK = {"report": False, "iterations": 20}


def shaken(network, seed):
    torch.manual_seed(seed)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 3 * torch.randn_like(parameter)
    return network


@SEEDED
@given(seed=st.integers(0, 10**6))
def test_a_yield_function_is_convex_and_homogeneous_for_any_weights(seed):
    meridian, section = shaken(Meridian(), seed), shaken(Section(), seed)

    def gauge(stress):
        mean = torch.einsum("nii->n", stress) / 3
        s = stress - mean[:, None, None] * torch.eye(3)
        radius = s.norm(dim=(1, 2))
        size = radius * section((54**0.5 * s.det() / radius**3)[:, None])
        return meridian(torch.column_stack([size, mean]))

    centre, move = torch.randn(2, 500, 3, 3, dtype=torch.float64)
    centre, move = centre + centre.mT, 0.02 * (move + move.mT)
    middle = gauge(centre)
    assert (gauge(centre + move) + gauge(centre - move) - 2 * middle >= -1e-9 * middle.abs()).all()
    torch.testing.assert_close(gauge(7 * centre), 7 * middle)


def test_a_section_comes_close_to_trescas_hexagon():
    section, angles = Section(), torch.linspace(0, torch.pi / 3, 61, dtype=torch.float64)
    with torch.no_grad():
        section.log_shares[:] = torch.tensor([9, 9] + [-9] * 6)
        ratio = section(torch.cos(3 * angles)[:, None]) / torch.cos(angles - torch.pi / 6)
    # A circle is 14 % off.
    assert ratio.max() / ratio.min() < 1.035


@pytest.mark.parametrize("lost", EVERYTHING.split())
def test_a_closed_gate_is_the_model_without_that_mechanism(lost):
    gone = {lost, *(one for one, needed in NEEDS.items() if needed == lost)}
    whole = random_program(surface(EVERYTHING), 4)
    left = tuple(one for one in whole.record.form.mechanisms if one not in gone)
    part = random_program(
        replace(whole.record.form, mechanisms=left, states=4 - 3 * (lost == "kinematic")), 0
    )
    closed = replace(whole, weights=whole.weights | {f"gate.{one}": np.array(0.0) for one in gone})
    part = replace(part, weights={name: whole.weights[name] for name in part.weights})
    data = random_paths(SCALES.range, 2, 4, 12, 0)
    ours, theirs, opened = (replay(OnnxRuntime(one), data).S for one in (closed, part, whole))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-7 * np.abs(theirs).max())
    assert np.abs(opened - theirs).max() > 1e-4 * np.abs(theirs).max()


@pytest.mark.parametrize("lean", [0.1, 0.5, 1.5])
@pytest.mark.parametrize("normality", [0, 1])
def test_updates_converge_at_the_apex_of_a_cone(lean, normality):
    program = random_program(surface(EVERYTHING), 0, spread=1)
    cone = {"meridian.log_sizes": -12, "meridian.lean": lean, "normality": normality}
    weights = program.weights | {k: np.full_like(program.weights[k], v) for k, v in cone.items()}
    material, swelling = (
        Native(replace(program, weights=weights)),
        replace(SCALES.range, expansion=0.05),
    )
    for steps in (2, 20):
        response = replay(material, random_paths(swelling, 3, 10_000 // steps, steps, steps))
        assert response.converged.all()
        assert response.dissipation.min() >= 0
    F = stretch(np.array([0.05 * np.eye(3) + np.diag([1e-4, 0, 0])]))
    step = material.update(F, material.initial_state(1), 1)
    (stress,) = step.P @ F
    assert step.dissipation > 0
    # What is left of the deviator is the back stresses'.
    assert abs(stress[0, 0] - stress[1, 1]) < 1e-2 * stress[0, 0]


@pytest.mark.parametrize(
    "architecture",
    [
        surface(EVERYTHING),
        Architecture("gsm", "tensor", 0, "elastic", mechanisms=("stiffening", "mullins")),
    ],
    ids=["surface", "mullins"],
)
def test_the_work_is_stored_or_dissipated(architecture):
    data = refined(law_data("j2", family="multiaxial").select([0]), 400)
    response = replay(Native(random_program(architecture, 0)), data)
    strain, stress = (
        np.vstack([np.zeros(6), x * MANDEL]) for x in (pack(green_strain(data.F)), response.S)
    )
    work = np.sum(np.diff(strain, axis=0) * (stress[1:] + stress[:-1]) / 2)
    assert response.dissipation.sum() > 0.02 * work
    assert response.energy[-1] + response.dissipation.sum() == pytest.approx(work, rel=2e-3)


def test_the_bipotential_is_least_on_the_forces_and_rates_of_a_step():
    """With the rates of a step, β − k·κ̇ vanishes at its forces, and is positive at any other."""
    material = OnnxRuntime(random_program(surface("kinematic pressure lode recovery dilatancy"), 2))
    strain = np.random.default_rng(0).normal(0, 4e-3, (50, 3, 3))
    strain += strain.mT
    old = material.update(stretch(strain), material.initial_state(50), 1).state
    F = stretch(strain * (1 + 1e-5))
    step, potentials = material.update(F, old, 1), material.potentials
    rate, force = step.state - old, potentials.forces(F, step.state)
    slip = rate[:, material.state_variables["slip"]][:, 0]

    def gap(k):
        rule, at_rest = (potentials.flow(x, F, step.state, rate) for x in (k, 0 * k))
        # The threshold's dissipation is the conjugate of the indicator of the yield set.
        unit = material.program.weights["energy_scale"] * np.exp(
            material.program.weights["log_modulus"]
        )
        conjugate = (
            -at_rest["excess"][:, 0] * slip * unit / material.program.weights["strain_scale"]
        )
        beta = np.where(rule["excess"][:, 0] > 1e-8, np.inf, rule["potential"] + conjugate)
        return beta - np.sum(k * rate, axis=1)

    scale = step.dissipation.max()
    assert (slip > 0).all()
    np.testing.assert_allclose(gap(force), 0, atol=1e-4 * scale)
    rng = np.random.default_rng(1)
    others = np.array([gap(force * rng.normal(0.9, 0.2, force.shape)) for _ in range(20)])
    assert np.isfinite(others).sum() > 100
    assert others.min() > -1e-4 * scale


def test_a_plateau_is_flat_in_steps_of_any_size_and_never_falls():
    program = random_program(surface("kinematic plateau recovery"), 0, spread=0)
    level = {"log_plateau": np.log(0.035), "hardening.output.weight": np.full((3, 1), -30.0)}
    level["log_linear_hardening"] = np.array(-30.0)
    material = Native(replace(program, weights=program.weights | level))
    for rows in (26, 201):
        strain = np.linspace(0, 0.05, rows)
        stress = replay(material, coupon_of(strain).dataset()).S[:, 0] * np.exp(2 * strain)
        flat = stress[(strain > 0.0035) & (strain < 0.0085)]
        assert np.ptp(flat) < 2e-3 * flat[0]
        assert stress[-1] > 1.05 * flat[0]
    assert "strength_loss" not in material.state_variables


def trained(data, folder, **options):
    result = duhem.train(data, folder / "model.onnx", **QUICK, **options)
    return result, duhem.load(folder / "model.onnx")


def unseen_error(name, material):
    data = law_data(name, 6, 50, seed=9, family="multiaxial")
    return max(errors(data, replay(material, data).S).values())


@pytest.mark.slow
def test_a_polymer_gets_friction_and_dilatancy_and_both_its_strengths(tmp_path):
    result, material = trained(law_data("drucker-prager"), tmp_path)
    assert (result["framework"], result["mechanisms"]) == ("ism", ["pressure", "dilatancy"])
    assert "depends on pressure" in result["found"]
    assert unseen_error("drucker-prager", material) < 0.5
    for sign in (1, -1):
        test = coupon_of(sign * np.linspace(0, 0.05, 20)).dataset()
        law = duhem.law("drucker-prager", **SOLIDS["drucker-prager"])
        assert replay(material, test).S[-1, 0] == pytest.approx(
            replay(law, test).S[-1, 0], rel=5e-3
        )
    assert duhem.check(tmp_path / "model.onnx")["passed"]


@pytest.mark.slow
def test_a_steel_ratchets_as_its_law_does(tmp_path):
    result, material = trained(law_data("chaboche"), tmp_path)
    assert (result["framework"], result["mechanisms"]) == ("ism", ["kinematic", "recovery"])
    assert not material.symmetric_tangent
    ours, theirs = (
        stress_cycles(one, 400, -280, 30, 20)
        for one in (material, duhem.law("chaboche", **SOLIDS["chaboche"]))
    )
    assert theirs[-1] > 2 * theirs[0]
    np.testing.assert_allclose(ours, theirs, rtol=0.03)


@pytest.mark.slow
def test_a_filled_rubber_gets_mullins_softening_and_no_permanent_set(tmp_path):
    result, material = trained(law_data("mullins"), tmp_path)
    assert (result["framework"], result["flow"]) == ("gsm", "elastic")
    assert "Mullins" in result["found"]
    assert material.symmetric_tangent
    assert unseen_error("mullins", material) < 2
    back = replay(material, coupon_of(zigzag([0, 0.6, 0], 21)).dataset())
    assert abs(back.S[-1, 0]) < 1e-9
    again = duhem.train(
        law_data("mullins"), tmp_path / "b.onnx", start_from=tmp_path / "model.onnx", **QUICK
    )
    assert again["mechanisms"] == result["mechanisms"]


@pytest.mark.slow
def test_damage_is_found_and_the_model_knows_its_loss_of_strength(tmp_path):
    data = law_data("j2", 12, 80)
    law = duhem.law("j2", young=70e3, poisson=0.32, yield_stress=120)
    response = replay(law, data, keep_states=True)
    p = law.update(data.F, response.old_state, 0).state[:, law.state_variables["plastic_strain"]]
    data = replace(
        data, S=response.S * (0.5 + 0.5 * np.exp(-p / 0.05)), energy=None, dissipation=None
    )
    result, material = trained(data, tmp_path)
    assert (result["framework"], result["mechanisms"]) == ("dp", ["damage"])
    assert result["deviatoric_error"] < 0.5
    F = stretch(np.array([np.diag([0.012, -0.006, -0.006])]))
    state = material.update(F, material.initial_state(1), 1).state[0]
    damage = 0.5 - 0.5 * np.exp(-(0.012 - 120 / (1.5 * 70e3 / 1.32)) / 0.05)
    for name in ("damage", "strength_loss"):
        assert state[material.state_variables[name]] == pytest.approx(damage, rel=0.05)


@pytest.mark.slow
def test_tissue_that_is_three_times_stiffer_in_compression_stays_polyconvex(tmp_path):
    def nominal(strain):
        return 2 / -16 * (np.exp(-17 * strain) - np.exp(7 * strain))

    tests = [
        coupon_of(strain, nominal(strain), measure="nominal")
        for strain in np.log(np.linspace(1, [1.1, 0.9], 20)).T
    ]
    assert tests[1].stress[-1] < -3 * tests[0].stress[-1]
    result, _ = trained(tests, tmp_path, poisson=0.5)
    assert (result["flow"], result["mechanisms"]) == ("elastic", ["stiffening"])
    assert result["error"] < 1
    assert duhem.check(tmp_path / "model.onnx")["passed"]


@SEEDED
@given(st.lists(st.floats(-2, 2), min_size=9, max_size=9))
def test_the_sum_of_the_stretches_needs_no_eigenvalues(entries):
    log = np.reshape(entries, (3, 3))
    F = stretch((log + log.T) / 3)
    found = evaluate([Kinematics(STRAIN).roots()[-1]], {"strain": pack(green_strain(F))})
    expected = np.linalg.svdvals(F).sum() - 3 - np.log(np.linalg.det(F))
    assert found[0] == pytest.approx(expected, rel=1e-7, abs=1e-12)


@pytest.mark.slow
def test_rubber_listed_from_compression_to_tension_is_elastic_and_right_in_pure_shear(tmp_path):
    def nominal(long, short):
        """Of Ogden's rubber, with the exponents 1.1 and 4.6."""
        return (0.9 * (long**1.1 - short**1.1) + 0.004 * (long**4.6 - short**4.6)) / long

    listed, planar = np.geomspace(0.12, 6, 50), np.linspace(1.05, 2, 10)
    for name, x, short in (("uniaxial", listed, listed**-0.5), ("planar", planar, 1 / planar)):
        table = {"stretch": x, "nominal stress [MPa]": nominal(x, short)}
        pd.DataFrame(table).to_csv(tmp_path / f"{name}.csv", index=False)
    result, _ = trained(tmp_path / "uniaxial.csv", tmp_path, poisson=0.5)
    assert (result["flow"], result["mechanisms"]) == ("elastic", ["stiffening"])
    files = (tmp_path / name for name in ("model.onnx", "planar.csv", "found.csv"))
    assert duhem.predict(*files, mode="planar")["error"] < 1


def test_a_plain_metal_gets_one_point_and_a_symmetric_tangent(tmp_path):
    result, material = trained(law_data("j2"), tmp_path)
    assert (result["framework"], result["states"], result["mechanisms"]) == ("gsm", 1, [])
    assert result["found"] == "The model has plastic flow."
    assert material.symmetric_tangent
    assert result["deviatoric_error"] < 0.05


def test_steps_far_past_the_yield_strain_make_up_no_mechanism(tmp_path):
    metal = duhem.law("j2", young=70e3, poisson=0.32, yield_stress=120, hardening=500)
    data = duhem.sample(metal, duhem.Loading(paths=16, steps=80, amplitude=0.15, volume=0.02))
    result, material = trained(data, tmp_path)
    assert result["mechanisms"] == []
    F = stretch(np.diag([3e-3, -1.5e-3, -1.5e-3]))[None]
    ours, theirs = (one.update(F, one.initial_state(1), 1).S for one in (material, metal))
    np.testing.assert_allclose(ours, theirs, rtol=0.02, atol=1e-6)


def test_named_mechanisms_are_kept_and_none_gives_branches(tmp_path):
    result, _ = trained(law_data("j2"), tmp_path, mechanisms="dilatancy")
    assert (result["framework"], result["mechanisms"]) == ("ism", ["pressure", "dilatancy"])
    result, _ = trained(law_data("j2"), tmp_path, mechanisms="none")
    assert (result["states"], result["surface"]) == (6, False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mechanisms": "friction"}, "give auto, none, or some of"),
        ({"mechanisms": "dilatancy", "framework": "dp"}, "the framework dp cannot have dilatancy"),
        ({"mechanisms": ["mullins"], "state": "scalar"}, "scalar state cannot have mullins"),
        ({"mechanisms": "mullins, lode"}, "cannot have mullins and lode"),
        ({"mechanisms": "damage", "flow": "viscous"}, "needs plastic or viscoplastic flow"),
        ({"mechanisms": "recovery", "states": 1}, "Drop --states"),
    ],
)
def test_mechanisms_that_contradict_other_options_are_refused(options, cause):
    with pytest.raises(duhem.InputError, match=cause):
        Options.parse(options, "train")

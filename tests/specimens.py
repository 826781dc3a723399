"""Materials and data that several test files use."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import duhem
from duhem.material.data.scales import Range, Scales
from duhem.material.equations.expr import sqrt, weights
from duhem.material.equations.program import Program
from duhem.material.equations.step import DT, PREVIOUS_STRAIN, STRAIN, Equations, unknowns
from duhem.material.equations.variables import Declarations, numbered
from duhem.material.frameworks import Architecture, build, with_framework
from duhem.material.record.mechanisms import back_stresses
from duhem.material.tensors import unpack
from duhem.material.training.range.limits import Limits

METAL = {"young": 70e3, "poisson": 0.32, "yield_stress": 120.0}
HARDENING = METAL | {"hardening": 500.0, "saturation": 50.0, "saturation_rate": 20.0}
CRYSTAL = {"c11": 168e3, "c12": 121e3, "c44": 75e3, "resistance": 60.0, "hardening": 400.0}
CRYSTAL |= {"slip_rate": 1e-3, "exponent": 20}
LAWS = {
    "neo-hooke": {"young": 3.0, "poisson": 0.45},
    "saint-venant": {"young": 140e3, "poisson": 0.3},
    "j2": HARDENING,
    "perzyna": HARDENING | {"viscosity": 100.0, "exponent": 3.0},
    "prony": {"bulk": 20.0, "shear": 1.0, "branches": [[1.0, 0.1], [2.0, 1.0], [1.0, 30.0]]},
}
HEATED = HARDENING | {"exponent": 3.0, "young": [[293.15, 70e3], [693.15, 56e3]]}
HEATED |= {"yield_stress": [[293.15, 120.0], [693.15, 60.0]]}
HEATED |= {"viscosity": [[293.15, 300.0], [693.15, 3.0]]}
"""A `perzyna` metal between 20 and 420 °C."""
STEEL = {"young": 200e3, "poisson": 0.3, "yield_stress": 250.0}
SOLIDS = {
    "chaboche": STEEL
    | {"saturation": 100.0, "saturation_rate": 10.0, "backstresses": [[60e3, 600.0], [5e3, 30.0]]},
    "drucker-prager": {"young": 3000.0, "poisson": 0.35, "cohesion": 50.0, "friction": 0.45}
    | {"dilatancy": 0.1, "hardening": 100.0},
    "mullins": {"c1": 0.6, "c2": -0.02, "c3": 0.01, "bulk": 300.0, "r": 2.0, "m": 0.4, "beta": 0.1},
}
AMPLITUDES = {"chaboche": 0.02, "drucker-prager": 0.06, "mullins": 0.6}
AMPLITUDES |= {"neo-hooke": 0.2, "saint-venant": 0.01, "j2": 0.015, "perzyna": 0.015, "prony": 0.2}

BASIS = np.zeros((5, 6))
BASIS[0, :2], BASIS[1, :3] = np.array([1, -1]) / 2**0.5, np.array([1, 1, -2]) / 6**0.5
BASIS[2:, 3:] = np.eye(3)
"""From the Mandel components of a tensor to the five of its deviator."""

SCALES = Scales(
    range=Range(shape=0.025, compression=-0.005, expansion=0.005, rate=1.0, duration=50.0),
    shear=53e3,
    bulk=65e3,
    elastic_share=0.1,
    path_length=0.1,
    slow_rate=2e-3,
)


def points(framework, flow, count=6, lattice=False):
    """An anisotropic model."""
    return Architecture(framework, "tensor", count, flow, "general", count // 2, lattice)


def surface(mechanisms, flow="plastic", points=0):
    """A model with learned yield surfaces: an isotropic one, or this many coupled points."""
    mechanisms = tuple(mechanisms.split())
    states, symmetry = points or 1 + back_stresses(mechanisms), "general" if points else "isotropic"
    form = Architecture("", "tensor", states, flow, symmetry, points // 2, False, True, mechanisms)
    return with_framework(form)


EVERYTHING = "kinematic pressure lode plateau recovery softening dilatancy damage"
WITH_MECHANISMS = [
    Architecture("gsm", "tensor", 0, "elastic", mechanisms=("stiffening", "mullins")),
    Architecture("gsm", "tensor", 2, "viscous", mechanisms=("stiffening", "mullins")),
    surface("kinematic pressure lode"),
    surface("stiffening softening", "viscoplastic"),
    surface("kinematic plateau recovery"),
    surface("primary", "viscous"),
    surface("pressure dilatancy"),
    surface(EVERYTHING),
    surface(EVERYTHING, "viscoplastic"),
    surface("kinematic pressure recovery dilatancy", points=4),
]
ARCHITECTURES = [
    Architecture("gsm", "tensor", 0, "elastic"),
    *(
        Architecture(framework, state, 6, flow)
        for state in ("tensor", "scalar")
        for framework in ("dp", "gsm", "mp")
        for flow in ("plastic", "viscous", "viscoplastic")
    ),
    Architecture("ism", "tensor", 3, "plastic"),
    *WITH_MECHANISMS,
    Architecture("gsm", "tensor", 0, "elastic", "general"),
    Architecture("gsm", "tensor", 2, "elastic", "general"),
    points("gsm", "plastic"),
    points("gsm", "viscoplastic"),
    points("dp", "plastic"),
    points("dp", "viscous"),
    points("mp", "viscoplastic", 5),
    points("mp", "plastic", lattice=True),
    points("dp", "viscoplastic", lattice=True),
]


def label(architecture):
    kind = "general" if architecture.symmetry == "general" else architecture.state
    kind = "lattice" if architecture.lattice else kind
    flow = (
        "springs" if architecture.flow == "elastic" and architecture.states else architecture.flow
    )
    return "-".join([architecture.framework, kind, flow, *(m[:4] for m in architecture.mechanisms)])


@cache
def untrained(architecture):
    """A program, and the names of its trained weights."""
    return build(architecture, SCALES, seed=0)


def with_limits(program):
    """With a range that bounds every measure, and that the test paths often leave."""
    directions = ("stretching", "flattening", "shearing", "unseen", "unloading", "turning")
    bounds = vars(SCALES.range) | dict.fromkeys(directions, 0.024)
    numbers = {
        "rate_span": 1e-4,
        "stride": 0.01,
        "volume_factor": 5,
        "unseen_axes": np.diag(np.arange(6) == 4),
    }
    return Limits(bounds | {"slowness": 20, "dissipation": 30}, numbers).on(program)


def random_program(architecture, seed, spread=0.5):
    """A model whose weights are all moved at random: the guarantees may not rest on training."""
    program, trained = untrained(architecture)
    rng = np.random.default_rng(seed)
    moved = {k: rng.normal(program.weights[k], spread) for k in trained}
    return replace(program, weights=program.weights | {k: np.asarray(v) for k, v in moved.items()})


@cache
def law_data(name, paths=12, steps=50, seed=0, family="mixed"):
    loading = duhem.Loading(
        paths=paths, steps=steps, amplitude=AMPLITUDES[name], seed=seed, family=family
    )
    return duhem.sample(duhem.law(name, **(LAWS | SOLIDS)[name]), loading)


def zigzag(turns, rows):
    """Equal steps from each of these values to the next."""
    travelled = np.cumsum(np.abs(np.diff(turns, prepend=turns[0])))
    return np.interp(np.linspace(0, travelled[-1], rows), travelled, turns)


def coupon_of(strain, stress=None, time=None, measure="true"):
    """A coupon test at these true strains."""
    stress = np.full(len(strain), np.nan) if stress is None else stress
    lines = np.arange(2, len(strain) + 2)
    return duhem.Coupon("test", lines, time, np.exp(strain), stress, "true", measure)


def read_columns(path, table, titles="", **options):
    """What `read_data` makes of a file of these named columns."""
    path.write_text(titles + pd.DataFrame(table).to_csv(index=False), "utf-8")
    return duhem.read_data(path, **options)


def steel(strain):
    """In MPa: a modulus of 200,000, yield at 300, and then a slope of 2,000."""
    return np.minimum(2e5 * strain, 297 + 2e3 * strain)


def neo_hooke(strain):
    """The nominal stress of an incompressible rubber whose shear modulus is 0.5."""
    return 0.5 * (1 + strain - (1 + strain) ** -2.0)


def assert_derivatives(objective, h, tolerance):
    """Both ways of differentiating the loss agree with central differences, at random weights."""
    rng = np.random.default_rng(0)
    x, direction = rng.normal(objective.initial, 0.2), rng.normal(size=len(objective.initial))
    behind, here, ahead = (objective.rollout(x + step * direction) for step in (-h, 0, h))
    slope = (ahead.loss - behind.loss) / (4 * h)
    change = np.sum((ahead.residuals - behind.residuals) ** 2) / (4 * h * h)
    matrix, gradient = objective.normal_equations(here)
    exact = np.array([gradient, objective.transposed(here, here.residuals), direction @ matrix])
    np.testing.assert_allclose(exact @ direction, [slope, slope, change], rtol=tolerance)


def stress_cycles(material, high, low, cycles, steps=100):
    """The true strain at each peak of a true stress that cycles in uniaxial tension."""
    F, state, peaks = np.eye(3), material.initial_state(1), []
    for target in [
        *np.linspace(0, high, steps),
        *np.tile(zigzag([high, low, high], 2 * steps)[1:], cycles),
    ]:
        # From the elastic side, Newton's method cannot overshoot.
        for _ in range(50):
            step = material.update(F[None], state, 1.0)
            gap = np.diag(step.P[0]) * np.diag(F) - [target, 0, 0]
            if np.abs(gap).max() < 1e-8 * high:
                break
            slope = np.einsum("iijj->ij", step.dP_dF[0]) * np.diag(F)[:, None] + step.P[0]
            F = F - np.diag(np.linalg.solve(slope, gap))
        state = step.state
        peaks += [np.log(F[0, 0])] * bool(target == high)
    return np.array(peaks)


def made_up(declared=None, **parts):
    return Program(Equations.of(declared, **parts), {"rate": np.array(3.0)}, False, False)


def short_steps_only():
    """Cubic relaxation that has no solution for a strain increment over 0.01."""
    declared = Declarations()
    z, kappa, move = unknowns(6), declared.internal("kappa", numbered(6)), STRAIN - PREVIOUS_STRAIN
    force = STRAIN - z
    speed = weights("rate") * (1 + 1e3 * force @ force) * sqrt(1 - move @ move / 0.01**2)
    return made_up(
        declared,
        guess=kappa,
        residual=z - kappa - DT * speed * force,
        stress=unpack(force),
        internal={"kappa": z},
        energy=force @ force / 2,
        dissipation=force @ (z - kappa),
    )

"""Learned models. docs/reference/frameworks.md states their equations.

A framework is a module with `SYMMETRIC_TANGENT`, the mechanisms that it `ALLOWS`, and a function
for each kind of state that registers its weights and returns the equations of one step. `tensor`
serves branches and von Mises points.
"""

from dataclasses import asdict, replace

import torch

from duhem.material.data.scales import Scales
from duhem.material.equations.expansion import expanding, with_temperature
from duhem.material.equations.program import Program
from duhem.material.equations.step import STRAIN, Equations
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.frameworks import dp, gsm, ism, mp
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.anisotropy import directed_energy
from duhem.material.frameworks.parts.equilibrium import elastic_share, equilibrium_energy
from duhem.material.frameworks.parts.expansion import learned_expansion
from duhem.material.frameworks.parts.spring import Spring
from duhem.material.frameworks.points.coupled import coupled_points
from duhem.material.frameworks.points.elastic import elastic_points
from duhem.material.frameworks.surface.solid import solid
from duhem.material.frameworks.tensor.branches import Branches
from duhem.material.record.architecture import Architecture
from duhem.material.record.mechanisms import UNSYMMETRIC
from duhem.material.record.record import Record

__all__ = ["FRAMEWORKS", "Architecture", "build"]

FRAMEWORKS = {"dp": dp, "gsm": gsm, "mp": mp, "ism": ism}


def build(architecture: Architecture, scales: Scales, seed: int) -> tuple[Program, list[str]]:
    """An untrained model whose spectrum spans the data, and the names of the weights to train."""
    registry, framework = Registry(scales.thermal), FRAMEWORKS[architecture.framework]
    elastic, assembly = architecture.flow == "elastic", None
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if elastic:
            equations = _elastic(registry, architecture, scales)
        elif architecture.state == "scalar":
            equations = framework.scalar(registry, architecture, scales)
        elif architecture.symmetry == "general":
            equations, assembly = coupled_points(
                registry, architecture, scales, framework.tensor, framework.SYMMETRIC_TANGENT
            )
        elif architecture.surface:
            equations = solid(registry, architecture, scales)
        else:
            spring = Spring(
                registry, architecture, scales, elastic_share(architecture.flow, scales)
            )
            branches = Branches(registry, architecture, scales)
            equations = spring.beside(framework.tensor(branches, registry, scales))
    program = Program(
        equations,
        registry.weights,
        architecture.rate_independent,
        is_symmetric(architecture),
        Record(architecture=architecture, range=asdict(scales.range)),
        assembly=assembly,
    )
    if warmth := scales.thermal:
        program = with_temperature(program)[0].noting(
            temperatures=(warmth.knots[0], warmth.knots[-1])
        )
        if warmth.expands:
            strain = learned_expansion(registry, scales, architecture.symmetry == "isotropic")
            program = expanding(program, strain, registry.weights)
    return program, registry.trained


def with_framework(architecture: Architecture) -> Architecture:
    """With the most constrained framework that has its mechanisms.

    Dynamic recovery reads a rate, so it counts as a bipotential's, although `dp` has it too.
    """
    needed = frozenset(architecture.mechanisms)
    name = "ism" if needed & {"recovery", "dilatancy"} else "gsm" if needed <= gsm.ALLOWS else "dp"
    return replace(architecture, framework=name)


def is_symmetric(architecture: Architecture) -> bool:
    if architecture.surface:
        return UNSYMMETRIC.isdisjoint(architecture.mechanisms)
    return architecture.flow == "elastic" or FRAMEWORKS[architecture.framework].SYMMETRIC_TANGENT


def _elastic(registry: Registry, architecture: Architecture, scales: Scales) -> Equations:
    now = Kinematics(STRAIN)
    if architecture.symmetry == "isotropic":
        nothing = Equations.hyperelastic(0)
        return Spring(registry, architecture, scales, share=1).beside(nothing)
    if architecture.states:
        equilibrium = equilibrium_energy(registry, scales, now, share=0.1, bulk_share=0.1)
        equilibrium *= registry.factor("equilibrium")
        energy = equilibrium + elastic_points(registry, scales, now, share=0.9)
        return Equations.hyperelastic(energy, equilibrium=equilibrium)
    energy = registry.factor("equilibrium") * equilibrium_energy(registry, scales, now, share=1)
    energy += directed_energy(registry, scales, now, share=1)
    return Equations.hyperelastic(energy, equilibrium=energy)

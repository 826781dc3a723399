"""Learned models. docs/reference/frameworks.md states their equations.

A framework is a module with `SYMMETRIC_TANGENT`, and a function for each kind of state that
registers its weights and returns the equations of one step.
"""

from dataclasses import asdict

import torch

from duhem.material.data.scales import Scales
from duhem.material.equations.program import Program
from duhem.material.equations.step import STRAIN, Equations
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.frameworks import dp, gsm, mp
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.anisotropy import directed_energy
from duhem.material.frameworks.parts.equilibrium import equilibrium_energy
from duhem.material.frameworks.tensor import grains
from duhem.material.record.architecture import Architecture
from duhem.material.record.record import Record

__all__ = ["FRAMEWORKS", "Architecture", "build"]

FRAMEWORKS = {"dp": dp, "gsm": gsm, "mp": mp}


def build(architecture: Architecture, scales: Scales, seed: int) -> tuple[Program, list[str]]:
    """An untrained model whose spectrum spans the data, and the names of the weights to train."""
    registry, framework = Registry(), FRAMEWORKS[architecture.framework]
    elastic, copies = architecture.flow == "elastic", None
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if elastic:
            energy = equilibrium_energy(registry, scales, now := Kinematics(STRAIN), share=1)
            if architecture.symmetry == "general":
                energy += directed_energy(registry, scales, now, share=1)
            equations = Equations.hyperelastic(energy, equilibrium=energy)
        elif architecture.grains:
            copies = grains.copies(registry, architecture, scales)
            equations = copies.written_out()
        else:
            equations = getattr(framework, architecture.state)(registry, architecture, scales)
    program = Program(
        equations,
        registry.weights,
        architecture.rate_independent,
        elastic or bool(architecture.grains) or framework.SYMMETRIC_TANGENT,
        Record(architecture=architecture, range=asdict(scales.range)),
        copies=copies,
    )
    return program, registry.trained

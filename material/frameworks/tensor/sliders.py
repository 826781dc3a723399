"""Sliders: many springs with friction, each along one direction of the strain.

    ψ = Σ c_k x_k²/2 + H(p),    x_k = b_k·e − γ_k,    ṗ = Σ c_k |γ̇_k| / Σ c_k

A branch's yield surface is an ellipsoid. Grains slip on single planes, so theirs has corners, and
the stress takes long to follow a turn of the path. Sliders do the same. They all share one bound
|x_k| ≤ r, which hardens and depends on rate as one branch's does, so they add one unknown.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from duhem.base.arrays import Array
from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym, absolute, exp, frozen, maximum, minimum, select
from duhem.material.equations.step import YIELD_MARGIN
from duhem.material.equations.strain_measures import components
from duhem.material.frameworks.networks.isnn import ISNN
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.flow import Flow, Start
from duhem.material.frameworks.parts.hardening import Hardening
from duhem.material.record.architecture import Architecture

SHARE = 0.65
"""Of the first stiffness. The branches have the rest."""
_LENGTH = 1.5
"""Of the first b_k. With it, most sliders yield before the branches do."""
_FREEDOM = 0.3
"""The factor on a slider's weights. It makes them dear under training's prior, as they are many."""


def first_directions(count: int) -> Array:
    """(count, 5) unit deviators of stretches along axes that cover a hemisphere evenly.

    Together they are isotropic, and resist a stretch more than a shear, as cubic grains do.
    """
    height, angle = (np.arange(count) + 0.5) / count, np.pi * (3 - 5**0.5) * np.arange(count)
    radius = np.sqrt(1 - height**2)
    axes = np.array([radius * np.cos(angle), radius * np.sin(angle), height])
    return np.asarray(1.5**0.5 * components(axes[:, None] * axes).T)


@dataclass(frozen=True)
class SliderStep:
    """The sliders' part of the equations of a step."""

    guess: Sym
    residual: Sym
    force: Sym
    """(5,) on the deviator of the strain."""
    change: Sym
    """Of their state."""
    energy: Sym
    dissipation: Sym


class Sliders:
    """Strains are in units of the data's largest, and energies in those of `Branches`."""

    def __init__(self, registry: Registry, architecture: Architecture, scales: Scales) -> None:
        count = architecture.sliders
        turns = _FREEDOM * registry.free("turns", np.zeros((count, 5)))
        self._directions = _LENGTH * (registry.fixed("axes", first_directions(count)) + turns)
        sizes = exp(_FREEDOM * registry.free("sizes", np.zeros(count)))
        self._shares = sizes / sizes.sum()
        self._modulus = registry.positive("modulus", [5 * SHARE / _LENGTH**2])
        self._hardening = Hardening(registry, scales, self._modulus, width=2)
        network = ISNN(convex_monotone=1, width=1, layers=1, gain=0.05)
        one = replace(architecture, states=1, sliders=0)
        self._flow = Flow(registry, one, scales, self._modulus, network)

    def step(self, strain: Sym, state: Sym, z: Sym) -> SliderStep:
        """By backward Euler, to the deviator `strain`. `state` is the γ_k and then p."""
        flow, old_slip = self._flow, state[-1:]
        trial = self._directions @ strain - state[:-1]
        sizes = absolute(trial)
        largest = reduce(maximum, sizes)

        def past(bound: Sym) -> Sym:
            return self._shares @ maximum(sizes - bound, 0)

        first = flow.thresholds + self._hardening.rise(old_slip)
        reach = largest - first
        # The slip is convex in the bound, so its secant gives a guess from the safe side.
        secant = select(reach - YIELD_MARGIN, reach / (past(first) + 1e-100), 1)

        excess, slip, _ = flow.finish(z, Start())
        bound = flow.thresholds + self._hardening.rise(old_slip + slip) + excess
        # While nothing slips, the bound follows the most loaded slider.
        residual = past(bound) + minimum(largest - bound, 0) - slip
        # All that have just slipped lie on the bound, where rounding must not choose the tangent.
        bounded = select(slip, minimum(maximum(trial, -bound), bound), trial)
        elastic = bounded
        if flow.kind != "plastic":
            elastic = select(z - YIELD_MARGIN, bounded, trial - frozen(trial - bounded))

        forces = self._modulus[0] * self._shares * elastic
        return SliderStep(
            guess=flow.guess(reach, secant, Start()),
            residual=residual,
            force=forces @ self._directions,
            change=np.append(trial - elastic, slip),
            energy=forces @ elastic / 2 + self._hardening.energy(old_slip + slip),
            dissipation=self._modulus @ flow.dissipation(flow.thresholds, excess, slip, Start()),
        )

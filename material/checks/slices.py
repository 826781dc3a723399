"""Plane slices of a learned model's two potentials, from its stored equations alone.

ψ gives the forces k = −∂ψ/∂κ, a short step gives κ̇, and dφ = κ̇·dk. That serves every model, also
one whose flow has no potential. Shared unknowns are kept in equilibrium.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import cumulative_trapezoid

from duhem.base.arrays import Array
from duhem.material.contract import Material, Step, held_at, usual_temperature
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import flatten
from duhem.material.equations.monitor import RangeMonitor
from duhem.material.equations.potentials import Potentials, forces_on_state, free_energy
from duhem.material.equations.program import Program
from duhem.material.equations.step import STRAIN, Equations
from duhem.material.equations.variables import GREEN
from duhem.material.tensors import MANDEL, deviator, green_strain, log_strain, pack, stretch, unpack

_POINTS, _RAYS = 25, 49
_MARGIN = 1.15
_SMALL = 1e-4
_BISECTIONS = 30


@dataclass(frozen=True)
class Slice:
    """Values on a grid of a plane."""

    x: Array
    y: Array
    values: Array
    visited: Array
    """(points, 2) the states that some paths went through, projected on the plane."""
    labels: tuple[str, str]
    edge: Array | None = None
    """(rays, 2) where flow starts, or NaN along a ray on which it does not."""


class Slices:
    """The slices of one model. `F` and `state` are what it went through, at the ends of steps."""

    def __init__(
        self, program: Program, runtime: Callable[[Program], Material], F: Array, state: Array
    ) -> None:
        self._program, self._material, self._F = program, held_at(runtime(program)), F
        self._own = program.internal
        self._internal, self._strain = state[:, self._own], log_strain(F)
        self._largest = np.linalg.norm(self._strain, axis=(1, 2)).max()
        shapes = pack(deviator(self._strain)) * MANDEL
        # Without this, the second direction of a proportional loading could be the volume.
        volume = pack(np.eye(3)) / 3**0.5
        spread = shapes.T @ shapes - (1 + np.sum(shapes**2)) * np.outer(volume, volume)
        second, first = unpack(np.linalg.eigh(spread)[1].T[-2:] / MANDEL)
        self._directions = {"e₁": first, "e₂": second, "ln J": np.eye(3) / 3}

        self._held = held_at(runtime(_held(program)))
        # The points have a unit of energy of their own, and no force acts on what they share.
        self._force_unit = np.ones(self._internal.shape[1])
        if program.assembly:
            warmth = np.full((1, 1), usual_temperature(self._held))
            given = {"state": np.zeros((1, program.state.size)), "external": warmth}
            self._force_unit *= Potentials(program).unit_of_points(given)[0]
            self._force_unit[len(self._force_unit) - program.assembly.shared :] = 0

    def energy(self, F: Array, internal: Array) -> Array:
        """(n,) ψ with the internal variables held at these (n, internal variables) values."""
        return self._at(F, internal).energy

    def forces(self, F: Array, internal: Array) -> Array:
        """(n, internal variables) k = −∂ψ/∂κ."""
        return self._at(F, internal).state[:, self._own] * self._force_unit

    def energy_by_strain(self) -> Slice:
        """ψ over the leading direction of shape and the volume, at κ = 0."""
        visited = np.column_stack([self._along("e₁"), self._along("ln J")])
        x, y = _grid(visited)
        F = self._stretches(x.ravel(), y.ravel(), ("e₁", "ln J"))
        values = self.energy(F, np.zeros((len(F), self._internal.shape[1])))
        return Slice(x, y, values.reshape(x.shape), visited, ("e₁", "ln J"))

    def energy_by_state(self) -> Slice:
        """ψ over the strain that drives the state, and the direction in which the state follows."""
        names = self._driving()
        strain = self._along(names[0])
        # Slips and heat only grow, and the strain puts no force on them.
        direction = strain @ self._internal * self._coupling(names).any(axis=1)
        direction /= np.linalg.norm(direction) or 1
        visited = np.column_stack([strain, self._internal @ direction])
        x, y = _grid(visited)
        F = self._stretches(x.ravel(), np.zeros(x.size), names)
        values = self.energy(F, np.outer(y.ravel(), direction))
        return Slice(x, y, values.reshape(x.shape), visited, (names[0], "κ"))

    def flow(self) -> Slice:
        """φ over the forces that a plane of strain puts on fresh material.

        Without time φ is zero on the yield set and infinite outside. The values are then those of
        its dual: the energy that one step from rest dissipates.
        """
        names, size = self._driving(), self._internal.shape[1]
        forces = self.forces(self._F, self._internal)
        visited = np.linalg.lstsq(self._coupling(names), forces.T, rcond=1e-2)[0].T
        furthest = np.linalg.norm(visited, axis=1).max()
        reach = _MARGIN * np.clip(furthest, _SMALL * self._largest, self._largest)

        angles = np.linspace(0, 2 * np.pi, _RAYS)
        rays = np.column_stack([np.cos(angles), np.sin(angles)])
        x, y = np.multiply.outer(rays.T, reach * np.linspace(0, 1, _POINTS))
        F = self._stretches(x.ravel(), y.ravel(), names)
        rates, values = self._probe(F)
        if not self._material.rate_independent:
            k = self.forces(F, np.zeros((len(F), size)))
            along = (part.reshape(*x.shape, size) for part in (rates, k))
            values = cumulative_trapezoid(*along, axis=1, initial=0).sum(axis=2)
        edge = None
        if self._program.record.form.flow != "viscous":
            edge = rays * self._onset(rays, reach, names)[:, None]
        labels = (f"elastic {names[0]}", f"elastic {names[1]}")
        return Slice(x, y, values.reshape(x.shape), visited, labels, edge)

    def _coupling(self, names: tuple[str, str]) -> Array:
        """(internal variables, 2) the derivatives of the forces along two strains, at rest."""
        h = _SMALL * self._largest
        F = self._stretches(np.array([h, 0, -h, 0]), np.array([0, h, 0, -h]), names)
        ahead, behind = np.split(self.forces(F, np.zeros((4, self._internal.shape[1]))), 2)
        return np.asarray((ahead - behind).T / (2 * h))

    def _probe(self, F: Array) -> tuple[Array, Array]:
        """κ̇ and the dissipation of fresh material that is suddenly at F. NaN is a failed solve."""
        material, covered = self._material, self._program.record.range
        step = sudden = material.update(F, material.initial_state(len(F)), 0, tangent=False)
        rates = np.zeros_like(step.state)
        if not material.rate_independent:
            dt = 1e-6 * covered["shape"] / covered["rate"]
            step = material.update(F, sudden.state, dt, tangent=False)
            rates = (step.state - sudden.state) / dt
        sound = np.where(sudden.converged & step.converged, 1, np.nan)
        return sound[:, None] * rates[:, self._own], sound * step.dissipation

    def _onset(self, rays: Array, reach: float, names: tuple[str, str]) -> Array:
        low, high = np.zeros(len(rays)), np.full(len(rays), reach)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            x, y = rays.T * middle
            elastic = self._probe(self._stretches(x, y, names))[1] <= 0
            low, high = np.where(elastic, middle, low), np.where(elastic, high, middle)
        return np.where(high < reach, high, np.nan)

    def _driving(self) -> tuple[str, str]:
        """Scalar variables follow the volume, and tensors the shape."""
        return ("ln J", "e₁") if self._program.record.form.state == "scalar" else ("e₁", "e₂")

    def _along(self, name: str) -> Array:
        direction = self._directions[name]
        return np.asarray(np.tensordot(self._strain, direction) / np.sum(direction**2))

    def _stretches(self, x: Array, y: Array, names: tuple[str, str]) -> Array:
        first, second = (self._directions[name] for name in names)
        return stretch(np.multiply.outer(x, first) + np.multiply.outer(y, second))

    def _at(self, F: Array, internal: Array) -> Step:
        green = np.pad(pack(green_strain(F)), [(0, 0), (0, self._own.start - GREEN.size)])
        step: Step = self._held.update(F, np.hstack([green, internal]), 0, tangent=False)
        return step


def _held(program: Program) -> Program:
    """The model with no time and no slip. Its new state is the forces on the old one."""

    def without_flow(e: Equations, first: int) -> Equations:
        energy, forces = free_energy(e), forces_on_state(e)[first:]
        stress = pullback(energy, 1, STRAIN[: len(e.stress)])
        return replace(
            e,
            guess=[],
            residual=[],
            stress=flatten(stress),
            new_state=flatten(e.new_state[:first], forces),
            energy=flatten(energy),
            dissipation=flatten(0),
        )

    program = replace(program, monitor=RangeMonitor())
    if assembly := program.assembly:
        return replace(program, assembly=replace(assembly, law=without_flow(assembly.law, 0)))
    return replace(program, equations=without_flow(program.equations, program.internal.start))


def _grid(visited: Array) -> tuple[Array, Array]:
    """It holds the origin and the (points, 2) visited."""
    low, high = np.minimum(visited.min(axis=0), 0), np.maximum(visited.max(axis=0), 0)
    room = (_MARGIN - 1) * np.maximum(high - low, 1e-2 * np.max(high - low) + 1e-12)
    x, y = np.meshgrid(*np.linspace(low - room, high + room, _POINTS).T)
    return x, y

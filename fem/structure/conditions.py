"""A case's displacements and loads, placed on the nodes and facets of this rank."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.base.parallel import together
from duhem.fem.core.basis import Section
from duhem.fem.elements.body import Body
from duhem.fem.mesh.geometry import point_text
from duhem.fem.structure.case import (
    AXES,
    Case,
    Condition,
    Contact,
    Pressure,
    Rotation,
    Vector,
    VectorCondition,
)
from duhem.fem.structure.contact import Tool
from duhem.fem.structure.domain import Domain
from duhem.fem.structure.job import Job
from duhem.fem.structure.rigid_motion import require_no_rigid_motion
from duhem.fem.structure.schedule import Schedule
from duhem.fem.structure.spread import Spread, unit_force, weight
from duhem.fem.structure.surface import FacetGroup, facet_groups
from duhem.meshes.mesh import POSITION_TOLERANCE


@dataclass(frozen=True)
class Support:
    """One prescribed component of displacement."""

    name: str
    where: str
    axis: int
    curve: int
    dofs: Indices


@dataclass(frozen=True)
class Load:
    """One component of a dead load, or a pressure if `axis` is None."""

    name: str | None
    where: str
    axis: int | None
    curve: int
    surface: Sequence[FacetGroup | Spread]


@dataclass(frozen=True)
class Turn:
    """A prescribed rotation."""

    name: str
    where: str
    curve: int
    axis: Array
    """Of length 1."""
    dofs: Indices
    """(nodes, dim)"""
    arms: Array
    """(nodes, 3) their undeformed positions, from a point on the axis."""

    def turned(self, degrees: float) -> Array:
        """The arms."""
        along, angle = np.outer(self.arms @ self.axis, self.axis), np.radians(degrees)
        sideways = np.cross(self.axis, self.arms)
        return np.asarray(along + np.cos(angle) * (self.arms - along) + np.sin(angle) * sideways)

    def displacements(self, degrees: float) -> Array:
        """In the shape of `dofs`."""
        return (self.turned(degrees) - self.arms)[:, : self.dofs.shape[1]]


class Conditions:
    """The supports and the loads of a case.

    Making it is collective. Conditions that conflict, or leave the body free to move, are refused.
    """

    def __init__(self, job: Job, domain: Domain, body: Body, section: Section) -> None:
        case, source, space = job.case, job.source, body.space
        dim, axisymmetric = domain.dim, section.axisymmetric
        positions = space.tabulate_dof_coordinates()[:, :dim]
        self.schedule = schedule = Schedule(case.end)
        self.supports: list[Support] = []
        self.loads: list[Load] = []
        self.turns: list[Turn] = []
        self.tools: list[Tool] = []
        for where, condition in case.conditions():
            self._add(case, where, condition, domain, body, section, f"{source}, {where}")
        if case.gravity:
            masses = weight(body, job.densities[job.regions[domain.order]])
            self._add_dead("gravity", "gravity", case.gravity, masses)

        held = list(self.supports)
        if axisymmetric:
            on_axis = np.flatnonzero(positions[:, 0] <= POSITION_TOLERANCE * domain.length)
            held.append(Support("", "the axis of symmetry", 0, schedule.add(0.0), dim * on_axis))
        self.curve_of = np.full(positions.size, -1)
        """The curve that prescribes each entry of the displacement, or −1."""
        with together(domain.comm):
            for support in held:
                earlier = self.curve_of[support.dofs]
                for curve in np.unique(earlier[earlier >= 0]):
                    if not schedule.agree(curve, support.curve):
                        other = next(each for each in held if each.curve == curve)
                        node = support.dofs[earlier == curve][0] // dim
                        spot = point_text(positions[node], 1e-12 * domain.length)
                        raise InputError(
                            f"{source}: {other.where} and {support.where} give different "
                            f"{AXES[support.axis]} at {spot}. Make them agree, or remove one."
                        )
                self.curve_of[support.dofs] = support.curve
            for turn in self.turns:
                # A displacement may hold an entry that the rotation leaves where it is.
                moved = np.abs([turn.displacements(x) for x in (90, 180)]).max(axis=0)
                earlier = self.curve_of[turn.dofs]
                if (both := (earlier >= 0) & (moved > POSITION_TOLERANCE * domain.length)).any():
                    every: list[Support | Turn] = [*held, *self.turns]
                    first = next(x.where for x in every if x.curve == earlier[both][0])
                    spot = point_text(positions[turn.dofs[both][0] // dim], 1e-12 * domain.length)
                    raise InputError(
                        f"{source}: {first} holds {spot}, which {turn.where} moves. Remove one."
                    )
                self.curve_of[turn.dofs] = np.where(earlier < 0, turn.curve, earlier)
        fixed = self.curve_of.reshape(-1, dim) >= 0
        require_no_rigid_motion(domain, space, fixed, axisymmetric, source)

    def prescribe(self, x: Array, values: Array) -> None:
        """Set the prescribed entries of x, at these values of the curves."""
        (held,) = np.nonzero(self.curve_of >= 0)
        x[held] = values[self.curve_of[held]]
        for turn in self.turns:
            own = self.curve_of[turn.dofs] == turn.curve
            x[turn.dofs[own]] = turn.displacements(values[turn.curve])[own]

    def _add(
        self,
        case: Case,
        where: str,
        condition: Condition,
        domain: Domain,
        body: Body,
        section: Section,
        source: str,
    ) -> None:
        space, dim, add, place = body.space, domain.dim, self.schedule.add, condition.on
        name = condition.name or _default_name(case, place, where)
        if isinstance(condition, Rotation):
            nodes = np.flatnonzero(domain.nodes(space, place, source))
            arms = space.tabulate_dof_coordinates()[nodes, :dim] - condition.about[:dim]
            direction = np.array(condition.axis) / np.linalg.norm(condition.axis)
            dofs, arms = dim * nodes[:, None] + np.arange(dim), np.pad(arms, [(0, 0), (0, 3 - dim)])
            self.turns.append(Turn(name, where, add(condition.angle), direction, dofs, arms))
        elif isinstance(condition, VectorCondition) and where.startswith("displacement"):
            nodes = np.flatnonzero(domain.nodes(space, place, source))
            for axis, curve in condition.curves.items():
                self.supports.append(Support(name, where, axis, add(curve), dim * nodes + axis))
        elif isinstance(condition, VectorCondition) and where.startswith("force"):
            self._add_dead(
                condition.name, where, condition, unit_force(domain, body, place, source)
            )
        else:
            surface = facet_groups(space, domain.facets(place, source), section)
            if isinstance(condition, Pressure):
                self.loads.append(Load(condition.name, where, None, add(condition.value), surface))
            elif isinstance(condition, Contact):
                curves = {axis: add(curve) for axis, curve in condition.curves.items()}
                self.tools.append(Tool(condition.name or where, condition, curves, surface, body))
                with together(domain.comm):
                    self.tools[-1].require_outside(source)
            elif isinstance(condition, VectorCondition):
                self._add_dead(condition.name, where, condition, surface)

    def _add_dead(
        self, name: str | None, where: str, vector: Vector, on: Sequence[FacetGroup | Spread]
    ) -> None:
        for axis, curve in vector.curves.items():
            self.loads.append(Load(name, where, axis, self.schedule.add(curve), on))


def _default_name(case: Case, place: object, where: str) -> str:
    """The group's name, unless the place is a plane or another condition has taken the name."""
    taken = {condition.name for _, condition in case.conditions()}
    return where if isinstance(place, dict) or str(place) in taken else str(place)

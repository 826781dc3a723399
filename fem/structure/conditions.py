"""A case's displacements and loads, placed on the nodes and facets of this rank."""

from dataclasses import dataclass

import numpy as np
from dolfinx import fem

from duhem.base.arrays import Indices
from duhem.base.errors import InputError
from duhem.base.parallel import together
from duhem.fem.core.basis import Section
from duhem.fem.mesh.geometry import point_text
from duhem.fem.structure.case import AXES, Case, Pressure, VectorCondition
from duhem.fem.structure.domain import Domain
from duhem.fem.structure.rigid_motion import require_no_rigid_motion
from duhem.fem.structure.schedule import Schedule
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
    """One component of a traction, or a pressure if `axis` is None."""

    name: str | None
    where: str
    axis: int | None
    curve: int
    surface: list[FacetGroup]


class Conditions:
    """The supports and the loads of a case.

    Making it is collective. Conditions that conflict, or leave the body free to move, are refused.
    """

    def __init__(
        self, case: Case, domain: Domain, space: fem.FunctionSpace, section: Section, source: str
    ) -> None:
        dim, axisymmetric = domain.dim, section.axisymmetric
        positions = space.tabulate_dof_coordinates()[:, :dim]
        self.schedule = schedule = Schedule(case.end)
        self.supports: list[Support] = []
        self.loads: list[Load] = []
        for where, condition in case.conditions():
            name, place = condition.name, condition.on
            if isinstance(condition, VectorCondition) and where.startswith("displacement"):
                nodes = np.flatnonzero(domain.nodes(space, place, f"{source}, {where}"))
                name = name or _default_name(case, place, where)
                for axis, curve in condition.curves.items():
                    dofs = dim * nodes + axis
                    self.supports.append(Support(name, where, axis, schedule.add(curve), dofs))
                continue
            surface = facet_groups(space, domain.facets(place, f"{source}, {where}"), section)
            if isinstance(condition, Pressure):
                self.loads.append(Load(name, where, None, schedule.add(condition.value), surface))
            elif isinstance(condition, VectorCondition):
                for axis, curve in condition.curves.items():
                    self.loads.append(Load(name, where, axis, schedule.add(curve), surface))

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
        fixed = self.curve_of.reshape(-1, dim) >= 0
        require_no_rigid_motion(domain, space, fixed, axisymmetric, source)


def _default_name(case: Case, place: object, where: str) -> str:
    """The group's name, unless the place is a plane or another condition has taken the name."""
    taken = {condition.name for _, condition in case.conditions()}
    return where if isinstance(place, dict) or str(place) in taken else str(place)

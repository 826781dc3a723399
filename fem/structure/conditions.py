"""A case's displacements and loads, placed on the nodes and facets of this rank."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from dolfinx import fem

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.errors import InputError
from duhem.base.parallel import together
from duhem.fem.core.basis import Section
from duhem.fem.mesh.geometry import point_text
from duhem.fem.structure.case import AXES, Case, Curve, Pressure, VectorCondition, tabulate
from duhem.fem.structure.domain import Domain
from duhem.fem.structure.surface import Patch, patches
from duhem.meshes.mesh import CLOSE


class Schedule:
    """The curves of a case. Each, divided by its largest size, is one entry of the drive."""

    def __init__(self, end: float) -> None:
        self.end = end
        self.tables: list[Array] = []
        self.scales: list[float] = []

    def add(self, curve: Curve) -> int:
        self.tables.append(tabulate(curve, self.end))
        self.scales.append(float(np.abs(self.tables[-1][1]).max()) or 1.0)
        return len(self.tables) - 1

    def drive(self, time: float) -> Array:
        return np.array([np.interp(time, times, values) for times, values in self.tables]) / (
            self.scales
        )

    def values(self, drive: Array) -> Array:
        return np.asarray(drive * self.scales)

    def moves(self, curve: int) -> bool:
        return bool(self.tables[curve][1].any())

    def knots(self) -> Array:
        """The times within the run at which some curve may bend."""
        times = np.unique(np.concatenate([times for times, _ in self.tables]))
        return np.asarray(times[(times > 0) & (times < self.end)])

    def stops(self, steps: int) -> tuple[list[float], list[int]]:
        """The times between which the drive is linear, and how many of them each step has passed.

        A peak must not be stepped over, and a load that is there at time zero comes at once.
        """
        knots, times, ends = self.knots(), [0.0] * bool(self.drive(0.0).any()), []
        margin = 1e-9 * self.end / steps
        for start, end in pairwise(self.end * (np.arange(steps + 1) / steps)):
            first, last = np.searchsorted(knots, [start + margin * bool(start), end - margin])
            times += [*knots[first:last].tolist(), float(end)]
            ends.append(len(times))
        return times, ends

    def agree(self, a: int, b: int) -> bool:
        times = np.concatenate([[0.0, self.end], self.knots()])
        first, second = (np.interp(times, *self.tables[curve]) for curve in (a, b))
        return bool(np.abs(first - second).max() <= 1e-9 * np.abs([first, second]).max())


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
    surface: list[Patch]


class Conditions:
    """Collective. Conditions that conflict, or that leave the body free to move, are refused."""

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
            surface = patches(space, domain.facets(place, f"{source}, {where}"), section)
            if isinstance(condition, Pressure):
                self.loads.append(Load(name, where, None, schedule.add(condition.value), surface))
            elif isinstance(condition, VectorCondition):
                for axis, curve in condition.curves.items():
                    self.loads.append(Load(name, where, axis, schedule.add(curve), surface))

        held = list(self.supports)
        if axisymmetric:
            on_axis = np.flatnonzero(positions[:, 0] <= CLOSE * domain.length)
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
        _require_held(domain, space, fixed, axisymmetric, source)


def _default_name(case: Case, place: object, where: str) -> str:
    """The group's name, unless the place is a plane or another condition has taken the name."""
    taken = {condition.name for _, condition in case.conditions()}
    return where if isinstance(place, dict) or str(place) in taken else str(place)


def _require_held(
    domain: Domain, space: fem.FunctionSpace, fixed: Flags, axisymmetric: bool, source: str
) -> None:
    """Refuse `fixed`, (nodes, dim), if some connected part of the mesh can move rigidly."""
    file, dim = domain.file, domain.dim
    part_of_point = file.pieces()
    parts = part_of_point.max() + 1
    part = np.zeros(len(fixed), dtype=np.intp)
    part[space.dofmap.list] = part_of_point[domain.cell_nodes[:, :1]]
    anchors = file.points[np.unique(part_of_point, return_index=True)[1]]

    nodes, axes = np.nonzero(fixed)
    arms = (space.tabulate_dof_coordinates()[nodes] - anchors[part[nodes]]) / domain.length
    # The work of each constraint on the three translations and the three rotations.
    work = np.hstack([np.eye(3)[axes], np.cross(arms, np.eye(3)[axes])])
    modes = [1] if axisymmetric else [0, 1, 5] if dim == 2 else list(range(6))
    gram = np.zeros((parts, len(modes), len(modes)))
    np.add.at(gram, part[nodes], work[:, modes, None] * work[:, None, modes])
    for number, matrix in enumerate(domain.comm.allreduce(gram)):
        values, vectors = np.linalg.eigh(matrix)
        if values[0] > 1e-13 * values[-1]:
            continue
        if loose := [m for i, m in enumerate(modes) if m < 3 and matrix[i, i] == 0]:
            motion = f"move along {AXES[loose[0]]}"
        else:
            spin = np.abs(vectors[dim:, 0])
            motion = f"rotate about {AXES[int(np.argmax(spin)) if dim == 3 else 2]}"
        body = "the body" if parts == 1 else f"the part at {point_text(anchors[number, :dim])}"
        raise InputError(
            f"{source}: {body} is free to {motion}. Add a [[displacement]] that holds it."
        )

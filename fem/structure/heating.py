"""The temperature of a body's quadrature points, as one of its load factors goes."""

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.base.settings import suggestion
from duhem.fem.elements.body import Body
from duhem.fem.mesh.geometry import coordinate_element
from duhem.fem.structure.case import Temperature
from duhem.fem.structure.domain import Domain
from duhem.fem.structure.schedule import Schedule
from duhem.material.contract import ROOM_TEMPERATURE
from duhem.meshes.mesh import MeshFile


def nodal_temperatures(table: Temperature | None, mesh: MeshFile, source: str) -> Array | None:
    """(nodes,) the field that a case names."""
    if table is None or table.field is None:
        return None
    if table.field not in mesh.node_fields:
        known = (
            suggestion(table.field, mesh.node_fields)
            if mesh.node_fields
            else "It has none. Such fields are read from .vtu, .xdmf and .msh files."
        )
        raise InputError(
            f"{source}: {mesh.path.name} has no field '{table.field}' of one number at each node. "
            + known
        )
    values = mesh.node_fields[table.field]
    if (bad := ~((values > 0) & (values < np.inf))).any():
        raise InputError(
            f"{source}: the field '{table.field}' is {values[bad][0]:g} at "
            f"{mesh.points[bad][0].tolist()}. Give it in kelvin, at every node."
        )
    return values


class Heating:
    """T = start + curve × rise. It adds that curve to the schedule, and starts the materials."""

    def __init__(
        self,
        table: Temperature | None,
        nodal: Array | None,
        domain: Domain,
        body: Body,
        schedule: Schedule,
    ) -> None:
        self._schedule, self._curve = schedule, None
        self.is_uniform, self._rise = nodal is None, np.ones(1)
        self.start: Array | float = ROOM_TEMPERATURE if table is None else table.first or 0.0
        if table is not None and nodal is not None:
            shapes = coordinate_element(domain.file).tabulate(0, body.material.points)[0, :, :, 0]
            field = body.like_volume(nodal[domain.cell_nodes] @ shapes.T).ravel()
            self.start = self.start or field
            self._rise = field - self.start
        if table is not None:
            self._curve = schedule.add(table.curve)
        body.material.reset(self.start)

    def at(self, curve_values: Array) -> Array | float:
        """One number, or one for each point."""
        rise = 0 * self._rise if self._curve is None else curve_values[self._curve] * self._rise
        return float(self.start + rise[0]) if self.is_uniform else self.start + rise

    def history(self, times: list[float], points: Indices) -> Array | None:
        """(1 + times, points) at the start and at these times, if the case gives it."""
        if self._curve is None:
            return None
        curve = np.append(0, np.interp(times, *self._schedule.tables[self._curve]))
        start, rise = (
            np.asarray(x)[points] if np.size(x) > 1 else x + 0 * points
            for x in (self.start, self._rise)
        )
        return np.asarray(start + np.outer(curve, rise))

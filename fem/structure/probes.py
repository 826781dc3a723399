"""The points at which a case asks for the displacement."""

from collections.abc import Sequence

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.elements.body import Body
from duhem.fem.structure.case import Probe
from duhem.fem.structure.domain import Domain


class Probes:
    """Interpolates the displacement at a case's probes. Every method is collective."""

    def __init__(self, probes: Sequence[Probe], domain: Domain, body: Body, source: str) -> None:
        self.names, self._comm = [probe.name for probe in probes], domain.comm
        element, dim = body.space.element.basix_element, domain.dim
        self._weights = np.zeros((len(probes), 1, element.dim))
        self._dofs = np.zeros((len(probes), element.dim, dim), dtype=np.intp)
        self._mine = np.zeros(len(probes), dtype=bool)
        for n, probe in enumerate(probes):
            if found := domain.locate(np.array(probe.at[:dim]), f"{source}, probe[{n + 1}]"):
                self._weights[n] = element.tabulate(0, found[1][None])[0, 0, :, 0]
                self._dofs[n], self._mine[n] = body.basis.dofs[found[0]].reshape(-1, dim), True

    def read(self, x: Array) -> Array:
        """(probes, dim) the displacements."""
        u, mine = np.zeros(self._dofs.shape[::2]), self._mine
        u[mine] = (self._weights[mine] @ x[self._dofs[mine]])[:, 0]
        return np.asarray(self._comm.allreduce(u))

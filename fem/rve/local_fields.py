"""The fields within a cell along one path, for ParaView."""

from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np

from duhem.base.arrays import Array
from duhem.base.outputs import atomic_write
from duhem.base.parallel import on_root
from duhem.fem.core.exchange import GlobalRows, ranks_among_all
from duhem.fem.core.shared_files import Table, write_vtu
from duhem.fem.rve.cell import Cell
from duhem.fem.rve.meshed.periodic_mesh import PeriodicMesh
from duhem.fem.rve.voids import VOID
from duhem.material.tensors import deviator, norm
from duhem.meshes.voxels import Grid


def field_files(output: Path) -> list[Path]:
    """The list that ParaView opens, and the files of the steps that are there."""
    return [output.with_suffix(".pvd"), *output.with_suffix(".fields").glob("step-*.vtu")]


class LocalFields:
    """Every method is collective. Each rank writes its share of a step's file."""

    def __init__(self, cell: Cell, geometry: Grid | PeriodicMesh | None, output: Path) -> None:
        """Only rank 0 reads the `geometry`."""
        self._cell, self._steps, self._entries, comm = cell, 0, list[str](), cell.comm
        self._list, self._folder = field_files(output)[0], output.with_suffix(".fields")
        for old in field_files(output) if comm.rank == 0 else ():
            old.unlink(missing_ok=True)
        kind, arrays = "", list[Any]()
        if geometry and comm.rank == 0:
            file = (PeriodicMesh.of_grid(geometry) if isinstance(geometry, Grid) else geometry).file
            solid = (phases := geometry.phases.ravel()) != VOID
            kind, arrays = file.cell_type, [file.points, file.cells[solid], phases[solid] + 1.0]
        self._kind, empty = comm.bcast((kind, [each[:0] for each in arrays]))
        self._points, self._cells, self._phases = (
            Table.of(GlobalRows(comm, np.arange(len(each))), each) for each in arrays or empty
        )

    def add(self, time: float, x: Array, temperature: float) -> None:
        """Write those of the cell's committed state."""
        numbers, F, stress, inelastic, ratio = self._cell.local(x, temperature)
        rows = GlobalRows(comm := self._cell.comm, ranks_among_all(comm, numbers))
        fields = {
            "deformation_gradient": F.reshape(-1, 9),
            "cauchy_stress": stress.reshape(-1, 9),
            "von_mises": np.sqrt(1.5) * norm(deviator(stress)),
            "inelastic_strain": inelastic,
            "range_ratio": ratio,
        }
        tables = {"phase": self._phases} | {k: Table.of(rows, v) for k, v in fields.items()}
        self._steps += 1
        step = self._folder / f"step-{self._steps:06}.vtu"
        write_vtu(step, self._kind, self._points, self._cells, {}, tables)
        on_root(comm, lambda: self._enter(time, step))

    def _enter(self, time: float, step: Path) -> None:
        name = quoteattr(f"{self._folder.name}/{step.name}")
        self._entries.append(f'<DataSet timestep="{time!r}" file={name}/>\n')
        with atomic_write(self._list) as temporary:
            temporary.write_text(
                '<?xml version="1.0"?>\n<VTKFile type="Collection" version="0.1">\n'
                f"<Collection>\n{''.join(self._entries)}</Collection>\n</VTKFile>\n",
                "utf-8",
            )

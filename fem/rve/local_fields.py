"""The fields within a cell along one path, for ParaView."""

from pathlib import Path
from xml.sax.saxutils import quoteattr

import meshio
import numpy as np

from duhem.base.arrays import Array
from duhem.base.outputs import atomic_write
from duhem.base.parallel import on_root
from duhem.fem.rve.cell import Cell
from duhem.fem.rve.meshed.periodic_mesh import PeriodicMesh
from duhem.fem.rve.voids import VOID
from duhem.material.tensors import deviator, norm
from duhem.meshes.voxels import Grid


def field_files(output: Path) -> list[Path]:
    """The list that ParaView opens, and the files of the steps that are there."""
    return [output.with_suffix(".pvd"), *output.with_suffix(".fields").glob("step-*.vtu")]


class LocalFields:
    def __init__(self, cell: Cell, geometry: Grid | PeriodicMesh, output: Path) -> None:
        self._cell, self._geometry, self._entries = cell, geometry, list[str]()
        self._list, self._folder = field_files(output)[0], output.with_suffix(".fields")
        for file in field_files(output) if cell.comm.rank == 0 else ():
            file.unlink(missing_ok=True)

    def add(self, time: float, x: Array, temperature: float) -> None:
        """Write those of the cell's committed state. Collective."""
        parts = self._cell.comm.gather(self._cell.local(x, temperature))
        on_root(
            self._cell.comm,
            lambda: self._write(time, *map(np.concatenate, zip(*parts, strict=True))),
        )

    def _write(self, time: float, numbers: Array, *means: Array) -> None:
        mesh = self._geometry
        file = (PeriodicMesh.of_grid(mesh) if isinstance(mesh, Grid) else mesh).file
        solid = np.flatnonzero(mesh.phases.ravel() != VOID)
        order = np.argsort(numbers)
        F, stress, inelastic, ratio = (one[order] for one in means)
        fields = {
            "phase": mesh.phases.ravel()[solid] + 1.0,
            "deformation_gradient": F.reshape(-1, 9),
            "cauchy_stress": stress.reshape(-1, 9),
            "von_mises": np.sqrt(1.5) * norm(deviator(stress)),
            "inelastic_strain": inelastic,
            "range_ratio": ratio,
        }
        cells, data = [(file.cell_type, file.cells[solid])], {k: [v] for k, v in fields.items()}
        step = self._folder / f"step-{len(self._entries) + 1:06}.vtu"
        with atomic_write(step) as temporary:
            meshio.vtu.write(temporary, meshio.Mesh(file.points, cells, cell_data=data))
        name = quoteattr(f"{self._folder.name}/{step.name}")
        self._entries.append(f'<DataSet timestep="{time!r}" file={name}/>\n')
        with atomic_write(self._list) as temporary:
            temporary.write_text(
                '<?xml version="1.0"?>\n<VTKFile type="Collection" version="0.1">\n'
                f"<Collection>\n{''.join(self._entries)}</Collection>\n</VTKFile>\n",
                "utf-8",
            )

"""The check that the supports hold every part of a body."""

import numpy as np
from dolfinx import fem

from duhem.base.arrays import Flags
from duhem.base.errors import InputError
from duhem.fem.mesh.geometry import point_text
from duhem.fem.structure.case import AXES
from duhem.fem.structure.domain import Domain


def require_no_rigid_motion(
    domain: Domain, space: fem.FunctionSpace, fixed: Flags, axisymmetric: bool, source: str
) -> None:
    """Refuse `fixed`, (nodes, dim), if some connected part of the mesh can move rigidly."""
    dim, anchors = domain.dim, domain.part.anchors
    parts = len(anchors)
    part = np.zeros(len(fixed), dtype=np.intp)
    part[space.dofmap.list] = domain.part.pieces[domain.cell_nodes[:, :1]]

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
        if translations := [m for i, m in enumerate(modes) if m < 3 and matrix[i, i] == 0]:
            motion = f"move along {AXES[translations[0]]}"
        else:
            spin = np.abs(vectors[dim:, 0])
            motion = f"rotate about {AXES[int(np.argmax(spin)) if dim == 3 else 2]}"
        body = "the body" if parts == 1 else f"the part at {point_text(anchors[number, :dim])}"
        raise InputError(
            f"{source}: {body} is free to {motion}. Add a [[displacement]] that holds it."
        )

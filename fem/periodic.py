"""The homogenised response of a periodic cell along a loading path."""

from collections.abc import Callable

import numpy as np

from duhem.fem.cell import Cell
from duhem.fem.mixed_control import MixedControl
from duhem.fem.newton import Effort, Stepper
from duhem.material.dataset import Dataset
from duhem.material.errors import WorkError
from duhem.material.loading import LoadPath
from duhem.material.tensors import pack


def follow(
    cell: Cell, path: LoadPath, tolerance: float, effort: Effort, on_step: Callable[[float], None]
) -> tuple[Dataset, bool]:
    """The response to `path`, one row per step, and whether a phase left its training range.

    Before each step, `on_step` is told the share of the path that is done.
    """
    F, P = np.empty((2, len(path.F), 3, 3))
    energy, dissipation = np.empty((2, len(path.F)))
    left_range = False
    with cell.loading(path.free.ravel()) as solver:
        problem = MixedControl(cell, path.free.ravel(), solver, tolerance)
        stepper = Stepper(problem, cell.size, 9, tolerance)
        drives = np.where(path.free, path.P / problem.modulus, path.F - np.eye(3))
        for n, dt in enumerate(np.diff(path.time, prepend=0.0)):
            on_step(n / len(F))
            problem.increments.clear()
            try:
                stepper.advance(drives[n].ravel(), dt, effort)
            except WorkError as error:
                raise WorkError(f"at step {n + 1}, {error}") from None
            F[n] = np.where(path.free, problem.mean_F, path.F[n])
            P[n] = problem.mean_P
            energy[n] = problem.increments[-1].energy / cell.volume
            dissipation[n] = sum(each.dissipation for each in problem.increments) / cell.volume
            left_range |= any(each.left_range for each in problem.increments)
    S = np.linalg.solve(F, P)
    data = Dataset(
        path=np.zeros(len(F), dtype=np.int64),
        time=path.time,
        F=F,
        S=pack(S + S.mT) / 2,
        energy=energy,
        dissipation=dissipation,
        rate_independent=all(material.rate_independent for material in cell.materials),
    )
    return data, left_range

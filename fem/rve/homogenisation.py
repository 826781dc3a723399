"""The homogenised response of a periodic cell along a loading path."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import WorkError
from duhem.fem.rve.cell import Cell
from duhem.fem.rve.cell_problem import PER_KELVIN, CellProblem
from duhem.fem.stepping.localisation import Localisation, LocalisedError, require_unique
from duhem.fem.stepping.newton import SolverCounts
from duhem.fem.stepping.state import LoadSegment
from duhem.fem.stepping.stepper import Stalled, Stepper, unloaded_state
from duhem.material.contract import ROOM_TEMPERATURE
from duhem.material.data.dataset import Dataset
from duhem.material.data.loading import LoadPath
from duhem.material.tensors import pack


@dataclass(frozen=True)
class Response:
    data: Dataset
    """One row for each step."""
    counts: SolverCounts
    left_range: bool
    """Whether a learned phase left its training range."""
    buckled: bool
    """Whether the cell left a path that had become unstable."""


def follow(
    cell: Cell,
    path: LoadPath,
    tolerance: float,
    accuracy: float,
    on_step: Callable[[float], None],
    localisation: Localisation = "stop",
    on_state: Callable[[float, Array, float], None] | None = None,
) -> Response:
    """Load the cell along a path. Before each step, `on_step` is told the fraction that is done.
    After it, `on_state` gets the time, x and the temperature."""
    F, P = np.empty((2, len(path.F), 3, 3))
    energy, dissipated = np.empty((2, len(path.F)))
    counts, buckled, n = SolverCounts(), False, 0
    heat = np.full(len(F), ROOM_TEMPERATURE) if path.temperature is None else path.temperature
    with cell.loading(path.free.ravel(), heat[0]) as solver:
        problem = CellProblem(cell, path.free.ravel(), solver, tolerance, heat[0])
        loads = np.where(path.free, path.P / problem.modulus, path.F - np.eye(3))
        load_factors = np.column_stack([loads.reshape(-1, 9), PER_KELVIN * (heat - heat[0])])
        segments = list(map(LoadSegment, load_factors, np.diff(path.time, prepend=0.0)))
        on_step(0.0)
        try:
            stepper = Stepper(problem, segments, tolerance, accuracy)
            for accepted in stepper.follow(unloaded_state(problem, cell.size, segments)):
                if localisation == "stop" and cell.nodes > 1:
                    require_unique(problem.totals.strength_loss)
                counts.add(accepted.counts)
                buckled |= accepted.mode is not None
                within_step, x = accepted.state.fraction_done, accepted.state.x
                del accepted  # It would keep one more copy of the materials' state alive.
                if within_step:
                    continue
                F[n], P[n] = np.where(path.free, problem.mean_F, path.F[n]), problem.mean_P
                energy[n], dissipated[n] = np.divide(problem.energies(), cell.volume)
                if on_state:
                    on_state(float(path.time[n]), x, heat[n])
                if (n := n + 1) < len(F):
                    on_step(n / len(F))
        except (Stalled, LocalisedError) as error:
            i, j = np.unravel_index(np.abs(problem.mean_P).argmax(), (3, 3))
            raise WorkError(
                f"at step {n + 1}, {error}. Its last stable state has P{i + 1}{j + 1} = "
                f"{problem.mean_P[i, j]:.4g} at F{i + 1}{j + 1} = {problem.mean_F[i, j]:.5g}"
            ) from None
    S = np.linalg.solve(F, P)
    data = Dataset(
        path=np.zeros(len(F), dtype=np.int64),
        time=path.time,
        F=F,
        S=pack(S + S.mT) / 2,
        energy=energy,
        dissipation=np.diff(dissipated, prepend=0.0),
        rate_independent=problem.rate_independent,
        free=np.broadcast_to(path.free, F.shape),
        temperature=path.temperature,
    )
    return Response(data, counts, problem.totals.left_range, buckled)
